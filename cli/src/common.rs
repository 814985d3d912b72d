//! What every command is given.

use std::cell::{Cell, LazyCell};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};
use dpu_driver::HostHalves;
use dpu_hw::{ConfigError, Node, NodeBuilder};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Every command")]
pub struct Flags {
    /// The node's sizes and accelerators (TOML)
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print one JSON object on standard output, and nothing else there
    #[arg(long, global = true)]
    pub json: bool,
}

type Configured = Result<NodeBuilder, ConfigError>;

/// The flags of every command, and the node that they describe.
pub struct Common<'a> {
    pub config: Option<PathBuf>,
    pub json: bool,
    /// Only the commands that need a node read the configuration.
    builder: LazyCell<Configured, Box<dyn FnOnce() -> Configured + 'a>>,
    /// The built-in accelerators that the command adds to it.
    added: Rc<Cell<&'static [&'static str]>>,
    #[cfg(feature = "sim")]
    neighbours: Vec<dpu_workload::Neighbour>,
}

impl<'a> Common<'a> {
    pub fn new(Flags { config, json }: Flags, builder: impl FnOnce() -> Configured + 'a) -> Self {
        let added = Rc::<Cell<&[&str]>>::default();
        let wanted = added.clone();
        let builder = move || Ok(builder()?.also_builtin(wanted.get()));
        Self {
            added,
            config,
            json,
            builder: LazyCell::new(Box::new(builder)),
            #[cfg(feature = "sim")]
            neighbours: Vec::new(),
        }
    }

    /// The same, knowing how a benchmark can keep each built-in accelerator busy.
    #[cfg(feature = "sim")]
    pub fn with_neighbours(self, all: impl Iterator<Item = dpu_workload::Neighbour>) -> Self {
        Self { neighbours: all.collect(), ..self }
    }

    pub fn builder(&self) -> Result<&NodeBuilder> {
        Ok(self.builder.as_ref().map_err(ConfigError::clone)?)
    }

    /// Elaborates the node, which takes a moment, unless the program carries its model.
    pub fn node(&self) -> Result<Node> {
        #[cfg(feature = "sim")]
        let node = self.builder()?.build_knowing(crate::model::embedded_hash());
        #[cfg(not(feature = "sim"))]
        let node = self.builder()?.build();
        let node = node?;
        for (core, warning) in node.warnings() {
            crate::console::note(format!("warning: in `{core}`, {warning}"));
        }
        Ok(node)
    }

    /// The same, for a command that needs this accelerator.
    pub fn node_with(&self, accelerator: &str) -> Result<Node> {
        let node = self.node()?;
        require_accelerator(&node, accelerator).map(|()| node)
    }

    /// The same, with these built-in accelerators whether or not the configuration chooses them. It
    /// must be the command's first use of the configuration.
    pub fn node_adding(&self, builtins: &'static [&'static str]) -> Result<Node> {
        self.added.set(builtins);
        self.node()
    }

    pub fn host_halves(&self) -> Result<HostHalves> {
        Ok(self.builder()?.host_halves()?)
    }

    #[cfg(feature = "sim")]
    pub fn neighbour(&self, accelerator: &str) -> Result<dpu_workload::Neighbour> {
        let neighbour = self.neighbours.iter().find(|it| it.accelerator == accelerator);
        neighbour.cloned().ok_or_else(|| anyhow::anyhow!("`{accelerator}` cannot be kept busy"))
    }
}

pub fn require_accelerator(node: &Node, name: &str) -> Result<()> {
    let names = node.accelerator_names();
    let is_there = names.iter().any(|other| other == name);
    ensure!(is_there, "the node has no accelerator named `{name}`, only: {}", names.join(", "));
    Ok(())
}
