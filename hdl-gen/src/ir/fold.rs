//! Builds pure operations, folding those that are trivial.
//!
//! This keeps packing and unpacking of bundles out of the output, and leaves no comparison that is
//! always true for a linter to complain of. Optimising logic is synthesis's job.

use super::bits::{Bits, sign_extend};
use super::graph::{Binary, Graph, NodeId, Op, Reduction, TOP};

impl Graph {
    pub fn constant(&mut self, bits: Bits) -> NodeId {
        let width = bits.width();
        self.intern(Op::Constant(bits, None), width)
    }

    pub fn number(&mut self, value: u128, width: usize) -> NodeId {
        self.constant(Bits::new(value, width))
    }

    /// The one node for `op` in the current instance. Constants belong to every instance.
    pub fn intern(&mut self, op: Op, width: usize) -> NodeId {
        let is_constant = matches!(op, Op::Constant(..));
        if width == 0 && !is_constant {
            return self.number(0, 0);
        }
        let key = (if is_constant { TOP } else { self.instance }, width, op);
        if let Some(&id) = self.interned.get(&key) {
            return id;
        }
        let id = self.push(key.2.clone(), width);
        self.interned.insert(key, id);
        id
    }

    fn is_zero(&self, id: NodeId) -> bool {
        self.constant_of(id).is_some_and(Bits::is_zero)
    }

    fn is_ones(&self, id: NodeId) -> bool {
        self.constant_of(id).is_some_and(Bits::is_ones)
    }

    pub fn not(&mut self, a: NodeId) -> NodeId {
        match &self.nodes[a].op {
            Op::Constant(bits, _) => self.constant(bits.inverted()),
            Op::Not(inner) => *inner,
            _ => self.intern(Op::Not(a), self.width(a)),
        }
    }

    pub fn and(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.binary(Binary::And, a, b)
    }

    pub fn binary(&mut self, op: Binary, a: NodeId, b: NodeId) -> NodeId {
        use Binary::*;
        let width = if matches!(op, Equal | Less | SignedLess) { 1 } else { self.width(a) };
        if let Some(value) = self.evaluate(op, a, b) {
            return self.number(value, width);
        }
        match op {
            And if self.is_zero(a) || self.is_ones(b) || a == b => a,
            And if self.is_zero(b) || self.is_ones(a) => b,
            Or if self.is_ones(a) || a == b => a,
            Or if self.is_ones(b) => b,
            Or | Xor | Add | Sub | ShiftLeft | ShiftRight if self.is_zero(b) => a,
            Or | Xor | Add if self.is_zero(a) => b,
            Xor | Sub if a == b => self.number(0, width),
            And | Or if self.are_opposites(a, b) => self.filled(op == Or, width),
            Mul | SignedMul | ShiftLeft | ShiftRight if self.is_zero(a) => a,
            Mul | SignedMul if self.is_zero(b) => b,
            ShiftLeft | ShiftRight if self.constant_of(b).is_some() => self.shift(op, a, b),
            Equal if a == b => self.number(1, 1),
            Less if self.is_zero(b) || self.is_ones(a) || a == b => self.number(0, 1),
            SignedLess if a == b => self.number(0, 1),
            _ => self.intern(Op::Binary(op, a, b), width),
        }
    }

    fn are_opposites(&self, a: NodeId, b: NodeId) -> bool {
        self.nodes[a].op == Op::Not(b) || self.nodes[b].op == Op::Not(a)
    }

    fn filled(&mut self, bit: bool, width: usize) -> NodeId {
        let zeros = self.number(0, width);
        if bit { self.not(zeros) } else { zeros }
    }

    /// A shift by a constant is wiring.
    fn shift(&mut self, op: Binary, a: NodeId, distance: NodeId) -> NodeId {
        let (width, distance) = (self.width(a), self.constant_of(distance).and_then(Bits::value));
        let distance = distance.map_or(width, |distance| distance.min(width as u128) as usize);
        let (zeros, is_left) = (self.number(0, distance), op == Binary::ShiftLeft);
        let kept = self.slice(a, if is_left { 0 } else { distance }, width - distance);
        self.concat(&if is_left { [zeros, kept] } else { [kept, zeros] })
    }

