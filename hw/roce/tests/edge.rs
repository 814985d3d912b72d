//! The edge between the port, the engine and the host. Frames are built here, byte by byte.

use dpu_abi::counters::Counter;
use dpu_abi::registers::{Network, TrafficClass};
use dpu_abi::rmt::{self, Destination, Origin};
use dpu_roce::edge::{MAX_HOST_FRAME_BYTES, edge};
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Input, Result, Sink, Source};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const IP: [u8; 4] = [192, 0, 2, 1];
const NETWORK: Network =
    Network { ip: 0xc000_0201, mac: U::new(0x0200_0000_0001), enable: true, ..Network::DISABLED };
const ON_VLAN: TrafficClass = TrafficClass {
    vlan: U::new(0x123),
    priority: U::new(5),
    tagged: true,
    ..TrafficClass::DEFAULT
};
const TAG: [u8; 4] = [0x81, 0x00, 0xa1, 0x23];

type Frame = Vec<u8>;

struct Rig {
    bench: Bench,
    ports: Ports,
}

#[derive(Clone, Copy)]
struct Ports {
    rx: Source<Beat<()>>,
    from_host: Source<Beat<()>>,
    from_engine: Source<Beat<()>>,
    network: Input<Network>,
    class: Input<TrafficClass>,
    /// The head of every frame of `rx`, and that of each first beat of `tx`.
    destination: Input<Destination>,
    origins: Sink<Origin>,
    to_engine: Sink<Beat<()>>,
    to_host: Sink<Beat<()>>,
    tx: Sink<Beat<()>>,
    tallies: [Sink<Counter>; 2],
}

impl Rig {
    fn new(class: TrafficClass) -> Result<Self> {
        let (mut bench, ports) = Bench::new(|io| {
            let [rx, from_host, from_engine] =
                ["rx", "from_host", "from_engine"].map(|name| io.source::<Beat<()>>(name));
            let (network, class) = (io.input::<Network>("network"), io.input("traffic"));
            let destination = io.input::<Destination>("destination");
            let arriving = rx.1.map_head(|()| destination.1);
            let out = edge(arriving, from_host.1, from_engine.1, network.1, class.1, true);
            let origins = out.tx.tap().filter(out.tx.is_first()).map(|beat| beat.head);
            Ports {
                rx: rx.0,
                from_host: from_host.0,
                from_engine: from_engine.0,
                network: network.0,
                class: class.0,
                destination: destination.0,
                origins: io.flow_sink("origins", origins),
                to_engine: io.sink("to_engine", out.to_engine),
                to_host: io.sink("to_host", out.to_host),
                tx: io.sink("tx", out.tx.map_head(|_| ())),
                tallies: [0, 1].map(|n| io.flow_sink(&format!("tally{n}"), out.tallies[n])),
            }
        })?;
        bench.set(ports.network, NETWORK);
        bench.set(ports.class, class);
        Ok(Self { bench, ports })
    }

    fn send(&mut self, source: Source<Beat<()>>, frames: &[Frame]) {
        frames.iter().for_each(|frame| self.bench.send_packet(source, (), frame));
    }

    /// What has come out of `sink`, once the design has had time to empty itself.
    fn frames(&mut self, sink: Sink<Beat<()>>) -> Result<Vec<Frame>> {
        for source in [self.ports.rx, self.ports.from_host, self.ports.from_engine] {
            self.bench.flush(source, 100_000)?;
        }
        self.bench.run(2000)?;
        Ok(self.bench.take_packets(sink)?.into_iter().map(|packet| packet.bytes).collect())
    }

    /// Checks that `ours` go to the engine as `expected`, and `others`, among them, to the host.
    fn steers(&mut self, ours: &[Frame], expected: &[Frame], others: &[Frame]) -> Result {
        for index in 0..ours.len().max(others.len()) {
            for frame in ours.get(index).into_iter().chain(others.get(index)) {
                self.bench.send_packet(self.ports.rx, (), frame);
            }
        }
        assert_eq!(self.frames(self.ports.to_engine)?, expected);
        assert_eq!(self.frames(self.ports.to_host)?, others);
        let fates = self.bench.take(self.ports.tallies[0]);
        assert_eq!(fates, vec![Counter::RxForwarded; others.len()]);
        Ok(())
    }
}

