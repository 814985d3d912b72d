//! `dpu kv`, the benchmarks, and the tenants' quota.

mod bench;
mod bench_cpu;
mod keys;

use dpu_cli::{Kit, QuotaFlag, Subcommand, values};
use dpu_kv_host::driver::BYTES;

pub fn kit() -> Kit {
    Kit {
        commands: vec![Subcommand::new(
            "kv",
            "Use the key-value cache of a running node",
            keys::run,
        )],
        benchmarks: vec![
            Subcommand::new(
                "kv",
                "YCSB's workloads on the key-value cache, with every result checked",
                bench::run,
            ),
            Subcommand::new(
                "kv-cpu",
                "The same workloads on one core of this machine, as a baseline",
                bench_cpu::run,
            ),
        ],
        quota_flags: vec![QuotaFlag {
            quota: BYTES,
            name: "kv-quota",
            value_name: "BYTES",
            heading: "KV quota",
            parse: quota,
        }],
        ..Kit::default()
    }
}

fn quota(text: &str) -> Result<u64, String> {
    match values::size(text)? {
        0 => Err("to keep a tenant from the cache, leave `kv` out of --accelerators".into()),
        bytes => Ok(bytes),
    }
}
