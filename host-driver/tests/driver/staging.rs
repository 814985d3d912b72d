//! An input that is lent for one request is read from a copy, whose rkey outlasts the request.

use std::time::Duration;

use dpu_abi::raap::Status;
use dpu_client_core::Client;
use dpu_host_driver::Request;

use crate::client::connect_to;
use crate::mock_transport::MockTransport;

const SECOND: Duration = Duration::from_secs(1);

/// Makes a request of `length` bytes, and gives the rkey through which the node read it.
fn call(
    client: &mut Client<MockTransport>,
    nic: &MockTransport,
    length: usize,
    now: Duration,
) -> u32 {
    client
        .async_post_req(Request::new("core").input_range(vec![7; length + 2], 1..length + 1), now);
    let rkey = nic.take_sent()[0].input.rkey;
    let block = nic.0.borrow().regions[&rkey].0.to_vec();
    assert!(block[..length] == vec![7; length] && block[length..].iter().all(|&byte| byte == 0));
    nic.complete(0, Status::Ok, 0);
    assert_eq!(client.async_ack_req(now).unwrap().input.unwrap().len(), length + 2);
    rkey
}

#[test]
fn the_copy_is_wiped_at_the_ack_and_stays_registered_for_a_second() {
    let (mut client, nic) = connect_to("core", 1);
    let rkey = call(&mut client, &nic, 5000, Duration::ZERO);
    assert!(nic.0.borrow().regions[&rkey].0.iter().all(|&byte| byte == 0));
    assert_eq!(call(&mut client, &nic, 4100, SECOND / 2), rkey);
    client.poll(SECOND);
    assert!(nic.0.borrow().regions.contains_key(&rkey));
    client.poll(SECOND * 3 / 2);
    assert!(!nic.0.borrow().regions.contains_key(&rkey));

    call(&mut client, &nic, 1, SECOND * 2);
    client.close(SECOND * 2);
    assert!(nic.0.borrow().regions.is_empty());
}

#[test]
fn idle_copies_give_way_at_the_memlock_limit_oldest_first() {
    let (mut client, nic) = connect_to("core", 1);
    nic.0.borrow_mut().memlock_limit = Some(100_000);
    let rkeys = [(1, 10_000), (2, 30_000), (3, 64_000)]
        .map(|(millis, length)| call(&mut client, &nic, length, Duration::from_millis(millis)));
    assert_eq!(rkeys.map(|rkey| nic.0.borrow().regions.contains_key(&rkey)), [false, true, true]);

    client.async_post_req(Request::new("core").input(vec![0; 200_000]), SECOND / 2);
    let refusal = client.async_ack_req(SECOND / 2).unwrap();
    assert!(refusal.result.unwrap_err().to_string().contains("memlock limit"));
    assert_eq!(refusal.input.unwrap().len(), 200_000);
}
