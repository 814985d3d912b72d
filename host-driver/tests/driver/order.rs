//! Which operations of the cache wait for which.

use std::time::Duration;

use dpu_abi::raap::Status;
use dpu_client_core::Client;
use dpu_host_driver::Request;
use dpu_kv_host::abi::{self as kv, Operation};

use crate::client::connect_to;
use crate::mock_transport::MockTransport;

const NOW: Duration = Duration::ZERO;

fn post(requests: impl IntoIterator<Item = Request>) -> (Client<MockTransport>, MockTransport) {
    let (mut client, transport) = connect_to(kv::NAME, 16);
    for request in requests {
        client.async_post_req(request, NOW);
    }
    (client, transport)
}

/// The requests that are in flight together, if each time all of them are answered.
fn waves(requests: impl IntoIterator<Item = Request>) -> Vec<Vec<u64>> {
    let ((mut client, transport), mut waves) = (post(requests), Vec::new());
    while client.outstanding() > 0 {
        for header in transport.take_sent() {
            transport.complete(header.credit, Status::NotFound, 0);
        }
        let acks = std::iter::from_fn(|| client.async_ack_req(NOW));
        let mut wave: Vec<_> = acks.map(|ack| ack.id.index()).collect();
        assert!(!wave.is_empty(), "stuck after {waves:?}");
        wave.sort();
        waves.push(wave);
    }
    waves
}

fn set(key: &str) -> Request {
    Request::kv_set(key, vec![1; 2000])
}

#[test]
fn only_gets_of_one_key_overlap_and_other_keys_do_not_wait() {
    let (get, delete) = (Request::kv_get, Request::kv_delete);
    let one_key = [get("a"), get("a"), set("a"), get("a"), get("a"), delete("a"), set("a")];
    let others = [set("aa"), get("b"), get("aa")];
    assert_eq!(
        waves(one_key.into_iter().chain(others)),
        [&[0, 1, 7, 8][..], &[2, 9], &[3, 4], &[5], &[6]]
    );
}

#[test]
fn an_unordered_operation_neither_waits_nor_is_waited_for() {
    let requests = [set("a").unordered(), set("a"), set("a").unordered(), set("a")];
    assert_eq!(waves(requests), [&[0, 1, 2][..], &[3]]);
}

#[test]
fn a_body_that_the_caller_made_takes_its_turn_too() {
    let raw = |body: &[u8]| Request::new("kv").body(body);
    let delete = kv::Body::new(Operation::Delete, b"a", &[]).to_bytes();
    let requests = [set("a"), raw(&delete), set("a"), raw(&delete[..4]), raw(&delete[..1])];
    assert_eq!(waves(requests), [&[0, 3, 4][..], &[1], &[2]]);
}

#[test]
fn a_request_that_fails_its_checks_holds_nobody_up() {
    let outside = || Request::kv_set_range("a", vec![0; 200], 0..201);
    assert_eq!(waves([outside(), set("a"), outside(), set("a")]), [&[0, 1, 2][..], &[3]]);
}

#[test]
fn those_that_wait_when_the_connection_ends_were_not_sent() {
    let (mut client, transport) = post([set("a"), set("a"), set("a")]);
    assert_eq!(client.outstanding(), 3);
    client.close(NOW);
    let acks = std::iter::from_fn(|| client.async_ack_req(NOW));
    let not_sent = acks
        .map(|ack| (matches!(ack.result, Err(dpu_client_core::CallError::NotSent(_))), ack.input));
    assert!(
        not_sent
            .map(|(it, input)| (it, input.unwrap().len()))
            .eq([false, true, true].map(|it| (it, 2000)))
    );
    assert_eq!((transport.take_sent().len(), client.outstanding()), (1, 0));
}
