//! The replay store: work waits here, in linked pages, from its posting until it is acknowledged.

use dpu_abi::engine::{Retired, RetiredSig, TagSig, Verb, WorkSig};
use dpu_abi::sizes::{PAGE_BYTES, Sizes, pages_for};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, COUNT_BITS, Packets, odd_bytes, whole_beats};
use hdl_gen::prelude::*;

use super::links::NextPages;
use super::{MTU_BEATS, Page, PostSig, RetirementSig, SendSig};
use crate::schedule::IN_FLIGHT;

/// The bits that number a beat within its page.
const BEAT_BITS: usize = index_width(PAGE_BYTES / BEAT_BYTES);
/// The beats that may wait for the port before the tracker holds its sends back. With few, QPs take
/// turns by packet, and little is on its way when one of them goes back. These last twice as long as
/// the next send takes to come.
const BACKLOG_BEATS: usize = 16;

/// What the headers of a request packet need of its [`Work`](dpu_abi::engine::Work).
#[derive(Bundle, Clone, Copy)]
pub struct Request {
    pub verb: Verb,
    pub address: u64,
    pub rkey: u32,
    pub length: u16,
    pub immediate: u32,
    pub starts_send: bool,
    pub ends_send: bool,
    pub wants_ack: bool,
}

#[derive(Interface)]
pub struct Store {
    /// Work as its last beat is taken, and a cycle later, when it is whole.
    pub arrivals: Flow<WorkSig>,
    pub posts: Flow<PostSig>,
    /// The tag of each entry that is `looked_up`, a cycle later.
    pub tag: TagSig,
    /// Its label, at the same time.
    pub label: UInt,
    /// One for every send.
    pub packets: Packets<(SendSig, RequestSig)>,
    pub retired: Stream<RetiredSig>,
    pub can_send: Bool,
    pub can_send_short: Bool,
    pub can_retire: Bool,
    /// Every send on a stripe has its address, so the stripes may pass to another peer.
    pub are_stripes_flushed: Bool,
}

#[derive(Clone, Copy, Interface)]
struct Memories {
    data: Ram<[u8; BEAT_BYTES]>,
    next_page: NextPages,
    requests: Ram<Request>,
    owners: Ram<Retired>,
    /// Apart from the owners, whom they would make two UltraRAMs wide.
    labels: Ram<u16>,
}

/// Stores and fetches one beat a cycle each, and frees one page a cycle. Work is posted a cycle
/// after its last beat; a packet starts 4 cycles after its send, at the default size. Each of
/// `sends` tells whether it is on a stripe.
#[module]
pub fn replay_store(
    sizes: &Sizes,
    work: Packets<WorkSig>,
    may_post: Bool,
    sends: Flow<(SendSig, Bool)>,
    retirements: Flow<RetirementSig>,
    looked_up: Flow<UInt>,
    addressed: Bool,
) -> Store {
    let (pages, is_striped) = (sizes.replay_pages as usize, sends.payload.1);
    let sends = sends.map(|(send, _)| send);
    let ram = Memories {
        data: Ram::new(pages << BEAT_BITS),
        next_page: NextPages::new(pages),
        requests: Ram::new(pages),
        owners: Ram::new(pages),
        labels: Ram::new(pages),
    };
    let freed = back_edge::<Flow<Page>>();
    let free_pages = free_list(pages, freed, Prefer::Freed).skid().map(|it| it.widen(Page::WIDTH));
    let (arrivals, posts) = store(ram, work.skid(), free_pages, may_post);

    let (orders, has_room) = sends.queue_through_with_slack(32, IN_FLIGHT);
    let (packets, fetched_whole_beat) = fetch(ram, orders);
    let backlog = reg(uint(12, 0));
    let added = sends.valid.select(whole_beats(sends.payload.payload_bytes).widen(12), 0);
    backlog.set((backlog + added).decrement_if(fetched_whole_beat));
    let can_send = (has_room & backlog.lt(BACKLOG_BEATS)).delayed();

    // An ACK or a close can overtake a send. Work stays until every send ordered before then has its
    // data and its address, or that frame could carry another connection's data, or go to its peer.
    let (ordered, completed) = (reg(0_u16), reg(0_u16));
    ordered.set_when(sends.valid, ordered + 1);
    completed.set_when(addressed, completed + 1);
    let stamped = retirements.map(|retirement| (retirement, ordered));
    let (waiting, can_retire) = stamped.queue_with_slack(64, IN_FLIGHT);
    let (retirement, stamp) = waiting.payload;
    let has_passed = |stamp: UInt| (completed - stamp).lt(u16::MAX - 255);
    let due = waiting.pass_when(has_passed(stamp)).with(retirement).cut();
    let (stripes, are_stripes_flushed) = ((sends.valid & is_striped).delayed(), reg(true));
    are_stripes_flushed.set(!stripes & (are_stripes_flushed | has_passed(ordered.sample(stripes))));
    let (owned, tag) = find_owners(ram, due, looked_up);
    let label = ram.labels.read(looked_up.valid, ram.labels.wrap(looked_up.payload));
    let retired = release(ram, owned, freed);

    Store {
        arrivals,
        posts,
        tag,
        label,
        packets,
        retired,
        can_send,
        can_send_short: has_room,
        can_retire,
        are_stripes_flushed,
    }
}

