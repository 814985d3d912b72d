//! The rounds at the node that make up one collective: one, or up to three for a sum of floats.

use std::mem;
use std::time::Duration;

use dpu_abi::time::ticks;
use dpu_client_core::procedure::{Company, Loan, Procedure, Round, States, Subject, Use};
use dpu_client_core::{Buffer, CallError, Status};
use hdl_gen::Bundle;

use super::float::{self, Scales, WORD_BYTES};
use super::group::{Group, SUBJECT};
use super::{BadCollective, Collective, Element, MAX_DEADLINE, Membership, Operator};
use crate::abi::{self, BLOCK_BYTES, Header, Operation, Pair, Terms, map_bytes};

/// A root that no group has, so that the node fails the round for all members.
const NOBODY: u8 = u8::MAX;

/// A collective on its way.
pub(super) struct Rounds {
    pub asked: Collective,
    /// Known from its posting.
    member: Membership,
    /// Those of the present round.
    terms: Terms,
    phase: Phase,
    /// The caller's input and output, where the node is lent the library's own instead.
    own: [Option<Loan>; 2],
}

/// What the present round carries.
enum Phase {
    /// The caller's data as it is.
    Plain,
    /// Floats, as integers of the same order.
    Ordered,
    /// The survey from which the scales of a sum of floats follow.
    Survey,
    /// The floats, in steps of those scales.
    Steps(Scales),
    /// The marks of NaNs and infinities.
    Specials,
    /// Nothing, since the library has found this fault. The round must still be used up, or this
    /// member's next collective would meet the others' present one.
    Withdrawn(CallError),
}

impl Collective {
    fn terms(self) -> Terms {
        let operator = match self.operator {
            Operator::Sum => abi::Operator::Sum,
            Operator::Min => abi::Operator::Min,
            Operator::Max => abi::Operator::Max,
        };
        Terms { operation: self.operation, operator, element: 0, root: self.root as u8, length: 0 }
    }
}

impl Phase {
    /// Its [`Terms::element`], by which the node tells members apart that are in different phases.
    fn element(&self) -> u8 {
        match self {
            Self::Plain | Self::Withdrawn(_) => 0,
            Self::Ordered => 1,
            Self::Survey => 2,
            Self::Steps(_) => 3,
            Self::Specials => 4,
        }
    }
}

impl Procedure for Rounds {
    fn claim(&self, _: &[u8]) -> Option<(Subject, Use)> {
        Some((SUBJECT, Use::Exclusive))
    }

