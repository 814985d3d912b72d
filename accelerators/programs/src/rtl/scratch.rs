//! The memory of all threads. The core reaches any eight bytes of it, and the others whole rows of 64.
//!
//! Each word of a row is in a bank of its own, so an access that is not aligned takes no longer. The core
//! never waits, and the others use the cycles that it leaves.

use dpu_programs_host::abi::MEMORY_BYTES;
use hdl_gen::packet::{BEAT_BYTES, odd_bytes, whole_beats};
use hdl_gen::prelude::*;

use super::messages::{DoneSig, Fill, StoringSig, TurnSig};

/// From a load to its word.
pub const LOAD_CYCLES: usize = 2;
const BANKS: usize = BEAT_BYTES / 8;
const ROWS: usize = MEMORY_BYTES / BEAT_BYTES;

#[derive(Interface)]
pub struct Scratch {
    pub loaded: UInt,
    /// One for each fetch.
    pub rows: Stream<UInt>,
    /// What follows from the fills that have been made.
    pub starts: Flow<TurnSig>,
    pub dones: Flow<DoneSig>,
    /// A fill or a fetch is being kept waiting.
    pub is_wanted: Bool,
}

pub fn row_shape() -> UInt {
    uint(8 * BEAT_BYTES, 0)
}

/// A store is made a cycle after it comes.
#[module]
pub fn scratch(
    threads: usize,
    loads: Flow<UInt>,
    stores: Flow<StoringSig>,
    fills: Stream<Fill>,
    fetches: Stream<UInt>,
) -> Scratch {
    let banks = [(); BANKS].map(|()| Ram::<u64>::new(threads * ROWS));
    let is_wanted = ((fills.valid & !fills.ready) | (fetches.valid & loads.valid)).delayed();

    let stores = stores.map(|StoringSig { address, data, size }| {
        let bytes =
            size.pack().choose(&[1, 2, 4, 8].map(|bytes| uint(BEAT_BYTES, (1 << bytes) - 1)));
        let mask = (bytes.repeat(2) << odd_bytes(address)).bits(BEAT_BYTES..);
        let data = (data.repeat(2) << in_bits(address)).bits(64..);
        (rows_of(address), data, mask)
    });
    let stores = stores.stage();
    let (fills, Fill { word, start, done }) = fills.accept_when(!stores.valid);
    let ((first_row, row), data, mask) = stores.payload;
    let (words, masks) = (word.data.chunks(64), stores.valid.select(mask, word.mask).chunks(8));
    for (number, bank) in banks.into_iter().enumerate() {
        let row = stores.valid.select(if number == 0 { first_row } else { row }, word.index);
        let data = stores.valid.select(data, words[number]);
        bank.write_bytes(stores.valid | fills, bank.wrap(row), data, masks[number]);
    }

    let has_room = back_edge::<bool>();
    let (fetches, fetched) = fetches.accept_when(!loads.valid & has_room);
    let (first_row, row) = loads.valid.select(rows_of(loads.payload), (fetched, fetched));
    let words: [UInt; BANKS] = std::array::from_fn(|number| {
        let row = if number == 0 { first_row } else { row };
        banks[number].read(loads.valid | fetches, banks[number].wrap(row))
    });
    let rows = Flow::new(fetches.delayed(), concat(words)).queue_granting(has_room, 8, 2);

    let places = loads.map(odd_bytes).stage();
    let pairs = places.map(|place| {
        let next: [UInt; BANKS] = std::array::from_fn(|number| words[(number + 1) % BANKS]);
        (concat([words, next].map(|it| place.bits(3..).choose(&it))), in_bits(place))
    });
    let (pair, distance) = pairs.stage().payload;
    Scratch {
        loaded: (pair >> distance).bits(..64),
        rows,
        starts: start.filter(fills).stage(),
        dones: done.filter(fills).stage(),
        is_wanted,
    }
}

/// The rows of the first bank and of the others, for eight bytes at `address`. Those that start in a
/// row's last word go on in the next row, which is the same thread's.
#[named]
fn rows_of(address: UInt) -> (UInt, UInt) {
    let (row, bits) = (whole_beats(address), index_width(ROWS));
    let next = row.bits(..bits).increment_if(odd_bytes(address).bits(3..).all());
    (concat([next, row.bits(bits..)]), row)
}

/// How far into its word `address` is.
fn in_bits(address: UInt) -> UInt {
    concat([uint(3, 0), address.bits(..3)])
}
