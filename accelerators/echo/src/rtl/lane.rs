//! One bound QP, from its binding to its end.

use dpu_abi::hverb::{
    BufferSig, Claim, ClaimSig, MessageSig, RequestSig, Verdict, Write, WriteSig,
};
use dpu_abi::raap::Status;
use dpu_abi::sizes::pages_for;
use hdl_gen::prelude::*;

use super::writes::{MAX_REPLY_BYTES, ReplySig};

const BUFFERS: usize = 4;
/// A lane's part of the window.
pub const LANE_BYTES: usize = BUFFERS * MAX_REPLY_BYTES;
/// The most that a copy READs at a time. No message is longer, so a reply is always one chunk.
const CHUNK_BYTES: usize = MAX_REPLY_BYTES;

#[derive(Bundle, Clone, Copy)]
enum Phase {
    Free,
    /// Offers each of its buffers for the first time.
    Stock,
    Listen,
    /// Claims a chunk's room, and its READ if it is a copy's.
    Ask,
    AwaitVerdict,
    Reply,
    /// Waits for the chunk to leave, so that its buffer is free and nothing overtakes it.
    AwaitWrite,
    Repost,
    End,
}

/// What a lane hears.
#[derive(Interface)]
pub struct LaneIn {
    /// Comes only while it is free.
    pub binding: Flow<RequestSig>,
    pub messages: Flow<MessageSig>,
    pub verdicts: Flow<Enum<Verdict>>,
    /// The head of each of all lanes' writes but the final ones, as its last beat leaves.
    pub posted: Flow<WriteSig>,
}

/// What a lane drives.
#[derive(Interface)]
pub struct Lane {
    pub is_free: Bool,
    pub buffers: Stream<BufferSig>,
    pub claims: Stream<ClaimSig>,
    pub replies: Stream<ReplySig>,
    /// While it is bound, the WRITE that would carry the start of a copy.
    pub copy: Flow<WriteSig>,
}

/// Answers one message at a time, in order, with the buffers from `base` on. A buffer that fails is
/// not offered again, and the handle ends with the last of them.
#[module]
pub fn echo_lane(base: UInt, heard: LaneIn) -> Lane {
    let LaneIn { binding, verdicts, posted, .. } = heard;
    let phase = reg(Phase::Free);
    let RequestSig { handle, input_length, .. } = binding.payload.sample(binding.valid);
    let live_buffers = counter(BUFFERS + 1);
    let (done, remaining) = (reg(0_u32), reg(0_u32));

    // Channels are not ordered among themselves: a copy's chunk may leave before its verdict comes.
    // A READ that failed leaves its room unspent, after which any claim might be busy for ever.
    let (has_left, is_broken) = (reg(false), reg(false));
    when(posted.valid & posted.payload.handle.eq(handle) & !posted.payload.more, || {
        has_left.set(true);
        is_broken.set(posted.payload.status.ne(Status::Ok));
    });

    let messages = heard.messages.queue(BUFFERS);
    let MessageSig { offset, length, immediate, has_immediate, is_write, failed, .. } =
        messages.payload;
    let is_last_chunk = remaining.le(CHUNK_BYTES);
    let chunk = is_last_chunk.select(remaining.bits(..16), CHUNK_BYTES);

    let fresh = base
        | (live_buffers.bits(..index_width(BUFFERS)).widen(32) << index_width(MAX_REPLY_BYTES));
    let capacity = uint(32, MAX_REPLY_BYTES as u128);
    let buffer =
        BufferSig { handle, offset: phase.eq(Phase::Stock).select(fresh, offset), capacity };
    let buffers = Stream::new(phase.is_any(&[Phase::Stock, Phase::Repost]), buffer);

    let (read, read_offset, read_length) = (is_write, done, chunk);
    let claim = ClaimSig { handle, read, read_offset, read_length, ..Claim::zeros() };
    let claims = Stream::new(phase.eq(Phase::Ask), claim);

    let (write, yes) = (WriteSig { handle, ..Write::zeros() }, true.constant());
    let send = WriteSig { is_send: yes, has_immediate, immediate, ..write };
    let echoed = ReplySig { write: send, address: offset.resize(24), length: length.resize(16) };
    let ending = ReplySig::empty(WriteSig { finish: yes, ..write });
    let reply = phase.eq(Phase::End).select(ending, echoed);
    let replies = Stream::new(phase.is_any(&[Phase::Reply, Phase::End]), reply);
    let copy = WriteSig { offset: immediate, has_immediate: is_last_chunk, immediate, ..write };

    let is_done_with_message = wire(false);
    switch(phase, |current| match current {
        Phase::Free => {
            (has_left, is_broken).set((false.constant(), false.constant()));
            phase.set_when(binding.valid, Phase::Stock);
        }
        Phase::Stock => {
            live_buffers.set_when(buffers.ready, live_buffers + 1);
            phase.set_when(buffers.ready & live_buffers.eq(BUFFERS - 1), Phase::Listen);
        }
        Phase::Listen => {
            when(messages.valid & failed, || {
                is_done_with_message.set(true);
                live_buffers.set(live_buffers - 1);
                phase.set_when(live_buffers.eq(1), Phase::End);
            })
            .else_when(messages.valid, || {
                let can_copy = input_length.any() & immediate.le(input_length >> 1);
                let is_answered = !is_broken & (can_copy | !is_write);
                done.set(0);
                remaining.set(is_write.select(immediate, length));
                phase.set(is_answered.select(Phase::Ask, Phase::Repost));
            });
        }
        Phase::Ask => phase.set_when(claims.ready, Phase::AwaitVerdict),
        Phase::AwaitVerdict => {
            let is = |verdict| verdicts.valid & verdicts.payload.eq(verdict);
            phase.set_when(is(Verdict::Busy), Phase::Ask);
            phase.set_when(is(Verdict::Granted), is_write.select(Phase::AwaitWrite, Phase::Reply));
            phase.set_when(is(Verdict::Refused) | is(Verdict::Doomed), Phase::Repost);
        }
        Phase::Reply => phase.set_when(replies.ready, Phase::AwaitWrite),
        Phase::AwaitWrite => {
            when(has_left, || {
                has_left.set(false);
                done.set(done + CHUNK_BYTES);
                remaining.set(remaining - CHUNK_BYTES);
                phase.set((is_last_chunk | is_broken).select(Phase::Repost, Phase::Ask));
            });
        }
        Phase::Repost => {
            is_done_with_message.set(buffers.ready);
            phase.set_when(buffers.ready, Phase::Listen);
        }
        Phase::End => phase.set_when(replies.ready, Phase::Free),
    });
    messages.ready.set(is_done_with_message);

    let is_free = phase.eq(Phase::Free);
    let claims = claims.stage().map(|it| ClaimSig { write_pages: pages_for(it.read_length), ..it });
    Lane { is_free, buffers, claims, replies, copy: Flow::new(!is_free, copy) }
}
