//! The emitted AES core against published vectors and RustCrypto's crates.

mod gcm;

use aes::cipher::{KeyIvInit, StreamCipher};
use dpu_abi::adapter::{Outcome, Part};
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use dpu_aes::rtl::{Operation, Order, aes_core, aes_registers};
use dpu_aes_host::abi::{KeyKind, LOAD_KEY, LoadKey, Mode, OMITTED, Omitted};
use hdl_gen::packet::Beat;
use hdl_gen::prelude::Signal;
use hdl_testbench::{AxiLite, Bench, Options, Sink, Source};
use proptest::prelude::{ProptestConfig, Strategy, any, prop, prop_oneof, proptest};
use proptest::test_runner::RngSeed;

const SIZES: Sizes = Sizes { queue_pairs: 16, slots: 16, ..Sizes::DEFAULT };

struct Core {
    bench: Bench,
    cpu: AxiLite,
    pieces: Source<Beat<Part<Order>>>,
    results: Sink<Beat<Outcome>>,
}

impl Core {
    fn new(seed: u64) -> Self {
        Self::without(Omitted::NOTHING, seed)
    }

    fn without(omitted: Omitted, seed: u64) -> Self {
        let (bench, (cpu, pieces, results)) = Bench::with_options(Options::seeded(seed), |io| {
            let (cpu, csr, read_data) = io.csr_bus("cpu");
            let (key_loads, registers) = aes_registers(&SIZES, &omitted, csr);
            read_data.set(registers);
            let (pieces, stream) = io.source::<Beat<Part<Order>>>("pieces");
            (cpu, pieces, io.sink("results", aes_core(&SIZES, &omitted, stream, key_loads)))
        })
        .unwrap();
        Self { bench, cpu, pieces, results }
    }

    fn load(&mut self, connection: u16, bytes: &[u8]) {
        self.load_for(Mode::Ctr, connection, bytes);
    }

    /// Loads a key of 16 or 32 bytes, or with none erases it. Unused bytes are not zero.
    fn load_for(&mut self, mode: Mode, connection: u16, bytes: &[u8]) {
        let kind = KeyKind::of(mode, bytes.len()).unwrap_or(KeyKind::None);
        let mut key = [0xa5; 32];
        key[..bytes.len()].copy_from_slice(bytes);
        self.bench.command(self.cpu, LOAD_KEY, LoadKey { connection, kind, key }, 100).unwrap();
    }

    fn send(&mut self, connection: u16, arguments: Order, offset: u32, bytes: &[u8]) {
        let part = Part { slot: 0, connection, offset, ends_input: true, arguments };
        self.bench.send_packet(self.pieces, part, bytes);
    }

    fn receive(&mut self) -> (Status, Vec<u8>) {
        let result = self.bench.receive_packet(self.results, 10_000).unwrap();
        assert_eq!(result.head.status, result.last_head.status);
        (result.head.status, result.bytes)
    }

    fn call(&mut self, connection: u16, arguments: Order, bytes: &[u8]) -> (Status, Vec<u8>) {
        self.send(connection, arguments, 0, bytes);
        self.receive()
    }
}

fn from(counter: u128) -> Order {
    Order { operation: Operation::Ctr, start: counter.to_be_bytes(), tag: [0xee; 16] }
}

fn reference(key: &[u8], iv: u128, offset: u32, input: &[u8]) -> (Status, Vec<u8>) {
    let (counter, mut bytes) =
        (iv.wrapping_add((offset / 16).into()).to_be_bytes(), input.to_vec());
    match key.len() {
        16 => ctr::Ctr128BE::<aes::Aes128>::new(key.into(), &counter.into())
            .apply_keystream(&mut bytes),
        _ => ctr::Ctr128BE::<aes::Aes256>::new(key.into(), &counter.into())
            .apply_keystream(&mut bytes),
    }
    (Status::Ok, bytes)
}

fn bytes(hex: &str) -> Vec<u8> {
    hex::decode(hex.split_whitespace().collect::<String>()).unwrap()
}

#[test]
fn lints_clean() {
    Core::new(0).bench.lint().unwrap();
}

/// Appendix C. The keystream's first block is the cipher of the IV.
#[test]
fn matches_fips_197() {
    let (mut core, key) = (Core::new(0), Vec::from_iter(0..32));
    for (length, cipher) in
        [(16, "69c4e0d86a7b0430d8cdb78070b4c55a"), (32, "8ea2b7ca516745bfeafc49904b496089")]
    {
        core.load(3, &key[..length]);
        let block = from(0x00112233_44556677_8899aabb_ccddeeff);
        assert_eq!(core.call(3, block, &[0; 16]), (Status::Ok, bytes(cipher)));
    }
}

/// F.5.1 and F.5.5.
#[test]
fn matches_sp_800_38a() {
    let plain = "6bc1bee22e409f96e93d7e117393172a ae2d8a571e03ac9c9eb76fac45af8e51
                 30c81c46a35ce411e5fbc1191a0a52ef f69f2445df4f9b17ad2b417be66c3710";
    let mut core = Core::new(0);
    for (key, cipher) in [
        (
            "2b7e151628aed2a6abf7158809cf4f3c",
            "874d6191b620e3261bef6864990db6ce 9806f66b7970fdff8617187bb9fffdff
             5ae4df3edbd5d35e5b4f09020db03eab 1e031dda2fbe03d1792170a0f3009cee",
        ),
        (
            "603deb1015ca71be2b73aef0857d7781 1f352c073b6108d72d9810a30914dff4",
            "601ec313775789a5b7a7f504bbf3d228 f443e3ca4d62b59aca84e990cacaf5c5
             2b0930daa23de94ce87017ba2d84988d dfc9c58db67aada613c2dd08457941a6",
        ),
    ] {
        core.load(0, &bytes(key));
        let iv = from(0xf0f1f2f3_f4f5f6f7_f8f9fafb_fcfdfeff);
        assert_eq!(core.call(0, iv, &bytes(plain)), (Status::Ok, bytes(cipher)));
    }
}

