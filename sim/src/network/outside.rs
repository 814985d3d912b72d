//! A far end that is outside the simulation.

use super::{Network, wire_time};
use crate::time::Picos;

impl Network {
    /// How many injected frames wait for the wire.
    pub(crate) fn injected_frames(&self) -> usize {
        self.injected.len()
    }

    /// Takes a frame that an [`advance`](Self::advance) to `time` would hand to the clients, with
    /// the moment when its first bit arrives. No frame crosses the link within a cycle, so none is
    /// missed while time moves on by at most a cycle beyond the next event.
    #[inline]
    pub(crate) fn intercept(&mut self, time: Picos) -> Option<(Picos, Vec<u8>)> {
        let arrival = Some(self.from_node.next_arrival()).filter(|&arrival| arrival <= time)?;
        self.from_node.take_arrival().map(|frame| (arrival - wire_time(frame.len()), frame))
    }
}
