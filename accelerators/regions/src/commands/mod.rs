//! `dpu region` and `dpu bench copy`.

mod bench;
mod region;

use dpu_cli::{Kit, Subcommand};

pub fn kit() -> Kit {
    Kit {
        commands: vec![Subcommand::new("region", region::run)],
        benchmarks: vec![Subcommand::new("copy", bench::run)],
        ..Kit::default()
    }
}
