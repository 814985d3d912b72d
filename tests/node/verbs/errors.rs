//! Queue pairs that fail or are destroyed, and are then used again.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use dpu_abi::counters::Counter;
use dpu_abi::registers::{BUSY_SLOTS, FREE_PAGES, QpState};
use dpu_agent::{QueuePair, Region};
use dpu_client_core::CallError;
use dpu_driver::Registers;
use dpu_host_driver::Request;
use dpu_sim::network::{Direction, Fate, NODE, client_host};
use dpu_sim::rnic::Remote;
use dpu_sim::wire::{Aeth, Frame, Opcode, Packet};

use super::lab::{Lab, REGION, REGION_BYTES};
use super::puppet::{Puppet, Strand, acknowledge, bound, frame, packet, reth, syndromes};
use crate::scene::{KIB, MTUS};

const FOREIGN: Remote = Remote { address: 0, rkey: 1 };
const NO_READ: Remote = Remote { address: 0, rkey: 2 };
const READ_ONLY: Remote = Remote { address: 0, rkey: 3 };
/// The node's requests fail in each of these ways, by an answer with this syndrome or by none.
pub const FAILURES: [(QpState, Option<u8>); 5] = [
    (QpState::RetriesExceeded, None),
    (QpState::RnrRetriesExceeded, Some(Aeth::RNR_NAK | 1)),
    (QpState::InvalidRequest, Some(Aeth::NAK_INVALID_REQUEST)),
    (QpState::AccessDenied, Some(Aeth::NAK_ACCESS)),
    (QpState::PeerError, Some(Aeth::NAK_OPERATION)),
];

/// Binds a queue pair that gives up at its first time-out or RNR NAK.
pub fn impatient(settings: &mut QueuePair) {
    bound(settings);
    let policy = &mut settings.policy;
    (policy.timeout, policy.retry_limit, policy.rnr_retry_limit) = (Duration::from_micros(8), 0, 0);
}

/// Gives the echo accelerator a SEND and a READ that wait for the puppet, and a message that waits
/// for those. Returns the first of the node's requests.
pub fn give_work(lab: &mut Lab, puppet: &Puppet, strand: &mut Strand) -> Vec<u8> {
    let send = strand.request(Opcode::SEND_ONLY, b"first");
    let mut copy = Packet { immediate: Some(5000), ..strand.write(REGION, &[]) };
    copy.bth.opcode = Opcode::WRITE_ONLY_IMM;
    let frames = [send, copy, strand.request(Opcode::SEND_ONLY, b"last")].map(frame);
    let mut requests = puppet.exchange(lab, frames);
    requests.retain(|it| !packet(it).unwrap().bth.opcode.is_response());
    assert_eq!(requests.len(), 2);
    requests.remove(0)
}

/// Makes an [`impatient`] queue pair fail with work outstanding.
pub fn fail(lab: &mut Lab, puppet: &Puppet, strand: &mut Strand, syndrome: Option<u8>) {
    let psn = packet(&give_work(lab, puppet, strand)).unwrap().bth.psn;
    match syndrome {
        Some(syndrome) => _ = puppet.exchange(lab, [frame(acknowledge(strand.qp, psn, syndrome))]),
        None => lab.wait(14_000),
    }
}

fn assert_holds_nothing(lab: &mut Lab) {
    let pages = lab.agent(|agent| Ok(agent.sizes().replay_pages));
    let held = lab.agent(|it| Ok((it.bus_mut().get(BUSY_SLOTS)?, it.bus_mut().get(FREE_PAGES)?)));
    assert_eq!(held, (0, pages));
}

/// Runs `provoke` on a bound queue pair while the neighbour works. The error alone must free all
/// that it held, and its number must then serve another peer.
fn recovers(
    lab: &mut Lab,
    puppet: &Puppet,
    provoke: impl FnOnce(&mut Lab, &mut Strand) -> QpState,
) {
    let mut strand = Strand::open(lab, impatient);
    (0..8).for_each(|index| lab.post_each(lab.neighbour, index * KIB));
    let failures = lab.count(Counter::QpFailures);
    let state = provoke(lab, &mut strand);
    puppet.assert_answers_ping(lab);
    assert_eq!((lab.state(strand.qp), lab.count(Counter::QpFailures)), (state, failures + 1));
    assert_holds_nothing(lab);
    assert!(puppet.exchange(lab, [frame(strand.write(REGION, b"too late"))]).is_empty());

    let qp = lab.open_as(strand.qp, 256, |_| ());
    lab.post_each(qp, 8 * KIB);
    lab.complete();
    lab.close(qp);
}

