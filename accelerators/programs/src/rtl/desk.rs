//! Checks and meters each helper's call, and decides when its thread goes on or ends.
//!
//! A request ends only once all of its jobs have. So no verb outlives it, and nothing lands in the memory
//! of a thread that has passed to another request.

use dpu_abi::raap::Status;
use dpu_abi::regions::{MAX_VERB_BYTES, OperandsSig, RegionFault};
use dpu_programs_host::abi::{
    Budget, Errand, MAX_OWN_CODE, MEMORY_ADDRESS, MEMORY_BYTES, NOT_FOUND, ProgramFault,
    VERBS_PER_THREAD, WORD_OFFSET,
};
use hdl_gen::prelude::*;

use super::messages::{
    Caller, ContextSig, DoneSig, Job, JobSig, PLACE_BITS, StopSig, Task, TaskSig, Thread, Turn,
    TurnSig,
};

/// The cycles from a call's being let in to its job.
const CALLS_IN_FLIGHT: usize = 6;
/// At most one run in so many cycles ends with a fault. Otherwise a tenant whose requests all fail at
/// once would take more of the core than one whose requests do their work.
const FAULT_CYCLES: usize = 512;

#[derive(Interface)]
pub struct DeskIn {
    pub contexts: Flow<ContextSig>,
    pub stops: Flow<StopSig>,
    pub dones: Stream<DoneSig>,
}

#[derive(Interface)]
pub struct Desk {
    pub turns: Stream<TurnSig>,
    pub jobs: Stream<JobSig>,
    /// The exit of each run.
    pub endings: Stream<TaskSig>,
    /// A run ends with a fault.
    pub fails: Bool,
    pub is_ready: Bool,
}

/// How a request ends.
#[derive(Bundle, Clone, Copy)]
struct Verdict {
    status: Status,
    /// The result's length, or the error's code.
    number: u32,
    /// It is the node's, and not the program's own. Nothing replaces it then.
    is_fault: bool,
}

impl VerdictSig {
    fn fault(code: UInt, is_fault: Bool) -> Self {
        Self { status: Status::CoreError.constant(), number: code, is_fault }
    }
}

/// A call, or the end of a job.
#[derive(Bundle, Clone, Copy)]
struct Event {
    thread: Thread,
    is_call: bool,
    has_job: bool,
    goes_on: bool,
    exits: bool,
    /// It counts for a fault and for an exit.
    verdict: Verdict,
    job: Job,
}

#[derive(Bundle, Clone, Copy)]
enum Mode {
    Running,
    Waiting,
    Ending,
}

/// What the desk knows of a thread. All zeros are a new one.
#[derive(Bundle, Clone, Copy)]
struct State {
    mode: Mode,
    /// The jobs since it last had none, which numbers their labels; and those that have not ended.
    started: U<{ index_width(VERBS_PER_THREAD) }>,
    pending: U<{ index_width(VERBS_PER_THREAD + 1) }>,
    verdict: Verdict,
}

/// Takes a call or the end of a job in every cycle. A call's job leaves 12 cycles after its stop.
#[module]
pub fn helper_desk(threads: usize, heard: DeskIn) -> Desk {
    let DeskIn { contexts, stops, dones } = heard;
    let (callers, turns) = (Ram::<Caller>::new(threads), Ram::<Turn>::new(threads));
    callers.write(contexts.valid, callers.wrap(contexts.payload.thread), contexts.payload.caller);
    let turn = TurnSig { is_new: false.constant(), ..stops.payload.turn };
    turns.write(stops.valid, turns.wrap(turn.thread), turn);
    let states = Table::new(State::zeros(), threads);

    let has_room = back_edge::<bool>();
    let calls = calls(threads, contexts, stops.queue(threads)).pass_when(has_room & states.ready());
    let dones = dones.map(|DoneSig { thread, fault }| {
        let verdict = VerdictSig::fault(RegionFault::error_of(fault), fault.ne(RegionFault::None));
        EventSig { thread, verdict, ..Event::zeros() }
    });
    let (mut pipe, event) = Pipeline::from_flow(priority([dones, calls]).into_flow());
    let old = pipe.read(states, event.thread);
    step!(pipe, event);
    let (caller, turn) = (
        pipe.read(callers, callers.wrap(event.thread)),
        pipe.read(turns, turns.wrap(event.thread)),
    );
    meet!(pipe, old, event, caller, turn);

    let is_verdict = (event.verdict.is_fault | event.exits) & !old.verdict.is_fault;
    let verdict = is_verdict.select(event.verdict, old.verdict);
    let starts = event.has_job & !verdict.is_fault;
    let is_idle = !starts & event.is_call.select(old.pending.eq(0), old.pending.eq(1));
    let waits = !event.goes_on | old.started.all();
    let called = (event.exits | verdict.is_fault)
        .select(Mode::Ending.constant(), waits.select(Mode::Waiting, Mode::Running));
    let mode = event.is_call.select(called, old.mode);

    let has_waited = is_idle & mode.eq(Mode::Waiting);
    let ends = (is_idle & mode.eq(Mode::Ending)) | (has_waited & verdict.is_fault);
    let resumes = (event.is_call & mode.eq(Mode::Running)) | (has_waited & !verdict.is_fault);
    let new = StateSig {
        mode: resumes.select(Mode::Running, mode),
        started: is_idle.select(0, old.started.increment_if(starts)),
        pending: event.is_call.select(old.pending.increment_if(starts), old.pending - 1),
        verdict,
    };
    states.write(pipe.fire(), event.thread, ends.select(State::zeros(), new));

    let label = concat([old.started, event.thread]);
    let job = JobSig { task: TaskSig { label, caller, ..event.job.task }, ..event.job };
    let endings = pipe.flow((label, caller, verdict.status, verdict.number)).filter(ends);
    let is_fault = verdict.is_fault.any_stage();
    let [sound, faulty] = [!is_fault, is_fault].map(|it| endings.filter(it).queue(threads));
    let pause = counter(FAULT_CYCLES);
    let faulty = faulty.pass_when(pause.eq(0));
    pause.set_when(faulty.fire() | pause.any(), pause + 1);
    let endings = round_robin([sound, faulty]).skid();
    Desk {
        turns: pipe.flow(turn).filter(resumes).queue(threads),
        jobs: pipe.flow(job).filter(starts).queue_granting(has_room, 32, CALLS_IN_FLIGHT),
        endings: endings.map(|(label, caller, status, position)| TaskSig {
            label,
            caller,
            status,
            position,
            ..Task::zeros()
        }),
        fails: (pipe.fire() & ends & verdict.is_fault).any_stage(),
        is_ready: states.ready(),
    }
}

