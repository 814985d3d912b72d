//! Rates, and many requests at once.

use std::collections::{HashMap, VecDeque};

use dpu_abi::counters::Counter;
use dpu_abi::engine::{Verb, Work};
use dpu_abi::hverb::{Claim, Verdict, Write};
use dpu_abi::raap::Status;
use dpu_abi::sizes::Mtu;
use dpu_noc::Admitted;
use hdl_gen::prelude::*;
use hdl_testbench::Result;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::rig::*;

#[test]
fn bulk_data_leaves_without_a_gap() -> Result {
    for &mtu in Mtu::ALL {
        let mut rig = Rig::new(1, 0.0)?;
        let handle = rig.admit(0, 0, 0, mtu)?.handle;
        rig.obtain(0, room(handle, 240, false))?;
        rig.post(0, plain(handle, 0), &[1; 240 * 256]);
        rig.bench.run(1100)?;
        let beats = rig.bench.take_timed(rig.ends.work);
        assert_eq!((beats.len(), beats[959].0 - beats[0].0), (960, 959), "{mtu:?}");
    }
    Ok(())
}

#[test]
fn a_small_request_takes_three_cycles() -> Result {
    const EACH: u32 = 1000;
    let mut rig = Rig::new(2, 0.0)?;
    let (handle, port) = (rig.admit(0, 0, 0, Mtu::B1024)?.handle, rig.ends.ports[0]);
    rig.bench.send_all(port.claims, [room(handle, 1, false); 40]);
    let (start, mut claimed, mut retired) = (rig.bench.cycle(), 40, 0);
    while retired < EACH {
        assert!(rig.bench.cycle() - start < u64::from(3 * EACH + 50), "{retired} retired");
        rig.bench.step()?;
        for verdict in rig.bench.take(port.verdicts) {
            assert_eq!(verdict, Verdict::Granted);
            rig.post(0, plain(handle, 0), &[1; 64]);
        }
        for beat in rig.bench.take(rig.ends.work) {
            rig.retire(beat.head, false);
            retired += 1;
            if claimed < EACH {
                rig.bench.send(port.claims, room(handle, 1, false));
                claimed += 1;
            }
        }
    }
    rig.expect_idle()
}

const CHUNK: u32 = 4096;

/// A request to copy the start of the input to the output.
struct Job {
    request: Admitted,
    length: u32,
    /// What the accelerator reports with the first segment.
    status: Status,
    output: Vec<u8>,
}

/// Copying accelerators, and an engine that answers after a while.
struct World {
    rig: Rig,
    random: ChaCha8Rng,
    jobs: HashMap<u16, Job>,
    asked: [VecDeque<Claim>; PORTS],
    in_flight: VecDeque<Work>,
    /// How often each verdict was given.
    verdicts: [usize; 4],
}

impl World {
    fn start(&mut self, slot: u16) -> Result {
        let (port, connection) = (self.random.random_range(0..PORTS), slot % 3);
        let mtu = [Mtu::B256, Mtu::B1024, Mtu::B4096][usize::from(connection)];
        let request = self.rig.admit(port, slot, connection, mtu)?;
        let longest = if self.random.random_bool(0.3) { 25_000 } else { 200 };
        let length = self.random.random_range(0..longest);
        let status = if self.random.random_bool(0.2) { Status::NoKey } else { Status::Ok };
        self.jobs.insert(slot, Job { request, length, status, output: Vec::new() });
        self.claim(port, slot, 0);
        Ok(())
    }

    fn claim(&mut self, port: usize, slot: u16, offset: u32) {
        let job = &self.jobs[&slot];
        let length = CHUNK.min(job.length - offset) as u16;
        let (write_pages, finish) = (length.div_ceil(256), job.length - offset <= CHUNK);
        let claim = Claim { write_pages, finish, ..read(job.request.handle, offset, length) };
        self.rig.bench.send(self.rig.ends.ports[port].claims, claim);
        self.asked[port].push_back(claim);
    }

    fn run_accelerator(&mut self, port: usize) -> Result {
        for verdict in self.rig.bench.take(self.rig.ends.ports[port].verdicts) {
            let claim = self.asked[port].pop_front().unwrap();
            self.verdicts[verdict as usize] += 1;
            if verdict == Verdict::Busy {
                self.claim(port, claim.handle.slot, claim.read_offset);
            } else if !claim.finish {
                self.claim(port, claim.handle.slot, claim.read_offset + CHUNK);
            }
        }
        for segment in self.rig.bench.take_packets(self.rig.ends.ports[port].segments)? {
            let (head, job) = (segment.head, &self.jobs[&segment.head.handle.slot]);
            let status = if head.offset == 0 { job.status } else { Status::Ok };
            let finish = head.offset + u32::from(head.length) == job.length;
            let write = Write { status, finish, ..plain(head.handle, head.offset) };
            self.rig.post(port, write, &segment.bytes);
        }
        Ok(())
    }

    fn run_engine(&mut self) -> Result {
        for work in self.rig.bench.take_packets(self.rig.ends.work)? {
            self.in_flight.push_back(work.head);
            let slot = work.head.tag.handle.slot;
            let job = self.jobs.get_mut(&slot).unwrap();
            if work.head.rkey == job.request.output.rkey && !work.bytes.is_empty() {
                assert_eq!(work.head.address, job.request.output.address + job.output.len() as u64);
                job.output.extend(&work.bytes);
            }
            if work.head.verb == Verb::WriteWithImmediate {
                let length = if job.status == Status::Ok { job.length } else { 0 };
                assert_eq!(outcome(&job.request, &work), (job.status, length));
                assert_eq!(job.output, pattern(job.request.input.address, length as usize));
                self.jobs.remove(&slot);
            }
        }
        if self.random.random_bool(0.05) {
            for work in std::mem::take(&mut self.in_flight) {
                match work.verb {
                    Verb::Read => self.rig.respond(work),
                    _ => self.rig.retire(work, false),
                }
            }
        }
        Ok(())
    }
}

#[test]
fn every_request_finishes_once_and_every_page_returns() -> Result {
    const REQUESTS: usize = 400;
    for (seed, chance) in [(1, 0.0), (2, 0.3)] {
        let mut world = World {
            rig: Rig::new(seed, chance)?,
            random: ChaCha8Rng::seed_from_u64(seed),
            jobs: HashMap::new(),
            asked: Default::default(),
            in_flight: VecDeque::new(),
            verdicts: [0; 4],
        };
        let mut started = 0;
        while started < REQUESTS || !world.jobs.is_empty() || !world.in_flight.is_empty() {
            assert!(world.rig.bench.cycle() < 200_000, "{} requests are stuck", world.jobs.len());
            let slot = world.random.random_range(0..SIZES.slots as u16);
            if started < REQUESTS && !world.jobs.contains_key(&slot) {
                world.start(slot)?;
                started += 1;
            }
            world.rig.bench.step()?;
            (0..PORTS).try_for_each(|port| world.run_accelerator(port))?;
            world.run_engine()?;
        }
        let World { mut rig, verdicts, .. } = world;
        assert_eq!(verdicts.map(|count| count > 0), [true, true, true, false]);
        assert_eq!(rig.bench.take(rig.ends.released).len(), REQUESTS);
        assert_eq!(rig.count(Counter::VerbViolations)?, 0);
        rig.expect_idle()?;
        for port in 0..PORTS {
            let handle = rig.admit(port, port as u16, port as u16, Mtu::B256)?.handle;
            rig.obtain(port, read(handle, 0, SIZES.inbox_pages as u16 * 256))?;
        }
    }
    Ok(())
}
