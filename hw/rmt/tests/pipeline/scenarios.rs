//! What the interpreter cannot tell: whether checksums are right, and what happens in time.

use dpu_abi::counters::Counter;
use dpu_abi::rmt::*;
use dpu_rmt_program::{Image, Order};
use hdl_gen::prelude::*;
use hdl_testbench::Result;

use crate::frames::{self, Frame, Ipv4Frame, ROCE, checksum};
use crate::programs::*;
use crate::rig::{DIRECTIONS, Rig, SIZES};

const OUTSIDE: u32 = 0xcb00_7101;
const OUTSIDE_PORT: u16 = 0xfedc;
/// Frames of two beats that outlast the loading of a program.
const LOAD_FRAMES: u16 = 14_000;
const NO_PROGRAM: Image = Image { sizes: SIZES, ingress: None, egress: None };

fn nat() -> Image {
    let (odd_a, odd_b) =
        (set(SOURCE_ADDRESS, u32::MAX, Value::DataLow), set(PORTS, 0xffff_0000, Value::DataHigh));
    let data = u64::from(OUTSIDE_PORT) << 48 | u64::from(OUTSIDE);
    always(Action { odd_a, odd_b, ..blank() }, data, &[])
}

fn translated(frame: &Ipv4Frame) -> Frame {
    let (addresses, ports) = ([OUTSIDE, frame.addresses[1]], [OUTSIDE_PORT, frame.ports[1]]);
    Ipv4Frame { addresses, ports, ..frame.clone() }.bytes()
}

fn in_vxlan(inner: &[u8]) -> Frame {
    let payload = [&[8, 0, 0, 0, 0, 0, 42, 0], inner].concat();
    Ipv4Frame { payload, has_udp_checksum: false, ..Ipv4Frame::new(frames::UDP, frames::VXLAN, 0) }
        .bytes()
}

fn wrapping() -> Image {
    let mut bytes = [0; FRONT_BYTES];
    bytes[..50].copy_from_slice(&in_vxlan(&[]));
    [16, 24, 38].into_iter().for_each(|field| bytes[field..field + 2].fill(0));
    let at = |word, is_summed| Blank { at: small(word), is_used: true, is_summed };
    let template = Template {
        bytes,
        words: U::new(25),
        ip_length: at(8, true),
        ip_length_less: 14,
        udp_length: at(19, false),
        udp_length_less: 34,
        checksum: at(12, false),
        sum: !checksum(&bytes[14..34]),
        ..blank()
    };
    always(Action { pushes: true, ..blank() }, 0, &[template])
}

/// Writes `mark` over the first 8 bytes of every frame.
fn marking(mark: u8) -> Image {
    let even_a = set(ETHERNET_FRONT, u32::MAX, Value::DataLow);
    let odd_a = set(ETHERNET_FRONT + 1, u32::MAX, Value::DataHigh);
    always(Action { even_a, odd_a, ..blank() }, u64::from_le_bytes([mark; 8]), &[])
}

fn of_length(bytes: usize) -> Frame {
    Ipv4Frame::new(frames::UDP, 53, bytes - 42).bytes()
}

#[test]
fn translated_frames_equal_those_built_with_the_new_address() -> Result {
    let mut rig = Rig::running(&nat())?;
    let mut cases = Vec::new();
    for tags in 0..3 {
        let roce = (12..160).step_by(4).chain([1036, 4124, 9000]).map(|it| (frames::UDP, ROCE, it));
        let others = (0..30).flat_map(|it| [(frames::UDP, 53, it), (frames::TCP, 80, it)]);
        for (protocol, port, bytes) in roce.chain(others) {
            let frame = Ipv4Frame { tags, ..Ipv4Frame::new(protocol, port, bytes) };
            cases.push(Ipv4Frame { has_udp_checksum: false, ..frame.clone() });
            cases.push(Ipv4Frame {
                option_words: if port == ROCE { 0 } else { bytes % 11 },
                ..frame
            });
        }
    }
    for direction in DIRECTIONS {
        cases.iter().for_each(|case| rig.send(direction, Source::Host, &case.bytes()));
        let left = rig.frames(direction)?;
        assert_eq!(left.len(), cases.len());
        for ((_, frame), case) in left.iter().zip(&cases) {
            assert_eq!(*frame, translated(case), "{case:?}");
        }
    }
    rig.bench.lint()
}

