//! One client's requests, one at a time.

use dpu_abi::sizes::Mtu;
use dpu_kv_host::abi::{self as kv, Operation};

use super::*;

#[test]
fn values_of_every_kind_of_length_come_back_whole() {
    let mut world = world();
    let options = ConnectOptions { mtu: Mtu::from_size(256).unwrap(), ..Default::default() };
    let clients = [connect(&mut world, 0, None), world.connect(&options).unwrap()];
    let lengths = [0, 1, 63, 64, 65, 104, 105, 255, 256, 257, 1000, 4095, 4096, 3];
    let key_lengths = [1, 27, 28, 29, 60, 61, 64].into_iter().cycle();
    for (id, (length, key_length)) in lengths.into_iter().zip(key_lengths).enumerate() {
        let key = vec![b'k'; key_length];
        set(&mut world, clients[id % 2], &key, value(id, length));
        for client in clients {
            assert_eq!(get(&mut world, client, &key), Some(value(id, length)), "{length} bytes");
        }
    }
    world.finish().unwrap();
}

#[test]
fn keys_are_compared_whole_and_can_be_deleted() {
    let mut world = world();
    let client = connect(&mut world, 0, None);
    let last_differs = [&[0; 63][..], &[1]].concat();
    let keys = [&[0][..], &[0, 0], &[0; 64], &last_differs];
    for (id, key) in keys.into_iter().enumerate() {
        assert_eq!(get(&mut world, client, key), None);
        set(&mut world, client, key, value(id, 8));
    }
    for (id, key) in keys.into_iter().enumerate() {
        assert_eq!(get(&mut world, client, key), Some(value(id, 8)));
        call(&mut world, client, Request::kv_delete(key)).unwrap();
        assert_eq!(get(&mut world, client, key), None);
        let again = call(&mut world, client, Request::kv_delete(key));
        assert!(matches!(again, Err(RequestError::NotFound)), "{again:?}");
    }
    world.finish().unwrap();
}

#[test]
fn what_is_over_a_limit_is_refused_by_name_and_the_old_value_stays() {
    let mut world = world();
    let client = connect(&mut world, 0, Some(2048));
    let (key, long_key) = ([7; 64], [7; 65]);
    set(&mut world, client, key, "old");
    // These pass the library's checks, so the node must refuse them itself.
    let raw = |key: &[u8], inline| {
        Request::new(kv::NAME).body(kv::Body::new(Operation::Set, key, inline).to_bytes())
    };
    for (request, cause) in [
        (Request::kv_set(long_key, vec![1]), "a key has 1 to 64 bytes, not 65"),
        (Request::kv_delete(""), "a key has 1 to 64 bytes, not 0"),
        (Request::kv_set(key, vec![1; 4097]), "a value has at most 4096 bytes, not 4097"),
        (raw(&long_key, &[1]), "a key has 1 to 64 bytes, not 65"),
        (raw(&key, &[]).input(vec![1; 4097]), "a value has at most 4096 bytes, not 4097"),
        (raw(&key, &[]).input(vec![1; 65_537]), "a value has at most 4096 bytes, not 65537"),
        (Request::kv_set(key, vec![1; 2049]), "has no room for the value"),
        (Request::kv_get(key).output(vec![0; 2]), "needs an output of 3 bytes"),
        (Request::kv_get(key).kv_lifetime(None).output(vec![0; 2]), "needs an output of 3 bytes"),
        (Request::kv_add(key, vec![1; 1000]), "has a value already"),
        (Request::kv_delete(key).kv_if_version(1), "has another version"),
        (Request::kv_increment(key, 1), "is not a decimal number"),
        (Request::kv_get_many(&[key; 4]), "has room for 3 of these, not for 4"),
        (Request::kv_get_many(&[key; 2]).output(vec![0; 47]), "does not accept the request's"),
    ] {
        let error = call(&mut world, client, request).unwrap_err().to_string();
        assert!(error.contains(cause), "no `{cause}` in: {error}");
        assert_eq!(get(&mut world, client, key).unwrap(), b"old");
    }
    world.finish().unwrap();
}
