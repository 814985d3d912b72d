//! Random expressions against plain integer arithmetic, on two simulators.

use std::fmt::Write;

use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Result};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::tools::icarus;

const WIDTHS: [usize; 12] = [0, 1, 2, 7, 8, 31, 32, 33, 64, 65, 100, 128];
const INPUTS: usize = 4;
const EXPRESSIONS: usize = 150;
const VECTORS: usize = 40;

/// A signal, and what it must be for each vector of inputs.
#[derive(Clone)]
struct Term {
    signal: UInt,
    values: Vec<u128>,
}

fn mask(width: usize) -> u128 {
    u128::MAX.checked_shr(128 - width as u32).unwrap_or(0)
}

impl Term {
    fn new(signal: UInt, value: impl Fn(usize) -> u128) -> Self {
        Self { signal, values: (0..VECTORS).map(|v| value(v) & mask(signal.width())).collect() }
    }
}

struct Generator {
    random: ChaCha8Rng,
    /// Terms that may be used again, so that logic is shared as well as nested.
    pool: Vec<Term>,
}

impl Generator {
    fn number(&mut self) -> u128 {
        let any = self.random.random();
        *[0, 1, u128::MAX, any, any, any, any & 0x3f].choose(&mut self.random).unwrap()
    }

    fn width(&mut self) -> usize {
        *WIDTHS.choose(&mut self.random).unwrap()
    }

    fn leaf(&mut self, width: usize) -> Term {
        if self.random.random_ratio(1, 8) {
            let value = self.number() & mask(width);
            return Term::new(uint(width, value), |_| value);
        }
        let among = if self.random.random() { INPUTS } else { self.pool.len() };
        let whole = self.pool[..among].choose(&mut self.random).unwrap();
        let low = self.random.random_range(0..=whole.signal.width().saturating_sub(width.max(1)));
        Term::new(whole.signal.bits(low..).resize(width), |v| whole.values[v] >> low)
    }

    fn term(&mut self, width: usize, depth: usize) -> Term {
        if depth == 0 {
            return self.leaf(width);
        }
        let term = match self.random.random_range(0..8) {
            0..4 => self.arithmetic(width, depth - 1),
            4 | 5 => self.choice(width, depth - 1),
            6 => self.shift(width, depth - 1),
            _ => {
                let cut = self.random.random_range(0..=width);
                let (low, high) = (self.term(cut, depth - 1), self.term(width - cut, depth - 1));
                let value = |v: usize| low.values[v] | high.values[v].unbounded_shl(cut as u32);
                Term::new(concat([low.signal, high.signal]), value)
            }
        };
        if self.random.random_ratio(1, 10) {
            self.pool.push(term.clone());
        }
        term
    }

    fn arithmetic(&mut self, width: usize, depth: usize) -> Term {
        let (left, right) = (self.term(width, depth), self.term(width, depth));
        let (a, b) = (left.signal, right.signal);
        let (signal, model): (_, fn(u128, u128) -> u128) = match self.random.random_range(0..9) {
            0 => (a + b, u128::wrapping_add),
            1 => (a - b, u128::wrapping_sub),
            2 => (a * b, u128::wrapping_mul),
            3 => (a & b, |a, b| a & b),
            4 => (a | b, |a, b| a | b),
            5 => (a ^ b, |a, b| a ^ b),
            6 => (a.min(b), u128::min),
            7 => (a.max(b), u128::max),
            _ => (!a, |a, _| !a),
        };
        Term::new(signal, |v| model(left.values[v], right.values[v]))
    }

    fn shift(&mut self, width: usize, depth: usize) -> Term {
        let distance_width = self.random.random_range(0..9);
        let (a, distance) = (self.term(width, depth), self.term(distance_width, depth));
        let (fixed, is_fixed) = (self.random.random_range(0..width + 2), self.random.random());
        let by = |v: usize| if is_fixed { fixed as u32 } else { distance.values[v] as u32 };
        if self.random.random() {
            let signal = if is_fixed { a.signal << fixed } else { a.signal << distance.signal };
            Term::new(signal, |v| a.values[v].unbounded_shl(by(v)))
        } else {
            let signal = if is_fixed { a.signal >> fixed } else { a.signal >> distance.signal };
            Term::new(signal, |v| a.values[v].unbounded_shr(by(v)))
        }
    }

