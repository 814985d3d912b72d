//! Takes room back from silent clients, when clients that answer need it.
//!
//! The engine waits over a second for a silent client, since a switch may only have paused its
//! port. Meanwhile the client keeps its pages, and perhaps a core that serves one request at a time.
//! So the warden visits every connection, round after round, and asks of each resource:
//!
//! 1. Is it *short*? A buffer is, if silent connections hold most of it and another is refused. An
//!    accelerator is, if it has been blocked for a whole round.
//! 2. Is it *contested*: short, while a client that answers waits? A client with nothing in flight
//!    could be dead too, so it gets a *roll call*: an empty WRITE that asks for an ACK.
//!
//! The silent holders of a contested resource are urged, which makes the engine probe them without
//! back-off. Of those that miss all these probes, the longest silent is given up, and then the next,
//! until the resource is no longer short. When the whole link is down, nobody answers, and so nobody
//! is given up.

use dpu_abi::engine::{Liveness, LivenessSig};
use dpu_abi::hverb::RequestKind;
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

use super::pool::tolerable_loss;
use super::rules::{Account, port_bits};
use crate::gate_messages::AdmittedSig;

/// The least visits in a round: longer than the gaps in the work of a busy accelerator.
const SHORTEST_ROUND: usize = 1024;
/// An answer shows for this many cycles that the link is up: 0.5 ms, which is less than it takes
/// to give a client up.
const CYCLES_HEARD: usize = 127 * SHORTEST_ROUND;
/// But for at least this many rounds, so that the next roll call can be answered. Giving a client
/// up takes a round for each probe.
const FEWEST_ROUNDS_HEARD: usize = 4;

/// What the ledger tells the warden.
#[derive(Clone, Copy, Signal)]
pub struct Usage {
    /// Each account as it changes, with its connection.
    pub accounts: Flow<(UInt, Account)>,
    /// A bit for the accelerator of each claim that found no room, unless its connection is silent.
    pub refusals: Flow<UInt>,
    /// Some client has answered a READ or acknowledged a WRITE.
    pub is_answered: Bool,
}

#[derive(Interface)]
pub struct WardenIn {
    pub admitted: Flow<AdmittedSig>,
    pub usage: Usage,
    pub liveness: Flow<(UInt, LivenessSig)>,
    pub blocked: Vec<Bool>,
}

/// Both name connections. One that finds its queue full is named again in a later round.
#[derive(Interface)]
pub struct Warden {
    pub roll_calls: Stream<UInt>,
    pub urges: Stream<UInt>,
}

/// A bit for each resource.
#[derive(Clone, Copy, Signal)]
struct Resources {
    replay_store: Bool,
    /// For each accelerator: its inbox, and itself.
    inboxes: UInt,
    cores: UInt,
}

impl Resources {
    fn common(self, other: Self) -> Self {
        self.with_bits(self.pack() & other.pack())
    }

    fn any(self) -> Bool {
        self.pack().any()
    }
}

/// A connection, as the warden finds it.
#[derive(Clone, Copy, Signal)]
struct Visit {
    connection: UInt,
    liveness: LivenessSig,
    /// If it is silent, what it holds, and how many pages of the replay store and of inboxes that is.
    holds: Resources,
    held: UInt,
    reading: UInt,
    /// If it is not, what its calls may be waiting for.
    awaits: Resources,
}

/// A round takes a cycle for each connection. Its findings count in the next.
///
/// Each of `kin` has a bit for each of some accelerators that hold one another, as a chain holds its
/// steps. Whoever calls one of them may be waiting for any.
#[module]
pub fn warden(sizes: &Sizes, inboxes: &[u32], kin: &[u32], heard: WardenIn) -> Warden {
    let (visits, ends_round) = visits(sizes, inboxes.len(), kin, &heard);
    let visit = visits.payload;
    let short = shortages(sizes, inboxes, &heard, visits, ends_round);

    let awaited = visit.awaits.common(short);
    let roll_calls = visits.filter(awaited.any() & !visit.liveness.awaits_answer);
    let is_link_up = is_link_up(sizes, heard.usage.is_answered, ends_round);
    let wanted = awaited.with_bits(in_latest_round(visits.map(|_| awaited.pack()), ends_round));
    let contested = is_link_up.select(wanted.common(short), short.zeroed());

    let holders = visits.filter(visit.holds.common(contested).any()).stage();
    let hurried = holders.filter(holders.payload.liveness.may_hurry).map(|it| it.connection);
    let overdue = holders.filter(holders.payload.liveness.is_overdue);
    let given_up = longest_silent(overdue, ends_round.delayed_by(2), short);
    let [roll_calls, given_up, hurried] = [roll_calls.map(|it| it.connection), given_up, hurried]
        .map(|it| it.stage().queue_or_drop(16, 2));
    Warden { roll_calls, urges: priority([given_up, hurried]) }
}

