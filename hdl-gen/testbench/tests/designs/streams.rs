//! The stream library, under random stalls and at full rate.

use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Io, Options, Result, Sink, Source};

use crate::tools::check_portable;

const COUNT: u16 = 600;
const LIMIT: u64 = 30_000;

/// A block with one input and one output.
struct Lane {
    name: &'static str,
    source: Source<u16>,
    sink: Sink<u16>,
    /// Its latency, if it runs at full rate.
    latency: Option<u64>,
    model: fn(u16) -> Option<u16>,
}

struct Ports {
    lanes: Vec<Lane>,
    fork: (Source<u16>, [Sink<u16>; 2]),
    split: (Source<u16>, [Sink<u16>; 2]),
    route: (Source<u16>, [Sink<u16>; 3]),
    join: ([Source<u16>; 2], Sink<u32>),
    priority: ([Source<u16>; 3], Sink<u16>),
    round_robin: ([Source<u16>; 3], Sink<u16>),
}

#[module]
fn polynomial(x: Stream<UInt>) -> Stream<UInt> {
    let (mut pipe, x) = Pipeline::new(x);
    let original = pipe.hold(x);
    let square = pipe.step(x * x);
    pipe.filter(!pipe.get(original).bit(0));
    let doubled = pipe.step(square + square);
    let sum = pipe.step(doubled + pipe.get(original));
    pipe.finish(sum)
}

/// A pipeline that cannot stall, and so starts work only while its queue has room.
#[module]
fn credited(x: Stream<UInt>, stages: usize, depth: usize) -> Stream<UInt> {
    let may_start = wire_like(x.valid);
    let (mut pipe, mut value) = Pipeline::from_flow(x.pass_when(may_start).into_flow());
    for _ in 0..stages {
        value = pipe.step(value);
    }
    let (results, has_room) = pipe.flow(value).queue_with_slack(depth, stages);
    may_start.set(has_room);
    results
}

type Block = fn(Stream<UInt>) -> Stream<UInt>;

fn lanes(io: &mut Io) -> Vec<Lane> {
    let mut lane = |name, block: Block, latency, model| {
        let (source, stream) = io.source::<u16>(name);
        Lane { name, source, sink: io.sink(&format!("{name}_out"), block(stream)), latency, model }
    };
    let same: fn(u16) -> Option<u16> = Some;
    vec![
        lane("stage", Stream::stage, Some(1), same),
        lane("skid", Stream::skid, Some(0), same),
        lane("cut", Stream::cut, Some(1), same),
        lane("queue_2", |x| x.queue(2), None, same),
        lane("queue_4", |x| x.queue(4), Some(2), same),
        lane("queue_128", |x| x.queue(128), Some(2), same),
        lane("queue_256", |x| x.queue(256), Some(3), same),
        lane("queue_through_4", |x| x.queue_through(4), Some(0), same),
        lane("queue_through_256", |x| x.queue_through(256), Some(0), same),
        lane("link_0", |x| x.link(0), Some(0), same),
        lane("link_1", |x| x.link(1), Some(3), same),
        lane("link_2", |x| x.link(2), Some(4), same),
        lane("link_7", |x| x.link(7), Some(9), same),
        lane("link_32", |x| x.link(32), Some(35), same),
        lane("credited", |x| credited(x, 3, 8), Some(5), same),
        lane("barely_credited", |x| credited(x, 3, 4), None, same),
        lane("polynomial", polynomial, Some(3), |x| {
            (x % 2 == 0).then(|| x.wrapping_mul(x).wrapping_mul(2).wrapping_add(x))
        }),
    ]
}

fn sources<const N: usize>(io: &mut Io, name: &str) -> ([Source<u16>; N], [Stream<UInt>; N]) {
    let both: [_; N] = std::array::from_fn(|i| io.source::<u16>(&format!("{name}_{i}")));
    (both.each_ref().map(|pair| pair.0), both.map(|pair| pair.1))
}

fn fan_out<const N: usize>(
    io: &mut Io,
    name: &str,
    block: fn(UInt, Stream<UInt>) -> Vec<Stream<UInt>>,
) -> (Source<u16>, [Sink<u16>; N]) {
    let (source, stream) = io.source::<u16>(name);
    let mut results = block(stream.payload, stream).into_iter();
    (source, std::array::from_fn(|i| io.sink(&format!("{name}_{i}"), results.next().unwrap())))
}

fn bench(seed: u64) -> Result<(Bench, Ports)> {
    Bench::with_options(Options::seeded(seed), |io| {
        let (pair, [left, right]) = sources(io, "pair");
        let ((ranked, by_rank), (equals, by_turn)) = (sources(io, "rank"), sources(io, "turn"));
        Ports {
            lanes: lanes(io),
            fork: fan_out(io, "forked", |_, x| <[_; 2]>::from(x.fork()).into()),
            split: fan_out(io, "split", |n, x| <[_; 2]>::from(x.split(n.bit(0))).into()),
            route: fan_out(io, "route", |n, x| x.route(n.bits(..2), 3)),
            join: (pair, io.sink("joined", left.join(right).map(Signal::pack))),
            priority: (ranked, io.sink("ranked", priority(by_rank))),
            round_robin: (equals, io.sink("turns", round_robin(by_turn))),
        }
    })
}

