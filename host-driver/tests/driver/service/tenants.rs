//! Only a revocation ends a tenant, whatever becomes of the list.

use std::fs;
use std::path::Path;

use dpu_aes_host::abi::Mode;
use dpu_aes_host::client::load_key;
use dpu_agent::service::{Linux, Options, Server, Store, StoreError, Tenant};
use dpu_client_core::ControlError;
use dpu_protocol::Reason;
use dpu_protocol::session::Credentials;
use dpu_reduce_host::client::Membership;

use super::rig::{PATIENCE, Rig};
use super::{application, big_tenant, held};

/// Each is given the list, and the text that it had before bob came and mallory went.
const MISHAPS: [fn(&Path, &[u8]); 5] = [
    |list, _| fs::remove_file(list).unwrap(),
    |list, _| fs::write(list, "").unwrap(),
    |list, _| fs::write(list, "{\"version\": 1, \"tenants\": []}").unwrap(),
    |list, older| fs::write(list, older).unwrap(),
    |list, older| fs::write(list, &older[..older.len() / 2]).unwrap(),
];

/// A rig with the credentials of alice, bob and the revoked mallory, and an older list.
fn three_tenants() -> (Rig, [Credentials; 3], Vec<u8>) {
    let rig = Rig::start(|_| ());
    let (alice, mallory) = (rig.create(big_tenant("alice")), rig.create(big_tenant("mallory")));
    let older = fs::read(rig.path("state/tenants.json")).unwrap();
    let bob = rig.create(big_tenant("bob"));
    rig.store.revoke("mallory").unwrap();
    (rig, [alice, bob, mallory], older)
}

fn look(rig: &Rig) -> String {
    rig.ask(|server, agent| {
        server.follow_store(agent);
        server.service().take_log().join("\n")
    })
}

fn is_revoked(rig: &Rig, credentials: &Credentials) -> bool {
    matches!(rig.open(credentials), Err(ControlError::Refused(it)) if it.reason == Reason::Revoked)
}

fn active(store: &Store) -> Vec<String> {
    store.tenants().unwrap().into_iter().filter(|it| !it.revoked).map(|it| it.name).collect()
}

#[test]
fn a_running_agent_neither_ends_nor_revives_a_tenant_by_mishap() {
    for mishap in MISHAPS {
        let (rig, [alice, bob, mallory], older) = three_tenants();
        let mut session = rig.open(&bob).unwrap();
        session.apply(&application(0x21, 4)).unwrap();
        mishap(&rig.path("state/tenants.json"), &older);
        let log = look(&rig);
        assert!(log.contains("tenants.json"), "{log}");

        session.control(&load_key(Mode::Ctr, &[1; 16])).unwrap();
        assert_eq!(rig.ask(|_, agent| held(agent.bus())), [1; 3]);
        assert!(rig.open(&alice).is_ok() && rig.open(&bob).is_ok() && is_revoked(&rig, &mallory));
    }
}

#[test]
fn an_agent_that_starts_after_a_mishap_has_the_same_tenants() {
    for mishap in MISHAPS {
        let (rig, _, older) = three_tenants();
        mishap(&rig.path("state/tenants.json"), &older);
        let mut server =
            Server::new(rig.store.clone(), Options::default(), Linux::default()).unwrap();
        let page = rig.ask(move |_, agent| {
            server.follow_store(agent);
            server.service().metrics(agent)
        });
        let is_tenant = |name| page.contains(&format!("sessions{{tenant=\"{name}\"}}"));
        assert_eq!(["alice", "bob", "mallory"].map(is_tenant), [true, true, false]);
    }
}

#[test]
fn a_tenant_that_is_created_meanwhile_displaces_nobody() {
    for mishap in &MISHAPS[..4] {
        let (rig, _, older) = three_tenants();
        let list = rig.path("state/tenants.json");
        let whole = fs::read(&list).unwrap();
        mishap(&list, &older);
        let namesake = rig.store.create(Tenant::new("bob"), &rig.path("other"));
        assert!(matches!(namesake, Err(StoreError::Exists(_))));
        let carol = rig.create(Tenant::new("carol"));
        assert_eq!(rig.store.complaints().unwrap(), [""; 0]);

        fs::write(&list, whole).unwrap();
        assert_eq!(active(&rig.store), ["alice", "bob", "carol"]);
        rig.open(&carol).unwrap();
    }
}

