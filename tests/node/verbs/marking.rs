//! The VLAN tag, DSCP and ECN of the node's frames, and its answer to a congestion mark.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use dpu_abi::counters::Counter;
use dpu_abi::registers::TrafficClass;
use dpu_sim::network::{Direction, Fate};
use dpu_sim::wire::{Opcode, Psn};
use hdl_gen::U;

use super::lab::{Lab, REGION};
use super::puppet::{IP, Puppet, Strand, fix_checksum, frame, packet};

const ECN_CAPABLE: u8 = 0b10;
const ECN_MARKED: u8 = 0b11;
/// Where a tag goes: after the two addresses.
const TAG: usize = 12;

fn mark(frame: &mut [u8]) {
    frame[IP + 1] |= ECN_MARKED;
    fix_checksum(frame);
}

/// Runs every verb and a RAAP call through a switch port that adds and removes `tag`, and marks what
/// it sends the node. Gives each TOS byte that the node sent, and whether that was in a CNP.
fn classes_seen(class: TrafficClass, tag: &'static [u8]) -> BTreeSet<(bool, u8)> {
    let mut lab = Lab::new();
    lab.agent(|agent| agent.set_traffic_class(class));
    let seen = Rc::new(RefCell::new(BTreeSet::new()));
    let noted = Rc::clone(&seen);
    lab.scene.world.network().set_hook(move |direction, _, frame| {
        if direction == Direction::ToNode {
            if packet(frame).is_some() {
                mark(frame);
            }
            frame.splice(TAG..TAG, tag.iter().copied());
        } else {
            assert!(frame.drain(TAG..TAG + tag.len()).eq(tag.iter().copied()), "a wrong tag");
            let is_cnp = packet(frame).map(|it| it.bth.opcode == Opcode::CNP);
            noted.borrow_mut().extend(is_cnp.map(|is_cnp| (is_cnp, frame[IP + 1])));
        }
        Fate::Pass
    });
    let (qp, client) = (lab.open_echo(4096), lab.scene.connect());
    lab.post_each(qp, 0);
    lab.send(qp, 4096, Some(1));
    lab.write(lab.neighbour, 8192..8192 + 4096, Some(1));
    lab.scene.post(client, 10_000);
    lab.complete();
    lab.scene.complete(client);

    lab.scene.world.settle().unwrap();
    lab.scene.world.network().set_hook(|_, _, _| Fate::Pass);
    if class.tagged {
        let (puppet, mut strand) = (Puppet::new(&mut lab), Strand::open(&mut lab, |_| ()));
        let untagged = frame(strand.write(REGION, b"not on its VLAN"));
        let elsewhere = [&untagged[..TAG], &tag[..3], &[tag[3] ^ 1], &untagged[TAG..]].concat();
        assert!(puppet.exchange(&mut lab, [untagged, elsewhere]).is_empty());
        assert_eq!(lab.count(Counter::RxForwarded), 2);
        lab.agent(|agent| agent.set_traffic_class(TrafficClass::DEFAULT));
    }
    let report = lab.finish();
    assert_eq!(report.counters["retransmits"] + report.network.rnics.retransmits, 0);
    seen.take()
}

#[test]
fn packets_are_untagged_and_ecn_capable_by_default() {
    let expected = [(false, ECN_CAPABLE), (true, 48 << 2 | ECN_CAPABLE)];
    assert_eq!(classes_seen(TrafficClass::DEFAULT, &[]), expected.into());
}

#[test]
fn every_frame_has_the_tag_and_every_packet_the_class_that_is_set() {
    let class = TrafficClass {
        vlan: U::new(0x9a5),
        priority: U::new(3),
        tagged: true,
        dscp: U::new(26),
        cnp_dscp: U::new(46),
        ecn_capable: false,
    };
    let seen = classes_seen(class, &[0x81, 0x00, 0x69, 0xa5]);
    assert_eq!(seen, [(false, 26 << 2), (true, 46 << 2)].into());
}

#[test]
fn a_burst_of_marks_is_answered_by_one_cnp() {
    let mut lab = Lab::new();
    let (puppet, mut strand) = (Puppet::new(&mut lab), Strand::open(&mut lab, |_| ()));
    for (is_marked, expected) in [(false, 0), (true, 1), (true, 1)] {
        let mut frames = [(); 10].map(|()| frame(strand.write(REGION, &[])));
        frames.iter_mut().filter(|_| is_marked).for_each(|frame| mark(frame));
        let heard = puppet.exchange(&mut lab, frames);
        let packets = heard.iter().map(|it| packet(it).unwrap());
        let (cnps, acks): (Vec<_>, Vec<_>) = packets.partition(|it| it.bth.opcode == Opcode::CNP);
        assert_eq!((cnps.len(), acks.len()), (expected, 10));
        for cnp in cnps {
            assert_eq!(
                (cnp.bth.qpn, cnp.bth.psn, cnp.bth.congestion),
                (strand.qp, Psn::new(0), 0x40)
            );
            assert_eq!(cnp.payload, [0; 16]);
        }
        lab.wait(6000);
    }
    let counters = lab.finish().counters;
    assert_eq!((counters["ecn_marks"], counters["tx_cnps"]), (20, 2));
}
