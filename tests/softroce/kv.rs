//! The key-value cache from the guest: `dpu kv`, `dpu bench kv` and the C example.

use crate::client::{CREDENTIALS, NODE, Tenancy, dpu, report};

#[test]
fn the_commands_and_the_c_example_use_the_cache() {
    let Some(mut tenancy) = Tenancy::open(&[]) else { return };
    let guest = tenancy.lab.guest();
    guest.run(&dpu("kv set small 'rides along'"));
    guest.run(&format!(
        "head -c 4096 /bin/plain >/tmp/in; {}",
        dpu("kv set large --value-file /tmp/in")
    ));
    tenancy.refuses(&dpu("kv set large --value-file /bin/plain"), "at most 4096 bytes");

    let guest = tenancy.lab.guest();
    guest.run(&format!("{} && cmp /tmp/in /tmp/out", dpu("kv get large -o /tmp/out --mtu 1024")));
    assert_eq!(report(&guest.run(&dpu("kv get small --json")))["value"], "rides along");
    assert_eq!(report(&guest.run(&dpu("kv delete small --json")))["found"], true);
    let counts = guest.run(&format!("cache {NODE} {CREDENTIALS} ann bo ann"));
    assert!(counts.contains("ann: 2") && counts.contains("bo: 1"), "{counts}");
    tenancy.refuses(&dpu("kv get small"), "the cache does not hold the key");

    let words =
        "bench kv --workload a --records 20 --ops 200 --value-size 0..1500 --clients 2 --json";
    let report = report(&tenancy.lab.guest().run(&dpu(words)));
    assert_eq!([&report["requests"], &report["mismatches"]], [200, 0]);
    assert_eq!((&report["hit_rate"], &report["simulated"]), (&1.0.into(), &false.into()));
    let counters = tenancy.lab.close();
    assert_eq!(counters.get("requests"), 6 + 6 + 220);
    counters.assert_zero(&["qp_failures", "rx_access_errors"]);
}
