//! Sends back a call's input, and what arrives on a bound QP. This crate is internal.

/// It has no commands of its own.
#[cfg(feature = "commands")]
pub mod commands {
    pub fn kit() -> dpu_cli::Kit {
        dpu_cli::Kit::default()
    }
}
pub mod rtl;

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::sizes::Sizes;
use dpu_hw::{Accelerator, Builtin, Containment};
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

const NAME: &str = "echo";

pub const BUILTIN: Builtin = Builtin {
    name: NAME,
    is_default: true,
    read_table: None,
    make: |_| Box::new(Echo),
    quota_flags: &[],
};

struct Echo;

impl Accelerator for Echo {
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

    fn inbox_bytes(&self, _: &Sizes) -> u32 {
        // What its lanes can ask for together. Calls share it.
        64 * 1024
    }

    fn sram_bytes(&self, sizes: &Sizes) -> u32 {
        rtl::window_bytes(sizes)
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, _: CsrBusSig) -> (HverbOut, UInt) {
        (rtl::echo_core(sizes, hverb), uint(32, 0))
    }
}
