//! A peer's WRITEs, READs and atomics.

use dpu_abi::registers::{QpAction, QpState, REGION, Region, RegionCommand};

use crate::frames::*;
use crate::rig::{POLICY, QP, Rig};

const BASE: u64 = 0x7f00_0000_1000;
const LENGTH: u32 = 4096;
/// Rkeys of the same bytes: with every right, for reading only, and of another domain.
const RKEY: u32 = 0x21b;
const READ_ONLY: u32 = 0x31c;
const FOREIGN: u32 = 0x41d;
const ACK: u8 = 0x1f;

pub fn add_regions(rig: &mut Rig) {
    let all = Region {
        address: BASE,
        length: LENGTH,
        sram_offset: 1000,
        domain: 0,
        read: true,
        write: true,
        atomic: true,
    };
    let regions = [
        (RKEY, all),
        (READ_ONLY, Region { write: false, atomic: false, ..all }),
        (FOREIGN, Region { domain: 1, ..all }),
    ];
    for (index, (rkey, region)) in (3..).zip(regions) {
        rig.bench.command(rig.csr, REGION, RegionCommand { index, rkey, region }, 100).unwrap();
    }
}

fn serving(psn: u32) -> Rig {
    let mut rig = Rig::opened(psn);
    add_regions(&mut rig);
    rig
}

pub fn reth(offset: i64, rkey: u32, length: usize) -> Vec<u8> {
    [
        &BASE.wrapping_add_signed(offset).to_be_bytes()[..],
        &rkey.to_be_bytes(),
        &(length as u32).to_be_bytes(),
    ]
    .concat()
}

fn write(psn: u32, offset: i64, data: &[u8]) -> Vec<u8> {
    asking(roce(WRITE, QP, psn, &reth(offset, RKEY, data.len()), data))
}

pub fn read(psn: u32, offset: i64, length: usize) -> Vec<u8> {
    roce(READ, QP, psn, &reth(offset, RKEY, length), &[])
}

fn atomic(opcode: u8, psn: u32, offset: i64, rkey: u32, operand: u64, compare: u64) -> Vec<u8> {
    let header = [&reth(offset, rkey, 0)[..12], &operand.to_be_bytes(), &compare.to_be_bytes()];
    roce(opcode, QP, psn, &header.concat(), &[])
}

pub fn replies(rig: &mut Rig) -> Vec<(u8, u32, Vec<u8>)> {
    rig.sent_frames().iter().map(|frame| parse(frame)).collect()
}

/// The PSN and syndrome of each reply, which must all be ACKs or NAKs.
pub fn acks(rig: &mut Rig) -> Vec<(u32, u8)> {
    let replies = replies(rig);
    assert!(replies.iter().all(|reply| reply.0 == 0x11));
    replies.into_iter().map(|(_, psn, aeth)| (psn, aeth[0])).collect()
}

pub fn read_data(replies: &[(u8, u32, Vec<u8>)]) -> Vec<u8> {
    let responses = replies.iter().filter(|reply| (FIRST..=ONLY).contains(&reply.0));
    responses
        .flat_map(|(opcode, _, body)| body[if *opcode == MIDDLE { 0 } else { 4 }..].to_vec())
        .collect()
}

#[test]
fn a_read_right_behind_a_write_sees_it_at_every_length_and_alignment() {
    let (mut psn, mut memory) = (0xff_ffc0, vec![0; 1024]);
    let mut rig = serving(psn);
    for (offset, length) in
        (0..64).zip([0, 1, 63, 64, 65, 255, 256, 257, 511, 512, 513, 769, 2].into_iter().cycle())
    {
        let (data, packets) = (pattern(length, offset), length.div_ceil(256).max(1));
        memory[offset..offset + length].copy_from_slice(&data);
        for index in 0..packets {
            let opcode = [[0x07, 0x08], [0x06, WRITE]][usize::from(index == 0)]
                [usize::from(index + 1 == packets)];
            let header = if index == 0 { reth(offset as i64, RKEY, length) } else { vec![] };
            rig.receive(&roce(
                opcode,
                QP,
                psn,
                &header,
                &data[256 * index..length.min(256 * index + 256)],
            ));
            psn += 1;
        }
        rig.receive(&read(psn, 0, 1023));
        let replies = replies(&mut rig);
        let expected =
            [FIRST, MIDDLE, MIDDLE, LAST].into_iter().zip((psn..).map(|psn| psn & 0xff_ffff));
        assert!(replies.iter().map(|reply| (reply.0, reply.1)).eq(expected));
        assert_eq!(read_data(&replies), memory[..1023]);
        assert_eq!(replies[3].2[..4], [ACK, 0, 0, 2 * offset as u8 + 2]);
        psn += 4;
    }
    rig.assert_idle();
}

