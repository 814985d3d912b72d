//! Where a workload's requests go.

use dpu_abi::sizes::Mtu;
use dpu_client_core::transport::Access;
use dpu_client_core::{Ack, Buffer, CallError, Control, Request, RequestId};
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, ConnectOptions, World};

use super::meter::{Meter, Sample};
use super::{RemoteNode, WorkloadError, link_damage};

/// The node that a workload is given.
pub enum Site<'a, 'b> {
    Simulated(&'a mut Simulated<'b>),
    Running(&'a RemoteNode),
}

impl<'b> Site<'_, 'b> {
    /// The same site, so that it can be used once more afterwards.
    pub fn again(&mut self) -> Site<'_, 'b> {
        match self {
            Self::Simulated(target) => Site::Simulated(target),
            Self::Running(node) => Site::Running(node),
        }
    }

    /// Lets `work` use it from this thread.
    pub fn with_target<T>(self, work: impl FnOnce(&mut dyn Target) -> T) -> T {
        match self {
            Self::Simulated(target) => work(target),
            Self::Running(node) => work(&mut node.clients()),
        }
    }
}

/// Clients of a node. They are numbered from zero as they connect.
pub trait Target {
    /// The size of the requests that a long stream is cut into, and how many are in flight.
    fn stream_shape(&self) -> (usize, usize);

    /// Adds a client, which makes these control calls.
    fn connect(&mut self, credits: usize, calls: &[Control]) -> Result<usize, WorkloadError>;

    /// Prepares a buffer that a client will use again and again. In a simulation that takes no time,
    /// so it is left to each request.
    fn register(&mut self, _: usize, _: &mut Buffer, _: Access) -> Result<(), WorkloadError> {
        Ok(())
    }

    /// Starts the measurement, once all clients are connected.
    fn start(&mut self) -> Result<(), WorkloadError>;

    fn post(&mut self, client: usize, request: Request) -> RequestId;

    /// Waits for any client's ack, or gives `None` if no request is outstanding.
    fn next_ack(&mut self) -> Result<Option<(usize, Ack)>, WorkloadError>;

    fn now(&self) -> Picos;

    /// Waits for an ack, but not beyond `limit`, and may give up earlier. It measures nothing.
    fn wait(&mut self, limit: Picos) -> Result<Option<(usize, Ack)>, WorkloadError>;

    /// Adds what is known about why a request failed.
    fn explain(&mut self, cause: CallError) -> WorkloadError;
}

/// A [`World`] as a [`Target`].
pub struct Simulated<'a> {
    pub world: &'a mut World,
    pub mtu: Mtu,
    /// In ascending order.
    pub clients: Vec<ClientId>,
    meter: Meter<'a>,
}

impl<'a> Simulated<'a> {
    /// `progress` is told, every so often, how many bytes the node has written.
    pub fn new(world: &'a mut World, mtu: Mtu, progress: impl FnMut(u64) + Send + 'a) -> Self {
        Self { meter: Meter::new(Box::new(progress)), world, mtu, clients: Vec::new() }
    }

    /// The node's output over time.
    pub fn into_samples(self) -> Vec<Sample> {
        self.meter.finish(self.world)
    }

    fn numbered(&self, (client, ack): (ClientId, Ack)) -> (usize, Ack) {
        (self.clients.binary_search(&client).expect("no others have requests"), ack)
    }
}

impl Target for Simulated<'_> {
    /// Three are enough to keep the link busy while one is being replaced.
    fn stream_shape(&self) -> (usize, usize) {
        (8 << 20, 3)
    }

    fn connect(&mut self, credits: usize, calls: &[Control]) -> Result<usize, WorkloadError> {
        let rnic = self.world.rnic_config();
        let options = ConnectOptions { credits, mtu: self.mtu, rnic, ..<_>::default() };
        let client = self.world.connect(&options)?;
        self.clients.push(client);
        calls.iter().try_for_each(|call| self.world.control(client, call).map(drop))?;
        Ok(self.clients.len() - 1)
    }

    fn start(&mut self) -> Result<(), WorkloadError> {
        self.world.settle()?;
        self.meter.start(self.world);
        Ok(())
    }

    fn post(&mut self, client: usize, request: Request) -> RequestId {
        self.world.async_post_req(self.clients[client], request)
    }

    fn next_ack(&mut self) -> Result<Option<(usize, Ack)>, WorkloadError> {
        Ok(self.meter.next_ack(self.world)?.map(|it| self.numbered(it)))
    }

    fn now(&self) -> Picos {
        self.world.now()
    }

    fn wait(&mut self, limit: Picos) -> Result<Option<(usize, Ack)>, WorkloadError> {
        let patience = limit - self.now().min(limit);
        if self.world.outstanding() == 0 {
            self.world.run_for(patience)?;
            return Ok(None);
        }
        Ok(self.world.next_ack(patience)?.map(|it| self.numbered(it)))
    }

    fn explain(&mut self, cause: CallError) -> WorkloadError {
        WorkloadError::Request { cause, damage: link_damage(self.world) }
    }
}
