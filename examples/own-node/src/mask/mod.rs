//! An accelerator with a host half. It XORs the 8 bytes of its argument with a secret that each
//! connection loads through the agent. That shows the interface, and is no cipher.

mod driver;
mod rtl;

use dpu_direct::host::HostHalf;
use dpu_direct::{Accelerator, HverbIn, HverbOut, Sizes};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, CsrBusSig, Description, Ro};

/// The code of its own error.
const NO_SECRET: u32 = 1;

/// What the hardware keeps for a connection.
#[derive(Bundle, Clone, Copy, Default)]
pub struct Entry {
    secret: [u8; 8],
    is_loaded: bool,
}

#[derive(Bundle, Clone, Copy)]
pub struct Load {
    connection: u16,
    entry: Entry,
}

hdl_gen::registers! {
    /// Replaces a connection's entry. No register shows a secret.
    pub const LOAD: Command<Load, ()> = Command::at(0x00);
    /// The requests that came without a secret.
    pub const REFUSED: Ro<u64> = Ro::at(0x20);
}

pub struct Mask;

impl Accelerator for Mask {
    fn name(&self) -> &str {
        "mask"
    }

    // A request meets only its own connection's secret, which the driver erases.
    fn is_shared(&self) -> bool {
        true
    }

    fn registers(&self) -> Vec<Description> {
        descriptions()
    }

    fn inbox_bytes(&self, _: &Sizes) -> u32 {
        0
    }

    fn host_half(&self) -> Option<HostHalf> {
        let half = HostHalf::new(driver::Secrets::default)
            .calls(&["load_secret"])
            .quotas(&[driver::QUOTA])
            .errors(&[(NO_SECRET, "the connection has loaded no secret")])
            .counter("refused", REFUSED);
        Some(half)
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        rtl::mask_words(sizes, hverb, csr)
    }
}
