//! An agent that is killed, at any moment, and its successor.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, mem, thread};

use dpu_abi::registers::{LEDGER, NETWORK};
use dpu_aes_host::abi::Mode;
use dpu_aes_host::client::load_key;
use dpu_agent::service::{Linux, Options, Server, Service, Store};
use dpu_agent::{Agent, Setup, Succession};
use dpu_client_core::connection::Session;
use dpu_driver::{Driver, HostHalf, HostHalves};
use dpu_protocol::handshake::Application;
use dpu_protocol::session::Credentials;
use dpu_protocol::session::message::{Answer, Call, Ticket, VERSION};
use dpu_protocol::{Control, Reason};
use tempfile::TempDir;

use super::bench::{Bench, Caller, FakeHost, HELLO, Verdict};
use super::peers::*;
use super::rig::PATIENCE;
use super::{ALL_FREE, application, big_tenant, held};
use crate::mock_node::{MockNode, host_halves};

const LEASE: Duration = Duration::from_secs(30);

fn succeed(node: MockNode, halves: HostHalves, folder: &TempDir) -> Agent<MockNode> {
    let succession = Succession { ledger: folder.path().join("ledger"), is_fresh: false };
    Agent::succeed(node, Setup::DEFAULT_MAC, Setup::DEFAULT_IP, halves, &succession).unwrap()
}

fn join(rank: usize) -> Control {
    Control::new("reduce", "join_group").with("name", "team").with("rank", rank).with("size", 2)
}

struct Dynasty {
    bench: Bench,
    halves: HostHalves,
    folder: TempDir,
}

impl Dynasty {
    fn new(halves: HostHalves) -> Self {
        let mut dynasty = Self { bench: Bench::new(), halves, folder: TempDir::new().unwrap() };
        *dynasty.bench.agent.bus_mut() = MockNode::new(1024, 4096).with_reducer();
        dynasty.replace_agent();
        dynasty
    }

    /// Gives the successor's log.
    fn replace_agent(&mut self) -> String {
        let Bench { agent, service, identity, tenants, now, .. } = &mut self.bench;
        *agent = succeed(mem::take(agent.bus_mut()), self.halves.clone(), &self.folder);
        *service = Service::new(identity, Options::default(), FakeHost([].into()));
        service.adopt(tenants.clone(), agent, *now);
        service.take_log().join("\n")
    }

    /// A session that has a connection and a key.
    fn connect(&mut self, tenant: &Credentials, rc_qpn: u32) -> (Caller, Ticket) {
        let mut caller = self.bench.dial(tenant);
        let [Answer::Welcome(welcome)] = &self.bench.say(&mut caller, HELLO)[..] else { panic!() };
        let stripes = Some(std::array::from_fn(|place| rc_qpn + 1 + place as u32));
        let apply = Call::Apply(Application { stripes, ..application(rc_qpn, 4) });
        assert_eq!(self.bench.call(&mut caller, &apply), Verdict::Yes);
        let key = load_key(Mode::Ctr, &[0xab; 16]);
        assert_eq!(self.bench.control(&mut caller, &key), Verdict::Yes);
        (caller, welcome.ticket.unwrap_or(Ticket([0; 16])))
    }

    fn resume(&mut self, tenant: &Credentials, ticket: Ticket) -> (Caller, Verdict) {
        let mut caller = self.bench.dial(tenant);
        let hello = Call::Hello { version: VERSION, library: None, resume: Some(ticket) };
        let verdict = self.bench.call(&mut caller, &hello);
        (caller, verdict)
    }

    /// Lets every lease run out, after which the node must hold nothing.
    fn assert_nothing_stays(&mut self) {
        [LEASE, LEASE].into_iter().for_each(|span| self.bench.pass(span));
        let node = self.bench.agent.bus();
        assert_eq!((held(node), node.seats.len()), ([0; 3], 0));
        assert_eq!(self.bench.agent.vacancy(), ALL_FREE);
    }
}

#[test]
fn a_kill_at_any_moment_harms_no_bystander_and_leaks_nothing() {
    for moment in 0.. {
        let mut dynasty = Dynasty::new(host_halves());
        let alice = dynasty.bench.add(big_tenant("alice"));
        let (_, ticket) = dynasty.connect(&alice, 0x100);
        dynasty.bench.agent.bus_mut().fuse = Some(moment);
        let life = catch_unwind(AssertUnwindSafe(|| {
            let (mut caller, _) = dynasty.connect(&alice, 0x200);
            assert_eq!(dynasty.bench.control(&mut caller, &join(0)), Verdict::Yes);
            assert_eq!(dynasty.bench.call(&mut caller, &Call::Release), Verdict::Yes);
            dynasty.bench.pass(LEASE / 2);
        }));
        let Err(cause) = life else { return assert!(moment > 80, "{moment}") };
        assert_eq!(cause.downcast_ref(), Some(&"killed"));

        assert!(dynasty.replace_agent().contains("adopted the node"), "{moment}");
        let (mut bystander, verdict) = dynasty.resume(&alice, ticket);
        assert_eq!(verdict, Verdict::Yes);
        let other_mode = dynasty.bench.control(&mut bystander, &load_key(Mode::Gcm, &[1; 16]));
        assert_eq!(other_mode, Verdict::Refused(Reason::Invalid));
        // The other is either whole or gone.
        let connections = dynasty.bench.metric("connections{tenant=\"alice\"}") as usize;
        assert_eq!(held(dynasty.bench.agent.bus())[..2], [connections, 9 * connections]);
        dynasty.assert_nothing_stays();
    }
}

