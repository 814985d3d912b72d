//! ARP for IPv4 over Ethernet (RFC 826).

use super::{Host, ParseError, Reader};

/// Hardware type, protocol type, and the lengths of their addresses.
const ETHERNET_AND_IPV4: [u8; 6] = [0, 1, 8, 0, 6, 4];

/// An ARP message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arp {
    /// Question or answer.
    pub operation: ArpOperation,
    /// Who speaks.
    pub sender: Host,
    /// Who is asked for, or answered.
    pub target: Host,
}

/// The kind of an [`Arp`] message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArpOperation {
    /// Who has the target's IP address?
    Request = 1,
    /// The sender has it.
    Reply = 2,
}

impl Arp {
    pub(super) fn parse(mut reader: Reader) -> Result<Self, ParseError> {
        let operation = match (reader.array()?, reader.u16()?) {
            (ETHERNET_AND_IPV4, 1) => ArpOperation::Request,
            (ETHERNET_AND_IPV4, 2) => ArpOperation::Reply,
            _ => return Err(ParseError::Unsupported),
        };
        let mut host = || Ok(Host { mac: reader.array()?, ip: reader.u32()?.into() });
        Ok(Self { operation, sender: host()?, target: host()? })
    }

    pub(super) fn emit(&self, out: &mut Vec<u8>) {
        out.extend(ETHERNET_AND_IPV4);
        out.extend((self.operation as u16).to_be_bytes());
        for host in [self.sender, self.target] {
            out.extend(host.mac);
            out.extend(host.ip.octets());
        }
    }
}
