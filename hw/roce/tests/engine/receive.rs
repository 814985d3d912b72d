//! ARP, ping, datagrams, and every reason to drop a frame.

use dpu_abi::counters::Counter;
use dpu_abi::registers::{QpAction, QpPolicy};
use dpu_abi::sizes::Mtu;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::frames::*;
use crate::rig::{POLICY, QP, Rig};

fn arp_request(target: [u8; 4]) -> Vec<u8> {
    let arp = [8, 6, 0, 1, 8, 0, 6, 4, 0, 1];
    [&[0xff; 6][..], &PEER_MAC, &arp, &PEER_MAC, &PEER_IP, &[0; 6], &target].concat()
}

fn ping(length: usize) -> Vec<u8> {
    let mut icmp = [&[8, 0, 0, 0, 0, 7, 0, 1][..], &pattern(length, 0)].concat();
    let sum = checksum(&icmp);
    icmp[2..4].copy_from_slice(&sum.to_be_bytes());
    ipv4(1, &icmp)
}

fn assert_datagram_passes(rig: &mut Rig) {
    rig.receive(&datagram(&pattern(100, 9)));
    let passed: Vec<_> = rig.datagrams().into_iter().map(|(_, payload)| payload).collect();
    assert_eq!(passed, [pattern(100, 9)]);
}

#[test]
fn the_engine_lints_clean() {
    Rig::new().bench.lint().unwrap();
}

#[test]
fn arp_is_answered_for_our_address_alone() {
    let mut rig = Rig::new();
    rig.receive(&arp_request([192, 0, 2, 9]));
    rig.receive(&arp_request(NODE_IP));
    rig.receive(&[arp_request(NODE_IP), vec![0xaa; 18]].concat());
    let arp = [8, 6, 0, 1, 8, 0, 6, 4, 0, 2];
    let reply =
        [&PEER_MAC[..], &NODE_MAC, &arp, &NODE_MAC, &NODE_IP, &PEER_MAC, &PEER_IP, &[0; 18]];
    assert_eq!(rig.sent_frames(), [reply.concat(), reply.concat()]);
    rig.assert_idle();
}

#[test]
fn pings_of_every_length_are_echoed() {
    let mut rig = Rig::new();
    rig.bench.stall_all(0.2);
    for length in (0..160).chain([1472, 4000]) {
        rig.receive(&ping(length));
        let reply = rig.bench.receive_packet(rig.tx, 1000).unwrap().bytes;
        let (packet, padding) = reply.split_at(42 + length);
        assert_eq!(padding, vec![0; 18_usize.saturating_sub(length)]);
        assert_eq!(packet[..12], [PEER_MAC, NODE_MAC].concat());
        assert_eq!(
            (packet[22], &packet[26..34], packet[34]),
            (64, &[NODE_IP, PEER_IP].concat()[..], 0)
        );
        assert_eq!((checksum(&packet[14..34]), checksum(&packet[34..])), (0, 0));
        assert_eq!(packet[38..], ping(length)[38..]);
    }
    rig.assert_idle();
}

#[test]
fn a_ping_with_any_byte_damaged_is_not_echoed() {
    let (mut rig, good) = (Rig::new(), ping(151));
    for at in 35..good.len() {
        let mut damaged = good.clone();
        damaged[at] ^= 1 << (at % 8);
        rig.receive(&damaged);
        rig.receive(&ping(at % 70));
    }
    let lengths = Vec::from_iter(rig.sent_frames().iter().map(Vec::len));
    assert_eq!(lengths, Vec::from_iter((35..good.len()).map(|at| 60.max(42 + at % 70))));
    let count = lengths.len() as u64;
    assert_eq!(
        [Counter::RxChecksumErrors, Counter::RxAnswered].map(|it| rig.count(it)),
        [count; 2]
    );
    rig.assert_idle();
}

#[test]
fn a_flood_of_pings_at_a_stalled_port_holds_nothing_up() {
    let mut rig = Rig::new();
    rig.bench.set_backpressure(rig.tx, 1.0);
    (0..40).for_each(|_| rig.receive(&ping(1000)));
    assert_datagram_passes(&mut rig);
    rig.bench.set_backpressure(rig.tx, 0.0);
    let answered = rig.sent_frames().len() as u64;
    assert_eq!(
        (rig.count(Counter::RxAnswered), rig.count(Counter::RxUnanswered)),
        (answered, 40 - answered)
    );
    assert!((1..40).contains(&answered));
}

