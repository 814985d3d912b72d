//! A collective fails for all its members, with the reason. The final check finds its slots free.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use dpu_client_core::{CallError, Status};
use dpu_host_driver::{Element, Request};
use dpu_reduce_host::abi::{self as reduce, Format, Header, Operation, Terms};
use dpu_reduce_host::workload::form_group;
use dpu_sim::network::{Fate, client_host, wire_time};
use dpu_sim::{ClientId, ConnectOptions};
use hdl_gen::{Bundle, U};

use super::group::{acks, all_fail};
use super::*;
use crate::scene::KIB;

const RAW_SUM: Terms = Terms {
    operation: Operation::AllReduce,
    operator: reduce::Operator::Sum,
    variety: U::ZERO,
    format: Format::I32,
    root: 0,
    length: 4096,
};

fn body(terms: Terms, round: u32) -> Vec<u8> {
    Header { terms, round, deadline: 1000, purpose: 0, reserved: 0 }.to_bytes()
}

/// From now on, no frame reaches the clients or comes from them. Gives the time that the node's port
/// has spent on frames for them since.
pub fn kill(world: &mut World, clients: &[ClientId]) -> Rc<Cell<Picos>> {
    let macs: Vec<_> = clients.iter().map(|it| client_host(it.index()).mac).collect();
    let wasted = Rc::new(Cell::new(Picos::ZERO));
    let sum = Rc::clone(&wasted);
    world.network().set_hook(move |_, _, frame| {
        let is_dead = |address: &[u8]| macs.iter().any(|mac| mac == address);
        if is_dead(&frame[..6]) {
            sum.set(sum.get() + wire_time(frame.len()));
        }
        if is_dead(&frame[..6]) || is_dead(&frame[6..12]) { Fate::Drop } else { Fate::Pass }
    });
    wasted
}

/// Ends the connections, whatever they were waiting for.
pub fn disband(world: &mut World, group: Group) {
    for member in group.members {
        world.disconnect(member).unwrap();
        while world.async_ack_req(member).is_some() {}
    }
}

/// Posts a collective for all members but the last, and gives that one's request.
fn post_but_last(world: &mut World, group: &mut Group) -> Request {
    let mut parts = group.parts(SUM, 8 * KIB);
    let last = parts.pop().unwrap();
    group
        .members
        .iter()
        .zip(parts)
        .for_each(|(&it, part)| _ = world.async_post_req(it, part.request));
    last.request
}

#[test]
fn a_member_that_dies_fails_the_collective_and_breaks_the_group() {
    let mut world = world();
    let cases = [
        ("while it is read", SUM, 256 * KIB, 15),
        ("while it is read, and gets nothing", Kind::Reduce(Operator::Sum, 0), 256 * KIB, 15),
        ("as the root that is read", Kind::Broadcast(2), 256 * KIB, 15),
        ("while it only receives", Kind::Broadcast(0), 256 * KIB, 15),
        ("before its only WRITE", Kind::Broadcast(0), 64, 3),
        ("before its map is read", Kind::Sparse, 64 * KIB, 1),
    ];
    let of_floats = [
        ("while its floats are read", SUM, 256 * KIB, 15),
        ("while its pieces are read", Kind::ReduceScatter(Operator::Sum), 64 * KIB, 15),
        ("while its blocks are read", Kind::Sparse, 256 * KIB, 15),
    ];
    let cases = cases.map(|it| (it, Element::I32)).into_iter();
    for ((case, kind, length, lifetime), element) in
        cases.chain(of_floats.map(|it| (it, Element::F16)))
    {
        let mut group = Group::form_with(&mut world, 3, |_, it| it.policy.retry_limit = 2);
        group.element = element;
        world.settle().unwrap();
        group.post(&mut world, kind, length);
        world.run_for(micros(lifetime)).unwrap();
        kill(&mut world, &group.members[2..]);
        println!("A member dies {case}");
        all_fail(acks(&mut world, &group.members[..2]), &CallError::Status(Status::MemberLost));
        let _ = post_but_last(&mut world, &mut group);
        all_fail(acks(&mut world, &group.members[..2]), &CallError::Status(Status::MemberLost));
        disband(&mut world, group);
    }
    Group::form(&mut world, 2).run(&mut world, SUM, 200 * KIB);
    assert_eq!(world.finish().unwrap().counters["reduce_collectives"], 1);
}

