//! Headers on the wire, each field in the order in which it is sent.
//!
//! They are packed with `pack_big_endian` and unpacked with `unpack_big_endian`.

use hdl_gen::prelude::*;

/// The shortest frame that Ethernet allows, without its FCS.
pub const MIN_FRAME_BYTES: usize = 60;
/// The longest frame that the engine takes: a WRITE with immediate of 4,096 bytes.
pub const MAX_FRAME_BYTES: usize = RoceHeaders::BYTES + Reth::BYTES + 4 + 4096 + ICRC_BYTES;
pub const ICRC_BYTES: usize = 4;
/// What an IP packet has beside a WRITE's payload, at most.
pub const IP_OVERHEAD_BYTES: usize = MAX_FRAME_BYTES - Ethernet::BYTES - 4096;
/// By how much a link's MTU should exceed RoCE's. That is more than a packet needs: on an interface
/// with less, most drivers of Linux fall back to the next smaller RoCE MTU.
pub const MTU_MARGIN_BYTES: usize = 96;

pub const BROADCAST_MAC: u64 = 0xffff_ffff_ffff;
pub const ETHERTYPE_IPV4: u16 = 0x0800;
pub const ETHERTYPE_ARP: u16 = 0x0806;
pub const ETHERTYPE_VLAN: u16 = 0x8100;
/// The tag of a provider's VLAN, IEEE 802.1ad.
pub const ETHERTYPE_SERVICE_VLAN: u16 = 0x88a8;
pub const PROTOCOL_ICMP: u8 = 1;
pub const PROTOCOL_UDP: u8 = 17;
pub const ROCE_PORT: u16 = 4791;
/// The default partition, as a full member. A limited member clears the top bit.
pub const DEFAULT_PARTITION: u16 = 0xffff;

#[derive(Bundle, Clone, Copy)]
pub struct Ethernet {
    pub destination: U<48>,
    pub source: U<48>,
    pub ethertype: u16,
}

/// ARP for IPv4 over Ethernet.
#[derive(Bundle, Clone, Copy)]
pub struct Arp {
    /// The kinds and lengths of the addresses: [`Arp::FORMAT`].
    pub format: U<48>,
    pub operation: u16,
    pub sender_mac: U<48>,
    pub sender_ip: u32,
    pub target_mac: U<48>,
    pub target_ip: u32,
}

impl Arp {
    pub const FORMAT: u64 = 0x0001_0800_0604;
    /// The same with the hardware type of IEEE 802, which Linux accepts too.
    pub const IEEE_802_FORMAT: u64 = 0x0006_0800_0604;
    pub const REQUEST: u16 = 1;
    pub const REPLY: u16 = 2;
}

/// IPv4 without options.
#[derive(Bundle, Clone, Copy)]
pub struct Ipv4 {
    /// The version and the header's length: [`Ipv4::FORMAT`].
    pub format: u8,
    pub dscp: U<6>,
    pub ecn: U<2>,
    pub length: u16,
    pub identification: u16,
    pub reserved: bool,
    pub dont_fragment: bool,
    pub more_fragments: bool,
    pub fragment_offset: U<13>,
    pub time_to_live: u8,
    pub protocol: u8,
    pub checksum: u16,
    pub source: u32,
    pub destination: u32,
}

impl Ipv4 {
    pub const FORMAT: u8 = 0x45;
    pub const ECN_CAPABLE: u8 = 0b10;
    pub const ECN_MARKED: u8 = 0b11;
    /// What the node's own packets start with.
    pub const TIME_TO_LIVE: u8 = 64;
}

/// Whether no packet may come from `address`: it is 0.0.0.0, or of loopback, multicast or broadcast.
pub fn is_martian(address: UInt) -> Bool {
    any([address.eq(0), address.bits(24..).eq(127), address.bits(28..).eq(0xe), address.all()])
}

#[derive(Bundle, Clone, Copy)]
pub struct Icmp {
    pub kind: u8,
    pub code: u8,
    pub checksum: u16,
}

impl Icmp {
    pub const ECHO_REPLY: u8 = 0;
    pub const ECHO_REQUEST: u8 = 8;
}

#[derive(Bundle, Clone, Copy)]
pub struct Udp {
    pub source_port: u16,
    pub destination_port: u16,
    pub length: u16,
    pub checksum: u16,
}

/// The opcodes that the engine knows.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 8)]
pub enum Opcode {
    SendFirst = 0x00,
    SendMiddle = 0x01,
    SendLast = 0x02,
    SendLastWithImmediate = 0x03,
    SendOnly = 0x04,
    SendOnlyWithImmediate = 0x05,
    WriteFirst = 0x06,
    WriteMiddle = 0x07,
    WriteLast = 0x08,
    WriteLastWithImmediate = 0x09,
    WriteOnly = 0x0a,
    WriteOnlyWithImmediate = 0x0b,
    ReadRequest = 0x0c,
    ReadResponseFirst = 0x0d,
    ReadResponseMiddle = 0x0e,
    ReadResponseLast = 0x0f,
    ReadResponseOnly = 0x10,
    Acknowledge = 0x11,
    AtomicAcknowledge = 0x12,
    CompareSwap = 0x13,
    FetchAdd = 0x14,
    UdSendOnly = 0x64,
    UdSendOnlyWithImmediate = 0x65,
    CongestionNotification = 0x81,
}

