//! A peer whose every frame the test makes itself, for all that no RNIC would send.

use std::cell::RefCell;
use std::rc::Rc;

use dpu_abi::sizes::Mtu;
use dpu_agent::QueuePair;
use dpu_sim::network::{Direction, NODE, client_host};
use dpu_sim::rnic::Remote;
use dpu_sim::wire::{
    Aeth, AtomicEth, Body, Deth, Echo, Frame, Host, Ipv4, Opcode, Packet, Psn, Reth, icrc,
};

use super::lab::{Lab, PSNS, Qp, echo};

pub const QKEY: u32 = 0x0bad_cafe;
/// Where a frame's IP header, UDP header and BTH start.
pub const IP: usize = 14;
pub const UDP: usize = 34;
pub const BTH: usize = 42;
/// Longer than the node takes to answer a short message, on a lab's short link.
const REPLY_NANOS: u64 = 1500;

/// The puppet's addresses, which no RNIC has.
pub fn host() -> Host {
    client_host(5000)
}

/// Collects what the node sends to the puppet.
pub struct Puppet(Rc<RefCell<Vec<Vec<u8>>>>);

impl Puppet {
    pub fn new(lab: &mut Lab) -> Self {
        let heard = Rc::new(RefCell::new(Vec::new()));
        let tapped = Rc::clone(&heard);
        lab.scene.world.network().add_tap(move |direction, _, frame| {
            if direction == Direction::FromNode && frame.starts_with(&host().mac) {
                tapped.borrow_mut().push(frame.to_vec());
            }
        });
        Self(heard)
    }

    /// The frames that have come since the last call.
    pub fn heard(&self) -> Vec<Vec<u8>> {
        self.0.take()
    }

    /// Runs until `count` frames have come, and gives them.
    pub fn await_frames(&self, lab: &mut Lab, count: usize) -> Vec<Vec<u8>> {
        lab.scene.world.run_until(|_| self.0.borrow().len() >= count).unwrap();
        self.heard()
    }

    /// Sends `frames` back to back, and gives what has come by a little after the last.
    pub fn exchange(
        &self,
        lab: &mut Lab,
        frames: impl IntoIterator<Item = Vec<u8>>,
    ) -> Vec<Vec<u8>> {
        frames.into_iter().for_each(|frame| lab.scene.world.send_from_wire(frame));
        lab.scene.world.run_until(|world| world.backlog() == 0).unwrap();
        lab.wait(REPLY_NANOS);
        self.heard()
    }

    pub fn assert_answers_ping(&self, lab: &mut Lab) {
        let payload = &lab.bytes(100);
        let ping = Echo { is_reply: false, id: 1, sequence: 2, payload };
        let body = Body::Echo(Ipv4::new(host().ip, NODE.ip), ping);
        let frame = Frame { destination: NODE.mac, source: host().mac, body }.to_bytes();
        let is_reply = |frame: &Vec<u8>| match Frame::parse(frame).unwrap().body {
            Body::Echo(_, reply) => reply == Echo { is_reply: true, ..ping },
            _ => false,
        };
        assert!(self.exchange(lab, [frame]).iter().any(is_reply), "a ping is not answered");
    }
}

/// One of the puppet's queue pairs, which has the same number as its partner in the node.
#[derive(Clone, Copy)]
pub struct Strand {
    pub qp: Qp,
    /// The PSN of its next request.
    pub psn: Psn,
}

impl Strand {
    pub fn open(lab: &mut Lab, change: impl FnOnce(&mut QueuePair)) -> Self {
        let qp = lab.new_number();
        Self::open_as(lab, qp, change)
    }

    /// An unbound RC queue pair with the largest MTU, unless `change` says otherwise.
    pub fn open_as(lab: &mut Lab, qp: Qp, change: impl FnOnce(&mut QueuePair)) -> Self {
        let mut settings = QueuePair::new(qp, host().ip, host().mac, qp);
        (settings.recv_psn, settings.send_psn) = (PSNS - 2, PSNS - 2);
        change(&mut settings);
        lab.agent(|agent| agent.open_queue_pair(&settings));
        Self { qp, psn: Psn::new(settings.recv_psn) }
    }

