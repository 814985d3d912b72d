//! Conditions and assertions.

use super::boolean::Bool;
use super::uint::UInt;
use crate::error::ErrorKind;
use crate::ir::context::{build, if_building};
use crate::ir::graph::{Assertion, Choice, Scope, ScopeId, Tally};

/// Applies the assignments, memory writes and assertions in `body` only while `condition` holds.
///
/// Nothing else in `body` is conditional, so an arm with none of these, such as `|| x = x + 1`, is an
/// error. Only `|| {}` may be idle, and in a `#[module]` or `#[named]` function any arm that neither
/// makes a signal nor assigns a variable, such as a loop over nothing. In such a function it is also
/// an error to use, after the arm, a signal that the arm has given to a variable with `=`.
#[track_caller]
pub fn when(condition: Bool, body: impl FnOnce()) -> Otherwise {
    let choice = Arm::new_choice(None);
    Arm::open_in(choice, Some(condition.0), condition).describe(body);
    Otherwise { choice, taken: condition }
}

/// Continues a [`when`].
pub struct Otherwise {
    choice: usize,
    taken: Bool,
}

impl Otherwise {
    /// Applies `body` while `condition` holds and no earlier one does.
    #[track_caller]
    pub fn else_when(self, condition: Bool, body: impl FnOnce()) -> Self {
        Arm::open_in(self.choice, Some(condition.0), !self.taken & condition).describe(body);
        Self { choice: self.choice, taken: self.taken | condition }
    }

    /// Applies `body` while no earlier condition holds.
    #[track_caller]
    pub fn otherwise(self, body: impl FnOnce()) {
        build(|graph| graph.choices[self.choice].is_exhaustive = true);
        Arm::open_in(self.choice, None, !self.taken).describe(body);
    }
}

/// Fails the simulation with `message` in any cycle, outside reset, in which `condition` is false.
/// A proof shows that there is no such cycle, and synthesis leaves it out.
#[track_caller]
pub fn assert(condition: Bool, message: &str) {
    check(condition, message, false);
}

/// What a design may expect of its inputs. A proof takes it for granted, and a simulation checks it
/// as it does an [`assert`](assert()).
#[track_caller]
pub fn assume(condition: Bool, message: &str) {
    check(condition, message, true);
}

#[track_caller]
fn check(condition: Bool, message: &str, is_assumed: bool) {
    let violated = !condition;
    build(|graph| {
        let violated = graph.in_scope(violated.0.node(graph));
        let (domain, site) = (graph.domain, graph.site);
        let assertion =
            Assertion { violated, is_assumed, message: message.to_owned(), domain, site };
        graph.instances[graph.instance].assertions.push(assertion);
    });
}

/// Promises that each assignment to a Rust variable in this arm calls [`note_assignment`].
pub fn watch_arm() {
    if_building(|graph| graph.scopes[graph.scope].is_watched = true);
}

/// See [`watch_arm`].
pub fn note_assignment() {
    if_building(|graph| graph.tally.values += 1);
}

/// Refuses a closure of the type `F` that did nothing visible, unless it captures no variable.
#[track_caller]
pub(crate) fn refuse_idle<F>(what: &str) {
    if size_of::<F>() > 0 {
        build(|graph| graph.report(ErrorKind::Misuse, loses_condition(what)));
    }
}

fn loses_condition(what: &str) -> String {
    format!(
        "{what} sets nothing, so its condition is lost: `set` a wire or a register in it, or use \
         `select`; `=` is never conditional"
    )
}

/// The arm of a choice that the description is in.
pub(crate) struct Arm {
    outer: ScopeId,
    before: Tally,
}

impl Arm {
    /// Begins a `when` chain, or a `switch` on `subject`.
    #[track_caller]
    pub fn new_choice(subject: Option<UInt>) -> usize {
        build(|graph| {
            let (parent, is_exhaustive) = (graph.scope, subject.is_some());
            let subject = subject.map(|it| it.node(graph));
            graph.choices.push(Choice { parent, arms: 0, is_exhaustive, subject, tests: vec![] });
            graph.choices.len() - 1
        })
    }

    #[track_caller]
    pub fn open(condition: Bool) -> Self {
        Self::open_in(Self::new_choice(None), Some(condition.0), condition)
    }

    /// Enters an arm that is written with `test`, and is taken while `condition` holds.
    #[track_caller]
    pub fn open_in(choice: usize, test: Option<UInt>, condition: Bool) -> Self {
        build(|graph| {
            graph.stage_next_arm(condition.0);
            let condition = Some(graph.in_scope(condition.0.node(graph)));
            let (test, arm) = (test.map(|it| it.node(graph)), graph.choices[choice].arms);
            graph.choices[choice].tests.extend(test);
            graph.choices[choice].arms += 1;
            let parent = graph.scope;
            graph.scopes.push(Scope { parent, choice, arm, condition, ..Scope::default() });
            graph.scope = graph.scopes.len() - 1;
            Self { outer: parent, before: graph.tally }
        })
    }

    #[track_caller]
    fn describe<F: FnOnce()>(self, body: F) {
        body();
        if !self.close("this arm") {
            refuse_idle::<F>("this arm");
        }
    }

    /// Fails if it made values and set nothing. Gives `false` if it did nothing that could be seen,
    /// and so may have assigned a Rust variable.
    #[track_caller]
    pub fn close(self, what: &str) -> bool {
        build(|graph| {
            let has_effect = graph.tally.effects > self.before.effects;
            if !has_effect && graph.tally.values > self.before.values {
                graph.report(ErrorKind::Misuse, loses_condition(what));
            }
            let own = std::mem::replace(&mut graph.scope, self.outer);
            graph.scopes[own].is_closed = true;
            has_effect || graph.scopes[own].is_watched
        })
    }
}
