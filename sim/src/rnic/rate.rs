//! Where congestion control meets an RC queue pair.

use super::Counters;
use crate::time::Picos;

/// The rate of one RC queue pair. It counts signs of congestion, and sends at line rate.
#[derive(Default)]
pub(super) struct RateControl {
    next_send: Picos,
}

impl RateControl {
    /// The earliest time for its next request or response. The device wakes it then.
    pub fn next_send(&self) -> Picos {
        self.next_send
    }

    /// Notes that a frame has left.
    pub fn sent(&mut self, now: Picos, _frame: &[u8]) {
        self.next_send = now;
    }

    /// Notes a packet of the peer's that a switch has marked.
    pub fn marked(&mut self, _now: Picos, counters: &mut Counters) {
        counters.ecn_marks += 1;
    }

    /// Notes a CNP of the peer's.
    pub fn notified(&mut self, _now: Picos, counters: &mut Counters) {
        counters.rx_cnps += 1;
    }
}
