//! Every collective gives the stated result, whatever the link does.

use std::cell::Cell;
use std::rc::Rc;

use dpu_host_driver::{Element, Request};
use dpu_reduce_host::workload::form_group;
use dpu_sim::network::{Direction, Fate};
use dpu_sim::wire::{Body, Frame, Opcode};
use rand::Rng;

use super::group::acks;
use super::*;
use crate::scene::{KIB, MIB};
use crate::sizes::Node;

fn every_kind(root: usize) -> [Kind; 10] {
    [
        SUM,
        Kind::AllReduce(Operator::Min),
        Kind::AllReduce(Operator::Max),
        Kind::Sparse,
        Kind::Reduce(Operator::Sum, root),
        Kind::Reduce(Operator::Min, root),
        Kind::ReduceScatter(Operator::Sum),
        Kind::ReduceScatter(Operator::Average),
        Kind::Broadcast(root),
        Kind::AllGather,
    ]
}

#[test]
fn every_collective_takes_lengths_around_a_beat_a_block_and_a_slot() {
    let mut world = world();
    let mut group = Group::mixed(&mut world, 3);
    for (turn, length) in
        [0, 4, 60, 64, 68, 1020, 1028, 4092, 4100, 8188, 8192, 8196, 16_388].into_iter().enumerate()
    {
        every_kind(turn % 3).into_iter().for_each(|kind| _ = group.run(&mut world, kind, length));
    }
    for length in [1, 63, 4097, 9999] {
        group.run(&mut world, Kind::Broadcast(1), length);
        group.run(&mut world, Kind::AllGather, length);
    }
    let counters = world.finish().unwrap().counters;
    assert_eq!((counters["reduce_collectives"], counters["reduce_failures"]), (138, 0));
}

#[test]
fn every_type_has_every_reduction() {
    let mut world = world();
    let mut group = Group::mixed(&mut world, 3);
    for (turn, &element) in Element::ALL.iter().enumerate() {
        group.element = element;
        let size = element.bytes();
        // The node's own types also meet the ends of a slot's halves.
        let longer = if turn < 5 { &[4096, 4096 + size, 8192 + size][..] } else { &[] };
        for &length in [0, 67 * size].iter().chain(longer) {
            for kind in &every_kind(turn % 3)[..8] {
                use Operator::{Max, Min};
                let orders = matches!(kind, Kind::AllReduce(Min | Max) | Kind::Reduce(Min, _));
                if !orders || element == element.real() {
                    group.run(&mut world, *kind, length);
                }
            }
        }
    }
    assert_eq!(world.finish().unwrap().counters["reduce_failures"], 0);
}

#[test]
fn a_barrier_ends_once_the_last_member_has_come() {
    let mut world = world();
    let group = Group::form(&mut world, 3);
    group.members[1..].iter().for_each(|&it| _ = world.async_post_req(it, Request::barrier()));
    world.run_for(micros(200)).unwrap();
    assert!(group.members.iter().all(|&it| world.async_ack_req(it).is_none()));
    world.async_post_req(group.members[0], Request::barrier());
    assert!(acks(&mut world, &group.members).iter().all(|ack| matches!(ack.result, Ok(0))));
    world.finish().unwrap();
}

#[test]
fn a_vector_may_be_longer_than_all_slots() {
    let mut world = world();
    let mut group = Group::mixed(&mut world, 2);
    // The sparse one's map is longer than a beat too.
    for kind in [SUM, Kind::Sparse] {
        group.run(&mut world, kind, 600 * KIB + 4);
    }
    world.finish().unwrap();
}

