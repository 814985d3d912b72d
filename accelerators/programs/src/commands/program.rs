//! `dpu program`: the eBPF programs of a running node.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use dpu_cli::connected::Connected;
use dpu_cli::files::{self, Output, refuse_clashes};
use dpu_cli::summary::Style;
use dpu_cli::{Common, console, usage, values};
use dpu_client_core::Connection;
use dpu_programs_host::abi::MAX_ARGUMENT_BYTES;
use dpu_programs_host::calls::Program;
use dpu_programs_host::{client, loader};
use serde_json::json;

/// Debugging information makes an object many times as long as its code.
const MAX_OBJECT_BYTES: u64 = 16 << 20;
const HEADER: &str = include_str!("../../bpf/dpu_bpf.h");

/// Check, load and run eBPF programs
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print dpu_bpf.h, which declares the helpers
    Header,
    /// Tell whether a node would load an object. It needs no node
    Check {
        #[command(flatten)]
        object: Object,
    },
    /// Load an object, in place of any earlier program of the name
    Load {
        /// Its name among the tenant's programs
        name: String,
        #[command(flatten)]
        object: Object,
        #[command(flatten)]
        node: Connected,
    },
    /// Run a program, and write its result to standard output. A miss has status 1
    Run {
        /// The program
        name: String,
        /// Its arguments, end to end: u8:N, u16:N, u32:N, u64:N, hex:BYTES, or region:NAME for a
        /// region's number in 32 bits
        #[arg(value_name = "KIND:VALUE", value_parser = argument)]
        arguments: Vec<Argument>,
        /// The file to write instead
        #[arg(short, long, value_name = "OUT")]
        output: Option<PathBuf>,
        /// The room for the result
        #[arg(long, value_name = "BYTES", default_value = "1MiB", value_parser = room)]
        max_output: u32,
        #[command(flatten)]
        node: Connected,
    },
    /// Show the tenant's programs
    List {
        #[command(flatten)]
        node: Connected,
    },
    /// Remove a program, and stop its runs. It is no error if there is none
    Unload {
        /// The program
        name: String,
        #[command(flatten)]
        node: Connected,
    },
}

#[derive(clap::Args)]
#[group(skip)]
struct Object {
    /// What `clang -O2 -target bpfel -c` has written, or - for standard input
    object: PathBuf,
    /// Which of its functions [default: its only one]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
}

impl Object {
    /// Its function's code, and how many words of the program store that takes.
    fn read(&self) -> Result<(Vec<u8>, usize)> {
        let (path, mut bytes) = (&self.object, Vec::new());
        let mut start = files::open_input(path)?.0.take(MAX_OBJECT_BYTES);
        start.read_to_end(&mut bytes).with_context(|| files::cannot_read(path))?;
        let checked = loader::code_of(&bytes, self.function.as_deref())
            .and_then(|code| loader::translate(&code).map(|words| (code, words.len())));
        checked.with_context(|| format!("cannot load {}", path.display()))
    }
}

#[derive(Clone)]
enum Argument {
    Bytes(Vec<u8>),
    Region(String),
}

fn argument(text: &str) -> Result<Argument, String> {
    let kinds = "expected u8:N, u16:N, u32:N, u64:N, hex:BYTES or region:NAME";
    let (kind, value) = text.split_once(':').ok_or(kinds)?;
    let bytes = match kind {
        "region" => return Ok(Argument::Region(value.into())),
        "hex" => return hex::decode(value).map(Argument::Bytes).map_err(|error| error.to_string()),
        "u8" => 1,
        "u16" => 2,
        "u32" => 4,
        "u64" => 8,
        _ => return Err(kinds.into()),
    };
    let number =
        value.strip_prefix("0x").map_or_else(|| value.parse(), |it| u128::from_str_radix(it, 16));
    let number = number.ok().filter(|number| number >> (8 * bytes) == 0);
    let number = number.ok_or(format!("expected a whole number of at most {} bits", 8 * bytes))?;
    Ok(Argument::Bytes(number.to_le_bytes()[..bytes].into()))
}

fn room(text: &str) -> Result<u32, String> {
    values::size(text)?.try_into().map_err(|_| "a result has less than 4 GiB".into())
}

pub fn run(Arguments { action }: &Arguments, common: &Common) -> Result<()> {
    let report =
        |value: serde_json::Value| if common.json { console::print(value) } else { Ok(()) };
    match action {
        Action::Header => Style::choose(common.json, &[])?
            .print(json!({ "header": HEADER }), HEADER.trim_end().into()),
        Action::Check { object } => {
            let (_, count) = object.read()?;
            Style::choose(common.json, &[])?
                .print(json!({ "instructions": count }), format!("{count} instructions"))
        }
        Action::Load { name, object, node } => {
            let (code, _) = object.read()?;
            report(json!(client::load_code(&node.connect(common, 1)?, name, &code)?))
        }
        Action::Run { name, arguments, output, max_output, node } => {
            let path = output.as_deref().or((!common.json).then_some(Path::new("-")));
            refuse_clashes(
                &[("the credentials", node.credentials().as_deref())],
                &[("the output", path)],
            )?;
            Style::choose(common.json, &[("the output", path)])?;
            let file = path.map(Output::create).transpose()?;
            let result = call(&node.connect(common, 1)?, name, arguments, *max_output)?;
            if let Some((path, file)) = path.zip(file) {
                file.file().write_all(&result).with_context(|| files::cannot_write(path))?;
                file.commit()?;
            }
            report(json!({ "bytes": result.len(), "result_hex": hex::encode(result) }))
        }
        Action::List { node } => {
            let programs = client::list(&node.connect(common, 1)?)?;
            let rows = programs.iter().map(|Program { name, number, instructions, .. }| {
                vec![name.clone(), number.to_string(), instructions.to_string()]
            });
            let table = dpu_cli::table::table(["Program", "Number", "Instructions"], rows);
            Style::choose(common.json, &[])?.print(json!({ "programs": programs }), table)
        }
        Action::Unload { name, node } => {
            let found = client::unload(&node.connect(common, 1)?, name)?;
            report(json!({ "found": found }))?;
            anyhow::ensure!(found, "the tenant has no program `{name}`");
            Ok(())
        }
    }
}

fn call(connection: &Connection, name: &str, arguments: &[Argument], room: u32) -> Result<Vec<u8>> {
    let program = client::find(connection, name)?;
    let program = program.with_context(|| format!("the tenant has no program `{name}`"))?;
    let mut bytes = Vec::new();
    for argument in arguments {
        match argument {
            Argument::Bytes(own) => bytes.extend(own),
            Argument::Region(name) => {
                bytes
                    .extend(dpu_regions_host::client::open(connection, name)?.number.to_le_bytes());
            }
        }
    }
    if bytes.len() > MAX_ARGUMENT_BYTES {
        return Err(usage(format!(
            "the arguments have {} bytes, and may have {MAX_ARGUMENT_BYTES}",
            bytes.len()
        )));
    }
    let ack = connection.call(client::run(program.number, &bytes).output(vec![0; room as usize]));
    let length = ack.result.with_context(|| format!("the run of `{name}` failed"))?;
    Ok(ack.output.map_or(Vec::new(), |it| it[..length].to_vec()))
}
