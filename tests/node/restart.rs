//! An agent that takes over a node from one that was killed.

use dpu_abi::registers::{NETWORK, Network};
use dpu_abi::sizes::Mtu;
use dpu_agent::{Agent, Policy, QueuePair, Region, Setup, Succession};
use dpu_client_core::handshake::Applicant;
use dpu_client_core::transport::RcPeer;
use dpu_client_core::{CallError, Status, Timing};
use dpu_driver::Registers;
use dpu_host_driver::Request;
use dpu_sim::World;
use dpu_sim::network::NODE;
use dpu_sim::rnic::{Event, Remote, RequesterConfig, RnicConfig, Work, WorkError};
use dpu_sim::time::Picos;
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

use crate::scene::{MIB, Scene};

const REGION: Remote = Remote { address: 0, rkey: 7 };

fn encrypt(length: usize) -> Request {
    Request::aes_ctr([0; 16]).input(vec![1; length]).output(vec![0; length])
}

fn count(world: &mut World, counter: &str) -> u64 {
    world.counters().unwrap()[counter]
}

#[test]
fn a_restarted_agent_leaves_no_whitelist_entry_key_queue_pair_or_region() {
    let mut scene = Scene::new();
    let [busy, idle] = [scene.connect(), scene.connect()];
    let world = &mut scene.world;
    let rnic = world.network().add_client(RnicConfig::default());
    let (host, mut plain) = (rnic.host(), [rnic.create_rc(), rnic.create_rc()]);
    let [old, new] = [0, 1].map(|index| {
        let (qpn, mtu) = (0x300 + index as u32, Mtu::MAX);
        let peer = RcPeer { ip: NODE.ip, qpn, receive_psn: 0, send_psn: 0, mtu };
        plain[index].connect(peer, RequesterConfig::default()).unwrap();
        QueuePair::new(qpn, host.ip, host.mac, plain[index].number())
    });
    let read = |world: &mut World, index: usize| {
        plain[index].post(0, Work::Read { from: REGION, length: 8 }).unwrap();
        world.run_until(|_| rnic.has_event()).unwrap();
        let Some((_, Event::Finished { result, .. })) = rnic.poll() else { panic!() };
        result.err()
    };
    world.with_agent(|agent| agent.add_region(&Region::new(REGION.rkey, 0, 64))).unwrap();
    world.with_agent(|agent| agent.open_queue_pair(&old)).unwrap();
    assert_eq!(read(world, 0), None);
    world.async_post_req(busy, encrypt(8 * MIB));
    world.run_until(|world| world.written_bytes() > 0).unwrap();

    let successor = world.network().add_client(RnicConfig::default());
    let applicant = Applicant::new(Box::new(successor.open()), 1, Mtu::MAX).unwrap();
    let grant = world.with_agent(|killed| {
        let random = ChaCha20Rng::seed_from_u64(1);
        let mut agent =
            Agent::start(killed.bus_mut(), NODE.mac, NODE.ip, dpu_builtin::host_halves(), random)?;
        agent.open_queue_pair(&new)?;
        agent.grant(applicant.application(), &Policy::default())
    });
    let grant = grant.unwrap();
    assert_eq!(grant.connection, world.grant(busy).connection);

    let mut client = applicant.accept(grant, Timing::default()).unwrap();
    client.async_post_req(encrypt(64), world.now().into());
    let ack = loop {
        world.run_for(Picos::from_nanos(1000)).unwrap();
        if let Some(ack) = client.async_ack_req(world.now().into()) {
            break ack;
        }
    };
    assert!(matches!(ack.result, Err(CallError::Status(Status::NoKey))), "{:?}", ack.result);
    assert_eq!(read(world, 0), Some(WorkError::RetriesExceeded));
    assert_eq!(read(world, 1), Some(WorkError::AccessDenied));

    let (requests, drops) = (count(world, "requests"), count(world, "whitelist_drops"));
    world.async_post_req(idle, encrypt(64));
    world.run_for(Picos::from_nanos(10_000)).unwrap();
    assert_eq!(count(world, "requests"), requests);
    assert!(count(world, "whitelist_drops") > drops);
}

#[test]
fn a_successor_with_the_same_set_up_disturbs_no_queue_pair_or_region() {
    let (mut scene, folder) = (Scene::new(), tempfile::tempdir().unwrap());
    let world = &mut scene.world;
    let rnic = world.network().add_client(RnicConfig::default());
    let (host, mut plain) = (rnic.host(), rnic.create_rc());
    let peer = RcPeer { ip: NODE.ip, qpn: 0x300, receive_psn: 0, send_psn: 0, mtu: Mtu::MAX };
    plain.connect(peer, RequesterConfig::default()).unwrap();
    let mut setup = Setup::new(NODE.mac, NODE.ip);
    setup.regions.push(Region::new(REGION.rkey, 0, 4096));
    setup.queue_pairs.push(QueuePair::new(peer.qpn, host.ip, host.mac, plain.number()));
    let succession = Succession { ledger: folder.path().join("ledger"), is_fresh: false };
    let start = |world: &mut World, setup: &Setup| {
        let started = world.with_agent(|killed| {
            let (bus, halves) = (killed.bus_mut(), dpu_builtin::host_halves());
            let mut agent = Agent::succeed(bus, NODE.mac, NODE.ip, halves, &succession)?;
            agent.load(setup).unwrap();
            Ok(agent.is_heir())
        });
        started.unwrap()
    };
    let read = |world: &mut World, meanwhile: &dyn Fn(&mut World)| {
        plain.post(0, Work::Read { from: REGION, length: 4096 }).unwrap();
        meanwhile(world);
        world.run_until(|_| rnic.has_event()).unwrap();
        let Some((_, Event::Finished { result, .. })) = rnic.poll() else { panic!() };
        result.err()
    };
    // The simulation's own agent has made nothing, and so needs no sweep.
    world.with_agent(|agent| Ok(agent.bus_mut().set(NETWORK, Network::DISABLED)?)).unwrap();
    assert!(!start(world, &setup));
    for _ in 0..3 {
        assert_eq!(read(world, &|world| assert!(start(world, &setup))), None);
    }
    // A queue pair that was opened again would take these for duplicates, or be out of sequence.
    assert_eq!([count(world, "rx_sequence_errors"), count(world, "rx_duplicates")], [0; 2]);
    setup.regions.clear();
    assert!(start(world, &setup));
    assert_eq!(read(world, &|_| ()), Some(WorkError::AccessDenied));
}
