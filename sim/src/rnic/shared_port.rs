//! One port that faces several nodes.
//!
//! Each node has a world of its own, so a host that calls several has an RNIC in each. Together
//! those must be no faster than its one port.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use crate::network::wire_time;
use crate::time::Picos;

/// How far a sender may be ahead of its port: the few frames that a switch holds for it.
const LEAD: Picos = Picos::from_nanos(2000);

/// Until when a port's wire is taken, in each direction. Clones are the same port.
#[derive(Clone, Default)]
pub struct SharedPort {
    sending_until: Rc<Cell<Picos>>,
    receiving_until: Rc<Cell<Picos>>,
}

/// One RNIC's use of it.
pub(super) struct Share {
    port: SharedPort,
    /// The frames that wait for the port, each with when it will have passed.
    arriving: VecDeque<(Picos, Vec<u8>)>,
}

impl Share {
    pub fn of(port: SharedPort) -> Self {
        Self { port, arriving: VecDeque::new() }
    }

    pub fn may_send_at(&self) -> Picos {
        self.port.sending_until.get().max(LEAD) - LEAD
    }

    pub fn send(&self, now: Picos, frame: &[u8]) {
        self.port.sending_until.update(|until| until.max(now) + wire_time(frame.len()));
    }

    /// Takes a frame that would have arrived `now`, had it had the port to itself.
    pub fn queue(&mut self, now: Picos, frame: &[u8]) {
        self.port.receiving_until.update(|until| (until + wire_time(frame.len())).max(now));
        self.arriving.push_back((self.port.receiving_until.get(), frame.to_vec()));
    }

    pub fn next_arrival(&self) -> Option<Picos> {
        self.arriving.front().map(|&(time, _)| time)
    }

    pub fn take_arrival(&mut self, now: Picos) -> Option<Vec<u8>> {
        self.arriving.pop_front_if(|(time, _)| *time <= now).map(|(_, frame)| frame)
    }
}