fn round_length(sizes: &Sizes) -> usize {
    (sizes.queue_pairs as usize).max(SHORTEST_ROUND)
}

/// The calls that a connection has made.
#[derive(Clone, Copy, Signal)]
struct Calls {
    /// It wraps around, as the account's `finished` does.
    admitted: UInt,
    /// A bit for each accelerator that it has called since it last had no call.
    ports: UInt,
}

/// Visits the connections, and tells when a round has ended. A call that is admitted uses the same
/// tables, and puts the next visit off by a cycle. Latency 3.
#[named]
fn visits(sizes: &Sizes, ports: usize, kin: &[u32], heard: &WardenIn) -> (Flow<Visit>, Bool) {
    let (connections, empty) = (sizes.queue_pairs as usize, Account::empty(sizes, ports));
    let kept = |it: Account| (it.held, it.reading, it.ports, it.finished);
    let accounts = Table::new(kept(empty), connections);
    let (changed, reported) = (heard.usage.accounts, heard.liveness);
    accounts.write(changed.valid, changed.payload.0, kept(changed.payload.1));
    let liveness = Table::new(Liveness::zeros(), connections);
    liveness.write(reported.valid, reported.payload.0, reported.payload.1);
    let calls = Table::new(Calls { admitted: empty.finished, ports: empty.ports }, connections);

    let admitted = heard.admitted.filter(heard.admitted.payload.kind.eq(RequestKind::Call));
    let admitted = admitted.map(|it| (it.connection, port_bits(it.port, ports))).stage();
    let (is_call, (caller, port)) = (admitted.valid, admitted.payload);
    let place = wrapping_count(round_length(sizes), !is_call);
    let exists = !place.bits(index_width(connections)..).any();
    let connection = is_call.select(caller, place.widen(16));

    let (mut pipe, ()) = Pipeline::from_flow(Flow::new(calls.ready(), ()));
    let (account, liveness) = (pipe.read(accounts, connection), pipe.read(liveness, connection));
    let made = pipe.read(calls, connection);
    meet!(pipe, account, liveness, made, connection, is_call, port, exists, is_last = place.all());

    let (held, reading, used_ports, finished) = account;
    let has_calls = made.admitted.ne(finished);
    let called_ports = has_calls.select(made.ports, 0);
    let more = Calls { admitted: made.admitted + 1, ports: called_ports | port };
    calls.write(pipe.fire() & is_call, connection, more);

    let is_silent = liveness.timeouts.any();
    let waits = liveness.is_ready & !is_silent & has_calls;
    let (used_ports, called_ports) = (is_silent.select(used_ports, 0), waits.select(made.ports, 0));
    let inboxes = reading.any().select(used_ports, 0);
    let holds = Resources { replay_store: is_silent, inboxes, cores: used_ports };
    let cores = kin
        .iter()
        .map(|&group| uint(ports, group.into()))
        .fold(called_ports, |all, group| all | (called_ports & group).any().select(group, 0));
    let awaits = Resources { replay_store: waits, inboxes: called_ports, cores };
    let visit = Visit { connection, liveness, holds, held, reading, awaits };
    let visits = pipe.flow(visit).filter(!is_call & exists).stage();
    (visits, (pipe.fire() & !is_call & is_last).delayed_by(2))
}

/// The resources that were short in the latest round.
#[named]
fn shortages(
    sizes: &Sizes,
    inboxes: &[u32],
    heard: &WardenIn,
    visits: Flow<Visit>,
    ends_round: Bool,
) -> Resources {
    let visit = visits.payload;
    let is_crowded = |is_holder: Bool, pages: UInt, capacity: u32| {
        let (sum, is_crowded) = (reg(pages.zeroed().widen(pages.width() + 1)), reg(false));
        let share = (visits.valid & is_holder).select(pages, 0).widen(sum.width());
        sum.set(ends_round.select(0, sum) + share);
        is_crowded.set_when(ends_round, sum.gt(tolerable_loss(capacity)));
        is_crowded
    };
    let is_store_crowded = is_crowded(visit.holds.replay_store, visit.held, sizes.replay_pages);
    let crowded_inboxes = concat(inboxes.iter().enumerate().map(|(port, &pages)| {
        is_crowded(visit.holds.inboxes.bit(port), visit.reading, pages).pack()
    }));
    let refused = in_latest_round(heard.usage.refusals, ends_round);
    let moving = concat(heard.blocked.iter().map(|is_blocked| (!*is_blocked).delayed().pack()));
    Resources {
        replay_store: is_store_crowded & refused.any(),
        inboxes: crowded_inboxes & refused,
        cores: !in_latest_round(Flow::new(true.constant(), moving), ends_round),
    }
}

