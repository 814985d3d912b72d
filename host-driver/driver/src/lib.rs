//! An accelerator's host half: what the agent must know and do for it.
//!
//! An accelerator describes itself in a [`HostHalf`]. The agent makes its [`Driver`] from that, and
//! calls the driver as connections and tenants come and go, each time with the accelerator's
//! [`Window`] of registers.

#![warn(missing_docs)]

mod bus;
mod driver;
mod host_half;
mod lend;
mod metrics;
mod quota;
mod registers;
mod saved;
mod seats;
mod window;

pub use bus::{BusError, RegisterBus};
pub use dpu_abi::time::Waiting;
pub use dpu_protocol::{Control, Reason, Refusal, Secret};
pub use driver::{Caller, Driver, Outcome, TenantId};
pub use host_half::{HostHalf, HostHalves};
pub use metrics::Metrics;
pub use quota::{Limits, Quota};
pub use registers::{Registers, give};
pub use saved::Saved;
pub use seats::{Seats, Taken};
pub use serde_json::Value;
pub use window::{Window, in_window};