#[named]
fn store(
    ram: Memories,
    work: Packets<WorkSig>,
    free_pages: Stream<UInt>,
    may_post: Bool,
) -> (Flow<WorkSig>, Flow<PostSig>) {
    let (is_first, in_page) = (work.is_first(), work.beat_index(BEAT_BITS));
    let needs_page = in_page.eq(0);
    let (taken, beat) = work.accept_when(may_post & (free_pages.valid | !needs_page));
    let (opens_page, new_page) = free_pages.accept_when(taken & needs_page);
    let (page, entry) = (new_page.sample(opens_page), new_page.sample(taken & is_first));
    ram.next_page.write(opens_page & !is_first, page, new_page);

    let arrivals = Flow::new(taken & beat.last, beat.head);
    let stored = Flow::new(taken, (beat, in_page)).stage();
    let (beat, in_page) = stored.payload;
    ram.data.write(stored.valid, ram.data.wrap(concat([in_page, page])), beat.data);

    let WorkSig { qp, verb, address, rkey, length, immediate, tag, .. } = beat.head;
    let WorkSig { starts_send, ends_send, wants_ack, .. } = beat.head;
    let (is_whole, is_read) = (stored.valid & beat.last, verb.eq(Verb::Read));
    let request =
        RequestSig { verb, address, rkey, length, immediate, starts_send, ends_send, wants_ack };
    ram.requests.write(is_whole, ram.requests.wrap(entry), request);
    let owner = RetiredSig { qp, is_read, length, failed: false.constant(), tag };
    ram.owners.write(is_whole, ram.owners.wrap(entry), owner);
    ram.labels.write(is_whole, ram.labels.wrap(entry), immediate.bits(..16));

    (arrivals, Flow::new(is_whole, PostSig { entry, qp, is_read, length }))
}

/// Gives each send's request and payload, and whether a whole beat has just been read.
#[named]
fn fetch(ram: Memories, sends: Stream<SendSig>) -> (Packets<(SendSig, RequestSig)>, Bool) {
    let (send, later_page) = (sends.payload, reg_like(sends.payload.entry));
    let (reads, index, last) = sends.repeat(MTU_BEATS, |index| index.eq(send.final_beat));
    let (page, in_page) =
        (index.bits(BEAT_BITS..).any().select(later_page, send.entry), index.bits(..BEAT_BITS));
    let odd_bytes = odd_bytes(send.payload_bytes);
    let is_whole = !last | (send.payload_bytes.any() & !odd_bytes.any());
    let bytes = is_whole.select(BEAT_BYTES, odd_bytes.widen(COUNT_BITS));
    let reads = reads.with(concat([in_page, page]));
    let next_page = ram.next_page.read(reads.fire() & in_page.eq(0), page);
    later_page.set_when(reads.fire() & in_page.all(), next_page);

    let fetched_whole_beat = (reads.fire() & is_whole).delayed();
    let packets = reads.map(|address| (address, send, bytes, last)).pipelined(
        |pipe, (address, send, bytes, last)| {
            let request = pipe.fetch(ram.requests, ram.requests.wrap(send.entry));
            meet!(
                pipe,
                data = pipe.fetch(ram.data, ram.data.wrap(address)),
                request,
                send,
                bytes,
                last
            );
            BeatSig { head: (send, request), data, bytes, last }
        },
    );
    (packets, fetched_whole_beat)
}

/// Gives each retirement's entry and owner, and the tag of each entry that is `looked_up`. They share a
/// read port, for which retirements wait. Latency 1.
#[named]
fn find_owners(
    ram: Memories,
    retirements: Stream<RetirementSig>,
    looked_up: Flow<UInt>,
) -> (Stream<(UInt, RetiredSig)>, TagSig) {
    let retirements = retirements.pass_when(!looked_up.valid);
    let entry = looked_up.valid.select(looked_up.payload, retirements.payload.entry);
    let found = ram.owners.read(looked_up.valid | retirements.valid, ram.owners.wrap(entry));
    let owned = retirements.stage_with(|go, RetirementSig { entry, failed }| {
        let is_fresh = go.delayed();
        let owner = is_fresh.select(found, found.sample(is_fresh));
        (entry.sample(go), RetiredSig { failed: failed.sample(go), ..owner })
    });
    (owned, found.tag)
}

/// Walks each entry's pages into `freed`, and reports the entry with the last of them.
#[named]
fn release(
    ram: Memories,
    owned: Stream<(UInt, RetiredSig)>,
    freed: Flow<UInt>,
) -> Stream<RetiredSig> {
    let count_pages = |(entry, owner): (UInt, RetiredSig)| {
        (entry, owner.is_read.select(1, pages_for(owner.length).bits(..5)), owner)
    };
    let chains = owned.stage().map(count_pages).stage();

    let ((entry, pages, owner), count) = (chains.payload, reg(uint(5, 1)));
    let (is_last, page) = (count.eq(pages), wire_like(entry));
    let retired = Stream::new(chains.valid & is_last, owner);
    chains.ready.set(retired.fire());
    let frees_page = chains.valid & (retired.ready | !is_last);
    let next_page = ram.next_page.read(frees_page, page);
    page.set(count.eq(1).select(entry, next_page));
    count.set_when(frees_page, is_last.select(1, count + 1));
    freed.set(Flow::new(frees_page, page));
    retired.cut()
}
