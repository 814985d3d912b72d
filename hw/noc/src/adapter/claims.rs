//! Fetches every request's input, a chunk at a time and by turns.

use dpu_abi::hverb::{Claim, ClaimSig, Handle, Verdict};
use dpu_abi::sizes::{PAGE_BYTES, Sizes};
use hdl_gen::prelude::*;

use super::turns::adapter_turns;

/// The most input that one READ fetches.
const CHUNK_BYTES: usize = 16 * 1024;
const CHUNK_PAGES: usize = CHUNK_BYTES / PAGE_BYTES;
/// The claims that may await their verdicts.
const CLAIMS_IN_FLIGHT: usize = 32;

/// The part of a request's input that has not been claimed.
#[derive(Bundle, Clone, Copy)]
pub struct Job {
    pub handle: Handle,
    pub connection: u16,
    pub offset: u32,
    pub remaining: u32,
    /// The whole pages from `offset` on that give no output, and so must claim no room.
    pub silent_pages: U<24>,
    /// Whether the last claim takes one more page than its input does.
    pub needs_spare_page: bool,
}

impl JobSig {
    /// The job of a failed request: one empty READ at the end, whose segment will finish it.
    pub fn skipped(self) -> Self {
        Self { offset: self.offset + self.remaining, remaining: self.remaining.zeroed(), ..self }
    }

    fn after_chunk(self) -> Self {
        Self {
            offset: self.offset + CHUNK_BYTES,
            remaining: self.remaining - CHUNK_BYTES,
            silent_pages: self.is_chunk_silent().select(self.silent_pages - CHUNK_PAGES, 0),
            ..self
        }
    }

    fn is_chunk_silent(self) -> Bool {
        self.silent_pages.bits(index_width(CHUNK_PAGES)..).any()
    }

    /// The room for what comes of a whole chunk.
    fn chunk_room(self) -> UInt {
        let silent = self.silent_pages.bits(..index_width(CHUNK_PAGES)).widen(16);
        self.is_chunk_silent().select(0, uint(16, CHUNK_PAGES as u128) - silent)
    }
}

/// Claims each job's chunks until the last is granted. A new job gets its first try in two cycles,
/// and at most a claim a cycle leaves.
///
/// A job that is not done goes to the back of its connection's line. There is room for every slot,
/// so a verdict never waits, and a connection that is busy costs the others no more than its turns.
#[module]
pub fn adapter_claims(
    sizes: &Sizes,
    jobs: Stream<JobSig>,
    verdicts: Stream<Enum<Verdict>>,
) -> Stream<ClaimSig> {
    let unfinished = back_edge::<Stream<Job>>();
    let ring = adapter_turns(sizes, unfinished.stream());
    // Room comes free at a steady beat, and goes to whoever asks next. If the ring turned at a
    // steady beat too, that could be the same connection every time.
    let retries = ring.skid().pass_when(coin_toss());
    let turns = round_robin([jobs, retries]);
    let sized = turns.map(|job| (job, job.remaining.le(CHUNK_BYTES))).stage();
    let (asking, remembered) = sized.fork();

    let answered = remembered.queue(CLAIMS_IN_FLIGHT).join(verdicts);
    let ((job, is_last), verdict) = answered.payload;
    assert(!answered.valid | verdict.ne(Verdict::Refused), "the NoC refused the adapter's claim");
    let is_busy = verdict.eq(Verdict::Busy);
    let next = wire(job.after_chunk());
    next.set_when(verdict.eq(Verdict::Doomed), job.skipped());
    next.set_when(is_busy, job);
    unfinished.set(answered.with(next).filter(is_busy | !is_last).stage());

    asking.map(|(job, is_last)| claim(job, is_last)).cut()
}

#[named]
fn claim(job: JobSig, is_last: Bool) -> ClaimSig {
    let read_length = is_last.select(job.remaining.bits(..16), CHUNK_BYTES);
    // What the last chunk leaves of its room returns at once, as its request ends.
    let last_room =
        job.remaining.bits(..16).div_ceil(PAGE_BYTES).increment_if(job.needs_spare_page);
    ClaimSig {
        handle: job.handle,
        read: true.constant(),
        read_offset: job.offset,
        read_length,
        write_pages: is_last.select(last_room.widen(16), job.chunk_room()),
        finish: is_last,
        ..Claim::zeros()
    }
}

/// Holds in half of all cycles, in a pattern that repeats only after 32,767: x¹⁵ + x¹⁴ + 1.
#[named]
fn coin_toss() -> Bool {
    let lfsr = reg(uint(15, 0x4a6b));
    lfsr.set(concat([(lfsr.bit(14) ^ lfsr.bit(13)).pack(), lfsr.bits(..14)]));
    lfsr.bit(0)
}