    fn choice(&mut self, width: usize, depth: usize) -> Term {
        let (condition, holds) = self.condition(depth);
        let (a, b) = (self.term(width, depth), self.term(width, depth));
        let signal = if self.random.random() {
            condition.select(a.signal, b.signal)
        } else {
            let chosen = wire_like(a.signal);
            when(condition, || chosen.set(a.signal)).otherwise(|| chosen.set(b.signal));
            chosen
        };
        Term::new(signal, |v| if holds[v] { a.values[v] } else { b.values[v] })
    }

    fn condition(&mut self, depth: usize) -> (Bool, Vec<bool>) {
        let width = self.width();
        let (left, right) = (self.term(width, depth), self.leaf(width));
        let (a, b) = (left.signal, right.signal);
        let (signal, model): (_, &dyn Fn(u128, u128) -> bool) = match self.random.random_range(0..9)
        {
            0 => (a.eq(b), &|a, b| a == b),
            1 => (a.ne(b), &|a, b| a != b),
            2 => (a.lt(b), &|a, b| a < b),
            3 => (a.le(b), &|a, b| a <= b),
            4 => (a.gt(b), &|a, b| a > b),
            5 => (a.ge(b), &|a, b| a >= b),
            6 => (a.any(), &|a, _| a != 0),
            7 => (a.all(), &|a, _| a == mask(width)),
            _ => (a.parity(), &|a, _| a.count_ones() % 2 == 1),
        };
        (signal, (0..VECTORS).map(|v| model(left.values[v], right.values[v])).collect())
    }
}

#[test]
fn random_expressions_equal_integer_arithmetic() -> Result {
    let mut generator = Generator { random: ChaCha8Rng::seed_from_u64(1), pool: Vec::new() };
    let (mut bench, (go, inputs, outputs)) = Bench::new(|io| {
        let inputs: [_; INPUTS] = std::array::from_fn(|index| {
            let (handle, signal) = io.input::<u128>(&format!("x{index}"));
            let values: Vec<_> = (0..VECTORS).map(|_| generator.number()).collect();
            generator.pool.push(Term { signal, values: values.clone() });
            (handle, values)
        });
        let (go, enable) = io.input::<bool>("go");
        let outputs: [_; EXPRESSIONS] = std::array::from_fn(|index| {
            let width = generator.width();
            let Term { signal, values } = generator.term(width, 1 + index % 3);
            // Half are computed under an enable, in a process's temporaries.
            let signal = if index % 2 == 0 { signal } else { signal.sample(enable) };
            (io.output::<u128>(&format!("y{index}"), signal.widen(128)), values)
        });
        (go, inputs, outputs)
    })?;
    let mut harness = String::from("module harness;\nlogic clk = 0, rst = 0, go = 1;\n");
    (0..INPUTS).for_each(|index| writeln!(harness, "logic [127:0] x{index};").unwrap());
    (0..EXPRESSIONS).for_each(|index| writeln!(harness, "wire [127:0] y{index};").unwrap());
    harness += "testbench under_test (.*);\ninitial begin\n";
    let mut expected = Vec::new();
    bench.set(go, true);
    for vector in 0..VECTORS {
        for (index, (input, values)) in inputs.iter().enumerate() {
            bench.set(*input, values[vector]);
            writeln!(harness, "x{index} = 128'd{};", values[vector]).unwrap();
        }
        bench.step()?;
        harness += "#1 clk = 1; #1 clk = 0;\n";
        for (index, (output, values)) in outputs.iter().enumerate() {
            assert_eq!(bench.get(*output), values[vector], "y{index}, vector {vector}");
            writeln!(harness, "$display(\"y{index} %0d\", y{index});").unwrap();
            expected.push(format!("y{index} {}", values[vector]));
        }
    }
    let printed = icarus(bench.design(), &(harness + "end\nendmodule\n"));
    assert_eq!(printed.lines().count(), expected.len());
    printed.lines().zip(&expected).for_each(|(line, expected)| assert_eq!(line, expected));
    bench.lint()
}
