//! Packets of bytes on 512-bit streams.

pub use super::frame_fifo::{Ending, FrameLimits, WhenFull, frame_fifo};
use crate::prelude::*;

/// The bytes in a full beat.
pub const BEAT_BYTES: usize = 64;
/// The width of a byte's place in its beat.
pub const OFFSET_BITS: usize = index_width(BEAT_BYTES);
/// The width of a count of a beat's bytes, from none to all.
pub const COUNT_BITS: usize = OFFSET_BITS + 1;

/// One beat of a packet. An empty packet is one last beat of no bytes.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Beat<H> {
    /// What travels beside the bytes; unless a block says otherwise, the same on every beat.
    pub head: H,
    /// The bytes, the first in bits 7:0. Those beyond `bytes` may hold anything.
    pub data: [u8; BEAT_BYTES],
    /// How many bytes count: all 64, except on a last beat.
    pub bytes: U<COUNT_BITS>,
    /// Whether the packet ends here.
    pub last: bool,
}

/// A stream of packets, with an `H` beside each beat.
pub type Packets<H> = Stream<BeatSig<H>>;

impl<H: Signal> BeatSig<H> {
    /// The same beat with another head.
    pub fn with_head<G: Signal>(self, head: G) -> BeatSig<G> {
        BeatSig { head, data: self.data, bytes: self.bytes, last: self.last }
    }

    /// The only beat of a packet whose bytes are `data`, which may be narrower than a beat.
    #[track_caller]
    pub fn only(head: H, data: UInt) -> Self {
        let bytes = byte_count(data.width().div_ceil(8));
        Self { head, data: data.widen(8 * BEAT_BYTES), bytes, last: true.constant() }
    }

    /// A beat in which every byte counts.
    #[track_caller]
    pub fn full(head: H, data: UInt, last: Bool) -> Self {
        Self { head, data, bytes: byte_count(BEAT_BYTES), last }
    }

    /// The same beat, with zeros beyond its bytes.
    #[track_caller]
    pub fn zero_tail(self) -> Self {
        Self { data: self.data & low_bytes_mask(self.bytes), ..self }
    }
}

/// A beat's worth of bits, in which the lowest `count` bytes are ones.
#[track_caller]
pub fn low_bytes_mask(count: UInt) -> UInt {
    !(!uint(8 * BEAT_BYTES, 0) << concat([uint(3, 0), count]))
}

/// A bit for each byte of a beat, set in the lowest `count`.
#[track_caller]
pub fn keep_mask(count: UInt) -> UInt {
    !(!uint(BEAT_BYTES, 0) << count)
}

/// The constant `bytes`, as a beat's count of them.
#[track_caller]
pub fn byte_count(bytes: usize) -> UInt {
    uint(COUNT_BITS, bytes as u128)
}

/// How many beats `length` bytes fill.
#[track_caller]
pub fn whole_beats(length: UInt) -> UInt {
    length.bits(OFFSET_BITS..)
}

/// How many of `length` bytes are left beyond its [`whole_beats`].
#[track_caller]
pub fn odd_bytes(length: UInt) -> UInt {
    length.bits(..OFFSET_BITS)
}

/// The last beat of a packet: where it is, and how many bytes it has.
#[derive(Clone, Copy, Signal)]
pub struct LastBeat {
    /// How many beats come before it.
    pub index: UInt,
    /// Its [`Beat::bytes`].
    pub bytes: UInt,
}

impl LastBeat {
    /// That of a packet of `length` bytes, which may be none.
    #[track_caller]
    #[named]
    pub fn of_length(length: UInt) -> Self {
        let (whole, odd) = (whole_beats(length), odd_bytes(length));
        let ends_full = whole.any() & !odd.any();
        Self { index: ends_full.select(whole - 1, whole), bytes: concat([odd, ends_full.pack()]) }
    }

    /// That of a packet whose last byte has this `offset`.
    #[track_caller]
    pub fn of_last_byte(offset: UInt) -> Self {
        Self { index: whole_beats(offset), bytes: odd_bytes(offset).widen(COUNT_BITS) + 1 }
    }

    /// The packet's length in bytes, as wide as it needs.
    #[track_caller]
    pub fn length(self) -> UInt {
        let whole = self.index.widen(self.index.width() + 1).increment_if(self.bytes.top_bit());
        concat([odd_bytes(self.bytes), whole])
    }
}

impl<H: Signal> Flow<BeatSig<H>> {
    /// Whether the next beat starts its packet.
    #[track_caller]
    #[named]
    pub fn is_first(self) -> Bool {
        let is_first = reg(true);
        is_first.set_when(self.valid, self.payload.last);
        is_first
    }

    /// How many beats of the present packet have passed, in `width` bits.
    #[track_caller]
    #[named]
    pub fn beat_index(self, width: usize) -> UInt {
        let index = reg(uint(width, 0));
        index.set_when(self.valid, self.payload.last.select(0, index + 1));
        index
    }
}

impl<H: Signal> Packets<H> {
    /// Whether a packet's last beat passes in this cycle.
    #[track_caller]
    pub fn ends(&self) -> Bool {
        self.fire() & self.payload.last
    }

    /// Whether the beat on offer starts its packet.
    #[track_caller]
    pub fn is_first(&self) -> Bool {
        self.tap().is_first()
    }

