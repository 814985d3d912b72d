//! One request at a time.

use dpu_abi::hverb::RequestKind;
use dpu_abi::raap::Status;
use dpu_kv_host::abi::{
    self as kv, Body, MAX_INLINE_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES, Operation,
};
use hdl_testbench::Result;

use crate::rig::{CONNECTIONS, Call, IN_MEMORY, ON_CHIP, Rig};

const DONE: (Status, Vec<u8>) = (Status::Ok, Vec::new());
const MISS: (Status, Vec<u8>) = (Status::NotFound, Vec::new());

#[test]
fn keys_and_values_of_every_shape_come_back() -> Result {
    let lengths = [
        0,
        1,
        40,
        41,
        64,
        65,
        72,
        73,
        MAX_INLINE_BYTES,
        105,
        256,
        257,
        1000,
        4095,
        MAX_VALUE_BYTES,
    ];
    for capacity in [ON_CHIP, IN_MEMORY] {
        let mut rig = Rig::new(capacity, 1)?;
        assert_eq!(rig.read(kv::CAPACITY)?, capacity);
        for key_length in [1, 28, 29, 60, 61, MAX_KEY_BYTES] {
            let key = rig.bytes(key_length);
            assert_eq!(rig.call(Call::get(0, &key))?, MISS);
            for length in lengths {
                let value = rig.bytes(length);
                assert_eq!(rig.call(Call::set(0, &key, &value))?, DONE);
                assert_eq!(rig.call(Call::get(3, &key))?, (Status::Ok, value));
                assert_eq!(rig.usage(0)?, capacity.pages_for(key_length, length));
            }
            assert_eq!(rig.call(Call::delete(6, &key))?, DONE);
            assert_eq!(rig.call(Call::delete(6, &key))?, MISS);
            assert_eq!(rig.usage(0)?, 0);
        }
        let counts = [kv::HITS, kv::MISSES, kv::STORES, kv::EVICTIONS].map(|it| rig.read(it).ok());
        assert_eq!(counts, [90, 6, 90, 0].map(Some));
        rig.bench.lint()?;
    }
    Ok(())
}

#[test]
fn every_bit_of_a_key_counts_and_so_does_its_length() -> Result {
    let mut rig = Rig::new(ON_CHIP, 2)?;
    let with_bit = |bit: usize| {
        let mut key = vec![0; MAX_KEY_BYTES];
        key[bit / 8] = 1 << (bit % 8);
        key
    };
    let zeros = (1..=MAX_KEY_BYTES).map(|length| vec![0; length]);
    let keys: Vec<_> = zeros.chain((0..8 * MAX_KEY_BYTES).map(with_bit)).collect();
    rig.run(&Vec::from_iter(keys.iter().map(|key| Call::set(0, key, key))), 32)?;
    let answers = rig.run(&Vec::from_iter(keys.iter().map(|key| Call::get(0, key))), 32)?;
    assert_eq!(Vec::from_iter(answers.into_iter().map(|answer| answer.bytes)), keys);
    Ok(())
}

