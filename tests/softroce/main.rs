//! The node's RTL against Linux Soft-RoCE in QEMU. `guest/checks.c` compares the data.

mod cable;
mod client;
mod guest;
mod integrity;
mod kv;
mod lab;
mod library;
mod like_linux;
mod lines;
mod node;
mod programs;
mod reduce;
mod regions;
mod released;
mod stock;
mod terminal;
mod tunnel;
mod tutorial;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use cable::{Packet, Sender};
use lab::{Lab, Psns, REGION_BYTES};

const CHECKS: [&str; 11] = [
    "write",
    "write-immediate",
    "read",
    "fetch-add",
    "compare-swap",
    "burst",
    "send",
    "send-immediate",
    "datagram",
    "datagram-immediate",
    "copy",
];

// Opcodes of the base transport header.
const SENDS: RangeInclusive<u8> = 0x00..=0x05;
const WRITES: RangeInclusive<u8> = 0x06..=0x0b;
const READ_RESPONSES: RangeInclusive<u8> = 0x0d..=0x10;
const FETCH_ADD: RangeInclusive<u8> = 0x14..=0x14;
const COMPARE_SWAP: RangeInclusive<u8> = 0x13..=0x13;
const DATAGRAMS: RangeInclusive<u8> = 0x64..=0x65;

fn check_every_verb(lab: &mut Lab) {
    for check in CHECKS {
        lab.check(check, Psns::ORDINARY);
    }
}

/// The opcodes of RC and UD that are not among `packets`. The node makes no atomic requests, and
/// each of its WRITEs is a message of one packet.
fn missing_opcodes(packets: &BTreeSet<Packet>) -> Vec<(Sender, u8)> {
    let from = |sender, except: &'static [u8]| {
        let opcodes = (0x00..=0x14).chain(DATAGRAMS).filter(|opcode| !except.contains(opcode));
        opcodes.map(move |opcode| (sender, opcode))
    };
    let node = from(Sender::Node, &[0x06, 0x07, 0x08, 0x09, 0x13, 0x14]);
    let due = from(Sender::Guest, &[0x12]).chain(node);
    due.filter(|&due| !packets.iter().any(|it| (it.sender, it.opcode) == due)).collect()
}

#[test]
fn ping_and_its_arp_are_answered() {
    let Some(mut lab) = Lab::open(&[]) else { return };
    lab.guest().run("ip neigh flush dev eth0");
    for size in [56, 1472] {
        let output = lab.guest().run(&format!("ping -A -c 3 -s {size} 192.0.2.1"));
        assert!(output.contains("3 packets transmitted, 3 packets received"));
    }
    assert!(lab.guest().run("ip neigh").contains("192.0.2.1 dev eth0 lladdr 02:00:00:00:00:01"));
    assert!(lab.close().get("rx_answered") > 6);
}

#[test]
fn stock_rc_pingpong_runs() {
    let Some(mut lab) = Lab::open(&[]) else { return };
    let output = lab.pingpong("ibv_rc_pingpong --iters 100 --size 4096");
    assert!(output.contains("819200 bytes in") && output.contains("100 iters in"));
    assert_eq!(lab.close().get("rx_requests"), 400);
}

#[test]
fn stock_ud_pingpong_runs() {
    let Some(mut lab) = Lab::open(&[]) else { return };
    let output = lab.pingpong("ibv_ud_pingpong --iters 100 --size 1024");
    assert!(output.contains("204800 bytes in") && output.contains("100 iters in"));
    assert_eq!(lab.close().get("rx_requests"), 100);
}

#[test]
fn every_verb_carries_its_data() {
    let Some(mut lab) = Lab::open(&[]) else { return };
    for mtu in [256, 1024, 4096] {
        lab.mtu = mtu;
        check_every_verb(&mut lab);
    }
    assert_eq!(lab.traffic(|traffic| missing_opcodes(&traffic.seen)), []);
    lab.close().assert_zero(&["qp_failures", "rx_access_errors"]);
}

