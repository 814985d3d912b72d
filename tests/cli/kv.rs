//! `dpu bench kv`, and what `dpu kv` refuses before it connects.

use super::*;

const TRACE: &str = "\u{feff}***************** properties *****************\r
\"recordcount\"=\"2\"\r
**********************************************\r
INSERT usertable user1 [ field0=a ] [ b  ]\r
READ usertable user1 [ <all fields>]\r
READ usertable user2 [ <all fields>]\r
DELETE usertable user1\r
READ usertable user1 [ <all fields>]\r
READ usertable user6284781860667377211 [ <all fields>]\r
[OVERALL], RunTime(ms), 10\r
[READ], Operations, 4\r
";

#[test]
fn the_benchmark_measures_only_the_operations() {
    let folder = Folder::new();
    let words = "bench kv --workload A --records 50 --ops 200 --value-size 200 --clients 3";
    let report = folder.dpu(&format!("{words} {ALL_FAULTS} --timeline t.json --plot p.svg")).json();
    let get = |pointer: &str| number(&report, pointer);
    let keys = ["/requests", "/bytes", "/hit_rate", "/mismatches", "/counters/requests"];
    assert_eq!(keys.map(get), [200.0, 40_000.0, 1.0, 0.0, 250.0]);
    assert!((get("/mops") - 200e3 / get("/sim_ns")).abs() < 1e-9);
    assert!(get("/client_latency_ns/p50") >= get("/node_latency_ns/p50") + 2000.0);
    assert!(get("/set_latency_ns/p50") > get("/get_latency_ns/p50"), "a READ takes a round trip");
    assert_eq!(folder.text("t.json").matches("\"request ").count(), 200);
    assert!(folder.text("p.svg").contains("YCSB-A"));
}

#[test]
fn a_trace_is_replayed_as_it_was_saved() {
    let folder = Folder::new();
    folder.write("trace", TRACE);
    let report = folder.dpu("bench kv --trace trace --clients 2 --records 1").json();
    let keys = ["/operations", "/hit_rate", "/mismatches", "/bytes"];
    assert_eq!(keys.map(|key| number(&report, key)), [6.0, 0.5, 0.0, 2.0 * 15.0 + 64.0]);
}

#[test]
fn the_lines_of_a_trace_that_are_ignored_are_counted_and_shown() {
    let folder = Folder::new();
    let raw = "READ latency raw data: op, timestamp(ms), latency(us)\nREAD,1710000000400,21\n";
    let trace = TRACE[3..].replace("INSERT usertable ", "INSERT\u{a0}usertable\u{a0}") + raw;
    folder.write("trace", super::encodings::utf16(&trace));
    let output = folder.dpu("bench kv --trace trace --json").succeeds();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let keys = ["/operations", "/hits", "/ignored_lines"];
    assert_eq!(keys.map(|key| number(&report, key)), [6.0, 1.0, 7.0]);
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(notes.contains("lines 1 to 3: ****") && notes.contains("lines 10 to 13: [OVERALL]"));
}

#[test]
fn what_the_cache_cannot_do_is_refused_by_name() {
    let folder = Folder::new();
    folder.write("scan", TRACE.replace("DELETE usertable user1", "SCAN t k 5 [ <all fields>]"));
    folder.write("large", [0; 4097]);
    let (key, value, node) =
        ("k".repeat(65), "v".repeat(4097), "--node 127.0.0.1 --credentials no");
    for (words, status, cause) in [
        ("bench kv --workload e", 2, "workload E needs scans"),
        ("bench kv --trace scan", 1, "cannot replay scan: line 7: a SCAN"),
        ("bench kv --workload a --value-size 4097", 2, "a value has at most 4096 bytes, not 4097"),
        ("bench kv --workload a --records 0", 2, "at least one record"),
        ("bench kv --workload a --rate 0", 2, "millions of operations a second"),
        ("kv get key", 2, "--node"),
        ("kv touch key --lifetime 0", 2, "without it, an item never expires"),
        (&format!("kv get {key} {node}"), 2, "a key has 1 to 64 bytes, not 65"),
        (&format!("kv set key {value} {node}"), 2, "a value has at most 4096 bytes, not 4097"),
        (&format!("kv set key --value-file large {node}"), 1, "at most 4096 bytes, and large has"),
    ] {
        folder.refuses(&mut folder.dpu(words), status, cause);
    }
}

#[test]
fn a_tenant_file_has_a_quota_only_if_one_is_given() {
    let folder = Folder::new();
    folder.dpu("tenant create plain --state state").succeeds();
    assert!(!folder.text("state/tenants.json").contains("kv"));
    let report = folder.dpu("tenant create small --kv-quota 64KiB --state state").json();
    assert_eq!(report["tenant"]["max_kv_bytes"], 65_536);
    assert!(folder.dpu("tenant list --state state").text().trim_end().ends_with(" 65536"));
}

#[test]
fn batches_count_keys_apart_from_requests() {
    let words = "bench kv --workload c --records 100 --ops 2000 --value-size 8 --batch 20";
    let report = Folder::new().dpu(&format!("{words} --distribution uniform")).json();
    let keys = ["/requests", "/gets", "/hit_rate", "/mismatches"];
    assert_eq!(keys.map(|key| number(&report, key)), [100.0, 2000.0, 1.0, 0.0]);
    assert!((number(&report, "/mkeys") - 20.0 * number(&report, "/mops")).abs() < 1e-6);
}

#[test]
fn each_command_says_what_it_did_or_why_the_cache_declined() {
    let folder = Folder::new();
    let script = r#"
        kv() { "$1" kv "${@:2}" 2>&1 || echo "status $?"; }
        kv $1 replace n 1; kv $1 add n 41 --flags 7 --lifetime 600; kv $1 add n 0 --json
        kv $1 incr n; kv $1 decrement n 50; kv $1 set n 1 --if-version 0
        kv $1 set t text; kv $1 incr t; kv $1 get-many t none n
        version=$($1 kv get n --json | sed -n 's/.*"version": *\([0-9]*\).*/\1/p')
        kv $1 set n 5 --if-version $version; kv $1 touch t --lifetime 1e-6; kv $1 get-many t n
        kv $1 flush; kv $1 get n"#;
    folder.write("script", script);
    let shown = folder.dpu(&format!("run -- bash script {}", env!("CARGO_BIN_EXE_dpu"))).text();
    let shown = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    let miss = "error: the cache does not hold the key status 1";
    let mut rest = shown.as_str();
    for part in [
        miss,
        "\"declined\"",
        "error: the key has a value already status 1 42 0",
        "error: the key's value has another version status 1",
        "error: the key's value is not a decimal number below 2^64 status 1 t text n 0 n 5",
        miss,
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no `{part}` in: {shown}")).1;
    }
}
