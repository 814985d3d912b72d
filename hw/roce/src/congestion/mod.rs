//! DCQCN: answers congestion marks with CNPs, and paces the QPs that CNPs have slowed.
//!
//! ```text
//! notices ─ notifier ─┬─ CNPs to send
//!                     └─ CNPs received ─┐    ┌─ rate law ─ rounds ─┐
//!                                       └─ accounts ───── visits ──┘
//!                               limited ─┘  └─ released
//! paces ─ turnstile ─────────────┴─ at line rate ─┴─ turns
//! ```
//!
//! A QP at the line rate meets only the turnstile, which is then a plain queue. A limited QP has
//! an account of the bytes that it may send, and is visited once a tick, to top that up and to move
//! its rate.

mod accounts;
mod notifier;
mod rate_law;
mod rounds;
mod turnstile;

use dpu_abi::congestion::{CNP_INTERVAL, LIMITED_QPS, RATE_DECREASE, RATE_INCREASE};
use dpu_abi::counters::Counter;
use dpu_abi::registers::QpPathSig;
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use self::accounts::{Claims, accounts};
use self::notifier::notifier;
use self::rate_law::{Visit, rate_law};
use self::rounds::rounds;
use self::turnstile::turnstile;
pub use self::turnstile::{Limit, LimitSig};

/// A sign of congestion. It counts only if number and source are those of an opened QP.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notice {
    pub qp_number: U<24>,
    pub source_ip: u32,
    /// A CNP, or else a packet that arrived with a congestion mark.
    pub is_cnp: bool,
}

/// A QP has sent a frame, or wants a turn, or both.
///
/// Each side has at most one turn outstanding for a QP. A limited QP sends one frame for a turn.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    /// The QP's index.
    pub qp: u16,
    /// Without the FCS; 0 if it sent none.
    pub frame_bytes: u16,
    pub wants_turn: bool,
}

/// What congestion control gives the engine. QPs are named by their index, in 16 bits.
#[derive(Interface)]
pub struct Congestion {
    /// For each side, the QPs that may send a frame. Every turn that was wanted comes exactly once,
    /// even if its QP is opened again meanwhile.
    pub turns: [Stream<UInt>; 2],
    /// Tells which QPs are limited. The others may also send without a turn.
    pub limits: Flow<LimitSig>,
    /// The QPs that are to send a CNP.
    pub cnps: Stream<UInt>,
    /// Valid two cycles after a read.
    pub read_data: UInt,
}

/// Congestion control for the requester (side 0) and the responder (side 1), which share each QP's
/// rate. `now` is the time base.
///
/// Takes a notice and two paces in every cycle. The turn of a QP at the line rate has latency 4.
#[module]
pub fn congestion(
    sizes: &Sizes,
    opened: Flow<QpPathSig>,
    notices: Stream<NoticeSig>,
    paces: [Flow<PaceSig>; 2],
    now: UInt,
    csr: CsrBusSig,
) -> Congestion {
    let queue_pairs = sizes.queue_pairs as usize;
    let map = RegMap::new(csr);
    let (decrease, increase) = (map.rw(RATE_DECREASE), map.rw(RATE_INCREASE));
    let notified = notifier(queue_pairs, opened, notices, map.rw(CNP_INTERVAL), now);

    let limits = back_edge::<Flow<Limit>>();
    let releases = [back_edge::<Flow<u16>>(), back_edge::<Flow<u16>>()];
    let [requester, responder] =
        [0, 1].map(|side| turnstile(queue_pairs, paces[side], limits, releases[side]));

    let visits = back_edge::<Stream<Visit>>();
    let claims = Claims {
        opened: opened.map(|path| path.number.bits(..index_width(queue_pairs)).widen(16)),
        slowed: notified.slowed.filter(decrease.enable),
        paces: [requester.limited, responder.limited],
        visits: visits.stream(),
    };
    let settled = accounts(queue_pairs, claims, requester.has_room & responder.has_room);
    limits.set(settled.limits);
    releases.set(settled.releases);
    let (adjusted, was_cut) = rate_law(settled.reviews, decrease, increase);
    visits.set(rounds(queue_pairs, adjusted, settled.listed, now));

    map.ro(LIMITED_QPS, settled.listed.widen(32));
    map.count(Counter::EcnMarks.register(), notified.was_marked);
    map.count(Counter::TxCnps.register(), notified.cnps.fire());
    map.count(Counter::RateCuts.register(), was_cut);
    let turns = [requester.turns, responder.turns];
    Congestion { turns, limits, cnps: notified.cnps, read_data: map.finish() }
}
