//! Loading a set-up into the simulated node.

use std::collections::HashSet;

use dpu_abi::registers::QpState;
use dpu_agent::{AgentError, Entry, Setup};

use super::{Result, World, WorldError};
use crate::rnic::{Rnic, RnicConfig};
use crate::time::Picos;
use crate::wire::Host;

/// Long enough for an accelerator to post its receives, or to end a handle that it does not want.
const BINDING_TIME: Picos = Picos::from_nanos(4000);

impl World {
    /// Has the agent load `setup`, in place of any earlier one, and waits until it is in force.
    ///
    /// After a refusal the earlier one is in force. If that came late, from an accelerator, the parts
    /// of it that `setup` had replaced start afresh.
    pub fn set_up(&mut self, setup: &Setup) -> Result<()> {
        let outcome = self.load(setup);
        match (&outcome, self.setup.clone()) {
            (Ok(()), _) => self.setup = Some(setup.clone()),
            (Err(WorldError::Setup(_)), Some(earlier)) => self.load(&earlier)?,
            _ => {}
        }
        outcome
    }

    fn load(&mut self, setup: &Setup) -> Result<()> {
        if let Err(error) = self.with_agent(|agent| Ok(agent.load(setup)))? {
            return Err(match self.bench().failure.explain(error.cause.clone()) {
                WorldError::Agent(_) => error.into(),
                root_cause => root_cause,
            });
        }
        self.address = Host { mac: setup.mac, ip: setup.ip };
        if self.bench().standing_handles > 0 {
            self.run_for(BINDING_TIME)?;
        }
        for (place, settings) in setup.queue_pairs.iter().enumerate() {
            if let Some(binding) = &settings.binding
                && self.was_declined(settings.number)?
            {
                let cause = AgentError::Declined(binding.accelerator.clone());
                return Err(Entry::QueuePair(place).blame(cause).into());
            }
        }
        Ok(())
    }

    /// The node's addresses, which a set-up may have changed.
    pub fn address(&self) -> Host {
        self.address
    }

    /// The RNIC that its options give to the clients of workloads and programs.
    pub fn rnic_config(&self) -> RnicConfig {
        self.rnic
    }

    /// Attaches an RNIC at the next addresses that are not the node's.
    pub fn add_rnic(&mut self, config: RnicConfig) -> Rnic {
        loop {
            let rnic = self.network().add_client(config);
            if rnic.host().ip != self.address.ip && rnic.host().mac != self.address.mac {
                return rnic;
            }
        }
    }

    /// Numbers from `first` up, one for each place in the node that the set-up's queue pairs leave.
    pub fn spare_qp_numbers(&self, first: u32) -> Vec<u32> {
        let places = self.agent.sizes().queue_pairs;
        let fixed = self.setup.iter().flat_map(|setup| &setup.queue_pairs);
        let taken: HashSet<_> = fixed.map(|it| it.number % places).collect();
        (first..first + places).filter(|number| !taken.contains(&(number % places))).collect()
    }

    /// Whether a bound queue pair has lost its handle without having failed.
    fn was_declined(&mut self, number: u32) -> Result<bool> {
        self.with_agent(|agent| {
            Ok(!agent.has_standing_handle(number)?
                && agent.queue_pair_status(number)?.state == QpState::Ready)
        })
    }
}
