//! Puts the assignments of several signals back into the `if`s and `case`s that they were made in.

use super::gating::Home;
use super::netlist::{Guard, Netlist};
use crate::ir::graph::{MemoryId, NodeId};

pub enum Statement {
    /// A target and its value.
    Set(NodeId, NodeId),
    /// The write of a whole word.
    Write(MemoryId),
    /// A `case` on a subject, or without one an `if`. The first arm that can be taken is.
    Choice(Option<NodeId>, Vec<Arm>),
}

#[derive(Default)]
pub struct Arm {
    /// Conditions that must not hold.
    pub unless: Vec<NodeId>,
    /// Conditions that must all hold, or in a `case` the variant.
    pub tests: Vec<NodeId>,
    /// Where logic that only this arm needs is computed.
    pub home: Option<Home>,
    pub body: Vec<Statement>,
}

impl Statement {
    /// `if (test) statement`.
    pub fn only_if(test: NodeId, statement: Self) -> Self {
        Self::Choice(None, vec![Arm { tests: vec![test], body: vec![statement], ..Arm::default() }])
    }
}

/// The assignments of `targets`, in the order of the source.
pub fn of(netlist: &Netlist<'_>, targets: &[NodeId]) -> Vec<Statement> {
    let steps_of = |id: NodeId| &netlist.graph.nodes[id].assignments;
    let steps = targets.iter().flat_map(|&id| steps_of(id).iter().map(move |step| (id, step)));
    let mut steps: Vec<_> = steps.collect();
    // Defaults come first. Nothing of the same target stands before one, so that changes nothing.
    steps.sort_by_key(|(_, step)| step.condition.map(|_| step.order));
    let mut statements = Vec::new();
    for (target, step) in steps {
        let guards: Vec<_> = netlist.guards_of(step.scope).collect();
        let may_move = steps_of(target).len() == 1;
        let enter = |body, guard| arm_for(body, guard, may_move);
        let body = guards.into_iter().rev().fold(&mut statements, enter);
        body.push(Statement::Set(target, step.value));
    }
    shorten(&mut statements);
    statements
}

/// The body of the arm for `guard`, which is added if need be. The last `set` wins, so only one that
/// is its target's only one `may_move` into a choice before the last.
fn arm_for<'a>(
    body: &'a mut Vec<Statement>,
    guard: &Guard,
    may_move: bool,
) -> &'a mut Vec<Statement> {
    let is_same = |arm: &Arm| arm.unless == guard.unless && arm.tests == guard.test.as_slice();
    let is_earlier = |arm: &Arm| {
        guard.unless.starts_with(&arm.unless)
            && guard.unless.get(arm.unless.len()).is_some_and(|&test| arm.tests == [test])
    };
    let takes_it = |statement: &Statement| match statement {
        Statement::Choice(subject, arms) if *subject == guard.subject => {
            subject.is_some() || arms.iter().any(is_same) || arms.iter().all(is_earlier)
        }
        _ => false,
    };
    let first = if may_move { 0 } else { body.len().saturating_sub(1) };
    let index = body[first..].iter().rposition(takes_it).map_or(body.len(), |index| first + index);
    if index == body.len() {
        body.push(Statement::Choice(guard.subject, Vec::new()));
    }
    let Statement::Choice(_, arms) = &mut body[index] else { unreachable!("it takes the arm") };
    let index = arms.iter().rposition(is_same).unwrap_or(arms.len());
    if index == arms.len() {
        let (unless, tests) = (guard.unless.clone(), Vec::from_iter(guard.test));
        arms.push(Arm { unless, tests, ..Arm::default() });
    }
    &mut arms[index].body
}

/// Drops the conditions that an `else` implies, and makes `if (a) if (b)` one `if`.
fn shorten(statements: &mut [Statement]) {
    for statement in statements {
        let Statement::Choice(subject, arms) = statement else { continue };
        let mut failed = Vec::new();
        for arm in arms.iter_mut() {
            arm.unless.retain(|test| !failed.contains(test));
            failed.extend(arm.tests.first());
            shorten(&mut arm.body);
        }
        if let (None, Some(last)) = (subject, arms.last_mut())
            && let [Statement::Choice(None, inner)] = &mut last.body[..]
            && inner.len() == 1
        {
            let Arm { unless, tests, body, .. } = inner.remove(0);
            last.unless.extend(unless);
            last.tests.extend(tests);
            last.body = body;
        }
    }
}

/// The statements of a single target as one `if` chain, the strongest first, if they are that simple.
pub fn by_priority(statements: Vec<Statement>) -> Vec<Statement> {
    let is_simple = |statement: &Statement| match statement {
        Statement::Choice(None, arms) => {
            matches!(&arms[..], [only] if matches!(only.body[..], [Statement::Set(..)]))
        }
        other => matches!(other, Statement::Set(..)),
    };
    if statements.len() < 2 || !statements.iter().all(is_simple) {
        return statements;
    }
    let arms = statements.into_iter().rev().map(|statement| match statement {
        Statement::Choice(_, mut arms) => arms.remove(0),
        set => Arm { body: vec![set], ..Arm::default() },
    });
    vec![Statement::Choice(None, arms.collect())]
}

/// Calls `visit` for each condition, subject and variant that the text of `statements` has.
pub fn for_each_test(statements: &[Statement], visit: &mut impl FnMut(NodeId)) {
    for statement in statements {
        let Statement::Choice(subject, arms) = statement else { continue };
        subject.iter().copied().for_each(&mut *visit);
        for arm in arms {
            arm.unless.iter().chain(&arm.tests).copied().for_each(&mut *visit);
            for_each_test(&arm.body, visit);
        }
    }
}
