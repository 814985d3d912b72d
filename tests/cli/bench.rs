//! `dpu bench`.

use super::*;

#[test]
fn the_json_has_every_key_and_its_figures_agree() {
    let report = Folder::new().dpu("bench aes --size 4KiB --requests 50 --clients 4").json();
    let get = |pointer: &str| number(&report, pointer);
    assert_eq!([get("/bytes"), get("/requests"), get("/mismatches")], [204_800.0, 50.0, 0.0]);
    assert!((get("/sim_ns") - 4.0 * get("/cycles")).abs() < 4.0);
    assert!((get("/goodput_gbps") - 8.0 * get("/bytes") / get("/sim_ns")).abs() < 1e-9);
    assert!((get("/mops") - 50e3 / get("/sim_ns")).abs() < 1e-9);
    assert!(get("/goodput_gbps") < 98.0, "faster than the wire");
    assert!((0.9..=1.0).contains(&get("/fairness")));
    assert!(get("/wall_s") > 0.0 && get("/cycles_per_wall_s") > 0.0);

    let [node, client] = ["node", "client"]
        .map(|side| ["p50", "p99", "max"].map(|key| get(&format!("/{side}_latency_ns/{key}"))));
    assert!(node.is_sorted() && client.is_sorted());
    assert!(node[0] >= 2000.0, "a READ takes a round trip");
    assert!(client[0] >= node[0] + 2000.0, "the request and its answer take another");

    assert!(get("/counters/rx_frames") >= 100.0 && get("/counters/tx_frames") >= 100.0);
    for counter in ["rx_icrc_errors", "retransmits", "whitelist_drops"] {
        assert_eq!(report["counters"][counter], 0, "{counter}");
    }
}

#[test]
fn under_faults_each_request_runs_once_and_the_seed_decides_the_run() {
    let run = |seed: u64| {
        let words = "bench aes --size 3000 --requests 100 --clients 3 --depth 4 --key-bits 256";
        let mut report = Folder::new().dpu(&format!("{words} {ALL_FAULTS} --seed {seed}")).json();
        assert_eq!(report["mismatches"], 0);
        assert_eq!(report["counters"]["requests"], 100);
        assert_eq!(report["counters"]["completions"], 100);
        report.as_object_mut().unwrap().retain(|key, _| !key.contains("wall"));
        report
    };
    let first = run(1);
    assert_eq!(first, run(1));
    assert_ne!(first, run(2));
}

#[test]
fn requests_may_be_empty_and_fewer_than_the_clients() {
    let report = Folder::new().dpu("bench aes --size 0 --requests 2 --clients 5").json();
    assert_eq!([&report["requests"], &report["bytes"], &report["mismatches"]], [2, 0, 0]);
    assert!(report["fairness"].is_null());
}

#[test]
fn the_link_delay_is_paid_four_times() {
    let time = |delay: u64| {
        let words = format!("bench aes --size 64 --requests 1 --link-delay {delay}");
        number(&Folder::new().dpu(&words).json(), "/sim_ns")
    };
    let added = time(3000) - time(1000);
    assert!((added - 8000.0).abs() < 100.0, "{added} ns");
}

#[test]
fn the_plot_is_well_formed_labelled_and_under_the_line_rate() {
    let folder = Folder::new();
    let words = "bench aes --size 64KiB --requests 32 --clients 2 --plot plot.svg";
    folder.dpu(&format!("{words} {ALL_FAULTS}")).succeeds();
    // The heights of the grid's highest line and then of the curve's points, counted from the top.
    let script = r#"import xml.etree.ElementTree as tree
svg = tree.parse('plot.svg')
print(min(int(it.get('y1')) for it in svg.findall('{*}line')))
for point in svg.find('{*}polyline[@stroke-width="2"]').get('points').split():
    print(point.split(',')[1])"#;
    let heights = folder.command("/usr/bin/python3", "-c").arg(script).text();
    let heights: Vec<u32> = heights.lines().map(|it| it.parse().unwrap()).collect();
    assert!(heights.len() > 21 && heights.iter().all(|&it| it >= heights[0]), "{heights:?}");
    let svg = folder.text("plot.svg");
    assert!(svg.contains("Simulated goodput"));
    let top = svg.rsplit("text-anchor=\"end\"").next().unwrap().lines().nth(1);
    assert_eq!(top, Some("100"), "the line of 100 Gb/s is not at the top");
}