#[test]
fn a_gap_draws_one_nak_and_a_duplicate_write_is_not_executed() {
    let mut rig = serving(5);
    [write(5, 0, &[1; 8]), write(7, 0, &[3; 8]), write(8, 0, &[4; 8])]
        .iter()
        .for_each(|it| rig.receive(it));
    assert_eq!(acks(&mut rig), [(5, ACK), (6, 0x60)]);
    [write(6, 0, &[2; 8]), write(5, 0, &[1; 8]), write(9, 0, &[5; 8])]
        .iter()
        .for_each(|it| rig.receive(it));
    assert_eq!(acks(&mut rig), [(6, ACK), (6, ACK), (7, 0x60)]);
    rig.receive(&read(7, 0, 8));
    assert_eq!(read_data(&replies(&mut rig)), [2; 8]);
    rig.assert_idle();
}

#[test]
fn an_ack_waits_for_the_reads_before_it_and_a_retry_is_answered_again() {
    let mut rig = serving(0);
    (0..16).for_each(|index| rig.receive(&read(8 * index, 0, 2048)));
    rig.receive(&write(128, 3000, &[1; 8]));
    let sent = replies(&mut rig);
    assert!(sent.iter().map(|reply| reply.1).eq(0..=128));
    assert_eq!(sent[128].0, 0x11);
    rig.receive(&read(118, 1536, 512));
    rig.receive(&read(120, 0, 2048));
    assert!(replies(&mut rig).iter().map(|reply| reply.1).eq(118..128));
    rig.assert_idle();
}

#[test]
fn atomics_run_once_and_duplicates_get_their_saved_results() {
    let old_values = |rig: &mut Rig| -> Vec<(u32, u64)> {
        let results = replies(rig).into_iter().filter(|reply| reply.0 == 0x12);
        results
            .map(|(_, psn, body)| (psn, u64::from_be_bytes(body[4..].try_into().unwrap())))
            .collect()
    };
    let (mut rig, start) = (serving(0), 0xffff_fff0_u64);
    rig.receive(&write(0, 56, &start.to_le_bytes()));
    let add = |psn| atomic(0x14, psn, 56, RKEY, 3, 0);
    let results: Vec<_> = (1..=16).map(|psn| (psn, start + 3 * u64::from(psn - 1))).collect();
    for _ in 0..2 {
        (1..=16).for_each(|psn| rig.receive(&add(psn)));
        rig.bench.run(1000).unwrap();
        assert_eq!(old_values(&mut rig), results);
    }
    rig.receive(&atomic(0x13, 17, 56, RKEY, 7, start));
    rig.receive(&atomic(0x13, 18, 56, RKEY, 9, start + 48));
    assert_eq!(old_values(&mut rig), [(17, start + 48), (18, start + 48)]);
    rig.receive(&add(1));
    rig.receive(&read(19, 48, 24));
    assert_eq!(read_data(&replies(&mut rig)), [0, 9, 0_u64].map(u64::to_le_bytes).concat());
    rig.assert_idle();
}

