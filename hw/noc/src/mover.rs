//! The shared data link, from the outboxes to the engine.

use dpu_abi::engine::{Work, WorkSig};
use dpu_abi::raap::{Receipt, ReceiptSig};
use dpu_abi::sizes::pages_for;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

/// No piece enters the ledger while this many pages are ahead of it. It is enough to hide the
/// ledger's latency, and so little that another port's turn comes within two long packets.
const WINDOW_PAGES: usize = 20;
/// Every piece counts as a page or more, so this holds a window of them and the count's lag.
const ORDERS: usize = 32;

/// What to do with the oldest piece in the outbox of `work.tag.port`.
#[derive(Bundle, Clone, Copy)]
pub struct Order {
    pub work: Work,
    /// The piece's length.
    pub stored: u16,
    /// Whether `work` goes to the engine.
    pub sends: bool,
    /// Whether the piece's data goes with it. If not, the data is dropped, and any payload is the
    /// receipt for a result as long as `work.tag.offset`.
    pub forwards: bool,
}

/// An order, in beats.
#[derive(Clone, Copy, Signal)]
struct Plan {
    order: OrderSig,
    /// One bit for each outbox: whether the data is there.
    source: UInt,
    last_index: UInt,
    last_bytes: UInt,
}

/// Carries out `orders` on the outboxes' `payloads`, and says whether another piece may enter the
/// ledger. `entered` is the length of each that does.
///
/// Latency 4, then a beat a cycle with no gap between packets.
#[module]
pub fn mover(
    entered: Flow<UInt>,
    orders: Flow<OrderSig>,
    payloads: Vec<Stream<UInt>>,
) -> (Packets<WorkSig>, Bool) {
    let plans = orders.queue(ORDERS).map(|order| plan(order, payloads.len())).stage();
    let Plan { order, source, last_index, last_bytes } = plans.payload;
    let index = reg(last_index.zeroed());
    let last = index.eq(last_index);

    let receipt = ReceiptSig { length: order.work.tag.offset, ..Receipt::zeros() };
    let outboxes = || payloads.iter().enumerate().map(|(port, it)| (source.bit(port), it));
    let stored = one_hot_select(outboxes().map(|(is_source, it)| (is_source, it.payload)));
    let data = order.forwards.select(stored, receipt.pack().widen(8 * BEAT_BYTES));
    let is_starved = any(outboxes().map(|(is_source, it)| is_source & !it.valid));
    let bytes = last.select(last_bytes, BEAT_BYTES);
    let beat = BeatSig { head: order.work, data, bytes, last };
    let beats = Stream::new(plans.valid & !is_starved, beat);
    let moved = beats.fire();
    for (port, payload) in payloads.into_iter().enumerate() {
        payload.ready.set(plans.valid & beats.ready & source.bit(port));
    }
    index.set_when(moved, last.select(0, index + 1));
    plans.ready.set(moved & last);

    let has_room = window(entered, plans.tap().map(|plan| plan.order.stored));
    let writes = beats.filter(order.forwards | (order.sends & last)).cut();
    (writes, has_room)
}

#[named]
fn plan(order: OrderSig, ports: usize) -> Plan {
    let (has_data, length) = (order.stored.any(), order.work.length);
    let source = concat((0..ports).map(|port| (has_data & order.work.tag.port.eq(port)).pack()));
    let last_index = has_data.select((order.stored - 1).bits(6..12), 0);
    let ends_full = length.any() & !length.bits(..6).any();
    Plan { order, source, last_index, last_bytes: concat([length.bits(..6), ends_full.pack()]) }
}

/// Whether the pieces that have `entered` and not `left`, given by their lengths, leave room.
#[named]
fn window(entered: Flow<UInt>, left: Flow<UInt>) -> Bool {
    let pages = |lengths: Flow<UInt>| {
        let pages = lengths.map(|length| pages_for(length).resize(7)).stage();
        pages.valid.select(pages.payload, 0)
    };
    let ahead = reg(U::<7>::ZERO);
    ahead.set(ahead + pages(entered) - pages(left));
    // A piece is counted a cycle late, so none may follow a long one at once.
    let is_long = entered.valid & entered.payload.bits(10..).any();
    ahead.lt(WINDOW_PAGES) & !is_long.delayed()
}
