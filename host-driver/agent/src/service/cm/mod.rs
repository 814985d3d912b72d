//! The passive side of the RDMA connection manager (CM).
//!
//! ```text
//!         REQ    ┌──────┐  DREQ or REJ; or, with a DREQ of ours: silence,   ┌───────┐
//! ─────────────► │ open │ ────────────────────────────────────────────────► │ ended │
//!  answered with └──────┘  a failed queue pair, or a new set-up             └───────┘
//!  REP, or REJ    │    ▲
//!                 └────┘ REP again, answered with RTU or MRA
//! ```
//!
//! A queue pair is ready before its REP leaves, so nothing waits for the RTU. But a peer can vanish,
//! and Linux sends only one DREQ for a process that has ended. So the REP is repeated for as long as
//! a connection lasts: a CM answers that while it knows the connection, and is silent otherwise.

mod accept;
mod heritage;
mod messages;
pub(super) mod packet;

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_abi::counters::Counter;
use dpu_abi::mailbox::MANAGEMENT_QP;
use dpu_abi::registers::QpState;
use hdl_gen::U;

use super::Service;
use super::admission::{is_one_port, is_peer};
use super::perftest::Channel;
use crate::AnyAgent;
use messages::{Disconnect, Ids, Kind, LookedUp, Lookup, Mad};
use packet::{Packet, Path, bytes_of};

/// How many frames are read before the tenants have their turn again.
const MAIL_A_TURN: usize = 64;
/// A lease is this many steps. A peer that is silent is asked in each of the last [`PROBES`].
const STEPS: u32 = 16;
const PROBES: u32 = 10;
/// How often a DREQ is sent, a step apart.
const FAREWELLS: u32 = 4;
/// How many connections are remembered after their end.
const MAX_ENDED: usize = 1024;

/// A peer's address, and its own ID of the connection.
type Name = (Ipv4Addr, u32);

#[derive(Default)]
pub(super) struct Manager {
    open: BTreeMap<Name, Connection>,
    /// The oldest first. A late copy of their REQs must not open them again.
    ended: VecDeque<Ended>,
    pub rejections: BTreeMap<&'static str, u64>,
}

struct Connection {
    peer: Peer,
    port: u16,
    end: End,
    /// The REP.
    reply: Vec<u8>,
    /// When the REP is next repeated, and how often that has been in vain.
    due: Duration,
    unanswered: u32,
    /// The node's count of dropped mail at the latest repeat.
    drops: u64,
}

/// What it takes to write to the peer of a connection.
#[derive(Clone, Copy)]
struct Peer {
    path: Path,
    transaction: u64,
    /// As we send them.
    ids: Ids,
    qp: U<24>,
}

/// What the peer is connected to.
enum End {
    QueuePair(u32),
    Perftest(Box<Channel>),
}

struct Ended {
    peer: Peer,
    /// The DREQs that are left to send, and when the next is due.
    farewells: u32,
    due: Duration,
}

impl Peer {
    fn name(&self) -> Name {
        (self.path.peer_ip, self.ids.receiver)
    }

    fn tell(&self, agent: &mut AnyAgent, kind: Kind, data: &[u8]) {
        messages::send(agent, &self.path, kind, self.transaction, data);
    }
}

impl Manager {
    pub fn connections(&self) -> usize {
        self.open.len()
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty() && self.ended.iter().all(|it| it.farewells == 0)
    }

    pub fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.open.values().filter_map(|it| match &it.end {
            End::Perftest(channel) => Some(&**channel),
            End::QueuePair(_) => None,
        })
    }

    /// The queue pair to which this one of a peer's is connected.
    pub fn queue_pair_for(&self, ip: Ipv4Addr, qp: u32) -> Option<u32> {
        self.open.range((ip, 0)..=(ip, u32::MAX)).find_map(|(_, it)| match it.end {
            End::QueuePair(number) if it.peer.qp.get() == qp.into() => Some(number),
            _ => None,
        })
    }

    fn names(&self) -> Vec<Name> {
        self.open.keys().copied().collect()
    }
}

