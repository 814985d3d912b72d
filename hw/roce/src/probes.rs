//! What the engine shows to the debug registers. Nothing in the engine depends on it.

use dpu_abi::debug::{ERRORS, QpProgressSig, SilenceSig};
use hdl_gen::prelude::*;

use crate::Tally;

/// The engine's state as it changes. Plain numbers are a QP's index.
#[derive(Clone, Copy, Signal)]
pub struct Probes {
    pub requester: RequesterProbes,
    /// The PSN that a QP's responder expects.
    pub expected_psns: Flow<(UInt, UInt)>,
    /// One of the [`ERRORS`], in each cycle that has any.
    pub errors: Tally,
}

/// The requester's part of the [`Probes`].
#[derive(Clone, Copy, Signal)]
pub struct RequesterProbes {
    pub progress: Flow<(UInt, QpProgressSig)>,
    pub silences: Flow<(UInt, SilenceSig)>,
}

/// Picks the errors out of `tallies`. Latency 3.
#[named]
pub fn errors_among(tallies: &[Tally]) -> Tally {
    let errors = tallies.iter().map(|tally| {
        let judged = tally.stage().map(|counter| (counter, counter.is_any(&ERRORS))).stage();
        judged.filter(judged.payload.1).map(|(counter, _)| counter)
    });
    errors.reduce(Flow::or).expect("the engine has tallies").stage()
}
