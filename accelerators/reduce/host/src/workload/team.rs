//! Workers, each on an RNIC of its own, that form one group.

use dpu_client_core::Request;
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, World, WorldError};
use dpu_workload::{Simulated, Target, WorkloadError};

use crate::client::Membership;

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
        let mut round = Round { results: vec![Vec::new(); self.members.len()], time: Picos::ZERO };
        while let Some((client, ack)) = target.next_ack()? {
            let length = ack.result.map_err(|cause| target.explain(cause))?;
            let rank = self.members.binary_search(&target.clients[client]);
            round.results[rank.expect("one team works at a time")] =
                ack.output.map_or_else(Vec::new, |output| output[..length].to_vec());
            round.time = round.time.max(ack.latency.into());
        }
        Ok(round)
    }

    /// Gives the connections and the group back.
    pub fn disband(self, target: &mut Simulated) -> Result<(), WorkloadError> {
        target.world.settle()?;
        Ok(self.members.into_iter().try_for_each(|member| target.world.disconnect(member))?)
    }
}