#[test]
fn an_older_list_does_not_give_a_name_back_to_its_revoked_holder() {
    let (rig, [.., mallory], older) = three_tenants();
    fs::remove_file(rig.path("mallory")).unwrap();
    let namesake = rig.create(Tenant::new("mallory"));
    fs::write(rig.path("state/tenants.json"), older).unwrap();
    assert!(look(&rig).contains("revoked or replaced, and stay so: mallory"));
    assert!(rig.open(&namesake).is_ok() && is_revoked(&rig, &mallory));
    assert_eq!(active(&rig.store), ["alice", "bob", "mallory"]);
}

#[test]
fn the_folder_can_be_away_for_a_while_and_come_back_older() {
    let (rig, [alice, bob, mallory], older) = three_tenants();
    let mut session = rig.open(&bob).unwrap();
    look(&rig);
    fs::rename(rig.path("state"), rig.path("away")).unwrap();
    look(&rig);
    assert!(rig.store.revoke("alice").is_err() && !rig.path("state").exists());
    session.renew().unwrap();
    rig.open(&alice).unwrap();

    for name in ["away/tenants.json", "away/known-tenants.json"] {
        fs::write(rig.path(name), &older).unwrap();
    }
    fs::rename(rig.path("away"), rig.path("state")).unwrap();
    look(&rig);
    assert_eq!(active(&rig.store), ["alice", "bob"]);
    assert!(is_revoked(&rig, &mallory));
    rig.store.revoke("bob").unwrap();
    let ending = session.keep_alive(PATIENCE);
    assert!(matches!(ending, Err(ControlError::Ended(it)) if it.reason == Reason::Revoked));
}

#[test]
fn a_key_that_is_missing_is_not_replaced_while_tenants_need_it() {
    let (rig, ..) = three_tenants();
    fs::remove_file(rig.path("state/agent.pem")).unwrap();
    let refusal = rig.store.create(Tenant::new("carol"), &rig.path("carol")).unwrap_err();
    assert!(refusal.to_string().contains("put it back"), "{refusal}");
    assert!(!rig.path("state/agent.pem").exists());
    ["alice", "bob"].into_iter().for_each(|name| drop(rig.store.revoke(name).unwrap()));
    rig.store.identity().unwrap();
}

#[test]
fn new_limits_bind_later_connections_and_absent_accelerators_are_logged_once() {
    let (rig, [alice, ..], _) = three_tenants();
    let mut earlier = rig.open(&alice).unwrap();
    let names = Some(vec!["aes".into(), "ase".into()]);
    rig.store.update("Alice", |it| (it.accelerators, it.max_slots) = (names, 7)).unwrap();
    let complaint = "alice may call `ase`, which the node lacks; it has upper, aes, reduce";
    assert!(look(&rig).contains(complaint));
    let welcome = rig.open(&alice).unwrap().welcome().clone();
    assert_eq!((welcome.accelerators, welcome.max_credits), (vec!["aes".into()], 7));
    earlier.renew().unwrap();

    rig.store.update("bob", |it| _ = it.limits.insert("max_groups".into(), 1)).unwrap();
    assert!(!look(&rig).contains(complaint));
    assert!(matches!(rig.store.update("mallory", |_| ()), Err(StoreError::Revoked(_))));
}

#[test]
fn a_default_tenant_has_64_connections_with_default_credits_in_one_group() {
    let (rig, mut tenant) = (Rig::start(|_| ()), Tenant::new("alice"));
    tenant.addresses = big_tenant("alice").addresses;
    let alice = rig.create(tenant);
    let members = Vec::from_iter((0..64).map(|rank| {
        let mut session = rig.open(&alice).unwrap();
        let credits = session.welcome().default_credits();
        assert_eq!(credits, 32);
        session.apply(&application(0x100 + rank as u32, credits)).unwrap();
        session.control(&Membership { rank, size: 64 }.call("job")).unwrap();
        session
    }));
    assert_eq!(rig.ask(|_, agent| agent.bus().seats.len()), members.len());
    assert!(
        matches!(rig.open(&alice), Err(ControlError::Refused(it)) if it.reason == Reason::Quota)
    );
}