impl Service {
    /// Answers what waits in the node's mailbox, and tells whether anything did.
    pub fn read_mail(&mut self, agent: &mut AnyAgent, now: Duration) -> bool {
        self.now = now;
        for count in 0..MAIL_A_TURN {
            // A node that cannot be read is asked again.
            let Ok(Some(frame)) = agent.take_mail() else { return count > 0 };
            let Some(packet) = Packet::parse(&frame) else { continue };
            let Path { peer_mac, peer_ip, own_ip, .. } = packet.path;
            if !is_one_port(peer_mac) || !is_peer(peer_ip, own_ip) {
                continue;
            }
            if packet.qp != MANAGEMENT_QP {
                self.pass_to_channel(&packet, agent);
            } else if let Some(mad) = Mad::parse(&packet) {
                self.hear(packet.path, &mad, agent);
            }
        }
        true
    }

    fn hear(&mut self, path: Path, mad: &Mad, agent: &mut AnyAgent) {
        let Ids { sender, receiver } = mad.read();
        let (name, quiet) = ((path.peer_ip, sender), self.now + self.step() * (STEPS - PROBES));
        // Only a peer that gives up before it has had the REP lacks our ID.
        let is_meant = |peer: &Peer| {
            peer.ids.sender == receiver || (mad.kind == Kind::Rejection && receiver == 0)
        };
        let connection = self.cm.open.get_mut(&name).filter(|it| is_meant(&it.peer));
        match (mad.kind, connection) {
            (Kind::Request, _) => self.answer_request(path, mad, agent),
            (Kind::Ready | Kind::Receipt, Some(it)) => (it.due, it.unanswered) = (quiet, 0),
            (Kind::Rejection, Some(_)) => self.hang_up(name, 0, "the peer has given up", agent),
            (Kind::Disconnect, connection) => {
                if connection.is_some() {
                    self.hang_up(name, 0, "the peer has disconnected", agent);
                }
                // If there is none, the first answer was lost.
                let ids = bytes_of(&Ids { sender: receiver, receiver: sender });
                messages::send(agent, &path, Kind::Disconnected, mad.transaction, &ids);
            }
            (Kind::Disconnected, None) => {
                let ended = self.cm.ended.iter_mut();
                let meant = ended.filter(|it| it.peer.name() == name && is_meant(&it.peer));
                meant.for_each(|it| it.farewells = 0);
            }
            (Kind::Lookup, _) => {
                let (Lookup { id, service, .. }, status) = (mad.read(), LookedUp::NO_SUCH_SERVICE);
                let answer = bytes_of(&LookedUp { id, status, queue_pair: U::ZERO, service });
                messages::send(agent, &path, Kind::LookedUp, mad.transaction, &answer);
            }
            _ => {}
        }
    }

    fn pass_to_channel(&mut self, packet: &Packet, agent: &mut AnyAgent) {
        let ip = packet.path.peer_ip;
        let mut theirs = self.cm.open.range((ip, 0)..=(ip, u32::MAX));
        let is_meant = |end: &End| matches!(end, End::Perftest(it) if it.number == packet.qp);
        if let Some((&name, _)) = theirs.find(|(_, it)| is_meant(&it.end)) {
            self.serve_channel(name, Some(packet), agent);
        }
    }

    /// Lets a connection's channel, if it has one, take a packet and do what is due.
    fn serve_channel(&mut self, name: Name, packet: Option<&Packet>, agent: &mut AnyAgent) {
        let Some(mut connection) = self.cm.open.remove(&name) else { return };
        let outcome = match &mut connection.end {
            End::Perftest(channel) => channel.serve(packet, self, agent),
            End::QueuePair(_) => Ok(()),
        };
        self.cm.open.insert(name, connection);
        if let Err(cause) = outcome {
            self.hang_up(name, FAREWELLS, cause, agent);
        }
    }

