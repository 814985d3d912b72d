//! A pipeline that has had a program passes nothing between a reset and the next program.

use dpu_abi::counters::Counter;
use dpu_abi::rmt::*;
use dpu_rmt_program::{Image, Order, Program};
use hdl_testbench::Result;

use crate::frames::{Frame, Ipv4Frame, UDP};
use crate::rig::{DIRECTIONS, Rig, SIZES};

const ALLOWED: u16 = 7;
const BLOCKED: u16 = 8;

fn image(text: &str) -> Image {
    Program::from_text(text).and_then(|it| it.compile(SIZES)).unwrap().image
}

fn firewall() -> Image {
    let rules = format!("default = 'drop'\nentries = [{{ udp.dst = {ALLOWED}, do = 'pass' }}]");
    image(&format!("[ingress.a]\n{rules}\n[egress.a]\n{rules}"))
}

fn frame(port: u16) -> Frame {
    Ipv4Frame::new(UDP, port, 100).bytes()
}

/// Whether frames pass, in each direction.
fn passes(rig: &mut Rig) -> [bool; 2] {
    DIRECTIONS.map(|direction| rig.pass(direction, &frame(ALLOWED)).unwrap().is_some())
}

#[test]
fn only_a_pipeline_that_has_a_program_is_closed_by_a_reset() -> Result {
    let mut rig = Rig::new(SIZES)?;
    rig.bench.reset()?;
    assert_eq!(passes(&mut rig), [true; 2]);

    rig.load(&image("[ingress.a]"))?;
    assert_eq!(passes(&mut rig), [true; 2]);
    for _ in 0..2 {
        rig.bench.reset()?;
        assert_eq!(passes(&mut rig), [false; 2]);
        assert!(rig.bench.read(rig.ports.cpu, RMT_RUNNING)?.holds);
    }

    rig.load(&image(""))?;
    assert_eq!(passes(&mut rig), [true; 2]);
    rig.bench.reset()?;
    assert_eq!(passes(&mut rig), [true; 2]);

    rig.give(&Order::new(RMT_CLEAR, ()))?;
    rig.give(&Order::new(RMT_COMMIT, Commit::HOLD))?;
    assert_eq!(passes(&mut rig), [false; 2]);
    Ok(())
}

#[test]
fn a_load_that_a_reset_interrupts_opens_nothing() -> Result {
    let mut rig = Rig::running(&firewall())?;
    let orders = firewall().orders(9);
    let (before, after) = orders.split_at(orders.len() / 2);
    before.iter().try_for_each(|order| rig.give(order))?;
    rig.bench.reset()?;
    after.iter().try_for_each(|order| rig.give(order))?;
    // A reset zeroes the arguments of a commit that is about to start.
    rig.give(&Order { offset: RMT_COMMIT.offset, arguments: vec![0; 3] })?;
    assert_eq!(passes(&mut rig), [false; 2]);
    Ok(())
}

#[test]
fn at_full_rate_each_frame_is_either_held_or_judged() -> Result {
    const PAIRS: u64 = 5000;
    let mut rig = Rig::running(&firewall())?;
    rig.bench.reset()?;
    for port in (0..PAIRS).flat_map(|_| [ALLOWED, BLOCKED]) {
        DIRECTIONS.into_iter().for_each(|it| rig.send(it, Source::Host, &frame(port)));
    }
    rig.load(&firewall())?;
    let drops = [
        [Counter::RxHeldDrops, Counter::RxProgramDrops],
        [Counter::TxHeldDrops, Counter::TxProgramDrops],
    ];
    for (direction, [held, dropped]) in DIRECTIONS.into_iter().zip(drops) {
        let left = rig.frames(direction)?;
        assert!(left.iter().all(|(_, it)| *it == frame(ALLOWED)));
        let (held, dropped, left) = (rig.count(held)?, rig.count(dropped)?, left.len() as u64);
        assert!(held > 100 && left > 100 && dropped.abs_diff(left) <= 1, "{held} {left} {dropped}");
        assert_eq!(held + dropped + left, 2 * PAIRS);
    }
    Ok(())
}