#[test]
fn a_wrong_icrc_stays_wrong_by_as_much() -> Result {
    let mut rig = Rig::running(&nat())?;
    let case = Ipv4Frame::new(frames::UDP, ROCE, 100);
    // Even the one that would be right after the translation.
    let (mut crafted, right) = (case.bytes(), translated(&case));
    let icrc = crafted.len() - 4..;
    crafted[icrc.clone()].copy_from_slice(&right[icrc.clone()]);
    let left = rig.pass(Direction::Ingress, &crafted)?.unwrap();
    assert_ne!(left[icrc.clone()], right[icrc.clone()]);

    for at in [50, 80, icrc.start + 1] {
        let damaged = |mut frame: Frame| {
            frame[at] ^= 0x10;
            frame
        };
        assert_eq!(
            rig.pass(Direction::Ingress, &damaged(case.bytes()))?,
            Some(damaged(right.clone()))
        );
    }
    let with_options = Ipv4Frame { option_words: 1, ..case };
    assert_eq!(rig.pass(Direction::Ingress, &with_options.bytes())?, None);
    assert_eq!(rig.count(Counter::RxPipelineDrops)?, 1);
    Ok(())
}

/// The cycles in which beats have left, counted from the first that was sent.
fn cycles_of(rig: &mut Rig, direction: Direction, frames: &[Frame]) -> Result<Vec<u64>> {
    let start = rig.bench.cycle();
    frames.iter().for_each(|frame| rig.send(direction, Source::Host, frame));
    rig.drain()?;
    Ok(match direction {
        Direction::Ingress => {
            rig.bench.take_timed(rig.ports.inward).iter().map(|it| it.0 - start).collect()
        }
        Direction::Egress => {
            rig.bench.take_timed(rig.ports.to_wire).iter().map(|it| it.0 - start).collect()
        }
    })
}

#[test]
fn a_beat_passes_in_every_cycle_at_any_frame_size() -> Result {
    let mixed: Vec<_> = (0..400).map(|it| of_length(60 + it * 53 % 140)).collect();
    let sizes = [60, 64, 65, 128, 129, 1500].map(|bytes| vec![of_length(bytes); 200]);
    let mut rig = Rig::new(SIZES)?;
    for (image, latencies) in [(nat(), [24, 24]), (NO_PROGRAM, [1, 1])] {
        rig.load(&image)?;
        for (direction, latency) in DIRECTIONS.into_iter().zip(latencies) {
            for frames in sizes.iter().chain([&mixed]) {
                let beats: usize = frames.iter().map(|frame| frame.len().div_ceil(64)).sum();
                let expected: Vec<_> = (latency..).take(beats).collect();
                assert_eq!(cycles_of(&mut rig, direction, frames)?, expected);
            }
        }
    }
    Ok(())
}

#[test]
fn the_directions_share_a_frame_in_every_cycle_and_ingress_never_waits() -> Result {
    const FRAMES: usize = 600;
    let mut rig = Rig::running(&nat())?;
    // The shortest frames fill 60% of the cycles at 100 Gb/s. Longer ones leave room for both.
    for (bytes, idle, most_cycles) in
        [(60, 0.4, 2 * FRAMES), (60, 0.0, 2 * FRAMES), (65, 0.0, 2 * FRAMES + 1)]
    {
        let case = Ipv4Frame::new(frames::UDP, 53, bytes - 42);
        rig.bench.set_idle(rig.ports.from_wire, idle);
        for direction in DIRECTIONS {
            (0..FRAMES).for_each(|_| rig.send(direction, Source::Host, &case.bytes()));
        }
        rig.bench.run(most_cycles as u64 + 24)?;
        let left = [rig.bench.received(rig.ports.inward), rig.bench.received(rig.ports.to_wire)];
        assert_eq!(left, [FRAMES * bytes.div_ceil(64); 2], "{bytes} bytes, idle {idle}");
        for direction in DIRECTIONS {
            assert!(rig.frames(direction)?.iter().all(|(_, frame)| *frame == translated(&case)));
        }
    }
    Ok(())
}

