//! Many keys in one request.

use dpu_abi::raap::Status;
use dpu_kv_host::abi::{self as kv, MAX_BATCH_KEYS, MAX_KEY_BYTES, Record, in_lanes};
use hdl_gen::Bundle;
use hdl_testbench::Result;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::rig::{CONNECTIONS, Call, IN_MEMORY, ON_CHIP, Rig};

/// The result of a batch, but for each record's version and lifetime.
fn summary(result: &[u8]) -> Vec<(bool, usize, Option<Vec<u8>>)> {
    let of = |(record, value): (Record, &[u8])| {
        (record.is_found, record.length.into(), record.has_value.then(|| value.to_vec()))
    };
    kv::records(result).map(of).collect()
}

#[test]
fn each_key_gets_a_record_and_its_value_if_that_has_room() -> Result {
    for capacity in [ON_CHIP, IN_MEMORY] {
        let mut rig = Rig::new(capacity, 50)?;
        let mut items = Vec::new();
        for index in 0..60 {
            let key_length = rig.random.random_range(2..=[8, 8, MAX_KEY_BYTES][index % 3]);
            let length = rig.random.random_range(0..=[8, 50, 120, 700][index % 4]);
            let (key, value) = (rig.bytes(key_length), (index % 5 > 0).then(|| rig.bytes(length)));
            if let Some(value) = &value {
                rig.call(Call::set(0, &key, value))?;
            }
            items.push((key, value));
        }
        let (mut calls, mut expected) = (Vec::new(), Vec::new());
        for _ in 0..150 {
            let count = rig.random.random_range(1..=MAX_BATCH_KEYS);
            let mut chosen =
                Vec::from_iter((0..count).map(|_| items.choose(&mut rig.random).unwrap()));
            chosen.truncate(kv::batch_length(chosen.iter().map(|it| it.0.len())));
            let mut room = rig.random.random_range(0..2000_usize);
            let keys = Vec::from_iter(chosen.iter().map(|it| &it.0));
            calls.push(Call {
                capacity: Record::BYTES * keys.len() + room,
                ..Call::get_many(0, &keys)
            });
            expected.push(Vec::from_iter(chosen.iter().map(|(_, value)| {
                let given = value.clone().filter(|value| in_lanes(value.len()) <= room);
                room -= given.as_ref().map_or(0, |value| in_lanes(value.len()));
                (value.is_some(), value.as_ref().map_or(0, Vec::len), given)
            })));
            // Another tenant's stores must not end up inside a result.
            calls.push(Call::set(1, &keys[0][..1], &[0xee; 150]));
        }
        rig.busy = 0.2;
        rig.bench.stall_all(0.2);
        rig.set_quota(1, 20)?;
        let given = expected.iter().flatten().filter(|record| record.2.is_some()).count();
        for (answer, expected) in rig.run(&calls, 12)?.iter().step_by(2).zip(expected) {
            assert_eq!((answer.status, summary(&answer.bytes)), (Status::Ok, expected));
            let mut rebuilt = Vec::new();
            for (record, value) in kv::records(&answer.bytes) {
                rebuilt.resize(in_lanes(rebuilt.len()), 0);
                rebuilt.extend([&record.to_bytes(), value].concat());
            }
            assert_eq!(answer.bytes, rebuilt, "the padding is zeros");
        }
        assert_eq!(rig.tally(0)?.hits, given as u64);
    }
    Ok(())
}

#[test]
fn a_malformed_batch_is_refused_and_the_next_is_served() -> Result {
    let mut rig = Rig::new(ON_CHIP, 51)?;
    rig.call(Call::set(0, b"key", b"value"))?;
    let keys = [&b"key"[..], &[7; 60], b"other"];
    let changed = |change: fn(&mut Vec<u8>)| {
        let mut call = Call::get_many(0, &keys);
        change(&mut call.body);
        (call, Status::BadArguments)
    };
    for (call, status) in [
        changed(|body| body[1] = 0),
        changed(|body| body[1] = 2),
        changed(|body| body[1] = 4),
        changed(|body| body[1] = 35),
        changed(|body| body[2] = 1),
        changed(|body| body[3] = 8),
        changed(|body| body[4] = 0),
        changed(|body| body[5] = 65),
        changed(|body| body.truncate(1)),
        changed(|body| body.truncate(8)),
        changed(|body| body.truncate(64)),
        changed(|body| body.truncate(85)),
        changed(|body| body.resize(200, 0)),
        (
            Call { capacity: 3 * Record::BYTES - 1, ..Call::get_many(0, &keys) },
            Status::BadArguments,
        ),
        (Call::get_many(CONNECTIONS, &keys), Status::NoNamespace),
    ] {
        assert_eq!(rig.call(call.clone())?.0, status, "{:?}", call.body);
        let found = summary(&rig.call(Call::get_many(0, &keys))?.1);
        assert_eq!(found, [(true, 5, Some(b"value".into())), (false, 0, None), (false, 0, None)]);
    }
    Ok(())
}