    fn begin(&mut self, round: &mut Round) -> Result<(), CallError> {
        let Round { body, input, output, states } = round;
        self.member = states.get::<Group>().membership.ok_or(Status::NoGroup)?;
        body.clear();
        let only_receives = self.asked.operation == Operation::Broadcast && self.receives();
        let length = if only_receives { output.bytes() } else { input.bytes() }?.len();
        self.check(length)?;
        self.terms.length = length as u32;
        if self.receives() {
            output.bytes_mut()?;
        }
        match (self.asked.element, self.asked.operation) {
            (Element::F32, _) => {
                let (phase, vector) = match self.asked.operator {
                    Operator::Sum => (Phase::Survey, float::survey(input.bytes()?)),
                    operator => (Phase::Ordered, float::order(input.bytes()?, operator)),
                };
                self.own = [Some(mem::take(*input)), Some(mem::take(*output))];
                self.lay_out(phase, vector, [input, output])?;
            }
            (_, Operation::SparseAllReduce) => {
                let mapped = with_map(input.bytes()?);
                let (output, map) = (output.bytes_mut()?, &mapped[length..]);
                let room = length.min(output.len());
                // The node writes the other blocks. So a sum in place keeps its input until then.
                for (index, place) in output[..room].chunks_mut(BLOCK_BYTES).enumerate() {
                    if map[index / 8] & (1 << (index % 8)) == 0 {
                        place.fill(0);
                    }
                }
                self.own[0] = Some(mem::replace(input, Loan::of(mapped)));
            }
            (_, Operation::AllGather) => {
                let start = self.member.rank * length;
                if let Some(place) = output.bytes_mut()?.get_mut(start..start + length) {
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
        (self.terms.root, self.phase) = (NOBODY, Phase::Withdrawn(fault));
        Ok(())
    }

    fn depart(&mut self, body: &mut Vec<u8>, states: &mut States) {
        let next = &mut states.get::<Group>().next_round;
        let round = mem::replace(next, next.wrapping_add(1));
        let deadline = ticks(self.deadline()) as u32;
        *body = Header { terms: self.terms, round, deadline, reserved: 0 }.to_bytes();
    }

    fn company(&self) -> Option<Company> {
        Some(Company { members: self.member.size, grace: self.deadline() })
    }

    fn goes_on(&self) -> bool {
        !matches!(self.phase, Phase::Plain | Phase::Withdrawn(_))
    }

    fn proceed(&mut self, result: &[u8], round: &mut Round) -> Result<Option<usize>, CallError> {
        let receives = self.receives();
        let [Some(input), Some(output)] = &mut self.own else { return Ok(Some(result.len())) };
        let floats = input.bytes()?;
        let output = if receives { output.bytes_mut()? } else { &mut [] };
        let length = floats.len().min(output.len());
        let output = &mut output[..length];
        let next = match &self.phase {
            Phase::Survey => {
                let scales = Scales::new(result, self.member.size);
                let steps = scales.quantise(floats);
                Some((Phase::Steps(scales), steps))
            }
            Phase::Steps(scales) => {
                output.copy_from_slice(result);
                scales.restore(output);
                scales.has_specials.then(|| (Phase::Specials, float::mark_specials(floats)))
            }
            Phase::Specials => {
                float::apply_specials(output, result);
                None
            }
            _ => {
                output.copy_from_slice(result);
                float::unorder(output);
                None
            }
        };
        let Some((phase, vector)) = next else { return Ok(Some(length)) };
        round.states.get::<Group>().membership.ok_or(Status::MemberLost)?;
        self.lay_out(phase, vector, [round.input, round.output]).map(|()| None)
    }

    fn end(self: Box<Self>, result: &mut Result<usize, CallError>, lent: &mut [Option<Buffer>; 2]) {
        if let Phase::Withdrawn(fault) = self.phase {
            *result = Err(fault);
        }
        for (place, own) in lent.iter_mut().zip(self.own) {
            if let Some(own) = own {
                *place = own.unlent().map(|part| part.buffer);
            }
        }
    }
}

impl Rounds {
    pub fn new(asked: Collective) -> Self {
        let (member, terms) = (Membership { rank: 0, size: 0 }, asked.terms());
        Self { asked, member, terms, phase: Phase::Plain, own: [None, None] }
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
        let (Collective { operation, root, deadline, .. }, size) = (self.asked, self.member.size);
        let (unit, longest) = match operation {
            Operation::AllReduce | Operation::Reduce => (WORD_BYTES, length),
            Operation::SparseAllReduce => (WORD_BYTES, length + map_bytes(length)),
            Operation::Broadcast => (1, length),
            Operation::AllGather => (1, length.saturating_mul(size)),
            Operation::Merge => (Pair::BYTES, length),
        };
        u32::try_from(longest).or(Err(CallError::BufferTooLong(longest)))?;
        let problem = if root >= size {
            format!("a group of {size} has no rank {root} to be the root")
        } else if !length.is_multiple_of(unit) {
            format!("an input of {length} bytes is no whole number of elements of {unit}")
        } else if deadline > MAX_DEADLINE {
            format!("a deadline is at most {:?}, not {deadline:?}", MAX_DEADLINE)
        } else {
            return Ok(());
        };
        Err(CallError::own(BadCollective(problem)))
    }

    /// Makes a round of a collective of floats, in buffers of the library's own.
    fn lay_out(
        &mut self,
        phase: Phase,
        vector: Vec<u8>,
        [input, output]: [&mut Loan; 2],
    ) -> Result<(), CallError> {
        let (length, asked) = (vector.len(), self.asked.terms());
        let for_all = |operation, operator| Terms { operation, operator, root: 0, ..asked };
        let (terms, room) = match (&phase, &self.own[1]) {
            (Phase::Survey, _) => (for_all(Operation::AllReduce, abi::Operator::Max), length),
            (Phase::Specials, _) => (for_all(Operation::SparseAllReduce, asked.operator), length),
            // No more room than the caller has, so that the node tells all members of an overflow.
            (_, Some(own)) if self.receives() => (asked, own.bytes()?.len().min(length)),
            _ => (asked, 0),
        };
        self.terms = Terms { element: phase.element(), length: length as u32, ..terms };
        self.phase = phase;
        let is_sparse = terms.operation == Operation::SparseAllReduce;
        *input = Loan::of(if is_sparse { with_map(&vector) } else { vector });
        *output = Loan::of(vec![0; room]);
        Ok(())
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
