//! `dpu reduce`, `dpu wordcount` and the benchmarks.

mod arrays;
mod bench;
mod bench_offload;
mod npy;
mod wordcount;

use dpu_cli::{Kit, Subcommand};

pub fn kit() -> Kit {
    Kit {
        commands: vec![
            Subcommand::new("reduce", arrays::run),
            Subcommand::new("wordcount", wordcount::run),
        ],
        benchmarks: vec![
            Subcommand::new("reduce", bench::run),
            Subcommand::new("offload", bench_offload::run),
        ],
        ..Kit::default()
    }
}
