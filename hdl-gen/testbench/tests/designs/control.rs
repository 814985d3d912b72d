//! Random nests of `when` and `switch`, against an interpreter of the same statements.

use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Result};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::tools::check_portable;

const PROGRAMS: usize = 24;
/// Wires, then registers with a reset, then registers without.
const TARGETS: usize = 9;
const WIRES: usize = 3;
const RESET: usize = 6;

/// Its fourth code is no variant, so a `switch` takes no arm for it.
#[derive(Bundle, Clone, Copy)]
enum Mode {
    Off,
    Slow,
    Fast,
}

#[derive(Clone, Copy)]
enum Test {
    Bit(usize),
    Fixed(bool),
}

enum Statement {
    /// The target takes a register's value plus a number.
    Set {
        target: usize,
        source: usize,
        plus: u8,
    },
    When(Vec<(Test, Vec<Statement>)>, Vec<Statement>),
    /// On two bits of the input.
    Switch(usize, [Vec<Statement>; 3]),
}

fn statements(random: &mut ChaCha8Rng, depth: usize) -> Vec<Statement> {
    let statement = |random: &mut ChaCha8Rng| match random.random_range(0..6) {
        kind if depth == 3 || depth > 0 && kind < 3 => Statement::Set {
            target: random.random_range(0..TARGETS),
            source: random.random_range(WIRES..RESET),
            plus: random.random_range(0..4),
        },
        5 => {
            let arms = [(); 3].map(|()| statements(random, depth + 1));
            Statement::Switch(random.random_range(0..5), arms)
        }
        _ => {
            let arms = (0..random.random_range(1..4)).map(|_| {
                let test = match random.random_range(0..8) {
                    6.. => Test::Fixed(random.random()),
                    bit => Test::Bit(bit),
                };
                (test, statements(random, depth + 1))
            });
            Statement::When(arms.collect(), statements(random, depth + 1))
        }
    };
    let count = random.random_range(if depth == 0 { 1..4 } else { 0..3 });
    (0..count).map(|_| statement(random)).collect()
}

#[named]
fn describe(statements: &[Statement], bits: UInt, targets: &[UInt]) {
    let test = |test: Test| match test {
        Test::Bit(bit) => bits.bit(bit),
        Test::Fixed(value) => value.constant(),
    };
    for statement in statements {
        match statement {
            &Statement::Set { target, source, plus } => {
                let sum = targets[source] + plus;
                targets[target].set(sum);
            }
            Statement::When(arms, last) => {
                let mut chain = when(test(arms[0].0), || describe(&arms[0].1, bits, targets));
                for (condition, arm) in &arms[1..] {
                    chain = chain.else_when(test(*condition), || describe(arm, bits, targets));
                }
                chain.otherwise(|| describe(last, bits, targets));
            }
            Statement::Switch(low, arms) => {
                let mode = Mode::unpack(bits.bits(*low..low + 2));
                switch(mode, |mode| describe(&arms[mode as usize], bits, targets));
            }
        }
    }
}

#[module]
fn nest(statements: &[Statement], bits: UInt) -> UInt {
    let declare = |index: usize| match index {
        ..WIRES => wire(bits),
        WIRES..RESET => reg(index as u8),
        _ => reg_like(bits),
    };
    let targets: Vec<_> = (0..TARGETS).map(declare).collect();
    describe(statements, bits, &targets);
    when(bits.all(), || targets[WIRES..].iter().for_each(|target| target.set(1)));
    concat(targets)
}

fn interpret(statements: &[Statement], bits: u8, now: &[u8], next: &mut [u8]) {
    let holds = |test: Test| match test {
        Test::Bit(bit) => bits >> bit & 1 == 1,
        Test::Fixed(value) => value,
    };
    for statement in statements {
        let taken = match statement {
            &Statement::Set { target, source, plus } => {
                next[target] = now[source].wrapping_add(plus);
                None
            }
            Statement::When(arms, last) => {
                Some(arms.iter().find(|arm| holds(arm.0)).map_or(last, |arm| &arm.1))
            }
            Statement::Switch(low, arms) => arms.get(usize::from(bits >> low & 3)),
        };
        taken.into_iter().for_each(|arm| interpret(arm, bits, now, next));
    }
}

#[test]
fn nested_arms_do_what_their_source_says() -> Result {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let programs: Vec<_> = (0..PROGRAMS).map(|_| statements(&mut random, 0)).collect();
    let (mut bench, (input, outputs)) = Bench::new(|io| {
        let (input, bits) = io.input::<u8>("bits");
        let outputs = programs.iter().enumerate().map(|(index, statements)| {
            io.output::<[u8; TARGETS]>(&format!("targets_{index}"), nest(statements, bits))
        });
        (input, outputs.collect::<Vec<_>>())
    })?;
    bench.set(input, u8::MAX);
    bench.run(1)?;
    let mut states = [[1; TARGETS]; PROGRAMS];
    for cycle in 0..2000 {
        let bits = random.random_range(0..u8::MAX);
        bench.set(input, bits);
        for (index, now) in states.iter_mut().enumerate() {
            now[..WIRES].fill(bits);
            let mut next = *now;
            interpret(&programs[index], bits, now, &mut next);
            now[..WIRES].copy_from_slice(&next[..WIRES]);
            assert_eq!(bench.get(outputs[index]), *now, "program {index}, cycle {cycle}");
            *now = next;
        }
        bench.run(1)?;
    }
    check_portable(bench.design())
}

/// In one block, `valid` would seem to wait for `ready`, which the consumer makes from `valid`.
#[test]
fn wires_that_are_set_together_make_no_false_loop() -> Result {
    #[module]
    fn producer(go: Bool, word: UInt, ready: Bool) -> (Bool, UInt) {
        let (valid, sent, first, second) = (wire(false), wire(0_u8), wire(0_u8), wire(0_u8));
        when(go, || {
            valid.set(word.any());
            sent.set_when(ready, word);
            first.set(word + 1);
            second.set(first + 1);
        });
        (valid, sent ^ second.sample(go))
    }
    check_portable(&Design::new("top", || {
        let ready = wire_like(bool::zeros());
        let (valid, sent) = producer(input::<bool>("go"), input::<u8>("word"), ready);
        ready.set(valid & input::<bool>("open"));
        output("sent", sent);
    })?)
}
