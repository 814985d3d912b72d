//! The shared data link, from the outboxes to the engine.

use dpu_abi::engine::{Verb, Work, WorkSig};
use dpu_abi::raap::ReceiptSig;
use dpu_abi::sizes::{Mtu, pages_for};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, LastBeat, Packets, whole_beats};
use hdl_gen::prelude::*;

use crate::ledger::CLAIMS_IN_FLIGHT;

/// No piece enters the ledger while this many pages are ahead of it. It is enough to hide the
/// ledger's latency, and so little that another port's turn comes within two long packets.
const WINDOW_PAGES: usize = 20;
/// Every piece counts as a page or more, so this holds a window of them and the count's lag.
const PIECES: usize = 32;
/// Beside them wait standing handles' READs.
const READS: usize = 32;

/// What to do with the oldest piece in the outbox of `work.tag.port`; or a standing handle's READ,
/// which comes this way so that it cannot pass a piece of a SEND, nor a piece pass it.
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
    /// The rest of that receipt.
    pub detail: u32,
}

/// An order, in beats.
#[derive(Clone, Copy, Signal)]
struct Plan {
    order: OrderSig,
    /// One bit for each outbox: whether the data is there.
    source: UInt,
    is_single: Bool,
    last_index: UInt,
    last_bytes: UInt,
}

/// What [`mover`] drives.
#[derive(Interface)]
pub struct Moved {
    pub work: Packets<WorkSig>,
    /// Whether another piece may enter the ledger, and another claim.
    pub has_room_for_pieces: Bool,
    pub has_room_for_reads: Bool,
}

/// Carries out `orders` on the outboxes' `payloads`. `entered` is the length of each piece that
/// enters the ledger.
///
/// Latency 1, then a beat a cycle with no gap between packets.
#[module]
pub fn mover(entered: Flow<UInt>, orders: Flow<OrderSig>, payloads: Vec<Stream<UInt>>) -> Moved {
    let plans =
        orders.queue_through(PIECES + READS).map(|order| plan(order, payloads.len())).stage();
    let Plan { order, source, is_single, last_index, last_bytes } = plans.payload;
    let next_index = reg(uint(last_index.width(), 1));
    let (is_first, is_next_last) = (reg(true), reg(false));
    let last = is_first.select(is_single, is_next_last);

    let receipt = ReceiptSig { length: order.work.tag.offset, detail: order.detail };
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
    when(moved, || {
        next_index.set(last.select(1, next_index + 1));
        is_first.set(last);
        is_next_last.set(next_index.eq(last_index));
    });
    plans.ready.set(moved & last);

    let left = plans.tap().map(|plan| plan.order);
    let has_room_for_pieces = window(entered, left.filter(!is_read(order)).map(|it| it.stored));
    let has_room_for_reads = has_room_for_reads(orders, left);
    let work = beats.filter(order.forwards | (order.sends & last)).skid();
    Moved { work, has_room_for_pieces, has_room_for_reads }
}

fn is_read(order: OrderSig) -> Bool {
    order.work.verb.eq(Verb::Read)
}

/// Whether the READs among the orders that have `entered` and not `left` leave room for all that
/// the claims in the ledger may add.
#[named]
fn has_room_for_reads(entered: Flow<OrderSig>, left: Flow<OrderSig>) -> Bool {
    let [enters, leaves] = [entered, left].map(|it| (it.valid & is_read(it.payload)).delayed());
    let (reads, has_room) = (Occupancy::new(READS).track(enters, leaves).count, reg(true));
    // This answer lags the orders by three cycles.
    has_room.set(reads.lt(READS - CLAIMS_IN_FLIGHT - 3));
    has_room
}

#[named]
fn plan(order: OrderSig, ports: usize) -> Plan {
    let (has_data, length) = (order.stored.any(), is_read(order).select(0, order.work.length));
    let source = concat((0..ports).map(|port| (has_data & order.work.tag.port.eq(port)).pack()));
    let last_byte = (order.stored - 1).bits(..index_width(Mtu::B4096.bytes()));
    let last_index = has_data.select(whole_beats(last_byte), 0);
    let is_single = order.stored.le(BEAT_BYTES);
    Plan { order, source, is_single, last_index, last_bytes: LastBeat::of_length(length).bytes }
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
