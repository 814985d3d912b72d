//! Where every order takes effect: it meets its item, and all that follows is decided in one cycle.

mod facts;
mod verdict;

use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use crate::rtl::counting::kv_counting;
use crate::rtl::heads::Found;
use crate::rtl::item::{Head, Value};
use crate::rtl::messages::{Action, EffectSig, Order, RulingSig, orders_in_flight};
use crate::rtl::replies::Outcome;
use crate::rtl::walker::Walk;
use facts::Case;
use verdict::Verdict;

/// One of each for every order.
#[derive(Interface)]
pub struct Cases {
    pub orders: Stream<Order>,
    pub rulings: Stream<RulingSig>,
    pub heads: Stream<Found>,
}

#[derive(Interface)]
pub struct Judged {
    /// An order has left the queues before it.
    pub has_taken: Bool,
    pub outcomes: Stream<Outcome>,
    /// For each outcome that sends or frees the pages of a value.
    pub walks: Stream<Walk>,
    /// The heads to write, and their pages.
    pub heads: Flow<(UInt, Head)>,
    /// For each order that may write its head, whether it has.
    pub retired: Flow<Bool>,
    /// The pages of heads that are not needed. Every earlier order has read them already.
    pub freed: Stream<UInt>,
    pub effects: Flow<EffectSig>,
    /// An order has failed, because the memory did.
    pub failed: Bool,
    pub loses_books: Bool,
}

/// Latency 2 to the outcome, full rate. An increment or a decrement takes 13 cycles.
#[module]
pub fn kv_judge(
    capacity: &Capacity,
    cases: Cases,
    now: UInt,
    takes_effects: Bool,
    is_broken: Bool,
) -> Judged {
    let now = ticks_since_reset(now);
    let joined = cases.orders.join(cases.rulings).join(cases.heads);
    let has_taken = joined.fire();
    let cases =
        joined.map(|((order, ruling), found)| Case::new(capacity, order, ruling, found, now));
    let (cases, counted, is_number) = with_count(cases.stage());

    let [takes_outcome, takes_walk, takes_page] = [(); 3].map(|()| back_edge::<bool>());
    let (is_due, case) = cases.accept_when(takes_outcome & takes_walk & takes_page & takes_effects);
    let room = reg_like(case.order.batching.room);
    let starts_batch = reg(true);
    let room_left = starts_batch.select(case.order.batching.room, room);
    let verdict = Verdict::new(case, is_number, room_left, is_broken);
    room.set_when(is_due, verdict.gives_value.select(room_left - case.lanes, room_left));
    starts_batch.set_when(is_due, !case.order.batching.goes_on);

    let (depth, finding, due) =
        (orders_in_flight(capacity), case.found.finding, Flow::new(is_due, ()));
    let outcome = verdict.outcome(case, counted);
    let walks = due
        .filter(outcome.frees_pages | outcome.sends_pages)
        .map(|()| verdict.walk(capacity, case));
    let freed = due.filter(finding.is_removed | (case.ruling.has_spare & !finding.is_inserted));
    let freed = freed.map(|()| finding.is_removed.select(finding.head, case.ruling.spare));
    Judged {
        has_taken,
        outcomes: due.map(|()| outcome).short_queue_granting(takes_outcome, depth / 4),
        walks: walks.stage().queue_granting(takes_walk, 8, 2),
        heads: due
            .filter(verdict.rewrites)
            .map(|()| (finding.head, case.rewritten(counted)))
            .stage(),
        retired: due.filter(finding.may_write).map(|()| verdict.rewrites).stage(),
        freed: freed.stage().queue_granting(takes_page, 8, 2),
        effects: due.map(|()| verdict.effect(case)).stage(),
        failed: (is_due & verdict.has_failed & case.has_caller).delayed(),
        loses_books: is_due & case.found.failed & (finding.is_removed | finding.is_crowded),
    }
}

/// Holds an increment or a decrement back until its new value is there, and whether it has one.
#[named]
fn with_count(cases: Stream<Case>) -> (Stream<Case>, Value, Bool) {
    let (case, starts, is_under_way, is_done) = (cases.payload, reg(false), reg(false), reg(false));
    let counts_down = case.ruling.action.eq(Action::Decrement);
    let operands = (case.found.head.item.value(), case.order.item.value().bytes, counts_down);
    let Flow { valid: ends, payload: (value, is_number) } =
        kv_counting(Flow::new(starts, operands));
    let is_due = cases.valid & case.counts & !is_under_way;
    let cases = cases.pass_when(is_done | !case.counts);
    starts.set(is_due);
    is_under_way.set_when(is_due | cases.fire(), is_due);
    is_done.set_when(ends | cases.fire(), ends);
    (cases, value, is_number)
}

/// The time base without its wrapping around.
#[named]
fn ticks_since_reset(now: UInt) -> UInt {
    let (low, high) = (reg(0_u32), reg(0_u32));
    low.set(now);
    high.set_when(now.lt(low), high + 1);
    concat([low, high])
}
