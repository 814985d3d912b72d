//! The requester: READ, WRITE and SEND, and their recovery from loss.
//!
//! ```text
//!                    timers, paths ⇄ ┌─────────┐ ─ sends ─────── fetch ─ packets
//! work ─ store ─── dealer ── posts ── │ tracker │ ─ retirements ─ release ─ retired
//!               responses ─ siding ⇄ └─────────┘ ─ deliveries ── deliverer ─ resequencer ─ READ data
//! ```
//!
//! Each piece of work is one request packet, and is known by the first page that it has in the
//! replay store: its *entry*. A packet is sent from the store the first time as every other time.

mod deliver;
mod events;
mod heads;
mod links;
mod paths;
mod probe;
mod queue_pair;
mod replay;
mod respond;
mod siding;
mod striping;
mod timers;
mod tracker;

use dpu_abi::counters::Counter;
use dpu_abi::engine::{Liveness, LivenessSig, ReadDataSig, RetiredSig, WorkSig};
use dpu_abi::registers::{DeadlineSig, QpCommandSig, QpPathSig, QpStatusSig, StripesCommandSig};
use dpu_abi::sizes::{Mtu, Sizes};
use hdl_gen::packet::{BEAT_BYTES, Packets};
use hdl_gen::prelude::*;

use self::events::Sources;
use self::paths::Path;
use self::siding::{Berth, Ruling};
use self::striping::{ArrivalSig, DealerIn, Release, Signs, Tenure};
use crate::Tally;
use crate::atomics::as_atomic;
use crate::congestion::{LimitSig, PaceSig};
use crate::packetize::OutgoingSig;
use crate::probes::RequesterProbes;
use crate::receive::ResponseSig;

/// The number of a page of the replay store.
type Page = U<15>;
type Psn = U<24>;
/// The beats of the longest payload.
const MTU_BEATS: usize = Mtu::B4096.bytes() / BEAT_BYTES;

/// Work that is whole in the replay store, and needs a PSN.
#[derive(Bundle, Clone, Copy)]
struct Post {
    entry: Page,
    qp: u16,
    is_read: bool,
    length: u16,
}

impl PostSig {
    fn payload_bytes(self) -> UInt {
        self.is_read.select(0, self.length.bits(..13))
    }
}

/// An order to put an entry on the wire.
#[derive(Bundle, Clone, Copy)]
struct Send {
    entry: Page,
    qp: u16,
    psn: Psn,
    /// The bytes of a READ that have arrived, and are not asked for again.
    skip: u16,
    /// It asks for an ACK whatever its work says, as the packet that would ask may never follow it.
    /// That holds for a repeat, and on a stripe.
    must_ask: bool,
    payload_bytes: U<13>,
    /// The index of its payload's last beat.
    final_beat: U<{ index_width(MTU_BEATS) }>,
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
    /// The payload is in `berth` of the siding. One to keep goes there.
    has_waited: bool,
    berth: Berth,
}

#[derive(Bundle, Clone, Copy)]
enum DeliveryKind {
    Accept,
    Discard,
    Keep,
    Fail,
}

/// Whether the queues behind the tracker can take all that its pipeline may still produce.
#[derive(Bundle, Clone, Copy)]
struct Room {
    sends: bool,
    /// The same, however many beats wait for the port.
    short_sends: bool,
    retirements: bool,
    deliveries: bool,
    /// A response that has just arrived may wait.
    siding: bool,
}

#[derive(Interface)]
pub struct RequesterIn {
    pub work: Packets<WorkSig>,
    pub responses: Stream<ResponseSig>,
    /// One packet for each response that is a READ's.
    pub payloads: Packets<()>,
    pub commands: Stream<QpCommandSig>,
    /// The QPs that the responder has put in error, and those whose turn it is to send.
    pub stops: Stream<UInt>,
    pub turns: Stream<UInt>,
    /// The silent QPs whose room others need.
    pub urges: Stream<UInt>,
    pub limits: Flow<LimitSig>,
    /// One of its packets has been given its peer's address.
    pub addressed: Bool,
    pub stripes_commands: Flow<StripesCommandSig>,
    /// A CNP or a marked packet has come.
    pub is_congested: Bool,
}

#[derive(Interface)]
pub struct Requester {
    pub packets: Packets<OutgoingSig>,
    pub read_data: Packets<ReadDataSig>,
    pub retired: Stream<RetiredSig>,
    pub liveness: Flow<(UInt, LivenessSig)>,
    pub paces: Flow<PaceSig>,
    pub failures: Flow<UInt>,
    pub opened: Flow<QpPathSig>,
    pub qp_status: Flow<QpStatusSig>,
    pub next_deadline: DeadlineSig,
    /// One for each command about stripes.
    pub are_stripes_in_use: Flow<Bool>,
    pub tallies: [Tally; 4],
    pub probes: RequesterProbes,
}

