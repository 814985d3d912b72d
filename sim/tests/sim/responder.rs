//! The RC responder's rules.

use dpu_client_core::Transport;
use dpu_client_core::transport::{Access, Completion, QpFault, Region};
use dpu_sim::network::{NODE, client_host};
use dpu_sim::rnic::{Discard, ReadResume, RnicConfig, Style, Violation};
use dpu_sim::wire::{Aeth, Frame, Opcode as Op, Packet, Reth};

use crate::requester::{Requester, outline, pattern, peer, reth, roce};

const NOWHERE: Reth = Reth { address: 0, rkey: 0, length: 0 };

fn with_input(config: RnicConfig) -> (Requester, Region) {
    let mut node = Requester::with(config, peer(0, 256));
    let input = node.lend(pattern(4096), Access::RemoteRead);
    (node, input)
}

#[test]
fn reads_and_writes_of_each_length_around_each_mtu() {
    for mtu in [256, 512, 1024, 2048, 4096] {
        for length in [0, 1, mtu - 1, mtu, mtu + 1, 2 * mtu, 3 * mtu + 1] {
            let mut node = Requester::with(RnicConfig::default(), peer(0xff_fffe, mtu));
            let data = pattern(length as usize + 3);
            let input = node.lend(data.clone(), Access::RemoteRead);
            let output = node.lend(vec![0xee; length as usize + 2], Access::RemoteWrite);
            node.transport.post_receive().unwrap();

            node.read(0xff_fffe, reth(&input, 3, length));
            let replies = node.replies();
            let count = length.div_ceil(mtu).max(1);
            assert_eq!(replies.len() as u32, count);
            for (i, frame) in (0..).zip(&replies) {
                let (read, write) = match (i == 0, i + 1 == count) {
                    (true, true) => (Op::READ_ONLY, Op::WRITE_ONLY_IMM),
                    (true, false) => (Op::READ_FIRST, Op::WRITE_FIRST),
                    (false, false) => (Op::READ_MIDDLE, Op::WRITE_MIDDLE),
                    (false, true) => (Op::READ_LAST, Op::WRITE_LAST_IMM),
                };
                let packet = roce(frame).unwrap();
                assert_eq!(packet.bth.opcode, read);
                node.write(
                    write,
                    packet.bth.psn.get() + count,
                    reth(&output, 1, length),
                    packet.payload,
                );
            }
            assert_eq!(node.acks(), [(Aeth::ACK, (0xff_fffd + 2 * count) & 0xff_ffff)]);
            assert_eq!(node.completions(), [Completion::Received { immediate: 0xfeed, length }]);
            let written = node.transport.deregister(output).unwrap();
            assert_eq!(*written, [&[0xee], &data[3..], &[0xee]].concat());
        }
    }
}

#[test]
fn a_write_is_acknowledged_only_on_request_and_executed_once() {
    let mut node = Requester::new();
    let output = node.lend(vec![0], Access::RemoteWrite);
    let target = reth(&output, 0, 1);
    let silent = Packet { reth: Some(target), payload: &[1], ..node.packet(Op::WRITE_ONLY, 0) };
    node.send(silent);
    node.send(silent);
    assert_eq!(node.acks(), []);
    node.write(Op::WRITE_ONLY, 1, NOWHERE, &[]);
    node.write(Op::WRITE_ONLY, 0, target, &[2]);
    assert_eq!(node.acks(), [(Aeth::ACK, 1), (Aeth::ACK, 1)]);
    assert_eq!(*node.transport.deregister(output).unwrap(), [1]);
    assert_eq!(node.rnic.counters().discards, [(Discard::DuplicateWrite, 2)].into());
}

#[test]
fn each_gap_draws_one_nak_even_after_an_rnr_nak() {
    let node = Requester::new();
    for psn in [1, 2, 0, 2, 3] {
        node.write(Op::WRITE_ONLY, psn, NOWHERE, &[]);
    }
    assert_eq!(node.acks(), [(0x60, 0), (Aeth::ACK, 0), (0x60, 1)]);
    for psn in [1, 2, 3] {
        node.write(Op::WRITE_ONLY_IMM, psn, NOWHERE, &[]);
    }
    assert_eq!(node.acks(), [(0x21, 1), (0x60, 1)]);
    assert_eq!(node.rnic.counters().sequence_naks, 3);
}

