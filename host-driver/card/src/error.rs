//! Why a card cannot be used, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use dpu_abi::registers::MAP_VERSION;
use dpu_abi::shell::BAR_BYTES;
use dpu_agent::{AgentError, SetupError};
use dpu_driver::BusError;

use super::{Address, Link};

/// Why a card cannot be used. Each message says what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum CardError {
    #[error(
        "no card: no PCI device has the IDs of an OpenNIC shell. A card that was programmed after \
         the machine started needs a warm reboot"
    )]
    NoCard,
    #[error("no card at {0}: `dpu card list` shows the PCI devices with an OpenNIC shell's IDs")]
    NotACard(Address),
    #[error("there are {0} cards; choose one of `dpu card list` with --card")]
    SeveralCards(usize),
    #[error("no permission to use {}; run this as root", .0.display())]
    NoPermission(PathBuf),
    #[error(
        "the kernel is locked down, so no program may map a card's registers. Secure Boot causes \
         that: turn it off in the firmware's settings"
    )]
    Lockdown,
    #[error(
        "the kernel keeps the card's registers for the driver `{0}`. Boot with iomem=relaxed, or \
         unload the driver"
    )]
    HeldByDriver(String),
    #[error("the card is bound to vfio-pci, which keeps its registers turned off; unbind it")]
    Vfio,
    #[error("this is no OpenNIC shell: its BAR2 has {0} bytes, and a shell's at least {BAR_BYTES}")]
    BarSize(u64),
    #[error(
        "the card reads as all ones, so it is not answering. That happens when it is programmed \
         under a running machine: do a warm reboot"
    )]
    AllOnes,
    #[error("this is no OpenNIC shell: its CMAC's version reads {0:#010x}")]
    NotOpenNic(u32),
    #[error(
        "the card runs OpenNIC without the DPU-Direct plugin (the ID reads {0:#010x}). The shell \
         builds its stock NIC in silence if -user_plugin is not the plugin's absolute path"
    )]
    NoPlugin(u32),
    #[error(
        "the card's register map has version {0}, and this program knows version {MAP_VERSION}. \
         Use the release that generated the plugin"
    )]
    Version(u32),
    #[error("port {0} of the card has no node")]
    NoNode(u32),
    #[error("{0} is using the card")]
    InUse(&'static str),
    #[error("{0} did not come out of reset")]
    ResetStuck(&'static str),
    #[error("the link is down: {0}")]
    LinkDown(Link),
    #[error(
        "the CMAC does not receive itself in loopback, so its transceivers or their clock fail"
    )]
    NoLoopback,
    #[error(
        "the node drops every frame until it has its RMT program again. An agent loads that, and \
         `dpu agent --forget-rmt` opens the node without it"
    )]
    AwaitsProgram,
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Node(#[from] AgentError),
    #[error(transparent)]
    Setup(#[from] SetupError),
}

impl From<BusError> for CardError {
    fn from(error: BusError) -> Self {
        Self::Node(error.into())
    }
}

impl CardError {
    /// A name for scripts.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NoCard | Self::NotACard(_) => "no_card",
            Self::SeveralCards(_) => "several_cards",
            Self::NoPermission(_) => "no_permission",
            Self::Lockdown => "lockdown",
            Self::HeldByDriver(_) | Self::Vfio => "held_by_driver",
            Self::BarSize(_) | Self::NotOpenNic(_) => "not_opennic",
            Self::AllOnes => "all_ones",
            Self::NoPlugin(_) => "no_plugin",
            Self::Version(_) => "other_version",
            Self::NoNode(_) => "no_node",
            Self::InUse(_) => "in_use",
            Self::LinkDown(_) | Self::NoLoopback => "link_down",
            Self::AwaitsProgram => "awaits_program",
            Self::ResetStuck(_) | Self::File { .. } | Self::Node(_) | Self::Setup(_) => "other",
        }
    }

    pub(super) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::PermissionDenied => Self::NoPermission(path.into()),
            _ => Self::File { path: path.into(), cause },
        }
    }
}
