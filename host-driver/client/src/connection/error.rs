//! Why no connection could be made.

use std::net::Ipv4Addr;

use dpu_abi::wire::MTU_MARGIN_BYTES;
use dpu_protocol::session::FileError;

use crate::ControlError;
use crate::transport::TransportError;

/// Why no connection could be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// An option is out of range, or beyond what the device or the node can do.
    #[error("{0}")]
    BadOption(String),
    /// The credentials file is missing or damaged.
    #[error("cannot use the credentials {0}")]
    Credentials(FileError),
    /// libibverbs could not be loaded, for this reason.
    #[error("cannot load libibverbs, which the package libibverbs1 or rdma-core has: {0}")]
    NoLibrary(String),
    /// No RoCEv2 device leads to the node, for this reason.
    #[error("no usable RDMA device: {0}")]
    NoDevice(String),
    /// The agent could not be reached, or refused.
    #[error(transparent)]
    Control(#[from] ControlError),
    /// The agent answers, but the node at this address does not.
    #[error("the node at {0} does not answer RoCEv2 (UDP port 4791), though its agent answers")]
    Unreachable(Ipv4Addr),
    /// Small frames get through, and full-size ones do not.
    #[error(
        "MTU mismatch: small frames get through, but those of MTU {mtu} are lost on the way {} the \
         node; give every link an MTU of at least {}, or choose a smaller RoCE MTU",
        if *towards_node { "to" } else { "from" },
        *mtu as usize + MTU_MARGIN_BYTES
    )]
    #[non_exhaustive]
    MtuMismatch {
        /// The RoCE MTU that was tried.
        mtu: u32,
        /// In which direction they were lost. The way to the node is tried first.
        towards_node: bool,
    },
    /// The device refused, or the memlock limit is too low.
    #[error(transparent)]
    Transport(#[from] TransportError),
    /// One of a list of nodes could not be connected to.
    #[error("node {address}: {cause}")]
    #[non_exhaustive]
    AtNode {
        /// That node's address, as it was given.
        address: String,
        /// What a connection to it alone would have failed with.
        cause: Box<ConnectError>,
    },
}
