//! Whole frames, for a model of the shell that has buffers of its own.

use super::{Network, RxBuffer};
use crate::time::Picos;

/// Holds whatever may arrive within a cycle.
const UNBOUNDED_BEATS: usize = 1 << 16;

impl Network {
    /// Keeps the port's own receive buffer from dropping anything.
    pub(crate) fn leave_buffering_to_shell(&mut self) {
        self.rx = RxBuffer::new(UNBOUNDED_BEATS);
    }

    /// Takes a frame whose last bit has arrived.
    #[inline]
    pub(crate) fn take_rx_frame(&mut self) -> Option<Vec<u8>> {
        self.rx.take_frame()
    }

    pub(crate) fn count_rx_overflow(&mut self) {
        self.rx_overflows += 1;
    }

    /// Whether a frame is waiting for the wire.
    #[inline]
    pub(crate) fn has_tx_frame(&self) -> bool {
        self.tx.has_frame()
    }

    /// Sends a frame as soon as the wire is free.
    pub(crate) fn send_tx_frame(&mut self, frame: Vec<u8>) {
        self.tx.push_frame(frame);
        self.quiet_until = Picos::ZERO;
    }
}
