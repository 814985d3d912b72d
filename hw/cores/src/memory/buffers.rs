//! Stands between a master, which may stall or be reset at any time, and a window, which must not notice.

use dpu_abi::memory::{
    MAX_ACCESS_WORDS, MemoryReadSig, MemoryReplies, MemoryRequests, PartialWrite, PartialWriteSig,
};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::window::{Replies, User};

/// That keeps the port busy through a microsecond of latency.
const READ_WORDS: usize = 512;
/// One write can be gathered while another leaves.
const WRITE_WORDS: usize = 2 * MAX_ACCESS_WORDS;
const WRITES: usize = 64;

#[derive(Interface)]
pub struct Buffered {
    pub user: User,
    /// They end at once when the master goes down.
    pub replies: MemoryReplies,
    /// The memory has answered one of its accesses with an error. It holds until it goes down.
    pub has_failed: Bool,
}

/// Passes a read on once there is room for its data, and a write once that is all there. When the
/// master `is_down`, a write that has begun is ended, and all that is owed to it is discarded. Only then
/// does it take requests again.
#[module]
pub fn buffers(requests: MemoryRequests, replies: Replies, is_down: Bool) -> Buffered {
    let (was_down, is_open) = (reg(false), reg(false));
    let is_draining = is_down | was_down;

    let (owed_words, owed_answers) = (counter(READ_WORDS + 1), Occupancy::new(WRITES));
    let has_room = owed_words.le(READ_WORDS - MAX_ACCESS_WORDS);
    let reads = requests.reads.pass_when(has_room & !is_draining);
    let data = replies.data.queue(READ_WORDS);
    let asked = reads.fire().select(reads.payload.words, 0).widen(owed_words.width());
    owed_words.set((owed_words + asked).decrement_if(data.fire()));

    let may_write = !is_draining & (is_open | owed_answers.count.lt(WRITES));
    let given = requests.writes.pass_when(may_write);
    let closes = is_draining & is_open;
    let (first, bytes) = (PartialWrite::unpack(given.payload.head), u64::zeros());
    let head = closes.select(PartialWriteSig { bytes, ..first }, first).pack();
    let beat = BeatSig { last: closes | given.payload.last, ..given.payload.with_head(head) };
    let beats = Stream::new(given.valid | closes, beat);
    given.ready.set(beats.ready);
    is_open.set_when(beats.fire(), !beat.last);
    let written = replies.written.queue(WRITES);
    owed_answers.track(beats.fire() & !is_open, written.fire());

    was_down.set(is_down | (was_down & (owed_words.any() | owed_answers.count.any())));
    let has_failed = reg(false);
    let fails = (data.valid & data.payload.0) | (written.valid & written.payload);
    has_failed.set(!is_draining & (has_failed | fails));
    let data = data.map(|(failed, word)| BeatSig::full(failed, word, false.constant()));
    let replies =
        MemoryReplies { data: data.filter(!is_draining), written: written.filter(!is_draining) };
    let (writes, words) = whole(beats.cut());
    Buffered { user: User { reads: reads.cut(), writes, words }, replies, has_failed }
}

/// Stores `packets`, and tells of each once its last word is there.
#[named]
fn whole(packets: Packets<UInt>) -> (Stream<MemoryReadSig>, Stream<(UInt, UInt)>) {
    let (PartialWriteSig { address, bytes }, beat) =
        (PartialWrite::unpack(packets.payload.head), packets.payload);
    let index = packets.beat_index(index_width(MAX_ACCESS_WORDS));
    let span = MemoryReadSig { address: packets.at_first_beat(address), words: index.widen(7) + 1 };
    let (words, ends) = packets.fork();
    let words = words.with((beat.data, bytes)).queue(WRITE_WORDS);
    (ends.filter(beat.last).with(span).queue(WRITES), words)
}
