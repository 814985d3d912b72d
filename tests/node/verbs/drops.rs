//! Frames that the node must drop: each has its counter, and harms nothing that follows.

use dpu_abi::counters::Counter::{self, *};
use dpu_abi::registers::DatagramQp;
use dpu_sim::network::{NODE, client_host};
use dpu_sim::wire::{Aeth, Frame, Host, Opcode, Packet};

use super::lab::{Lab, REGION};
use super::puppet::{
    BTH, IP, Puppet, QKEY, Strand, UDP, acknowledge, datagrams, fix_checksum, fix_icrc, frame,
    host, packet, seal, syndromes,
};
use crate::scene::KIB;

/// A WRITE of random bytes, which the model takes to be done.
fn good_write(lab: &mut Lab, strand: &mut Strand, start: usize, length: usize) -> Vec<u8> {
    let data = lab.bytes(length);
    lab.memory[start..start + length].copy_from_slice(&data);
    frame(strand.write(REGION.at(start), &data))
}

fn changed(mut frame: Vec<u8>, change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    change(&mut frame);
    frame
}

/// One frame for each reason to drop it. `rc` and `ud` stay as they are.
fn bad_frames(rc: Strand, ud: Strand) -> Vec<(Counter, Vec<u8>)> {
    let write = |mut strand: Strand| strand.write(REGION.at(64 * KIB), &[0xbd; 200]);
    let good = frame(write(rc));
    let flipped = |byte: usize| changed(good.clone(), |it| it[byte] ^= 1);
    let resealed = |byte: usize| changed(flipped(byte), |it| seal(it));
    let datagram =
        |mut strand: Strand, qkey, length| frame(strand.datagram(qkey, &vec![1; length]));
    let gate = Strand { qp: DatagramQp::DEFAULT.number.get() as u32, ..ud };
    let elsewhere = Host { ip: client_host(7).ip, ..NODE };
    vec![
        (RxIcrcErrors, flipped(100)),
        (RxIcrcErrors, changed(flipped(IP + 5), |it| fix_checksum(it))),
        (RxChecksumErrors, flipped(IP + 11)),
        (RxLengthErrors, good[..good.len() - 1].to_vec()),
        (RxLengthErrors, changed(flipped(UDP + 4), |it| fix_icrc(it))),
        (RxLengthErrors, frame({ rc }.write(REGION, &[0xbd; 6000]))),
        (RxUnsupported, resealed(BTH + 1)),
        (RxUnsupported, resealed(BTH + 3)),
        (RxUnsupported, frame(Packet::new(Opcode(0x2a), rc.qp, rc.psn))),
        (RxForwarded, flipped(5)),
        (RxForwarded, resealed(UDP + 3)),
        (RxQpErrors, Frame::roce(client_host(7), NODE, write(rc)).to_bytes()),
        (RxQpErrors, frame(write(Strand { qp: rc.qp + 1024, ..rc }))),
        (RxQpErrors, frame(write(ud))),
        (RxDuplicates, frame(write(Strand { psn: rc.psn + 0xff_0000, ..rc }))),
        (RxSequenceErrors, frame(write(Strand { psn: rc.psn + 0x1_0000, ..rc }))),
        (RxStale, frame(acknowledge(rc.qp, rc.psn, Aeth::NAK_ACCESS))),
        (RxQkeyErrors, datagram(ud, QKEY ^ 1, 40)),
        (RxQkeyErrors, datagram(gate, QKEY, 40)),
        (RxDatagramQpErrors, datagram(Strand { qp: ud.qp + 1024, ..ud }, QKEY, 40)),
        (RxDatagramQpErrors, datagram(rc, QKEY, 40)),
        (RxForwarded, Frame::roce(host(), elsewhere, { ud }.datagram(QKEY, &[1; 40])).to_bytes()),
        (RxDatagramTooLong, datagram(ud, QKEY, 1025)),
        (RuntRequests, datagram(gate, DatagramQp::DEFAULT.qkey, 4)),
        (WhitelistDrops, datagram(gate, DatagramQp::DEFAULT.qkey, 128)),
    ]
}

#[test]
fn each_drop_has_its_counter_and_all_other_traffic_still_passes() {
    let mut lab = Lab::new();
    let (puppet, second, client) = (Puppet::new(&mut lab), lab.open_echo(256), lab.scene.connect());
    let (mut rc, mut ud) =
        (Strand::open(&mut lab, |_| ()), Strand::open(&mut lab, datagrams(1024)));
    for case in 0..bad_frames(rc, ud).len() {
        let (counter, bad) = bad_frames(rc, ud).remove(case);
        let (before, psn) = (lab.count(counter), rc.psn);
        let next = good_write(&mut lab, &mut rc, 32 * KIB + 256 * case, 200);
        let replies = syndromes(&puppet.exchange(&mut lab, [bad, next]));
        let reply_to_bad = match counter {
            RxDuplicates => vec![(psn.previous(), Aeth::ACK)],
            RxSequenceErrors => vec![(psn, Aeth::NAK_SEQUENCE)],
            _ => vec![],
        };
        assert_eq!(replies, [reply_to_bad, vec![(psn, Aeth::ACK)]].concat(), "case {case}");
        assert_eq!(lab.count(counter), before + 1, "{counter:?} in case {case}");

        lab.post_each(second, 0);
        lab.scene.post(client, 100);
        puppet.assert_answers_ping(&mut lab);
        assert_eq!(puppet.exchange(&mut lab, [frame(ud.datagram(QKEY, b"still"))]).len(), 1);
        lab.complete();
        lab.scene.complete(client);
    }
    assert_eq!(lab.finish().counters["qp_failures"], 0);
}

