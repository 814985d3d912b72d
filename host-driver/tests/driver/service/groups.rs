//! Groups: the agent's numbers, and the tenants' names.

use std::time::Duration;

use dpu_agent::service::{Options, Tenant};
use dpu_agent::{Agent, AgentError, Policy};
use dpu_client_core::ControlError;
use dpu_protocol::session::Credentials;
use dpu_protocol::session::message::Call;
use dpu_protocol::{Control, Reason};
use dpu_reduce_host::client::Membership;

use super::bench::Verdict::{Refused, Yes};
use super::bench::{Bench, Caller, Verdict};
use super::rig::Rig;
use super::{application, big_tenant, new_agent, start};
use crate::mock_node::MockNode;

/// Sessions with connections, which are numbered from `first`.
fn connect<const N: usize>(bench: &mut Bench, tenant: &Credentials, first: u32) -> [Caller; N] {
    std::array::from_fn(|index| {
        let mut caller = bench.join(tenant);
        let apply = Call::Apply(application(0x100 + first + index as u32, 1));
        assert_eq!(bench.call(&mut caller, &apply), Yes);
        caller
    })
}

fn join(bench: &mut Bench, caller: &mut Caller, name: &str, rank: usize, size: usize) -> Verdict {
    bench.control(caller, &Membership { rank, size }.call(name))
}

fn leave() -> Control {
    Control::new("reduce", "leave_group")
}

/// The connection, group and rank of each seat in the node.
fn seats(bench: &Bench) -> Vec<(u16, u8, u8)> {
    bench.agent.bus().seats.iter().map(|(&it, &(group, rank))| (it, group, rank)).collect()
}

/// The number and size of each group that works.
fn whole_groups(bench: &Bench) -> Vec<(u8, usize)> {
    bench.agent.bus().whole_groups.clone().into_iter().collect()
}

#[test]
fn a_number_is_used_again_only_when_no_seat_or_request_names_it() {
    let mut agent = new_agent();
    for rc_qpn in 0..6 {
        agent.grant(&application(0x100 + rc_qpn, 1), &Policy::default()).unwrap();
    }
    let join = |agent: &mut Agent<MockNode>, connection, name, rank, size| {
        agent.control(connection, &Membership { rank, size }.call(name))?;
        Ok(agent.bus().seats[&connection].0)
    };
    assert_eq!(join(&mut agent, 9, "first", 0, 2), Err(AgentError::UnknownConnection(9)));
    assert!(agent.bus().seats.is_empty() && agent.bus().whole_groups.is_empty());

    assert_eq!(join(&mut agent, 1, "first", 0, 2), Ok(0));
    assert_eq!(join(&mut agent, 0, "first", 1, 2), Ok(0));
    agent.revoke(1).unwrap();
    assert_eq!(join(&mut agent, 2, "first", 63, 64), Ok(1));
    agent.control(0, &leave()).unwrap();
    agent.bus_mut().busy_groups.insert(0);
    assert_eq!(join(&mut agent, 3, "second", 0, 2), Ok(2));
    agent.bus_mut().busy_groups.clear();
    assert_eq!(join(&mut agent, 4, "third", 0, 2), Ok(0));

    let successor = start(std::mem::take(agent.bus_mut()), 2);
    assert!(successor.bus().seats.is_empty() && successor.bus().whole_groups.is_empty());
}

#[test]
fn a_name_is_one_group_of_one_tenant() {
    let mut bench = Bench::new();
    let (alice, bob) = (bench.add(Tenant::new("alice")), bench.add(Tenant::new("bob")));
    let ([a, b], [c]) = (&mut connect(&mut bench, &alice, 0), &mut connect(&mut bench, &bob, 2));
    assert_eq!(join(&mut bench, a, "job", 2, 3), Yes);
    assert_eq!(join(&mut bench, c, "job", 0, 3), Yes);
    for (name, rank, size, reason) in [
        ("job", 2, 3, Reason::Conflict),
        ("job", 0, 4, Reason::Conflict),
        ("job", 3, 3, Reason::Invalid),
        ("new", 0, 1, Reason::Invalid),
        ("new", 0, 65, Reason::Invalid),
        ("", 0, 2, Reason::Invalid),
        ("two words", 0, 2, Reason::Invalid),
    ] {
        assert_eq!(join(&mut bench, b, name, rank, size), Refused(reason), "{name} {rank} {size}");
    }
    assert_eq!(join(&mut bench, a, "new", 0, 2), Refused(Reason::Invalid));
    assert_eq!(join(&mut bench, b, "JOB", 0, 3), Yes);
    assert_eq!(seats(&bench), [(0, 0, 2), (1, 0, 0), (2, 1, 0)]);
    assert_eq!(whole_groups(&bench), [(0, 3), (1, 3)]);
    assert!(bench.service.take_log().iter().all(|line| !line.contains("words")));
}

