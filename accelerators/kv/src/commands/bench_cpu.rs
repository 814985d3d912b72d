//! `dpu bench kv-cpu`: what the cache is compared with.

use anyhow::Result;
use clap::value_parser;
use dpu_cli::Common;
use dpu_cli::summary::{Figures, Style};
use dpu_kv_host::abi::MAX_VALUE_BYTES;
use dpu_kv_host::workload::CpuServer;
use dpu_kv_host::workload::ycsb::Workload;
use serde_json::{Value, json};

/// These bound its memory, at about 1 GiB for the longest values.
const MAX_RECORDS: u64 = 100_000;
const MAX_OPERATIONS: u64 = 2_000_000;

/// The same workloads on one core of this machine, as a baseline
#[derive(clap::Args)]
pub struct Arguments {
    /// YCSB's a, b, c, d or f
    #[arg(long, value_name = "LETTER")]
    workload: Workload,
    /// The records that are loaded first
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = value_parser!(u64).range(1..=MAX_RECORDS))]
    records: u64,
    /// The operations
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    #[arg(value_parser = value_parser!(u64).range(1..=MAX_OPERATIONS))]
    ops: u64,
    /// The bytes in each value
    #[arg(long, value_name = "BYTES", default_value_t = 64)]
    #[arg(value_parser = value_parser!(u64).range(..=MAX_VALUE_BYTES as u64))]
    value_size: u64,
    /// Operations arrive at random (Poisson), at this many million a second
    #[arg(long, value_name = "MILLIONS", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    rate: u32,
    /// Decides the operations and their arrivals
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let &Arguments { workload, records, ops: operations, value_size, rate, seed } = arguments;
    let (value_bytes, rate) = (value_size as usize, rate.into());
    let outcome = CpuServer { workload, records, operations, value_bytes, rate, seed }.run();
    let lookup_nanos = outcome.busy.as_nanos().max(1) as f64 / outcome.requests as f64;
    let mops = 1000.0 / lookup_nanos;

    let json = json!({
        "simulated": false,
        "requests": outcome.requests,
        "lookup_ns": lookup_nanos,
        "mops": mops,
        "server_latency_ns": Value::from(outcome.all.latency()),
        "get_latency_ns": Value::from(outcome.gets.latency()),
        "set_latency_ns": Value::from(outcome.sets.latency()),
        "server_latency_cdf": outcome.all.distribution(),
    });
    let latency = outcome.all.latency().map(|it| format!("{it}, modelled"));
    let rows = vec![
        ("Lookup", format!("{lookup_nanos:.0} ns, or {mops:.1} million a second, measured")),
        ("With its wait", latency.unwrap_or_default()),
    ];
    Figures { json, rows }.print(Style::choose(common.json, &[])?)
}
