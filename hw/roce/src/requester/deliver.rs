//! Hands READ data to its owner.

use dpu_abi::engine::{ReadDataSig, TagSig};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::{DeliveryKind, DeliverySig};
use crate::schedule::IN_FLIGHT;

/// Passes on or discards each payload as the tracker decided, and puts the failures of READs in
/// their place among them. Also says whether it has room for more decisions.
/// Each delivery's `tag` and `label` come a cycle after it. Latency 4, one beat a cycle.
#[module]
pub fn deliverer(
    deliveries: Flow<DeliverySig>,
    tag: TagSig,
    label: UInt,
    payloads: Packets<()>,
) -> (Packets<ReadDataSig>, Bool) {
    let tagged =
        deliveries.stage().map(|DeliverySig { kind, position, length, ends_read, .. }| {
            let failed = kind.eq(DeliveryKind::Fail);
            (kind, ReadDataSig { tag, label, position, length, ends_read, failed })
        });
    let (decisions, has_room) = tagged.queue_with_slack(32, IN_FLIGHT);

    let ((kind, head), payload) = (decisions.payload, payloads.payload);
    let beat = BeatSig {
        head,
        data: payload.data,
        bytes: head.failed.select(0, payload.bytes),
        last: head.failed | payload.last,
    };
    let decided = Stream::new(decisions.valid & (head.failed | payloads.valid), beat);
    payloads.ready.set(decided.fire() & !head.failed);
    decisions.ready.set(decided.fire() & beat.last);
    let kept = decided.filter(kind.ne(DeliveryKind::Discard));
    // A failure must not show the bytes of whichever payload waits behind it.
    let read_data =
        kept.map(|beat| BeatSig { data: head.failed.select(0, beat.data), ..beat }).cut();
    (read_data, has_room)
}
