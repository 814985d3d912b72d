use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_abi::counters::Counter;
use dpu_abi::registers::{self as map, Network, QpAction};
use dpu_abi::sizes::Mtu;
use dpu_aes_host::abi::{KeyKind, Mode};
use dpu_aes_host::client::load_key;
use dpu_agent::{Agent, AgentError, Policy};
use dpu_driver::{BusError, Control, Reason, Refusal, Value};
use dpu_protocol::handshake::{Application, Grant};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;

use crate::mock_node::{Given, LOAD_KEY, MockNode, host_halves};
use crate::mock_transport::ENDPOINT;

fn start(node: MockNode) -> Result<Agent<MockNode>, AgentError> {
    let random = ChaCha20Rng::seed_from_u64(1);
    Agent::start(node, [2, 0, 0, 0, 0, 1], Ipv4Addr::new(192, 0, 2, 1), host_halves(), random)
}

fn application(credits: usize) -> Application {
    let mtu = Mtu::from_size(1024).unwrap();
    Application {
        endpoint: ENDPOINT,
        credits,
        mtu,
        receipts_address: 0x7000,
        receipts_rkey: 9,
        stripes: None,
    }
}

fn grant(agent: &mut Agent<MockNode>, credits: usize) -> Result<Grant, AgentError> {
    agent.grant(&application(credits), &Policy::default())
}

fn invalid(message: &str) -> Result<Value, AgentError> {
    Err(Reason::Invalid.because(message).into())
}

fn other_mode(first: &str) -> Result<Value, AgentError> {
    invalid(&format!(
        "the connection has had a key for AES-{first}; the other mode needs another connection"
    ))
}

fn take_given(agent: &mut Agent<MockNode>) -> Vec<Given> {
    std::mem::take(&mut agent.bus_mut().given)
}

#[test]
fn starting_waits_for_the_node_reads_it_and_enables_it() {
    let mut node = MockNode::new(16, 64);
    node.script.insert(map::READY.offset, [0; 100].into());
    let agent = start(node).unwrap();
    assert_eq!((agent.sizes().queue_pairs, agent.sizes().slots), (16, 64));
    assert_eq!(agent.accelerators(), ["upper", "aes"]);
    assert!(agent.bus().script[&map::READY.offset].is_empty());
    let Network { ip, mac, enable, .. } = agent.bus().value(map::NETWORK.offset);
    assert_eq!((ip, mac.get(), enable), (0xc000_0201, 0x0200_0000_0001, true));
}

#[test]
fn a_wrong_or_dead_node_is_named() {
    for (offset, value, error) in [
        (map::ID.offset, u32::MAX, AgentError::NotANode(u32::MAX)),
        (map::VERSION.offset, 1, AgentError::Version(1)),
        (map::READY.offset, 0, AgentError::NotReady),
        (map::SIZES.offset, 0, BusError::BadValue(map::SIZES.offset).into()),
        (map::ACCELERATORS.offset, 32, BusError::BadValue(map::ACCELERATORS.offset).into()),
    ] {
        let mut node = MockNode::new(16, 64);
        node.words.insert(offset, value);
        assert_eq!(start(node).err(), Some(error));
    }
}

