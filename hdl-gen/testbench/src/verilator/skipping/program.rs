//! The code of a clock edge as one list of steps, each with the conditions under which it runs.

use std::ops::Range;

use super::syntax::Tokens;
use super::variables::{Variable, VariableId};

pub type StepId = usize;
pub type BranchId = usize;
/// A variable, or the word of a wide one at a constant index.
pub type Access = (VariableId, Option<usize>);

/// A part of an expression.
#[derive(Clone, Copy, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// As an [`Access`].
    Variable(VariableId, Option<usize>),
}

pub fn accesses(pieces: &[Piece<'_>]) -> impl Iterator<Item = Access> {
    pieces.iter().filter_map(|piece| match *piece {
        Piece::Variable(id, word) => Some((id, word)),
        Piece::Text(_) => None,
    })
}

/// The value of a C++ literal such as `0x1fU`.
pub fn number(literal: &str) -> Option<usize> {
    let digits = literal.trim_end_matches('U');
    digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |it| usize::from_str_radix(it, 16))
        .ok()
}

/// One statement that holds no other.
pub struct Step<'a> {
    /// The innermost arm that it is in.
    pub arm: Option<Arm>,
    /// Which of the program's triggers must have fired.
    pub trigger: usize,
    pub pieces: Vec<Piece<'a>>,
    /// The piece that names what it writes.
    pub target: Option<usize>,
    /// Whether it is an integer that its first piece names, `=`, and a value.
    pub is_plain: bool,
    /// Whether it sets all of its target.
    pub is_whole: bool,
    /// Whether it prints, stops, or the like.
    pub has_effect: bool,
}

impl Step<'_> {
    pub fn writes(&self) -> Option<Access> {
        self.target.and_then(|at| accesses(&self.pieces[at..=at]).next())
    }

    pub fn reads(&self) -> impl Iterator<Item = Access> {
        let (before, after) = self.pieces.split_at(self.target.unwrap_or(0));
        accesses(before).chain(accesses(&after[usize::from(self.target.is_some())..]))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Arm {
    pub branch: BranchId,
    pub is_else: bool,
}

/// An `if` or a `while`.
pub struct Branch<'a> {
    pub arm: Option<Arm>,
    pub condition: Vec<Piece<'a>>,
    pub is_loop: bool,
    pub has_else: bool,
    pub steps: Range<StepId>,
}

#[derive(Default)]
pub struct Program<'a> {
    pub variables: Vec<Variable<'a>>,
    pub steps: Vec<Step<'a>>,
    pub branches: Vec<Branch<'a>>,
    /// The conditions that tell which clocks have had an edge.
    pub triggers: Vec<Tokens<'a>>,
}

impl Program<'_> {
    /// The arms that a step is in, innermost first.
    pub fn arms(&self, step: StepId) -> impl Iterator<Item = Arm> {
        std::iter::successors(self.steps[step].arm, |arm| self.branches[arm.branch].arm)
    }

    /// The variables that decide what a step does, and whether it runs.
    pub fn inputs(&self, step: StepId) -> impl Iterator<Item = VariableId> {
        let tested = self.arms(step).flat_map(|it| accesses(&self.branches[it.branch].condition));
        self.steps[step].reads().chain(tested).map(|(id, _)| id)
    }
}
