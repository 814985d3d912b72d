//! What each limited QP may still send, and which of its turns wait for more.

use dpu_abi::congestion::LINE_RATE;
use hdl_gen::prelude::*;

use super::PaceSig;
use super::rate_law::{ReviewSig, VisitSig};
use super::turnstile::LimitSig;

/// Preamble, FCS and inter-frame gap, which a rate includes.
const FRAME_OVERHEAD: usize = 24;
const CREDIT_BITS: usize = 22;

#[derive(Bundle, Clone, Copy)]
struct Account {
    /// In quarters of a byte, signed. The QP gets turns while this is not negative.
    credit: U<CREDIT_BITS>,
    /// The bytes sent since the latest visit.
    sent: U<20>,
    /// A bit for each side whose turn waits.
    parked: U<2>,
    /// Whether a CNP has come since the latest visit.
    is_slowed: bool,
    is_limited: bool,
    /// Whether it has become limited since the latest visit.
    is_new: bool,
    /// Whether it is on the rounds. It stays there until the visit after its limit ends.
    is_listed: bool,
}

#[derive(Bundle, Clone, Copy)]
enum Cause {
    Opened,
    Slowed,
    Pace,
    Visit,
}

#[derive(Clone, Copy, Signal)]
struct Event {
    cause: Enum<Cause>,
    qp: UInt,
    frame_bytes: UInt,
    wants_turn: [Bool; 2],
    /// Counts only for its own cause.
    visit: VisitSig,
}

/// All that can change an account, most urgent first. Plain numbers are QPs' indices.
#[derive(Interface)]
pub struct Claims {
    pub opened: Flow<UInt>,
    /// QPs that have received a CNP.
    pub slowed: Flow<UInt>,
    pub paces: [Stream<PaceSig>; 2],
    pub visits: Stream<VisitSig>,
}

#[derive(Interface)]
pub struct Settled {
    pub limits: Flow<LimitSig>,
    /// For each side, the QPs whose turn has come.
    pub releases: [Flow<UInt>; 2],
    /// The QPs that join the rounds, or stay on them after a visit.
    pub reviews: Flow<ReviewSig>,
    /// How many QPs are on the rounds.
    pub listed: UInt,
}

/// Settles one claim a cycle, with latency 4. Paces and visits wait for `has_room`.
#[module]
pub fn accounts(queue_pairs: usize, claims: Claims, has_room: Bool) -> Settled {
    let table = Table::new(Account::zeros(), queue_pairs);
    let (mut pipe, event) = Pipeline::from_flow(next_event(claims, table.ready(), has_room));
    let account = pipe.read(table, event.qp);
    let wire_bytes = event.frame_bytes.widen(20) + FRAME_OVERHEAD;
    step!(pipe, event, spent = event.frame_bytes.any().select(wire_bytes, 0));

    let (visit, is_visit) = (event.visit, event.cause.eq(Cause::Visit));
    let earned = visit.state.rate.widen(CREDIT_BITS) << visit.ticks_log2;
    let change = is_visit.select(earned, uint(CREDIT_BITS, 0) - (spent.widen(CREDIT_BITS) << 2));
    let has_recovered = is_visit & visit.state.rate.ge(LINE_RATE) & !visit.state.owes_cut;
    meet!(pipe, account, event, spent, change, has_recovered);

    let (is_visit, is_cnp) = (event.cause.eq(Cause::Visit), event.cause.eq(Cause::Slowed));
    let limit_ends = event.cause.eq(Cause::Opened) | (has_recovered & !account.is_slowed);
    let is_limited = is_cnp | (account.is_limited & !limit_ends);
    // Credit that a QP has left unused is lost, so that a pause does not earn it a burst.
    let starts_afresh = !account.is_limited | (is_visit & !account.credit.top_bit());
    let credit = starts_afresh.select(0, account.credit) + change;
    let may_send = (is_visit | event.cause.eq(Cause::Pace)) & (!is_limited | !credit.top_bit());
    let wants_turn = [0, 1].map(|side| account.parked.bit(side) | event.wants_turn[side]);

    let joins = is_cnp & !account.is_listed;
    let leaves = is_visit & !is_limited;
    let is_reviewed = joins | (is_visit & is_limited);
    let is_slowed = is_cnp | (account.is_slowed & is_limited);
    let is_new = account.is_new | !account.is_limited;
    let next = AccountSig {
        credit,
        sent: is_reviewed.select(0, account.sent + spent),
        parked: may_send.select(0, wants_turn.pack()),
        is_slowed: is_slowed & !is_reviewed,
        is_limited,
        is_new: is_new & !is_reviewed,
        is_listed: joins | (account.is_listed & !leaves),
    };
    table.write(pipe.fire(), event.qp, next);

    let (joined, left) = ((pipe.fire() & joins).delayed(), (pipe.fire() & leaves).delayed());
    let listed = Occupancy::new(queue_pairs).track(joined, left).count;

    let visit = VisitSig { qp: event.qp, ..event.visit };
    let review = ReviewSig { visit, sent: account.sent, is_slowed, is_new };
    Settled {
        limits: pipe.flow(LimitSig { qp: event.qp, is_limited }).stage(),
        releases: wants_turn
            .map(|wants| pipe.flow(event.qp).stage().filter((wants & may_send).delayed())),
        reviews: pipe.flow(review).filter(is_reviewed).stage(),
        listed,
    }
}

#[named]
fn next_event(claims: Claims, is_ready: Bool, has_room: Bool) -> Flow<Event> {
    let visit = claims.visits.payload;
    let plain = |cause: Cause, qp: UInt| Event {
        cause: cause.constant(),
        qp,
        frame_bytes: u16::zeros(),
        wants_turn: [false.constant(); 2],
        visit,
    };
    let may_release = is_ready & has_room;
    let paced = |side: usize, paces: Stream<PaceSig>| {
        paces.skid().pass_when(may_release).map(|pace| Event {
            frame_bytes: pace.frame_bytes,
            wants_turn: [0, 1].map(|other| pace.wants_turn & (other == side).constant()),
            ..plain(Cause::Pace, pace.qp)
        })
    };
    // Only an opening can hold a CNP up, so just a flood of both finds no room.
    let slowed = claims.slowed.queue_or_drop(16, 1);

    let opened = claims.opened.stage();
    let [requester, responder] = claims.paces;
    let events = priority([
        Stream::new(opened.valid, plain(Cause::Opened, opened.payload)),
        slowed.map(|qp| plain(Cause::Slowed, qp)),
        paced(0, requester),
        paced(1, responder),
        claims.visits.pass_when(may_release).with(plain(Cause::Visit, visit.qp)),
    ]);
    events.into_flow()
}