#[test]
fn joining_needs_a_connection_that_may_call_the_reducer() {
    let (mut bench, mut tenant) = (Bench::new(), Tenant::new("alice"));
    tenant.accelerators = Some(vec!["aes".into()]);
    let (alice, bob) = (bench.add(tenant), bench.add(Tenant::new("bob")));
    let ([mut barred], mut unconnected) = (connect(&mut bench, &alice, 0), bench.join(&bob));
    assert_eq!(join(&mut bench, &mut barred, "job", 0, 2), Refused(Reason::Forbidden));
    assert_eq!(join(&mut bench, &mut unconnected, "job", 0, 2), Refused(Reason::Invalid));
    assert_eq!(bench.control(&mut unconnected, &leave()), Yes);
    assert_eq!(bench.control(&mut barred, &leave()), Yes);
}

#[test]
fn a_tenant_that_has_lost_the_reducer_can_still_leave_its_group() {
    let mut bench = Bench::new();
    let alice = bench.add(Tenant::new("alice"));
    let [mut member] = connect(&mut bench, &alice, 0);
    assert_eq!(join(&mut bench, &mut member, "job", 0, 2), Yes);
    bench.tenants[0].accelerators = Some(vec!["aes".into()]);
    bench.publish();
    assert_eq!(bench.control(&mut member, &leave()), Yes);
    assert_eq!((seats(&bench), whole_groups(&bench)), (vec![], vec![]));
    assert_eq!(join(&mut bench, &mut member, "job", 0, 2), Refused(Reason::Forbidden));
}

#[test]
fn a_quota_leaves_groups_for_other_tenants() {
    let (mut bench, mut greedy) = (Bench::new(), Tenant::new("bob"));
    greedy.limits.insert("max_groups".into(), 100);
    let (alice, bob) = (bench.add(Tenant::new("alice")), bench.add(greedy));
    let mut fill = |tenant, first, allowed, reason| {
        let mut callers = connect::<13>(&mut bench, tenant, first);
        for (index, caller) in callers.iter_mut().enumerate() {
            let expected = if index < allowed { Yes } else { Refused(reason) };
            assert_eq!(join(&mut bench, caller, &format!("job{index}"), 0, 2), expected);
        }
        assert_eq!(join(&mut bench, &mut callers[12], "job0", 1, 2), Yes);
    };
    fill(&alice, 0, 4, Reason::Quota);
    fill(&bob, 13, 12, Reason::Exhausted);
    assert_eq!((bench.metric("groups{tenant=\"alice\"}"), bench.metric("free_groups")), (4, 0));
    assert!(bench.service.metrics(&mut bench.agent).contains("\ndpu_reduce_collectives_total 0\n"));
}

#[test]
fn every_end_of_a_member_breaks_its_group_and_frees_the_name() {
    let ends: [fn(&mut Bench, &mut Caller); 4] = [
        |bench, caller| assert_eq!(bench.control(caller, &leave()), Yes),
        |bench, caller| assert_eq!(bench.call(caller, &Call::Release), Yes),
        |bench, caller| {
            caller.stream.is_closed = true;
            assert!(!bench.deliver(caller));
        },
        |bench, _| bench.pass(Options::default().lease - Duration::from_secs(1)),
    ];
    for end in ends {
        let mut bench = Bench::new();
        let alice = bench.add(Tenant::new("alice"));
        let [mut lost] = connect(&mut bench, &alice, 0);
        assert_eq!(join(&mut bench, &mut lost, "job", 0, 2), Yes);
        bench.pass(Duration::from_secs(1));
        let [survivor, newcomer] = &mut connect(&mut bench, &alice, 1);
        assert_eq!(join(&mut bench, survivor, "job", 1, 2), Yes);
        end(&mut bench, &mut lost);
        assert_eq!((seats(&bench), whole_groups(&bench)), (vec![(1, 0, 1)], vec![]));

        assert_eq!(join(&mut bench, newcomer, "job", 1, 3), Yes);
        assert_eq!(bench.metric("groups{tenant=\"alice\"}"), 2);
        assert_eq!(bench.control(survivor, &leave()), Yes);
        assert_eq!(join(&mut bench, survivor, "job", 0, 3), Yes);
        assert_eq!(
            (seats(&bench), whole_groups(&bench)),
            (vec![(1, 1, 0), (2, 1, 1)], vec![(1, 3)])
        );

        bench.tenants[0].revoked = true;
        bench.publish();
        assert_eq!((seats(&bench), whole_groups(&bench)), (vec![], vec![]));
        assert_eq!(bench.metric("free_groups"), 16);
    }
}

#[test]
fn a_session_outlasts_a_name_that_no_message_could_hold() {
    let rig = Rig::start(|_| {});
    let mut session = rig.open(&rig.create(big_tenant("alice"))).unwrap();
    session.apply(&application(0x21, 1)).unwrap();
    let refused =
        session.control(&Membership { rank: 0, size: 2 }.call(&"n".repeat(5000))).unwrap_err();
    assert!(
        matches!(refused, ControlError::Refused(it) if it.message.contains("less than 4096 bytes"))
    );
    session.control(&Membership { rank: 0, size: 2 }.call("job")).unwrap();
    assert!(rig.metrics().contains("\ndpu_agent_free_groups 15\n"));
    session.control(&leave()).unwrap();
    assert!(rig.metrics().contains("\ndpu_agent_free_groups 16\n"));
}
