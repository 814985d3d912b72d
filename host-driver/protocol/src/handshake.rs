//! What a client and an agent tell each other to make a connection.

use std::fmt;
use std::net::Ipv4Addr;

use dpu_abi::sizes::{Mtu, STRIPES};
use serde::{Deserialize, Serialize};

use crate::hexadecimal::{self, wide};

/// The numbers of one end's further RC queue pairs. They have the settings of its first.
pub type Stripes = [u32; STRIPES];

/// What a client asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Application {
    pub endpoint: Endpoint,
    /// How many requests it wants to have in flight.
    pub credits: usize,
    #[serde(with = "mtu")]
    pub mtu: Mtu,
    /// Its array of receipts, one for each credit.
    #[serde(with = "wide")]
    pub receipts_address: u64,
    pub receipts_rkey: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stripes: Option<Stripes>,
}

impl Application {
    /// All of the client's queue pairs that the node may send to.
    pub fn rc_qpns(&self) -> impl Iterator<Item = u32> + use<> {
        [self.endpoint.rc_qpn].into_iter().chain(self.stripes.into_iter().flatten())
    }
}

/// What the agent answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub connection: u16,
    pub token: Token,
    /// Where requests go.
    pub gate: UdPeer,
    /// Where READs and WRITEs come from.
    pub peer: RcPeer,
    /// The peers of the client's stripes, if it has offered some and the node has them to spare.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stripes: Option<Stripes>,
    /// The name and index of each accelerator that the client may call.
    pub accelerators: Vec<(String, u8)>,
    /// The cores that it could call too if they were shared, and why it does not have each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<(String, Withheld)>,
    /// What its accelerators' own errors mean: the accelerator's index, the code and a message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<(u8, u32, String)>,
    /// The index and the steps of each of its accelerators that is a chain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chains: Vec<(u8, Vec<Step>)>,
    /// The index of each accelerator that has named arguments, and their layout as text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<(u8, String)>,
}

/// A step of a chain: its accelerator's index, the bytes that a request's body has for its arguments,
/// and whether a byte before those tells how many of them count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step(pub u8, pub u8, pub bool);

/// Why a tenant does not get a core that serves only one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Withheld {
    /// The operator has named another tenant for it.
    #[error("the operator has named another")]
    Reserved,
    /// Another tenant connected first.
    #[error("another connected first")]
    Taken,
    /// It may hold an earlier user's data, which only programming the FPGA clears.
    #[error("it may hold an earlier one's data until the operator programs the FPGA again")]
    Uncleared,
    /// The agent could not store its choice.
    #[error("the agent could not store its choice of one")]
    Unrecorded,
    /// A reason of a later version.
    #[error("the agent has withheld it")]
    #[serde(other)]
    Other,
}

/// The secret that a connection's requests carry.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token(#[serde(with = "wide")] pub u64);

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

/// The addresses and limits of a client's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The port's Ethernet address.
    #[serde(with = "hexadecimal")]
    pub mac: [u8; 6],
    /// The port's IP address.
    pub ip: Ipv4Addr,
    /// The queue pair that requests come from.
    pub ud_qpn: u32,
    /// The queue pair that the node's READs and WRITEs go to.
    pub rc_qpn: u32,
    /// How many READs the node may have outstanding (`max_dest_rd_atomic`).
    pub max_reads: u8,
}

/// The node's end of an RC connection. Queue pair numbers and PSNs have 24 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RcPeer {
    /// The node's IP address.
    pub ip: Ipv4Addr,
    /// The node's queue pair.
    pub qpn: u32,
    /// The PSN of the first request that the node sends.
    pub receive_psn: u32,
    /// The PSN of the first request that the node expects.
    pub send_psn: u32,
    /// The path MTU.
    #[serde(with = "mtu")]
    pub mtu: Mtu,
}

/// Where a UD SEND goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UdPeer {
    /// The node's IP address.
    pub ip: Ipv4Addr,
    /// The node's queue pair, of 24 bits.
    pub qpn: u32,
    /// The Q_Key that this queue pair accepts.
    pub qkey: u32,
}

/// An MTU as its bytes.
pub mod mtu {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Mtu;

    pub fn serialize<S: Serializer>(mtu: &Mtu, to: S) -> Result<S::Ok, S::Error> {
        mtu.bytes().serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Mtu, D::Error> {
        let rule = || D::Error::custom("the MTU must be 256, 512, 1024, 2048 or 4096");
        Mtu::from_size(usize::deserialize(from)?).ok_or_else(rule)
    }
}
