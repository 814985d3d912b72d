//! The checksums of an IPv4 header that a tunnel carries or an ICMP error quotes.
//!
//! A header and its mended checksum sum to what they did, so whatever covers both needs no mending. But
//! a quote's addresses also reach the checksum of the quoted UDP or TCP, and that one reaches ICMP's.

use dpu_abi::rmt::{INNER, Kind, METADATA, NETWORK, QUOTED_TRANSPORT, QUOTING, SLOTS};
use hdl_gen::prelude::*;

use super::mend::{IPV4_CHECKSUM, IPV4_LENGTH, Slots};
use crate::vector::Extracted;
use crate::words::{checksum_of, sum};

// Where the checksums are in their slots.
const QUOTED_CHECKSUM: usize = IPV4_CHECKSUM - 2;
const TRANSPORT_CHECKSUM: usize = 3;
const ICMP_CHECKSUM: usize = 1;
/// Ones'-complement zero, and a multiple of it that no change's sum exceeds.
const ZERO: u128 = 0xffff;
const BEYOND_ANY: u128 = 10 * ZERO;

/// Two cycles after a frame, gives what is to be XORed into its containers to mend these checksums.
#[module]
pub fn inner_mender(frames: Flow<Slots>) -> Extracted {
    let (mut pipe, slots) = Pipeline::from_flow(frames);
    let (extents, inner) = (slots.extents, |word: usize| slots.word(INNER, word));
    let is_quote = extents[INNER].holds(Kind::QuotedIpv4);
    let covered = [is_quote.select(inner(5), inner(0)), inner(4), inner(6), inner(7)];
    let change = sum(covered.into_iter().flat_map(|it| [!it.old, it.new]).chain([uint(16, ZERO)]));
    let is_changed = any(covered.map(|it| it.old.ne(it.new)));
    let mends_header = is_changed & (is_quote | extents[INNER].holds(Kind::InnerIpv4));
    let of_header = is_quote.select(inner(QUOTED_CHECKSUM).new, inner(IPV4_CHECKSUM).new);

    let (quoted, of_icmp) = (extents[QUOTED_TRANSPORT], slots.word(QUOTING, ICMP_CHECKSUM).new);
    let (is_udp, of_transport) =
        (quoted.holds(Kind::Udp), slots.word(QUOTED_TRANSPORT, TRANSPORT_CHECKSUM).new);
    let packet_end = extents[NETWORK].at.widen(16) + (slots.word(NETWORK, IPV4_LENGTH).old >> 1);
    let quote_end = quoted.at.widen(16) + is_udp.select(uint(16, 4), uint(16, 5));
    let mends_transport = all([
        is_changed
            & is_quote
            & extents[NETWORK].holds(Kind::Ipv4)
            & extents[QUOTING].holds(Kind::Icmp),
        (is_udp & of_transport.any()) | quoted.holds(Kind::Tcp),
        quote_end.le(packet_end),
    ]);

    step!(
        pipe,
        change,
        is_quote,
        is_udp,
        mends_header,
        mends_transport,
        of_header,
        of_transport,
        of_icmp
    );
    let mended = |field: UInt, change: UInt| checksum_of(sum([!field, change]));
    let new_transport = mended(of_transport, change);
    let new_transport = (is_udp & new_transport.eq(0)).select(u16::MAX, new_transport);
    let new_icmp = mended(of_icmp, uint(change.width(), BEYOND_ANY) - change);
    let for_header = mends_header.select(of_header ^ mended(of_header, change), 0);
    let for_transport = mends_transport.select(of_transport ^ new_transport, 0);
    let for_icmp = mends_transport.select(of_icmp ^ new_icmp, 0);

    step!(pipe, is_quote, for_header, for_transport, for_icmp);
    let mut changes = [u32::zeros(); METADATA.start];
    for (slot, word, change) in [
        (INNER, QUOTED_CHECKSUM, is_quote.select(for_header, 0)),
        (INNER, IPV4_CHECKSUM, is_quote.select(0, for_header)),
        (QUOTED_TRANSPORT, TRANSPORT_CHECKSUM, for_transport),
        (QUOTING, ICMP_CHECKSUM, for_icmp),
    ] {
        // Each is an odd word, and so a container's low half.
        changes[SLOTS[slot].start + word / 2] = change.widen(32);
    }
    changes
}
