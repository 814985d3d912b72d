//! What a RAAP client needs from RDMA verbs.

use std::ops::Range;

pub use dpu_abi::sizes::Mtu;
pub use dpu_protocol::handshake::{Endpoint, RcPeer, Stripes, UdPeer};
use serde::{Deserialize, Serialize};

use crate::{Buffer, Rights, SharedMemory};

/// The client's end of one connection: a UD queue pair for requests, and an RC queue pair through
/// which the node reads and writes, in a protection domain of their own.
///
/// No method waits for the network. Dropping a transport ends the node's access before it frees
/// the buffers that are still registered.
pub trait Transport {
    /// What the node must be told about this end.
    fn endpoint(&self) -> Endpoint;

    /// Makes the RC queue pair ready to serve `peer`.
    ///
    /// A transport connects once, since not every NIC can reuse a queue pair.
    fn connect(&mut self, peer: RcPeer) -> Result<(), TransportError>;

    /// Its further RC queue pairs, if it has any. They reach the same memory, and take no receives.
    fn stripes(&self) -> Option<Stripes> {
        None
    }

    /// Makes each of those serve the queue pair that has its place in `numbers`, and is otherwise like
    /// the `peer` that the transport has just been connected to.
    fn connect_stripes(&mut self, _peer: RcPeer, _numbers: Stripes) -> Result<(), TransportError> {
        Ok(())
    }

    /// Takes `buffer` and lets the node reach `range` of it, with `access` and no other right.
    fn register(
        &mut self,
        buffer: Buffer,
        range: Range<usize>,
        access: Access,
    ) -> Result<Region, RegisterError>;

    /// Lets the node reach all of `memory`, with these `rights`, while its owner goes on using it.
    fn share(&mut self, _memory: &SharedMemory, _rights: Rights) -> Result<Region, TransportError> {
        Err(TransportError::Device(std::io::ErrorKind::Unsupported.into()))
    }

    /// Ends the node's access to `region`, and then gives its buffer back.
    fn deregister(&mut self, region: Region) -> Result<Buffer, TransportError>;

    /// Copies bytes out of a region that stays registered, from `offset` into the region. They are
    /// meaningful only if a completion has shown that the node has finished writing them.
    fn peek(&self, region: &Region, offset: usize, bytes: &mut [u8]) -> Result<(), TransportError>;

    /// Lets `change` use the first `length` bytes of a region that stays registered, while no
    /// request has it.
    fn edit(
        &mut self,
        region: &Region,
        length: usize,
        change: &mut dyn FnMut(&mut [u8]),
    ) -> Result<(), TransportError>;

    /// Whether `bytes` lie in a standing registration for reading, whose rkey outlasts a request.
    fn stays_readable(&self, _bytes: &[u8]) -> bool {
        false
    }

    /// Whether it takes system calls to register `bytes` as an output, so that a copy may be quicker.
    fn is_costly_to_lend(&self, _bytes: &[u8]) -> bool {
        false
    }

    /// Whether it can [`register`](Self::register) a [`DmaBuf`](crate::DmaBuf).
    fn reaches_dma_bufs(&self) -> bool {
        false
    }

    /// Posts a UD SEND of a copy of `payload`. It may be lost, and it has no completion.
    fn post_send(&mut self, peer: UdPeer, payload: &[u8]) -> Result<(), TransportError>;

    /// Posts an empty receive on the RC queue pair, for one WRITE with immediate to use up.
    fn post_receive(&mut self) -> Result<(), TransportError>;

    /// Takes the oldest completion, if there is one.
    fn poll(&mut self) -> Result<Option<Completion>, TransportError>;

    /// Puts the RC queue pairs in their error state. From then on the node reaches no memory through
    /// them, and every posted receive completes as [`Completion::Flushed`].
    fn abort(&mut self) -> Result<(), TransportError>;
}

/// The one right that the node has over a [`Region`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    /// It may READ.
    RemoteRead,
    /// It may WRITE.
    RemoteWrite,
}

