//! The two sources of bytes to send: the window, and the peer's buffer.

use dpu_abi::hverb::{SegmentSig, Write, WriteSig};
use dpu_abi::raap::Status;
use dpu_abi::sram::{MAX_ACCESS_BYTES, SramReadSig};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::calls::{OF_CALL, returning};

/// A reply takes one or two reads of the SRAM.
pub const MAX_REPLY_BYTES: usize = 2 * MAX_ACCESS_BYTES;

/// A `Write` whose bytes are in the window.
#[derive(Bundle, Clone, Copy)]
pub struct Reply {
    pub write: Write,
    pub address: U<24>,
    pub length: u16,
}

impl ReplySig {
    pub fn empty(write: WriteSig) -> Self {
        Self { write, ..Reply::zeros() }
    }
}

/// Reads each reply's bytes, and gives them its head. Latency 1 and the SRAM's, full rate.
#[module]
pub fn echo_replies(
    replies: Stream<ReplySig>,
    data: Packets<()>,
) -> (Stream<SramReadSig>, Packets<WriteSig>) {
    let ReplySig { write, address, length } = replies.payload;
    let (parts, is_second, is_last) = replies.twice_if(length.gt(MAX_ACCESS_BYTES));
    let first = SramReadSig { address, length: length.min(MAX_ACCESS_BYTES) };
    let second =
        SramReadSig { address: address + MAX_ACCESS_BYTES, length: length - MAX_ACCESS_BYTES };
    let parts = parts.with((is_second.select(second, first), (write, is_last)));

    let (reads, labels) = parts.stage().fork();
    let labelled = data.with_heads(labels.map(|(_, label)| label).queue(16));
    let writes = labelled.map(|beat| {
        let (write, is_last) = beat.head;
        BeatSig { last: beat.last & is_last, ..beat.with_head(write) }
    });
    (reads.map(|(read, _)| read), writes)
}

/// Makes a WRITE of each segment: a call's, or else one after that of `copies` which has its handle.
/// Latency 1, full rate.
#[module]
pub fn echo_copies(
    segments: Packets<SegmentSig>,
    copies: Vec<Flow<WriteSig>>,
) -> Packets<WriteSig> {
    let handle = segments.payload.head.handle;
    let owners = copies.iter().map(|it| (it.valid & it.payload.handle.eq(handle), it.payload));
    let copy = one_hot_select(owners);
    let paired = segments.map_head(|segment| (segment, copy)).stage();
    paired.map_head(|(segment, copy)| {
        let copied = WriteSig {
            handle: segment.handle,
            offset: copy.offset + segment.offset,
            status: segment.failed.select(Status::ConnectionFailed, Status::Ok),
            more: !segment.ends_read & !segment.failed,
            has_immediate: copy.has_immediate & segment.ends_read,
            immediate: copy.immediate,
            ..Write::zeros()
        };
        segment.label.bit(OF_CALL).select(returning(segment), copied)
    })
}
