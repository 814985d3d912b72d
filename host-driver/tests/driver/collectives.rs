//! What the library does for a collective, before and after the node.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use dpu_abi::raap::{RequestHeader, Status};
use dpu_host_driver::Element::{Bf16, Complex64, F32, F64, I8, I32};
use dpu_host_driver::Operator::{Average, Max, Min, Sum};
use dpu_host_driver::{Ack, Buffer, KeyCount, Request, RequestError};
use hdl_gen::Bundle;

use crate::mock_group::{MockGroup, bytes, integers, only_request};
use crate::stand_in;

const START: Duration = Duration::ZERO;

fn sum_of(values: &[i32]) -> Request {
    Request::all_reduce(Sum, I32).input(bytes(values)).output(vec![0; 4 * values.len()])
}

fn result(ack: &Ack) -> &[u8] {
    &ack.output.as_deref().unwrap_or_default()[..ack.result.clone().unwrap()]
}

fn error(ack: &Ack) -> String {
    ack.result.clone().unwrap_err().to_string()
}

#[test]
fn a_collective_has_the_manuals_body() {
    let (mut client, transport) = MockGroup::new(3).members.remove(0);
    let request = Request::reduce(Max, I32, 2).deadline(Duration::from_micros(1024));
    client.async_post_req(request.input(vec![0; 0x104]), START);
    let body = [[2, 2, 0, 2], [4, 1, 0, 0], [0; 4], [0xe8, 3, 0, 0], [0; 4]];
    assert_eq!(transport.0.borrow().sent[0][RequestHeader::BYTES..], body.concat());

    for (request, start, purpose) in [
        (Request::reduce_scatter(Average, Bf16), [6, 3, 0x30, 2, 8], [0, 0]),
        (Request::all_reduce(Average, I8), [0, 0, 6, 0, 96], [0, 0x83]),
        (Request::reduce(Sum, F64, 1), [4, 0, 5, 0, 24], [1, 0xa0]),
        (Request::barrier(), [7, 0, 0, 0, 0], [0, 0]),
    ] {
        let (mut client, transport) = MockGroup::new(3).members.remove(0);
        client.async_post_req(request.input(vec![0; 24]), START);
        let body = &transport.0.borrow().sent[0][RequestHeader::BYTES..];
        assert_eq!((&body[..5], &body[16..18]), (&start[..], &purpose[..]));
    }
}

#[test]
fn collectives_go_one_at_a_time_and_in_order() {
    let mut group = MockGroup::new(2);
    for (client, _) in &mut group.members {
        client.async_post_req(sum_of(&[1]), START);
        let halves = Request::all_reduce(Sum, F32).input(0.5_f32.to_le_bytes().to_vec());
        client.async_post_req(halves.output(vec![0; 4]), START);
        client.async_post_req(sum_of(&[3]), START);
        assert_eq!(client.outstanding(), 3);
    }
    for expected in [2, 1_f32.to_bits() as i32, 6] {
        assert!(group.next_acks().iter().all(|ack| integers(result(ack)) == [expected]));
    }
    assert!(group.members.iter().all(|it| it.0.outstanding() == 0 && it.1.lent() == 1));
}

#[test]
fn a_sparse_sum_skips_zero_blocks_and_clears_its_part_of_the_output() {
    let mut group = MockGroup::new(2);
    let vector = |rank: usize| {
        let mut values = vec![0; 9 * 256 + 3];
        (values[256 * rank + 255], values[9 * 256 + 2]) = (7, -1);
        values
    };
    let length = 4 * vector(0).len();
    let acks = group.run(|rank| {
        let request = Request::sparse_all_reduce(I32).input(bytes(&vector(rank)));
        request.output_range(vec![9; length + 8], 4..length + 8)
    });
    let sums = vector(0).into_iter().zip(vector(1)).map(|(a, b)| a + b);
    let expected = Vec::from_iter([0x0909_0909].into_iter().chain(sums).chain([0x0909_0909]));
    for (rank, ack) in acks.into_iter().enumerate() {
        assert_eq!(integers(&ack.output.unwrap()), expected);
        assert_eq!(integers(&ack.input.unwrap()), vector(rank));
    }
    assert_eq!(group.fetched, 2 * (1024 + 12));
}

