//! What each layer may know of the others.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The folders of the crates that serve any accelerator.
const GENERIC: [&str; 10] = [
    "chart",
    "cli",
    "host-driver/agent",
    "host-driver/card",
    "host-driver/client",
    "host-driver/driver",
    "host-driver/protocol",
    "hw",
    "sim",
    "workload",
];
const NAMES: [&str; 5] = ["aes", "kv", "gcm", "reduce", "collective"];

/// The Rust sources under `folder`, without tests.
fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| !path.ends_with("tests") && !path.ends_with("tests.rs"));
    let found = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    found.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// The lines of `text` that name an accelerator, outside the examples in its documentation.
fn mentions(text: &str) -> Vec<&str> {
    let mut is_example = false;
    let names_one = |line: &&str| {
        is_example ^= line.trim_start().starts_with("//") && line.contains("```");
        // `Iterator::reduce` is no accelerator.
        let line = line.replace(".reduce(", "").to_lowercase();
        !is_example && NAMES.iter().any(|name| line.contains(name))
    };
    text.lines().filter(names_one).collect()
}

#[test]
fn generic_crates_know_no_accelerator_by_name() {
    assert_eq!(mentions("/// ```\n/// aes\n/// ```\nlet max_KV = 1;"), ["let max_KV = 1;"]);
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = GENERIC.iter().chain(&["hdl-gen", "src"]);
    let mut found = Vec::new();
    for path in folders.flat_map(|folder| sources(&root.join(folder))) {
        let text = fs::read_to_string(&path).unwrap();
        found.extend(mentions(&text).iter().map(|line| format!("{}: {line}", path.display())));
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

/// Each package that `cargo build` compiles with these arguments, and its features.
fn compiled(arguments: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args("tree --locked --offline --edges normal,build --prefix none".split(' '));
    let output = cargo.args(["--format", "{p} {f}"]).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_client_compiles_no_emitter_no_rmt_compiler_no_agent_and_no_rtl() {
    for client in ["--package dpu-client", "--package dpu-direct --no-default-features"] {
        let packages = compiled(client);
        let line_of = |name: &str| packages.lines().find(|it| it.starts_with(&format!("{name} ")));
        for absent in ["dpu-agent", "dpu-driver", "dpu-rmt-program", "dpu-hw", "dpu-kv", "rcgen"] {
            assert_eq!(line_of(absent), None, "{client}");
        }
        assert!(!line_of("hdl-gen").unwrap().rsplit(')').next().unwrap().contains("emit"));
    }
}

#[test]
fn an_agent_compiles_no_simulator() {
    let packages = compiled("--package dpu-direct --no-default-features --features agent");
    let has = |name: &str| packages.lines().any(|it| it.starts_with(&format!("{name} ")));
    assert!(has("dpu-agent"));
    for absent in ["dpu-sim", "dpu-workload", "hdl-testbench", "hdl-synth", "dpu-chart"] {
        assert!(!has(absent), "{absent}");
    }
}
