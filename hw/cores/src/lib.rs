//! What lets a user's core join a node, and keeps it from harming the rest. This crate is internal.
//!
//! | The core | Gets |
//! |---|---|
//! | Takes a packet and gives a packet | [`plain`], with [`packet_core`] or [`axis_core`] |
//! | Uses HVerb | [`guarded`] |

mod axis;
mod guard;
mod hindrance;
pub mod memory;
mod parts;
mod plain;

pub use axis::{
    Argument, AxisCore, Clock, Flush, Framing, HALF_CLOCK_MODULE, MAX_ADDRESS_BITS, MAX_WORD_BYTES,
    MMCM_MODULE_PREFIX, Order, Registers, Restart, ResultLength, Source, Start, Target, axis_core,
    register_port,
};
pub use guard::{Containment, guarded};
pub use hindrance::with_results_held;
pub use parts::forgets;
pub use plain::{CoreIn, CoreOut, CoreState, Limits, chain, packet_core, plain};

/// The cycles of the node's clock in a microsecond.
pub const CYCLES_PER_MICROSECOND: u32 = 250;
/// How long a core may keep a request waiting, unless it is given another time.
pub const DEFAULT_TIMEOUT_CYCLES: u32 = 1000 * CYCLES_PER_MICROSECOND;
