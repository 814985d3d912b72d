//! Access to a node's registers.

use dpu_protocol::{Reason, Refusal};

/// The node's AXI-Lite port: a mapped BAR on a card, or the simulated port.
///
/// Offsets count bytes and are multiples of four. An access ends in bounded time, and accesses
/// take effect in the order they were made.
pub trait RegisterBus {
    /// Reads the register at `offset`.
    fn read(&mut self, offset: u32) -> Result<u32, BusError>;

    /// Writes the register at `offset`.
    fn write(&mut self, offset: u32, value: u32) -> Result<(), BusError>;

    /// Whether the node may have done anything since this was last asked. A simulator that skips
    /// idle time can deny it, and so is not woken by an agent that only keeps watch.
    fn may_have_changed(&mut self) -> bool {
        true
    }
}

impl<B: RegisterBus + ?Sized> RegisterBus for &mut B {
    fn read(&mut self, offset: u32) -> Result<u32, BusError> {
        (**self).read(offset)
    }

    fn write(&mut self, offset: u32, value: u32) -> Result<(), BusError> {
        (**self).write(offset, value)
    }

    fn may_have_changed(&mut self) -> bool {
        (**self).may_have_changed()
    }
}

/// Why a register access failed. Each variant holds the register's offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BusError {
    /// The offset is misaligned or out of range, or the node answered with an error.
    #[error("the node refused an access to register {0:#x}")]
    Refused(u32),
    /// The access was not answered in time.
    #[error("the node did not answer an access to register {0:#x}")]
    NoAnswer(u32),
    /// The register holds what no node would.
    #[error("register {0:#x} of the node holds an impossible value")]
    BadValue(u32),
    /// The command is still pending.
    #[error("the node did not finish the command at {0:#x}")]
    CommandStuck(u32),
}

impl From<BusError> for Refusal {
    fn from(cause: BusError) -> Self {
        Reason::NodeFailed.because(cause)
    }
}
