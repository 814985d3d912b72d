//! Where a response waits if it may only have overtaken another.
//!
//! ```text
//! responses ─┬─► tracker ─┬─► used, or dropped
//!            └── berths ◄─┘   too early
//! ```
//!
//! The tracker is offered each waiting response again and again, until what came before it has
//! arrived or its time is up. The [deliverer](super::deliver) keeps the payloads. All QPs share the
//! berths, and a response that finds none counts as following a loss.

use hdl_gen::prelude::*;

use crate::receive::{Response, ResponseSig};

pub const BERTHS: usize = 16;
/// How long a response may wait: 1.7 µs. That covers a full frame which is 1 µs late, and then has to
/// queue behind another.
const WAIT_CYCLES: usize = 432;
const CLOCK_BITS: usize = 12;
/// Waiting responses take at most one in this many of the tracker's cycles.
const OFFER_INTERVAL: usize = 4;

pub type Berth = U<{ index_width(BERTHS) }>;

/// Where a response comes from.
#[derive(Bundle, Clone, Copy)]
pub struct Ticket {
    /// It has been waiting in `berth`. Otherwise it has just arrived.
    pub has_waited: bool,
    pub berth: Berth,
    pub is_overdue: bool,
}

/// What the tracker has done with a response.
#[derive(Bundle, Clone, Copy)]
pub struct Ruling {
    pub response: Response,
    pub ticket: Ticket,
    pub waits: bool,
}

#[derive(Interface)]
pub struct Siding {
    pub offers: Stream<(ResponseSig, TicketSig)>,
    /// The berth that a new response gets, in the cycle of the ruling that it waits.
    pub next_berth: UInt,
    /// Whether there will be a berth for a ruling that comes two cycles later.
    pub has_room: Bool,
}

/// Offers `responses` with latency 0, and between them those that wait, in the order of their
/// arrival. The skid register makes the choice between the two hold.
#[module]
pub fn siding(responses: Stream<ResponseSig>, rulings: Flow<RulingSig>) -> Siding {
    let clock = reg(uint(CLOCK_BITS, 0));
    clock.set(clock + 1);
    let berths = Ram::like((Response::zeros(), clock), BERTHS);
    // A bit for each berth. A response rests unless it is on its way through the tracker.
    let (taken, resting) = (reg(uint(BERTHS, 0)), reg(uint(BERTHS, 0)));
    let only = |holds: Bool, berth: UInt| holds.pack().widen(BERTHS) << berth;
    let (next_berth, visited) = (reg(Berth::ZERO), reg(Berth::ZERO));

    let RulingSig { response, ticket, waits } = rulings.payload;
    let enters = rulings.valid & waits & !ticket.has_waited;
    berths.write(enters, next_berth, (response, clock));
    next_berth.set_when(enters, next_berth + 1);
    // Three responses that are further on in the tracker can take a berth first.
    let is_crowded = any((0..4).map(|ahead| (taken >> (next_berth + ahead)).bit(0)));

    let pause = counter(OFFER_INTERVAL);
    let visits = Stream::new((resting >> visited).bit(0) & !pause.any(), visited);
    let is_offered = visits.fire();
    pause.set_when(is_offered | pause.any(), pause + 1);
    visited.set_when(is_offered | !(resting >> visited).bit(0), visited + 1);
    // With nothing to visit, it stays where the next response will wait.
    visited.set_when(!taken.any(), next_berth);

    let ruled = only(
        rulings.valid & (ticket.has_waited | waits),
        ticket.has_waited.select(ticket.berth, next_berth),
    );
    taken.set(waits.select(taken | ruled, taken & !ruled));
    resting.set((resting & !only(is_offered, visited)) | waits.select(ruled, 0));

    let found = visits.stage_with(|go, berth| (berths.read(go, berth), berth.sample(go)));
    let waiting = found.stage_with(|go, ((response, since), berth)| {
        let is_overdue = (clock - since).ge(WAIT_CYCLES);
        (response, TicketSig { has_waited: true.constant(), berth, is_overdue }).sample(go)
    });
    let (is_new, response) = (responses.valid, responses.payload);
    let offers = Stream::new(
        is_new | waiting.valid,
        is_new.select((response, Ticket::zeros()), waiting.payload),
    );
    responses.ready.set(offers.ready);
    waiting.ready.set(offers.ready & !is_new);
    Siding { offers: offers.skid(), next_berth, has_room: (!is_crowded).delayed() }
}
