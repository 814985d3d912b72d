//! What a full cache, or a full namespace, drops.

use std::collections::VecDeque;
use std::ops::Range;

use dpu_abi::raap::Status;
use dpu_kv_host::abi::{self as kv, MAX_VALUE_BYTES};
use hdl_testbench::Result;
use rand::Rng;

use crate::rig::{Call, IN_MEMORY, ON_CHIP, Rig, key};

fn load(rig: &mut Rig, connection: u16, records: Range<usize>, length: usize) -> Result {
    let sets = records.map(|record| Call::set(connection, &key(record), &vec![1; length]));
    let answers = rig.run(&sets.collect::<Vec<_>>(), 16)?;
    assert!(answers.iter().all(|answer| answer.status == Status::Ok));
    Ok(())
}

fn hits(rig: &mut Rig, connection: u16, records: Range<usize>) -> Result<usize> {
    let gets: Vec<_> = records.map(|record| Call::get(connection, &key(record))).collect();
    Ok(rig.run(&gets, 16)?.iter().filter(|answer| answer.status == Status::Ok).count())
}

#[test]
fn a_namespace_at_its_quota_is_an_exact_lru_cache() -> Result {
    const QUOTA: usize = 48;
    let mut rig = Rig::new(ON_CHIP, 10)?;
    rig.set_quota(0, QUOTA as u32)?;
    let mut model = VecDeque::<(usize, Vec<u8>)>::new();
    for _ in 0..400 {
        let record = rig.random.random_range(0..20);
        let old = model.iter().position(|it| it.0 == record).and_then(|at| model.remove(at));
        let status = if old.is_some() { Status::Ok } else { Status::NotFound };
        match rig.random.random_range(0..8) {
            0 => assert_eq!(rig.call(Call::delete(0, &key(record)))?.0, status),
            1..4 => {
                let length = rig.random.random_range(0..900);
                let value = rig.bytes(length);
                rig.call(Call::set(0, &key(record), &value))?;
                model.push_back((record, value));
                let pages = |it: &(usize, Vec<u8>)| ON_CHIP.pages_for(key(it.0).len(), it.1.len());
                while model.iter().map(pages).sum::<usize>() > QUOTA {
                    model.pop_front();
                }
                rig.idle(250)?;
            }
            _ => {
                let value = old.clone().unwrap_or_default().1;
                assert_eq!(rig.call(Call::get(0, &key(record)))?, (status, value));
                model.extend(old);
            }
        }
    }
    assert!(rig.read(kv::EVICTIONS)? > 20);
    Ok(())
}

#[test]
fn a_tenant_that_floods_the_cache_evicts_only_its_own_keys() -> Result {
    // Without a quota it holds most of what is short. With short values the small index fills first, and it
    // crowds out its own keys.
    for (quota, length) in [(50, 64), (u32::MAX, 64), (u32::MAX, MAX_VALUE_BYTES)] {
        let mut rig = Rig::new(IN_MEMORY, 11)?;
        load(&mut rig, 0, 0..20, MAX_VALUE_BYTES)?;
        rig.set_quota(1, quota)?;
        load(&mut rig, 1, 0..if length > 64 { 160 } else { 400 }, length)?;
        rig.idle(if quota == 50 { 80_000 } else { 3000 })?;
        assert!(rig.read(kv::EVICTIONS)? > 30);
        assert!(rig.usage(1)? <= quota as usize);
        assert_eq!(hits(&mut rig, 0, 0..20)?, 20);
        assert!(hits(&mut rig, 1, 0..10)? < 10);
    }
    Ok(())
}

#[test]
fn values_of_any_length_fill_most_of_the_memory_before_the_first_eviction() -> Result {
    let (mut rig, mut stored, mut records) = (Rig::new(ON_CHIP, 12)?, 0, 0..);
    loop {
        let (mut sets, mut bytes) = (Vec::new(), 0);
        for record in records.by_ref().take(32) {
            let length = rig.random.random_range(1..=MAX_VALUE_BYTES);
            sets.push(Call::set(3, &key(record), &vec![1; length]));
            bytes += key(record).len() + length;
        }
        rig.run(&sets, 32)?;
        if rig.read(kv::EVICTIONS)? > 0 {
            break;
        }
        stored += bytes;
    }
    let share = stored as f64 / ON_CHIP.bytes() as f64;
    println!("{share:.3} of the memory was used");
    assert!(share > 0.85, "{share}");
    Ok(())
}

#[test]
fn four_mebibytes_hold_32_000_small_items_whose_keys_count_up() -> Result {
    let mut rig = Rig::new(ON_CHIP, 13)?;
    let set = |n| Call::set(0, format!("key:{n:012}").as_bytes(), &[1; 16]);
    rig.run(&Vec::from_iter((0..32_000).map(set)), 64)?;
    assert_eq!((rig.tally(0)?.items, rig.read(kv::EVICTIONS)?), (32_000, 0));
    Ok(())
}

#[test]
fn in_memory_the_keys_that_are_in_use_outlast_the_others() -> Result {
    let mut rig = Rig::new(IN_MEMORY, 15)?;
    rig.set_quota(0, 40)?;
    load(&mut rig, 0, 0..5, 8)?;
    for record in 5..80 {
        load(&mut rig, 0, record..record + 1, 8)?;
        assert_eq!(hits(&mut rig, 0, 0..5)?, 5);
    }
    rig.idle(2000)?;
    assert_eq!((rig.usage(0)?, hits(&mut rig, 0, 75..80)?), (40, 5));
    assert!(hits(&mut rig, 0, 5..25)? <= 2);
    Ok(())
}

#[test]
fn a_value_that_fits_its_quota_stays_though_its_head_does_not() -> Result {
    let mut rig = Rig::new(ON_CHIP, 16)?;
    rig.set_quota(0, 32)?;
    load(&mut rig, 0, 0..1, MAX_VALUE_BYTES)?;
    rig.idle(200)?;
    assert_eq!((rig.usage(0)?, hits(&mut rig, 0, 0..1)?), (33, 1));
    Ok(())
}

#[test]
fn the_books_balance_when_new_keys_crowd_a_small_index() -> Result {
    const KEYS: usize = 1000;
    let mut rig = Rig::new(IN_MEMORY, 14)?;
    let sets: Vec<_> = (0..KEYS).map(|n| Call::set(n as u16 % 2, &key(n), &key(n))).collect();
    rig.run(&sets, 64)?;
    rig.idle(2000)?;
    let gets: Vec<_> = (0..KEYS).map(|n| Call::get(n as u16 % 2, &key(n))).collect();
    let mut kept = [0; 2];
    for (record, answer) in rig.run(&gets, 64)?.into_iter().enumerate() {
        if answer.status == Status::Ok {
            assert_eq!(answer.bytes, key(record));
            kept[record % 2] += 1;
        }
    }
    assert_eq!(kept, [rig.usage(0)?, rig.usage(1)?]);
    assert!(kept[0] + kept[1] > IN_MEMORY.key_places as usize);
    assert_eq!(rig.read(kv::EVICTIONS)? as usize, KEYS - kept[0] - kept[1]);
    rig.wipe(0)?;
    rig.wipe(1)
}
