//! The node's registers. Offsets never depend on the configuration, and those from 0x3f000 to
//! 0x7ffff belong to the [plugin](crate::opennic).
//!
//! The agent sets a connection up with `RESET_SLOT`, `CONNECTION`, `QUEUE_PAIR` and last
//! `WHITELIST`. It takes one down by removing it from the whitelist and closing its QP, and may
//! reuse it once no slot is busy and `CONNECTION` says that it holds nothing.
//!
//! It binds a QP to an accelerator in this order:
//!
//! 1. [`sram_window`], once, if the accelerator's [`sram_wanted`] is not zero.
//! 2. `CONNECTION`, for the QP's index.
//! 3. `QUEUE_PAIR` opens the QP, with `has_receives`. Receives that come before this fail.
//! 4. `BIND`, with a slot that is no client's credit. A bound connection has one such slot, and no
//!    whitelist entry.
//!
//! It unbinds by closing the QP. That fails the accelerator's receives and work, upon which it ends
//! its handle. Once `RESET_SLOT` no longer says that the slot is busy, and `CONNECTION` says that it
//! holds nothing, both may be reused. The QP must stay closed until then.

use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, Ro, Rw};

use crate::raap::RemoteBuffer;
use crate::sizes::{Mtu, Sizes};

/// `DPUD` in ASCII.
pub const MAGIC: u32 = 0x4450_5544;
/// The version of this register map.
pub const MAP_VERSION: u32 = 2;
/// The size of the whole map. Higher bits of an address are ignored.
pub const MAP_BYTES: u32 = 1 << 20;
/// The size of the window of registers that each accelerator has.
pub const ACCELERATOR_WINDOW_BYTES: u32 = 0x4000;

/// The name of accelerator `index`, padded with zeros.
pub const fn accelerator_name(index: u32) -> Ro<[u8; 32]> {
    Ro::at(0x8000 + 32 * index)
}

/// Whose data accelerator `index` may hold, if it is one of [`SINGLE_TENANT`]; zero for nobody's.
/// It takes a write only while it is zero. Like the core's RAM, it outlasts every reset, and is
/// cleared by programming the FPGA.
pub const fn tenant_mark(index: u32) -> Rw<u32> {
    Rw::at(0x8400 + 4 * index, 0)
}

/// Where the registers of accelerator `index` start.
pub const fn accelerator_window(index: u32) -> u32 {
    0x8_0000 + ACCELERATOR_WINDOW_BYTES * index
}

/// The part of the shared SRAM that accelerator `index` reaches. Set it while it is not in use.
pub const fn sram_window(index: u32) -> Rw<SramWindow> {
    Rw::at(0x3200 + 8 * index, SramWindow { base: 0, length: 0 })
}

/// How many bytes of window accelerator `index` wants. If none, it has no [`sram_window`].
pub const fn sram_wanted(index: u32) -> Ro<u32> {
    Ro::at(0x3300 + 4 * index)
}

/// How many pages of the inbox of accelerator `index` are neither full nor set aside for a READ.
pub const fn free_inbox_pages(index: u32) -> Ro<u32> {
    Ro::at(0x3380 + 4 * index)
}

/// How many pages the inbox of accelerator `index` has.
pub const fn inbox_pages(index: u32) -> Ro<u32> {
    Ro::at(0x3400 + 4 * index)
}

