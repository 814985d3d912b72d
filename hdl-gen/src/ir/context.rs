//! The graph under construction on this thread, and the rules for adding to it.

use std::cell::RefCell;
use std::panic::Location;

use super::graph::{ALWAYS, Assignment, Graph, NodeId, Op};
use crate::error::{Error, ErrorKind};

thread_local! {
    static GRAPH: RefCell<Option<Graph>> = const { RefCell::new(None) };
}

pub fn replace(graph: Option<Graph>) -> Option<Graph> {
    GRAPH.replace(graph)
}

/// Runs `action` on the graph, if a design is being built.
pub fn if_building<R>(action: impl FnOnce(&mut Graph) -> R) -> Option<R> {
    GRAPH.with_borrow_mut(|graph| graph.as_mut().map(action))
}

/// Runs `action` on the graph. New nodes and errors are laid at the caller's door.
#[track_caller]
pub fn build<R>(action: impl FnOnce(&mut Graph) -> R) -> R {
    let site = Location::caller();
    let result = if_building(|graph| {
        graph.site = site;
        action(graph)
    });
    result.expect("hardware can be described only inside `Design::new`")
}

impl Graph {
    pub fn fail(&self, kind: ErrorKind, message: impl Into<String>) -> ! {
        Error::new(kind, self.site, message).raise()
    }

    pub fn require_width(&self, what: &str, expected: usize, found: usize) {
        if expected != found {
            let message = format!("{what} needs {expected} bits, but this value has {found}");
            self.fail(ErrorKind::Width, message);
        }
    }

    pub fn require_unconditional(&self, what: &str) {
        if self.scope != ALWAYS {
            let message = format!("{what} is declared inside `when` or `switch`; move it outside");
            self.fail(ErrorKind::Misuse, message);
        }
    }

    /// Fails, at the assignment, if the description has left the arm of this confinement.
    pub fn require_within(&self, confinement: usize) {
        let (scope, site) = self.confinements[confinement];
        if self.scopes[scope].is_closed {
            let message = "this value is used after its arm, but `=` is never conditional: `set` \
                           a wire, or use `select`";
            Error::new(ErrorKind::Misuse, site, message).raise();
        }
    }

    /// Whether the arms around the description's current place are all taken, and `condition` too.
    pub fn in_scope(&mut self, condition: NodeId) -> NodeId {
        self.tally.effects += 1;
        match self.scopes[self.scope].condition {
            Some(outer) => self.and(outer, condition),
            None => condition,
        }
    }

    /// Gives `target` a value in the current scope.
    pub fn assign(&mut self, target: NodeId, mut value: NodeId) {
        let (width, found) = (self.width(target), self.width(value));
        if width != found {
            let what = self.describe(target);
            let message = format!("{what} needs {width} bits, but this value has {found}");
            self.report_width([target, value], message);
            value = self.number(0, width);
        }
        if width == 0 {
            return;
        }
        if !matches!(self.nodes[target].op, Op::Wire | Op::Register(_)) {
            let target = self.describe(target);
            let message = format!("{target} is already driven: only wires and registers are set");
            return self.report(ErrorKind::DrivenTwice, message);
        }
        if self.scope == ALWAYS {
            if let Some(earlier) = self.nodes[target].assignments.iter().find(|a| !a.is_default) {
                let (target, site) = (self.describe(target), earlier.site);
                let message =
                    format!("{target} is driven twice: first at {}:{}", site.file(), site.line());
                return self.report(ErrorKind::DrivenTwice, message);
            }
            self.nodes[target].assignments.clear();
        }
        let (scope, condition, site) = (self.scope, self.scopes[self.scope].condition, self.site);
        let order = self.tally.effects;
        let assignment = Assignment { scope, condition, value, is_default: false, order, site };
        self.nodes[target].assignments.push(assignment);
    }
}
