//! `--card`: which card a command is for.

use std::path::PathBuf;

use anyhow::Result;
use dpu_card::{Address, Card, Device, Role, Sysfs};
use dpu_cli::Common;

#[derive(clap::Args)]
#[command(next_help_heading = "Card")]
pub struct Choice {
    /// A PCI address, whose function is the port, or `sim`; by default the only card
    #[arg(long, global = true, value_name = "BDF|sim", value_parser = name)]
    card: Option<Name>,
    /// Where sysfs is mounted
    #[arg(long, global = true, value_name = "DIR", default_value = "/sys")]
    sysfs: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum Name {
    Simulated,
    At(Address),
}

impl Choice {
    pub fn is_simulated(&self) -> bool {
        self.card == Some(Name::Simulated)
    }

    /// The PCI device; `None` for the simulated card.
    pub fn device(&self) -> Result<Option<Device>> {
        let address = match self.card {
            Some(Name::Simulated) => return Ok(None),
            Some(Name::At(address)) => Some(address),
            None => None,
        };
        Ok(Some(Sysfs(self.sysfs.clone()).find(address)?))
    }

    /// The devices that it names, which without `--card` are all.
    pub fn devices(&self) -> Result<Vec<Device>> {
        match self.card {
            None => Ok(Sysfs(self.sysfs.clone()).devices()?),
            Some(_) => Ok(self.device()?.into_iter().collect()),
        }
    }

    /// Lets `act` use the card. Only a simulated one needs the node of `common`; it is new, and its link is up.
    pub fn with_card<T>(
        &self,
        role: Role,
        common: &Common,
        act: impl FnOnce(&mut Card) -> Result<T>,
    ) -> Result<T> {
        if let Some(device) = self.device()? {
            return act(&mut device.open(role)?);
        }
        with_simulated_card(common, act)
    }
}

#[cfg(feature = "sim")]
fn with_simulated_card<T>(common: &Common, act: impl FnOnce(&mut Card) -> Result<T>) -> Result<T> {
    let node = common.node()?;
    let model = dpu_cli::model::load_card(&node, None)?;
    let mut world = dpu_sim::World::new(&model, node.host_halves(), &Default::default())?;
    world.with_card(|card| Ok(act(card)))?
}

#[cfg(not(feature = "sim"))]
fn with_simulated_card<T>(_: &Common, _: impl FnOnce(&mut Card) -> Result<T>) -> Result<T> {
    Err(dpu_cli::usage("--card sim needs the simulator, and this program was built without `sim`"))
}

fn name(text: &str) -> Result<Name, String> {
    if text.eq_ignore_ascii_case("sim") {
        return Ok(Name::Simulated);
    }
    text.parse().map(Name::At).map_err(|error| format!("{error}, or `sim`"))
}
