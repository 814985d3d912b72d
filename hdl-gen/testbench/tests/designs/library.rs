//! The library's smaller blocks, each against a model in plain Rust.

use std::collections::BTreeSet;

use hdl_gen::axi_stream::{narrow, widen};
use hdl_gen::packet::{Beat, FrameLimits, LastBeat, WhenFull, frame_fifo};
use hdl_gen::prelude::*;
use hdl_testbench::verilator::Sources;
use hdl_testbench::{Bench, Input, Output, Result, Sink, Source};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::tools::check_portable;

type Lane<T, V = T> = (Source<T>, Sink<V>);

const NUMBERS: usize = 6;
const WORD_BYTES: [usize; 3] = [1, 8, 64];

/// What the blocks without a handshake are given in a cycle.
#[derive(Bundle, Clone, Copy)]
struct Given {
    up: bool,
    down: bool,
    read_at: U<2>,
    write_at: U<2>,
    byte: u8,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq)]
struct Shown {
    count: U<3>,
    any: bool,
    is_empty: bool,
    wrapped: U<3>,
    word: u8,
    sliced: u8,
    sliced_wire: u8,
    powered: u8,
    last_index: U<2>,
    last_bytes: U<7>,
    length: U<9>,
}

struct Ports {
    given: Input<Given>,
    shown: Output<Shown>,
    numbers: Lane<U<3>>,
    widths: [Lane<Beat<()>>; 3],
    frames: Lane<Beat<()>>,
    repeated: Lane<u8>,
    piped: Lane<u8>,
}

#[module]
fn without_handshake(given: GivenSig) -> ShownSig {
    let GivenSig { up, down, read_at, write_at, byte } = given;
    let Occupancy { count, any, is_empty } = Occupancy::new(5).track(up, down);
    let words = ForwardingRam::like(byte, 4);
    words.write(up, write_at, byte);

    let (sliced, sliced_wire, powered) = (reg(0_u8), wire(0xff_u8), reg_at_power_on(0xa5_u8));
    for target in [sliced, sliced_wire] {
        target.bits(..4).set_when(up, byte.bits(..4));
        target.bits(2..6).set_when(down, byte.bits(4..));
        target.bit(7).set(up);
    }
    // It takes only what a test gives, not what the inputs hold as the reset begins.
    powered.bits(..4).set_when(up & true.constant().delayed() & byte.eq(0x33), byte.bits(..4));
    let last = LastBeat::of_length(byte);
    ShownSig {
        count,
        any,
        is_empty,
        wrapped: wrapping_count(5, up),
        word: words.read(true.constant(), read_at),
        sliced,
        sliced_wire,
        powered,
        last_index: last.index,
        last_bytes: last.bytes,
        length: last.length(),
    }
}

/// Gives `x + x²`, by way of a RAM that holds the squares once it has been swept.
#[module]
fn piped(x: Stream<UInt>) -> Stream<UInt> {
    let (squares, (is_ready, address)) = (Ram::<u8>::block(256), sweep(256));
    squares.write(!is_ready, address, address * address);
    let (mut pipe, x) = Pipeline::new(x.pass_when(is_ready));
    meet!(pipe, square = pipe.read(squares, x));
    step!(pipe, square);
    step!(pipe, x, square);
    pipe.finish(x + square)
}

fn bench() -> Result<(Bench, Ports)> {
    Bench::new(|io| {
        let (given, signals) = io.input::<Given>("given");
        let (freed, numbers) = io.flow_source::<U<3>>("freed");
        let numbers = free_list(NUMBERS, numbers, Prefer::Unused);
        let widths = WORD_BYTES.map(|bytes| {
            let (source, beats) = io.source::<Beat<()>>(&format!("wide{bytes}"));
            (source, io.sink(&format!("wide{bytes}_out"), widen(narrow(beats, bytes))))
        });
        let (frames, beats) = io.source::<Beat<()>>("frames");
        let limits = FrameLimits { beats: 8, frame_beats: 3, when_full: WhenFull::Wait };
        let (whole, _) = frame_fifo(beats, false.constant(), &limits);
        let (counts, stream) = io.source::<u8>("counts");
        let count = stream.payload;
        let (repeated, index, _) = stream.repeat(256, |index| index.eq(count));
        let (xs, x) = io.source::<u8>("x");
        Ports {
            given,
            shown: io.output("shown", without_handshake(signals)),
            numbers: (freed, io.sink("numbers", numbers)),
            widths,
            frames: (frames, io.sink("whole", whole)),
            repeated: (counts, io.sink("indices", repeated.with(index))),
            piped: (xs, io.sink("y", piped(x))),
        }
    })
}

