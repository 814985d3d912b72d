//! Who holds which pages.

use dpu_abi::engine::{LivenessSig, Window};
use dpu_abi::hverb::Verdict;
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

use super::acks::{self, Debt};
use super::custody::{self, Custody};
use super::entry::Kind;
use super::lookup::CheckedSig;
use super::pool::Pool;
use super::rules::{self, Account, Books, Demand, Holding};
use super::standing;
use super::warden::Usage;

/// An entry, and what became of it.
#[derive(Clone, Copy, Signal)]
pub struct Decided {
    pub checked: CheckedSig,
    /// A verb's handle is live and its sender's; a command was carried out.
    pub is_accepted: Bool,
    /// For a claim.
    pub verdict: Enum<Verdict>,
    /// For a piece: its request's status, with this piece counted.
    pub status: Enum<Status>,
    /// For a piece: the handle held a page or more.
    pub had_pages: Bool,
    /// For a piece: it needed pages that were not claimed.
    pub lacked_room: Bool,
    /// For a piece: it is of a reply that got no room, and so is not accepted.
    pub is_dropped: Bool,
    /// A piece does not ask for an ACK after all; a reminder does.
    pub defers_ack: Bool,
    pub reminds: Bool,
    pub sets_reminder: Bool,
}

/// The pages that no connection holds.
#[derive(Interface)]
pub struct FreePages {
    pub replay_store: UInt,
    /// One for each accelerator.
    pub inboxes: Vec<UInt>,
}

