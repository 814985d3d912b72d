//! Keeps an order from reading what an earlier one has yet to write.

use hdl_gen::prelude::*;

/// Only so many low bits of each subject are compared. A needless wait is rare, and does no harm.
const COMPARED_BITS: usize = 12;
/// The most seats that can be searched in the cycle in which an order passes.
const QUICK_DEPTH: usize = 8;

/// Holds each order back until no earlier one may still write any of its `subjects`.
///
/// Up to `depth` for which `may_write` held can be under way. They must `retire` in their sequence,
/// once their writes can be read. Full rate, or half of it for a depth of over 8.
#[named]
pub fn guarded<T: Signal>(
    orders: Stream<T>,
    subjects: Vec<UInt>,
    may_write: Bool,
    depth: usize,
    retires: Bool,
) -> Stream<T> {
    let is_clear = kv_guard(depth, subjects, orders.fire() & may_write, retires);
    let was_clear = (is_clear & orders.valid & !orders.fire()).delayed();
    orders.pass_when(if depth <= QUICK_DEPTH { is_clear } else { was_clear })
}

#[module]
fn kv_guard(depth: usize, subjects: Vec<UInt>, enters: Bool, retires: Bool) -> Bool {
    let subjects =
        Vec::from_iter(subjects.iter().map(|it| it.resize(it.width().min(COMPARED_BITS))));
    let [newest, oldest] = [enters, retires].map(|moves| {
        let seat = reg(uint(depth, 1));
        seat.set_when(moves, concat([seat.top_bit().pack(), seat.bits(..depth - 1)]));
        seat
    });
    let clashes = (0..depth).map(|seat| {
        let (is_taken, is_next) = (reg(false), newest.bit(seat));
        is_taken.set((is_taken & !(retires & oldest.bit(seat))) | (enters & is_next));
        // A free seat follows the subjects, which keeps `enters` from enabling them.
        let is_same = any(subjects.iter().map(|&subject| subject.sample(!is_taken).eq(subject)));
        is_taken & (is_same | is_next)
    });
    !any(clashes)
}
