//! `dpu generate`.

use std::os::unix::fs::symlink;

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

const CORE: &str = "generate --config node.toml --out";

#[test]
fn an_input_is_never_replaced_or_removed() {
    let folder = Folder::new();
    folder.write_core();
    for flags in [".", ". --force"] {
        let cause = "the output ./rtl/lut.sv and the input rtl/lut.sv are the same file";
        folder.refuses(&mut folder.dpu(&format!("{CORE} {flags}")), 2, cause);
    }
    fs::create_dir(folder.path("out")).unwrap();
    fs::hard_link(folder.path("rtl/table.hex"), folder.path("out/files.f")).unwrap();
    folder.refuses(&mut folder.dpu(&format!("{CORE} out --force")), 2, "the input rtl/table.hex");
    fs::remove_file(folder.path("out/files.f")).unwrap();

    // A file that one run wrote, and that the next no longer makes but reads.
    folder.dpu(&format!("{CORE} out")).succeeds();
    symlink("out/rtl/lut.sv", folder.path("renamed.sv")).unwrap();
    folder.write(
        "node.toml",
        folder.text("node.toml").replace("rtl/lut.sv", "renamed.sv") + "include_dirs = ['rtl']",
    );
    let report = folder.dpu(&format!("{CORE} out --force")).json();
    assert_eq!(report["removed"], serde_json::json!(["opennic/rtl/lut.sv"]));
    assert!(folder.path("renamed.sv").is_file());
}

#[test]
fn edits_and_the_user_s_files_are_replaced_only_by_force() {
    let folder = Folder::new();
    folder.write_core();
    let generate = |flags: &str| folder.dpu(&format!("{CORE} out {flags}"));
    fs::create_dir(folder.path("out")).unwrap();
    folder.write("out/files.f", "mine");
    folder.refuses(&mut generate(""), 1, "out/files.f was not written by `dpu generate`");
    generate("--force").succeeds();

    // A change of the sources would replace other files too, and none of those is touched.
    folder.write("rtl/table.hex", "03 02 01 00\n");
    let written = folder.text("out/rtl/dpu_node.sv");
    folder.write("out/rtl/dpu_node.sv", format!("{written}// mine\n"));
    folder.refuses(&mut generate(""), 1, "out/rtl/dpu_node.sv was edited");
    generate("--force").succeeds();
    assert_eq!(folder.text("out/rtl/dpu_node.sv"), written);
    let mut check = folder.command("sha256sum", "--check .dpu-generated");
    check.current_dir(folder.path("out")).succeeds();

    fs::remove_file(folder.path("out/files.f")).unwrap();
    symlink("/dev/zero", folder.path("out/files.f")).unwrap();
    folder.refuses(&mut generate("--force"), 1, "out/files.f: it is not a regular file");
}

#[test]
fn a_memory_file_that_a_failed_export_left_empty_is_refused() {
    let folder = Folder::new();
    folder.write_core();
    folder.write("rtl/table.hex", "// 4 words\n");
    let cause = "table.hex:1: the memory file holds no words";
    folder.refuses(&mut folder.dpu(&format!("{CORE} out")), 1, cause);
}

#[test]
fn the_copy_of_a_private_source_is_private() {
    let folder = Folder::new();
    folder.write_core();
    folder.set_mode("rtl/table.hex", 0o600);
    folder.after("umask 022;", &folder.dpu(&format!("{CORE} out"))).succeeds();
    assert_eq!(folder.mode("out/rtl/lut.sv"), 0o600);
}

#[test]
fn the_manual_has_the_default_nodes_registers() {
    let folder = Folder::new();
    folder.dpu("generate --out node").succeeds();
    let checked_in = std::fs::read_to_string(crate::call::in_project("docs/registers.md")).unwrap();
    let is_current = folder.text("node/registers.md") == checked_in;
    assert!(is_current, "copy registers.md from the output of `dpu generate` to docs/");
}
