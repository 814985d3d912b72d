//! TCP behind the node's host port, for a client whose only network is the cable.
//!
//! The node itself answers ARP, so this stack works on IP packets, and sends each back the way that
//! its peer's came. That also serves peers behind a gateway, or in a VLAN.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use dpu_abi::wire::MIN_FRAME_BYTES;
use dpu_agent::service::{KEEP_ALIVE_INTERVAL, KEEP_ALIVE_PATIENCE, Origin, Service, SessionId};
use dpu_agent::{Agent, PERFTEST_PORT};
use dpu_driver::RegisterBus;
use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::phy::{Device, DeviceCapabilities, Medium, RxToken, TxToken};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::time::Instant;
use smoltcp::wire::{HardwareAddress, IpCidr, IpProtocol, Ipv4Packet, TcpPacket};

use crate::wire::Host;

const BUFFER_BYTES: usize = 8 << 10;
const IP_MTU: usize = 1500;
/// How long a closed socket may take to deliver what it has.
const CLOSING_TIME: Duration = Duration::from_secs(5);

pub(super) struct HostStack {
    /// The agent's, if tenants come this way.
    port: Option<u16>,
    interface: Interface,
    link: Link,
    sockets: SocketSet<'static>,
    /// By their peer, and their own port.
    connections: BTreeMap<(SocketAddrV4, u16), Connection>,
    frames: Vec<Vec<u8>>,
}

struct Connection {
    socket: SocketHandle,
    /// The Ethernet header of frames for its peer.
    header: Vec<u8>,
    phase: Phase,
}

enum Phase {
    Open(SessionId),
    /// The service is done with it, and it is forgotten at this time.
    Closing(Duration),
}

impl HostStack {
    pub fn new(port: Option<u16>) -> Self {
        let (mut link, mut config) = (Link::default(), Config::new(HardwareAddress::Ip));
        config.random_seed = rand::random();
        let interface = Interface::new(config, &mut link, Instant::ZERO);
        let (sockets, connections) = (SocketSet::new(Vec::new()), BTreeMap::new());
        Self { port, interface, link, sockets, connections, frames: Vec::new() }
    }

    /// Takes a frame, if it is TCP for `node`. A new connection begins a session.
    pub fn offer(
        &mut self,
        frame: &[u8],
        node: Host,
        service: &mut Service,
        agent: &mut Agent<impl RegisterBus>,
        now: Duration,
    ) -> bool {
        let Some((header, packet)) = split(frame).filter(|_| frame[..6] == node.mac) else {
            return false;
        };
        let Some((peer, own)) = ends(packet).filter(|(_, own)| *own.ip() == node.ip) else {
            return false;
        };
        let header = [&header[6..12], &header[..6], &header[12..]].concat();
        self.set_address(node.ip);
        let (key, is_agent) = ((peer, own.port()), self.port == Some(own.port()));
        let is_open = is_agent || (own.port() == PERFTEST_PORT && service.serves_perftest());
        let is_new = is_open && !self.connections.contains_key(&key);
        let listener = is_new.then(|| self.listen(own.port(), !is_agent));
        self.link.received = Some(packet.to_vec());
        self.interface.poll_ingress_single(instant(now), &mut self.link, &mut self.sockets);
        self.frames.extend(self.link.sent.drain(..).map(|reply| frame_of(&header, &reply)));
        match listener {
            Some(socket) if self.sockets.get::<Socket>(socket).is_active() => {
                let origin = Origin { ip: (*peer.ip()).into(), mac: header[..6].try_into().ok() };
                let phase = Phase::Open(match is_agent {
                    true => service.accept(origin, now),
                    false => service.accept_perftest(origin, agent, now),
                });
                self.connections.insert(key, Connection { socket, header, phase });
            }
            Some(socket) => drop(self.sockets.remove(socket)),
            None if !is_open => {}
            // A reset makes a half-open socket listen again, but the next peer needs a new session.
            None => {
                let socket = self.sockets.get_mut::<Socket>(self.connections[&key].socket);
                if socket.is_listening() {
                    socket.abort();
                }
            }
        }
        true
    }

