//! The logic of one step along the parse graph.

use dpu_abi::rmt::{HeaderSig, MALFORMED, OriginSig, WINDOW_BYTES};
use hdl_gen::prelude::*;

use super::graph::{ClaimSig, HeaderWrites, LeadSig};
use crate::vector::{END_BITS, Extent, ExtentSig, SLOT_COUNT, Span, SpanSig};
use crate::words::{WORD_BITS, words_at};

/// Of a place in the window, in words.
const PLACE_BITS: usize = 6;
/// Of the end of the longest header that a length field can describe.
const REACH_BITS: usize = 12;

/// A frame on its way through the parser.
#[derive(Clone, Copy, Signal)]
pub struct Walk {
    /// Its direction and program, as the [graph](super::graph) has them.
    pub context: UInt,
    pub window: UInt,
    /// How many whole words of the window the frame fills.
    pub words: UInt,
    pub origin: OriginSig,
    /// Whether there is a header to visit; its number; and its first word, or any over 64 for one beyond that.
    pub is_going: Bool,
    pub header: UInt,
    pub start: UInt,
    /// What the headers before it have left.
    pub set: UInt,
    pub spans: UInt,
    pub slots: [ExtentSig; SLOT_COUNT],
}

/// A walk whose header has been looked at, but not yet been found to fit.
#[derive(Clone, Copy, Signal)]
pub struct Measured {
    pub walk: Walk,
    /// Where the header ends, and where it must at least.
    end: UInt,
    least_end: UInt,
    /// Whether it may end beyond the window.
    may_run_on: Bool,
    /// The slots that it has taken.
    taken: [Bool; SLOT_COUNT],
}

impl Walk {
    /// A walk at header 0.
    pub fn start(
        context: UInt,
        window: UInt,
        words: UInt,
        origin: OriginSig,
        spans: usize,
    ) -> Self {
        Self {
            context,
            window,
            words,
            origin,
            is_going: true.constant(),
            header: uint(4, 0),
            start: uint(PLACE_BITS + 1, 0),
            set: u16::zeros(),
            spans: uint(spans * Span::WIDTH, 0),
            slots: [Extent::zeros(); SLOT_COUNT],
        }
    }

    /// Its direction, as one bit that is set for egress.
    pub fn side(self) -> UInt {
        self.context.bits(..1)
    }

    /// Also gives what the rules look at: the header's key, and its number.
    #[named]
    pub fn measure(self, graph: HeaderWrites) -> (Measured, UInt) {
        let (header, claims) = graph.look_up(self.context, self.header);
        let read = |at: UInt, count: usize| {
            at.top_bit().select(0, words_at(self.window, at.bits(..PLACE_BITS), count))
        };
        let key = read(self.start + header.key_at.widen(PLACE_BITS + 1), 2);
        self.measure_as(header, read(self.start, 1), key, claims)
    }

    /// As [`Walk::measure`], for a walk that has just started.
    pub fn measure_first(self, graph: HeaderWrites) -> (Measured, UInt) {
        let (header, claims) = graph.look_up(self.context, self.header);
        let key = words_at(self.window, header.key_at, 2);
        self.measure_as(header, self.window.bits(..WORD_BITS), key, claims)
    }

    #[named]
    fn measure_as(
        self,
        header: HeaderSig,
        first_word: UInt,
        key: UInt,
        claims: [ClaimSig; SLOT_COUNT],
    ) -> (Measured, UInt) {
        let byte = header.length_in_second_byte.select(first_word.bits(8..), first_word.bits(..8));
        let extra_words = (byte & header.length_mask).widen(REACH_BITS) << header.length_shift;
        let end = self.start.widen(REACH_BITS) + header.base_words.widen(REACH_BITS) + extra_words;
        let least_end = self.start.widen(END_BITS) + header.least_words.widen(END_BITS);

        let (mut walk, mut taken) = (self, [false.constant(); SLOT_COUNT]);
        for (index, claim) in claims.into_iter().enumerate() {
            let at = self.start + claim.at.widen(PLACE_BITS + 1);
            let extent = ExtentSig {
                is_present: !at.top_bit(),
                at: at.bits(..PLACE_BITS),
                kind: header.kind,
            };
            taken[index] = self.is_going & claim.is_taken;
            walk.slots[index] = taken[index].select(extent, self.slots[index]);
        }
        (
            Measured { walk, end, least_end, may_run_on: header.may_run_on, taken },
            concat([key.swap_bytes(), self.header]),
        )
    }
}

impl Measured {
    /// The walk past its header, which goes on only if that fits.
    #[named]
    pub fn settle(self) -> Walk {
        let Self { mut walk, taken, .. } = self;
        let end = self.end.bits(..END_BITS);
        let runs_on = self.may_run_on & walk.words.top_bit() & self.least_end.le(WINDOW_BYTES / 2);
        let is_within = runs_on | end.le(walk.words.widen(END_BITS));
        let fits = self.end.bits(END_BITS..).eq(0) & is_within & end.ge(self.least_end);
        let (is_parsed, is_cut) = (walk.is_going & fits, walk.is_going & !fits);
        for (slot, is_taken) in walk.slots.iter_mut().zip(taken) {
            slot.is_present = slot.is_present & (fits | !is_taken);
        }
        let joining = is_parsed.select(uint(16, 1) << walk.header, 0);
        let span = SpanSig { is_parsed, header: walk.header, end };
        Walk {
            is_going: is_parsed,
            start: end.top_bit().select(WINDOW_BYTES / 2 + 1, end.bits(..=PLACE_BITS)),
            set: walk.set | joining | malformed_if(is_cut),
            spans: concat([walk.spans.bits(Span::WIDTH..), span.pack()]),
            ..walk
        }
    }

    /// The walk at the header that a rule has found, if one has.
    #[named]
    pub fn follow(self, lead: Flow<LeadSig>) -> Walk {
        let walk = self.settle();
        let (is_led_on, LeadSig { next, is_refused }) = (walk.is_going & lead.valid, lead.payload);
        Walk {
            is_going: is_led_on & !is_refused,
            header: next,
            set: walk.set | malformed_if(is_led_on & is_refused),
            ..walk
        }
    }
}

fn malformed_if(condition: Bool) -> UInt {
    concat([uint(MALFORMED, 0), condition.pack()])
}
