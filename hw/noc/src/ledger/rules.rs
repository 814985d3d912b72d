//! The rules by which pages are shared out, as logic without state.
//!
//! A connection may take more pages only while it is within its share of a [`Pool`]. Alone, that rule
//! could deadlock: room that is claimed and not used returns only when its request finishes, and
//! finishing takes a page. So a claim for the finish page alone is favoured twice. Every other
//! claim must leave a page free for it; and a connection at its share may overdraw by that one
//! page, again and again as long as some of its work retires in between. A live connection thus
//! always finishes its requests, and a dead one gets a single page more than its share.

use dpu_abi::raap::{MAX_CREDITS, Status};
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

use super::lookup::CheckedSig;
use super::pool::{Pool, count_width};

/// What a connection holds.
#[derive(Clone, Copy, Signal)]
pub struct Account {
    /// Pages of the replay store: its handles' holdings, and its work that has not retired.
    pub held: UInt,
    /// Inbox pages that its outstanding READs are for.
    pub reading: UInt,
    pub reads: UInt,
    pub max_reads: UInt,
    /// It took a finish page beyond its share, and nothing has retired since.
    pub is_overdrawn: Bool,
    /// A bit for each accelerator that has claimed for it since it last held nothing.
    pub ports: UInt,
    /// How many of its calls have finished. It wraps around.
    pub finished: UInt,
}

impl Account {
    pub fn empty(sizes: &Sizes, ports: usize) -> Self {
        Self {
            held: uint(count_width(sizes.replay_pages), 0),
            reading: uint(count_width(sizes.inbox_pages), 0),
            reads: uint(8, 0),
            max_reads: uint(8, 0),
            is_overdrawn: false.constant(),
            ports: uint(ports, 0),
            finished: uint(index_width(MAX_CREDITS) + 1, 0),
        }
    }
}

/// What a handle holds.
#[derive(Clone, Copy, Signal)]
pub struct Holding {
    /// Pages that it has claimed and not spent.
    pub pages: UInt,
    /// One of `pages` is kept for the final WRITE.
    pub can_finish: Bool,
    /// The first failure.
    pub status: Enum<Status>,
    /// Whether `status` is one, which saves decoding it.
    pub has_failed: Bool,
    /// The turn of the slot's latest finished request.
    pub finished_turn: Bool,
    /// The engine has the start of a SEND, and not its end.
    pub is_sending: Bool,
    /// A standing handle's WRITE or SEND has failed, and more of it is to come.
    pub is_dropping: Bool,
}

impl Holding {
    pub fn empty(sizes: &Sizes) -> Self {
        let (no, pages) = (false.constant(), uint(count_width(sizes.replay_pages), 0));
        Self {
            pages,
            can_finish: no,
            status: Status::Ok.constant(),
            has_failed: no,
            finished_turn: no,
            is_sending: no,
            is_dropping: no,
        }
    }
}

/// The state that an entry meets.
#[derive(Clone, Copy, Signal)]
pub struct Books {
    pub account: Account,
    pub holding: Holding,
    pub replay_store: Pool,
    /// The connection's client has let a time-out pass, and not answered since.
    pub is_silent: Bool,
}

/// The sums that need no state, made a cycle before the rules use them.
#[derive(Clone, Copy, Signal)]
pub struct Demand {
    /// A claim's room, without and with the finish page.
    room: [UInt; 2],
    /// The same, and the page of its READ.
    room_and_read: [UInt; 2],
    wants_room: Bool,
    /// A claim is for one page of input and one of room, at most.
    pub is_small: Bool,
    /// A piece's pages.
    pub piece_pages: UInt,
    /// The most that its connection holds while it is quiet: the piece's pages, and two more.
    pub quiet_pages: UInt,
    /// A piece brings a failure of its own.
    pub brings_failure: Bool,
    /// What a READ takes of an inbox.
    pub inbox_pages: UInt,
    /// What retired work gives back.
    pub retired_pages: UInt,
    /// A bit for each accelerator: whether the handle is its own.
    pub port: UInt,
}

impl Demand {
    pub fn of(sizes: &Sizes, ports: usize, item: CheckedSig) -> Self {
        let (entry, width) = (item.entry, count_width(sizes.replay_pages));
        let room = [entry.amount.resize(width), entry.amount.resize(width) + 1];
        let piece_pages = item.pages.resize(width);
        Self {
            room,
            room_and_read: room.map(|pages| pages.increment_if(entry.read)),
            wants_room: entry.amount.any(),
            is_small: !(entry.amount | item.pages).bits(1..).any(),
            piece_pages,
            quiet_pages: piece_pages + 2,
            brings_failure: entry.status.ne(Status::Ok),
            inbox_pages: entry.read.select(item.pages.resize(count_width(sizes.inbox_pages)), 0),
            retired_pages: entry.read.select(1, piece_pages),
            port: port_bits(item.owner, ports),
        }
    }
}

/// A bit for each of `ports` accelerators: whether it is `port`.
pub fn port_bits(port: UInt, ports: usize) -> UInt {
    concat((0..ports).map(|it| port.eq(it).pack()))
}

