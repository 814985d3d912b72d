//! `dpu kv`, `dpu gateway` and the benchmarks.

mod bench;
mod bench_cpu;
mod gateway;
mod keys;

use dpu_cli::{Kit, Subcommand};

pub fn kit() -> Kit {
    Kit {
        commands: vec![Subcommand::new("kv", keys::run), Subcommand::new("gateway", gateway::run)],
        benchmarks: vec![
            Subcommand::new("kv", bench::run),
            Subcommand::new("kv-cpu", bench_cpu::run),
        ],
        ..Kit::default()
    }
}
