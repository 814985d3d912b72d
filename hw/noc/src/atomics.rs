//! Takes an atomic's operands past the ledger, to which it is a READ like any other.

use dpu_abi::engine::{ReadKind, ReadKindSig, Verb, WorkSig};
use dpu_abi::hverb::{Atomic, AtomicSig, ClaimSig};
use dpu_abi::regions::Operands;
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

/// Keeps the operands of the `atomics` among the `claims` of accelerator `port`, by their labels, and
/// puts them into its `work`. Latency 1 for both, full rate.
#[module]
pub fn atomics(
    port: usize,
    claims: Stream<ClaimSig>,
    atomics: Stream<AtomicSig>,
    work: Packets<WorkSig>,
) -> (Stream<ClaimSig>, Packets<WorkSig>) {
    let kept = Ram::<Atomic>::new(Atomic::LABELS);

    let claims = claims.skid();
    let claim = claims.payload;
    let has_operands = claim.read & claim.label.bit(Atomic::LABEL_BIT);
    let joined = claims.join_if(has_operands, atomics);
    kept.write(joined.fire() & has_operands, kept.wrap(claim.label), joined.payload.1);
    let claims = joined.with(claim).stage();

    let (mut pipe, beat) = Pipeline::new(work.skid());
    let WorkSig { verb, immediate, tag, .. } = beat.head;
    let is_atomic = verb.eq(Verb::Read) & tag.port.eq(port) & immediate.bit(Atomic::LABEL_BIT);
    meet!(pipe, atomic = pipe.read(kept, kept.wrap(immediate)), beat, is_atomic);

    let kind = ReadKindSig { is_atomic, adds: atomic.adds };
    let marked = concat([beat.head.immediate.bits(..ReadKind::BITS.start), kind.pack()]).widen(32);
    let head = WorkSig { immediate: is_atomic.select(marked, beat.head.immediate), ..beat.head };
    let (front, rest) = (beat.data.bytes(..Operands::BYTES), beat.data.bytes(Operands::BYTES..));
    let data = concat([is_atomic.select(atomic.operands.pack_big_endian(), front), rest]);
    (claims, pipe.finish_with_skid(BeatSig { head, data, ..beat }))
}
