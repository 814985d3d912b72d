//! Tenants' rights, quotas and leases.

use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_abi::registers as map;
use dpu_abi::sizes::Mtu;
use dpu_aes_host::abi::Mode;
use dpu_agent::service::{Options, Tenant};
use dpu_agent::{Agent, AgentError, Policy, QueuePair};
use dpu_protocol::Reason;
use dpu_protocol::handshake::Application;
use dpu_protocol::session::message::{Answer, Call, encode};
use hdl_gen::U;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;

use super::bench::Verdict::{Ended, Refused, Silence, Yes};
use super::bench::{Bench, Caller, HELLO, OWN_IP, Verdict, verdict};
use super::{ALL_FREE, application, held, new_agent, start};
use crate::mock_node::{Given, host_halves};

const KEY: &str = "00112233445566778899aabbccddeeff";
const SECOND: Duration = Duration::from_secs(1);

fn apply(bench: &mut Bench, caller: &mut Caller, rc_qpn: u32, credits: usize) -> Verdict {
    bench.call(caller, &Call::Apply(application(rc_qpn, credits)))
}

fn load_key(bench: &mut Bench, caller: &mut Caller, key: &str) -> Verdict {
    let call = format!("{{\"type\":\"load_key\",\"usage\":\"aes_ctr\",\"key\":\"{key}\"}}\n");
    verdict(bench.say(caller, call))
}

/// A new tenant's session, with a connection and a key.
fn connect(bench: &mut Bench, name: &str, rc_qpn: u32) -> Caller {
    let credentials = bench.add(Tenant::new(name));
    let mut caller = bench.join(&credentials);
    assert_eq!(apply(bench, &mut caller, rc_qpn, 4), Yes);
    assert_eq!(load_key(bench, &mut caller, KEY), Yes);
    caller
}

#[test]
fn the_manuals_calls_get_the_manuals_answers() {
    let manual = std::fs::read_to_string("../docs/raap.md").unwrap();
    let lines = |arrow| manual.lines().filter_map(move |line| line.strip_prefix(arrow));
    let mut bench = Bench::new();
    let credentials = bench.add(Tenant::new("alice"));
    let mut caller = bench.dial(&credentials);
    assert!(lines("→ ").count() >= 6);
    for (call, documented) in lines("→ ").zip(lines("← ")) {
        let [answer] = &bench.say(&mut caller, format!("{call}\n"))[..] else { panic!("{call}") };
        assert_eq!(String::from_utf8_lossy(&encode(answer)).trim_end(), documented);
    }
}

#[test]
fn a_key_for_the_other_mode_is_refused() {
    let mut bench = Bench::new();
    let gcm = format!("{{\"type\":\"load_key\",\"usage\":\"aes_gcm\",\"key\":\"{KEY}\"}}\n");
    let mut first = connect(&mut bench, "alice", 0x21);
    assert_eq!(verdict(bench.say(&mut first, &gcm)), Refused(Reason::Invalid));

    let credentials = bench.add(Tenant::new("bob"));
    let mut second = bench.join(&credentials);
    assert_eq!(apply(&mut bench, &mut second, 0x22, 1), Yes);
    assert_eq!(verdict(bench.say(&mut second, &gcm)), Yes);
    assert_eq!(load_key(&mut bench, &mut second, KEY), Refused(Reason::Invalid));
}

#[test]
fn a_tenant_gets_only_its_accelerators() {
    let mut bench = Bench::new();
    let mut tenant = Tenant::new("alice");
    tenant.accelerators = Some(vec!["upper".into(), "absent".into()]);
    let credentials = bench.add(tenant);
    let mut caller = bench.join(&credentials);
    let answers = bench.say(&mut caller, encode(&Call::Apply(application(0x21, 1))));
    let [Answer::Grant(grant)] = &answers[..] else { panic!("{answers:?}") };
    assert_eq!(grant.accelerators, [("upper".into(), 0)]);
    let Some(Given::Whitelist(it)) = bench.agent.bus().given.last() else { panic!() };
    assert_eq!((it.entry.accelerators, it.entry.token), (0b01, grant.token.0));
    assert_eq!(it.entry.receipts_address, 1 << 63 | 1);
    assert_eq!(load_key(&mut bench, &mut caller, KEY), Refused(Reason::Forbidden));
}

