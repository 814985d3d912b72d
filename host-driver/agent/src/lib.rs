//! The agent, which sets a node up for its clients. This crate is internal.
//!
//! An [`Agent`] reaches the node through its registers alone. The [`service`] lets tenants share it.

mod chains;
mod cores;
mod drivers;
mod error;
mod failures;
mod ledger;
mod listeners;
mod mailbox;
mod mapped;
mod policy;
mod pool;
mod queue_pairs;
mod regions;
pub mod remote_bus;
mod restart;
mod rmt;
mod scratch;
pub mod service;
mod setup;
mod socket;
mod sram;
mod stripes;
mod succession;
mod sweep;
mod tenancy;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use dpu_abi::counters::Counter;
use dpu_abi::raap::MAX_CREDITS;
use dpu_abi::registers::{
    self as map, ConnectionCommand, DatagramQp, Network, QpAction, QpCommand, QpPath, QpPolicy,
    QpStatus, ResponderPolicy, TrafficClass, WhitelistCommand, WhitelistEntry,
};
use dpu_abi::sizes::{MAX_ACCELERATORS, Mtu, STRIPES, Sizes};
use dpu_driver::{BusError, Caller, HostHalves, RegisterBus, Registers};
use dpu_protocol::handshake::{Application, Grant, RcPeer, Step, Token, UdPeer};
use hdl_gen::{U, Variants};
use rand_core::CryptoRng;

pub use cores::{CoreActivity, CoreRegister};
pub use dpu_rmt_program::Program;
pub use error::AgentError;
pub use failures::FAILURE_INTERVAL;
pub use listeners::Listener;
pub use mapped::MappedRegisters;
pub use policy::Policy;
pub use pool::Vacancy;
pub use queue_pairs::{Binding, QueuePair};
pub use regions::Region;
pub use scratch::PERFTEST_PORT;
pub use setup::{Entry, Setup, SetupError};
pub use socket::{Socket, SocketError};
pub use succession::Succession;
pub use tenancy::{Mark, PrivateCore};

use drivers::Driven;
use ledger::Ledger;
use pool::{Lease, Pool};
use queue_pairs::Opened;
use regions::Placed;
use rmt::Running;
use sram::Sram;
use succession::Standing;

type Result<T, E = AgentError> = std::result::Result<T, E>;

/// A closed queue pair drains within some thousands of cycles, and each look takes dozens.
const MAX_DRAIN_POLLS: u32 = 2000;
/// The protection domain of clients' connections, which no region may have.
const RAAP_DOMAIN: u16 = u16::MAX;
/// A client's queue pair reaches no region, and has no use for SENDs.
const RAAP_RESPONDER: ResponderPolicy =
    ResponderPolicy { domain: RAAP_DOMAIN, rnr_timer: U::ZERO, has_receives: false };

/// The control plane of one node. It keeps no token and no key.
pub struct Agent<B: ?Sized> {
    random: Box<dyn CryptoRng + Send>,
    gate: UdPeer,
    sizes: Sizes,
    accelerators: Vec<String>,
    pool: Pool,
    sram: Sram,
    books: Books,
    host_halves: HostHalves,
    drivers: Vec<Driven>,
    /// Why the latest grant lacks accelerators that its policy allows.
    declined: Vec<String>,
    running: Option<Running>,
    ledger: Option<Ledger>,
    bus: B,
}

/// An agent on any bus, as it is lent to the [`service`].
pub type AnyAgent<'a> = Agent<dyn RegisterBus + 'a>;

