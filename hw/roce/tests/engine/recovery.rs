//! Go-back-N: NAKs, gaps, RNR, timers and retry limits.

use dpu_abi::counters::Counter;
use dpu_abi::engine::{HURRIED_PROBES, Verb};
use dpu_abi::registers::{QpAction, QpPolicy, QpState};
use hdl_gen::U;

use crate::frames::*;
use crate::rig::{POLICY, QP, Rig, TIMEOUT, address, work};

pub const SEQUENCE_NAK: u8 = 0x60;
/// An RNR NAK that asks for 1.28 ms: 1,250 ticks.
const RNR_NAK: u8 = 0x20 + 14;

fn with_writes(count: u32) -> Rig {
    let mut rig = Rig::opened(0);
    (0..count).for_each(|id| rig.write(id, &pattern(200, id as usize)));
    assert_eq!(rig.sent_psns(), (0..count).collect::<Vec<_>>());
    rig
}

#[test]
fn a_nak_goes_back_once_for_each_gap() {
    let mut rig = with_writes(5);
    rig.answer(2, SEQUENCE_NAK);
    rig.answer(2, SEQUENCE_NAK);
    let resent = rig.sent();
    assert_eq!(resent.iter().map(|request| request.psn).collect::<Vec<_>>(), [2, 3, 4]);
    assert!(
        resent
            .iter()
            .all(|again| again.wants_ack && again.payload == pattern(200, again.psn as usize))
    );
    rig.answer(4, SEQUENCE_NAK);
    assert_eq!(rig.sent_psns(), [4]);
    rig.ack(4);
    assert_eq!(rig.ended().len(), 5);
    assert_eq!((rig.count(Counter::SequenceNaks), rig.count(Counter::Retransmits)), (2, 4));
    rig.assert_idle();
}

#[test]
fn a_read_resumes_at_its_first_missing_packet_in_either_style() {
    for resumed_with in [FIRST, MIDDLE] {
        let (mut rig, data) = (Rig::opened(0), pattern(1000, 0));
        let part = |opcode, psn: usize| {
            read_response(opcode, QP, psn as u32, data.chunks(256).nth(psn).unwrap())
        };
        rig.read(3, 1000);
        rig.write(4, &[1; 8]);
        assert_eq!(rig.sent_psns(), [0, 4]);
        [part(FIRST, 0), part(MIDDLE, 2), part(LAST, 3)]
            .iter()
            .for_each(|frame| rig.receive(frame));
        rig.ack(4);
        let [read, write] = &rig.sent()[..] else { panic!("one READ and one WRITE") };
        assert_eq!((read.psn, read.address, read.length, write.psn), (1, address(3) + 256, 744, 4));

        let again = [
            part(FIRST, 0),
            part(resumed_with, 1),
            part(MIDDLE, 2),
            part(MIDDLE, 2),
            part(LAST, 3),
        ];
        again.iter().for_each(|frame| rig.receive(frame));
        rig.ack(4);
        assert_eq!(
            rig.delivered().into_iter().flat_map(|piece| piece.bytes).collect::<Vec<_>>(),
            data
        );
        assert_eq!(rig.ended(), [(3, false), (4, false)]);
        assert_eq!((rig.count(Counter::RxOutOfOrder), rig.count(Counter::RxStale)), (2, 2));
        rig.assert_idle();
    }
}

#[test]
fn an_ack_past_a_read_never_completes_it() {
    let mut rig = Rig::opened(0);
    rig.write(0, &[1; 8]);
    rig.read(1, 8);
    rig.write(2, &[1; 8]);
    rig.read(3, 8);
    rig.write(4, &[1; 8]);
    assert_eq!(rig.sent().len(), 5);
    rig.ack(2);
    assert_eq!((rig.sent_psns(), rig.ended()), (vec![1, 3, 4], vec![(0, false)]));

    // Linux acknowledges a repeated WRITE with its latest PSN, maybe before it answers READ 3 again.
    rig.receive(&read_response(ONLY, QP, 1, &[7; 8]));
    rig.ack(4);
    assert_eq!((rig.sent_psns(), rig.ended()), (vec![], vec![(1, false), (2, false)]));
    rig.receive(&read_response(ONLY, QP, 3, &[7; 8]));
    rig.ack(4);
    assert_eq!(rig.ended(), [(3, false), (4, false)]);
    rig.assert_idle();
}

/// Lets `ticks` pass, at the very end of which the QP must send its oldest packet, and no other.
#[track_caller]
pub fn probes_after(rig: &mut Rig, ticks: u32, psn: u32) {
    rig.wait(ticks - 1);
    assert_eq!(rig.sent_psns(), []);
    rig.wait(1);
    assert_eq!(rig.sent_psns(), [psn]);
}

