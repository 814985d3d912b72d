//! A proof of the gate's rule of exactly once.

use dpu_abi::hverb::RequestKind;
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;
use hdl_testbench::Result;
use hdl_testbench::proof::{any_source, failure_with_bug, prove};

use super::slots::slot_table;
use super::whitelist::Candidate;

const SLOTS: usize = 2;
/// The cycles after which the slot table is to answer.
const LATENCY: usize = 3;

/// The slot table, beside a plain statement of the rule for slot 1. Calls, releases and resets of
/// either slot come in any order, back to back too. Calls carry any sequence number of `bits` bits.
fn design(bits: usize) -> Result<Design> {
    let sizes = Sizes { slots: SLOTS as u32, ..Sizes::DEFAULT };
    Ok(Design::new("top", || {
        let slot_of = |name| input::<U<1>>(name).widen(16);
        let mut call = Candidate::zeros();
        (call.sequence, call.request.kind) =
            (input::<u32>("number").bits(..bits).widen(32), RequestKind::Call.constant());
        call.request.handle.slot = slot_of("called");
        let calls = Flow::new(input::<bool>("calls"), call);
        let releases = Flow::new(input::<bool>("releases"), slot_of("released"));
        let resets = any_source::<U<1>>("resets").map(|slot| slot.widen(16));
        let reset = resets.tap();
        let is_good = input::<bool>("is_good");
        let table = slot_table(&sizes, calls, is_good, releases, resets);
        assume(!(calls.valid & releases.valid), "the gate keeps calls and releases apart");
        assume(table.ready | !(calls.valid | releases.valid), "the gate waits for the table");

        let answered = calls.delayed_by(LATENCY).payload.request.handle.slot;
        for slot in 0..SLOTS {
            let is_owed = reg(false);
            is_owed.set_when(table.admitted.valid & answered.eq(slot), true);
            when(releases.valid & releases.payload.eq(slot), || {
                assume(is_owed, "the NoC releases a slot once for each request");
                is_owed.set(false);
            });
        }

        // The rule is stated in the cycle in which the table decides, one before it answers.
        let call = calls.filter(call.request.handle.slot.eq(1)).delayed_by(LATENCY - 1);
        let [is_released, is_reset] =
            [releases, reset].map(|it| it.filter(it.payload.eq(1)).delayed_by(LATENCY - 1).valid);
        let (next, is_busy) = (reg(0_u32), reg(false));
        let is_due = call.valid & is_good & call.payload.sequence.eq(next) & !is_busy;
        next.set_when(is_due, next + 1);
        next.set_when(is_reset & !is_busy, 0);
        is_busy.set((is_busy | is_due) & !is_released);

        let is_admitted = table.admitted.valid & answered.eq(1);
        assert(is_due.delayed() | !is_admitted, "a request is admitted twice, or out of turn");
        assert(!is_due.delayed() | is_admitted, "the next request is dropped");
    })?)
}

#[test]
fn a_slot_admits_each_request_exactly_once() -> Result {
    let design = design(2)?;
    prove(&design)?;
    let forgetful = ("slot_overtaken ?", "1'b0 ?");
    for (old, new) in [("calls & is_next", "calls"), ("& ~slot_is_busy", ""), forgetful] {
        let failure = failure_with_bug(&design, "slot_table", old, new);
        assert!(failure.contains("request"), "{old}: {failure}");
    }
    Ok(())
}

#[test]
#[ignore = "takes about three minutes"]
fn a_slot_admits_each_request_exactly_once_whatever_its_number() -> Result {
    prove(&design(32)?)
}