#[test]
fn sparse_maps_may_be_longer_than_a_slot() {
    let mut world = world();
    // With over 32 members, a slot holds the maps of 1 MiB.
    let group = Group::mixed(&mut world, 33);
    let length = 2 * MIB + 5 * KIB + 4;
    let blocks = |rank: usize| [rank, 1023 - rank / 32, 1024 + 7 * rank, 2053 - rank % 3];
    let mut sum = vec![0; length];
    let acks = group.call(&mut world, |rank| {
        let mut vector = vec![0; length];
        for block in blocks(rank) {
            vector[block * KIB] = 1;
            sum[block * KIB] += 1;
        }
        Request::sparse_all_reduce(Element::I32).input(vector).output(vec![9; length])
    });
    assert!(acks.into_iter().all(|ack| ack.result.is_ok() && ack.output.unwrap()[..] == sum[..]));
    world.finish().unwrap();
}

#[test]
#[ignore = "builds three more nodes"]
fn the_smallest_and_the_largest_reducer_serve_as_many_groups_as_the_agent_allows() {
    for (tables, size, count) in [
        ("groups = 2\nslots = 16\npairs = 256", 9, 2),
        ("groups = 64\nslots = 512\npairs = 65536", 2, 60),
        ("groups = 4\n[sizes]\nreplay_bytes = '64 KiB'\ninbox_bytes = '64 KiB'", 32, 2),
    ] {
        let config = format!("builtin = ['reduce']\n[rmt]\nenabled = false\n[reduce]\n{tables}");
        let mut world = Node::of(&config).scene().world;
        let form = |_| Group::form_with(&mut world, size, |_, options| options.credits = 1);
        let mut groups: Vec<_> = (0..count).map(form).collect();
        groups.iter_mut().step_by(2).for_each(|group| group.element = Element::Bf16);
        for kind in every_kind(1) {
            let length = if matches!(kind, Kind::AllGather | Kind::ReduceScatter(_)) {
                4100
            } else {
                40 * KIB
            };
            let posted: Vec<_> =
                groups.iter_mut().map(|it| it.post(&mut world, kind, length)).collect();
            groups.iter().zip(posted).for_each(|(group, it)| _ = group.complete(&mut world, it));
        }
        let post = |it| merges::post(&mut world, it, &vec![300; size], 1000);
        let posted: Vec<_> = groups.iter_mut().map(post).collect();
        groups
            .iter()
            .zip(&posted)
            .for_each(|(it, sums)| _ = merges::complete(&mut world, it, sums));
        let mut options = dpu_sim::ConnectOptions::default();
        options.policy.limits = super::group::no_quota();
        let more = [(); 2].map(|()| world.connect(&options).unwrap());
        let refusal = form_group(&mut world, &more).unwrap_err().to_string();
        assert!(refusal.contains(if size == 9 { "in use" } else { "`replay_bytes`" }), "{refusal}");
        world.finish().unwrap();
    }
}

#[test]
fn sixty_four_members_take_part() {
    let mut world = world();
    let mut group = Group::mixed(&mut world, 64);
    for kind in [SUM, Kind::Sparse, Kind::Reduce(Operator::Max, 63), Kind::Broadcast(40)] {
        group.run(&mut world, kind, 4100);
    }
    group.run(&mut world, Kind::AllGather, 36);
    group.run(&mut world, Kind::ReduceScatter(Operator::Sum), 36);
    world.finish().unwrap();
}

#[test]
fn members_may_post_far_apart_and_far_ahead() {
    let mut world = world();
    let mut group = Group::form(&mut world, 3);
    let mut rounds = every_kind(2).map(|kind| group.parts(kind, 5000));
    let mut expected = rounds.each_ref().map(|_| Vec::new());
    for &member in group.members.iter().rev() {
        for (round, expected) in rounds.iter_mut().zip(&mut expected) {
            let part = round.pop().unwrap();
            world.async_post_req(member, part.request);
            expected.insert(0, part.expected);
        }
        world.run_for(micros(300)).unwrap();
    }
    expected.into_iter().for_each(|round| _ = group.complete(&mut world, round));
    world.finish().unwrap();
}