#[test]
fn datagrams_that_find_no_room_are_counted_and_the_rest_come_back() {
    let mut lab = Lab::new();
    let (puppet, mut ud) = (Puppet::new(&mut lab), Strand::open(&mut lab, datagrams(256)));
    let burst = (0..40).map(|number| frame(ud.datagram(QKEY, &[number; 16])));
    let echoes = puppet.exchange(&mut lab, burst);
    let numbers: Vec<_> = echoes.iter().map(|it| packet(it).unwrap().payload[15]).collect();
    assert!(
        numbers.starts_with(&[0, 1, 2, 3]) && numbers.is_sorted_by(|a, b| a < b),
        "{numbers:?}"
    );
    let lost = lab.finish().counters["rx_datagram_no_room"];
    assert!(lost > 0 && lost + echoes.len() as u64 == 40, "{lost} lost, beside {numbers:?}");
}

#[test]
fn routers_may_change_the_ttl_and_the_ecn_bits_and_the_link_may_pad() {
    let mut lab = Lab::new();
    let (puppet, mut strand) = (Puppet::new(&mut lab), Strand::open(&mut lab, |_| ()));
    let mut frames = Vec::new();
    for length in 0..=260 {
        let mut routed = good_write(&mut lab, &mut strand, 512 * length, length);
        (routed[IP + 1], routed[IP + 8]) = (length as u8, 1 + lab.below(255) as u8);
        fix_checksum(&mut routed);
        routed.extend(lab.bytes(length % 67));
        let mut renumbered = routed.clone();
        renumbered[IP + 4 + length % 2] ^= 1 << (length % 8);
        fix_checksum(&mut renumbered);
        frames.extend([renumbered, routed]);
    }
    puppet.exchange(&mut lab, frames);
    let counters = lab.finish().counters;
    assert_eq!((counters["rx_icrc_errors"], counters["rx_duplicates"]), (261, 0));
}

#[test]
fn damage_at_each_beat_spares_the_next_frame() {
    let mut lab = Lab::new();
    let (puppet, mut strand) = (Puppet::new(&mut lab), Strand::open(&mut lab, |_| ()));
    let victim = |mut strand: Strand| frame(strand.write(REGION.at(192 * KIB), &[0xbd; 4096]));
    let (length, mut frames) = (victim(strand).len(), Vec::new());
    let beats = length.div_ceil(64);
    for beat in 0..beats {
        // The first beat's last bytes are the RETH's, so the frame is still the node's.
        let end = (64 * (beat + 1)).min(length - 1);
        for damage in 0..4 {
            frames.push(changed(victim(strand), |it| match damage {
                0 => it[end - 1] ^= 0x10,
                _ => it.truncate([end - 1, end, end + 1][damage - 1].min(length - 1)),
            }));
            let length = 1 + lab.below(500);
            frames.push(good_write(&mut lab, &mut strand, 512 * (4 * beat + damage), length));
        }
    }
    let replies = syndromes(&puppet.exchange(&mut lab, frames));
    assert_eq!(replies.last(), Some(&(strand.psn.previous(), Aeth::ACK)));
    let counters = lab.finish().counters;
    let found = ["rx_icrc_errors", "rx_length_errors", "rx_sequence_errors"].map(|it| counters[it]);
    assert_eq!(found, [beats as u64, 3 * beats as u64, 0]);
}

/// Atomics hold the responder up, while WRITEs fill the buffer behind them. The first WRITE grows
/// by a beat each round, so the buffer runs out of room at each beat of a later one.
#[test]
fn a_buffer_that_fills_at_each_beat_drops_only_whole_frames() {
    let mut lab = Lab::new();
    let puppet = Puppet::new(&mut lab);
    let mut strands = [(); 12].map(|()| Strand::open(&mut lab, |_| ()));
    let mut dropped = 0;
    for first_length in (0..=4096).step_by(64) {
        let mut frames = Vec::new();
        for strand in &mut strands {
            frames.extend([(); 6].map(|()| frame(strand.add(REGION.at(128 * KIB), 0))));
        }
        let lengths = (0..strands.len()).map(|it| if it == 0 { first_length } else { 4096 });
        let payloads: Vec<_> = lengths.map(|length| lab.bytes(length)).collect();
        for (index, (mut strand, data)) in strands.into_iter().zip(&payloads).enumerate() {
            frames.push(frame(strand.write(REGION.at(4096 * index), data)));
        }
        let mut replies = puppet.exchange(&mut lab, frames);
        lab.wait(4000);
        replies.extend(puppet.heard());

        let dropped_before = dropped;
        for (index, (strand, data)) in strands.iter_mut().zip(&payloads).enumerate() {
            let mut headers = replies.iter().map(|it| packet(it).unwrap().bth);
            if headers.any(|bth| (bth.qpn, bth.psn) == (strand.qp, strand.psn)) {
                lab.memory[4096 * index..][..data.len()].copy_from_slice(data);
                strand.psn = strand.psn + 1;
            } else {
                dropped += 1;
            }
        }
        assert!(dropped > dropped_before, "the buffer never filled");
        lab.read(lab.neighbour, 0..4096 * strands.len());
        lab.complete();
    }
    assert_eq!(lab.finish().counters["rx_overflows"], dropped);
}
