//! The queues and memory behind one transport, or one plain queue pair.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use dpu_client_core::transport::{Completion, UdPeer};

use super::dcqcn::Dcqcn;
use super::memory::Memory;
use super::requester::Requester;
use super::responder::Responder;
use crate::time::Picos;
use crate::wire::Psn;

/// InfiniBand reserves the lowest numbers.
const FIRST_QPN: u32 = 0x10;

/// One of the two queue pairs of a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    Ud,
    Rc,
}

/// Names a queue pair within its RNIC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Qp {
    pub connection: usize,
    pub service: Service,
}

impl Qp {
    pub fn ud(connection: usize) -> Self {
        Self { connection, service: Service::Ud }
    }

    pub fn rc(connection: usize) -> Self {
        Self { connection, service: Service::Rc }
    }

    pub fn number(self) -> u32 {
        FIRST_QPN + 2 * self.connection as u32 + self.service as u32
    }

    pub fn from_number(qpn: u32) -> Option<Self> {
        let offset = qpn.checked_sub(FIRST_QPN)? as usize;
        Some(if offset.is_multiple_of(2) { Self::ud(offset / 2) } else { Self::rc(offset / 2) })
    }
}

pub(super) struct Datagram {
    pub ready_at: Picos,
    pub peer: UdPeer,
    pub payload: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Connection {
    /// Whether it is a plain RC queue pair, which uses one of its two numbers, and no transport.
    pub is_plain: bool,
    /// Its protection domain, which its stripes share.
    pub memory: Rc<RefCell<Memory>>,
    /// The indices of those, each of which uses only its RC queue pair.
    pub stripes: Range<usize>,
    pub datagrams: VecDeque<Datagram>,
    pub datagram_psn: Psn,
    /// Present from `connect` on. It outlasts a fault, in order to send the NAK.
    pub responder: Option<Responder>,
    /// Present in a plain RC queue pair, from `connect` on.
    pub requester: Option<Requester>,
    pub rate: Dcqcn,
    /// Its entry among the device's alarms.
    pub alarm: Option<Picos>,
    /// Whether the RC queue pair is in its error state.
    pub failed: bool,
    /// The capacity of each posted receive, oldest first.
    pub receives: VecDeque<usize>,
    /// A transport's completions, each with the time from which software can see it.
    pub completions: VecDeque<(Picos, Completion)>,
    /// For each [`Service`], whether its queue pair stands in line for the wire.
    pub in_line: [bool; 2],
}

impl Connection {
    pub fn is_ready(&self, service: Service, now: Picos) -> bool {
        match service {
            Service::Ud => self.datagrams.front().is_some_and(|next| next.ready_at <= now),
            Service::Rc => self.rate.next_send() <= now && self.has_rc_packet(now),
        }
    }

    fn has_rc_packet(&self, now: Picos) -> bool {
        self.responder.as_ref().is_some_and(|responder| responder.is_ready(now))
            || self.requester.as_ref().is_some_and(|requester| requester.is_ready(now))
    }

    /// When the RC queue pair must be looked at again, for its timer or its rate.
    pub fn deadline(&self, now: Picos) -> Option<Picos> {
        let paced = Some(self.rate.next_send()).filter(|&at| at > now && self.has_rc_packet(now));
        self.requester.as_ref().and_then(Requester::deadline).into_iter().chain(paced).min()
    }
}
