//! The agent as perftest's server, with a client that each test scripts.

use std::time::Duration;

use dpu_abi::sizes::Mtu;
use dpu_agent::service::{Hop, Origin, SessionId};
use dpu_agent::{AgentError, Entry, Listener, QueuePair, Region, Setup};

use super::bench::{Bench, Stream};
use super::peers::*;

const GREETING: [&[u8]; 4] =
    [b"6.23\0\0\0\0\0\0\0\0\0\0\0\0", &[0, 0, 16, 0], &[0, 0, 0, 64], b"3\0"];

fn record(qp: u32, gid: &str) -> Vec<u8> {
    let gid = format!("{}ff:ff:{gid}", "00:".repeat(10));
    format!("0000:0080:{qp:06x}:abcdef:00000207:00007f0000001000:{gid}:00000000:\0").into_bytes()
}

struct Client {
    id: SessionId,
    stream: Stream,
}

impl Client {
    fn connect(bench: &mut Bench, ip: [u8; 4], mac: Option<[u8; 6]>) -> Self {
        let origin = Origin { ip: ip.into(), mac };
        let id = bench.service.accept_perftest(origin, &mut bench.agent, bench.now);
        Self { id, stream: Stream::default() }
    }

    fn greeted(bench: &mut Bench, ip: [u8; 4], mac: Option<[u8; 6]>) -> Self {
        let mut client = Self::connect(bench, ip, mac);
        let answers = GREETING.map(|message| client.say(bench, message).unwrap());
        assert!(answers[0].starts_with(b"6.06\0") && answers[1..] == GREETING[1..]);
        client
    }

    /// Sends a byte at a time. Gives the answer, or else the last line of the log.
    fn say(&mut self, bench: &mut Bench, message: &[u8]) -> Result<Vec<u8>, String> {
        for byte in message.iter().map(Some).chain([None]) {
            self.stream.to_agent.extend(byte);
            if !bench.service.exchange(self.id, &mut self.stream, &mut bench.agent, bench.now) {
                return Err(bench.service.take_log().pop().unwrap_or_default());
            }
        }
        Ok(self.stream.to_client.drain(..).collect())
    }
}

#[test]
fn a_run_over_tcp_gets_one_queue_pair_for_each_of_its_own_until_it_leaves() {
    let mut bench = Bench::with_perftest("0.0.0.0/0", &[]);
    let mut client = Client::greeted(&mut bench, PEER, Some(PEER_MAC));
    let answers = [5, 6, 5].map(|qp| client.say(&mut bench, &record(qp, "c0:00:02:02")).unwrap());
    let opened = bench.latest_opening();
    assert_eq!((opened.recv_psn.get(), opened.policy.mtu), (0xab_cdef, Mtu::B1024));
    let (qp, gid) = (opened.path.number.get(), "00:".repeat(10) + "ff:ff:c0:00:02:01");
    let expected = format!("0000:0010:{qp:06x}:000000:50455246:0000000100000000:{gid}:00000000:\0");
    assert_eq!((&answers[1], &answers[2]), (&expected.into_bytes(), &answers[0]));

    // A test may last for longer than any lease.
    bench.pass(Duration::from_secs(3600));
    assert_eq!(client.say(&mut bench, &1e4_f64.to_be_bytes()), Ok(vec![0; 8]));
    assert_eq!((client.say(&mut bench, b"done\0"), bench.queue_pairs()), (Ok(vec![]), 2));
    client.stream.is_closed = true;
    assert!(client.say(&mut bench, b"").is_err() && bench.queue_pairs() == 0);
}

#[test]
fn the_node_sends_only_where_a_run_comes_from_or_the_operator_allows() {
    let (own, other, found) = ("c0:00:02:02", "c0:00:02:09", Hop::Found([2; 6]));
    for (networks, hops, gid, cause) in [
        ("0.0.0.0/0", vec![found.clone()], other, "--perftest=NETWORKS would have to name"),
        ("192.0.2.0/29", vec![found.clone()], other, "would have to name"),
        ("0.0.0.0/0", vec![found.clone()], "e0:00:00:01", "no peer's IPv4 address"),
        ("0.0.0.0/0", vec![], own, "no --next-hop for it; with -R none is needed"),
    ] {
        let mut bench = Bench::with_perftest(networks, &hops);
        let mut client = Client::greeted(&mut bench, PEER, None);
        let line = client.say(&mut bench, &record(5, gid)).unwrap_err();
        assert!(line.contains(cause) && bench.queue_pairs() == 0, "{line}");
    }
    let asking = Hop::Asking(PEER.into());
    let mut bench = Bench::with_perftest("192.0.2.0/28", &[asking.clone(), asking, found]);
    let mut client = Client::greeted(&mut bench, PEER, None);
    assert_eq!(client.say(&mut bench, &record(5, other)), Ok(vec![]));
    bench.pass(STEP);
    assert!(bench.service.has_output(client.id));
    assert_eq!(client.say(&mut bench, b"").unwrap().len(), 108);
    assert_eq!(bench.latest_opening().path.peer_mac.get(), 0x0202_0202_0202);

    let mut stranger = Client::connect(&mut bench, [192, 0, 2, 16], None);
    assert!(stranger.say(&mut bench, b"6").unwrap_err().contains("does not admit it"));
}

