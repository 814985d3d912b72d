//! A node, its agent, its link and its clients, run together in one thread.

pub mod alone;
mod audit;
mod axi;
mod bench;
mod card;
mod clients;
mod error;
mod failures;
mod fairness;
mod host;
mod idle;
mod memory;
mod monitor;
mod node;
mod options;
mod outside;
mod ports;
mod program;
mod programs;
mod report;
mod setup;
mod split;
mod stopwatch;
mod timeline;
mod trace;
mod watchdog;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use dpu_agent::{Agent, AgentError, FAILURE_INTERVAL, Setup};
use dpu_client_core::handshake::Applicant;
use dpu_client_core::{Ack, Client, Request, RequestId};
use dpu_driver::{Control, HostHalves, Value, in_window};
use dpu_protocol::handshake::Grant;
use hdl_testbench::verilator::Library;
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

pub use bench::Bench;
pub use clients::ClientId;
pub use error::WorldError;
pub use fairness::jain_index;
pub use options::{ConnectOptions, WorldOptions};
pub use outside::Departure;
pub use report::{Latency, Report, Samples};
pub use split::{Part, Split};
pub use stopwatch::Stopwatch;

use crate::network::Network;
use crate::rnic::RnicConfig;
use crate::rnic::SimTransport;
use crate::time::Picos;
use crate::wire::Host;
use node::Node;
use timeline::Timeline;

type Result<T, E = WorldError> = std::result::Result<T, E>;

/// A simulation. Time passes only inside its methods, and a run is determined by its options.
///
/// ```no_run
/// # use {dpu_driver::HostHalves, hdl_testbench::verilator::Library};
/// # fn run(node: &Library, halves: &HostHalves) -> Result<(), Box<dyn std::error::Error>> {
/// use dpu_client_core::Request;
/// use dpu_sim::{ConnectOptions, World, WorldOptions};
///
/// let mut world = World::new(node, halves, &WorldOptions::default())?;
/// let client = world.connect(&ConnectOptions::default())?;
/// world.settle()?;
/// let request = Request::new("upper").input(vec![1; 4096]).output(vec![0; 4096]);
/// world.async_post_req(client, request);
/// while let Some(ack) = world.poll_ack_req(client)? {
///     assert_eq!(ack.result?, 4096);
/// }
/// println!("{} cycles", world.finish()?.cycles());
/// # Ok(()) }
/// ```
pub struct World {
    /// The agent owns its bus, which is all the rest.
    agent: Agent<Bench>,
    address: Host,
    /// The latest that was loaded.
    setup: Option<Setup>,
    link_delay: Duration,
    rnic: RnicConfig,
    pcap: Option<PathBuf>,
    /// When the agent next looks for failed connections, if a request is unfinished then.
    failures_at: Picos,
}

impl World {
    /// Resets a model of `node`, and lets the agent start it. A model of the plugin is put in a
    /// [`Shell`](crate::shell::Shell), whose port the card's driver brings up first.
    pub fn new(node: &Library, host_halves: &HostHalves, options: &WorldOptions) -> Result<Self> {
        let mut network = Network::new(options.link)?;
        let node = Node::new(node, options)?;
        if let Some(path) = &options.pcap {
            network.start_capture(File::create(path).map_err(WorldError::file(path))?);
        }
        let timeline = options.timeline.as_deref().map(Timeline::create).transpose()?;
        let bench = Bench::new(node, network, timeline, options)?;
        let random = ChaCha20Rng::seed_from_u64(options.link.seed);
        let (failure, address) = (bench.failure.clone(), options.node);
        let mut agent = Agent::start(bench, address.mac, address.ip, host_halves.clone(), random)
            .map_err(|it| failure.explain(it))?;
        let sizes = *agent.sizes();
        agent.bus_mut().allow_for_timer_passes(&sizes);
        let waiting =
            |(index, name): (u8, &String)| Some(in_window(index, host_halves.of(name)?.waiting?));
        agent.bus_mut().sleep.waiting =
            (0..).zip(agent.accelerators()).filter_map(waiting).collect();
        Ok(Self {
            agent,
            address,
            setup: None,
            link_delay: options.link.delay.into(),
            rnic: options.rnic,
            pcap: options.pcap.clone(),
            failures_at: FAILURE_INTERVAL.into(),
        })
    }

