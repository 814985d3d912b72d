//! The simulator's own codec for Ethernet, ARP, IPv4, ICMP echo, UDP and RoCEv2.
//!
//! It shares no code with the hardware, so that one mistake cannot pass on both sides. Parsing
//! checks every length and checksum and borrows the payload; emitting computes them.

mod arp;
mod ip;
mod roce;

use std::net::Ipv4Addr;

pub use arp::{Arp, ArpOperation};
pub use ip::{Echo, Ipv4, Udp};
pub use roce::{Aeth, AtomicEth, Bth, Deth, Opcode, Packet, Psn, ROCE_PORT, Reth, icrc};

/// An Ethernet address.
pub type Mac = [u8; 6];

/// The Ethernet address of everyone.
pub const BROADCAST: Mac = [0xff; 6];

const ETHERTYPE_IPV4: u16 = 0x0800;
const ETHERTYPE_ARP: u16 = 0x0806;
/// Room for the longest stack of headers and trailers, so that a frame is allocated once.
const OVERHEAD: usize = 96;

/// The two addresses of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host {
    /// Its Ethernet address.
    pub mac: Mac,
    /// Its IP address.
    pub ip: Ipv4Addr,
}

/// An Ethernet II frame, without its FCS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// Whom it is for.
    pub destination: Mac,
    /// Who sent it.
    pub source: Mac,
    /// What it carries.
    pub body: Body<'a>,
}

/// What a [`Frame`] carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    /// An ARP request or reply.
    Arp(Arp),
    /// A ping or its reply.
    Echo(Ipv4, Echo<'a>),
    /// A UDP datagram to any port but RoCE's.
    Udp(Ipv4, Udp<'a>),
    /// A RoCEv2 packet.
    Roce(Ipv4, Packet<'a>),
}

/// Why bytes are not a [`Frame`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum ParseError {
    /// A header is cut short, or a length field disagrees with the frame.
    #[error("the frame's lengths do not add up")]
    Length,
    /// Another protocol, IP options or a fragment.
    #[error("the frame is not plain ARP, ping or UDP over IPv4")]
    Unsupported,
    /// The IPv4 header's checksum is wrong.
    #[error("the IPv4 header checksum is wrong")]
    IpChecksum,
    /// The ICMP checksum is wrong.
    #[error("the ICMP checksum is wrong")]
    IcmpChecksum,
    /// The ICRC is wrong.
    #[error("the ICRC is wrong")]
    Icrc,
    /// The ICRC is right, so the sender itself left out a header or padded wrongly.
    #[error("the RoCE packet lacks a header or is wrongly padded")]
    RoceLayout,
}

impl<'a> Frame<'a> {
    /// A frame that carries `packet`.
    pub fn roce(from: Host, to: Host, packet: Packet<'a>) -> Self {
        let body = Body::Roce(Ipv4::new(from.ip, to.ip), packet);
        Self { destination: to.mac, source: from.mac, body }
    }

    /// A broadcast that asks who has `ip`.
    pub fn arp_request(from: Host, ip: Ipv4Addr) -> Self {
        let target = Host { mac: [0; 6], ip };
        let body = Body::Arp(Arp { operation: ArpOperation::Request, sender: from, target });
        Self { destination: BROADCAST, source: from.mac, body }
    }

    /// The answer to an ARP request.
    pub fn arp_reply(from: Host, to: Host) -> Self {
        let body = Body::Arp(Arp { operation: ArpOperation::Reply, sender: from, target: to });
        Self { destination: to.mac, source: from.mac, body }
    }

    /// Checks and decodes a frame. Ethernet padding is ignored.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ParseError> {
        let mut reader = Reader(bytes);
        let (destination, source) = (reader.array()?, reader.array()?);
        let body = match reader.u16()? {
            ETHERTYPE_ARP => Body::Arp(Arp::parse(reader)?),
            ETHERTYPE_IPV4 => ip::parse(reader.0)?,
            _ => return Err(ParseError::Unsupported),
        };
        Ok(Self { destination, source, body })
    }

    /// Encodes the frame, without Ethernet padding.
    ///
    /// # Panics
    /// If the payload does not fit an IP packet.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (ethertype, payload_len) = match &self.body {
            Body::Arp(_) => (ETHERTYPE_ARP, 0),
            Body::Echo(_, echo) => (ETHERTYPE_IPV4, echo.payload.len()),
            Body::Udp(_, udp) => (ETHERTYPE_IPV4, udp.payload.len()),
            Body::Roce(_, packet) => (ETHERTYPE_IPV4, packet.payload.len()),
        };
        let mut out = Vec::with_capacity(OVERHEAD + payload_len);
        out.extend(self.destination);
        out.extend(self.source);
        out.extend(ethertype.to_be_bytes());
        match &self.body {
            Body::Arp(arp) => arp.emit(&mut out),
            Body::Echo(ip, echo) => echo.emit(ip, &mut out),
            Body::Udp(ip, udp) => udp.emit(ip, &mut out),
            Body::Roce(ip, packet) => packet.emit(ip, &mut out),
        }
        out
    }
}

/// Takes big-endian fields from the front of a slice.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn array<const N: usize>(&mut self) -> Result<[u8; N], ParseError> {
        let (field, rest) = self.0.split_first_chunk().ok_or(ParseError::Length)?;
        self.0 = rest;
        Ok(*field)
    }

    fn u8(&mut self) -> Result<u8, ParseError> {
        self.array().map(u8::from_be_bytes)
    }

    fn u16(&mut self) -> Result<u16, ParseError> {
        self.array().map(u16::from_be_bytes)
    }

    fn u24(&mut self) -> Result<u32, ParseError> {
        self.array().map(|[high, middle, low]| u32::from_be_bytes([0, high, middle, low]))
    }

    fn u32(&mut self) -> Result<u32, ParseError> {
        self.array().map(u32::from_be_bytes)
    }

    fn u64(&mut self) -> Result<u64, ParseError> {
        self.array().map(u64::from_be_bytes)
    }
}