/// The bits that any of `events` has had, in this round or the one before.
#[named]
fn in_latest_round(events: Flow<UInt>, ends_round: Bool) -> UInt {
    let (present, previous) = (reg(events.payload.zeroed()), reg(events.payload.zeroed()));
    present.set(ends_round.select(0, present) | events.valid.select(events.payload, 0));
    previous.set_when(ends_round, present);
    present | previous
}

/// Whether some client has answered lately. Without that, a client that could not be given a roll
/// call would pass for one that answers.
#[named]
fn is_link_up(sizes: &Sizes, answers: Bool, ends_round: Bool) -> Bool {
    let rounds = (CYCLES_HEARD / round_length(sizes)).max(FEWEST_ROUNDS_HEARD);
    let rounds_left = counter(rounds + 1);
    rounds_left.set_when(ends_round & rounds_left.any(), rounds_left - 1);
    rounds_left.set_when(answers, rounds);
    rounds_left.any().delayed()
}

/// Names the one of a round's `candidates` that has had the most time-outs, if what it holds is
/// still `short`. The round after that names nobody, since its sums may count the former.
#[named]
fn longest_silent(candidates: Flow<Visit>, ends_round: Bool, short: Resources) -> Flow<UInt> {
    let Visit { connection, liveness, holds, .. } = candidates.payload;
    let (most, rests) = (reg(liveness.timeouts.zeroed()), reg(false));
    let leads = candidates.valid & liveness.timeouts.gt(most);
    let (connection, holds) = (connection, holds).sample(leads);
    most.set_when(leads, liveness.timeouts);
    most.set_when(ends_round, 0);
    let is_due = ends_round & most.any() & holds.common(short).any() & !rests;
    rests.set_when(ends_round, is_due);
    Flow::new(is_due, connection)
}

#[cfg(test)]
mod tests {
    use hdl_testbench::{Bench, Result};

    use super::*;
    use crate::gate_messages::Admitted;

    /// A silent connection holds a core, and another waits for it whose roll calls find no page.
    #[test]
    fn a_large_node_stops_urging_as_soon_after_the_link_dies_as_the_default_one() -> Result {
        const CYCLES_PER_MS: u64 = 250_000;
        let sizes = Sizes { queue_pairs: 4096, ..Sizes::DEFAULT };
        let (mut bench, (calls, reports, answers, urges)) = Bench::new(|io| {
            let (calls, kinds) = io.flow_source::<RequestKind>("kinds");
            let admitted = kinds.map(|kind| AdmittedSig { kind, ..Admitted::zeros() });
            let (reports, reported) = io.flow_source::<Liveness>("liveness");
            // The silent one is connection 1, and the other 0.
            let liveness = reported.map(|it| (it.timeouts.widen(16), it));
            let (answers, is_answered) = io.input::<bool>("is_answered");
            let holder = Account { ports: uint(1, 1), ..Account::empty(&sizes, 1) };
            let accounts = Flow::new(is_answered, (uint(16, 1), holder));
            let refusals = Flow::new(false.constant(), uint(1, 0));
            let usage = Usage { accounts, refusals, is_answered };
            let heard = WardenIn { admitted, usage, liveness, blocked: vec![true.constant()] };
            let Warden { roll_calls, urges } = warden(&sizes, &[sizes.inbox_pages], &[], heard);
            io.output::<bool>("calls_roll", roll_calls.into_flow().valid);
            (calls, reports, answers, io.output::<bool>("urges", urges.into_flow().valid))
        })?;
        let round = round_length(&sizes) as u64;
        bench.run(2 * round)?;
        bench.send(calls, RequestKind::Call);
        let liveness = |is_silent: bool| Liveness {
            is_ready: true,
            awaits_answer: is_silent,
            timeouts: U::new(is_silent.into()),
            may_hurry: is_silent,
            is_overdue: false,
            window: Default::default(),
        };
        bench.send_all(reports, [true, false].map(liveness));
        bench.set(answers, true);
        bench.run_until(8 * round, |bench| bench.get(urges))?;

        bench.set(answers, false);
        bench.run(CYCLES_PER_MS * 6 / 10)?;
        assert!(bench.run_until(4 * round, |bench| bench.get(urges)).is_err());
        Ok(())
    }
}
