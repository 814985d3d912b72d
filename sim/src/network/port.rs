//! The buffers between the link and the node's 512-bit streams.

use std::collections::VecDeque;

use super::link::BYTE_TIME;
use crate::time::Picos;

/// The bytes of one beat.
pub const BEAT_BYTES: usize = 64;
/// The longest frame that can pass.
pub const MAX_FRAME_BYTES: usize = 8192;
/// Each buffer holds 8 KiB, and a frame takes up whole beats.
pub(super) const BUFFER_BEATS: usize = MAX_FRAME_BYTES / BEAT_BYTES;

/// One beat of a frame on its way into the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RxBeat<'a> {
    /// The valid bytes: 64 of them, except in a last beat.
    pub bytes: &'a [u8],
    /// Whether it ends its frame.
    pub last: bool,
}

impl RxBeat<'_> {
    /// The value of `tkeep`.
    pub fn keep(&self) -> u64 {
        u64::MAX.unbounded_shr((BEAT_BYTES - self.bytes.len()) as u32)
    }
}

fn beats(frame: &[u8]) -> usize {
    frame.len().div_ceil(BEAT_BYTES)
}

/// Stores whole frames, and hands out a beat a cycle.
#[derive(Default)]
pub(crate) struct RxBuffer {
    capacity: usize,
    frames: VecDeque<Vec<u8>>,
    /// The bytes of the oldest frame that the node has taken.
    taken: usize,
    stored_beats: usize,
    next_beat_at: Picos,
}

impl RxBuffer {
    pub fn new(beats: usize) -> Self {
        Self { capacity: beats, ..Self::default() }
    }

    /// Stores a frame whose last bit has arrived, and tells whether there was room for it.
    pub fn store(&mut self, frame: Vec<u8>) -> bool {
        let fits = self.stored_beats + beats(&frame) <= self.capacity;
        if fits {
            self.stored_beats += beats(&frame);
            self.frames.push_back(frame);
        }
        fits
    }

    /// Takes the oldest frame whole, in place of its beats.
    #[inline]
    pub fn take_frame(&mut self) -> Option<Vec<u8>> {
        self.frames.pop_front().inspect(|frame| self.stored_beats -= beats(frame))
    }

    pub fn next_beat_at(&self) -> Picos {
        if self.frames.is_empty() { Picos::NEVER } else { self.next_beat_at }
    }

    #[inline]
    pub fn beat(&self, now: Picos) -> Option<RxBeat<'_>> {
        let rest = &self.frames.front().filter(|_| self.next_beat_at <= now)?[self.taken..];
        Some(RxBeat { bytes: &rest[..rest.len().min(BEAT_BYTES)], last: rest.len() <= BEAT_BYTES })
    }

    #[inline]
    pub fn take(&mut self, now: Picos) {
        let last = self.beat(now).expect("a beat is taken only while one is offered").last;
        self.next_beat_at = now + Picos::CYCLE;
        self.stored_beats -= 1;
        self.taken += BEAT_BYTES;
        if last {
            self.frames.pop_front();
            self.taken = 0;
        }
    }
}

/// Takes a beat a cycle, and releases a frame once it is whole.
#[derive(Default)]
pub(crate) struct TxBuffer {
    capacity: usize,
    frames: VecDeque<Vec<u8>>,
    partial: Vec<u8>,
    /// Whether the frame being pushed is malformed, so that the rest of it is thrown away.
    discarding: bool,
    /// The beats of `frames` and `partial`.
    stored_beats: usize,
    /// When the last byte of the frame on the wire leaves the buffer.
    drained_at: Picos,
    next_beat_at: Picos,
    pub malformed: u64,
}

impl TxBuffer {
    pub fn new(beats: usize) -> Self {
        Self { capacity: beats, ..Self::default() }
    }

    #[inline]
    pub fn is_ready(&self, now: Picos) -> bool {
        // The frame on the wire frees its room as it goes. Two frames of the largest MTU do not
        // fit together, so otherwise the wire would idle between them.
        let free_beats = self.capacity - self.stored_beats;
        free_beats > 0
            && self.drained_at <= now + BYTE_TIME * ((free_beats - 1) * BEAT_BYTES) as u64
            && self.next_beat_at <= now
    }

    #[inline]
    pub fn push(&mut self, now: Picos, data: &[u8; BEAT_BYTES], keep: u64, last: bool) {
        assert!(self.is_ready(now), "a beat is pushed only while the port is ready");
        self.next_beat_at = now + Picos::CYCLE;
        let length = keep.trailing_ones() as usize;
        let is_valid = if last {
            length > 0 && keep.count_ones() as usize == length
        } else {
            // A frame that fills the buffer without ending could never be sent.
            length == BEAT_BYTES && beats(&self.partial) + 1 < self.capacity
        };
        if !is_valid && !self.discarding {
            self.malformed += 1;
            self.stored_beats -= beats(&self.partial);
            self.partial.clear();
            self.discarding = true;
        }
        if self.discarding {
            self.discarding = !last;
            return;
        }
        self.partial.extend_from_slice(&data[..length]);
        self.stored_beats += 1;
        if last {
            // Frames tend to be like their predecessors, which spares growing the next one.
            let next = Vec::with_capacity(self.partial.len());
            self.frames.push_back(std::mem::replace(&mut self.partial, next));
        }
    }

    /// Takes a whole frame, in place of its beats.
    pub fn push_frame(&mut self, frame: Vec<u8>) {
        self.stored_beats += beats(&frame);
        self.frames.push_back(frame);
    }

    pub fn has_frame(&self) -> bool {
        !self.frames.is_empty()
    }

    /// Takes the oldest whole frame, which starts on the wire at `now`.
    pub fn send(&mut self, now: Picos) -> Option<Vec<u8>> {
        let frame = self.frames.pop_front()?;
        self.stored_beats -= beats(&frame);
        self.drained_at = now + BYTE_TIME * frame.len() as u64;
        Some(frame)
    }
}