#[test]
fn a_bad_request_draws_its_nak_writes_nothing_and_stops_both_halves() {
    let only = |header: Vec<u8>, length| roce(WRITE, QP, 0, &header, &vec![9; length]);
    let first = roce(0x06, QP, 0xff_ffff, &reth(0, RKEY, 600), &[0; 256]);
    let end = i64::from(LENGTH);
    let cases = [
        (vec![only(reth(0, 0x24e, 8), 8)], 0x62),
        (vec![only(reth(0, READ_ONLY, 8), 8)], 0x62),
        (vec![only(reth(0, FOREIGN, 8), 8)], 0x62),
        (vec![only(reth(-1, RKEY, 8), 8)], 0x62),
        (vec![only(reth(end - 7, RKEY, 8), 8)], 0x62),
        (vec![only(reth(1 << 32, RKEY, 8), 8)], 0x62),
        (vec![read(0, 8, u32::MAX as usize)], 0x62),
        (vec![atomic(0x14, 0, 0, READ_ONLY, 1, 0)], 0x62),
        (vec![atomic(0x14, 0, 4, RKEY, 1, 0)], 0x61),
        (vec![only(reth(0, RKEY, 8), 12)], 0x61),
        (vec![only(reth(0, RKEY, 260), 260)], 0x61),
        (vec![roce(0x06, QP, 0, &reth(0, RKEY, 600), &[9; 200])], 0x61),
        (vec![roce(0x07, QP, 0, &[], &[9; 256])], 0x61),
        // Opcodes that the engine lacks: a SEND with invalidate, a reserved one and an atomic WRITE.
        (vec![roce(0x17, QP, 0, &RKEY.to_be_bytes(), &[9; 200])], 0x61),
        (vec![roce(0x15, QP, 0, &[], &[])], 0x61),
        (vec![roce(0x1d, QP, 0, &reth(0, RKEY, 8), &[9; 8])], 0x61),
        (vec![first.clone(), read(0, 0, 8)], 0x61),
        (vec![first, roce(0x08, QP, 0, &[], &[9; 256])], 0x61),
    ];
    let mut rig = serving(0);
    for (index, (frames, syndrome)) in cases.into_iter().enumerate() {
        rig.command(QpAction::Open, QP, if frames.len() == 1 { 0 } else { 0xff_ffff }, POLICY);
        frames.iter().for_each(|frame| rig.receive(frame));
        rig.receive(&write(0, 0, &[9; 8]));
        assert_eq!(acks(&mut rig), [(0, syndrome)], "case {index}");
        assert_eq!(rig.status().state, QpState::RefusedPeer);
    }
    rig.command(QpAction::Open, QP, 0, POLICY);
    rig.receive(&asking(only(reth(0, 0, 0), 0)));
    assert_eq!(acks(&mut rig), [(0, ACK)]);
    rig.receive(&read(1, 0, LENGTH as usize));
    assert_eq!(read_data(&replies(&mut rig)), [0; LENGTH as usize]);
    rig.assert_idle();
}

#[test]
fn small_writes_on_one_queue_pair_are_taken_as_fast_as_they_come() {
    let mut rig = serving(0);
    (0..1000).for_each(|psn| rig.receive(&write(psn, 61 * i64::from(psn % 60), &[1; 64])));
    let start = rig.bench.cycle();
    rig.settle();
    let sent = rig.bench.take_timed(rig.tx);
    assert_eq!(sent.len(), 1000);
    let (first, last) = (sent[0].0 - start, sent[999].0 - start);
    assert!(first <= 42 && last - first <= 3 * 1000, "ACKs from cycle {first} to {last}");
}

#[test]
fn a_queue_pair_is_not_reopened_while_its_data_is_on_its_way_out() {
    let mut rig = serving(0);
    rig.bench.set_backpressure(rig.tx, 1.0);
    (0..4).for_each(|index| rig.receive(&read(16 * index, 0, 4096)));
    rig.settle();
    rig.command(QpAction::Close, QP, 0, POLICY);
    assert!(rig.status().holds_work);
    rig.bench.set_backpressure(rig.tx, 0.0);
    assert!(replies(&mut rig).len() < 64);
    assert!(!rig.status().holds_work);
}
