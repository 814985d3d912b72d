//! Setting what is not itself a wire or a register: some of its bits, or its inverse.

use crate::error::ErrorKind;
use crate::ir::graph::{ALWAYS, Binary, Graph, NodeId, Op};

impl Graph {
    /// Gives `target` a value in the current scope.
    pub fn assign_to(&mut self, target: NodeId, value: NodeId) {
        if self.width(target) != self.width(value) {
            return self.assign(target, value);
        }
        if let Some((stored, inverted)) = self.stored_inverted(target) {
            let value = self.binary(Binary::Xor, value, inverted);
            return self.assign(stored, value);
        }
        match self.nodes[target].op {
            Op::Slice(whole, low) if self.is_settable(whole) => self.assign_bits(whole, low, value),
            _ => self.assign(target, value),
        }
    }

    /// The register behind a `reg_at_power_on`, and the bits that it stores inverted.
    fn stored_inverted(&self, target: NodeId) -> Option<(NodeId, NodeId)> {
        let Op::Binary(Binary::Xor, stored, inverted) = self.nodes[target].op else { return None };
        let Op::Register(register) = &self.nodes[stored].op else { return None };
        (register.starts_at_zero && self.constant_of(inverted).is_some())
            .then_some((stored, inverted))
    }

    fn is_settable(&self, target: NodeId) -> bool {
        matches!(self.nodes[target].op, Op::Wire | Op::Register(_))
            || self.stored_inverted(target).is_some()
    }

    /// Sets all of `whole`, with its other bits as the earlier `set`s have left them.
    fn assign_bits(&mut self, whole: NodeId, low: usize, value: NodeId) {
        let end = low + self.width(value);
        let below = self.bits_so_far(whole, 0, low);
        let above = self.bits_so_far(whole, end, self.width(whole) - end);
        let value = self.concat(&[below, value, above]);
        if self.scope == ALWAYS {
            let stored = self.stored_inverted(whole).map_or(whole, |(stored, _)| stored);
            self.nodes[stored].assignments.clear();
        }
        self.assign_to(whole, value);
    }

    fn bits_so_far(&mut self, whole: NodeId, low: usize, width: usize) -> NodeId {
        if let Some((stored, inverted)) = self.stored_inverted(whole) {
            let bits = self.bits_so_far(stored, low, width);
            let inverted = self.slice(inverted, low, width);
            return self.binary(Binary::Xor, bits, inverted);
        }
        let steps = self.nodes[whole].assignments.clone();
        if self.nodes[whole].op == Op::Wire && steps.iter().all(|step| step.condition.is_some()) {
            let wire = self.describe(whole);
            self.fail(ErrorKind::Latch, format!("{wire} needs a default before some bits are set"));
        }
        let mut bits = self.slice(whole, low, width);
        for step in steps {
            let value = self.slice(step.value, low, width);
            bits = step.condition.map_or(value, |condition| self.select(condition, value, bits));
        }
        bits
    }
}
