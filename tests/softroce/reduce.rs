//! Collectives from the guest, through the Rust library and the C example.

use std::thread;
use std::time::Duration;

use dpu_direct::{Connection, Element, Operator, Request, RequestError};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::client::{CREDENTIALS, NODE, TIMEOUT_SECONDS, Tenancy};
use crate::library::{connect, is_in_guest, this_test};

const WORKERS: usize = 3;
/// Several slots, and a last one that is not full.
const ELEMENTS: usize = 10_001;

#[test]
fn an_all_reduce_equals_the_guests_own_sum() {
    if is_in_guest() {
        return be_a_group();
    }
    let Some(mut tenancy) = Tenancy::open(&[]) else { return };
    let guest = tenancy.lab.guest();
    assert!(guest.run(&this_test()).contains("1 passed"));
    let worker = |rank| format!("all_reduce {NODE} {CREDENTIALS} {rank} 2");
    let said = guest.run(&format!("sh -c '{} & {} && wait $!'", worker(0), worker(1)));
    assert_eq!(said.matches("the last mean is 1498.5").count(), 2, "{said}");
    let counters = tenancy.lab.close();
    assert_eq!(counters.get("requests"), WORKERS as u64 + 1 + 2);
    counters.assert_zero(&["qp_failures", "rx_access_errors"]);
}

fn be_a_group() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut vector = || Vec::from_iter((0..ELEMENTS).map(|_| random.random::<i32>()));
    let vectors: [_; WORKERS] = std::array::from_fn(|_| vector());
    let sum = |index| vectors.iter().map(|it: &Vec<i32>| it[index]).fold(0, i32::wrapping_add);
    let expected = &Vec::from_iter((0..ELEMENTS).map(sum));

    let connections: [_; WORKERS] = std::array::from_fn(|_| connect(1));
    thread::scope(|scope| {
        for (rank, (connection, values)) in connections.iter().zip(&vectors).enumerate() {
            scope.spawn(move || {
                connection.join_group("guest", rank, WORKERS).unwrap();
                assert!(all_reduce(connection, values).unwrap() == *expected);
            });
        }
    });
    connections[1].close();
    assert!(matches!(all_reduce(&connections[0], &[1]), Err(RequestError::MemberLost)));
}

fn all_reduce(connection: &Connection, values: &[i32]) -> Result<Vec<i32>, RequestError> {
    let input = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
    let request = Request::all_reduce(Operator::Sum, Element::I32);
    let request = request.deadline(Duration::from_secs(TIMEOUT_SECONDS));
    let ack = connection.call(request.output(vec![0; input.len()]).input(input));
    let result = &ack.output.unwrap()[..ack.result?];
    Ok(result.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)).collect())
}
