//! `dpu reduce`, `dpu wordcount`, the benchmarks, and the tenants' quota.

mod arrays;
mod bench;
mod bench_offload;
mod npy;
mod wordcount;

use dpu_cli::{Kit, QuotaFlag, Subcommand};
use dpu_reduce_host::driver::GROUPS;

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
        quota_flags: vec![QuotaFlag {
            quota: GROUPS,
            name: "groups",
            value_name: "N",
            heading: "Groups",
            parse: groups,
        }],
        ..Kit::default()
    }
}

fn groups(text: &str) -> Result<u64, String> {
    let count = text.parse().ok().filter(|it| (1..=1 << 16).contains(it));
    count.ok_or("expected a number from 1 to 65536".into())
}
