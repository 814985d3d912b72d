//! `dpu region`: the regions of a running node.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use dpu_cli::connected::Connected;
use dpu_cli::files::{self, Output, refuse_clashes};
use dpu_cli::summary::Style;
use dpu_cli::{Common, console, usage, values};
use dpu_client_core::{Buffer, Connection, Request, Rights, SharedMemory};
use dpu_regions_host::abi::{PATHS, Place};
use dpu_regions_host::calls::{Region, Sharing, Storage};
use dpu_regions_host::client;
use serde_json::json;

/// A file is moved in parts of this size, which pin little memory.
const PART_BYTES: u32 = 1 << 20;
/// How often an exporter looks whether its connections still stand.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

/// Export, read, write and copy the regions of a running node
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Export memory of this process until it is stopped. It prints `exported` when it is ready
    Export {
        #[command(flatten)]
        new: New,
        /// A file whose bytes it starts with, or - for standard input. The file does not change
        #[arg(long, value_name = "FILE", required_unless_present = "size", help_heading = None)]
        input: Option<PathBuf>,
        /// Its size [default: that of --input]
        #[arg(long, value_name = "BYTES", value_parser = length, help_heading = None)]
        size: Option<u32>,
        /// The connections that serve its reads, each up to 16 at a time
        #[arg(long, value_name = "N", default_value_t = 1, help_heading = None)]
        #[arg(value_parser = clap::value_parser!(u8).range(1..=PATHS as i64))]
        paths: u8,
    },
    /// Make a region of zeros in the node's own memory, which stays until it is withdrawn
    Create {
        #[command(flatten)]
        new: New,
        /// Its size
        #[arg(long, value_name = "BYTES", value_parser = length, help_heading = None)]
        size: u32,
        /// Where it lies: sram or memory
        #[arg(long = "in", value_name = "PLACE", default_value = "sram", help_heading = None)]
        storage: Storage,
    },
    /// End one of the tenant's regions, and wait until nothing touches it. It is no error if there is none
    Withdraw {
        /// The region
        name: String,
        #[command(flatten)]
        node: Connected,
    },
    /// Show the regions in which the tenant has rights
    List {
        #[command(flatten)]
        node: Connected,
    },
    /// Write bytes of a region to standard output
    Read {
        /// [TENANT/]NAME[@OFFSET]
        from: Address,
        /// How many [default: all from the offset on]
        #[arg(long, value_name = "BYTES", value_parser = length)]
        size: Option<u32>,
        /// The file to write instead
        #[arg(short, long, value_name = "OUT", default_value = "-")]
        output: PathBuf,
        #[command(flatten)]
        node: Connected,
    },
    /// Write a file into a region
    Write {
        /// [TENANT/]NAME[@OFFSET]
        to: Address,
        /// The file, or - for standard input
        input: PathBuf,
        /// Notify the region's owner afterwards
        #[arg(long)]
        notify: bool,
        #[command(flatten)]
        node: Connected,
    },
    /// Copy from one region to another. The bytes do not pass this machine
    Copy {
        /// [TENANT/]NAME[@OFFSET]
        from: Address,
        /// The same
        to: Address,
        /// How many bytes [default: all from the source's offset on]
        #[arg(long, value_name = "BYTES", value_parser = length)]
        size: Option<u32>,
        /// Notify the destination's owner afterwards
        #[arg(long)]
        notify: bool,
        #[command(flatten)]
        node: Connected,
    },
}

#[derive(clap::Args)]
#[group(skip)]
struct New {
    /// Its name among the tenant's regions
    name: String,
    /// What this tenant may do in it: any of r (read), w (write) and a (atomics)
    #[arg(long, value_name = "RIGHTS", default_value = "rw")]
    rights: Rights,
    /// Give another tenant rights too, as in bob:r. It may be repeated
    #[arg(long, value_name = "TENANT:RIGHTS", value_parser = grant)]
    allow: Vec<(String, Rights)>,
    #[command(flatten)]
    node: Connected,
}

impl New {
    fn sharing(&self) -> Sharing {
        self.allow
            .iter()
            .fold(Sharing::new(self.rights), |all, (name, rights)| all.with(name, *rights))
    }
}

/// A byte of a region, by the region's name.
#[derive(Clone)]
struct Address {
    name: String,
    offset: u32,
}

impl std::str::FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, offset) = text.split_once('@').unwrap_or((text, "0"));
        Ok(Self { name: name.into(), offset: length(offset)? })
    }
}

impl Address {
    /// The byte, and how many its region has from there on.
    fn find(&self, connection: &Connection) -> Result<(Place, u32)> {
        let (region, offset) = (client::open(connection, &self.name)?, self.offset);
        let Region { name, length, .. } = &region;
        ensure!(offset <= *length, "`{name}` has {length} bytes, so nothing lies at {offset}");
        Ok((region.at(offset), length - offset))
    }
}

fn length(text: &str) -> Result<u32, String> {
    values::size(text)?.try_into().map_err(|_| "a region has less than 4 GiB".into())
}

fn grant(text: &str) -> Result<(String, Rights), &'static str> {
    let (tenant, rights) = text.split_once(':').ok_or("expected TENANT:RIGHTS, such as bob:rw")?;
    Ok((tenant.into(), rights.parse()?))
}

