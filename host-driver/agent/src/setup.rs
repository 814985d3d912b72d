//! All that is loaded into a node at its start, and loading it again.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use dpu_abi::congestion::{self, CNP_INTERVAL, RATE_DECREASE, RATE_INCREASE};
use dpu_abi::registers::{self as map, TrafficClass};
use dpu_abi::sizes::Sizes;
use dpu_driver::{RegisterBus, Registers};
use serde_json::json;

use super::queue_pairs::{Opened, Owner};
use super::sram::{ALIGNMENTS, Sram};
use super::{Agent, AgentError, CoreRegister, Listener, QueuePair, RAAP_DOMAIN, Region};

/// A node's addresses, regions, fixed queue pairs and listeners.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setup {
    pub mac: [u8; 6],
    pub ip: Ipv4Addr,
    /// Whether `mac` and `ip` are the host's too, which then answers ARP and pings itself.
    pub shares_address: bool,
    pub class: TrafficClass,
    pub congestion: congestion::Parameters,
    pub regions: Vec<Region>,
    pub queue_pairs: Vec<QueuePair>,
    pub listeners: Vec<Listener>,
    /// They are written in order, each time that the set-up is loaded, unless an adopted node has
    /// them. Those of an earlier set-up are undone.
    pub registers: Vec<CoreRegister>,
}

/// A part of a [`Setup`], by its place in its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Region(usize),
    QueuePair(usize),
    Listener(usize),
    Register(usize),
}

/// Why a [`Setup`] cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct SetupError {
    /// The part at fault, if one is.
    pub entry: Option<Entry>,
    pub cause: AgentError,
}

impl From<AgentError> for SetupError {
    fn from(cause: AgentError) -> Self {
        Self { entry: None, cause }
    }
}

impl Entry {
    /// Lays an error at this entry's door.
    pub fn blame(self, cause: AgentError) -> SetupError {
        SetupError { entry: Some(self), cause }
    }
}

impl Setup {
    /// The addresses of a node whose set-up names none.
    pub const DEFAULT_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
    /// See [`Self::DEFAULT_MAC`].
    pub const DEFAULT_IP: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

    /// Nothing but these addresses.
    pub fn new(mac: [u8; 6], ip: Ipv4Addr) -> Self {
        let (class, congestion) = (TrafficClass::DEFAULT, congestion::Parameters::DEFAULT);
        let (regions, queue_pairs, listeners, registers) = Default::default();
        Self {
            mac,
            ip,
            shares_address: false,
            class,
            congestion,
            regions,
            queue_pairs,
            listeners,
            registers,
        }
    }

    /// Checks that it fits an empty node of these sizes. `accelerators` has the name of each, and
    /// the bytes of SRAM that it wants.
    pub fn check(&self, sizes: &Sizes, accelerators: &[(String, u32)]) -> Result<(), SetupError> {
        self.plan(sizes, accelerators).map(drop)
    }

