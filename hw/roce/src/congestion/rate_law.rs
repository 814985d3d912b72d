//! The reaction point: how a limited QP's rate falls and rises.

use dpu_abi::congestion::{DecreaseSig, IncreaseSig, LINE_RATE};
use hdl_gen::prelude::*;

#[derive(Bundle, Clone, Copy)]
pub struct RateState {
    pub rate: u16,
    /// What the rate is recovering towards.
    target: u16,
    /// How often there has lately been congestion, in 65,536ths.
    alpha: u16,
    /// Whether a CNP waits for the end of the cut period.
    pub owes_cut: bool,
    /// The increases since the latest cut, up to 255.
    steps: u8,
    /// The ticks since the latest cut, which stop once they pass 255.
    cut_timer: U<9>,
    alpha_timer: U<9>,
    step_timer: U<13>,
    step_bytes: U<27>,
}

/// A limited QP, whose state is some ticks old.
#[derive(Bundle, Clone, Copy)]
pub struct Visit {
    pub qp: u16,
    pub ticks_log2: U<2>,
    pub state: RateState,
}

/// A visit, and what has happened to its QP since the one before.
#[derive(Bundle, Clone, Copy)]
pub struct Review {
    pub visit: Visit,
    /// In bytes.
    pub sent: U<20>,
    /// Whether a CNP has come.
    pub is_slowed: bool,
    /// Whether the QP was at the line rate, so that the visit's state means nothing.
    pub is_new: bool,
}

/// Gives each reviewed QP with its new state, and says when it has cut a rate.
/// Latency 6, one review a cycle.
#[module]
pub fn rate_law(
    reviews: Flow<ReviewSig>,
    decrease: DecreaseSig,
    increase: IncreaseSig,
) -> (Flow<(UInt, RateStateSig)>, Bool) {
    let (mut pipe, review) = Pipeline::from_flow(reviews);
    step!(pipe, state = review.is_new.select(at_line_rate(decrease), aged(review)));

    let cuts = state.owes_cut & state.cut_timer.ge(decrease.cut_period.widen(9));
    let decays = state.alpha_timer.ge(decrease.alpha_period.widen(9));
    let by_time = state.step_timer.ge(increase.period.widen(13));
    let by_bytes = state.step_bytes.bits(10..).ge(increase.kibibytes.widen(17));
    let cut = (state.rate.widen(32) * state.alpha.widen(32)).bits(17..).widen(16);
    step!(pipe, state, cut, cuts, decays, by_time, by_bytes);

    let rises = (by_time | by_bytes) & !cuts;
    let is_fast_recovery = state.steps.lt(increase.fast_steps.widen(8));
    let raise = state.steps.lt(increase.hyper_after).select(increase.additive, increase.hyper);
    let raise = (rises & !is_fast_recovery).select(raise, 0);
    let raised_alpha = state.alpha + (!state.alpha >> decrease.gain_shift);
    let decayed_alpha = state.alpha - (state.alpha >> decrease.gain_shift);
    let state = RateStateSig {
        rate: cuts.select(state.rate - cut, state.rate),
        target: cuts.select(state.rate, state.target),
        alpha: cuts.select(raised_alpha, decays.select(decayed_alpha, state.alpha)),
        owes_cut: state.owes_cut & !cuts,
        steps: cuts.select(0, state.steps.increment_if(rises & !state.steps.all())),
        cut_timer: cuts.select(0, state.cut_timer),
        alpha_timer: (cuts | decays).select(0, state.alpha_timer),
        step_timer: (cuts | by_time).select(0, state.step_timer),
        step_bytes: (cuts | by_bytes).select(0, state.step_bytes),
    };
    let was_cut = pipe.fire() & cuts;
    step!(pipe, state, raise, rises);

    let target = (state.target.widen(17) + raise.widen(17)).min(u32::from(LINE_RATE)).bits(..16);
    step!(pipe, rises, state = RateStateSig { target, ..state });

    // Rounded up, so that the rate reaches its target.
    let half_way = (state.rate.widen(17) + state.target.widen(17) + 1).bits(1..);
    step!(pipe, state = RateStateSig { rate: rises.select(half_way, state.rate), ..state });
    step!(pipe, state = RateStateSig { rate: state.rate.max(decrease.min_rate), ..state });
    (pipe.flow((pipe.get(review.visit.qp), state)), was_cut)
}

/// The state of a QP as its first CNP arrives.
fn at_line_rate(decrease: DecreaseSig) -> RateStateSig {
    RateStateSig {
        rate: LINE_RATE.constant(),
        target: LINE_RATE.constant(),
        alpha: decrease.initial_alpha,
        owes_cut: true.constant(),
        cut_timer: uint(9, 256),
        ..RateState::zeros()
    }
}

/// The reviewed state, with its timers and its count of bytes brought up to date.
#[named]
fn aged(review: ReviewSig) -> RateStateSig {
    let state = review.visit.state;
    let ticks = uint(4, 1) << review.visit.ticks_log2;
    let cut_timer = state.cut_timer + state.cut_timer.top_bit().select(0, ticks.widen(9));
    RateStateSig {
        owes_cut: state.owes_cut | review.is_slowed,
        cut_timer,
        alpha_timer: state.alpha_timer + ticks.widen(9),
        step_timer: state.step_timer + ticks.widen(13),
        step_bytes: state.step_bytes + review.sent.widen(27),
        ..state
    }
}
