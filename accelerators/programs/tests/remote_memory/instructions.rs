//! Random programs, against the interpreter of the crate `rbpf`.

use std::collections::HashMap;

use dpu_programs_host::client::run;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::assembly::*;
use crate::scene::{Scene, bytes_of};

/// The first argument words become the registers, and all of them the stack.
const BYTES: i16 = 160;

fn number(random: &mut impl Rng) -> u64 {
    let edge = 1_u64 << [0, 5, 6, 7, 15, 31, 32, 63].choose(random).unwrap();
    match random.random_range(0..4) {
        0 => edge.wrapping_add_signed(random.random_range(-1..=1)),
        1 => edge.wrapping_neg(),
        _ => random.random::<u64>() >> random.random_range(0..64),
    }
}

/// One that `rbpf` has. A jump skips the addition that comes with it.
fn instruction(random: &mut impl Rng) -> Code {
    let [target, source] = [(); 2].map(|()| random.random_range(0..10));
    let (immediate, is_wide) = (number(random) as i32, random.random());
    let with_operand = |opcode: u8, offset, immediate, from_register| match from_register {
        true => slot(opcode | 8, target, source, offset, 0),
        false => slot(opcode, target, 0, offset, immediate),
    };
    let (size, bytes) = *[(0x00, 4), (0x08, 2), (0x10, 1), (0x18, 8)].choose(random).unwrap();
    let place = -random.random_range(bytes..=BYTES);
    let class = if is_wide { 7 } else { 4 };
    match random.random_range(0..20) {
        0 => set_wide(target, number(random)),
        // `rbpf` cannot negate the lowest number.
        1 => [slot(0x47, target, 0, 0, 2), slot(0x80 | class, target, 0, 0, 0)].concat(),
        2 => {
            let bits = *[16, 32, 64].choose(random).unwrap();
            slot(if is_wide { 0xdc } else { 0xd4 }, target, 0, 0, bits)
        }
        3 | 4 => slot(0x61 | size, target, 10, place, 0),
        5 => slot(0x62 | size, 10, 0, place, immediate),
        6 | 7 => slot(0x63 | size, 10, source, place, 0),
        8..12 => {
            let condition = [1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13].choose(random).unwrap() << 4;
            // `rbpf` does not extend the sign of a wide jump's immediate.
            let (class, immediate) =
                if is_wide { (5, immediate & i32::MAX) } else { (6, immediate) };
            [
                with_operand(condition | class, 1, immediate, random.random()),
                slot(0x07, source, 0, 0, 77),
            ]
            .concat()
        }
        _ => {
            let operation = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12].choose(random).unwrap() << 4;
            let code = with_operand(operation | class, 0, immediate, random.random());
            // Nor does it clear the high half after a narrow remainder by zero.
            let clearing = (operation | class == 0x94).then(|| slot(0xbc, target, target, 0, 0));
            [code, clearing.unwrap_or_default()].concat()
        }
    }
}

fn compare(seed: u64, programs: usize) {
    let mut scene = Scene::with_faults(seed, 0.0);
    let caller = scene.connect("caller");
    let offsets = || (0..BYTES).step_by(8);
    let start = offsets().flat_map(|at| [load(0, 1, at), store(10, at - BYTES, 0)]);
    let start = start.chain((0..10).map(|it| load(it, 10, 8 * i16::from(it) - BYTES)));
    let start = Vec::from_iter(start).concat();
    let end = Vec::from_iter((0..10).flat_map(|it| store(10, -BYTES - 8 - 8 * i16::from(it), it)));
    for _ in 0..programs {
        let body = Vec::from_iter((0..40).flat_map(|_| instruction(&mut scene.random)));
        let code = [&start[..], &body, &end].concat();
        let program = scene.load(caller, "random", &[code.clone(), answer(240)].concat());
        // The reference copies its stack out to where its arguments were.
        let out = (0..240).step_by(8).flat_map(|at| [load(0, 10, at - 240), store(1, at, 0)]);
        let reference =
            [store(10, -512, 1), code, load(1, 10, -512), out.flatten().collect(), exit()].concat();
        let reference = rbpf::EbpfVmRaw::new(Some(&reference)).unwrap();
        let mut expected = HashMap::new();
        for _ in 0..8 {
            let arguments = words([(); 20].map(|()| number(&mut scene.random)));
            let mut memory = [arguments.clone(), vec![0; 80]].concat();
            reference.execute_program(&mut memory).unwrap();
            let request = run(program, &arguments).output(vec![0; 240]);
            expected.insert(scene.world.async_post_req(caller, request), memory);
        }
        while let Some(ack) = scene.world.poll_ack_req(caller).unwrap() {
            assert_eq!(expected[&ack.id], bytes_of(ack).unwrap(), "seed {seed}: {body:02x?}");
        }
    }
    scene.finish([]);
}

