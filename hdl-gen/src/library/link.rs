//! Streams and signals over a long way, such as from one die to the next.
//!
//! ```text
//!                   sender              receiver
//! valid, payload ─► hop ───► … ───────► hop ─► queue ─►
//!          ready ◄─ hop ◄─── … ◄─────── hop ◄─ room
//! ```

use super::fifo::{Output, depth_for_full_rate};
use crate::Region;
use crate::lang::state::{mark, reg_from_zero};
use crate::prelude::*;

impl<T: Signal> Stream<T> {
    /// The same stream, through so many `registers` in each direction. Nothing lies between them, and
    /// they have no enable, so two cross from one die to the next and each further one adds reach.
    ///
    /// Full rate, and a latency of `registers + 2`, or one more above 31 registers. With none it is
    /// the stream itself.
    #[track_caller]
    pub fn link(self, registers: usize) -> Self {
        if registers == 0 {
            return self;
        }
        let shape = self.payload;
        let mut span = link_sender(self.map(Signal::pack));
        for _ in 2..registers {
            span = hop(span);
        }
        link_receiver(span, registers, false).map(|bits| shape.with_bits(bits))
    }
}

/// The way from one [`Region`] to its neighbour. Whatever it carries has a register on either side.
#[derive(Clone, Copy, Debug)]
pub struct Border {
    /// The region that sends.
    pub from: Region,
    /// The region that receives.
    pub to: Region,
}

impl Border {
    /// The cycles that a [flag](Self::flag) or a [word](Self::word) takes.
    pub const CYCLES: usize = 2;

    /// The way back.
    #[must_use]
    pub fn back(self) -> Self {
        Self { from: self.to, to: self.from }
    }

    /// Carries `stream` by a [link](Stream::link). Latency 4, full rate.
    #[track_caller]
    pub fn stream<T: Signal>(self, stream: Stream<T>) -> Stream<T> {
        self.link(stream, false)
    }

    /// The same with a latency of 3, as the link ends in a [short queue](Flow::short_queue).
    #[track_caller]
    pub fn urgent_stream<T: Signal>(self, stream: Stream<T>) -> Stream<T> {
        self.link(stream, true)
    }

    #[track_caller]
    fn link<T: Signal>(self, stream: Stream<T>, is_short: bool) -> Stream<T> {
        let (shape, bits) = (stream.payload, stream.map(Signal::pack));
        let span = self.from.run(|| link_sender(bits));
        let received = self.to.run(|| link_receiver(span, Self::CYCLES, is_short));
        received.map(|bits| shape.with_bits(bits))
    }

    /// Carries a condition, which is false after a reset.
    #[track_caller]
    pub fn flag(self, flag: Bool) -> Bool {
        let sent = self.from.run(|| link_flag(flag));
        self.to.run(|| link_flag(sent))
    }

    /// Carries any value. No reset touches it, and it is zero from power-on.
    #[track_caller]
    pub fn word<T: Signal>(self, value: T) -> T {
        let sent = self.from.run(|| link_level(value.pack()));
        value.with_bits(self.to.run(|| link_level(sent)))
    }
}

/// The wires of a link between two registers. Unlike a stream's, its `ready` is inverted, so that it
/// is clear after a reset, and it is obeyed only cycles later.
type Span = Stream<UInt>;

#[module]
fn link_sender(sent: Stream<UInt>) -> Stream<UInt> {
    let must_wait = wire_of::<bool>();
    let (is_sent, word) = sent.accept_when(!must_wait);
    hop(Span { valid: is_sent, payload: word, ready: must_wait })
}

/// Has the last of a link's `registers`, unless the sender has the only one.
#[module]
fn link_receiver(span: Stream<UInt>, registers: usize, short: bool) -> Stream<UInt> {
    let arrived = if registers > 1 { hop(span) } else { span };
    let (output, round_trip) =
        (if short { Output::Direct } else { Output::Registered }, 2 * registers);
    let words = Flow::new(arrived.valid, arrived.payload);
    let (received, has_room) =
        words.queue_with(output, depth_for_full_rate(round_trip), round_trip);
    arrived.ready.set(!has_room);
    received
}

#[track_caller]
fn hop(span: Span) -> Span {
    let further = Span::new(link_flag(span.valid), link_word(span.payload));
    span.ready.set(link_flag(further.ready));
    further
}

#[module]
fn link_flag(flag: Bool) -> Bool {
    flag.delayed()
}

/// A module, and marked, so that neither Yosys nor Vivado folds a row of them into LUTs.
#[module]
fn link_word(word: UInt) -> UInt {
    let relayed = reg_like(word);
    mark(relayed, |register| register.relays = true);
    relayed.set(word);
    relayed
}

/// The same, for a value that counts in every cycle.
#[module]
fn link_level(level: UInt) -> UInt {
    let relayed = reg_from_zero(level);
    mark(relayed, |register| register.relays = true);
    relayed.set(level);
    relayed
}
