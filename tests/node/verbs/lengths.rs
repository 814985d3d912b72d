//! Every operation at the lengths where packets begin and end. The RNIC and the puppet check each
//! ICRC with `crc32fast`.

use dpu_sim::wire::{Opcode, Packet};

use super::lab::{ECHO_BYTES, Lab, REGION_BYTES};
use super::puppet::{Puppet, QKEY, Strand, datagrams, frame, packet};
use crate::scene::MTUS;

const GUARD_BYTES: usize = 64;

fn edges(mtu: usize) -> impl Iterator<Item = usize> {
    [0].into_iter().chain((1..=3).flat_map(move |k| k * mtu - 1..=k * mtu + 1))
}

/// Writes and reads each length at each alignment, and reads the bytes on either side too.
fn write_and_read_everywhere(immediate: Option<u32>) {
    let (mut lab, mut free) = (Lab::new(), 0);
    for mtu in MTUS {
        let qp = lab.open(mtu);
        for (length, alignment) in edges(mtu).flat_map(|it| (0..64).map(move |at| (it, at))) {
            let room = (alignment + length + 2 * GUARD_BYTES).next_multiple_of(64);
            if free + room > REGION_BYTES {
                lab.complete();
                free = 0;
            }
            let start = free + GUARD_BYTES + alignment;
            let end = start + length;
            lab.write(qp, start..end, immediate);
            for range in [start - GUARD_BYTES..start, start..end, end..end + GUARD_BYTES] {
                lab.read(qp, range);
            }
            free += room;
        }
    }
    assert_eq!(lab.finish().network.rnics.retransmits, 0);
}

#[test]
fn writes_and_reads_around_each_mtu_at_every_alignment() {
    write_and_read_everywhere(None);
}

#[test]
fn writes_with_immediates_around_each_mtu_at_every_alignment() {
    write_and_read_everywhere(Some(0xfeed_f00d));
}

#[test]
fn atomics_at_every_place_in_a_beat_and_at_the_regions_ends() {
    let mut lab = Lab::new();
    for offset in (0..128).chain(REGION_BYTES - 128..REGION_BYTES).step_by(8) {
        (0..8).for_each(|_| lab.atomic(lab.neighbour, offset));
    }
    lab.finish();
}

#[test]
fn sends_and_the_nodes_own_verbs_around_each_mtu() {
    let mut lab = Lab::new();
    for mtu in MTUS {
        let qp = lab.open_echo(mtu);
        for length in edges(mtu) {
            lab.copy(qp, length);
            if length <= ECHO_BYTES {
                lab.send(qp, length, None);
                lab.send(qp, length, Some(length as u32));
            }
            lab.complete();
        }
    }
    assert_eq!(lab.finish().counters["retransmits"], 0);
}

#[test]
fn every_payload_up_to_260_bytes_has_its_icrc_in_both_directions() {
    let mut lab = Lab::new();
    let queue_pairs = [(); 4].map(|()| lab.open_echo(1024));
    for length in 0..=260 {
        let (qp, start) = (queue_pairs[length % 4], length * 512);
        lab.write(qp, start..start + length, None);
        lab.read(qp, start..start + length);
        lab.send(qp, length, None);
        lab.send(qp, length, Some(1));
        lab.copy(qp, length);
        if length % 4 == 3 {
            lab.complete();
        }
    }
    let report = lab.finish();
    assert_eq!(report.counters["rx_icrc_errors"] + report.counters["retransmits"], 0);
    assert_eq!(report.network.rnics.retransmits, 0);
}

#[test]
fn datagrams_come_back_at_every_short_length_and_up_to_each_mtu() {
    let mut lab = Lab::new();
    let puppet = Puppet::new(&mut lab);
    for mtu in MTUS {
        let mut strand = Strand::open(&mut lab, datagrams(mtu));
        let lengths = if mtu == 512 { 0..=260 } else { 0..=0 };
        for length in lengths.chain([mtu - 1, mtu]) {
            let payload = lab.bytes(length);
            let plain = strand.datagram(QKEY, &payload);
            let mut sent = [plain, Packet { immediate: Some(length as u32), ..plain }];
            sent[1].bth.opcode = Opcode::UD_SEND_IMM;
            sent.into_iter().for_each(|it| lab.scene.world.send_from_wire(frame(it)));
            let heard = puppet.await_frames(&mut lab, 2);
            let gist = |it: Packet| (it.bth.opcode, it.deth, it.immediate, it.payload.to_vec());
            let echoes: Vec<_> = heard.iter().map(|it| gist(packet(it).unwrap())).collect();
            assert!(echoes == sent.map(gist), "{length} bytes at an MTU of {mtu}");
        }
    }
    lab.finish();
}
