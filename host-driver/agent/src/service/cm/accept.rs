//! The answer to a REQ.

use dpu_abi::mailbox::FIRST_LENT_QP;
use dpu_abi::raap::RemoteBuffer;
use dpu_abi::sizes::{Mtu, RESPONDER_RESOURCES};
use hdl_gen::{U, Variants};

use super::messages::{Cause, Ids, Kind, MAX_REPLY_BUFFERS, Mad, Rejection, Reply, Request};
use super::packet::{Path, bytes_of};
use super::{Connection, End, Peer};
use crate::pool::MULTICAST_QP;
use crate::queue_pairs::Owner;
use crate::service::Service;
use crate::service::admission::ORDINARY_QPS;
use crate::service::perftest::{Channel, open_on_scratch};
use crate::{AnyAgent, Binding, PERFTEST_PORT, QueuePair, RAAP_DOMAIN};

/// 134 ms, as a channel's ACK waits for the agent's next turn.
const ACK_DELAY: U<5> = U::new(15);
/// An accelerator's receives come back, however slowly.
const WITHOUT_LIMIT: U<3> = U::new(7);

/// What the peer is told, and what the log says.
type Refusal = (Cause, String);

impl Service {
    pub(super) fn answer_request(&mut self, path: Path, mad: &Mad, agent: &mut AnyAgent) {
        let request: Request = mad.read();
        if let Some(connection) = self.cm.open.get(&(path.peer_ip, request.id)) {
            return connection.peer.tell(agent, Kind::Reply, &connection.reply);
        }
        let path = Path { peer_mac: self.fixed_hop(path.peer_ip).unwrap_or(path.peer_mac), ..path };
        // Whoever has not seen the REP can guess neither our ID nor the first PSN.
        let ids = Ids { sender: agent.random.next_u32().max(1), receiver: request.id };
        let psn = U::wrapping(agent.random.next_u32().into());
        let peer = Peer { path, transaction: mad.transaction, ids, qp: request.qp };
        let port = request.port().unwrap_or(0);
        let (end, regions) = match self.open_end(&peer, &request, mad.offered_buffer(), psn, agent)
        {
            Ok(admitted) => admitted,
            Err(refusal) => return self.reject(peer, port, refusal, agent),
        };
        let number = match &end {
            End::QueuePair(number) => *number,
            End::Perftest(channel) => channel.number,
        };
        let [a, b, c, d, e, f] = path.own_mac;
        let mut reply = bytes_of(&Reply {
            ids,
            qp: U::new(number.into()),
            psn,
            responder_resources: request.initiator_depth.min(RESPONDER_RESOURCES as u8),
            initiator_depth: request.responder_resources.min(RESPONDER_RESOURCES as u8),
            ack_delay: ACK_DELAY,
            rnr_retries: WITHOUT_LIMIT,
            guid: u64::from_be_bytes([a ^ 2, b, c, 0xff, 0xfe, d, e, f]),
            ..Reply::default()
        });
        reply.extend(regions.iter().take(MAX_REPLY_BUFFERS).flat_map(bytes_of));
        let due = self.now + self.step();
        let connection = Connection { peer, port, end, reply, due, unanswered: 0, drops: 0 };
        // A node that cannot be written cannot send the REP either.
        let _ = connection.enter(agent);
        peer.tell(agent, Kind::Reply, &connection.reply);
        self.note_peer(path.peer_ip, port, format!("connected to queue pair {number:#x}"));
        self.cm.open.insert(peer.name(), connection);
    }

