//! eBPF programs, whose helpers are verbs on regions. This crate is internal.

#[cfg(feature = "commands")]
pub mod commands;
mod config;
mod rtl;

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::sizes::Sizes;
use dpu_driver::HostHalf;
use dpu_hw::{Accelerator, Builtin, Containment};
use dpu_programs_host::abi::{self, Capacity, NAME, VERBS_PER_THREAD};
use dpu_programs_host::driver;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description};

pub const BUILTIN: Builtin = Builtin {
    name: NAME,
    is_default: false,
    read_table: Some(|table| Ok(config::read(table)?.to_bytes())),
    make: |settings| Box::new(Programs(Capacity::from_bytes(settings).expect("it has been read"))),
    quota_flags: &[],
};

struct Programs(Capacity);

impl Accelerator for Programs {
    fn name(&self) -> &str {
        NAME
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn containment(&self) -> Option<Containment> {
        None
    }

    fn region_labels(&self) -> usize {
        self.0.threads as usize * VERBS_PER_THREAD
    }

    fn recalls_requests(&self) -> bool {
        true
    }

    fn inbox_bytes(&self, _: &Sizes) -> u32 {
        0
    }

    // It makes no READ of its own.
    fn takes_segments_at_once(&self) -> bool {
        true
    }

    fn registers(&self) -> Vec<Description> {
        abi::descriptions()
    }

    fn host_half(&self) -> Option<HostHalf> {
        Some(driver::host_half())
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        rtl::processor(sizes, &self.0, hverb, csr)
    }
}
