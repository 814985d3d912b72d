//! A memory for state that consecutive cycles read and write.

use hdl_gen::prelude::*;

/// A memory of `depth` words, which takes `write` and is read at `address` when `enable` holds. The
/// word arrives a cycle later, with the write of the read's own cycle forwarded into it.
///
/// Unlike a [`Table`], it needs no sweep after reset.
#[named]
pub fn forwarding<T: Signal>(
    depth: usize,
    write: Flow<(UInt, T)>,
    enable: Bool,
    address: UInt,
) -> T {
    let (written_address, written) = write.payload;
    let words = Ram::like(written, depth);
    let (address, written_address) = (words.wrap(address), words.wrap(written_address));
    words.write(write.valid, written_address, written);
    let stored = words.read(enable, address);
    let (is_overtaken, newer) = (write.valid & written_address.eq(address), written).sample(enable);
    is_overtaken.select(newer, stored)
}