/// What the agent has put in the node, all of which a reset of the node ends.
#[derive(Default)]
struct Books {
    /// Whether they come from an earlier agent's ledger.
    is_adopted: bool,
    live: BTreeMap<u16, Lease>,
    /// Whose each live connection is, and the indices of the accelerators that it may call.
    callers: BTreeMap<u16, (Caller, Vec<u8>)>,
    /// By index. What is not here, a successor ends.
    standing: BTreeMap<u16, Standing>,
    /// By the connection that they are lent to.
    stripes: BTreeMap<u16, [Lease; STRIPES]>,
    /// Revoked connections of which the node may still hold work.
    draining: Vec<Lease>,
    /// The node's count of failed queue pairs, when they were last looked for.
    failures_seen: u64,
    class: Option<TrafficClass>,
    /// The queue pairs for plain verbs, by index.
    opened: BTreeMap<u16, Opened>,
    /// By port.
    listeners: BTreeMap<u16, Listener>,
    scratch: Option<Region>,
    /// Whether the SRAM may hold what the peers of an earlier agent put there.
    inherits_sram: bool,
    /// By rkey.
    regions: BTreeMap<u32, Placed>,
    /// Where each accelerator's part of the SRAM starts, if it has one.
    windows: BTreeMap<u8, u32>,
    /// The accelerator and the offset of each register that holds a value of a set-up.
    set_up_registers: BTreeSet<(String, u32)>,
    /// That of those values, once all are written.
    registers_digest: Option<[u8; 32]>,
    /// Whether they are an earlier agent's, and no set-up has been loaded since.
    inherits_registers: bool,
    /// The index and the steps of each chain.
    chains: Vec<(u8, Vec<Step>)>,
    /// The windows of the cores that are told of each connection's end.
    hearers: Vec<u32>,
}

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Takes over a node, removes what an earlier agent left in it, and gives it its addresses.
    /// Tokens and PSNs will come from `random`.
    pub fn start(
        bus: B,
        mac: [u8; 6],
        ip: Ipv4Addr,
        host_halves: HostHalves,
        random: impl CryptoRng + Send + 'static,
    ) -> Result<Self>
    where
        B: Sized,
    {
        let mut agent = Self::blank(bus, ip, host_halves, random)?;
        agent.start_afresh(mac, ip)?;
        Ok(agent)
    }

    /// One with empty books, which has only read the node.
    fn blank(
        mut bus: B,
        ip: Ipv4Addr,
        host_halves: HostHalves,
        random: impl CryptoRng + Send + 'static,
    ) -> Result<Self>
    where
        B: Sized,
    {
        let (sizes, accelerators) = identify(&mut bus)?;
        let DatagramQp { qkey, number } = DatagramQp::DEFAULT;
        let gate = UdPeer { ip, qpn: number.get() as u32, qkey };
        Ok(Self {
            bus,
            random: Box::new(random),
            gate,
            sizes,
            accelerators,
            pool: Pool::new(&sizes, gate.qpn),
            sram: Sram::new(sizes.sram_bytes),
            books: Books::default(),
            host_halves,
            drivers: Vec::new(),
            declined: Vec::new(),
            running: None,
            ledger: None,
        })
    }

    /// As [`start`](Self::start), with tokens and PSNs from the operating system.
    pub fn start_for_clients(
        bus: B,
        mac: [u8; 6],
        ip: Ipv4Addr,
        host_halves: HostHalves,
    ) -> Result<Self>
    where
        B: Sized,
    {
        Self::start(bus, mac, ip, host_halves, rand_core::UnwrapErr(rand_core::OsRng))
    }

    /// Sets how the node's frames are marked, and its VLAN.
    pub fn set_traffic_class(&mut self, class: TrafficClass) -> Result<()> {
        self.books.class = Some(class);
        Ok(self.bus.set(map::TRAFFIC_CLASS, class)?)
    }

    /// The class that it has last set, which clients are told.
    pub fn traffic_class(&self) -> TrafficClass {
        self.books.class.unwrap_or(TrafficClass::DEFAULT)
    }

    /// The sizes that the node was built with.
    pub fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    /// Makes tokens and PSNs come from the operating system, as they must once clients are real.
    pub fn use_system_random(&mut self) {
        self.random = Box::new(rand_core::UnwrapErr(rand_core::OsRng));
    }

    /// The node's address.
    pub fn ip(&self) -> Ipv4Addr {
        self.gate.ip
    }

    /// What is free to be granted.
    pub fn vacancy(&self) -> Vacancy {
        let free = self.pool.vacancy();
        let queue_pairs = free.queue_pairs + STRIPES * self.books.stripes.len();
        Vacancy { queue_pairs, draining: self.books.draining.len(), ..free }
    }

    /// The names of the node's accelerators, by index.
    pub fn accelerators(&self) -> &[String] {
        &self.accelerators
    }

    pub fn bus(&self) -> &B {
        &self.bus
    }

    /// The bus, on which [`Registers`] reaches any register.
    pub fn bus_mut(&mut self) -> &mut B {
        &mut self.bus
    }

    /// Gives a client a connection. A refusal leaves nothing behind. Its tenant gets a core that is
    /// not shared only if nobody else has had it.
    pub fn grant(&mut self, application: &Application, policy: &Policy) -> Result<Grant> {
        let Application { endpoint, credits, mtu, receipts_address, receipts_rkey, .. } =
            *application;
        if !(1..=MAX_CREDITS).contains(&credits) {
            return Err(AgentError::Credits(credits));
        }
        if endpoint.max_reads == 0 {
            return Err(AgentError::OutOfRange("a client's outstanding READs", "at least 1"));
        }
        let (source_qp, peer_qp) = (qp_number(endpoint.ud_qpn)?, qp_number(endpoint.rc_qpn)?);
        let mut accelerators = policy.allowed(&self.accelerators)?;
        let qp_policy = policy.for_queue_pair(mtu)?;

        self.reclaim()?;
        let user = Mark::of_tenant(&policy.tenant);
        let mut withheld = self.withhold_cores(user, &mut accelerators)?;
        withheld.extend(self.withheld_chains(&withheld));
        let arguments = self.layouts(&accelerators)?;
        self.free_any_queue_pair()?;
        let lease = self.pool.take(credits as u32)?;
        let tenant = (policy.tenant, policy.tenant_name.clone(), policy.limits.clone());
        let caller = Caller::new((lease.connection, lease.slots.clone(), mtu), tenant);
        self.books.live.insert(lease.connection, lease.clone());
        let recorded = self.record(lease.connection);
        if let Err(error) = recorded.and_then(|()| self.connect_drivers(&caller, &mut accelerators))
        {
            self.disconnect_drivers(lease.connection)?;
            self.books.live.remove(&lease.connection);
            self.free(lease)?;
            return Err(error);
        }
        let chains = self.grant_chains(&mut accelerators);
        let (token, psn) = (self.random.next_u64(), U::wrapping(self.random.next_u32().into()));
        let path = QpPath {
            number: U::new(lease.qp_number.into()),
            peer_ip: endpoint.ip.to_bits(),
            peer_mac: mac_number(endpoint.mac),
            peer_qp,
            ..BLANK.path
        };
        let queue_pair =
            QpCommand { action: QpAction::Open, path, send_psn: psn, policy: qp_policy, ..BLANK };
        let entry = WhitelistEntry {
            token,
            source_ip: endpoint.ip.to_bits(),
            accelerators: accelerators.iter().fold(0, |mask, (_, index)| mask | 1 << index),
            first_slot: lease.slots.start as u16,
            credits: credits as u16,
            receipts_address,
            receipts_rkey,
            source_qp,
            mtu,
        };
        let (connection, qpn) = (lease.connection, lease.qp_number);
        // The whitelist comes last, so that no request is admitted to half a connection.
        let whitelist = WhitelistCommand { connection: connection.into(), entry };
        let opened = self
            .open(&lease, endpoint.max_reads, queue_pair)
            .and_then(|()| self.mark_cores(user, &accelerators))
            .and_then(|()| self.lend_stripes(connection, queue_pair, application.stripes))
            .and_then(|lent| {
                Ok(self.bus.secret_command(map::WHITELIST, whitelist).map(|()| lent)?)
            });
        self.books
            .callers
            .insert(connection, (caller, accelerators.iter().map(|it| it.1).collect()));
        let opened = opened.and_then(|stripes| {
            self.books.standing.insert(connection, Standing::default());
            self.record(connection).map(|()| stripes)
        });
        // If the node cannot even revoke it, the lease stays taken, which is the safe side.
        let stripes = opened.inspect_err(|_| drop(self.revoke(connection)))?;
        // A client makes no RC requests, so its first PSN does not matter.
        let (receive_psn, send_psn) = (psn.get() as u32, 0);
        let gate = UdPeer { ip: self.ip_seen_by(endpoint.ip), ..self.gate };
        let peer = RcPeer { ip: gate.ip, qpn, receive_psn, send_psn, mtu };
        let errors = self.errors_of(&accelerators);
        Ok(Grant {
            connection,
            token: Token(token),
            gate,
            peer,
            stripes,
            accelerators,
            withheld,
            errors,
            chains,
            arguments,
        })
    }

    /// Shuts a connection out, fails its work, and has the drivers erase its state. What it held is
    /// reused once that work has drained.
    pub fn revoke(&mut self, connection: u16) -> Result<()> {
        let lease = self.lease(connection)?.clone();
        self.books.standing.remove(&connection);
        // Whether or not that succeeds, the connection must be shut.
        self.record(connection).and(self.shut(&lease))?;
        self.disconnect_drivers(connection)?;
        self.books.callers.remove(&connection);
        self.books.live.remove(&connection);
        self.books.draining.push(lease);
        Ok(())
    }

    /// Frees the revoked connections that have drained, lets the drivers tidy up, and tells how
    /// many things are left to do. Each grant does this first.
    pub fn reclaim(&mut self) -> Result<usize> {
        let mut index = 0;
        while let Some(lease) = self.books.draining.get(index).cloned() {
            if self.has_drained(&lease)? {
                self.tell_of_end(lease.connection)?;
                self.books.draining.remove(index);
                self.free(lease)?;
            } else {
                index += 1;
            }
        }
        let left = self.each_driver(|driver, window| driver.tidy(window))?;
        self.record_fixtures()?;
        Ok(self.books.draining.len() + self.reclaim_dismissed()? + left.iter().sum::<usize>())
    }

    /// The state of a connection's queue pair.
    pub fn queue_pair(&mut self, connection: u16) -> Result<QpStatus> {
        let lease = self.lease(connection)?.clone();
        self.act_on_queue_pair(&lease, QpAction::Query)
    }

    /// Reads one counter.
    pub fn counter(&mut self, counter: Counter) -> Result<u64> {
        Ok(self.bus.count(counter.register())?)
    }

    /// Reads the node's own counters, one after another, and names them in `snake_case`.
    pub fn counters(&mut self) -> Result<BTreeMap<String, u64>> {
        Counter::ALL.iter().map(|&name| Ok((name.snake_name(), self.counter(name)?))).collect()
    }

    /// Takes a connection off the whitelist, and fails its work.
    fn shut(&mut self, lease: &Lease) -> Result<()> {
        let nobody = WhitelistCommand { connection: lease.connection.into(), entry: NOBODY };
        self.bus.command(map::WHITELIST, nobody)?;
        // Its own comes first, so that no success can be reported after a stripe's work has failed.
        self.act_on_queue_pair(lease, QpAction::Close)?;
        self.close_stripes(lease.connection).map(drop)
    }

    fn free(&mut self, lease: Lease) -> Result<()> {
        let connection = lease.connection;
        self.drivers.iter_mut().for_each(|it| it.driver.drained(connection));
        self.pool.give_back(lease);
        self.record(connection)
    }

    fn lease(&self, connection: u16) -> Result<&Lease> {
        self.books.live.get(&connection).ok_or(AgentError::UnknownConnection(connection))
    }

    /// The index of the accelerator of this name.
    pub fn index_of(&self, accelerator: &str) -> Result<u8> {
        let index = self.accelerators.iter().position(|name| name == accelerator);
        index.map(|it| it as u8).ok_or_else(|| AgentError::UnknownAccelerator(accelerator.into()))
    }

    /// Gives the UD queue pair for requests its number.
    fn set_gate(&mut self, number: u32) -> Result<()> {
        self.gate.qpn = number;
        let gate = DatagramQp { qkey: self.gate.qkey, number: qp_number(number)? };
        Ok(self.bus.set(map::DATAGRAM_QP, gate)?)
    }

    fn set_addresses(&mut self, mac: [u8; 6], ip: Ipv4Addr, shares_address: bool) -> Result<()> {
        self.gate.ip = ip;
        // The enable bit is in the last word, so the addresses are whole by then.
        let network = Network { ip: ip.to_bits(), mac: mac_number(mac), ..Network::DISABLED };
        Ok(self.bus.set(map::NETWORK, Network { shares_address, enable: true, ..network })?)
    }

    fn open(&mut self, lease: &Lease, max_reads: u8, queue_pair: QpCommand) -> Result<()> {
        if !self.clear(lease, max_reads)?
            || self.bus.command(map::QUEUE_PAIR, queue_pair)?.holds_work
        {
            return Err(AgentError::StillBusy(lease.connection));
        }
        Ok(())
    }

    /// Whether the node holds nothing more of a closed queue pair.
    fn has_drained(&mut self, lease: &Lease) -> Result<bool> {
        // Its slots come first: until they are free, an accelerator may give it more work.
        Ok(self.clear(lease, 0)?
            && !self.act_on_queue_pair(lease, QpAction::Query)?.holds_work
            && self.take_stripes_back(lease.connection)?)
    }

    /// Resets a connection's slots and its READ credits; `false` if the node still holds work of it.
    fn clear(&mut self, lease: &Lease, max_reads: u8) -> Result<bool> {
        for slot in lease.slots.clone() {
            if self.bus.command(map::RESET_SLOT, slot as u16)? {
                return Ok(false);
            }
        }
        let command = ConnectionCommand { connection: lease.connection, max_reads };
        Ok(!self.bus.command(map::CONNECTION, command)?)
    }

    /// Gives a command that needs nothing but the queue pair's number.
    fn act_on_queue_pair(&mut self, lease: &Lease, action: QpAction) -> Result<QpStatus> {
        let path = QpPath { number: U::new(lease.qp_number.into()), ..BLANK.path };
        Ok(self.bus.command(map::QUEUE_PAIR, QpCommand { action, path, ..BLANK })?)
    }
}