#[test]
fn datagrams_of_every_length_pass_back_to_back() {
    let mut rig = Rig::new();
    let lengths: Vec<usize> = (0..=260).chain([4096]).collect();
    lengths.iter().for_each(|&length| rig.receive(&datagram(&pattern(length, 0))));
    let passed = rig.datagrams();
    assert_eq!(passed.len(), lengths.len());
    for ((head, payload), length) in passed.into_iter().zip(lengths) {
        assert_eq!(payload, pattern(length, 0));
        assert_eq!(
            (head.source_ip, head.source_qp.get(), head.length),
            (0xc000_0202, 0x77, length as u16)
        );
    }
    rig.assert_idle();
}

#[test]
fn each_fault_has_its_counter_and_spares_the_next_frame() {
    let good = datagram(&pattern(200, 0));
    let changed = |byte: usize, value: u8| {
        let mut frame = good.clone();
        frame[byte] = value;
        frame
    };
    let resealed = |byte: usize, value: u8| {
        let mut frame = changed(byte, value);
        mend_checksum(&mut frame);
        mend_icrc(&mut frame);
        frame
    };
    let mut faults = vec![
        (changed(5, 9), Counter::RxForwarded),
        (resealed(33, 9), Counter::RxForwarded),
        (resealed(20, 0x20), Counter::RxForwarded),
        (resealed(37, 0), Counter::RxForwarded),
        (changed(22, 1), Counter::RxChecksumErrors),
        (changed(100, 0xff), Counter::RxIcrcErrors),
        (resealed(39, 0), Counter::RxLengthErrors),
        (roce(0x64, 0x11, 0, &[0x11; 4], &[]), Counter::RxLengthErrors),
        (datagram(&[0; 4200]), Counter::RxLengthErrors),
        (datagram(&[0; 60_000]), Counter::RxLengthErrors),
        (resealed(42, 0x24), Counter::RxUnsupported),
        (resealed(43, 0x01), Counter::RxUnsupported),
        (resealed(45, 0x01), Counter::RxUnsupported),
        (resealed(49, 0x12), Counter::RxDatagramQpErrors),
        (resealed(54, 0x12), Counter::RxQkeyErrors),
        (acknowledge(5, 0, 0), Counter::RxQpErrors),
    ];
    faults.extend(
        [60, 64, 128, 192, 256, 265].map(|end| (good[..end].to_vec(), Counter::RxLengthErrors)),
    );

    let mut rig = Rig::new();
    for (index, (frame, counter)) in faults.into_iter().enumerate() {
        let before = rig.count(counter);
        rig.receive(&frame);
        assert_datagram_passes(&mut rig);
        assert_eq!(rig.count(counter), before + 1, "fault {index}");
    }
    rig.assert_idle();
}

#[test]
fn a_full_buffer_drops_whole_frames() {
    let mut rig = Rig::new();
    rig.command(QpAction::Open, QP, 0, QpPolicy { mtu: Mtu::B4096, ..POLICY });
    (0..30).for_each(|id| rig.read(id, 4000));
    assert_eq!(rig.sent().len(), 30);
    rig.bench.set_backpressure(rig.read_data, 1.0);
    (0..30)
        .for_each(|psn| rig.receive(&read_response(ONLY, QP, psn, &pattern(4000, psn as usize))));
    rig.bench.flush(rig.rx, 30 * 64 + 1).unwrap();
    rig.bench.set_backpressure(rig.read_data, 0.0);
    let passed = rig.delivered();
    assert!(passed.iter().enumerate().all(|(seed, packet)| packet.bytes == pattern(4000, seed)));
    rig.command(QpAction::Close, QP, 0, POLICY);
    assert_eq!(rig.count(Counter::RxOverflows), 30 - passed.len() as u64);
    assert!((6..30).contains(&passed.len()));
    assert_datagram_passes(&mut rig);
    rig.assert_idle();
}

#[test]
fn mutated_frames_never_hang_the_engine() {
    let (mut rig, mut random) = (Rig::opened(0), ChaCha8Rng::seed_from_u64(1));
    let seeds = [
        datagram(&[1; 90]),
        ping(70),
        [arp_request(NODE_IP), vec![0; 18]].concat(),
        acknowledge(QP, 0, 0),
        read_response(ONLY, QP, 0, &[2; 130]),
    ];
    for _ in 0..3000 {
        let mut frame = seeds[random.random_range(0..seeds.len())].clone();
        frame[random.random_range(12..60)] = random.random::<u8>() >> random.random_range(0..8);
        if random.random() {
            mend_checksum(&mut frame);
            mend_icrc(&mut frame);
        }
        frame.truncate(random.random_range(1..4 * frame.len()));
        rig.receive(&frame);
    }
    rig.datagrams();
    assert_eq!(rig.delivered().len(), 0);
    assert_datagram_passes(&mut rig);
    rig.assert_idle();
}
