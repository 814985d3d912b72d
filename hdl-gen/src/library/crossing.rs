//! Pulses and streams between unrelated clocks.
//!
//! Both domains must be in reset together, for at least three cycles of the slower clock.

use crate::error::{ErrorKind, fail};
use crate::lang::domain::synchronize_bits;
use crate::prelude::*;

/// Holds for one cycle of the current domain for each cycle of `from` in which `pulse` holds.
///
/// Pulses must be at least two cycles of the current domain apart, or pairs of them may be lost.
/// Latency 1 cycle of `from`, and 2 to 3 of the current domain.
#[track_caller]
#[named]
pub fn synchronize_pulse(pulse: Bool, from: ClockDomain) -> Bool {
    let toggle = from.run(|| reg(false));
    toggle.set(toggle ^ pulse);
    let seen = synchronize(toggle);
    seen ^ seen.delayed()
}

impl<T: Signal> Stream<T> {
    /// Takes the stream from the current domain into `domain`, through an asynchronous FIFO of at
    /// least `depth` payloads, a power of two from 2.
    ///
    /// Latency 1 cycle of this domain, and 3 to 4 of that one. From a depth of 8 it passes a payload
    /// in every cycle of the slower clock. Both domains must be in reset together, for at least
    /// three cycles of that clock.
    #[track_caller]
    pub fn cross_to(self, domain: ClockDomain, depth: usize) -> Self {
        if depth < 2 || !depth.is_power_of_two() {
            let message = format!("a crossing's depth is a power of two, at least 2, not {depth}");
            fail(ErrorKind::Misuse, message);
        }
        let shape = self.payload;
        async_fifo(self.map(Signal::pack), &domain, depth).map(|bits| shape.with_bits(bits))
    }
}

/// Each side sees the other's pointer late, and so errs only towards waiting.
#[module]
fn async_fifo(push: Stream<UInt>, reader: &ClockDomain, depth: usize) -> Stream<UInt> {
    let words = Ram::dual_clock(push.payload, depth);
    let tail = Pointer::new(depth);
    let head = reader.run(|| Pointer::new(depth));

    // A lap apart, two Gray codes differ in just their top two bits.
    let lap = uint(tail.gray.width(), 3 * depth as u128 / 2);
    let seen_head = synchronize_bits(head.gray);
    let (pushed, word) = push.accept_when(tail.gray.ne(seen_head ^ lap));
    words.write(pushed, words.wrap(tail.count), word);
    tail.advance_when(pushed);

    reader.run(|| {
        let seen_tail = synchronize_bits(tail.gray);
        let oldest = Stream::new(head.gray.ne(seen_tail), words.wrap(head.count));
        head.advance_when(oldest.fire());
        oldest.stage_with(|go, address| words.read(go, address))
    })
}

/// Counts two laps of a ring, and also in Gray code, of which a step changes one bit.
#[derive(Clone, Copy, Signal)]
struct Pointer {
    count: UInt,
    gray: UInt,
}

impl Pointer {
    fn new(depth: usize) -> Self {
        let zero = uint(index_width(depth) + 1, 0);
        reg(Self { count: zero, gray: zero })
    }

    fn advance_when(self, moves: Bool) {
        let count = self.count + 1;
        self.set_when(moves, Self { count, gray: count ^ (count >> 1) });
    }
}