pub fn run(Arguments { action }: &Arguments, common: &Common) -> Result<()> {
    let report =
        |value: serde_json::Value| if common.json { console::print(value) } else { Ok(()) };
    match action {
        Action::Export { new, input, size, paths } => {
            export(new, input.as_deref(), *size, *paths, common)
        }
        Action::Create { new, size, storage } => {
            let connection = new.node.connect(common, 1)?;
            report(json!(client::create(&connection, &new.name, *size, *storage, &new.sharing())?))
        }
        Action::Withdraw { name, node } => {
            let connection = node.connect(common, 1)?;
            // A mistyped name must not pass for a region that is closed now.
            let found = client::open(&connection, name);
            client::withdraw(&connection, name)?;
            found?;
            report(json!({}))
        }
        Action::List { node } => list(&client::list(&node.connect(common, 1)?)?, common),
        Action::Read { from, size, output, node } => {
            let outputs = [("the output", Some(output.as_path()))];
            refuse_clashes(&[("the credentials", node.credentials().as_deref())], &outputs)?;
            Style::choose(common.json, &outputs)?;
            report(json!({ "bytes": read(&node.connect(common, 1)?, from, *size, output)? }))
        }
        Action::Write { to, input, notify, node } => {
            report(json!({ "bytes": write(&node.connect(common, 1)?, to, input, *notify)? }))
        }
        Action::Copy { from, to, size, notify, node } => {
            let connection = node.connect(common, 1)?;
            let ((from, rest), (to, _)) = (from.find(&connection)?, to.find(&connection)?);
            let size = size.unwrap_or(rest);
            if client::overlap(from, to, size) {
                return Err(usage("the source and the destination of a copy must not overlap"));
            }
            call(&connection, client::copy(from, to, size), *notify)?;
            report(json!({ "bytes": size }))
        }
    }
}

fn call(connection: &Connection, request: Request, notify: bool) -> Result<Option<Buffer>> {
    let ack = connection.call(if notify { client::notifying(request) } else { request });
    ack.result.context("the copy failed").map(|_| ack.output)
}

/// All of a file that has at most `most` bytes.
fn read_input(path: &Path, most: u32) -> Result<Vec<u8>> {
    let (mut start, mut bytes) = (files::open_input(path)?.0.take(u64::from(most) + 1), Vec::new());
    let length = start.read_to_end(&mut bytes).with_context(|| files::cannot_read(path))?;
    ensure!(
        length <= most as usize,
        "there is room for {most} bytes, and {} has more",
        path.display()
    );
    Ok(bytes)
}

fn export(
    new: &New,
    input: Option<&Path>,
    size: Option<u32>,
    paths: u8,
    common: &Common,
) -> Result<()> {
    let bytes = input.map_or(Ok(Vec::new()), |path| read_input(path, size.unwrap_or(u32::MAX)))?;
    let memory = SharedMemory::new(size.map_or(bytes.len(), |size| size as usize))?;
    memory.write(0, &bytes);
    drop(bytes);

    let connections =
        (0..paths).map(|_| new.node.connect(common, 2)).collect::<Result<Vec<_>>>()?;
    let region = client::export(&connections[0], &new.name, &memory, &new.sharing())?;
    for connection in &connections[1..] {
        client::add_path(connection, &new.name, &memory)?;
    }
    if common.json {
        console::print(json!(region))?;
    }
    console::note(format!("exported {} bytes as {}", region.length, region.name));
    loop {
        thread::sleep(WATCH_INTERVAL);
        if let Some(cause) = connections.iter().find_map(|it| it.error()) {
            bail!("the export has ended: {cause}");
        }
    }
}

fn list(regions: &[Region], common: &Common) -> Result<()> {
    if common.json {
        return console::print(json!({ "regions": regions }));
    }
    let rows = regions.iter().map(|Region { name, number, length, rights, storage, .. }| {
        vec![
            name.clone(),
            number.to_string(),
            length.to_string(),
            rights.to_string(),
            storage.to_string(),
        ]
    });
    console::print(dpu_cli::table::table(["Region", "Number", "Bytes", "Rights", "In"], rows))
}

fn read(connection: &Connection, from: &Address, size: Option<u32>, path: &Path) -> Result<u32> {
    let (start, rest) = from.find(connection)?;
    let size = size.unwrap_or(rest);
    ensure!(size <= rest, "the region has {rest} bytes from there on, not {size}");
    let output = Output::create(path)?;
    for done in (0..size).step_by(PART_BYTES as usize) {
        let (place, length) =
            (Place { offset: start.offset + done, ..start }, PART_BYTES.min(size - done));
        let part =
            call(connection, client::read(place, length).output(vec![0; length as usize]), false)?;
        output
            .file()
            .write_all(part.as_deref().unwrap_or_default())
            .with_context(|| files::cannot_write(path))?;
    }
    output.commit().map(|()| size)
}

fn write(connection: &Connection, to: &Address, path: &Path, notify: bool) -> Result<usize> {
    let (start, rest) = to.find(connection)?;
    let bytes = read_input(path, rest)?;
    for (index, part) in (0..).zip(bytes.chunks(PART_BYTES as usize)) {
        let place = Place { offset: start.offset + index * PART_BYTES, ..start };
        call(connection, client::write(place).input(part.to_vec()), false)?;
    }
    if notify {
        call(connection, client::write(start), true)?;
    }
    Ok(bytes.len())
}
