//! The packet operations, at every length up to several beats.

use hdl_gen::packet::{self, Beat, Packets};
use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Io, Result, Sink, Source};

use crate::tools::check_portable;

const LENGTHS: std::ops::RangeInclusive<usize> = 0..=200;
const LIMIT: u64 = 2000;
const DROPPED: [usize; 4] = [0, 1, 42, 63];
const FRONTS: [usize; 4] = [0, 1, 54, 59];
const ROOM: usize = 4;

type Lane = (Source<Beat<u8>>, Sink<Beat<u8>>);

struct Ports {
    truncate: Lane,
    drop_front: Lane,
    push_front: Lane,
    with_heads: (Lane, Source<u8>),
    zero_tail: Lane,
    merge: (Lane, Source<Beat<u8>>),
}

fn lane(io: &mut Io, name: &str, block: impl FnOnce(Packets<UInt>) -> Packets<UInt>) -> Lane {
    let (source, packets) = io.source::<Beat<u8>>(name);
    (source, io.sink(&format!("{name}_out"), block(packets)))
}

fn front(length: usize) -> Vec<u8> {
    (0..length).map(|index| !index as u8).collect()
}

fn bench() -> Result<(Bench, Ports)> {
    Bench::new(|io| {
        let (heads, head_stream) = io.source::<u8>("heads");
        let (rival, rival_stream) = io.source::<Beat<u8>>("rival");
        let fronts = FRONTS.map(|length| concat(front(length).into_iter().map(Bundle::constant)));
        Ports {
            truncate: lane(io, "truncate", |packets| {
                let length = packets.payload.head;
                packets.truncate(length)
            }),
            drop_front: lane(io, "drop", |packets| packets.drop_front(&DROPPED, |h| h.bits(..2))),
            push_front: lane(io, "push", |packets| {
                let which = packets.payload.head.bits(..2);
                packets.push_front(&fronts, which, ROOM)
            }),
            with_heads: (lane(io, "headed", |packets| packets.with_heads(head_stream)), heads),
            zero_tail: lane(io, "zeroed", |packets| {
                let first_byte = packets.at_first_beat(packets.payload.data.bytes(..1));
                packets.map(|beat| beat.zero_tail().with_head(first_byte))
            }),
            merge: (lane(io, "merge", |packets| packet::merge([packets, rival_stream])), rival),
        }
    })
}

fn bytes(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index * 7 + length) as u8).collect()
}

/// Sends each case's head and length, without stalls and then with them. `expected` gives the bytes
/// that a packet must start with, and its length.
fn check(
    choose: fn(&Ports) -> Lane,
    cases: &[(u8, usize)],
    expected: impl Fn(usize, Vec<u8>) -> (Vec<u8>, usize),
) -> Result {
    let (mut bench, ports) = bench()?;
    let (source, sink) = choose(&ports);
    let beats = |length: usize| length.div_ceil(64).max(1) as u64;
    for stall in [0.0, 0.3, 0.7] {
        bench.stall_all(stall);
        cases.iter().for_each(|&(head, length)| bench.send_packet(source, head, &bytes(length)));
        let mut deadline = bench.cycle() + 2;
        for &(head, length) in cases {
            let packet = bench.receive_packet(sink, LIMIT)?;
            let (start, total) = expected(head.into(), bytes(length));
            let shape = (packet.head, packet.last_head, packet.bytes.len());
            assert_eq!(shape, (head, head, total), "length {length}");
            assert_eq!(packet.bytes[..start.len()], start, "head {head}, length {length}");
            deadline += beats(length).max(beats(total));
        }
        assert!(stall > 0.0 || bench.cycle() <= deadline, "it is not at full rate");
        bench.run(50)?;
        assert_eq!(bench.received(sink), 0);
    }
    Ok(())
}

fn four_kinds() -> Vec<(u8, usize)> {
    LENGTHS.flat_map(|length| (0..4).map(move |kind| (kind, length))).collect()
}

#[test]
fn truncate_keeps_the_start() -> Result {
    let with_extra = |kept: usize| [0, 1, 63, 64, 300].map(|extra| (kept as u8, kept + extra));
    let cases: Vec<_> = LENGTHS.skip(1).flat_map(with_extra).collect();
    check(|ports| ports.truncate, &cases, |kept, bytes| (bytes[..kept].to_vec(), kept))
}

#[test]
fn drop_front_keeps_the_rest() -> Result {
    let rest = |kind: usize, bytes: Vec<u8>| {
        let rest = bytes.get(DROPPED[kind]..).unwrap_or_default();
        (rest.to_vec(), rest.len())
    };
    check(|ports| ports.drop_front, &four_kinds(), rest)
}

#[test]
fn push_front_adds_a_front_and_room() -> Result {
    let grown = |kind: usize, bytes: Vec<u8>| {
        let length = FRONTS[kind] + bytes.len() + ROOM;
        ([front(FRONTS[kind]), bytes].concat(), length)
    };
    check(|ports| ports.push_front, &four_kinds(), grown)
}

#[test]
fn each_packet_takes_one_item_from_a_side_stream() -> Result {
    let (mut bench, Ports { with_heads: (headed, heads), .. }) = bench()?;
    bench.stall_all(0.4);
    for length in LENGTHS.skip(1) {
        bench.send(heads, length as u8);
        bench.send_packet(headed.0, 0, &bytes(length));
    }
    for length in LENGTHS.skip(1) {
        let packet = bench.receive_packet(headed.1, LIMIT)?;
        assert_eq!((packet.head, packet.last_head), (length as u8, length as u8));
        assert_eq!(packet.bytes, bytes(length));
    }
    Ok(())
}

#[test]
fn tails_are_zeroed_and_first_beats_remembered() -> Result {
    let (mut bench, Ports { zero_tail: (source, sink), .. }) = bench()?;
    bench.stall_all(0.4);
    for length in LENGTHS.skip(1) {
        bench.send_packet(source, 0, &bytes(length));
        let beats = bench.receive(sink, length.div_ceil(64), LIMIT)?;
        let mut padded = bytes(length);
        padded.resize(64 * beats.len(), 0);
        assert_eq!(beats.iter().flat_map(|beat| beat.data).collect::<Vec<_>>(), padded);
        assert!(beats.iter().all(|beat| beat.head == padded[0]));
    }
    Ok(())
}

#[test]
fn merged_packets_stay_whole_and_take_turns() -> Result {
    let (mut bench, Ports { merge: ((first, sink), second), .. }) = bench()?;
    for stall in [0.0, 0.5] {
        bench.stall_all(stall);
        for length in LENGTHS {
            bench.send_packet(first, 0, &bytes(length));
            bench.send_packet(second, 1, &bytes(length));
        }
        let mut next_length = [0; 2];
        for turn in 0..2 * LENGTHS.count() {
            let packet = bench.receive_packet(sink, LIMIT)?;
            let input = usize::from(packet.head);
            assert!(stall > 0.0 || input == turn % 2);
            assert_eq!((packet.last_head, packet.bytes), (packet.head, bytes(next_length[input])));
            next_length[input] += 1;
        }
    }
    Ok(())
}

#[test]
fn the_blocks_are_portable() -> Result {
    check_portable(bench()?.0.design())
}
