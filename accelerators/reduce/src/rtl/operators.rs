//! The operators whose running result is no wider than an element: sums of integers, and minima and
//! maxima.

use dpu_reduce_host::abi::{Format, Operator};
use hdl_gen::prelude::*;

/// The narrowest element. Wider ones are joined from such pieces.
const PIECE: usize = 16;
const PIECES: usize = 4;

/// What to do with a beat, decoded once for all its elements.
#[derive(Clone, Copy, Signal)]
pub struct Rule {
    is_sum: Bool,
    is_max: Bool,
    is_float: Bool,
    is_f16: Bool,
    /// Whether each piece is of the same element as the next.
    joins: [Bool; PIECES],
}

pub fn rule(operator: Enum<Operator>, format: Enum<Format>) -> Rule {
    let is_wide = !format.is_any(&[Format::Bf16, Format::F16]);
    Rule {
        is_sum: operator.eq(Operator::Sum),
        is_max: operator.eq(Operator::Max),
        is_float: format.is_any(&Format::FLOATS),
        is_f16: format.eq(Format::F16),
        joins: [is_wide, format.eq(Format::I64), is_wide, false.constant()],
    }
}

/// A bit for each piece of a beat: whether it is the highest of a NaN. It takes a stage of its own.
pub fn nans(rule: Rule, beat: UInt) -> UInt {
    let pieces = beat.chunks(PIECE);
    let groups = pieces.chunks(PIECES);
    concat(groups.flat_map(|group| (0..PIECES).map(move |at| is_nan(rule, group, at).pack())))
}

/// Combines the elements of two beats, or takes the `new` ones if they are the first. `nans` are
/// those of `new`.
pub fn combine(rule: Rule, is_first: Bool, held: UInt, new: UInt, nans: UInt) -> UInt {
    let pairs = held.chunks(PIECES * PIECE).into_iter().zip(new.chunks(PIECES * PIECE));
    concat(pairs.zip(nans.chunks(PIECES)).map(|((held, new), nans)| {
        combine_pieces(rule, is_first, held.chunks(PIECE), new.chunks(PIECE), nans)
    }))
}

/// One adder serves all. A bit after each piece passes its carry on, if the next is joined to it. To
/// compare, it adds the complement, which carries if `held` is the greater as an unsigned number.
#[named]
fn combine_pieces(rule: Rule, is_first: Bool, held: Vec<UInt>, new: Vec<UInt>, nans: UInt) -> UInt {
    let addend = |piece: &UInt| (*piece ^ (!rule.is_sum).pack().repeat(PIECE)).widen(PIECE + 1);
    let augend = concat(held.iter().zip(rule.joins).flat_map(|(&it, joins)| [it, joins.pack()]));
    let sums = (augend + concat(new.iter().map(addend))).chunks(PIECE + 1);

    // The highest piece of an element decides for the others.
    let decide = |higher: &mut (Bool, Bool), at: usize| {
        let (joins, sign) = (rule.joins[at], new[at].top_bit());
        let is_less = sums[at].top_bit() ^ (rule.is_float & sign);
        let is_less: Bool = sign.eq(held[at].top_bit()).select(is_less, sign);
        let has_nan = nans.bit(at) | (is_own_nan(rule, held[at]) & !is_first);
        *higher = joins.select(*higher, (is_less ^ rule.is_max, has_nan & rule.is_float));
        let (is_better, has_nan) = *higher;

        let nan: UInt = joins.select(0, rule.is_f16.select(0x7e00, uint(PIECE, 0x7fc0)));
        // Each piece has selects of its own, where one for the beat would have too many loads.
        let adds = rule.is_sum & !is_first;
        let source = [has_nan | (!adds & (is_first | is_better)), has_nan | adds];
        Some(source.pack().choose(&[held[at], new[at], sums[at].bits(..PIECE), nan]))
    };
    let pieces: Vec<UInt> =
        (0..PIECES).rev().scan((bool::zeros(), bool::zeros()), decide).collect();
    concat(pieces.into_iter().rev())
}

/// Whether the highest piece of a held float is that of a NaN. Only our own quiet one is ever held.
fn is_own_nan(rule: Rule, piece: UInt) -> Bool {
    piece.bits(9..15).all() & (rule.is_f16 | piece.bits(6..9).all())
}

/// Whether the float whose highest piece is the one `at` that place is a NaN.
fn is_nan(rule: Rule, pieces: &[UInt], at: usize) -> Bool {
    let piece = pieces[at];
    let goes_on =
        if at % 2 == 1 { rule.joins[at - 1] & pieces[at - 1].any() } else { bool::zeros() };
    let rest = piece.bits(7..10);
    let has_fraction = piece.bits(..7).any() | goes_on;
    piece.bits(10..15).all()
        & rule.is_f16.select(has_fraction | rest.any(), has_fraction & rest.all())
}
