//! Where a benchmark's operations come from.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::ycsb::{self, Action, Generator, Trace};

pub(super) struct Operation {
    pub action: Action,
    pub key: Vec<u8>,
    /// Empty unless it writes.
    pub value: Arc<[u8]>,
    /// The number of a generated record.
    pub record: Option<u64>,
}

pub(super) trait Script {
    fn next_operation(&mut self) -> Option<Operation>;

    fn ended(&mut self, _operation: &Operation) {}
}

impl<I: Iterator<Item = Operation>> Script for I {
    fn next_operation(&mut self) -> Option<Operation> {
        self.next()
    }
}

/// Makes up operations on numbered records.
pub(super) struct Author {
    random: ChaCha8Rng,
    sizes: RangeInclusive<usize>,
    key_bytes: Option<usize>,
}

impl Author {
    pub fn new(seed: u64, sizes: RangeInclusive<usize>, key_bytes: Option<usize>) -> Self {
        Self { random: dpu_workload::random(seed), sizes, key_bytes }
    }

    pub fn fork(&mut self) -> ChaCha8Rng {
        ChaCha8Rng::from_rng(&mut self.random)
    }

    fn operation(&mut self, action: Action, record: u64) -> Operation {
        let mut value = Vec::new();
        if action != Action::Read {
            value.resize(self.random.random_range(self.sizes.clone()), 0);
            self.random.fill_bytes(&mut value);
        }
        let key =
            self.key_bytes.map_or_else(|| ycsb::key(record), |bytes| format!("{record:0bytes$}"));
        Operation { action, key: key.into(), value: value.into(), record: Some(record) }
    }
}

/// Some operations of a core workload.
pub(super) struct Generated<'a> {
    pub author: &'a mut Author,
    pub generator: Generator,
    pub left: u64,
}

impl Script for Generated<'_> {
    fn next_operation(&mut self) -> Option<Operation> {
        self.left = self.left.checked_sub(1)?;
        let (action, record) = self.generator.choose(&mut self.author.random);
        Some(self.author.operation(action, record))
    }

    fn ended(&mut self, operation: &Operation) {
        if let Operation { action: Action::Insert, record: Some(record), .. } = *operation {
            self.generator.acknowledge(record);
        }
    }
}

/// Does the same to each of some records.
pub(super) fn sweep(author: &mut Author, action: Action, records: Range<u64>) -> impl Script {
    records.map(move |record| author.operation(action, record))
}

/// The operations of a trace.
pub(super) fn replay(trace: &Trace) -> impl Script {
    trace.operations().map(|(action, key, value)| Operation {
        action,
        key: key.into(),
        value: value.into(),
        record: None,
    })
}