fn noise(length: usize) -> Frame {
    let mut random = ChaCha8Rng::seed_from_u64(length as u64);
    (0..length).map(|_| random.random()).collect()
}

fn with(frame: &[u8], offset: usize, bytes: &[u8]) -> Frame {
    [&frame[..offset], bytes, &frame[offset + bytes.len()..]].concat()
}

fn ipv4(length: usize, protocol: u8) -> Frame {
    let fields: [(usize, &[u8]); 5] =
        [(0, &MAC), (12, &[8, 0, 0x45]), (20, &[0x40, 0]), (23, &[protocol]), (30, &IP)];
    fields.iter().fold(noise(length), |frame, (offset, bytes)| with(&frame, *offset, bytes))
}

fn roce(length: usize) -> Frame {
    with(&ipv4(length, 17), 36, &4791_u16.to_be_bytes())
}

fn ping() -> Frame {
    with(&ipv4(98, 1), 34, &[8, 0])
}

fn arp() -> Frame {
    let request = with(&noise(42), 12, &[8, 6, 0, 1, 8, 0, 6, 4, 0, 1]);
    with(&with(&request, 0, &[0xff; 6]), 38, &IP)
}

fn tagged(frames: &[Frame], tag: [u8; 4]) -> Vec<Frame> {
    frames.iter().map(|frame| [&frame[..12], &tag, &frame[12..]].concat()).collect()
}

fn the_nodes() -> Vec<Frame> {
    let odd = [with(&arp(), 0, &MAC), with(&arp(), 15, &[6]), with(&ping(), 35, &[9])];
    (38..200).chain([4170]).map(roce).chain([ping(), arp()]).chain(odd).collect()
}

/// Frames that each miss being the node's by one field.
fn near_misses() -> Vec<Frame> {
    let flipped = |frame: Frame, offsets: Vec<usize>| {
        offsets.into_iter().map(move |offset| with(&frame, offset, &[frame[offset] ^ 1]))
    };
    let of_ip = || (0..6).chain([12, 13, 14, 20, 21, 23]).chain(30..34);
    flipped(roce(130), of_ip().chain([36, 37]).collect())
        .chain(flipped(ping(), of_ip().chain([34]).collect()))
        .chain(flipped(arp(), (0..6).chain(12..22).chain(38..42).collect()))
        .chain([with(&roce(74), 20, &[0x20]), with(&roce(74), 0, &[0xff; 6])])
        .collect()
}

#[test]
fn the_engine_gets_the_nodes_frames_and_the_host_all_others() -> Result {
    let mut rig = Rig::new(TrafficClass::DEFAULT)?;
    let others = [near_misses(), tagged(&the_nodes(), TAG), (1..70).map(noise).collect()].concat();
    for idle in [0.0, 0.4] {
        rig.bench.set_idle(rig.ports.rx, idle);
        rig.steers(&the_nodes(), &the_nodes(), &others)?;
    }
    rig.bench.set(rig.ports.network, Network { enable: false, ..NETWORK });
    rig.steers(&[], &[], &the_nodes())?;
    rig.bench.lint()
}

#[test]
fn a_host_that_shares_the_address_gets_arp_and_pings_too() -> Result {
    let mut rig = Rig::new(TrafficClass::DEFAULT)?;
    rig.bench.set(rig.ports.network, Network { shares_address: true, ..NETWORK });
    let others = [vec![arp(), with(&arp(), 0, &MAC), ping()], near_misses()].concat();
    rig.steers(&[roce(74), roce(4170)], &[roce(74), roce(4170)], &others)
}

