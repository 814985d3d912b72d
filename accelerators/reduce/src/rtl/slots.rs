//! The memory of the slots.
//!
//! At line rate a word is read and written to combine it while another is read to return it, which
//! is one port too many. So even and odd words lie in two banks. The combiner's reads alternate
//! between them, and another reader that meets it waits a cycle, and then stays out of its way.

use dpu_reduce_host::abi::{Capacity, SLOT_BYTES};
use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::prelude::*;

type Data = [u8; BEAT_BYTES];

/// Each has an [`address`]. The writes, and then the reads, are in the order of their priority.
#[derive(Interface)]
pub struct SlotsIn {
    pub writes: Flow<(UInt, UInt)>,
    pub rounded: Stream<(UInt, UInt)>,
    pub combiner: Flow<UInt>,
    pub maps: Stream<UInt>,
    pub reader: Stream<UInt>,
}

/// What the reads find, two cycles after they are taken.
#[derive(Bundle, Clone, Copy)]
pub struct Words {
    pub combiner: Data,
    pub others: Data,
}

pub fn address(slot: UInt, word: UInt) -> UInt {
    concat([word, slot])
}

/// What goes with each of `reads`, in step with its word.
pub fn in_step<T: Signal>(reads: Flow<T>) -> Flow<T> {
    reads.delayed_by(2)
}

/// Latency 2. A write, the combiner's read and one other in every cycle.
#[module]
pub fn reduce_slots(capacity: &Capacity, accesses: SlotsIn) -> WordsSig {
    let SlotsIn { writes, rounded, combiner, maps, reader } = accesses;
    rounded.ready.set(!writes.valid);
    let writes = writes.or(rounded.tap());
    let is_odd = |address: UInt| address.bit(0);
    let is_free = |address: UInt| !combiner.valid | is_odd(address).ne(is_odd(combiner.payload));
    maps.ready.set(is_free(maps.payload));
    reader.ready.set(is_free(reader.payload) & !maps.valid);
    let other = maps.valid.select(maps.tap(), reader.tap());

    let banks = [false, true].map(|odd| {
        let bank = Ram::<Data>::new(capacity.slots as usize * SLOT_BYTES / BEAT_BYTES / 2);
        let is_own = |it: Flow<UInt>| it.valid & is_odd(it.payload).eq(odd);
        let (address, data) = writes.payload;
        bank.write(is_own(writes.map(|_| address)), bank.wrap(address >> 1), data);
        let address = is_own(combiner).select(combiner.payload, other.payload);
        bank.read(is_own(combiner) | is_own(other), bank.wrap(address >> 1))
    });
    let word = |reads: Flow<UInt>| {
        let read = reads.map(is_odd).stage();
        read.payload.select(banks[1], banks[0]).sample(read.valid)
    };
    WordsSig { combiner: word(combiner), others: word(other) }
}
