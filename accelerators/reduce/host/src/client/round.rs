//! A member's part in one collective, which is one round at the node.

use std::mem;
use std::time::Duration;

use dpu_abi::time::ticks;
use dpu_client_core::procedure::{Company, Division, Loan, Procedure, Round, States, Subject, Use};
use dpu_client_core::{Buffer, CallError, Status};
use hdl_gen::Bundle;

use super::group::{Group, SUBJECT};
use super::spread;
use super::way::{self, Way};
use super::{
    BadCollective, Collective, MAX_DEADLINE, Membership, Operator, check_operator, combine,
};
use crate::abi::{self, BLOCK_BYTES, Header, Operation, Pair, Terms, map_bytes};

/// A root that no group has, so that the node fails the round for all members.
const NOBODY: u8 = u8::MAX;

/// A collective on its way.
pub(super) struct Participation {
    pub asked: Collective,
    way: Way,
    /// Known from its posting: the place in the group, and the caller's bytes in a piece of a
    /// reduce-scatter, or else in the whole vector.
    member: Membership,
    length: usize,
    /// The caller's input and output, where the node is lent the library's own instead.
    own: [Option<Loan>; 2],
    /// What the library has found wrong. The round must still be used up, or this member's next
    /// collective would meet the others' present one.
    fault: Option<CallError>,
}

impl Procedure for Participation {
    fn claims(&self, _: &[u8]) -> Vec<(Subject, Use)> {
        vec![(SUBJECT, Use::Exclusive)]
    }

    fn divide(&self, nodes: usize, lent: &mut [Loan; 2], states: &mut States) -> Option<Division> {
        let (mut trial, [input, mut output]) = (Self::new(self.asked), mem::take(lent));
        let length = trial.measure(&input, &mut output, states).map(|_| trial.length);
        // Each node's share is cut out of the bytes, which a dma-buf does not show.
        let length = length.and_then(|it| input.bytes().and(output.bytes()).map(|_| it));
        let plan = length.map(|length| spread::Plan {
            length,
            members: trial.member.size,
            receives: trial.receives(),
        });
        Some(spread::divide(self.asked, plan, nodes, [input, output]))
    }

