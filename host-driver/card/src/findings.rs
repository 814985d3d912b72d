//! Names the culprits in a [`Dump`].

use std::time::Duration;

use dpu_abi::debug::{AcceleratorLink, NodeLink};
use dpu_abi::registers::QpState;
use dpu_abi::wire::{IP_OVERHEAD_BYTES, MTU_MARGIN_BYTES};
use hdl_gen::Variants;
use serde::Serialize;

use super::{AcceleratorState, Dump, QueuePairState, Silence};

/// An accelerator that owes something and has not moved for this long is stuck.
const STUCK: Duration = Duration::from_millis(1);
/// Fewer time-outs in a row are ordinary loss.
const SILENT_TIMEOUTS: u8 = 3;
/// The longest IP packet that every Ethernet link passes.
const PLAIN_MTU: usize = 1500;

/// Scripts know the variants by their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    StalledPort,
    StuckAccelerator,
    NoReceives,
    LargeFramesLost,
    SilentPeer,
    FailedQueuePair,
    StalledHost,
}

/// Something that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub cause: Cause,
    /// An accelerator's name, a peer's address, `port` or `host`.
    pub culprit: String,
    /// A sentence with the evidence.
    pub explanation: String,
}

impl Finding {
    fn new(cause: Cause, culprit: impl ToString, explanation: impl ToString) -> Self {
        Self { cause, culprit: culprit.to_string(), explanation: explanation.to_string() }
    }
}

impl Dump {
    /// What is wrong, with the faults that hold up most clients first.
    pub fn findings(&self) -> Vec<Finding> {
        let stall = |link, cause, culprit, explanation| {
            self.stalled_links.contains(&link).then(|| Finding::new(cause, culprit, explanation))
        };
        let port = "The port takes no frames, so nothing can be sent. Try `dpu card status`.";
        let host = "The host takes no frames, as is normal without a driver. RoCE is not held up.";
        let port = stall(NodeLink::ToWire, Cause::StalledPort, "port", port);
        let host = stall(NodeLink::ToHost, Cause::StalledHost, "host", host);
        let accelerators = self.accelerators.iter().enumerate();
        port.into_iter()
            .chain(accelerators.filter_map(|(index, it)| self.stuck(index, it)))
            .chain(self.queue_pairs.iter().filter_map(trouble_of))
            .chain(host)
            .collect()
    }

    fn stuck(&self, index: usize, accelerator: &AcceleratorState) -> Option<Finding> {
        let AcceleratorState { name, idle, inbox_bytes, waiting, stalled_links } = accelerator;
        let handles = || self.requests.iter().filter(move |it| it.accelerator == Some(index));
        let calls = || handles().filter(|it| !it.is_standing);
        let overdue = calls().filter(|call| call.age >= STUCK).count();
        let owes = overdue > *waiting || !stalled_links.is_empty();
        let is_held_up = stalled_links.iter().any(|link| !link.is_input());
        // One that leaves its input lying cannot be waiting for a client.
        let awaits_client = !stalled_links.contains(&AcceleratorLink::Segments)
            && handles().any(|handle| self.holds_work(handle.connection));
        if *idle < STUCK || !owes || is_held_up || awaits_client {
            return None;
        }
        let mut explanation = format!(
            "The accelerator `{name}` is stuck: it has taken and given nothing for {idle:.1?}, \
             with {} requests and {inbox_bytes} bytes of input waiting",
            calls().count()
        );
        if !stalled_links.is_empty() {
            let links: Vec<_> = stalled_links.iter().map(|link| link.snake_name()).collect();
            explanation += &format!(", and is not ready for its {}", links.join(" or "));
        }
        Some(Finding::new(Cause::StuckAccelerator, name, explanation + "."))
    }

    fn holds_work(&self, connection: u16) -> bool {
        let place = self.queue_pairs.binary_search_by_key(&connection, |it| it.connection);
        place.is_ok_and(|place| self.queue_pairs[place].holds_work)
    }
}

