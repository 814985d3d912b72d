//! `dpu bench reduce` and `dpu bench offload`.

use crate::{ALL_FAULTS, Folder, Run, number};

/// How many such elements the well-formed chart `plot.svg` has.
fn count(folder: &Folder, element: &str) -> usize {
    let script = format!(
        "import xml.etree.ElementTree as tree; print(len(tree.parse('plot.svg').findall('.//{{*}}{element}')))"
    );
    folder.command("/usr/bin/python3", "-c").arg(script).text().trim().parse().unwrap()
}

#[test]
fn a_collective_is_measured_checked_and_drawn() {
    let folder = Folder::new();
    let words = "bench reduce --workers 3 --size 40KiB --sparse --zero-blocks 0.5 --plot plot.svg";
    let report = folder.dpu(&format!("{words} {ALL_FAULTS}")).json();
    let at = |key| number(&report, key);
    assert_eq!([at("/bytes"), at("/mismatches"), at("/requests")], [122_880.0, 0.0, 3.0]);
    assert!((at("/goodput_gbps") - 3.0 * at("/worker_gbps")).abs() < 0.01, "{report}");
    assert_eq!(count(&folder, r#"polyline[@stroke-width="2"]"#), 1);
}

#[test]
fn a_reduce_scatter_of_another_type_is_checked_too() {
    let words = "bench reduce --collective reduce-scatter --dtype bfloat16 --op avg --size 40KiB";
    let report = Folder::new().dpu(words).json();
    assert_eq!((&report["dtype"], &report["mismatches"]), (&"bfloat16".into(), &0.into()));
    assert!((number(&report, "/input_gbps") / number(&report, "/output_gbps") - 4.0).abs() < 0.01);
}

#[test]
fn the_offload_sweep_has_every_case_and_says_what_is_modelled() {
    let folder = Folder::new();
    let report = folder.dpu("bench offload --workers 3,2 --size 4KiB,16KiB --plot plot.svg").json();
    assert_eq!((&report["computation"], &report["mismatches"]), (&"modelled".into(), &0.into()));
    let cases = report["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 16);
    for case in cases {
        let at = |key| number(case, key);
        assert!(at("/port_ns") < at("/communication_ns"), "{case}");
        assert!(at("/overlapped_ns") >= at("/computation_ns") && at("/efficiency") > 0.9, "{case}");
    }
    // Two charts have eight lines each, with a dot for each size.
    assert_eq!(count(&folder, "circle"), 2 * 8 * 2);
    assert!(folder.text("plot.svg").contains("modelled computation"));
}

#[test]
fn what_is_beyond_a_limit_is_wrong_usage() {
    let folder = Folder::new();
    for (words, cause) in [
        ("reduce --size 1001", "no whole number of 4-byte elements"),
        ("reduce --dtype f32", "the types are int32, float32"),
        ("reduce --size 12 --collective reduce-scatter", "3 elements is no 4 equal pieces"),
        ("reduce --dtype float64 --workers 32", "at most 2 GiB together"),
        ("reduce --sparse --collective broadcast", "--sparse needs --collective all-reduce"),
        ("offload --workers 2,65", "2 to 64 workers, not 65"),
        ("offload --workers 64", "at most 2 GiB together"),
    ] {
        folder.refuses(&mut folder.dpu(&format!("bench {words}")), 2, cause);
    }
}