#[test]
fn a_grant_tells_the_node_and_the_client_the_same_and_whitelists_last() {
    let mut agent = start(MockNode::new(16, 64)).unwrap();
    let first = grant(&mut agent, 3).unwrap();
    take_given(&mut agent);
    let policy = Policy { accelerators: Some(vec!["aes".into()]), ..Default::default() };
    let grant = agent.grant(&application(2), &policy).unwrap();
    let [
        Given::LoadKey(_),
        Given::ResetSlot(3),
        Given::ResetSlot(4),
        Given::Connection(connection),
        Given::QueuePair(qp),
        Given::Whitelist(map::WhitelistCommand { connection: 1, entry }),
    ] = take_given(&mut agent)[..]
    else {
        panic!("other commands, or another order");
    };
    assert_eq!((grant.connection, connection.connection, connection.max_reads), (1, 1, 16));
    // The first generation of index 1 would be 0x11, the number of the UD queue pair.
    assert_eq!((qp.action, qp.path.number.get(), grant.peer.qpn), (QpAction::Open, 0x21, 0x21));
    assert_eq!(qp.send_psn.get(), grant.peer.receive_psn.into());
    assert_eq!((qp.path.peer_ip, qp.path.peer_mac.get()), (0xc000_0202, 0x0200_0000_0002));
    assert_eq!((qp.path.peer_qp.get(), entry.source_qp.get()), (0x21, 0x20));
    assert_eq!(
        (qp.policy.timeout.get(), qp.policy.mtu.bytes(), entry.mtu.bytes()),
        (63, 1024, 1024)
    );
    assert_eq!((entry.token, entry.source_ip), (grant.token.0, 0xc000_0202));
    assert_eq!((entry.first_slot, entry.credits), (3, 2));
    assert_eq!((entry.receipts_address, entry.receipts_rkey), (0x7000, 9));
    assert_eq!((entry.accelerators, &grant.accelerators[..]), (0b10, &[("aes".into(), 1)][..]));
    assert!(grant.token != first.token && grant.peer.receive_psn != first.peer.receive_psn);
    assert!(!format!("{grant:?}").contains(&grant.token.0.to_string()));
}

#[test]
fn a_refused_grant_says_why_and_takes_nothing() {
    let mut agent = start(MockNode::new(2, 8)).unwrap();
    let mut refusal = |credits, change: fn(&mut Policy)| {
        let mut policy = Policy::default();
        change(&mut policy);
        agent.grant(&application(credits), &policy).unwrap_err().to_string()
    };
    assert_eq!(refusal(0, |_| ()), "a connection has from 1 to 4096 credits, not 0");
    assert_eq!(refusal(9, |_| ()), "the node has no run of 9 free slots; the longest has 8");
    assert_eq!(refusal(1, |it| it.retry_limit = 32), "the retry limit must be at most 31");
    assert!(refusal(1, |it| it.timeout = Duration::ZERO).contains("time-out"));
    assert!(refusal(1, |it| it.timeout = Duration::from_secs(18)).contains("time-out"));
    assert!(refusal(1, |it| it.accelerators = Some(vec!["kv".into()])).ends_with("named `kv`"));
    assert!(take_given(&mut agent).is_empty());
    assert!(grant(&mut agent, 4).is_ok() && grant(&mut agent, 4).is_ok());
    assert_eq!(grant(&mut agent, 1), Err(AgentError::OutOfQueuePairs(2)));
}

#[test]
fn revoking_shuts_out_then_closes_then_erases() {
    let mut agent = start(MockNode::new(1, 2)).unwrap();
    let grant = grant(&mut agent, 2).unwrap();
    take_given(&mut agent);
    agent.revoke(0).unwrap();
    let [Given::Whitelist(whitelist), Given::QueuePair(qp), Given::LoadKey(key)] =
        take_given(&mut agent)[..]
    else {
        panic!("other commands, or another order");
    };
    assert_eq!((whitelist.entry.credits, qp.action, key.kind), (0, QpAction::Close, KeyKind::None));
    assert_eq!(qp.path.number.get(), grant.peer.qpn.into());
    assert_eq!(agent.revoke(0), Err(AgentError::UnknownConnection(0)));
    assert_eq!(
        agent.control(0, &load_key(Mode::Ctr, &[0; 16])),
        Err(AgentError::UnknownConnection(0))
    );
}

#[test]
fn a_connection_is_reused_only_once_it_has_drained() {
    let holds: [fn(&mut MockNode, bool); 3] = [
        |node, holds| node.busy_slots = holds.then_some(1).into_iter().collect(),
        |node, holds| node.holds_pages = holds,
        |node, holds| node.holds_work = holds,
    ];
    let mut agent = start(MockNode::new(1, 2)).unwrap();
    let mut former = grant(&mut agent, 2).unwrap();
    for hold in holds {
        agent.revoke(former.connection).unwrap();
        hold(agent.bus_mut(), true);
        assert_eq!(agent.reclaim(), Ok(1));
        assert_eq!(grant(&mut agent, 2), Err(AgentError::OutOfQueuePairs(1)));
        hold(agent.bus_mut(), false);
        let next = grant(&mut agent, 2).unwrap();
        assert!(next.token != former.token && next.peer.qpn != former.peer.qpn);
        former = next;
    }
}

