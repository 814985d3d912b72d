//! One address space over the hosts and the node, and copies within it. This crate is internal.

#[cfg(feature = "commands")]
pub mod commands;
mod config;
mod rtl;

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::sizes::Sizes;
use dpu_driver::HostHalf;
use dpu_hw::{Accelerator, Builtin, Containment};
use dpu_regions_host::abi::{self, Capacity, NAME};
use dpu_regions_host::driver;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description};

pub const BUILTIN: Builtin = Builtin {
    name: NAME,
    is_default: false,
    read_table: Some(|table| Ok(config::read(table)?.to_bytes())),
    make: |settings| Box::new(Regions(Capacity::from_bytes(settings).expect("it has been read"))),
    quota_flags: &[],
};

struct Regions(Capacity);

impl Accelerator for Regions {
    fn name(&self) -> &str {
        NAME
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn containment(&self) -> Option<Containment> {
        None
    }

    fn serves_regions(&self) -> bool {
        true
    }

    fn makes_atomics(&self) -> bool {
        true
    }

    fn registers(&self) -> Vec<Description> {
        abi::descriptions()
    }

    fn memory_bytes(&self) -> u64 {
        self.0.memory_bytes.into()
    }

    fn host_half(&self) -> Option<HostHalf> {
        Some(driver::host_half())
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        rtl::address_space(sizes, &self.0, hverb, csr)
    }
}
