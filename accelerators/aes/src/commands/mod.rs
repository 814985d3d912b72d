//! `dpu aes`, and the benchmarks.

mod bench;
mod bench_core;
mod file;
mod key;
mod values;

use dpu_aes_host::abi::{Mode, NAME};
use dpu_aes_host::client;
use dpu_cli::{Kit, Subcommand};
use dpu_workload::Neighbour;

pub fn kit() -> Kit {
    let control = client::load_key(Mode::Ctr, &[0; 16]);
    Kit {
        commands: vec![Subcommand::new("aes", file::run)],
        benchmarks: vec![
            Subcommand::new("aes", bench::run),
            Subcommand::new("aes-core", bench_core::run),
        ],
        neighbour: Some(Neighbour { accelerator: NAME, control, request: || client::ctr([0; 16]) }),
    }
}
