//! `dpu new`: from a core's sources to its configuration and a test.

mod names;
mod reset;
mod table;
mod wiring;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use dpu_builtin::Config;
use dpu_cli::files::Output;
use dpu_cli::{Common, console, usage};
use dpu_hw::{Builtins, name_fault};
use hdl_gen::black_box::{Value, Verilog};
use serde_json::json;

use self::table::{Table, list, string};
use self::wiring::Wiring;

const CONFIG: &str = "node.toml";
/// A whole number of words at any usual width.
const SAMPLE_WORDS: usize = 32;
const HEADERS: [&str; 2] = ["vh", "svh"];
/// What a shell's `rtl/*` brings along. Memory files are found by their names.
const NOT_SOURCES: [&str; 10] =
    ["hex", "mem", "dat", "mif", "coe", "txt", "md", "xdc", "tcl", "toml"];

/// Write node.toml and a test for a core in Verilog, SystemVerilog or VHDL
#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders, patterns or .f lists
    #[arg(required = true)]
    sources: Vec<PathBuf>,
    /// The core's module or entity, if there are several that no other uses
    #[arg(long, value_name = "MODULE")]
    top: Option<String>,
    /// What clients call; by default the top's name
    #[arg(long)]
    name: Option<String>,
    /// A parameter of the top, or as PORT.NAME of an interface
    #[arg(short = 'P', long = "parameter", value_name = "NAME=VALUE")]
    parameters: Vec<String>,
    /// A macro
    #[arg(short = 'D', long = "define", value_name = "NAME[=TEXT]")]
    defines: Vec<String>,
    /// A folder to search for includes and memory files
    #[arg(short = 'I', long = "include-dir", value_name = "DIR")]
    include_dirs: Vec<PathBuf>,
    /// A source that only simulation reads
    #[arg(long = "model", value_name = "FILE")]
    models: Vec<PathBuf>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let config = common.config.clone().unwrap_or(CONFIG.into());
    let folder = config.parent().unwrap_or(Path::new(""));
    refuse_existing(&config, "name another file with --config")?;
    let mut keys = Table::default();
    let verilog = describe(arguments, folder, &mut keys)?;
    let top = arguments.top.clone().map_or_else(|| only_top(&verilog), Ok)?;
    let name = choose_name(arguments.name.as_deref(), &top)?;
    let [test, input] = [format!("test_{name}.sh"), format!("{name}.in")].map(|it| folder.join(it));
    refuse_existing(&test, "give the accelerator another --name")?;

    let module = verilog.top(&top).read()?;
    let wiring = Wiring::find(&module).with_context(|| format!("`{top}` cannot be connected"))?;
    if !module.parameters().is_empty() {
        keys.comment(&format!("`parameters` can set {}.", module.parameters().join(", ")));
    }
    wiring.write(&mut keys);
    let head = format!(
        "builtin = []   # Without the built-in accelerators, the node's model builds sooner.\n\n\
         [[accelerator]]\nname = {}\ntop = {}\n",
        string(&name),
        string(&top)
    );
    write(&config, &format!("{head}{keys}"))?;
    write(&test, &script(&name, &config))?;
    let mode = fs::metadata(&test)?.permissions().mode();
    fs::set_permissions(&test, Permissions::from_mode(mode | (mode & 0o444) >> 2))?;
    let mut written = vec![&config, &test];
    if !input.exists() {
        let text = "Replace this with an input of your own.\n".chars().cycle();
        write(&input, &String::from_iter(text.take(SAMPLE_WORDS * wiring.input_bytes())))?;
        written.push(&input);
    }
    Config::load(&config)
        .with_context(|| format!("{} was written, but needs an edit", config.display()))?;

    let written = Vec::from_iter(written.iter().map(|path| path.display().to_string()));
    if common.json {
        return console::print(json!({ "name": name, "top": top, "files": written }));
    }
    console::print(format!("`{top}` is the accelerator `{name}`\n{}", wiring.summary()))?;
    console::print(format!("Wrote {}. Next: sh {}", written.join(", "), test.display()))
}