#[test]
fn on_a_vlan_the_engine_gets_only_that_vlans_frames_without_their_tag() -> Result {
    let mut rig = Rig::new(ON_VLAN)?;
    let strangers = [[0x81, 0, 0xa1, 0x22], [0x81, 0, 0xa9, 0x23], [0x88, 0xa8, 0xa1, 0x23]];
    let strangers = strangers.map(|tag| tagged(&[roce(74), arp()], tag)).concat();
    let others = [tagged(&near_misses(), TAG), strangers, the_nodes()].concat();
    for (idle, tag) in [(0.0, TAG), (0.4, [0x81, 0, 0x11, 0x23])] {
        rig.bench.set_idle(rig.ports.rx, idle);
        rig.steers(&tagged(&the_nodes(), tag), &the_nodes(), &others)?;
        rig.steers(&tagged(&the_nodes(), tag), &the_nodes(), &[])?;
    }
    Ok(())
}

#[test]
fn frames_of_vlan_0_and_without_a_tag_are_heard_alike_in_any_mixture() -> Result {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let plain = [the_nodes(), the_nodes()].concat();
    let mixed = Vec::from_iter(plain.iter().map(|frame| {
        let tags: [&[u8]; 4] = [&[], &[], &[0x81, 0, 0xa0, 0], &[0x88, 0xa8, 0x10, 0]];
        [&frame[..12], tags[random.random_range(0..4)], &frame[12..]].concat()
    }));
    let others = [tagged(&near_misses(), [0x81, 0, 0xa0, 0]), tagged(&[roce(74)], TAG)].concat();
    for class in [TrafficClass::DEFAULT, TrafficClass { vlan: U::ZERO, ..ON_VLAN }] {
        let mut rig = Rig::new(class)?;
        for idle in [0.0, 0.4] {
            rig.bench.set_idle(rig.ports.rx, idle);
            rig.steers(&mixed, &plain, &others)?;
        }
    }
    Rig::new(ON_VLAN)?.steers(&[], &[], &mixed)
}

#[test]
fn bytes_beyond_a_runts_end_do_not_make_it_the_nodes() -> Result {
    let plain = vec![roce(38), arp()];
    for (class, frames) in [(ON_VLAN, tagged(&plain, TAG)), (TrafficClass::DEFAULT, plain)] {
        let mut rig = Rig::new(class)?;
        for frame in &frames {
            let data = with(&[0; 64], 0, frame).try_into().unwrap();
            let bytes = U::new(frame.len() as u128 - 1);
            rig.bench.send(rig.ports.rx, Beat { head: (), data, bytes, last: true });
        }
        let runts: Vec<_> = frames.iter().map(|frame| &frame[..frame.len() - 1]).collect();
        assert_eq!(rig.frames(rig.ports.to_host)?, runts);
        assert_eq!(rig.bench.received(rig.ports.to_engine), 0);
    }
    Ok(())
}

#[test]
fn a_stalled_host_loses_whole_frames_and_never_holds_up_the_port() -> Result {
    let mut rig = Rig::new(TrafficClass::DEFAULT)?;
    let Ports { rx, to_engine, to_host, tallies, .. } = rig.ports;
    for stall in [1.0, 0.7] {
        rig.bench.set_backpressure(to_host, stall);
        let others: Vec<_> = (0..150).map(|n| noise(60 + n * 613 % 3000)).collect();
        others.iter().for_each(|other| rig.send(rx, &[other.clone(), roce(74)]));
        rig.bench.flush(rx, rig.bench.unsent(rx) as u64)?;
        rig.bench.set_backpressure(to_host, 0.0);
        assert_eq!(rig.frames(to_engine)?, vec![roce(74); others.len()]);

        let fates = rig.bench.take(tallies[0]);
        assert!(fates.len() == others.len() && fates.contains(&Counter::RxHostDrops));
        let kept = others.into_iter().zip(fates).filter(|it| it.1 == Counter::RxForwarded);
        let kept: Vec<_> = kept.map(|it| it.0).collect();
        assert!(kept.concat().len() > 30_000);
        assert_eq!(rig.frames(to_host)?, kept);
    }
    Ok(())
}

