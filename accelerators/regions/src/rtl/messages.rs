//! What passes between the blocks.

use dpu_abi::hverb::{Handle, HandleSig};
use dpu_abi::raap::Status;
use dpu_abi::regions::{Action, Operands, OperandsSig, Outcome, OutcomeSig, RegionFault};
use dpu_regions_host::abi::TENANTS;
use hdl_gen::prelude::*;

pub type Tenant = U<{ index_width(TENANTS) }>;

/// What an order asks for.
#[derive(Bundle, Clone, Copy)]
pub enum Errand {
    /// An action on the region's bytes.
    Access,
    Notify,
    /// These two have no label, and no outcome.
    Wait,
    Retire,
}

/// A verb, or anything else that must be checked against a region's entry.
#[derive(Bundle, Clone, Copy)]
pub struct Order {
    pub errand: Errand,
    pub action: Action,
    pub label: u16,
    pub connection: u16,
    pub region: u32,
    pub offset: u32,
    pub length: u16,
    /// The bytes from `offset` on that must lie in the region: all that is left of a copy. So a copy
    /// that does not fit changes nothing.
    pub reach: u32,
    /// It is on a buffer of the call with this handle, and has been checked.
    pub is_own: bool,
    pub handle: Handle,
}

impl Order {
    /// Asks whether the region at `index` has come to rest.
    pub fn retirement(index: UInt) -> OrderSig {
        OrderSig { errand: Errand::Retire.constant(), region: index.widen(32), ..Self::zeros() }
    }

    pub fn without_operands(order: OrderSig) -> (OrderSig, OperandsSig) {
        (order, Operands::zeros())
    }
}

/// An action that has been allowed.
#[derive(Bundle, Clone, Copy)]
pub struct Transfer {
    pub action: Action,
    pub label: u16,
    pub length: u16,
    /// In the handle's buffer, or in one of the node's memories.
    pub address: u32,
    pub is_in_memory: bool,
    pub path: Path,
}

/// A way to a host's memory.
#[derive(Bundle, Clone, Copy)]
pub struct Path {
    pub handle: Handle,
    pub connection: u16,
}

/// A write that nothing can hold up any more, and so is given its bytes.
#[derive(Bundle, Clone, Copy)]
pub struct Pull {
    pub label: u16,
    pub length: u16,
    pub address: u32,
    pub is_local: bool,
    pub is_in_memory: bool,
    pub handle: Handle,
}

impl TransferSig {
    pub fn is_atomic(self) -> Bool {
        self.action.is_any(&[Action::CompareSwap, Action::FetchAdd])
    }

    pub fn pull(self, is_local: bool) -> PullSig {
        let Self { label, length, address, is_in_memory, path, .. } = self;
        let (is_local, handle) = (is_local.constant(), path.handle);
        PullSig { label, length, address, is_local, is_in_memory, handle }
    }
}

/// The end of a call, or of a standing handle.
#[derive(Bundle, Clone, Copy)]
pub struct Ending {
    pub handle: Handle,
    pub status: Status,
    /// The result's length, or the error's code.
    pub number: u32,
}

impl EndingSig {
    /// With a result of `length` bytes, unless there is a `fault`.
    pub fn new(handle: HandleSig, fault: Enum<RegionFault>, length: UInt) -> Self {
        let is_sound = fault.eq(RegionFault::None);
        let status = is_sound.select(Status::Ok, Status::CoreError);
        Self { handle, status, number: is_sound.select(length, RegionFault::error_of(fault)) }
    }
}

/// The head of a verb's only packet.
pub fn whole_outcome(label: UInt, fault: Enum<RegionFault>) -> OutcomeSig {
    OutcomeSig { label, fault, ends_verb: true.constant(), ..Outcome::zeros() }
}

/// `fault` if it `has_failed`, and else none.
pub fn fault_if(has_failed: Bool, fault: RegionFault) -> Enum<RegionFault> {
    has_failed.select(fault, RegionFault::None)
}
