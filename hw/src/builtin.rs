//! The accelerators that come with the node. They join it as any other would.

use dpu_abi::aes;
use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description};

use crate::Accelerator;

pub fn all() -> Vec<Box<dyn Accelerator>> {
    vec![Box::new(Aes)]
}

pub fn names() -> Vec<String> {
    all().iter().map(|accelerator| accelerator.name().to_owned()).collect()
}

/// AES-CTR behind the stream adapter.
struct Aes;

impl Accelerator for Aes {
    fn name(&self) -> &str {
        aes::NAME
    }

    fn registers(&self) -> Vec<Description> {
        aes::descriptions()
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        let (key_loads, read_data) = dpu_accel::aes::aes_registers(sizes, csr);
        let verbs = dpu_noc::interleaved::<aes::Arguments>(sizes, hverb, |pieces| {
            dpu_accel::aes::aes_ctr(sizes, pieces, key_loads)
        });
        (verbs, read_data)
    }
}