#[test]
fn a_bad_rkey_is_refused_and_the_qp_can_be_used_again() {
    let Some(mut lab) = Lab::open(&[]) else { return };
    lab.check("bad-rkey", Psns::ORDINARY);
    lab.check("write", Psns::ORDINARY);
    let counters = lab.close();
    assert_eq!((counters.get("rx_access_errors"), counters.get("qp_failures")), (1, 1));
}

/// Runs every check so that its verb crosses the wrap, and sees on the cable that it did.
fn check_every_verb_across_the_wrap(lab: &mut Lab) {
    // Checks of the region fill it first, and a copy READs 8,191 bytes before it WRITEs them.
    let (fill, read) = (REGION_BYTES / lab.mtu, 8192 / lab.mtu);
    let wrap_after = |packets: u32| 0xff_fffe - packets;
    let (guest, node, both) =
        (&[Sender::Guest][..], &[Sender::Node][..], &[Sender::Guest, Sender::Node][..]);
    for (check, guest_lead, node_lead, senders, opcodes) in [
        ("write", fill, 0, guest, WRITES),
        ("write-immediate", fill, 0, guest, WRITES),
        ("read", fill, 0, node, READ_RESPONSES),
        ("fetch-add", fill, 0, guest, FETCH_ADD),
        ("compare-swap", fill, 0, guest, COMPARE_SWAP),
        ("burst", fill + 3, 0, node, READ_RESPONSES),
        ("send", 0, 0, both, SENDS),
        ("send-immediate", 0, 0, both, SENDS),
        ("datagram", 0, 0, both, DATAGRAMS),
        ("datagram-immediate", 0, 0, both, DATAGRAMS),
        ("copy", 0, 0, guest, READ_RESPONSES),
        ("copy", 0, read, node, WRITES),
    ] {
        let before = lab.traffic(|traffic| traffic.seen.clone());
        lab.check(check, Psns { guest: wrap_after(guest_lead), node: wrap_after(node_lead) });
        let packets = lab.traffic(|traffic| &traffic.seen - &before);
        for (&sender, psn) in senders.iter().flat_map(|it| [(it, 0xff_ffff), (it, 0)]) {
            let mut found = packets.iter().filter(|it| (it.sender, it.psn) == (sender, psn));
            assert!(found.any(|it| opcodes.contains(&it.opcode)), "{check}: {sender:?}, {psn:#x}");
        }
    }
}

#[test]
fn every_verb_crosses_the_psn_wrap() {
    let Some(mut lab) = Lab::open(&[]) else { return };
    check_every_verb_across_the_wrap(&mut lab);
    lab.close().assert_zero(&["qp_failures", "rx_access_errors"]);
}

#[test]
fn every_opcode_is_lost_and_recovered_across_the_wrap() {
    let Some(mut lab) = Lab::open(&[]) else { return };
    lab.is_lossy = true;
    lab.traffic(|traffic| traffic.loses_one_in = Some(11));
    check_every_verb_across_the_wrap(&mut lab);
    assert_eq!(lab.traffic(|traffic| missing_opcodes(&traffic.lost)), []);
    let counters = lab.close();
    counters.assert_raised(&["retransmits", "timeouts", "sequence_naks", "rx_out_of_order"]);
    counters.assert_raised(&["rx_sequence_errors", "rx_duplicates"]);
    counters.assert_zero(&["qp_failures", "rx_access_errors"]);
}

#[test]
fn every_verb_survives_random_loss() {
    let Some(mut lab) = Lab::open(&["--loss", "0.05"]) else { return };
    lab.is_lossy = true;
    // Linux cannot make a QP ready if its first ARP request, or the answer, is lost.
    lab.guest().run("sh -c 'until ping -c 1 -W 1 192.0.2.1; do :; done'");
    check_every_verb(&mut lab);
    let counters = lab.close();
    counters.assert_raised(&["retransmits", "rx_sequence_errors", "rx_duplicates"]);
    counters.assert_zero(&["qp_failures", "rx_access_errors"]);
}
