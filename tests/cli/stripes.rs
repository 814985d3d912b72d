//! Requests that are spread over several connections to one node.

use ::aes::cipher::{KeyIvInit, StreamCipher};
use dpu_direct::Element::I32;
use dpu_direct::Operator::Sum;
use dpu_direct::{ConnectOptions, Connection, Request, RequestError};

use super::*;
use crate::serve::Server;

const KIB: usize = 1 << 10;

#[test]
fn a_striped_request_has_the_result_of_a_whole_one_and_other_requests_stay_whole() {
    let folder = Folder::new();
    folder.dpu("tenant create alice --state state").succeeds();
    let _server = Server::of(&mut folder.dpu("serve --state state --json --programs node"));
    let (address, credentials) =
        (format!("sim:{}", folder.path("node").display()), folder.path("alice.credentials"));
    let mut options = ConnectOptions::default();
    options.stripes = 3;
    let connection = Connection::connect_with(&address, &credentials, &options).unwrap();
    let requests = || connection.simulated_counters().unwrap().unwrap()["requests"];

    // The counter wraps within the first share.
    let iv = (u128::MAX - 7).to_be_bytes();
    let ctr = |input: &[u8], room| Request::aes_ctr(iv).input(input.to_vec()).output(vec![7; room]);
    let keyless = connection.call(ctr(&[0; 128 * KIB], 128 * KIB));
    assert!(keyless.result.is_err() && keyless.input.is_some() && keyless.output.is_some());
    for (length, shares) in [(128 * KIB - 1, 1), (128 * KIB, 2), (300 * KIB + 5, 3)] {
        let (key, before) = ([shares as u8; 16], requests());
        connection.load_aes_key(&key).unwrap();
        let mut text = Vec::from_iter((0..length).map(|at| (at / 3) as u8));
        let ack = connection.call(ctr(&text, length + 2));
        ctr::Ctr128BE::<::aes::Aes128>::new(&key.into(), &iv.into()).apply_keystream(&mut text);
        assert_eq!((ack.result.unwrap(), requests() - before), (length, shares));
        assert!(*ack.output.unwrap() == [&text[..], &[7; 2]].concat());
    }
    let cramped = connection.call(ctr(&[0; 128 * KIB], 127 * KIB)).result;
    assert!(matches!(cramped, Err(RequestError::Overflow { .. })), "{cramped:?}");

    let group = [connection, Connection::connect(&address, &credentials).unwrap()];
    for (rank, member) in group.iter().enumerate() {
        member.join_group("pair", rank, 2).unwrap();
    }
    for member in &group {
        member.async_post_req(Request::all_reduce(Sum, I32).input(vec![1; 8]).output(vec![0; 8]));
    }
    assert!(group.iter().all(|it| *it.poll_ack_req().unwrap().output.unwrap() == [2; 8]));

    let listed = Connection::connect_with(&format!("{address},{address}2"), credentials, &options);
    assert!(listed.unwrap_err().to_string().contains("stripes need one node"));
}

#[test]
fn eight_stripes_keep_most_of_the_rate_under_loss_and_reordering() {
    let all = "--loss 0.01 --reorder 0.01 --duplicate 0.01 --corrupt 0.01";
    for (faults, least) in [(all, 70.0), ("--loss 0.01", 85.0), ("--reorder 0.1", 45.0)] {
        let bench = "dpu bench aes --size 8MiB --requests 1 --stripes 8 --json";
        let printed = Folder::new().run(faults, bench).succeeds().stdout;
        let report = serde_json::from_slice(&printed).unwrap();
        assert!(number(&report, "/goodput_gbps") >= least, "{faults}: {report}");
    }
}
