//! How messages refer to signals, and the mistakes after which a description goes on.

use rustc_hash::FxHashSet;

use super::graph::{Graph, NodeId, Op};
use crate::error::{Error, ErrorKind, source_line};

impl Graph {
    /// Notes a mistake at the present line. The design is refused once it is described.
    pub fn report(&mut self, kind: ErrorKind, message: impl Into<String>) {
        self.errors.add(Error::new(kind, self.site, message));
    }

    /// Reports that `what` has operands of unequal widths, and gives a stand-in for its result.
    pub fn unequal(&mut self, what: &str, [a, b]: [NodeId; 2], width: usize) -> NodeId {
        let (left, right) = (self.width(a), self.width(b));
        let first = self.name_of(a).unwrap_or("the first operand".to_owned());
        let second = self.name_of(b).unwrap_or("the second".to_owned());
        let widths = format!("{first} has {left} bits and {second} has {right}");
        self.report_width([a, b], format!("{what} needs equal widths, but {widths}"));
        let stand_in = self.push(Op::Pin(self.domain), width);
        self.stand_ins.push(stand_in);
        stand_in
    }

    /// Reports a mismatch, unless it follows from the guessed width of a stand-in.
    pub fn report_width(&mut self, operands: [NodeId; 2], message: String) {
        let (mut pending, mut seen) = (Vec::from(operands), FxHashSet::default());
        while let Some(id) = pending.pop() {
            if self.stand_ins.binary_search(&id).is_ok() {
                return;
            }
            if seen.insert(id) {
                pending.extend(self.nodes[id].operands());
            }
        }
        self.report(ErrorKind::Width, message);
    }

    /// How a message refers to a node.
    pub fn describe(&self, id: NodeId) -> String {
        let node = &self.nodes[id];
        let kind = match node.op {
            Op::Register(_) => "register",
            Op::Wire => "wire",
            _ if self.memories.iter().any(|memory| memory.handle == id) => "memory",
            _ => "value",
        };
        let placed = || format!("the {kind} from {}:{}", node.site.file(), node.site.line());
        let module = &self.instances[node.instance].module;
        format!("{} in `{module}`", self.name_of(id).unwrap_or_else(placed))
    }

    fn name_of(&self, id: NodeId) -> Option<String> {
        let node = &self.nodes[id];
        match (&node.name, &node.op) {
            (Some(name), _) => Some(format!("`{name}`")),
            (_, &Op::Slice(whole, low)) => {
                Some(format!("bits {low}..{} of {}", low + node.width, self.name_of(whole)?))
            }
            (_, Op::Constant(..)) => None,
            _ => bound_name(&source_line(node.site)?.0).map(|name| format!("`{name}`")),
        }
    }
}

/// The name in a `let` that `text` ends with. Outside the macros, only the source knows it.
fn bound_name(text: &str) -> Option<&str> {
    let (_, pattern) = text.trim_end().strip_suffix('=')?.rsplit_once("let ")?;
    let name = pattern.trim_start_matches("mut ").trim();
    name.chars().all(|letter| letter.is_alphanumeric() || letter == '_').then_some(name)
}
