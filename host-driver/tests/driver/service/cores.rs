//! A core that is not shared serves one tenant.

use std::fs;

use dpu_abi::raap::RemoteBuffer;
use dpu_abi::registers::{BIND, SINGLE_TENANT, tenant_mark};
use dpu_agent::service::{Linux, Options, Server, Tenant};
use dpu_agent::{AgentError, Binding, QueuePair};
use dpu_protocol::handshake::Withheld::{self, *};
use dpu_protocol::session::Credentials;
use dpu_protocol::session::message::{Answer, Call, encode};

use super::bench::Bench;
use super::rig::Rig;
use super::{application, big_tenant};
use crate::mock_node::Given;
use crate::mock_transport::ENDPOINT;

/// The mock's first accelerator.
const CORE: &str = "upper";

fn bench() -> Bench {
    let mut bench = Bench::new();
    bench.agent.bus_mut().show(SINGLE_TENANT, 1);
    bench
}

fn naming_the_core(name: &str) -> Tenant {
    let mut tenant = Tenant::new(name);
    tenant.accelerators = Some(vec![CORE.into(), "aes".into()]);
    tenant
}

fn program_again(bench: &mut Bench) {
    bench.agent.bus_mut().words.remove(&tenant_mark(0).offset);
}

/// Connects, and gives why the core is withheld if it is. The node's whitelist must agree.
fn connect(bench: &mut Bench, credentials: &Credentials) -> Option<Withheld> {
    let mut caller = bench.join(credentials);
    let rc_qpn = 0x100 + bench.service.grants() as u32;
    let answers = bench.say(&mut caller, encode(&Call::Apply(application(rc_qpn, 1))));
    let [Answer::Grant(grant)] = &answers[..] else { panic!("{answers:?}") };
    let Some(Given::Whitelist(it)) = bench.agent.bus().given.last() else { panic!() };
    let withheld = grant.withheld.iter().find(|it| it.0 == CORE).map(|it| it.1);
    assert_eq!(it.entry.accelerators & 0b11, if withheld.is_some() { 0b10 } else { 0b11 });
    assert_eq!(grant.accelerators.iter().any(|it| it.0 == CORE), withheld.is_none());
    withheld
}

#[track_caller]
fn has_logged(bench: &mut Bench, words: &str) {
    let log = bench.service.take_log();
    assert!(log.iter().any(|line| line.contains(words)), "{log:?}");
}

#[test]
fn the_first_tenant_to_connect_has_the_core() {
    let bench = &mut bench();
    let [alice, bob] = ["alice", "bob"].map(|name| bench.add(Tenant::new(name)));
    assert_eq!([&bob, &alice, &bob].map(|it| connect(bench, it)), [None, Some(Taken), None]);
    has_logged(bench, "may not call `upper`, which is not shared: it serves bob");
    program_again(bench);
    assert_eq!([&alice, &bob].map(|it| connect(bench, it)), [Some(Taken), None]);
}

#[test]
fn a_tenant_that_the_operator_names_need_not_be_first() {
    let bench = &mut bench();
    let alice = bench.add(Tenant::new("alice"));
    let [bob, carol] = ["bob", "carol"].map(|name| bench.add(naming_the_core(name)));
    let verdicts = [&alice, &carol, &bob].map(|it| connect(bench, it));
    assert_eq!(verdicts, [Some(Reserved), None, Some(Taken)]);
}

#[test]
fn a_core_is_handed_over_only_once_the_fpga_has_been_programmed_again() {
    let bench = &mut bench();
    let alice = bench.add(Tenant::new("alice"));
    assert_eq!(connect(bench, &alice), None);
    let bob = bench.add(naming_the_core("bob"));
    assert_eq!([&bob, &alice].map(|it| connect(bench, it)), [Some(Uncleared), None]);
    has_logged(bench, "it may hold data of alice, until the FPGA is programmed again");
    program_again(bench);
    assert_eq!([&alice, &bob].map(|it| connect(bench, it)), [Some(Reserved), None]);

    bench.tenants[1].revoked = true;
    let namesake = bench.add(naming_the_core("bob"));
    assert_eq!(connect(bench, &namesake), Some(Uncleared));
    has_logged(bench, "data of the revoked tenant bob");
    program_again(bench);
    assert_eq!(connect(bench, &namesake), None);
}

#[test]
fn the_fixed_queue_pairs_of_one_domain_count_as_one_user() {
    let bench = &mut bench();
    let alice = bench.add(Tenant::new("alice"));
    let bind = |bench: &mut Bench, number, domain| {
        let mut settings = QueuePair::new(number, ENDPOINT.ip, ENDPOINT.mac, 9);
        let peer_buffer = RemoteBuffer { address: 0, rkey: 0, length: 0 };
        settings.binding = Some(Binding { accelerator: CORE.into(), peer_buffer });
        settings.domain = domain;
        bench.agent.bus_mut().script.insert(BIND.offset, [0; 2].into());
        bench.agent.open_queue_pair(&settings)
    };
    let taken = Err(AgentError::CoreTaken(CORE.into()));
    assert_eq!([bind(bench, 0x300, 1), bind(bench, 0x301, 1)], [Ok(()), Ok(())]);
    assert_eq!(bind(bench, 0x302, 2), taken);
    assert_eq!(connect(bench, &alice), Some(Uncleared));
    has_logged(bench, "data of a set-up's fixed queue pairs");

    program_again(bench);
    assert_eq!(connect(bench, &alice), None);
    assert_eq!(bind(bench, 0x302, 1), taken);
}

#[test]
fn a_core_is_granted_only_once_the_choice_is_stored() {
    let rig = Rig::start(|_| ());
    rig.ask(|_, agent| agent.bus_mut().show(SINGLE_TENANT, 1));
    let (alice, record) = (rig.create(big_tenant("alice")), rig.path("state/cores.json"));
    let apply = |rc_qpn| rig.open(&alice).unwrap().apply(&application(rc_qpn, 1)).unwrap().withheld;
    fs::create_dir(&record).unwrap();
    assert_eq!(apply(0x21), [(CORE.to_owned(), Unrecorded)]);
    assert_eq!(rig.ask(|_, agent| agent.private_cores().unwrap()[0].user), None);
    fs::remove_dir(&record).unwrap();
    assert_eq!(apply(0x22), []);
    assert!(fs::read_to_string(&record).unwrap().contains("\"tenant\": \"alice\""));

    fs::write(&record, "{").unwrap();
    let refusal = Server::new(rig.store.clone(), Options::default(), Linux::default()).err();
    assert!(refusal.unwrap().to_string().contains("cores.json: EOF"));
}
