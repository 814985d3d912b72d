//! What the library does for the sake of timing, and that it changes no result: lanes, the pipelines
//! of deep memories, and the reset tree.

use std::collections::VecDeque;

use hdl_gen::packet::{self, Beat};
use hdl_gen::prelude::*;
use hdl_gen::{RESET_TREE_CYCLES, reset_tree};
use hdl_testbench::{Bench, Result};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::tools::{check_portable, yosys};

/// Three lanes: one field is cut in two.
#[derive(Bundle, Clone, Copy, Debug, PartialEq)]
struct Wide {
    long: [u8; 90],
    beat: [u8; 64],
    last: bool,
}

#[module]
fn wide_path(x: Stream<WideSig>) -> Stream<WideSig> {
    let (odd, even) = x.cut().fork();
    let is_odd = odd.payload.last;
    let merged = round_robin([odd.filter(is_odd), even.filter(!is_odd)]);
    let (mut pipe, word) = Pipeline::new(merged.queue(8));
    step!(pipe, word);
    step!(pipe, word);
    pipe.finish_with_skid(word).pipelined(|pipe, word| {
        meet!(pipe, word = pipe.ask(|| pipe.flow(word).stage().payload));
        word
    })
}

#[test]
fn the_lanes_of_a_wide_payload_stay_in_step_under_stalls() -> Result {
    let (mut bench, (source, sink)) = Bench::new(|io| {
        let (source, stream) = io.source::<Wide>("x");
        (source, io.sink::<Wide>("y", wide_path(stream)))
    })?;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for stalls in [0.0, 0.3, 0.7] {
        bench.stall_all(stalls);
        let mut draw =
            |_| Wide { long: random.random(), beat: random.random(), last: random.random() };
        let sent = Vec::from_iter((0..300).map(&mut draw));
        bench.send_all(source, sent.clone());
        assert_eq!(bench.receive(sink, sent.len(), 10_000)?, sent);
    }
    check_portable(bench.design())
}

#[module]
fn crowded(inputs: [Stream<packet::BeatSig<UInt>>; 2]) -> Stream<packet::BeatSig<UInt>> {
    let counts = [(); 3].map(|()| reg(uint(500, 0)));
    let merged = packet::merge(inputs);
    counts.iter().for_each(|count| count.set(concat([count.bits(1..), merged.valid.pack()])));
    merged.map_head(|head| head ^ counts.map(|it| it.bit(0)).pack().widen(128))
}

#[test]
fn neither_a_wide_merge_nor_a_reset_makes_a_wide_net() {
    let design = Design::new("top", || {
        output("y", crowded(["a", "b"].map(input_stream::<Beat<u128>>)));
        reset_tree();
    });
    let fan_out = yosys(&design.unwrap()).fan_out;
    assert!((500..=600).contains(&fan_out.logic.loads), "{fan_out:?}");
    assert!((500..=800).contains(&fan_out.reset.loads), "{fan_out:?}");
}

#[module]
fn cycles(copies: usize) -> Vec<UInt> {
    let counts = Vec::from_iter((0..copies).map(|_| reg(uint(300, 0))));
    counts.iter().for_each(|count| count.set(*count + 1));
    counts.into_iter().map(|count| count.bits(..8)).collect()
}

#[test]
fn every_leaf_of_a_reset_tree_lets_go_in_the_same_cycle() -> Result {
    let (mut bench, counts) = Bench::new(|io| {
        let own = counter(256);
        own.set(own + 1);
        let counts =
            [cycles(7), cycles(1), reset_when(false.constant(), || cycles(2)), vec![own]].concat();
        let counts =
            counts.into_iter().enumerate().map(|(at, it)| io.output::<u8>(&format!("y{at}"), it));
        let counts = Vec::from_iter(counts);
        reset_tree();
        counts
    })?;
    for _ in 0..2 {
        bench.run(20)?;
        assert!(
            counts.iter().all(|&count| usize::from(bench.get(count)) == 20 - RESET_TREE_CYCLES)
        );
        bench.reset()?;
    }
    check_portable(bench.design())
}

#[derive(Bundle, Clone, Copy)]
struct Access {
    write: bool,
    write_at: U<2>,
    bytes: [u8; 10],
    mask: U<10>,
    read: bool,
    read_at: U<2>,
}

#[test]
fn a_fetch_sees_what_a_read_would_have_and_takes_longer_in_a_deeper_memory() -> Result {
    let sizes = [(4096, 2), (8192, 4), (49_152, 5)];
    let (mut bench, (access, words, (source, sink))) = Bench::new(|io| {
        let (access, now) = io.input::<Access>("access");
        let words = sizes.map(|(depth, cycles)| {
            let ram = Ram::<[u8; 10]>::ultra(depth);
            let spread = |at: UInt| concat([uint(index_width(depth) - 3, 0), at, uint(1, 0)]);
            let write =
                || ram.write_bytes(true.constant(), spread(now.write_at), now.bytes, now.mask);
            // The write port may be described before the read or after it.
            if cycles == 4 {
                when(now.write, write);
            }
            let word = ram.fetch(now.read, spread(now.read_at));
            if cycles != 4 {
                when(now.write, write);
            }
            assert_eq!(latency(now.read, word), cycles);
            io.output::<[u8; 10]>(&format!("word{depth}"), word)
        });
        let (source, stream) = io.source::<u64>("x");
        (access, words, (source, io.sink::<u64>("y", stream.queue(8192))))
    })?;

    let mut random = ChaCha8Rng::seed_from_u64(3);
    let (mut stored, mut latest, mut history) = ([[0; 10]; 4], None, VecDeque::new());
    for cycle in 0..1000 {
        let is_filling = cycle < 4;
        let write_at = if is_filling { cycle } else { random.random_range(0..4) };
        let mask = if is_filling { 0x3ff } else { random.random_range(0..0x400) };
        let (write, read) = (is_filling || random.random(), !is_filling && random.random());
        let (bytes, read_at): ([u8; 10], usize) = (random.random(), random.random_range(0..4));
        let at = |index: usize| U::new(index as u128);
        bench.set(
            access,
            Access {
                write,
                write_at: at(write_at),
                bytes,
                mask: U::new(mask),
                read,
                read_at: at(read_at),
            },
        );
        bench.step()?;
        latest = read.then_some(stored[read_at]).or(latest);
        history.push_front(latest);
        (0..10)
            .filter(|at| write && mask >> at & 1 == 1)
            .for_each(|at| stored[write_at][at] = bytes[at]);
        for (&word, (_, cycles)) in words.iter().zip(sizes) {
            let expected = history.get(cycles - 1).copied().flatten();
            assert!(expected.is_none_or(|it| it == bench.get(word)), "{cycles} cycles, at {cycle}");
        }
    }

    // A deep queue fills, and then runs at full rate.
    bench.set_backpressure(sink, 1.0);
    bench.send_all(source, 0..20_000);
    bench.run(9000)?;
    bench.set_backpressure(sink, 0.0);
    assert_eq!(bench.receive(sink, 20_000, 20_010)?, Vec::from_iter(0..20_000));
    check_portable(bench.design())
}