    /// Moves bytes between the sockets and the service, and gives the frames that are due.
    pub fn exchange(
        &mut self,
        service: &mut Service,
        agent: &mut Agent<impl RegisterBus>,
        now: Duration,
    ) -> Vec<Vec<u8>> {
        for connection in self.connections.values_mut() {
            let socket = self.sockets.get_mut::<Socket>(connection.socket);
            if let Phase::Open(id) = connection.phase
                && !service.exchange(id, &mut Stream(socket), agent, now)
            {
                socket.close();
                connection.phase = Phase::Closing(now + CLOSING_TIME);
            }
        }
        self.interface.poll(instant(now), &mut self.link, &mut self.sockets);
        for packet in self.link.sent.drain(..) {
            let key = ends(&packet).map(|(own, peer)| (peer, own.port()));
            let connection = key.and_then(|key| self.connections.get(&key));
            self.frames.extend(connection.map(|it| frame_of(&it.header, &packet)));
        }
        self.connections.retain(|_, connection| {
            let is_open = self.sockets.get::<Socket>(connection.socket).is_open();
            let is_over = matches!(connection.phase, Phase::Closing(end) if end <= now || !is_open);
            if is_over {
                self.sockets.remove(connection.socket);
            }
            !is_over
        });
        std::mem::take(&mut self.frames)
    }

    pub fn is_idle(&self) -> bool {
        self.connections.is_empty()
    }

    fn set_address(&mut self, ip: Ipv4Addr) {
        self.interface.update_ip_addrs(|addresses| {
            addresses.clear();
            addresses.push(IpCidr::new(ip.into(), 32)).expect("there is room for one");
        });
    }

    fn listen(&mut self, port: u16, keeps_alive: bool) -> SocketHandle {
        let buffer = || SocketBuffer::new(vec![0; BUFFER_BYTES]);
        let mut socket = Socket::new(buffer(), buffer());
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        socket.set_keep_alive(keeps_alive.then_some(KEEP_ALIVE_INTERVAL.into()));
        socket.set_timeout(keeps_alive.then_some(KEEP_ALIVE_PATIENCE.into()));
        socket.listen(port).expect("the socket is new, and the port is not 0");
        self.sockets.add(socket)
    }
}

/// A frame's Ethernet header, with any VLAN tag, and its IPv4 packet.
fn split(frame: &[u8]) -> Option<(&[u8], &[u8])> {
    match frame.get(12..18)? {
        [0x08, 0x00, ..] => Some(frame.split_at(14)),
        [0x81, 0x00, _, _, 0x08, 0x00] => Some(frame.split_at(18)),
        _ => None,
    }
}

/// The source and destination of a TCP segment.
fn ends(packet: &[u8]) -> Option<(SocketAddrV4, SocketAddrV4)> {
    let ip = Ipv4Packet::new_checked(packet).ok()?;
    let is_tcp = ip.next_header() == IpProtocol::Tcp;
    let tcp = TcpPacket::new_checked(ip.payload()).ok().filter(|_| is_tcp)?;
    let source = SocketAddrV4::new(ip.src_addr(), tcp.src_port());
    Some((source, SocketAddrV4::new(ip.dst_addr(), tcp.dst_port())))
}

fn frame_of(header: &[u8], packet: &[u8]) -> Vec<u8> {
    let mut frame = [header, packet].concat();
    frame.resize(frame.len().max(MIN_FRAME_BYTES), 0);
    frame
}

fn instant(now: Duration) -> Instant {
    Instant::from_micros(now.as_micros() as i64)
}

/// A socket as a stream that does not block.
struct Stream<'a>(&'a mut Socket<'static>);

impl Read for Stream<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        match self.0.recv_slice(bytes) {
            Ok(0) => Err(ErrorKind::WouldBlock.into()),
            Err(_) if self.0.state() == State::SynReceived => Err(ErrorKind::WouldBlock.into()),
            received => Ok(received.unwrap_or(0)),
        }
    }
}

impl Write for Stream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.send_slice(bytes) {
            Ok(0) => Err(ErrorKind::WouldBlock.into()),
            sent => sent.map_err(|_| ErrorKind::BrokenPipe.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The packets on their way into and out of the interface.
#[derive(Default)]
struct Link {
    received: Option<Vec<u8>>,
    sent: Vec<Vec<u8>>,
}

struct Received(Vec<u8>);
struct Sender<'a>(&'a mut Vec<Vec<u8>>);

impl Device for Link {
    type RxToken<'a> = Received;
    type TxToken<'a> = Sender<'a>;

    fn receive(&mut self, _: Instant) -> Option<(Received, Sender<'_>)> {
        Some((Received(self.received.take()?), Sender(&mut self.sent)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Sender<'_>> {
        Some(Sender(&mut self.sent))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        (capabilities.medium, capabilities.max_transmission_unit) = (Medium::Ip, IP_MTU);
        capabilities
    }
}

impl RxToken for Received {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl TxToken for Sender<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        let mut packet = vec![0; length];
        let result = fill(&mut packet);
        self.0.push(packet);
        result
    }
}