#[test]
fn only_those_who_need_a_buffer_lend_one() {
    let mut group = MockGroup::new(3);
    let acks = group.run(|rank| match rank {
        1 => Request::broadcast(1).input(b"odd".to_vec()),
        _ => Request::broadcast(1).output(vec![0; 3]),
    });
    assert_eq!(Vec::from_iter(acks.iter().map(result)), [&b"odd"[..], b"", b"odd"]);

    let acks =
        group.run(|rank| Request::all_gather().input(vec![rank as u8; 2]).output(vec![9; 7]));
    assert!(acks.iter().all(|ack| result(ack) == [0, 0, 1, 1, 2, 2]));

    for (element, one) in [(I32, 1), (F32, 1_f32.to_bits() as i32)] {
        let acks = group.run(|rank| {
            let request =
                Request::reduce(Sum, element, 2).input(bytes(&[one * i32::from(rank == 0)]));
            if rank == 2 { request.output(vec![0; 4]) } else { request }
        });
        assert_eq!(Vec::from_iter(acks.iter().map(result)), [&[][..], &[], &one.to_le_bytes()]);
    }
}

#[test]
fn a_pair_is_a_padded_key_and_its_count() {
    let pairs =
        [KeyCount::new(b"a\0b", 0x0102).unwrap(), KeyCount::new([7; 24], u64::MAX).unwrap()];
    let encoded = KeyCount::encode(pairs);
    assert_eq!(encoded[..32], [&b"a\0b"[..], &[0; 21], &[2, 1], &[0; 6]].concat());
    assert_eq!(Vec::from_iter(KeyCount::decode(&encoded)), pairs);
    assert_eq!((pairs[0].key(), pairs[1].key()), (&b"a\0b"[..], &[7; 24][..]));
    assert!(
        KeyCount::new([7; 25], 1).unwrap_err().to_string().contains("at most 24 bytes, not 25")
    );
}

#[test]
fn a_fault_that_one_library_finds_fails_all_members_and_keeps_them_in_step() {
    let read_only = || Buffer::read_only(Arc::<[u8]>::from([0; 4]));
    let floats = || Request::all_reduce(Sum, F32).input(vec![0; 4]);
    let mut group = MockGroup::new(2);
    for (faulty, cause) in [
        (sum_of(&[1]).input(vec![0; 5]), "5 bytes is no whole number of elements of 4"),
        (Request::merge(0).input(vec![0; 33]).output(vec![]), "elements of 32"),
        (Request::broadcast(256).input(vec![]).output(vec![]), "has no rank 256"),
        (sum_of(&[1]).deadline(Duration::MAX), "a deadline is at most 1000s"),
        (sum_of(&[1]).input_range(vec![0; 4], 0..8), "do not lie inside"),
        (sum_of(&[1]).output(read_only()), "read-only"),
        (floats().output(read_only()), "read-only"),
        (Request::all_reduce(Sum, I8).input(vec![0; 4]).output(read_only()), "read-only"),
        (Request::all_reduce(Sum, F64).input(vec![0; 4]).output(vec![]), "elements of 8"),
        (Request::all_reduce(Max, Complex64).input(vec![]).output(vec![]), "no minimum or max"),
        (Request::reduce_scatter(Sum, I8).input(vec![0; 3]).output(vec![]), "no 2 equal pieces"),
    ] {
        let mut requests = [faulty, sum_of(&[1])].into_iter();
        let acks = group.run(|_| requests.next().unwrap());
        assert!(error(&acks[0]).contains(cause), "{}", error(&acks[0]));
        assert!(acks[0].input.is_some() && acks[0].output.is_some() && acks[1].result.is_err());
        assert_eq!(integers(result(&group.run(|_| sum_of(&[2]))[0])), [4]);
    }
}