#[test]
fn only_its_own_tenant_and_ticket_resume_a_connection_and_no_secret_is_on_disk() {
    let mut dynasty = Dynasty::new(host_halves());
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|it| dynasty.bench.add(big_tenant(it)));
    let tickets = [(&alice, 0x100), (&bob, 0x200), (&carol, 0x300)];
    let [ticket, revoked, late] = tickets.map(|(tenant, qp)| dynasty.connect(tenant, qp).1);
    let text = fs::read_to_string(dynasty.folder.path().join("ledger")).unwrap();
    let mut secrets = vec!["abab".repeat(4), format!("{:032x}", u128::from_be_bytes(ticket.0))];
    for given in &dynasty.bench.agent.bus().given {
        if let crate::mock_node::Given::Whitelist(it) = given {
            secrets.extend([format!("{:x}", it.entry.token), it.entry.token.to_string()]);
        }
    }
    assert!(secrets.len() == 8 && secrets.iter().all(|it| !text.contains(it)));

    dynasty.bench.tenants[1].revoked = true;
    assert!(dynasty.replace_agent().contains("kept: 2, ended: 1"));
    assert_eq!(held(dynasty.bench.agent.bus()), [2, 18, 2]);
    assert_eq!(dynasty.resume(&bob, revoked).1, Verdict::Ended(Reason::Revoked));
    assert_eq!(dynasty.resume(&carol, ticket).1, Verdict::Ended(Reason::Expired));
    assert_eq!(dynasty.resume(&alice, late).1, Verdict::Ended(Reason::Expired));
    dynasty.bench.pass(LEASE / 2);
    assert_eq!(dynasty.resume(&alice, ticket).1, Verdict::Yes);
    assert_eq!(dynasty.bench.metric("absent_clients"), 1);
    dynasty.bench.pass(LEASE / 2);
    assert_eq!(dynasty.resume(&carol, late).1, Verdict::Ended(Reason::Expired));
    dynasty.replace_agent();
    assert_eq!(dynasty.resume(&alice, ticket).1, Verdict::Yes);
    dynasty.assert_nothing_stays();
}

#[test]
fn a_ledger_that_the_node_does_not_vouch_for_is_not_believed() {
    type Mishap = fn(&mut MockNode, &mut Vec<u8>, Vec<u8>);
    let mishaps: [(Mishap, &str); 6] = [
        (|node, _, _| *node = MockNode::new(1024, 4096).with_reducer(), ""),
        (|node, _, _| _ = node.words.insert(LEDGER.offset + 4, 1), "another agent has had"),
        (|node, _, _| _ = node.words.insert(NETWORK.offset, 1), "other addresses"),
        (|_, file, backup| *file = backup, "older than the node's state"),
        (|_, file, _| file.truncate(file.len() - 2), "is damaged"),
        (|_, file, _| file.clear(), "is no ledger"),
    ];
    for (mishap, cause) in mishaps {
        let mut dynasty = Dynasty::new(host_halves());
        let (alice, path) =
            (dynasty.bench.add(big_tenant("alice")), dynasty.folder.path().join("ledger"));
        let (_, ticket) = dynasty.connect(&alice, 0x100);
        let backup = fs::read(&path).unwrap();
        dynasty.connect(&alice, 0x200);
        let mut file = fs::read(&path).unwrap();
        mishap(dynasty.bench.agent.bus_mut(), &mut file, backup);
        fs::write(path, file).unwrap();

        let log = dynasty.replace_agent();
        assert!(log.contains(cause) && !log.contains("adopted"), "{log}");
        assert_eq!(held(dynasty.bench.agent.bus()), [0; 3]);
        assert_eq!(dynasty.resume(&alice, ticket).1, Verdict::Ended(Reason::Expired));
    }
}

