//! Finds a key that has not been used for long, in an index that is too far away for lists.

use dpu_abi::memory::MemoryReadSig;
use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use super::{SearchSig, VictimSig};
use crate::rtl::index::external::{place_in, ways_in};
use crate::rtl::memory::{Layout, read_of};

/// The keys of which the oldest is evicted. It is in the older half in all but one case in 256.
const SAMPLE: usize = 8;
const BURST_WORDS: usize = 8;
const BURSTS_IN_FLIGHT: usize = 4;

/// The oldest of some keys.
#[derive(Clone, Copy, Signal)]
struct Sample {
    keys: UInt,
    age: UInt,
    place: UInt,
}

impl Sample {
    fn yields_to(self, other: Self) -> Bool {
        other.keys.any() & (other.age.gt(self.age) | !self.keys.any())
    }

    fn with(self, other: Self) -> Self {
        Self { keys: self.keys + other.keys, ..self.yields_to(other).select(other, self) }
    }
}

/// Reads round and round the index while a victim is wanted, and gives the oldest of every few keys
/// of that namespace. `clock` is the stamp of the present. It takes one of `words` in every cycle.
#[module]
pub fn kv_sampler(
    capacity: &Capacity,
    search: SearchSig,
    clock: UInt,
    words: Flow<UInt>,
) -> (Stream<MemoryReadSig>, Flow<VictimSig>) {
    let layout = Layout::of(capacity);
    let (asks, word) = (back_edge::<bool>(), wrapping_count(layout.index_words, words.valid));
    let ends_burst = words.valid & word.bits(..index_width(BURST_WORDS)).all();
    let burst = wrapping_count(layout.index_words / BURST_WORDS, asks);
    let read =
        read_of(layout.index(concat([uint(index_width(BURST_WORDS), 0), burst])), BURST_WORDS);
    let reads = Stream::new(search.is_wanted & credits(BURSTS_IN_FLIGHT, asks, ends_burst), read);
    asks.set(reads.fire());

    let (mut pipe, (data, word)) = Pipeline::from_flow(words.map(|data| (data, word)));
    let (namespace, ways) = (pipe.hold(search.namespace), ways_in(data));
    let samples = ways.iter().enumerate().map(|(at, way)| Sample {
        keys: (way.is_used & way.namespace.eq(namespace)).pack().widen(index_width(2 * SAMPLE)),
        age: clock - way.stamp,
        place: place_in(word, at),
    });
    let mut samples = Vec::from_iter(samples);
    while samples.len() > 1 {
        pipe.end_stage();
        let pairs =
            samples.chunks(2).map(|pair| pair.iter().map(|&it| pipe.get(it)).reduce(Sample::with));
        samples = pairs.flatten().collect();
    }
    step!(pipe, found = samples[0], namespace);

    let (gathered, earlier) =
        (reg(found.zeroed().any_stage()), (search, clock).sample(true.constant()));
    let is_current = search.is_wanted & search.namespace.eq(earlier.0.namespace);
    let enough = search.is_wipe.select(1, search.keys.min(SAMPLE).resize(found.keys.width()));
    let is_complete = gathered.keys.any() & gathered.keys.ge(enough.sample(true.constant()));
    let found = pipe.flow(found).filter(namespace.eq(search.namespace));
    let found = found.valid.any_stage().select(found.payload, gathered.zeroed());
    // What has been gathered grows older with the clock, which moves by two at most.
    let passed = (clock - earlier.1).resize(2).widen(clock.width());
    let aged = Sample { age: gathered.age + passed, ..gathered };
    let merged = Sample {
        keys: gathered.keys + found.keys,
        ..gathered.yields_to(found).select(found, aged)
    };
    gathered.set(is_current.select(is_complete.select(found, merged), gathered.zeroed()));
    let victim = VictimSig { namespace: search.namespace, place: gathered.place };
    (reads.cut(), Flow::new(is_complete & is_current, victim).stage())
}
