//! Sums pairs by key, in one table for all groups.
//!
//! A key has one place. If another key, or another group's, holds that, the pair passes through. So
//! a full table costs traffic and never a count, and no group waits for it.

use dpu_abi::crc32;
use dpu_abi::hverb::WriteSig;
use dpu_reduce_host::abi::{Capacity, Pair, PairSig, SLOT_BYTES};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use crate::rtl::messages::{Action, ErrandSig, Group, Pairs};
use crate::rtl::reader::write_of;

const PAIRS_IN_SLOT: usize = SLOT_BYTES / Pair::BYTES;

/// What [`reduce_merger`] drives.
#[derive(Interface)]
pub struct Merger {
    /// One for each packet but a purge's, even if it is empty.
    pub writes: Packets<WriteSig>,
    /// For each packet, how many pairs it sent.
    pub passed: Flow<UInt>,
    /// A pair has found no place.
    pub passes: Bool,
    pub is_swept: Bool,
}

#[derive(Bundle, Clone, Copy)]
struct Place {
    is_taken: bool,
    group: Group,
    pair: Pair,
}

/// A pair, or the mark that follows a packet's last.
#[derive(Clone, Copy, Signal)]
struct Item {
    errand: ErrandSig,
    pair: PairSig,
    is_mark: Bool,
}

/// Latency 8, a pair a cycle.
#[module]
pub fn reduce_merger(capacity: &Capacity, packets: Packets<ErrandSig>) -> Merger {
    let table = Table::new(Place::zeros(), capacity.pairs as usize);
    let (width, has_room) = (index_width(capacity.pairs as usize), back_edge::<bool>());
    let (items, index) = unpack(packets);
    let (mut pipe, item) = Pipeline::from_flow(items.pass_when(has_room).into_flow());
    step!(pipe, item, index);

    let errand = item.errand;
    // With the group in the hash, those that count the same words do not meet at every one.
    let hash = crc32::of_data(concat([errand.group, item.pair.key])).resize(width);
    let at = errand
        .action
        .eq(Action::Merge)
        .select(hash, concat([index, errand.table_part]).resize(width));
    step!(pipe, at);
    meet!(pipe, place = pipe.read(table, at), item, at);

    let (Item { errand, pair, is_mark }, is_pair) = (item, pipe.fire() & !item.is_mark);
    let merges = errand.action.eq(Action::Merge);
    let is_own = place.is_taken & place.group.eq(errand.group);
    let fits = !place.is_taken | (is_own & place.pair.key.eq(pair.key));
    // A free place's count is zero.
    let sum = PairSig { count: place.pair.count + pair.count, ..pair };
    let filled = PlaceSig { is_taken: true.constant(), group: errand.group, pair: sum };
    let emptied = PlaceSig {
        is_taken: false.constant(),
        pair: PairSig { count: u64::zeros(), ..pair },
        ..filled
    };
    table.write(is_pair & merges.select(fits, is_own), at, merges.select(filled, emptied));

    let leaves = merges.select(!fits, is_own & errand.action.eq(Action::Flush));
    let leaving = Item { pair: merges.select(pair, place.pair), ..item };
    let leaving = pipe.flow(leaving).filter(is_mark | leaves).stage();
    let leaving = leaving.queue_granting(has_room, 32, 8);
    let (writes, passed) = pack(leaving);
    Merger { writes, passed, passes: (is_pair & merges & !fits).delayed(), is_swept: table.ready() }
}

/// Each packet's pairs and then its mark, and beside them their number in the packet.
#[named]
fn unpack(packets: Packets<ErrandSig>) -> (Stream<Item>, UInt) {
    let (beat, is_mark) = (packets.payload, reg(false));
    let index = counter(PAIRS_IN_SLOT);
    let is_second = index.bit(0);
    let pair = Pair::unpack(
        is_second.select(beat.data.bytes(Pair::BYTES..), beat.data.bytes(..Pair::BYTES)),
    );
    let items = Stream::new(packets.valid, Item { errand: beat.head, pair, is_mark });
    let ends_beat = is_second | !beat.bytes.top_bit();
    packets.ready.set(items.ready & (is_mark | (ends_beat & !beat.last)));
    when(items.fire(), || {
        index.set(is_mark.select(0, index + 1));
        is_mark.set(!is_mark & ends_beat & beat.last);
    });
    (items, index)
}

/// Undoes [`unpack`], and counts each packet's pairs. A beat leaves only with the item after it,
/// which tells whether it is the last.
#[named]
fn pack(items: Stream<Item>) -> (Packets<WriteSig>, Flow<UInt>) {
    let (Item { errand, pair, is_mark }, taken) = (items.payload, items.tap());
    let pairs = reg(Pairs::ZERO);
    pairs.set_when(taken.valid, is_mark.select(0, pairs + 1));
    let (is_half, is_full) = (pairs.bit(0), reg(false));
    is_full.set_when(taken.valid, is_half & !is_mark);
    let data = concat([!is_half, is_half].map(|is_next| pair.pack().sample(taken.valid & is_next)));
    let bytes = concat([uint(index_width(Pair::BYTES), 0), is_half.pack(), is_full.pack()]);
    let beat = BeatSig { head: write_of(errand), data, bytes, last: is_mark };
    let beats = items.filter(is_mark.select(errand.action.ne(Action::Purge), is_full)).with(beat);
    (beats, Flow::new(taken.valid & is_mark, pairs).stage())
}
