//! The registers that the node adds to the window of a user's core.

use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, Ro, Rw};

use crate::raap::MAX_STEPS;

/// The node's part of the window starts here, and the core's own registers lie below.
pub const FIRST_OFFSET: u32 = 0x3f00;
/// How many different AXI-Lite registers of a plain core are restored after its reset.
pub const MAX_RESTORED: usize = 512;

/// What [`KIND`] shows for a core behind the guard: `GARD` in ASCII.
pub const GUARDED: u32 = 0x4741_5244;
/// The same for a plain core or a chain: `CORE`.
pub const PLAIN: u32 = 0x434f_5245;
/// The same for a plain core with an AXI-Lite port: `LITE`.
pub const PLAIN_WITH_AXI_LITE: u32 = 0x4c49_5445;

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// In bytes.
    pub address: u32,
    pub data: u32,
    /// The instance to read. A write goes to them all.
    pub instance: u8,
    pub is_write: bool,
}

/// The widths of a core's AXI-Lite address ports.
#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AddressBits {
    pub write: u8,
    pub read: u8,
}

impl AddressBits {
    /// The width of the port that is too narrow for `access`, which would reach another register.
    pub fn too_few_for(self, access: Access) -> Option<u8> {
        let bits = if access.is_write { self.write } else { self.read };
        (access.address.unbounded_shr(bits.into()) != 0).then_some(bits)
    }
}

/// One step of a chain, and its part of a request's body.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// The accelerator's index.
    pub accelerator: u8,
    /// The room for its arguments.
    pub argument_bytes: u8,
    /// Whether a byte before that room tells how long they are.
    pub is_counted: bool,
    pub is_present: bool,
}

impl Step {
    /// What [`STEPS`] shows of `steps`.
    pub fn list(steps: impl IntoIterator<Item = Self>) -> [u8; MAX_STEPS * Self::BYTES] {
        let mut bytes = steps.into_iter().flat_map(|step| step.to_bytes());
        std::array::from_fn(|_| bytes.next().unwrap_or(0))
    }

    /// The steps in such a `list`.
    pub fn all_in(list: &[u8]) -> Vec<Self> {
        list.chunks(Self::BYTES).map_while(Self::from_bytes).filter(|it| it.is_present).collect()
    }
}

hdl_gen::registers! {
    /// `GARD`, `CORE` or `LITE` in ASCII: it uses HVerb, is plain, or is plain and has AXI-Lite.
    pub const KIND: Ro<u32> = Ro::at(0x3f00);
    /// A write undoes all earlier ones to the core's registers, so that its next request finds them
    /// as after the node's reset. It reads as zero.
    pub const FORGET: Rw<bool> = Rw::at(0x3f04, false);
    /// How often it was reset for stalling or for breaking a rule.
    pub const FAULTS: Ro<u64> = Ro::at(0x3f08);
    /// A plain core's instances.
    pub const INSTANCES: Ro<u32> = Ro::at(0x3f10);
    /// Whether a plain core wants to be told of each connection that ends.
    pub const HEARS_OF_ENDS: Ro<bool> = Ro::at(0x3f14);
    /// The cycles in which a request waited for a plain core, summed over its instances.
    pub const BUSY_CYCLES: Ro<u64> = Ro::at(0x3f18);
    /// Reads or writes a word through the core's AXI-Lite port. Answers 1 if the core refuses or
    /// does not answer, or if the word is one too many to restore.
    pub const ACCESS: Command<Access, bool> = Command::at(0x3f20);
    /// The word that the latest access read.
    pub const READ_DATA: Ro<u32> = Ro::at(0x3f30);
    /// The widths of the core's address ports. An access loses the bits above them.
    pub const ADDRESS_BITS: Ro<AddressBits> = Ro::at(0x3f34);
    /// Tells a core that hears of ends that this connection has ended, and has no request left.
    pub const ENDED: Command<u16, ()> = Command::at(0x3f40);
    /// The steps of a chain in their order, three bytes each, and then zeros. A core has none.
    pub const STEPS: Ro<[u8; MAX_STEPS * Step::BYTES]> = Ro::at(0x3f60);
}
