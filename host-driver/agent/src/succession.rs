//! How one agent's work passes to the next, while the node serves on.
//!
//! An agent can be killed between any two accesses to a register. So its [`Ledger`] never trusts too
//! much, and never knows too little: a queue pair is entered before anything of it is in the node, but
//! is entered as whole only afterwards, and as no longer whole before its end begins. A successor
//! keeps what is whole, and ends the rest. It need not search the node.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use dpu_abi::registers::{self as map, Bookmark, Network, SramWindow};
use dpu_abi::sizes::{Mtu, STRIPES};
use dpu_driver::{Caller, HostHalves, Limits, RegisterBus, Registers, Saved, TenantId};
use dpu_protocol::hexadecimal;
use dpu_protocol::session::message::Progress;
use hdl_gen::regmap::Ro;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ledger::{Facts, Ledger};
use super::pool::{Lease, Pool};
use super::queue_pairs::{Opened, Owner};
use super::regions::Placed;
use super::sram::Sram;
use super::{Agent, Books, Listener, Result, mac_number};

/// The names of the ledger's facts. That of a [`Place`] is its index.
const FIXTURES: &str = "fixtures";
const DRIVER: &str = "driver of ";

/// Where a node's agents keep its ledger.
#[derive(Clone, Debug)]
pub struct Succession {
    pub ledger: PathBuf,
    /// Whether this agent is to adopt nothing.
    pub is_fresh: bool,
}

/// What is known of a connection, or a queue pair that a peer asked for, for as long as it is whole.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Standing {
    /// The service's.
    pub note: Value,
    pub progress: Progress,
}

/// What is in the node for one of its queue pairs.
#[derive(Serialize, Deserialize)]
struct Place {
    holder: Holder,
    standing: Option<Standing>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Holder {
    Connection { lease: Lease, stripes: Option<Box<[Lease; STRIPES]>>, rights: Option<Rights> },
    Plain(Box<Opened>),
}

#[derive(Serialize, Deserialize)]
struct Rights {
    #[serde(with = "hexadecimal")]
    tenant: TenantId,
    name: String,
    limits: Limits,
    #[serde(with = "dpu_protocol::handshake::mtu")]
    mtu: Mtu,
    accelerators: Vec<u8>,
}

/// What is in the node for no queue pair in particular.
#[derive(Serialize, Deserialize)]
struct Fixtures {
    gate: u32,
    sram: Sram,
    inherits_sram: bool,
    regions: BTreeMap<u32, Placed>,
    windows: BTreeMap<u8, u32>,
    listeners: BTreeMap<u16, Listener>,
    set_up_registers: BTreeSet<(String, u32)>,
    registers_digest: Option<[u8; 32]>,
}

/// Why a node cannot be adopted.
struct Obstacle(String);

impl<E: std::error::Error> From<E> for Obstacle {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Takes over a node. If it is as the ledger says, its connections and all that the accelerators
    /// hold stay. Otherwise this does as [`start_for_clients`](Self::start_for_clients), and
    /// [`take_news`](Self::take_news) tells why.
    pub fn succeed(
        bus: B,
        mac: [u8; 6],
        ip: Ipv4Addr,
        host_halves: HostHalves,
        succession: &Succession,
    ) -> Result<Self>
    where
        B: Sized,
    {
        let random = rand_core::UnwrapErr(rand_core::OsRng);
        let mut agent = Self::blank(bus, ip, host_halves, random)?;
        agent.make_drivers()?;
        let mut news = None;
        if !succession.is_fresh && !agent.was_reset()? {
            let Err(Obstacle(why)) = agent.adopt(mac, ip, &succession.ledger) else {
                return Ok(agent);
            };
            news = Some(format!("starting the node afresh, since {why}"));
            agent.forget_books();
        }
        agent.start_afresh(mac, ip)?;
        agent.begin_ledger(&succession.ledger)?;
        agent.ledger.iter_mut().for_each(|ledger| ledger.news.extend(news.take()));
        Ok(agent)
    }

    /// Whether a successor can adopt its connections.
    pub fn has_ledger(&self) -> bool {
        self.ledger.is_some() && self.drivers.iter().all(|it| it.driver.save().is_some())
    }

    /// Whether it has adopted the node, since which that has not been reset.
    pub fn is_heir(&self) -> bool {
        self.books.is_adopted
    }

