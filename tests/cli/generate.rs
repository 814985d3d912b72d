//! `dpu generate`.

use super::*;

#[test]
fn two_runs_give_the_same_bytes() {
    let [first, second] = [Folder::new(), Folder::new()];
    first.dpu("generate --out").arg("deep/a node").succeeds();
    second.dpu("generate --out").arg(second.path("deep/a node")).succeeds();
    assert!(first.contents() == second.contents());
    first.dpu("generate --out").arg("deep/a node").succeeds();
    assert!(first.contents() == second.contents());
}

#[test]
fn the_file_list_names_all_the_rtl() {
    let folder = Folder::new();
    let report = folder.dpu("generate --out .").json();
    let list = folder.text("files.f");
    assert!(list.lines().any(|line| line == "rtl/dpu_node.sv"));
    assert_eq!(list.lines().count(), fs::read_dir(folder.path("rtl")).unwrap().count());
    for path in list.lines() {
        let module = path.strip_prefix("rtl/dpu_").unwrap().strip_suffix(".sv").unwrap();
        assert!(folder.text(path).contains(&format!("module dpu_{module}")), "{path}");
    }
    for name in list.lines().chain(["files.f", "registers.md", "registers.h"]) {
        assert!(report["files"].as_array().unwrap().contains(&name.into()), "{name}");
        assert!(folder.path(name).is_file());
    }
}

#[test]
fn another_configuration_leaves_no_stale_file_and_spares_the_users() {
    let [reused, fresh] = [Folder::new(), Folder::new()];
    reused.dpu("generate --out .").succeeds();
    let default_node = reused.contents();
    for folder in [&reused, &fresh] {
        fs::create_dir_all(folder.path("rtl")).unwrap();
        folder.write("rtl/dpu_mine.sv", "module dpu_mine; endmodule");
        folder.write("small.toml", "\u{feff}[sizes]\r\nqueue_pairs = 16\r\nslots = 64\r\n");
        folder.dpu("--config small.toml generate --out .").succeeds();
    }
    let small_node = reused.contents();
    assert!(small_node == fresh.contents());
    assert!(default_node.iter().any(|(path, bytes)| small_node.get(path) != Some(bytes)));
    assert!(reused.path("rtl/dpu_mine.sv").exists());
}