/// A command with no settings.
const BLANK: QpCommand = QpCommand {
    action: QpAction::Query,
    path: QpPath {
        number: U::ZERO,
        peer_ip: 0,
        peer_mac: U::ZERO,
        peer_qp: U::ZERO,
        is_datagram: false,
        qkey: 0,
    },
    send_psn: U::ZERO,
    policy: QpPolicy {
        timeout: U::ZERO,
        mtu: Mtu::B256,
        retry_limit: U::ZERO,
        rnr_retry_limit: U::ZERO,
    },
    responder: RAAP_RESPONDER,
    recv_psn: U::ZERO,
};

/// The whitelist entry that admits nothing.
const NOBODY: WhitelistEntry = WhitelistEntry {
    token: 0,
    source_ip: 0,
    accelerators: 0,
    first_slot: 0,
    credits: 0,
    receipts_address: 0,
    receipts_rkey: 0,
    source_qp: U::ZERO,
    mtu: Mtu::B256,
};

/// Checks that a node is on the bus, waits for it, and reads its sizes and its accelerators' names.
pub fn identify(bus: &mut (impl RegisterBus + ?Sized)) -> Result<(Sizes, Vec<String>)> {
    match bus.get(map::ID)? {
        map::MAGIC => {}
        other => return Err(AgentError::NotANode(other)),
    }
    match bus.get(map::VERSION)? {
        map::MAP_VERSION => {}
        other => return Err(AgentError::Version(other)),
    }
    bus.wait_for(map::READY.offset, |ready| ready == 1)?.ok_or(AgentError::NotReady)?;
    let sizes = bus.get(map::SIZES)?;
    let is_possible = |size: u32| size.is_power_of_two() && size <= 1 << 16;
    if !is_possible(sizes.queue_pairs) || !is_possible(sizes.slots) {
        return Err(BusError::BadValue(map::SIZES.offset).into());
    }
    let count = bus.get(map::ACCELERATORS)?;
    if count as usize > MAX_ACCELERATORS {
        return Err(BusError::BadValue(map::ACCELERATORS.offset).into());
    }
    let names = (0..count).map(|index| {
        let padded = bus.get(map::accelerator_name(index))?;
        Ok(String::from_utf8_lossy(&padded).trim_end_matches('\0').to_owned())
    });
    Ok((sizes, names.collect::<Result<_>>()?))
}

fn digest(bytes: &[u8]) -> [u8; 32] {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().try_into().expect("SHA-256 has 32 bytes")
}

fn mac_number(mac: [u8; 6]) -> U<48> {
    U::new(mac.iter().fold(0, |number, &byte| number << 8 | u128::from(byte)))
}

fn qp_number(number: u32) -> Result<U<24>> {
    U::checked(number.into()).ok_or(AgentError::OutOfRange("a queue pair's number", "below 2^24"))
}
