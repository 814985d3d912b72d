//! Queue pairs for peers that use plain verbs, and their accelerators.

use std::net::Ipv4Addr;

use dpu_abi::raap::RemoteBuffer;
use dpu_abi::registers::{
    self as map, BindCommand, QpAction, QpCommand, QpPath, QpStatus, ResponderPolicy, SramWindow,
};
use dpu_abi::sizes::{Mtu, RESPONDER_RESOURCES};
use dpu_driver::{RegisterBus, Registers};
use dpu_protocol::handshake::mtu;
use hdl_gen::U;
use serde::{Deserialize, Serialize};

use super::pool::{Lease, MULTICAST_QP};
use super::{
    Agent, AgentError, MAX_DRAIN_POLLS, Mark, Policy, RAAP_DOMAIN, Result, mac_number, qp_number,
};

/// A queue pair that is ready as soon as it is opened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueuePair {
    /// Its number on the wire, whose low bits are its index in the node.
    pub number: u32,
    pub peer_ip: Ipv4Addr,
    pub peer_mac: [u8; 6],
    pub peer_qp: u32,
    /// The PSN of the peer's first request.
    pub recv_psn: u32,
    /// The PSN of the node's first request.
    pub send_psn: u32,
    #[serde(with = "mtu")]
    pub mtu: Mtu,
    /// The protection domain of the regions that it reaches.
    pub domain: u16,
    /// Makes it a UD queue pair, with this Q_Key.
    pub qkey: Option<u32>,
    /// When it resends and gives up. It makes no calls, so the list of accelerators means nothing.
    pub policy: Policy,
    /// The timer code of its RNR NAKs.
    pub rnr_timer: u8,
    /// How many READs the peer lets it have outstanding.
    pub max_reads: u8,
    /// Who gets its messages. If nobody does, SENDs and immediates are accepted and discarded.
    pub binding: Option<Binding>,
}

/// An accelerator's standing handle for a queue pair.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub accelerator: String,
    /// What the handle may READ and WRITE. Of no length if there is nothing.
    #[serde(with = "BufferFields")]
    pub peer_buffer: RemoteBuffer,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "RemoteBuffer")]
struct BufferFields {
    address: u64,
    rkey: u32,
    length: u32,
}

impl QueuePair {
    /// An unbound RC queue pair of domain 0, with the largest MTU and both PSNs zero.
    pub fn new(number: u32, peer_ip: Ipv4Addr, peer_mac: [u8; 6], peer_qp: u32) -> Self {
        Self {
            number,
            peer_ip,
            peer_mac,
            peer_qp,
            recv_psn: 0,
            send_psn: 0,
            mtu: Mtu::MAX,
            domain: 0,
            qkey: None,
            policy: Policy::default(),
            rnr_timer: 1,
            max_reads: RESPONDER_RESOURCES as u8,
            binding: None,
        }
    }

    /// Checks that a set-up may have it.
    pub(super) fn check(&self) -> Result<()> {
        match self.domain {
            RAAP_DOMAIN => Err(AgentError::OutOfRange("a queue pair's domain", "below 65535")),
            _ => self.command().map(drop),
        }
    }

    /// The command that opens it, if all its settings are in range.
    fn command(&self) -> Result<QpCommand> {
        let require = |holds: bool, what, range| match holds {
            true => Ok(()),
            false => Err(AgentError::OutOfRange(what, range)),
        };
        let is_ordinary = (2..MULTICAST_QP).contains(&self.number);
        require(is_ordinary, "a queue pair's number", "from 2 to 0xfffffe")?;
        require(self.max_reads > 0, "a queue pair's outstanding READs", "at least 1")?;
        let psn =
            |psn: u32| U::checked(psn.into()).ok_or(AgentError::OutOfRange("a PSN", "below 2^24"));
        let rnr_timer = U::checked(self.rnr_timer.into())
            .ok_or(AgentError::OutOfRange("the RNR timer code", "at most 31"))?;
        let has_receives = self.binding.is_some();
        Ok(QpCommand {
            action: QpAction::Open,
            path: QpPath {
                number: qp_number(self.number)?,
                peer_ip: self.peer_ip.to_bits(),
                peer_mac: mac_number(self.peer_mac),
                peer_qp: qp_number(self.peer_qp)?,
                is_datagram: self.qkey.is_some(),
                qkey: self.qkey.unwrap_or(0),
            },
            send_psn: psn(self.send_psn)?,
            policy: self.policy.for_queue_pair(self.mtu)?,
            responder: ResponderPolicy { domain: self.domain, rnr_timer, has_receives },
            recv_psn: psn(self.recv_psn)?,
        })
    }
}

