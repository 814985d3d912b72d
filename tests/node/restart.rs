//! An agent that takes over a node from one that was killed.

use dpu_abi::sizes::Mtu;
use dpu_agent::{Agent, Policy, QueuePair, Region};
use dpu_client_core::handshake::Applicant;
use dpu_client_core::transport::RcPeer;
use dpu_client_core::{CallError, Status, Timing};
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