/// The sources as the arguments have them. `keys` gets the same, with paths from `folder`.
fn describe(arguments: &Arguments, folder: &Path, keys: &mut Table) -> Result<Verilog> {
    let is = |path: &Path, kinds: &[&str]| {
        path.is_file() && path.extension().is_some_and(|it| kinds.iter().any(|kind| it == *kind))
    };
    let mut sources = arguments.sources.clone();
    sources.retain(|path| !is(path, &NOT_SOURCES));
    let mut folders = arguments.include_dirs.clone();
    // A header stays a source too, since a file may use its macros without including it.
    for header in sources.iter().filter(|path| is(path, &HEADERS)) {
        let parent = header.parent().filter(|it| *it != Path::new(""));
        folders.extend(
            parent.filter(|it| !folders.iter().any(|known| known == it)).map(PathBuf::from),
        );
    }
    let is_included = |header: &Path| {
        let name = format!("{}\"", header.file_name().unwrap_or_default().display());
        let includes = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains(&name);
        arguments.sources.iter().any(|it| it.is_file() && fs::read(it).is_ok_and(includes))
    };
    sources.retain(|path| !(is(path, &HEADERS) && is_included(path)));
    sources.sort_by_key(|path| !is(path, &HEADERS));

    for (key, paths) in
        [("sources", &sources), ("models", &arguments.models), ("include_dirs", &folders)]
    {
        let paths = paths.iter().map(|path| from(folder, path)).collect::<Result<Vec<_>>>()?;
        if !paths.is_empty() {
            keys.set(key, list(&paths), "");
        }
    }
    let mut verilog = sources.into_iter().fold(Verilog::default(), Verilog::source);
    verilog = arguments.models.iter().fold(verilog, Verilog::model);
    verilog = folders.into_iter().chain([folder.into()]).fold(verilog, Verilog::include_dir);
    for define in &arguments.defines {
        let (name, text) = define.split_once('=').unwrap_or((define, "1"));
        keys.set(&format!("defines.{name}"), string(text), "");
        verilog = verilog.define(name, text);
    }
    for parameter in &arguments.parameters {
        let form = || usage(format!("--parameter takes NAME=VALUE, not `{parameter}`"));
        let (name, text) = parameter.split_once('=').ok_or_else(form)?;
        let (value, written) = match (text.parse::<i64>(), text.parse::<bool>()) {
            (Ok(number), _) => (number.into(), number.to_string()),
            (_, Ok(flag)) => (i64::from(flag).into(), flag.to_string()),
            _ => (Value::from(text), string(text)),
        };
        keys.set(&format!("parameters.{name}"), written, "");
        verilog = verilog.parameter(name, value);
    }
    Ok(verilog)
}

/// `path`, as a configuration in `folder` names it.
fn from(folder: &Path, path: &Path) -> Result<String> {
    let path = match path.strip_prefix(folder) {
        Ok(inside) if inside == Path::new("") => ".".into(),
        Ok(inside) => inside.to_owned(),
        Err(_) => path::absolute(path)?,
    };
    let text =
        path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))?;
    Ok(text.to_owned())
}

fn only_top(verilog: &Verilog) -> Result<String> {
    match &verilog.tops()?[..] {
        [top] => Ok(top.clone()),
        [] => bail!("the sources have no module or entity with ports"),
        tops => Err(usage(format!("choose the top with --top: {}", tops.join(", ")))),
    }
}

fn choose_name(given: Option<&str>, top: &str) -> Result<String> {
    fn builtins<B: Builtins>(_: &dpu_hw::Config<B>) -> Vec<&'static str> {
        B::ALL.iter().map(|builtin| builtin.name).collect()
    }
    let fault = |name: &str| name_fault(name, &builtins(&Config::default()));
    let own = String::from_iter(top.trim_start_matches('_').to_ascii_lowercase().chars().take(31));
    let name = match given {
        Some(name) => name.to_owned(),
        None if fault(&own).is_some() => format!("my_{own:.28}"),
        None => own,
    };
    match fault(&name) {
        Some(reason) => Err(usage(format!("{name:?} cannot name an accelerator: {reason}"))),
        None => Ok(name),
    }
}

fn script(name: &str, config: &Path) -> String {
    let config = config.file_name().unwrap_or_default().to_string_lossy().replace('\'', r"'\''");
    format!(
        "#!/bin/sh\n\
         # Runs `{name}` by itself on {name}.in, with random stalls. Save the right result as\n\
         # {name}.expected, or give --reference COMMAND, and the result is checked too.\n\
         set -eu\n\
         cd -- \"$(dirname -- \"$0\")\"\n\
         if [ -e {name}.expected ]; then set -- --expect {name}.expected \"$@\"; fi\n\
         exec \"${{DPU:-dpu}}\" check {name} --config '{config}' --input {name}.in \"$@\"\n"
    )
}

fn refuse_existing(path: &Path, otherwise: &str) -> Result<()> {
    let advice = format!("move it away, or {otherwise}");
    ensure!(path.symlink_metadata().is_err(), "{} exists already: {advice}", path.display());
    Ok(())
}

fn write(path: &Path, text: &str) -> Result<()> {
    let output = Output::create(path)?;
    output.write(text)?;
    output.commit()
}