/// Whether a claim may use the reserves, so that a small request need not wait for large ones or
/// for dead clients. A connection gets three pages that way, too few to keep others waiting.
pub fn is_modest(account: Account, demand: Demand) -> Bool {
    demand.is_small & !account.held.any()
}

/// Whether a claim is granted, and the state if it is.
#[derive(Clone, Copy, Signal)]
pub struct ClaimRuling {
    pub is_granted: Bool,
    /// What it takes from the replay store.
    pub pages: UInt,
    pub account: Account,
    pub holding: Holding,
}

/// A failed request gets no room, but still makes its READ and pays for its finish page. A silent
/// connection gets only finish pages.
#[named]
pub fn claim(books: Books, item: CheckedSig, demand: Demand, inbox_has_room: Bool) -> ClaimRuling {
    let (Books { account, holding, replay_store, is_silent }, entry) = (books, item.entry);
    let free_pages = replay_store.free;
    let pays = entry.finish & !holding.can_finish;
    let pick = |[without, with]: [UInt; 2]| pays.select(with, without);
    // The sum of `pays` and `read`.
    let bare = concat([(pays ^ entry.read).pack(), (pays & entry.read).pack()]);
    let pages =
        holding.has_failed.select(bare.widen(free_pages.width()), pick(demand.room_and_read));
    let gain = holding.has_failed.select(pays.pack().widen(pages.width()), pick(demand.room));

    let is_within_share = replay_store.is_within_share(account.held);
    let may_read = account.reads.lt(account.max_reads) & inbox_has_room & !holding.is_sending;
    let is_entitled = (is_within_share | is_modest(account, demand)) & !is_silent;
    let may_take = is_entitled & pages.lt(free_pages) & (may_read | !entry.read);
    let may_finish = free_pages.any() & (is_within_share | !account.is_overdrawn);
    let only_finishes = !entry.read & (holding.has_failed | !demand.wants_room);
    ClaimRuling {
        is_granted: only_finishes.select(may_finish | !pays, may_take),
        pages,
        account: Account {
            held: account.held + pages,
            reading: account.reading + demand.inbox_pages,
            reads: account.reads.increment_if(entry.read),
            is_overdrawn: account.is_overdrawn | (pays & !is_within_share),
            ports: account.held.any().select(account.ports, 0) | demand.port,
            ..account
        },
        holding: Holding {
            pages: holding.pages + gain,
            can_finish: holding.can_finish | entry.finish,
            ..holding
        },
    }
}

/// The state after a piece.
#[derive(Clone, Copy, Signal)]
pub struct PieceRuling {
    pub status: Enum<Status>,
    pub lacked_room: Bool,
    /// What returns to the replay store.
    pub refund: UInt,
    pub account: Account,
    pub holding: Holding,
}

/// A call's piece spends its handle's room. The first failure returns all of that but a page, with which
/// to tell the client; and the final piece returns all that it does not use.
#[named]
pub fn piece(books: Books, item: CheckedSig, demand: Demand) -> PieceRuling {
    let (Books { account, holding, .. }, entry) = (books, item.entry);
    let (spent, has_pages) = (demand.piece_pages, holding.pages.any());
    let spares_one = holding.can_finish & !entry.finish;
    // One comparison for `spent + spares_one <= pages`.
    let fits = concat([spares_one.pack(), spent]).le(concat([uint(1, 0), holding.pages]));
    let had_failed = holding.has_failed | demand.brings_failure;
    let has_failed = had_failed | !fits;
    let own_status = fits.select(Status::Ok, Status::AcceleratorFault);
    let new_status = demand.brings_failure.select(entry.status, own_status);
    let status = holding.has_failed.select(holding.status, new_status);

    let (left, last_page) = (holding.pages - spent, has_pages.pack().widen(spent.width()));
    let all_but_one = has_pages.select(holding.pages - 1, 0);
    let held_by_others = account.held - holding.pages;
    let held_if_sent = entry.finish.select(held_by_others + spent, account.held);
    let held = has_failed.select(held_by_others + last_page, held_if_sent);
    let going_on = Holding {
        pages: has_failed.select(last_page, left),
        can_finish: has_failed.select(has_pages, holding.can_finish),
        status,
        has_failed,
        ..holding
    };
    let finished = Holding { finished_turn: item.turn, ..holding.zeroed() };
    PieceRuling {
        status,
        lacked_room: had_failed.select(entry.finish & !has_pages, !fits),
        refund: has_failed.select(all_but_one, entry.finish.select(left, 0)),
        account: Account { held, finished: account.finished.increment_if(entry.finish), ..account },
        holding: entry.finish.select(finished, going_on),
    }
}

/// The account once a READ or a WRITE has retired.
pub fn retirement(account: Account, item: CheckedSig, demand: Demand) -> Account {
    Account {
        held: account.held - demand.retired_pages,
        reading: account.reading - demand.inbox_pages,
        reads: account.reads.decrement_if(item.entry.read),
        is_overdrawn: false.constant(),
        ..account
    }
}
