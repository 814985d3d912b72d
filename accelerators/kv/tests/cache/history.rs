//! Many requests at once, on few keys, with stalls and failures.

use std::collections::HashMap;

use dpu_abi::raap::Status;
use dpu_kv::rtl::Layout;
use dpu_kv_host::abi::{self as kv, Capacity, MAX_VALUE_BYTES, Operation};
use hdl_testbench::Result;
use rand::Rng;

use crate::rig::{Answer, CONNECTIONS, Call, IN_MEMORY, ON_CHIP, Rig, TENANTS, key};

/// What a cache in memory keeps free, and the few pages that wait for the next stores.
const SPARE_PAGES: usize = 256 + 10;

/// A namespace and a record.
type Name = (u16, usize);

/// The cycles of its start and its end, and the value that it leaves.
type Change<'a> = (u64, u64, Option<&'a [u8]>);

struct Attempt {
    name: Name,
    operation: Operation,
    value: Option<Vec<u8>>,
}

fn attempt(rig: &mut Rig, records: usize) -> (Attempt, Call) {
    let connection = rig.random.random_range(0..CONNECTIONS);
    let record = rig.random.random_range(0..records);
    let (name, key) = ((connection % TENANTS, record), key(record));
    let (operation, value, call) = match rig.random.random_range(0..10) {
        0 => (Operation::Delete, None, Call::delete(connection, &key)),
        1..6 => {
            let longest = [100, 600, MAX_VALUE_BYTES][rig.random.random_range(0..3)];
            let length = rig.random.random_range(0..=longest);
            let value = rig.bytes(length);
            let dies_after = rig.random.random_bool(0.1).then(|| rig.random.random_range(0..3));
            let call = Call { dies_after, ..Call::set(connection, &key, &value) };
            (Operation::Set, Some(value), call)
        }
        _ => (Operation::Get, None, Call::get(connection, &key)),
    };
    (Attempt { name, operation, value }, call)
}

/// Holds every GET to a change that was made, and had not certainly been replaced.
fn check(attempts: &[Attempt], answers: &[Answer], may_evict: bool, least_hits: usize) {
    let mut changes = HashMap::<Name, Vec<Change<'_>>>::new();
    for (attempt, answer) in attempts.iter().zip(answers) {
        let changes = changes.entry(attempt.name).or_insert_with(|| vec![(0, 0, None)]);
        let took_effect = matches!(answer.status, Status::Ok | Status::NotFound);
        if attempt.operation != Operation::Get && took_effect {
            changes.push((answer.start, answer.end, attempt.value.as_deref()));
        }
    }
    let mut hits = 0;
    for (attempt, get) in attempts.iter().zip(answers).filter(|it| it.0.operation == Operation::Get)
    {
        let seen = match get.status {
            Status::Ok => Some(&get.bytes[..]),
            Status::NotFound if !may_evict => None,
            _ => continue,
        };
        let changes = &changes[&attempt.name];
        let is_replaced =
            |end| changes.iter().any(|later| end <= later.0 && later.1 <= get.start && later.1 > 0);
        let explains =
            |&(start, end, value)| value == seen && start <= get.end && !is_replaced(end);
        assert!(changes.iter().any(explains), "{:?} in cycle {}", attempt.name, get.end);
        hits += usize::from(seen.is_some());
    }
    assert!(hits >= least_hits, "only {hits} hits");
}

/// Runs `count` requests on `records` keys of each tenant, checks them, and wipes the cache.
fn exercise(rig: &mut Rig, count: usize, records: usize, may_evict: bool) -> Result<Vec<Answer>> {
    rig.busy = 0.2;
    rig.bench.stall_all(0.2);
    let (attempts, calls): (Vec<_>, Vec<_>) = (0..count).map(|_| attempt(rig, records)).unzip();
    let answers = rig.run(&calls, 24)?;
    check(&attempts, &answers, may_evict, count / 40 + 1);
    rig.bench.stall_all(0.0);
    assert_eq!(rig.read(kv::EVICTIONS)? > 0, may_evict);
    (0..TENANTS).try_for_each(|namespace| rig.wipe(namespace))?;
    Ok(answers)
}

/// Shows that no page was lost: the empty cache takes all that it should without an eviction.
fn expect_every_page(rig: &mut Rig, capacity: Capacity) -> Result {
    let (each, evictions) = (capacity.pages_for(1, MAX_VALUE_BYTES), rig.read(kv::EVICTIONS)?);
    let count = (capacity.pages as usize - SPARE_PAGES) / each;
    rig.set_quota(0, u32::MAX)?;
    let sets: Vec<_> = (0..count).map(|n| Call::set(3, &key(n), &[1; MAX_VALUE_BYTES])).collect();
    rig.run(&sets, 8)?;
    assert_eq!((rig.usage(0)?, rig.read(kv::EVICTIONS)?), (each * count, evictions));
    Ok(())
}

