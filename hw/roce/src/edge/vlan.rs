//! The 802.1Q tag, which the engine never sees.

use dpu_abi::registers::TrafficClassSig;
use dpu_abi::wire::{ETHERTYPE_SERVICE_VLAN, ETHERTYPE_VLAN, header_at};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

pub const TAG_BYTES: usize = Tag::BYTES;
/// The tag follows the two addresses.
const TAG_OFFSET: usize = 12;
/// The bytes that stay in their beat when a tag comes or goes.
const KEPT_BYTES: usize = BEAT_BYTES - TAG_BYTES;

#[derive(Bundle, Clone, Copy)]
struct Tag {
    ethertype: u16,
    priority: U<3>,
    drop_eligible: bool,
    vlan: U<12>,
}

/// What a frame's tag, or the lack of one, means to the node.
#[derive(Clone, Copy, Signal)]
pub struct Tagging {
    /// Whether it has a tag that the engine must not see.
    pub has_tag: Bool,
    /// Whether it is on the node's VLAN, at any priority: with that tag, and without one.
    pub is_heard_tagged: Bool,
    pub is_heard_plain: Bool,
}

impl Tagging {
    /// Of the frame that starts with `data`. A tag of VLAN 0 only gives a priority, so a frame with one
    /// is on the same network as a frame without.
    #[named]
    pub fn of(data: UInt, class: TrafficClassSig) -> Self {
        let tag = header_at::<Tag>(data, TAG_OFFSET);
        let is_customers = tag.ethertype.eq(ETHERTYPE_VLAN);
        let is_tag = is_customers | tag.ethertype.eq(ETHERTYPE_SERVICE_VLAN);
        let (is_priority, is_on_none) = (is_tag & tag.vlan.eq(0), !class.tagged | class.vlan.eq(0));
        Self {
            has_tag: is_priority | (is_tag & class.tagged),
            is_heard_tagged: is_on_none.select(is_priority, is_customers & tag.vlan.eq(class.vlan)),
            is_heard_plain: is_on_none,
        }
    }
}

/// A first beat's data, with its tag cut out and zeros at its end.
pub fn without_tag(data: UInt) -> UInt {
    concat([data.bytes(..TAG_OFFSET), data.bytes(TAG_OFFSET + TAG_BYTES..)]).widen(data.width())
}

/// Removes the tag from each frame whose head says that it has one. A beat leaves as the next arrives, and
/// a last one after a cycle. Also says whether a beat is inside.
///
/// `may_be_valid` holds whenever `beats` is valid, and is known earlier in the cycle.
#[named]
pub fn remove_tag(
    beats: Flow<BeatSig<Bool>>,
    may_be_valid: Bool,
    is_first: Bool,
) -> (Flow<BeatSig<()>>, Bool) {
    let next = beats.payload;
    let (held, held_is_first) = (next, is_first).sample(may_be_valid);

    let is_held = reg(false);
    let swallows_next = is_held & held.head & !held.last & next.last & next.bytes.le(TAG_BYTES);
    // Within a frame, `may_be_valid` is exact.
    let leaves = is_held & (held.last | may_be_valid);
    is_held.set((is_held & !leaves) | (beats.valid & !swallows_next));

    let kept = held_is_first
        .select(without_tag(held.data).bytes(..KEPT_BYTES), held.data.bytes(TAG_BYTES..));
    let whole = swallows_next.select(next.bytes + KEPT_BYTES, BEAT_BYTES);
    let shifted = BeatSig {
        head: (),
        data: concat([kept, next.data.bytes(..TAG_BYTES)]),
        bytes: held.last.select(held.bytes - TAG_BYTES, whole),
        last: held.last | swallows_next,
    };
    (Flow::new(leaves, held.head.select(shifted, held.with_head(()))), is_held)
}

/// Tags each frame, if `class` has a VLAN. Latency 0; full rate, but for the beat that a frame may
/// gain. A register must follow, since a first beat on offer changes when `class` does.
#[named]
pub fn insert_tag(frames: Packets<()>, class: TrafficClassSig) -> Packets<()> {
    let (beat, is_spilling) = (frames.payload, reg(false));
    let is_tagged = is_spilling | frames.at_first_beat(class.tagged);
    let (carried, carried_bytes) =
        (beat.data.bytes(KEPT_BYTES..), beat.bytes - KEPT_BYTES).sample(frames.fire());

    let tag = TagSig {
        ethertype: ETHERTYPE_VLAN.constant(),
        priority: class.priority,
        drop_eligible: false.constant(),
        vlan: class.vlan,
    };
    let front = beat.data.bytes(..TAG_OFFSET);
    let front = (frames.is_first() & !is_spilling)
        .select(concat([front, tag.pack_big_endian()]), concat([carried, front]));
    let overflows = beat.bytes.gt(KEPT_BYTES);
    let bytes = overflows.select(BEAT_BYTES, beat.bytes + TAG_BYTES);
    let grown = BeatSig {
        head: (),
        data: concat([front, beat.data.bytes(TAG_OFFSET..KEPT_BYTES)]),
        bytes: is_spilling.select(carried_bytes, bytes),
        last: is_spilling | !overflows,
    };

    let tagged = Stream::new(frames.valid | is_spilling, is_tagged.select(grown, beat));
    frames.ready.set(tagged.ready & !is_spilling);
    is_spilling.set_when(tagged.fire(), is_tagged & beat.last & !grown.last);
    tagged
}