    /// Adds a client on an RNIC of its own, with a connection from the agent.
    pub fn connect(&mut self, options: &ConnectOptions) -> Result<ClientId> {
        let rnic = self.add_rnic(options.rnic);
        let transport = if options.stripes { rnic.open_with_stripes() } else { rnic.open() };
        let applicant = Applicant::new(Box::new(transport), options.credits, options.mtu)?;
        let grant =
            self.with_agent(|agent| agent.grant(applicant.application(), &options.policy))?;
        match applicant.accept(grant.clone(), options.timing) {
            Ok(client) => Ok(self.bench().clients.add(client, rnic, grant, options.credits)),
            Err(error) => {
                self.with_agent(|agent| agent.revoke(grant.connection))?;
                Err(error.into())
            }
        }
    }

    /// Closes a client, whose unfinished requests get acks with errors, and revokes its connection.
    pub fn disconnect(&mut self, client: ClientId) -> Result<()> {
        self.bench().clients.close(client);
        let connection = self.grant(client).connection;
        self.with_agent(|agent| agent.revoke(connection))
    }

    /// Has the agent do a control call of this client's.
    pub fn control(&mut self, client: ClientId, call: &Control) -> Result<Value> {
        let connection = self.grant(client).connection;
        self.with_agent(|agent| agent.control(connection, call))
    }

    /// Lets `act` use a client's library, and tells it the time. No time passes.
    pub fn with_client<R>(
        &mut self,
        client: ClientId,
        act: impl FnOnce(&mut Client<SimTransport>, Duration) -> R,
    ) -> R {
        self.bench().clients.call(client, act)
    }

    /// Keeps all of a client's requests out of the report's times and out of the timeline: those
    /// that prepare a measurement, or disturb it. Call it before the first.
    pub fn leave_out(&mut self, client: ClientId) {
        self.bench().clients.monitor.borrow_mut().left_out.insert(client.index());
    }

    /// Posts a request. No time passes.
    pub fn async_post_req(&mut self, client: ClientId, request: impl Into<Request>) -> RequestId {
        if !self.bench().clients.monitor.borrow().left_out.contains(&client.index()) {
            self.network().schedule_outage();
        }
        self.bench().clients.post(client, request.into())
    }

    /// Models a computation: for `span` from now, none of this client's software runs. It neither
    /// sees completions nor resends, while its RNIC goes on. No time passes.
    pub fn occupy(&mut self, client: ClientId, span: Picos) {
        self.bench().clients.occupy(client, span);
    }

    /// Takes this client's oldest ack, if it has one. No time passes.
    pub fn async_ack_req(&mut self, client: ClientId) -> Option<Ack> {
        self.bench().clients.take_ack(client)
    }

    /// Runs until this client has an ack. `None` means that it has no request outstanding.
    pub fn poll_ack_req(&mut self, client: ClientId) -> Result<Option<Ack>> {
        if let Some(ack) = self.async_ack_req(client) {
            return Ok(Some(ack));
        }
        let free_at = self.bench().clients.free_at(client);
        if free_at > self.now() {
            self.run(free_at, |_| false)?;
            return self.poll_ack_req(client);
        }
        let mut driver = self.bench().clients.check_out(client);
        let (mut ack, mut outcome) = (driver.async_ack_req(self.now().into()), Ok(()));
        while ack.is_none()
            && let Some(deadline) = driver.next_deadline()
        {
            outcome =
                self.run(deadline.into(), |bench| bench.clients.take_missed_interrupt(client));
            if outcome.is_err() || self.bench().clients.is_dismissed(client) {
                break;
            }
            ack = driver.async_ack_req(self.now().into());
        }
        self.bench().clients.check_in(client, driver, ack);
        outcome.map(|()| self.async_ack_req(client))
    }

    /// Runs until any client has an ack, but for at most `patience`. `None` means that this time
    /// has passed, or that no request is [`outstanding`](Self::outstanding).
    pub fn next_ack(&mut self, patience: Picos) -> Result<Option<(ClientId, Ack)>> {
        let limit = self.now() + patience;
        self.run(limit, |bench| bench.clients.has_ack() || bench.clients.outstanding() == 0)?;
        Ok(self.bench().clients.take_any_ack())
    }