impl Opcode {
    /// The bytes between the BTH and the payload. A CNP's reserved bytes count as such.
    pub const fn extension_bytes(self) -> usize {
        use Opcode::*;
        match self {
            SendFirst | SendMiddle | SendLast | SendOnly => 0,
            WriteMiddle | WriteLast | ReadResponseMiddle => 0,
            SendLastWithImmediate | SendOnlyWithImmediate | WriteLastWithImmediate => u32::BYTES,
            WriteFirst | WriteOnly | ReadRequest => Reth::BYTES,
            WriteOnlyWithImmediate => Reth::BYTES + u32::BYTES,
            ReadResponseFirst | ReadResponseLast | ReadResponseOnly | Acknowledge => Aeth::BYTES,
            AtomicAcknowledge => Aeth::BYTES + u64::BYTES,
            CompareSwap | FetchAdd => AtomicEth::BYTES,
            UdSendOnly => Deth::BYTES,
            UdSendOnlyWithImmediate => Deth::BYTES + u32::BYTES,
            CongestionNotification => 16,
        }
    }

    /// Whether `opcode` is one of those for which `test` holds.
    pub fn is(opcode: Enum<Self>, test: impl Fn(Self) -> bool) -> Bool {
        any(Self::ALL.iter().filter(|&&known| test(known)).map(|&known| opcode.eq(known)))
    }

    /// Whether `opcode` is one of RC's that the engine lacks: a SEND with invalidate, a flush, an atomic
    /// WRITE or a reserved one.
    pub fn is_unknown_request(opcode: Enum<Self>) -> Bool {
        opcode.pack().bits(5..).eq(0) & opcode.pack().bits(..5).gt(Self::FetchAdd as usize)
    }

    /// A table by opcode of numbers `width` bits wide. An unknown opcode gives zero.
    pub fn look_up(opcode: Enum<Self>, width: usize, value: impl Fn(Self) -> usize) -> UInt {
        concat((0..width).map(|bit| Self::is(opcode, |known| value(known) >> bit & 1 == 1).pack()))
    }
}

/// The bytes before the payload, in packets that can have one.
pub const HEADER_SIZES: [usize; 6] = [54, 58, 62, 66, 70, 74];

/// Which of [`HEADER_SIZES`] a packet has, whose `extension` has so many bytes.
pub fn header_size_index(opcode: Enum<Opcode>, extension: impl Fn(Opcode) -> usize) -> UInt {
    Opcode::look_up(opcode, 3, |known| extension(known) / 4)
}

/// The base transport header.
#[derive(Bundle, Clone, Copy)]
pub struct Bth {
    pub opcode: Opcode,
    pub solicited: bool,
    pub migrated: bool,
    /// The bytes that round the payload up to a multiple of four.
    pub pad: U<2>,
    pub version: U<4>,
    pub partition: u16,
    /// FECN, BECN and reserved bits, which the ICRC does not cover.
    pub congestion: u8,
    pub destination_qp: U<24>,
    pub ack_request: bool,
    pub reserved: U<7>,
    pub psn: U<24>,
}

impl Bth {
    /// The bit of `congestion` that a CNP sets.
    pub const BECN: u8 = 0x40;
}

/// The RDMA extended transport header.
#[derive(Bundle, Clone, Copy)]
pub struct Reth {
    pub address: u64,
    pub rkey: u32,
    pub length: u32,
}

/// The atomic extended transport header.
#[derive(Bundle, Clone, Copy)]
pub struct AtomicEth {
    pub address: u64,
    pub rkey: u32,
    /// What is swapped in, or added.
    pub operand: u64,
    pub compare: u64,
}

/// The datagram extended transport header.
#[derive(Bundle, Clone, Copy)]
pub struct Deth {
    pub qkey: u32,
    pub reserved: u8,
    pub source_qp: U<24>,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckKind {
    Ack,
    ReceiverNotReady,
    Reserved,
    Nak,
}

/// The ACK extended transport header.
#[derive(Bundle, Clone, Copy)]
pub struct Aeth {
    pub reserved: bool,
    pub kind: AckKind,
    /// Credits, an RNR timer code or a NAK code.
    pub code: U<5>,
    pub message_number: U<24>,
}

impl Aeth {
    /// The credit code that says that receives are not counted.
    pub const NO_CREDITS: u8 = 0x1f;
    pub const NAK_SEQUENCE: u8 = 0;
    pub const NAK_INVALID_REQUEST: u8 = 1;
    pub const NAK_ACCESS: u8 = 2;
}

/// The headers that start every RoCEv2 frame.
#[derive(Bundle, Clone, Copy)]
pub struct RoceHeaders {
    pub ethernet: Ethernet,
    pub ip: Ipv4,
    pub udp: Udp,
    pub bth: Bth,
}

#[derive(Bundle, Clone, Copy)]
pub struct ArpHeaders {
    pub ethernet: Ethernet,
    pub arp: Arp,
}

#[derive(Bundle, Clone, Copy)]
pub struct IcmpHeaders {
    pub ethernet: Ethernet,
    pub ip: Ipv4,
    pub icmp: Icmp,
}

/// The header `H` that starts at byte `offset` of `data`.
#[track_caller]
pub fn header_at<H: Bundle>(data: UInt, offset: usize) -> H::Sig {
    H::unpack_big_endian(data.bytes(offset..offset + H::BYTES))
}