#[test]
fn zero_blocks_travel_neither_way() {
    let mut world = world();
    let group = Group::form(&mut world, 2);
    let payload = Rc::new(Cell::new([0; 2]));
    let seen = Rc::clone(&payload);
    world.network().set_hook(move |direction, _, frame| {
        if let Body::Roce(_, packet) = Frame::parse(frame).unwrap().body
            && packet.bth.opcode != Opcode::UD_SEND
        {
            let mut bytes = seen.get();
            bytes[usize::from(direction == Direction::FromNode)] += packet.payload.len();
            seen.set(bytes);
        }
        Fate::Pass
    });
    let vector = |blocks: &[(usize, u8)]| {
        let mut vector = vec![0; 256 * KIB];
        blocks.iter().for_each(|&(block, value)| vector[block * KIB + 8] = value);
        vector
    };
    let inputs = [vector(&[(0, 1), (77, 2)]), vector(&[(77, 4), (78, 8), (255, 16)])];
    let acks = group.call(&mut world, |rank| {
        Request::sparse_all_reduce(Element::I32)
            .input(inputs[rank].clone())
            .output(vec![9; 256 * KIB])
    });
    let sum = vector(&[(0, 1), (77, 6), (78, 8), (255, 16)]);
    assert!(acks.into_iter().all(|ack| ack.result.is_ok() && ack.output.unwrap()[..] == sum[..]));
    // Besides the blocks, each member has a map of 32 bytes and a receipt of 8.
    assert_eq!(payload.get(), [5 * KIB + 2 * 32, 2 * (4 * KIB + 8)]);
    world.finish().unwrap();
}

/// Two groups at once make `rounds` collectives each, of up to `longest` bytes.
fn under_faults(seed: u64, chances: [f64; 4], rounds: usize, longest: usize) {
    let mut world = faulty_world(seed, chances);
    let mut groups = [2, 5].map(|size| Group::mixed(&mut world, size));
    for (round, kind) in every_kind(1).into_iter().cycle().take(rounds).enumerate() {
        let posted = groups.each_mut().map(|group| {
            let length = 8 * group.random.random_range(0..longest / 8);
            group.element = Element::ALL[group.random.random_range(0..5)];
            let other =
                if group.members.len() == 2 { every_kind(0)[(round + 3) % 10] } else { kind };
            group.post(&mut world, other, length)
        });
        groups.iter().zip(posted).for_each(|(group, it)| _ = group.complete(&mut world, it));
    }
    let report = world.finish().unwrap();
    for ((fault, count), chance) in report.network.link_faults().into_iter().zip(chances) {
        assert_eq!(count > 0, chance > 0.0, "{fault}");
    }
    assert_eq!(report.counters["reduce_collectives"], 2 * rounds as u64);
}

#[test]
fn no_fault_of_the_link_changes_a_result() {
    for fault in 0..4 {
        let chances = std::array::from_fn(|index| if index == fault { 0.03 } else { 0.0 });
        under_faults(fault as u64, chances, 10, 12 * KIB);
    }
    under_faults(4, [0.02; 4], 10, 24 * KIB);
}

#[test]
#[ignore = "a soak of some minutes"]
fn soak() {
    for seed in 100..112 {
        under_faults(seed, [[0.003, 0.01, 0.03][seed as usize % 3]; 4], 24, 200 * KIB);
    }
}

#[test]
fn the_loss_of_any_one_frame_is_recovered() {
    let mut world = world();
    let mut group = Group::form(&mut world, 2);
    let countdown = Rc::new(Cell::new(0_i32));
    let left = Rc::clone(&countdown);
    world.network().set_hook(move |_, _, _| {
        if left.replace(left.get() - 1) == 1 { Fate::Drop } else { Fate::Pass }
    });
    for frame in 1.. {
        world.settle().unwrap();
        countdown.set(frame);
        group.run(&mut world, SUM, 4100);
        world.settle().unwrap();
        if countdown.get() > 0 {
            assert!(frame > 14, "an all-reduce of only {frame} frames");
            break;
        }
    }
    world.finish().unwrap();
}