    fn evaluate(&self, op: Binary, a: NodeId, b: NodeId) -> Option<u128> {
        let (x, y) = (self.constant_of(a)?.value()?, self.constant_of(b)?.value()?);
        let distance = u32::try_from(y).unwrap_or(u32::MAX);
        let signed = |bits| sign_extend(bits, self.width(a));
        (self.width(a) <= 128).then(|| match op {
            Binary::And => x & y,
            Binary::Or => x | y,
            Binary::Xor => x ^ y,
            Binary::Add => x.wrapping_add(y),
            Binary::Sub => x.wrapping_sub(y),
            Binary::Mul | Binary::SignedMul => x.wrapping_mul(y),
            Binary::Equal => (x == y).into(),
            Binary::Less => (x < y).into(),
            Binary::SignedLess => (signed(x) < signed(y)).into(),
            Binary::ShiftLeft => x.checked_shl(distance).unwrap_or(0),
            Binary::ShiftRight => x.checked_shr(distance).unwrap_or(0),
        })
    }

    pub fn reduction(&mut self, op: Reduction, a: NodeId) -> NodeId {
        let value = self.constant_of(a).map(|bits| match op {
            Reduction::And => bits.is_ones(),
            Reduction::Or => !bits.is_zero(),
            Reduction::Xor => bits.count_ones() % 2 == 1,
        });
        match value {
            Some(value) => self.number(value.into(), 1),
            None if self.width(a) == 1 => a,
            None => self.intern(Op::Reduction(op, a), 1),
        }
    }

    pub fn select(&mut self, condition: NodeId, a: NodeId, b: NodeId) -> NodeId {
        match self.constant_of(condition) {
            Some(bits) if bits.is_zero() => b,
            Some(_) => a,
            None if a == b => a,
            None if self.width(a) == 1 && self.is_ones(a) && self.is_zero(b) => condition,
            None if self.width(a) == 1 && self.is_zero(a) && self.is_ones(b) => self.not(condition),
            None => self.intern(Op::Select(condition, a, b), self.width(a)),
        }
    }

    pub fn slice(&mut self, a: NodeId, low: usize, width: usize) -> NodeId {
        if width == self.width(a) {
            return a;
        }
        match &self.nodes[a].op {
            Op::Constant(bits, _) => self.constant(bits.slice(low, width)),
            Op::Slice(inner, base) => self.slice(*inner, base + low, width),
            Op::Concat(parts) => {
                let (mut start, mut pieces) = (0, Vec::new());
                for part in parts.clone() {
                    let end = start + self.width(part);
                    let (from, to) = (low.max(start), (low + width).min(end));
                    if from < to {
                        pieces.push(self.slice(part, from - start, to - from));
                    }
                    start = end;
                }
                self.concat(&pieces)
            }
            _ => self.intern(Op::Slice(a, low), width),
        }
    }

    pub fn concat(&mut self, parts: &[NodeId]) -> NodeId {
        let mut merged: Vec<NodeId> = Vec::new();
        for &part in parts {
            if self.width(part) == 0 {
                continue;
            }
            match merged.last().and_then(|&last| self.merge(last, part)) {
                Some(both) => *merged.last_mut().expect("`part` merged with it") = both,
                None => merged.push(part),
            }
        }
        match merged[..] {
            [only] => only,
            _ => {
                let width = merged.iter().map(|&part| self.width(part)).sum();
                self.intern(Op::Concat(merged), width)
            }
        }
    }

    /// One node for two neighbours in a concatenation, if both are constants or adjoining slices.
    fn merge(&mut self, low: NodeId, high: NodeId) -> Option<NodeId> {
        match (&self.nodes[low].op, &self.nodes[high].op) {
            (Op::Constant(low, _), Op::Constant(high, _)) => {
                let mut both = low.clone();
                both.append(high);
                Some(self.constant(both))
            }
            (&Op::Slice(a, start), &Op::Slice(b, next))
                if a == b && start + self.width(low) == next =>
            {
                Some(self.slice(a, start, self.width(low) + self.width(high)))
            }
            _ => None,
        }
    }

    pub fn repeat(&mut self, a: NodeId, count: usize) -> NodeId {
        if count == 1 || self.constant_of(a).is_some() {
            return self.concat(&vec![a; count]);
        }
        self.intern(Op::Repeat(a), self.width(a) * count)
    }
}
