//! `dpu synth`, on a block that maps in seconds.

use crate::{Folder, Run, number};

#[test]
fn one_block_is_mapped_alone() {
    let folder = Folder::new();
    folder.refuses(&mut folder.dpu("synth --block rocket"), 2, "its blocks are aes, ");
    folder.refuses(&mut folder.dpu("synth --block rmt --board u50"), 2, "cannot be used with");

    let report = folder.dpu("synth --block control").json();
    let [total, logic, ram] = ["/total_luts", "/luts", "/lutram"].map(|it| number(&report, it));
    assert!(total == logic + ram && (100.0..5000.0).contains(&total), "{report}");
    let modules = report["modules"].as_object().unwrap().values();
    assert_eq!(modules.map(|module| number(module, "/total_luts")).sum::<f64>(), total);
    assert_eq!(report["block"], "control");
}

#[test]
fn routing_needs_a_block_and_nextpnr() {
    let folder = Folder::new();
    folder.refuses(&mut folder.dpu("synth --route"), 2, "--block");
    let mut route = folder.dpu("synth --block control --route");
    folder.refuses(route.env("NEXTPNR", "absent"), 1, "cannot run `absent`; install nextpnr");
}

#[test]
#[ignore = "it needs nextpnr for the ECP5"]
fn a_part_of_a_block_is_routed() {
    let report = Folder::new().dpu("synth --block control/axi_lite_slave --route").json();
    assert!(number(&report, "/route/mhz") > 95.0 && number(&report, "/route/cells") > 10.0);
    assert_eq!(report["route"]["relative"], true);
}

#[test]
#[ignore = "a soak of over a minute"]
fn the_example_core_keeps_every_rule() {
    let config = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/deflate/node.toml");
    let report = Folder::new().dpu("synth --block deflate --config").arg(config).json();
    assert!(number(&report, "/fan_out/logic/loads") <= 600.0, "{report}");
}
