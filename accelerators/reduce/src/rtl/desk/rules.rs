//! What an event means for its group, as logic without state.

use dpu_abi::raap::Status;
use dpu_reduce_host::abi::{Change, GroupCommand, Operation, SeatSig, Terms, TermsSig};
use hdl_gen::prelude::*;

use crate::rtl::health::StandingSig;
use crate::rtl::intake::Arrival;
use crate::rtl::messages::{APPENDING, FOR_THE_ROOT, Group, Rank};

#[derive(Bundle, Clone, Copy)]
pub enum Kind {
    Arrival,
    /// The group's job has ended.
    End,
    Command,
    /// The watch looks whether the group has waited in vain.
    Visit,
}

/// Fields that its kind does not have are zero.
#[derive(Bundle, Clone, Copy)]
pub struct Event {
    pub kind: Kind,
    pub group: Group,
    pub arrival: Arrival,
    /// That of an appended result. All ones stands for any that is too long to state.
    pub length: u32,
    pub command: GroupCommand,
}

/// How far a group's present round has come.
#[derive(Bundle, Clone, Copy)]
pub struct Gathering {
    pub last_rank: Rank,
    pub round: u32,
    /// The requests that wait for the others: none once the job runs.
    pub waiting: Rank,
    pub is_running: bool,
    /// Those of the round's first request.
    pub terms: Terms,
    pub purpose: u16,
    /// The earliest deadline among its requests, and the smallest output of those that get a result.
    pub deadline: u32,
    pub room: u32,
    /// Why the latest round to fail did.
    pub failure: Status,
}

/// The wide sums and comparisons, made a cycle before the ruling.
#[derive(Clone, Copy, Signal)]
pub struct Facts {
    is_present_round: Bool,
    is_past_round: Bool,
    is_sound: Bool,
    differs_in_variety: Bool,
    differs_in_format: Bool,
    differs_in_operation: Bool,
    differs_in_length: Bool,
    is_overdue: Bool,
    /// The request's own deadline, and whether that and its output are the round's least so far.
    deadline: UInt,
    is_earliest: Bool,
    has_least_room: Bool,
    /// The job's result does not fit every output, even if the bytes beyond were never written.
    overflows: Bool,
}

/// Whether the member of that `rank` gets a result.
pub fn receives(terms: TermsSig, rank: UInt) -> Bool {
    let (is_root, operation) = (terms.root.eq(rank.widen(8)), terms.operation);
    is_root.select(operation.ne(Operation::Broadcast), !operation.is_any(&FOR_THE_ROOT))
}

/// The length of the result of the job that `event` ends.
pub fn result_length(event: EventSig, terms: TermsSig) -> UInt {
    terms.operation.is_any(&APPENDING).select(event.length, terms.length)
}

#[named]
pub fn facts(
    event: EventSig,
    seat: SeatSig,
    gathering: GatheringSig,
    now: UInt,
    deadline: UInt,
) -> Facts {
    let (arrival, agreed) = (event.arrival, gathering.terms);
    let (round, terms) = (arrival.header.round, arrival.header.terms);
    let gets_result = receives(terms, seat.rank);
    let only_receives = gets_result & terms.operation.eq(Operation::Broadcast);
    let (last_rank, is_scatter) =
        (gathering.last_rank.widen(8), terms.operation.eq(Operation::ReduceScatter));
    let has_root: Bool = is_scatter.select(terms.root.eq(last_rank), terms.root.le(last_rank));
    let operation = (terms.operation, terms.operator, terms.root, arrival.header.purpose);
    Facts {
        is_present_round: round.eq(gathering.round),
        is_past_round: (round - gathering.round).top_bit(),
        is_sound: arrival.is_sound & has_root & (arrival.has_input | only_receives),
        differs_in_variety: terms.variety.ne(agreed.variety),
        differs_in_format: terms.format.ne(agreed.format),
        differs_in_operation: operation.ne((
            agreed.operation,
            agreed.operator,
            agreed.root,
            gathering.purpose,
        )),
        differs_in_length: terms.length.ne(agreed.length) & terms.operation.ne(Operation::Merge),
        is_overdue: (gathering.deadline - now).top_bit(),
        deadline,
        is_earliest: !gathering.waiting.any() | (deadline - gathering.deadline).top_bit(),
        has_least_room: gets_result & arrival.output_capacity.lt(gathering.room),
        overflows: result_length(event, agreed).gt(gathering.room) | event.length.all(),
    }
}

