//! `dpu kv`: the cache of a running node.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use dpu_abi::sizes::Mtu;
use dpu_cli::files::{self, Output, refuse_clashes};
use dpu_cli::remote::{self, Remote};
use dpu_cli::summary::Style;
use dpu_cli::{Common, console, simulation, usage};
use dpu_client_core::{CallError, Request};
use dpu_kv_host::abi::{MAX_VALUE_BYTES, Operation, Unmet};
use dpu_kv_host::client::{self, Calls, Item, LengthError};
use dpu_kv_host::pool::Pool;
use serde_json::{Value, json};

const MISS: &str = "the cache does not hold the key";

/// Use the key-value cache of a running node, or of a pool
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
    /// Show a line for each of several keys that has a value. A miss is no error
    GetMany {
        /// The keys: 1 to 64 bytes each
        #[arg(required = true)]
        keys: Vec<OsString>,
        #[command(flatten)]
        node: Node,
    },
    /// Store a value of up to 4,096 bytes
    Set {
        #[command(flatten)]
        storing: Storing,
        /// Only if the item still has this version, which `get --json` shows
        #[arg(long, value_name = "N", help_heading = None)]
        if_version: Option<u64>,
    },
    /// Store a value, unless the key has one
    Add(Storing),
    /// Store a value, if the key has one
    Replace(Storing),
    /// Give a key a new lifetime
    Touch {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        lifetime: Lifetime,
    },
    /// Add to a value that is a decimal number, and show the sum. It wraps around at 2^64
    #[command(visible_alias = "incr")]
    Increment(Counting),
    /// Take from such a value, and show the rest. It stops at 0
    #[command(visible_alias = "decr")]
    Decrement(Counting),
    /// Remove a key. It is no error if there is none
    Delete(Target),
    /// Remove all of the tenant's keys
    Flush(Node),
}

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("node", remote::required))]
struct Node {
    #[command(flatten)]
    remote: Remote,
    /// The path MTU [default: the largest that both ends have]
    #[arg(long, value_name = "N", value_parser = simulation::mtu)]
    mtu: Option<Mtu>,
}

#[derive(clap::Args)]
#[group(skip)]
struct Target {
    /// The key: 1 to 64 bytes
    key: OsString,
    #[command(flatten)]
    node: Node,
}

#[derive(clap::Args)]
#[group(skip)]
struct Lifetime {
    /// Let the item expire after this many seconds [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = None)]
    lifetime: Option<Duration>,
}

#[derive(clap::Args)]
#[group(skip)]
struct Storing {
    #[command(flatten)]
    target: Target,
    /// The value's text
    #[arg(required_unless_present = "value_file", conflicts_with = "value_file")]
    #[arg(allow_negative_numbers = true, help_heading = None)]
    value: Option<OsString>,
    /// A file that holds the value, or - for standard input
    #[arg(long, value_name = "FILE", help_heading = None)]
    value_file: Option<PathBuf>,
    /// A number to store with the value
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = None)]
    flags: u32,
    #[command(flatten)]
    lifetime: Lifetime,
}

#[derive(clap::Args)]
#[group(skip)]
struct Counting {
    #[command(flatten)]
    target: Target,
    /// By how much
    #[arg(default_value_t = 1, help_heading = None)]
    amount: u64,
}

impl Node {
    /// A node that is down is an error, and never a miss.
    fn connect(&self, common: &Common) -> Result<Pool> {
        let (list, credentials, mut options) = self.remote.pool(common, self.mtu)?;
        options.connect.credits = Some(1);
        Ok(Pool::connect(list, &credentials, &options)?)
    }
}

fn checked(key: &OsString) -> Result<&[u8]> {
    client::check_key(key.len()).map_err(usage)?;
    Ok(key.as_bytes())
}

pub fn run(Arguments { action }: &Arguments, common: &Common) -> Result<()> {
    let report = |json: Value| if common.json { console::print(json) } else { Ok(()) };
    match action {
        Action::Get { target, output } => get(target, output.as_deref(), common),
        Action::GetMany { keys, node } => get_many(keys, node, common),
        Action::Set { storing, if_version } => store(Operation::Set, storing, *if_version, common),
        Action::Add(storing) => store(Operation::Add, storing, None, common),
        Action::Replace(storing) => store(Operation::Replace, storing, None, common),
        Action::Touch { target, lifetime } => {
            let request =
                client::with_lifetime(client::touch(checked(&target.key)?), lifetime.lifetime);
            report(describe(&change(request, &target.node, common)?))
        }
        Action::Increment(counting) => count(Operation::Increment, counting, common),
        Action::Decrement(counting) => count(Operation::Decrement, counting, common),
        Action::Delete(Target { key, node }) => {
            let key = checked(key)?;
            report(json!({ "found": node.connect(common)?.remove(key)? }))
        }
        Action::Flush(node) => {
            node.connect(common)?.flush()?;
            report(json!({ "flushed": true }))
        }
    }
}