#[test]
fn random_programs_agree_with_an_independent_interpreter() {
    compare(0, 30);
}

#[test]
#[ignore = "a soak"]
fn programs_soak() {
    compare(1, 1000);
}

/// `rbpf` has none of these, so Rust's own arithmetic is the reference.
#[test]
fn the_signed_and_swapping_instructions_do_as_the_standard_says() {
    type Reference = fn(i64, i64) -> i64;
    fn narrow(value: i32) -> i64 {
        (value as u32).into()
    }
    let cases: [(Code, Reference); 12] = [
        (slot(0x87, 0, 0, 0, 0), |a, _| a.wrapping_neg()),
        (slot(0x3f, 0, 2, 1, 0), |a, b| if b == 0 { 0 } else { a.wrapping_div(b) }),
        (slot(0x9f, 0, 2, 1, 0), |a, b| if b == 0 { a } else { a.wrapping_rem(b) }),
        (slot(0x3c, 0, 2, 1, 0), |a, b| {
            if b as i32 == 0 { 0 } else { narrow((a as i32).wrapping_div(b as i32)) }
        }),
        (slot(0x9c, 0, 2, 1, 0), |a, b| {
            narrow(if b as i32 == 0 { a as i32 } else { (a as i32).wrapping_rem(b as i32) })
        }),
        (slot(0xbf, 0, 2, 8, 0), |_, b| (b as i8).into()),
        (slot(0xbf, 0, 2, 32, 0), |_, b| (b as i32).into()),
        (slot(0xbc, 0, 2, 16, 0), |_, b| narrow((b as i16).into())),
        (slot(0x89, 0, 1, 3, 0), |a, _| ((a >> 24) as i16).into()),
        (slot(0xd7, 0, 0, 0, 32), |a, _| narrow((a as i32).swap_bytes())),
        ([slot(0x06, 0, 0, 0, 1), set(0, 0)].concat(), |a, _| a),
        ([slot(0x25, 0, 0, 1, -2), set(0, 0)].concat(), |a, _| if a == -1 { a } else { 0 }),
    ];
    let mut scene = Scene::new();
    let caller = scene.connect("caller");
    for (code, reference) in cases {
        let whole = [load(0, 1, 0), load(2, 1, 8), code.clone(), store(10, -8, 0), answer(8)];
        let program = scene.load(caller, "one", &whole.concat());
        let edges =
            [[i64::MIN, -1], [i32::MIN.into(), -1], [-7, 0], [-1, 1 << 32], [-13, 4], [13, -4]];
        let others = [(); 6].map(|()| [(); 2].map(|()| number(&mut scene.random) as i64));
        for [a, b] in edges.into_iter().chain(others) {
            let request = run(program, &words([a as u64, b as u64])).output(vec![0; 8]);
            let found = word(&scene.call(caller, request).unwrap()) as i64;
            assert_eq!(found, reference(a, b), "{code:02x?} of {a} and {b}");
        }
    }
    scene.finish([]);
}
