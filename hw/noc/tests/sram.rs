//! The shared SRAM, against an array of bytes.

use dpu_abi::sizes::Sizes;
use dpu_abi::sram::{SramRead, SramRequests};
use dpu_noc::sram::shared_sram;
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Output, Result, Sink, Source};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const BYTES: usize = 1 << 16;
/// Enough for two levels of arbiters.
const USERS: usize = 5;
const LIMIT: u64 = 100_000;

#[derive(Clone, Copy)]
struct User {
    reads: Source<SramRead>,
    writes: Source<Beat<U<24>>>,
    data: Sink<Beat<()>>,
    written: Sink<()>,
}

struct Rig {
    bench: Bench,
    users: Vec<User>,
    ready: Output<bool>,
    expected: Vec<u8>,
    random: ChaCha8Rng,
}

impl Rig {
    /// An SRAM that has only just been reset.
    fn unready() -> Result<Self> {
        let (bench, (users, ready)) = Bench::new(|io| {
            let (mut sources, mut requests) = (Vec::new(), Vec::new());
            for user in 0..USERS {
                let reads = io.source::<SramRead>(&format!("reads{user}"));
                let writes = io.source::<Beat<U<24>>>(&format!("writes{user}"));
                sources.push((reads.0, writes.0));
                requests.push(SramRequests { reads: reads.1, writes: writes.1 });
            }
            let sizes = Sizes { sram_bytes: BYTES as u32, ..Sizes::DEFAULT };
            let (replies, ready) = shared_sram(&sizes, requests);
            let ready = io.output::<bool>("ready", ready);
            let users = replies.into_iter().zip(sources).enumerate();
            let users = users.map(|(user, (replies, (reads, writes)))| User {
                reads,
                writes,
                data: io.sink(&format!("data{user}"), replies.data),
                written: io.flow_sink(&format!("written{user}"), Flow::new(replies.written, ())),
            });
            (users.collect(), ready)
        })?;
        let random = ChaCha8Rng::seed_from_u64(3);
        Ok(Self { bench, users, ready, expected: vec![0; BYTES], random })
    }

    fn new() -> Result<Self> {
        let mut rig = Self::unready()?;
        rig.bench.run_until(BYTES as u64 / 64, |bench| bench.get(rig.ready))?;
        Ok(rig)
    }

    fn write(&mut self, user: usize, address: usize, length: usize) {
        let bytes: Vec<u8> = (0..length).map(|_| self.random.random()).collect();
        (address..).zip(&bytes).for_each(|(at, &byte)| self.expected[at % BYTES] = byte);
        self.bench.send_packet(self.users[user].writes, U::new(address as u128), &bytes);
    }

    fn await_writes(&mut self, user: usize, count: usize) -> Result {
        self.bench.receive(self.users[user].written, count, LIMIT).map(drop)
    }

    fn ask(&mut self, user: usize, address: usize, length: usize) {
        let read = SramRead { address: U::new(address as u128), length: length as u16 };
        self.bench.send(self.users[user].reads, read);
    }

    /// Checks the next answer, beat by beat, with the zeros after its end.
    fn expect(&mut self, user: usize, address: usize, length: usize) -> Result {
        let count = length.div_ceil(64).max(1);
        let beats = self.bench.receive(self.users[user].data, count, LIMIT)?;
        for (index, beat) in beats.into_iter().enumerate() {
            let (start, bytes) = (address + 64 * index, (length - 64 * index).min(64));
            let byte = |at| if at < bytes { self.expected[(start + at) % BYTES] } else { 0 };
            let (data, last) = (std::array::from_fn(byte), index + 1 == count);
            let expected = Beat { head: (), data, bytes: U::new(bytes as u128), last };
            assert_eq!(beat, expected, "beat {index} of {length} bytes at {address:#x}");
        }
        Ok(())
    }

    fn check(&mut self, user: usize, address: usize, length: usize) -> Result {
        self.ask(user, address, length);
        self.expect(user, address, length)
    }

    fn check_everything(&mut self) -> Result {
        (0..BYTES).step_by(4096).try_for_each(|address| self.check(0, address, 4096))
    }

    fn cycles_for(&mut self, work: impl FnOnce(&mut Self) -> Result) -> Result<u64> {
        let start = self.bench.cycle();
        work(self)?;
        Ok(self.bench.cycle() - start)
    }
}

#[test]
fn reset_zeroes_it_and_early_accesses_wait() -> Result {
    let mut rig = Rig::unready()?;
    assert!(!rig.bench.get(rig.ready));
    rig.write(0, BYTES - 100, 70);
    rig.check(1, BYTES - 4096, 1000)?;
    rig.await_writes(0, 1)?;
    rig.check_everything()?;

    (0..BYTES).step_by(4096).for_each(|address| rig.write(0, address, 4096));
    rig.await_writes(0, BYTES / 4096)?;
    rig.bench.reset()?;
    rig.expected.fill(0);
    rig.check_everything()?;
    rig.bench.lint()
}

#[test]
fn every_alignment_touches_its_own_bytes_and_no_others() -> Result {
    let mut rig = Rig::new()?;
    for offset in 0..64 {
        let to_the_end = 64 - offset;
        let near_ends = [to_the_end - 1, to_the_end, to_the_end + 1, to_the_end + 64];
        for length in [0, 1, 8, 63, 64, 65, 128, 200].into_iter().chain(near_ends) {
            let user = length % 2;
            rig.write(user, 0x140 + offset, length);
            rig.await_writes(user, 1)?;
            rig.check(0, 0x100, 512)?;
            rig.check(user, 0x140 + offset, length)?;
        }
    }
    rig.check_everything()
}

