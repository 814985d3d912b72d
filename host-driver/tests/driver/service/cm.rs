//! The RDMA connection manager, with a peer that each test scripts.

use dpu_abi::counters::Counter;
use dpu_abi::registers::QpState;
use dpu_abi::sizes::Mtu;
use dpu_agent::service::Options;
use dpu_agent::{Listener, QueuePair, Region, Setup};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use super::bench::Bench;
use super::peers::*;

fn kinds(messages: Vec<(u8, Vec<u8>)>) -> Vec<u8> {
    messages.into_iter().map(|message| message.0).collect()
}

#[test]
fn a_peer_gets_the_queue_pair_that_it_asked_for_and_learns_its_own_regions() {
    let mut bench = Bench::new();
    let regions = vec![Region::new(1, 0, 64), Region { domain: 7, ..Region::new(2, 0x500, 96) }];
    bench.agent.load(&Setup { regions, ..setup(&[listener()]) }).unwrap();
    let reply = bench.connect_peer(&request(0x34, PORT));
    let opened = bench.latest_opening();
    let numbers = [opened.path.number, opened.recv_psn, opened.send_psn, opened.path.peer_qp];
    let expected = [number(&reply[12..15]), number(&reply[20..23]), PEER_PSN, 0x34];
    assert_eq!(numbers.map(|it| it.get() as u32), expected);
    assert_eq!((opened.path.peer_ip, opened.path.peer_mac.get()), (0xc000_0202, 0x0200_0000_0002));
    assert_eq!((opened.policy.mtu, opened.policy.rnr_retry_limit.get()), (Mtu::B2048, 6));
    assert_eq!((opened.responder.domain, &reply[24..26]), (7, &[16, 4][..]));
    assert_eq!(Vec::from_iter(reply[36..56].chunks(4).map(number)), [0, 0x500, 2, 96, 0]);

    assert_eq!(bench.tell(RTU, &ids(&reply)), []);
    assert_eq!(kinds(bench.tell(DREQ, &ids(&reply))), [DREP]);
    assert_eq!(bench.queue_pairs(), 0);
}

#[test]
fn each_rejection_has_its_reason_and_leaves_nothing() {
    let mut bench = Bench::with(Options { max_mtu: Mtu::B2048, ..Options::default() }, []);
    assert_eq!([PORT, 18515].map(|port| bench.rejection(&request(5, port))), [8, 8]);
    let elsewhere = Listener { port: 9, networks: network("192.0.2.16/28"), ..listener() };
    let declining = Listener { port: 10, accelerator: Some("upper".into()), ..listener() };
    let listeners = [Listener { max_connections: 1, ..listener() }, elsewhere, declining];
    bench.agent.load(&setup(&listeners)).unwrap();
    let changed = |at: usize, byte: u8| {
        let mut data = request(5, PORT);
        data[at] = byte;
        data
    };
    for (request, reason) in [
        (request(5, 9), 8),
        (changed(13, 0x11), 8),
        (changed(43, 0x02), 9),
        (request(1, PORT), 9),
        (changed(50, 0x57), 26),
        (changed(50, 0x07), 26),
        (request(5, 10), 3),
    ] {
        assert_eq!((bench.rejection(&request), bench.queue_pairs()), (reason, 0));
    }
    bench.connect_peer(&request(5, PORT));
    assert_eq!((bench.rejection(&request(6, PORT)), bench.queue_pairs()), (3, 1));
    let [(0x18, answer)] = &bench.tell(0x17, &[0, 0, 0, 8])[..] else { panic!("no SIDR_REP") };
    assert_eq!(answer[..5], [0, 0, 0, 8, 1]);

    let page = bench.service.metrics(&mut bench.agent);
    assert!(page.contains("dpu_agent_cm_rejections_total{reason=\"no_listener\"} 4"), "{page}");
    assert_eq!(bench.service.take_log().iter().filter(|it| it.contains("rejected")).count(), 1);
}

#[test]
fn a_repeated_message_changes_nothing_and_a_forged_one_ends_nothing() {
    let mut bench = Bench::listening(&[listener()]);
    let reply = bench.connect_peer(&request(5, PORT));
    assert_eq!((bench.connect_peer(&request(5, PORT)), bench.queue_pairs()), (reply.clone(), 1));
    bench.mail(mad([192, 0, 2, 3], DREQ, &ids(&reply)));
    bench.tell(DREQ, &[0, 0, 0, 5, 0, 0, 0, 0]);
    assert_eq!(bench.queue_pairs(), 1);
    for _ in 0..2 {
        let [(DREP, answer)] = &bench.tell(DREQ, &ids(&reply))[..] else { panic!("no DREP") };
        assert_eq!((&answer[..8], bench.queue_pairs()), (&reply[..8], 0));
    }
    assert_eq!((bench.rejection(&request(5, PORT)), bench.queue_pairs()), (10, 0));

    // A peer that gives up before the REP has come does not know our ID.
    bench.connect_peer(&request(6, PORT));
    assert_eq!((bench.tell(REJ, &[0, 0, 0, 6]), bench.queue_pairs()), (vec![], 0));
}

