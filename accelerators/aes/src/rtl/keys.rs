//! Each connection's key, which software can load and erase but never read.

use dpu_abi::sizes::Sizes;
use dpu_aes_host::abi::{KeyKind, LOAD_KEY, OMITTED, Omitted};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use super::cipher::{Key, KeySig};

/// What the key table holds for a connection.
#[derive(Bundle, Clone, Copy)]
pub struct KeyEntry {
    pub key: Key,
    /// The mode that it serves: at most one, and none if there is no key.
    pub serves_ctr: bool,
    pub serves_gcm: bool,
}

/// A change to the key table.
#[derive(Bundle, Clone, Copy)]
pub struct KeyLoad {
    pub connection: u16,
    pub entry: KeyEntry,
}

/// The accelerator's registers: gives the keys that software loads, and the read data.
///
/// A kind of key that it lacks erases, and a connection out of range is ignored. A command
/// is answered once its load has been taken.
#[module]
pub fn aes_registers(
    sizes: &Sizes,
    omitted: &Omitted,
    csr: CsrBusSig,
) -> (Stream<KeyLoadSig>, UInt) {
    let map = RegMap::new(csr);
    map.ro(OMITTED, *omitted);
    let (commands, answer) = map.command(LOAD_KEY);
    answer.set(commands.tap().map(|_| ()));
    let is_in_range = commands.payload.connection.widen(32).lt(sizes.queue_pairs);
    let loads = commands.filter(is_in_range).map(|command| {
        let is_long = command.kind.is_any(&[KeyKind::Ctr256, KeyKind::Gcm256]);
        let fits = !(is_long & omitted.long_keys);
        let entry = KeyEntrySig {
            key: KeySig { bytes: command.key, is_long },
            serves_ctr: command.kind.is_any(&[KeyKind::Ctr128, KeyKind::Ctr256]) & fits,
            serves_gcm: command.kind.is_any(&[KeyKind::Gcm128, KeyKind::Gcm256])
                & fits
                & !omitted.gcm,
        };
        KeyLoadSig { connection: command.connection, entry }
    });
    let read_data = map.finish();
    (loads, read_data)
}

/// The key table, which reset clears. Gives the entry of each of `lookups` two cycles later and
/// until the next, and whether the clearing is over, as it must be before the first. Full rate.
#[module]
pub fn aes_keys(
    sizes: &Sizes,
    omitted: &Omitted,
    loads: Stream<KeyLoadSig>,
    lookups: Flow<UInt>,
) -> (KeyEntrySig, Bool) {
    let resized = |entry: KeyEntrySig, bits: usize| KeyEntrySig {
        key: KeySig { bytes: entry.key.bytes.resize(bits), ..entry.key },
        ..entry
    };
    let key_bits = if omitted.long_keys { 128 } else { 256 };
    let table = Table::new(resized(KeyEntry::zeros(), key_bits), sizes.queue_pairs as usize);
    let is_ready = table.ready();
    let (is_loading, load) = loads.accept_when(is_ready);
    table.write(is_loading, load.connection, resized(load.entry, key_bits));
    let entry = resized(table.read(lookups.valid, lookups.payload), 256);
    (entry, is_ready)
}
