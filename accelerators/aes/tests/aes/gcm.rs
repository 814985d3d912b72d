//! Galois/counter mode, with requests cut into parts as the stream adapter cuts them.

use std::collections::VecDeque;

use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::{Aes128Gcm, Aes256Gcm};
use dpu_aes_host::abi::GCM_TEXT_ALIGNMENT;

use super::*;

#[derive(Clone, Debug)]
struct Message {
    key: Vec<u8>,
    iv: [u8; 12],
    associated: Vec<u8>,
    plain: Vec<u8>,
}

/// A request, whose slot and connection are its place among those that run together.
#[derive(Clone)]
struct Call {
    order: Order,
    input: Vec<u8>,
    part_bytes: usize,
}

impl Message {
    fn sample(associated: usize, plain: usize) -> Self {
        let fill =
            |length: usize| (0..length).map(|at| (at * 7 + at / 251 + length) as u8).collect();
        Self { key: vec![3; 16], iv: [5; 12], associated: fill(associated), plain: fill(plain) }
    }

    /// The ciphertext and its tag, from the `aes-gcm` crate.
    fn sealed(&self) -> Vec<u8> {
        let (iv, payload) = (&self.iv.into(), Payload { msg: &self.plain, aad: &self.associated });
        match self.key.len() {
            16 => Aes128Gcm::new(self.key[..].into()).encrypt(iv, payload).unwrap(),
            _ => Aes256Gcm::new(self.key[..].into()).encrypt(iv, payload).unwrap(),
        }
    }

    fn encryption(&self) -> Call {
        self.call(Operation::GcmEncrypt, &self.plain, &[0; 16])
    }

    fn decryption(&self, sealed: &[u8]) -> Call {
        let (cipher, tag) = sealed.split_at(sealed.len() - 16);
        self.call(Operation::GcmDecrypt, cipher, tag)
    }

    fn call(&self, operation: Operation, text: &[u8], tag: &[u8]) -> Call {
        let start = [&self.iv[..], &(self.associated.len() as u32).to_le_bytes()].concat();
        let mut input = self.associated.clone();
        input.resize(input.len().next_multiple_of(GCM_TEXT_ALIGNMENT), 0xcc);
        input.extend(text);
        let (start, tag) = (start.try_into().unwrap(), tag.try_into().unwrap());
        Call { order: Order { operation, start, tag }, input, part_bytes: 256 }
    }
}

impl Core {
    /// Sends the parts of `calls`, from whichever `turns` names next, and gathers their results.
    fn run(&mut self, calls: &[Call], turns: &[usize]) -> Vec<(Status, Vec<u8>)> {
        let offsets = |call: &Call| (0..call.input.len().max(1)).step_by(call.part_bytes).collect();
        let mut unsent: Vec<VecDeque<_>> = calls.iter().map(offsets).collect();
        let mut turns = turns.iter().map(|turn| turn % calls.len()).chain(0..calls.len()).cycle();
        let mut senders = Vec::new();
        while unsent.iter().any(|offsets| !offsets.is_empty()) {
            let index = turns.next().unwrap();
            let Some(offset) = unsent[index].pop_front() else { continue };
            let (Call { order, input, part_bytes }, slot) = (&calls[index], index as u16);
            let part = Part {
                slot,
                connection: slot,
                offset: offset as u32,
                ends_input: unsent[index].is_empty(),
                arguments: *order,
            };
            let end = input.len().min(offset + part_bytes);
            self.bench.send_packet(self.pieces, part, &input[offset..end]);
            senders.push(index);
        }

        let mut results = vec![(Status::Ok, Vec::new()); calls.len()];
        for index in senders {
            let (status, output) = &mut results[index];
            loop {
                let packet = self.bench.receive_packet(self.results, 10_000).unwrap();
                assert_eq!(packet.head.offset as usize, output.len());
                output.extend(packet.bytes);
                if *status == Status::Ok {
                    *status = packet.last_head.status;
                }
                if !packet.last_head.has_sequel {
                    break;
                }
            }
        }
        results
    }

    fn run_one(&mut self, call: Call) -> (Status, Vec<u8>) {
        self.run(&[call], &[]).remove(0)
    }

    fn check_both_ways(&mut self, message: &Message, sealed: &[u8]) {
        let (encrypted, decrypted) = (sealed.to_vec(), message.plain.clone());
        assert_eq!(self.run_one(message.encryption()), (Status::Ok, encrypted), "{message:x?}");
        assert_eq!(self.run_one(message.decryption(sealed)), (Status::Ok, decrypted));
    }
}