    /// A request that takes the next PSN, and asks for an ACK.
    pub fn request<'a>(&mut self, opcode: Opcode, payload: &'a [u8]) -> Packet<'a> {
        let mut packet = Packet { payload, ..Packet::new(opcode, self.qp, self.psn) };
        (packet.bth.ack_req, self.psn) = (true, self.psn + 1);
        packet
    }

    pub fn write<'a>(&mut self, to: Remote, payload: &'a [u8]) -> Packet<'a> {
        Packet { reth: reth(to, payload.len()), ..self.request(Opcode::WRITE_ONLY, payload) }
    }

    /// It takes one PSN here, however many it takes in the node.
    pub fn read(&mut self, from: Remote, length: usize) -> Packet<'static> {
        Packet { reth: reth(from, length), ..self.request(Opcode::READ_REQUEST, &[]) }
    }

    pub fn add(&mut self, Remote { address, rkey }: Remote, operand: u64) -> Packet<'static> {
        let atomic = Some(AtomicEth { address, rkey, operand, compare: 0 });
        Packet { atomic, ..self.request(Opcode::FETCH_ADD, &[]) }
    }

    pub fn datagram<'a>(&mut self, qkey: u32, payload: &'a [u8]) -> Packet<'a> {
        let deth = Some(Deth { qkey, source_qpn: self.qp });
        Packet { deth, ..self.request(Opcode::UD_SEND, payload) }
    }
}

/// Binds a queue pair to the echo accelerator.
pub fn bound(settings: &mut QueuePair) {
    settings.binding = Some(echo(Remote { address: 0x1000, rkey: 1 }));
}

/// Makes it a UD queue pair of this MTU, bound to the echo accelerator.
pub fn datagrams(mtu: usize) -> impl FnOnce(&mut QueuePair) {
    move |settings| {
        bound(settings);
        (settings.qkey, settings.mtu) = (Some(QKEY), Mtu::from_size(mtu).unwrap());
    }
}

pub fn reth(Remote { address, rkey }: Remote, length: usize) -> Option<Reth> {
    Some(Reth { address, rkey, length: length as u32 })
}

pub fn acknowledge(qp: Qp, psn: Psn, syndrome: u8) -> Packet<'static> {
    Packet { aeth: Some(Aeth { syndrome, msn: 0 }), ..Packet::new(Opcode::ACK, qp, psn) }
}

pub fn frame(packet: Packet) -> Vec<u8> {
    Frame::roce(host(), NODE, packet).to_bytes()
}

pub fn packet(frame: &[u8]) -> Option<Packet<'_>> {
    match Frame::parse(frame).ok()?.body {
        Body::Roce(_, packet) => Some(packet),
        _ => None,
    }
}

/// The PSN and syndrome of each frame, all of which must have an AETH.
pub fn syndromes(frames: &[Vec<u8>]) -> Vec<(Psn, u8)> {
    let packets = frames.iter().map(|frame| packet(frame).unwrap());
    packets.map(|packet| (packet.bth.psn, packet.aeth.unwrap().syndrome)).collect()
}

/// Makes the IP header's checksum right again, as a router would.
pub fn fix_checksum(frame: &mut [u8]) {
    frame[IP + 10..IP + 12].fill(0);
    let words = frame[IP..UDP].as_chunks().0.iter().map(|&word| u16::from_be_bytes(word));
    let sum: u32 = words.map(u32::from).sum();
    let checksum = 0xffff - (sum + 0xfffe) % 0xffff - 1;
    frame[IP + 10..IP + 12].copy_from_slice(&(checksum as u16).to_be_bytes());
}

/// Makes the lengths, the checksum and the ICRC fit whatever else a frame now holds.
pub fn seal(frame: &mut [u8]) {
    let (ip_length, udp_length) = ((frame.len() - IP) as u16, (frame.len() - UDP) as u16);
    frame[IP + 2..IP + 4].copy_from_slice(&ip_length.to_be_bytes());
    frame[UDP + 4..UDP + 6].copy_from_slice(&udp_length.to_be_bytes());
    fix_checksum(frame);
    fix_icrc(frame);
}

pub fn fix_icrc(frame: &mut [u8]) {
    let (covered, trailer) = frame[IP..].split_last_chunk_mut().unwrap();
    *trailer = icrc(covered).unwrap_or(0).to_le_bytes();
}
