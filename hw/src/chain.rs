//! Chains as accelerators, and their links to their steps.

use std::mem;

use dpu_abi::chain::{Order, StepIn, StepOut};
use dpu_abi::cores::{self, KIND, PLAIN};
use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::raap::{MAX_BODY_BYTES, MAX_STEPS};
use dpu_abi::sizes::Sizes;
use dpu_cores::Containment;
use dpu_cores::chain::{Step, chain, limits};
use dpu_toml::values::OneOrMany;
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description, RegMap};
use serde::Deserialize;

use crate::Accelerator;
use crate::accelerator::instance;
use crate::dies::{Given, Returned};

/// A grant lists the steps of all, and must fit one message of the protocol.
const MAX_CHAINS: usize = 8;

/// A table `[[chain]]`. Its steps are only names, since a program may still add accelerators.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    name: String,
    steps: OneOrMany<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Plan {
    pub name: String,
    pub steps: Vec<String>,
}

impl From<Keys> for Plan {
    fn from(keys: Keys) -> Self {
        Self { name: keys.name, steps: keys.steps.0 }
    }
}

/// The chains of `plans`, which follow the node's other `accelerators`.
pub(crate) fn chains(
    plans: &[Plan],
    accelerators: &[Box<dyn Accelerator>],
) -> Vec<Box<dyn Accelerator>> {
    let chain = |(index, plan): (usize, &Plan)| {
        let steps = match index < MAX_CHAINS {
            true => find_steps(&plan.steps, plans, accelerators),
            false => Err(format!("a node has at most {MAX_CHAINS} chains")),
        };
        Box::new(Chain { name: plan.name.clone(), steps }) as _
    };
    plans.iter().enumerate().map(chain).collect()
}

fn find_steps(
    names: &[String],
    plans: &[Plan],
    accelerators: &[Box<dyn Accelerator>],
) -> Result<Vec<Step>, String> {
    if !(1..=MAX_STEPS).contains(&names.len()) {
        return Err(format!("a chain has 1 to {MAX_STEPS} steps, not {}", names.len()));
    }
    let mut steps = Vec::<Step>::new();
    for name in names {
        let refuse = |reason: &str| format!("its step `{name}` {reason}");
        if plans.iter().any(|plan| plan.name == *name) {
            return Err(refuse("is a chain; list that one's steps instead"));
        }
        let accelerator =
            accelerators.iter().position(|it| it.name() == name).ok_or_else(|| {
                let known = Vec::from_iter(accelerators.iter().map(|it| it.name())).join(", ");
                refuse(&format!("is not among the node's accelerators: [{known}]"))
            })?;
        let kind = accelerators[accelerator].as_step();
        let kind = kind.ok_or_else(|| refuse("is no stream accelerator that a chain can use"))?;
        let unverified = steps.iter().position(|it| it.kind.gives_unverified);
        let keeps_state = kind.limits.keeps_state || accelerators[accelerator].memory_bytes() > 0;
        if steps.iter().any(|it| it.accelerator == accelerator) {
            return Err(refuse("comes twice; a core can be in the node under a second name"));
        } else if kind.limits.needs_length && !steps.is_empty() {
            return Err(refuse("is told the length of its input, and so can only be the first"));
        } else if let Some(earlier) = unverified.filter(|_| keeps_state) {
            let source = &names[earlier];
            return Err(refuse(&format!("keeps state, and could keep what `{source}` rejects")));
        }
        steps.push(Step { accelerator, kind });
    }
    match limits(&steps).argument_bits / 8 {
        ..=MAX_BODY_BYTES => Ok(steps),
        bytes => Err(format!("its steps have {bytes} bytes of arguments; {MAX_BODY_BYTES} fit")),
    }
}

struct Chain {
    name: String,
    /// Or why it cannot be built.
    steps: Result<Vec<Step>, String>,
}

impl Accelerator for Chain {
    fn name(&self) -> &str {
        &self.name
    }

    // It keeps nothing itself, and the agent grants it only together with all its steps.
    fn is_shared(&self) -> bool {
        true
    }

    fn registers(&self) -> Vec<Description> {
        let shown = [KIND.offset, cores::BUSY_CYCLES.offset, cores::STEPS.offset];
        cores::descriptions().into_iter().filter(|it| shown.contains(&it.offset)).collect()
    }

    fn inbox_bytes(&self, _: &Sizes) -> u32 {
        limits(self.steps()).inbox_bytes()
    }

    fn takes_segments_at_once(&self) -> bool {
        true
    }

    fn containment(&self) -> Option<Containment> {
        None
    }

    fn allows_reordering(&self) -> bool {
        true
    }

    fn steps(&self) -> &[Step] {
        self.steps.as_deref().unwrap_or_default()
    }

    fn refusal(&self) -> Option<String> {
        self.steps.clone().err()
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        let map = RegMap::new(csr);
        map.ro(KIND, PLAIN);
        let verbs = chain(sizes, self.steps(), hverb, &map);
        (verbs, map.finish())
    }
}

/// The groups of accelerators that may hold one another up, each as a bit for every member.
pub(crate) fn kin(accelerators: &[Box<dyn Accelerator>]) -> Vec<u32> {
    let mut groups = Vec::new();
    for (index, chain) in accelerators.iter().enumerate().filter(|it| !it.1.steps().is_empty()) {
        let held = chain.steps().iter().filter(|it| it.kind.is_exclusive);
        let own = held.fold(1 << index, |mask, step| mask | 1 << step.accelerator);
        let joined = groups.extract_if(.., |group| *group & own != 0).fold(own, |all, it| all | it);
        groups.push(joined);
    }
    groups
}

/// Describes `accelerators`, with each chain linked to its steps. Those come before it.
pub(crate) fn linked(
    accelerators: &[Box<dyn Accelerator>],
    sizes: &Sizes,
    mut given: Vec<Given>,
) -> Vec<Returned> {
    let mut connectors = Vec::new();
    for step in accelerators.iter().flat_map(|it| it.steps()) {
        let (early, connect) = step_feedback(step);
        given[step.accelerator].hverb.links.to_steps.push(early);
        connectors.push(connect);
    }
    let (mut connectors, mut returned) = (connectors.into_iter(), Vec::<Returned>::new());
    for (accelerator, Given { mut hverb, csr }) in accelerators.iter().zip(given) {
        let answer = |step: &Step| -> StepOut {
            returned[step.accelerator].verbs.links.from_steps.remove(0)
        };
        hverb.links.from_steps = accelerator.steps().iter().map(answer).collect();
        let (mut verbs, read_data) = instance(&**accelerator, sizes, hverb, csr);
        for (asked, connect) in
            mem::take(&mut verbs.links.to_steps).into_iter().zip(&mut connectors)
        {
            connect(asked);
        }
        returned.push(Returned { verbs, read_data });
    }
    returned
}

/// What a `step` is given before its chain exists, and the function that connects that.
#[named]
fn step_feedback(step: &Step) -> (StepIn, impl FnOnce(StepIn) + use<>) {
    let (slot, arguments) = (u16::zeros(), uint(8 * step.kind.body_bytes(), 0));
    let shape = Order { slot, connection: slot, length: u32::zeros(), arguments };
    let (orders, inlet) = Stream::feedback_like(shape);
    let (input, is_wasted) = (back_edge::<Stream<Beat<bool>>>(), back_edge::<bool>());
    (StepIn { orders, input: input.stream(), is_wasted }, move |asked: StepIn| {
        inlet.connect(asked.orders);
        input.set(asked.input);
        is_wasted.set(asked.is_wasted);
    })
}
