//! The deparser, in the steps of its specification.

use std::net::Ipv4Addr;
use std::ops::Range;

use dpu_abi::rmt::*;
use dpu_abi::wire::{MIN_FRAME_BYTES, PROTOCOL_UDP, ROCE_PORT};

use super::parse::{Parsed, Vector, has};
use super::stage::Verdict;
use crate::Pipeline;
use crate::image::blank;

const PROTOCOL_TCP: u8 = 6;
// Words of the IPv4, IPv6, UDP, TCP and ICMP headers.
const IPV4_LENGTH: usize = 1;
const IPV4_FRAGMENT: usize = 3;
const IPV4_PROTOCOL: usize = 4;
const IPV4_CHECKSUM: usize = 5;
const IPV4_ADDRESSES: Range<usize> = 6..10;
const IPV6_LENGTH: usize = 2;
const UDP_PORT: usize = 1;
const UDP_LENGTH: usize = 2;
const UDP_CHECKSUM: usize = 3;
const TCP_CHECKSUM: usize = 8;
const ICMP_CHECKSUM: usize = 1;
/// The bytes of IPv4, UDP and the BTH that the ICRC does not cover.
const VARIANT_BYTES: [usize; 7] = [1, 8, 10, 11, 26, 27, 32];

/// The words of one slot, as parsed and as they are to leave.
struct Words {
    old: Vec<u16>,
    new: Vec<u16>,
}

/// The frame that leaves; `None` if it cannot be mended.
pub fn deparse(
    pipeline: &Pipeline,
    direction: Direction,
    parsed: &Parsed,
    verdict: &Verdict,
    frame: &[u8],
) -> Option<Vec<u8>> {
    let popped: Vec<_> = parsed.found.iter().filter(|it| has(verdict.pop, it.header)).collect();
    let removed = match (popped.first(), popped.last()) {
        (Some(first), Some(last)) => first.start..last.end,
        _ => {
            let after = verdict.push.map_or(0, |(_, after)| after);
            let at = parsed.found.iter().rfind(|it| has(after, it.header)).map_or(0, |it| it.end);
            at..at
        }
    };
    refuse(removed.end > frame.len())?;
    refuse(verdict.verifies && !is_sound(parsed, removed.end))?;
    let pushed = verdict.push.map_or(Vec::new(), |(number, _)| {
        let template = pipeline.templates.get(number).copied().unwrap_or_else(blank);
        let rest = (direction == Direction::Egress).then_some(frame.len() - removed.end);
        fill(template, &verdict.vector, rest)
    });
    let is_spliced = !popped.is_empty() || verdict.push.is_some();
    if is_spliced && removed.start + pushed.len() > FRONT_BYTES {
        return None;
    }
    let growth = pushed.len().wrapping_sub(removed.len()) as u16;

    let mut frame = frame.to_vec();
    let mut slots = SLOTS.map(|containers| Words {
        old: words(&parsed.vector[containers.clone()]),
        new: words(&verdict.vector[containers]),
    });
    mend(parsed, &mut slots, is_spliced.then_some((removed.start, growth)), &mut frame)?;
    mend_inner(parsed, &mut slots);
    let reach = frame.len().min(WINDOW_BYTES);
    for (slot, words) in parsed.slots.iter().zip(&slots) {
        slot.iter().for_each(|slot| xor(&mut frame[..reach], slot.start, &words.change()));
    }
    frame.splice(removed, pushed);
    if !popped.is_empty() && frame.len() < MIN_FRAME_BYTES {
        frame.resize(MIN_FRAME_BYTES, 0);
    }
    Some(frame)
}

