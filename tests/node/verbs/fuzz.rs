//! Random and mutated frames, with good checksums and plausible PSNs, at queue pairs that are live.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use dpu_abi::sizes::Mtu;
use dpu_agent::Region;
use dpu_host_driver::Request;
use dpu_sim::network::{Direction, Fate, client_host};
use dpu_sim::rnic::{Outcome, Remote, Work};
use dpu_sim::wire::{Aeth, Opcode, Packet};
use dpu_sim::{ConnectOptions, WorldError};
use rand::seq::IndexedRandom;
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::lab::{Lab, REGION, REGION_BYTES};
use super::puppet::{
    BTH, Puppet, QKEY, Strand, acknowledge, bound, datagrams, frame, packet, reth, seal,
};
use crate::scene::{KIB, MTUS};

/// The fuzzer's domain has a region with every right and one that it may only read. They lie
/// between the lab's region and a guard, without a gap, in addresses as in the SRAM.
const DOMAIN: u16 = 1;
const TARGET: Remote = Remote { address: REGION.address + REGION_BYTES as u64, rkey: 0x5eec };
const TARGET_BYTES: usize = 16 * KIB + 13;
const READ_ONLY: Remote = Remote { address: TARGET.address + TARGET_BYTES as u64, rkey: 0x5eee };
const READ_ONLY_BYTES: usize = 4 * KIB - 13;
const GUARD: Remote = Remote { address: READ_ONLY.address + READ_ONLY_BYTES as u64, rkey: 0x5eef };
/// All that is left below the echo accelerator's window.
const GUARD_BYTES: usize = 492 * KIB;
/// What other domains hold, and so the fuzzer must never see.
const SECRET: u8 = 0xee;

fn random_bytes(random: &mut impl RngCore, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    random.fill_bytes(&mut bytes);
    bytes
}

/// Adds a small or a telling amount to a big-endian field, if the frame has it.
fn nudge(random: &mut impl Rng, frame: &mut [u8], start: usize, width: usize) {
    let Some(field) = frame.get_mut(start..start + width) else { return };
    let old = field.iter().fold(0_u64, |value, &byte| value << 8 | u64::from(byte));
    let step =
        *[1, 2, 4, 8, 64, 256, 4096, 1 << 20, 1 << 23, 1 << 25, 1 << 31].choose(random).unwrap();
    let new = if random.random() { old.wrapping_add(step) } else { old.wrapping_sub(step) };
    field.copy_from_slice(&new.to_be_bytes()[8 - width..]);
}

/// Changes one or two things about a frame, and nearly always makes its checksums fit again.
fn mutate(random: &mut impl Rng, frame: &mut Vec<u8>) {
    for _ in 0..random.random_range(1..=2) {
        let in_headers = random.random_range(BTH..frame.len().min(BTH + 84));
        match random.random_range(0..12) {
            0 | 1 => frame[in_headers] ^= 1 << random.random_range(0..8),
            2 => frame[in_headers] = *[0, 1, 0x7f, 0x80, 0xff].choose(random).unwrap(),
            3 => frame[random.random_range(0..BTH)] ^= 1 << random.random_range(0..8),
            4 => frame[BTH] = random.random_range(0..=0x14),
            5 => frame[BTH] = *[0x64, 0x65, 0x81, random.random()].choose(random).unwrap(),
            6 => nudge(random, frame, BTH + 9, 3),
            7 => nudge(random, frame, BTH + 12, 8),
            8 => nudge(random, frame, BTH + 24, 4),
            9 => frame[BTH + 1] ^= random.random_range(1..4) << 4,
            10 => {
                let length = frame.len() + 4 * random.random_range(0..40_usize);
                frame.resize(length.saturating_sub(80).max(BTH + 16), 0x5a);
            }
            _ => {
                let longest = *[100, 100, 5000].choose(random).unwrap();
                let length = random.random_range(1..longest / 4);
                frame.splice(BTH + 12.., random_bytes(random, 4 * length));
            }
        }
    }
    seal(frame);
    match random.random_range(0..30) {
        0 => frame.truncate(random.random_range(0..frame.len())),
        1 => *frame = random_bytes(random, frame.len()),
        _ => {}
    }
}

