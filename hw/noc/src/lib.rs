//! The HVerb network on chip and the stream adapter. This crate is internal.
//!
//! ```text
//!  claims ─────────────┐           ┌─► verdicts, written
//!  writes ─► outbox ───┼─► ledger ─┼─► READs ───────────┬─► work
//!  retired ────────────┘           └─► orders ─► mover ─┘
//!              └──────────────── data ─────────────┘
//!  refused, taken back ─► lobby ⇄ ledger;  lobby ─► repeats
//!  read data ─► inbox ─► segments
//!  buffers ─► receive channel ⇄ ledger ─► receives;  received ─► messages
//!  SRAM reads and writes ⇄ window guard ⇄ shared SRAM
//! ```
//!
//! Each port has its own outbox, inbox and queues of answers, and enters the shared part only with
//! room for all that will come back. So whatever an accelerator does, it holds up no other.

mod adapter;
mod atomics;
mod gate_messages;
mod inbox;
mod ledger;
mod lobby;
pub mod memory;
mod mover;
mod noc;
mod outbox;
mod port;
mod receives;
pub mod sharing;
pub mod sram;
mod window;

pub use adapter::{interleaved, reshaping};
pub use atomics::atomics;
pub use gate_messages::{Admitted, AdmittedSig, Refusal, RefusalSig};
pub use inbox::Inbox;
pub use noc::{NocIn, NocOut, noc, posts_feedback};
