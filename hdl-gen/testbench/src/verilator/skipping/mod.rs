//! Rearranges a model's C++ so that logic at rest costs no time.
//!
//! After a clock edge Verilator runs every statement of the design. Here those statements are
//! shared among small blocks, each the only writer of its variables. A block that would read what
//! it read in its last run would also write the same, so it is skipped until a change of one of
//! its inputs wakes it. The expressions stay Verilator's, and the SystemVerilog knows nothing of it.
//!
//! [`reader`] reads the statements, [`partition`] forms the blocks, [`plan`] finds who wakes whom,
//! and [`writer`] writes the new code. Only constructs that are known to be safe are accepted: a
//! model with any other, such as a string or a DPI call, is left as Verilator wrote it.

mod functions;
mod graph;
mod idioms;
mod partition;
mod plan;
mod program;
mod reader;
mod runtime;
mod syntax;
mod variables;
mod writer;

use std::collections::BTreeMap;

use functions::Functions;
use plan::Plan;
use rustc_hash::FxHashSet;
use syntax::Tokens;
use variables::Variables;
use writer::Writer;

const HELPERS: &str = include_str!("../../../shim/skipping.h");

/// All that decides the rewritten code, for the key of a cached model.
pub const SOURCES: [&str; 13] = [
    HELPERS,
    include_str!("functions.rs"),
    include_str!("graph.rs"),
    include_str!("idioms.rs"),
    include_str!("mod.rs"),
    include_str!("partition.rs"),
    include_str!("plan.rs"),
    include_str!("program.rs"),
    include_str!("reader.rs"),
    include_str!("runtime.rs"),
    include_str!("syntax.rs"),
    include_str!("variables.rs"),
    include_str!("writer.rs"),
];

/// The start of the code that stands in the way of skipping.
#[derive(Debug)]
pub struct Unsupported(pub String);

type Result<T> = std::result::Result<T, Unsupported>;

impl Unsupported {
    fn at(tokens: Tokens<'_>) -> Self {
        Self(tokens[..tokens.len().min(40)].join(" "))
    }
}

/// Each file's text, by its name.
pub type Files = BTreeMap<String, String>;

/// What Verilator wrote for one model.
pub struct Code<'a> {
    pub prefix: &'a str,
    pub headers: &'a Files,
    /// The code that runs in every cycle.
    pub hot: &'a Files,
    /// The code that runs once.
    pub cold: &'a Files,
}

/// The files that are new or changed in a model that skips.
pub fn rewrite(code: &Code<'_>) -> Result<Files> {
    let Code { prefix, headers, hot, cold } = *code;
    let (root_class, symbols_class) = (format!("{prefix}___024root"), format!("{prefix}__Syms"));
    // The model's own class only calls the root's functions.
    let class_file = format!("{prefix}.cpp");
    let is_pool = |name: &str| name.contains("__ConstPool_");
    let sources: Vec<_> = hot.iter().filter(|it| !is_pool(it.0) && *it.0 != class_file).collect();
    let tokens: Vec<_> = sources.iter().map(|(_, text)| syntax::tokens(text)).collect();
    let statements: Option<Vec<_>> =
        tokens.iter().map(|it| syntax::statements(&mut &it[..])).collect();
    let functions = statements.as_ref().and_then(|it| Functions::new(it, &root_class));
    let functions = functions.ok_or(Unsupported::at(&["the layout of the functions"]))?;

    let header_tokens: Vec<_> = headers.values().map(|text| syntax::tokens(text)).collect();
    let mut variables = Variables::default();
    for (name, tokens) in headers.keys().zip(&header_tokens) {
        variables.read_header(name.trim_end_matches(".h"), tokens);
    }
    let mut entries = names_in(hot.get(&class_file), prefix);
    functions.note_uses(functions.reached_from(entries.clone()), &mut variables);
    let program = reader::read(&functions, variables)?;
    if program.steps.is_empty() {
        return Err(Unsupported::at(&["no clocked logic"]));
    }
    let plan = Plan::new(&program, &partition::blocks(&program));
    let mut polled = plan.polled.iter().map(|&id| &program.variables[id]);
    if let Some(memory) = polled.find(|it| it.is_memory()) {
        return Err(Unsupported::at(&[memory.name]));
    }

    // Verilator shares equal functions between the edge and the start of a simulation.
    entries.extend(names_in(cold.values(), prefix));
    let needed = functions.reached_from(entries);
    let mut files = Files::new();
    for (file, (name, text)) in sources.into_iter().enumerate() {
        files.insert(name.clone(), without_edge(text, file, &functions, &needed));
    }

    let mut writer = Writer::new(&program, &plan, &symbols_class);
    let name = format!("{root_class}.h");
    let root = headers.get(&name).and_then(|text| text.split_once("public:"));
    let (before, after) = root.ok_or(Unsupported::at(&[&name]))?;
    files.insert(name, format!("{before}public:\n{}{after}", writer.state()));
    // With a copy of the constants in sight, the compiler folds them.
    let pools = hot.iter().chain(cold).filter(|(name, _)| is_pool(name));
    let pools: String = pools.map(|(_, text)| text.as_str()).collect();
    let pools = format!("namespace skipping {{ namespace {{\n{pools}\n}} }}");
    let header = format!("#pragma once\n#include \"{symbols_class}.h\"\n{HELPERS}\n{pools}\n");
    files.insert("blocks.h".into(), header);
    let wrapped = |text| format!("#include \"blocks.h\"\nnamespace skipping {{\n{text}}}\n");
    for word in 0..writer.flag_words() {
        files.insert(format!("blocks{word}.cpp"), wrapped(writer.blocks(word)));
    }
    let entry = format!("void hdl_edge({symbols_class}* symbols) {{ skipping::edge(symbols); }}\n");
    files.insert("edge.cpp".into(), wrapped(writer.edge()) + &entry);
    Ok(files)
}

/// The words of `texts` that start with `prefix`.
fn names_in<'a>(texts: impl IntoIterator<Item = &'a String>, prefix: &str) -> Vec<&'a str> {
    let words = |text: &'a String| text.match_indices(prefix).map(|it| syntax::word(&text[it.0..]));
    texts.into_iter().flat_map(words).collect()
}

/// The `text` of a file, with a call in place of the edge, and only the functions that are `needed`.
fn without_edge(
    text: &str,
    file: usize,
    functions: &Functions<'_>,
    needed: &FxHashSet<&str>,
) -> String {
    let span = |tokens| syntax::span(text, tokens);
    let own = functions.by_name.iter().filter(|(_, function)| function.file == file);
    let unneeded = own.filter(|(name, _)| !needed.contains(*name));
    let mut edits: Vec<_> =
        unneeded.map(|(_, it)| (span(it.head).start..span(it.braces).end, "")).collect();
    if functions.edge.file == file {
        let call = "{ void hdl_edge(decltype(vlSelf->vlSymsp)); hdl_edge(vlSelf->vlSymsp); }";
        edits.push((span(functions.edge.braces), call));
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut result, mut copied) = (String::new(), 0);
    for (range, replacement) in edits {
        result.extend([&text[copied..range.start], replacement]);
        copied = range.end;
    }
    result + &text[copied..]
}
