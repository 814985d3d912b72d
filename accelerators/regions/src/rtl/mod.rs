//! The hardware of `regions`.
//!
//! ```text
//! requests ─► intake ─► copier ─┐             ┌─► remote ⇄ HVerb ──┐
//!               │               ├─► admission ┼─► local ⇄ memories ┼─► outcomes, for each user
//! other users' verbs ───────────┘       │     └─ refusals ─────────┘
//!               └─► paths ──────────────┴─► endings ─► HVerb
//! ```
//!
//! A verb has a label of its own from its start to its end, and every queue that it may have to wait
//! in has room for all labels. So admission never stalls, and no verb waits for another's owner.

mod admission;
mod copier;
mod endings;
mod intake;
mod local;
mod messages;
mod paths;
mod registers;
mod remote;
mod store;
mod users;

use dpu_abi::hverb::{ClaimSig, HverbIn, HverbOut};
use dpu_abi::regions::{Demand, Outcome, RegionReplies};
use dpu_abi::sizes::Sizes;
use dpu_regions_host::abi::Capacity;
use hdl_gen::packet::{self, Beat, BeatSig};
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

use self::admission::AdmissionIn;
use self::messages::{Order, Pull};
use self::registers::Report;
use self::users::User;

/// Serves its calls and the verbs of its users: up to one verb in eight cycles on hosts, and a beat a
/// cycle each way.
#[module]
pub fn address_space(
    sizes: &Sizes,
    capacity: &Capacity,
    hverb: HverbIn,
    csr: CsrBusSig,
) -> (HverbOut, UInt) {
    let HverbIn { requests, verdicts, segments, written, memory, region_users, now, .. } =
        hverb.ignorable();
    let report = back_edge::<Report>();
    let (commands, read_data) = registers::regions_registers(capacity, csr, report, now);

    // The copier is the first user.
    let intake = intake::regions_intake(sizes, requests, commands.seats);
    let (outcomes, demands) = (back_edge::<Stream<Beat<Outcome>>>(), back_edge::<Stream<Demand>>());
    let replies = RegionReplies { outcomes: outcomes.stream(), demands: demands.stream() };
    let copier = copier::copier(sizes, intake.jobs, replies);
    let is_blocked =
        any(region_users.iter().map(|it| it.requests.is_blocked).chain([copier.is_blocked]));
    let own = User { labels: copier::CHUNKS, orders: copier.orders, payloads: copier.payloads };
    let users = Vec::from_iter([own].into_iter().chain(region_users.into_iter().map(User::of)));
    let labels = users::all_labels(&users);

    let all_outcomes = back_edge::<Stream<Beat<Outcome>>>();
    let pulls = back_edge::<Stream<Pull>>();
    let passing = all_outcomes.stream().tap();
    let ended = passing.filter(passing.payload.last & passing.payload.head.ends_verb);
    let mut users = users::region_users(users, all_outcomes.stream(), pulls.stream());
    let own = users.replies.remove(0);
    outcomes.set(own.outcomes);
    demands.set(own.demands);

    let paths = paths::region_paths(capacity, intake.bindings, commands.expected, commands.paths);
    let unlabelled = round_robin([intake.waits, commands.retirements.map(Order::retirement)]);
    let heard = AdmissionIn {
        orders: round_robin([users.orders, unlabelled.map(Order::without_operands)]),
        seats: commands.seats,
        entries: commands.entries,
        paths: paths.bound,
        ended: ended.map(|beat| beat.head.label),
    };
    let admitted = admission::admission(sizes, capacity, labels, heard);

    // Verdicts come in the order of their claims, so a queue remembers who asked.
    let askers = back_edge::<Stream<bool>>();
    let answered = askers.stream().queue(64).join(verdicts).cut();
    let (is_for_ending, verdict) = answered.payload;
    let (for_endings, for_verbs) = answered.with(verdict).split(is_for_ending);

    let remote = remote::remote_verbs(sizes, labels, admitted.remote, for_verbs, segments, written);
    let is_local = users.payloads.payload.head.is_local;
    let (local_payloads, remote_payloads) = users.payloads.split(is_local);
    let local = local::local_verbs(
        capacity,
        labels,
        admitted.local,
        local_payloads,
        commands.clearings,
        memory,
    );
    pulls.set(round_robin([remote.pulls, local.pulls]).skid());
    let refusals = admitted.settled.map(|outcome| BeatSig::only(outcome, uint(0, 0)));
    all_outcomes.set(packet::merge([remote.outcomes, local.outcomes, refusals]).skid());

    let all_endings = vec![intake.endings, copier.endings, paths.endings, admitted.endings];
    let (last_claims, last_writes) = endings::final_writes(sizes, all_endings, for_endings);
    let signed = |claims: Stream<ClaimSig>, ends: bool| claims.map(|it| (it, ends.constant()));
    let (claims, asked) =
        round_robin([signed(remote.claims, false), signed(last_claims, true)]).skid().fork();
    askers.set(asked.map(|(_, ends)| ends));
    let writes = packet::merge([remote_payloads.map_head(remote::write_of), last_writes]).skid();

    report.set(registers::ReportSig {
        retired: admitted.retired,
        path: paths.answer,
        is_expecting: paths.is_expecting,
        has_cleared: local.has_cleared,
        waiting: paths.handles.widen(16) + admitted.waiters.widen(16),
        events: admitted.events,
        is_ready: admitted.is_ready & intake.is_ready,
    });
    let mut verbs = HverbOut::new(claims.map(|(claim, _)| claim), writes);
    (verbs.memory, verbs.region_users) = (local.memory, users.replies);
    (verbs.with_atomics(remote.atomics).blocked_when(is_blocked.delayed()), read_data)
}
