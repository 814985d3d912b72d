//! The packet adapter: a buffer each way between the CMAC and the plugin.

use std::collections::VecDeque;

use dpu_abi::shell::adapter as map;

use super::{Labels, Transfer, WIRE};
use crate::network::{BEAT_BYTES, RxBeat, RxBuffer, TxBuffer};
use crate::time::Picos;

/// The least that a buffer holds, in beats.
const MIN_BEATS: usize = 64;

#[derive(Default)]
struct Counts {
    sent: u64,
    send_drops: u64,
    received: u64,
    receive_drops: u64,
    receive_errors: u64,
}

/// The frame that the plugin is in the middle of giving.
#[derive(Clone, Copy)]
struct Leaving {
    bytes: usize,
    is_for_port: bool,
}

#[derive(Default)]
pub(super) struct Adapter {
    rx: RxBuffer,
    /// The sizes of the frames that have arrived. That of a bad frame stays, though the frame goes,
    /// so each frame after it is labelled with the size of an earlier one.
    sizes: VecDeque<u16>,
    taken_bytes: usize,
    is_overflowing: bool,
    tx: TxBuffer,
    buffer_beats: usize,
    leaving: Option<Leaving>,
    is_hung: bool,
    counts: Counts,
    pub mislabelled: u64,
    pub breach: Option<&'static str>,
}

impl Adapter {
    pub fn new(max_pkt_len: usize) -> Self {
        let wanted = (3 * max_pkt_len).div_ceil(2 * BEAT_BYTES);
        let buffer_beats = wanted.next_power_of_two().max(MIN_BEATS);
        let (rx, tx) = (RxBuffer::new(buffer_beats), TxBuffer::new(buffer_beats));
        Self { rx, tx, buffer_beats, ..Self::default() }
    }

    /// Takes a frame from the CMAC; `false` if there was no room for it.
    pub fn receive(&mut self, frame: Vec<u8>, is_good: bool) -> bool {
        let size = frame.len() as u16;
        if is_good && !self.rx.store(frame) {
            // The real counter misses most drops; this one counts the first of each run.
            self.counts.receive_drops += u64::from(!self.is_overflowing);
            self.is_overflowing = true;
            return false;
        }
        self.is_overflowing = false;
        self.sizes.push_back(size);
        self.counts.received += u64::from(is_good);
        self.counts.receive_errors += u64::from(!is_good);
        true
    }

    #[inline]
    pub fn rx_beat(&self, now: Picos) -> Option<(RxBeat<'_>, Labels)> {
        let beat = self.rx.beat(now)?;
        Some((beat, Labels { size: self.sizes[0], source: WIRE, destination: 0 }))
    }

    #[inline]
    pub fn take_rx_beat(&mut self, now: Picos) {
        let RxBeat { bytes, last } = self.rx.beat(now).expect("only an offered beat is taken");
        self.taken_bytes += bytes.len();
        self.rx.take(now);
        if last {
            let length = std::mem::take(&mut self.taken_bytes) as u16;
            self.mislabelled += u64::from(self.sizes.pop_front() != Some(length));
        }
    }

    #[inline]
    pub fn tx_ready(&self, now: Picos) -> bool {
        !self.is_hung && self.tx.is_ready(now)
    }

    pub fn push_tx_beat(&mut self, now: Picos, beat: &Transfer) {
        let &Transfer { ref data, keep, last, labels } = beat;
        let first = Leaving { bytes: 0, is_for_port: labels.destination & WIRE != 0 };
        let Leaving { bytes, is_for_port } = self.leaving.unwrap_or(first);
        let bytes = bytes + keep.count_ones() as usize;
        self.leaving = (!last).then_some(Leaving { bytes, is_for_port });
        if !is_for_port {
            self.counts.send_drops += u64::from(last);
            self.breach.get_or_insert("a frame for the wire did not name the port in tuser_dst");
        } else if !last && bytes >= self.buffer_beats * BEAT_BYTES {
            // A frame leaves only once it is whole, and this one never will be.
            self.is_hung = true;
            self.breach.get_or_insert("a frame for the wire was larger than the adapter's buffer");
        } else {
            if last && usize::from(labels.size) != bytes {
                self.breach.get_or_insert("a frame for the wire had a wrong tuser_size");
            }
            // The size has the last word on where a frame ends, unless it is of whole beats.
            let tail = usize::from(labels.size) % BEAT_BYTES;
            self.tx.push(now, data, if last && tail != 0 { (1 << tail) - 1 } else { keep }, last);
            if self.tx.malformed > 0 {
                self.breach.get_or_insert("a frame for the wire had a gap in its tkeep");
            }
        }
    }

    #[inline]
    pub fn has_frame_to_send(&self) -> bool {
        self.tx.has_frame()
    }

    /// Takes the oldest whole frame, which starts on the wire at `start`.
    #[inline]
    pub fn send(&mut self, start: Picos) -> Option<Vec<u8>> {
        self.tx.send(start).inspect(|_| self.counts.sent += 1)
    }

    pub fn is_in_mid_frame(&self) -> [bool; 2] {
        [self.taken_bytes > 0, self.leaving.is_some()]
    }

    /// A word of its counters of frames.
    pub fn read(&self, offset: u32) -> Option<u32> {
        let count = match offset & !4 {
            map::SENT => self.counts.sent,
            map::SEND_DROPS => self.counts.send_drops,
            map::RECEIVED => self.counts.received,
            map::RECEIVE_DROPS => self.counts.receive_drops,
            map::RECEIVE_ERRORS => self.counts.receive_errors,
            _ => return None,
        };
        Some(word_of(count, offset))
    }
}

/// The half of a counter that `offset` names.
pub(super) fn word_of(count: u64, offset: u32) -> u32 {
    (count >> (8 * (offset & 4))) as u32
}
