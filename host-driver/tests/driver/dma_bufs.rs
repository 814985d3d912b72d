//! Which requests can take a dma-buf: those whose bytes the library need not touch.

use std::time::Duration;

use dpu_abi::raap::Status;
use dpu_host_driver::Element::{F32, F64, I8};
use dpu_host_driver::Operator::Sum;
use dpu_host_driver::{DmaBuf, Request};
use dpu_reduce_host::client::Membership;

use crate::client::connect_to;
use crate::stand_in;

/// Of a file whose bytes nothing can read.
fn dma_buf(length: usize) -> DmaBuf {
    DmaBuf::new(tempfile::tempfile().unwrap(), 0..length)
}

/// The lengths of the input and the output that the node is given, or else the request's error.
fn outcome(accelerator: &str, request: Request) -> Result<[u32; 2], String> {
    let (mut client, transport) = connect_to(accelerator, 4);
    Membership { rank: 0, size: 2 }.take_up(&mut client);
    client.async_post_req(request, Duration::ZERO);
    let sent = transport.take_sent().pop();
    // A collective that has a fault is sent without buffers, to use its round up.
    if let Some(header) = sent.filter(|it| it.input.length + it.output.length > 0) {
        return Ok([header.input.length, header.output.length]);
    }
    sent.into_iter().for_each(|it| transport.complete(it.credit, Status::BadArguments, 0));
    Err(client.async_ack_req(Duration::ZERO).unwrap().result.unwrap_err().to_string())
}

#[test]
fn a_request_takes_one_unless_the_cpu_would_have_to_touch_it() {
    let both = |request: Request| request.input(dma_buf(64)).output(dma_buf(128));
    for (accelerator, request) in [
        ("aes", Request::aes_ctr([0; 16])),
        ("aes", Request::aes_gcm_encrypt([0; 12], b"")),
        ("reduce", Request::all_reduce(Sum, F32)),
        ("reduce", Request::reduce_scatter(Sum, F32)),
    ] {
        assert_eq!(outcome(accelerator, both(request)), Ok([64, 128]));
    }
    assert_eq!(outcome("kv", Request::kv_set("key", dma_buf(8))), Ok([8, 0]));
    assert_eq!(outcome("kv", Request::kv_get("key").output(dma_buf(8))), Ok([0, 8]));

    for (accelerator, request) in [
        ("aes", both(Request::aes_gcm_encrypt([0; 12], b"header"))),
        ("aes", both(Request::aes_gcm_decrypt([0; 12], b""))),
        ("aes", Request::aes_gcm_decrypt([0; 12], b"").input(vec![0; 64]).output(dma_buf(64))),
        ("reduce", both(Request::all_gather())),
        ("reduce", both(Request::all_reduce(Sum, I8))),
        ("reduce", Request::all_reduce(Sum, F64).input(vec![0; 64]).output(dma_buf(64))),
    ] {
        assert!(outcome(accelerator, request).unwrap_err().contains("needs the CPU"));
    }
    let shared = dma_buf(64);
    let in_place = Request::all_reduce(Sum, F32).input(shared.clone()).output(shared);
    assert!(outcome("reduce", in_place).unwrap_err().contains("must be apart"));
}

#[test]
fn a_transport_without_an_rdma_device_refuses_one_and_gives_it_back() {
    let ack = stand_in::connect(1).0.call(Request::new("upper").input(dma_buf(5)));
    assert!(ack.result.unwrap_err().to_string().contains("only an RDMA device reaches one"));
    assert!(ack.input.unwrap().into_inner::<DmaBuf>().is_ok());
}
