//! Commands at the worst moments.

use dpu_abi::raap::RemoteBuffer;
use dpu_abi::registers::{
    BIND, BindCommand, CONNECTION, ConnectionCommand, QUEUE_PAIR, QpAction, QpCommand, QpPolicy,
    QpState, QpStatus, REGION as SET_REGION, RESET_SLOT, RegionCommand, WHITELIST,
    WhitelistCommand, WhitelistEntry,
};
use dpu_abi::sizes::Mtu;
use dpu_driver::Registers;
use dpu_sim::network::{NODE, client_host};
use dpu_sim::time::Picos;
use dpu_sim::wire::{Aeth, Frame, Opcode, Packet, Psn};
use hdl_gen::regmap::Command;
use hdl_gen::{Bundle, U};

use super::errors::{FAILURES, fail, give_work, impatient};
use super::lab::{Lab, Qp, REGION, REGION_BYTES};
use super::puppet::{Puppet, Strand, acknowledge, bound, frame, packet, syndromes};
use crate::scene::{KIB, MIB};

/// A command takes less than this, with all its register accesses.
const BOUND: Picos = Picos::from_nanos(2000);

fn command<A: Bundle, R: Bundle>(lab: &mut Lab, command: Command<A, R>, arguments: A) -> R {
    let (start, offset) = (lab.scene.world.now(), command.offset);
    let answer = lab.agent(|agent| Ok(agent.bus_mut().command(command, arguments)?));
    let took = lab.scene.world.now() - start;
    assert!(took < BOUND, "the command at {offset:#x} took {took:?}");
    answer
}

/// A value whose fields are all zero.
fn zeros<T: Bundle>() -> T {
    T::from_bytes(&vec![0; T::WIDTH.div_ceil(8)]).unwrap()
}

/// If it opens the queue pair, that gets a peer whose addresses are all zero.
fn act(lab: &mut Lab, qp: Qp, action: QpAction) -> QpStatus {
    let policy = QpPolicy {
        timeout: U::new(1),
        mtu: Mtu::B256,
        retry_limit: U::ZERO,
        rnr_retry_limit: U::ZERO,
    };
    let (path, responder, send_psn, recv_psn) = (zeros(), zeros(), U::ZERO, U::ZERO);
    let mut arguments = QpCommand { action, path, send_psn, policy, responder, recv_psn };
    arguments.path.number = U::new(qp.into());
    command(lab, QUEUE_PAIR, arguments)
}

/// Every command that is not the queue pair's own, with arguments in range and far out of it.
fn give_other_commands(lab: &mut Lab, qp: Qp) {
    for (connection, slot) in [(qp as u16, 0), (u16::MAX, u16::MAX)] {
        command(lab, CONNECTION, ConnectionCommand { connection, max_reads: 16 });
        command(lab, RESET_SLOT, slot);
        let peer_buffer = RemoteBuffer { address: 0, rkey: 0, length: 0 };
        let (accelerator, mtu, is_datagram) = (1, Mtu::B256, false);
        let bind = BindCommand { slot, connection, peer_buffer, accelerator, mtu, is_datagram };
        command(lab, BIND, bind);
        let entry = WhitelistEntry {
            token: 0,
            source_ip: 0,
            accelerators: 0,
            first_slot: 0,
            credits: 0,
            receipts_address: 0,
            receipts_rkey: 0,
            source_qp: U::ZERO,
            mtu,
        };
        command(lab, WHITELIST, WhitelistCommand { connection: connection.into(), entry });
        command(lab, SET_REGION, RegionCommand { index: 15 + u32::from(slot), ..zeros() });
    }
}

fn flood(lab: &mut Lab, packet: Packet) {
    (0..2000).for_each(|_| lab.scene.world.send_from_wire(frame(packet)));
    lab.wait(500);
}

type Enter = Box<dyn Fn(&mut Lab, &Puppet, &mut Strand)>;

