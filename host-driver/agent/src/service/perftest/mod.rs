//! The server's half of perftest: `ib_write_bw`, `ib_read_lat` and the like.
//!
//! A client talks to its server over TCP, or with `-R` through SENDs on a [`Channel`]. Either way
//! it speaks first, and every message gets an answer of the same length:
//!
//! 1. its version, its page size, its cache line and its MTU;
//! 2. a [`Record`] of each of its queue pairs, more than once, since that also serves as a barrier;
//! 3. in some tests, the figures of its report.
//!
//! It never says which test it runs. Nor need it: all that the node does is to serve verbs.

mod channel;
mod record;
mod stream;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_abi::sizes::{Mtu, RESPONDER_RESOURCES};
use hdl_gen::Variants;

pub(super) use channel::Channel;
pub(super) use stream::Stream;

use super::admission::{ORDINARY_QPS, is_peer};
use super::calls::ROUTING_TIMEOUT;
use super::{Hop, Origin, Service};
use crate::queue_pairs::Owner;
use crate::{AgentError, AnyAgent, PERFTEST_PORT, QueuePair, Region};
use record::Record;

/// From 6.28 on, a client would insist that its server was started with the same flags.
const VERSION: &[u8; 16] = b"6.06\0\0\0\0\0\0\0\0\0\0\0\0";
/// The lengths of the messages with which every run starts.
const GREETING: [usize; 4] = [VERSION.len(), 4, 4, 2];
const MAX_RUNS: usize = 16;
/// Tenants keep all but this part of the node's queue pairs.
const SHARE: u32 = 4;

/// One client's run.
pub(super) struct Run {
    ip: Ipv4Addr,
    mac: Option<[u8; 6]>,
    scratch: Region,
    /// How many messages it has had an answer to.
    answered: usize,
    mtu: Mtu,
    /// Whether the connection manager connects its queue pairs.
    uses_cm: bool,
    /// If not, ours for each of its own.
    queue_pairs: BTreeMap<u32, u32>,
    /// While its next hop is being asked for, when to give up.
    routing_until: Option<Duration>,
}

/// Opens a queue pair that reaches the scratch region alone, and tells its number.
pub(super) fn open_on_scratch(
    agent: &mut AnyAgent,
    settings: QueuePair,
) -> Result<u32, AgentError> {
    let (domain, most) = (agent.offer_scratch()?.domain, agent.sizes().queue_pairs / SHARE);
    agent.accept(Owner::Perftest, most, QueuePair { domain, ..settings })
}

impl Service {
    pub fn serves_perftest(&self) -> bool {
        !self.options.perftest.is_empty()
    }

    /// If it serves perftest, sets the scratch region aside and tells its length. Otherwise only the
    /// first client would find that the set-up leaves no room.
    pub fn prepare_perftest(&self, agent: &mut AnyAgent) -> Result<Option<u32>, AgentError> {
        self.serves_perftest().then(|| Ok(agent.offer_scratch()?.length)).transpose()
    }

    pub(super) fn admits_to_perftest(&self, ip: Ipv4Addr) -> bool {
        self.options.perftest.iter().any(|network| network.contains(ip))
    }

    pub(super) fn runs(&self) -> usize {
        self.streams.values().filter(|it| it.is_running()).count() + self.cm.channels().count()
    }

    /// `mac` is the source of the client's frames, if they arrive on the node's own port.
    pub(super) fn begin_run(
        &self,
        ip: Ipv4Addr,
        mac: Option<[u8; 6]>,
        agent: &mut AnyAgent,
    ) -> Result<Run, String> {
        if self.runs() >= MAX_RUNS {
            return Err(format!("{MAX_RUNS} clients of perftest are running already"));
        }
        Ok(Run {
            ip,
            mac,
            scratch: agent.offer_scratch().map_err(|error| error.to_string())?,
            answered: 0,
            mtu: self.options.max_mtu,
            uses_cm: false,
            queue_pairs: BTreeMap::new(),
            routing_until: None,
        })
    }
}

impl Run {
    /// Whether the REQs of `ip` are for this run's queue pairs, and not for new runs. Nothing in a
    /// REQ tells, but a client connects them all between its first two records.
    pub fn awaits_connections_of(&self, ip: Ipv4Addr) -> bool {
        self.ip == ip && self.uses_cm && self.answered == GREETING.len() + 1
    }

    /// Closes the queue pairs that it has opened itself.
    pub fn end(self, service: &mut Service, agent: &mut AnyAgent) {
        self.queue_pairs.into_values().for_each(|number| service.close_queue_pair(number, agent));
    }