struct Fuzzer {
    random: ChaCha8Rng,
    frames: Vec<Vec<u8>>,
}

impl Fuzzer {
    /// The original follows a mutant, so that its PSN is used up whatever became of that.
    fn send(&mut self, packet: Packet) {
        let original = frame(packet);
        if self.random.random_bool(0.3) {
            let mut mutant = original.clone();
            mutate(&mut self.random, &mut mutant);
            self.frames.push(mutant);
        }
        self.frames.push(original);
    }

    /// Somewhere in the target that has room for `length` bytes, and mostly at one of its ends.
    fn place(&mut self, length: usize) -> Remote {
        let last = TARGET_BYTES - length;
        let offsets = [0, last, self.random.random_range(0..=last)];
        TARGET.at(*offsets.choose(&mut self.random).unwrap())
    }

    fn request(&mut self, strand: &mut Strand, mtu: usize) {
        let longest = *[1, 100, mtu + 2, (3 * mtu).min(8 * KIB)].choose(&mut self.random).unwrap();
        let length = self.random.random_range(0..longest);
        let (at, data) = (self.place(length), random_bytes(&mut self.random, length));
        let packets = length.div_ceil(mtu).max(1);
        let base = match self.random.random_range(0..6) {
            0 => {
                let from = if length < READ_ONLY_BYTES && self.random.random() {
                    READ_ONLY.at(READ_ONLY_BYTES - length)
                } else {
                    at
                };
                self.send(strand.read(from, length));
                strand.psn = strand.psn + (packets as u32 - 1);
                return;
            }
            1 => {
                let word = self.place(8);
                return self
                    .send(strand.add(Remote { address: word.address & !7, ..word }, 0x0123_4567));
            }
            2 => Opcode::SEND_FIRST,
            _ => Opcode::WRITE_FIRST,
        };
        let has_immediate = self.random.random_bool(0.3);
        for index in 0..packets {
            // Each kind has First, Middle, Last, Last with immediate, Only and Only with immediate.
            let place = match (index == 0, index + 1 == packets) {
                (is_first, true) => 2 + 2 * u8::from(is_first) + u8::from(has_immediate),
                (is_first, false) => u8::from(!is_first),
            };
            let opcode = Opcode(base.0 + place);
            let mut packet =
                strand.request(opcode, &data[index * mtu..length.min((index + 1) * mtu)]);
            packet.reth = reth(at, length).filter(|_| opcode.has_reth());
            packet.immediate = opcode.has_immediate().then_some(length as u32);
            self.send(packet);
        }
    }

    /// Answers a request of the node's, now and then with a NAK.
    fn respond(&mut self, request: Packet, mtu: usize) {
        let (qp, psn) = (request.bth.qpn, request.bth.psn);
        let nak = self.random.random_bool(0.1).then(|| self.random.random_range(0x1f..0x66));
        let (Opcode::READ_REQUEST, Some(reth), None) = (request.bth.opcode, request.reth, nak)
        else {
            return self.send(acknowledge(qp, psn, nak.unwrap_or(Aeth::ACK)));
        };
        let data = random_bytes(&mut self.random, reth.length as usize);
        let packets = data.len().div_ceil(mtu).max(1);
        for index in 0..packets {
            let mut response = acknowledge(qp, psn + index as u32, Aeth::ACK);
            response.bth.opcode = match (index == 0, index + 1 == packets) {
                (true, true) => Opcode::READ_ONLY,
                (true, false) => Opcode::READ_FIRST,
                (false, true) => Opcode::READ_LAST,
                (false, false) => Opcode::READ_MIDDLE,
            };
            response.aeth = response.aeth.filter(|_| response.bth.opcode.has_aeth());
            response.payload = &data[index * mtu..data.len().min((index + 1) * mtu)];
            self.send(response);
        }
    }

