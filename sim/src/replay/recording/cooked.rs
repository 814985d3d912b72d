//! Linux's cooked captures, as `tcpdump -i any` writes them.
//!
//! A cooked header has a frame's direction, source address and protocol, but no destination. That
//! is taken from the frames that went the other way.

use std::collections::HashMap;
use std::net::IpAddr;

use pcap_file::DataLink;

use super::Recorded;
use crate::wire::{BROADCAST, Mac};

const ETHERNET_HEADER_BYTES: usize = 14;
/// Linux's `ARPHRD_ETHER`.
const ETHERNET_DEVICE: u16 = 1;
/// A lower protocol is Linux's own number, and on Ethernet that field holds the length.
const MIN_ETHER_TYPE: u16 = 0x600;

/// Whom a frame was for, as the capturing host saw it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToHost,
    Broadcast,
    Multicast,
    ToAnother,
    Outgoing,
}

/// The Ethernet frame of a cooked packet, with zeros for its destination.
pub fn to_ethernet(link: DataLink, packet: &[u8]) -> Result<(Direction, Vec<u8>), &'static str> {
    let is_second_version = link == DataLink::LINUX_SLL2;
    let (header, payload) = (packet.split_at_checked(if is_second_version { 20 } else { 16 }))
        .ok_or("a packet is shorter than a cooked header")?;
    let half = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
    let (direction, device, address_bytes, address, protocol) = match is_second_version {
        true => (header[10].into(), half(8), header[11].into(), &header[12..18], half(0)),
        false => (half(0), half(2), half(4), &header[6..12], half(14)),
    };
    let direction = match direction {
        0 => Direction::ToHost,
        1 => Direction::Broadcast,
        2 => Direction::Multicast,
        3 => Direction::ToAnother,
        4 => Direction::Outgoing,
        _ => return Err("a cooked packet is neither coming nor going"),
    };
    let type_or_length = match protocol {
        MIN_ETHER_TYPE.. => protocol,
        _ if device == ETHERNET_DEVICE => payload.len() as u16,
        _ => return Err("a cooked packet is of a protocol that Ethernet does not carry"),
    };
    // A tunnel's packets have no address.
    let source = if address_bytes == 6 { address } else { &[0; 6] };
    Ok((direction, [&[0; 6], source, &type_or_length.to_be_bytes(), payload].concat()))
}

/// Fills in the destinations of the `cooked` ones among `frames`, which it lists by index.
pub fn address(frames: &mut [Recorded<'_>], cooked: &[(usize, Direction)]) {
    // A router sends on what it has received, so an IP address can have one MAC in each direction.
    let mut senders = HashMap::<(bool, IpAddr), Mac>::new();
    for &(index, direction) in cooked {
        let frame = &frames[index].frame;
        if let Some((source, _)) = ends(frame) {
            let mac = std::array::from_fn(|byte| frame[6 + byte]);
            senders.entry((direction == Direction::Outgoing, source)).or_insert(mac);
        }
    }
    for &(index, direction) in cooked {
        let Recorded { frame, is_for_node, .. } = &mut frames[index];
        let receiver = ends(frame).and_then(|(_, destination)| destination);
        let known = receiver.and_then(|ip| {
            group_mac(ip).or(senders.get(&(direction == Direction::ToHost, ip)).copied())
        });
        let known = known.filter(|_| direction != Direction::Broadcast);
        *is_for_node = known.is_none() && direction == Direction::ToHost;
        frame.to_mut()[..6].copy_from_slice(&known.unwrap_or(BROADCAST));
    }
}

/// The IP addresses of a frame's sender and of its receiver, which an ARP request does not know.
fn ends(frame: &[u8]) -> Option<(IpAddr, Option<IpAddr>)> {
    let mut rest = &frame[ETHERNET_HEADER_BYTES - 2..];
    while let [0x81, 0x00, _, _, inner @ ..] | [0x88, 0xa8, _, _, inner @ ..] = rest {
        rest = inner;
    }
    let (ether_type, packet) = rest.split_first_chunk()?;
    let v4 = |at: usize| Some(IpAddr::from(*packet.get(at..)?.first_chunk::<4>()?));
    let v6 = |at: usize| Some(IpAddr::from(*packet.get(at..)?.first_chunk::<16>()?));
    match u16::from_be_bytes(*ether_type) {
        0x0800 => Some((v4(12)?, v4(16))),
        0x0806 => Some((v4(14)?, v4(24).filter(|_| packet[6..8] == [0, 2]))),
        0x86dd => Some((v6(8)?, v6(24))),
        _ => None,
    }
}

/// The MAC of a multicast group, by RFC 1112 and RFC 2464.
fn group_mac(ip: IpAddr) -> Option<Mac> {
    ip.is_multicast().then(|| match ip {
        IpAddr::V4(ip) => {
            let [_, b, c, d] = ip.octets();
            [0x01, 0x00, 0x5e, b & 0x7f, c, d]
        }
        IpAddr::V6(ip) => {
            let [.., a, b, c, d] = ip.octets();
            [0x33, 0x33, a, b, c, d]
        }
    })
}
