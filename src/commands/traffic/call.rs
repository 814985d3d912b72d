//! `dpu call`: a file through any stream accelerator.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};
use dpu_abi::arguments::Layout;
use dpu_abi::raap::MAX_BODY_BYTES;
use dpu_cli::console::progress;
use dpu_cli::destination::Destination;
use dpu_cli::files::{self, Named, Output};
use dpu_cli::{Common, usage, values};
use dpu_client_core::{ArgumentValue, CallError, Cause, Control, Diagnosis, Status};
use dpu_hw::Node;
use dpu_workload::{Calls, Load, WorkloadError};
use serde_json::value::RawValue;

/// The whole input is one request, and is kept in memory.
const MAX_INPUT_BYTES: u64 = 1 << 30;
const MAX_CONTROL_BYTES: u64 = 1 << 20;

/// Send a file through any stream accelerator, such as a core of your own
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    request: Request,
    /// The file to read, of at most 1GiB, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    destination: Destination,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Request {
    /// The accelerator
    pub name: String,
    /// An argument of the core by its name, as in gain=3, or in a chain STEP.gain=3; or all as up
    /// to 200 bytes, the lowest first
    #[arg(long, value_name = "NAME=VALUE|HEX", value_parser = argument)]
    arg: Vec<Argument>,
    /// The arguments of the step NAME of a chain; may be repeated
    #[arg(long, value_name = "NAME=HEX", value_parser = step)]
    step: Vec<(String, Vec<u8>)>,
    /// The size of the result's buffer [default: 16 times the input and 1MiB; with --node, twice
    /// the input and 64KiB]
    #[arg(long, value_name = "BYTES", value_parser = capacity)]
    max_output: Option<u32>,
    /// Control calls that each client makes first, as JSON objects: {"type": "NAME", ...}
    #[arg(long, value_name = "FILE")]
    control: Option<PathBuf>,
}

#[derive(Clone)]
enum Argument {
    Body(Box<[u8]>),
    Named(String, ArgumentValue),
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { request, input, output, destination } = arguments;
    let style =
        destination.check_files(common, &request.files(input), &[("the output", Some(output))])?;
    let node = destination.node(common, &request.name)?;
    let calls = request.calls(input, node.as_ref())?;
    let writer = Output::create(output)?;
    let once = Load { requests: 1, clients: 1, depth: 1 };
    let progress = || progress("Receiving", None);
    let ((tally, result), timed) = destination.run(common, node.as_ref(), progress, |site| {
        calls.run(once, site).map_err(|error| explain(error, &calls))
    })?;
    writer.file().write_all(&result).with_context(|| files::cannot_write(output))?;
    writer.commit()?;
    timed.figures(tally.totals, None).print(style)
}

impl Request {
    pub fn files<'a>(&'a self, input: &'a Path) -> [Named<'a>; 2] {
        [("the input", Some(input)), ("--control", self.control.as_deref())]
    }

    /// Requests whose input is the file at `path`. `simulated` is the node, unless it is a running one.
    pub fn calls(&self, path: &Path, simulated: Option<&Node>) -> Result<Calls> {
        self.calls_with(path, simulated.map(|node| node.layout(&self.name)).as_ref())
    }

    /// The same, where `simulated` has the core's named arguments.
    pub fn calls_with(&self, path: &Path, simulated: Option<&Layout>) -> Result<Calls> {
        let (mut bodies, mut named) = (Vec::new(), Vec::new());
        for argument in self.arg.clone() {
            match argument {
                Argument::Body(bytes) => bodies.push(bytes),
                Argument::Named(name, value) => named.push((name, value)),
            }
        }
        if bodies.len() > 1 {
            return Err(usage("--arg can be used multiple times only as NAME=VALUE"));
        }
        let mut arguments = bodies.concat();
        if let Some(layout) = simulated {
            let mut own = named.extract_if(.., |it| !it.0.contains('.'));
            own.try_for_each(|(name, value)| layout.place(&name, &value, &mut arguments))?;
        }
        let controls = self.control.as_deref().map(|path| read_controls(path, &self.name));
        let controls = controls.transpose()?.unwrap_or_default();
        let input = files::read(path, MAX_INPUT_BYTES)?;
        // A NIC pins all of a buffer, and a simulation touches only what is written.
        let ample = match simulated.is_some() {
            true => (16 * input.len() + (1 << 20)).min(u32::MAX as usize),
            false => 2 * input.len() + (64 << 10),
        };
        Ok(Calls {
            accelerator: self.name.clone(),
            controls,
            arguments,
            named,
            steps: self.step.clone(),
            input: input.into(),
            capacity: self.max_output.map_or(ample, |bytes| bytes as usize),
        })
    }
}