#[test]
fn jumbo_frames_cross_both_ways_and_longer_ones_are_dropped() -> Result {
    let mut rig = Rig::new(TrafficClass::DEFAULT)?;
    let Ports { rx, from_host, to_host, tx, tallies, .. } = rig.ports;
    let frames = [9600, 9601, 60, 70_000, 9600, 9600, 9600, 9600, 9599].map(noise);
    let fits = |frame: &Frame| frame.len() <= MAX_HOST_FRAME_BYTES;
    let kept: Vec<_> = frames.iter().filter(|frame| fits(frame)).cloned().collect();
    rig.bench.set_backpressure(tx, 0.6);
    rig.send(rx, &frames);
    rig.send(from_host, &frames);
    assert!(rig.frames(to_host)? == kept && rig.frames(tx)? == kept && kept.len() == 7);
    let fate = |frame| if fits(frame) { Counter::RxForwarded } else { Counter::RxHostDrops };
    assert_eq!(rig.bench.take(tallies[0]), frames.iter().map(fate).collect::<Vec<_>>());
    assert_eq!(rig.bench.take(tallies[1]), [Counter::TxForwarded; 7]);
    Ok(())
}

#[test]
fn the_engines_frames_are_tagged_and_the_hosts_padded() -> Result {
    let sealed: Vec<_> = (60..200).map(roce).collect();
    let hosts: Vec<_> = (1..140).map(noise).collect();
    let pad = |frame: &Frame| [frame, &[0; 60][frame.len().min(60)..]].concat();
    for (class, sent) in [(ON_VLAN, tagged(&sealed, TAG)), (TrafficClass::DEFAULT, sealed.clone())]
    {
        let mut rig = Rig::new(class)?;
        for stall in [0.0, 0.4] {
            rig.bench.stall_all(stall);
            rig.send(rig.ports.from_engine, &sealed);
            rig.send(rig.ports.from_host, &hosts);
            let (engines, others): (Vec<_>, Vec<_>) =
                rig.frames(rig.ports.tx)?.into_iter().partition(|frame| frame.starts_with(&MAC));
            assert_eq!(engines, sent);
            assert_eq!(others, hosts.iter().map(pad).collect::<Vec<_>>());
        }
    }
    Ok(())
}

#[test]
fn engine_and_host_take_turns_without_a_gap() -> Result {
    let mut rig = Rig::new(TrafficClass::DEFAULT)?;
    let Ports { from_engine, from_host, tx, .. } = rig.ports;
    rig.send(from_engine, &vec![roce(640); 20]);
    rig.send(from_host, &vec![noise(100); 20]);
    rig.bench.run(20 * 12 + 1)?;
    let lengths: Vec<_> = rig.bench.take_packets(tx)?.iter().map(|it| it.bytes.len()).collect();
    assert_eq!(lengths, [640, 100].repeat(20));
    Ok(())
}

#[test]
fn a_host_that_stops_inside_a_frame_does_not_hold_the_port() -> Result {
    let mut rig = Rig::new(TrafficClass::DEFAULT)?;
    let Ports { from_engine, from_host, tx, .. } = rig.ports;
    rig.bench.send(from_host, Beat { head: (), data: [7; 64], bytes: U::new(64), last: false });
    rig.bench.run(20)?;
    rig.send(from_engine, &[roce(200)]);
    assert_eq!(rig.frames(tx)?, [roce(200)]);
    rig.send(from_host, &[vec![7; 3]]);
    assert_eq!(rig.frames(tx)?, [vec![7; 67]]);
    Ok(())
}

#[test]
fn the_engines_frames_take_a_cycle_each_way_and_one_more_to_lose_a_tag() -> Result {
    let plain = vec![roce(138)];
    let cases = [(ON_VLAN, tagged(&plain, TAG), 2), (TrafficClass::DEFAULT, plain.clone(), 1)];
    for (class, arriving, inward) in cases {
        let mut rig = Rig::new(class)?;
        let start = rig.bench.cycle();
        rig.send(rig.ports.rx, &arriving);
        rig.send(rig.ports.from_engine, &plain);
        rig.bench.run(10)?;
        for (sink, latency) in [(rig.ports.to_engine, inward), (rig.ports.tx, 1)] {
            let cycles: Vec<_> = rig.bench.take_timed(sink).iter().map(|it| it.0 - start).collect();
            assert_eq!(cycles, [latency, latency + 1, latency + 2]);
        }
    }
    Ok(())
}

