//! The connection manager's messages, each a management datagram (MAD) of 256 bytes.
//!
//! Fields are in the order in which they are sent, and each side names itself first.

use dpu_abi::mailbox::MANAGEMENT_QP;
use dpu_abi::raap::RemoteBuffer;
use dpu_abi::wire::{Deth, Opcode};
use hdl_gen::{Bundle, U};

use super::packet::{Packet, Path, bytes_of, split};
use crate::AnyAgent;

const MAD_BYTES: usize = 256;
const MANAGEMENT_QKEY: u32 = 0x8001_0000;
/// Base version 1; the connection manager's class, 7, in its version 2; and the method Send, 3.
const SEND_OF_CM: u32 = 0x0107_0203;
/// The service ID of a port of `RDMA_PS_TCP`, but for the port.
const CONNECTED_SERVICES: u64 = 0x0106;
/// Where a REQ's private data starts, beyond two paths and the addresses that librdmacm puts first.
const REQUEST_DATA_OFFSET: usize = 140 + 36;
/// How many buffers the private data of a REP can describe.
pub const MAX_REPLY_BUFFERS: usize =
    (MAD_BYTES - MadHeader::BYTES - Reply::BYTES) / RemoteBuffer::BYTES;

/// A MAD's attribute.
#[derive(Bundle, Clone, Copy, PartialEq)]
#[bundle(width = 16)]
pub enum Kind {
    /// REQ.
    Request = 0x10,
    /// MRA: the answer will take a while.
    Receipt = 0x11,
    /// REJ.
    Rejection = 0x12,
    /// REP.
    Reply = 0x13,
    /// RTU.
    Ready = 0x14,
    /// DREQ.
    Disconnect = 0x15,
    /// DREP.
    Disconnected = 0x16,
    /// SIDR_REQ, which asks for a UD queue pair.
    Lookup = 0x17,
    /// SIDR_REP.
    LookedUp = 0x18,
}

#[derive(Bundle, Clone, Copy)]
struct MadHeader {
    format: u32,
    status: u32,
    transaction: u64,
    kind: Kind,
    modifier: U<48>,
}

/// A message that has arrived.
pub struct Mad<'a> {
    pub kind: Kind,
    pub transaction: u64,
    data: &'a [u8],
}

impl<'a> Mad<'a> {
    /// `None` for any MAD that is not the connection manager's.
    pub fn parse(packet: &Packet<'a>) -> Option<Self> {
        let (deth, mad) = split::<Deth>(packet.body)?;
        let (MadHeader { format, transaction, kind, .. }, data) = split(mad)?;
        let is_ours = (deth.qkey, mad.len(), format) == (MANAGEMENT_QKEY, MAD_BYTES, SEND_OF_CM);
        is_ours.then_some(Self { kind, transaction, data })
    }

    /// Its first fields, which must be plain numbers.
    pub fn read<M: Bundle>(&self) -> M {
        split(self.data).expect("every message fits a MAD, and any bits are a number").0
    }

    /// The buffer that the private data of a REQ describes.
    pub fn offered_buffer(&self) -> RemoteBuffer {
        split(&self.data[REQUEST_DATA_OFFSET..]).expect("it fits the private data").0
    }
}

/// Sends a message that starts with `data`, and goes on with zeros.
pub fn send(agent: &mut AnyAgent, path: &Path, kind: Kind, transaction: u64, data: &[u8]) {
    let deth = Deth { qkey: MANAGEMENT_QKEY, reserved: 0, source_qp: U::new(MANAGEMENT_QP.into()) };
    let header = MadHeader { format: SEND_OF_CM, status: 0, transaction, kind, modifier: U::ZERO };
    let mut body = [&bytes_of(&deth), &bytes_of(&header), data].concat();
    body.resize(Deth::BYTES + MAD_BYTES, 0);
    path.send(agent, Opcode::UdSendOnly, MANAGEMENT_QP, U::ZERO, &body);
}

