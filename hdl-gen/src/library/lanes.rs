//! Keeps the nets that control a wide payload narrow.
//!
//! A placer can copy a register that has many loads, but logic that enables or selects a thousand
//! bits must reach them all after it has settled. So a wide payload moves in *lanes*, side by side and
//! in step. Each lane has control registers of its own, which keeps synthesis from merging them.

use std::cmp::Reverse;
use std::ops::Range;

use crate::ir::context::build;
use crate::ir::graph::Op;
use crate::lang::interface::{leaves, rebuild};
use crate::prelude::*;

/// The most bits that one lane has: a beat, and a little beside it.
pub const LANE_BITS: usize = 560;
/// A field that is too wide for a lane is cut at whole words of a simulator.
const WORD_BITS: usize = 32;

/// Which bits of each field of a payload go in which lane.
pub struct Lanes {
    /// For each field, its pieces from the lowest up.
    pieces: Vec<Vec<(usize, Range<usize>)>>,
    count: usize,
}

impl Lanes {
    pub fn of(shape: impl Signal) -> Self {
        let widths = Vec::from_iter(leaves(&shape).into_iter().map(|leaf| leaf.width()));
        let mut widest_first = Vec::from_iter(widths.iter().copied().enumerate());
        widest_first.sort_by_key(|&(_, width)| Reverse(width));
        let (mut pieces, mut taken) = (vec![Vec::new(); widths.len()], vec![0]);
        for (field, width) in widest_first {
            let cuts = if width > LANE_BITS { width.div_ceil(LANE_BITS - WORD_BITS) } else { 1 };
            let step = width.div_ceil(cuts).next_multiple_of(WORD_BITS).max(1);
            for low in (0..width).step_by(step) {
                let bits = low..width.min(low + step);
                let is_free = |lane: &usize| {
                    taken[*lane] + bits.len() <= LANE_BITS
                        && pieces[field].iter().all(|(other, _)| other != lane)
                };
                let lane = (0..taken.len()).find(is_free).unwrap_or(taken.len());
                taken.resize(taken.len().max(lane + 1), 0);
                taken[lane] += bits.len();
                pieces[field].push((lane, bits));
            }
        }
        Self { pieces, count: taken.len() }
    }

    /// `value`, with no bits left but those of `lane`.
    fn part<T: Signal>(&self, value: T, lane: usize) -> T {
        let parts = leaves(&value).into_iter().zip(&self.pieces).map(|(field, pieces)| {
            let own = pieces.iter().find(|piece| piece.0 == lane);
            own.map_or(uint(0, 0), |(_, bits)| field.bits(bits.clone()))
        });
        rebuild(&value, parts.collect())
    }

    fn join<T: Signal>(&self, parts: &[T]) -> T {
        let fields = Vec::from_iter(parts.iter().map(leaves));
        let whole = |(field, pieces): (usize, &Vec<(usize, _)>)| {
            concat(pieces.iter().map(|&(lane, _)| fields[lane][field]))
        };
        rebuild(&parts[0], self.pieces.iter().enumerate().map(whole).collect())
    }

    /// Describes `block` for each lane of `value`, whose number it is given.
    pub fn map<T: Signal>(value: T, block: impl Fn(usize, T) -> T) -> T {
        let lanes = Self::of(value);
        if lanes.count == 1 {
            return block(0, value);
        }
        lanes.join(&Vec::from_iter(
            (0..lanes.count).map(|lane| block(lane, lanes.part(value, lane))),
        ))
    }
}

/// Describes `block` for each lane of `inputs`, of which there is at least one. It must only move payloads, never look at them.
#[track_caller]
pub fn in_lanes<T: Signal>(
    inputs: Vec<Stream<T>>,
    block: impl Fn(Vec<Stream<T>>) -> Stream<T>,
) -> Stream<T> {
    let lanes = Lanes::of(inputs[0].payload);
    // The first lane speaks for all.
    let lane_of = |lane: usize| {
        let narrowed = inputs.iter().map(|input| Stream {
            valid: input.valid,
            payload: lanes.part(input.payload, lane),
            ready: if lane == 0 { input.ready } else { wire_like(input.ready) },
        });
        block(narrowed.collect())
    };
    let results = Vec::from_iter((0..lanes.count).map(lane_of));
    let Stream { valid, ready, .. } = results[0];
    results[1..].iter().for_each(|other| other.ready.set(ready));
    let payload = lanes.join(&Vec::from_iter(results.iter().map(|result| result.payload)));
    Stream { valid, payload, ready }
}

/// Whether `signal` is known by now to come straight from a register.
pub fn is_registered(signal: Bool) -> bool {
    build(|graph| {
        let source = |&id: &usize| match graph.nodes[id].combinational_inputs()[..] {
            [only] if graph.nodes[id].is_wiring() => Some(only),
            _ => None,
        };
        // A loop of wires is reported later.
        let chain =
            std::iter::successors(Some(signal.0.peek(graph)), source).take(graph.nodes.len());
        chain.last().is_some_and(|id| matches!(graph.nodes[id].op, Op::Register(_)))
    })
}

/// `value` a cycle later, in registers without an enable. It counts only after `valid` has held.
#[track_caller]
pub fn sample_freely<T: Signal>(value: T, valid: Bool) -> T {
    let sampled = value.sample(true.constant());
    build(|graph| {
        let cue = valid.0.peek(graph);
        let registers = Vec::from_iter(leaves(&sampled).into_iter().map(|leaf| leaf.peek(graph)));
        graph.cues.extend(registers.into_iter().map(|register| (register, cue)));
    });
    sampled
}

/// `value` a cycle after `valid` has held. Logic enables no more than one lane, as nothing has to stay.
#[track_caller]
pub fn sample_when<T: Signal>(valid: Bool, value: T) -> T {
    if value.width() <= LANE_BITS || is_registered(valid) {
        return value.sample(valid);
    }
    Lanes::map(value, |lane, part| match lane {
        0 => part.sample(valid),
        _ => sample_freely(part, valid),
    })
}