#[test]
fn fatal_violations_draw_a_nak_and_the_error_state() {
    type Script = fn(&Requester, &Region, &Region);
    fn open_write(node: &Requester, output: &Region) {
        node.write(Op::WRITE_FIRST, 0, reth(output, 0, 600), &[0; 256]);
    }
    let cases: [(Violation, u32, Script); 16] = [
        (Violation::Opcode, 0, |n, _, _| n.send(n.packet(Op::SEND_ONLY, 0))),
        (Violation::OpcodeSequence, 0, |n, _, _| n.write(Op::WRITE_LAST, 0, NOWHERE, &[1])),
        (Violation::OpcodeSequence, 1, |n, i, o| {
            open_write(n, o);
            n.read(1, reth(i, 0, 1));
        }),
        (Violation::Length, 1, |n, _, o| {
            open_write(n, o);
            n.write(Op::WRITE_LAST, 1, NOWHERE, &[1; 256]);
        }),
        (Violation::Length, 0, |n, _, o| n.write(Op::WRITE_FIRST, 0, reth(o, 0, 600), &[1; 252])),
        (Violation::Length, 0, |n, _, o| n.write(Op::WRITE_FIRST, 0, reth(o, 0, 256), &[1; 256])),
        (Violation::Length, 0, |n, _, o| n.write(Op::WRITE_ONLY, 0, reth(o, 0, 260), &[1; 260])),
        (Violation::Length, 0, |n, _, o| n.write(Op::WRITE_ONLY, 0, reth(o, 0, 4), &[1; 5])),
        (Violation::Length, 0, |n, i, _| n.read(0, reth(i, 0, u32::MAX))),
        (Violation::Rkey, 0, |n, i, _| n.read(0, Reth { rkey: 1, ..reth(i, 0, 1) })),
        (Violation::Rights, 0, |n, _, o| n.read(0, reth(o, 0, 1))),
        (Violation::Rights, 0, |n, i, _| n.write(Op::WRITE_ONLY, 0, reth(i, 0, 1), &[1])),
        (Violation::Bounds, 0, |n, i, _| n.read(0, reth(i, 1, 4096))),
        (Violation::Bounds, 0, |n, i, _| n.read(0, Reth { address: u64::MAX, ..reth(i, 0, 2) })),
        (Violation::Bounds, 0, |n, i, _| n.read(0, Reth { address: 0, ..reth(i, 0, 2) })),
        (Violation::Bounds, 0, |n, _, o| n.write(Op::WRITE_FIRST, 0, reth(o, 0, 601), &[1; 256])),
    ];
    for (violation, psn, script) in cases {
        let (mut node, input) = with_input(RnicConfig::default());
        let output = node.lend(vec![0; 600], Access::RemoteWrite);
        node.transport.post_receive().unwrap();
        script(&node, &input, &output);
        node.write(Op::WRITE_ONLY, psn, reth(&output, 0, 1), &[1]);

        let (syndrome, fault) = match violation {
            Violation::Rkey | Violation::Rights | Violation::Bounds => {
                (0x62, QpFault::AccessViolation)
            }
            _ => (0x61, QpFault::InvalidRequest),
        };
        assert_eq!(node.acks(), [(syndrome, psn)], "{violation:?}");
        assert_eq!(node.completions(), [Completion::Failed(fault), Completion::Flushed]);
        assert_eq!(node.rnic.counters().violations, [(violation, 1)].into());
        assert_eq!(node.rnic.counters().discards, [(Discard::QpNotReady, 1)].into());
        assert_eq!(*node.transport.deregister(output).unwrap(), [0; 600]);
    }
}