#[test]
fn a_bad_request_is_refused_by_name_and_the_old_value_stays() -> Result {
    let mut rig = Rig::new(IN_MEMORY, 3)?;
    let (key, old) = (b"key", rig.bytes(300));
    rig.call(Call::set(0, key, &old))?;
    rig.set_quota(0, 4)?;
    let changed = |change: fn(&mut Vec<u8>)| {
        let mut call = Call::set(0, key, b"new");
        change(&mut call.body);
        call
    };
    let raw = |operation, inline: &[u8], input| {
        Call::raw(0, Body::new(operation, key, inline).to_bytes(), input)
    };
    for (call, status) in [
        (Call::set(0, &[b'k'; MAX_KEY_BYTES + 1], b"new"), Status::KeyTooLong),
        (Call::get(0, &[b'k'; 196]), Status::KeyTooLong),
        (Call::set(0, key, &[1; MAX_VALUE_BYTES + 1]), Status::ValueTooLong),
        (Call::set(0, key, &vec![1; 65_536 + 200]), Status::ValueTooLong),
        (Call::set(0, key, &[1; 1025]), Status::NoRoom),
        (Call::set(CONNECTIONS, key, &[1; 1000]), Status::NoNamespace),
        (Call::get(CONNECTIONS, key), Status::NoNamespace),
        (Call::delete(CONNECTIONS, key), Status::NoNamespace),
        (Call::set(0, b"", b"new"), Status::BadArguments),
        (Call::raw(0, Vec::new(), &[]), Status::BadArguments),
        (raw(Operation::Set, &[1; MAX_INLINE_BYTES + 1], &[]), Status::BadArguments),
        (raw(Operation::Set, b"both", b"ways"), Status::BadArguments),
        (raw(Operation::Delete, b"value", &[]), Status::BadArguments),
        (changed(|body| body[0] = 10), Status::BadArguments),
        (raw(Operation::Increment, b"1", &[]), Status::BadArguments),
        (raw(Operation::Flush, &[], &[]), Status::BadArguments),
        (Call::flush(CONNECTIONS), Status::NoNamespace),
        (changed(|body| body[3] = 1), Status::BadArguments),
        (changed(|body| body[3] = 16), Status::BadArguments),
        (changed(|body| body.push(0)), Status::BadArguments),
        (changed(|body| body.truncate(34)), Status::BadArguments),
        (Call { kind: RequestKind::BoundRc, ..Call::raw(0, vec![], &[]) }, Status::BadArguments),
        (Call { dies_after: Some(0), ..Call::set(0, key, &[1; 1000]) }, Status::ConnectionFailed),
        (Call { dies_after: Some(2), ..Call::set(0, key, &[1; 1000]) }, Status::ConnectionFailed),
    ] {
        assert_eq!(rig.call(call.clone())?, (status, Vec::new()), "{:?}", call.body);
        assert_eq!(rig.call(Call::get(0, key))?, (Status::Ok, old.clone()));
    }
    assert_eq!(rig.usage(0)?, 3);
    Ok(())
}

#[test]
fn a_namespace_is_its_tenants_alone() -> Result {
    let mut rig = Rig::new(IN_MEMORY, 4)?;
    rig.call(Call::set(0, b"key", b"first"))?;
    assert_eq!(rig.call(Call::get(1, b"key"))?, MISS);
    assert_eq!(rig.call(Call::delete(1, b"key"))?, MISS);
    rig.call(Call::set(1, b"key", b"second"))?;
    assert_eq!(rig.call(Call::get(0, b"key"))?.1, b"first");

    rig.wipe(0)?;
    rig.set_quota(0, 10)?;
    assert_eq!(rig.call(Call::get(0, b"key"))?, MISS);
    assert_eq!(rig.call(Call::get(1, b"key"))?.1, b"second");
    assert_eq!(rig.read(kv::EVICTIONS)?, 0);

    // Each of these would name connection 0 or namespace 1 if it were cut short.
    assert!(!rig.attach(0, Some(5))? && !rig.attach(1024, Some(1))? && !rig.set_quota(5, 0)?);
    assert_eq!((rig.usage(5)?, rig.usage(1)?), (0, 1));
    assert_eq!(rig.call(Call::get(0, b"key"))?, MISS);
    rig.attach(1, None)?;
    assert_eq!(rig.call(Call::get(1, b"key"))?.0, Status::NoNamespace);
    Ok(())
}

#[test]
fn keys_with_one_hash_are_told_apart_and_another_seed_parts_them() -> Result {
    // With a seed of zero these share their tag and their rows, which the eviction shows.
    let (first, second) = (b"key:140002", b"key:376387");
    for (seed, evictions) in [([0; 16], 1), ([1; 16], 0)] {
        let mut rig = Rig::new(IN_MEMORY, 5)?;
        rig.seed(seed)?;
        rig.call(Call::set(0, first, b"first"))?;
        assert_eq!(rig.call(Call::get(0, second))?, MISS);
        rig.call(Call::set(0, second, b"second"))?;
        assert_eq!(rig.read(kv::EVICTIONS)?, evictions);
        let kept = if evictions == 0 { (Status::Ok, b"first".to_vec()) } else { MISS };
        assert_eq!(rig.call(Call::get(0, first))?, kept);
        assert_eq!(rig.call(Call::get(0, second))?.1, b"second");
    }
    Ok(())
}