/// Mends lengths and checksums in `slots`, and the ICRC in `frame`. A splice has its place and the
/// frame's growth.
fn mend(
    parsed: &Parsed,
    slots: &mut [Words; SLOTS.len()],
    splice: Option<(usize, u16)>,
    frame: &mut [u8],
) -> Option<()> {
    let [ip, transport, later @ ..] = slots;
    let Some(network) = parsed.network() else { return Some(()) };
    let carried = parsed.transport();
    let growth_inside = |start| splice.filter(|&(at, _)| at > start).map(|(_, growth)| growth);
    let (is_ipv4, ip_growth) = (network.kind == Kind::Ipv4, growth_inside(network.start));
    let is_fragment = is_ipv4 && ip.old[IPV4_FRAGMENT] & 0x3fff != 0;
    refuse(is_fragment && ip_growth.is_some())?;
    ip.grow(if is_ipv4 { IPV4_LENGTH } else { IPV6_LENGTH }, ip_growth);

    let addresses = if is_ipv4 { IPV4_ADDRESSES } else { 0..0 };
    let addresses = Vec::from_iter(addresses.map(|word| (ip.old[word], ip.new[word])));
    if let Some(carried) = carried {
        let (is_udp, growth) = (carried.kind == Kind::Udp, growth_inside(carried.start));
        let is_disturbed = growth.is_some()
            || parsed.slots[TRANSPORT + 1..].iter().zip(later).any(|(slot, words)| {
                slot.is_some_and(|it| it.start >= carried.start) && words.old != words.new
            });
        let is_roce =
            is_udp && [&transport.old, &transport.new].iter().any(|it| it[UDP_PORT] == ROCE_PORT);
        refuse(is_disturbed && !(is_udp && is_ipv4))?;
        refuse(is_roce && (is_disturbed || ip_growth.is_some()))?;
        transport.grow(UDP_LENGTH, growth.filter(|_| is_udp));

        let mut change =
            [if is_ipv4 { ip.change() } else { vec![0; 20] }, transport.change()].concat();
        VARIANT_BYTES.iter().for_each(|&byte| change[byte] = 0);
        let is_resealed = is_roce && change.iter().any(|&byte| byte != 0);
        if is_resealed {
            let length = usize::from(transport.old[UDP_LENGTH]);
            refuse(!is_ipv4 || is_fragment || carried.start != network.start + 20)?;
            refuse(length + 20 != usize::from(ip.old[IPV4_LENGTH]))?;
            refuse(!length.is_multiple_of(4) || !(24..16_384).contains(&length))?;
            change.resize(20 + length - 4, 0);
            xor(frame, network.start + change.len(), &crc(&change).to_le_bytes());
        }
        if !is_udp {
            transport.mend_checksum(TCP_CHECKSUM, &addresses);
        } else if is_resealed || is_disturbed {
            transport.new[UDP_CHECKSUM] = 0;
        } else if transport.new[UDP_CHECKSUM] != 0 {
            transport.mend_checksum(UDP_CHECKSUM, &addresses);
            if transport.new[UDP_CHECKSUM] == 0 {
                transport.new[UDP_CHECKSUM] = 0xffff;
            }
        }
    } else {
        let has_ports = [PROTOCOL_TCP, PROTOCOL_UDP].contains(&(ip.old[IPV4_PROTOCOL] as u8))
            && ip.old[IPV4_FRAGMENT] & 0x1fff == 0;
        refuse(has_ports && addresses.iter().any(|(old, new)| old != new))?;
    }
    if is_ipv4 {
        ip.mend_checksum(IPV4_CHECKSUM, &[]);
    }
    Some(())
}

/// Mends the checksums of an inner or quoted IPv4 header, and those that the latter's addresses reach.
fn mend_inner(parsed: &Parsed, slots: &mut [Words; SLOTS.len()]) {
    let kind = |slot: usize| parsed.slots[slot].map(|it| it.kind);
    let (covered, checksum) = match kind(INNER) {
        Some(Kind::InnerIpv4) => ([0, 4, 6, 7], IPV4_CHECKSUM),
        Some(Kind::QuotedIpv4) => ([4, 5, 6, 7], IPV4_CHECKSUM - 2),
        _ => return,
    };
    let changes = covered.map(|word| (slots[INNER].old[word], slots[INNER].new[word]));
    slots[INNER].mend_for(checksum, &changes);

    let (Some(network), Some(quoted)) = (parsed.network(), parsed.slots[QUOTED_TRANSPORT]) else {
        return;
    };
    let packet_end = network.start + usize::from(slots[NETWORK].old[IPV4_LENGTH]);
    let has_checksum = match quoted.kind {
        Kind::Udp => quoted.start + 8 <= packet_end && slots[QUOTED_TRANSPORT].new[3] != 0,
        Kind::Tcp => quoted.start + 10 <= packet_end,
        _ => false,
    };
    let kinds = [NETWORK, INNER, QUOTING].map(kind);
    if has_checksum && kinds == [Kind::Ipv4, Kind::QuotedIpv4, Kind::Icmp].map(Some) {
        slots[QUOTED_TRANSPORT].mend_for(3, &changes);
        if quoted.kind == Kind::Udp && slots[QUOTED_TRANSPORT].new[3] == 0 {
            slots[QUOTED_TRANSPORT].new[3] = 0xffff;
        }
        slots[QUOTING].mend_for(ICMP_CHECKSUM, &changes.map(|(old, new)| (new, old)));
    }
}