    /// Sends what it has made, and answers the node's requests among what comes back.
    fn exchange(&mut self, lab: &mut Lab, puppet: &Puppet, mtus: &BTreeMap<u32, usize>) {
        for heard in puppet.exchange(lab, std::mem::take(&mut self.frames)) {
            assert!(!heard.windows(6).any(|it| it == [SECRET; 6]), "another domain's bytes leak");
            let packet = packet(&heard).expect("the node sends only well-formed packets");
            if packet.bth.opcode.is_rc() && !packet.bth.opcode.is_response() {
                self.respond(packet, mtus[&packet.bth.qpn]);
            }
        }
    }
}

fn add_region(lab: &mut Lab, at: Remote, length: usize, change: impl FnOnce(&mut Region)) {
    let mut region = Region::new(at.rkey, at.address, length as u32);
    change(&mut region);
    let offset = lab.agent(|agent| agent.add_region(&region));
    assert_eq!(u64::from(offset), at.address - REGION.address);
}

/// Sets the regions up, and fills all that the fuzzer may not even read with [`SECRET`].
fn surround_target(lab: &mut Lab) {
    add_region(lab, TARGET, TARGET_BYTES, |it| it.domain = DOMAIN);
    add_region(lab, READ_ONLY, READ_ONLY_BYTES, |it| {
        (it.domain, it.write, it.atomic) = (DOMAIN, false, false);
    });
    add_region(lab, GUARD, GUARD_BYTES, |_| ());
    lab.memory.fill(SECRET);
    for (to, length) in [(REGION, REGION_BYTES), (GUARD, GUARD_BYTES)] {
        let fill = Work::Write { to, data: vec![SECRET; length], immediate: None };
        lab.expect(lab.neighbour, fill, Outcome::Done);
    }
    lab.complete();
}

fn expect_all(lab: &mut Lab, qp: u32, from: Remote, length: usize, byte: u8) {
    lab.expect(qp, Work::Read { from, length: length as u32 }, Outcome::Data(vec![byte; length]));
}

/// In each round the fuzzer gets fresh queue pairs, in place of those that it has left in whatever
/// state. A neighbour that shares the echo accelerator works throughout.
fn fuzz_queue_pairs(seed: u64, rounds: usize) {
    let mut lab = Lab::with(|it| (it.link.seed, it.link.delay) = (seed, Default::default()));
    surround_target(&mut lab);
    let (puppet, neighbour) = (Puppet::new(&mut lab), lab.open_echo(1024));
    let mut ud = Strand::open(&mut lab, datagrams(1024));
    let mtus: BTreeMap<_, _> = (0..12).map(|it| (lab.new_number(), MTUS[it % 5])).collect();
    let mut fuzzer = Fuzzer { random: ChaCha8Rng::seed_from_u64(seed), frames: Vec::new() };
    for _ in 0..rounds {
        let open = |(index, (&qp, &mtu)): (usize, (&u32, &usize))| {
            let strand = Strand::open_as(&mut lab, qp, |settings| {
                (settings.domain, settings.mtu) = (DOMAIN, Mtu::from_size(mtu).unwrap());
                if index < 6 {
                    bound(settings);
                }
            });
            (strand, mtu)
        };
        let mut strands: Vec<_> = mtus.iter().enumerate().map(open).collect();
        puppet.heard();
        (0..6).for_each(|_| lab.post_any(neighbour, 0..16 * KIB));
        for _ in 0..4 {
            for _ in 0..30 {
                let (strand, mtu) = &mut strands[fuzzer.random.random_range(0..mtus.len())];
                fuzzer.request(strand, *mtu);
            }
            fuzzer.send(ud.datagram(QKEY, &lab.bytes(1000)));
            fuzzer.exchange(&mut lab, &puppet, &mtus);
        }
        lab.complete();
    }

    // The fuzzer's queue pairs are left to run out of retries, which must free all that they hold.
    let reader = lab.new_number();
    lab.open_as(reader, 4096, |it| (it.domain, it.binding) = (DOMAIN, None));
    expect_all(&mut lab, reader, READ_ONLY, READ_ONLY_BYTES, 0);
    expect_all(&mut lab, neighbour, GUARD, GUARD_BYTES, SECRET);
    puppet.assert_answers_ping(&mut lab);
    let counters = lab.finish().counters;
    let exercised = "rx_requests rx_duplicates rx_sequence_errors rx_invalid_requests \
        rx_access_errors rx_responses rx_stale rx_bad_responses rx_unsupported rx_length_errors";
    for name in exercised.split(' ') {
        assert!(counters[name] > 0, "{name} with seed {seed}");
    }
    assert!(counters["rx_icrc_errors"] * 100 < counters["rx_frames"]);
}

