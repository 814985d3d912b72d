//! The RC requester: READ, WRITE and WRITE with immediate, with go-back-N recovery.
//!
//! ```text
//!                  timers ⇄ ┌─────────┐ ─ sends ─────── fetch ─ packetizer ─ frames
//! work ─ store ─── posts ── │ tracker │ ─ retirements ─ release ─ retired
//!              responses ── └─────────┘ ─ deliveries ── deliverer ─ READ data
//! ```
//!
//! Each piece of work is one request packet, and is known by the first page that it has in the
//! replay store: its *entry*. A packet is sent from the store the first time as every other time.

mod deliver;
mod events;
mod links;
mod packetize;
mod queue_pair;
mod replay;
mod respond;
mod timers;
mod tracker;

use dpu_abi::engine::{ReadDataSig, RetiredSig, WorkSig};
use dpu_abi::registers::{DeadlineSig, NetworkSig, QpCommandSig, QpStatusSig};
use dpu_abi::sizes::Sizes;
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use crate::Tally;
use crate::receive::ResponseSig;

/// The number of a page of the replay store.
type Page = U<15>;
type Psn = U<24>;

/// Work that is whole in the replay store, and needs a PSN.
#[derive(Bundle, Clone, Copy)]
struct Post {
    entry: Page,
    qp: u16,
    is_read: bool,
    length: u16,
}

/// An order to put an entry on the wire.
#[derive(Bundle, Clone, Copy)]
struct Send {
    entry: Page,
    qp: u16,
    psn: Psn,
    /// The bytes of a READ that have arrived, and are not asked for again.
    skip: u16,
    is_repeat: bool,
    /// The whole beats of its payload.
    beats: U<7>,
}

/// An entry that is over.
#[derive(Bundle, Clone, Copy)]
struct Retirement {
    entry: Page,
    failed: bool,
}

/// What becomes of a READ response's payload, or the news that a READ has failed.
#[derive(Bundle, Clone, Copy)]
struct Delivery {
    kind: DeliveryKind,
    entry: Page,
    position: u16,
    length: u16,
    ends_read: bool,
}

#[derive(Bundle, Clone, Copy)]
enum DeliveryKind {
    Accept,
    Discard,
    Fail,
}

/// Whether the queues behind the tracker can take all that its pipeline may still produce.
#[derive(Bundle, Clone, Copy)]
struct Room {
    sends: bool,
    retirements: bool,
    deliveries: bool,
}

/// The slack that such a queue needs: one for each stage from the choice of an event to the queue.
const IN_FLIGHT: usize = 10;

#[derive(Interface)]
pub struct Requester {
    /// Whole frames, with room for their ICRC.
    pub frames: Packets<()>,
    pub read_data: Packets<ReadDataSig>,
    pub retired: Stream<RetiredSig>,
    pub qp_status: Flow<QpStatusSig>,
    pub next_deadline: DeadlineSig,
    pub tallies: [Tally; 3],
}

/// Work leaves as a frame about 30 cycles after its last beat. Payloads move at one beat a cycle.
#[module]
pub fn requester(
    sizes: &Sizes,
    work: Packets<WorkSig>,
    responses: Stream<ResponseSig>,
    response_payloads: Packets<()>,
    commands: Stream<QpCommandSig>,
    network: NetworkSig,
    now: UInt,
) -> Requester {
    let (posts, posts_inlet) = Stream::feedback::<Post>();
    let (expiries, expiries_inlet) = Stream::feedback::<u16>();
    let room = wire_like(Room::zeros());
    let tracked = tracker::tracker(sizes, posts, responses, expiries, commands, room, now);

    let (expired, next_deadline) = timers::timers(sizes, tracked.deadlines, now);
    expiries_inlet.connect(expired);

    let store = replay::replay_store(sizes, work, tracked.sends, tracked.retirements);
    posts_inlet.connect(store.posts);
    let frames =
        packetize::packetizer(sizes, store.requests, store.payloads, tracked.opened, network);
    let (read_data, can_deliver) =
        deliver::deliverer(sizes, store.reads, tracked.deliveries, response_payloads);
    room.set(RoomSig {
        sends: store.can_send,
        retirements: store.can_retire,
        deliveries: can_deliver,
    });

    Requester {
        frames,
        read_data,
        retired: store.retired,
        qp_status: tracked.qp_status,
        next_deadline,
        tallies: tracked.tallies,
    }
}
