//! Finding the connections whose queue pairs have failed, and saying why.

use std::time::Duration;

use dpu_abi::counters::Counter;
use dpu_abi::registers::QpState;
use dpu_driver::RegisterBus;
use dpu_protocol::{Reason, Refusal};

use super::{Agent, Result};

/// How often to ask for [`Agent::failures`]. A client then learns of its own within 200 ms, even
/// from a server that looks at the time only ten times a second.
pub const FAILURE_INTERVAL: Duration = Duration::from_millis(50);

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// The connections that have failed, each with what to tell its client. It costs one register
    /// while nothing fails. A connection that is not revoked may be named again.
    pub fn failures(&mut self) -> Result<Vec<(u16, Refusal)>> {
        if self.books.live.is_empty() || !self.bus.may_have_changed() {
            return Ok(Vec::new());
        }
        let count = self.counter(Counter::QpFailures)?;
        let mut failures = Vec::new();
        if count != self.books.failures_seen {
            for connection in Vec::from_iter(self.books.live.keys().copied()) {
                // When one of its queue pairs fails, the node stops the others as if it had refused them.
                let mut states = self.states_of(connection)?;
                states.sort_by_key(|&state| state == QpState::RefusedPeer);
                let cause = states.into_iter().find_map(cause_of);
                failures.extend(cause.map(|it| (connection, Reason::ConnectionFailed.because(it))));
            }
            self.books.failures_seen = count;
        }
        Ok(failures)
    }
}

fn cause_of(state: QpState) -> Option<&'static str> {
    Some(match state {
        QpState::Ready | QpState::Closed => return None,
        QpState::RetriesExceeded => {
            "the node gave up, as none of its retries was answered: the path to the client is down, \
             or drops large frames"
        }
        QpState::Displaced => {
            "the node gave up early, as the client did not answer and others needed its room"
        }
        QpState::RnrRetriesExceeded => "the node gave up, as the client had no receive posted",
        QpState::InvalidRequest => {
            "the client's NIC called a packet of the node invalid (NAK 0x61): compare the MTUs"
        }
        QpState::AccessDenied => {
            "the client's NIC refused access to a buffer, for its rkey, bounds or rights (NAK 0x62)"
        }
        QpState::PeerError => "the client's NIC reported an error of its own",
        QpState::RefusedPeer => "the node had to refuse an RDMA request of the client",
    })
}