#[test]
fn popping_and_deep_parsing_never_hold_the_input_up() -> Result {
    let mut rig = Rig::running(&always(Action { pop: VLAN, ..blank() }, 0, &[]))?;
    let frame =
        |it: usize| Ipv4Frame { tags: it % 5, ..Ipv4Frame::new(frames::UDP, 53, it * 7 % 100) };
    let frames: Vec<_> = (0..600).map(|it| frame(it).bytes()).collect();
    let beats: usize = frames.iter().map(|frame| frame.len().div_ceil(64)).sum();
    for (direction, latency) in DIRECTIONS.into_iter().zip([30, 26]) {
        let last = *cycles_of(&mut rig, direction, &frames)?.last().unwrap();
        assert!(
            last < beats as u64 + latency,
            "{direction:?} took {last} cycles for {beats} beats"
        );
    }
    assert_eq!(rig.count(Counter::RxPipelineDrops)?, 0);
    Ok(())
}

#[test]
fn wrapped_frames_leave_without_a_gap() -> Result {
    let mut rig = Rig::running(&wrapping())?;
    let frames: Vec<_> = (60..300).chain([4170]).map(of_length).collect();
    frames.iter().for_each(|frame| rig.send(Direction::Egress, Source::Engine, frame));
    let wrapped: Vec<_> = frames.iter().map(|frame| (Destination::Wire, in_vxlan(frame))).collect();
    assert!(rig.frames(Direction::Egress)? == wrapped);
    let cycles = cycles_of(&mut rig, Direction::Egress, &frames)?;
    assert!(cycles.iter().copied().eq((24..).take(cycles.len())));
    Ok(())
}

#[test]
fn ingress_drops_and_counts_whole_frames_when_pushes_fill_it() -> Result {
    let mut rig = Rig::running(&wrapping())?;
    let lengths = (0..600).map(|it| if it % 50 == 49 { 9000 } else { 64 });
    let frames: Vec<_> = lengths.map(of_length).collect();
    frames.iter().for_each(|frame| rig.send(Direction::Ingress, Source::Wire, frame));
    rig.bench.flush(rig.ports.from_wire, rig.bench.unsent(rig.ports.from_wire) as u64)?;
    let left = rig.frames(Direction::Ingress)?;
    assert!(left.iter().all(|(_, frame)| frame[50..] == frames[0] || frame[50..] == frames[49]));
    let lost = (frames.len() - left.len()) as u64;
    assert!(lost > 0 && left.len() > 200);
    assert_eq!(
        [rig.count(Counter::RxPipelineDrops)?, rig.count(Counter::PipelineOverflows)?],
        [lost; 2]
    );
    Ok(())
}

/// Does `change` under a load of numbered frames, shallow and deep. None may be lost, out of order
/// or marked in part. Gives each direction's marks, without repeats; an unmarked frame has 2.
fn marks_during(rig: &mut Rig, change: impl FnOnce(&mut Rig) -> Result) -> Result<[Vec<u8>; 2]> {
    const FRAMES: u16 = LOAD_FRAMES;
    for number in 0..FRAMES {
        let case = Ipv4Frame {
            tags: usize::from(number % 97 == 0) * 2,
            ..Ipv4Frame::new(frames::TCP, number, 40)
        };
        let frame = [&[2; 8], &case.bytes()[8..], &number.to_be_bytes()].concat();
        DIRECTIONS.into_iter().for_each(|direction| rig.send(direction, Source::Host, &frame));
    }
    change(rig)?;
    assert!(rig.bench.unsent(rig.ports.from_wire) > 100, "the load ended before the change");
    Ok(DIRECTIONS.map(|direction| {
        let left = rig.frames(direction).unwrap();
        assert_eq!(left.len(), usize::from(FRAMES));
        for (number, (_, frame)) in (0_u16..).zip(&left) {
            assert!(frame.ends_with(&number.to_be_bytes()) && frame[..8] == [frame[0]; 8]);
        }
        let mut marks: Vec<_> = left.iter().map(|(_, frame)| frame[0]).collect();
        marks.dedup();
        marks
    }))
}