fn get(Target { key, node }: &Target, output: Option<&Path>, common: &Common) -> Result<()> {
    let (key, credentials) = (checked(key)?, node.remote.credentials());
    let name = output.or((!common.json).then_some(Path::new("-")));
    refuse_clashes(&[("the credentials", credentials.as_deref())], &[("the output", name)])?;
    Style::choose(common.json, &[("the output", name)])?;
    let file = name.map(Output::create).transpose()?;

    let item = node.connect(common)?.describe(client::get(key))?;
    if let (Some(item), Some(name), Some(file)) = (&item, name, file) {
        file.file().write_all(&item.value).with_context(|| files::cannot_write(name))?;
        file.commit()?;
    }
    if common.json {
        console::print(with_value(item.as_ref()))?;
    }
    ensure!(item.is_some(), MISS);
    Ok(())
}

fn get_many(keys: &[OsString], node: &Node, common: &Common) -> Result<()> {
    let keys = keys.iter().map(checked).collect::<Result<Vec<_>>>()?;
    let items = keys.iter().zip(node.connect(common)?.fetch_many(&keys)?);
    if common.json {
        let items = items.map(|(key, item)| {
            let mut json = with_value(item.as_ref());
            json["key"] = String::from_utf8_lossy(key).into();
            json
        });
        return console::print(json!({ "items": Vec::from_iter(items) }));
    }
    items.filter_map(|(key, item)| Some((key, item?))).try_for_each(|(key, item)| {
        console::print(format!("{}\t{}", key.escape_ascii(), item.value.escape_ascii()))
    })
}

fn store(
    operation: Operation,
    storing: &Storing,
    version: Option<u64>,
    common: &Common,
) -> Result<()> {
    let Storing { target, value, value_file, flags, lifetime } = storing;
    let request = client::store(operation, checked(&target.key)?, read_value(value, value_file)?);
    let request = client::with_lifetime(client::with_flags(request, *flags), lifetime.lifetime);
    let item = change(version.into_iter().fold(request, client::if_version), &target.node, common)?;
    if common.json {
        console::print(json!({ "bytes": item.length, "version": item.version }))
    } else {
        Ok(())
    }
}

fn count(
    operation: Operation,
    Counting { target, amount }: &Counting,
    common: &Common,
) -> Result<()> {
    let item =
        change(client::count(operation, checked(&target.key)?, *amount), &target.node, common)?;
    match common.json {
        true => console::print(with_value(Some(&item))),
        false => console::print(String::from_utf8_lossy(&item.value)),
    }
}

/// Gives the item as a request leaves it. If the cache declines, `--json` says why, as it does not
/// after any other failure.
fn change(request: Request, node: &Node, common: &Common) -> Result<Item> {
    let (is_found, cause) = match node.connect(common)?.describe(request) {
        Ok(Some(item)) => return Ok(item),
        Ok(None) => (false, MISS.into()),
        Err(CallError::Own(error)) if error.is::<Unmet>() => (true, error.to_string()),
        Err(error) => return Err(error.into()),
    };
    if common.json {
        console::print(json!({ "found": is_found, "declined": cause }))?;
    }
    bail!(cause)
}

fn describe(item: &Item) -> Value {
    let (Item { length, flags, version, .. }, lifetime) =
        (item, item.lifetime.map(|it| it.as_secs_f64()));
    json!({ "found": true, "bytes": length, "flags": flags, "version": version, "lifetime_s": lifetime })
}

fn with_value(item: Option<&Item>) -> Value {
    let mut json = item.map_or(json!({ "found": false, "bytes": null }), describe);
    json["value"] = item.and_then(|item| str::from_utf8(&item.value).ok()).into();
    json["value_hex"] = item.map(|item| hex::encode(&item.value)).into();
    json
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    // To memcached's users zero means for ever.
    let seconds = seconds.filter(|it| !it.is_zero());
    seconds.ok_or("expected seconds above 0, such as 60 or 0.5; without it, an item never expires")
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