fn numbers(keep: impl Fn(u16) -> bool) -> Vec<u16> {
    (0..COUNT).filter(|&n| keep(n)).collect()
}

fn expect(bench: &mut Bench, sink: Sink<u16>, expected: Vec<u16>) -> Result {
    assert_eq!(bench.receive(sink, expected.len(), LIMIT)?, expected);
    bench.run(20)?;
    assert_eq!(bench.received(sink), 0);
    Ok(())
}

#[test]
fn nothing_is_lost_or_repeated_under_stalls() -> Result {
    for (seed, (idle, backpressure)) in (0..).zip([(0.0, 0.9), (0.5, 0.5), (0.8, 0.1), (0.1, 0.3)])
    {
        let (mut bench, ports) = bench(seed)?;
        for lane in &ports.lanes {
            bench.set_idle(lane.source, idle);
            bench.set_backpressure(lane.sink, backpressure);
            bench.send_all(lane.source, 0..COUNT);
        }
        for lane in &ports.lanes {
            expect(&mut bench, lane.sink, (0..COUNT).filter_map(lane.model).collect())?;
        }
    }
    Ok(())
}

#[test]
fn blocks_have_the_latency_and_rate_that_they_claim() -> Result {
    let (mut bench, ports) = bench(0)?;
    for lane in &ports.lanes {
        let Some(latency) = lane.latency else { continue };
        bench.reset()?;
        bench.send_all(lane.source, 0..COUNT);
        bench.run(u64::from(COUNT) + latency)?;
        let timed = |n| Some((u64::from(n) + latency, (lane.model)(n)?));
        let expected: Vec<_> = (0..COUNT).filter_map(timed).collect();
        assert_eq!(bench.take_timed(lane.sink), expected, "{}", lane.name);
    }
    Ok(())
}

#[test]
fn a_queue_holds_at_least_its_depth() -> Result {
    let (mut bench, ports) = bench(0)?;
    for lane in &ports.lanes {
        let Some(depth) = lane.name.strip_prefix("queue_") else { continue };
        bench.set_backpressure(lane.sink, 1.0);
        bench.send_all(lane.source, 0..depth.trim_start_matches("through_").parse().unwrap());
        bench.flush(lane.source, 300)?;
        assert_eq!(bench.received(lane.sink), 0);
    }
    Ok(())
}

#[test]
fn payloads_fan_out_and_join() -> Result {
    let (mut bench, Ports { fork, split, route, join, .. }) = bench(1)?;
    bench.stall_all(0.4);
    for source in [fork.0, split.0, route.0, join.0[0]] {
        bench.send_all(source, 0..COUNT);
    }
    bench.send_all(join.0[1], (0..COUNT).map(|n| !n));
    for (index, sink) in (0..).zip(route.1) {
        expect(&mut bench, sink, numbers(|n| n % 4 == index))?;
    }
    for (index, (forked, split)) in (0..).zip(fork.1.into_iter().zip(split.1)) {
        expect(&mut bench, forked, numbers(|_| true))?;
        expect(&mut bench, split, numbers(|n| n % 2 != index))?;
    }
    let pairs: Vec<_> = (0..COUNT).map(|n| u32::from(n) | u32::from(!n) << 16).collect();
    assert_eq!(bench.receive(join.1, pairs.len(), LIMIT)?, pairs);
    Ok(())
}

/// Sends the numbers below `COUNT`, each to the input that its remainder names.
fn arbitrate(
    bench: &mut Bench,
    ports: ([Source<u16>; 3], Sink<u16>),
    limit: u64,
) -> Result<Vec<u16>> {
    (0..COUNT).for_each(|n| bench.send(ports.0[usize::from(n % 3)], n));
    bench.receive(ports.1, COUNT.into(), limit)
}

#[test]
fn arbiters_keep_their_order_at_full_rate_and_lose_nothing() -> Result {
    let (mut bench, ports) = bench(2)?;
    let by_input = |mut numbers: Vec<u16>| {
        numbers.sort_by_key(|n| n % 3);
        numbers
    };
    let (all, full_rate) = (numbers(|_| true), u64::from(COUNT) + 1);
    assert_eq!(arbitrate(&mut bench, ports.priority, full_rate)?, by_input(all.clone()));
    assert_eq!(arbitrate(&mut bench, ports.round_robin, full_rate)?, all);
    bench.stall_all(0.6);
    for arbiter in [ports.priority, ports.round_robin] {
        assert_eq!(by_input(arbitrate(&mut bench, arbiter, LIMIT)?), by_input(all.clone()));
    }
    Ok(())
}

#[test]
fn the_blocks_are_portable() -> Result {
    check_portable(bench(0)?.0.design())
}