#[test]
fn quotas_bind_a_tenant_over_all_its_sessions() {
    let mut bench = Bench::new();
    let mut tenant = Tenant::new("alice");
    (tenant.max_connections, tenant.max_slots) = (2, 10);
    let alice = bench.add(tenant);
    let (mut first, mut second) = (bench.join(&alice), bench.join(&alice));
    let mut third = bench.dial(&alice);
    assert_eq!(verdict(bench.say(&mut third, HELLO)), Ended(Reason::Quota));
    assert_eq!(apply(&mut bench, &mut first, 0x21, 6), Yes);
    assert_eq!(apply(&mut bench, &mut first, 0x22, 1), Refused(Reason::Invalid));
    assert_eq!(apply(&mut bench, &mut second, 0x22, 5), Refused(Reason::Quota));
    assert_eq!(apply(&mut bench, &mut second, 0x22, 4), Yes);
    connect(&mut bench, "bob", 0x30);
    assert_eq!(bench.metric("slots{tenant=\"alice\"}"), 10);
    assert_eq!(bench.call(&mut first, &Call::Release), Yes);
    assert_eq!(apply(&mut bench, &mut first, 0x21, 6), Yes);
    assert_eq!(bench.metric("refusals_total{reason=\"quota\"}"), 2);
}

#[test]
fn a_burst_of_applications_is_answered_in_turns_and_in_order() {
    let mut bench = Bench::new();
    let credentials = bench.add(Tenant::new("alice"));
    let mut caller = bench.join(&credentials);
    let round =
        [Call::Apply(application(0x21, 1024)), Call::Release].map(|it| encode(&it).to_vec());
    let mut answers = bench.say(&mut caller, round.concat().repeat(9));
    assert!(bench.service.grants() <= 2, "{}", bench.service.grants());
    for _ in 0..8 {
        let before = bench.service.grants();
        bench.pass(Duration::ZERO);
        assert!(bench.service.grants() - before <= 2);
    }
    answers.extend(bench.say(&mut caller, ""));
    assert_eq!(answers.len(), 18);
    assert!(answers.chunks(2).all(|it| matches!(it, [Answer::Grant(_), Answer::Done { .. }])));
    assert_eq!(held(bench.agent.bus()), [0; 3]);
}

#[test]
fn a_full_node_and_values_out_of_range_are_refused_and_take_nothing() {
    let options = Options { max_mtu: Mtu::from_size(2048).unwrap(), ..Default::default() };
    let mut bench = Bench::with(options, []);
    let credentials = bench.add(super::big_tenant("alice"));
    let mut caller = bench.join(&credentials);
    let mut good = application(0x21, 4096);
    good.mtu = Mtu::from_size(2048).unwrap();
    let mut bad = [good; 6];
    (bad[0].credits, bad[1].credits, bad[2].mtu) = (0, usize::MAX, Mtu::MAX);
    (bad[3].endpoint.rc_qpn, bad[4].endpoint.ud_qpn, bad[5].endpoint.max_reads) = (1, 1 << 24, 0);
    for application in bad {
        assert_eq!(bench.call(&mut caller, &Call::Apply(application)), Refused(Reason::Invalid));
    }
    assert_eq!(load_key(&mut bench, &mut caller, KEY), Refused(Reason::Invalid));
    assert_eq!(bench.agent.vacancy(), ALL_FREE);
    assert_eq!(bench.call(&mut caller, &Call::Apply(good)), Yes);

    let bob = bench.add(Tenant::new("bob"));
    let mut late = bench.join(&bob);
    (good.credits, good.endpoint.rc_qpn) = (1, 0x22);
    assert_eq!(bench.call(&mut late, &Call::Apply(good)), Refused(Reason::Exhausted));
}

