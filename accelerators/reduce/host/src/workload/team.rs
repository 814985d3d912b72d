//! Workers, each on an RNIC of its own, that form one group.

use std::process;
use std::time::{SystemTime, UNIX_EPOCH};

use dpu_client_core::{Ack, CallError, Request};
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, Samples, World, WorldError};
use dpu_workload::{Measured, RemoteNode, Simulated, Target, WorkloadError};

use crate::client::{self, Membership};

pub struct Team {
    /// By rank, and so in ascending order.
    members: Vec<ClientId>,
}

/// A collective that has succeeded.
pub struct Round {
    /// Each worker's result, by rank.
    pub results: Vec<Vec<u8>>,
    /// From the posts until the last worker had its ack.
    pub time: Picos,
    /// Each worker's own time.
    pub latencies: Samples,
}

impl Round {
    fn new(workers: usize) -> Self {
        Self {
            results: vec![Vec::new(); workers],
            time: Picos::ZERO,
            latencies: Samples::default(),
        }
    }

    /// Enters its times among a running node's figures.
    pub fn report(&self, measured: &mut Measured) {
        (measured.span, measured.latency) = (self.time.into(), self.latencies.latency());
    }

    fn note(&mut self, rank: usize, ack: Ack) -> Result<(), CallError> {
        self.results[rank] = ack.output.as_deref().unwrap_or_default()[..ack.result?].to_vec();
        self.time = self.time.max(ack.latency.into());
        self.latencies.add(ack.latency.into());
        Ok(())
    }
}

/// Runs one collective on a running node, or on several. Each request gets a connection of its own.
pub fn run_remotely(node: &RemoteNode, requests: Vec<Request>) -> Result<Round, WorkloadError> {
    // Other commands of the tenant may be forming groups too.
    let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let (name, size) = (format!("dpu-{}-{}", process::id(), started.as_nanos()), requests.len());
    let join = |rank| {
        let connection = node.connect_worker(rank as u8)?;
        client::join(&connection, &name, Membership { rank, size })?;
        Ok(connection)
    };
    let members = (0..size).map(join).collect::<Result<Vec<_>, WorkloadError>>()?;
    // From now on a simulator leaves this program's own work out of the time.
    let _ = members[0].simulated_time();
    members.iter().zip(requests).for_each(|(member, request)| _ = member.async_post_req(request));

    let mut round = Round::new(size);
    let acks = members.iter().map(|it| it.poll_ack_req().expect("each has posted a request"));
    let faults = acks.enumerate().filter_map(|(rank, ack)| round.note(rank, ack).err());
    // A member whose library found a fault knows the cause. The others only hear that there was one.
    match faults.min_by_key(|fault| matches!(fault, CallError::Status(_))) {
        Some(cause) => Err(WorkloadError::Request { cause, damage: String::new() }),
        None => Ok(round),
    }
}

/// Has these clients of one tenant join a new group, ranked in this order.
pub fn form_group(world: &mut World, members: &[ClientId]) -> Result<(), WorldError> {
    for (rank, &member) in members.iter().enumerate() {
        let place = Membership { rank, size: members.len() };
        world.control(member, &place.call(&format!("led-by-{}", members[0].index())))?;
        world.with_client(member, |client, _| place.take_up(client));
    }
    Ok(())
}

impl Team {
    pub fn form(target: &mut Simulated, workers: usize) -> Result<Self, WorkloadError> {
        let mut connect = |_| target.connect(1, &[]).map(|it| target.clients[it]);
        let members: Vec<_> = (0..workers).map(&mut connect).collect::<Result<_, _>>()?;
        form_group(target.world, &members)?;
        Ok(Self { members })
    }

    /// Has each worker post its request, [compute](dpu_sim::World::occupy) for a time, and then wait.
    pub fn run(
        &self,
        target: &mut Simulated,
        requests: impl IntoIterator<Item = Request>,
        computation: Picos,
    ) -> Result<Round, WorkloadError> {
        for (&member, request) in self.members.iter().zip(requests) {
            target.world.async_post_req(member, request);
            target.world.occupy(member, computation);
        }
        let mut round = Round::new(self.members.len());
        while let Some((client, ack)) = target.next_ack()? {
            let rank = self.members.binary_search(&target.clients[client]);
            let noted = round.note(rank.expect("one team works at a time"), ack);
            noted.map_err(|cause| target.explain(cause))?;
        }
        Ok(round)
    }

    /// Gives the connections and the group back.
    pub fn disband(self, target: &mut Simulated) -> Result<(), WorkloadError> {
        target.world.settle()?;
        Ok(self.members.into_iter().try_for_each(|member| target.world.disconnect(member))?)
    }
}
