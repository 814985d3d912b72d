//! Why an agent refuses a call, or ends a session.

use serde::{Deserialize, Serialize};

/// An agent's "no": a reason for programs, and a sentence for people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Refusal {
    /// The kind of refusal.
    pub reason: Reason,
    /// Its cause, in words that may change.
    pub message: String,
}

/// The kinds of [`Refusal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The agent does not speak this version of the protocol, or know this call.
    Unsupported,
    /// A message was too long, or not what the protocol allows there.
    Malformed,
    /// A value is out of range.
    Invalid,
    /// The credentials are no tenant's.
    UnknownTenant,
    /// The tenant has been revoked.
    Revoked,
    /// The tenant holds all that one of its quotas allows.
    Quota,
    /// The tenant may not use this address or accelerator, or another tenant has this queue pair.
    Forbidden,
    /// The library's manifest is missing, wrong, or signed by a stranger.
    Integrity,
    /// The agent found no next hop from the node to the client.
    NoRoute,
    /// The node, an accelerator or the agent has no room. It may have later.
    Exhausted,
    /// The client was silent for longer than its handshake or its lease allows.
    Expired,
    /// The same tenant has applied again with this queue pair.
    Superseded,
    /// The node failed, or was reset.
    NodeFailed,
    /// The node's end of the connection has failed: the client did not answer it, or refused it.
    ConnectionFailed,
    /// The agent is stopping.
    Stopping,
    /// The call is at odds with what other connections have asked for.
    Conflict,
    /// A reason of a later version.
    #[serde(other)]
    Other,
}

impl Reason {
    /// A refusal for this reason. Its message goes to the client and to the log, so it must hold no
    /// secret.
    pub fn because(self, message: impl ToString) -> Refusal {
        Refusal { reason: self, message: message.to_string() }
    }
}

/// Its name in the protocol.
impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
