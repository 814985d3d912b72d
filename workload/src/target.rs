//! Where a workload's requests go.

use dpu_abi::sizes::Mtu;
use dpu_client_core::transport::Access;
use dpu_client_core::{Ack, Buffer, CallError, Control, Request, RequestId};
use dpu_sim::network::LinkCounters;
use dpu_sim::{ClientId, ConnectOptions, World};

use super::meter::{Meter, Sample};
use super::{RemoteNode, WorkloadError};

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

    /// Lets `work` use it with one client.
    pub fn with_target<T>(self, work: impl FnOnce(&mut dyn Target) -> T) -> T {
        match self {
            Self::Simulated(target) => work(target),
            Self::Running(node) => work(&mut node.client()),
        }
    }
}

/// Clients of a node. They are numbered from zero as they connect.
pub trait Target {
    /// The size of the requests that a long stream is cut into, and how many are in flight.
    fn stream_shape(&self) -> (usize, usize);

    /// Adds a client, which makes these control calls.
    fn connect(&mut self, credits: usize, calls: &[Control]) -> Result<usize, WorkloadError>;

    /// Prepares a buffer that the client will use again and again.
    fn register(
        &mut self,
        client: usize,
        buffer: &mut Buffer,
        access: Access,
    ) -> Result<(), WorkloadError>;

    /// Starts the measurement, once all clients are connected.
    fn start(&mut self) -> Result<(), WorkloadError>;

    fn post(&mut self, client: usize, request: Request) -> RequestId;

    /// Waits for any client's ack, or gives `None` if no request is outstanding.
    fn next_ack(&mut self) -> Result<Option<(usize, Ack)>, WorkloadError>;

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
}

impl Target for Simulated<'_> {
    /// Three are enough to keep the link busy while one is being replaced.
    fn stream_shape(&self) -> (usize, usize) {
        (8 << 20, 3)
    }

    fn connect(&mut self, credits: usize, calls: &[Control]) -> Result<usize, WorkloadError> {
        let options = ConnectOptions { credits, mtu: self.mtu, ..<_>::default() };
        let client = self.world.connect(&options)?;
        self.clients.push(client);
        calls.iter().try_for_each(|call| self.world.control(client, call).map(drop))?;
        Ok(self.clients.len() - 1)
    }

    /// Registering takes no simulated time, so it is left to each request.
    fn register(&mut self, _: usize, _: &mut Buffer, _: Access) -> Result<(), WorkloadError> {
        Ok(())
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
        let number = |client| self.clients.binary_search(&client).expect("no others have requests");
        Ok(self.meter.next_ack(self.world)?.map(|(client, ack)| (number(client), ack)))
    }

    fn explain(&mut self, cause: CallError) -> WorkloadError {
        let counters = self.world.network().counters();
        let both_ways =
            |count: fn(LinkCounters) -> u64| count(counters.to_node) + count(counters.from_node);
        let damaged = both_ways(|link| link.lost + link.corrupted);
        WorkloadError::Request { cause, damaged, sent: both_ways(|link| link.sent) }
    }
}
