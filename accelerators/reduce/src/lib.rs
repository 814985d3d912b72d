//! The reducer, which runs collectives among groups of connections. This crate is internal.

#[cfg(feature = "commands")]
pub mod commands;
mod config;
pub mod rtl;

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::sizes::Sizes;
use dpu_driver::HostHalf;
use dpu_hw::{Accelerator, Builtin, Containment, QuotaFlag};
use dpu_reduce_host::abi::{self, Capacity, NAME};
use dpu_reduce_host::driver;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description};

pub const BUILTIN: Builtin = Builtin {
    name: NAME,
    is_default: true,
    read_table: Some(|table| Ok(config::read(table)?.to_bytes())),
    make: |settings| Box::new(Reduce(Capacity::from_bytes(settings).expect("it has been read"))),
    quota_flags: &[QuotaFlag {
        quota: driver::GROUPS,
        name: "groups",
        value_name: "N",
        heading: "Groups",
        parse: config::groups,
    }],
};

struct Reduce(Capacity);

impl Accelerator for Reduce {
    fn name(&self) -> &str {
        NAME
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn containment(&self) -> Option<Containment> {
        None
    }

    fn allows_reordering(&self) -> bool {
        true
    }

    fn registers(&self) -> Vec<Description> {
        abi::descriptions()
    }

    fn takes_segments_at_once(&self) -> bool {
        true
    }

    fn host_half(&self) -> Option<HostHalf> {
        Some(driver::host_half())
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        rtl::reducer(sizes, &self.0, hverb, csr)
    }
}
