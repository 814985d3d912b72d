//! The key-value cache. This crate is internal.

#[cfg(feature = "commands")]
pub mod commands;
mod config;
pub mod rtl;

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::sizes::Sizes;
use dpu_driver::HostHalf;
use dpu_hw::{Accelerator, Builtin, Containment, QuotaFlag};
use dpu_kv_host::abi::{self, Capacity, NAME};
use dpu_kv_host::driver;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description};

pub const BUILTIN: Builtin = Builtin {
    name: NAME,
    is_default: true,
    read_table: Some(|table| Ok(config::read(table)?.to_bytes())),
    make: |settings| Box::new(Kv(Capacity::from_bytes(settings).expect("it has been read"))),
    quota_flags: &[QuotaFlag {
        quota: driver::BYTES,
        name: "kv-quota",
        value_name: "BYTES",
        heading: "KV quota",
        parse: config::quota,
    }],
};

struct Kv(Capacity);

impl Accelerator for Kv {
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

    fn inbox_bytes(&self, _: &Sizes) -> u32 {
        rtl::inbox_bytes(&self.0)
    }

    fn memory_bytes(&self) -> u64 {
        if self.0.is_in_memory { rtl::Layout::of(&self.0).bytes() } else { 0 }
    }

    fn host_half(&self) -> Option<HostHalf> {
        Some(driver::host_half())
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        rtl::cache(sizes, &self.0, hverb, csr)
    }
}
