//! `dpu bench`: rates and latencies.

mod call;
mod congestion;
mod rdma;

use dpu_cli::Subcommand;

pub fn benchmarks() -> Vec<Subcommand> {
    let own = dpu_builtin::kits().into_iter().flat_map(|kit| kit.benchmarks);
    let general = [
        Subcommand::new(
            "call",
            "One file through any stream accelerator, again and again, and what limits the rate",
            call::run,
        ),
        Subcommand::new(
            "rdma",
            "Plain WRITEs or READs of the shared SRAM, with the data checked",
            rdma::run,
        ),
        Subcommand::new(
            "congestion",
            "Flows that share one bottleneck of a switch, under DCQCN",
            congestion::run,
        ),
    ];
    own.chain(general).collect()
}
