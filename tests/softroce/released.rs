//! The client programs of `tests/released`, as the tenant and with the agent's key of that release.

#[allow(dead_code)]
#[path = "../released/manual.rs"]
mod manual;
#[allow(dead_code)]
#[path = "../released/examples/threads.rs"]
mod threads;

use std::{env, fs, thread};

use dpu_direct::Connection;

use crate::client::{CREDENTIALS, IV, KEY, NODE, Tenancy};
use crate::library::{self, is_in_guest, key_stream, this_test};

#[test]
fn the_c_examples_run_with_their_own_header() {
    let Some(mut tenancy) = Tenancy::of_the_release() else { return };
    let arguments = format!("{NODE} {CREDENTIALS}");
    tenancy.encrypts(&format!("released_encrypt {arguments} {KEY} {IV} </bin/plain >/tmp/cipher"));
    let guest = tenancy.lab.guest();
    let counts = guest.run(&format!("released_cache {arguments} ann bo ann"));
    assert!(counts.contains("ann: 2") && counts.contains("bo: 1"), "{counts}");
    let worker = |rank| format!("released_all_reduce {arguments} {rank} 2");
    let said = guest.run(&format!("sh -c '{} & {} && wait $!'", worker(0), worker(1)));
    assert_eq!(said.matches("the last mean is 1498.5").count(), 2, "{said}");
    tenancy.lab.close().assert_zero(&["qp_failures", "rx_access_errors"]);
}

#[test]
fn the_rust_example_and_the_manuals_snippets_run() {
    if is_in_guest() {
        threads::run(NODE, CREDENTIALS).unwrap();
        return follow_the_manual();
    }
    let Some(mut tenancy) = Tenancy::of_the_release() else { return };
    let said = tenancy.lab.guest().run(&this_test());
    assert!((1..=3).all(|number| said.contains(&format!("is \"thread {number}\""))), "{said}");
    assert!(said.contains("1 passed"));
    tenancy.lab.close().assert_zero(&["qp_failures", "rx_access_errors"]);
}

fn follow_the_manual() {
    env::set_current_dir("/tmp").unwrap();
    fs::copy(CREDENTIALS, "alice.credentials").unwrap();
    let key = library::KEY;
    assert_eq!(manual::ctr(key, [7; 16], vec![0; 100]).unwrap(), key_stream([7; 16], 100));

    let connect = || Connection::connect(NODE, CREDENTIALS).unwrap();
    let (connection, text) = (connect(), b"a message");
    assert_eq!(manual::gcm(&connection, key, [7; 12], b"header", text.into()).unwrap(), text);
    manual::cache(&connection).unwrap();

    let words = |numbers: [i32; 2]| numbers.map(i32::to_le_bytes).concat();
    let members: [_; 8] = std::array::from_fn(|_| connect());
    thread::scope(|scope| {
        for (rank, connection) in members.iter().enumerate() {
            scope.spawn(move || {
                let own = words([rank as i32, -1]);
                assert_eq!(manual::sum(connection, rank, own.clone()).unwrap(), words([28, -8]));
                connection.leave_group().unwrap();
                let gradient = manual::train(connection, rank, 8, vec![0.5; 3], own, vec![0; 8]);
                assert_eq!(gradient.unwrap(), [4.0; 3]);
                let ack = connection.poll_ack_req().unwrap();
                assert_eq!(ack.output.unwrap()[..ack.result.unwrap()], words([28, -8]));
            });
        }
    });
}
