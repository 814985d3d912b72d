//! The requests that no lane serves: calls, and bound QPs beyond the lanes.

use dpu_abi::hverb::{
    Claim, ClaimSig, Handle, RequestKind, RequestSig, SegmentSig, Verdict, Write, WriteSig,
};
use dpu_abi::raap::Status;
use dpu_abi::sizes::{PAGE_BYTES, Sizes};
use hdl_gen::prelude::*;

use super::writes::ReplySig;

/// A call's input is READ in chunks of this many address bits. The last is shorter, or empty.
const CHUNK_BITS: usize = 14;
/// The bits of a READ's label: it is a call's, and it is that call's last. A lane's is 0.
pub const OF_CALL: usize = 0;
const ENDS_CALL: usize = 1;

#[derive(Bundle, Clone, Copy)]
struct Job {
    handle: Handle,
    is_call: bool,
    length: u32,
    /// The one to claim next.
    chunk: U<18>,
}

/// Claims each call's input chunk by chunk, together with the room to write that back. Any other
/// handle is ended with `BadArguments`. Up to one claim a cycle.
///
/// A job that is not done goes to the back of a queue with room for every slot, so a busy
/// connection delays no other.
#[module]
pub fn echo_calls(
    sizes: &Sizes,
    requests: Stream<RequestSig>,
    verdicts: Stream<Enum<Verdict>>,
) -> (Stream<ClaimSig>, Stream<ReplySig>) {
    let fresh = requests.map(|RequestSig { handle, kind, input_length, .. }| {
        let is_call = kind.eq(RequestKind::Call);
        JobSig { handle, is_call, length: is_call.select(input_length, 0), ..Job::zeros() }
    });
    let again = back_edge::<Stream<Job>>();
    let jobs = round_robin([fresh.cut(), again.stream()]).queue(sizes.slots as usize).stage();
    let (asking, asked) = jobs.map(|job| (job, job.chunk.eq(job.last_chunk()))).stage().fork();
    let claims = asking.map(|(job, is_last)| job.claim(is_last)).skid();

    let answered = asked.queue(8).join(verdicts).cut();
    let ((job, is_last), verdict) = answered.payload;
    let is_busy = verdict.eq(Verdict::Busy);
    let chunk = wire(job.chunk + 1);
    chunk.set_when(verdict.eq(Verdict::Doomed), job.last_chunk());
    chunk.set_when(is_busy, job.chunk);
    let (unfinished, done) = answered.with(JobSig { chunk, ..job }).split(is_busy | !is_last);
    again.set(unfinished.cut());

    let (handle, status, finish) = (job.handle, Status::BadArguments.constant(), true.constant());
    let ending = ReplySig::empty(WriteSig { handle, status, finish, ..Write::zeros() });
    (claims, done.filter(!job.is_call).with(ending))
}

impl JobSig {
    fn last_chunk(self) -> UInt {
        self.length.bits(CHUNK_BITS..)
    }

    fn claim(self, is_last: Bool) -> ClaimSig {
        let read_length = is_last.select(self.length.bits(..CHUNK_BITS).widen(16), 1 << CHUNK_BITS);
        ClaimSig {
            handle: self.handle,
            read: self.is_call,
            read_offset: self.chunk.widen(32) << CHUNK_BITS,
            read_length,
            write_pages: read_length.div_ceil(PAGE_BYTES).widen(16),
            finish: is_last,
            label: (uint(16, 1) << OF_CALL) | (is_last.pack().widen(16) << ENDS_CALL),
            ..Claim::zeros()
        }
    }
}

/// The WRITE that returns a segment of a call.
pub fn returning(segment: SegmentSig) -> WriteSig {
    WriteSig {
        handle: segment.handle,
        offset: segment.offset,
        status: segment.failed.select(Status::ConnectionFailed, Status::Ok),
        finish: segment.ends_read & segment.label.bit(ENDS_CALL),
        more: !segment.ends_read,
        ..Write::zeros()
    }
}
