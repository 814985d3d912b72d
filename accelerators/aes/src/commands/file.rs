//! `dpu aes`: a file through the node's AES core.

use std::path::PathBuf;

use anyhow::{Error, Result};
use dpu_aes_host::abi::{Mode, NAME};
use dpu_aes_host::workload::{AesMessage, AesStream};
use dpu_cli::console::progress;
use dpu_cli::destination::Destination;
use dpu_cli::files::{self, Output};
use dpu_cli::{Common, usage};
use dpu_workload::WorkloadError;

use super::key::Key;
use super::values;

/// Encrypt or decrypt a file on the node
#[derive(clap::Args)]
pub struct Arguments {
    /// The mode of operation: ctr, which equals `openssl enc`, or gcm, which appends a 16-byte tag
    #[arg(long, value_parser = values::aes_mode)]
    mode: Mode,
    #[command(flatten)]
    key: Key,
    /// CTR's first counter block, of 32 hexadecimal digits; or GCM's IV, of 24
    #[arg(long, value_name = "HEX")]
    iv: String,
    /// GCM's associated data, which the tag vouches for but the output does not hold
    #[arg(long, value_name = "HEX")]
    aad: Option<String>,
    /// Decrypt. GCM checks the tag first, and writes nothing if it is bad
    #[arg(long)]
    decrypt: bool,
    /// The file to read, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    destination: Destination,
}

enum Job<'a> {
    Ctr(AesStream<'a>),
    Gcm(AesMessage<'a>),
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { mode, key, iv, aad, decrypt, input, output, destination } = arguments;
    let node = destination.node(common, NAME)?;
    let inputs = [("the input", Some(&**input)), key.file()];
    let style = destination.check_files(common, &inputs, &[("the output", Some(output))])?;

    let associated = values::associated_data(aad.as_deref().unwrap_or_default()).map_err(usage)?;
    let key = &key.read()?;
    let (mut reader, length) = files::open_input(input)?;
    let job = match mode {
        Mode::Ctr if aad.is_some() => return Err(usage("--aad needs --mode gcm")),
        Mode::Ctr => Job::Ctr(AesStream { key, iv: values::iv(iv).map_err(usage)? }),
        Mode::Gcm => {
            let iv = values::iv(iv).map_err(usage)?;
            Job::Gcm(AesMessage { key, iv, associated: &associated, decrypts: *decrypt, length })
        }
    };
    if let (Job::Gcm(message), Some(length)) = (&job, length) {
        message.text_length(length)?;
    }
    let writer = Output::create(output)?;

    let progress = || progress(if *decrypt { "Decrypting" } else { "Encrypting" }, length);
    let (totals, timed) = destination.run(common, node.as_ref(), progress, |site| {
        let done = site.with_target(|target| match job {
            Job::Ctr(stream) => stream.run(target, &mut reader, &mut writer.file()),
            Job::Gcm(message) => message.run(target, &mut reader, &mut writer.file()),
        });
        done.map_err(|error| match error {
            WorkloadError::Read(cause) => Error::from(cause).context(files::cannot_read(input)),
            WorkloadError::Write(cause) => Error::from(cause).context(files::cannot_write(output)),
            other => other.into(),
        })
    })?;
    writer.commit()?;
    timed.figures(totals, None).print(style)
}
