//! Runs nodes for programs on this machine, which need no RDMA device.
//!
//! ```text
//! a program's library ═ UNIX sockets ═ threads ─► one channel ─┬─► Agency: the agent
//!                                                              └─► Nic ⇄ RNIC ⇄ World
//! ```
//!
//! A connection has two sockets: one carries its session with the agent, and the other drives a
//! simulated RNIC. Each node has a world of its own, and all advance together on one thread.

mod agency;
mod clock;
mod nic;
mod outside_agent;
mod process;
mod sockets;

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use dpu_agent::service::Origin;
use dpu_client_core::simulated::messages::{Order, Purpose};

pub use agency::Agency;
pub use outside_agent::OutsideAgent;
pub(super) use sockets::{Heard, Line, Outlet};

use super::{Event, Remote, SLICE, ServeError, Socket};
use crate::rnic::Rnic;
use crate::time::Picos;
use crate::{World, WorldError};
use clock::{Clock, Gait};
use nic::Nic;
use process::Process;

/// Idle time that is too short to be worth a sleep of the thread.
const MOMENT: Picos = Picos::from_nanos(10_000);

/// Serves programs until it is [stopped](Remote::stop).
pub struct Host {
    events: Receiver<Event>,
    remote: Remote,
    sockets: Vec<Socket>,
}

impl Host {
    /// Starts to accept programs, on one socket for each node. They wait for [`run`](Self::run).
    pub fn new(sockets: Vec<Socket>) -> Result<Self, ServeError> {
        let (sender, events) = mpsc::channel();
        let remote = Remote(sender);
        for (node, socket) in sockets.iter().enumerate() {
            sockets::start(socket, node, remote.clone())?;
        }
        Ok(Self { events, remote, sockets })
    }

    /// Its jobs go to the first node.
    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    /// `nodes` are in the order of their sockets. Their worlds must not be open, and are left ready
    /// for their final check.
    pub fn run(self, nodes: Vec<(&mut World, impl Agency)>) -> Result<(), ServeError> {
        assert_eq!(nodes.len(), self.sockets.len(), "each node has a socket");
        let nodes = nodes.into_iter().map(|(world, agent)| {
            world.expect_programs();
            Node { world, agent, spare_rnics: Vec::new() }
        });
        let mut stage = Stage { nodes: nodes.collect(), processes: BTreeMap::new() };
        let outcome = stage.serve(&self.events);
        let reason = match &outcome {
            Ok(()) => "the simulator was stopped".into(),
            Err(error) => error.to_string(),
        };
        stage.processes.into_values().for_each(|process| process.dismiss(&reason));
        outcome?;
        for Node { world, agent, .. } in stage.nodes {
            agent.stop(world)?;
            world.see_programs_off()?;
        }
        Ok(())
    }
}

struct Node<'a, A> {
    world: &'a mut World,
    agent: A,
    /// Those of processes that have ended. A world cannot lose one.
    spare_rnics: Vec<Rnic>,
}

/// The nodes, and the processes that use them.
struct Stage<'a, A> {
    nodes: Vec<Node<'a, A>>,
    processes: BTreeMap<i32, Process>,
}

impl<A: Agency> Stage<'_, A> {
    fn serve(&mut self, events: &Receiver<Event>) -> Result<(), ServeError> {
        let mut clock = Clock::default();
        loop {
            let (now, gait) = (self.now(), self.gait());
            let agents_due = self.nodes.iter().filter_map(|node| node.agent.due()).min();
            let (mut next, span) = clock.wait(gait, agents_due, events);
            for node in &mut self.nodes {
                node.world.run_for_programs(now + span)?;
            }
            if let Some(lag) = clock.lag(self.now()) {
                self.nodes.iter_mut().try_for_each(|node| node.world.run_for(lag))?;
            }
            self.give_turns();
            while let Some(event) = next {
                match event {
                    Event::Program(line, heard) => self.hear(line, heard, &mut clock)?,
                    Event::Job(job) => job(self.nodes[0].world)?,
                    Event::Stop => return Ok(()),
                    Event::Broken(error) => return Err(error),
                    Event::Frame(_) | Event::Plugged(_) | Event::Notice(_) => {
                        unreachable!("a host has no cable")
                    }
                }
                next = events.try_recv().ok();
            }
            for Node { world, agent, .. } in &mut self.nodes {
                agent.attend(world)?;
            }
            // Time passes in the agent's register accesses too.
            self.give_turns();
        }
    }

    /// The time of the node that is furthest behind.
    fn now(&self) -> Picos {
        self.nodes.iter().map(|node| node.world.now()).min().unwrap_or_default()
    }

    /// How time may pass next.
    fn gait(&self) -> Gait {
        let is_measuring = self.processes.values().any(|process| process.is_measuring);
        let holds = self.processes.values().filter_map(|process| process.holds_time(is_measuring));
        if let Some(until) = holds.max().filter(|&until| until > Instant::now()) {
            return Gait::Held(until);
        }
        let now = self.now();
        let events = self.nodes.iter().map(|node| node.world.idle_until().unwrap_or(now + SLICE));
        let alarms = self.processes.values().flat_map(Process::nics).filter_map(Nic::alarm);
        match events.chain(alarms).min().unwrap_or(Picos::NEVER) {
            Picos::NEVER => Gait::Idle(None),
            next if next > now + MOMENT => Gait::Idle(Some(next - now)),
            next => Gait::Busy(next.max(now + Picos::CYCLE) - now),
        }
    }

    fn give_turns(&mut self) {
        for (index, node) in self.nodes.iter_mut().enumerate() {
            let (is_interrupted, now) = (node.world.take_interrupt(), node.world.now());
            for process in self.processes.values_mut() {
                process.give_turns(index, is_interrupted, now);
            }
        }
    }

    fn hear(&mut self, line: Line, heard: Heard, clock: &mut Clock) -> Result<(), WorldError> {
        let has_several_nodes = self.nodes.len() > 1;
        let Node { world, agent, spare_rnics } = &mut self.nodes[line.node];
        let process = self.processes.entry(line.process).or_insert_with(Process::new);
        match heard {
            Heard::Opened(purpose, outlet) => {
                let rnic = process.open(line, has_several_nodes, || {
                    spare_rnics.pop().unwrap_or_else(|| world.add_rnic(world.rnic_config()))
                });
                match purpose {
                    Purpose::Nic => process.add_nic(line, Nic::open(&rnic, outlet)),
                    Purpose::Session => {
                        let origin = Origin { ip: rnic.host().ip.into(), mac: None };
                        agent.open(line.number, origin, outlet);
                    }
                }
            }
            Heard::Session(bytes) => {
                world.feed_watchdog();
                agent.hear(line.number, bytes);
            }
            Heard::Order(order, bytes) => {
                match order {
                    Order::Begin => clock.forgive(),
                    Order::Time => process.ask_time(clock.is_behind()),
                    Order::KeepWallTime => clock.tie_to_wall(line, world.now()),
                    _ => {}
                }
                process.obey(line, order, &bytes, world)?;
            }
            Heard::Closed => {
                clock.untie(line);
                agent.close(line.number);
                if !process.close(line) {
                    let ended = self.processes.remove(&line.process);
                    for (node, rnic) in ended.into_iter().flat_map(Process::into_rnics) {
                        self.nodes[node].spare_rnics.push(rnic);
                    }
                }
            }
        }
        Ok(())
    }
}
