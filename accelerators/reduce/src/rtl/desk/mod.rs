//! Gathers each group's requests into a job, and ends them all together.
//!
//! ```text
//! arrivals ─┐
//!    ended ─┼─► seats ─► groups, roster ─► rules ─┬─► jobs
//! commands ─┤                                     ├─► refusals ──┬─► endings
//!    watch ─┘                                     └─► dismissal ─┘
//! ```

mod dismissal;
mod rules;
mod watch;

use dpu_abi::hverb::{Handle, HandleSig, Write, WriteSig};
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use dpu_abi::time::WaitingSig;
use dpu_reduce_host::abi::{
    Capacity, Format, GroupCommandSig, MAX_MEMBERS, Operator, Seat, SeatSig,
};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use crate::rtl::health::{StandingSig, standing_of};
use crate::rtl::intake::ArrivalSig;
use crate::rtl::messages::{EndedSig, Group, JobSig, MemberSig, Rank, seat_of};
use rules::{Event, EventSig, Gathering, Kind};

/// What [`reduce_desk`] listens to.
#[derive(Interface)]
pub struct DeskIn {
    pub arrivals: Stream<ArrivalSig>,
    pub ended: Flow<EndedSig>,
    /// Each names a group that exists.
    pub commands: Stream<GroupCommandSig>,
    pub seats: Flow<SeatSig>,
    pub now: UInt,
    /// Whether every table of the reducer has been swept.
    pub is_ready: Bool,
}

/// What [`reduce_desk`] drives.
#[derive(Interface)]
pub struct Desk {
    /// A job's members come no later than it does.
    pub members: Flow<MemberSig>,
    pub jobs: Flow<JobSig>,
    pub endings: Packets<WriteSig>,
    /// The commands that have been carried out.
    pub changes: Flow<GroupCommandSig>,
    pub report: Report,
    pub is_swept: Bool,
}

/// What the registers show of the desk.
#[derive(Clone, Copy, Signal)]
pub struct Report {
    /// One for each command: whether it was refused.
    pub answers: Flow<Bool>,
    /// One for each collective: whether it failed.
    pub outcomes: Flow<Bool>,
    pub waiting: WaitingSig,
}

/// A rank's line in the roster.
#[derive(Bundle, Clone, Copy)]
struct Line {
    is_present: bool,
    handle: Handle,
}

/// Takes an event in six cycles, and four more for each member when a collective ends.
///
/// Events keep their order from the seats on, so a request that has found its seat in a group is
/// judged before that group can be formed anew for another tenant.
#[module]
pub fn reduce_desk(
    sizes: &Sizes,
    capacity: &Capacity,
    heard: DeskIn,
    standings: Vec<StandingSig>,
) -> Desk {
    let groups = capacity.groups as usize;
    let seats = Table::new(Seat::zeros(), sizes.queue_pairs as usize);
    let gatherings = Table::new(Gathering::zeros(), groups);
    let roster = Table::new(Line::zeros(), groups * MAX_MEMBERS);
    seats.write(heard.seats.valid, heard.seats.payload.connection, heard.seats.payload);
    let now = heard.now.sample(true.constant());

    let visits = back_edge::<Stream<Group>>();
    let blank =
        |kind: Kind, group: UInt| EventSig { kind: kind.constant(), group, ..Event::zeros() };
    let events = round_robin([
        heard.arrivals.map(|arrival| EventSig { arrival, ..blank(Kind::Arrival, Group::zeros()) }),
        heard
            .ended
            .queue(groups)
            .map(|it| EventSig { length: it.length, ..blank(Kind::End, it.group) }),
        heard.commands.map(|command| EventSig {
            command,
            ..blank(Kind::Command, command.group.resize(Group::WIDTH))
        }),
        visits.stream().map(|group| blank(Kind::Visit, group)),
    ]);
    let seated = events
        .pass_when(heard.is_ready)
        .look_up(|go, event| seats.read(go, event.arrival.connection));
    let seated = seated.map(|(event, seat)| {
        let group =
            event.kind.eq(Kind::Arrival).select(seat.group.resize(Group::WIDTH), event.group);
        (EventSig { group, ..event }, seat)
    });

    let judged = seated.look_up(|go, (event, seat)| {
        let gathering = gatherings.read(go, event.group);
        let line = roster.read(go, seat_of(event.group, seat.rank));
        let standing = standing_of(&standings, event.group).sample(go);
        let deadline = (now + event.arrival.header.deadline).sample(go);
        let is_read = go.delayed_by(latency(go, gathering));
        let facts = rules::facts(event, seat, gathering, now, deadline).sample(is_read);
        let ruling =
            rules::ruling(event, gathering, standing, facts, seat.is_member, line.is_present);
        (gathering, facts, ruling.sample(is_read.delayed()))
    });
    let ((event, seat), (gathering, facts, ruling)) = judged.payload;
    let (group, handle, done) = (event.group, event.arrival.handle, judged.tap());
    let next = rules::next(event, gathering, facts, ruling);
    gatherings.write(done.valid, group, next);

    let (refusals, dismissals) = judged.fork();
    let refusal = ending(handle, ruling.status, u32::zeros());
    let refusals = refusals.filter(ruling.refuses).with(refusal);
    let dismissals = dismissals.filter(ruling.dismisses).with(());
    let (farewells, cleared) =
        dismissal::dismiss(dismissals, event, gathering, ruling.status, roster);
    let joins = done.valid & ruling.admits;
    let rank = cleared.valid.select(cleared.payload, seat.rank);
    let line = LineSig { is_present: !cleared.valid, handle };
    roster.write(joins | cleared.valid, seat_of(group, rank), line);

    let (due, waiting) = watch::watch(groups, done.map(|_| (event, gathering, ruling)));
    visits.set(due);

    let terms = event.arrival.header.terms;
    let job = JobSig {
        group,
        operation: terms.operation,
        operator: terms.operator,
        format: terms.format,
        sums_floats: terms.format.is_any(&Format::FLOATS)
            & terms.operator.is_any(&[Operator::Sum, Operator::Average]),
        root: terms.root.resize(Rank::WIDTH),
        last_rank: gathering.last_rank,
    };
    let member = MemberSig { group, rank: seat.rank, handle, length: terms.length };
    let answers = Flow::new(done.valid & event.kind.eq(Kind::Command), ruling.is_refused_command);
    Desk {
        members: Flow::new(joins, member).stage(),
        jobs: Flow::new(done.valid & ruling.starts, job).stage(),
        endings: priority([refusals, farewells]).skid().map(|it| BeatSig::only(it, uint(0, 0))),
        changes: Flow::new(answers.valid & !answers.payload, event.command),
        report: Report {
            answers: answers.stage(),
            outcomes: Flow::new(done.valid & ruling.dismisses, ruling.status.ne(Status::Ok))
                .stage(),
            waiting,
        },
        is_swept: seats.ready() & gatherings.ready() & roster.ready(),
    }
}

/// The final WRITE of a request whose result has `length` bytes.
fn ending(handle: HandleSig, status: Enum<Status>, length: UInt) -> WriteSig {
    WriteSig { handle, status, offset: length, finish: true.constant(), ..Write::zeros() }
}