#[test]
fn addresses_wrap_and_an_overlong_read_is_cut_short() -> Result {
    let mut rig = Rig::new()?;
    rig.write(0, BYTES - 1001, 4096);
    rig.write(0, 0xff_ffff, 2);
    rig.await_writes(0, 2)?;
    rig.check(1, 5 * BYTES - 77, 4096)?;
    for length in [4097, 0xffff] {
        rig.ask(1, 3, length);
        rig.expect(1, 3, 4096)?;
    }
    rig.check_everything()
}

#[test]
fn users_work_side_by_side_under_stalls() -> Result {
    const SHARE: usize = BYTES / USERS;
    let mut rig = Rig::new()?;
    for stall in [0.0, 0.3, 0.8] {
        rig.bench.stall_all(stall);
        rig.bench.set_idle(rig.users[0].writes, 0.0);
        let mut accesses = Vec::new();
        for user in (0..USERS).cycle().take(60 * USERS) {
            let longest = [70, 300, 4096][rig.random.random_range(0..3)];
            let length = rig.random.random_range(0..=longest);
            accesses.push((
                user,
                user * SHARE + rig.random.random_range(0..SHARE - length),
                length,
            ));
        }
        accesses.iter().for_each(|&(user, address, length)| rig.write(user, address, length));
        (0..USERS).try_for_each(|user| rig.await_writes(user, 60))?;
        let others = accesses.iter().map(|&(user, at, length)| ((user + 1) % USERS, at, length));
        others.clone().for_each(|(user, address, length)| rig.ask(user, address, length));
        for (user, address, length) in others {
            rig.expect(user, address, length)?;
        }
        rig.check_everything()?;
    }
    for user in rig.users {
        assert_eq!((rig.bench.received(user.written), rig.bench.received(user.data)), (0, 0));
    }
    Ok(())
}

#[test]
fn stuck_users_hold_up_no_other_and_lose_nothing() -> Result {
    let mut rig = Rig::new()?;
    let beat = |last| Beat { head: U::new(0x8000), data: [9; 64], bytes: U::new(64), last };
    rig.write(1, 1, 4096);
    rig.await_writes(1, 1)?;
    rig.bench.set_backpressure(rig.users[1].data, 1.0);
    (0..30).for_each(|_| rig.ask(1, 1, 4096));
    rig.bench.send(rig.users[2].writes, beat(false));
    rig.bench.send_all(rig.users[3].writes, [beat(false); 500]);
    rig.bench.run(1000)?;

    for (user, most) in [(0, 150), (4, 230)] {
        let cycles = rig.cycles_for(|rig| {
            rig.write(user, 0x4001, 4096);
            rig.await_writes(user, 1)?;
            rig.check(user, 0x4001, 4096)
        })?;
        assert!(cycles <= most, "{cycles} cycles");
    }
    rig.bench.set_backpressure(rig.users[1].data, 0.0);
    (0..30).try_for_each(|_| rig.expect(1, 1, 4096))?;
    rig.bench.send(rig.users[2].writes, beat(true));
    rig.expected[0x8000..0x8080].fill(9);
    rig.await_writes(2, 1)?;
    rig.check_everything()
}

#[test]
fn it_writes_and_reads_a_beat_in_every_cycle() -> Result {
    const COUNT: usize = 100;
    let mut rig = Rig::new()?;
    for (offset, length, each) in [(0, 4096, 64), (33, 4096, 65), (0, 128, 2), (33, 64, 2)] {
        for user in [0, 1] {
            let cycles = rig.cycles_for(|rig| {
                for _ in 0..COUNT {
                    rig.write(user, offset, length);
                    rig.ask(user, 0x8000 + offset, length);
                }
                rig.await_writes(user, COUNT)?;
                (0..COUNT).try_for_each(|_| rig.expect(user, 0x8000 + offset, length))
            })?;
            let start_up = 12 + user as u64 * each;
            assert!(cycles <= COUNT as u64 * each + start_up, "{cycles} cycles for {length} bytes");
        }
    }
    Ok(())
}

#[test]
fn a_busy_user_delays_the_first_by_one_access() -> Result {
    let mut rig = Rig::new()?;
    let alone = (
        rig.cycles_for(|rig| {
            rig.write(0, 0, 64);
            rig.await_writes(0, 1)
        })?,
        rig.cycles_for(|rig| rig.check(0, 0, 64))?,
    );
    assert_eq!(alone, (2 + 1, 8 + 1));

    for _ in 0..20 {
        rig.write(2, 0x1000, 4096);
        rig.ask(2, 0x8000, 4096);
    }
    rig.bench.run(200)?;
    let write = rig.cycles_for(|rig| {
        rig.write(0, 0, 64);
        rig.await_writes(0, 1)
    })?;
    // One read is under way, and the next has already had its turn.
    let read = rig.cycles_for(|rig| rig.check(0, 0, 64))?;
    assert!(write <= alone.0 + 64 && read <= alone.1 + 2 * 64, "{write} and {read} cycles");
    Ok(())
}
