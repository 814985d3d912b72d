//! Deals the striped connection's work out to its QPs.
//!
//! ```text
//! posts ─┬─ of other connections ──────────────────────┬─► tracker
//!        ├─ READs ─── wait for room in the ring ───────┤
//!        ├─ WRITEs ────────────────────────────────────┤
//!        └─ ordered ─ wait for all the work before ────┘
//! ```

use dpu_abi::sizes::{Sizes, pages_for};
use hdl_gen::prelude::*;

use super::{
    ArrivalSig, LONGEST_READ_PAGES, Place, PlaceSig, ReleaseSig, STRIPES_A_VERB, Sort, TenureSig,
    ring_pages,
};
use crate::requester::PostSig;
use crate::schedule::precedes;

/// More than a connection can have outstanding.
const READS: usize = 256;
/// The posts that the replay store may still make after it was told that there is no room.
const POSTS_IN_FLIGHT: usize = 3;
/// Counts of work wrap like PSNs.
type Count = U<24>;

#[derive(Clone, Copy, Signal)]
pub struct DealerIn {
    pub arrivals: Flow<ArrivalSig>,
    pub posts: Flow<PostSig>,
    /// The index of the QP of each piece of work that is over.
    pub retirements: Flow<UInt>,
    pub releases: Flow<ReleaseSig>,
    /// The entries of READs whose places are wanted.
    pub lookups: Flow<UInt>,
    /// A stripe has failed, and the connection's own QP could still report a success.
    pub holds_back: Bool,
}

#[derive(Interface)]
pub struct Dealer {
    pub posts: Stream<PostSig>,
    /// That of each lookup, a cycle later.
    pub place: PlaceSig,
    pub has_room: Bool,
    pub is_ring_in_use: Bool,
    pub is_idle: Bool,
}

/// Other connections' posts pass with latency 0. One post a cycle.
#[module]
pub fn dealer(sizes: &Sizes, tenure: TenureSig, heard: DealerIn) -> Dealer {
    let (DealerIn { arrivals, posts, .. }, most) = (heard, sizes.replay_pages as usize);
    let ArrivalSig { qp, sort, .. } = arrivals.payload;
    let diverts = arrivals.valid & tenure.is_owner(qp) & (tenure.spreads | sort.ne(Sort::Write));
    let (is_diverted, sort) = (diverts.delayed(), sort.sample(diverts));
    let diverted = |wanted: Sort| posts.filter(is_diverted & sort.eq(wanted));

    let reads = deal_reads(sizes, tenure, diverted(Sort::Read), heard.releases);
    let writes = deal_writes(sizes, tenure, diverted(Sort::Write), heard.retirements);
    let marks = (reads.progress.taken, writes.progress.taken);
    let waiting = diverted(Sort::Ordered).map(|post| (post, marks)).queue(most).stage();
    let (post, (reads_before, writes_before)) = waiting.payload;
    let is_due = reads.progress.covers(reads_before) & writes.progress.covers(writes_before);
    let ordered = waiting.pass_when(is_due & !heard.holds_back).with(post).stage();

    // A post follows its arrival by a cycle, so a register can steer it.
    let direct = Flow::new((arrivals.valid & !diverts).delayed(), posts.payload);
    let has_room = back_edge::<bool>();
    let unplaced = |post: PostSig| (post, Place::zeros());
    let dealt = priority([reads.posts, writes.posts.map(unplaced), ordered.map(unplaced)]);
    let (leaves, dealt) = dealt.accept_when(has_room & !direct.valid);
    let all = direct.map(unplaced).or(Flow::new(leaves, dealt));
    let (posts, room) = all.map(|(post, _)| post).queue_through_with_slack(16, POSTS_IN_FLIGHT);
    has_room.set(room);

    let (places, (post, place)) = (Ram::<Place>::new(most), all.payload);
    places.write(all.valid & post.is_read, places.wrap(post.entry), place);
    let inside = Occupancy::new(most).track(diverts, leaves).count;
    Dealer {
        posts,
        place: places.read(heard.lookups.valid, places.wrap(heard.lookups.payload)),
        has_room: has_room & writes.has_room,
        is_ring_in_use: reads.is_ring_in_use,
        is_idle: !inside.any() & !reads.is_ring_in_use & writes.progress.is_complete(),
    }
}