#[test]
fn silent_violations_are_counted_and_change_nothing() {
    type Spoil = fn(&mut Packet);
    let cases: [(Violation, Spoil); 6] = [
        (Violation::Version, |p| p.bth.version = 1),
        (Violation::PartitionKey, |p| p.bth.pkey = 0x8001),
        (Violation::UnknownQp, |p| p.bth.qpn += 2),
        (Violation::UnknownQp, |p| p.bth.qpn -= 1),
        (Violation::Layout, |p| p.reth = None),
        (Violation::UnexpectedResponse, |p| p.bth.opcode = Op::READ_ONLY),
    ];
    for (violation, spoil) in cases {
        let node = Requester::new();
        let mut packet = Packet { reth: Some(NOWHERE), ..node.packet(Op::READ_REQUEST, 0) };
        spoil(&mut packet);
        node.send(packet);
        node.write(Op::WRITE_ONLY, 0, NOWHERE, &[]);
        assert_eq!(node.acks(), [(Aeth::ACK, 0)]);
        assert_eq!(node.rnic.counters().violations, [(violation, 1)].into());
    }
}

#[test]
fn strangers_and_frames_for_others_get_no_reply() {
    let node = Requester::new();
    let packet = Packet { reth: Some(NOWHERE), ..node.packet(Op::READ_REQUEST, 0) };
    node.rnic.receive(&Frame::roce(client_host(5), node.rnic.host(), packet).to_bytes());
    node.rnic.receive(&Frame::roce(NODE, client_host(5), packet).to_bytes());
    assert_eq!(node.acks(), []);
    assert_eq!(node.rnic.counters().violations, [(Violation::WrongSource, 1)].into());
    assert_eq!(node.rnic.counters().discards, [(Discard::NotAddressedHere, 1)].into());
}

#[test]
fn a_seventeenth_outstanding_read_is_refused() {
    let (node, input) = with_input(RnicConfig::default());
    (0..16).for_each(|psn| node.read(psn, reth(&input, 0, 1)));
    node.wait(500);
    node.rnic.transmit().unwrap();
    node.read(16, reth(&input, 0, 1));
    assert!(node.rnic.counters().violations.is_empty());
    node.read(17, reth(&input, 0, 1));
    let replies = node.replies();
    assert_eq!(outline(&replies[15..]), [(Op::READ_ONLY, 16), (Op::ACK, 17)]);
    assert_eq!(roce(&replies[16]).unwrap().aeth.unwrap().syndrome, 0x61);
    assert_eq!(node.rnic.counters().violations, [(Violation::TooManyReads, 1)].into());
}

#[test]
fn a_read_resumes_in_either_style() {
    for (style, expected) in [
        (ReadResume::Continue, [Op::READ_MIDDLE, Op::READ_LAST, Op::READ_LAST]),
        (ReadResume::Restart, [Op::READ_FIRST, Op::READ_LAST, Op::READ_ONLY]),
    ] {
        let config = RnicConfig { read_resume: style, ..Default::default() };
        let (node, input) = with_input(config);
        node.read(0, reth(&input, 0, 600));
        node.replies();
        node.read(1, reth(&input, 256, 344));
        let mut replies = node.replies();
        node.read(2, reth(&input, 512, 88));
        replies.extend(node.replies());
        assert_eq!(outline(&replies), expected.into_iter().zip([1, 2, 2]).collect::<Vec<_>>());
        assert_eq!(roce(&replies[2]).unwrap().payload, &pattern(600)[512..]);
    }
}

#[test]
fn backward_altered_and_forgotten_retries_are_dropped() {
    let (node, input) = with_input(RnicConfig::default());
    node.read(0, reth(&input, 0, 512));
    node.read(1, reth(&input, 256, 256));
    node.replies();
    node.read(0, reth(&input, 0, 512));
    node.read(1, reth(&input, 0, 256));
    assert_eq!(outline(&node.replies()), []);
    (2..18).for_each(|psn| node.read(psn, reth(&input, 0, 1)));
    node.replies();
    node.read(1, reth(&input, 256, 256));
    node.read(2, reth(&input, 0, 1));
    assert_eq!(outline(&node.replies()), [(Op::READ_ONLY, 2)]);
    let counters = node.rnic.counters();
    assert_eq!(
        counters.discards,
        [(Discard::BackwardRetry, 1), (Discard::ForgottenRead, 1)].into()
    );
    assert_eq!(counters.violations, [(Violation::AlteredRetry, 1)].into());
}