#[test]
fn the_node_is_aimed_only_at_a_tenants_own_addresses() {
    let mut bench = Bench::new();
    let mut tenant = Tenant::new("alice");
    tenant.addresses = vec!["198.51.100.0/24".parse().unwrap()];
    let credentials = bench.add(tenant);
    let own = OWN_IP.to_string();
    for (origin, named, expected) in [
        ("192.0.2.2", "192.0.2.2", Yes),
        ("::ffff:192.0.2.2", "192.0.2.2", Yes),
        ("192.0.2.2", "198.51.100.7", Yes),
        ("127.0.0.1", &own, Yes),
        ("192.0.2.2", "192.0.2.3", Refused(Reason::Forbidden)),
        ("192.0.2.2", &own, Refused(Reason::Forbidden)),
        ("127.0.0.1", "192.0.2.3", Refused(Reason::Forbidden)),
        ("127.0.0.1", "127.0.0.1", Refused(Reason::Invalid)),
        ("192.0.2.1", "192.0.2.1", Refused(Reason::Invalid)),
        ("192.0.2.2", "224.0.0.1", Refused(Reason::Invalid)),
        ("192.0.2.2", "255.255.255.255", Refused(Reason::Invalid)),
    ] {
        bench.origin.ip = origin.parse().unwrap();
        let (mut caller, mut application) = (bench.join(&credentials), application(0x21, 1));
        application.endpoint.ip = named.parse().unwrap();
        let outcome = bench.call(&mut caller, &Call::Apply(application));
        assert_eq!(outcome, expected, "{named} from {origin}");
        assert_eq!(held(bench.agent.bus())[0], usize::from(expected == Yes));
        assert_eq!(bench.call(&mut caller, &Call::Release), Yes);
    }
}

#[test]
fn a_queue_pair_is_taken_over_only_by_its_own_tenant() {
    let mut bench = Bench::new();
    let (alice, bob) = (bench.add(Tenant::new("alice")), bench.add(Tenant::new("bob")));
    let (mut old, mut new, mut other) = (bench.join(&alice), bench.join(&alice), bench.join(&bob));
    assert_eq!(apply(&mut bench, &mut old, 0x21, 1000), Yes);
    assert_eq!(apply(&mut bench, &mut other, 0x21, 1), Refused(Reason::Forbidden));
    assert_eq!(bench.notice(&mut old), Silence);
    assert_eq!(apply(&mut bench, &mut new, 0x21, 1000), Yes);
    assert_eq!(bench.notice(&mut old), Ended(Reason::Superseded));
    assert_eq!(held(bench.agent.bus()), [1, 1, 0]);
}

#[test]
fn stripes_that_were_not_granted_are_free_for_another_tenant() {
    let mut bench = Bench::new();
    let first_stripe = |index: u32| 0x101 + 16 * index;
    // The node has queue pairs for the stripes of all but the last.
    let _holders = Vec::from_iter((0..114).map(|index| {
        let credentials = bench.add(Tenant::new(&format!("holder{index}")));
        let stripes = Some(std::array::from_fn(|place| first_stripe(index) + place as u32));
        let striped = Application { stripes, ..application(first_stripe(index) - 1, 1) };
        let mut holder = bench.join(&credentials);
        assert_eq!(bench.call(&mut holder, &Call::Apply(striped)), Yes);
        holder
    }));
    let bob = bench.add(Tenant::new("bob"));
    let mut other = bench.join(&bob);
    assert_eq!(apply(&mut bench, &mut other, first_stripe(112), 1), Refused(Reason::Forbidden));
    assert_eq!(apply(&mut bench, &mut other, first_stripe(113), 1), Yes);
}

#[test]
fn stripes_are_guarded_like_the_first_queue_pair() {
    let mut bench = Bench::new();
    let (alice, bob) = (bench.add(Tenant::new("alice")), bench.add(Tenant::new("bob")));
    let (mut holder, mut other) = (bench.join(&alice), bench.join(&bob));
    let striped = |rc_qpn, first: u32| {
        let stripes = Some(std::array::from_fn(|place| first + place as u32));
        Call::Apply(Application { stripes, ..application(rc_qpn, 1) })
    };
    assert_eq!(bench.call(&mut holder, &striped(0x21, 0x30)), Yes);
    for (rc_qpn, first, reason) in [
        (0x37, 0x40, Reason::Forbidden),
        (0x50, 0x1a, Reason::Forbidden),
        (0x50, 0x37, Reason::Forbidden),
        (0x50, 0x50, Reason::Invalid),
        (0x50, 0xff_fffa, Reason::Invalid),
    ] {
        assert_eq!(bench.call(&mut other, &striped(rc_qpn, first)), Refused(reason));
    }
    assert_eq!(bench.call(&mut other, &striped(0x50, 0x38)), Yes);
}

