//! From a core's words, which may have gaps, to the parts of its result.

use hdl_gen::axi_stream::Word;
use hdl_gen::packet::{COUNT_BITS, byte_count};
use hdl_gen::prelude::*;

use crate::plain::{OutcomeSig, Part};

/// Moves the bytes that each word keeps down to its start. Step `n` moves those by 2ⁿ places that have
/// bit `n` set in the number of gaps below them. Latency 1 for each step, full rate.
#[named]
pub fn close_gaps(words: Stream<Word<OutcomeSig>>) -> Stream<Part> {
    let (mut pipe, word) = Pipeline::new(words);
    let bytes = word.keep.width();
    // `marks` has every 2ⁿ-th gap, and `gaps` the low `n` bits of their number.
    let (mut data, mut keep, mut marks, mut gaps) = (word.data, word.keep, !word.keep, uint(0, 0));
    for distance in (0..index_width(bytes)).map(|step| 1_usize << step) {
        let is_odd =
            (0..index_width(bytes)).fold(marks, |sums, it| sums ^ (sums << (1_usize << it)));
        let moves = keep & is_odd;
        let arrives = moves >> distance;
        let mask = concat(arrives.chunks(1).into_iter().map(|bit| bit.repeat(8)));
        (data, keep, marks, gaps) = pipe.step((
            (data & !mask) | ((data >> (8 * distance)) & mask),
            (keep & !moves) | arrives,
            marks & !is_odd,
            concat([gaps, is_odd.top_bit().pack()]),
        ));
    }
    let gaps = concat([gaps, marks.top_bit().pack()]).widen(COUNT_BITS);
    let (last, outcome) = pipe.get((word.last, word.user));
    pipe.finish(Part { data, bytes: byte_count(bytes) - gaps, last, outcome }).cut()
}