/// On whose account a queue pair is open.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Owner {
    /// It has a fixed number.
    SetUp,
    /// The listener on this port.
    Listener(u16),
    Perftest,
}

/// A queue pair that holds its index.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Opened {
    /// `None` while it is opening or closing.
    pub settings: Option<QueuePair>,
    pub lease: Lease,
    pub owner: Owner,
    accelerator: Option<u8>,
}

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Opens a queue pair, whose index is then granted to no client. If it is open already, or has
    /// failed, it is closed first. If the gate's UD queue pair has its number, that moves aside.
    pub fn open_queue_pair(&mut self, settings: &QueuePair) -> Result<()> {
        settings.check()?;
        self.open_for(Owner::SetUp, settings)
    }

    pub(super) fn open_for(&mut self, owner: Owner, settings: &QueuePair) -> Result<()> {
        let (number, command) = (settings.number, settings.command()?);
        let accelerator = settings.binding.as_ref().map(|it| self.index_of(&it.accelerator));
        let accelerator = accelerator.transpose()?;
        match self.books.opened.get(&self.pool.index_of(number)).map(|it| it.lease.qp_number) {
            Some(other) if other == number => self.close_queue_pair(number)?,
            Some(other) => return Err(AgentError::same_index(number, other, &self.sizes)),
            None => {}
        }
        if number == self.gate.qpn && !self.books.live.is_empty() {
            return Err(AgentError::GateInUse(number));
        }
        self.reclaim()?;
        self.free_queue_pair(number)?;
        let lease = self.pool.take_number(number, accelerator.is_some().into())?;
        let index = lease.connection;
        self.books
            .opened
            .insert(index, Opened { settings: None, lease: lease.clone(), owner, accelerator });
        if let Err(error) = self.start_queue_pair(&lease, settings, command, accelerator) {
            // If the node cannot even close it, the index stays taken, which is the safe side.
            let _ = self.close_queue_pair(number);
            return Err(error);
        }
        self.books
            .opened
            .insert(index, Opened { settings: Some(settings.clone()), lease, owner, accelerator });
        self.record(index)
    }

    /// Fails a queue pair's work, waits until the node holds none of it, and frees its index.
    pub fn close_queue_pair(&mut self, number: u32) -> Result<()> {
        let lease = self.begin_closing(number)?;
        for _ in 0..MAX_DRAIN_POLLS {
            if self.free_if_drained(&lease)? {
                return Ok(());
            }
        }
        Err(AgentError::StillBusy(lease.connection))
    }

    /// The same without waiting; `false` if it must be tried again.
    pub(super) fn try_closing(&mut self, number: u32) -> Result<bool> {
        let lease = self.begin_closing(number)?;
        self.free_if_drained(&lease)
    }

    fn begin_closing(&mut self, number: u32) -> Result<Lease> {
        let opened = self.opened_mut(number)?;
        opened.settings = None;
        let lease = opened.lease.clone();
        self.books.standing.remove(&lease.connection);
        let recorded = self.record(lease.connection);
        recorded.and(self.act_on_queue_pair(&lease, QpAction::Close)).map(|_| lease)
    }

    fn free_if_drained(&mut self, lease: &Lease) -> Result<bool> {
        if !self.has_drained(lease)? {
            return Ok(false);
        }
        let accelerator = self.books.opened.remove(&lease.connection).and_then(|it| it.accelerator);
        self.pool.give_back(lease.clone());
        self.record(lease.connection)?;
        accelerator.map_or(Ok(()), |index| self.release_window(index)).map(|()| true)
    }

    /// The state of a queue pair that was opened under this number.
    pub fn queue_pair_status(&mut self, number: u32) -> Result<QpStatus> {
        let lease = self.opened_mut(number)?.lease.clone();
        self.act_on_queue_pair(&lease, QpAction::Query)
    }

    /// The numbers of the queue pairs that are bound to accelerators.
    pub fn bound_queue_pairs(&self) -> impl Iterator<Item = u32> {
        self.books
            .opened
            .values()
            .filter(|it| it.accelerator.is_some())
            .map(|it| it.lease.qp_number)
    }

    /// Whether an accelerator holds a handle for this queue pair. It ends the handle when the queue
    /// pair fails, or at once if it cannot serve it.
    pub fn has_standing_handle(&mut self, number: u32) -> Result<bool> {
        let slot = self.opened_mut(number)?.lease.slots.clone().next();
        Ok(slot.map_or(Ok(false), |slot| self.bus.command(map::RESET_SLOT, slot as u16))?)
    }

    fn opened_mut(&mut self, number: u32) -> Result<&mut Opened> {
        let opened = self.books.opened.get_mut(&self.pool.index_of(number));
        opened.filter(|it| it.lease.qp_number == number).ok_or(AgentError::UnknownQueuePair(number))
    }

    fn start_queue_pair(
        &mut self,
        lease: &Lease,
        settings: &QueuePair,
        command: QpCommand,
        accelerator: Option<u8>,
    ) -> Result<()> {
        self.record(lease.connection)?;
        accelerator.map_or(Ok(()), |index| self.provide_window(index))?;
        if settings.number == self.gate.qpn {
            let number = self.pool.move_datagram_qp();
            self.set_gate(number)?;
        }
        self.open(lease, settings.max_reads, command)?;
        let Some((binding, accelerator)) = settings.binding.as_ref().zip(accelerator) else {
            return Ok(());
        };
        if !self.is_plain(&binding.accelerator)? {
            let core = (binding.accelerator.clone(), accelerator);
            self.mark_cores(Mark::of_domain(settings.domain), &[core])?;
        }
        let bind = BindCommand {
            slot: lease.slots.start as u16,
            connection: lease.connection,
            peer_buffer: binding.peer_buffer,
            accelerator,
            mtu: command.policy.mtu,
            is_datagram: command.path.is_datagram,
        };
        match self.bus.command(map::BIND, bind)? {
            true => Err(AgentError::StillBusy(lease.connection)),
            false => Ok(()),
        }
    }

    /// Gives an accelerator the part of the SRAM that it wants, unless it has it.
    pub(super) fn provide_window(&mut self, accelerator: u8) -> Result<()> {
        let length = self.bus.get(map::sram_wanted(accelerator.into()))?;
        if length == 0 || self.books.windows.contains_key(&accelerator) {
            return Ok(());
        }
        let base = self.sram.take_high(length)?;
        self.books.windows.insert(accelerator, base);
        self.record_fixtures()?;
        Ok(self.bus.set(map::sram_window(accelerator.into()), SramWindow { base, length })?)
    }

    /// Takes an accelerator's window back, unless a queue pair is still bound to it or a listener
    /// names it.
    pub(super) fn release_window(&mut self, accelerator: u8) -> Result<()> {
        let name = Some(&self.accelerators[usize::from(accelerator)]);
        let is_needed = self.books.opened.values().any(|it| it.accelerator == Some(accelerator))
            || self.books.listeners.values().any(|it| it.accelerator.as_ref() == name);
        let Some(&base) = self.books.windows.get(&accelerator).filter(|_| !is_needed) else {
            return Ok(());
        };
        self.bus.set(map::sram_window(accelerator.into()), SramWindow { base, length: 0 })?;
        self.books.windows.remove(&accelerator);
        self.sram.give_back(base);
        self.record_fixtures()
    }
}
