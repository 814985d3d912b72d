//! The InfiniBand transport headers and the ICRC, as RoCEv2 carries them.

use std::ops::Add;

use super::ip::{IPV4_LEN, UDP_LEN};
use super::{Ipv4, ParseError, Reader};

/// The UDP destination port of RoCEv2.
pub const ROCE_PORT: u16 = 4791;

const BTH_LEN: usize = 12;
const ICRC_LEN: usize = 4;
const BTH_START: usize = IPV4_LEN + UDP_LEN;
const BTH_END: usize = BTH_START + BTH_LEN;

/// A packet sequence number, which wraps at 24 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psn(u32);

impl Psn {
    const MASK: u32 = 0xff_ffff;

    /// The PSN of the low 24 bits of `value`.
    pub const fn new(value: u32) -> Self {
        Self(value & Self::MASK)
    }

    /// Its value.
    pub const fn get(self) -> u32 {
        self.0
    }

    /// The PSN before this one.
    pub const fn previous(self) -> Self {
        Self::new(self.0.wrapping_sub(1))
    }

    /// How many steps forward lead from `earlier` to this PSN.
    pub const fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0) & Self::MASK
    }

    /// Whether this PSN lies in the half of the circle behind `other`.
    pub const fn is_before(self, other: Self) -> bool {
        self.since(other) > Self::MASK / 2
    }
}

impl Add<u32> for Psn {
    type Output = Self;

    fn add(self, steps: u32) -> Self {
        Self::new(self.0.wrapping_add(steps))
    }
}

/// A BTH opcode. Any byte is allowed, so that tests can send what a peer must refuse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Opcode(pub u8);

impl Opcode {
    pub const SEND_FIRST: Self = Self(0x00);
    pub const SEND_MIDDLE: Self = Self(0x01);
    pub const SEND_LAST: Self = Self(0x02);
    pub const SEND_LAST_IMM: Self = Self(0x03);
    pub const SEND_ONLY: Self = Self(0x04);
    pub const SEND_ONLY_IMM: Self = Self(0x05);
    pub const WRITE_FIRST: Self = Self(0x06);
    pub const WRITE_MIDDLE: Self = Self(0x07);
    pub const WRITE_LAST: Self = Self(0x08);
    pub const WRITE_LAST_IMM: Self = Self(0x09);
    pub const WRITE_ONLY: Self = Self(0x0a);
    pub const WRITE_ONLY_IMM: Self = Self(0x0b);
    pub const READ_REQUEST: Self = Self(0x0c);
    pub const READ_FIRST: Self = Self(0x0d);
    pub const READ_MIDDLE: Self = Self(0x0e);
    pub const READ_LAST: Self = Self(0x0f);
    pub const READ_ONLY: Self = Self(0x10);
    pub const ACK: Self = Self(0x11);
    pub const ATOMIC_ACK: Self = Self(0x12);
    pub const COMPARE_SWAP: Self = Self(0x13);
    pub const FETCH_ADD: Self = Self(0x14);
    pub const UD_SEND: Self = Self(0x64);
    pub const UD_SEND_IMM: Self = Self(0x65);
    pub const CNP: Self = Self(0x81);

    /// Whether it belongs to the reliable connection service.
    pub fn is_rc(self) -> bool {
        self.0 < 0x20
    }

    /// Whether an RC responder sends it.
    pub fn is_response(self) -> bool {
        (Self::READ_FIRST.0..=Self::ATOMIC_ACK.0).contains(&self.0)
    }

    /// Whether it is any packet of an RC SEND.
    pub fn is_send(self) -> bool {
        self.0 <= Self::SEND_ONLY_IMM.0
    }

    /// Whether it asks for an atomic.
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::COMPARE_SWAP | Self::FETCH_ADD)
    }

    /// Whether it is any packet of a WRITE.
    pub fn is_write(self) -> bool {
        (Self::WRITE_FIRST.0..=Self::WRITE_ONLY_IMM.0).contains(&self.0)
    }

    /// Whether a DETH follows the BTH.
    pub fn has_deth(self) -> bool {
        matches!(self, Self::UD_SEND | Self::UD_SEND_IMM)
    }

    /// Whether a RETH follows the BTH.
    pub fn has_reth(self) -> bool {
        matches!(
            self,
            Self::WRITE_FIRST | Self::WRITE_ONLY | Self::WRITE_ONLY_IMM | Self::READ_REQUEST
        )
    }

    /// Whether an AETH follows the BTH.
    pub fn has_aeth(self) -> bool {
        self.is_response() && self != Self::READ_MIDDLE
    }

    /// Whether an immediate precedes the payload.
    pub fn has_immediate(self) -> bool {
        matches!(
            self,
            Self::SEND_LAST_IMM
                | Self::SEND_ONLY_IMM
                | Self::WRITE_LAST_IMM
                | Self::WRITE_ONLY_IMM
                | Self::UD_SEND_IMM
        )
    }
}