/// Mutates what a RAAP client sends: its requests, its READ responses and its ACKs.
fn fuzz_client(seed: u64, rounds: usize) {
    let mut lab = Lab::with(|it| (it.link.seed, it.link.delay) = (seed, Default::default()));
    let (neighbour, victim) = (lab.scene.connect(), Rc::new(Cell::new([0; 6])));
    let (mut random, mac) = (ChaCha8Rng::seed_from_u64(seed), Rc::clone(&victim));
    lab.scene.world.network().set_hook(move |direction, _, frame| {
        let is_victims = direction == Direction::ToNode && frame[6..12] == mac.get();
        if is_victims && packet(frame).is_some() && random.random_bool(0.15) {
            mutate(&mut random, frame);
        }
        Fate::Pass
    });
    for round in 0..rounds {
        let mut options =
            ConnectOptions { mtu: Mtu::from_size(MTUS[round % 3]).unwrap(), ..Default::default() };
        options.policy.timeout = std::time::Duration::from_micros(2);
        let client = lab.scene.connect_with(|it| *it = options);
        victim.set(client_host(client.index()).mac);
        for _ in 0..16 {
            let length = lab.below(3000);
            let request = Request::aes_ctr([0; 16]).input(vec![1; length]).output(vec![0; length]);
            lab.scene.world.async_post_req(client, request);
        }
        lab.scene.post(neighbour, 20_000);
        lab.wait(15_000);
        lab.scene.world.disconnect(client).unwrap();
        assert_eq!(std::iter::from_fn(|| lab.scene.world.async_ack_req(client)).count(), 16);
        lab.scene.complete(neighbour);
    }
    lab.scene.world.settle().unwrap();
    assert_eq!(lab.agent(|agent| agent.reclaim()), 0, "seed {seed}");
    let counters = lab.scene.world.counters().unwrap();
    assert_eq!(counters["requests"], counters["completions"]);
    for name in ["rx_bad_responses", "rx_out_of_order", "rx_stale", "whitelist_drops"] {
        assert!(counters[name] > 0, "{name} with seed {seed}");
    }
    // The node passes a mutated request's addresses on, and the client's RNIC rightly objects.
    match lab.audit() {
        Err(WorldError::Unclean(faults)) if faults.iter().all(|it| it.starts_with("RNICs saw")) => {
        }
        other => _ = other.unwrap(),
    }
}

#[test]
fn mutated_verbs_reach_nothing_outside_their_region_and_hang_nothing() {
    fuzz_queue_pairs(0, 25);
}

#[test]
fn mutated_calls_and_responses_hang_nothing_and_spare_another_client() {
    fuzz_client(0, 25);
}

#[test]
#[ignore = "a soak of some minutes"]
fn soak() {
    for seed in 100..106 {
        fuzz_queue_pairs(seed, 100);
        fuzz_client(seed, 100);
    }
}
