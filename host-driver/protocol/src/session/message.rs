//! The messages of the control protocol: one JSON object a line, whose `type` names it.
//!
//! Both ends ignore fields that they do not know, so a message grows by fields with a default.

use std::fmt;
use std::io::{self, Read};
use std::net::Ipv4Addr;

use dpu_abi::sizes::Mtu;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zeroize::{Zeroize, Zeroizing};

use super::manifest::Attestation;
use crate::handshake::{Application, Grant, mtu};
use crate::{Control, MAX_MESSAGE_BYTES, Refusal, hexadecimal};

/// The version of the protocol.
pub const VERSION: u32 = 1;
/// The credits that the library asks for unless it is told otherwise.
pub const DEFAULT_CREDITS: usize = 32;

/// What a client says. Each call gets one [`Answer`], in order.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Call {
    /// The first call of a session.
    Hello {
        version: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        library: Option<Attestation>,
        /// That of an earlier session, whose connection this one is to have.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        resume: Option<Ticket>,
    },
    Apply(Application),
    Renew,
    Release,
    #[serde(other)]
    Unknown,
}

/// A line from a client.
#[derive(Debug)]
pub enum Message {
    Call(Call),
    Control(Control),
}

impl Message {
    pub fn parse(line: &[u8]) -> serde_json::Result<Self> {
        let control = Control::from_json(line)?;
        if control.accelerator().is_some() {
            return Ok(Self::Control(control));
        }
        Ok(match serde_json::from_slice(line)? {
            Call::Unknown => Self::Control(control),
            call => Self::Call(call),
        })
    }
}

/// What an agent says.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Answer {
    Welcome(Welcome),
    Grant(Grant),
    Done {
        /// What a control call answers.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        value: Value,
    },
    /// The call changed nothing, and the session goes on.
    Refused(Refusal),
    /// The last message of a session. It may come at any time.
    Ended(Refusal),
    /// A notice of a later version, which answers no call.
    #[serde(other)]
    Unknown,
}

/// The node, and what a tenant may do with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Welcome {
    pub version: u32,
    pub tenant: String,
    /// The node's address on the RDMA network.
    pub node_ip: Ipv4Addr,
    /// The largest MTU that an application may name.
    #[serde(with = "mtu")]
    pub max_mtu: Mtu,
    /// The accelerators that the tenant may call.
    pub accelerators: Vec<String>,
    /// How many credits the tenant's quota has left.
    pub max_credits: usize,
    /// The session ends if the client makes no call for this long.
    pub lease_ms: u64,
    /// The DSCP of the node's packets unless it is 0, and their priority if they have a VLAN tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dscp: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<u8>,
    /// Given by an agent whose connections outlast it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket: Option<Ticket>,
    /// The answer to `resume`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed: Option<Progress>,
}

/// The secret by which a later session of the same tenant gets this one's connection.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket(#[serde(with = "hexadecimal")] pub [u8; 16]);

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Ticket(..)")
    }
}

/// Tells a client whether the control call that it had no answer to has taken effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// How many of the connection's control calls are `done`.
    pub calls: u64,
    /// Whether the last of them had a `value`. That may be secret, and is not kept.
    pub had_value: bool,
}

impl Welcome {
    /// The library's default, or what the tenant's quota has left.
    pub fn default_credits(&self) -> usize {
        self.max_credits.clamp(1, DEFAULT_CREDITS)
    }
}

/// A message's line.
pub fn encode(message: &impl Serialize) -> Zeroizing<Vec<u8>> {
    // Growing would leave a copy of a secret behind.
    let mut line = Zeroizing::new(Vec::with_capacity(MAX_MESSAGE_BYTES));
    serde_json::to_writer(&mut *line, message).expect("every message has a JSON form");
    line.push(b'\n');
    line
}

/// Why a line is no message.
#[derive(Debug, thiserror::Error)]
pub enum Garbled {
    #[error("a message has at most {MAX_MESSAGE_BYTES} bytes")]
    TooLong,
    /// Its text may quote the line, so it must reach no log.
    #[error("a message is malformed: {0:.200}")]
    Malformed(String),
}

/// Gathers lines in a buffer of fixed size, and wipes each that it has decoded.
pub struct Lines {
    buffer: Zeroizing<Vec<u8>>,
    filled: usize,
}

impl Default for Lines {
    fn default() -> Self {
        Self { buffer: Zeroizing::new(vec![0; MAX_MESSAGE_BYTES]), filled: 0 }
    }
}

impl Lines {
    /// Reads once. Call it only when [`take`](Self::take) has nothing more.
    pub fn fill(&mut self, mut source: impl Read) -> io::Result<usize> {
        let count = source.read(&mut self.buffer[self.filled..])?;
        self.filled += count;
        Ok(count)
    }

    pub fn take<M>(
        &mut self,
        parse: fn(&[u8]) -> serde_json::Result<M>,
    ) -> Result<Option<M>, Garbled> {
        let Some(end) = self.buffer[..self.filled].iter().position(|&byte| byte == b'\n') else {
            return if self.filled == MAX_MESSAGE_BYTES { Err(Garbled::TooLong) } else { Ok(None) };
        };
        let message = parse(&self.buffer[..end]);
        let rest = self.filled - end - 1;
        self.buffer.copy_within(end + 1..self.filled, 0);
        self.buffer[rest..self.filled].zeroize();
        self.filled = rest;
        message.map(Some).map_err(|error| Garbled::Malformed(error.to_string()))
    }
}