    /// Takes the lines for the log.
    pub fn take_news(&mut self) -> Vec<String> {
        self.ledger.as_mut().map(|it| std::mem::take(&mut it.news)).unwrap_or_default()
    }

    /// The connections that are whole, each with its tenant and its [note](Self::annotate).
    pub(crate) fn connections(&self) -> Vec<(u16, TenantId, Value)> {
        let callers = self.books.callers.iter();
        let noted =
            callers.filter_map(|(&index, it)| Some((index, it.0.tenant, self.note(index)?)));
        noted.collect()
    }

    /// The same for the queue pairs that peers have asked for, by their numbers.
    pub(crate) fn accepted(&self) -> Vec<(u32, Value)> {
        let accepted = self.books.opened.iter().filter(|(_, it)| it.owner != Owner::SetUp);
        let noted =
            |(&index, it): (_, &Opened)| (it.lease.qp_number, self.note(index).unwrap_or_default());
        accepted.map(noted).collect()
    }

    fn note(&self, index: u16) -> Option<Value> {
        Some(self.books.standing.get(&index)?.note.clone())
    }

    /// Keeps what the service knows of the queue pair of this index, for its successor.
    pub(crate) fn annotate(&mut self, index: u16, note: &impl Serialize) -> Result<()> {
        if self.ledger.is_some() {
            self.books.standing.entry(index).or_default().note = json!(note);
        }
        self.record(index)
    }

    pub(crate) fn progress(&self, connection: u16) -> Progress {
        self.books.standing.get(&connection).map(|it| it.progress).unwrap_or_default()
    }

    /// Enters what the books say of the queue pair of this index, and what
    /// [`record_fixtures`](Self::record_fixtures) does.
    pub(super) fn record(&mut self, index: u16) -> Result<()> {
        let place = self.ledger.as_ref().map(|_| (index.to_string(), json!(self.place(index))));
        self.enter(Facts::from_iter(place))
    }

    /// Enters what the books and the drivers say of all else.
    pub(super) fn record_fixtures(&mut self) -> Result<()> {
        self.enter(Facts::new())
    }

    pub(super) fn begin_ledger(&mut self, path: &Path) -> Result<()> {
        let mut ledger = Ledger::begin(path, &mut self.bus, &mut *self.random)?;
        for driven in self.drivers.iter().filter(|it| it.driver.save().is_none()) {
            let name = self.name_of(driven);
            let line = format!("no agent could take over: the driver of `{name}` saves no state");
            ledger.news.push(line);
        }
        self.ledger = Some(ledger);
        self.record_fixtures()
    }

    fn enter(&mut self, mut facts: Facts) -> Result<()> {
        if self.ledger.is_none() {
            return Ok(());
        }
        facts.insert(FIXTURES.into(), json!(self.fixtures()));
        for driven in &self.drivers {
            // In a list, a state that is `null` still counts.
            let state = json!(driven.driver.save().map(|it| [it.0]));
            facts.insert(format!("{DRIVER}{}", self.name_of(driven)), state);
        }
        let Some(ledger) = &mut self.ledger else { return Ok(()) };
        Ok(ledger.enter(facts, &mut self.bus, &mut *self.random)?)
    }

    fn place(&self, index: u16) -> Option<Place> {
        let books = &self.books;
        let standing = books.standing.get(&index).cloned();
        if let Some(opened) = books.opened.get(&index) {
            return Some(Place { holder: Holder::Plain(opened.clone().into()), standing });
        }
        let draining = || books.draining.iter().find(|it| it.connection == index);
        let lease = books.live.get(&index).or_else(draining)?.clone();
        let rights = books.callers.get(&index).map(|(caller, accelerators)| Rights {
            tenant: caller.tenant,
            name: caller.name.clone(),
            limits: caller.limits().clone(),
            mtu: caller.mtu(),
            accelerators: accelerators.clone(),
        });
        let stripes = books.stripes.get(&index).cloned().map(Box::new);
        Some(Place { holder: Holder::Connection { lease, stripes, rights }, standing })
    }

    fn fixtures(&self) -> Fixtures {
        let books = &self.books;
        Fixtures {
            gate: self.gate.qpn,
            sram: self.sram.clone(),
            inherits_sram: books.inherits_sram,
            regions: books.regions.clone(),
            windows: books.windows.clone(),
            listeners: books.listeners.clone(),
            set_up_registers: books.set_up_registers.clone(),
            registers_digest: books.registers_digest,
        }
    }