#[test]
fn a_grant_that_fails_half_way_is_taken_back() {
    let mut agent = start(MockNode::new(1, 2)).unwrap();
    agent.bus_mut().holds_work = true;
    assert_eq!(grant(&mut agent, 2), Err(AgentError::StillBusy(0)));
    let admits = |it: &Given| matches!(it, Given::Whitelist(it) if it.entry.credits > 0);
    assert!(!take_given(&mut agent).iter().any(admits));
    agent.bus_mut().holds_work = false;
    assert!(grant(&mut agent, 2).is_ok());
}

#[test]
fn keys_and_tokens_do_not_stay_in_the_staging_words() {
    let mut agent = start(MockNode::new(4, 4)).unwrap();
    let [_, grant] = [1, 1].map(|credits| grant(&mut agent, credits).unwrap());
    assert_eq!(agent.bus().value::<[u8; 16]>(map::WHITELIST.offset + 4), [0; 16]);
    for (key, kind) in [(&[0xaa; 32][..], KeyKind::Ctr256), (&[0xbb; 16], KeyKind::Ctr128)] {
        take_given(&mut agent);
        agent.control(grant.connection, &load_key(Mode::Ctr, key)).unwrap();
        let [Given::LoadKey(load)] = take_given(&mut agent)[..] else { panic!("not one load") };
        assert_eq!((load.connection, load.kind), (1, kind));
        assert_eq!(load.key, [key, &[0; 32]].concat()[..32]);
        assert_eq!(agent.bus().value::<[u8; 36]>(LOAD_KEY + 4), [0; 36]);
    }
    assert_eq!(
        agent.control(1, &load_key(Mode::Ctr, &[0; 24])),
        invalid("an AES key has 16 or 32 bytes, not 24")
    );
}

#[test]
fn a_connection_keeps_the_mode_of_its_first_key() {
    let mut agent = start(MockNode::new(1, 1)).unwrap();
    grant(&mut agent, 1).unwrap();
    for (key, kind) in [(&[1; 16][..], KeyKind::Gcm128), (&[2; 32], KeyKind::Gcm256)] {
        take_given(&mut agent);
        agent.control(0, &load_key(Mode::Gcm, key)).unwrap();
        assert!(matches!(take_given(&mut agent)[..], [Given::LoadKey(load)] if load.kind == kind));
        agent.control(0, &Control::new("aes", "erase_key")).unwrap();
        take_given(&mut agent);
        assert_eq!(agent.control(0, &load_key(Mode::Ctr, key)), other_mode("GCM"));
        assert!(take_given(&mut agent).is_empty());
    }
    agent.revoke(0).unwrap();
    grant(&mut agent, 1).unwrap();
    agent.control(0, &load_key(Mode::Ctr, &[3; 16])).unwrap();
    let refusal = agent.control(0, &load_key(Mode::Gcm, &[3; 16]));
    assert_eq!(refusal, other_mode("CTR"));
}

#[test]
fn a_command_that_never_ends_is_an_error_and_gets_no_successor() {
    let mut agent = start(MockNode::new(1, 1)).unwrap();
    grant(&mut agent, 1).unwrap();
    take_given(&mut agent);
    agent.bus_mut().stuck = Some(LOAD_KEY);
    for _ in 0..2 {
        assert_eq!(
            agent.control(0, &load_key(Mode::Ctr, &[1; 16])),
            Err(Refusal::from(BusError::CommandStuck(LOAD_KEY)).into())
        );
    }
    assert_eq!(take_given(&mut agent).len(), 1);
}

#[test]
fn a_counter_is_read_whole_while_it_carries() {
    let mut agent = start(MockNode::new(1, 1)).unwrap();
    let register = Counter::RxIcrcErrors.register();
    agent.bus_mut().show(register, (1 << 32) + 2);
    agent.bus_mut().script.insert(register.offset + 4, [0].into());
    let counters = agent.counters().unwrap();
    assert_eq!((counters["rx_icrc_errors"], counters["rx_frames"]), ((1 << 32) + 2, 0));
}