/// What a run has used. Each count has room to pass its budget once.
#[derive(Bundle, Clone, Copy)]
struct Usage {
    verbs: U<17>,
    bytes: U<29>,
    /// The length of its result so far.
    output: U<29>,
}

/// Makes an event of each of `stops`, which is a fault if it is out of bounds or over its budget. A
/// thread's next stop comes only after its event has been dealt with. Latency 3, full rate.
#[module]
fn calls(threads: usize, contexts: Flow<ContextSig>, stops: Stream<StopSig>) -> Stream<EventSig> {
    use Errand::*;
    let (budgets, usages) = (Ram::<Budget>::new(threads), Ram::<Usage>::new(threads));
    budgets.write(contexts.valid, budgets.wrap(contexts.payload.thread), contexts.payload.budget);

    let (mut pipe, stop) = Pipeline::new(stops);
    let StopSig { turn, errand, first, second, third, fourth, .. } = stop;
    let (thread, is_new) = (turn.thread, turn.is_new);
    let used = pipe.read(usages, usages.wrap(thread));
    let has_bytes = errand.is_any(&[Read, Write, Output, Reply]);
    let has_pointer = errand.is_any(&[Read, Write, Reply]);
    let is_verb = has_bytes | errand.is_any(&[CompareSwap, FetchAdd]);
    let task = TaskSig {
        errand,
        region: first.bits(..32),
        // No region is that long.
        offset: second.bits(32..).any().select(u32::MAX, second.bits(..32)),
        length: has_bytes.select(fourth.bits(..14), 8),
        place: has_pointer.select(third.bits(..PLACE_BITS), WORD_OFFSET),
        ..Task::zeros()
    };
    let operands = is_verb.select(
        OperandsSig { operand: third, compare: fourth },
        OperandsSig { operand: first, compare: second },
    );
    let is_too_long = has_bytes & (fourth.bits(14..).any() | fourth.bits(..14).gt(MAX_VERB_BYTES));
    let is_elsewhere = has_pointer & third.bits(PLACE_BITS..).ne(MEMORY_ADDRESS >> PLACE_BITS);
    meet!(pipe, used, thread, is_new, task, has_pointer, is_verb, is_too_long, is_elsewhere);

    let (used, length) = (is_new.select(Usage::zeros(), used), task.length.widen(29));
    let usage = UsageSig {
        verbs: used.verbs.increment_if(is_verb),
        bytes: used.bytes + is_verb.select(length, 0),
        output: used.output + task.errand.is_any(&[Output, Reply]).select(length, 0),
    };
    usages.write(pipe.fire(), usages.wrap(thread), usage);
    let overruns = (task.place.widen(15) + task.length.widen(15)).gt(MEMORY_BYTES);
    let is_wild = is_elsewhere | (has_pointer & (overruns | is_too_long));
    let (budget, task) = (
        pipe.read(budgets, budgets.wrap(thread)),
        TaskSig { position: used.output.widen(32), ..task },
    );
    let (fault, goes_on, is_signed) = (stop.fault, stop.goes_on, stop.is_signed);
    meet!(
        pipe,
        budget,
        usage,
        thread,
        task,
        operands,
        is_wild,
        is_too_long,
        fault,
        goes_on,
        is_signed
    );

    let own = wire(ProgramFault::None);
    own.set_when(usage.bytes.gt(budget.bytes.widen(29)), ProgramFault::OutOfBytes);
    own.set_when(usage.verbs.gt(budget.verbs.widen(17)), ProgramFault::OutOfVerbs);
    own.set_when(is_wild, ProgramFault::BadAddress);
    own.set_when(fault.ne(ProgramFault::None), fault);
    let returned = task.region;
    let exit = VerdictSig {
        status: returned.eq(0).select(
            Status::Ok.constant(),
            returned.eq(NOT_FOUND).select(Status::NotFound, Status::CoreError),
        ),
        number: returned.eq(0).select(task.position, returned.min(MAX_OWN_CODE)),
        is_fault: false.constant(),
    };
    let is_too_long = is_too_long & !is_wild & fault.eq(ProgramFault::None);
    step!(pipe, thread, task, operands, own, exit, is_too_long, goes_on, is_signed);

    let (verdict, yes) = (wire(exit), true.constant());
    verdict.set_when(
        own.ne(ProgramFault::None),
        VerdictSig::fault(own.pack().widen(32) | ProgramFault::FIRST_CODE, yes),
    );
    verdict.set_when(
        is_too_long,
        VerdictSig::fault(RegionFault::error_of(RegionFault::TooLong.constant()), yes),
    );
    let (has_job, exits) = (!task.errand.is_any(&[Exit, Wait]), task.errand.eq(Exit));
    let job = JobSig { task, operands, is_signed };
    pipe.finish_with_skid(EventSig { thread, is_call: yes, has_job, goes_on, exits, verdict, job })
}
