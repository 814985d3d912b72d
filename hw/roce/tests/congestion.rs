//! Congestion control on its own: turns, rates and CNPs.

use dpu_abi::congestion::*;
use dpu_abi::counters::Counter;
use dpu_abi::registers::QpPath;
use dpu_abi::sizes::{Sizes, TICK_CYCLES};
use dpu_roce::congestion::{Notice, Pace, congestion};
use hdl_gen::prelude::*;
use hdl_testbench::{AxiLite, Bench, Input, Sink, Source};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const QPS: u16 = 1024;
const PEER: u32 = 0xc000_0202;
const FRAME_BYTES: u16 = 1000;
const TICK: u64 = TICK_CYCLES as u64;
/// Every cut halves the rate.
const HALVING: Decrease =
    Decrease { initial_alpha: u16::MAX, cut_period: 4, alpha_period: 255, ..Decrease::DEFAULT };
/// No step comes within a test.
const FROZEN: Increase =
    Increase { period: U::new(4095), kibibytes: u16::MAX, ..Increase::DEFAULT };

struct Rig {
    bench: Bench,
    opened: Source<QpPath>,
    notices: Source<Notice>,
    paces: [Source<Pace>; 2],
    turns: [Sink<u16>; 2],
    cnps: Sink<u16>,
    csr: AxiLite,
    now: Input<u32>,
    time: u32,
}

fn number_of(qp: u16) -> U<24> {
    U::new(0x5_0000 + u128::from(qp))
}

fn notice(qp: u16, is_cnp: bool) -> Notice {
    Notice { qp_number: number_of(qp), source_ip: PEER, is_cnp }
}

impl Rig {
    /// A rig with every QP open.
    fn new(increase: Increase) -> Self {
        let (bench, (opened, notices, paces, turns, cnps, csr, now)) = Bench::new(|io| {
            let ((opened, paths), (notices, signs)) =
                (io.flow_source("opened"), io.source("notices"));
            let paces = ["requester", "responder"].map(|side| io.flow_source::<Pace>(side));
            let ((now, time), (csr, bus, read_data)) = (io.input("now"), io.csr_bus("csr"));
            let sizes = Sizes { queue_pairs: QPS.into(), ..Sizes::DEFAULT };
            let out = congestion(&sizes, paths, signs, paces.map(|pace| pace.1), time, bus);
            read_data.set(out.read_data);
            let [first, second] = out.turns;
            let turns = [io.sink("requester_turns", first), io.sink("responder_turns", second)];
            (opened, notices, paces.map(|pace| pace.0), turns, io.sink("cnps", out.cnps), csr, now)
        })
        .unwrap();
        // The time base wraps in every test that waits.
        let time = u32::MAX - 20;
        let mut rig = Self { bench, opened, notices, paces, turns, cnps, csr, now, time };
        rig.bench.write(csr, RATE_DECREASE, HALVING).unwrap();
        rig.bench.write(csr, RATE_INCREASE, increase).unwrap();
        rig.run(QPS.into());
        (0..QPS).for_each(|qp| rig.open(qp));
        rig.run(u64::from(QPS) + 20);
        rig
    }

    fn open(&mut self, qp: u16) {
        let blank = QpPath::from_bytes(&vec![0; QpPath::WIDTH.div_ceil(8)]).unwrap();
        self.bench.send(self.opened, QpPath { number: number_of(qp), peer_ip: PEER, ..blank });
    }

    fn run(&mut self, cycles: u64) {
        for _ in 0..cycles {
            if self.bench.cycle().is_multiple_of(TICK) {
                self.time = self.time.wrapping_add(1);
                self.bench.set(self.now, self.time);
            }
            self.bench.step().unwrap();
        }
    }

    fn cut(&mut self, qp: u16, times: usize) {
        for _ in 0..times {
            self.bench.send(self.notices, notice(qp, true));
            self.run(6 * TICK);
        }
    }