    /// Lets `span` pass.
    pub fn run_for(&mut self, span: Picos) -> Result<()> {
        let limit = self.now() + span;
        self.run(limit, |_| false)
    }

    /// Runs until `done`, which is asked after each cycle and each skip.
    pub fn run_until(&mut self, mut done: impl FnMut(&Self) -> bool) -> Result<()> {
        self.bench().watchdog.feed();
        while !done(self) {
            self.bench().step(Picos::NEVER)?;
        }
        Ok(())
    }

    /// Runs until nothing more can happen. Before a measurement, it lets clients finish their ARP.
    pub fn settle(&mut self) -> Result<()> {
        self.bench().watchdog.feed();
        match self.run(Picos::NEVER, |_| false) {
            Err(WorldError::Idle) => Ok(()),
            other => other,
        }
    }

    /// Settles, closes the clients and the traces, and checks that the node and the RNICs are idle
    /// and that every frame is accounted for.
    pub fn finish(mut self) -> Result<Report> {
        let report = self.settle().and_then(|()| self.tidy()).and_then(|()| self.audit());
        let closed = self.close_traces();
        report.and_then(|report| closed.map(|()| report))
    }

    /// Completes the pcap, the waveform and the timeline. Dropping the world does so too, but
    /// cannot report a failure.
    pub fn close_traces(&mut self) -> Result<()> {
        let captured = self.network().finish_capture();
        let pcap = self.pcap.as_deref().map_or(Ok(()), |it| captured.map_err(WorldError::file(it)));
        let timeline = self.bench().clients.monitor.borrow_mut().close_timeline();
        pcap.and(timeline).and(self.bench().node.close_wave())
    }

    /// The figures so far, without the checks of [`finish`](Self::finish).
    pub fn report(&mut self) -> Result<Report> {
        let counters = self.counters()?;
        let Bench { node, network, clients, .. } = self.agent.bus();
        let monitor = clients.monitor.borrow();
        Ok(Report {
            span: monitor.span(),
            evaluated_cycles: node.evaluated_cycles,
            client_latency: monitor.client_latency.latency(),
            node_latency: monitor.node_latency.latency(),
            latency_split: monitor.splits.split(),
            fairness: monitor.contest.fairness(),
            counters,
            network: network.counters(),
        })
    }

    /// The counters of the node and its accelerators, by their names in `snake_case`. Reading them takes time.
    pub fn counters(&mut self) -> Result<BTreeMap<String, u64>> {
        self.with_agent(|agent| {
            let mut counters = agent.counters()?;
            counters.extend(agent.accelerator_counters()?);
            Ok(counters)
        })
    }

    /// What its agent was given.
    pub fn host_halves(&self) -> &HostHalves {
        self.agent.host_halves()
    }

    /// The simulated time.
    pub fn now(&self) -> Picos {
        self.agent.bus().now()
    }

    /// The link's delay each way.
    pub fn link_delay(&self) -> Picos {
        self.link_delay.into()
    }

    /// How many requests, of all clients, have been posted whose acks have not been taken.
    pub fn outstanding(&self) -> usize {
        self.agent.bus().clients.outstanding()
    }

    /// The payload of all WRITEs that have left the node, resends aside: a measure of progress.
    pub fn written_bytes(&self) -> u64 {
        self.agent.bus().clients.monitor.borrow().written_bytes
    }

    /// What the agent told this client.
    pub fn grant(&self, client: ClientId) -> &Grant {
        self.agent.bus().clients.grant(client)
    }

    /// The link, for a test's hook and injected frames, and for its counters.
    pub fn network(&mut self) -> &mut Network {
        &mut self.bench().network
    }

    /// Lets `act` use the agent, and through it the registers. Traffic goes on meanwhile.
    pub fn with_agent<R>(
        &mut self,
        act: impl FnOnce(&mut Agent<Bench>) -> Result<R, AgentError>,
    ) -> Result<R> {
        let outcome = act(&mut self.agent);
        self.bench().standing_handles = self.agent.bound_queue_pairs().count() as u32;
        outcome.map_err(|error| self.bench().failure.explain(error))
    }

    fn bench(&mut self) -> &mut Bench {
        self.agent.bus_mut()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // The traces of a failed run are the ones that are wanted most.
        let _ = self.close_traces();
    }
}