    /// How many beats of the packet on offer have passed, in `width` bits.
    #[track_caller]
    pub fn beat_index(&self, width: usize) -> UInt {
        self.tap().beat_index(width)
    }

    /// `value` as it was at the first beat of the packet on offer.
    #[track_caller]
    #[named]
    pub fn at_first_beat<T: Signal>(&self, value: T) -> T {
        let is_first = self.is_first();
        let remembered = value.sample(self.fire() & is_first);
        is_first.select(value, remembered)
    }

    /// The same packets, with a head computed from their own.
    pub fn map_head<G: Signal>(self, change: impl FnOnce(H) -> G) -> Packets<G> {
        self.map(|beat| beat.with_head(change(beat.head)))
    }

    /// Gives each packet the next of `heads` in place of its own. Latency 0, full rate.
    #[track_caller]
    #[named]
    pub fn with_heads<G: Signal>(self, heads: Stream<G>) -> Packets<G> {
        let headed = Stream::new(self.valid & heads.valid, self.payload.with_head(heads.payload));
        self.ready.set(headed.fire());
        heads.ready.set(headed.fire() & self.payload.last);
        headed
    }

    /// Cuts each packet down to `length` bytes, at least 1 and at most what it has.
    /// Latency 1, full rate.
    #[track_caller]
    #[named]
    pub fn truncate(self, length: UInt) -> Self {
        let end = LastBeat::of_last_byte(length.widen(length.width().max(OFFSET_BITS)) - 1);
        let (last, is_over) = (self.beat_index(end.index.width()).eq(end.index), reg(false));
        is_over.set_when(self.fire(), (is_over | last) & !self.payload.last);
        let bytes = last.select(end.bytes, BEAT_BYTES);
        self.filter(!is_over).map(|beat| BeatSig { bytes, last, ..beat }).stage()
    }

    /// Removes from the front of each packet the one of `counts` bytes, each below 64, that `which`
    /// picks by its head. A shorter packet becomes empty. Latency 2, full rate.
    #[track_caller]
    #[named]
    pub fn drop_front(self, counts: &[usize], which: impl FnOnce(H) -> UInt) -> Self {
        let (next, held, is_held) = (self.payload, reg_like(self.payload), reg(false));
        let choice = which(next.head).sample(self.fire());
        let count = choice.choose(&counts.iter().map(|&n| byte_count(n)).collect::<Vec<_>>());
        let both = concat([held.data, held.last.select(0, next.data)]);
        let windows: Vec<_> = counts.iter().map(|&n| both.bytes(n..n + BEAT_BYTES)).collect();

        let swallows_next = !held.last & next.last & next.bytes.le(count);
        let bytes = wire(byte_count(BEAT_BYTES));
        bytes.set_when(swallows_next, next.bytes + BEAT_BYTES - count);
        bytes.set_when(held.last, held.bytes.lt(count).select(0, held.bytes - count));
        let (data, last) = (choice.choose(&windows), held.last | swallows_next);
        let shifted = BeatSig { head: held.head, data, bytes, last };
        let shifted = Stream::new(is_held & (held.last | self.valid), shifted);

        let (taken, _) = self.accept_when(shifted.ready | !is_held);
        held.set_when(taken, next);
        is_held.set_when(shifted.fire(), false);
        is_held.set_when(taken, !(is_held & swallows_next));
        shifted.stage()
    }

    /// Puts before each packet the one of `fronts` that `which` picks, and makes it `room` bytes of
    /// no particular value longer. Together they add less than a beat. `which` must hold for the
    /// whole packet. Latency 1; full rate, but for the beat that a packet may gain.
    #[track_caller]
    #[named]
    pub fn push_front(self, fronts: &[UInt], which: UInt, room: usize) -> Self {
        let (beat, starts, is_spilling) = (self.payload, reg(true), reg(false));
        let (mut shifted, mut growth, mut fits) = (Vec::new(), Vec::new(), Vec::new());
        let previous = reg_like(beat.data);
        for &front in fronts {
            let kept = 8 * BEAT_BYTES - front.width();
            let carried = starts.select(front, previous.bits(kept..));
            shifted.push(concat([carried, beat.data.bits(..kept)]));
            let added = front.width() / 8 + room;
            growth.push(byte_count(added));
            // Compared before the choice, which keeps the sum off the path to `ready`.
            fits.push(beat.bytes.le(BEAT_BYTES.saturating_sub(added)));
        }
        let total = beat.bytes + which.choose(&growth);
        let last = is_spilling | (beat.last & which.choose(&fits));
        let bytes =
            last.select(is_spilling.select(odd_bytes(total).widen(COUNT_BITS), total), BEAT_BYTES);
        let grown = BeatSig { head: beat.head, data: which.choose(&shifted), bytes, last };
        let grown = Stream::new(self.valid, grown);
        self.ready.set(grown.ready & (last | !beat.last));
        (starts, is_spilling).set_when(grown.fire(), (last, beat.last & !last));
        // An enable apart from the stage's, or one net would have both as loads.
        previous.set_when(grown.fire() & !is_spilling, beat.data);
        grown.stage()
    }
}

/// Merges `inputs`, which take turns by whole packets. Latency 1, full rate.
#[track_caller]
pub fn merge<H: Signal>(inputs: impl IntoIterator<Item = Packets<H>>) -> Packets<H> {
    super::arbiter::take_turns(inputs.into_iter().collect(), |beat| beat.last)
}
