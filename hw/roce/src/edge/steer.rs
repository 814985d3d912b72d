//! Tells the node's frames from the host's, by their first beat and what the match-action
//! program has said.

use dpu_abi::registers::{NetworkSig, TrafficClassSig};
use dpu_abi::rmt::Destination;
use dpu_abi::wire::*;
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::vlan::{self, TAG_BYTES};
use crate::receive::Addressing;

/// How much of an IPv4 frame says whose it is: up to UDP's destination port.
const IP_DECIDING_BYTES: usize = Ethernet::BYTES + Ipv4::BYTES + 4;

/// Gives the node's frames, without their tag, and all the others, whose head says whether they go
/// back to the wire. Takes a beat every cycle. Latency 1, and 2 for a frame whose tag is removed.
#[module]
pub fn steer(
    rx: Packets<Enum<Destination>>,
    network: NetworkSig,
    class: TrafficClassSig,
) -> (Flow<BeatSig<()>>, Flow<BeatSig<Bool>>) {
    // Just after the VLAN is turned off, the end of a tagged frame may still be in the way.
    let is_in_the_way = back_edge::<bool>();
    let is_ours = is_for_node(rx.payload, network, class) & (class.tagged | !is_in_the_way);
    let (is_ours, is_tagged) = rx.at_first_beat((is_ours, class.tagged));
    let is_first = rx.is_first();
    let turns_back = rx.payload.head.eq(Destination::Wire);
    let beats = rx.map_head(|_| ()).into_flow();

    let tagged = beats.filter(is_ours & is_tagged);
    let untagged = vlan::remove_tag(tagged, beats.valid & is_tagged, is_first);
    is_in_the_way.set(tagged.valid.delayed());

    // Whose frame it is takes long to decide, so no wide register waits for that.
    let beat = untagged.valid.select(untagged.payload, beats.payload);
    let is_plain = beats.valid & is_ours & !is_tagged;
    let ours =
        Flow::new((untagged.valid | is_plain).delayed(), beat.sample(untagged.valid | beats.valid));
    let other = beats.payload.with_head(turns_back).sample(beats.valid);
    let others = Flow::new((beats.valid & !is_ours).delayed(), other);
    (ours, others)
}

/// Whether the frame that starts with `beat` has been sent to the engine, or is left to the steering
/// and is RoCEv2, a ping or an ARP request for the node.
#[named]
fn is_for_node(
    beat: BeatSig<Enum<Destination>>,
    network: NetworkSig,
    class: TrafficClassSig,
) -> Bool {
    let (is_ip, is_arp) = claimed_by_headers(beat.data, network, class);
    let has =
        |bytes: usize| class.tagged.select(beat.bytes.ge(bytes + TAG_BYTES), beat.bytes.ge(bytes));
    let (is_open, is_sent) = (beat.head.eq(Destination::Normal), beat.head.eq(Destination::Engine));
    ((is_sent | (is_open & is_ip)) & has(IP_DECIDING_BYTES))
        | (is_open & is_arp & has(ArpHeaders::BYTES))
}

/// Whether `data` starts an IPv4 frame for the node, and whether an ARP request. Latency 0.
///
/// A module of its own, so that synthesis keeps the length, which is known late, out of its depth.
#[module]
fn claimed_by_headers(data: UInt, network: NetworkSig, class: TrafficClassSig) -> (Bool, Bool) {
    let headers = class.tagged.select(vlan::without_tag(data), data);
    let Addressing { is_arp, is_ip, is_roce, is_ping } = Addressing::of(headers, network);
    let is_heard = network.enable & (!class.tagged | vlan::has_tag_of(data, class));
    // A host with our address must see ARP, to learn its neighbours and to notice a conflict.
    let answers = !network.shares_address;
    (is_heard & is_ip & (is_roce | (answers & is_ping)), is_heard & answers & is_arp)
}
