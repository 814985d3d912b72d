//! Shares an accelerator's window among its masters, and makes it read as zeros until it is written.
//!
//! ```text
//! reads, writes ─► turns ─► zeroing ─► the memory port ─► by owner ─► replies
//! ```
//!
//! Memory keeps what an earlier user left there, even while the FPGA is programmed. Clearing all of it
//! would take long, so each *chunk* is cleared when it is first used after the node's reset.

use dpu_abi::memory::{
    MAX_ACCESS_WORDS, MemoryReadSig, MemoryReplies, MemoryRequests, PartialWriteSig, WORD_BYTES,
};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::Master;

/// A window has at most so many chunks, of a page or more.
const MAX_CHUNKS: u64 = 4096;
/// The accesses that may be under way in each direction.
const ACCESSES: usize = 64;

/// What one master asks for. Its addresses count from the start of the window, and no access crosses a page.
#[derive(Interface)]
pub struct User {
    pub reads: Stream<MemoryReadSig>,
    /// The place and length of each write whose `words` are all there.
    pub writes: Stream<MemoryReadSig>,
    /// Each with a bit for every byte to write.
    pub words: Stream<(UInt, UInt)>,
}

/// What it is answered, for which it must have room. Each tells whether it failed.
#[derive(Clone, Copy, Signal)]
pub struct Replies {
    pub data: Flow<(Bool, UInt)>,
    pub written: Flow<Bool>,
}

#[derive(Clone, Copy, Signal)]
struct Access {
    span: MemoryReadSig,
    is_write: Bool,
    /// The user's index. The one after the last writes zeros.
    owner: UInt,
}

/// The windows of a core's instances, which lie end to end in the accelerator's.
pub struct Windows<'a> {
    masters: &'a [Master],
    users: Vec<User>,
    replies: Vec<Replies>,
}

impl<'a> Windows<'a> {
    /// For a core that has these `masters`, or none.
    pub fn new(masters: &'a [Master]) -> Self {
        Self { masters, users: Vec::new(), replies: Vec::new() }
    }

    /// What so many `instances` take together.
    pub fn bytes(&self, instances: usize) -> u64 {
        self.masters
            .first()
            .map_or(0, |it| it.bus.window_bytes * instances.next_power_of_two() as u64)
    }

    /// Gives the next window to the instance that `describe` describes.
    #[named]
    pub fn instance<T>(&mut self, describe: impl FnOnce(Vec<Replies>) -> (T, Vec<User>)) -> T {
        let (no, word) = (false.constant(), uint(8 * WORD_BYTES, 0));
        let idle = Replies { data: Flow::new(no, (no, word)), written: Flow::new(no, no) };
        let replies = Vec::from_iter(self.masters.iter().map(|_| wire_like(idle)));
        let (described, users) = describe(replies.clone());
        let earlier = self.users.len().checked_div(users.len()).unwrap_or(0);
        let start = earlier as u64 * self.bytes(1) / WORD_BYTES as u64;
        let moved = |span: MemoryReadSig| MemoryReadSig { address: span.address | start, ..span };
        for User { reads, writes, words } in users {
            self.users.push(User { reads: reads.map(moved), writes: writes.map(moved), words });
        }
        self.replies.extend(replies);
        described
    }

    /// Joins them to the accelerator's window.
    #[named]
    pub fn finish(self, memory: MemoryReplies) -> MemoryRequests {
        let bytes = self.bytes(self.users.len() / self.masters.len());
        let (requests, replies) = window(bytes, self.users, memory);
        self.replies.into_iter().zip(replies).for_each(|(wire, replies)| wire.set(replies));
        requests
    }
}

