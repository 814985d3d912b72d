//! The whole `dpu` command, for a node with three cores of its own.

mod count;
mod mask;
mod tail;

use dpu_direct::{NodeBuilder, StreamCore};

fn main() -> std::process::ExitCode {
    dpu_direct::run(|config| {
        // Its only sum is cleared by its reset, so tenants may share it.
        let count = StreamCore::new::<u8>("count", count::count_bytes).shared();
        NodeBuilder::new(config).accelerator(count).accelerator(tail::Tail).accelerator(mask::Mask)
    })
}