#[test]
fn a_member_that_is_revoked_or_leaves_fails_it_at_once() {
    let mut world = world();
    for (is_under_way, is_revoked) in [(false, true), (true, true), (false, false), (true, false)] {
        let mut group = Group::form(&mut world, 3);
        if is_under_way {
            group.post(&mut world, SUM, 256 * KIB);
        } else {
            let _ = post_but_last(&mut world, &mut group);
        }
        world.run_for(micros(20)).unwrap();
        let (start, leaver) = (world.now(), group.members[2]);
        if is_revoked { world.disconnect(leaver) } else { super::group::leave(&mut world, leaver) }
            .unwrap();
        let told = if is_under_way && !is_revoked { 3 } else { 2 };
        all_fail(acks(&mut world, &group.members[..told]), &CallError::Status(Status::MemberLost));
        assert!(world.now() - start < micros(100));
        if is_revoked {
            group.members.pop();
            while world.async_ack_req(leaver).is_some() {}
        } else {
            // The same connections can make a new group.
            group.members[..2].iter().for_each(|&it| super::group::leave(&mut world, it).unwrap());
            form_group(&mut world, &group.members).unwrap();
            group.run(&mut world, SUM, 5000);
        }
        disband(&mut world, group);
    }
    world.finish().unwrap();
}

#[test]
fn a_missed_deadline_fails_it_on_time_for_the_latecomer_too_and_the_group_goes_on() {
    let mut world = world();
    let mut group = Group::form(&mut world, 3);
    for deadline in [100, 5000].map(Duration::from_micros) {
        group.deadline = deadline;
        let late = post_but_last(&mut world, &mut group);
        let punctual = acks(&mut world, &group.members[..2]);
        let waits = deadline..deadline + Duration::from_micros(20);
        assert!(punctual.iter().all(|ack| waits.contains(&ack.latency)), "{punctual:?}");
        all_fail(punctual, &CallError::Status(Status::DeadlineMissed));
        world.async_post_req(group.members[2], late);
        all_fail(acks(&mut world, &group.members[2..]), &CallError::Status(Status::DeadlineMissed));
        group.run(&mut world, SUM, 5000);
    }
    world.finish().unwrap();
}

#[test]
fn a_member_that_dies_before_it_posts_misses_the_deadline_and_the_wait_is_skipped() {
    // The watchdog's patience is less than the clients' resends take, added up.
    let mut world = Scene::with(|options| options.watchdog_cycles = 20_000).world;
    let mut group = Group::form_with(&mut world, 2, |_, options| {
        options.timing.longest_resend = Duration::from_secs(10);
    });
    group.deadline = Duration::from_secs(30);
    let before = world.report().unwrap().evaluated_cycles;
    kill(&mut world, &group.members[1..]);
    let last = post_but_last(&mut world, &mut group);
    world.async_post_req(group.members[1], last);
    let acks = acks(&mut world, &group.members[..1]);
    assert_eq!(acks[0].latency.as_millis(), 30_000);
    all_fail(acks, &CallError::Status(Status::DeadlineMissed));
    disband(&mut world, group);
    let cycles = world.finish().unwrap().evaluated_cycles - before;
    assert!((40_000..150_000).contains(&cycles), "{cycles} cycles");
}

