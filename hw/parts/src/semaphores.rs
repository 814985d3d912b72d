//! Counting semaphores, with a line of waiters for each. They give every tenant or connection a
//! queue of its own, in the memory that one queue would take.

use hdl_gen::prelude::*;

/// What has become of an item.
#[derive(Bundle, Clone, Copy)]
pub enum Fate {
    /// It has come, and taken a permit.
    Passed,
    /// It has come, and waits.
    Parked,
    /// It has waited, and now has a permit.
    Woken,
}

#[derive(Clone, Copy, Signal)]
pub struct Passage {
    pub key: UInt,
    pub item: UInt,
    pub fate: Enum<Fate>,
}

impl Passage {
    pub fn has_permit(self) -> Bool {
        self.fate.ne(Fate::Parked)
    }
}

/// Its waiters are a linked list.
#[derive(Clone, Copy, Signal)]
struct Semaphore {
    permits: UInt,
    has_waiters: Bool,
    first: UInt,
    last: UInt,
}

/// One semaphore for each of `keys`, which starts with so many `permits`. Each of `waits` is a key and
/// an item that wants a permit, and each of `signals` gives a key one. Items that are inside together
/// differ modulo `items`.
///
/// It takes one of either in four cycles, signals first. Latency 5 for a wait.
#[module]
pub fn semaphores(
    keys: usize,
    items: usize,
    permits: usize,
    waits: Stream<(UInt, UInt)>,
    signals: Flow<UInt>,
) -> Flow<Passage> {
    let (nobody, key_bits) = (waits.payload.1.zeroed(), index_width(keys));
    let (no, yes) = (false.constant(), true.constant());
    let permits = uint(index_width(permits + 2), permits as u128);
    let initial = Semaphore { permits, has_waiters: no, first: nobody, last: nobody };
    let (table, followers) = (Ram::like(initial, keys), Ram::like(nobody, items));
    let (is_ready, swept) = sweep(keys);

    let signals =
        signals.map(|key| key.resize(key_bits)).queue(items).map(|key| (key, nobody, yes));
    let waits = waits.map(|(key, item)| (key.resize(key_bits), item, no));
    let found = priority([signals, waits]).pass_when(is_ready).look_up(|go, (key, ..)| {
        let old = table.read(go, key);
        (old, followers.read(go.delayed(), followers.wrap(old.first)))
    });
    let found = found.into_flow();
    let ((key, item, is_signal), (old, second)) = found.payload;

    let (wakes, parks) = (is_signal & old.has_waiters, !is_signal & !old.permits.any());
    let new = wire(old);
    when(wakes, || (new.first, new.has_waiters).set((second, old.first.ne(old.last))))
        .else_when(is_signal, || new.permits.set(old.permits + 1))
        .else_when(parks, || {
            new.first.set_when(!old.has_waiters, item);
            (new.last, new.has_waiters).set((item, yes));
        })
        .otherwise(|| new.permits.set(old.permits - 1));
    let (place, word) = is_ready.select((key, new), (swept, initial));
    table.write(found.valid | !is_ready, place, word);
    followers.write(found.valid & parks & old.has_waiters, followers.wrap(old.last), item);

    let fate = wakes.select(Fate::Woken.constant(), parks.select(Fate::Parked, Fate::Passed));
    let passage = Passage { key, item: is_signal.select(old.first, item), fate };
    Flow::new(found.valid & (wakes | !is_signal), passage).stage()
}