#[test]
fn counters_slices_and_the_forwarding_ram_follow_their_models() -> Result {
    let (mut bench, ports) = bench()?;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let (mut count, mut wrapped, mut words, mut sliced) = (0, 0, [None; 4], 0);
    for _ in 0..500 {
        let (up, down) = (count < 5 && random.random(), count > 0 && random.random());
        let [read_at, write_at] = [(); 2].map(|()| random.random_range(0..4_usize));
        let byte = random.random::<u8>();
        let [read, write] = [read_at, write_at].map(|at| U::new(at as u128));
        bench.set(ports.given, Given { up, down, read_at: read, write_at: write, byte });
        bench.run(1)?;

        let change = |old: u8| {
            let old = if up { old & 0xf0 | byte & 0x0f } else { old };
            let old = if down { old & 0xc3 | (byte >> 4) << 2 } else { old };
            old & 0x7f | u8::from(up) << 7
        };
        (count, wrapped) = (count + up as u128 - down as u128, (wrapped + up as u128) % 5);
        words[write_at] = if up { Some(byte) } else { words[write_at] };
        sliced = change(sliced);
        let shown = bench.get(ports.shown);
        assert_eq!((shown.count.get(), shown.any, shown.is_empty), (count, count > 0, count == 0));
        assert_eq!((shown.wrapped.get(), shown.sliced), (wrapped, sliced));
        assert_eq!(shown.sliced_wire, change(0xff));
        assert!(words[read_at].is_none_or(|word| word == shown.word));
        let index = u128::from(byte.saturating_sub(1) / 64);
        let last = (shown.last_index.get(), shown.last_bytes.get(), shown.length.get());
        assert_eq!(last, (index, u128::from(byte) - 64 * index, byte.into()));
    }
    Ok(())
}

#[test]
fn a_power_on_value_is_there_at_first_and_no_reset_brings_it_back() -> Result {
    let (mut bench, ports) = bench()?;
    bench.run(2)?;
    assert_eq!(bench.get(ports.shown).powered, 0xa5);
    let idle = Given { up: false, down: false, read_at: U::ZERO, write_at: U::ZERO, byte: 0x33 };
    bench.set(ports.given, Given { up: true, ..idle });
    bench.run(1)?;
    bench.set(ports.given, idle);
    bench.reset()?;
    let shown = bench.get(ports.shown);
    assert_eq!((shown.powered, shown.sliced), (0xa3, 0));
    Ok(())
}

#[test]
fn a_free_list_gives_each_number_once_until_it_is_freed() -> Result {
    let (mut bench, Ports { numbers: (freed, numbers), .. }) = bench()?;
    bench.stall_all(0.3);
    let first = BTreeSet::from_iter(bench.receive(numbers, NUMBERS, 100)?);
    assert_eq!(first, (0..NUMBERS as u128).map(U::new).collect());
    bench.run(20)?;
    let returned = [4, 0, 5, 2, 1, 3].map(U::new);
    bench.send_all(freed, returned);
    assert_eq!(bench.receive(numbers, NUMBERS, 100)?, returned);
    Ok(())
}

#[test]
fn packets_survive_narrowing_and_widening() -> Result {
    let (mut bench, ports) = bench()?;
    bench.stall_all(0.3);
    let packets: Vec<Vec<u8>> = (0..=130).map(|length| (1..=length).collect()).collect();
    for (source, sink) in ports.widths {
        packets.iter().for_each(|packet| bench.send_packet(source, (), packet));
        for packet in &packets {
            assert_eq!(&bench.receive_packet(sink, 1000)?.bytes, packet);
        }
    }
    Ok(())
}

#[test]
fn a_frame_fifo_drops_only_overlong_frames() -> Result {
    let (mut bench, Ports { frames: (source, sink), .. }) = bench()?;
    bench.stall_all(0.3);
    let lengths = [1, 192, 193, 64, 255, 129, 192, 192, 5];
    lengths.iter().for_each(|&length| bench.send_packet(source, (), &vec![length; length.into()]));
    for length in lengths.into_iter().filter(|&length| length <= 192) {
        assert_eq!(bench.receive_packet(sink, 200)?.bytes, vec![length; length.into()]);
    }
    Ok(())
}

#[test]
fn a_stream_repeats_and_a_pipeline_carries_values_through_stalls() -> Result {
    let (mut bench, Ports { repeated, piped, .. }) = bench()?;
    bench.stall_all(0.4);
    bench.send_all(repeated.0, [2, 0, 1]);
    assert_eq!(bench.receive(repeated.1, 6, 100)?, [0, 1, 2, 0, 0, 1]);
    bench.send_all(piped.0, 0..=255);
    let expected = Vec::from_iter((0..=255_u8).map(|x| x.wrapping_mul(x).wrapping_add(x)));
    assert_eq!(bench.receive(piped.1, 256, 2000)?, expected);
    Ok(())
}

#[test]
fn synthesis_is_told_a_power_on_value() -> Result {
    let design = Design::new("top", || {
        let has_begun = reg_at_power_on(false);
        has_begun.set_when(input::<bool>("go"), true);
        output("y", has_begun);
    })?;
    let folder = tempfile::tempdir().unwrap();
    let netlist = folder.path().join("netlist.json");
    let options = hdl_synth::Options { netlist: Some(netlist.clone()), ..Default::default() };
    hdl_synth::synthesize("top", &Sources::from(&design).files, &options, |_| {}).unwrap();
    // Without one, Yosys leaves it `x`.
    assert!(std::fs::read_to_string(netlist).unwrap().contains(r#""INIT": "0""#));
    Ok(())
}

#[test]
fn every_tool_takes_them() -> Result {
    check_portable(bench()?.0.design())
}