    /// Has each `(side, qp)` send for `ticks`, at most at the line rate, and gives their Gb/s.
    fn rates(&mut self, senders: &[(usize, u16)], ticks: u64) -> Vec<f64> {
        let wire_bytes = u64::from(FRAME_BYTES) + 24;
        let mut frames = vec![0; senders.len()];
        for &(side, qp) in senders {
            self.bench.send(self.paces[side], Pace { qp, frame_bytes: 0, wants_turn: true });
        }
        let (end, mut active) = (self.bench.cycle() + ticks * TICK, senders.len());
        while active > 0 {
            self.run(wire_bytes.div_ceil(50));
            let wants_turn = self.bench.cycle() < end;
            for side in 0..2 {
                for qp in self.bench.take(self.turns[side]) {
                    let pace = Pace { qp, frame_bytes: FRAME_BYTES, wants_turn };
                    self.bench.send(self.paces[side], pace);
                    let sender = senders.iter().position(|&it| it == (side, qp)).unwrap();
                    frames[sender] += u64::from(wants_turn);
                    active -= usize::from(!wants_turn);
                }
            }
            assert!(self.bench.cycle() < end + 1000 * TICK, "a turn never came");
        }
        frames
            .iter()
            .map(|frames| (frames * wire_bytes * 2) as f64 / (ticks * TICK) as f64)
            .collect()
    }

    fn count(&mut self, counter: Counter) -> u64 {
        self.bench.read(self.csr, counter.register()).unwrap()
    }

    fn limited(&mut self) -> u32 {
        self.bench.read(self.csr, LIMITED_QPS).unwrap()
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 0.04, "{found} is not near {expected}");
}

#[test]
fn turns_at_the_line_rate_come_as_from_a_queue() {
    let mut rig = Rig::new(FROZEN);
    let start = rig.bench.cycle();
    for side in rig.paces {
        rig.bench.send_all(side, (0..QPS).map(|qp| Pace { qp, frame_bytes: 64, wants_turn: true }));
    }
    rig.run(u64::from(QPS) + 10);
    for side in rig.turns {
        let turns = rig.bench.take_timed(side);
        let first = turns[0].0;
        assert!(first <= start + 5, "one cycle is the source's, and four the block's");
        assert_eq!(turns, (first..).zip(0..QPS).collect::<Vec<_>>());
    }
    rig.bench.lint().unwrap();
}

#[test]
fn cuts_halve_one_rate_which_both_sides_share() {
    let mut rig = Rig::new(FROZEN);
    rig.cut(1, 1);
    rig.cut(2, 3);
    let rates = rig.rates(&[(0, 1), (0, 2), (1, 2), (0, 3)], 100);
    assert_near(rates[0], 50.0);
    assert_near(rates[1] + rates[2], 12.5);
    assert!(rates[1].min(rates[2]) > 12.5 / 3.0, "neither side starves: {rates:?}");
    assert_near(rates[3], 100.0);
    assert_eq!((rig.count(Counter::RateCuts), rig.limited()), (4, 2));
}

#[test]
fn cuts_come_once_a_period_and_stop_at_the_minimum() {
    let mut rig = Rig::new(FROZEN);
    let decrease = Decrease { cut_period: 10, min_rate: LINE_RATE / 10, ..HALVING };
    rig.bench.write(rig.csr, RATE_DECREASE, decrease).unwrap();
    for _ in 0..95 {
        rig.bench.send(rig.notices, notice(7, true));
        rig.run(TICK);
    }
    assert_eq!(rig.count(Counter::RateCuts), 10);
    assert_near(rig.rates(&[(0, 7)], 100)[0], 10.0);
}

#[test]
fn alpha_decays_so_that_a_later_cut_is_gentler() {
    let mut rig = Rig::new(FROZEN);
    let decrease = Decrease { alpha_period: 20, gain_shift: U::new(1), ..HALVING };
    rig.bench.write(rig.csr, RATE_DECREASE, decrease).unwrap();
    rig.cut(7, 1);
    rig.run(44 * TICK);
    rig.cut(7, 1);
    assert_near(rig.rates(&[(0, 7)], 100)[0], 50.0 * (1.0 - 0.25 / 2.0));
}

#[test]
fn recovery_is_fast_then_additive_then_hyper_and_ends_the_limit() {
    let (additive, hyper) = (LINE_RATE / 20, LINE_RATE / 4);
    let (period, fast_steps) = (U::new(100), U::new(1));
    let mut rig =
        Rig::new(Increase { additive, hyper, period, fast_steps, hyper_after: 3, ..FROZEN });
    rig.cut(7, 3);
    // The targets are 25, 25, 30, 35 and 60.
    for expected in [12.5, 18.75, 24.4, 29.7, 44.8] {
        let end = rig.bench.cycle() + 100 * TICK;
        assert_near(rig.rates(&[(1, 7)], 85)[0], expected);
        rig.run(end - rig.bench.cycle());
    }
    rig.bench
        .write(rig.csr, RATE_INCREASE, Increase { period: U::new(1), hyper, ..FROZEN })
        .unwrap();
    rig.run(60 * TICK);
    assert_eq!(rig.limited(), 0);
}