#[test]
fn members_that_disagree_all_learn_why_and_the_group_goes_on() {
    use Status::{LengthMismatch, OperationMismatch, TypeMismatch};
    type Make = fn() -> Request;
    let sum: Make = || Request::all_reduce(Operator::Sum, Element::I32);
    let floats: Make = || Request::all_reduce(Operator::Sum, Element::F32);
    let cases: [(Make, Make, usize, _); 16] = [
        (sum, sum, 4100, LengthMismatch),
        (sum, sum, 0, LengthMismatch),
        (floats, floats, 4092, LengthMismatch),
        (Request::all_gather, Request::all_gather, 4095, LengthMismatch),
        (sum, floats, 4096, TypeMismatch),
        (sum, || Request::all_reduce(Operator::Sum, Element::U32), 4096, TypeMismatch),
        (floats, || Request::all_reduce(Operator::Average, Element::F32), 4096, OperationMismatch),
        (
            || Request::all_reduce(Operator::Sum, Element::F64),
            || Request::all_reduce(Operator::Average, Element::F64),
            4096,
            OperationMismatch,
        ),
        (sum, Request::barrier, 0, OperationMismatch),
        (floats, Request::barrier, 0, OperationMismatch),
        (sum, || Request::all_reduce(Operator::Average, Element::I32), 4096, OperationMismatch),
        (floats, || Request::all_reduce(Operator::Sum, Element::F64), 4096, TypeMismatch),
        (sum, || Request::all_reduce(Operator::Max, Element::I32), 4096, OperationMismatch),
        (sum, || Request::sparse_all_reduce(Element::I32), 4096, OperationMismatch),
        (sum, Request::all_gather, 4096, OperationMismatch),
        (
            || Request::reduce(Operator::Sum, Element::I32, 0),
            || Request::reduce(Operator::Sum, Element::I32, 1),
            4096,
            OperationMismatch,
        ),
    ];
    let mut world = world();
    let mut group = Group::form(&mut world, 3);
    for (turn, (usual, other, length, reason)) in cases.into_iter().enumerate() {
        let acks = group.call(&mut world, |rank| {
            let (request, length) = if rank == turn % 3 { (other, length) } else { (usual, 4096) };
            request().input(vec![1; length]).output(vec![0; 16 * KIB])
        });
        all_fail(acks, &reason.into());
        group.run(&mut world, SUM, 100);
    }
    let counters = world.finish().unwrap().counters;
    assert_eq!((counters["reduce_collectives"], counters["reduce_failures"]), (16, 16));
}

#[test]
fn one_members_small_output_or_bad_argument_fails_it_for_all() {
    let mut world = world();
    let mut group = Group::form(&mut world, 3);
    for (odd, input, output) in [(0, 4096, 4092), (2, 4096, 0), (0, 4095, 4096), (2, 4095, 4096)] {
        let acks = group.call(&mut world, |rank| {
            let [input, output] = if rank == odd { [input, output] } else { [4096; 2] };
            Request::all_reduce(Operator::Sum, Element::I32)
                .input(vec![1; input])
                .output(vec![0; output])
        });
        for ack in acks {
            let error = ack.result.unwrap_err();
            assert_eq!(matches!(error, CallError::Overflow { .. }), input == 4096, "{error}");
        }
        group.run(&mut world, SUM, 100);
    }
    world.finish().unwrap();
}

#[test]
fn an_output_is_too_small_even_if_its_missing_end_would_not_be_written() {
    let mut world = world();
    let mut group = Group::form(&mut world, 3);
    let mut vector = vec![0; 8 * KIB];
    vector[..4].copy_from_slice(&f32::INFINITY.to_le_bytes());
    let cases: [(fn() -> Request, usize); 5] = [
        (Request::all_gather, 3 * vector.len()),
        (|| Request::sparse_all_reduce(Element::I32), vector.len()),
        (|| Request::sparse_all_reduce(Element::F32), vector.len()),
        (|| Request::all_reduce(Operator::Sum, Element::I8), vector.len()),
        (|| Request::all_reduce(Operator::Sum, Element::F64), vector.len()),
    ];
    for (request, needed) in cases {
        let acks = group.call(&mut world, |rank| {
            request().input(vector.clone()).output(vec![0; needed - rank / 2 * KIB])
        });
        for error in acks.into_iter().map(|ack| ack.result.unwrap_err()) {
            assert!(matches!(error, CallError::Overflow { needed: it, .. } if it == needed));
        }
        group.run(&mut world, SUM, 100);
    }
    world.finish().unwrap();
}

