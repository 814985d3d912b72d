//! Latency and rates, in cycles.

use dpu_abi::raap::Status;
use dpu_kv_host::abi::{MAX_BATCH_KEYS, Operation};
use hdl_testbench::Result;

use crate::rig::{Call, IN_MEMORY, ON_CHIP, Rig, key};

/// The cycles that each of `count` calls takes, which repeat `pattern`.
fn period(rig: &mut Rig, pattern: &[Call], count: usize) -> Result<f64> {
    let calls: Vec<_> = pattern.iter().cycle().take(count).cloned().collect();
    let start = rig.bench.cycle();
    assert!(rig.run(&calls, 64)?.iter().all(|answer| answer.status == Status::Ok));
    let period = (rig.bench.cycle() - start) as f64 / count as f64;
    println!("{period:.2} cycles each");
    Ok(period)
}

#[test]
fn a_get_takes_18_cycles() -> Result {
    let mut rig = Rig::new(ON_CHIP, 30)?;
    rig.call(Call::set(0, &key(0), &[1; 64]))?;
    let answer = &rig.run(&[Call::get(0, &key(0))], 1)?[0];
    // The cycle in which the request passes is counted too.
    assert_eq!(answer.end - answer.start, 18 + 1);
    Ok(())
}

#[test]
fn one_key_is_read_at_the_full_rate_and_its_changes_wait_for_each_other() -> Result {
    for (capacity, reading, changing) in [(ON_CHIP, 1.1, 10.5), (IN_MEMORY, 5.4, 130.0)] {
        let mut rig = Rig::new(capacity, 31)?;
        let (get, set) = (Call::get(0, &key(0)), Call::set(3, &key(0), &[1; 64]));
        rig.call(set.clone())?;
        assert!(period(&mut rig, &[get], 1000)? < reading);
        assert!(period(&mut rig, &[set], 200)? < changing);
    }
    Ok(())
}

#[test]
fn different_keys_change_at_the_full_rate() -> Result {
    let sets = Vec::from_iter((0..100).map(|record| Call::set(0, &key(record), &[1; 64])));
    assert!(period(&mut Rig::new(ON_CHIP, 33)?, &sets, 1000)? < 2.2);
    Ok(())
}

#[test]
fn a_counter_takes_under_22_cycles() -> Result {
    let mut rig = Rig::new(ON_CHIP, 34)?;
    rig.call(Call::set(0, b"count", b"0"))?;
    assert!(period(&mut rig, &[Call::count(0, Operation::Increment, b"count", 1)], 200)? < 22.0);
    Ok(())
}

#[test]
fn a_batch_takes_a_cycle_for_each_key() -> Result {
    let mut rig = Rig::new(ON_CHIP, 35)?;
    let keys = Vec::from_iter((0..MAX_BATCH_KEYS as u64).map(u64::to_le_bytes));
    rig.run(&Vec::from_iter(keys.iter().map(|key| Call::set(0, key, key))), 8)?;
    assert!(period(&mut rig, &[Call::get_many(0, &keys)], 200)? < 1.05 * keys.len() as f64);
    Ok(())
}

#[test]
fn long_values_move_a_beat_in_every_cycle() -> Result {
    // In memory the rows and the head share the bus, and stores meet in the few rows of this index.
    for (capacity, writing, reading) in [(ON_CHIP, 17.5, 17.5), (IN_MEMORY, 26.0, 21.5)] {
        let mut rig = Rig::new(capacity, 32)?;
        let sets = Vec::from_iter((0..50).map(|record| Call::set(3, &key(record), &[1; 1000])));
        let gets = Vec::from_iter((0..50).map(|record| Call::get(3, &key(record))));
        assert!(period(&mut rig, &sets, 400)? < writing && period(&mut rig, &gets, 400)? < reading);
    }
    Ok(())
}
