//! `dpu kv`, the benchmarks, and the tenants' quota.

mod bench;
mod bench_cpu;
mod keys;

use dpu_cli::{Kit, QuotaFlag, Subcommand, values};
use dpu_kv_host::driver::BYTES;

pub fn kit() -> Kit {
    Kit {
        commands: vec![Subcommand::new("kv", keys::run)],
        benchmarks: vec![
            Subcommand::new("kv", bench::run),
            Subcommand::new("kv-cpu", bench_cpu::run),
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
