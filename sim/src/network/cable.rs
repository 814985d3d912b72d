//! The way between one client and the link that all share.

use std::collections::VecDeque;

use super::link::wire_time;
use crate::rnic::Rnic;
use crate::time::Picos;

/// Frames under way, each with the time of its arrival.
type Frames = VecDeque<(Picos, Vec<u8>)>;

/// It carries 100 Gb/s each way, and has no faults. If it has no delay, only frames from other
/// clients wait here.
pub(super) struct Cable {
    pub delay: Picos,
    inward: Frames,
    outward: Frames,
    /// When the client's last frame has left it.
    free_at: Picos,
}

impl Cable {
    pub fn new(delay: Picos) -> Self {
        Self { delay, inward: Frames::new(), outward: Frames::new(), free_at: Picos::ZERO }
    }

    /// Takes a frame for the client, which reaches the cable at `time`.
    pub fn carry(&mut self, time: Picos, frame: Vec<u8>) {
        let arrival = time + self.delay;
        let place = self.inward.partition_point(|&(other, _)| other <= arrival);
        self.inward.insert(place, (arrival, frame));
    }

    /// Gives `rnic` the frames that have arrived, and takes its next if that can set out. None does
    /// while the link keeps an earlier one waiting.
    pub fn advance(&mut self, now: Picos, rnic: &Rnic) {
        while let Some((_, frame)) = self.inward.pop_front_if(|(arrival, _)| *arrival <= now) {
            rnic.receive(&frame);
        }
        let may_send = self.delay > Picos::ZERO && self.free_at <= now && !self.has_frame(now);
        if may_send && let Some(frame) = rnic.transmit() {
            self.free_at = now + wire_time(frame.len());
            self.outward.push_back((now + self.delay, frame));
        }
    }

    /// Whether a frame of the client's has reached the link.
    pub fn has_frame(&self, now: Picos) -> bool {
        self.outward.front().is_some_and(|&(arrival, _)| arrival <= now)
    }

    pub fn take_frame(&mut self, now: Picos) -> Option<Vec<u8>> {
        self.outward.pop_front_if(|(arrival, _)| *arrival <= now).map(|(_, frame)| frame)
    }

    /// When it must next [`advance`](Self::advance).
    pub fn next_event(&self, now: Picos) -> Option<Picos> {
        let arrivals = [&self.inward, &self.outward].map(|frames| frames.front().map(|it| it.0));
        arrivals.into_iter().flatten().chain([self.free_at]).filter(|&time| time > now).min()
    }
}
