//! Tells the node's frames from the host's, by their first beat and what the match-action
//! program has said.

use dpu_abi::registers::{NetworkSig, TrafficClassSig};
use dpu_abi::rmt::Destination;
use dpu_abi::wire::*;
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::vlan::{self, TAG_BYTES, Tagging};
use crate::receive::Addressing;

/// How much of an IPv4 frame says whose it is: up to UDP's destination port.
const IP_DECIDING_BYTES: usize = Ethernet::BYTES + Ipv4::BYTES + 4;

/// Gives the node's frames, without their tag, and all the others, whose head says whether they go
/// back to the wire. Takes a beat every cycle. Latency 1; and 2 for a frame whose tag is removed,
/// and for those that follow it without a gap.
#[module]
pub fn steer(
    rx: Packets<Enum<Destination>>,
    network: NetworkSig,
    class: TrafficClassSig,
) -> (Flow<BeatSig<()>>, Flow<BeatSig<Bool>>) {
    let (is_ours, has_tag) = is_for_node(rx.payload, network, class);
    let is_in_the_way = back_edge::<bool>();
    let (is_ours, has_tag, is_late) = rx.at_first_beat((is_ours, has_tag, has_tag | is_in_the_way));
    let is_first = rx.is_first();
    let turns_back = rx.payload.head.eq(Destination::Wire);
    let beats = rx.map_head(|_| ()).into_flow();

    let late = beats.filter(is_ours & is_late).map(|beat| beat.with_head(has_tag));
    let (untagged, is_held) = vlan::remove_tag(late, beats.valid, is_first);
    is_in_the_way.set(is_held);

    // Whose frame it is takes long to decide, so no wide register waits for that.
    let beat = is_held.select(untagged.payload, beats.payload).sample(is_held | beats.valid);
    let is_prompt = beats.valid & is_ours & !is_late;
    let ours = Flow::new((untagged.valid | is_prompt).delayed(), beat);
    let other = beats.payload.with_head(turns_back).sample(beats.valid);
    let others = Flow::new((beats.valid & !is_ours).delayed(), other);
    (ours, others)
}

/// Whether the frame that starts with `beat` has been sent to the engine, or is left to the steering
/// and is RoCEv2, a ping or an ARP request for the node; and whether it has a tag to lose.
#[named]
fn is_for_node(
    beat: BeatSig<Enum<Destination>>,
    network: NetworkSig,
    class: TrafficClassSig,
) -> (Bool, Bool) {
    let (is_ip, is_arp, has_tag) = claimed_by_headers(beat.data, network, class);
    let has = |bytes: usize| has_tag.select(beat.bytes.ge(bytes + TAG_BYTES), beat.bytes.ge(bytes));
    let (is_open, is_sent) = (beat.head.eq(Destination::Normal), beat.head.eq(Destination::Engine));
    let is_ours = ((is_sent | (is_open & is_ip)) & has(IP_DECIDING_BYTES))
        | (is_open & is_arp & has(ArpHeaders::BYTES));
    (is_ours, has_tag)
}

/// Whether `data` starts an IPv4 frame for the node, whether an ARP request, and whether it has a tag to
/// lose. Latency 0.
///
/// A module of its own, so that synthesis keeps the length, which is known late, out of its depth.
#[module]
fn claimed_by_headers(
    data: UInt,
    network: NetworkSig,
    class: TrafficClassSig,
) -> (Bool, Bool, Bool) {
    let tagging = Tagging::of(data, class);
    // A host with our address must see ARP, to learn its neighbours and to notice a conflict.
    let answers = !network.shares_address;
    let claims = |headers: UInt, is_heard: Bool| {
        let Addressing { is_arp, is_ip, is_roce, is_ping } = Addressing::of(headers, network);
        let is_heard = is_heard & network.enable;
        (is_heard & is_ip & (is_roce | (answers & is_ping)), is_heard & answers & is_arp)
    };
    // Reading the headers in both places is quicker than first finding which is meant.
    let plain = claims(data, tagging.is_heard_plain);
    let tagged = claims(vlan::without_tag(data), tagging.is_heard_tagged);
    (plain.0 | tagged.0, plain.1 | tagged.1, tagging.has_tag)
}