fn trouble_of(qp: &QueuePairState) -> Option<Finding> {
    let QueuePairState { number, peer, state, .. } = qp;
    let fate = if *state == QpState::Ready { "is still trying" } else { "has given up" };
    let fate = format!("Queue pair {number:#x} {fate}.");
    let failure = |why: &str| {
        let explanation = format!("Queue pair {number:#x} has failed: {peer} {why}.");
        Some(Finding::new(Cause::FailedQueuePair, peer, explanation))
    };
    let no_receives = || {
        let cause = format!("{peer} has posted no receives: it answers with RNR NAKs.");
        Some(Finding::new(Cause::NoReceives, peer, format!("{cause} {fate}")))
    };
    let silent = || {
        let (cause, explanation) = explain_silence(qp, qp.silence?);
        Some(Finding::new(cause, peer, format!("{explanation} {fate}")))
    };
    match state {
        QpState::Ready if qp.timeouts >= SILENT_TIMEOUTS => silent(),
        QpState::Ready if qp.awaits_receiver || qp.rnr_naks > 0 => no_receives(),
        QpState::Ready | QpState::Closed => None,
        QpState::RetriesExceeded | QpState::Displaced => silent(),
        QpState::RnrRetriesExceeded => no_receives(),
        QpState::InvalidRequest => failure("called a request invalid; compare the path MTUs"),
        QpState::AccessDenied => {
            failure("refused access to a buffer, for its rkey, bounds or rights")
        }
        QpState::PeerError => failure("reported an error of its own"),
        QpState::RefusedPeer => failure("made a request that the node had to refuse"),
    }
}

/// A peer that is still heard is alive, and a client does resend its small request while it waits.
fn explain_silence(qp: &QueuePairState, silence: Silence) -> (Cause, String) {
    let (peer, age) = (qp.peer, silence.age);
    let payload = silence.awaited_bytes.max(silence.sent_bytes);
    let needed = qp.mtu.bytes() + MTU_MARGIN_BYTES;
    match (payload + IP_OVERHEAD_BYTES > PLAIN_MTU, silence.peer_was_heard) {
        (true, true) => {
            let explanation = format!(
                "The link to {peer} seems to drop large frames: its small ones still arrive, but \
                 a packet with {payload} bytes of payload has not got through for {age:.1?}. Every \
                 switch and NIC on the way needs an MTU of at least {needed}."
            );
            (Cause::LargeFramesLost, explanation)
        }
        (false, true) => {
            let explanation = format!(
                "{peer} still sends requests, but has answered nothing for {age:.1?}: the node's \
                 frames do not reach it, or its queue pair is down."
            );
            (Cause::SilentPeer, explanation)
        }
        (_, false) => {
            let explanation = format!(
                "{peer} has answered nothing for {age:.1?}, and has sent no request to the gate \
                 either: it seems to be gone."
            );
            (Cause::SilentPeer, explanation)
        }
    }
}

#[cfg(test)]
mod tests {
    use dpu_abi::sizes::Sizes;

    use super::*;
    use crate::RequestState;

    #[test]
    fn requests_that_only_wait_do_not_make_their_accelerator_stuck() {
        let (age, accelerator) = (100 * STUCK, Some(0));
        let request = RequestState { slot: 0, connection: 0, accelerator, age, is_standing: false };
        let findings = |waiting| {
            let (name, stalled_links) = ("barrier".into(), Vec::new());
            let barrier =
                AcceleratorState { name, idle: age, inbox_bytes: 0, waiting, stalled_links };
            let dump = Dump {
                sizes: Sizes::DEFAULT,
                busy_slots: 2,
                held_pages: 0,
                stalled_links: Vec::new(),
                accelerators: vec![barrier],
                queue_pairs: Vec::new(),
                requests: vec![request.clone(); 2],
                first_error: None,
                first_failure: None,
            };
            Vec::from_iter(dump.findings().iter().map(|it| it.cause))
        };
        assert_eq!((findings(2), findings(1)), (vec![], vec![Cause::StuckAccelerator]));
    }
}