/// The two sides' names for a connection, with which most messages start.
#[derive(Bundle, Clone, Copy, Default)]
pub struct Ids {
    pub sender: u32,
    /// Zero, until the sender has learnt it.
    pub receiver: u32,
}

/// A REQ, up to its paths. Those name what the packet's own headers name too.
#[derive(Bundle, Clone, Copy)]
pub struct Request {
    pub id: u32,
    pub vendor: u32,
    pub service: u64,
    pub guid: u64,
    pub qkey: u64,
    pub qp: U<24>,
    /// The READs and atomics that it can serve at a time, and below that it wants to make.
    pub responder_resources: u8,
    pub own_context: U<24>,
    pub initiator_depth: u8,
    pub other_context: U<24>,
    pub our_response_timeout: U<5>,
    /// [`Request::RELIABLE_CONNECTION`].
    pub transport: U<2>,
    pub has_flow_control: bool,
    /// The first that it expects.
    pub psn: U<24>,
    pub own_response_timeout: U<5>,
    pub retries: U<3>,
    pub partition: u16,
    pub mtu: U<4>,
    pub has_reliable_datagrams: bool,
    /// How many of its RNR NAKs in a row it asks us to survive.
    pub rnr_retries: U<3>,
    pub more: u8,
}

impl Request {
    pub const RELIABLE_CONNECTION: U<2> = U::ZERO;

    pub fn port(&self) -> Option<u16> {
        (self.service >> 16 == CONNECTED_SERVICES).then_some(self.service as u16)
    }
}

/// A REP. The zeros in place of a vendor's ID decline enhanced connection establishment.
#[derive(Bundle, Clone, Copy, Default)]
pub struct Reply {
    pub ids: Ids,
    pub qkey: u32,
    pub qp: U<24>,
    pub context: U<40>,
    /// The first that we expect.
    pub psn: U<24>,
    pub vendor: u8,
    pub responder_resources: u8,
    pub initiator_depth: u8,
    /// How long an ACK can take: 4.096 µs times two to this power.
    pub ack_delay: U<5>,
    pub failover: U<2>,
    pub has_flow_control: bool,
    pub rnr_retries: U<3>,
    pub more: U<5>,
    pub guid: u64,
}

/// Why a REQ is rejected. librdmacm gives it as the event's status.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[bundle(width = 16)]
pub enum Cause {
    NoResources = 3,
    NoListener = 8,
    WrongTransport = 9,
    Stale = 10,
    WrongMtu = 26,
}

/// A REJ of a REQ.
#[derive(Bundle, Clone, Copy)]
pub struct Rejection {
    pub ids: Ids,
    pub rejected: u8,
    pub detail_bytes: U<7>,
    pub reserved: bool,
    pub cause: Cause,
    /// The detail of [`Cause::WrongMtu`]: the largest that would do.
    pub mtu: U<4>,
    pub more: U<4>,
}

/// A DREQ.
#[derive(Bundle, Clone, Copy)]
pub struct Disconnect {
    pub ids: Ids,
    /// The receiver's.
    pub qp: U<24>,
}

/// A SIDR_REQ.
#[derive(Bundle, Clone, Copy)]
pub struct Lookup {
    pub id: u32,
    pub partition: u32,
    pub service: u64,
}

/// A SIDR_REP.
#[derive(Bundle, Clone, Copy)]
pub struct LookedUp {
    pub id: u32,
    pub status: u8,
    pub queue_pair: U<56>,
    pub service: u64,
}

impl LookedUp {
    pub const NO_SUCH_SERVICE: u8 = 1;
}

impl Cause {
    /// Its label in the metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoResources => "no_resources",
            Self::NoListener => "no_listener",
            Self::WrongTransport => "wrong_transport",
            Self::Stale => "stale",
            Self::WrongMtu => "wrong_mtu",
        }
    }
}
