//! Gives each request a thread.
//!
//! A tenant may have a quarter of the threads, so that its requests cannot keep another's from running,
//! however long they wait. A request beyond that is forgotten but for its handle, and is recalled from
//! its slot when one of its tenant's runs ends.

use dpu_abi::hverb::{Handle, HandleSig, RequestSig};
use dpu_abi::sizes::Sizes;
use dpu_parts::words::Word;
use dpu_parts::{Fate, semaphores};
use dpu_programs_host::abi::{Budget, Head, HeadSig, MEMORY_BYTES, SeatSig, TENANTS, TagSig};
use hdl_gen::packet::{BEAT_BYTES, Packets};
use hdl_gen::prelude::*;

use super::messages::{
    CallerSig, Context, ContextSig, Done, Fill, ReleaseSig, Tenant, Thread, Turn, TurnSig, none,
};

const ROWS: usize = MEMORY_BYTES / BEAT_BYTES;

#[derive(Interface)]
pub struct Launcher {
    pub contexts: Flow<ContextSig>,
    /// All of each new thread's memory. The last row starts it.
    pub fills: Stream<Fill>,
    pub recalls: Stream<HandleSig>,
    pub busy_threads: UInt,
    pub is_blocked: Bool,
    pub is_ready: Bool,
}

/// Starts a request in 16 cycles, one for each row of its memory. Latency 30.
#[module]
pub fn launcher(
    sizes: &Sizes,
    threads: usize,
    requests: Packets<RequestSig>,
    seats: Flow<SeatSig>,
    releases: Flow<ReleaseSig>,
) -> Launcher {
    let requests = requests.cut();
    let (request, is_first) = (requests.payload.head, requests.is_first());
    let (heads, bodies) = requests.fork();
    let heads = heads.filter(is_first).with(request);
    let (verdicts, recalls, is_ready) = permits(sizes, threads, heads, seats, releases);
    let bodies = bodies.map_head(|_| ()).queue(8).with_heads(verdicts.stage());
    let (context, may_run) = bodies.payload.head;
    let bodies = bodies.filter(may_run).map_head(|_| context).stage();

    // No run may find what an earlier one has left, so zeros follow the body.
    let free = free_list(threads, releases.map(|it| it.thread), Prefer::Freed).skid();
    let (thread, beat) = (free.payload.widen(Thread::WIDTH), bodies.payload);
    let (row, is_padding) = (counter(ROWS), reg(false));
    let (index, last) = (concat([row, thread]), row.all());
    let word = Word { index, data: is_padding.select(0, beat.data), mask: !u64::zeros(), last };
    let fills = Stream::new(free.valid & (bodies.valid | is_padding), ());
    when(fills.fire(), || (row, is_padding).set((row + 1, (is_padding | beat.last) & !last)));
    bodies.ready.set(free.valid & fills.ready & !is_padding);
    free.ready.set(fills.fire() & last);

    let contexts = Flow::new(fills.fire() & row.eq(0), ContextSig { thread, ..beat.head });
    let HeadSig { entry, serial, .. } = Head::unpack(beat.data.bytes(..Head::BYTES));
    let turn = TurnSig {
        thread,
        next: entry,
        tag: TagSig { serial, tenant: beat.head.caller.tenant },
        steps_left: beat.head.budget.steps.widen(25) - 1,
        is_new: true.constant(),
        ..Turn::zeros()
    };
    let start = Flow::new(last, turn.sample(contexts.valid));
    let contexts = contexts.stage();
    Launcher {
        contexts,
        fills: fills.with(Fill { word, start, done: none::<Done>() }).skid(),
        recalls,
        busy_threads: Occupancy::new(threads).track(contexts.valid, releases.valid).count,
        is_blocked: (bodies.valid & !free.valid).delayed(),
        is_ready,
    }
}

/// Gives each of `requests` its context but for the thread, and whether it may run now. Also gives the
/// handles to recall, and whether the tables are ready. One request in 11 cycles.
#[module]
fn permits(
    sizes: &Sizes,
    threads: usize,
    requests: Stream<RequestSig>,
    seats: Flow<SeatSig>,
    releases: Flow<ReleaseSig>,
) -> (Stream<(ContextSig, Bool)>, Stream<HandleSig>, Bool) {
    let slots = sizes.slots as usize;
    let tenants = Table::new((Tenant::zeros(), Budget::zeros()), sizes.queue_pairs as usize);
    tenants.write(
        seats.valid,
        seats.payload.connection,
        (seats.payload.tenant, seats.payload.budget),
    );
    let has_waited = Table::new(false, slots);
    let is_ready = (tenants.ready() & has_waited.ready()).delayed();

    let found = requests.pass_when(is_ready).look_up(|go, request| {
        (tenants.read(go, request.connection), has_waited.read(go, request.handle.slot))
    });
    let (RequestSig { handle, connection, .. }, ((tenant, budget), is_recalled)) = found.payload;
    let (asking, asked) = found.fork();
    let waits = asking.filter(!is_recalled).with((tenant, handle.pack()));
    let passages = semaphores(TENANTS, slots, threads / 4, waits, releases.map(|it| it.tenant));
    let is_woken = passages.payload.fate.eq(Fate::Woken);
    let recalls = passages.filter(is_woken).map(|it| Handle::unpack(it.item)).queue(slots);

    let answers = passages.filter(!is_woken).map(|it| it.has_permit()).short_queue(2);
    let judged = asked.join_if(!is_recalled, answers);
    let may_run = is_recalled | judged.payload.1;
    has_waited.write(judged.fire(), handle.slot, !may_run);
    let context =
        ContextSig { caller: CallerSig { handle, connection, tenant }, budget, ..Context::zeros() };
    (judged.with((context, may_run)), recalls, is_ready)
}
