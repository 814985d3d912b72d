//! Latency and rates, in cycles.

use dpu_abi::raap::Status;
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
fn one_key_is_read_and_written_at_the_full_rate() -> Result {
    for capacity in [ON_CHIP, IN_MEMORY] {
        let mut rig = Rig::new(capacity, 31)?;
        let (get, set) = (Call::get(0, &key(0)), Call::set(3, &key(0), &[1; 64]));
        rig.call(set.clone())?;
        assert!(period(&mut rig, std::slice::from_ref(&get), 1000)? < 2.2);
        assert!(period(&mut rig, &[get, set], 1000)? < 2.6);
    }
    Ok(())
}

#[test]
fn long_values_move_a_beat_in_every_cycle() -> Result {
    for capacity in [ON_CHIP, IN_MEMORY] {
        let mut rig = Rig::new(capacity, 32)?;
        assert!(period(&mut rig, &[Call::set(3, &key(0), &[1; 1000])], 200)? < 17.0);
        assert!(period(&mut rig, &[Call::get(3, &key(0))], 200)? < 17.0);
    }
    Ok(())
}
