//! `dpu program` and `dpu bench walk`.

mod bench;
mod program;

use dpu_cli::{Kit, Subcommand};

pub fn kit() -> Kit {
    Kit {
        commands: vec![Subcommand::new("program", program::run)],
        benchmarks: vec![Subcommand::new("walk", bench::run)],
        ..Kit::default()
    }
}
