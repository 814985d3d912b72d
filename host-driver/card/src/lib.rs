//! A card that runs the OpenNIC shell with our plugin. This crate is internal.
//!
//! [`Sysfs`] finds a [`Device`], which opens as a [`Card`]. That is the register bus of its node,
//! and knows the shell around it. Every wait is bounded, and only known registers are touched.

mod bar;
mod counters;
mod dump;
mod error;
mod findings;
mod keeper;
mod link;
mod lock;
mod self_test;
mod sysfs;

use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_abi::opennic::{PLUGIN, PORT_STRIDE, RESETS};
use dpu_abi::registers::{CONFIG_HASH, ID, MAGIC, MAP_VERSION, NETWORK, Network, READY, VERSION};
use dpu_abi::rmt::{Commit, RMT_CLEAR, RMT_COMMIT, RMT_RUNNING};
use dpu_abi::shell::{self, BOX_BASE, BOX_BYTES, Port, cmac};
use dpu_abi::sizes::{Mtu, Sizes};
use dpu_agent::identify;
use dpu_driver::{BusError, RegisterBus, Registers};
use hdl_gen::regmap::Ro;

pub use counters::{Counters, Stage};
pub use dump::{AcceleratorState, Dump, QueuePairState, RequestState, Silence};
pub use error::CardError;
pub use findings::{Cause, Finding};
pub use keeper::Keeper;
pub use link::{Fec, Link, LinkState};
pub use self_test::{Round, SelfTest};
pub use sysfs::{Address, Device, Role, Sysfs};

type Result<T, E = CardError> = std::result::Result<T, E>;

/// What a read gives when the card does not answer.
const NO_ANSWER: u32 = u32::MAX;
/// Just after a reset is asked for, its status may still show the end of the one before.
const RESET_ONSET: Duration = Duration::from_micros(5);
const RESET_PATIENCE: Duration = Duration::from_secs(1);
/// A node reads as zeros while it is in reset, which takes under a microsecond.
const ID_PATIENCE: Duration = Duration::from_millis(1);
const SHORTEST_PAUSE: Duration = Duration::from_micros(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// All of a card's BAR2, mapped or simulated.
pub trait CardBus: RegisterBus {
    /// Lets at least `span` of the card's time pass.
    fn wait(&mut self, span: Duration) -> Result<(), BusError>;

    /// Keeps other processes off the shell's blocks until [`end_turn`](Self::end_turn). A block's
    /// reset reaches its register bus too, so an access that is under way then may get no answer,
    /// and that can hang the host.
    fn take_turn(&mut self, _patience: Duration) -> Result<()> {
        Ok(())
    }

    fn end_turn(&mut self) -> Result<()> {
        Ok(())
    }
}

/// One port of a card, mapped or simulated, and the node behind it.
pub struct Card<'a> {
    bus: Box<dyn CardBus + 'a>,
    port: Port,
}

/// What a card says of itself.
#[derive(Clone, Debug)]
pub struct Description {
    /// When the shell was built: hexadecimal digits that read as month, day, hour and minute.
    pub build_time: u32,
    pub config_hash: u64,
    pub sizes: Sizes,
    pub accelerators: Vec<String>,
    pub mtu: Mtu,
    pub resets: u32,
    /// The node's, once an agent has started it.
    pub addresses: Option<([u8; 6], Ipv4Addr)>,
}

impl<'a> Card<'a> {
    /// Checks that `bus` leads to a shell, our plugin and a node that this driver knows. Each step
    /// reads only what the one before has shown to exist.
    pub fn open(bus: impl CardBus + 'a, port: Port) -> Result<Self> {
        let mut card = Self::reopen(bus, port);
        card.build_time()?;
        match card.bus.read(cmac::VERSION)? {
            cmac::KNOWN_VERSION => {}
            other => return Err(CardError::NotOpenNic(other)),
        }
        // Port 0 always has a node, and its ID is the one word of the box that a stock NIC answers.
        let read_id = |card: &mut Self| card.bus.read(BOX_BASE + ID.offset);
        card.poll(ID_PATIENCE, |card| Ok(read_id(card)? != 0))?;
        match read_id(&mut card)? {
            MAGIC => {}
            other => return Err(CardError::NoPlugin(other)),
        }
        match card.bus.read(BOX_BASE + VERSION.offset)? {
            MAP_VERSION => {}
            other => return Err(CardError::Version(other)),
        }
        if card.read_port(cmac::VERSION)? != cmac::KNOWN_VERSION || !card.get(PLUGIN)?.has_node {
            return Err(CardError::NoNode(port.0));
        }
        Ok(card)
    }

    /// A card that [`open`](Self::open) has accepted before.
    pub fn reopen(bus: impl CardBus + 'a, port: Port) -> Self {
        Self { bus: Box::new(bus), port }
    }

