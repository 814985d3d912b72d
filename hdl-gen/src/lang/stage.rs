//! Which stage of which pipeline a value belongs to.
//!
//! A handle carries its stage, and logic passes that on. Registers, ports and `wire_like`s have none,
//! so state and settings go with every stage. Stages never reach the output.

use std::sync::atomic::{AtomicU32, Ordering};

use rustc_hash::FxHashMap;

use super::boolean::Bool;
use super::signal::Signal;
use super::uint::UInt;
use crate::error::ErrorKind;
use crate::ir::context::build;
use crate::ir::graph::{Graph, NodeId, ScopeId};

#[derive(Clone, Copy, Debug)]
pub struct Stage {
    /// A later pipeline has a higher number.
    pub pipeline: u32,
    pub index: u32,
    /// It only says whether the stage holds an item. Those of several stages may be combined.
    pub is_handshake: bool,
}

impl Stage {
    pub fn first_of_new_pipeline() -> Self {
        static PIPELINES: AtomicU32 = AtomicU32::new(0);
        Self { pipeline: PIPELINES.fetch_add(1, Ordering::Relaxed), index: 0, is_handshake: false }
    }
}

/// What a handle knows of its stage.
#[derive(Clone, Copy, Debug)]
pub enum Timing {
    Known(Option<Stage>),
    /// A wire with a default has the stage of what it has been set to so far.
    OfWire,
}

/// A stage, and the signal that an error names for it.
type Witness = Option<(Stage, NodeId)>;

/// The stages that no handle can carry.
#[derive(Default)]
pub struct Stages {
    wires: FxHashMap<NodeId, Witness>,
    arms: FxHashMap<ScopeId, Witness>,
}

/// The `word` that a memory gives `cycles` after `enable`. If that has a stage, so has the word.
pub fn arriving<T: Signal>(word: T, enable: Bool, cycles: u32) -> T {
    let later = |stage: Stage| Stage { index: stage.index + cycles, is_handshake: false, ..stage };
    let stage = build(|graph| graph.stage_of(enable.0)).map(later);
    word.map_leaves("", &mut |_, _, leaf| leaf.in_stage(stage))
}

impl Graph {
    pub fn stage_of(&self, signal: UInt) -> Option<Stage> {
        match signal.timing {
            Timing::Known(stage) => stage,
            Timing::OfWire => Some((*self.stages.wires.get(&signal.peek(self))?)?.0),
        }
    }

    /// The stage of logic that reads `operands`. It is a mistake if they are of different stages.
    pub fn common_stage(&mut self, operands: &[UInt]) -> Option<Stage> {
        Some(self.join_all(None, operands)?.0)
    }

    /// As [`Graph::common_stage`], for operands that take effect under the present arm's condition.
    pub fn common_stage_in_arm(&mut self, operands: &[UInt]) -> Witness {
        self.join_all(self.stages.arms.get(&self.scope).copied().flatten(), operands)
    }

    /// Notes the stage of the arm that is about to open.
    pub fn stage_next_arm(&mut self, condition: UInt) {
        if let Some(witness) = self.common_stage_in_arm(&[condition]) {
            self.stages.arms.insert(self.scopes.len(), Some(witness));
        }
    }

    /// Checks that `target` may be set to `value` here.
    pub fn stage_assignment(&mut self, target: UInt, value: UInt) {
        if let Timing::OfWire = target.timing {
            let witness = self.common_stage_in_arm(&[value, target]);
            self.stages.wires.insert(target.peek(self), witness);
        } else {
            self.common_stage_in_arm(&[value]);
        }
    }

    fn join_all(&mut self, start: Witness, operands: &[UInt]) -> Witness {
        operands.iter().fold(start, |so_far, &signal| {
            let next = self.stage_of(signal).map(|stage| (stage, signal.peek(self)));
            match (so_far, next) {
                (Some(so_far), Some(next)) => self.join(so_far, next),
                _ => so_far.or(next),
            }
        })
    }

    fn join(&mut self, one: (Stage, NodeId), other: (Stage, NodeId)) -> Witness {
        let mut both = [one, other];
        both.sort_by_key(|(stage, _)| (stage.pipeline, stage.index, !stage.is_handshake));
        let [(early, early_node), (late, late_node)] = both;
        if early.pipeline != late.pipeline || early.index == late.index {
            return Some((late, late_node));
        }
        if early.is_handshake && late.is_handshake {
            return None;
        }
        let message = format!(
            "{} is of stage {}, but meets {} of stage {}: carry it there with `step!` or `meet!`, \
             or call `any_stage` if they are meant to be of different items",
            self.describe(early_node),
            early.index,
            self.describe(late_node),
            late.index
        );
        self.report(ErrorKind::Stage, message);
        // Without a stage, the result causes no further errors.
        None
    }
}
