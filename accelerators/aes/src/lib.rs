//! AES-CTR and AES-GCM, with a key for each connection. This crate is internal.

#[cfg(feature = "commands")]
pub mod commands;
mod config;
pub mod rtl;

use std::mem;

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::sizes::Sizes;
use dpu_aes_host::abi::{self, NAME, Omitted};
use dpu_aes_host::driver;
use dpu_driver::HostHalf;
use dpu_hw::{Accelerator, Builtin, Containment, Limits, StepKind, lend};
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

    fn allows_reordering(&self) -> bool {
        true
    }

    fn registers(&self) -> Vec<Description> {
        abi::descriptions()
    }

    fn host_half(&self) -> Option<HostHalf> {
        Some(driver::host_half())
    }

    fn as_step(&self) -> Option<StepKind> {
        Some(StepKind {
            limits: Limits { argument_bits: 8 * BODY_BYTES, ..Limits::DEFAULT },
            // A body of zeros would be counter mode from zero, the same keystream every time.
            counts_arguments: true,
            is_exclusive: false,
            gives_unverified: !self.0.gcm,
        })
    }

    fn build(&self, sizes: &Sizes, mut hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        let (key_loads, read_data) = aes_registers(sizes, &self.0, csr);
        let orders = |bodies| aes_orders(&self.0, bodies);
        let core = |parts| aes_core(sizes, &self.0, parts, key_loads);
        let (chains, mut served) = (mem::take(&mut hverb.links.to_steps), Vec::new());
        let mut verbs = dpu_noc::reshaping::<Order>(sizes, hverb, BODY_BYTES, orders, |parts| {
            let results;
            (results, served) = lend::<Order>(parts, chains, orders, core);
            results
        });
        verbs.links.from_steps = served;
        (verbs, read_data)
    }
}