fn urge(rig: &mut Rig) {
    rig.bench.send(rig.urges, QP as u16);
    rig.settle();
}

#[test]
fn silence_is_probed_ever_more_rarely_until_the_limit_and_progress_renews_it() {
    let mut rig = with_writes(3);
    [0, 64, 192].into_iter().for_each(|back_off| probes_after(&mut rig, TIMEOUT + back_off, 0));
    rig.write(3, &[1; 8]);
    assert_eq!(rig.sent_psns(), []);
    rig.ack(0);
    assert_eq!(rig.sent_psns(), [1, 2, 3]);
    [0, 64, 192].into_iter().for_each(|back_off| probes_after(&mut rig, TIMEOUT + back_off, 1));
    rig.wait(TIMEOUT + 448);
    assert_eq!(rig.sent_psns(), []);
    assert_eq!(rig.ended(), [(0, false), (1, true), (2, true), (3, true)]);
    assert_eq!(rig.status().state, QpState::RetriesExceeded);
    assert_eq!((rig.count(Counter::Timeouts), rig.count(Counter::QpFailures)), (7, 1));
    rig.assert_idle();
}

#[test]
fn urging_cancels_the_back_off_and_at_last_fails_a_silent_peer_but_no_other() {
    let mut rig = with_writes(2);
    urge(&mut rig);
    for psn in [0, 1] {
        probes_after(&mut rig, TIMEOUT, psn);
        for _ in 0..HURRIED_PROBES {
            urge(&mut rig);
            probes_after(&mut rig, TIMEOUT, psn);
        }
        if psn == 0 {
            rig.ack(0);
            assert_eq!(rig.sent_psns(), [1]);
        }
        urge(&mut rig);
    }
    assert_eq!(
        (rig.ended(), rig.status().state),
        (vec![(0, false), (1, true)], QpState::Displaced)
    );
    assert_eq!(rig.count(Counter::QpFailures), 1);
    rig.assert_idle();
}

#[test]
fn an_rnr_wait_is_never_cut_short_and_may_be_unlimited() {
    let mut rig = with_writes(3);
    for _ in 0..20 {
        rig.answer(1, RNR_NAK);
        rig.answer(1, SEQUENCE_NAK);
        rig.settle();
        rig.wait(1250);
        assert_eq!(rig.sent_psns(), []);
        rig.wait(1);
        assert_eq!(rig.sent_psns(), [1]);
    }
    rig.ack(1);
    assert_eq!(rig.sent_psns(), [2]);
    rig.ack(2);
    assert_eq!(rig.ended(), [(0, false), (1, false), (2, false)]);
    assert_eq!((rig.count(Counter::RnrNaks), rig.count(Counter::Timeouts)), (20, 0));
    rig.assert_idle();
}

#[test]
fn a_limited_rnr_count_runs_out() {
    let mut rig = Rig::new();
    rig.command(QpAction::Open, QP, 0, QpPolicy { rnr_retry_limit: U::new(2), ..POLICY });
    rig.write(0, &[1; 8]);
    for _ in 0..3 {
        assert_eq!(rig.sent_psns(), [0]);
        rig.answer(0, RNR_NAK);
        rig.settle();
        rig.wait(1251);
    }
    assert_eq!((rig.ended(), rig.status().state), (vec![(0, true)], QpState::RnrRetriesExceeded));
    rig.assert_idle();
}

#[test]
fn a_fatal_nak_fails_its_own_packet_and_those_after_it() {
    let fatal = [
        (0x61, QpState::InvalidRequest),
        (0x62, QpState::AccessDenied),
        (0x63, QpState::PeerError),
    ];
    for (syndrome, state) in fatal {
        let mut rig = with_writes(3);
        rig.answer(1, syndrome);
        assert_eq!(rig.ended(), [(0, false), (1, true), (2, true)]);
        assert_eq!(rig.status().state, state);
        rig.assert_idle();
    }
}

#[test]
fn a_resend_that_its_ack_overtakes_still_carries_its_own_data() {
    let mut rig = with_writes(60);
    rig.command(QpAction::Open, QP + 1, 0, POLICY);
    rig.bench.set_backpressure(rig.tx, 1.0);
    rig.answer(0, SEQUENCE_NAK);
    rig.settle();
    rig.ack(59);
    rig.settle();
    (100..160).for_each(|id| rig.post(work(QP + 1, Verb::Write, id, 200), &[0xff; 200]));
    rig.settle();
    rig.bench.set_backpressure(rig.tx, 0.0);
    let resent: Vec<_> =
        rig.sent().into_iter().filter(|request| request.qp == QP + 0x1000).collect();
    assert!((10..60).contains(&resent.len()));
    assert!(resent.iter().all(|again| again.payload == pattern(200, again.psn as usize)));
    assert_eq!(rig.ended().len(), 60);
}