#[test]
fn changing_the_vlan_under_load_damages_no_frame() -> Result {
    let mut rig = Rig::new(ON_VLAN)?;
    let Ports { rx, from_engine, class, to_engine, to_host, tx, .. } = rig.ports;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let plain: Vec<_> = (60..200).map(roce).collect();
    let either = [plain.clone(), tagged(&plain, TAG)].concat();
    let arriving: Vec<_> = (0..600).map(|_| either[random.random_range(0..280)].clone()).collect();
    rig.bench.set_backpressure(tx, 0.3);
    rig.send(rx, &arriving);
    rig.send(from_engine, &plain);
    while rig.bench.unsent(rx) > 0 {
        rig.bench.set(class, TrafficClass { tagged: random.random(), ..ON_VLAN });
        rig.bench.step()?;
    }
    let (ours, others, sent) = (rig.frames(to_engine)?, rig.frames(to_host)?, rig.frames(tx)?);
    assert_eq!((ours.len() + others.len(), sent.len()), (arriving.len(), plain.len()));
    assert!(ours.len() > 200 && ours.iter().all(|frame| plain.contains(frame)));
    assert!(others.iter().chain(&sent).all(|frame| either.contains(frame)));
    Ok(())
}

#[test]
fn a_destination_overrules_the_steering() -> Result {
    let mut rig = Rig::new(TrafficClass::DEFAULT)?;
    let Ports { rx, destination, origins, tx, tallies, .. } = rig.ports;
    rig.bench.set(destination, Destination::Host);
    rig.steers(&[], &[], &the_nodes())?;
    rig.bench.set(destination, Destination::Engine);
    rig.steers(&near_misses(), &near_misses(), &[noise(1), noise(37)])?;

    rig.bench.set(destination, Destination::Wire);
    rig.send(rx, &[roce(74), noise(9601), noise(9600), arp()]);
    assert_eq!(rig.frames(tx)?, [roce(74), noise(9600), [arp(), vec![0; 18]].concat()]);
    let origin = |length| Origin { source: rmt::Source::Wire, length };
    assert_eq!(rig.bench.take(origins), [74, 9600, 60].map(origin));
    let (kept, lost) = (Counter::RxTurnedBack, Counter::RxOverflows);
    assert_eq!(rig.bench.take(tallies[0]), [kept, lost, kept, kept]);
    Ok(())
}

#[test]
fn every_frame_leaves_with_its_source_and_length() -> Result {
    let with_length = |bytes: usize| with(&roce(bytes), 16, &(bytes as u16 - 14).to_be_bytes());
    let engines: Vec<_> =
        (60..140).map(with_length).chain([[arp(), vec![0; 18]].concat()]).collect();
    for class in [ON_VLAN, TrafficClass::DEFAULT] {
        let mut rig = Rig::new(class)?;
        let Ports { from_engine, from_host, origins, tx, .. } = rig.ports;
        rig.bench.set_backpressure(tx, 0.8);
        let hosts: Vec<_> = (1..140).chain([9601]).chain([60; 1000]).map(noise).collect();
        for (port, source, frames) in
            [(from_engine, rmt::Source::Engine, &engines), (from_host, rmt::Source::Host, &hosts)]
        {
            rig.send(port, frames);
            rig.bench.run(7000)?;
            let origin = |frame: &Frame| Origin { source, length: frame.len() as u16 };
            let expected: Vec<_> = rig.frames(tx)?.iter().map(origin).collect();
            assert!(expected.len() + 1 >= frames.len());
            assert_eq!(rig.bench.take(origins), expected);
        }
    }
    Ok(())
}