    /// The alignments with which all regions fit: one's padding may be just what another lacks.
    fn plan(
        &self,
        sizes: &Sizes,
        accelerators: &[(String, u32)],
    ) -> Result<&'static [u32], SetupError> {
        let is_unknown =
            |it: &CoreRegister| accelerators.iter().all(|name| name.0 != it.accelerator);
        if let Some(place) = self.registers.iter().position(is_unknown) {
            let cause = AgentError::UnknownAccelerator(self.registers[place].accelerator.clone());
            return Err(Entry::Register(place).blame(cause));
        }
        self.check_queue_pairs(sizes)?;
        self.check_listeners()?;
        let rehearse = |alignments: &'static [u32]| {
            let mut sram = Sram::new(sizes.sram_bytes);
            self.rehearse_windows(accelerators, &mut sram)?;
            self.rehearse_regions(sizes, alignments, &mut sram).map(|()| alignments)
        };
        rehearse(&ALIGNMENTS).or_else(|_| rehearse(&ALIGNMENTS[1..]))
    }

    /// The accelerator of each entry that names one.
    fn bindings(&self) -> impl Iterator<Item = (Entry, &String)> {
        let fixed = self.queue_pairs.iter().map(|it| it.binding.as_ref().map(|it| &it.accelerator));
        let listening = self.listeners.iter().map(|it| it.accelerator.as_ref());
        let all = (0..).map(Entry::QueuePair).zip(fixed);
        all.chain((0..).map(Entry::Listener).zip(listening)).flat_map(|(at, it)| Some((at, it?)))
    }

    fn check_queue_pairs(&self, sizes: &Sizes) -> Result<(), SetupError> {
        let mut numbers = BTreeMap::new();
        for (place, settings) in self.queue_pairs.iter().enumerate() {
            let blame = |cause| Entry::QueuePair(place).blame(cause);
            let number = settings.number;
            settings.check().map_err(blame)?;
            match numbers.insert(number % sizes.queue_pairs, number) {
                Some(other) if other == number => Err(AgentError::NumberInUse(number)),
                Some(other) => Err(AgentError::same_index(number, other, sizes)),
                None => Ok(()),
            }
            .map_err(blame)?;
        }
        Ok(())
    }

    fn check_listeners(&self) -> Result<(), SetupError> {
        let mut ports = BTreeSet::new();
        for (entry, listener) in (0..).map(Entry::Listener).zip(&self.listeners) {
            listener.check().map_err(|cause| entry.blame(cause))?;
            if !ports.insert(listener.port) {
                return Err(entry.blame(AgentError::PortInUse(listener.port)));
            }
        }
        Ok(())
    }

    fn rehearse_windows(
        &self,
        accelerators: &[(String, u32)],
        sram: &mut Sram,
    ) -> Result<(), SetupError> {
        let mut served = BTreeSet::new();
        for (entry, name) in self.bindings() {
            let blame = |cause| entry.blame(cause);
            let unknown = || blame(AgentError::UnknownAccelerator(name.clone()));
            let &(_, wanted) = accelerators.iter().find(|it| it.0 == *name).ok_or_else(unknown)?;
            if served.insert(name) && wanted > 0 {
                sram.take_high(wanted).map_err(blame)?;
            }
        }
        Ok(())
    }

    fn rehearse_regions(
        &self,
        sizes: &Sizes,
        alignments: &[u32],
        sram: &mut Sram,
    ) -> Result<(), SetupError> {
        let mut rkeys = BTreeSet::new();
        for (place, region) in self.regions.iter().enumerate() {
            let blame = |cause| Entry::Region(place).blame(cause);
            region.check().map_err(blame)?;
            if !rkeys.insert(region.rkey) {
                return Err(blame(AgentError::RkeyInUse(region.rkey)));
            }
            if place >= sizes.regions as usize {
                return Err(blame(AgentError::OutOfRegions(sizes.regions)));
            }
            sram.take_low(region.address, region.length, alignments).map_err(blame)?;
        }
        Ok(())
    }
}

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Makes the node's addresses, regions, fixed queue pairs and listeners those of `setup`. The
    /// ones that are so already are not disturbed, and a set-up that fails its check changes nothing.
    pub fn load(&mut self, setup: &Setup) -> Result<(), SetupError> {
        let wants = (0..).zip(&self.accelerators).map(|(index, name)| {
            self.bus.get(map::sram_wanted(index)).map(|bytes| (name.clone(), bytes))
        });
        let wants: Vec<_> = wants.collect::<Result<_, _>>().map_err(AgentError::from)?;
        let mut room = self.sizes;
        if let Some(scratch) = self.books.scratch {
            (room.sram_bytes, room.regions) = (room.sram_bytes - scratch.length, room.regions - 1);
        }
        let alignments = setup.plan(&room, &wants)?;
        self.books.scratch.map_or(Ok(()), |_| setup.spare_scratch())?;
        // Before the node can be called, so that no request meets a core that is half set.
        self.load_registers(&setup.registers)?;
        self.remove_all_but(setup)?;
        self.set_addresses(setup.mac, setup.ip, setup.shares_address)?;
        self.set_traffic_class(setup.class)?;
        self.set_congestion(setup.congestion)?;

        // A queue pair that is ready before its regions are would refuse its peer, and fail.
        for (entry, accelerator) in setup.bindings() {
            let accelerator = self.index_of(accelerator)?;
            self.provide_window(accelerator).map_err(|cause| entry.blame(cause))?;
        }
        for (entry, region) in (0..).map(Entry::Region).zip(&setup.regions) {
            if self.books.regions.get(&region.rkey).is_none_or(|placed| placed.region != *region) {
                self.add_region_aligned(region, alignments).map_err(|cause| entry.blame(cause))?;
            }
        }
        for (entry, settings) in (0..).map(Entry::QueuePair).zip(&setup.queue_pairs) {
            if !self.books.opened.contains_key(&self.pool.index_of(settings.number)) {
                self.open_queue_pair(settings).map_err(|cause| entry.blame(cause))?;
            }
        }
        self.books.listeners = setup.listeners.iter().map(|it| (it.port, it.clone())).collect();
        Ok(self.record_fixtures()?)
    }

    fn set_congestion(&mut self, parameters: congestion::Parameters) -> Result<(), AgentError> {
        self.bus.set(CNP_INTERVAL, parameters.cnp_interval)?;
        self.bus.set(RATE_DECREASE, parameters.decrease)?;
        Ok(self.bus.set(RATE_INCREASE, parameters.increase)?)
    }

    /// A core that has a value which `registers` lacks first goes back to its configuration.
    fn load_registers(&mut self, registers: &[CoreRegister]) -> Result<(), SetupError> {
        // An adopted core is at work, and a write may start it again. The values may be secret.
        let writes = registers.iter().map(|it| (&it.accelerator, it.offset, it.value));
        let digest = crate::digest(json!(Vec::from_iter(writes)).to_string().as_bytes());
        let is_same = self.books.registers_digest == Some(digest);
        if std::mem::take(&mut self.books.inherits_registers) && is_same {
            return Ok(());
        }
        self.books.registers_digest = None;
        self.record_fixtures()?;
        let place = |it: &CoreRegister| (it.accelerator.clone(), it.offset);
        let wanted: BTreeSet<_> = registers.iter().map(place).collect();
        let stale: BTreeSet<_> =
            self.books.set_up_registers.difference(&wanted).map(|it| it.0.clone()).collect();
        stale.iter().try_for_each(|accelerator| self.forget_core_registers(accelerator))?;
        for (entry, register) in (0..).map(Entry::Register).zip(registers) {
            let CoreRegister { accelerator, offset, value } = register;
            self.books.set_up_registers.insert(place(register));
            self.record_fixtures()?;
            self.write_core_register(accelerator, *offset, *value).map_err(|it| entry.blame(it))?;
        }
        self.books.registers_digest = Some(digest);
        Ok(self.record_fixtures()?)
    }

    fn remove_all_but(&mut self, setup: &Setup) -> Result<(), AgentError> {
        self.books.listeners.retain(|_, listener| setup.listeners.contains(listener));
        let wanted = setup.queue_pairs.iter().map(|it| (self.pool.index_of(it.number), it));
        let wanted = BTreeMap::from_iter(wanted);
        // One that a peer asked for gives way to a fixed one that needs its place.
        let stays = |it: &Opened| match (it.owner, wanted.get(&it.lease.connection)) {
            (Owner::SetUp, wanted) => wanted.is_some_and(|&qp| it.settings.as_ref() == Some(qp)),
            (_, Some(_)) => false,
            (Owner::Listener(port), None) => self.books.listeners.contains_key(&port),
            (Owner::Perftest, None) => true,
        };
        let stale = self.books.opened.values().filter(|it| !stays(it));
        let numbers = Vec::from_iter(stale.map(|it| it.lease.qp_number));
        numbers.into_iter().try_for_each(|number| self.close_queue_pair(number))?;
        let windows = Vec::from_iter(self.books.windows.keys().copied());
        windows.into_iter().try_for_each(|accelerator| self.release_window(accelerator))?;

        let regions = self.books.regions.values().map(|placed| placed.region);
        let regions =
            regions.filter(|&it| it.domain != RAAP_DOMAIN && Some(it) != self.books.scratch);
        let stale: Vec<_> = regions.filter(|region| !setup.regions.contains(region)).collect();
        stale.into_iter().try_for_each(|region| self.remove_region(region.rkey))
    }
}