#[test]
fn matches_nist_vectors() {
    let (mut core, mut count) = (Core::new(0), 0);
    for line in include_str!("nist_gcm.csv").lines().filter(|line| !line.starts_with('#')) {
        let fields: Vec<_> = line.split(',').map(bytes).collect();
        let [key, iv, plain, associated, cipher, tag] = fields.try_into().unwrap();
        core.load_for(Mode::Gcm, 0, &key);
        let message = Message { key, iv: iv.try_into().unwrap(), associated, plain };
        core.check_both_ways(&message, &[cipher, tag].concat());
        count += 1;
    }
    assert_eq!(count, 750);
}

#[test]
fn both_kinds_of_data_may_end_at_any_byte() {
    let mut core = Core::new(0);
    core.load_for(Mode::Gcm, 0, &Message::sample(0, 0).key);
    for length in (0..=130).chain(255..=257).chain([512, 600]) {
        for message in [Message::sample(length, 130 - length % 131), Message::sample(0, length)] {
            core.check_both_ways(&message, &message.sealed());
        }
    }
}

#[test]
fn a_change_to_any_byte_is_found() {
    let (mut core, message) = (Core::new(0), Message::sample(64, 70));
    core.load_for(Mode::Gcm, 0, &message.key);
    let sound = message.decryption(&message.sealed());
    let inputs = sound.input.len();
    for place in 0..inputs + 16 + 12 {
        let mut call = sound.clone();
        let mut bytes =
            call.input.iter_mut().chain(&mut call.order.tag).chain(&mut call.order.start);
        *bytes.nth(place).unwrap() ^= 1 << (place % 8);
        let (status, output) = core.run_one(call);
        assert_eq!((status, output.len()), (Status::BadTag, 70), "byte {place}");
    }
    assert_eq!(core.run_one(sound), (Status::Ok, message.plain));
}

#[test]
fn a_key_for_counter_mode_gives_only_zeros() {
    let (mut core, message) = (Core::new(0), Message::sample(20, 300));
    core.load(0, &message.key);
    for call in [message.encryption(), message.decryption(&message.sealed())] {
        assert_eq!(core.run_one(call), (Status::NoKey, vec![0; 300]));
    }
}

#[test]
fn takes_a_beat_every_cycle_and_one_more_for_each_part_and_tag() {
    let mut core = Core::new(0);
    (0..16).for_each(|connection| core.load_for(Mode::Gcm, connection, &[3; 16]));
    for (requests, parts, beats) in [(2, 8, 64), (16, 1, 1), (16, 3, 4)] {
        let message = Message::sample(0, parts * beats * 64);
        let calls = vec![Call { part_bytes: beats * 64, ..message.encryption() }; requests];
        let start = core.bench.cycle();
        assert_eq!(core.run(&calls, &[]), vec![(Status::Ok, message.sealed()); requests]);
        let (cycles, steps) = (core.bench.cycle() - start, requests * (parts * (beats + 1) + 1));
        assert!(cycles <= steps as u64 + 36, "{cycles} cycles for {steps} steps");
    }
}

fn message() -> impl Strategy<Value = Message> {
    let bytes = |most: usize| prop::collection::vec(any::<u8>(), 0..most);
    let associated = prop_oneof![bytes(1), bytes(40), bytes(700)];
    (key(), any::<[u8; 12]>(), associated, prop_oneof![bytes(100), bytes(2000)])
        .prop_map(|(key, iv, associated, plain)| Message { key, iv, associated, plain })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn requests_of_every_kind_take_turns_under_stalls(
        messages in prop::collection::vec((message(), 0..3, 0..4_usize), 1..=16),
        turns in prop::collection::vec(0..16_usize, 0..40),
        (idle, backpressure, seed) in (-0.5..0.5_f64, -0.5..0.9_f64, any::<u64>()),
    ) {
        let mut core = Core::new(seed);
        core.bench.set_idle(core.pieces, idle.max(0.0));
        core.bench.set_backpressure(core.results, backpressure.max(0.0));
        let (mut calls, mut expected) = (Vec::new(), Vec::new());
        for (connection, (message, kind, doublings)) in (0..).zip(messages) {
            let (mode, call, output) = match kind {
                0 => (Mode::Gcm, message.encryption(), message.sealed()),
                1 => (Mode::Gcm, message.decryption(&message.sealed()), message.plain),
                _ => {
                    let output = reference(&message.key, u128::MAX, 0, &message.plain).1;
                    let call = Call { order: from(u128::MAX), input: message.plain, part_bytes: 0 };
                    (Mode::Ctr, call, output)
                }
            };
            core.load_for(mode, connection, &message.key);
            calls.push(Call { part_bytes: 64 << doublings, ..call });
            expected.push((Status::Ok, output));
        }
        assert_eq!(core.run(&calls, &turns), expected);
    }
}
