//! What the agent's machine knows of the network.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::unix::net::UnixDatagram;

use rustix::net::netdevice::name_to_index;

use super::routes::{self, Route};

/// The port of the discard service, where a datagram does nothing.
const DISCARD_PORT: u16 = 9;

/// Where frames for an address go first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hop {
    Found([u8; 6]),
    /// This neighbour has been asked for its Ethernet address; look again soon.
    Asking(Ipv4Addr),
    /// Why there is none.
    None(String),
}

/// The agent's machine. No method waits for the network.
pub trait Host {
    /// Whether this is one of its own addresses.
    fn owns(&self, ip: Ipv4Addr) -> bool;

    /// The next hop from the node's link; `None` if it has no way to know.
    fn next_hop(&mut self, ip: Ipv4Addr) -> Option<Hop>;
}

/// The routes and the neighbours of the calling thread's network namespace.
#[derive(Clone, Debug, Default)]
pub struct Linux {
    interface: Option<String>,
}

impl Linux {
    /// A machine that reaches the node's link through `interface`. The default has no such link.
    pub fn on(interface: &str) -> io::Result<Self> {
        index_of(interface).map(|_| Self { interface: Some(interface.into()) })
    }
}

impl Host for Linux {
    fn owns(&self, ip: Ipv4Addr) -> bool {
        // Binding alone also succeeds for broadcast addresses. Connecting sends nothing.
        UdpSocket::bind((ip, 0)).and_then(|socket| socket.connect((ip, DISCARD_PORT))).is_ok()
    }

    fn next_hop(&mut self, ip: Ipv4Addr) -> Option<Hop> {
        // A machine never has a neighbour entry for another of its own ports.
        let interface = self.interface.as_deref().filter(|_| !self.owns(ip))?;
        Some(look_up(interface, ip).unwrap_or_else(|error| Hop::None(error.to_string())))
    }
}

fn look_up(interface: &str, ip: Ipv4Addr) -> io::Result<Hop> {
    let index = index_of(interface)?;
    let Route { source, first_hop } = routes::route(index, ip).map_err(|cause| {
        io::Error::other(format!(
            "the agent's machine has no route to it over {interface}: {cause}"
        ))
    })?;
    if let Some(mac) = routes::neighbour(index, first_hop)? {
        return Ok(Hop::Found(mac));
    }
    // An empty datagram makes the kernel ask, and needs no privilege.
    let socket = UdpSocket::bind((source, 0))?;
    socket.set_nonblocking(true)?;
    socket.send_to(&[], (first_hop, DISCARD_PORT))?;
    Ok(Hop::Asking(first_hop))
}

/// It changes when the interface's driver is loaded again, so it is not kept.
fn index_of(interface: &str) -> io::Result<u32> {
    let index = name_to_index(UnixDatagram::unbound()?, interface);
    index.map_err(|_| io::Error::other(format!("there is no interface named `{interface}`")))
}
