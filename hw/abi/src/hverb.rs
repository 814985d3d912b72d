//! HVerb: how an accelerator uses RDMA.
//!
//! A verb names a request's [`Handle`] and an offset, so it reaches only that request's buffers.
//! Nothing waits for a client inside the NoC. An accelerator first [`Claim`]s what its next piece of
//! work needs, and is answered at once; what it was granted can then never be held up.
//!
//! A short result needs no claim, and its accelerator no line for each connection: a *reply* claims
//! its own room on the way, and the NoC keeps the requests of a connection that has none.
//!
//! A *standing* handle is a QP that the agent has bound to the accelerator. It can also SEND, choose
//! its immediates and offer [`Buffer`]s. Failed completions tell that its QP has failed or been
//! closed, and it lasts until the accelerator ends it.
//!
//! Messages may gain fields, for which zero keeps today's meaning: build them as
//! `WriteSig { handle, ..Write::zeros() }`.

mod port;

use hdl_gen::prelude::*;

use crate::raap::Status;
use crate::regions::Operands;
use crate::sizes::Mtu;

pub use crate::regions;
pub use port::{HverbIn, HverbOut};

/// The longest READ that one [`Claim`] can make.
pub const MAX_READ_BYTES: usize = 32 * 1024;

/// Stands for one request until its final [`Write`]. Accelerators pass it back unchanged.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle {
    /// Below `Sizes::slots`, and unique among live requests: an index for per-request state.
    pub slot: u16,
    pub mtu: Mtu,
}

/// Where a [`Request`] came from.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    /// A client's RAAP call.
    Call,
    /// A standing handle for an RC QP. Input and output are both the peer's buffer, if it has one.
    BoundRc,
    /// A standing handle for a UD QP, which can only receive, and SEND up to one MTU at a time.
    BoundUd,
}

/// A request that passed the gate. Its packet is a call's body, and empty for a standing handle.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub handle: Handle,
    pub connection: u16,
    pub input_length: u32,
    pub output_capacity: u32,
    pub kind: RequestKind,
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
    /// Also sets aside the page that a call's final [`Write`] needs. A standing handle needs none.
    pub finish: bool,
    /// If the verdict is `Busy`, the NoC takes the call back, and delivers it again once this claim
    /// would be granted. Until then its handle is not the accelerator's. Not for a standing handle.
    pub hands_back: bool,
    /// Any number. The READ's [`Segment`]s bring it back.
    pub label: u16,
}

/// Makes an atomic of a READ of 8 bytes, whose label has [`Atomic::LABEL_BIT`] set. Its [`Segment`] holds
/// what the word was before, as the wire has that: with the high byte first.
///
/// Atomics that are under way together must differ in their labels modulo [`Atomic::LABELS`].
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    /// It is a fetch-and-add, and not a compare-and-swap.
    pub adds: bool,
    pub operands: Operands,
}

impl Atomic {
    /// To an accelerator that makes no atomics, this is a bit like any other.
    pub const LABEL_BIT: usize = 15;
    pub const LABELS: usize = regions::MAX_LABELS;
}

/// The answer to a [`Claim`]. Answers come in the order of their claims.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Granted,
    /// The connection has its share for now, or cannot READ as it is in the middle of a SEND.
    /// Nothing was done. Try again, others' work first.
    Busy,
    /// Granted, but the request has already failed and its output is dropped: go on to finish it.
    Doomed,
    /// The handle is not this accelerator's, or cannot make that READ. Nothing was done.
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
    /// That of its [`Claim`].
    pub label: u16,
}

/// `hw_post_send` of a WRITE or a SEND, whose bytes are its packet, of any length.
///
/// `handle`, `offset`, `is_send`, `is_reply` and `reply_length` count on the first beat, and the
/// rest on the last.
///
/// On a standing handle, one that fails is dropped from that packet on, and the next is judged
/// afresh. Only a SEND that fails after its first packet dooms the handle, as nothing may follow it.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write {
    pub handle: Handle,
    /// Where in the output buffer it starts. A SEND's shows only in its [`Written`].
    pub offset: u32,
    /// Anything but `Ok` fails a call. The first failure is what the client is told. With
    /// `CoreError` in the final one, its `offset` is the error's code, and its packet is empty.
    pub status: Status,
    /// Makes it the WRITE with immediate that ends the request, whose result is then as long as
    /// `offset` and this packet together. Every READ of the request must have completed.
    ///
    /// A standing handle's final `Write` is empty. It sends nothing, and frees the room and the slot.
    pub finish: bool,
    /// More WRITEs follow soon on this connection, so the client need not acknowledge this one.
    pub more: bool,
    /// Asks for a [`Written`].
    pub notify: bool,
    /// Makes it a SEND. Only for a standing handle.
    pub is_send: bool,
    /// Makes its last packet carry `immediate`. Only for a standing handle, or for a call's final
    /// one that fails and is empty. Its `immediate` is then a [`Detail`](crate::raap::Detail).
    pub has_immediate: bool,
    pub immediate: u32,
    /// Makes it a *reply*: a call's whole result, with `finish` and at offset 0, which needs no
    /// [`Claim`]. The accelerator can forget the request, even if the connection has no room now:
    ///
    /// - An empty reply then waits in the NoC, with its status.
    /// - One with bytes is dropped, and its request is delivered again once there is room. So only
    ///   a request that is safe to repeat may have one.
    ///
    /// On a busy connection, about one reply in eight asks for an ACK.
    pub is_reply: bool,
    /// The bytes of a reply's packet, fewer than `Completion::SEE_RECEIPT`.
    pub reply_length: U<14>,
}

/// `hw_cqe_notify` for a [`Write`]: the client has it, or never will.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    pub handle: Handle,
    /// Where the WRITE ended.
    pub end_offset: u32,
    pub failed: bool,
    /// Why it failed: `ConnectionFailed`, `AcceleratorFault`, or its request's first failure, such
    /// as `Overflow`.
    pub status: Status,
}

/// `hw_post_recv`: room in the accelerator's SRAM window for a standing handle's next message.
///
/// A QP takes `RECEIVES_PER_QP` at a time, and fills them in order. Ending the handle does not take
/// them back: each is the QP's until its [`Message`].
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub handle: Handle,
    pub offset: u32,
    pub capacity: u32,
}

/// `hw_cqe_notify` for a [`Buffer`], one for each. Its bytes are in the window by now.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    pub handle: Handle,
    /// The buffer's offset.
    pub offset: u32,
    pub length: u32,
    pub immediate: u32,
    pub has_immediate: bool,
    /// A WRITE with immediate used the buffer up, and wrote elsewhere.
    pub is_write: bool,
    /// The QP has failed or been closed, or the buffer was refused. Only `handle` and `offset` count.
    pub failed: bool,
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