/// Work leaves as a packet 10 cycles after its last beat, or about 22 if it needs a turn. Payloads
/// move at one beat a cycle.
#[module]
pub fn requester(
    sizes: &Sizes,
    unordered_ports: u32,
    makes_atomics: bool,
    asked: RequesterIn,
    now: UInt,
) -> Requester {
    let RequesterIn { work, responses, payloads, stops, urges, limits, addressed, .. } = asked;
    let posts = back_edge::<Stream<Post>>();
    let expiries = back_edge::<Stream<u16>>();
    let room = back_edge::<Room>();
    let rulings = back_edge::<Flow<Ruling>>();
    let queue_pairs = sizes.queue_pairs as usize;
    let paths = Flow::feedback_like((uint(index_width(queue_pairs), 0), Path::zeros()));
    let liveness = Flow::feedback_like((uint(index_width(queue_pairs), 0), Liveness::zeros()));
    let tenure = back_edge::<Tenure>();
    let releases = back_edge::<Flow<Release>>();
    let may_post = back_edge::<bool>();

    let health = striping::health(tenure, liveness, urges);
    let siding = siding::siding(responses, rulings);
    let command = asked.commands.payload;
    let sources = Sources {
        responses: siding.offers,
        commands: asked.commands.with(command.path.number),
        stops: priority([stops.map(|qp| qp.widen(16)), health.stops]),
        send_turns: asked.turns,
        expiries: expiries.stream(),
        urges: health.urges,
        posts: posts.stream(),
    };
    let tracked = tracker::tracker(sizes, sources, command, limits, paths, room, now);
    rulings.set(tracked.rulings);
    liveness.set(tracked.liveness);
    paths.set(paths::paths(queue_pairs, tracked.observations, now).stage());

    let (expired, next_deadline) = timers::timers(sizes, tracked.deadlines, now);
    expiries.set(expired);

    // A delivery's tag is read at once, as the entry may soon be another's.
    let delivered = tracked.deliveries.map(|delivery| delivery.entry);
    let is_striped = tenure.is_stripe(tracked.sends.payload.qp);
    let sends = tracked.sends.map(|send| SendSig { must_ask: send.must_ask | is_striped, ..send });
    let retirements = tracked.retirements.map(|(_, retirement)| retirement);
    let store = replay::replay_store(
        sizes,
        work,
        may_post,
        sends.map(|send| (send, is_striped)),
        retirements,
        delivered,
        addressed,
    );

    let arrivals = store.arrivals.map(|work| ArrivalSig::of(work, unordered_ports));
    let heard = DealerIn {
        arrivals,
        posts: store.posts,
        retirements: tracked.retirements.map(|(qp, _)| qp),
        releases,
        lookups: delivered,
        holds_back: health.holds_back,
    };
    let dealer = striping::dealer(sizes, tenure, heard);
    posts.set(dealer.posts);
    may_post.set(dealer.has_room);
    let gaps = tracked.observations.filter(tracked.observations.payload.1.finds_gap).map(|it| it.0);
    let signs = Signs { arrivals, gaps, is_congested: asked.is_congested };
    let is_idle = dealer.is_idle & store.are_stripes_flushed & !health.is_stopping;
    let (held, are_stripes_in_use) = striping::tenure(
        queue_pairs,
        signs,
        asked.stripes_commands,
        is_idle,
        health.is_broken,
        now,
    );
    tenure.set(held);

    let deliveries = tracked.deliveries.map(|delivery| DeliverySig {
        berth: delivery.has_waited.select(delivery.berth, siding.next_berth),
        ..delivery
    });
    let (segments, can_deliver) =
        deliver::deliverer(deliveries, store.tag, store.label, dealer.place, payloads);
    let (read_data, released) = striping::resequencer(sizes, segments, dealer.is_ring_in_use);
    releases.set(released);
    room.set(RoomSig {
        sends: store.can_send,
        short_sends: store.can_send_short,
        retirements: store.can_retire,
        deliveries: can_deliver,
        siding: siding.has_room,
    });

    let [responded, recovered, failed] = tracked.tallies;
    let striped = sends.filter(is_striped).map(|_| Counter::StripedPackets.constant());
    Requester {
        packets: store.packets.map(|beat| {
            let (send, request) = beat.head;
            match (beat.with_head(heads::outgoing(send, request)), makes_atomics) {
                (packet, true) => as_atomic(packet, request.verb, request.immediate),
                (packet, false) => packet,
            }
        }),
        read_data,
        retired: store.retired,
        liveness: health.liveness,
        paces: tracked.paces,
        failures: tracked.failures,
        opened: tracked.opened,
        qp_status: tracked.qp_status,
        next_deadline,
        are_stripes_in_use,
        tallies: [responded, recovered, failed, striped],
        probes: tracked.probes,
    }
}
