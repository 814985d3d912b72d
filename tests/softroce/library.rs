//! The Rust library in the guest. Each test runs itself there, in a copy of this program.

#[allow(dead_code)]
#[path = "../../examples/threads.rs"]
mod example;

use std::process::Command;
use std::time::Duration;
use std::{env, io, thread};

use ctr::cipher::{KeyIvInit, StreamCipher};
use dpu_direct::{
    Buffer, ConnectOptions, Connection, ConnectionError, ControlError, Reason, Request,
    RequestError,
};

use crate::cable::Sender;
use crate::client::{CREDENTIALS, NODE, TIMEOUT_SECONDS, Tenancy, aes};

const IN_GUEST: &str = "DPU_IN_GUEST";
pub const KEY: [u8; 16] = *b"the tenant's key";
const LEASE_SECONDS: u64 = 6;

pub fn is_in_guest() -> bool {
    env::var_os(IN_GUEST).is_some()
}

/// The guest's command that runs this same test.
pub fn this_test() -> String {
    format!("env {IN_GUEST}=1 suite --nocapture --exact {}", thread::current().name().unwrap())
}

pub fn connect(credits: usize) -> Connection {
    let mut options = ConnectOptions::default();
    (options.credits, options.timeout) = (Some(credits), Duration::from_secs(TIMEOUT_SECONDS));
    let connection = Connection::connect_with(NODE, CREDENTIALS, &options).unwrap();
    connection.load_aes_key(&KEY).unwrap();
    connection
}

pub fn key_stream(iv: [u8; 16], length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    ctr::Ctr128BE::<aes::Aes128>::new(&KEY.into(), &iv.into()).apply_keystream(&mut bytes);
    bytes
}

fn zeros(iv: [u8; 16], length: usize) -> Request {
    Request::aes_ctr(iv).input(vec![0; length]).output(vec![0; length])
}

#[test]
fn threads_share_a_connection_that_outlasts_its_lease() {
    if is_in_guest() {
        return share_a_connection();
    }
    let Some(mut tenancy) = Tenancy::open(&["--lease", &LEASE_SECONDS.to_string()]) else { return };
    assert!(tenancy.lab.guest().run(&this_test()).contains("is \"thread 3\""));
    let counters = tenancy.lab.close();
    assert_eq!(counters.get("requests"), 4 * 10 + 6 + 1);
    counters.assert_zero(&["qp_failures"]);
}

fn share_a_connection() {
    let connection = &connect(3);
    thread::scope(|scope| {
        for number in 0..4 {
            scope.spawn(move || call_repeatedly(connection, number));
        }
        // A child process must leave the registered memory alone.
        scope.spawn(|| assert!(Command::new("true").status().unwrap().success()));
        scope.spawn(|| example::run(NODE, CREDENTIALS).unwrap());
        thread::sleep(Duration::from_secs(LEASE_SECONDS + 1));
    });
    assert_eq!(*connection.call(zeros([9; 16], 20)).output.unwrap(), key_stream([9; 16], 20));
}

/// Odd threads register their buffers once. The longest results need a receipt.
fn call_repeatedly(connection: &Connection, number: u8) {
    let (mut input, mut output) = (Buffer::from(vec![0; 18_000]), Buffer::from(vec![0; 18_001]));
    if number % 2 == 1 {
        connection.register_input(&mut input).unwrap();
        connection.register_output(&mut output).unwrap();
    }
    for round in 0..10 {
        let (iv, length) = ([10 * number + round; 16], usize::from(round) * 2000);
        let request = Request::aes_ctr(iv).input_range(input, 0..length);
        let ack = connection.call(request.output_range(output, 1..1 + length));
        (input, output) = (ack.input.unwrap(), ack.output.unwrap());
        assert_eq!(output[1..][..ack.result.unwrap()], key_stream(iv, length));
    }
}

#[test]
fn a_revocation_ends_every_pending_request() {
    if is_in_guest() {
        return be_revoked();
    }
    let Some(mut tenancy) = Tenancy::open(&[]) else { return };
    tenancy.lab.guest().start_peer(&this_test());
    tenancy.lab.traffic(|traffic| traffic.longest = Some((Sender::Guest, 0)));
    tenancy.lab.guest().resume_peer();
    tenancy.tenant("revoke");
    assert!(tenancy.lab.guest().finish_peer().contains("1 passed"));
    tenancy.refuses(&aes(""), "revoked");
    assert_eq!(tenancy.lab.close().get("requests"), 1);
}

fn be_revoked() {
    let ask = |favour: &str| {
        println!("{favour}, then press Enter.");
        io::stdin().read_line(&mut String::new()).unwrap();
    };
    let connection = connect(2);
    assert_eq!(connection.call(zeros([0; 16], 64)).result.unwrap(), 64);
    ask("Stop the requests on the cable");
    (0..3).for_each(|_| _ = connection.async_post_req(zeros([0; 16], 64)));
    ask("Revoke the tenant");
    let were_sent = std::iter::from_fn(|| connection.poll_ack_req()).map(|ack| {
        assert!(ack.input.is_some() && ack.output.is_some());
        let (was_sent, cause) = match ack.result.unwrap_err() {
            RequestError::OutcomeUnknown(cause) => (true, cause),
            RequestError::NotSent(cause) => (false, cause),
            other => panic!("{other}"),
        };
        let ConnectionError::Control(ControlError::Ended(refusal)) = cause else {
            panic!("{cause}")
        };
        assert_eq!(refusal.reason, Reason::Revoked);
        was_sent
    });
    assert_eq!(Vec::from_iter(were_sent), [true, true, false]);
}
