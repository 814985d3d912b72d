//! The data path: segments become a core's pieces, and its results become WRITEs.

use dpu_abi::adapter::{OutcomeSig, PartSig};
use dpu_abi::hverb::{SegmentSig, Write, WriteSig};
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use super::intake::SlotContext;

/// The pieces that may be inside the core.
const PIECES_IN_FLIGHT: usize = 64;

/// Gives each segment its request's context, and a label: the head of the WRITE that will carry its
/// result. Latency 2, full rate.
#[module]
pub fn adapter_pieces(
    sizes: &Sizes,
    segments: Packets<SegmentSig>,
    contexts: Flow<SlotContext>,
) -> (Packets<PartSig<UInt>>, Stream<WriteSig>) {
    let by_slot = Ram::like(contexts.payload.context, sizes.slots as usize);
    by_slot.write(contexts.valid, by_slot.wrap(contexts.payload.slot), contexts.payload.context);

    let (mut pipe, beat) = Pipeline::new(segments);
    let context = pipe.read(by_slot, by_slot.wrap(beat.head.handle.slot));
    meet!(pipe, context, beat, end = beat.head.offset + beat.head.length.widen(32));
    // Half of a comparison, since a core's `ready` may depend on the answer.
    step!(pipe, beat, context, difference = end ^ context.input_length);
    let (to_core, to_label) = pipe.finish(beat).fork();

    let segment = beat.head;
    let status = wire(Status::Ok);
    status.set_when(!context.is_well_formed, Status::BadArguments);
    status.set_when(segment.failed, Status::ConnectionFailed);
    let label = WriteSig {
        handle: segment.handle,
        offset: segment.offset,
        status,
        finish: segment.ends_read & !difference.any(),
        more: !segment.ends_read,
        ..Write::zeros()
    };
    let is_first = to_label.is_first();
    let labels = to_label.filter(is_first).with(label).queue(PIECES_IN_FLIGHT);

    let pieces = to_core.map_head(|_| PartSig {
        slot: segment.handle.slot,
        connection: context.connection,
        offset: segment.offset,
        ends_input: label.finish,
        arguments: context.arguments,
    });
    (pieces, labels)
}

/// Gives each result its label. A failure in the label outranks the core's. Latency 0, full rate.
#[module]
pub fn adapter_writes(
    results: Packets<Enum<Status>>,
    labels: Stream<WriteSig>,
) -> Packets<WriteSig> {
    let core_status = results.payload.head;
    results.with_heads(labels).map_head(|label| with_status(label, core_status))
}

/// The same for results that say where they go. A sequel shares its part's label, and takes over
/// the ending of the request. Latency 0, full rate.
#[module]
pub fn adapter_placed_writes(
    results: Packets<OutcomeSig>,
    labels: Stream<WriteSig>,
) -> Packets<WriteSig> {
    let (beat, label) = (results.payload, labels.payload);
    let OutcomeSig { status, offset, has_sequel } = beat.head;
    let (finish, more) = (label.finish & !has_sequel, label.more | has_sequel);
    let write = WriteSig { offset, finish, more, ..with_status(label, status) };
    let writes = Stream::new(results.valid & labels.valid, beat.with_head(write));
    results.ready.set(writes.fire());
    labels.ready.set(writes.fire() & beat.last & !has_sequel);
    writes
}

fn with_status(label: WriteSig, core_status: Enum<Status>) -> WriteSig {
    WriteSig { status: label.status.eq(Status::Ok).select(core_status, label.status), ..label }
}
