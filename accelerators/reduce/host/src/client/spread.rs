//! A collective that several nodes share: each runs it on its own stretch of the vector.
//!
//! Every node gets a request, even if its stretch is empty. So their rounds stay in step, and members
//! whose lengths differ also differ at some node, which tells them all.

use std::ops::Range;

use dpu_client_core::procedure::{Division, Loan, Part, Sliced};
use dpu_client_core::transport::Access;
use dpu_client_core::{Ack, Buffer, CallError, Request, Status};

use super::Collective;
use super::round::Participation;
use crate::abi::{self, BLOCK_BYTES, Operation};

/// A collective whose arguments are sound.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    /// The bytes in the vector, or in one piece of a reduce-scatter.
    pub length: usize,
    pub members: usize,
    pub receives: bool,
}

pub(super) fn divide(
    asked: Collective,
    plan: Result<Plan, CallError>,
    nodes: usize,
    [input, output]: [Loan; 2],
) -> Division {
    let request = |participation| Request::new(abi::NAME).procedure(participation);
    let Plan { length, members, receives } = match plan {
        Ok(plan) => plan,
        Err(fault) => {
            let spoiled = |_| request(Participation::spoiled(asked, fault.clone()));
            let lent = [input, output].map(|loan| loan.unlent().map(|part| part.buffer));
            let unite = Box::new(move |acks: Vec<Ack>| (total(&acks), lent));
            return Division { shares: (0..nodes).map(spoiled).collect(), unite };
        }
    };
    let operation = asked.operation;
    let stretches = Vec::from_iter((0..nodes).map(|node| match operation {
        // Equal keys must meet in one table.
        Operation::Merge => 0..if node == 0 { length } else { 0 },
        _ => start(length, node, nodes)..start(length, node + 1, nodes),
    }));
    let lengths = || stretches.iter().map(Range::len);
    let needed = if operation == Operation::AllGather { members * length } else { length };
    let has_room = output.bytes().is_ok_and(|room| room.len() >= needed);

    let copies = (operation == Operation::ReduceScatter).then(|| {
        let vector = input.bytes().unwrap_or_default();
        let copy =
            |stretch| Vec::from_iter(of_each(stretch, members, length).map(|it| &vector[it]));
        Vec::from_iter(stretches.iter().map(|stretch| copy(stretch).concat().into()))
    });
    let (input, slices) = Sliced::cut(input, Access::RemoteRead, lengths());
    let inputs = copies.unwrap_or(slices);

    let rooms = lengths().enumerate().map(|(node, length)| match operation {
        _ if !receives => 0,
        Operation::Merge if node == 0 => usize::MAX,
        _ => length,
    });
    let (output, mut outputs) = Sliced::cut(output, Access::RemoteWrite, rooms);
    if operation == Operation::AllGather {
        // No room if the caller has too little, so that the nodes tell all members of that.
        let room = |length| vec![0; if has_room { members * length } else { 0 }].into();
        outputs = lengths().map(room).collect();
    }

    let share = |(input, output): (Buffer, Buffer)| {
        request(Participation::new(asked)).input(input).output(output)
    };
    let unite = move |acks: Vec<Ack>| {
        let mut result = total(&acks);
        if let Err(CallError::Overflow { needed: told }) = &mut result
            && operation != Operation::Merge
        {
            *told = if receives { needed } else { 0 };
        }
        // The slices go here, and with them all that stands between the caller and its buffers.
        let is_gathered = operation == Operation::AllGather;
        let gathered = acks.into_iter().filter_map(|ack| ack.output.filter(|_| is_gathered));
        let gathered = Vec::from_iter(gathered);
        let (input, mut output) = (input.rejoin(), output.rejoin());
        if let (Ok(_), Some(Part { buffer, range })) = (&result, &mut output)
            && let Some(whole) = buffer.bytes_mut()
        {
            for (stretch, bytes) in stretches.iter().zip(gathered).filter(|it| !it.0.is_empty()) {
                let places = of_each(stretch, members, length).zip(bytes.chunks(stretch.len()));
                places.for_each(|(place, own)| whole[range.clone()][place].copy_from_slice(own));
            }
        }
        (result, [input, output].map(|part| Some(part?.buffer)))
    };
    Division {
        shares: inputs.into_iter().zip(outputs).map(share).collect(),
        unite: Box::new(unite),
    }
}

/// Where a node's stretch starts. Whole blocks keep elements together, and a sparse vector sparse.
fn start(length: usize, node: usize, nodes: usize) -> usize {
    length.min((length.div_ceil(BLOCK_BYTES) * node).div_ceil(nodes) * BLOCK_BYTES)
}

/// Where a stretch lies in each of so many pieces of `length`, end to end.
fn of_each(
    stretch: &Range<usize>,
    pieces: usize,
    length: usize,
) -> impl Iterator<Item = Range<usize>> {
    (0..pieces).map(move |piece| piece * length + stretch.start..piece * length + stretch.end)
}

/// The length of all results, or else the error that says most. Each node gives all members the same
/// status, so they choose the same.
fn total(acks: &[Ack]) -> Result<usize, CallError> {
    let errors = acks.iter().filter_map(|ack| ack.result.as_ref().err());
    let worst = errors.min_by_key(|error| match error {
        CallError::NodeLost { .. } => 0,
        CallError::Status(Status::MemberLost) => 2,
        CallError::Status(_) => 3,
        CallError::Overflow { .. } => 4,
        _ => 1,
    });
    worst.cloned().map_or_else(|| Ok(acks.iter().flat_map(|ack| &ack.result).sum()), Err)
}
