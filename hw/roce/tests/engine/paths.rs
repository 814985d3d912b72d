//! What a QP does once it has measured its round trip: early probes, and waiting for late data.

use dpu_abi::counters::Counter;
use dpu_abi::registers::QpAction;

use crate::frames::*;
use crate::recovery::{SEQUENCE_NAK, probes_after};
use crate::rig::{POLICY, QP, Rig, TIMEOUT};

const ROUND_TRIP: u32 = 3;
/// Longer than a response waits in the siding.
const LONG_WAIT_CYCLES: u64 = 500;

/// A rig whose QP has used PSN 0 to measure its round trip.
fn measured() -> Rig {
    let mut rig = Rig::opened(0);
    rig.write(0, &[1; 8]);
    assert_eq!(rig.sent_psns(), [0]);
    rig.wait(ROUND_TRIP);
    rig.ack(0);
    assert_eq!(rig.ended().len(), 1);
    rig
}

/// The responses to a READ of `data`, from `psn` on.
fn responses(psn: u32, data: &[u8]) -> Vec<Vec<u8>> {
    let last = data.len().div_ceil(256) - 1;
    let response = |(at, part)| {
        let opcode = [[MIDDLE, LAST], [FIRST, ONLY]][usize::from(at == 0)][usize::from(at == last)];
        read_response(opcode, QP, psn + at as u32, part)
    };
    data.chunks(256).enumerate().map(response).collect()
}

fn delivered_bytes(rig: &mut Rig) -> Vec<u8> {
    rig.delivered().into_iter().flat_map(|piece| piece.bytes).collect()
}

/// The same, once it has also seen PSNs 1 and 2 change places.
fn wary_of_reordering() -> Rig {
    let (mut rig, frames) = (measured(), responses(1, &[5; 512]));
    rig.read(1, 512);
    assert_eq!(rig.sent_psns(), [1]);
    rig.receive(&frames[1]);
    assert_eq!(rig.sent_psns(), [1], "the first gap is taken for a loss at once");
    frames.iter().for_each(|frame| rig.receive(frame));
    assert_eq!((delivered_bytes(&mut rig).len(), rig.ended().len()), (512, 1));
    rig.wait(ROUND_TRIP);
    rig
}

#[test]
fn an_early_probe_comes_once_and_sooner_after_a_loss_and_uses_no_retry() {
    let mut rig = measured();
    rig.write(1, &[1; 8]);
    assert_eq!(rig.sent_psns(), [1]);
    probes_after(&mut rig, 2 * ROUND_TRIP + 24, 1);
    assert_eq!((rig.count(Counter::EarlyProbes), rig.count(Counter::Timeouts)), (1, 0));
    [0, 64, 192].into_iter().for_each(|back_off| probes_after(&mut rig, TIMEOUT + back_off, 1));
    rig.ack(1);
    assert_eq!(rig.ended(), [(1, false)]);

    let mut rig = wary_of_reordering();
    rig.write(2, &[1; 8]);
    assert_eq!(rig.sent_psns(), [3]);
    probes_after(&mut rig, 2 * ROUND_TRIP + 2, 3);
}

#[test]
fn opening_forgets_the_path() {
    let mut rig = measured();
    rig.command(QpAction::Open, QP, 0, POLICY);
    rig.write(0, &[1; 8]);
    assert_eq!(rig.sent_psns(), [0]);
    probes_after(&mut rig, TIMEOUT, 0);
    assert_eq!(rig.count(Counter::EarlyProbes), 0);
}

#[test]
fn a_nak_that_is_older_than_the_repeats_is_not_obeyed() {
    let mut rig = measured();
    (1..6).for_each(|id| rig.write(id, &[1; 8]));
    assert_eq!(rig.sent().len(), 5);
    rig.wait(ROUND_TRIP);
    rig.answer(2, SEQUENCE_NAK);
    assert_eq!(rig.sent_psns(), [2, 3, 4, 5]);
    // PSN 2 was only late, and has come behind 3.
    rig.answer(3, SEQUENCE_NAK);
    assert_eq!(rig.sent_psns(), []);
    rig.wait(ROUND_TRIP);
    rig.answer(4, SEQUENCE_NAK);
    assert_eq!(rig.sent_psns(), [4, 5]);
}

#[test]
fn lost_read_data_repeats_no_write_but_the_last_until_a_nak_asks_for_it() {
    let mut rig = measured();
    rig.read(1, 512);
    (2..5).for_each(|id| rig.write(id, &[1; 8]));
    assert_eq!(rig.sent_psns(), [1, 3, 4, 5]);
    rig.receive(&responses(1, &[5; 512])[1]);
    assert_eq!(rig.sent_psns(), [1, 5]);
    rig.answer(4, SEQUENCE_NAK);
    assert_eq!(rig.sent_psns(), [1, 4, 5]);
}

#[test]
fn responses_in_any_order_are_delivered_in_order_with_nothing_repeated() {
    let (mut rig, mut psn) = (wary_of_reordering(), 3);
    // More than go round the siding once.
    for (id, order) in (2..).zip([[1, 0, 2, 3, 4], [4, 3, 2, 1, 0], [1, 3, 2, 4, 0]].repeat(3)) {
        let data = pattern(769 + 29 * id as usize % 256, id as usize);
        let mut frames = responses(psn, &data);
        frames.push(acknowledge(QP, psn + 4, 0x1f));
        rig.read(id, data.len());
        rig.write(id, &[1; 8]);
        assert_eq!(rig.sent_psns(), [psn, psn + 4]);
        order.into_iter().for_each(|at| rig.receive(&frames[at]));
        assert_eq!(delivered_bytes(&mut rig), data);
        assert_eq!((rig.ended().len(), rig.sent_psns()), (2, vec![]));
        psn += 5;
    }
    rig.assert_idle();
}

#[test]
fn a_gap_that_stays_is_a_loss_and_so_is_one_that_fills_the_siding() {
    for packets in [3, 40] {
        let (mut rig, data) = (wary_of_reordering(), pattern(256 * packets, 1));
        let frames = responses(3, &data);
        rig.read(2, data.len());
        assert_eq!(rig.sent_psns(), [3]);
        frames[1..].iter().for_each(|frame| rig.receive(frame));
        rig.bench.run(2 * LONG_WAIT_CYCLES).unwrap();
        assert_eq!((rig.sent_psns(), delivered_bytes(&mut rig)), (vec![3], vec![]));
        frames.iter().for_each(|frame| rig.receive(frame));
        assert_eq!(delivered_bytes(&mut rig), data);
        rig.assert_idle();
    }
}

#[test]
fn what_waits_for_a_queue_pair_that_closes_is_never_delivered() {
    let mut rig = wary_of_reordering();
    rig.read(2, 512);
    assert_eq!(rig.sent_psns(), [3]);
    rig.receive(&responses(3, &[5; 512])[1]);
    rig.bench.run(50).unwrap();
    rig.command(QpAction::Close, QP, 0, POLICY);
    rig.bench.run(LONG_WAIT_CYCLES).unwrap();
    assert_eq!((delivered_bytes(&mut rig), rig.ended()), (vec![], vec![(2, true)]));
    assert_eq!(rig.count(Counter::RxQpErrors), 1);
    rig.assert_idle();
}
