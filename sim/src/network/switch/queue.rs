//! An output queue, with tail drop and random early marking.

use std::collections::VecDeque;

use rand::Rng;

use super::{SwitchConfig, ecn};
use crate::network::wire_bytes;

/// What happened in one or more output queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueCounters {
    /// The bytes sent, with each frame's preamble, FCS and gap.
    pub wire_bytes: u64,
    /// Frames that did not fit.
    pub dropped: u64,
    /// Packets that were given a congestion mark.
    pub marked: u64,
    /// The most bytes that ever waited in one queue.
    pub peak_bytes: usize,
}

#[derive(Default)]
pub(super) struct Queue {
    frames: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn push(&mut self, frame: Vec<u8>, config: &SwitchConfig, counters: &mut QueueCounters) {
        if self.bytes + frame.len() > config.queue_bytes {
            counters.dropped += 1;
            return;
        }
        self.bytes += frame.len();
        counters.peak_bytes = counters.peak_bytes.max(self.bytes);
        self.frames.push_back(frame);
    }

    /// Marks on the way out, so that a mark does not itself wait in the queue that it reports.
    pub fn pop(
        &mut self,
        config: &SwitchConfig,
        rng: &mut impl Rng,
        counters: &mut QueueCounters,
    ) -> Option<Vec<u8>> {
        let mut frame = self.frames.pop_front()?;
        self.bytes -= frame.len();
        counters.wire_bytes += wire_bytes(frame.len());
        if rng.random_bool(self.marking_chance(config)) && ecn::mark(&mut frame) {
            counters.marked += 1;
        }
        Some(frame)
    }

    fn marking_chance(&self, config: &SwitchConfig) -> f64 {
        let SwitchConfig { mark_from, mark_all_from, mark_chance, .. } = *config;
        if self.bytes <= mark_from {
            0.0
        } else if self.bytes > mark_all_from {
            1.0
        } else {
            mark_chance * ((self.bytes - mark_from) as f64 / (mark_all_from - mark_from) as f64)
        }
    }
}
