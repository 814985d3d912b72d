//! How perftest describes a queue pair and its buffer: as text over TCP, and as a C struct in a SEND.

use std::net::{Ipv4Addr, Ipv6Addr};

/// A figure of a report.
pub const FIGURE_BYTES: usize = 8;
/// The text, with its terminating zero.
pub const TEXT_BYTES: usize = 108;
/// The struct of a 64-bit machine. Later versions have another word before its GID.
const STRUCT_BYTES: [usize; 2] = [56, 64];
/// From its GID to its end.
const STRUCT_TAIL_BYTES: usize = 24;

#[derive(Debug, PartialEq)]
pub struct Record {
    /// The READs and atomics that it can serve at a time.
    pub reads: u32,
    pub qp: u32,
    /// The first that it sends.
    pub psn: u32,
    pub rkey: u32,
    pub address: u64,
    /// Its GID, if that is an IPv4 address.
    pub ip: Option<Ipv4Addr>,
}

/// Whether these first bytes of a message are those of a text, which no figure's could be.
pub fn starts_text(bytes: &[u8; FIGURE_BYTES]) -> bool {
    let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    bytes[4] == b':' && bytes[..4].iter().chain(&bytes[5..]).all(is_digit)
}

impl Record {
    pub fn parse(message: &[u8]) -> Option<Self> {
        match message.len() {
            TEXT_BYTES => Self::from_text(str::from_utf8(message).ok()?),
            length if STRUCT_BYTES.contains(&length) => Self::from_struct(message),
            _ => None,
        }
    }

    /// The answer to a `message` that was a record.
    pub fn in_the_form_of(&self, message: &[u8]) -> Vec<u8> {
        let Self { reads, qp, psn, rkey, address, ip } = *self;
        let gid = ip.map_or([0; 16], |ip| ip.to_ipv6_mapped().octets());
        let mut bytes = if message.len() == TEXT_BYTES {
            let gid = gid.map(|byte| format!("{byte:02x}")).join(":");
            format!("0000:{reads:04x}:{qp:06x}:{psn:06x}:{rkey:08x}:{address:016x}:{gid}:00000000:")
                .into_bytes()
        } else {
            let mut bytes = [0, reads, qp, psn, rkey, 0].map(u32::to_be_bytes).concat();
            bytes.extend(address.to_be_bytes());
            bytes.resize(message.len() - STRUCT_TAIL_BYTES, 0);
            [&bytes[..], &gid].concat()
        };
        bytes.resize(message.len(), 0);
        bytes
    }

    fn from_text(text: &str) -> Option<Self> {
        let fields = Vec::from_iter(text.split(':'));
        let [_lid, reads, qp, psn, rkey, address, ref gid @ .., _srq, _end] = fields[..] else {
            return None;
        };
        let word = |digits| u32::from_str_radix(digits, 16).ok();
        let gid = Option::<Vec<_>>::from_iter(gid.iter().map(|it| u8::from_str_radix(it, 16).ok()));
        Some(Self {
            reads: word(reads)?,
            qp: word(qp)?,
            psn: word(psn)?,
            rkey: word(rkey)?,
            address: u64::from_str_radix(address, 16).ok()?,
            ip: Ipv6Addr::from(<[u8; 16]>::try_from(gid?).ok()?).to_ipv4_mapped(),
        })
    }

    fn from_struct(bytes: &[u8]) -> Option<Self> {
        let word =
            |index: usize| bytes[4 * index..].first_chunk().map(|it| u32::from_be_bytes(*it));
        let gid: [u8; 16] = *bytes[bytes.len() - STRUCT_TAIL_BYTES..].first_chunk()?;
        Some(Self {
            reads: word(1)?,
            qp: word(2)?,
            psn: word(3)?,
            rkey: word(4)?,
            address: u64::from(word(6)?) << 32 | u64::from(word(7)?),
            ip: Ipv6Addr::from(gid).to_ipv4_mapped(),
        })
    }
}