#[test]
fn a_lease_frees_all_that_a_silent_client_held() {
    let mut bench = Bench::new();
    let (mut silent, mut alive) = (connect(&mut bench, "a", 0x21), connect(&mut bench, "b", 0x22));
    bench.pass(29 * SECOND);
    assert_eq!(bench.call(&mut alive, &Call::Renew), Yes);
    // Half a message is no call.
    assert_eq!(verdict(bench.say(&mut silent, "{\"type\":")), Silence);
    assert_eq!(held(bench.agent.bus()), [2; 3]);
    bench.pass(SECOND);
    assert_eq!(held(bench.agent.bus()), [1; 3]);
    assert_eq!(bench.notice(&mut silent), Ended(Reason::Expired));
    bench.pass(29 * SECOND);
    assert_eq!((held(bench.agent.bus()), bench.agent.vacancy()), ([0; 3], ALL_FREE));
    assert!(!bench.deliver(&mut silent));
}

#[test]
fn a_failed_queue_pair_ends_its_session_and_no_other_within_200_ms() {
    use dpu_abi::{counters::Counter, registers::QpState};
    let mut bench = Bench::new();
    let (mut healthy, mut failing) =
        (connect(&mut bench, "a", 0x21), connect(&mut bench, "b", 0x22));
    bench.pass(SECOND);
    let node = bench.agent.bus_mut();
    let opened = node.given.iter().rev().find_map(|given| match given {
        crate::mock_node::Given::QueuePair(command) => Some(command.path.number.get() as u32),
        _ => None,
    });
    node.failed.insert(opened.unwrap(), QpState::AccessDenied);
    node.show(Counter::QpFailures.register(), 1);
    // A server has a turn at least every tenth of a second.
    bench.pass(SECOND / 10);
    assert_eq!(bench.notice(&mut failing), Ended(Reason::ConnectionFailed));
    assert_eq!((bench.notice(&mut healthy), held(bench.agent.bus())), (Silence, [1; 3]));
    assert!(bench.service.take_log().iter().any(|line| line.contains("NAK 0x62")));
}

#[test]
fn revoking_a_tenant_ends_its_connections_and_no_others() {
    let mut bench = Bench::new();
    let mut callers =
        [("a", 0x21), ("b", 0x22), ("c", 0x23)].map(|it| connect(&mut bench, it.0, it.1));
    let credentials = bench.add(Tenant::new("d"));
    let mut half_way = bench.dial(&credentials);
    assert_eq!(bench.notice(&mut half_way), Silence);
    (bench.tenants[0].revoked, bench.tenants[3].revoked) = (true, true);
    bench.tenants.remove(1);
    bench.publish();
    assert_eq!(held(bench.agent.bus()), [2; 3]);
    let notices = callers.each_mut().map(|caller| bench.notice(caller));
    assert_eq!(notices, [Ended(Reason::Revoked), Silence, Silence]);
    assert_eq!(verdict(bench.say(&mut half_way, HELLO)), Ended(Reason::Revoked));
}

#[test]
fn a_revocation_that_the_node_fails_is_repeated() {
    let mut bench = Bench::new();
    let mut caller = connect(&mut bench, "alice", 0x21);
    bench.agent.bus_mut().stuck = Some(map::WHITELIST.offset);
    assert_eq!(bench.call(&mut caller, &Call::Release), Refused(Reason::NodeFailed));
    bench.pass(SECOND);
    assert_eq!(bench.metric("draining_connections"), 1);
    bench.agent.bus_mut().stuck = None;
    bench.agent.bus_mut().words.remove(&map::WHITELIST.offset);
    bench.pass(SECOND);
    assert_eq!((held(bench.agent.bus()), bench.agent.vacancy()), ([0; 3], ALL_FREE));
}