#[test]
fn clients_are_limited_and_those_that_are_not_perftest_are_dropped() {
    let mut bench = Bench::with_perftest("0.0.0.0/0", &[]);
    let mut browser = Client::connect(&mut bench, PEER, None);
    let line = browser.say(&mut bench, b"GET / HTTP/1.1\r\n\r\n").unwrap_err();
    assert!(line.contains("does not speak as perftest"), "{line}");

    let mut greedy = Client::greeted(&mut bench, PEER, Some(PEER_MAC));
    let refused = (2..).find(|&qp| greedy.say(&mut bench, &record(qp, "c0:00:02:02")).is_err());
    assert_eq!((refused, bench.queue_pairs()), (Some(2 + 1024 / 4), 0));

    let silent = [(); 17].map(|()| Client::connect(&mut bench, PEER, None).id);
    assert_eq!(silent.iter().position(|&id| bench.service.is_over(id)), Some(16));
    bench.pass(16 * STEP);
    assert!(silent.iter().all(|&id| bench.service.is_over(id)));
}

#[test]
fn a_run_through_sends_survives_their_loss_and_connects_its_own_queue_pairs() {
    let mut bench = Bench::with_perftest("0.0.0.0/0", &[]);
    let control = bench.connect_peer(&request(5, 18515));
    let (qp, first_psn) = (number(&control[12..15]), number(&control[20..23]));
    let send = |index, message: &[u8]| roce(PEER, 0x04, qp, first_psn + index, message);
    let heads =
        |frames: &[Vec<u8>]| Vec::from_iter(frames.iter().map(|it| (it[42], number(&it[51..54]))));
    for (index, message) in (0..).zip(GREETING.into_iter().chain([&[0; 56][..]])) {
        assert!(bench.mail(send(index + 1, message)).is_empty(), "it is early");
        let (ack, answer) = ((0x11, first_psn + index), (0x04, PEER_PSN + index));
        assert_eq!(heads(&bench.mail(send(index, message))), [ack, answer]);
        assert_eq!(heads(&bench.mail(send(index, message))), [ack]);
        for resent in [vec![answer], vec![]] {
            bench.tell(RTU, &ids(&control));
            bench.pass(STEP);
            assert_eq!(heads(&std::mem::take(&mut bench.agent.bus_mut().sent)), resent);
            bench.mail(roce(PEER, 0x11, qp, answer.1, &[0x1f, 0, 0, 0]));
        }
    }
    assert_eq!(bench.queue_pairs(), 0);
    let data = bench.connect_peer(&request(6, 18515));
    assert_eq!((bench.queue_pairs(), bench.latest_opening().responder.domain), (1, 0xfffe));

    // Later versions have a longer record.
    let mut record = [0; 64];
    (record[7], record[11]) = (128, 6);
    let answer = bench.mail(send(5, &record)).remove(1);
    let words = Vec::from_iter(answer[54..118].chunks(4).map(number));
    assert_eq!(words[1..8], [16, number(&data[12..15]), 0, 0x5045_5246, 0, 1, 0]);
    assert_eq!(words[12..14], [0xffff, 0xc000_0201]);
    assert!(number(&bench.connect_peer(&request(7, 18515))[12..15]) >= 0xff_ff00, "a new run");
}

#[test]
fn nothing_else_is_in_the_scratch_regions_domain_and_nobodys_data_is_in_its_place() {
    let region = Region { domain: 0xfffe, ..Region::new(1, 0, 64) };
    let fixed = QueuePair::new(0xff_ff00, PEER.into(), PEER_MAC, 9);
    let in_domain = QueuePair { number: 9, domain: 0xfffe, ..fixed.clone() };
    for (clash, entry) in [
        (Setup { regions: vec![region], ..setup(&[]) }, Entry::Region(0)),
        (Setup { queue_pairs: vec![fixed], ..setup(&[]) }, Entry::QueuePair(0)),
        (Setup { queue_pairs: vec![in_domain], ..setup(&[]) }, Entry::QueuePair(0)),
        (setup(&[Listener { domain: Some(0xfffe), ..listener() }]), Entry::Listener(0)),
        (setup(&[Listener { port: 18515, ..listener() }]), Entry::Listener(0)),
    ] {
        let Bench { service, mut agent, .. } = Bench::with_perftest("0.0.0.0/0", &[]);
        agent.load(&clash).unwrap();
        let cause = service.prepare_perftest(&mut agent).unwrap_err();
        assert!(matches!(cause, AgentError::KeptForPerftest(_)));
        agent.load(&setup(&[])).unwrap();
        assert_eq!(service.prepare_perftest(&mut agent), Ok(Some(512 << 10)));
        assert_eq!(agent.load(&clash), Err(entry.blame(cause)));
    }

    let Bench { service, mut agent, .. } = Bench::with_perftest("0.0.0.0/0", &[]);
    agent.load(&Setup { regions: vec![Region::new(1, 0, 900 << 10)], ..setup(&[]) }).unwrap();
    agent.load(&setup(&[])).unwrap();
    assert_eq!(service.prepare_perftest(&mut agent), Ok(Some(64 << 10)));
    let mut successor = super::start(std::mem::take(agent.bus_mut()), 2);
    assert_eq!(service.prepare_perftest(&mut successor), Err(AgentError::InheritedSram));
}