#[test]
fn a_ledger_stays_small_and_an_agent_serves_on_without_one() {
    let mut dynasty = Dynasty::new(host_halves());
    let (alice, path) =
        (dynasty.bench.add(big_tenant("alice")), dynasty.folder.path().join("ledger"));
    let (mut caller, ticket) = dynasty.connect(&alice, 0x100);
    let mut sizes = (0..5000).map(|_| {
        dynasty.bench.control(&mut caller, &load_key(Mode::Ctr, &[1; 16]));
        fs::metadata(&path).unwrap().len()
    });
    assert!(sizes.any(|size| size > 1 << 19) && sizes.any(|size| size < 1 << 13));
    dynasty.replace_agent();
    assert_eq!(dynasty.resume(&alice, ticket).1, Verdict::Yes);

    fs::remove_dir_all(dynasty.folder.path()).unwrap();
    assert!(dynasty.replace_agent().contains("so no agent could take over"));
    let (_, ticket) = dynasty.connect(&alice, 0x100);
    fs::create_dir(dynasty.folder.path()).unwrap();
    dynasty.connect(&alice, 0x200);
    assert!(dynasty.replace_agent().contains("kept: 2"));
    assert_eq!(dynasty.resume(&alice, ticket).1, Verdict::Yes);
}

#[test]
fn a_driver_that_saves_nothing_is_started_afresh() {
    struct Forgetful;
    impl Driver for Forgetful {}
    let mut halves = host_halves();
    halves.add("upper", HostHalf::new(|| Forgetful)).unwrap();
    let mut dynasty = Dynasty::new(halves);
    let alice = dynasty.bench.add(big_tenant("alice"));
    assert_eq!(dynasty.connect(&alice, 0x100).1, Ticket([0; 16]));
    assert!(dynasty.replace_agent().contains("the driver of `upper` saves no state"));
    assert_eq!(held(dynasty.bench.agent.bus()), [0; 3]);
}

#[test]
fn a_peer_of_the_connection_manager_keeps_its_queue_pair() {
    let mut dynasty = Dynasty::new(host_halves());
    dynasty.bench.agent.load(&setup(&[listener()])).unwrap();
    let reply = dynasty.bench.connect_peer(&request(5, PORT));
    dynasty.replace_agent();
    let bench = &mut dynasty.bench;
    bench.agent.load(&setup(&[listener()])).unwrap();
    assert_eq!((bench.step(), bench.queue_pairs()), (vec![(REP, reply.clone())], 1));
    assert_eq!((bench.tell(DREQ, &ids(&reply))[0].0, bench.queue_pairs()), (DREP, 0));
}

/// A second `join` would be refused, and one that was left out would leave no seat.
#[test]
fn a_control_call_that_meets_a_kill_takes_effect_once() {
    let folder = TempDir::new().unwrap();
    let store = Store::open(&folder.path().join("state"), host_halves().quotas()).unwrap();
    store.create(big_tenant("alice"), &folder.path().join("alice")).unwrap();
    let alice = Credentials::load(folder.path().join("alice")).unwrap();
    // The port must be free again after each kill, so this test has an address of its own.
    let id = std::process::id();
    let address = format!("127.2.{}.{}:4792", id >> 8 & 0xff, id & 0xff);
    let start = |node| {
        let mut server = Server::new(store.clone(), Options::default(), Linux::default()).unwrap();
        server.listen(address.parse().unwrap()).unwrap();
        let mut agent = succeed(node, host_halves(), &folder);
        server.adopt(&mut agent);
        (server, agent)
    };
    for moment in 0..6 {
        let (server, agent) = start(MockNode::new(1024, 4096).with_reducer());
        let [is_connected, is_lit] = [false; 2].map(AtomicBool::new);
        let (_session, kills, agent) = thread::scope(|scope| {
            let (mut server, mut agent) = (server, agent);
            let client = scope.spawn(|| {
                let mut session = Session::open_as(&address, &alice, None, PATIENCE).unwrap();
                session.apply(&application(0x21, 1)).unwrap();
                is_connected.store(true, Ordering::SeqCst);
                while !is_lit.load(Ordering::SeqCst) {
                    thread::sleep(Duration::from_millis(1));
                }
                session.control(&join(1)).unwrap();
                session
            });
            let mut kills = 0;
            while !client.is_finished() {
                if is_connected.swap(false, Ordering::SeqCst) {
                    agent.bus_mut().fuse = Some(moment);
                    is_lit.store(true, Ordering::SeqCst);
                }
                let turn = || server.turn(&mut agent, Duration::from_millis(1));
                if catch_unwind(AssertUnwindSafe(turn)).is_err() {
                    drop(server);
                    (server, agent) = start(mem::take(agent.bus_mut()));
                    kills += 1;
                }
            }
            (client.join().unwrap(), kills, agent)
        });
        assert_eq!((kills, Vec::from_iter(agent.bus().seats.values())), (1, vec![&(0, 1)]));
    }
}
