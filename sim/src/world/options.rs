//! The choices of a simulation, and of each client in it.

use std::path::PathBuf;

use dpu_abi::sizes::Mtu;
use dpu_agent::Policy;
use dpu_client_core::Timing;

use crate::dram::DramOptions;
use crate::network::{LinkConfig, NODE};
use crate::rnic::RnicConfig;
use crate::shell::ShellOptions;
use crate::wire::Host;

/// The choices of a [`World`](super::World).
#[derive(Clone, Debug)]
pub struct WorldOptions {
    /// The link's delay and faults. Its seed also decides tokens, PSNs and the node's state before
    /// reset.
    pub link: LinkConfig,
    /// Where to write a pcap of the node's port.
    pub pcap: Option<PathBuf>,
    /// Where to write a waveform, in the format that the node's library was built for.
    pub wave: Option<PathBuf>,
    /// Where to write each request's stages, as a Chrome trace.
    pub timeline: Option<PathBuf>,
    /// How many cycles the node may run without progress; 500,000 by default. Skipped ones do not
    /// count.
    pub watchdog_cycles: u64,
    /// Whether idle time is skipped, as it is by default.
    pub skip_idle_time: bool,
    /// Whether the node's logic is skipped while it is at rest, as it is by default.
    pub skip_idle_logic: bool,
    /// The node's addresses; [`NODE`] by default.
    pub node: Host,
    /// Makes the caller the link's far end, in place of any clients, and the host: frames for
    /// either wait until they are taken. Otherwise the host discards all that it gets.
    pub is_open: bool,
    /// The shell around a model of the plugin.
    pub shell: ShellOptions,
    /// The memory, for a node that has a port for one.
    pub dram: DramOptions,
    /// The RNIC of the clients that a workload or a program makes.
    pub rnic: RnicConfig,
}

impl Default for WorldOptions {
    fn default() -> Self {
        Self {
            link: LinkConfig::default(),
            pcap: None,
            wave: None,
            timeline: None,
            watchdog_cycles: 500_000,
            skip_idle_time: true,
            skip_idle_logic: true,
            node: NODE,
            is_open: false,
            shell: ShellOptions::default(),
            dram: DramOptions::default(),
            rnic: RnicConfig::default(),
        }
    }
}

/// The choices of one client. Its times are by default those of the library and the agent on a card.
#[derive(Clone, Debug)]
pub struct ConnectOptions {
    /// How many requests it may have in flight; 8 by default.
    pub credits: usize,
    /// The path MTU; 4096 by default.
    pub mtu: Mtu,
    /// When the client resends and gives up.
    pub timing: Timing,
    /// What it may call, and when the node resends and gives up.
    pub policy: Policy,
    /// How its RNIC behaves.
    pub rnic: RnicConfig,
    /// Whether it offers the node stripes, as it does by default.
    pub stripes: bool,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        let (timing, policy, rnic) = Default::default();
        Self { credits: 8, mtu: Mtu::MAX, timing, policy, rnic, stripes: true }
    }
}
