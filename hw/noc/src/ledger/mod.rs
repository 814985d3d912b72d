//! The ledger: one in-order pipeline that decides every claim and piece, and counts every page.
//!
//! ```text
//!  entry ─► lookup ─► accounts ─► issue
//!    ├── reminders ◄─────┤
//!    └── warden ◄────────┘
//! ```

mod accounts;
mod acks;
mod custody;
mod entry;
mod issue;
mod lookup;
mod pool;
mod rules;
mod standing;
mod warden;

use dpu_abi::engine::{LivenessSig, RetiredSig};
use dpu_abi::hverb::{ClaimSig, HandleSig};
use dpu_abi::registers::ConnectionCommandSig;
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

use self::acks::ReminderSig;
use self::warden::{WardenIn, warden};
use crate::gate_messages::AdmittedSig;
use crate::outbox::PieceSig;
use crate::sharing::AddressedSig;

/// More than the claims that can be between the ledger's input and its results.
pub const CLAIMS_IN_FLIGHT: usize = 12;

/// All that the ledger hears of.
#[derive(Interface)]
pub struct LedgerIn {
    pub admitted: Flow<AdmittedSig>,
    pub claims: Stream<AddressedSig<ClaimSig>>,
    pub pieces: Stream<AddressedSig<PieceSig>>,
    /// Handles that offer a buffer.
    pub queries: Stream<AddressedSig<HandleSig>>,
    pub retired: Stream<RetiredSig>,
    pub commands: Stream<ConnectionCommandSig>,
    /// For each accelerator, the pages that leave its inbox.
    pub inbox_freed: Vec<Flow<UInt>>,
    /// Whether `Results::reads` has room for what a reminder may send.
    pub may_remind: Bool,
    pub liveness: Flow<(UInt, LivenessSig)>,
    /// For each accelerator, whether it is blocked.
    pub blocked: Vec<Bool>,
}

/// What the ledger decides.
#[derive(Interface)]
pub struct LedgerOut {
    pub results: issue::Results,
    pub free: accounts::FreePages,
    pub urges: Stream<UInt>,
    pub ready: Bool,
}

/// Takes one item a cycle, retirements first, and never stalls once it has. Latency 7 for a
/// piece or a retirement, and 8 for a claim.
#[module]
pub fn ledger(sizes: &Sizes, inboxes: &[u32], kin: &[u32], asked: LedgerIn) -> LedgerOut {
    let LedgerIn { admitted, claims, pieces, queries, retired, commands, liveness, .. } = asked;
    let ready = reg(false);
    let set = back_edge::<Flow<u16>>();
    let roll_calls = back_edge::<Stream<u16>>();
    let due = acks::reminders(sizes.queue_pairs as usize, set);
    let reminders =
        [(due, false), (roll_calls.stream(), true)].map(|(connections, is_roll_call)| {
            connections
                .map(|connection| ReminderSig { connection, is_roll_call: is_roll_call.constant() })
        });
    let reminders = priority(reminders).skid().pass_when(asked.may_remind);
    let entries = entry::entry(ready, retired, commands, claims, pieces, queries, reminders);
    let (checked, next, has_descriptors) = lookup::lookup(sizes, inboxes.len(), admitted, entries);
    let (decided, usage, free, has_accounts) =
        accounts::accounts(sizes, inboxes, checked, next, asked.inbox_freed, liveness);
    set.set(decided.filter(decided.payload.sets_reminder).map(|it| it.checked.entry.connection));
    let warden =
        warden(sizes, inboxes, kin, WardenIn { admitted, usage, liveness, blocked: asked.blocked });
    roll_calls.set(warden.roll_calls);
    ready.set(has_descriptors & has_accounts);
    LedgerOut { results: issue::issue(decided), free, urges: warden.urges, ready }
}
