//! The AXI4 slave that a core's master talks to, which turns its beats into words of memory.

use dpu_abi::memory::{MemoryReadSig, MemoryReplies, MemoryRequests, PartialWriteSig, WORD_BYTES};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::Bus;
use super::bursts::{Burst, Run, Step, runs, steps};

/// The runs that may be under way in each direction.
const RUNS: usize = 32;

/// What a master feeds. Each word to write has its strobes, and `WLAST` in one bit or none.
#[derive(Interface)]
pub struct Channels {
    pub ar: Stream<Burst>,
    pub aw: Stream<Burst>,
    pub w: Stream<(UInt, UInt, UInt)>,
}

#[derive(Interface)]
pub struct Slave {
    /// An ID, the data, and whether that ends its burst.
    pub r: Stream<(UInt, UInt, Bool)>,
    /// An ID.
    pub b: Stream<UInt>,
    pub requests: MemoryRequests,
    /// Each holds from its cause until the reset. The burst at fault gets no answer.
    pub went_outside: Bool,
    pub broke_rule: Bool,
    /// The master is waited for, to give the data of a write or to take an answer.
    pub is_owed: Bool,
}

/// Serves bursts in their order, whatever their IDs, at a beat a cycle each way.
#[module]
pub fn slave(bus: &Bus, master: Channels, memory: MemoryReplies) -> Slave {
    let [(to_read, bad_read), (to_write, bad_write)] =
        [master.ar, master.aw].map(|it| runs(*bus, it));

    let (asked, awaited) = to_read.fork();
    let reads =
        asked.map(|run| MemoryReadSig { address: run.word, words: run.further_words.widen(7) + 1 });
    let r = hand_out(*bus, steps(awaited.queue(RUNS)), memory.data).cut();

    let (to_fill, to_answer) = to_write.fork();
    let places = steps(to_fill.queue(RUNS));
    let lacks_data = places.valid & !master.w.valid;
    let beats = places.join(master.w);
    let (Step { run, ends_run, .. }, (_, _, says_last)) = beats.payload;
    let miscounts = says_last.ne((ends_run & run.ends_burst).pack().resize(says_last.width()));
    let ends_wrongly = beats.fire() & miscounts;
    let writes = gather(*bus, beats.map(|(step, (data, strobes, _))| (step, data, strobes)));
    let answered = to_answer.map(|run| (run.id, run.ends_burst)).queue(RUNS).join(memory.written);
    let ((id, ends_burst), _) = answered.payload;
    let b = answered.filter(ends_burst).with(id).cut();

    let (went_outside, broke_rule) = (reg(false), reg(false));
    went_outside.set_when(bad_read.is_outside | bad_write.is_outside, true);
    broke_rule.set_when(bad_read.breaks_rule | bad_write.breaks_rule | ends_wrongly, true);
    let is_owed = (lacks_data | (r.valid & !r.ready) | (b.valid & !b.ready)).delayed();
    Slave { r, b, requests: MemoryRequests { reads, writes }, went_outside, broke_rule, is_owed }
}

/// Which of a word's parts of the bus's width the byte at `offset` is in.
fn lane(bus: Bus, offset: UInt) -> UInt {
    offset.bits(index_width(bus.data_bytes)..)
}

#[named]
fn hand_out(bus: Bus, steps: Stream<Step>, words: Packets<Bool>) -> Stream<(UInt, UInt, Bool)> {
    let (Step { run: Run { id, ends_burst, .. }, offset, ends_word, ends_run }, word) =
        (steps.payload, words.payload.data);
    let data = match bus.data_bytes {
        WORD_BYTES => word,
        bytes => lane(bus, offset).choose(&word.chunks(8 * bytes)),
    };
    let beats = Stream::new(steps.valid & words.valid, (id, data, ends_run & ends_burst));
    steps.ready.set(beats.fire());
    words.ready.set(beats.fire() & ends_word);
    beats
}

/// Collects beats into words. Latency 2.
#[named]
fn gather(bus: Bus, beats: Stream<(Step, UInt, UInt)>) -> Packets<UInt> {
    let lanes = WORD_BYTES / bus.data_bytes;
    let spread = beats.cut().map(|(step, data, strobes)| {
        let is_here = |index: usize| match lanes {
            1 => strobes,
            _ => lane(bus, step.offset).eq(index).select(strobes, 0),
        };
        (step, data.repeat(lanes), concat((0..lanes).map(is_here)))
    });
    let (is_fresh, takes) = (reg(true), spread.fire());
    is_fresh.set_when(takes, spread.payload.0.ends_word);
    let words = spread.stage_with(|go, (step, data, strobes)| {
        let bytes = data.chunks(8).into_iter().enumerate();
        let word = concat(bytes.map(|(index, byte)| byte.sample(takes & strobes.bit(index))));
        let written = reg_like(strobes);
        written.set_when(takes, is_fresh.select(0, written) | strobes);
        (step.sample(go), word, written)
    });
    let (Step { run, ends_word, ends_run, .. }, word, bytes) = words.payload;
    let head = PartialWriteSig { address: run.word, bytes }.pack();
    words.filter(ends_word).with(BeatSig::full(head, word, ends_run))
}
