//! The whole `dpu` command, for a node with two cores of its own.

mod count;
mod tail;

use dpu_direct::{NodeBuilder, StreamCore};

fn main() -> std::process::ExitCode {
    dpu_direct::run(|config| {
        let count = StreamCore::new::<u8>("count", count::count_bytes);
        NodeBuilder::new(config).accelerator(count).accelerator(tail::Tail)
    })
}
