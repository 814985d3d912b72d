//! AES-CTR and AES-GCM, with a key for each connection. This crate is internal.

#[cfg(feature = "commands")]
pub mod commands;
pub mod rtl;

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::sizes::Sizes;
use dpu_aes_host::abi::{self, NAME};
use dpu_aes_host::driver;
use dpu_driver::HostHalf;
use dpu_hw::{Accelerator, Builtin, Containment};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description};

use rtl::{BODY_BYTES, Order, aes_core, aes_orders, aes_registers};

pub const BUILTIN: Builtin =
    Builtin { name: NAME, is_default: true, read_table: None, make: |_| Box::new(Aes) };

/// The core behind the stream adapter.
struct Aes;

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
        let (key_loads, read_data) = aes_registers(sizes, csr);
        let verbs = dpu_noc::reshaping::<Order>(sizes, hverb, BODY_BYTES, aes_orders, |parts| {
            aes_core(sizes, parts, key_loads)
        });
        (verbs, read_data)
    }
}
