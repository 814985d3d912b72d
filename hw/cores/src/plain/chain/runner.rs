//! Takes one request at a time through a chain's steps, and finds the one that failed.

use dpu_abi::chain::{Ending, EndingSig, Order, StepIn, StepOut};
use dpu_abi::raap::{Cause, Status};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::Step;
use super::link::chain_link;
use crate::plain::lane::{Done, Work};
use crate::plain::runner::overflows;

/// A step ends its result only after its input, so the steps end in their order.
#[module]
pub fn chain_runner(steps: &[Step], work: Work, from_steps: Vec<StepOut>) -> (Done, Vec<StepIn>) {
    let (is_running, is_fed) = (reg(false), reg(false));
    let (starts, next) = work.tasks.accept_when(!is_running);
    let (task, is_welcome) = (next.sample(starts), next.status.eq(Status::Ok));
    let is_refused = (!is_welcome).sample(starts);
    let started = Vec::from_iter(from_steps.iter().map(|it| it.starts));
    let orders = orders(steps, starts & is_welcome, task.order, &started);

    let is_starved = !is_fed & !work.input.valid;
    let input = work.input.pass_when(is_running & !is_fed);
    is_fed.set_when(input.ends(), true);
    let (unread, input) = input.split(is_refused);
    let is_last = unread.payload.last;
    let refusals = unread.filter(is_last);

    let (mut inputs, mut endings, mut discards) = (vec![input.cut()], Vec::new(), Vec::new());
    let mut last_result = None;
    for (index, step) in from_steps.into_iter().enumerate() {
        let number = index + 1;
        let result = step.result.map_head(|ending| of_step(ending, number));
        discards.push(step.is_discarding);
        let Some(following) = steps.get(number) else {
            last_result = Some(result);
            break;
        };
        let link = chain_link(&following.kind.limits, number + 1, result);
        inputs.push(link.input);
        endings.push(link.endings);
        discards.push(link.is_discarding);
    }
    let result = last_result.expect("a chain has a step").cut();
    let overflows = overflows(Flow::new(starts, next.capacity), result.tap().map(|it| it.bytes));
    // `discards` has each step, and then the link behind it.
    let wasted = (0..steps.len()).map(|index| any(discards[2 * index + 1..].iter().copied()));
    let to_steps =
        orders.into_iter().zip(inputs).zip(wasted).map(|((orders, input), is_wasted)| StepIn {
            orders,
            input,
            is_wasted: (is_wasted | overflows).delayed(),
        });
    let to_steps = to_steps.collect();

    let so_far = reg_like(Ending::zeros());
    for ending in endings {
        so_far.set_when(ending.valid, worse(so_far, ending.payload));
    }
    so_far.set_when(starts, refusal(next.status));
    let results = conclude(result, refusals.with(()), so_far);
    is_running.set_when(results.ends(), false);
    when(starts, || (is_running, is_fed).set((true.constant(), false.constant())));
    let is_busy = is_running & !is_starved & results.ready;
    (Done { results: results.cut(), fault: false.constant(), is_busy }, to_steps)
}

/// Orders the steps when a request `starts`, each once the one before has `started`.
///
/// A step is the chain's from then on, so two chains could each hold a step that the other waits for.
/// They cannot if all ask in one order, which is that of the accelerators in the node.
#[named]
fn orders(steps: &[Step], starts: Bool, whole: Order, started: &[Bool]) -> Vec<Stream<Order>> {
    let mut offset = 0;
    let order = |(index, step): (usize, &Step)| {
        let earlier = (0..steps.len()).filter(|&it| steps[it].accelerator < step.accelerator);
        let turn = earlier.max_by_key(|&it| steps[it].accelerator).map_or(starts, |it| started[it]);
        let arguments = whole.arguments.bytes(offset..offset + step.kind.body_bytes());
        offset += step.kind.body_bytes();
        let length = if index == 0 { whole.length } else { u32::zeros() };
        let orders = Stream::new(reg(false), Order { length, arguments, ..whole });
        orders.valid.set_when(orders.ready, false);
        orders.valid.set_when(turn, true);
        orders
    };
    steps.iter().enumerate().map(order).collect()
}

/// Ends the last step's `result` with the chain's ending. Each of `refusals` is an empty one.
#[named]
fn conclude(
    result: Packets<EndingSig>,
    refusals: Stream<()>,
    so_far: EndingSig,
) -> Packets<EndingSig> {
    let beat = result.payload;
    let concluded = BeatSig {
        head: result.valid.select(worse(so_far, beat.head), so_far),
        data: beat.data,
        bytes: result.valid.select(beat.bytes, 0),
        last: beat.last | !result.valid,
    };
    let results = Stream::new(result.valid | refusals.valid, concluded);
    result.ready.set(results.ready);
    refusals.ready.set(results.ready);
    results
}

/// The ending of a request that reaches no step. Only the first one limits its input.
fn refusal(status: Enum<Status>) -> EndingSig {
    let mut ending = EndingSig { status, ..Ending::zeros() };
    ending.detail.step = status.eq(Status::TooLong).pack().widen(ending.detail.step.width());
    ending
}

/// The same `ending`, as that of the step with this number.
pub fn of_step(mut ending: EndingSig, number: usize) -> EndingSig {
    ending.detail.step = uint(ending.detail.step.width(), number as u128);
    ending
}

/// The earlier step's failure counts, since the later one may only have been given its debris. A forged
/// message so fails for its tag, whatever its plaintext does to the next step.
///
/// But a step whose result went on in vain may have been left alone by a later one that failed.
#[named]
fn worse(earlier: EndingSig, later: EndingSig) -> EndingSig {
    let fails_by_itself = !later.status.is_any(&[Status::Ok, Status::ConnectionFailed]);
    let gives_way = earlier.detail.cause.eq(Cause::ResultEndless) & fails_by_itself;
    (earlier.status.eq(Status::Ok) | gives_way).select(later, earlier)
}
