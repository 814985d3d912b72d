//! RoCEv2 packets in software. The node checks and fills in their ICRC.

use std::net::Ipv4Addr;

use dpu_abi::registers::{TRAFFIC_CLASS, TrafficClass};
use dpu_abi::wire::*;
use dpu_driver::Registers;
use hdl_gen::regmap::Ro;
use hdl_gen::{Bundle, U};

use crate::{AgentError, AnyAgent, mac_number};

/// The header at the start of `bytes`, whose fields are in network order, and what follows it.
pub fn split<H: Bundle>(bytes: &[u8]) -> Option<(H, &[u8])> {
    let (header, rest) = bytes.split_at_checked(H::BYTES)?;
    let mut packed = vec![0; H::BYTES];
    for (sent, stored) in bit_places::<H>() {
        packed[stored / 8] |= (header[sent / 8] >> (7 - sent % 8) & 1) << (stored % 8);
    }
    Some((H::from_bytes(&packed)?, rest))
}

/// A header in network order.
pub fn bytes_of<H: Bundle>(header: &H) -> Vec<u8> {
    let (packed, mut bytes) = (header.to_bytes(), vec![0; H::BYTES]);
    for (sent, stored) in bit_places::<H>() {
        bytes[sent / 8] |= (packed[stored / 8] >> (stored % 8) & 1) << (7 - sent % 8);
    }
    bytes
}

/// Where each bit is on the wire, and in the bundle. The two differ only in the order within a field.
fn bit_places<H: Bundle>() -> impl Iterator<Item = (usize, usize)> {
    let mut end = 0;
    H::fields().into_iter().flat_map(move |(_, width)| {
        end += width;
        (end - width..end).zip((end - width..end).rev())
    })
}

/// The way back to whoever sent a packet.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Path {
    pub own_mac: [u8; 6],
    pub own_ip: Ipv4Addr,
    pub peer_mac: [u8; 6],
    pub peer_ip: Ipv4Addr,
}

/// A packet from the node's mailbox.
pub struct Packet<'a> {
    pub path: Path,
    pub opcode: Opcode,
    pub qp: u32,
    pub psn: U<24>,
    /// All that follows the BTH.
    pub body: &'a [u8],
}

impl<'a> Packet<'a> {
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        let (RoceHeaders { ethernet, ip, bth, .. }, body) = split(frame)?;
        let mac = |number: U<48>| std::array::from_fn(|at| number.get().to_be_bytes()[10 + at]);
        let path = Path {
            own_mac: mac(ethernet.destination),
            own_ip: ip.destination.into(),
            peer_mac: mac(ethernet.source),
            peer_ip: ip.source.into(),
        };
        let qp = bth.destination_qp.get() as u32;
        Some(Self { path, opcode: bth.opcode, qp, psn: bth.psn, body })
    }
}

impl Path {
    /// Sends a packet, whose `body` is all that follows the BTH. One that the node does not take
    /// is as good as lost, and the protocol recovers from that.
    pub fn send(&self, agent: &mut AnyAgent, opcode: Opcode, qp: u32, psn: U<24>, body: &[u8]) {
        let class = agent.bus_mut().get(Ro::<TrafficClass>::at(TRAFFIC_CLASS.offset));
        let frame = class.map(|class| self.frame(class.dscp, opcode, qp, psn, body));
        let _ = frame.map_err(AgentError::from).and_then(|frame| agent.send_mail(&frame));
    }

    fn frame(&self, dscp: U<6>, opcode: Opcode, qp: u32, psn: U<24>, body: &[u8]) -> Vec<u8> {
        let padded = body.len().next_multiple_of(4);
        let udp_length = (Udp::BYTES + Bth::BYTES + padded + ICRC_BYTES) as u16;
        let ethernet = Ethernet {
            destination: mac_number(self.peer_mac),
            source: mac_number(self.own_mac),
            ethertype: ETHERTYPE_IPV4,
        };
        // Nothing here would slow down for a congestion mark, so it does not ask for one.
        let mut ip = Ipv4 {
            format: Ipv4::FORMAT,
            dscp,
            ecn: U::ZERO,
            length: Ipv4::BYTES as u16 + udp_length,
            identification: 0,
            reserved: false,
            dont_fragment: true,
            more_fragments: false,
            fragment_offset: U::ZERO,
            time_to_live: Ipv4::TIME_TO_LIVE,
            protocol: PROTOCOL_UDP,
            checksum: 0,
            source: self.own_ip.to_bits(),
            destination: self.peer_ip.to_bits(),
        };
        ip.checksum = checksum(&bytes_of(&ip));
        let udp = Udp {
            source_port: 0xc000,
            destination_port: ROCE_PORT,
            length: udp_length,
            checksum: 0,
        };
        let bth = Bth {
            opcode,
            solicited: false,
            migrated: true,
            pad: U::new((padded - body.len()) as u128),
            version: U::ZERO,
            partition: DEFAULT_PARTITION,
            congestion: 0,
            destination_qp: U::wrapping(qp.into()),
            ack_request: opcode == Opcode::SendOnly,
            reserved: U::ZERO,
            psn,
        };
        let mut frame = [&bytes_of(&RoceHeaders { ethernet, ip, udp, bth }), body].concat();
        frame.resize((Ethernet::BYTES + usize::from(ip.length)).max(MIN_FRAME_BYTES), 0);
        frame
    }
}

fn checksum(header: &[u8]) -> u16 {
    let words = header.chunks(2).map(|pair| u32::from(pair[0]) << 8 | u32::from(pair[1]));
    let fold = |sum: u32| (sum & 0xffff) + (sum >> 16);
    !(fold(fold(words.sum())) as u16)
}
