//! Verbs on the memory of hosts.
//!
//! ```text
//! transfers ─► a line for each connection ─► claims ─┬─ reads and atomics ─► segments ──┐
//!                                                    └─ writes ─► pulls ─► notices ─────┴─► outcomes
//! ```
//!
//! Whether a claim is busy depends on its connection. So only the first verb of each asks, and one whose
//! owner is slow or dead costs the others next to nothing.

use dpu_abi::hverb::{
    Atomic, AtomicSig, Claim, ClaimSig, SegmentSig, Verdict, Write, WriteSig, WrittenSig,
};
use dpu_abi::regions::{Action, OperandsSig, OutcomeSig, RegionFault};
use dpu_abi::sizes::{Sizes, pages_for};
use dpu_parts::{insist, semaphores};
use hdl_gen::packet::{self, BeatSig, Packets};
use hdl_gen::prelude::*;

use super::messages::{PullSig, Transfer, TransferSig, fault_if, whole_outcome};

#[derive(Interface)]
pub struct Remote {
    pub claims: Stream<ClaimSig>,
    pub atomics: Stream<AtomicSig>,
    pub pulls: Stream<PullSig>,
    pub outcomes: Packets<OutcomeSig>,
}

/// A verb's claim leaves 12 cycles after it came, unless its connection has earlier ones.
#[module]
pub fn remote_verbs(
    sizes: &Sizes,
    labels: usize,
    transfers: Flow<(TransferSig, OperandsSig)>,
    verdicts: Stream<Enum<Verdict>>,
    segments: Packets<SegmentSig>,
    written: Stream<WrittenSig>,
) -> Remote {
    let (transfer, operands) = transfers.payload;
    let (records, kept) = (Ram::<Transfer>::new(labels), Ram::<Atomic>::new(labels));
    let label = records.wrap(transfer.label);
    records.write(transfers.valid, label, transfer);
    let adds = transfer.action.eq(Action::FetchAdd);
    kept.write(transfers.valid & transfer.is_atomic(), label, AtomicSig { adds, operands });

    let connections = sizes.queue_pairs as usize;
    let connection = transfer.path.connection.resize(index_width(connections));
    let arrivals = Flow::new(transfers.valid, (connection, label)).queue_through(labels);
    let has_asked = back_edge::<Flow<u16>>();
    let turns = semaphores(connections, labels, 1, arrivals, has_asked);
    let turns = turns.filter(turns.payload.has_permit()).map(|it| it.item).queue_through(labels);
    let wishes = turns.stage_with(|go, label| records.read(go, label));
    let (claims, settled) = insist(labels.min(connections), wishes, claim_of, verdicts);
    has_asked.set(settled.tap().map(|(transfer, _)| transfer.path.connection).stage());

    let claims =
        claims.stage_with(|go, claim| (claim.sample(go), kept.read(go, kept.wrap(claim.label))));
    let (claim, atomic) = claims.payload;
    let (claims, atomics) = claims.fork();
    let atomics = atomics.filter(claim.label.bit(Atomic::LABEL_BIT)).with(atomic);

    // Only a handle that an agent has ended too early is refused.
    let (granted, verdict) = settled.payload;
    let (refused, settled) = settled.split(verdict.eq(Verdict::Refused));
    let refused = refused.with(whole_outcome(granted.label, RegionFault::OwnerLost.constant()));
    let writes = settled.filter(granted.action.eq(Action::Write)).with(granted);
    let (pulls, acknowledged) = acknowledgements(sizes, labels, writes, written);
    let empty = round_robin([acknowledged, refused]).map(|it| BeatSig::only(it, uint(0, 0)));

    let starts = transfers.map(|_| (label, transfer.address.bits(..16)));
    let outcomes = packet::merge([read_data(labels, starts, segments), empty]).skid();
    Remote { claims: claims.with(claim), atomics: atomics.cut(), pulls, outcomes }
}

#[named]
fn claim_of(transfer: TransferSig) -> ClaimSig {
    let is_write = transfer.action.eq(Action::Write);
    ClaimSig {
        handle: transfer.path.handle,
        read: !is_write,
        read_offset: transfer.address,
        read_length: transfer.length,
        write_pages: is_write.select(pages_for(transfer.length), 0),
        label: concat([transfer.label.bits(..Atomic::LABEL_BIT), transfer.is_atomic().pack()]),
        ..Claim::zeros()
    }
}

/// The head of the WRITE for a pull.
pub fn write_of(pull: PullSig) -> WriteSig {
    WriteSig {
        handle: pull.handle,
        offset: pull.address,
        notify: true.constant(),
        ..Write::zeros()
    }
}

/// Has the bytes of each of `writes` pulled, and finds the label of each notice. Those of one connection
/// come in the order of their WRITEs.
#[module]
fn acknowledgements(
    sizes: &Sizes,
    labels: usize,
    writes: Stream<TransferSig>,
    written: Stream<WrittenSig>,
) -> (Stream<PullSig>, Stream<OutcomeSig>) {
    let has_room = back_edge::<bool>();
    let writes = writes.cut().pass_when(has_room);
    let (taken, path) = (writes.tap(), writes.payload.path);
    // A write is in its line before it is pulled, so its notice always finds it there.
    let pulls = taken.map(|it| it.pull(false)).queue_granting(has_room, 64, 2);
    let connections = Ram::<u16>::new(sizes.slots as usize);
    connections.write(taken.valid, connections.wrap(path.handle.slot), path.connection);

    let notices = written.into_flow();
    let connection = connections.read(notices.valid, connections.wrap(notices.payload.handle.slot));
    let waits = writes.map(|it| (it.path.connection, it.label.resize(index_width(labels))));
    let signals = Flow::new(notices.valid.delayed(), connection);
    let passages = semaphores(sizes.queue_pairs as usize, labels, 0, waits, signals);
    let ended = passages.filter(passages.payload.has_permit()).map(|it| it.item).queue(labels);
    let outcomes = ended.join(notices.map(|it| it.failed).queue(labels)).map(|(label, failed)| {
        whole_outcome(label.widen(16), fault_if(failed, RegionFault::OwnerLost))
    });
    (pulls, outcomes)
}

/// Makes outcomes of `segments`. `starts` are each verb's label and the low bits of its offset.
#[module]
fn read_data(
    labels: usize,
    starts: Flow<(UInt, UInt)>,
    segments: Packets<SegmentSig>,
) -> Packets<OutcomeSig> {
    let offsets = Ram::<u16>::new(labels);
    offsets.write(starts.valid, starts.payload.0, starts.payload.1);
    let (mut pipe, beat) = Pipeline::new(segments);
    meet!(pipe, start = pipe.read(offsets, offsets.wrap(beat.head.label)), beat);

    let segment = beat.head;
    let head = OutcomeSig {
        label: offsets.wrap(segment.label).widen(16),
        position: segment.offset.bits(..16) - start,
        ends_verb: segment.ends_read,
        fault: fault_if(segment.failed, RegionFault::OwnerLost),
    };
    let (word, rest) = (beat.data.bytes(..8), beat.data.bytes(8..));
    let data = concat([segment.label.bit(Atomic::LABEL_BIT).select(word.swap_bytes(), word), rest]);
    pipe.finish_with_skid(BeatSig { data, ..beat.with_head(head) })
}
