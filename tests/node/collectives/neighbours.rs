//! Other tenants, beside a group that fails.

use std::time::Duration;

use dpu_client_core::{CallError, Status};
use dpu_host_driver::{Element, Request};
use dpu_sim::ClientId;

use super::failures::{disband, kill};
use super::group::{acks, all_fail};
use super::*;
use crate::scene::KIB;

/// A tenant with a group, and another that encrypts and uses the cache.
struct Neighbours {
    scene: Scene,
    group: Group,
    caller: ClientId,
}

impl Neighbours {
    /// The times of an all-reduce, an encryption and some cache requests, all checked.
    fn times(&mut self) -> [Picos; 3] {
        let collective = self.time(|it| _ = it.group.run(&mut it.scene.world, SUM, 192 * KIB));
        let encryption = self.time(|Self { scene, caller, .. }| {
            scene.post(*caller, 256 * KIB);
            scene.complete(*caller);
        });
        let lookups = self.time(|Self { scene: Scene { world, .. }, caller, .. }| {
            for value in 0..4 {
                world.async_post_req(*caller, Request::kv_set("key", vec![value; 64]));
                acks(world, &[*caller]).remove(0).result.unwrap();
                world.async_post_req(*caller, Request::kv_get("key").output(vec![9; 64]));
                assert_eq!(acks(world, &[*caller]).remove(0).output.unwrap()[..], [value; 64]);
            }
        });
        [collective, encryption, lookups]
    }

    fn time(&mut self, work: impl FnOnce(&mut Self)) -> Picos {
        let start = self.scene.world.now();
        work(self);
        self.scene.world.now() - start
    }

    #[track_caller]
    fn keep(&mut self, alone: [Picos; 3], case: &str) {
        let paces =
            self.times().into_iter().zip(alone).map(|(now, then)| then.0 as f64 / now.0 as f64);
        let paces: Vec<_> = paces.collect();
        println!("Beside {case}, an all-reduce, AES and the cache keep {paces:.3?} of their pace");
        assert!(paces.iter().all(|&pace| pace >= 0.97));
    }
}

#[test]
fn other_tenants_keep_their_results_and_their_pace() {
    let mut scene = Scene::new();
    let group = Group::form(&mut scene.world, 2);
    let caller = scene.connect_with(|options| options.policy.tenant = [1; 32]);
    let mut failing = Group::form_with(&mut scene.world, 4, |_, it| it.policy.retry_limit = 3);
    scene.world.settle().unwrap();
    let mut them = Neighbours { scene, group, caller };
    let alone = them.times();
    let sum = |length| {
        Request::all_reduce(Operator::Sum, Element::I32)
            .input(vec![1; length])
            .output(vec![0; length])
    };

    for (rank, &member) in failing.members.iter().enumerate() {
        them.scene.world.async_post_req(member, sum(256 * KIB + 4 * rank));
    }
    them.keep(alone, "lengths that differ");
    all_fail(
        acks(&mut them.scene.world, &failing.members),
        &CallError::Status(Status::LengthMismatch),
    );

    let deadline = Duration::from_micros(80);
    for &member in &failing.members[1..] {
        them.scene.world.async_post_req(member, sum(256 * KIB).deadline(deadline));
    }
    them.keep(alone, "a missed deadline");
    them.scene.world.async_post_req(failing.members[0], sum(4));
    all_fail(
        acks(&mut them.scene.world, &failing.members),
        &CallError::Status(Status::DeadlineMissed),
    );

    // It has the node to itself first, and so holds all that it may when its member dies.
    failing.post(&mut them.scene.world, SUM, 512 * KIB);
    them.scene.world.run_for(micros(40)).unwrap();
    let wasted = kill(&mut them.scene.world, &failing.members[..1]);
    // The other members' READs go on for a while, and take their share of the port.
    them.scene.world.run_for(micros(60)).unwrap();
    them.keep(alone, "a dead member");
    assert_eq!(them.scene.world.outstanding(), 4, "it was stuck all along");
    them.keep(alone, "the end of its retries");
    all_fail(
        acks(&mut them.scene.world, &failing.members[1..]),
        &CallError::Status(Status::MemberLost),
    );
    assert!(wasted.get() < micros(8), "each retry resends one packet");
    disband(&mut them.scene.world, failing);
    them.scene.world.finish().unwrap();
}

#[test]
fn two_groups_whose_members_all_die_leave_line_rate_to_a_third() {
    let mut world = world();
    let mut healthy = Group::form(&mut world, 2);
    let mut failing = [(); 2].map(|()| Group::form(&mut world, 32));
    world.settle().unwrap();
    let alone = healthy.run(&mut world, SUM, 256 * KIB);
    failing.iter_mut().for_each(|group| _ = group.post(&mut world, SUM, 64 * KIB));
    world.run_for(micros(3)).unwrap();
    kill(&mut world, &[&failing[0].members[..], &failing[1].members].concat());
    world.run_for(micros(20)).unwrap();
    let pace = alone.0 as f64 / healthy.run(&mut world, SUM, 256 * KIB).0 as f64;
    assert!(pace >= 0.97, "{pace}");
    failing.into_iter().for_each(|group| disband(&mut world, group));
    world.finish().unwrap();
}

#[test]
fn all_groups_work_at_once() {
    let mut world = world();
    let mut groups: Vec<_> =
        (0..dpu_reduce::rtl::DEFAULT.groups).map(|_| Group::form(&mut world, 2)).collect();
    let kinds = [SUM, Kind::Sparse, Kind::Broadcast(1), Kind::AllGather].into_iter().cycle();
    // Together they want more slots than there are.
    let elements = [Element::I32, Element::F32, Element::Bf16].into_iter().cycle();
    groups.iter_mut().zip(elements).for_each(|(group, element)| group.element = element);
    let post = |(group, kind): (&mut Group, _)| group.post(&mut world, kind, 48 * KIB);
    let posted: Vec<_> = groups.iter_mut().zip(kinds).map(post).collect();
    groups.iter().zip(posted).for_each(|(group, it)| _ = group.complete(&mut world, it));
    assert_eq!(world.finish().unwrap().counters["reduce_collectives"], 16);
}
