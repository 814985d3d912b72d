//! IPv4 without options or fragments, and ICMP echo and UDP above it.

use std::net::Ipv4Addr;

use super::{Body, Packet, ParseError, ROCE_PORT, Reader};

pub(super) const IPV4_LEN: usize = 20;
pub(super) const UDP_LEN: usize = 8;
const ECHO_LEN: usize = 8;
const VERSION_4_NO_OPTIONS: u8 = 0x45;
const DONT_FRAGMENT: u16 = 0x4000;
const PROTOCOL_ICMP: u8 = 1;
const PROTOCOL_UDP: u8 = 17;
const ECHO_REPLY: u8 = 0;
const ECHO_REQUEST: u8 = 8;

/// The fields of an IPv4 header that do not follow from its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ipv4 {
    /// Who sent it.
    pub source: Ipv4Addr,
    /// Whom it is for.
    pub destination: Ipv4Addr,
    /// DSCP and ECN.
    pub tos: u8,
    /// The identification field.
    pub id: u16,
    /// The DF flag.
    pub dont_fragment: bool,
    /// Hops left.
    pub ttl: u8,
}

/// An ICMP echo request or reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Echo<'a> {
    /// Whether it is the reply.
    pub is_reply: bool,
    /// Names the series of pings.
    pub id: u16,
    /// Counts within the series.
    pub sequence: u16,
    /// The bytes to echo.
    pub payload: &'a [u8],
}

/// A UDP datagram. Its checksum is sent as zero and not checked, as in RoCEv2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Udp<'a> {
    /// The sender's port.
    pub source_port: u16,
    /// The receiver's port.
    pub destination_port: u16,
    /// The bytes carried.
    pub payload: &'a [u8],
}

pub(super) fn parse(bytes: &[u8]) -> Result<Body<'_>, ParseError> {
    let mut reader = Reader(bytes);
    let (version, tos, length) = (reader.u8()?, reader.u8()?, reader.u16()?);
    let (id, fragment) = (reader.u16()?, reader.u16()?);
    let (ttl, protocol, _checksum) = (reader.u8()?, reader.u8()?, reader.u16()?);
    let (source, destination) = (reader.u32()?.into(), reader.u32()?.into());
    if version != VERSION_4_NO_OPTIONS {
        return Err(ParseError::Unsupported);
    }
    if checksum(&bytes[..IPV4_LEN]) != 0 {
        return Err(ParseError::IpChecksum);
    }
    if fragment & !DONT_FRAGMENT != 0 {
        return Err(ParseError::Unsupported);
    }
    let ip = Ipv4 { source, destination, tos, id, dont_fragment: fragment != 0, ttl };
    let length = usize::from(length);
    let payload = bytes.get(IPV4_LEN..length).ok_or(ParseError::Length)?;
    match protocol {
        PROTOCOL_ICMP => Ok(Body::Echo(ip, Echo::parse(payload)?)),
        PROTOCOL_UDP => match Udp::parse(payload)? {
            udp if udp.destination_port == ROCE_PORT => {
                Ok(Body::Roce(ip, Packet::parse(udp.source_port, &bytes[..length])?))
            }
            udp => Ok(Body::Udp(ip, udp)),
        },
        _ => Err(ParseError::Unsupported),
    }
}

impl Ipv4 {
    /// A header as RoCE peers send it.
    pub fn new(source: Ipv4Addr, destination: Ipv4Addr) -> Self {
        Self { source, destination, tos: 0, id: 0, dont_fragment: true, ttl: 64 }
    }

    /// Whether a switch has marked it as having met congestion.
    pub fn is_marked(&self) -> bool {
        self.tos & 3 == 3
    }

    fn emit(&self, protocol: u8, payload_len: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([VERSION_4_NO_OPTIONS, self.tos]);
        out.extend(length_field(IPV4_LEN + payload_len));
        out.extend(self.id.to_be_bytes());
        out.extend(if self.dont_fragment { DONT_FRAGMENT } else { 0 }.to_be_bytes());
        out.extend([self.ttl, protocol, 0, 0]);
        out.extend(self.source.octets());
        out.extend(self.destination.octets());
        fill_checksum(&mut out[start..], 10);
    }

    /// Emits this header and a UDP header, for `payload_len` bytes that the caller appends.
    pub(super) fn emit_udp(&self, ports: [u16; 2], payload_len: usize, out: &mut Vec<u8>) {
        self.emit(PROTOCOL_UDP, UDP_LEN + payload_len, out);
        out.extend(ports.map(u16::to_be_bytes).as_flattened());
        out.extend(length_field(UDP_LEN + payload_len));
        out.extend([0, 0]);
    }
}

impl<'a> Echo<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, ParseError> {
        let mut reader = Reader(bytes);
        let is_reply = match reader.array()? {
            [ECHO_REPLY, 0, _, _] => true,
            [ECHO_REQUEST, 0, _, _] => false,
            _ => return Err(ParseError::Unsupported),
        };
        if checksum(bytes) != 0 {
            return Err(ParseError::IcmpChecksum);
        }
        Ok(Self { is_reply, id: reader.u16()?, sequence: reader.u16()?, payload: reader.0 })
    }

    pub(super) fn emit(&self, ip: &Ipv4, out: &mut Vec<u8>) {
        ip.emit(PROTOCOL_ICMP, ECHO_LEN + self.payload.len(), out);
        let start = out.len();
        out.extend([if self.is_reply { ECHO_REPLY } else { ECHO_REQUEST }, 0, 0, 0]);
        out.extend(self.id.to_be_bytes());
        out.extend(self.sequence.to_be_bytes());
        out.extend(self.payload);
        fill_checksum(&mut out[start..], 2);
    }
}

impl<'a> Udp<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, ParseError> {
        let mut reader = Reader(bytes);
        let (source_port, destination_port) = (reader.u16()?, reader.u16()?);
        let (length, _checksum) = (reader.u16()?, reader.u16()?);
        if usize::from(length) != bytes.len() {
            return Err(ParseError::Length);
        }
        Ok(Self { source_port, destination_port, payload: reader.0 })
    }

    pub(super) fn emit(&self, ip: &Ipv4, out: &mut Vec<u8>) {
        ip.emit_udp([self.source_port, self.destination_port], self.payload.len(), out);
        out.extend(self.payload);
    }
}

fn length_field(length: usize) -> [u8; 2] {
    u16::try_from(length).expect("an IP packet is shorter than 64 KiB").to_be_bytes()
}

/// The Internet checksum (RFC 1071), which is zero over bytes that include a correct one.
fn checksum(bytes: &[u8]) -> u16 {
    let word = |pair: &[u8]| u16::from_be_bytes([pair[0], *pair.get(1).unwrap_or(&0)]);
    !bytes.chunks(2).map(word).fold(0u16, |sum, word| {
        let (sum, carry) = sum.overflowing_add(word);
        sum + u16::from(carry)
    })
}

fn fill_checksum(bytes: &mut [u8], offset: usize) {
    let sum = checksum(bytes);
    bytes[offset..offset + 2].copy_from_slice(&sum.to_be_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksum_matches_the_example_of_rfc_1071() {
        assert_eq!(checksum(&[0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7]), !0xddf2);
        assert_eq!(checksum(&[0x12]), !0x1200);
    }
}
