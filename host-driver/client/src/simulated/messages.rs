//! What a library and a simulator say to each other.
//!
//! A message is two lengths of four bytes, low byte first, then that much JSON, and then that many
//! plain bytes. A socket starts with a [`Hello`].

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Rights;
use crate::transport::{Access, Completion, Endpoint, RcPeer, Stripes, UdPeer};

/// Both ends must have the same.
pub const VERSION: u32 = 1;
/// The most that either part of a message has. Longer runs of bytes take several messages.
pub const MAX_PART_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    pub purpose: Purpose,
    /// Which of its process's ports the connection uses.
    #[serde(default)]
    pub port: u8,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Purpose {
    /// The rest is a session with the agent, as it would cross TCP.
    Session,
    /// The rest is [`Order`]s and [`News`], which start with [`Answer::Opened`].
    Nic,
}

/// What a library says. Only those that name an [`Answer`] get one.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Verb(Verb),
    /// Takes a turn unasked, as for a new request. [`Answer::Time`], by the connection's clock.
    Begin,
    Rest(Rest),
    /// [`Answer::Time`], since the simulation's start.
    Time,
    /// [`Answer::Counters`].
    Counters,
    /// Simulated time is to keep up with the wall clock, for as long as this connection lasts.
    KeepWallTime,
}

/// What libibverbs would be asked to do.
#[derive(Debug, Serialize, Deserialize)]
pub enum Verb {
    Connect(RcPeer),
    ConnectStripes(RcPeer, Stripes),
    /// Makes a region of zeros. [`Answer::Region`].
    Register {
        length: usize,
        access: Access,
    },
    /// Makes a region of the shared memory that the program has open. [`Answer::Region`].
    Share {
        descriptor: i32,
        rights: Rights,
    },
    /// Copies the message's bytes into a region.
    Store {
        rkey: u32,
        offset: usize,
    },
    Deregister {
        rkey: u32,
    },
    /// Posts a SEND of the message's bytes.
    Send(UdPeer),
    Receive,
    Abort,
}

/// Ends the library's turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rest {
    /// How many [`News::Turn`]s it has dealt with.
    pub turns: u64,
    /// When it wants the next, even without a completion.
    pub alarm: Option<Duration>,
    /// Whether the program waits for the node, and so is not about to post.
    pub is_waiting: bool,
}

/// What a simulator says.
#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    Answer(Answer),
    /// The node has written the message's bytes into a region.
    Written {
        rkey: u32,
        offset: usize,
    },
    Turn {
        time: Duration,
        completions: Vec<Completion>,
    },
    /// The last message, with the reason.
    Ended(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Opened(Endpoint, Option<Stripes>),
    Region { address: u64, rkey: u32 },
    Time(Duration),
    Counters(BTreeMap<String, u64>),
}

pub fn encode(message: &impl Serialize, bytes: &[u8]) -> Vec<u8> {
    let json = serde_json::to_vec(message).expect("every message has a JSON form");
    let lengths = [json.len(), bytes.len()].map(|length| (length as u32).to_le_bytes());
    [lengths.as_flattened(), &json, bytes].concat()
}

/// Waits for a message, and gives its plain bytes too.
pub fn read<M: DeserializeOwned>(source: &mut impl Read) -> io::Result<(M, Vec<u8>)> {
    let mut lengths = [[0; 4]; 2];
    source.read_exact(lengths.as_flattened_mut())?;
    let [json, bytes] = lengths.map(|length| u32::from_le_bytes(length) as usize);
    if json.max(bytes) > MAX_PART_BYTES {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "a message is too long"));
    }
    let (mut json, mut bytes) = (vec![0; json], vec![0; bytes]);
    source.read_exact(&mut json)?;
    source.read_exact(&mut bytes)?;
    Ok((serde_json::from_slice(&json)?, bytes))
}