hdl_gen::registers! {
    /// 0x44505544 on a DPU-Direct node.
    pub const ID: Ro<u32> = Ro::at(0x0000);
    /// The version of the register map.
    pub const VERSION: Ro<u32> = Ro::at(0x0004);
    /// A hash of the configuration that the node was built from.
    pub const CONFIG_HASH: Ro<u64> = Ro::at(0x0008);
    /// Whether the tables have been cleared since reset. Give no command before that.
    pub const READY: Ro<bool> = Ro::at(0x0010);
    /// How many accelerators there are.
    pub const ACCELERATORS: Ro<u32> = Ro::at(0x0014);
    /// A bit for each accelerator that may serve only one tenant.
    pub const SINGLE_TENANT: Ro<u32> = Ro::at(0x0018);
    /// A bit for each accelerator of a user's that has a host half, which the agent must have.
    pub const HOST_HALVES: Ro<u32> = Ro::at(0x001c);
    /// Which entry of which agent's ledger describes the node. It has no effect, and is zero after reset.
    pub const LEDGER: Rw<Bookmark> = Rw::at(0x0020, Bookmark::NONE);
    /// The sizes that the node was built with.
    pub const SIZES: Ro<Sizes> = Ro::at(0x0040);
    /// The time base, in ticks of 256 cycles.
    pub const TIME: Ro<u32> = Ro::at(0x0100);
    /// Moves the time base on by some ticks, so that a simulator can skip idle time.
    pub const ADVANCE_TIME: Command<u32, ()> = Command::at(0x0110);

    /// The node's addresses. Until it is enabled, no frame is the node's.
    pub const NETWORK: Rw<Network> = Rw::at(0x1000, Network::DISABLED);
    /// How the node's frames are marked, and its VLAN if it has one.
    pub const TRAFFIC_CLASS: Rw<TrafficClass> = Rw::at(0x1010, TrafficClass::DEFAULT);
    /// The UD queue pair that requests are sent to.
    pub const DATAGRAM_QP: Rw<DatagramQp> = Rw::at(0x1020, DatagramQp::DEFAULT);
    /// The earliest deadline of any QP, as of the latest pass over them, which takes a cycle a QP.
    pub const NEXT_DEADLINE: Ro<Deadline> = Ro::at(0x1030);
    /// Opens, closes or looks at a queue pair.
    pub const QUEUE_PAIR: Command<QpCommand, QpStatus> = Command::at(0x1100);
    /// Sets one region of the shared SRAM. One with no rights is not in use.
    pub const REGION: Command<RegionCommand, ()> = Command::at(0x1200);
    /// Gives a connection its stripes, or takes them away. Answers 1 if the former ones are still in use.
    pub const SET_STRIPES: Command<StripesCommand, bool> = Command::at(0x1300);

    /// How many slots hold a request.
    pub const BUSY_SLOTS: Ro<u32> = Ro::at(0x2000);
    /// Writes a connection's whitelist entry. One with no credits admits nothing.
    pub const WHITELIST: Command<WhitelistCommand, ()> = Command::at(0x2100);
    /// Makes a slot expect sequence number 0. Answers 1, and does nothing, if the slot is busy.
    pub const RESET_SLOT: Command<u16, bool> = Command::at(0x2200);
    /// Gives an accelerator a standing handle for a QP. Answers 1, and does nothing, if the slot is
    /// busy, or the node has no such slot, connection or accelerator.
    pub const BIND: Command<BindCommand, bool> = Command::at(0x2300);

    /// How many pages of the replay store no connection holds.
    pub const FREE_PAGES: Ro<u32> = Ro::at(0x3000);
    /// Sets how many READs a connection may have outstanding. Answers 1, and does nothing, if the
    /// connection still holds pages.
    pub const CONNECTION: Command<ConnectionCommand, bool> = Command::at(0x3100);
}

/// Both numbers are random, and neither is zero.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bookmark {
    /// It is one word, so that an agent cannot be killed while it is half changed.
    pub entry: u32,
    pub ledger: u64,
}

impl Bookmark {
    pub const NONE: Self = Self { entry: 0, ledger: 0 };
}

/// Addresses are numbers: 192.0.2.1 is 0xc0000201.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    pub ip: u32,
    pub mac: U<48>,
    /// Whether the addresses are the host's too. The host then answers ARP and pings itself.
    pub shares_address: bool,
    pub reserved: U<14>,
    pub enable: bool,
}