fn assert_undisturbed(lab: Lab) {
    assert_eq!(lab.rnic.counters().retransmits, 0);
    lab.finish();
}

#[test]
fn each_failure_of_the_nodes_requests_flushes_its_work_and_spares_a_neighbour() {
    let mut lab = Lab::new();
    let puppet = Puppet::new(&mut lab);
    for (state, syndrome) in FAILURES {
        recovers(&mut lab, &puppet, |lab, strand| {
            fail(lab, &puppet, strand, syndrome);
            state
        });
    }
    assert_undisturbed(lab);
}

/// The last packet of each is refused, with this syndrome.
fn refusable(strand: Strand) -> Vec<(u8, Vec<Vec<u8>>)> {
    const FULL: &[u8] = &[0; 4096];
    // The WRITE's first packet is executed, in a region that the model leaves alone.
    let first = |it: &mut Strand| Packet {
        reth: reth(NO_READ, 5000),
        ..it.request(Opcode::WRITE_FIRST, FULL)
    };
    type Make<'a> = &'a dyn Fn(&mut Strand) -> Vec<Packet<'static>>;
    let invalid: [Make; 9] = [
        &|it| vec![Packet { payload: &FULL[4..], ..first(it) }],
        &|it| vec![it.write(REGION, &[0; 4100])],
        &|it| vec![Packet { reth: reth(REGION, 9), ..it.write(REGION, &[0; 8]) }],
        &|it| vec![it.request(Opcode::WRITE_MIDDLE, FULL)],
        &|it| vec![first(it), it.read(REGION, 8)],
        &|it| vec![first(it), it.request(Opcode::WRITE_LAST, FULL)],
        &|it| vec![first(it), it.request(Opcode::SEND_LAST, &[0; 904])],
        &|it| vec![it.add(REGION.at(4), 1)],
        &|it| {
            let opcodes = [Opcode::SEND_FIRST, Opcode::SEND_MIDDLE, Opcode::SEND_LAST];
            opcodes.map(|opcode| it.request(opcode, FULL)).to_vec()
        },
    ];
    let denied: [Make; 10] = [
        &|it| vec![it.write(Remote { rkey: 9, ..REGION }, FULL)],
        &|it| vec![it.write(REGION.at(REGION_BYTES - 4095), FULL)],
        &|it| vec![it.write(REGION.at(usize::MAX), FULL)],
        &|it| vec![it.write(REGION.at(1 << 32), FULL)],
        &|it| vec![it.read(REGION.at(8), u32::MAX as usize - 3)],
        &|it| vec![it.add(REGION.at(REGION_BYTES), 1)],
        &|it| vec![it.read(FOREIGN, 8)],
        &|it| vec![it.read(NO_READ, 8)],
        &|it| vec![it.write(READ_ONLY, &[1])],
        &|it| vec![it.add(READ_ONLY, 1)],
    ];
    let cases = invalid.map(|it| (Aeth::NAK_INVALID_REQUEST, it)).into_iter();
    let cases = cases.chain(denied.map(|it| (Aeth::NAK_ACCESS, it)));
    cases.map(|(nak, make)| (nak, make(&mut { strand }).into_iter().map(frame).collect())).collect()
}

#[test]
fn each_refusal_of_a_peers_request_flushes_its_work_and_spares_a_neighbour() {
    let mut lab = Lab::new();
    let puppet = Puppet::new(&mut lab);
    let mut regions = [FOREIGN, NO_READ, READ_ONLY].map(|it| Region::new(it.rkey, 0, 8192));
    (regions[0].domain, regions[1].read) = (1, false);
    (regions[2].write, regions[2].atomic) = (false, false);
    regions.iter().for_each(|region| _ = lab.agent(|agent| agent.add_region(region)));

    for case in 0..refusable(Strand { qp: 0, psn: Default::default() }).len() {
        recovers(&mut lab, &puppet, |lab, strand| {
            give_work(lab, &puppet, strand);
            let (nak, frames) = refusable(*strand).remove(case);
            strand.psn = strand.psn + (frames.len() as u32 - 1);
            let replies = syndromes(&puppet.exchange(lab, frames));
            assert_eq!(replies.last(), Some(&(strand.psn, nak)), "case {case}");
            QpState::RefusedPeer
        });
    }
    assert_undisturbed(lab);
}

