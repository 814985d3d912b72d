//! Clients of a simulated node's cache, and a neighbour that keeps another accelerator busy.

use dpu_sim::ConnectOptions;
use dpu_sim::time::Picos;
use dpu_workload::{Neighbour, Simulated, Target, WorkloadError};

use super::driver::Driver;

/// The requests in flight of the client that loads the cache.
const LOADING_DEPTH: usize = 256;
/// The neighbour's requests, of which this many keep the link full.
const NEIGHBOUR_BYTES: usize = 256 << 10;
const NEIGHBOUR_DEPTH: usize = 4;

impl Driver<'_, Simulated<'_>> {
    /// Connects one client whose requests are not measured, and gives its depth.
    pub fn connect_loader(&mut self) -> Result<usize, WorkloadError> {
        let slots = self.target.world.with_agent(|agent| Ok(agent.vacancy().slots))?;
        let depth = slots.min(LOADING_DEPTH);
        self.reconnect(1, depth)?;
        self.target.world.leave_out(self.target.clients[0]);
        Ok(depth)
    }

    /// Replaces the clients by `count` others of the same tenant.
    pub fn reconnect(&mut self, count: usize, credits: usize) -> Result<(), WorkloadError> {
        let Simulated { world, clients, .. } = &mut *self.target;
        world.settle()?;
        clients.drain(..).try_for_each(|client| world.disconnect(client))?;
        world.settle()?;
        (0..count).try_for_each(|_| self.target.connect(credits, &[]).map(drop))?;
        self.target.start()
    }

    /// Starts the neighbour, and runs until its results are flowing.
    pub fn start_neighbour(&mut self, load: &Neighbour) -> Result<(), WorkloadError> {
        let Simulated { world, clients, mtu, .. } = &mut *self.target;
        let mut options = ConnectOptions { credits: NEIGHBOUR_DEPTH, mtu: *mtu, ..<_>::default() };
        options.rnic = world.rnic_config();
        options.policy.accelerators = Some(vec![load.accelerator.into()]);
        self.neighbour = Some((clients.len(), load.request));
        let neighbour = *clients.push_mut(world.connect(&options)?);
        world.control(neighbour, &load.control)?;
        world.leave_out(neighbour);
        for _ in 0..NEIGHBOUR_DEPTH {
            let [input, output] = [(); 2].map(|()| vec![0; NEIGHBOUR_BYTES]);
            world.async_post_req(neighbour, (load.request)().input(input).output(output));
        }
        let enough = world.written_bytes() + NEIGHBOUR_BYTES as u64 / 2;
        while self.target.world.written_bytes() < enough {
            self.wait(self.target.now() + Picos::from_nanos(1000))?;
        }
        Ok(())
    }

    /// Lets the neighbour's last requests end.
    pub fn stop_neighbour(&mut self) -> Result<(), WorkloadError> {
        let Some((neighbour, _)) = self.neighbour.take() else { return Ok(()) };
        while let Some(ack) = self.target.world.poll_ack_req(self.target.clients[neighbour])? {
            ack.result.map_err(|cause| self.target.explain(cause))?;
        }
        Ok(())
    }
}
