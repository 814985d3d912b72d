//! Namespaces, quotas and wipes, as the agent makes them.

use dpu_driver::Metrics;
use dpu_kv_host::abi as kv;

use super::*;

fn usage(world: &mut World, tenant: u8) -> u64 {
    metric(world, tenant, "dpu_kv_bytes")
}

fn metric(world: &mut World, tenant: u8, name: &str) -> u64 {
    let mut page = Metrics::new(vec![([tenant; 32], "it".into())]);
    world
        .with_agent(|agent| agent.each_driver(|it, window| it.metrics(window, &mut page)))
        .unwrap();
    let text = page.into_text();
    let bytes =
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix("{tenant=\"it\"} "));
    bytes.unwrap().parse().unwrap()
}

#[test]
fn a_tenant_sees_its_own_keys_from_every_connection_and_no_others() {
    let mut world = world();
    let [alice, bob] = [1, 2].map(|tenant| connect(&mut world, tenant, None));
    set(&mut world, alice, "key", "alice's");
    assert_eq!(get(&mut world, bob, "key"), None);
    set(&mut world, bob, "key", "bob's");
    assert_eq!(get(&mut world, bob, "key").unwrap(), b"bob's");
    call(&mut world, bob, Request::kv_delete("key")).unwrap();
    world.settle().unwrap();
    world.disconnect(alice).unwrap();
    let [carol, alice] = [3, 1].map(|tenant| connect(&mut world, tenant, None));
    assert_eq!(get(&mut world, carol, "key"), None);
    assert_eq!(get(&mut world, alice, "key").unwrap(), b"alice's");
    world.finish().unwrap();
}

#[test]
fn a_tenant_at_its_quota_evicts_its_own_keys_that_were_not_used_recently() {
    let mut world = world();
    let [bystander, busy] = [1, 2].map(|tenant| connect(&mut world, tenant, Some(4096)));
    set(&mut world, bystander, "oldest", "safe");
    set(&mut world, busy, "used", value(99, 1024));
    for id in 0..8 {
        set(&mut world, busy, format!("key {id}"), value(id, 1024));
        assert_eq!(get(&mut world, busy, "used"), Some(value(99, 1024)));
        assert!(usage(&mut world, 2) <= 4096);
    }
    assert_eq!(get(&mut world, busy, "key 0"), None);
    assert_eq!(get(&mut world, busy, "key 7"), Some(value(7, 1024)));
    assert_eq!(get(&mut world, bystander, "oldest").unwrap(), b"safe");
    let names =
        ["tenant_hits_total", "tenant_misses_total", "tenant_evictions_total", "items", "bytes"];
    let metrics =
        [1, 2].map(|tenant| names.map(|it| metric(&mut world, tenant, &format!("dpu_kv_{it}"))));
    assert_eq!(metrics, [[1, 0, 0, 1, 128], [9, 1, 6, 3, 3 * 1152]]);
    world.finish().unwrap();
}

#[test]
fn a_removed_tenant_leaves_nothing_even_with_sets_in_flight() {
    let mut world = world();
    let [leaver, stayer] = [1, 2].map(|tenant| connect(&mut world, tenant, None));
    set(&mut world, leaver, "key 0", "secret");
    set(&mut world, stayer, "key 0", "kept");
    for id in 1..8 {
        world.async_post_req(leaver, Request::kv_set(format!("key {id}"), value(id, 4096)));
    }
    world.poll_ack_req(leaver).unwrap();
    world.disconnect(leaver).unwrap();
    while world.async_ack_req(leaver).is_some() {}
    world.with_agent(|agent| agent.revoke_tenants(&[[1; 32]])).unwrap();
    world.settle().unwrap();
    assert_eq!(world.with_agent(|agent| agent.reclaim()).unwrap(), 0);

    // The first free namespace is the leaver's.
    let heir = connect(&mut world, 3, None);
    assert_eq!([1, 3].map(|tenant| usage(&mut world, tenant)), [0, 0]);
    assert_eq!(pages_in_use(&mut world), 1);
    (0..8).for_each(|id| assert_eq!(get(&mut world, heir, format!("key {id}")), None));
    assert_eq!(get(&mut world, stayer, "key 0").unwrap(), b"kept");
    world.finish().unwrap();
}

#[test]
fn a_restarted_agent_hands_out_no_keys_of_its_predecessor() {
    let mut world = world();
    let before = connect(&mut world, 1, None);
    set(&mut world, before, "key", value(1, 2000));
    world.settle().unwrap();
    world.restart_agent().unwrap();
    let after = connect(&mut world, 2, None);
    assert_eq!((usage(&mut world, 2), get(&mut world, after, "key")), (0, None));
    set(&mut world, after, "key", "new");
    assert_eq!(get(&mut world, after, "key").unwrap(), b"new");
    world.finish().unwrap();
}

#[test]
fn without_a_free_namespace_a_tenant_gets_all_but_the_cache() {
    let mut world = world();
    let may_call =
        |world: &World, it| world.grant(it).accelerators.iter().any(|it| it.0 == kv::NAME);
    let mut holders = Vec::new();
    for tenant in 0..=u8::MAX {
        let client = connect(&mut world, tenant, None);
        if !may_call(&world, client) {
            assert!(!world.grant(client).accelerators.is_empty());
            break;
        }
        holders.push(client);
    }
    assert_eq!(holders.len(), 64);
    // Only a namespace that has neither a connection nor a key passes on.
    set(&mut world, holders[0], "key", "value");
    for (leaver, is_freed) in [(holders[0], false), (holders[1], true)] {
        world.settle().unwrap();
        world.disconnect(leaver).unwrap();
        world.settle().unwrap();
        let newcomer = connect(&mut world, 200, None);
        assert_eq!(may_call(&world, newcomer), is_freed);
    }
    world.finish().unwrap();
}