/// An access in four cycles, and a word a cycle each way. `bytes` is a power of two.
#[module]
fn window(bytes: u64, users: Vec<User>, memory: MemoryReplies) -> (MemoryRequests, Vec<Replies>) {
    let (count, mut offers, mut sources) = (users.len(), Vec::new(), Vec::new());
    let owner = |index: usize| uint(index_width(count + 1), index as u128);
    for (index, User { reads, writes, words }) in users.into_iter().enumerate() {
        for (spans, is_write) in [(reads, false), (writes, true)] {
            let (is_write, owner) = (is_write.constant(), owner(index));
            offers.push(spans.map(|span| Access { span, is_write, owner }));
        }
        sources.push(words);
    }
    let zeroed = back_edge::<Flow<bool>>();
    let accesses = zeroing(bytes, round_robin(offers), owner(count), zeroed).cut();
    let is_write = accesses.payload.is_write;
    let (writes, reads) = accesses.split(is_write);

    let (reads, readers) = reads.fork();
    let word = (memory.data.payload.head, memory.data.payload.data);
    let owned = memory.data.with_heads(readers.map(|it| it.owner).queue(ACCESSES));
    let data = owned.into_flow().map(|beat| (beat.head, word)).stage();

    let (writes, writers) = writes.fork();
    let written =
        writers.map(|it| it.owner).queue(ACCESSES).join(memory.written).into_flow().stage();
    let answers = |index: usize| written.filter(written.payload.0.eq(index)).map(|it| it.1);
    zeroed.set(answers(count));
    let replies = |index: usize| Replies {
        data: data.filter(data.payload.0.eq(index)).map(|it| it.1),
        written: answers(index),
    };
    let requests =
        MemoryRequests { reads: reads.map(|it| it.span), writes: send(writes.queue(4), sources) };
    (requests, (0..count).map(replies).collect())
}

/// Lets an access pass once its chunk has been cleared, by writes of `owner`. `answers` tells of each whether it failed.
#[named]
fn zeroing(
    bytes: u64,
    accesses: Stream<Access>,
    owner: UInt,
    answers: Flow<Bool>,
) -> Stream<Access> {
    let words = bytes / WORD_BYTES as u64;
    let chunk_words = (words / MAX_CHUNKS).max(MAX_ACCESS_WORDS as u64);
    let pages = chunk_words as usize / MAX_ACCESS_WORDS;
    let chunk = |access: Access| access.span.address.bits(chunk_words.ilog2() as usize..);
    let cleared = Table::new(bool::zeros(), (words / chunk_words).max(2) as usize);
    let found = accesses.pass_when(cleared.ready()).look_up(|go, it| cleared.read(go, chunk(it)));
    let (access, is_cleared) = found.payload;

    let (sent, answered, has_failed) = (counter(pages + 1), counter(pages + 1), reg(false));
    let first = concat([uint(chunk_words.ilog2() as usize, 0), chunk(access)]);
    let address = first | (sent.widen(32) << index_width(MAX_ACCESS_WORDS));
    let span = MemoryReadSig { address, words: uint(7, MAX_ACCESS_WORDS as u128) };
    let zeros = Access { span, is_write: true.constant(), owner };
    let zeros = Stream::new(found.valid & !is_cleared & sent.ne(pages), zeros);
    let is_over = answered.eq(pages);
    let passed = found.pass_when(is_cleared | (is_over & !has_failed)).with(access);
    cleared.write(passed.fire(), chunk(access), true);
    sent.set_when(zeros.fire(), sent + 1);
    when(answers.valid, || {
        (answered, has_failed).set((answered + 1, has_failed | answers.payload))
    });
    // A chunk that could not be cleared is tried again.
    when(passed.fire() | (is_over & has_failed), || {
        [sent, answered].set([sent.zeroed(); 2]);
        has_failed.set(false);
    });
    priority([zeros, passed])
}

/// Makes a packet of each of `writes`, from its owner's `sources` or of zeros.
#[named]
fn send(writes: Stream<Access>, sources: Vec<Stream<(UInt, UInt)>>) -> Packets<UInt> {
    let Access { span, owner, .. } = writes.payload;
    let final_index = (span.words - 1).resize(index_width(MAX_ACCESS_WORDS));
    let (places, _, last) = writes.repeat(MAX_ACCESS_WORDS, |index| index.eq(final_index));
    let places = places.with((span.address, owner, last)).cut();

    let (address, owner, last) = places.payload;
    let zeros = (true.constant(), (uint(8 * WORD_BYTES, 0), !u64::zeros()));
    let offers = Vec::from_iter(sources.iter().map(|it| (it.valid, it.payload)).chain([zeros]));
    let (is_offered, (data, bytes)) = owner.choose(&offers);
    let head = PartialWriteSig { address, bytes }.pack();
    let beats = Stream::new(places.valid & is_offered, BeatSig::full(head, data, last));
    places.ready.set(beats.fire());
    for (index, source) in sources.into_iter().enumerate() {
        source.ready.set(places.valid & owner.eq(index) & beats.ready);
    }
    beats.cut()
}