#[test]
fn the_earliest_deadline_counts_whoever_posts_first() {
    let mut world = world();
    let group = Group::form(&mut world, 3);
    for deadlines in [[5000, 100], [100, 5000]] {
        let start = world.now();
        for (&member, deadline) in group.members.iter().zip(deadlines) {
            let request = Request::all_gather().deadline(Duration::from_micros(deadline));
            world.async_post_req(member, request);
            world.run_for(micros(20)).unwrap();
        }
        all_fail(acks(&mut world, &group.members[..2]), &CallError::Status(Status::DeadlineMissed));
        assert!((micros(100)..micros(150)).contains(&(world.now() - start)));
        world.async_post_req(group.members[2], Request::all_gather());
        all_fail(acks(&mut world, &group.members[2..]), &CallError::Status(Status::DeadlineMissed));
    }
    world.finish().unwrap();
}

#[test]
fn terms_that_the_library_would_not_send_are_refused() {
    let mut world = world();
    let group = Group::form(&mut world, 3);
    let scatter = Terms { operation: Operation::ReduceScatter, root: 2, length: 1364, ..RAW_SUM };
    let cases = [
        (Terms { operator: reduce::Operator::Average, ..RAW_SUM }, false),
        (Terms { format: Format::I64, length: 4092, ..RAW_SUM }, false),
        (Terms { format: Format::F16, length: 4095, ..RAW_SUM }, false),
        (Terms { format: Format::F16, length: 4094, ..RAW_SUM }, true),
        (Terms { operation: Operation::Barrier, ..RAW_SUM }, false),
        (Terms { operation: Operation::Broadcast, format: Format::F32, ..RAW_SUM }, false),
        (Terms { root: 1, ..scatter }, false),
        (Terms { length: 1368, ..scatter }, false),
        (Terms { length: 0x5555_5558, ..scatter }, false),
        (scatter, true),
    ];
    for (round, (terms, is_sound)) in (0..).zip(cases) {
        let request = || Request::new(reduce::NAME).body(body(terms, round));
        let acks = group.call(&mut world, |_| request().input(vec![1; 4096]).output(vec![0; 4096]));
        match is_sound {
            true => assert!(acks.iter().all(|ack| ack.result.is_ok())),
            false => all_fail(acks, &Status::BadArguments.into()),
        }
    }
    world.finish().unwrap();
}

#[test]
fn a_connection_outside_the_group_neither_contributes_nor_receives() {
    let mut world = world();
    let mut group = Group::form(&mut world, 2);
    let outsider = world.connect(&ConnectOptions::default()).unwrap();
    // The library would refuse it, so this is the very body that the missing member will send.
    let body = body(RAW_SUM, 0);
    let mut expected = Vec::new();
    for (rank, part) in group.parts(SUM, 4096).into_iter().enumerate() {
        let request = Request::new(reduce::NAME).body(body.clone());
        world.async_post_req(outsider, request.input(vec![1; 4096]).output(vec![0; 4096]));
        let refusal = acks(&mut world, &[outsider]);
        assert!(refusal[0].output.as_deref().unwrap().iter().all(|&byte| byte == 0));
        all_fail(refusal, &CallError::Status(Status::NoGroup));
        world.async_post_req(group.members[rank], part.request);
        expected.push(part.expected);
    }
    group.complete(&mut world, expected);
    world.finish().unwrap();
}
