//! What an action does to a header vector.

use dpu_abi::rmt::{ActionSig, Destination, OperationSig, TransferSig, Value};
use hdl_gen::prelude::*;

use crate::choose::pick;
use crate::vector::{PushSig, Vector};
use crate::words::{blend, rotate};

/// `vector` after `action`, or as it was unless it `acts`.
///
/// Each operation reaches only half of the containers. That halves what it must choose from, and
/// leaves each container a choice of three, which is one LUT a bit.
#[named]
pub fn apply(action: ActionSig, acts: Bool, vector: Vector, data: UInt, hash: UInt) -> Vector {
    let sources: Vec<_> = vector.containers.into_iter().chain([hash, vector.flow_hash]).collect();
    let transfer = |it: TransferSig| {
        rotate(it.from.lt(sources.len()).select(pick(it.from, &sources), 0), it.rotation, 1)
    };
    let transfers = [transfer(action.transfer_a), transfer(action.transfer_b)];

    let mut containers = vector.containers;
    let lanes = [[action.even_a, action.even_b], [action.odd_a, action.odd_b]];
    for (parity, operations) in lanes.into_iter().enumerate() {
        let reach: Vec<_> = vector.containers.into_iter().skip(parity).step_by(2).collect();
        for operation in operations {
            let result = operate(operation, pick(operation.pair, &reach), data, transfers);
            let is_used = acts & operation.mask.any();
            for (pair, container) in containers.iter_mut().skip(parity).step_by(2).enumerate() {
                *container = (is_used & operation.pair.eq(pair)).select(result, *container);
            }
        }
    }

    let push =
        PushSig { is_wanted: true.constant(), after: action.push_after, template: action.template };
    let redirects = acts
        & action.destination.ne(Destination::Normal)
        & vector.destination.ne(Destination::Drop);
    Vector {
        containers,
        pop: vector.pop | acts.select(action.pop, 0),
        push: (acts & action.pushes).select(push, vector.push),
        verifies: vector.verifies | (acts & action.verifies),
        destination: redirects.select(action.destination, vector.destination),
        ..vector
    }
}

/// A transfer arrives late, so it does not pass the adder.
#[named]
fn operate(operation: OperationSig, container: UInt, data: UInt, transfers: [UInt; 2]) -> UInt {
    let OperationSig { mask, constant, value, adds, .. } = operation;
    let argument = value.eq(Value::DataLow).select(data.bits(..32), data.bits(32..));
    let operand = value.eq(Value::Constant).select(constant, argument);
    let computed = adds.select(container, 0) + (operand & mask);
    let transferred = value.eq(Value::TransferA).select(transfers[0], transfers[1]);
    let is_transfer = value.is_any(&[Value::TransferA, Value::TransferB]);
    blend(mask, is_transfer.select(transferred, computed), container)
}