/// The base transport header, less the pad count, which follows from the payload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bth {
    /// What the packet is.
    pub opcode: Opcode,
    /// The solicited event bit.
    pub solicited: bool,
    /// The MigReq bit.
    pub mig_req: bool,
    /// The four-bit header version, which must be zero.
    pub version: u8,
    /// The partition key.
    pub pkey: u16,
    /// FECN, BECN and six reserved bits: the byte that the ICRC does not cover.
    pub congestion: u8,
    /// The destination queue pair, of 24 bits.
    pub qpn: u32,
    /// Whether the sender asks for an ACK.
    pub ack_req: bool,
    /// The packet's sequence number.
    pub psn: Psn,
}

/// The datagram extended header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deth {
    /// The key that the destination queue pair demands.
    pub qkey: u32,
    /// The sending queue pair, of 24 bits.
    pub source_qpn: u32,
}

/// The RDMA extended header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reth {
    /// The remote address of the first byte.
    pub address: u64,
    /// The key of the region.
    pub rkey: u32,
    /// The length of the whole message.
    pub length: u32,
}

/// The atomic extended header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AtomicEth {
    /// The remote address of the eight bytes.
    pub address: u64,
    /// The key of the region.
    pub rkey: u32,
    /// What to add, or to swap in.
    pub operand: u64,
    /// What a swap must find.
    pub compare: u64,
}

/// The ACK extended header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aeth {
    /// ACK, RNR NAK or NAK, and its five-bit detail.
    pub syndrome: u8,
    /// How many messages the responder has completed, in 24 bits.
    pub msn: u32,
}

impl Aeth {
    /// The syndrome of an ACK that gives no credit count.
    pub const ACK: u8 = 0x1f;
    /// The syndrome of an RNR NAK, before the timer code is added.
    pub const RNR_NAK: u8 = 0x20;
    /// The syndrome of a NAK for a gap.
    pub const NAK_SEQUENCE: u8 = 0x60;
    /// The syndrome of a NAK for an invalid request.
    pub const NAK_INVALID_REQUEST: u8 = 0x61;
    /// The syndrome of a NAK for a wrong rkey, bounds or rights.
    pub const NAK_ACCESS: u8 = 0x62;
    /// The syndrome of a NAK for a fault of the responder's own.
    pub const NAK_OPERATION: u8 = 0x63;
}

/// A RoCEv2 packet.
///
/// A parsed packet has the headers that its opcode calls for. An emitted packet has the headers
/// that are set here, whatever its opcode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Packet<'a> {
    /// The UDP source port, which only spreads flows over paths.
    pub source_port: u16,
    /// The base header.
    pub bth: Bth,
    /// The header of a datagram.
    pub deth: Option<Deth>,
    /// The header that starts a READ or WRITE.
    pub reth: Option<Reth>,
    /// The header of an atomic.
    pub atomic: Option<AtomicEth>,
    /// The header of a response.
    pub aeth: Option<Aeth>,
    /// The value that an atomic found.
    pub original: Option<u64>,
    /// The immediate, most significant byte first on the wire.
    pub immediate: Option<u32>,
    /// The payload, without its padding.
    pub payload: &'a [u8],
}

impl<'a> Packet<'a> {
    /// A packet of a BTH alone, with the flags that hardware NICs send.
    pub fn new(opcode: Opcode, qpn: u32, psn: Psn) -> Self {
        let bth = Bth { opcode, mig_req: true, pkey: 0xffff, qpn, psn, ..Bth::default() };
        Self { source_port: 0xc000 | qpn as u16, bth, ..Self::default() }
    }

    pub(super) fn parse(source_port: u16, ip_packet: &'a [u8]) -> Result<Self, ParseError> {
        let (covered, trailer) = ip_packet.split_last_chunk().ok_or(ParseError::Length)?;
        if icrc(covered).ok_or(ParseError::Length)? != u32::from_le_bytes(*trailer) {
            return Err(ParseError::Icrc);
        }
        if !covered.len().is_multiple_of(4) {
            return Err(ParseError::RoceLayout);
        }
        Self::decode(source_port, Reader(&covered[BTH_START..])).map_err(|_| ParseError::RoceLayout)
    }