#[derive(Clone, Copy, Signal)]
pub struct Ruling {
    /// The request joins the round, and completes it.
    pub admits: Bool,
    pub starts: Bool,
    /// The request is ended.
    pub refuses: Bool,
    /// The round is over, and the requests in the roster are ended.
    pub dismisses: Bool,
    /// What those that are ended are told.
    pub status: Enum<Status>,
    pub is_refused_command: Bool,
}

/// `is_present` says whether the roster has a request of the same member.
#[named]
pub fn ruling(
    event: EventSig,
    gathering: GatheringSig,
    standing: StandingSig,
    facts: Facts,
    is_member: Bool,
    is_present: Bool,
) -> Ruling {
    let is = |kind: Kind| event.kind.eq(kind);
    let is_gathering = gathering.waiting.any();
    let has_failed_before = facts.is_past_round & gathering.failure.ne(Status::Ok);
    let is_new = facts.is_present_round & !is_present;
    // The first of each list that holds is the reason. These leave the round as it is ...
    let own_faults = [
        (!is_member, Status::NoGroup.constant()),
        (!event.arrival.has_header, Status::BadArguments.constant()),
        (has_failed_before, gathering.failure),
        (standing.is_lost, Status::MemberLost.constant()),
        (!is_new, Status::BadArguments.constant()),
    ];
    // ... and these fail it for all.
    let shared_faults = [
        (!facts.is_sound, Status::BadArguments),
        (is_gathering & facts.is_overdue, Status::DeadlineMissed),
        (is_gathering & facts.differs_in_variety, Status::TypeMismatch),
        (is_gathering & facts.differs_in_operation, Status::OperationMismatch),
        // One type can travel in another format for another operator.
        (is_gathering & facts.differs_in_format, Status::TypeMismatch),
        (is_gathering & facts.differs_in_length, Status::LengthMismatch),
    ]
    .map(|(holds, status)| (holds, status.constant()));
    let takes_part = is(Kind::Arrival) & !any(own_faults.map(|(holds, _)| holds));
    let spoils = any(shared_faults.map(|(holds, _)| holds));
    let gives_up = is(Kind::Visit) & is_gathering & (standing.is_lost | facts.is_overdue);

    let status = wire(Status::Ok);
    status.set_when(facts.overflows, Status::Overflow);
    status.set_when(is(Kind::Visit), Status::DeadlineMissed);
    status.set_when(standing.is_lost, Status::MemberLost);
    for (holds, reason) in own_faults.into_iter().chain(shared_faults).rev() {
        status.set_when(is(Kind::Arrival) & holds, reason);
    }
    let admits = takes_part & !spoils;
    let holds_requests = is_gathering | gathering.is_running;
    Ruling {
        admits,
        starts: admits & gathering.waiting.eq(gathering.last_rank),
        refuses: is(Kind::Arrival) & !admits,
        dismisses: (takes_part & spoils) | gives_up | is(Kind::End),
        status,
        is_refused_command: event.command.change.eq(Change::Form) & holds_requests,
    }
}

/// The group's state after the event.
#[named]
pub fn next(
    event: EventSig,
    gathering: GatheringSig,
    facts: Facts,
    ruling: Ruling,
) -> GatheringSig {
    let next = wire(gathering);
    when(ruling.admits, || {
        let header = event.arrival.header;
        (next.terms, next.purpose)
            .set_when(!gathering.waiting.any(), (header.terms, header.purpose));
        next.deadline.set_when(facts.is_earliest, facts.deadline);
        next.room.set_when(facts.has_least_room, event.arrival.output_capacity);
        next.waiting.set(gathering.waiting + 1);
    });
    when(ruling.starts | ruling.dismisses, || {
        next.waiting.set(0);
        next.is_running.set(ruling.starts);
    });
    when(ruling.dismisses, || {
        next.round.set(gathering.round + 1);
        next.room.set(u32::MAX);
        next.failure.set_when(ruling.status.ne(Status::Ok), ruling.status);
    });
    when(event.command.change.eq(Change::Form) & !ruling.is_refused_command, || {
        next.last_rank.set(event.command.last_rank);
        next.round.set(0);
        next.room.set(u32::MAX);
        next.failure.set(Status::Ok);
    });
    next
}
