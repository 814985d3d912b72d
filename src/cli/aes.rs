//! `dpu aes`: a file through the node's AES core.

use std::path::PathBuf;

use anyhow::{Error, Result};
use dpu_hw::Node;
use dpu_sim::workload::{AesStream, Simulated, WorkloadError};

use super::console::Progress;
use super::error::usage;
use super::files::{self, Output, refuse_clashes};
use super::remote::{self, Remote};
use super::simulation::Simulation;
use super::summary::{Style, Summary};
use super::{Common, require_accelerator, values};

#[derive(clap::Args)]
pub struct Arguments {
    /// The mode of operation: ctr, which equals `openssl enc`
    #[arg(long, value_parser = mode)]
    mode: Mode,
    #[command(flatten)]
    key: Key,
    /// The first counter block: 32 hexadecimal digits
    #[arg(long, value_name = "HEX")]
    iv: String,
    /// Decrypt, which in counter mode is the same operation
    #[arg(long)]
    decrypt: bool,
    /// The file to read, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    simulation: Simulation,
}

// Clap quotes a value that it refuses, so it is given no reason to refuse a key.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Key {
    /// The key: 32 or 64 hexadecimal digits
    #[arg(long, value_name = "HEX", allow_hyphen_values = true)]
    key: Option<String>,
    /// A file that holds the key, in hexadecimal or as 16 or 32 raw bytes
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

impl Key {
    fn read(&self) -> Result<Vec<u8>> {
        match &self.key_file {
            Some(path) => values::key_file(path),
            None => values::key(self.key.as_deref().unwrap_or_default()).map_err(usage),
        }
    }
}

#[derive(Clone, Copy)]
enum Mode {
    Ctr,
}

fn mode(text: &str) -> Result<Mode, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "ctr" => Ok(Mode::Ctr),
        "gcm" => Err("GCM is not supported; this version has only ctr"),
        _ => Err("expected ctr"),
    }
}

/// `node` is the one to simulate, unless `--node` names one that runs.
pub fn run(arguments: &Arguments, common: &Common, node: Option<&Node>) -> Result<()> {
    let Arguments { mode: Mode::Ctr, key, iv, decrypt, input, output, remote, simulation } =
        arguments;
    node.map(|node| require_accelerator(node, dpu_abi::aes::NAME)).transpose()?;
    let ([config, setup], credentials) = (simulation.settings(common), remote.credentials());
    let credentials = ("the credentials", credentials.as_deref());
    let settings = [("--key-file", key.key_file.as_deref()), config, setup, credentials];
    let (source, result) = ([("the input", Some(&**input))], [("the output", Some(&**output))]);
    let outputs = [&result[..], &simulation.traces()].concat();
    refuse_clashes(&settings, &outputs)?;
    refuse_clashes(&source, &simulation.traces())?;
    let style = Style::choose(common.json, &outputs)?;

    let (iv, key) = (values::iv(iv).map_err(usage)?, key.read()?);
    let (reader, length) = files::open_input(input)?;
    let writer = Output::create(output)?;
    // The output may replace the input, but not grow it while it is being read.
    if writer.is_direct() {
        refuse_clashes(&source, &result)?;
    }

    let stream = AesStream::new(&key, iv);
    let progress = || {
        let mut progress =
            Progress::start(if *decrypt { "Decrypting" } else { "Encrypting" }, length);
        move |bytes| progress.set(bytes)
    };
    let explain = |error| match error {
        WorkloadError::Read(cause) => Error::from(cause).context(files::cannot_read(input)),
        WorkloadError::Write(cause) => Error::from(cause).context(files::cannot_write(output)),
        other => other.into(),
    };
    let Some(node) = node else {
        let node = remote.node(common, progress)?;
        let totals = stream.run(&mut node.client(), reader, writer.file()).map_err(explain)?;
        writer.commit()?;
        return remote::print(node.finish(), totals, None, style);
    };
    let (totals, finished) = simulation.run(node, |world| {
        let target = &mut Simulated::new(world, simulation.mtu, progress());
        stream.run(target, reader, writer.file()).map_err(explain)
    })?;
    writer.commit()?;
    Summary { finished, totals, mismatches: None }.print(style)
}