#[test]
fn plain_verbs_are_measured_and_checked_under_faults() {
    for op in ["write", "READ"] {
        let words = format!("bench rdma --op {op} --size 5000 --messages 200 --qps 6 --clients 2");
        let report = Folder::new().dpu(&format!("{words} {ALL_FAULTS}")).json();
        let get = |pointer: &str| number(&report, pointer);
        assert_eq!([get("/bytes"), get("/requests"), get("/mismatches")], [1e6, 200.0, 0.0]);
        assert!((get("/goodput_gbps") - 8e6 / get("/sim_ns")).abs() < 1e-9);
        assert!(get("/counters/client_retransmits") > 0.0);
    }
}

#[test]
fn plain_verbs_beyond_the_node_are_refused() {
    let folder = Folder::new();
    let bench = |words: &str| folder.dpu(&format!("bench rdma --op write --messages 1 {words}"));
    folder.refuses(&mut bench("--size 2MiB"), 2, "shared SRAM of 1048576 bytes");
    folder.refuses(&mut bench("--size 64 --qps 1025"), 2, "1 to 1024");
    folder.refuses(&mut bench("--size 64 --qps 1 --clients 2"), 2, "a queue pair of its own");
}

#[test]
fn plain_verbs_on_a_dead_link_name_the_cause() {
    let folder = Folder::new();
    for words in ["bench rdma --op write --size 64 --messages 3", "bench congestion --flows 2"] {
        let bench = |loss: &str| folder.dpu(&format!("{words} --plot plot.svg --loss {loss}"));
        folder.refuses(&mut bench("1"), 1, "it was asked; the link lost or corrupted");
        folder.refuses(&mut bench("-0.1"), 2, "a chance from 0 to 1");
    }
}

#[test]
fn time_outs_do_not_stretch_with_the_link() {
    let folder = Folder::new();
    let aes = |delay: u32| {
        folder.dpu(&format!("bench aes --size 8KiB --requests 1 --link-delay {delay}"))
    };
    let report = aes(5_000_000).json();
    assert!(number(&report, "/counters/timeouts") > 0.0 && report["mismatches"] == 0);
    folder.refuses(&mut aes(1_000_000_000), 1, "none of its retries was answered");
    let flows =
        "bench congestion --direction in --flows 1 --settle 0 --measure 1 --link-delay 5000000";
    folder.refuses(&mut folder.dpu(flows), 1, "the peer did not answer");
}

#[test]
fn empty_messages_do_not_flood_the_log() {
    let output = Folder::new().dpu("bench rdma --op write --size 0 --messages 200").succeeds();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(log.matches("Measuring").count() < 20, "{log}");
}

#[test]
fn a_bottleneck_reports_each_flow_and_its_marks() {
    let words = "bench congestion --direction in --flows 3 --settle 0 --measure 100";
    let folder = Folder::new();
    let report = folder.dpu(&format!("{words} --plot plot.svg")).json();
    let gbps = 8.0 * number(&report, "/bytes") / number(&report, "/sim_ns");
    assert!(gbps > 40.0 && (gbps - number(&report, "/goodput_gbps")).abs() < 1e-9, "{gbps}");
    assert!(folder.text("plot.svg").contains("3 flows into 100 Gb/s"));
    folder.refuses(&mut folder.dpu(&format!("{words} --timeline new")), 2, "--timeline shows");
    assert_eq!(report["flow_gbps"].as_array().unwrap().len(), 3);
    assert!(number(&report, "/marks") > 0.0 && number(&report, "/counters/tx_cnps") > 0.0);
    assert!((0.5..=1.0).contains(&number(&report, "/utilisation")));
}

#[test]
fn the_cpu_baseline_makes_two_requests_of_a_read_modify_write() {
    let report = Folder::new().dpu("bench kv-cpu --workload f --records 100 --ops 2000").json();
    assert!((2850.0..3150.0).contains(&number(&report, "/requests")), "{report}");
    assert!(report["simulated"] == false && report["set_latency_ns"].is_object());
}
