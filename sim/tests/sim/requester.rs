//! A scripted stand-in for the node, wired straight to one RNIC.

use dpu_abi::sizes::Mtu;
use dpu_client_core::Transport;
use dpu_client_core::transport::{Access, Completion, RcPeer, Region, UdPeer};
use dpu_sim::network::{NODE, client_host};
use dpu_sim::rnic::{Rnic, RnicConfig, SimTransport};
use dpu_sim::time::{Picos, SimClock};
use dpu_sim::wire::{Body, Frame, Opcode, Packet, Psn, Reth};

pub const NODE_QPN: u32 = 0x77;
pub const NODE_UD: UdPeer = UdPeer { ip: NODE.ip, qpn: 1, qkey: 0x1111_1111 };

pub fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|i| (i % 251) as u8).collect()
}

pub fn peer(psn: u32, mtu: u32) -> RcPeer {
    let mtu = Mtu::from_size(mtu as usize).unwrap();
    RcPeer { ip: NODE.ip, qpn: NODE_QPN, receive_psn: psn, send_psn: 0, mtu }
}

pub fn reth(region: &Region, offset: u32, length: u32) -> Reth {
    Reth { address: region.address + u64::from(offset), rkey: region.rkey, length }
}

pub fn roce(frame: &[u8]) -> Option<Packet<'_>> {
    match Frame::parse(frame).unwrap().body {
        Body::Roce(_, packet) => Some(packet),
        _ => None,
    }
}

/// The opcode and PSN of each frame.
pub fn outline(frames: &[Vec<u8>]) -> Vec<(Opcode, u32)> {
    frames.iter().map(|frame| roce(frame).unwrap().bth).map(|h| (h.opcode, h.psn.get())).collect()
}

pub struct Requester {
    pub clock: SimClock,
    pub rnic: Rnic,
    pub transport: SimTransport,
}

impl Requester {
    /// A connection at MTU 256 that expects PSN 0.
    pub fn new() -> Self {
        Self::with(RnicConfig::default(), peer(0, 256))
    }

    pub fn with(config: RnicConfig, peer: RcPeer) -> Self {
        let clock = SimClock::default();
        let rnic = Rnic::new(client_host(0), config, clock.clone());
        let mut transport = rnic.open();
        transport.connect(peer).unwrap();
        assert_eq!(rnic.transmit(), Some(Frame::arp_request(rnic.host(), NODE.ip).to_bytes()));
        rnic.receive(&Frame::arp_reply(NODE, rnic.host()).to_bytes());
        Self { clock, rnic, transport }
    }

    pub fn lend(&mut self, bytes: Vec<u8>, access: Access) -> Region {
        let range = 0..bytes.len();
        self.transport.register(bytes.into(), range, access).unwrap()
    }

    pub fn packet(&self, opcode: Opcode, psn: u32) -> Packet<'static> {
        Packet::new(opcode, self.transport.endpoint().rc_qpn, Psn::new(psn))
    }

    pub fn send(&self, packet: Packet) {
        self.rnic.receive(&Frame::roce(NODE, self.rnic.host(), packet).to_bytes());
    }

    pub fn read(&self, psn: u32, reth: Reth) {
        self.send(Packet { reth: Some(reth), ..self.packet(Opcode::READ_REQUEST, psn) });
    }

    /// Sends one packet of a WRITE, with the headers that its opcode needs, and asks for an ACK
    /// unless it is a First or Middle.
    pub fn write(&self, opcode: Opcode, psn: u32, reth: Reth, payload: &[u8]) {
        let mut packet = Packet { payload, ..self.packet(opcode, psn) };
        packet.reth = opcode.has_reth().then_some(reth);
        packet.immediate = opcode.has_immediate().then_some(0xfeed);
        packet.bth.ack_req = !matches!(opcode, Opcode::WRITE_FIRST | Opcode::WRITE_MIDDLE);
        self.send(packet);
    }

    pub fn wait(&self, nanos: u64) {
        self.clock.advance(self.clock.get() + Picos::from_nanos(nanos));
    }

    /// Waits for host memory, and takes all that the RNIC sends.
    pub fn replies(&self) -> Vec<Vec<u8>> {
        self.wait(500);
        std::iter::from_fn(|| self.rnic.transmit()).collect()
    }

    /// The syndrome and PSN of each reply, all of which must be ACKs or NAKs.
    pub fn acks(&self) -> Vec<(u8, u32)> {
        let summary = |packet: Packet| {
            assert_eq!((packet.bth.opcode, packet.bth.qpn), (Opcode::ACK, NODE_QPN));
            (packet.aeth.unwrap().syndrome, packet.bth.psn.get())
        };
        self.replies().iter().map(|frame| summary(roce(frame).unwrap())).collect()
    }

    pub fn completions(&mut self) -> Vec<Completion> {
        self.wait(500);
        std::iter::from_fn(|| self.transport.poll().unwrap()).collect()
    }
}
