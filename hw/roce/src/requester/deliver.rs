//! Hands READ data to its owner.

use dpu_abi::engine::{ReadDataSig, TagSig};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, COUNT_BITS, LastBeat, Packets};
use hdl_gen::prelude::*;

use super::siding::BERTHS;
use super::striping::PlaceSig;
use super::{DeliveryKind, DeliverySig, MTU_BEATS};
use crate::schedule::IN_FLIGHT;

/// Passes on, keeps or discards each payload as the tracker decided, and puts the failures of READs in
/// their place among them. Also says whether it has room for more decisions.
/// Each delivery's `tag`, `label` and `place` come a cycle after it. Latency 5, one beat a cycle.
///
/// Decisions are carried out in order, so a berth may be given away as soon as its response is judged.
#[module]
pub fn deliverer(
    deliveries: Flow<DeliverySig>,
    tag: TagSig,
    label: UInt,
    place: PlaceSig,
    payloads: Packets<()>,
) -> (Packets<(ReadDataSig, PlaceSig)>, Bool) {
    let tagged = deliveries.stage().map(|delivery| {
        let DeliverySig { kind, position, length, ends_read, has_waited, berth, .. } = delivery;
        let failed = kind.eq(DeliveryKind::Fail);
        let head = ReadDataSig { tag, label, position, length, ends_read, failed };
        let LastBeat { index, bytes } = LastBeat::of_length(length);
        (kind, (head, place), has_waited, berth, index.resize(index_width(MTU_BEATS)), bytes)
    });
    let (decisions, has_room) = tagged.queue_with_slack(32, IN_FLIGHT);

    let (kind, (head, place), has_waited, berth, final_index, final_bytes) = decisions.payload;
    let (payload, index) = (payloads.payload, counter(MTU_BEATS));
    let is_arriving = !head.failed & !has_waited;
    let is_final = kind.ne(DeliveryKind::Accept) | index.eq(final_index);
    let kept_bytes = is_final.select(final_bytes, uint(COUNT_BITS, BEAT_BYTES as u128));
    let beat = BeatSig {
        head: (head, place),
        // A failure must not show the bytes of whichever payload waits behind it.
        data: head.failed.select(0, payload.data),
        bytes: head.failed.select(0, has_waited.select(kept_bytes, payload.bytes)),
        last: is_arriving.select(payload.last, is_final),
    };
    let decided = Stream::new(decisions.valid & (payloads.valid | !is_arriving), beat);
    let moves = decided.fire();
    payloads.ready.set(moves & is_arriving);
    decisions.ready.set(moves & beat.last);
    index.set_when(moves, beat.last.select(0, index + 1));

    let (kept, address) =
        (Ram::<[u8; BEAT_BYTES]>::block(BERTHS * MTU_BEATS), concat([index, berth]));
    kept.write(moves & kind.eq(DeliveryKind::Keep), address, payload.data);
    let passed = decided.filter(kind.is_any(&[DeliveryKind::Accept, DeliveryKind::Fail]));
    let from_berth = kept.read(passed.fire() & has_waited, address);
    let staged = passed.map(|beat| (beat, has_waited)).stage();
    let read_data = staged.map(|(beat, has_waited)| BeatSig {
        data: has_waited.select(from_berth, beat.data),
        ..beat
    });
    (read_data.cut(), has_room)
}