#[test]
fn bytes_sent_raise_the_rate_too() {
    let mut rig = Rig::new(Increase { kibibytes: 16, ..FROZEN });
    rig.cut(1, 1);
    rig.cut(2, 1);
    rig.rates(&[(0, 1)], 60);
    assert_eq!(rig.limited(), 1);
    rig.open(2);
    rig.run(2 * TICK);
    assert_eq!(rig.limited(), 0, "the QP that stayed limited is the one that sent nothing");
}

#[test]
fn a_thousand_limited_qps_keep_their_rates() {
    let mut rig = Rig::new(FROZEN);
    for _ in 0..3 {
        rig.bench.send_all(rig.notices, (0..QPS).map(|qp| notice(qp, true)));
        rig.run(14 * TICK);
    }
    assert_eq!((rig.limited(), rig.count(Counter::RateCuts)), (QPS.into(), 3 * u64::from(QPS)));
    assert_near(rig.rates(&[(0, 1000)], 400)[0], 12.5);
}

#[test]
fn opening_ends_the_limit_and_a_jump_in_time_earns_no_burst() {
    let mut rig = Rig::new(FROZEN);
    rig.cut(7, 4);
    rig.time = rig.time.wrapping_add(1 << 30);
    assert_near(rig.rates(&[(0, 7)], 400)[0], 6.25);
    rig.open(7);
    assert_near(rig.rates(&[(0, 7)], 50)[0], 100.0);
    assert_eq!(rig.limited(), 0);
}

#[test]
fn marks_get_one_cnp_an_interval_and_strangers_get_nothing() {
    let mut rig = Rig::new(FROZEN);
    rig.bench.write(rig.csr, CNP_INTERVAL, 9).unwrap();
    for is_cnp in [false, true] {
        rig.bench.send(rig.notices, Notice { source_ip: PEER + 1, ..notice(3, is_cnp) });
        rig.bench.send(rig.notices, Notice { qp_number: U::new(3), ..notice(3, is_cnp) });
    }
    for _ in 0..35 {
        rig.bench.send_all(rig.notices, [1, 1, 1, 2].map(|qp| notice(qp, false)));
        rig.run(TICK);
    }
    assert_eq!(rig.bench.take(rig.cnps), [1, 2].repeat(4));
    let counts = [Counter::EcnMarks, Counter::TxCnps, Counter::RateCuts].map(|it| rig.count(it));
    assert_eq!(counts, [140, 8, 0]);
}

#[test]
fn blocked_cnps_never_hold_notices_up() {
    let mut rig = Rig::new(FROZEN);
    rig.bench.set_backpressure(rig.cnps, 1.0);
    rig.bench.send_all(rig.notices, (0..QPS).map(|qp| notice(qp, false)));
    rig.bench.flush(rig.notices, u64::from(QPS) + 2).unwrap();
}

#[test]
fn every_turn_comes_exactly_once_whatever_happens() {
    let mut rig = Rig::new(Increase { period: U::new(1), hyper: 9000, hyper_after: 4, ..FROZEN });
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut is_waiting = [[false; 64]; 2];
    rig.turns.into_iter().for_each(|side| rig.bench.set_backpressure(side, 0.3));
    for cycle in 0..80_000 {
        let (is_busy, qp) = (cycle < 60_000, random.random_range(0..64));
        match random.random_range(0..200) {
            0 if is_busy => rig.open(qp),
            1..3 if is_busy => rig.bench.send(rig.notices, notice(qp, true)),
            _ => {}
        }
        for (side, is_waiting) in is_waiting.iter_mut().enumerate() {
            for qp in rig.bench.take(rig.turns[side]) {
                assert!(std::mem::take(&mut is_waiting[usize::from(qp)]));
                rig.bench.send(rig.paces[side], Pace { qp, frame_bytes: 900, wants_turn: false });
            }
            if is_busy && cycle % 400 < 100 && !is_waiting[usize::from(qp)] {
                is_waiting[usize::from(qp)] = true;
                rig.bench.send(rig.paces[side], Pace { qp, frame_bytes: 0, wants_turn: true });
            }
        }
        rig.run(1);
    }
    assert_eq!((is_waiting, rig.limited()), ([[false; 64]; 2], 0));
    assert!(rig.count(Counter::RateCuts) > 100);
}
