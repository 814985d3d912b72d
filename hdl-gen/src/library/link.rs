//! Streams over a long way, such as from one die to the next.
//!
//! ```text
//! valid, payload ─► hop ─► … ─► hop ─► queue ─►
//!          ready ◄─ hop ◄─ … ◄─ hop ◄─ room
//! ```

use crate::ir::context::build;
use crate::ir::graph::Op;
use crate::prelude::*;

/// What a queue holds at full rate, and the lateness of its own word on room.
const IN_PASSING: usize = 3;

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
        link(self.map(Signal::pack), registers).map(|bits| shape.with_bits(bits))
    }
}

#[module]
fn link(sent: Stream<UInt>, registers: usize) -> Stream<UInt> {
    let has_room = back_edge::<bool>();
    // A flag is clear after a reset, when there is room.
    let must_wait = (0..registers).fold(!has_room, |is_full, _| link_flag(is_full));
    let (is_sent, word) = sent.accept_when(!must_wait);
    let hop = |it: Flow<UInt>, _| Flow::new(link_flag(it.valid), link_word(it.payload));
    let arrived = (0..registers).fold(Flow::new(is_sent, word), hop);
    // The queue has room for a round trip's words, and holds as many again to restart without a gap.
    let round_trip = 2 * registers;
    let depth = (2 * round_trip + IN_PASSING).next_power_of_two();
    let received = arrived.queue_granting(has_room, depth, round_trip);
    received
}

#[module]
fn link_flag(flag: Bool) -> Bool {
    flag.delayed()
}

/// A module, and marked, so that neither Yosys nor Vivado folds a row of them into LUTs.
#[module]
fn link_word(word: UInt) -> UInt {
    let relayed = reg_like(word);
    mark_as_relay(relayed);
    relayed.set(word);
    relayed
}

fn mark_as_relay(register: UInt) {
    build(|graph| {
        let node = register.node(graph);
        if let Op::Register(register) = &mut graph.nodes[node].op {
            register.relays = true;
        }
    });
}
