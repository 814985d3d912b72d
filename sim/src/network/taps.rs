//! More than one observer at the node's port.

use super::{Direction, Network};
use crate::time::Picos;

impl Network {
    /// Shows `tap` what a pcap would hold, beside whoever sees it already. Inbound frames are shown
    /// as they set out, so the time of their first bit may lie ahead.
    pub fn add_tap(&mut self, mut tap: impl FnMut(Direction, Picos, &[u8]) + 'static) {
        let mut earlier = self.tap.take();
        self.set_tap(move |direction, time, frame| {
            if let Some(earlier) = &mut earlier {
                earlier(direction, time, frame);
            }
            tap(direction, time, frame);
        });
    }
}