#[test]
fn the_counter_carries_into_every_bit_from_every_lane() {
    let (mut core, key, input) = (Core::new(0), [7; 16], [0; 128]);
    core.load(1, &key);
    for bits in 1..=128 {
        for (blocks_before, offset) in (0..5).flat_map(|lane| [(lane, 0), (lane, 0xffff_ff00)]) {
            let iv =
                (u128::MAX >> (128 - bits)).wrapping_sub(blocks_before + u128::from(offset / 16));
            core.send(1, from(iv), offset, &input);
            assert_eq!(core.receive(), reference(&key, iv, offset, &input), "{iv:x} at {offset}");
        }
    }
}

#[test]
fn takes_a_beat_every_cycle_with_a_new_key_each() {
    let (mut core, keys) = (Core::new(0), [&[1; 16][..], &[2; 32], &[3; 32], &[4; 16], &[5; 16]]);
    (0..).zip(keys).for_each(|(connection, key)| core.load(connection, key));
    let start = core.bench.cycle();
    (0..500).for_each(|beat| core.send(beat % 5, from(beat.into()), 0, &[0; 64]));
    core.bench.run(600).unwrap();
    let results = core.bench.take_timed(core.results);
    assert_eq!(results.len(), 500);
    for (beat, (cycle, result)) in results.into_iter().enumerate() {
        assert_eq!(cycle - start, 24 + beat as u64);
        assert_eq!(result.data[..], reference(keys[beat % 5], beat as u128, 0, &[0; 64]).1);
    }
}

#[test]
fn nothing_but_zeros_leaves_a_piece_that_fails() {
    let (mut core, input) = (Core::new(0), [0xff; 100]);
    let refused = |status| (status, vec![0; 100]);
    assert_eq!(core.call(15, from(0), &input), refused(Status::NoKey));

    // This would show GCM's hash key.
    core.load_for(Mode::Gcm, 2, &[9; 32]);
    assert_eq!(core.call(2, from(0), &input), refused(Status::NoKey));
    core.load(2, &[9; 32]);
    assert_eq!(core.call(2, from(0), &input), reference(&[9; 32], 0, 0, &input));
    core.load(2, &[]);
    assert_eq!(core.call(2, from(0), &input), refused(Status::NoKey));
}

#[test]
fn keys_are_cleared_by_reset_kept_in_range_and_never_shown() {
    let mut core = Core::new(0);
    core.load(15, &[9; 32]);
    for address in (0..0x100).step_by(4) {
        assert_eq!(core.bench.read_word(core.cpu, address).unwrap(), 0);
    }
    core.load(16 + 15, &[1; 32]);
    assert_eq!(core.call(15, from(0), &[0; 16]), reference(&[9; 32], 0, 0, &[0; 16]));
    core.bench.reset().unwrap();
    assert_eq!(core.call(15, from(0), &[0; 16]).0, Status::NoKey);
}

#[test]
fn a_core_without_gcm_or_long_keys_says_so_and_serves_the_rest() {
    let omitted = Omitted { gcm: true, long_keys: true };
    let (mut core, input) = (Core::without(omitted, 0), [0x3c; 200]);
    assert_eq!(core.bench.read(core.cpu, OMITTED).unwrap(), omitted);
    for (mode, lacking) in [(Mode::Ctr, &[7; 32][..]), (Mode::Gcm, &[7; 16])] {
        core.load(1, &[9; 16]);
        assert_eq!(core.call(1, from(5), &input), reference(&[9; 16], 5, 0, &input));
        core.load_for(mode, 1, lacking);
        assert_eq!(core.call(1, from(5), &input), (Status::NoKey, vec![0; 200]));
    }

    core.load(2, &[4; 16]);
    let start = core.bench.cycle();
    (0..100).for_each(|beat| core.send(2, from(beat), 0, &[0; 64]));
    core.bench.run(150).unwrap();
    let cycles = core.bench.take_timed(core.results).into_iter().map(|it| it.0 - start);
    assert_eq!(Vec::from_iter(cycles), Vec::from_iter(17..117));
    core.bench.lint().unwrap();
}

fn key() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![prop::collection::vec(any::<u8>(), 16), prop::collection::vec(any::<u8>(), 32)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn interleaved_keys_match_the_reference_under_stalls(
        keys in prop::collection::vec(key(), 4),
        pieces in prop::collection::vec((0..4_u16, any::<u128>(), 0..1_u32 << 23, 0..700_usize), 1..40),
        (idle, backpressure, seed) in (0.0..0.5, 0.0..0.9, any::<u64>()),
    ) {
        let mut core = Core::new(seed);
        (0..).zip(&keys).for_each(|(connection, key)| core.load(connection, key));
        core.bench.set_idle(core.pieces, idle);
        core.bench.set_backpressure(core.results, backpressure);
        let input: Vec<u8> = (0..700_u32).map(|index| (index * 7 + index / 256) as u8).collect();
        for &(connection, iv, page, length) in &pieces {
            core.send(connection, from(iv), 256 * page, &input[..length]);
        }
        for (connection, iv, page, length) in pieces {
            let key = &keys[usize::from(connection)];
            assert_eq!(core.receive(), reference(key, iv, 256 * page, &input[..length]));
        }
    }
}
