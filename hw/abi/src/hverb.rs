//! HVerb: how an accelerator uses RDMA.
//!
//! A verb names a request's [`Handle`] and an offset, so it reaches only that request's buffers.
//! Nothing waits for a client inside the NoC. An accelerator first [`Claim`]s what its next piece of
//! work needs, and is answered at once; what it was granted can then never be held up.

use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use crate::raap::Status;
use crate::sizes::Mtu;

/// The longest READ that one [`Claim`] can make.
pub const MAX_READ_BYTES: usize = 32 * 1024;

/// Stands for one request until its final [`Write`]. Accelerators pass it back unchanged.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle {
    /// Below `Sizes::slots`, and unique among live requests: an index for per-request state.
    pub slot: u16,
    pub mtu: Mtu,
}

/// A request that passed the gate. Its packet is the request's body.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub handle: Handle,
    pub connection: u16,
    pub input_length: u32,
    pub output_capacity: u32,
}

/// `hw_post_send` of a READ, and the room for the WRITEs that will come of it: all or nothing.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub handle: Handle,
    /// Whether to READ at all. A READ of no bytes is still a READ.
    pub read: bool,
    pub read_offset: u32,
    pub read_length: u16,
    /// Pages of the replay store to set aside. Each packet of a [`Write`] uses its length, rounded
    /// up to pages. What is left returns at the final one.
    pub write_pages: u16,
    /// Also sets aside the page that the final [`Write`] needs.
    pub finish: bool,
}

/// The answer to a [`Claim`]. Answers come in the order of their claims.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Granted,
    /// The connection has its share for now, and nothing was done. Try again, others' work first.
    Busy,
    /// Granted, but the request has already failed and its output is dropped: go on to finish it.
    Doomed,
    /// The handle is not this accelerator's, or the READ is out of bounds. Nothing was done.
    Refused,
}

/// `hw_cqe_notify` for part of a READ. Its packet holds at most one MTU of the client's input.
///
/// The segments of one connection come in the order of their claims, each byte once.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub handle: Handle,
    /// Where in the input its first byte is.
    pub offset: u32,
    pub length: u16,
    /// Whether it completes its READ.
    pub ends_read: bool,
    /// The connection failed. `offset` and `length` are what the READ lacks; the packet is empty.
    pub failed: bool,
}

/// `hw_post_send` of a WRITE. Its packet, of any length, goes into the client's output buffer.
///
/// `handle` and `offset` count on the first beat, and the rest on the last.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write {
    pub handle: Handle,
    pub offset: u32,
    /// Anything but `Ok` fails the request. The first failure is what the client is told.
    pub status: Status,
    /// Makes it the WRITE with immediate that ends the request, whose result is then as long as
    /// `offset` and this packet together. Every READ of the request must have completed.
    pub finish: bool,
    /// More WRITEs follow soon on this connection, so the client need not acknowledge this one.
    pub more: bool,
    /// Asks for a [`Written`].
    pub notify: bool,
}

/// `hw_cqe_notify` for a [`Write`]: the client has it, or never will.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    pub handle: Handle,
    /// Where the WRITE ended.
    pub end_offset: u32,
    pub failed: bool,
}

/// What an accelerator receives from the NoC.
#[derive(Interface)]
pub struct HverbIn {
    pub requests: Packets<RequestSig>,
    pub verdicts: Stream<Enum<Verdict>>,
    pub segments: Packets<SegmentSig>,
    pub written: Stream<WrittenSig>,
}

/// What an accelerator posts to the NoC.
#[derive(Interface)]
pub struct HverbOut {
    pub claims: Stream<ClaimSig>,
    pub writes: Packets<WriteSig>,
}

/// What the stream adapter tells a core that can switch context, beside each piece of input.
///
/// Pieces of different requests interleave. The core answers each beat with one beat, in order and
/// of the same size, whose head is a [`Status`].
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece<A> {
    pub connection: u16,
    /// Where in the request's input the piece starts. A multiple of 256, if it has any bytes.
    pub offset: u32,
    /// The start of the request's body. The adapter fails a request whose body is another size.
    pub arguments: A,
}
