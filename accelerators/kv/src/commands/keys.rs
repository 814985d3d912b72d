//! `dpu kv`: the cache of a running node.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use dpu_abi::sizes::Mtu;
use dpu_cli::files::{self, Output, refuse_clashes};
use dpu_cli::remote::{self, Remote};
use dpu_cli::summary::Style;
use dpu_cli::{Common, console, simulation, usage};
use dpu_client_core::Connection;
use dpu_kv_host::abi::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use dpu_kv_host::client::{self, LengthError};
use serde_json::json;

/// Use the key-value cache of a running node
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a key's value to standard output, as it is. A miss has status 1
    Get {
        #[command(flatten)]
        target: Target,
        /// The file to write instead
        #[arg(short, long, value_name = "OUT", help_heading = None)]
        output: Option<PathBuf>,
    },
    /// Store a value of up to 4,096 bytes
    Set {
        #[command(flatten)]
        target: Target,
        /// The value's text
        #[arg(required_unless_present = "value_file", conflicts_with = "value_file")]
        #[arg(allow_negative_numbers = true, help_heading = None)]
        value: Option<OsString>,
        /// A file that holds the value, or - for standard input
        #[arg(long, value_name = "FILE", help_heading = None)]
        value_file: Option<PathBuf>,
    },
    /// Remove a key. It is no error if there is none
    Delete {
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("node", remote::required))]
pub struct Target {
    /// The key: 1 to 64 bytes
    key: OsString,
    #[command(flatten)]
    remote: Remote,
    /// The path MTU [default: the largest that both ends have]
    #[arg(long, value_name = "N", value_parser = simulation::mtu)]
    mtu: Option<Mtu>,
}

impl Target {
    fn key(&self) -> Result<&[u8]> {
        match self.key.as_bytes() {
            key if (1..=MAX_KEY_BYTES).contains(&key.len()) => Ok(key),
            key => Err(usage(LengthError::Key(key.len()))),
        }
    }

    fn connect(&self, common: &Common) -> Result<Connection> {
        Ok(self.remote.node(common, self.mtu, || Box::new(drop))?.connect(1)?)
    }
}

pub fn run(Arguments { action }: &Arguments, common: &Common) -> Result<()> {
    match action {
        Action::Get { target, output } => get(target, output.as_deref(), common),
        Action::Set { target, value, value_file } => {
            let (key, value) = (target.key()?, read_value(value, value_file)?);
            client::store(&target.connect(common)?, key, &value)?;
            if common.json { console::print(json!({ "bytes": value.len() })) } else { Ok(()) }
        }
        Action::Delete { target } => {
            let key = target.key()?;
            let found = client::remove(&target.connect(common)?, key)?;
            if common.json { console::print(json!({ "found": found })) } else { Ok(()) }
        }
    }
}

fn get(target: &Target, output: Option<&Path>, common: &Common) -> Result<()> {
    let (key, credentials) = (target.key()?, target.remote.credentials());
    let name = output.or((!common.json).then_some(Path::new("-")));
    refuse_clashes(&[("the credentials", credentials.as_deref())], &[("the output", name)])?;
    Style::choose(common.json, &[("the output", name)])?;
    let file = name.map(Output::create).transpose()?;

    let value = client::fetch(&target.connect(common)?, key)?;
    if let (Some(value), Some(name), Some(file)) = (&value, name, file) {
        file.file().write_all(value).with_context(|| files::cannot_write(name))?;
        file.commit()?;
    }
    if common.json {
        console::print(json!({
            "found": value.is_some(),
            "bytes": value.as_ref().map(Vec::len),
            "value": value.as_deref().and_then(|bytes| str::from_utf8(bytes).ok()),
            "value_hex": value.as_ref().map(hex::encode),
        }))?;
    }
    ensure!(value.is_some(), "the cache does not hold the key");
    Ok(())
}

fn read_value(text: &Option<OsString>, file: &Option<PathBuf>) -> Result<Vec<u8>> {
    let mut value = text.as_deref().unwrap_or_default().as_bytes().to_vec();
    if let Some(path) = file {
        // One byte too many tells enough, and the input may have no end.
        let mut start = files::open_input(path)?.0.take(MAX_VALUE_BYTES as u64 + 1);
        let length = start.read_to_end(&mut value).with_context(|| files::cannot_read(path))?;
        let (most, name) = (MAX_VALUE_BYTES, path.display());
        ensure!(length <= most, "a value has at most {most} bytes, and {name} has more");
    }
    match value.len() {
        0..=MAX_VALUE_BYTES => Ok(value),
        length => Err(usage(LengthError::Value(length))),
    }
}