/// Its errors quote nothing of the file, which may hold secrets.
fn read_controls(path: &Path, accelerator: &str) -> Result<Vec<Control>> {
    let (text, name) = (files::read_text(path, MAX_CONTROL_BYTES)?, path.display());
    let objects = serde_json::Deserializer::from_slice(&text).into_iter::<&RawValue>();
    let call = |(number, object): (usize, serde_json::Result<&RawValue>)| {
        let object = object.map_err(|it| anyhow!("{name}:{}: this is not JSON", it.line()))?;
        let call = Control::from_json(object.get().as_bytes());
        let call = call.map_err(|_| anyhow!("{name}: call {number} is no object with a `type`"))?;
        let call = call.or_for(accelerator);
        call.to_json().with_context(|| format!("{name}: call {number} is too long"))?;
        Ok(call)
    };
    (1..).zip(objects).map(call).collect()
}

/// Says what to do about a request's failure.
pub fn explain(error: WorkloadError, calls: &Calls) -> Error {
    let WorkloadError::Request { cause, .. } = &error else { return error.into() };
    let is_step = matches!(cause, CallError::Step { .. });
    let advice = match cause.root() {
        CallError::Overflow { .. } => format!("--max-output is {}", calls.capacity),
        CallError::Status(Status::TooLong) => "see `max_input` in its configuration".to_owned(),
        CallError::Diagnosed(_, diagnosis) => advice(diagnosis).to_owned(),
        CallError::Status(Status::BadArguments) if is_step => {
            "see --step; a core without `tkeep` also takes no empty input".to_owned()
        }
        CallError::Status(Status::BadArguments)
            if calls.input.is_empty() && calls.arguments.is_empty() =>
        {
            "a core without `tkeep`, or with `input_bytes`, takes no empty input".to_owned()
        }
        CallError::Status(Status::BadArguments) => {
            "see --arg, and `arguments`, `argument_bits` and `input_bytes` in its configuration"
                .into()
        }
        _ => {
            return Error::from(error)
                .context(format!("the call of `{}` failed", calls.accelerator));
        }
    };
    anyhow!("the call of `{}` failed: {error} ({advice})", calls.accelerator)
}

fn argument(text: &str) -> Result<Argument, String> {
    match text.split_once('=') {
        Some((name, value)) => Ok(Argument::Named(name.trim().into(), value.trim().parse()?)),
        None => body(text).map(Argument::Body),
    }
}

/// Where to look in a core that has stalled or broken a rule.
pub fn advice(diagnosis: &Diagnosis) -> &'static str {
    match diagnosis.cause {
        Cause::InputRefused if diagnosis.taken == 0 => {
            "`s_axis_tready` never rose; see `reset_active`, and whether the core must be started"
        }
        Cause::InputRefused => "`s_axis_tready` stayed low; see `timeout_us`",
        Cause::ResultUnfinished => {
            "that is `m_axis_tlast`, or as much as `output_bytes` says; see `flush` and `timeout_us`"
        }
        Cause::ResultEndless => "a result ends with `m_axis_tlast`; see --max-output",
        Cause::NotReady => "see `registers`, and the set-up's",
        Cause::NoticeRefused => "`ended_tready` stayed low",
        Cause::Handshake | Cause::SecondResult => {
            "a core must hold its output steady until that is taken, and give one result"
        }
        _ => "--wave records what it did",
    }
}

fn step(text: &str) -> Result<(String, Vec<u8>), String> {
    let (name, digits) =
        text.split_once('=').ok_or("expected a step's name, = and its arguments")?;
    Ok((name.trim().to_owned(), body(digits)?.into()))
}

fn body(text: &str) -> Result<Box<[u8]>, String> {
    let text = text.trim();
    let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text);
    let bytes = hex::decode(digits.split_whitespace().collect::<String>()).ok();
    let bytes = bytes.filter(|bytes| bytes.len() <= MAX_BODY_BYTES).map(Vec::into_boxed_slice);
    bytes.ok_or(format!("expected up to {MAX_BODY_BYTES} bytes, each as two hexadecimal digits"))
}

fn capacity(text: &str) -> Result<u32, String> {
    values::size(text)?.try_into().map_err(|_| "expected less than 4GiB".to_owned())
}
