//! Registers and wires.

use super::bundle::Bundle;
use super::interface::{leaves, rebuild};
use super::signal::{Operand, Signal};
use super::uint::{UInt, index_width, uint};
use crate::error::ErrorKind;
use crate::ir::context::build;
use crate::ir::graph::{Graph, NodeId, Op, Register};

/// A register that reset sets to the constant `initial`. It keeps its value unless it is set.
#[track_caller]
pub fn reg<S: Signal>(initial: impl Operand<Sig = S>) -> S {
    declare(initial.into_signal(None), "a register", |graph, initial| {
        if graph.constant_of(initial).is_none() {
            graph.fail(ErrorKind::Misuse, "a register's reset value must be a constant");
        }
        register(graph, graph.width(initial), Some(initial))
    })
}

/// A register without reset, of the type and widths of `shape`. Data paths need no reset, and are
/// smaller and faster without it.
#[track_caller]
pub fn reg_like<S: Signal>(shape: S) -> S {
    declare(shape, "a register", |graph, shape| register(graph, graph.width(shape), None))
}

/// A register that can count from 0 to `values - 1`, and is 0 after reset.
#[track_caller]
pub fn counter(values: usize) -> UInt {
    reg(uint(index_width(values), 0))
}

/// A register that holds the constant `initial` once the FPGA is configured, and that no reset
/// touches. The logic that makes a reset needs one, and so does state that must outlast a reset.
///
/// It stores inverted the bits that start as one, since tools agree only on how to start at zero.
#[track_caller]
pub fn reg_at_power_on<S: Signal>(initial: impl Operand<Sig = S>) -> S {
    let initial = initial.into_signal(None);
    let mut values = Vec::new();
    for leaf in leaves(&initial) {
        build(|graph| {
            if graph.constant_of(leaf.peek(graph)).is_none() {
                graph.fail(ErrorKind::Misuse, "a register's power-on value must be a constant");
            }
        });
        values.push(reg_from_zero(leaf) ^ leaf);
    }
    rebuild(&initial, values)
}

/// As [`reg_like`], but zero from the start.
#[track_caller]
pub fn reg_from_zero<S: Signal>(shape: S) -> S {
    declare(shape, "a register", |graph, shape| {
        let register = Register { starts_at_zero: true, ..Register::new(graph.domain, None) };
        graph.push(Op::Register(register), graph.width(shape))
    })
}

/// A wire that carries `default` wherever it is not set.
#[track_caller]
pub fn wire<S: Signal>(default: impl Operand<Sig = S>) -> S {
    let default = default.into_signal(None);
    let wire = wire_like(default).map_leaves("", &mut |_, _, leaf| leaf.in_stage_of_its_values());
    wire.set(default);
    build(|graph| {
        for leaf in leaves(&wire) {
            let node = leaf.peek(graph);
            graph.nodes[node].assignments.iter_mut().for_each(|step| step.is_default = true);
        }
    });
    wire
}

/// A wire of the type and widths of `shape`, which must be set under every condition. It can be
/// read before it is set, which is how a value flows backwards.
#[track_caller]
pub fn wire_like<S: Signal>(shape: S) -> S {
    declare(shape, "a wire", |graph, shape| graph.push(Op::Wire, graph.width(shape)))
}

/// As [`wire_like`], for a value of the type `B`.
#[track_caller]
pub fn wire_of<B: Bundle>() -> B::Sig {
    wire_like(B::zeros())
}

pub(crate) fn register(graph: &mut Graph, width: usize, reset_value: Option<NodeId>) -> NodeId {
    graph.push(Op::Register(Register::new(graph.domain, reset_value)), width)
}

/// Changes what the register `signal` is marked as.
pub(crate) fn mark(signal: UInt, change: impl FnOnce(&mut Register)) {
    build(|graph| {
        let node = signal.node(graph);
        if let Op::Register(register) = &mut graph.nodes[node].op {
            change(register);
        }
    });
}

#[track_caller]
fn declare<S: Signal>(shape: S, what: &str, node: impl Fn(&mut Graph, NodeId) -> NodeId) -> S {
    let mut declared = Vec::new();
    for leaf in leaves(&shape) {
        declared.push(UInt::make(|graph| {
            graph.require_unconditional(what);
            let leaf = leaf.peek(graph);
            if graph.width(leaf) == 0 { leaf } else { node(graph, leaf) }
        }));
    }
    rebuild(&shape, declared)
}
