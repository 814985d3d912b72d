//! One instance of a core, which serves its own lane and the chains that it is a step of by turns.

use dpu_abi::chain::{Order, StepIn, StepOut};
use dpu_abi::raap::Status;
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use super::lane::{Done, Task, Work};
use super::notices::Notices;
use super::packer::plain_packer;
use super::runner::{RunnerIn, plain_runner};
use super::{CoreIn, CoreOut, Limits};

/// More than the results that can be between the runner and the end of the packer.
const RESULTS_IN_FLIGHT: usize = 16;

#[derive(Interface)]
pub struct SeatIn {
    pub own: Work,
    pub chains: Vec<StepIn>,
    pub notices: Notices,
    pub core: CoreOut,
}

#[derive(Interface)]
pub struct SeatOut {
    pub own: Done,
    pub chains: Vec<StepOut>,
    pub core: CoreIn,
}

#[module]
pub fn plain_seat(limits: &Limits, heard: SeatIn) -> SeatOut {
    let SeatIn { own, chains, notices, core } = heard;
    let (mut tasks, mut inputs) = (vec![own.tasks], vec![own.input]);
    let mut wasted = vec![false.constant()];
    for chain in chains {
        tasks.push(chain.orders.map(|order| task(limits, order)));
        inputs.push(chain.input);
        wasted.push(chain.is_wasted);
    }
    let callers = tasks.len();
    let tasks = by_turns(tasks);
    let starts = tasks.tap().map(|it| it.0);
    let caller = starts.payload.sample(starts.valid);
    let (input, is_wasted) = (only(caller, inputs), caller.choose(&wasted));
    let tasks = tasks.map(|it| it.1);
    let runner = plain_runner(limits, RunnerIn { tasks, input, is_wasted, notices, core });

    let results = plain_packer(runner.parts);
    let mut results = match callers {
        1 => vec![results],
        _ => {
            let ending = results.payload.head;
            let addressed = results.with_heads(starts.queue(RESULTS_IN_FLIGHT));
            let owner = addressed.payload.head;
            addressed.map_head(|_| ending).route(owner, callers)
        }
    };
    let own = Done { results: results.remove(0), fault: runner.fault, is_busy: runner.is_busy };
    let chains = (1_usize..).zip(results).map(|(index, result)| StepOut {
        starts: (starts.valid & starts.payload.eq(index)).delayed(),
        result,
        is_discarding: (runner.is_discarding & caller.eq(index)).delayed(),
    });
    SeatOut { own, chains: chains.collect(), core: runner.core }
}

/// A chain's arguments are whole bytes, and it judges itself when a result is too long.
fn task(limits: &Limits, order: Order) -> Task {
    let is_too_wide = order.arguments.bits(limits.argument_bits..).any();
    Task {
        status: is_too_wide.select(Status::BadArguments, Status::Ok),
        order: Order { arguments: order.arguments.bits(..limits.argument_bits), ..order },
        capacity: u32::MAX.constant(),
    }
}

/// Each caller's tasks, with its number.
#[named]
fn by_turns(tasks: Vec<Stream<Task>>) -> Stream<(UInt, Task)> {
    let width = index_width(tasks.len());
    let mut numbered = Vec::from_iter(
        (0..).zip(tasks).map(|(caller, tasks)| tasks.map(|task| (uint(width, caller), task))),
    );
    if numbered.len() == 1 { numbered.remove(0) } else { round_robin(numbered) }
}

/// The one of `inputs` that `caller` names. The others wait.
#[named]
fn only(caller: UInt, mut inputs: Vec<Packets<Bool>>) -> Packets<Bool> {
    if inputs.len() == 1 {
        return inputs.remove(0);
    }
    let (valid, beat) =
        caller.choose(&Vec::from_iter(inputs.iter().map(|it| (it.valid, it.payload))));
    let chosen = Stream::new(valid, beat);
    for (index, input) in inputs.into_iter().enumerate() {
        input.ready.set(chosen.ready & caller.eq(index));
    }
    chosen
}