    /// What the card says of itself.
    pub fn describe(&mut self) -> Result<Description> {
        let (sizes, accelerators) = identify(self)?;
        let network: Network = self.get(Ro::at(NETWORK.offset))?;
        let [.., a, b, c, d, e, f] = network.mac.get().to_be_bytes();
        Ok(Description {
            build_time: self.build_time()?,
            config_hash: self.get(CONFIG_HASH)?,
            sizes,
            accelerators,
            mtu: self.mtu()?,
            resets: self.resets()?,
            addresses: network.enable.then(|| ([a, b, c, d, e, f], network.ip.into())),
        })
    }

    /// The largest path MTU that this build can send.
    pub fn mtu(&mut self) -> Result<Mtu> {
        Ok(self.get(PLUGIN)?.mtu)
    }

    /// Whether the node drops every frame, because it has lost its RMT program.
    pub fn holds_frames(&mut self) -> Result<bool> {
        Ok(self.get(RMT_RUNNING)?.holds)
    }

    /// Whether the node runs an RMT program, or holds its frames for one.
    pub fn is_guarded(&mut self) -> Result<bool> {
        // A node that is in reset would read as open.
        self.wait_until_ready()?;
        let Commit { ingress, egress, holds, .. } = self.get(RMT_RUNNING)?;
        Ok(ingress || egress || holds)
    }

    /// Makes a node that is not guarded drop every frame until it gets a program.
    fn hold_frames(&mut self) -> Result<()> {
        if !self.is_guarded()? {
            self.command(RMT_CLEAR, ())?;
            self.command(RMT_COMMIT, Commit::HOLD)?;
        }
        Ok(())
    }

    /// How often the node has been reset since the card was programmed.
    fn resets(&mut self) -> Result<u32> {
        self.build_time()?;
        Ok(self.get(RESETS)?)
    }

    /// Resets the node, and waits until it is ready. The link and the host's queues stay up.
    pub fn reset_node(&mut self) -> Result<()> {
        let bit = self.port.node_reset();
        self.reset("the node", shell::USER_RESET, shell::USER_RESET_DONE, bit)?;
        self.wait_until_ready()
    }

    /// Resets the whole shell, with both ports and the host's queues. The links stay down.
    pub fn reset_shell(&mut self) -> Result<()> {
        self.reset("the shell", shell::SYSTEM_RESET, shell::SYSTEM_RESET_DONE, 1)?;
        self.wait_until_ready()
    }

    /// How an agent, which unlike a tool has no turn of its own, reaches the CMAC.
    fn in_turn<T>(
        &mut self,
        patience: Duration,
        act: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.bus.take_turn(patience)?;
        let outcome = act(self);
        self.bus.end_turn().and(outcome)
    }

    /// Waits until the node has cleared its tables after a reset.
    fn wait_until_ready(&mut self) -> Result<()> {
        let is_ready = self.poll(RESET_PATIENCE, |card| Ok(card.get(READY)?))?;
        if is_ready { Ok(()) } else { Err(CardError::ResetStuck("the node")) }
    }

    /// Also the test of whether the card answers at all.
    fn build_time(&mut self) -> Result<u32> {
        self.read_shell(shell::BUILD_TIME)
    }

    fn reset(&mut self, what: &'static str, register: u32, done: u32, bit: u32) -> Result<()> {
        self.bus.write(register, bit)?;
        self.bus.wait(RESET_ONSET)?;
        let is_done = self.poll(RESET_PATIENCE, |card| Ok(card.bus.read(done)? & bit != 0))?;
        // Every bit of a status may be set, so that does not tell whether the card still answers.
        self.build_time()?;
        if is_done { Ok(()) } else { Err(CardError::ResetStuck(what)) }
    }

    /// Asks `is_over` ever more rarely, until it holds or `patience` has been spent waiting.
    fn poll(
        &mut self,
        patience: Duration,
        mut is_over: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<bool> {
        let mut waited = Duration::ZERO;
        while !is_over(self)? {
            if waited >= patience {
                return Ok(false);
            }
            let pause = (waited / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            self.bus.wait(pause)?;
            waited += pause;
        }
        Ok(true)
    }

    /// Reads a register of the shell's that never has all its bits set.
    fn read_shell(&mut self, offset: u32) -> Result<u32> {
        Some(self.bus.read(offset)?).filter(|&word| word != NO_ANSWER).ok_or(CardError::AllOnes)
    }

    fn read_port(&mut self, offset: u32) -> Result<u32> {
        self.read_shell(self.port.register(offset))
    }

    fn write_port(&mut self, offset: u32, value: u32) -> Result<()> {
        Ok(self.bus.write(self.port.register(offset), value)?)
    }

    /// Where a register of the node's is in the BAR.
    fn place_of(&self, offset: u32) -> Result<u32, BusError> {
        let in_box = offset.checked_add(self.port.0 * PORT_STRIDE).filter(|&at| at < BOX_BYTES);
        in_box.map(|at| BOX_BASE + at).ok_or(BusError::Refused(offset))
    }
}

/// The node's registers.
impl RegisterBus for Card<'_> {
    fn read(&mut self, offset: u32) -> Result<u32, BusError> {
        self.bus.read(self.place_of(offset)?)
    }

    fn write(&mut self, offset: u32, value: u32) -> Result<(), BusError> {
        self.bus.write(self.place_of(offset)?, value)
    }
}