#[test]
fn each_failure_ends_a_clients_requests_and_spares_another_clients() {
    let mut lab = Lab::new();
    let neighbour = lab.scene.connect();
    for (state, syndrome) in FAILURES {
        let client = lab.scene.connect_with(|options| {
            (options.policy.retry_limit, options.policy.rnr_retry_limit) = (1, 0);
        });
        let (host, grant) = (client_host(client.index()), lab.scene.world.grant(client).clone());
        // After some progress the client hears nothing more, and its next response becomes the NAK.
        let mut responses = 0;
        lab.scene.world.network().set_hook(move |direction, _, bytes| {
            let header = packet(bytes).map(|it| it.bth);
            let is_for_victim = |qpn| direction == Direction::ToNode && qpn == grant.peer.qpn;
            let Some(bth) = header.filter(|it| is_for_victim(it.qpn)) else { return Fate::Pass };
            responses += usize::from(responses > 6 || bth.opcode != Opcode::ACK);
            match (responses, syndrome) {
                (..=6, _) => {}
                (7, Some(syndrome)) => {
                    let nak = acknowledge(bth.qpn, bth.psn, syndrome);
                    *bytes = Frame::roce(host, NODE, nak).to_bytes();
                }
                _ => return Fate::Drop,
            }
            Fate::Pass
        });
        for _ in 0..4 {
            let request = Request::aes_ctr([0; 16]).input(vec![1; 64 * KIB]);
            lab.scene.world.async_post_req(client, request.output(vec![0; 64 * KIB]));
            lab.scene.post(neighbour, 32 * KIB);
        }
        lab.scene.complete(neighbour);
        for _ in 0..4 {
            let result = lab.scene.world.poll_ack_req(client).unwrap().unwrap().result;
            assert!(matches!(result, Err(CallError::OutcomeUnknown(_))), "{result:?}");
        }
        assert_eq!(lab.agent(|agent| agent.queue_pair(grant.connection)).state, state);
        assert_holds_nothing(&mut lab);
        lab.scene.world.disconnect(client).unwrap();
    }
    let counters = lab.finish().counters;
    assert_eq!((counters["requests"], counters["completions"]), (40, 40));
}

#[test]
fn a_queue_pair_is_destroyed_and_reused_100_times_and_late_frames_change_nothing() {
    let mut lab = Lab::new();
    let recorded = Rc::new(RefCell::new(Vec::new()));
    let tapped = Rc::clone(&recorded);
    lab.scene.world.network().add_tap(move |direction, _, frame| {
        if direction == Direction::ToNode {
            tapped.borrow_mut().push(frame.to_vec());
        }
    });
    let (first, area) = (lab.new_number(), 0..8 * KIB);
    let mut late: Vec<Vec<u8>> = Vec::new();
    for life in 0..100 {
        // Every life has the same index and the same PSNs, so only its number tells it apart.
        let qp = lab.open_as(first + 1024 * life, MTUS[life as usize % 5], |settings| {
            (settings.recv_psn, settings.send_psn) = (5, 5);
        });
        let before = lab.count(Counter::RxQpErrors);
        let count = late.len() as u64;
        late.into_iter().for_each(|frame| lab.scene.world.send_from_wire(frame));
        lab.write(qp, area.clone(), None);
        lab.post_each(qp, 0);
        lab.complete();
        assert!(lab.count(Counter::RxQpErrors) >= before + count);

        (0..12).for_each(|_| lab.post_any(qp, area.clone()));
        let lifetime = lab.below(3000);
        lab.wait(lifetime as u64);
        lab.close(qp);
        assert_holds_nothing(&mut lab);
        late = recorded.take();
        late.retain(|frame| packet(frame).is_some_and(|it| it.bth.qpn == qp));
    }
    lab.write(lab.neighbour, area, None);
    assert_eq!(lab.finish().counters["qp_failures"], 0);
}
