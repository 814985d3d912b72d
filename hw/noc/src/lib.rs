//! The HVerb network on chip and the stream adapter. This crate is internal.
//!
//! ```text
//!  claims ─────────────┐           ┌─► verdicts, written
//!  writes ─► outbox ───┼─► ledger ─┼─► READs ───────────┬─► work
//!  retired ────────────┘           └─► orders ─► mover ─┘
//!              └──────────────── data ─────────────┘
//!  read data ─► inbox ─► segments
//! ```
//!
//! Each port has its own outbox, inbox and queues of answers, and enters the shared part only with
//! room for all that will come back. So whatever an accelerator does, it holds up no other.

mod adapter;
mod gate_messages;
mod inbox;
mod ledger;
mod mover;
mod noc;
mod outbox;
mod port;
mod refusals;
pub mod sharing;

pub use adapter::interleaved;
pub use gate_messages::{Admitted, AdmittedSig, Refusal, RefusalSig};
pub use noc::{NocOut, NocPort, noc, posts_feedback};
