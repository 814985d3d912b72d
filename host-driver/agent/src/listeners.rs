//! Queue pairs that are opened when a peer asks, and what such a peer reaches.

use std::net::Ipv4Addr;

use dpu_abi::raap::RemoteBuffer;
use dpu_abi::registers::TIME;
use dpu_driver::{RegisterBus, Registers};
use serde::{Deserialize, Serialize};

use super::queue_pairs::Owner;
use super::service::Prefix;
use super::{Agent, AgentError, QueuePair, RAAP_DOMAIN, Result};

/// The ticks in which an accelerator posts its receives, or ends a handle that it does not want.
const BINDING_TICKS: u32 = 5;

/// A port of the RDMA connection manager, each of whose peers gets an RC queue pair.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    pub port: u16,
    /// Who may connect. Nothing but its address vouches for a peer.
    pub networks: Vec<Prefix>,
    /// The protection domain of the regions that its peers reach, if they reach any.
    pub domain: Option<u16>,
    /// Who gets their messages. If nobody does, SENDs and immediates are accepted and discarded.
    pub accelerator: Option<String>,
    /// How many queue pairs it may hold at a time.
    pub max_connections: u32,
}

impl Listener {
    /// One that admits nobody to nothing.
    pub fn new(port: u16) -> Self {
        Self { port, networks: Vec::new(), domain: None, accelerator: None, max_connections: 16 }
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.domain {
            Some(RAAP_DOMAIN) => Err(AgentError::OutOfRange("a listener's domain", "below 65535")),
            _ => Ok(()),
        }
    }
}

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// The listener on `port`, if there is one and it admits `peer`.
    pub(crate) fn listener_for(&self, port: u16, peer: Ipv4Addr) -> Option<&Listener> {
        self.books.listeners.get(&port).filter(|it| it.networks.iter().any(|it| it.contains(peer)))
    }

    /// The regions of a protection domain, by rkey.
    pub(crate) fn regions_of(&self, domain: u16) -> impl Iterator<Item = RemoteBuffer> {
        let regions = self.books.regions.values().map(|placed| placed.region);
        let regions = regions.filter(move |region| region.domain == domain);
        regions.map(|it| RemoteBuffer { address: it.address, rkey: it.rkey, length: it.length })
    }

    /// Opens a queue pair under a fresh number, which it tells, unless `owner` has `most` already.
    /// A refusal leaves nothing behind.
    pub(crate) fn accept(&mut self, owner: Owner, most: u32, settings: QueuePair) -> Result<u32> {
        self.reclaim()?;
        if self.books.opened.values().filter(|it| it.owner == owner).count() >= most as usize {
            return Err(AgentError::Crowded(most));
        }
        self.free_any_queue_pair()?;
        let settings = QueuePair { number: self.pool.fresh_number()?, ..settings };
        self.open_for(owner, &settings)?;
        if let Some(binding) = settings.binding
            && let outcome @ (Ok(false) | Err(_)) = self.keeps_handle(settings.number)
        {
            self.dismiss(settings.number)?;
            return outcome.and(Err(AgentError::Declined(binding.accelerator)));
        }
        Ok(settings.number)
    }

    /// Whether a queue pair that was accepted is still open. A new set-up may have closed it.
    pub(crate) fn has_accepted(&self, number: u32) -> bool {
        self.books.opened.get(&self.pool.index_of(number)).is_some_and(|it| {
            it.lease.qp_number == number && it.owner != Owner::SetUp && it.settings.is_some()
        })
    }

    /// Closes a queue pair that was accepted, unless it is closed. What the node still holds of it is
    /// left to [`reclaim`](Self::reclaim), which is also how a failure is made good.
    pub(crate) fn dismiss(&mut self, number: u32) -> Result<()> {
        if self.has_accepted(number) { self.try_closing(number).map(drop) } else { Ok(()) }
    }

    /// Frees the dismissed queue pairs that have drained, and tells how many are left.
    pub(super) fn reclaim_dismissed(&mut self) -> Result<usize> {
        let opened = self.books.opened.values();
        let dismissed = opened.filter(|it| it.owner != Owner::SetUp && it.settings.is_none());
        let numbers = Vec::from_iter(dismissed.map(|it| it.lease.qp_number));
        numbers.into_iter().map(|number| Ok(usize::from(!self.try_closing(number)?))).sum()
    }

    fn keeps_handle(&mut self, number: u32) -> Result<bool> {
        let start = self.bus.get(TIME)?;
        self.bus.wait_for(TIME.offset, |now| now.wrapping_sub(start) >= BINDING_TICKS)?;
        self.has_standing_handle(number)
    }
}
