//! The requests and registers of `regions`.

use dpu_abi::time::Waiting;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, Ro};

pub const NAME: &str = "regions";
/// The tenants that can be connected at a time.
pub const TENANTS: usize = 64;
/// The connections through which one region can be exported.
pub const PATHS: usize = 4;
/// The unit in which the node's own memory is given out.
pub const PAGE_BYTES: u32 = 4096;
/// The most pages that one `CLEAR` takes.
pub const MAX_CLEARED_PAGES: u32 = 256;
/// The low bits of a region's number are its index, and the others tell it from earlier holders of that.
pub const INDEX_BITS: usize = 8;

/// A byte of a region.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The region's number.
    pub region: u32,
    /// From its start.
    pub offset: u32,
}

impl Place {
    /// Stands for the request's input as a source, and for its output as a destination.
    #[doc(hidden)]
    pub const OWN: Self = Self { region: 0, offset: 0 };
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 32)]
pub enum Operation {
    Copy,
    /// Notifies the destination's owner, once all bytes are there.
    CopyAndNotify,
    /// Ends when the region `to` has been notified.
    Wait,
}

/// The body of every request.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Body {
    pub operation: Operation,
    pub length: u32,
    pub from: Place,
    pub to: Place,
}

hdl_gen::registers! {
    /// The sizes that it was built with.
    pub const CAPACITY: Ro<Capacity> = Ro::at(0x0000);
    /// Its standing handles, and the requests that wait for a notification.
    pub const WAITING: Ro<Waiting> = Ro::at(0x0010);
    /// Whether the binding that `EXPECT` has announced is yet to come.
    pub const IS_EXPECTING: Ro<bool> = Ro::at(0x0018);
    /// Reads, writes and atomics that were carried out.
    pub const VERBS: Ro<u64> = Ro::at(0x0020);
    /// Those that were refused for their region, rights or bounds.
    pub const REFUSALS: Ro<u64> = Ro::at(0x0028);
    /// Notifications.
    pub const NOTIFICATIONS: Ro<u64> = Ro::at(0x0030);
    /// Says which tenant a connection is of.
    pub const SEAT: Command<Seat, ()> = Command::at(0x0100);
    /// Replaces the entry that the low bits of its `number` index.
    pub const REGION: Command<Entry, ()> = Command::at(0x0200);
    /// Ends the wait for the region of this index. Answers 1 if any verb on it is under way.
    pub const RETIRE: Command<u8, bool> = Command::at(0x0300);
    /// Makes the next standing handle in a slot one of a region's paths. Any other is ended at once.
    pub const EXPECT: Command<Binding, ()> = Command::at(0x0310);
    /// Answers 1 if the path has a handle, and may end that.
    pub const PATH: Command<PathCommand, bool> = Command::at(0x0320);
    /// Fills pages of the node's own memory with zeros.
    pub const CLEAR: Command<Clearing, ()> = Command::at(0x0330);
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// A power of two, as are the others unless they are zero.
    pub regions: u32,
    pub sram_bytes: u32,
    /// Behind the memory port.
    pub memory_bytes: u32,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub connection: u16,
    pub tenant: U<{ index_width(TENANTS) }>,
    /// If not, the connection reaches no region.
    pub is_taken: bool,
}

/// Where a region's bytes are.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// It has been withdrawn.
    Nowhere,
    Host,
    Sram,
    Memory,
}

/// A region.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// A bit for each tenant that may read, write, and make atomics.
    pub readers: u64,
    pub writers: u64,
    pub updaters: u64,
    pub number: u32,
    pub length: u32,
    /// Where it starts in the SRAM or the memory.
    pub base: u32,
    /// The connection that has exported it, and that may wait for its notifications.
    pub owner: u16,
    /// Reads take the paths up to this one in turn. All else takes the first.
    pub last_path: U<{ index_width(PATHS) }>,
    pub home: Home,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    pub slot: u16,
    /// `PATHS` times the region's index, and then which of its paths it is.
    pub path: u16,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathCommand {
    pub path: u16,
    pub ends: bool,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clearing {
    pub first_page: U<20>,
    /// One less than their number.
    pub further_pages: U<{ index_width(MAX_CLEARED_PAGES as usize) }>,
    pub is_in_memory: bool,
}