/// The receipt for a registered [`Buffer`], and the name by which the node reaches it.
#[derive(Debug, PartialEq, Eq)]
#[must_use = "the buffer stays with the transport until its region is deregistered"]
pub struct Region {
    /// The remote address of the first registered byte.
    pub address: u64,
    /// The key that the node must present.
    pub rkey: u32,
    /// Tells regions apart that have the same address and key.
    pub(crate) number: u64,
}

impl Region {
    /// Makes a receipt; for implementations of [`Transport`].
    pub fn new(address: u64, rkey: u32) -> Self {
        Self { address, rkey, number: 0 }
    }
}

/// An event on the RC queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Completion {
    /// A WRITE with immediate used up a receive. It and all earlier WRITEs are in memory.
    Received {
        /// The immediate, whose most significant byte came first on the wire.
        immediate: u32,
        /// The length in bytes of this WRITE alone.
        length: u32,
    },
    /// A receive came back unused, because the queue pair is in its error state.
    Flushed,
    /// The queue pair entered its error state by itself. This uses up no receive.
    Failed(QpFault),
}

/// Why a queue pair entered its error state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum QpFault {
    /// NAK 0x61.
    #[error("the node sent an invalid RDMA request")]
    InvalidRequest,
    /// NAK 0x62.
    #[error("the node reached for memory that it was not lent")]
    AccessViolation,
    /// Any other cause, with the device's status code.
    #[error("the RDMA device reported status {0}")]
    Device(u32),
}

/// Why a [`Transport`] refused a call.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransportError {
    /// Nothing was posted; the call can be repeated later.
    #[error("the work queue is full")]
    QueueFull,
    /// A UD payload, of this many bytes, does not fit one packet.
    #[error("a datagram of {0} bytes does not fit one packet")]
    DatagramTooLong(usize),
    /// RoCE has no MTU of this size.
    #[error("the MTU must be 256, 512, 1024, 2048 or 4096, not {0}")]
    BadMtu(u32),
    /// A queue pair number or PSN is too large.
    #[error("queue pair numbers and PSNs have 24 bits, which {0:#x} exceeds")]
    BadNumber(u32),
    /// The RC queue pair already has a peer.
    #[error("the queue pair is already connected")]
    AlreadyConnected,
    /// The range does not lie inside a buffer, or a region, of this length.
    #[error("bytes {0:?} do not lie inside a buffer of {1} bytes")]
    BadRange(Range<usize>, usize),
    /// Remote write access was asked for a read-only buffer.
    #[error("a read-only buffer cannot take an output")]
    ReadOnly,
    /// A [`DmaBuf`](crate::DmaBuf) cannot serve, for this reason.
    #[error("a dma-buf cannot be used: {0}")]
    DmaBuf(&'static str),
    /// The right to atomics was asked for, and the device has none.
    #[error("the RDMA device serves no atomics")]
    NoAtomics,
    /// The region belongs to another transport.
    #[error("the region was not registered with this transport")]
    UnknownRegion,
    /// The process may not lock enough memory.
    #[error(
        "pinning {bytes} more bytes would exceed the memlock limit of {} KiB; raise it with \
         `ulimit -l`, or systemd's LimitMEMLOCK",
        limit >> 10
    )]
    #[non_exhaustive]
    MemoryLock {
        /// About how many bytes were to be pinned, beside those that are already.
        bytes: usize,
        /// `RLIMIT_MEMLOCK`, in bytes.
        limit: u64,
    },
    /// The device or its library failed.
    #[error("the RDMA device failed: {0}")]
    Device(std::io::Error),
    /// The node is simulated, and the simulator has stopped or has refused, for this reason.
    #[error("the simulated node is gone: {0}")]
    Simulator(String),
}

impl TransportError {
    /// Makes [`MemoryLock`](Self::MemoryLock); for implementations of [`Transport`].
    pub fn memory_lock(bytes: usize, limit: u64) -> Self {
        Self::MemoryLock { bytes, limit }
    }
}

/// A refused registration, which gives the buffer back.
#[derive(Debug, thiserror::Error)]
#[error("cannot register a buffer: {cause}")]
pub struct RegisterError {
    /// Why it was refused.
    pub cause: TransportError,
    /// The buffer, untouched.
    pub buffer: Buffer,
}
