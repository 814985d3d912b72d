//! Clients of a simulated node's cache, and a neighbour that keeps another accelerator busy.

use dpu_abi::sizes::Mtu;
use dpu_client_core::transport::Access;
use dpu_client_core::{Ack, Buffer, CallError, Request, RequestId};
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, ConnectOptions, World};
use dpu_workload::{Neighbour, Simulated, Target, WorkloadError, reclaim};

use super::driver::Clients;

/// The requests in flight of the client that loads the cache.
const LOADING_DEPTH: usize = 256;
/// The neighbour's requests, of which this many keep the link full.
const NEIGHBOUR_BYTES: usize = 256 << 10;
const NEIGHBOUR_DEPTH: usize = 4;

pub(super) struct SimulatedClients<'a> {
    pub world: &'a mut World,
    mtu: Mtu,
    /// In ascending order.
    clients: Vec<ClientId>,
    neighbour: Option<(ClientId, fn() -> Request)>,
}

impl<'a> SimulatedClients<'a> {
    pub fn new(world: &'a mut World, mtu: Mtu) -> Self {
        Self { world, mtu, clients: Vec::new(), neighbour: None }
    }

    /// Connects one client whose requests are not measured, and gives its depth.
    pub fn connect_loader(&mut self) -> Result<usize, WorkloadError> {
        let depth = self.world.with_agent(|agent| Ok(agent.vacancy().slots))?.min(LOADING_DEPTH);
        self.reconnect(1, depth)?;
        self.world.leave_out(self.clients[0]);
        Ok(depth)
    }

    /// Replaces the clients by `count` others of the same tenant.
    pub fn reconnect(&mut self, count: usize, credits: usize) -> Result<(), WorkloadError> {
        self.world.settle()?;
        self.clients.drain(..).try_for_each(|client| self.world.disconnect(client))?;
        self.world.settle()?;
        let options = ConnectOptions { credits, mtu: self.mtu, ..<_>::default() };
        for _ in 0..count {
            self.clients.push(self.world.connect(&options)?);
        }
        Ok(self.world.settle()?)
    }

    /// Starts the neighbour, and runs until its results are flowing.
    pub fn start_neighbour(&mut self, load: &Neighbour) -> Result<(), WorkloadError> {
        let mut options =
            ConnectOptions { credits: NEIGHBOUR_DEPTH, mtu: self.mtu, ..<_>::default() };
        options.policy.accelerators = Some(vec![load.accelerator.into()]);
        let (neighbour, _) = *self.neighbour.insert((self.world.connect(&options)?, load.request));
        self.world.control(neighbour, &load.control)?;
        self.world.leave_out(neighbour);
        for _ in 0..NEIGHBOUR_DEPTH {
            let [input, output] = [(); 2].map(|()| vec![0; NEIGHBOUR_BYTES].into());
            self.post_for_neighbour(input, output);
        }
        let enough = self.world.written_bytes() + NEIGHBOUR_BYTES as u64 / 2;
        let is_flowing = |world: &World| world.written_bytes() >= enough;
        while !is_flowing(self.world) {
            self.wait(self.world.now() + Picos::from_nanos(1000))?;
        }
        Ok(())
    }

    /// Lets the neighbour's last requests end.
    pub fn stop_neighbour(&mut self) -> Result<(), WorkloadError> {
        let Some((neighbour, _)) = self.neighbour.take() else { return Ok(()) };
        while let Some(ack) = self.world.poll_ack_req(neighbour)? {
            ack.result.map_err(|cause| self.explain(cause))?;
        }
        Ok(())
    }

    fn post_for_neighbour(&mut self, input: Buffer, output: Buffer) {
        if let Some((neighbour, request)) = self.neighbour {
            self.world.async_post_req(neighbour, request().input(input).output(output));
        }
    }
}

impl Clients for SimulatedClients<'_> {
    fn now(&self) -> Picos {
        self.world.now()
    }

    /// Registering takes no simulated time, so it is left to each request.
    fn register(&mut self, _: usize, _: &mut Buffer, _: Access) -> Result<(), WorkloadError> {
        Ok(())
    }

    fn post(&mut self, client: usize, request: Request) -> RequestId {
        self.world.async_post_req(self.clients[client], request)
    }

    fn wait(&mut self, limit: Picos) -> Result<Option<(usize, Ack)>, WorkloadError> {
        let patience = limit - self.now().min(limit);
        if self.world.outstanding() == 0 {
            self.world.run_for(patience)?;
            return Ok(None);
        }
        let Some((client, ack)) = self.world.next_ack(patience)? else { return Ok(None) };
        if let Ok(number) = self.clients.binary_search(&client) {
            return Ok(Some((number, ack)));
        }
        ack.result.map_err(|cause| self.explain(cause))?;
        self.post_for_neighbour(reclaim(ack.input), reclaim(ack.output));
        Ok(None)
    }

    fn explain(&mut self, cause: CallError) -> WorkloadError {
        Simulated::new(self.world, self.mtu, |_| ()).explain(cause)
    }
}