    /// Opens our end, which expects `psn` first, and lists the regions that it reaches.
    fn open_end(
        &mut self,
        peer: &Peer,
        request: &Request,
        peer_buffer: RemoteBuffer,
        psn: U<24>,
        agent: &mut AnyAgent,
    ) -> Result<(End, Vec<RemoteBuffer>), Refusal> {
        let ip = peer.path.peer_ip;
        let listener = request.port().and_then(|port| agent.listener_for(port, ip)).cloned();
        let is_perftest = request.port() == Some(PERFTEST_PORT) && self.admits_to_perftest(ip);
        if listener.is_none() && !is_perftest {
            // One who is not admitted does not learn that the port is open to others.
            return Err((Cause::NoListener, "nothing there admits it".into()));
        }
        let settings = self.settings_for(peer, request, psn)?;
        let lacking = |error: &dyn ToString| (Cause::NoResources, error.to_string());
        // A refusal, too, can leave a queue pair to drain.
        self.tidy_at.get_or_insert(self.now);

        if let Some(listener) = listener {
            let binding =
                listener.accelerator.map(|accelerator| Binding { accelerator, peer_buffer });
            let domain = listener.domain.unwrap_or(RAAP_DOMAIN);
            let (owner, most) = (Owner::Listener(listener.port), listener.max_connections);
            let number = agent.accept(owner, most, QueuePair { domain, binding, ..settings });
            let regions = listener.domain.into_iter().flat_map(|domain| agent.regions_of(domain));
            Ok((End::QueuePair(number.map_err(|it| lacking(&it))?), regions.collect()))
        } else if self.cm.channels().any(|channel| channel.run.awaits_connections_of(ip)) {
            let number = open_on_scratch(agent, settings).map_err(|it| lacking(&it))?;
            Ok((End::QueuePair(number), Vec::new()))
        } else {
            let run =
                self.begin_run(ip, Some(peer.path.peer_mac), agent).map_err(|it| lacking(&it))?;
            let channel = Channel::new(self.lent_number(psn), peer.path, &settings, run);
            Ok((End::Perftest(Box::new(channel)), Vec::new()))
        }
    }

    /// A queue pair as the request describes it, so far without a number or a domain.
    fn settings_for(
        &self,
        peer: &Peer,
        request: &Request,
        psn: U<24>,
    ) -> Result<QueuePair, Refusal> {
        let (Path { peer_ip, peer_mac, .. }, peer_qp) = (peer.path, peer.qp.get() as u32);
        if self.cm.ended.iter().any(|ended| ended.peer.name() == peer.name()) {
            return Err((Cause::Stale, "that connection has ended".into()));
        }
        if request.transport != Request::RELIABLE_CONNECTION || !ORDINARY_QPS.contains(&peer_qp) {
            return Err((Cause::WrongTransport, "its queue pair is no RC one".into()));
        }
        let most = self.options.max_mtu;
        let mtu =
            Mtu::from_code(request.mtu.get()).filter(|&mtu| mtu <= most).ok_or_else(|| {
                (Cause::WrongMtu, format!("the node's MTU is at most {}", most.bytes()))
            })?;
        let mut settings = QueuePair::new(0, peer_ip, peer_mac, peer_qp);
        (settings.recv_psn, settings.send_psn) = (psn.get() as u32, request.psn.get() as u32);
        settings.mtu = mtu;
        settings.max_reads = request.responder_resources.clamp(1, RESPONDER_RESOURCES as u8);
        settings.policy = self.options.policy.clone();
        // A stranger does not decide that the node waits for ever.
        let limit = &mut settings.policy.rnr_retry_limit;
        *limit = (*limit).min(request.rnr_retries.get() as u8);
        Ok(settings)
    }

    /// A number that no channel has. Chance picks it, so that it is unlikely to be the last one's.
    fn lent_number(&self, chance: U<24>) -> u32 {
        let numbers = (FIRST_LENT_QP..MULTICAST_QP).cycle().skip(chance.get() as usize % 256);
        let mut free = numbers.filter(|&number| self.cm.channels().all(|it| it.number != number));
        free.next().expect("there are fewer runs than numbers")
    }

    fn reject(&mut self, peer: Peer, port: u16, (cause, why): Refusal, agent: &mut AnyAgent) {
        let has_mtu = cause == Cause::WrongMtu;
        let rejection = Rejection {
            ids: Ids { sender: 0, ..peer.ids },
            rejected: 0,
            detail_bytes: U::new(has_mtu.into()),
            reserved: false,
            cause,
            mtu: U::new(if has_mtu { self.options.max_mtu as u128 } else { 0 }),
            more: U::ZERO,
        };
        peer.tell(agent, Kind::Rejection, &bytes_of(&rejection));
        *self.cm.rejections.entry(cause.name()).or_default() += 1;
        self.note_rejection(peer.path.peer_ip, port, &why);
    }
}