/// How much work of one sort has come, and how much of that is complete, with none before it missing.
#[derive(Clone, Copy, Signal)]
struct Progress {
    taken: UInt,
    complete: UInt,
}

impl Progress {
    #[named]
    fn new() -> Self {
        Self { taken: reg(Count::ZERO), complete: reg(Count::ZERO) }
    }

    fn count(self, takes: Bool, completes: Bool) {
        self.taken.set_when(takes, self.taken + 1);
        self.complete.set_when(completes, self.complete + 1);
    }

    fn covers(self, mark: UInt) -> Bool {
        !precedes(self.complete, mark)
    }

    fn is_complete(self) -> Bool {
        self.complete.eq(self.taken)
    }
}

#[derive(Interface)]
struct Reads {
    posts: Stream<(PostSig, PlaceSig)>,
    progress: Progress,
    is_ring_in_use: Bool,
}

/// Two rules keep the data in order as striping begins and ends. The first READ into the ring takes
/// the connection's own QP, behind those that bypass it. And none bypasses it again until it is empty.
#[named]
fn deal_reads(
    sizes: &Sizes,
    tenure: TenureSig,
    reads: Flow<PostSig>,
    releases: Flow<ReleaseSig>,
) -> Reads {
    let (capacity, spreads) = (ring_pages(sizes), tenure.spreads);
    let (next_page, used) = (reg(Place::zeros().page), counter(capacity + 1));
    let (turn, has_led) = (counter(STRIPES_A_VERB), reg(false));

    let waiting = reads.queue(READS).map(|post| (post, pages_for(post.length).resize(8))).stage();
    let (post, pages) = waiting.payload;
    let may_go = spreads.select(used.le(capacity - LONGEST_READ_PAGES), !used.any());
    let going = waiting.pass_when(may_go);
    let (enters_ring, bypasses_ring) = (going.fire() & spreads, going.fire() & !spreads);
    has_led.set(spreads & (has_led | enters_ring));
    when(enters_ring, || {
        next_page.set(next_page + pages.widen(next_page.width()));
        turn.set(turn + 1);
    });
    let counted = |valid: Bool, pages: UInt| valid.select(pages, 0).widen(used.width());
    used.set(used - counted(releases.valid, releases.payload.pages) + counted(enters_ring, pages));

    let progress = Progress::new();
    // One that bypasses the ring is on the same QP as the ordered work, and so stays ahead of it.
    progress.count(reads.valid, bypasses_ring | (releases.valid & releases.payload.ends_read));
    let qp = (spreads & has_led).select(tenure.stripe(turn), tenure.owner);
    let place = PlaceSig { is_in_ring: spreads, page: next_page };
    let posts = going.with((PostSig { qp, ..post }, place)).stage();
    Reads { posts, progress, is_ring_in_use: used.any() }
}

#[derive(Interface)]
struct Writes {
    posts: Stream<PostSig>,
    progress: Progress,
    has_room: Bool,
}

/// The stripes take turns, and each ends its work in order. So a count for each tells how far all have come.
#[named]
fn deal_writes(
    sizes: &Sizes,
    tenure: TenureSig,
    writes: Flow<PostSig>,
    retirements: Flow<UInt>,
) -> Writes {
    let (progress, bits) = (Progress::new(), index_width(STRIPES_A_VERB));
    let stripe = |turn: UInt| tenure.stripe(concat([turn.bits(..bits), uint(1, 1)]));
    let dealt = writes.map(|post| PostSig { qp: stripe(progress.taken), ..post });
    let (posts, has_room) = dealt.queue_with_slack(16, POSTS_IN_FLIGHT);

    let is_write = tenure.is_stripe(retirements.payload) & retirements.payload.bit(bits);
    // The news of a failure must get ahead of the work that it ends.
    let ended = retirements.filter(is_write).map(|qp| qp.bits(..bits)).delayed_by(2);
    let completes = (0..STRIPES_A_VERB).map(|number| {
        let ahead = Occupancy::new(sizes.replay_pages as usize);
        let completes = progress.complete.bits(..bits).eq(number) & ahead.count.any();
        ahead.track(ended.valid & ended.payload.eq(number), completes);
        completes
    });
    progress.count(writes.valid, any(completes));
    Writes { posts, progress, has_room }
}