#[test]
fn a_retry_abandons_later_responses_and_keeps_earlier_ones() {
    let (node, input) = with_input(RnicConfig::default());
    (0..3).for_each(|read| node.read(2 * read, reth(&input, 0, 512)));
    node.write(Op::WRITE_ONLY, 6, NOWHERE, &[]);
    node.write(Op::WRITE_ONLY, 8, NOWHERE, &[]);
    node.read(3, reth(&input, 256, 256));
    let expected = [(Op::READ_FIRST, 0), (Op::READ_LAST, 1), (Op::READ_LAST, 3)];
    assert_eq!(outline(&node.replies()), expected);
    // The gap's NAK was abandoned unsent, so it is still owed.
    node.write(Op::WRITE_ONLY, 9, NOWHERE, &[]);
    assert_eq!(node.acks(), [(0x60, 7)]);
}

#[test]
fn memory_latency_overlaps_and_acks_wait_behind_reads() {
    let (node, input) = with_input(RnicConfig::default());
    node.read(0, reth(&input, 0, 512));
    node.write(Op::WRITE_ONLY, 2, NOWHERE, &[]);
    node.wait(10);
    node.read(3, reth(&input, 0, 0));
    let sent_after = |nanos| {
        node.wait(nanos);
        outline(&std::iter::from_fn(|| node.rnic.transmit()).collect::<Vec<_>>())
    };
    assert_eq!(sent_after(489), []);
    assert_eq!(sent_after(1), [(Op::READ_FIRST, 0), (Op::READ_LAST, 1), (Op::ACK, 2)]);
    assert_eq!(sent_after(9), []);
    assert_eq!(sent_after(1), [(Op::READ_ONLY, 3)]);
}

#[test]
fn a_region_deregistered_under_a_read_is_not_read() {
    let (mut node, input) = with_input(RnicConfig::default());
    node.read(0, reth(&input, 0, 512));
    node.wait(500);
    node.rnic.transmit().unwrap();
    node.transport.deregister(input).unwrap();
    assert_eq!(node.acks(), [(0x62, 1)]);
    assert_eq!(node.completions(), [Completion::Failed(QpFault::AccessViolation)]);
}

#[test]
fn a_retry_that_outlives_its_region_is_refused_even_if_it_is_empty() {
    for (length, arrives_first) in [(1, false), (1, true), (0, false)] {
        let (mut node, input) = with_input(RnicConfig::default());
        let request = reth(&input, 0, length);
        node.read(0, request);
        node.replies();
        if arrives_first {
            node.read(0, request);
        }
        node.transport.deregister(input).unwrap();
        if !arrives_first {
            node.read(0, request);
        }
        assert_eq!(node.acks(), [(0x62, 0)]);
        assert_eq!(node.completions(), [Completion::Failed(QpFault::AccessViolation)]);
    }
}

#[test]
fn each_real_nic_treats_the_responses_after_a_retry_in_its_own_way() {
    let (first, last, only) = (Op::READ_FIRST, Op::READ_LAST, Op::READ_ONLY);
    for (style, expected) in [
        (Style::Rxe, &[(first, 4), (last, 5), (last, 1)][..]),
        (Style::Hfi, &[(only, 1), (first, 2), (last, 3), (first, 4), (last, 5)]),
        (Style::Mlx5, &[(only, 1)]),
    ] {
        let (node, input) = with_input(RnicConfig::default().styled(style));
        (0..2).for_each(|read| node.read(2 * read, reth(&input, 0, 512)));
        node.replies();
        node.read(4, reth(&input, 0, 512));
        node.read(1, reth(&input, 256, 256));
        assert_eq!(outline(&node.replies()), expected, "{style:?}");
    }
}

#[test]
fn only_hfi_drops_a_retry_that_stops_short() {
    for style in Style::ALL {
        let (node, input) = with_input(RnicConfig::default().styled(style));
        node.read(0, reth(&input, 0, 600));
        node.replies();
        node.read(1, reth(&input, 256, 256));
        assert_eq!(node.replies().is_empty(), style == Style::Hfi);
    }
}
