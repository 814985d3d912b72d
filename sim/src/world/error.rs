//! How a simulation fails.

use std::io;
use std::path::{Path, PathBuf};

use dpu_agent::{AgentError, SetupError};
use dpu_card::CardError;
use dpu_client_core::ConnectError;
use dpu_driver::BusError;
use hdl_testbench::verilator;

use crate::network::LinkError;

/// Why a [`World`](super::World) could not go on. A request's own failure is in its ack instead.
#[derive(Debug, thiserror::Error)]
pub enum WorldError {
    /// The link's settings are out of range.
    #[error(transparent)]
    Link(#[from] LinkError),
    /// An assertion in the RTL failed, or the model cannot run or write its waveform.
    #[error(transparent)]
    Model(#[from] verilator::Error),
    /// The node misused its memory port.
    #[error(transparent)]
    Memory(#[from] crate::dram::Violation),
    /// The design is not a node.
    #[error("the top module has no {width}-bit {kind} `{name}`")]
    MissingPort { kind: &'static str, name: String, width: usize },
    /// The agent or the node refused something.
    #[error(transparent)]
    Agent(#[from] AgentError),
    /// A register could not be reached.
    #[error(transparent)]
    Bus(#[from] BusError),
    /// The card's driver refused something.
    #[error(transparent)]
    Card(#[from] CardError),
    /// A card was asked of a world with a bare node.
    #[error("this simulated node is not on a card")]
    NoCard,
    /// A part of a set-up was refused.
    #[error(transparent)]
    Setup(#[from] SetupError),
    /// The clients cannot talk to a node that runs this program.
    #[error(
        "the RMT program drops the node's frames, or gives them a header that the simulated clients \
         lack: they speak VLAN, VXLAN and Geneve. Try it with `dpu replay` or `dpu serve`"
    )]
    NoFarEnd,
    /// A client could not connect.
    #[error(transparent)]
    Handshake(#[from] ConnectError),
    /// A pcap or a timeline cannot be written.
    #[error("cannot write {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    /// The watchdog saw no new packet and no ack.
    #[error("the node made no progress in {cycles} cycles ({state})")]
    Stalled { cycles: u64, state: String },
    /// Something was awaited while the node, the link and the clients were all idle.
    #[error("everything is idle, so what is awaited can never happen")]
    Idle,
    /// The final check found these faults.
    #[error("the run did not end cleanly: {}", .0.join("; "))]
    Unclean(Vec<String>),
}

impl WorldError {
    pub(super) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }
}
