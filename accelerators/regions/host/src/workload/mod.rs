//! Regions in a simulation, and the benchmark of copies.

mod bench;

use std::time::Duration;

use dpu_client_core::procedure::States;
use dpu_client_core::{Control, ControlError, Rights, Share, ShareError, SharedMemory};
use dpu_sim::{ClientId, ConnectOptions, World, WorldError};
use dpu_workload::WorkloadError;
use serde_json::Value;

pub use self::bench::{CopyBench, CopyOutcome};
use crate::abi::PATHS;
use crate::calls::{Region, Sharing, Storage};
use crate::client::{self, Line};

/// One client of a world.
pub struct Simulated<'a>(pub &'a mut World, pub ClientId);

impl Line for Simulated<'_> {
    fn control(&mut self, call: &Control) -> Result<Value, ControlError> {
        self.0.control(self.1, call).map_err(|error| match error {
            WorldError::Agent(cause) => ControlError::Refused(cause.into()),
            other => ControlError::Lost(other.to_string()),
        })
    }

    fn share(&mut self, memory: &SharedMemory, rights: Rights) -> Result<Share, ShareError> {
        // Nobody would take the acks that free a credit meanwhile.
        let share = self.0.with_client(self.1, |client, _| client.share(memory, rights))?;
        share.ok_or(ShareError::LastCredit)
    }

    fn unshare(&mut self, credit: u16) {
        self.0.with_client(self.1, |client, now| client.unshare(credit, now));
    }

    fn with_states<T>(&mut self, change: impl FnOnce(&mut States) -> T) -> T {
        self.0.with_client(self.1, |client, _| change(client.states()))
    }

    fn pause(&mut self, span: Duration) {
        // The next control call finds a world that has failed.
        let _ = self.0.run_for(span.into());
    }
}

/// Adds a client of the tenant of this name, on a host of its own.
pub fn connect(
    world: &mut World,
    tenant: &str,
    mut options: ConnectOptions,
) -> Result<ClientId, WorldError> {
    options.policy.tenant_name = tenant.into();
    options.policy.tenant =
        std::array::from_fn(|at| tenant.as_bytes().get(at).copied().unwrap_or(0));
    world.connect(&options)
}

/// A region that a workload has made, with a client of its tenant that is left out of the figures.
pub struct Owned {
    pub region: Region,
    pub owner: ClientId,
    /// That of an export.
    pub memory: Option<SharedMemory>,
}

impl Owned {
    /// Makes the region `tenant/data`, which holds `bytes`. One in a host has so many `paths`.
    pub fn new(
        world: &mut World,
        (tenant, options): (&str, &ConnectOptions),
        (storage, paths): (Storage, usize),
        sharing: &Sharing,
        bytes: &[u8],
    ) -> Result<Self, WorkloadError> {
        let connect = |world: &mut World| {
            connect(world, tenant, options.clone()).inspect(|&it| world.leave_out(it))
        };
        let owner = connect(world)?;
        if storage != Storage::Host {
            let length = bytes.len().try_into().map_err(own)?;
            let region = client::create(Simulated(world, owner), "data", length, storage, sharing)?;
            let owned = Self { region, owner, memory: None };
            owned.call(world, client::write(owned.region.at(0)).input(bytes.to_vec()))?;
            return Ok(owned);
        }
        let memory = SharedMemory::new(bytes.len()).map_err(own)?;
        memory.write(0, bytes);
        let region =
            client::export(Simulated(world, owner), "data", &memory, sharing).map_err(own)?;
        for _ in 1..paths.min(PATHS) {
            let other = connect(world)?;
            client::add_path(Simulated(world, other), "data", &memory).map_err(own)?;
        }
        Ok(Self { region, owner, memory: Some(memory) })
    }

    /// What it holds now.
    pub fn contents(&self, world: &mut World) -> Result<Vec<u8>, WorkloadError> {
        if let Some(memory) = &self.memory {
            return Ok(memory.to_vec());
        }
        let length = self.region.length;
        self.call(world, client::read(self.region.at(0), length).output(vec![0; length as usize]))
    }

    pub fn withdraw(self, world: &mut World) -> Result<(), WorkloadError> {
        Ok(client::withdraw(Simulated(world, self.owner), "data")?)
    }

    fn call(
        &self,
        world: &mut World,
        request: dpu_client_core::Request,
    ) -> Result<Vec<u8>, WorkloadError> {
        world.async_post_req(self.owner, request);
        let ack = world.poll_ack_req(self.owner)?.expect("one has been posted");
        ack.result.map_err(|cause| WorkloadError::Request { cause, damage: String::new() })?;
        Ok(ack.output.map_or(Vec::new(), |it| it.to_vec()))
    }
}

fn own(error: impl std::error::Error + Send + Sync + 'static) -> WorkloadError {
    WorkloadError::Own(error.into())
}
