//! AES-CTR and AES-GCM, with a key for each connection. This crate is internal.

#[cfg(feature = "commands")]
pub mod commands;
mod config;
pub mod rtl;

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::sizes::Sizes;
use dpu_aes_host::abi::{self, NAME, Omitted};
use dpu_aes_host::driver;
use dpu_driver::HostHalf;
use dpu_hw::{Accelerator, Builtin, Containment};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description};

use rtl::{BODY_BYTES, Order, aes_core, aes_orders, aes_registers};

pub const BUILTIN: Builtin = Builtin {
    name: NAME,
    is_default: true,
    read_table: Some(config::read),
    make: |settings| Box::new(Aes(config::omitted(settings))),
    quota_flags: &[],
};

/// The core behind the stream adapter.
struct Aes(Omitted);

impl Accelerator for Aes {
    fn name(&self) -> &str {
        NAME
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn containment(&self) -> Option<Containment> {
        None
    }

    fn registers(&self) -> Vec<Description> {
        abi::descriptions()
    }

    fn host_half(&self) -> Option<HostHalf> {
        Some(driver::host_half())
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        let (key_loads, read_data) = aes_registers(sizes, &self.0, csr);
        let orders = |bodies| aes_orders(&self.0, bodies);
        let verbs = dpu_noc::reshaping::<Order>(sizes, hverb, BODY_BYTES, orders, |parts| {
            aes_core(sizes, &self.0, parts, key_loads)
        });
        (verbs, read_data)
    }
}
