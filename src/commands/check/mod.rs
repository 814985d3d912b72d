//! `dpu check`: a plain core and its adapter by themselves.

mod difference;
mod reference;
mod trials;
mod verdict;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use dpu_abi::sizes::Mtu;
use dpu_agent::Policy;
use dpu_cli::files::{self, Output, refuse_clashes};
use dpu_cli::setup::{Defaults, SetupFile};
use dpu_cli::summary::Style;
use dpu_cli::{Common, Flags, console, model, usage};
use dpu_hw::Alone;
use hdl_testbench::verilator::{Sources, WaveFormat};

use self::trials::Trials;
use super::traffic::call::Request;

const DEFAULT_CONFIG: &str = "node.toml";
const MAX_EXPECTED_BYTES: u64 = u32::MAX as u64;

/// Test a core by itself in seconds: its result, its handshakes, its rate, and what it remembers
#[derive(clap::Args)]
#[command(mut_arg("control", |it| it.hide(true)), mut_arg("step", |it| it.hide(true)))]
pub struct Arguments {
    #[command(flatten)]
    request: Request,
    /// The request's input, or - for standard input
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The right result
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
    /// A shell command that reads the input and prints the right result
    #[arg(long, value_name = "COMMAND", conflicts_with = "expect")]
    reference: Option<String>,
    /// Where to save the core's result, right or wrong
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// A set-up, whose registers for this core are written first (TOML)
    #[arg(long, value_name = "FILE")]
    setup: Option<PathBuf>,
    /// The runs with random stalls
    #[arg(long, value_name = "N", default_value_t = 4)]
    runs: u32,
    /// Decides the stalls, and the state before the first reset
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Record a waveform of the run that fails, or else of the first (.fst or .vcd)
    #[arg(long, value_name = "FILE")]
    wave: Option<PathBuf>,
}

/// `flags`, with the working folder's configuration unless they name one.
pub fn with_default_config(flags: Flags) -> Flags {
    let default = || Some(PathBuf::from(DEFAULT_CONFIG)).filter(|path| path.exists());
    Flags { config: flags.config.or_else(default), ..flags }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { request, input, expect, reference, output, setup, wave, .. } = arguments;
    let settings = [("--config", common.config.as_deref()), ("--setup", setup.as_deref())];
    let inputs = [&request.files(input)[..], &settings, &[("--expect", expect.as_deref())]];
    let outputs = [("the output", output.as_deref()), ("--wave", wave.as_deref())];
    refuse_clashes(&inputs.concat(), &outputs)?;
    let style = Style::choose(common.json, &outputs)?;
    let trace = wave.as_deref().map(WaveFormat::from_path).transpose().map_err(usage)?;

    let core = alone(common, &request.name)?;
    let calls = request.calls_with(input, Some(&core.layout))?;
    if !calls.controls.is_empty() {
        return Err(usage("a core by itself has no agent to take --control; use `dpu call`"));
    }
    if !calls.steps.is_empty() || !calls.named.is_empty() {
        return Err(usage("a core by itself has no steps; `dpu call` runs a chain"));
    }
    let defaults = Defaults { mtu: Mtu::MAX, timeout: Policy::default().timeout };
    let setup = setup.as_deref().map(|path| SetupFile::read(path, defaults)).transpose()?;
    let expected = match (expect, reference) {
        (Some(path), _) => Some(files::read(path, MAX_EXPECTED_BYTES)?),
        (_, Some(command)) => Some(reference::run(command, &calls.input, MAX_EXPECTED_BYTES)?),
        _ => None,
    };
    let saved = output.as_deref().map(Output::create).transpose()?;
    // A waveform shows the arguments, which may be keys.
    let wave = wave.as_deref().map(Output::create_secret).transpose()?;

    let of_sources = core.black_box.iter().flat_map(|it| it.warnings().iter().cloned());
    let of_keys = core.warnings.iter().map(|it| format!("in `{}`, {it}", request.name));
    of_sources.chain(of_keys).for_each(|it| console::note(format!("warning: {it}")));
    let options = model::options(core.black_box.iter().map(|it| (&*request.name, it)), trace);
    let library = model::library("the core's adapter", &Sources::from(&core.design), &options)?;

    let trials = Trials {
        library: &library,
        core: &core,
        calls: &calls,
        setup: setup.as_ref(),
        names: &common.builder()?.accelerator_names(),
        expected: expected.as_deref(),
        seed: arguments.seed,
        runs: arguments.runs,
        wave: wave.as_ref().map(Output::path),
    };
    let verdict = trials.run()?;
    wave.map(Output::commit).transpose()?;
    if let (Some(saved), Some(path), Some(result)) = (saved, output, &verdict.result) {
        saved.file().write_all(result).with_context(|| files::cannot_write(path))?;
        saved.commit()?;
    }
    verdict.figures(calls.input.len()).print(style)?;
    verdict.failure.map_or(Ok(()), |cause| Err(anyhow!("`{}` fails {cause}", request.name)))
}

fn alone(common: &Common, name: &str) -> Result<Alone> {
    let builder = common.builder()?;
    let names = builder.accelerator_names();
    let index = names.iter().position(|it| *it == name).with_context(|| match &common.config {
        Some(path) => {
            format!(
                "{} has no accelerator named `{name}`, only: {}",
                path.display(),
                names.join(", ")
            )
        }
        None => format!("there is no {DEFAULT_CONFIG} here to describe `{name}`; give --config"),
    })?;
    builder.alone(index)?.with_context(|| {
        format!("`{name}` is no core that takes a packet and gives one; test it with `dpu call`")
    })
}