#[test]
fn after_a_reset_old_sessions_fail_and_cannot_touch_new_connections() {
    let mut bench = Bench::new();
    let mut old = connect(&mut bench, "alice", 0x21);
    bench.service.node_was_reset(bench.now);
    bench.agent = new_agent();
    connect(&mut bench, "bob", 0x21);
    assert_eq!(bench.call(&mut old, &Call::Release), Ended(Reason::NodeFailed));
    old.stream.is_closed = true;
    assert!(!bench.deliver(&mut old));
    assert_eq!(held(bench.agent.bus()), [1; 3]);
}

#[test]
fn a_restarted_agent_sweeps_the_node_or_refuses_it() {
    let mut agent = new_agent();
    let old = agent.grant(&application(0x21, 4), &Policy::default()).unwrap();
    agent.control(old.connection, &dpu_aes_host::client::load_key(Mode::Ctr, &[7; 16])).unwrap();
    let peer = Ipv4Addr::new(192, 0, 2, 2);
    agent.open_queue_pair(&QueuePair::new(0x3ff, peer, [2; 6], 5)).unwrap();
    assert_eq!(held(agent.bus()), [1, 2, 1]);

    let mut agent = start(std::mem::take(agent.bus_mut()), 2);
    assert_eq!(held(agent.bus()), [0; 3]);
    let new = agent.grant(&application(0x21, 4), &Policy::default()).unwrap();
    assert!(new.connection == old.connection && new.peer.qpn != old.peer.qpn);

    let mut node = std::mem::take(agent.bus_mut());
    node.show(map::BUSY_SLOTS, 1);
    let refusal =
        Agent::start(&mut node, [2; 6], peer, host_halves(), ChaCha20Rng::seed_from_u64(3)).err();
    assert_eq!((refusal, held(&node)), (Some(AgentError::NeedsReset), [0; 3]));
}

#[test]
fn no_secret_reaches_the_log_or_the_metrics() {
    let mut bench = Bench::new();
    let credentials = bench.add(Tenant::new("alice"));
    let mut caller = bench.join(&credentials);
    let answers = bench.say(&mut caller, encode(&Call::Apply(application(0x21, 1))));
    let [Answer::Grant(grant)] = &answers[..] else { panic!("{answers:?}") };
    assert_eq!(load_key(&mut bench, &mut caller, KEY), Yes);
    assert_eq!(load_key(&mut bench, &mut caller, &KEY[..30]), Refused(Reason::Invalid));
    for misplaced in [
        format!("{{\"type\":\"{KEY}\"}}\n"),
        format!("{{\"type\":\"load_key\",\"usage\":\"{KEY}\",\"key\":\"{KEY}\"}}\n"),
        format!("{{\"type\":\"load_key\",\"usage\":\"aes_ctr\",\"key\":\"{KEY}x\"}}\n"),
        format!("{{\"type\":\"apply\",\"credits\":\"{KEY}\"}}\n"),
        format!("\"{KEY}\"\n"),
    ] {
        let mut caller = bench.join(&credentials);
        assert_ne!(verdict(bench.say(&mut caller, misplaced)), Yes);
    }
    let log = bench.service.take_log().join("\n");
    assert_eq!(log.lines().count(), 7, "{log}");
    let metrics = bench.service.metrics(&mut bench.agent);
    let shown = format!("{log}\n{metrics}\n{answers:?}\n{credentials:?}").to_lowercase();
    let token = grant.token.0;
    for secret in [&KEY[..12], "17, 34, 51", &format!("{token:x}"), &token.to_string()] {
        assert!(!shown.contains(secret), "{secret} is in:\n{shown}");
    }
}

#[test]
fn the_welcome_names_the_class_of_the_nodes_packets() {
    let mut bench = Bench::new();
    let alice = bench.add(Tenant::new("alice"));
    let untagged = map::TrafficClass { dscp: U::new(26), ..map::TrafficClass::DEFAULT };
    let tagged = map::TrafficClass { tagged: true, priority: U::new(5), ..untagged };
    for (class, expected) in [(untagged, (Some(26), None)), (tagged, (Some(26), Some(5)))] {
        bench.agent.set_traffic_class(class).unwrap();
        let mut caller = bench.dial(&alice);
        let [Answer::Welcome(welcome)] = &bench.say(&mut caller, HELLO)[..] else { panic!() };
        assert_eq!((welcome.dscp, welcome.priority), expected);
    }
}
