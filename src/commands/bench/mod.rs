//! `dpu bench`: rates and latencies.

mod call;
mod congestion;
mod rdma;

use dpu_cli::Subcommand;

pub fn benchmarks() -> Vec<Subcommand> {
    let own = dpu_builtin::kits().into_iter().flat_map(|kit| kit.benchmarks);
    let general = [
        Subcommand::new("call", call::run),
        Subcommand::new("rdma", rdma::run),
        Subcommand::new("congestion", congestion::run),
    ];
    own.chain(general).collect()
}
