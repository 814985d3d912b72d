//! Keeps an order from reading what an earlier one has yet to write.

use hdl_gen::prelude::*;

/// Only so many low bits of each subject are compared. A needless wait is rare, and does no harm.
const COMPARED_BITS: usize = 12;

/// Tells whether an order that reads `subjects` may pass now. One that may write them `enters` as it
/// passes. They `retire` in the same sequence, once their writes can be read, and `depth` fit.
#[module]
pub fn kv_guard(depth: usize, subjects: Vec<UInt>, enters: Bool, retires: Bool) -> Bool {
    let subjects =
        Vec::from_iter(subjects.iter().map(|it| it.resize(it.width().min(COMPARED_BITS))));
    let (newest, oldest) = (wrapping_count(depth, enters), wrapping_count(depth, retires));
    let clashes = (0..depth).map(|seat| {
        let (is_taken, is_next) = (reg(false), newest.eq(seat));
        is_taken.set_when(retires & oldest.eq(seat), false);
        is_taken.set_when(enters & is_next, true);
        // A free seat follows the subjects, which keeps `enters` from enabling them.
        is_taken & any(subjects.iter().map(|&subject| subject.sample(!is_taken).eq(subject)))
    });
    let is_clear = !any(clashes);
    is_clear & credits(depth, enters, retires)
}