impl Network {
    pub const DISABLED: Self =
        Self { ip: 0, mac: U::ZERO, shares_address: false, reserved: U::ZERO, enable: false };
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrafficClass {
    pub vlan: U<12>,
    pub priority: U<3>,
    /// Whether the node's frames, in and out, have a VLAN tag.
    pub tagged: bool,
    pub dscp: U<6>,
    pub cnp_dscp: U<6>,
    /// Whether RoCE packets tell switches to mark them rather than drop them.
    pub ecn_capable: bool,
}

impl TrafficClass {
    pub const DEFAULT: Self = Self {
        vlan: U::ZERO,
        priority: U::ZERO,
        tagged: false,
        dscp: U::ZERO,
        cnp_dscp: U::new(48),
        ecn_capable: true,
    };
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegionCommand {
    /// Below `Sizes::regions`.
    pub index: u32,
    pub rkey: u32,
    pub region: Region,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct StripesCommand {
    pub connection: u16,
    /// The index of the first of eight open QPs to the connection's client, a multiple of eight.
    pub first: u16,
    pub enable: bool,
}

/// A window of the shared SRAM, which must lie inside it.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The address that peers use. For atomics it must equal `sram_offset` modulo 8.
    pub address: u64,
    pub length: u32,
    pub sram_offset: u32,
    /// Only QPs of this protection domain reach it.
    pub domain: u16,
    pub read: bool,
    pub write: bool,
    pub atomic: bool,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct DatagramQp {
    pub qkey: u32,
    pub number: U<24>,
}

impl DatagramQp {
    pub const DEFAULT: Self = Self { qkey: 0x1111_1111, number: U::new(0x11) };
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    /// A value of the time base.
    pub time: u32,
    /// Whether any timer is running.
    pub armed: bool,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 8)]
pub enum QpAction {
    Query,
    /// Makes it ready, with the command's settings. Refused while it holds work.
    Open,
    /// Puts it in the error state, which fails all its work, now and later.
    Close,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct QpCommand {
    pub action: QpAction,
    pub path: QpPath,
    pub send_psn: U<24>,
    pub policy: QpPolicy,
    pub responder: ResponderPolicy,
    pub recv_psn: U<24>,
}

/// How a QP treats its peer's requests.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResponderPolicy {
    pub domain: u16,
    /// The timer code of its RNR NAKs.
    pub rnr_timer: U<5>,
    /// Whether SENDs and immediates need posted receives. If not, they are accepted and discarded.
    pub has_receives: bool,
}

/// Where a QP's packets go, and where its responses must come from.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct QpPath {
    /// Its number on the wire. The low bits are its index, and the rest must match too: change them
    /// when a QP is reused, and late frames for its former self are dropped.
    pub number: U<24>,
    pub peer_ip: u32,
    pub peer_mac: U<48>,
    pub peer_qp: U<24>,
    /// Makes it a UD QP, which sends to that peer and receives from anyone who has its Q_Key.
    pub is_datagram: bool,
    pub qkey: u32,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct QpPolicy {
    /// The ticks without progress after which it resends. Each further time-out in a row is longer.
    pub timeout: U<24>,
    pub mtu: Mtu,
    /// How many time-outs in a row it survives.
    pub retry_limit: U<5>,
    /// How many RNR NAKs in a row it survives; 7 is without limit.
    pub rnr_retry_limit: U<3>,
}

/// Why a QP is not ready.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 4)]
pub enum QpState {
    Closed,
    Ready,
    RetriesExceeded,
    RnrRetriesExceeded,
    /// The peer sent NAK 0x61.
    InvalidRequest,
    /// The peer sent NAK 0x62: a wrong rkey, bounds or rights.
    AccessDenied,
    /// The peer sent another fatal NAK.
    PeerError,
    /// The node answered a request of the peer's with NAK 0x61 or 0x62.
    RefusedPeer,
    /// The peer was silent, and others needed the room that it held.
    Displaced,
}

/// A QP as it was before the command.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct QpStatus {
    /// The oldest PSN that is not complete.
    pub oldest_psn: U<24>,
    pub state: QpState,
    pub holds_work: bool,
}

#[derive(Bundle, Clone, Copy, PartialEq, Eq)]
pub struct WhitelistCommand {
    pub connection: u32,
    pub entry: WhitelistEntry,
}

/// Who may make requests on a connection, and what the node needs to answer them.
#[derive(Bundle, Clone, Copy, PartialEq, Eq)]
pub struct WhitelistEntry {
    pub token: u64,
    pub source_ip: u32,
    /// One bit for each accelerator that it may call.
    pub accelerators: u32,
    /// Its credits are the slots from this one on.
    pub first_slot: u16,
    pub credits: u16,
    /// The client's array of receipts.
    pub receipts_address: u64,
    pub receipts_rkey: u32,
    pub source_qp: U<24>,
    pub mtu: Mtu,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct BindCommand {
    pub slot: u16,
    /// The QP's index.
    pub connection: u16,
    /// What the handle may READ and WRITE. Of no length if there is nothing.
    pub peer_buffer: RemoteBuffer,
    pub accelerator: u8,
    pub mtu: Mtu,
    pub is_datagram: bool,
}

/// Bytes of the shared SRAM. A window that does not lie inside it counts as empty.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct SramWindow {
    pub base: u32,
    pub length: u32,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnectionCommand {
    pub connection: u16,
    /// The peer's `max_dest_rd_atomic`.
    pub max_reads: u8,
}