    fn decode(source_port: u16, mut reader: Reader<'a>) -> Result<Self, ParseError> {
        let (opcode, flags) = (Opcode(reader.u8()?), reader.u8()?);
        let bth = Bth {
            opcode,
            solicited: flags & 0x80 != 0,
            mig_req: flags & 0x40 != 0,
            version: flags & 0x0f,
            pkey: reader.u16()?,
            congestion: reader.u8()?,
            qpn: reader.u24()?,
            ack_req: reader.u8()? & 0x80 != 0,
            psn: Psn(reader.u24()?),
        };
        let mut packet = Self { source_port, bth, ..Self::default() };
        if opcode.has_deth() {
            let (qkey, _reserved, source_qpn) = (reader.u32()?, reader.u8()?, reader.u24()?);
            packet.deth = Some(Deth { qkey, source_qpn });
        }
        if opcode.has_reth() {
            let (address, rkey, length) = (reader.u64()?, reader.u32()?, reader.u32()?);
            packet.reth = Some(Reth { address, rkey, length });
        }
        if opcode.is_atomic() {
            let (address, rkey) = (reader.u64()?, reader.u32()?);
            let (operand, compare) = (reader.u64()?, reader.u64()?);
            packet.atomic = Some(AtomicEth { address, rkey, operand, compare });
        }
        if opcode.has_aeth() {
            packet.aeth = Some(Aeth { syndrome: reader.u8()?, msn: reader.u24()? });
        }
        if opcode == Opcode::ATOMIC_ACK {
            packet.original = Some(reader.u64()?);
        }
        if opcode.has_immediate() {
            packet.immediate = Some(reader.u32()?);
        }
        let pad = usize::from((flags >> 4) & 3);
        packet.payload = &reader.0[..reader.0.len().checked_sub(pad).ok_or(ParseError::Length)?];
        Ok(packet)
    }

    pub(super) fn emit(&self, ip: &Ipv4, out: &mut Vec<u8>) {
        let Self { source_port, bth, deth, reth, atomic, aeth, original, immediate, payload } =
            *self;
        let pad = payload.len().wrapping_neg() % 4;
        let headers = BTH_LEN
            + deth.map_or(0, |_| 8)
            + reth.map_or(0, |_| 16)
            + atomic.map_or(0, |_| 28)
            + aeth.map_or(0, |_| 4)
            + original.map_or(0, |_| 8)
            + immediate.map_or(0, |_| 4);
        let start = out.len();
        ip.emit_udp([source_port, ROCE_PORT], headers + payload.len() + pad + ICRC_LEN, out);

        let flags = (u8::from(bth.solicited) << 7)
            | (u8::from(bth.mig_req) << 6)
            | ((pad as u8) << 4)
            | (bth.version & 0x0f);
        out.extend([bth.opcode.0, flags]);
        out.extend(bth.pkey.to_be_bytes());
        out.extend(byte_and_u24(bth.congestion, bth.qpn));
        out.extend(byte_and_u24(u8::from(bth.ack_req) << 7, bth.psn.0));
        if let Some(deth) = deth {
            out.extend(deth.qkey.to_be_bytes());
            out.extend(byte_and_u24(0, deth.source_qpn));
        }
        if let Some(reth) = reth {
            out.extend(reth.address.to_be_bytes());
            out.extend(reth.rkey.to_be_bytes());
            out.extend(reth.length.to_be_bytes());
        }
        if let Some(atomic) = atomic {
            out.extend(atomic.address.to_be_bytes());
            out.extend(atomic.rkey.to_be_bytes());
            out.extend(atomic.operand.to_be_bytes());
            out.extend(atomic.compare.to_be_bytes());
        }
        if let Some(aeth) = aeth {
            out.extend(byte_and_u24(aeth.syndrome, aeth.msn));
        }
        if let Some(original) = original {
            out.extend(original.to_be_bytes());
        }
        if let Some(immediate) = immediate {
            out.extend(immediate.to_be_bytes());
        }
        out.extend(payload);
        out.extend(&[0; 3][..pad]);
        let icrc = icrc(&out[start..]).expect("the BTH was just written");
        out.extend(icrc.to_le_bytes());
    }
}

fn byte_and_u24(byte: u8, value: u32) -> [u8; 4] {
    let [_, high, middle, low] = value.to_be_bytes();
    [byte, high, middle, low]
}

/// The ICRC of the bytes from the IPv4 header through the pad, or `None` if they end before the
/// BTH does. It is sent low byte first.
pub fn icrc(covered: &[u8]) -> Option<u32> {
    /// What routers may change: TOS, TTL, both checksums and the congestion bits.
    const MASKED: [usize; 7] = [1, 8, 10, 11, IPV4_LEN + 6, IPV4_LEN + 7, BTH_START + 4];
    /// Ones stand in for InfiniBand's local route header.
    const LRH_LEN: usize = 8;

    let (headers, rest) = covered.split_at_checked(BTH_END)?;
    let mut masked = [0xff; LRH_LEN + BTH_END];
    masked[LRH_LEN..].copy_from_slice(headers);
    for offset in MASKED {
        masked[LRH_LEN + offset] = 0xff;
    }
    let mut crc = crc32fast::Hasher::new();
    crc.update(&masked);
    crc.update(rest);
    Some(crc.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn psns_compare_across_the_wrap() {
        let (last, first) = (Psn::new(0xff_ffff), Psn::new(0));
        assert_eq!((last + 1, first.previous(), (first + 2).since(last)), (first, last, 3));
        assert!(last.is_before(first) && !first.is_before(last) && !first.is_before(first));
        assert!(first.is_before(first + 0x80_0000) && !first.is_before(first + 0x80_0001));
    }
}
