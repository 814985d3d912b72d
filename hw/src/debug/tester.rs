//! Sends frames of a known pattern, and checks those that come back.
//!
//! A frame says how long it is and where its pattern starts, so each is checked on its own, however
//! many were lost before it. No host has to take part.

use dpu_abi::debug::{SEND_TEST_FRAMES, TEST_FRAMES_DAMAGED, TEST_FRAMES_INTACT, TestFramesSig};
use dpu_abi::wire::{Ethernet, EthernetSig, header_at};
use hdl_gen::packet::{self, BEAT_BYTES, BeatSig, COUNT_BITS, Packets, keep_mask};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

/// A locally administered address, and the type that IEEE 802 keeps for experiments.
const ETHERNET: Ethernet = Ethernet {
    destination: U::new(0x0244_5055_4454),
    source: U::new(0x0244_5055_4454),
    ethertype: 0x88b5,
};
const FIRST_SEED: u32 = 0x9e37_79b9;

#[derive(Bundle, Clone, Copy)]
struct TestHeader {
    ethernet: Ethernet,
    length: u16,
    seed: u32,
}

/// Adds test frames to those `from_host`, and counts the ones among `rx`. Gives the frames for the
/// wire, and the register bus's read data. Latency 0, full rate.
#[module]
pub fn loopback_tester(
    from_host: Packets<()>,
    rx: Flow<BeatSig<()>>,
    csr: CsrBusSig,
) -> (Packets<()>, UInt) {
    let map = RegMap::new(csr);
    let (orders, answers) = map.command(SEND_TEST_FRAMES);
    answers.set(orders.tap().map(|_| ()));
    let is_damaged = check(rx);
    map.count(TEST_FRAMES_INTACT, is_damaged.valid & !is_damaged.payload);
    map.count(TEST_FRAMES_DAMAGED, is_damaged.valid & is_damaged.payload);
    (packet::merge([from_host, generate(orders)]), map.finish())
}

#[named]
fn generate(orders: Stream<TestFramesSig>) -> Packets<()> {
    let (frames_left, bytes_left, seed) = (reg(0_u16), reg(0_u16), reg(FIRST_SEED));
    // The merge decides on this, so it comes straight from a register.
    let is_sending = reg(false);
    let (starts, order) = orders.accept_when(!is_sending);
    let length = order.length.sample(starts);
    when(starts, || {
        (frames_left, bytes_left).set((order.count, order.length));
        is_sending.set(order.count.any());
    });

    let (is_first, last) = (reg(true), bytes_left.le(BEAT_BYTES));
    let bytes = last.select(bytes_left.resize(COUNT_BITS), BEAT_BYTES);
    let beat = BeatSig { head: (), data: pattern(is_first, length, seed), bytes, last };
    let frames = Stream::new(is_sending, beat);
    when(frames.fire(), || {
        is_first.set(last);
        seed.set(scrambled(seed));
        bytes_left.set(last.select(length, bytes_left - BEAT_BYTES));
        when(last, || (frames_left, is_sending).set((frames_left - 1, frames_left.ne(1))));
    });
    frames
}

/// Says of each test frame whether it is damaged. Latency 3.
#[named]
fn check(beats: Flow<BeatSig<()>>) -> Flow<Bool> {
    let (is_first, beat) = (beats.is_first(), beats.payload);
    let header = header_at::<TestHeader>(beat.data, 0);
    let is_marked = header.ethernet.destination.eq(ETHERNET.destination)
        & header.ethernet.ethertype.eq(ETHERNET.ethertype);
    let beats = beats.filter(is_first.select(is_marked, is_marked.sample(beats.valid & is_first)));

    let next_seed = reg_like(header.seed);
    let seed = is_first.select(header.seed, next_seed);
    next_seed.set_when(beats.valid, scrambled(seed));
    let differences = beat.data ^ pattern(is_first, header.length, seed);
    let wrong_bytes = concat(differences.chunks(8).into_iter().map(|byte| byte.any().pack()));
    let (mut pipe, BeatSig { last, bytes, .. }) = Pipeline::from_flow(beats);
    step!(pipe, wrong_bytes, bytes, is_first, length = header.length);
    step!(pipe, is_first, last, bytes, length, is_wrong = (wrong_bytes & keep_mask(bytes)).any());

    let (was_wrong, was_missing) = (reg_like(is_wrong), reg_like(length));
    let is_wrong = is_wrong | (was_wrong & !is_first);
    let missing = is_first.select(length, was_missing) - bytes.widen(16);
    when(pipe.valid(), || (was_wrong, was_missing).set((is_wrong, missing)));
    pipe.flow(is_wrong | missing.any()).filter(last).stage()
}

/// One beat of a test frame: `seed`, turned by another amount in each word.
fn pattern(is_first: Bool, length: UInt, seed: UInt) -> UInt {
    let twice = seed.repeat(2);
    let words = concat((1..=BEAT_BYTES / 4).map(|turn| twice.bits(turn..turn + 32)));
    let ethernet: EthernetSig = ETHERNET.constant();
    let header = TestHeaderSig { ethernet, length, seed }.pack_big_endian();
    let (front, rest) = (words.bits(..header.width()), words.bits(header.width()..));
    concat([is_first.select(header, front), rest])
}

/// One step of Marsaglia's xorshift.
fn scrambled(seed: UInt) -> UInt {
    let seed = seed ^ (seed << 13);
    let seed = seed ^ (seed >> 17);
    seed ^ (seed << 5)
}
