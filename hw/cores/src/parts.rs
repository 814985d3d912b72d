//! Small parts that the adapter and the guard share.

use dpu_abi::cores::FORGET;
use dpu_abi::hverb::{ClaimSig, Verdict};
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

/// Makes each of `wanted` until its verdict is not `Busy`, and only then takes it. Latency 1.
#[named]
pub fn insist(wanted: Stream<ClaimSig>, verdicts: Flow<Enum<Verdict>>) -> Stream<ClaimSig> {
    let is_asking = reg(false);
    let asked = Stream::new(wanted.valid & !is_asking, wanted.payload);
    is_asking.set_when(asked.fire(), true);
    is_asking.set_when(verdicts.valid, false);
    wanted.ready.set(verdicts.valid & verdicts.payload.ne(Verdict::Busy));
    asked.stage()
}

/// Holds a cycle after an offer that had been refused was withdrawn or changed. Only the cycles in
/// which `counts` holds are looked at.
#[named]
pub fn breaks_handshake<T: Signal>(offer: Flow<T>, ready: Bool, counts: Bool) -> Bool {
    let (was_refused, is_refused) = (reg(false), offer.valid & !ready);
    was_refused.set_when(counts, is_refused);
    let earlier = offer.payload.sample(counts & is_refused);
    (counts & was_refused & (!offer.valid | offer.payload.ne(earlier))).delayed()
}

/// Holds soon after `is_to_blame` has held for `cycles` in all, with no `progress` between.
#[named]
pub fn times_out(cycles: u32, is_to_blame: Bool, progress: Bool) -> Bool {
    let (counts, restarts) = (is_to_blame.delayed(), progress.delayed());
    let waited = counter(cycles as usize + 1);
    waited.set_when(counts, waited + 1);
    waited.set_when(restarts, 0);
    (waited.eq(cycles) & !restarts & !progress).delayed()
}

/// Holds a cycle after a write to `FORGET` on `csr`, if there has been another write to undo.
#[named]
pub fn forgets(csr: CsrBusSig) -> Bool {
    let (is_asked, is_written) = (csr.address.eq(FORGET.offset), reg(false));
    is_written.set_when(csr.write, !is_asked);
    (csr.write & is_asked & is_written).delayed()
}
