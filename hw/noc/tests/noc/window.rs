//! Accelerators' reads and writes of the shared SRAM.

use dpu_abi::counters::Counter;
use dpu_abi::hverb::Buffer;
use dpu_abi::registers::{SramWindow, sram_wanted};
use dpu_abi::sizes::Mtu;
use dpu_abi::sram::{MAX_ACCESS_BYTES, SramRead};
use hdl_gen::prelude::*;
use hdl_testbench::Result;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::rig::*;

fn ask(rig: &mut Rig, port: usize, offset: usize, length: usize) {
    let read = SramRead { address: U::new(offset as u128), length: length as u16 };
    rig.bench.send(rig.ends.ports[port].sram_reads, read);
}

fn store(rig: &mut Rig, port: usize, offset: usize, bytes: &[u8]) {
    rig.bench.send_packet(rig.ends.ports[port].sram_writes, U::new(offset as u128), bytes);
}

fn answer(rig: &mut Rig, port: usize) -> Result<Vec<u8>> {
    Ok(rig.bench.receive_packet(rig.ends.ports[port].sram_data, PATIENCE)?.bytes)
}

/// An access that is often at the edge of what is allowed, and its place in the SRAM if it is.
fn access(random: &mut ChaCha8Rng, port: usize) -> (usize, usize, Option<usize>) {
    let (base, size) = (window(port).base as usize, WANTED[port] as usize);
    let length = [0, 1, 64, 100, 700, 4096, 4097, 4300][random.random_range(0..8)];
    let offsets =
        [0, random.random_range(0..size), size - length, size - length + 1, (1 << 24) - 1];
    let offset = offsets[random.random_range(0..offsets.len())];
    let is_good = length <= MAX_ACCESS_BYTES && offset + length <= size;
    (offset, length, is_good.then_some(base + offset))
}

#[test]
fn ports_reach_all_of_their_windows_and_nothing_else() -> Result {
    const USERS: [usize; 3] = [0, 2, 3];
    const EACH: usize = 8;
    let (mut rig, mut random) = (Rig::new(1, 0.2)?, ChaCha8Rng::seed_from_u64(1));
    let (mut sram, mut violations) = (vec![0; SIZES.sram_bytes as usize], 0);
    for _ in 0..12 {
        for port in USERS.repeat(EACH) {
            let (offset, length, address) = access(&mut random, port);
            let bytes = pattern(random.random::<u32>().into(), length);
            store(&mut rig, port, offset, &bytes);
            match address {
                Some(address) => sram[address..][..length].copy_from_slice(&bytes),
                None => violations += 1,
            }
        }
        for port in USERS {
            rig.bench.receive(rig.ends.ports[port].sram_written, EACH, PATIENCE)?;
        }
        let mut expected = Vec::new();
        for port in USERS.repeat(EACH) {
            let (offset, length, address) = access(&mut random, port);
            ask(&mut rig, port, offset, length);
            violations += u64::from(address.is_none());
            let zeros = vec![0; length.min(MAX_ACCESS_BYTES)];
            expected.push((port, address.map_or(zeros, |at| sram[at..][..length].to_vec())));
        }
        for (port, bytes) in expected {
            assert!(answer(&mut rig, port)? == bytes);
        }
    }
    assert_eq!(rig.count(Counter::WindowViolations)?, violations);

    rig.set_window(0, SramWindow { base: 0, length: SIZES.sram_bytes })?;
    for (index, bytes) in sram.chunks(MAX_ACCESS_BYTES).enumerate() {
        ask(&mut rig, 0, index * MAX_ACCESS_BYTES, MAX_ACCESS_BYTES);
        assert!(answer(&mut rig, 0)? == bytes);
    }
    Ok(())
}

#[test]
fn a_window_that_sticks_out_is_empty_and_every_violation_counts() -> Result {
    let mut rig = Rig::new(2, 0.0)?;
    for (port, wanted) in (0..).zip(WANTED) {
        assert_eq!(rig.bench.read(rig.ends.cpu, sram_wanted(port))?, wanted);
    }
    store(&mut rig, 0, 0, b"secret");
    rig.bench.receive_one(rig.ends.ports[0].sram_written, PATIENCE)?;
    let base = window(0).base;
    rig.set_window(0, SramWindow { base, length: SIZES.sram_bytes - base + 1 })?;
    rig.set_window(2, SramWindow { base: base + (1 << 24), length: 100 })?;
    rig.set_window(3, SramWindow { base, length: u32::MAX })?;

    for port in 0..PORTS {
        let handle = rig.bind(port, port as u16, port as u16, Mtu::B256)?.handle;
        rig.bench.send(rig.ends.ports[port].buffers, Buffer { handle, offset: 0, capacity: 6 });
    }
    for port in (0..PORTS).cycle().take(10 * PORTS) {
        ask(&mut rig, port, 0, 6);
        store(&mut rig, port, 0, b"spoilt");
    }
    for port in [0, 2, 3].repeat(10) {
        assert_eq!(answer(&mut rig, port)?, [0; 6]);
    }
    rig.bench.run(100)?;
    assert_eq!(rig.count(Counter::WindowViolations)?, 21 * PORTS as u64);
    assert_eq!(rig.bench.received(rig.ends.receives), 0);
    rig.set_window(0, window(0))?;
    ask(&mut rig, 0, 0, 6);
    assert_eq!(answer(&mut rig, 0)?, b"secret");
    Ok(())
}