#[test]
fn a_connection_lasts_while_its_peer_answers_and_for_one_lease_more() {
    let mut bench = Bench::listening(&[listener()]);
    let reply = bench.connect_peer(&request(5, PORT));
    for answer in [MRA, RTU, RTU] {
        let probe = (0..6).map(|_| bench.step()).find(|sent| !sent.is_empty());
        assert_eq!(probe.unwrap(), [(REP, reply.clone())]);
        bench.tell(answer, &ids(&reply));
    }
    let sent = Vec::from_iter((0..15).flat_map(|_| kinds(bench.step())));
    assert_eq!((sent, bench.queue_pairs()), (vec![REP; 10], 1));
    let [(DREQ, farewell)] = &bench.step()[..] else { panic!("there is no DREQ") };
    assert_eq!(
        (&farewell[..8], number(&farewell[8..11]), bench.queue_pairs()),
        (&reply[..8], 5, 0)
    );
    assert_eq!(kinds(bench.step()), [DREQ]);
    bench.tell(DREP, &ids(&reply));
    assert_eq!(bench.step(), []);
}

#[test]
fn a_flood_that_drowns_the_answers_ends_no_connection() {
    let mut bench = Bench::listening(&[listener()]);
    bench.connect_peer(&request(5, PORT));
    for drops in 1..100 {
        bench.agent.bus_mut().show(Counter::RxMailDrops.register(), drops);
        assert_eq!(kinds(bench.step()), [REP]);
    }
    assert!((0..10).any(|_| kinds(bench.step()) == [DREQ]));
}

#[test]
fn a_peer_is_told_when_the_node_ends_its_connection() {
    let ends: [fn(&mut Bench, u32); 5] = [
        |bench, qp| _ = bench.agent.bus_mut().failed.insert(qp, QpState::RetriesExceeded),
        |bench, _| bench.agent.load(&setup(&[Listener { domain: Some(8), ..listener() }])).unwrap(),
        |bench, qp| {
            let queue_pairs = vec![QueuePair::new(qp, PEER.into(), PEER_MAC, 9)];
            bench.agent.load(&Setup { queue_pairs, ..setup(&[listener()]) }).unwrap();
            bench.pass(STEP / 2);
            assert_eq!((bench.queue_pairs(), bench.latest_opening().path.peer_qp.get()), (1, 9));
            bench.agent.load(&setup(&[])).unwrap();
        },
        |bench, _| bench.service.stop(&mut bench.agent, bench.now),
        |bench, _| {
            bench.service.node_was_reset(bench.now);
            bench.agent.restart([2, 0, 0, 0, 0, 1], [192, 0, 2, 1].into()).unwrap();
        },
    ];
    for end in ends {
        let mut bench = Bench::listening(&[listener()]);
        let reply = bench.connect_peer(&request(5, PORT));
        bench.agent.load(&setup(&[listener(), Listener { port: 9, ..listener() }])).unwrap();
        assert_eq!((kinds(bench.step()), bench.queue_pairs()), (vec![REP], 1));
        end(&mut bench, number(&reply[12..15]));
        assert_eq!((bench.step()[0].0, bench.queue_pairs()), (DREQ, 0));
    }
}

#[test]
fn a_queue_pair_that_is_slow_to_drain_is_freed_later() {
    let mut bench = Bench::listening(&[listener()]);
    let reply = bench.connect_peer(&request(5, PORT));
    bench.agent.bus_mut().holds_work = true;
    bench.tell(DREQ, &ids(&reply));
    bench.step();
    assert_eq!(bench.agent.vacancy().queue_pairs, 1023);
    bench.agent.bus_mut().holds_work = false;
    bench.step();
    assert_eq!(bench.queue_pairs(), 0);
}

#[test]
fn no_order_of_lost_repeated_and_damaged_messages_leaks_a_queue_pair() {
    let (mut random, mut most) = (ChaCha20Rng::seed_from_u64(0), 0);
    let mut pick = |count: usize| random.next_u32() as usize % count;
    let mut bench = Bench::with_perftest("0.0.0.0/0", &[]);
    bench.agent.load(&setup(&[listener()])).unwrap();
    // All that a peer has had reason to send may arrive at any later time, or never.
    let mut sendable = Vec::new();
    for id in 2..1500 {
        sendable.push(mad(PEER, REQ, &request(id, [PORT, PORT, 18515][pick(3)])));
        let mut frame = sendable[sendable.len() - 1 - pick(sendable.len().min(30))].clone();
        match pick(10) {
            0 => frame.truncate(1 + pick(frame.len())),
            1 => frame[pick(140)] ^= 1 << pick(8),
            2 => bench.pass(STEP),
            _ => {}
        }
        for reply in bench.mail(frame).iter().filter(|frame| frame[79] == REP) {
            sendable.extend([RTU, MRA, REJ, DREQ].map(|kind| mad(PEER, kind, &ids(&reply[86..]))));
        }
        most = most.max(bench.agent.vacancy().queue_pairs.abs_diff(1024));
    }
    (0..16).for_each(|_| bench.pass(STEP));
    assert!((4..=16).contains(&most) && bench.queue_pairs() == 0, "{most}");
    assert!(bench.service.metrics(&mut bench.agent).contains("dpu_agent_cm_connections 0"));
}