#[test]
fn each_frame_sees_one_whole_program() -> Result {
    // Its parser, stage, action and entry all differ from those of `marking`.
    let mut other = marking(0xbb);
    for pipeline in other.ingress.iter_mut().chain(&mut other.egress) {
        (pipeline.slots[2].first.headers, pipeline.slots[3].first.headers) = (VLAN, ETHERNET);
        let mut stage = pipeline.stages[0].clone();
        let action = &mut stage.actions[0];
        (action.even_a.pair, action.odd_a.pair) = (U::new(7), U::new(7));
        pipeline.stages[0].entries.clear();
        pipeline.stages.push(stage);
    }
    let mut rig = Rig::new(SIZES)?;
    for (image, marks) in
        [(marking(0xaa), [2, 0xaa]), (other, [0xaa, 0xbb]), (NO_PROGRAM, [0xbb, 2])]
    {
        assert_eq!(marks_during(&mut rig, |rig| rig.load(&image))?, [marks; 2]);
    }
    Ok(())
}

#[test]
fn a_program_that_is_not_committed_changes_nothing() -> Result {
    let mut rig = Rig::running(&marking(0xaa))?;
    let orders = wrapping().orders(9);
    let unfinished =
        |rig: &mut Rig| orders[..orders.len() - 1].iter().try_for_each(|it| rig.give(it));
    assert_eq!(marks_during(&mut rig, unfinished)?, [[0xaa]; 2]);
    assert_eq!(rig.bench.read(rig.ports.cpu, RMT_RUNNING)?.tag, 7);
    assert_eq!(rig.hits(Direction::Egress, 0, SIZES.default_index())?, LOAD_FRAMES.into());
    assert_eq!(rig.bench.read(rig.ports.cpu, RMT_SIZES)?, SIZES);
    Ok(())
}

#[test]
fn each_frame_sees_an_entry_before_or_after_its_update() -> Result {
    let mut rig = Rig::running(&marking(0xaa))?;
    let (exact, ternary) = (SIZES.exact_index(Key::default(), 1), SIZES.ternary_index(3));
    let steps = [
        (SIZES.default_index(), 3),
        (ternary, 4),
        (ternary, 5),
        (exact, 6),
        (exact, 7),
        (exact, 0),
        (ternary, 0),
    ];
    let update = |rig: &mut Rig| {
        for ((index, mark), direction) in
            steps.into_iter().flat_map(|it| DIRECTIONS.map(|to| (it, to)))
        {
            let data = u64::from_le_bytes([mark; 8]);
            let value = Entry { data, valid: mark != 0, is_live: true, ..Entry::default() };
            let place = Place { index: index as u16, stage: 0, direction };
            rig.give(&Order::new(RMT_ENTRY, Put { place, value }))?;
        }
        Ok(())
    };
    assert_eq!(marks_during(&mut rig, update)?, [[0xaa, 3, 4, 5, 6, 7, 5, 3]; 2]);
    assert_eq!(rig.hits(Direction::Ingress, 0, exact)?, 0);
    Ok(())
}

#[test]
fn a_pattern_that_is_being_rewritten_is_never_seen_in_part() -> Result {
    // Every frame starts with eight bytes of 2. Each near miss differs from that in one slice alone.
    const FRONT: u128 = 0x0202_0202;
    let mut image = marking(0xaa);
    let mask = Key { containers: u32::MAX.into(), ..Key::default() };
    for pipeline in image.ingress.iter_mut().chain(&mut image.egress) {
        let containers = [ETHERNET_FRONT as u8; 4];
        pipeline.stages[0].stage = Stage { containers, mask, continues: false };
    }
    let mut rig = Rig::running(&image)?;
    let steps = [
        (5, FRONT | 0xf0, 3),
        (5, FRONT & !0x0200, 4),
        (5, FRONT | 0xf0, 5),
        (9, FRONT, 6),
        (5, FRONT, 7),
        (5, FRONT | 0xf000, 8),
    ];
    let update = |rig: &mut Rig| {
        for ((rank, containers, mark), direction) in
            steps.into_iter().flat_map(|it| DIRECTIONS.map(|to| (it, to)))
        {
            let (key, data) = (Key { containers, ..Key::default() }, u64::from_le_bytes([mark; 8]));
            let value = Entry { key, mask, data, valid: true, is_live: true, ..Entry::default() };
            let place = Place { index: SIZES.ternary_index(rank) as u16, stage: 0, direction };
            rig.give(&Order::new(RMT_ENTRY, Put { place, value }))?;
        }
        Ok(())
    };
    assert_eq!(marks_during(&mut rig, update)?, [[0xaa, 6, 7, 6]; 2]);
    Ok(())
}
