//! The connections of the CM that an earlier agent has made.

use dpu_protocol::Secret;
use hdl_gen::U;
use serde::{Deserialize, Serialize};

use super::messages::Ids;
use super::packet::Path;
use super::{Connection, End, Peer};
use crate::service::Service;
use crate::{AgentError, AnyAgent};

/// What the ledger has of one. All of it has crossed the network in the clear.
#[derive(Serialize, Deserialize)]
struct Note {
    path: Path,
    transaction: u64,
    ids: [u32; 2],
    peer_qp: u32,
    port: u16,
    reply: Secret,
}

impl Connection {
    /// It comes before the REP is sent.
    pub(super) fn enter(&self, agent: &mut AnyAgent) -> Result<(), AgentError> {
        let (End::QueuePair(number), Peer { path, transaction, ids, qp }) = (&self.end, self.peer)
        else {
            return Ok(());
        };
        let (ids, peer_qp) = ([ids.sender, ids.receiver], qp.get() as u32);
        let reply = Secret::new(&self.reply);
        let note = Note { path, transaction, ids, peer_qp, port: self.port, reply };
        agent.annotate(agent.pool.index_of(*number), &note)
    }
}

impl Service {
    /// Closes those that were only half made, and tells how many others there are.
    pub(in crate::service) fn adopt_peers(&mut self, agent: &mut AnyAgent) -> usize {
        for (number, note) in agent.accepted() {
            let Ok(note) = Note::deserialize(note) else {
                self.close_queue_pair(number, agent);
                continue;
            };
            let Note { path, transaction, ids: [sender, receiver], peer_qp, port, reply } = note;
            let (ids, qp) = (Ids { sender, receiver }, U::wrapping(peer_qp.into()));
            let (peer, end) = (Peer { path, transaction, ids, qp }, End::QueuePair(number));
            let (reply, due) = (reply.to_vec(), self.now);
            let connection = Connection { peer, port, end, reply, due, unanswered: 0, drops: 0 };
            self.cm.open.insert(peer.name(), connection);
        }
        self.cm.connections()
    }
}
