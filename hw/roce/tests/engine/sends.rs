//! SENDs and datagrams, in both directions.

use dpu_abi::counters::Counter;
use dpu_abi::engine::{Receive, Verb, Work};
use dpu_abi::registers::QpAction;
use hdl_gen::U;

use crate::frames::*;
use crate::responder::{acks, add_regions, read, read_data, replies, reth};
use crate::rig::{POLICY, QP, Rig, opening, work};

const DETH: [u8; 8] = [0x11, 0x11, 0x11, 0x11, 0, 0, 1, 0x23];

fn bound(is_datagram: bool) -> Rig {
    let (mut rig, mut command) = (Rig::new(), opening(QP, 0));
    (command.path.is_datagram, command.responder.has_receives) = (is_datagram, true);
    rig.order(command);
    add_regions(&mut rig);
    rig
}

/// Offers bytes of the region, from `offset`, which also names the receive.
fn offer(rig: &mut Rig, offset: u32, capacity: u32) {
    let Work { qp, tag, .. } = work(QP, Verb::Send, offset, 0);
    let (address, capacity) = (U::new((1000 + offset).into()), U::new(capacity.into()));
    rig.bench.send(rig.receives, Receive { qp, address, capacity, tag });
    rig.bench.run(30).unwrap();
}

/// A message's length and immediate.
type Filled = (u32, Option<u32>);

/// Each ended receive's name, and its message unless it failed.
fn received(rig: &mut Rig) -> Vec<(u32, Option<Filled>)> {
    rig.settle();
    let ends = rig.bench.take(rig.received).into_iter();
    ends.map(|it| {
        (
            it.tag.offset,
            (!it.failed).then_some((it.length, it.has_immediate.then_some(it.immediate))),
        )
    })
    .collect()
}

#[test]
fn sends_and_immediates_use_up_receives_in_order_and_wait_for_them() {
    let (mut rig, data) = (bound(false), pattern(600, 0));
    let send = [
        roce(0x00, QP, 0, &[], &data[..256]),
        roce(0x01, QP, 1, &[], &data[256..512]),
        asking(roce(0x03, QP, 2, &[0, 0, 0, 7], &data[512..])),
    ];
    send.iter().for_each(|frame| rig.receive(frame));
    assert_eq!(acks(&mut rig), [(0, 0x20 + 12)]);

    [(3, 600), (700, 0), (800, 0)].into_iter().for_each(|(at, room)| offer(&mut rig, at, room));
    send.iter().for_each(|frame| rig.receive(frame));
    rig.receive(&roce(
        WRITE_IMMEDIATE,
        QP,
        3,
        &[reth(603, 0x21b, 2), vec![0, 0, 0, 8]].concat(),
        &[5, 6],
    ));
    rig.receive(&asking(roce(0x04, QP, 4, &[], &[])));
    assert_eq!(acks(&mut rig), [(2, 0x1f), (4, 0x1f)]);
    assert_eq!(
        received(&mut rig),
        [(3, Some((600, Some(7)))), (700, Some((2, Some(8)))), (800, Some((0, None)))]
    );
    rig.receive(&read(5, 0, 608));
    assert_eq!(read_data(&replies(&mut rig)), [&[0; 3], &data[..], &[5, 6, 0, 0, 0]].concat());
    rig.assert_idle();
}

#[test]
fn a_send_that_overflows_its_receive_flushes_them_all() {
    let mut rig = bound(false);
    (0..17).for_each(|at| offer(&mut rig, at, 10));
    assert_eq!(received(&mut rig), [(16, None)]);
    rig.receive(&roce(0x04, QP, 0, &[], &[1; 11]));
    assert_eq!(acks(&mut rig), [(0, 0x61)]);
    assert_eq!(received(&mut rig), (0..16).map(|at| (at, None)).collect::<Vec<_>>());
    assert!(!rig.status().holds_work);
}

#[test]
fn each_lost_datagram_has_its_counter() {
    let mut rig = bound(true);
    let with_immediate = roce(0x65, QP, 9, &[&DETH[..], &[0, 0, 0, 7]].concat(), &[1; 10]);
    rig.receive(&with_immediate);
    rig.settle();
    offer(&mut rig, 0, 10);
    rig.receive(&roce(0x64, QP, 0, &DETH, &[1; 11]));
    rig.receive(&roce(0x64, QP, 0, &[0x22; 8], &[1; 4]));
    rig.receive(&roce(0x64, QP + 1, 0, &DETH, &[1; 4]));
    rig.receive(&with_immediate);
    assert_eq!((received(&mut rig), acks(&mut rig)), (vec![(0, Some((10, Some(7))))], vec![]));
    use Counter::*;
    for counter in [RxDatagramNoRoom, RxDatagramTooLong, RxQkeyErrors, RxDatagramQpErrors] {
        assert_eq!(rig.count(counter), 1, "{counter:?}");
    }
    offer(&mut rig, 1, 10);
    rig.command(QpAction::Close, QP, 0, POLICY);
    assert_eq!(received(&mut rig), [(1, None)]);
}

#[test]
fn the_node_sends_every_kind_of_send_at_every_length() {
    for is_datagram in [false, true] {
        let mut rig = bound(is_datagram);
        let kinds = [
            (Verb::Send, true, true, 4),
            (Verb::SendWithImmediate, true, true, 5),
            (Verb::Send, true, false, 0),
        ];
        let rest = [
            (Verb::Send, false, false, 1),
            (Verb::Send, false, true, 2),
            (Verb::SendWithImmediate, false, true, 3),
        ];
        let kinds: Vec<_> =
            kinds.into_iter().chain(rest).take(if is_datagram { 2 } else { 6 }).collect();
        let cases = (0..=130).flat_map(|length| kinds.iter().map(move |&kind| (length, kind)));
        for (psn, (length, (verb, starts_send, ends_send, opcode))) in (0..).zip(cases) {
            let payload = pattern(length, 0);
            rig.post(Work { starts_send, ends_send, ..work(QP, verb, psn, length) }, &payload);
            let deth = if is_datagram { &DETH[..] } else { &[] };
            let immediate = if verb == Verb::Send { &[][..] } else { &(!psn).to_be_bytes() };
            let expected =
                (opcode + 0x60 * u8::from(is_datagram), psn, [deth, immediate, &payload].concat());
            assert_eq!(parse(&rig.bench.receive_packet(rig.tx, 200).unwrap().bytes), expected);
            if !is_datagram {
                rig.ack(psn);
            }
            assert!(!rig.bench.receive_one(rig.retired, 200).unwrap().failed);
        }
        rig.assert_idle();
    }
}