/// Whether the frame's IPv4 header, if it has one, is sound for a splice that ends at `splice_end`.
fn is_sound(parsed: &Parsed, splice_end: usize) -> bool {
    let Some(network) = parsed.network().filter(|it| it.kind == Kind::Ipv4) else { return true };
    let [ip, transport] = [NETWORK, TRANSPORT].map(|it| words(&parsed.vector[SLOTS[it].clone()]));
    let (length, header_bytes) = (usize::from(ip[IPV4_LENGTH]), usize::from(ip[0] >> 8 & 15) * 4);
    let source = Ipv4Addr::from(u32::from(ip[6]) << 16 | u32::from(ip[7]));
    let is_udp = parsed.transport().is_some_and(|it| it.kind == Kind::Udp);
    ip[0] >> 12 == 4
        && !(source.is_unspecified()
            || source.is_loopback()
            || source.is_multicast()
            || source.is_broadcast())
        && (header_bytes != 20 || ones_sum(ip) == 0xffff)
        && network.start + length >= splice_end
        && (!is_udp || header_bytes + usize::from(transport[UDP_LENGTH]) == length)
}

fn refuse(is_unmendable: bool) -> Option<()> {
    (!is_unmendable).then_some(())
}

impl Words {
    fn change(&self) -> Vec<u8> {
        self.old.iter().zip(&self.new).flat_map(|(old, new)| (old ^ new).to_be_bytes()).collect()
    }

    fn grow(&mut self, length: usize, growth: Option<u16>) {
        self.new[length] = self.new[length].wrapping_add(growth.unwrap_or(0));
    }

    /// The checksum covers the other words, and the old and new words of `also`.
    fn mend_checksum(&mut self, checksum: usize, also: &[(u16, u16)]) {
        let mut covered = Vec::from_iter(self.old.iter().copied().zip(self.new.iter().copied()));
        covered.remove(checksum);
        covered.extend(also);
        self.mend_for(checksum, &covered);
    }

    /// The checksum covers just these old and new words.
    fn mend_for(&mut self, checksum: usize, covered: &[(u16, u16)]) {
        if covered.iter().any(|(old, new)| old != new) {
            let changes = covered.iter().flat_map(|&(old, new)| [!old, new]);
            self.new[checksum] = !ones_sum(changes.chain([!self.new[checksum], 0xffff]));
        }
    }
}

/// A template's bytes, for a frame with `rest` bytes after them, if that is known.
fn fill(template: Template, vector: &Vector, rest: Option<usize>) -> Vec<u8> {
    let mut bytes = template.bytes.to_vec();
    bytes.resize(2 * template.words.get() as usize, 0);
    let metadata =
        [template.metadata_0, template.metadata_1, template.metadata_2, template.metadata_3];
    let mut blanks =
        Vec::from_iter(metadata.into_iter().zip(METADATA.map(|it| words(&vector[it..=it]))));
    if let Some(rest) = rest {
        let length = |less: u8| vec![(bytes.len() + rest).wrapping_sub(less.into()) as u16];
        blanks.push((template.ip_length, length(template.ip_length_less)));
        blanks.push((template.udp_length, length(template.udp_length_less)));
    }
    let summed = blanks.iter().filter(|(blank, _)| blank.is_used && blank.is_summed);
    let sum = ones_sum(summed.flat_map(|(_, words)| words.clone()).chain([template.sum]));
    blanks.push((template.checksum, vec![!sum]));
    for (blank, words) in blanks.iter().filter(|(blank, _)| blank.is_used) {
        let filling = Vec::from_iter(words.iter().flat_map(|word| word.to_be_bytes()));
        xor(&mut bytes, 2 * blank.at.get() as usize, &filling);
    }
    bytes
}

fn words(containers: &[u32]) -> Vec<u16> {
    containers.iter().flat_map(|&container| [(container >> 16) as u16, container as u16]).collect()
}

/// XORs `change` in from `at`, as far as `bytes` reach.
fn xor(bytes: &mut [u8], at: usize, change: &[u8]) {
    bytes.iter_mut().skip(at).zip(change).for_each(|(byte, change)| *byte ^= change);
}

pub(crate) fn ones_sum(words: impl IntoIterator<Item = u16>) -> u16 {
    words.into_iter().fold(0, |sum: u16, word| {
        let (sum, carry) = sum.overflowing_add(word);
        sum + u16::from(carry)
    })
}

/// The change that XORing `bytes` into a message of their length makes to its CRC-32.
fn crc(bytes: &[u8]) -> u32 {
    let step = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * Key::POLYNOMIAL);
    bytes.iter().fold(0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step))
}