/// Applies the [`rules`] to each entry, in one read-modify-write of its connection's account, its
/// handle's holding and the free counts. Latency 2, never stalls.
///
/// `next` is each entry's connection and slot, a cycle before it is `checked`.
#[module]
pub fn accounts(
    sizes: &Sizes,
    inboxes: &[u32],
    checked: Flow<CheckedSig>,
    next: Flow<(UInt, UInt)>,
    inbox_freed: Vec<Flow<UInt>>,
    liveness: Flow<(UInt, LivenessSig)>,
) -> (Flow<Decided>, Usage, FreePages, Bool) {
    let accounts = Table::new(Account::empty(sizes, inboxes.len()), sizes.queue_pairs as usize);
    let paths = Table::new((false.constant(), Window::zeros()), sizes.queue_pairs as usize);
    let (reported, report) = liveness.payload;
    paths.write(liveness.valid, reported, (report.timeouts.any(), report.window));
    let holdings = Table::new(Holding::empty(sizes), sizes.slots as usize);
    let debts = Table::new(Debt::zeros(), sizes.queue_pairs as usize);
    let custodies = Table::new(Custody::zeros(), sizes.slots as usize);
    let replay_store = Pool::of_replay_store(sizes);
    let inboxes: Vec<Pool> = inboxes.iter().map(|&pages| Pool::of_inbox(sizes, pages)).collect();

    let (connection, slot) = next.payload;
    let (account, debt) =
        (accounts.read(next.valid, connection), debts.read(next.valid, connection));
    let (holding, custody) = (holdings.read(next.valid, slot), custodies.read(next.valid, slot));
    let (is_silent, window) = paths.read(next.valid, connection);
    let (mut pipe, item) = Pipeline::from_flow(checked);
    let demand = Demand::of(sizes, inboxes.len(), item);
    let bulk_claims =
        pipe.flow(item.entry.connection).filter(item.entry.kind.eq(Kind::Claim) & !demand.is_small);
    step!(pipe, item, demand, is_alone = is_alone(bulk_claims));

    let is = |kind: Kind| pipe.fire() & item.entry.kind.eq(kind);
    let is_exempt = is_alone & window.is_distant;
    let books =
        Books { account, holding, replay_store: replay_store.exempting(is_exempt), is_silent };
    let is_at_hand = !custody.is_in_lobby | item.is_from_lobby;
    let is_live = item.is_allowed & holding.finished_turn.ne(item.turn) & is_at_hand;
    let inbox_has_room = any(inboxes.iter().enumerate().map(|(port, pool)| {
        let is_within_share = pool.exempting(is_exempt).is_within_share(account.reading);
        let may_take = is_within_share | rules::is_modest(account, demand);
        demand.port.bit(port) & demand.inbox_pages.le(pool.free) & may_take
    }));
    let may_read = inbox_has_room & window.admits_read(account.reading);
    let claim = rules::claim(books, item, demand, may_read);
    let if_standing = standing::piece(books, item, demand);
    let piece = item.is_standing.select(if_standing, rules::piece(books, item, demand));
    let retirement = rules::retirement(account, item, demand);
    let reply = acks::reply(debt, books, demand);
    let reminder =
        item.entry.is_roll_call.select(acks::roll_call(debt, books), acks::reminder(debt, books));
    let configured = Account { max_reads: item.entry.amount.resize(8), ..account };
    let reminded = Account { held: account.held + 1, ..account };
    let commanded = item.entry.is_reminder.select(reminded, configured);

    let is_trial = item.is_from_lobby & item.entry.hands_back;
    let claims = is(Kind::Claim) & is_live & !is_trial & claim.is_granted;
    let writes = is(Kind::Piece) & is_live & !custody.is_dropping;
    let is_reminder = pipe.fire() & item.entry.is_reminder;
    let configures = is(Kind::Command) & !is_reminder & item.is_allowed & !account.held.any();
    let reminds = is_reminder & reminder.asks;
    let kind = item.entry.kind;
    // In the order of `Kind`.
    let changed = kind.pack().choose(&[claim.account, piece.account, retirement, commanded]);
    let changes_account = claims | writes | is(Kind::Retirement) | configures | reminds;
    accounts.write(changes_account, item.entry.connection, changed);
    let held = kind.eq(Kind::Claim).select(claim.holding, piece.holding);
    holdings.write(claims | writes, item.entry.handle.slot, held);
    let moves_on = is_live & (is(Kind::Claim) | (is(Kind::Piece) & item.entry.finish));
    let custody_after = custody::after(custody, item, claim.is_granted);
    custodies.write(moves_on, item.entry.handle.slot, custody_after);
    let replies = writes & item.entry.is_reply & item.entry.finish & !item.is_standing;
    let acks = item.entry.is_reminder.select(reminder, reply);
    debts.write(replies | is_reminder, item.entry.connection, acks.debt);

    // Pages return a cycle late, which keeps their sums off the path that decides a claim.
    let refund = writes.select(piece.refund, demand.retired_pages);
    let refunds = Flow::new(writes | is(Kind::Retirement), refund).stage();
    replay_store
        .count(Flow::new(claims | reminds, item.entry.is_reminder.select(1, claim.pages)), refunds);
    for (port, (pool, &freed)) in inboxes.iter().zip(&inbox_freed).enumerate() {
        let reads = claims & item.entry.read & demand.port.bit(port);
        pool.count(Flow::new(reads, demand.inbox_pages), freed);
    }

    let granted = holding.has_failed.select(Verdict::Doomed, Verdict::Granted);
    // A SEND that will never end would keep a READ busy for ever.
    let denied = (holding.is_sending & holding.has_failed).select(Verdict::Refused, Verdict::Busy);
    let decided = Decided {
        checked: item,
        is_accepted: kind.eq(Kind::Command).select(configures, is_live & !custody.is_dropping),
        verdict: is_live.select(claim.is_granted.select(granted, denied), Verdict::Refused),
        status: piece.status,
        had_pages: holding.pages.any(),
        lacked_room: piece.lacked_room,
        is_dropped: is_live & custody.is_dropping,
        defers_ack: replies & !reply.asks,
        reminds,
        sets_reminder: (replies | is_reminder) & acks.sets_reminder,
    };
    let decided = pipe.flow(decided).stage();
    let wants_room = is(Kind::Claim) & is_live & !is_silent & account.reads.lt(account.max_reads);
    let usage = Usage {
        accounts: Flow::new(changes_account, (item.entry.connection, changed)).stage(),
        refusals: Flow::new(wants_room & !claim.is_granted, demand.port).stage(),
        is_answered: (is(Kind::Retirement) & !demand.brings_failure).delayed(),
    };
    let ready = accounts.ready() & holdings.ready() & debts.ready() & custodies.ready();
    let inboxes = inboxes.iter().map(|pool| pool.free).collect();
    (decided, usage, FreePages { replay_store: replay_store.free, inboxes }, ready)
}

/// Whether the connection that `claims` names has made all of the latest 255. One that is refused asks
/// again and again, so a connection that waits for room soon ends another's run.
#[named]
fn is_alone(claims: Flow<UInt>) -> Bool {
    let (claimant, run) = (reg(claims.payload.zeroed()), reg(0_u8));
    let is_same = claims.payload.eq(claimant);
    when(claims.valid, || {
        claimant.set(claims.payload);
        run.set(is_same.select(run.increment_if(!run.all()), 0));
    });
    is_same & run.all()
}
