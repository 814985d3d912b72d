//! Where READ data waits for its accelerator.

use dpu_abi::engine::ReadDataSig;
use dpu_abi::hverb::SegmentSig;
use dpu_abi::sizes::{PAGE_BYTES, pages_for};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

use crate::sharing::AddressedSig;

/// What a port has for its READ data.
#[derive(Clone, Copy, Debug)]
pub struct Inbox {
    /// How much its READs may ask for together.
    pub pages: u32,
    /// If false, the accelerator takes segments as they come, and the pages are only a limit.
    pub is_stored: bool,
}

impl Inbox {
    /// A port's segments; how many pages each frees as the accelerator takes it; and whether there
    /// is room for more `beats`.
    pub(crate) fn hold(
        self,
        beats: Flow<BeatSig<SegmentSig>>,
    ) -> (Packets<SegmentSig>, Flow<UInt>, Bool) {
        let (segments, has_room) = match self.is_stored {
            true => (inbox(self.pages as usize, beats), true.constant()),
            false => beats.queue_with_slack(32, 4),
        };
        let taken = segments.tap().filter(segments.payload.last);
        (segments, taken.map(|beat| pages_for(beat.head.length)).stage(), has_room)
    }
}

/// Turns the engine's READ data into segments for their ports. Latency 1, never stalls.
#[module]
pub fn address_segments(
    read_data: Packets<ReadDataSig>,
) -> Flow<AddressedSig<BeatSig<SegmentSig>>> {
    let ReadDataSig { tag, label, position, length, ends_read, failed } = read_data.payload.head;
    let offset = tag.offset + position.widen(32);
    let segment = SegmentSig { handle: tag.handle, offset, length, ends_read, failed, label };
    let beats = read_data.into_flow();
    beats.map(|beat| AddressedSig { port: tag.port, item: beat.with_head(segment) }).stage()
}

/// Holds one port's segments.
///
/// It always has room, because a READ is made only once its pages are set aside, and a page is
/// enough for a header and four beats. Latency 4, or 7 beyond 256 KiB; full rate.
#[module]
fn inbox(pages: usize, beats: Flow<BeatSig<SegmentSig>>) -> Packets<SegmentSig> {
    let heads = beats.filter(beats.is_first()).map(|beat| beat.head).queue(pages);
    let data = beats.map(|beat| beat.with_head(())).queue(pages * PAGE_BYTES / BEAT_BYTES);
    data.with_heads(heads).cut()
}
