//! Chains: one request through several accelerators, without leaving the node.
//!
//! ```text
//!                 ┌──── orders ────┬──────────────────┐
//! lane ─► tasks ──┘                ▼                  ▼
//! lane ─► input ───────────────► step ─► link ─► … ─► step ─► result ─► lane
//! ```
//!
//! A chain has a lane as a plain core does, and no core of its own. It borrows its steps, which go on
//! serving their own clients and other chains.

mod lender;
mod link;
mod runner;

use std::mem;

use dpu_abi::cores::{self, STEPS};
use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;
use hdl_gen::regmap::RegMap;

pub use self::lender::lend;
use self::runner::chain_runner;
use super::Limits;
use super::lanes::lanes;

/// What a chain must know of an accelerator to make a step of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepKind {
    pub limits: Limits,
    /// Whether its arguments begin with a byte that tells their length, as zeros would be no safe
    /// default. That byte is beside the limits' `argument_bits`.
    pub counts_arguments: bool,
    /// Whether it serves nobody else while it serves a chain.
    pub is_exclusive: bool,
    /// Whether it may find out only at the end that its result must not be used.
    pub gives_unverified: bool,
}

impl StepKind {
    /// That of a plain core.
    pub fn plain(limits: Limits) -> Self {
        Self { limits, counts_arguments: false, is_exclusive: true, gives_unverified: false }
    }

    /// Its part of a chain's body.
    pub fn body_bytes(&self) -> usize {
        usize::from(self.counts_arguments) + self.limits.argument_bits.div_ceil(8)
    }
}

/// A step of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// The accelerator's index in the node.
    pub accelerator: usize,
    pub kind: StepKind,
}

/// The limits of a chain of `steps`, of which there is at least one.
pub fn limits(steps: &[Step]) -> Limits {
    let (first, all) = (steps[0].kind.limits, steps.iter().map(|it| it.kind));
    let narrowest = all.clone().map(|it| it.limits.input_bytes.min(it.limits.output_bytes)).min();
    Limits {
        argument_bits: all.map(|it| 8 * it.body_bytes()).sum(),
        input_bytes: first.input_bytes,
        output_bytes: narrowest.unwrap_or(first.output_bytes),
        max_input: first.max_input,
        takes_empty_input: first.takes_empty_input,
        ..Limits::DEFAULT
    }
}

/// Takes requests through `steps`, one at a time, and adds its registers to `map`.
#[named]
pub fn chain(sizes: &Sizes, steps: &[Step], mut hverb: HverbIn, map: &RegMap) -> HverbOut {
    let shown = steps.iter().map(|step| cores::Step {
        accelerator: step.accelerator as u8,
        argument_bytes: step.kind.limits.argument_bits.div_ceil(8) as u8,
        is_counted: step.kind.counts_arguments,
        is_present: true,
    });
    map.ro(STEPS, cores::Step::list(shown).constant());
    let (mut from_steps, mut to_steps) = (mem::take(&mut hverb.links.from_steps), Vec::new());
    let mut verbs = lanes(sizes, &limits(steps), hverb, map, |_, work| {
        let (done, asked) = chain_runner(steps, work, mem::take(&mut from_steps));
        to_steps = asked;
        done
    });
    verbs.links.to_steps = to_steps;
    verbs
}