    fn adopt(&mut self, mac: [u8; 6], ip: Ipv4Addr, path: &Path) -> Result<(), Obstacle> {
        let bookmark = self.bus.get(Ro::<Bookmark>::at(map::LEDGER.offset))?;
        let ledger = Ledger::read(path, bookmark).map_err(Obstacle)?;
        let network = self.bus.get(Ro::<Network>::at(map::NETWORK.offset))?;
        if (network.mac, network.ip) != (mac_number(mac), ip.to_bits()) {
            return Err(Obstacle("it is to have other addresses".into()));
        }
        self.adopt_fixtures(fact(&ledger, FIXTURES)?)?;
        let mut broken = Vec::new();
        for name in ledger.facts().keys().filter(|name| name.parse::<u16>().is_ok()) {
            broken.extend(self.adopt_place(fact(&ledger, name)?)?);
        }
        let connections = Vec::from_iter(self.books.live.keys().copied());
        for place in 0..self.drivers.len() {
            let name = format!("{DRIVER}{}", self.name_of(&self.drivers[place]));
            let [state]: [Value; 1] = fact(&ledger, &name)?;
            self.drive(place, |driver, window| driver.adopt(window, &Saved(state), &connections))
                .map_err(|refusal| Obstacle(format!("the {name} refuses: {refusal}")))?;
        }
        self.survey_cores(false)?;
        self.ledger = Some(ledger);
        broken.into_iter().try_for_each(|connection| self.revoke(connection))?;
        Ok(self.record_fixtures()?)
    }

    /// A region or a window is entered before the node has it, so each is written again.
    fn adopt_fixtures(&mut self, fixtures: Fixtures) -> Result<()> {
        let Fixtures { gate, sram, regions, windows, .. } = fixtures;
        self.books = Books {
            inherits_sram: fixtures.inherits_sram,
            regions: regions.clone(),
            windows: windows.clone(),
            listeners: fixtures.listeners,
            set_up_registers: fixtures.set_up_registers,
            registers_digest: fixtures.registers_digest,
            inherits_registers: true,
            is_adopted: true,
            ..Books::default()
        };
        (self.pool, self.sram) = (Pool::new(&self.sizes, gate), sram);
        // Former clients may still be sending to the numbers that they were given.
        self.pool.skip_generations(self.random.next_u32());
        self.set_gate(gate)?;
        for (accelerator, base) in windows {
            let length = self.bus.get(map::sram_wanted(accelerator.into()))?;
            self.bus.set(map::sram_window(accelerator.into()), SramWindow { base, length })?;
        }
        regions.into_values().try_for_each(|placed| self.write_region(placed))
    }

    /// Gives the connection, if it is one that is not whole.
    fn adopt_place(&mut self, Place { holder, standing }: Place) -> Result<Option<u16>> {
        let (index, is_broken) = match holder {
            Holder::Plain(opened) => {
                self.pool.take_lease(&opened.lease)?;
                let index = opened.lease.connection;
                self.books.opened.insert(index, *opened);
                (index, false)
            }
            Holder::Connection { lease, stripes, rights } => {
                let (index, lent) = (lease.connection, stripes.iter().flat_map(|it| it.iter()));
                lent.chain([&lease]).try_for_each(|it| self.pool.take_lease(it))?;
                let slots = lease.slots.clone();
                self.books.live.insert(index, lease);
                self.books.stripes.extend(stripes.map(|leases| (index, *leases)));
                if let Some(Rights { tenant, name, limits, mtu, accelerators }) = rights {
                    let caller = Caller::new((index, slots, mtu), (tenant, name, limits));
                    self.books.callers.insert(index, (caller, accelerators));
                }
                (index, standing.is_none())
            }
        };
        self.books.standing.extend(standing.map(|it| (index, it)));
        Ok(is_broken.then_some(index))
    }
}

fn fact<T: DeserializeOwned>(ledger: &Ledger, name: &str) -> Result<T, Obstacle> {
    let place = ledger.path().display();
    let value = ledger.facts().get(name);
    let value = value.ok_or_else(|| Obstacle(format!("{place} has nothing of the {name}")))?;
    T::deserialize(value).map_err(|cause| Obstacle(format!("{place} is damaged: {cause}")))
}
