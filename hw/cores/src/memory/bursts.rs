//! Checks a master's bursts, and turns them into runs of rising addresses.

use dpu_abi::memory::{INCREMENTING, WORD_BYTES};
use hdl_gen::prelude::*;

use super::{Bus, PAGE_BYTES};

const WRAPPING: u128 = 2;
/// The most beats of a burst that is not incrementing.
const MAX_SHORT_BEATS: usize = 16;
pub const OFFSET_BITS: usize = index_width(WORD_BYTES);
const PAGE_BITS: usize = index_width(PAGE_BYTES as usize);

/// What the channels AR and AW carry.
#[derive(Clone, Copy, Signal)]
pub struct Burst {
    /// Of any width, even none.
    pub id: UInt,
    /// In 64 bits.
    pub address: UInt,
    /// `AxLEN`, `AxSIZE` and `AxBURST`, in 8, 3 and 2 bits.
    pub length: UInt,
    pub size: UInt,
    pub kind: UInt,
}

/// An incrementing burst, or one beat of any other. It lies in one page of the window.
#[derive(Clone, Copy, Signal)]
pub struct Run {
    pub id: UInt,
    /// Its first word, in 32 bits, and where in that its first beat starts.
    pub word: UInt,
    pub offset: UInt,
    /// One less than its beats, and than its words.
    pub length: UInt,
    pub further_words: UInt,
    /// One less than a beat's bytes.
    pub beat_mask: UInt,
    pub ends_burst: Bool,
}

/// Why a burst has been dropped.
#[derive(Clone, Copy, Signal)]
pub struct Refusals {
    pub is_outside: Bool,
    pub breaks_rule: Bool,
}

/// Latency 4, and a run a cycle.
#[named]
pub fn runs(bus: Bus, bursts: Stream<Burst>) -> (Stream<Run>, Refusals) {
    let (mut pipe, Burst { id, address, length, size, kind }) = Pipeline::new(bursts);
    let beat_mask = !(!uint(OFFSET_BITS, 0) << size);
    // The bytes from the first beat to the last.
    let span = length.widen(PAGE_BITS + 3) << size;
    let is_outside = address.bits(PAGE_BITS..).ge(u128::from(bus.window_bytes / PAGE_BYTES));
    let (is_rising, wraps) = (kind.eq(INCREMENTING), kind.eq(WRAPPING));
    let is_too_wide = size.gt(bus.data_bytes.ilog2());
    let can_wrap = any([1_u8, 3, 7, 15].map(|it| length.eq(it)));
    let is_odd = kind.all() | (wraps & !can_wrap) | (!is_rising & length.ge(MAX_SHORT_BEATS));
    let address = address.bits(..32 + OFFSET_BITS);
    step!(pipe, id, address, length, beat_mask, span, is_outside, is_rising, wraps);
    let is_illegal = pipe.get(is_too_wide | is_odd);

    let last_beat = address.bits(..PAGE_BITS).widen(span.width()) + is_rising.select(span, 0);
    let breaks_rule = is_illegal | last_beat.bits(PAGE_BITS..).any();
    let further_words =
        last_beat.bits(OFFSET_BITS..PAGE_BITS) - address.bits(OFFSET_BITS..PAGE_BITS);
    // The bits of an address that change from one beat to the next, if it is not incrementing.
    let moving = wraps.select(span.bits(..PAGE_BITS), 0);
    step!(pipe, id, address, length, beat_mask, is_outside, is_rising, breaks_rule, further_words);
    let moving = pipe.get(moving);
    let (word, offset) = (address.bits(OFFSET_BITS..), address.bits(..OFFSET_BITS));
    let run = Run { id, word, offset, length, further_words, beat_mask, ends_burst: is_rising };
    let checked = pipe.finish((run, moving, Refusals { is_outside, breaks_rule }));

    let (_, _, refusals) = checked.payload;
    let refused = checked.valid.select(refusals, refusals.zeroed());
    let allowed = checked.filter(!refusals.pack().any()).map(|(run, moving, _)| (run, moving));
    (beat_by_beat(allowed.stage()).stage(), refused)
}

/// Makes a run of each beat of a burst that is not one already.
#[named]
fn beat_by_beat(bursts: Stream<(Run, UInt)>) -> Stream<Run> {
    let (whole, moving) = bursts.payload;
    let is_last = |index: UInt| whole.ends_burst | index.eq(whole.length.resize(index.width()));
    let (beats, _, ends_burst) = bursts.repeat(MAX_SHORT_BEATS, is_last);
    let advance = reg(moving.zeroed());
    let next = advance + whole.beat_mask.widen(PAGE_BITS) + 1;
    advance.set_when(beats.fire(), ends_burst.select(0, next));

    let address = concat([whole.offset, whole.word]);
    let first = address.bits(..PAGE_BITS);
    let in_page = (first & !moving) | ((first + advance) & moving);
    beats.with(Run {
        word: concat([in_page.bits(OFFSET_BITS..), address.bits(PAGE_BITS..)]),
        offset: in_page.bits(..OFFSET_BITS),
        length: whole.ends_burst.select(whole.length, 0),
        ends_burst,
        ..whole
    })
}

/// One beat of a run.
#[derive(Clone, Copy, Signal)]
pub struct Step {
    pub run: Run,
    /// Where it starts in its word.
    pub offset: UInt,
    pub ends_word: Bool,
    pub ends_run: Bool,
}

/// Latency 1, and a beat a cycle.
#[named]
pub fn steps(runs: Stream<Run>) -> Stream<Step> {
    let run = runs.payload;
    let (beats, index, ends_run) = runs.repeat(1 << u8::BITS, |index| index.eq(run.length));
    let following = reg_like(run.offset);
    let offset = index.any().select(following, run.offset);
    let last_byte = offset | run.beat_mask;
    following.set_when(beats.fire(), last_byte + 1);
    beats.with(Step { run, offset, ends_word: ends_run | last_byte.all(), ends_run }).cut()
}
