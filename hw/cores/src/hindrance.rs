//! Lets a test hold a plain core's result back. In a node that takes a buffer's worth of output, so
//! a short test would never see how the core copes.

use std::cell::Cell;

use hdl_gen::prelude::*;

use crate::{CoreOut, Limits};

thread_local! {
    /// What holds results back, and the limits of the latest core that it was applied to.
    static HINDRANCE: Cell<Option<(Bool, Option<Limits>)>> = const { Cell::new(None) };
}

/// Calls `describe`, whose plain cores get no result taken while `holds`. Also gives their limits,
/// if there are any such cores.
pub fn with_results_held<T>(holds: Bool, describe: impl FnOnce() -> T) -> (T, Option<Limits>) {
    /// A mistake in a description unwinds, and must not leave the signal to the next design.
    struct Scope;

    impl Drop for Scope {
        fn drop(&mut self) {
            HINDRANCE.set(None);
        }
    }

    let _scope = Scope;
    HINDRANCE.set(Some((holds, None)));
    (describe(), HINDRANCE.get().and_then(|it| it.1))
}

/// `core` as it is, unless this is within [`with_results_held`].
pub(crate) fn hindered(limits: &Limits, core: CoreOut) -> CoreOut {
    let Some((holds, _)) = HINDRANCE.get() else { return core };
    HINDRANCE.set(Some((holds, Some(*limits))));
    // A part without bytes is no progress, so waiting for many would pass for the core's stall.
    let is_empty = !core.result.payload.bytes.any();
    CoreOut { result: core.result.pass_when(!holds | is_empty), ..core }
}
