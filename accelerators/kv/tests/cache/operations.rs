//! Every operation with every option, against a map in software.

use std::collections::HashMap;

use dpu_abi::raap::Status;
use dpu_kv_host::abi::{self as kv, Body, FOREVER, Operation, Options, Record, Terms, Unmet};
use hdl_gen::prelude::*;
use hdl_testbench::Result;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::rig::{Call, IN_MEMORY, ON_CHIP, Rig};

#[derive(Clone, Debug, Default)]
struct Item {
    value: Vec<u8>,
    flags: u32,
    version: u64,
    expiry: Option<u64>,
}

/// What memcached would do, but that versions count every attempt.
#[derive(Default)]
struct Model {
    items: HashMap<Vec<u8>, Item>,
    now: u64,
    version: u64,
}

type Failure = (Status, u32);

fn unmet(error: Unmet) -> Failure {
    (Status::CoreError, error as u32)
}

fn number(text: &[u8]) -> Option<u64> {
    let is_plain = text.len() <= kv::DIGITS && text.iter().all(u8::is_ascii_digit);
    str::from_utf8(text).ok().filter(|_| is_plain)?.parse().ok()
}

impl Model {
    fn run(&mut self, body: Body) -> std::result::Result<Vec<u8>, Failure> {
        let Body { operation, key, inline_value: value, options, terms } = body;
        let stores = Operation::STORING.contains(&operation);
        let counts = Operation::COUNTING.contains(&operation);
        self.version += u64::from(stores || counts || operation == Operation::Flush);
        self.items.retain(|_, item| item.expiry.is_none_or(|expiry| expiry > self.now));
        let mut item = match (self.items.get(key), operation) {
            (_, Operation::Flush) => {
                self.items.clear();
                return Ok(Vec::new());
            }
            (Some(_), Operation::Add) => return Err(unmet(Unmet::Exists)),
            (Some(item), _) if options.if_version && item.version != terms.version => {
                return Err(unmet(Unmet::Changed));
            }
            (Some(item), _) => item.clone(),
            (None, Operation::Set | Operation::Add) if !options.if_version => Item::default(),
            (None, _) => return Err((Status::NotFound, 0)),
        };
        if stores {
            let flags = if options.has_flags { terms.flags } else { 0 };
            item = Item { value: value.to_vec(), flags, version: self.version, expiry: None };
        } else if counts {
            let (held, amount) =
                number(&item.value).zip(number(value)).ok_or(unmet(Unmet::NotANumber))?;
            let is_up = operation == Operation::Increment;
            let sum = if is_up { held.wrapping_add(amount) } else { held.saturating_sub(amount) };
            (item.value, item.version) = (sum.to_string().into(), self.version);
        }
        if options.has_lifetime {
            item.expiry = (terms.lifetime < FOREVER).then(|| self.now + terms.lifetime);
        }
        let has_value = Operation::READING.contains(&operation);
        let record = Record {
            version: item.version,
            lifetime: item.expiry.map_or(FOREVER, |expiry| expiry - self.now),
            flags: item.flags,
            length: item.value.len() as u16,
            is_found: true,
            has_value,
            reserved: U::ZERO,
        };
        let mut result = if options.wants_record { record.to_bytes() } else { Vec::new() };
        result.extend(item.value.iter().filter(|_| has_value));
        match operation {
            Operation::Delete => self.items.remove(key),
            _ => self.items.insert(key.to_vec(), item),
        };
        Ok(result)
    }
}

/// Numbers at which digits carry, and sums wrap.
fn awkward_number(random: &mut impl Rng) -> u64 {
    let near = [0, u64::MAX, u64::MAX / 2, 10_u64.pow(random.random_range(0..20))];
    match random.random_range(0..4) {
        0 => random.random::<u64>() >> random.random_range(0..64),
        _ => near.choose(random).unwrap().wrapping_add_signed(random.random_range(-2..=2)),
    }
}

fn any_value(rig: &mut Rig) -> Vec<u8> {
    let odd = ["", "-1", "1 ", "1:", "/", "007", "18446744073709551616", "000000000000000000001"];
    let longest = match rig.random.random_range(0..10) {
        0..5 => return awkward_number(&mut rig.random).to_string().into(),
        5 => return odd.choose(&mut rig.random).unwrap().as_bytes().into(),
        6..9 => 130,
        _ => 1000,
    };
    let length = rig.random.random_range(0..=longest);
    rig.bytes(length)
}

