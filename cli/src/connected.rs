//! The flags of a command that only ever uses a running node.

use std::path::PathBuf;

use anyhow::Result;
use dpu_abi::sizes::Mtu;
use dpu_client_core::Connection;

use crate::remote::{self, Remote};
use crate::{Common, simulation};

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("node", remote::required))]
pub struct Connected {
    #[command(flatten)]
    remote: Remote,
    /// The path MTU [default: the largest that both ends have]
    #[arg(long, value_name = "N", value_parser = simulation::mtu)]
    mtu: Option<Mtu>,
}

impl Connected {
    pub fn connect(&self, common: &Common, credits: usize) -> Result<Connection> {
        Ok(self.remote.node(common, self.mtu, || Box::new(drop))?.connect(credits)?)
    }

    /// The file that will be read.
    pub fn credentials(&self) -> Option<PathBuf> {
        self.remote.credentials()
    }
}