#[test]
fn hot_keys_show_their_latest_values() -> Result {
    let mut rig = Rig::new(ON_CHIP, 20)?;
    let answers = exercise(&mut rig, 1000, 3, false)?;
    let expected = [Status::Ok, Status::NotFound, Status::ConnectionFailed];
    assert!(answers.iter().all(|answer| expected.contains(&answer.status)));
    Ok(())
}

#[test]
fn in_memory_keys_show_their_latest_values_while_others_are_evicted() -> Result {
    let mut rig = Rig::new(IN_MEMORY, 23)?;
    exercise(&mut rig, 500, 3, false)?;
    let mut rig = Rig::new(IN_MEMORY, 24)?;
    rig.set_quota(1, 60)?;
    exercise(&mut rig, 1000, 100, true)?;
    expect_every_page(&mut rig, IN_MEMORY)
}

#[test]
fn reads_that_fail_spoil_only_their_requests() -> Result {
    let mut rig = Rig::new(IN_MEMORY, 21)?;
    let Layout { page_words, index_words, .. } = Layout::of(&IN_MEMORY);
    let memory = rig.memory.as_mut().expect("it has one");
    (memory.errors, memory.failing) =
        ([0.03, 0.0], page_words as u32..(page_words + index_words) as u32);
    let answers = exercise(&mut rig, 600, 20, false)?;
    let faults = answers.iter().filter(|answer| answer.status == Status::AcceleratorFault).count();
    assert!(faults > 10 && rig.read(kv::MEMORY_ERRORS)? >= faults as u64);

    let value = rig.bytes(1000);
    rig.memory.as_mut().expect("it has one").failing = 0..0;
    rig.set_quota(0, u32::MAX)?;
    rig.call(Call::set(0, b"key", &value))?;
    rig.memory.as_mut().expect("it has one").failing = 0..page_words as u32;
    let answers = rig.run(&vec![Call::get(0, b"key"); 200], 8)?;
    let (right, failed): (Vec<_>, Vec<_>) = answers.iter().partition(|it| it.status == Status::Ok);
    assert!(right.len() > 100 && right.iter().all(|answer| answer.bytes == value));
    assert!(failed.len() > 10 && failed.iter().all(|it| it.status == Status::AcceleratorFault));
    rig.memory.as_mut().expect("it has one").failing = 0..0;
    rig.wipe(0)?;
    expect_every_page(&mut rig, IN_MEMORY)
}

#[test]
fn a_memory_that_loses_the_books_stops_the_cache_and_never_gives_wrong_bytes() -> Result {
    for seed in 0..3 {
        let mut rig = Rig::new(IN_MEMORY, seed)?;
        let memory = rig.memory.as_mut().expect("it has one");
        (memory.errors, memory.failing) = ([0.004; 2], 0..u32::MAX);
        let (attempts, calls): (Vec<_>, Vec<_>) = (0..1000).map(|_| attempt(&mut rig, 4)).unzip();
        let answers = rig.run(&calls, 24)?;
        check(&attempts, &answers, false, 0);
        assert!(rig.read(kv::BROKEN)?);
        for call in
            [Call::get(0, &key(0)), Call::set(0, &key(0), &[1; 1000]), Call::set(0, b"new", b"")]
        {
            assert_eq!(rig.call(call)?, (Status::AcceleratorFault, Vec::new()));
        }
    }
    Ok(())
}

#[test]
fn pages_are_not_reused_while_a_slow_read_needs_them() -> Result {
    let mut rig = Rig::new(IN_MEMORY, 22)?;
    // With few pages to spare, one that is freed is written again at once.
    let values: Vec<_> = (0..104).map(|_| rig.bytes(MAX_VALUE_BYTES)).collect();
    let sets: Vec<_> = values.iter().zip(0..).map(|(it, n)| Call::set(3, &key(n), it)).collect();
    rig.run(&sets, 1)?;
    let memory = rig.memory.as_mut().expect("it has one");
    (memory.read_latency, memory.write_latency) = (2000, 1);
    let mut calls = vec![Call::get(3, &key(0))];
    calls.extend((0..40).map(|n| Call::set(3, &key(n), &[0; MAX_VALUE_BYTES])));
    assert_eq!(rig.run(&calls, 48)?[0].bytes, values[0]);
    Ok(())
}

#[test]
#[ignore = "a long soak"]
fn many_seeds() -> Result {
    for seed in 100..110 {
        exercise(&mut Rig::new(ON_CHIP, seed)?, 3000, 2, false)?;
        let mut rig = Rig::new(IN_MEMORY, seed)?;
        rig.set_quota(1, 20 + seed as u32 % 7)?;
        exercise(&mut rig, 3000, 200, true)?;
        expect_every_page(&mut rig, IN_MEMORY)?;
    }
    Ok(())
}