#[test]
fn members_that_differ_fail_together() {
    let of = |start: Request, length, room| start.input(vec![1; length]).output(vec![9; room]);
    let mut group = MockGroup::new(2);
    for (other, cause) in [
        (of(Request::all_reduce(Max, I32), 8, 8), "differ in type"),
        (of(Request::all_reduce(Max, F32), 8, 8), "different operations"),
        (of(Request::sparse_all_reduce(F32), 8, 8), "different operations"),
        (of(Request::all_reduce(Sum, F32), 12, 12), "differ in length"),
        (of(Request::all_reduce(Sum, F32), 8, 7), "needs an output of 8 bytes"),
    ] {
        let mut requests = [of(Request::all_reduce(Sum, F32), 8, 8), other].into_iter();
        for ack in group.run(|_| requests.next().unwrap()) {
            assert!(error(&ack).contains(cause), "{}", error(&ack));
            assert!(ack.input.is_some() && ack.output.unwrap().iter().all(|&byte| byte == 9));
        }
    }
}

#[test]
fn the_time_out_allows_for_the_deadline_and_for_the_other_members() {
    let (mut client, _) = MockGroup::new(8).members.remove(0);
    client.async_post_req(sum_of(&[0; 1 << 17]).deadline(Duration::from_secs(5)), START);
    client.async_post_req(sum_of(&[0]), START);
    let allowed = Duration::from_millis(5000 + 1000 + 8 * 100);
    assert!(client.async_ack_req(allowed - Duration::from_nanos(1)).is_none());
    assert!(error(&client.async_ack_req(allowed).unwrap().convert()).contains("within 6.800s"));
    assert!(error(&client.async_ack_req(allowed).unwrap().convert()).contains("not sent"));
}

#[test]
fn a_waiting_collective_does_not_put_off_another_requests_time_out() {
    let (mut client, _) = MockGroup::new(2).members.remove(0);
    client.async_post_req(sum_of(&[]), START);
    client.async_post_req(Request::new("reduce"), START);
    assert!(
        error(&client.async_ack_req(Duration::from_secs(1)).unwrap().convert())
            .contains("within 1.000s")
    );
}

#[test]
fn a_member_that_has_left_starts_no_further_round() {
    let (mut client, transport) = MockGroup::new(2).members.remove(0);
    client.async_post_req(Request::all_reduce(Sum, F32).input(vec![]), START);
    client.async_post_req(sum_of(&[1]), START);
    let _ = dpu_reduce_host::client::resign(&mut client, START);
    client.async_post_req(sum_of(&[1]), START);
    transport.complete(only_request(&transport).0.credit, Status::Ok, 0);
    let acks = std::iter::from_fn(|| client.async_ack_req(START))
        .map(|it| it.convert::<dpu_host_driver::RequestError>());
    let ends = Vec::from_iter(acks.map(|ack| format!("{} {:?}", ack.id.index(), ack.result)));
    assert_eq!(ends, ["1 Err(MemberLost)", "2 Err(NoGroup)", "0 Ok(0)"]);
    assert!(transport.take_sent().is_empty());
}

#[test]
fn a_thread_leaves_while_another_waits_and_the_next_group_starts_afresh() {
    let (connection, node) = stand_in::connect(1);
    let mut values = [5, -1];
    assert!(matches!(connection.all_reduce_i32(Sum, &mut values), Err(RequestError::NoGroup)));
    connection.join_group("first", 1, 2).unwrap();
    node.with(|node| node.is_stalled = true);
    thread::scope(|scope| {
        let waiting = scope.spawn(|| connection.all_reduce_i32(Min, &mut values));
        drop(node.until(|node| !node.arrived.is_empty()));
        scope.spawn(|| connection.leave_group().unwrap());
        drop(node.until(|node| node.group.is_none()));
        node.with(|node| node.is_stalled = false);
        assert!(matches!(waiting.join().unwrap(), Err(RequestError::MemberLost)));
    });
    connection.join_group("second", 0, 3).unwrap();
    connection.all_reduce_i32(Sum, &mut values).unwrap();
    assert_eq!(values, [15, -3]);
    connection.close();
    assert!(connection.join_group("third", 0, 2).unwrap_err().to_string().contains("closed"));
}