#[test]
fn each_operation_does_what_the_model_does() -> Result {
    use Operation::*;
    let common = [Get, Get, Set, Set, Add, Replace, Touch, Increment, Increment, Decrement, Delete];
    for (capacity, count) in [(ON_CHIP, 3000), (IN_MEMORY, 500)] {
        let (mut rig, mut model) = (Rig::new(capacity, 40)?, Model::default());
        let keys = [1, 9, 40, 64].map(|length| rig.bytes(length));
        rig.busy = 0.2;
        for _ in 0..count {
            // The time base wraps around many times.
            model.now +=
                [0, 1, 5, 1 << 30][rig.random.random_range(0..40_usize).saturating_sub(36)];
            rig.set_time(model.now as u32)?;
            let (key, operation) =
                (keys.choose(&mut rig.random).unwrap(), *common.choose(&mut rig.random).unwrap());
            let value = match operation {
                Set | Add | Replace => any_value(&mut rig),
                Increment | Decrement => format!("{:020}", awkward_number(&mut rig.random)).into(),
                _ => Vec::new(),
            };
            let random = &mut rig.random;
            let mut options = Options {
                if_version: random.random_bool(0.2),
                has_lifetime: random.random_bool(0.3),
                has_flags: random.random(),
                wants_record: random.random(),
            };
            if operation == Delete {
                (options.wants_record, options.has_lifetime) = (false, false);
            }
            let terms = Terms {
                flags: random.random(),
                version: model.items.get(key).map_or(0, |it| it.version)
                    + u64::from(random.random_bool(0.3)),
                lifetime: *[0, 1, 6, 1 << 33, FOREVER, u64::MAX].choose(random).unwrap(),
            };
            let body = match random.random_bool(0.01) {
                true => Body::new(Flush, &[], &[]),
                false => Body { operation, key, inline_value: &value, options, terms },
            };
            let is_fetched =
                Operation::STORING.contains(&body.operation) && random.random_bool(0.2);
            let call = if is_fetched { Call::fetched(0, body) } else { Call::new(0, body) };
            let mut answer = rig.run(&[call], 1)?.remove(0);
            if let Some(record) = Record::from_bytes(&answer.bytes).filter(|_| options.wants_record)
            {
                let record = Record { lifetime: record.lifetime.min(FOREVER), ..record };
                answer.bytes[..Record::BYTES].copy_from_slice(&record.to_bytes());
            }
            let expected =
                model.run(body).map_or_else(|it| (it, Vec::new()), |it| ((Status::Ok, 0), it));
            assert_eq!(((answer.status, answer.code), answer.bytes), expected, "{body:?}");
        }
        rig.wipe(0)?;
        assert_eq!((rig.tally(0)?.items, rig.tally(0)?.pages, rig.read(kv::EVICTIONS)?), (0, 0, 0));
    }
    Ok(())
}

#[test]
fn increments_that_follow_each_other_closely_all_count_once() -> Result {
    for capacity in [ON_CHIP, IN_MEMORY] {
        let mut rig = Rig::new(capacity, 41)?;
        rig.call(Call::set(0, b"count", b"0"))?;
        rig.busy = 0.3;
        rig.bench.stall_all(0.2);
        let answers = rig.run(&vec![Call::count(3, Operation::Increment, b"count", 1); 120], 40)?;
        let mut counts =
            Vec::from_iter(answers.iter().map(|answer| number(&answer.bytes).unwrap()));
        counts.sort();
        assert_eq!(counts, Vec::from_iter(1..=120));
    }
    Ok(())
}

#[test]
fn a_flush_empties_one_namespace_and_its_tally_shows_that() -> Result {
    let mut rig = Rig::new(ON_CHIP, 42)?;
    for connection in [0, 1] {
        rig.run(&[b"a", b"b"].map(|key| Call::set(connection, key, &[1; 200])), 2)?;
    }
    rig.call(Call::flush(0))?;
    rig.call(Call::set(0, b"b", b"new"))?;
    let gets = [Call::get(0, b"a"), Call::get(0, b"b"), Call::get(1, b"a")];
    assert_eq!(Vec::from_iter(rig.run(&gets, 1)?.iter().map(|it| it.bytes.len())), [0, 3, 200]);
    let tally = |hits, misses, items, pages| kv::Tally { hits, misses, evictions: 0, items, pages };
    assert_eq!([rig.tally(0)?, rig.tally(1)?], [tally(1, 1, 1, 1), tally(1, 0, 2, 6)]);

    rig.wipe(0)?;
    assert!(rig.open(0, 1000)? && !rig.open(64, 0)? && rig.set_quota(0, 10)?);
    assert_eq!(rig.tally(0)?, tally(0, 0, 0, 0));
    let options = Options { wants_record: true, ..Options::default() };
    let (_, record) =
        rig.call(Call::new(0, Body { options, ..Body::new(Operation::Set, b"a", b"") }))?;
    assert_eq!(Record::from_bytes(&record).unwrap().version, 1001);
    Ok(())
}