    fn begin(&mut self, round: &mut Round) -> Result<(), CallError> {
        let Round { body, input, output, states, .. } = round;
        body.clear();
        let whole = self.measure(input, output, states)?;
        let has_room = !self.receives() || output.room()? >= self.length;

        let Collective { operator, element, .. } = self.asked;
        if let Way::Widened(format) = self.way {
            let wide = way::widen(operator, element, format, input.bytes()?);
            self.lend(0, input, wide);
        }
        let result = match self.way {
            Way::AsItIs(_) => None,
            Way::Widened(_) if !self.receives() => None,
            Way::Widened(_) => Some(self.way.carried(element, self.length)),
            Way::Gathered => Some(whole * self.member.size),
        };
        if let Some(result) = result {
            // The CPU will convert it into the caller's output, which a dma-buf does not allow.
            output.bytes()?;
            // No room if the caller has too little, so that the node tells all members of that.
            self.lend(1, output, vec![0; if has_room { result } else { 0 }]);
        }
        match self.terms().operation {
            Operation::SparseAllReduce => {
                let (vector, output) = (input.bytes()?, output.bytes_mut()?);
                let (mapped, room) = (with_map(vector), vector.len().min(output.len()));
                let map = &mapped[vector.len()..];
                // The node writes the other blocks. So a sum in place keeps its input until then.
                for (index, place) in output[..room].chunks_mut(BLOCK_BYTES).enumerate() {
                    if map[index / 8] & (1 << (index % 8)) == 0 {
                        place.fill(0);
                    }
                }
                self.lend(0, input, mapped);
            }
            Operation::AllGather => {
                let start = self.member.rank * whole;
                if let Some(place) = output.bytes_mut()?.get_mut(start..start + whole) {
                    place.copy_from_slice(input.bytes()?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes the round fail for all members, and for this one with `fault`.
    fn recover(&mut self, fault: CallError) -> Result<(), CallError> {
        if let CallError::Status(Status::NoGroup | Status::MemberLost) = fault {
            return Err(fault);
        }
        self.fault = Some(fault);
        Ok(())
    }

    fn depart(&mut self, body: &mut Vec<u8>, states: &mut States) {
        let next = &mut states.get::<Group>().next_round;
        let round = mem::replace(next, next.wrapping_add(1));
        let deadline = ticks(self.deadline()) as u32;
        let (terms, purpose) = (self.terms(), self.purpose());
        *body = Header { terms, round, deadline, purpose, reserved: 0 }.to_bytes();
    }

    fn company(&self) -> Option<Company> {
        Some(Company { members: self.member.size, grace: self.deadline() })
    }

    fn end(
        mut self: Box<Self>,
        result: &mut Result<usize, CallError>,
        lent: &mut [Option<Buffer>; 2],
    ) {
        // The end of the connection says more than any fault, and may be its cause.
        let is_cut_off =
            matches!(result, Err(CallError::NotSent(_) | CallError::OutcomeUnknown(_)));
        if let Some(fault) = self.fault.take().filter(|_| !is_cut_off) {
            *result = Err(fault);
        } else if let Some(mut output) = self.own[1].take() {
            let length = if self.receives() { self.length } else { 0 };
            match (&*result, &lent[1], output.bytes_mut()) {
                (Ok(_), Some(returned), Ok(place)) if length > 0 => {
                    self.convert(returned, &mut place[..length]);
                }
                _ => {}
            }
            if let Ok(told) | Err(CallError::Overflow { needed: told }) = result {
                *told = length;
            }
            self.own[1] = Some(output);
        }
        for (place, own) in lent.iter_mut().zip(self.own) {
            if let Some(own) = own {
                *place = own.unlent().map(|part| part.buffer);
            }
        }
    }
}

impl Participation {
    pub fn new(asked: Collective) -> Self {
        let (way, member) =
            (Way::of(asked.operator, asked.element), Membership { rank: 0, size: 0 });
        Self { asked, way, member, length: 0, own: [None, None], fault: None }
    }

    /// One that only uses its round up, and fails with `fault`.
    pub fn spoiled(asked: Collective, fault: CallError) -> Self {
        Self { fault: Some(fault), ..Self::new(asked) }
    }

    /// Learns its place and its length, checks all arguments, and gives the length of the vector.
    fn measure(
        &mut self,
        input: &Loan,
        output: &mut Loan,
        states: &mut States,
    ) -> Result<usize, CallError> {
        self.member = states.get::<Group>().membership.ok_or(Status::NoGroup)?;
        self.fault.take().map_or(Ok(()), Err)?;
        let whole = match self.asked.operation {
            Operation::Barrier => 0,
            Operation::Broadcast if self.receives() => output.length()?,
            _ => input.length()?,
        };
        self.check(whole)?;
        self.length = whole / self.pieces();
        if self.receives() {
            output.room()?;
            input.keep_apart(output)?;
        }
        Ok(whole)
    }

    /// What the node is asked for.
    fn terms(&self) -> Terms {
        let Collective { operation, operator, element, root, .. } = self.asked;
        let (operation, root, length) = match (self.way, operation) {
            (Way::Gathered, _) => (Operation::AllGather, 0, self.length * self.pieces()),
            (_, Operation::ReduceScatter) => (operation, self.member.size - 1, self.length),
            _ => (operation, root, self.length),
        };
        let operator = match (self.way, operator) {
            (Way::Gathered, _) | (Way::Widened(_), Operator::Average) | (_, Operator::Sum) => {
                abi::Operator::Sum
            }
            (_, Operator::Min) => abi::Operator::Min,
            (_, Operator::Max) => abi::Operator::Max,
            (_, Operator::Average) => abi::Operator::Average,
        };
        Terms {
            operation,
            operator,
            variety: way::variety(element),
            format: self.way.format(),
            root: if self.fault.is_some() { NOBODY } else { root as u8 },
            length: self.way.carried(element, length) as u32,
        }
    }

    /// What the caller has asked for, if the terms do not say it. So members that differ in that fail.
    fn purpose(&self) -> u16 {
        let Collective { operation, operator, root, .. } = self.asked;
        match (self.way, operator) {
            (Way::Gathered, _) | (Way::Widened(_), Operator::Average) => {
                u16::from_le_bytes([root as u8, 0x80 | (operation as u8) << 4 | operator as u8])
            }
            _ => 0,
        }
    }

    /// Lends the node `bytes` in place of a `loan`: the input, of `index` 0, or the output.
    fn lend(&mut self, index: usize, loan: &mut Loan, bytes: Vec<u8>) {
        self.own[index].get_or_insert(mem::replace(loan, Loan::of(bytes)));
    }

    /// Makes the caller's result of what the node has `returned`.
    fn convert(&self, returned: &[u8], result: &mut [u8]) {
        let (Collective { operator, element, .. }, members) = (self.asked, self.member.size);
        if let Way::Widened(format) = self.way {
            return way::narrow(operator, element, members, (format, returned), result);
        }
        let pieces = returned.chunks(self.length).skip(self.member.rank % self.pieces());
        let pieces = Vec::from_iter(pieces.step_by(self.pieces()));
        result.copy_from_slice(&combine(operator, element, &pieces));
    }

    /// How many results an input is cut into.
    fn pieces(&self) -> usize {
        if self.asked.operation == Operation::ReduceScatter { self.member.size } else { 1 }
    }

    /// How long the node may wait for the other members.
    fn deadline(&self) -> Duration {
        self.asked.deadline.min(MAX_DEADLINE)
    }

    fn receives(&self) -> bool {
        match self.asked.operation {
            Operation::Reduce | Operation::Merge => self.member.rank == self.asked.root,
            Operation::Broadcast => self.member.rank != self.asked.root,
            _ => true,
        }
    }

    fn check(&self, length: usize) -> Result<(), CallError> {
        let Collective { operation, operator, element, root, deadline } = self.asked;
        let (size, carried) = (self.member.size, self.way.carried(element, length));
        let unit = match operation {
            Operation::Merge => Pair::BYTES,
            _ if Operation::COMBINING.contains(&operation) => element.bytes(),
            _ => 1,
        };
        let longest = match self.terms().operation {
            Operation::SparseAllReduce => carried.saturating_add(map_bytes(carried)),
            Operation::AllGather => carried.saturating_mul(size),
            _ => carried,
        };
        u32::try_from(longest).or(Err(CallError::BufferTooLong(longest)))?;
        let problem = if root >= size {
            format!("a group of {size} has no rank {root} to be the root")
        } else if !length.is_multiple_of(unit) {
            format!("an input of {length} bytes is no whole number of elements of {unit}")
        } else if !(length / unit).is_multiple_of(self.pieces()) {
            format!("an input of {} elements is no {size} equal pieces", length / unit)
        } else if deadline > MAX_DEADLINE {
            format!("a deadline is at most {:?}, not {deadline:?}", MAX_DEADLINE)
        } else {
            return check_operator(operator, element).map_err(CallError::own);
        };
        Err(CallError::own(BadCollective(problem)))
    }
}

/// The input of a sparse round: the vector, and then the map of its blocks that are not zero.
fn with_map(vector: &[u8]) -> Vec<u8> {
    let mut mapped = vec![0; vector.len() + map_bytes(vector.len())];
    let (copy, map) = mapped.split_at_mut(vector.len());
    let blocks = vector.chunks(BLOCK_BYTES).zip(copy.chunks_mut(BLOCK_BYTES));
    for (index, (block, zeros)) in blocks.enumerate() {
        if block != zeros {
            zeros.copy_from_slice(block);
            map[index / 8] |= 1 << (index % 8);
        }
    }
    mapped
}