    /// `None` means that the same message must be offered again soon. An error ends the run.
    fn answer(
        &mut self,
        message: &[u8],
        service: &mut Service,
        agent: &mut AnyAgent,
    ) -> Result<Option<Vec<u8>>, String> {
        let strange = || "it does not speak as perftest does over RoCE".to_owned();
        let answer = match (self.answered, message) {
            (step, _) if GREETING.get(step).is_some_and(|&length| length != message.len()) => {
                return Err(strange());
            }
            (0, [b'0'..=b'9', ..]) => VERSION.to_vec(),
            // The larger page and cache line count, so its own will do.
            (1 | 2, _) => message.to_vec(),
            (3, &[digit, _]) => {
                let theirs = Mtu::from_code(digit.wrapping_sub(b'0').into()).ok_or_else(strange)?;
                self.mtu = self.mtu.min(theirs);
                vec![b'0' + self.mtu as u8, 0]
            }
            // A client that tests both directions adds this to its own figure, and the node has sent nothing.
            (4.., _) if message.len() == record::FIGURE_BYTES => vec![0; message.len()],
            _ => {
                let theirs = Record::parse(message).ok_or_else(strange)?;
                let Some(ours) = self.match_record(&theirs, service, agent)? else {
                    return Ok(None);
                };
                ours.in_the_form_of(message)
            }
        };
        self.answered += 1;
        Ok(Some(answer))
    }

    /// The record of the queue pair that is connected to `theirs`, which is opened if need be.
    fn match_record(
        &mut self,
        theirs: &Record,
        service: &mut Service,
        agent: &mut AnyAgent,
    ) -> Result<Option<Record>, String> {
        // Before it uses the connection manager, a client has nothing to put in its first record.
        self.uses_cm |= self.answered == GREETING.len() && theirs.qp == 0;
        let qp = match self.queue_pairs.get(&theirs.qp) {
            _ if self.uses_cm => service.cm.queue_pair_for(self.ip, theirs.qp).unwrap_or(0),
            Some(&number) => number,
            None => {
                let Some(number) = self.connect(theirs, service, agent)? else { return Ok(None) };
                self.queue_pairs.insert(theirs.qp, number);
                number
            }
        };
        Ok(Some(Record {
            // The client makes as many READs at a time as its server says here.
            reads: theirs.reads.min(RESPONDER_RESOURCES as u32),
            qp,
            psn: 0,
            rkey: self.scratch.rkey,
            address: self.scratch.address,
            ip: Some(agent.ip_seen_by(theirs.ip.unwrap_or(self.ip))),
        }))
    }

    fn connect(
        &mut self,
        theirs: &Record,
        service: &mut Service,
        agent: &mut AnyAgent,
    ) -> Result<Option<u32>, String> {
        let ip = theirs.ip.filter(|&ip| is_peer(ip, agent.ip()));
        let ip = ip.ok_or("its GID is no peer's IPv4 address; choose another with -x")?;
        if !ORDINARY_QPS.contains(&theirs.qp) {
            return Err("its queue pair's number is not from 2 to 0xfffffe".into());
        }
        // As for tenants, the node sends only to where the run comes from or the operator allows.
        let is_named = service.options.perftest.iter().any(|it| it.length() > 0 && it.contains(ip));
        let is_routed = service.admits_to_perftest(ip) && service.fixed_hop(ip).is_some();
        if ip != self.ip && !is_named && !is_routed {
            return Err(format!("its GID is {ip}, which --perftest=NETWORKS would have to name"));
        }
        let until = *self.routing_until.get_or_insert(service.now + ROUTING_TIMEOUT);
        let no_route = |cause| format!("no next hop to {ip}: {cause}");
        let mac = match service.hop_to(ip, Origin { ip: self.ip.into(), mac: self.mac }, None) {
            Hop::Found(mac) => mac,
            Hop::Asking(_) if service.now < until => return Ok(None),
            Hop::Asking(neighbour) => Err(no_route(format!("{neighbour} does not answer ARP")))?,
            Hop::None(cause) => Err(no_route(format!("{cause}; with -R none is needed")))?,
        };
        self.routing_until = None;
        let mut settings = QueuePair::new(0, ip, mac, theirs.qp);
        (settings.recv_psn, settings.mtu) = (theirs.psn, self.mtu);
        let number = open_on_scratch(agent, settings).map_err(|error| error.to_string())?;
        service.note_peer(ip, PERFTEST_PORT, format!("connected to queue pair {number:#x}"));
        Ok(Some(number))
    }
}