    /// Does what time has made due.
    pub(super) fn watch_connections(&mut self, agent: &mut AnyAgent) {
        for name in self.cm.names() {
            match self.cm.open[&name].end {
                End::QueuePair(number) if !agent.has_accepted(number) => {
                    self.hang_up(name, FAREWELLS, "a new set-up has closed it", agent);
                }
                End::QueuePair(_) => {}
                End::Perftest(_) => self.serve_channel(name, None, agent),
            }
            if self.cm.open.get(&name).is_some_and(|it| it.due <= self.now)
                && let Err(cause) = self.probe(name, agent)
            {
                self.hang_up(name, FAREWELLS, cause, agent);
            }
        }
        self.say_farewells(agent);
    }

    /// Repeats a REP, unless it is time to give up.
    fn probe(&mut self, name: Name, agent: &mut AnyAgent) -> Result<(), String> {
        let (due, lease) = (self.now + self.step(), self.options.lease);
        let connection = self.cm.open.get_mut(&name).expect("the caller has looked");
        if let End::QueuePair(number) = connection.end
            && let Ok(status) = agent.queue_pair_status(number)
            && status.state != QpState::Ready
        {
            return Err(format!("its queue pair has failed as {:?}", status.state));
        }
        // An answer may have drowned in others' mail, and a flood must end no connection.
        let drops = agent.counter(Counter::RxMailDrops).unwrap_or(connection.drops);
        if std::mem::replace(&mut connection.drops, drops) != drops {
            connection.unanswered = 0;
        }
        if connection.unanswered == PROBES {
            return Err(format!("the peer has not answered for {lease:?}"));
        }
        (connection.due, connection.unanswered) = (due, connection.unanswered + 1);
        connection.peer.tell(agent, Kind::Reply, &connection.reply);
        Ok(())
    }

    fn say_farewells(&mut self, agent: &mut AnyAgent) {
        let (now, step) = (self.now, self.step());
        for ended in self.cm.ended.iter_mut().filter(|it| it.farewells > 0 && it.due <= now) {
            (ended.farewells, ended.due) = (ended.farewells - 1, now + step);
            let Peer { ids, qp, .. } = ended.peer;
            ended.peer.tell(agent, Kind::Disconnect, &bytes_of(&Disconnect { ids, qp }));
        }
    }

    /// Frees all that a connection holds. Its peer will be sent a DREQ so many times.
    fn hang_up(&mut self, name: Name, farewells: u32, why: impl Display, agent: &mut AnyAgent) {
        match self.forget_connection(name, farewells, why) {
            End::QueuePair(number) => self.close_queue_pair(number, agent),
            End::Perftest(channel) => channel.run.end(self, agent),
        }
    }

    fn forget_connection(&mut self, name: Name, farewells: u32, why: impl Display) -> End {
        let Connection { peer, port, end, .. } = self.cm.open.remove(&name).expect("it is open");
        if self.cm.ended.len() == MAX_ENDED {
            self.cm.ended.pop_front();
        }
        self.cm.ended.push_back(Ended { peer, farewells, due: self.now });
        self.note_peer(name.0, port, format!("ended: {why}"));
        end
    }

    /// Closes a queue pair that was accepted. Tidying frees it, and tries again if need be.
    pub(super) fn close_queue_pair(&mut self, number: u32, agent: &mut AnyAgent) {
        let _ = agent.dismiss(number);
        self.tidy_at.get_or_insert(self.now);
    }

    /// Ends every connection without touching the node, which has lost them. The peers are told
    /// once it is back.
    pub(super) fn lose_connections(&mut self) {
        for name in self.cm.names() {
            self.forget_connection(name, FAREWELLS, "the node was reset");
        }
    }

    pub(super) fn end_connections(&mut self, agent: &mut AnyAgent) {
        for name in self.cm.names() {
            self.hang_up(name, 1, "the agent is stopping", agent);
        }
        self.say_farewells(agent);
    }

    fn step(&self) -> Duration {
        self.options.lease / STEPS
    }
}
