//! Generates `include/dpu_client.h` from the library's source, and checks that it is complete.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};

const RENEW: &str = "DPU_RENEW_HEADER";
const HEADER: &str = "include/dpu_client.h";

const START: &str = r#"// The client of a DPU-Direct node, for C99 and C++. Link with -ldpu_client. See docs/client.md.
//
// Any thread may call any function at any time, except that nothing may use a connection during or
// after its dpu_disconnect. The child of a fork must leave its parent's connections alone.
//
// Each structure starts with its size, and grows only at its end. Start from its _INIT macro; zero
// always means the default.
//
// This file is generated from the library's Rust source, so make changes there.

#ifndef DPU_CLIENT_H
#define DPU_CLIENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
"#;
const END: &str = "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n";

/// Each chapter's title and sources. In a single run, cbindgen would put all constants first, then
/// all types, and then all functions.
const CHAPTERS: [(&str, &[&str]); 11] = [
    ("Statuses", &["status.rs"]),
    ("Connections and requests", &["lib.rs", "arguments.rs"]),
    ("GPU memory", &["dma_buf.rs"]),
    ("AES-GCM", &["gcm.rs"]),
    ("Chains: see docs/chains.md", &["chain.rs"]),
    ("The tenant's key-value cache: see docs/kv.md", &["kv.rs"]),
    ("The cache's flags, lifetimes, versions, counters and batches", &["kv_items.rs"]),
    ("Pools: see docs/pools.md", &["pool.rs"]),
    ("Groups and collectives", &["collective.rs"]),
    ("Regions and programs: see docs/regions.md and docs/programs.md", &["regions.rs"]),
    ("Simulated nodes: see docs/simulated-node.md", &["simulation.rs"]),
];

fn declarations(files: &[&str]) -> String {
    let mut config = Config::default();
    (config.language, config.style) = (Language::C, Style::Type);
    (config.no_includes, config.usize_is_size_t, config.tab_width) = (true, true, 4);
    config.documentation_style = DocumentationStyle::C99;
    config.export.rename.insert("Status".into(), "dpu_status".into());
    config.export.include.push("dpu_key_count".into());
    // cbindgen follows `mod` lines, so it gets a folder with this chapter's files alone.
    let folder = tempfile::tempdir().unwrap();
    for file in files {
        fs::copy(Path::new("src").join(file), folder.path().join(file)).unwrap();
    }
    let builder = Builder::new().with_config(config).with_src(folder.path().join(files[0]));
    let mut text = Vec::new();
    builder.generate().unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}

/// Gives a structure its tag, and its `_INIT` macro if it starts with its size.
fn complete(item: &str) -> String {
    let Some((comment, rest)) = item.split_once("typedef struct {\n") else { return item.into() };
    let (body, name) = rest.trim_end_matches(';').rsplit_once("} ").unwrap();
    let item = format!("{comment}typedef struct {name} {{\n{rest}");
    let Some(fields) = body.strip_prefix("    size_t size;\n") else { return item };
    let zero = |field: &str| match field {
        _ if field.contains('*') => ", NULL",
        _ if field.contains('[') => ", {0}",
        _ => ", 0",
    };
    let zeros: String = fields.lines().filter(|it| !it.starts_with("    //")).map(zero).collect();
    format!("{item}\n\n#define {}_INIT {{sizeof({name}){zeros}}}", name.to_uppercase())
}

/// Makes enumerators of cbindgen's macros, since C++ may write `::DPU_OK`.
fn enumeration(constants: &[&str]) -> String {
    let line = |line: &str| match line.strip_prefix("#define ") {
        Some(constant) => format!("    {},\n", constant.replacen(' ', " = ", 1)),
        None => format!("    {line}\n"),
    };
    let body: String = constants.iter().flat_map(|it| it.lines()).map(line).collect();
    format!("\nenum {{\n{}\n}};\n", body.trim_end_matches([',', '\n']))
}

fn generate() -> String {
    let mut header = String::from(START);
    for (title, files) in CHAPTERS {
        header += &format!("\n// {:=<97}\n", format!("==== {title} "));
        let declarations = declarations(files);
        let items = Vec::from_iter(declarations.trim().split("\n\n"));
        for run in items.chunk_by(|a, b| a.contains("#define") && b.contains("#define")) {
            header += &match run[0].contains("#define") {
                true => enumeration(run),
                false => format!("\n{}\n", complete(run[0])),
            };
        }
    }
    header + END
}

#[test]
fn the_header_is_what_the_source_generates() {
    let header = generate();
    if env::var_os(RENEW).is_some() {
        fs::write(HEADER, &header).unwrap();
    }
    assert!(
        fs::read_to_string(HEADER).unwrap() == header,
        "{HEADER} is stale; renew it with `{RENEW}=1 cargo test -p dpu-client --test header`"
    );
}

#[test]
fn every_source_file_is_in_a_chapter() {
    for file in fs::read_dir("src").unwrap().map(|it| it.unwrap().file_name()) {
        let is_listed = CHAPTERS.iter().flat_map(|it| it.1).any(|&it| file == it);
        assert!(is_listed || file == "tests.rs", "add {file:?} to CHAPTERS");
    }
}

#[test]
fn the_header_is_clean_c_and_cpp() {
    let (folder, mut program) = (tempfile::tempdir().unwrap(), generate());
    let names = program.lines().filter_map(|it| it.strip_prefix("#define ")?.split_once(' '));
    let uses = names.map(|(name, _)| {
        format!("struct {} a_{name} = {name};\n", name.trim_end_matches("_INIT").to_lowercase())
    });
    program += &uses.collect::<String>();
    program += "#ifdef __cplusplus\nint qualified = ::DPU_OK;\n#endif\n";
    let source = folder.path().join("macros");
    fs::write(&source, program).unwrap();
    for language in [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]] {
        let mut compiler = Command::new("cc");
        compiler.args(language).args([
            "-fsyntax-only",
            "-Wall",
            "-Wextra",
            "-Wpedantic",
            "-Werror",
        ]);
        assert!(compiler.arg(&source).status().unwrap().success());
    }
}