/// Ways to bring a fresh queue pair into each state.
fn states() -> Vec<(QpState, Enter)> {
    let ready: [Enter; 7] = [
        Box::new(|_, _, _| ()),
        Box::new(|lab, puppet, it| _ = give_work(lab, puppet, it)),
        Box::new(|lab, puppet, it| {
            puppet.exchange(lab, [frame(it.request(Opcode::SEND_FIRST, &[0; 4096]))]);
        }),
        Box::new(|lab, puppet, it| {
            _ = puppet.exchange(lab, [frame(it.read(REGION, REGION_BYTES))])
        }),
        Box::new(|lab, puppet, it| fail(lab, puppet, it, Some(Aeth::RNR_NAK))),
        Box::new(|lab, _, it| flood(lab, acknowledge(it.qp, it.psn, Aeth::ACK))),
        Box::new(|lab, _, it| flood(lab, it.read(REGION, 8))),
    ];
    let mut states: Vec<_> = ready.into_iter().map(|enter| (QpState::Ready, enter)).collect();
    for (state, syndrome) in FAILURES {
        states.push((state, Box::new(move |lab, puppet, it| fail(lab, puppet, it, syndrome))));
    }
    let refuse: Enter = Box::new(|lab, puppet, it| {
        puppet.exchange(lab, [frame(it.add(REGION.at(1), 0))]);
    });
    let close: Enter = Box::new(|lab, _, it| _ = act(lab, it.qp, QpAction::Close));
    states.extend([(QpState::RefusedPeer, refuse), (QpState::Closed, close)]);
    states
}

#[test]
fn every_command_in_every_state_is_answered_in_bounded_time() {
    let mut lab = Lab::new();
    let puppet = Puppet::new(&mut lab);
    for (case, (state, enter)) in states().into_iter().enumerate() {
        for action in [QpAction::Open, QpAction::Close] {
            let mut strand =
                Strand::open(&mut lab, if state == QpState::Ready { bound } else { impatient });
            enter(&mut lab, &puppet, &mut strand);
            assert_eq!(act(&mut lab, strand.qp, QpAction::Query).state, state, "case {case}");
            give_other_commands(&mut lab, strand.qp);
            assert_eq!(act(&mut lab, strand.qp, action).state, state, "case {case}");

            lab.agent(|agent| agent.close_queue_pair(strand.qp));
            puppet.exchange(&mut lab, []);
            let qp = lab.open_as(strand.qp, 256, |_| ());
            lab.post_each(qp, 0);
            lab.complete();
            lab.close(qp);
        }
    }
    let unused = lab.new_number();
    for action in [QpAction::Query, QpAction::Close, QpAction::Open] {
        assert_eq!(act(&mut lab, unused, action).state, QpState::Closed);
    }
    lab.finish();
}

#[test]
fn an_open_that_is_refused_changes_neither_half_of_the_queue_pair() {
    let mut lab = Lab::new();
    let puppet = Puppet::new(&mut lab);
    // Only the responder holds work, and all of that must still go to the old peer.
    let mut strand = Strand::open(&mut lab, |_| ());
    let mut responses = puppet.exchange(&mut lab, [frame(strand.read(REGION, REGION_BYTES))]);
    assert!(act(&mut lab, strand.qp, QpAction::Open).holds_work);
    lab.scene.world.settle().unwrap();
    responses.extend(puppet.heard());
    let data: Vec<_> = responses.iter().flat_map(|it| packet(it).unwrap().payload).collect();
    assert!(data.iter().copied().eq(&lab.memory), "{} bytes came", data.len());

    // Only the requester does: a client's connection has no receives.
    let client = lab.scene.connect();
    let qp = lab.scene.world.grant(client).peer.qpn;
    lab.scene.post(client, 256 * KIB);
    lab.wait(5000);
    assert!(act(&mut lab, qp, QpAction::Open).holds_work);
    lab.scene.complete(client);
    let mut empty = Strand { qp, psn: Psn::new(0) }.write(REGION, &[]);
    empty.bth.ack_req = false;
    lab.scene
        .world
        .send_from_wire(Frame::roce(client_host(client.index()), NODE, empty).to_bytes());

    let psn = strand.psn + (REGION_BYTES / 4096 - 1) as u32;
    let write = frame(Strand { psn, ..strand }.write(REGION, &[]));
    assert_eq!(syndromes(&puppet.exchange(&mut lab, [write])), [(psn, Aeth::ACK)]);
    assert_eq!(lab.finish().counters["rx_qp_errors"], 0);
}

/// Replies that are on their way to a busy port keep any queue pair from opening for a while.
#[test]
fn connections_come_and_go_while_the_port_is_busy() {
    let mut lab = Lab::new();
    let (reader, bulk) = (lab.open(256), lab.scene.connect());
    lab.scene.post(bulk, MIB);
    lab.read(reader, 0..REGION_BYTES);
    lab.wait(5000);
    for _ in 0..8 {
        let client = lab.scene.connect();
        lab.scene.world.disconnect(client).unwrap();
    }
    lab.finish();
}
