//! `--setup`: the addresses, regions, fixed queue pairs and listeners that a node is given at its start.

mod congestion;
mod keys;

use std::path::Path;
use std::time::Duration;

use anyhow::{Error, Result};
use dpu_abi::sizes::Mtu;
use dpu_agent::{AgentError, Entry, Setup, SetupError};
use dpu_toml::{Format, TomlFile};

/// Large enough for as many queue pairs as a node can have.
const FORMAT: Format = Format { noun: "set-up", version: 1, max_mib: 16, verbatim: &[] };

/// What holds where the file says nothing.
#[derive(Clone, Copy)]
pub struct Defaults {
    pub mtu: Mtu,
    pub timeout: Duration,
}

/// A set-up, and the file that it came from.
pub struct SetupFile {
    file: TomlFile,
    setup: Setup,
}

impl SetupFile {
    pub fn read(path: &Path, defaults: Defaults) -> Result<Self> {
        let file = TomlFile::read(FORMAT, path)?;
        let setup = file.parse(|root| keys::read(root, defaults))?;
        Ok(Self { file, setup })
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Loads it into a simulated node, in place of any earlier set-up.
    #[cfg(feature = "sim")]
    pub fn apply(&self, world: &mut dpu_sim::World) -> Result<()> {
        world.set_up(&self.setup).map_err(|error| match error {
            dpu_sim::WorldError::Setup(error) => self.explain(error),
            other => other.into(),
        })
    }

    /// Gives the agent's objection to this set-up its line and its key.
    pub fn explain(&self, error: SetupError) -> Error {
        use AgentError::{CoreTaken, Declined, OutOfRange, OutOfSram, UnknownAccelerator};
        let (table, index, key) = match (error.entry, &error.cause) {
            (None, _) => return error.into(),
            (Some(Entry::Region(index)), cause) => {
                let is_length = matches!(cause, OutOfSram { .. } | OutOfRange(..));
                ("region", index, if is_length { "length" } else { "rkey" })
            }
            (Some(Entry::Listener(index)), cause) => {
                let is_binding = matches!(cause, OutOfSram { .. } | UnknownAccelerator(_));
                ("listener", index, if is_binding { "accelerator" } else { "port" })
            }
            (Some(Entry::Register(index)), cause) => {
                let is_name = matches!(cause, UnknownAccelerator(_));
                ("register", index, if is_name { "accelerator" } else { "offset" })
            }
            (Some(Entry::QueuePair(index)), cause) => {
                let is_binding = matches!(
                    cause,
                    OutOfSram { .. } | UnknownAccelerator(_) | Declined(_) | CoreTaken(_)
                );
                ("qp", index, if is_binding { "accelerator" } else { "number" })
            }
        };
        self.file.blame(table, index, key, &error.to_string()).into()
    }

    /// Fails, for this reason, if it puts the node in a VLAN.
    pub fn refuse_vlan(&self, reason: &str) -> Result<()> {
        match self.setup.class.tagged {
            true => Err(self.file.blame("network", 0, "vlan", reason).into()),
            false => Ok(()),
        }
    }
}
