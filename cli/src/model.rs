//! Finds a node's Verilator model: inside this program, in the cache, or by building it.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use dpu_hw::Node;
use hdl_gen::black_box::BlackBox;
use hdl_testbench::verilator::{BuildOptions, Library, Model, Part, Sources, WaveFormat};

use super::console;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// The model that the program carries, after its node's hash.
pub static EMBEDDED: OnceLock<(&str, &[u8])> = OnceLock::new();

/// The hash of the node whose model the program carries.
pub fn embedded_hash() -> Option<u64> {
    EMBEDDED.get()?.0.parse().ok()
}

/// A model of `node` that can write waveforms of the format `trace`.
pub fn load(node: &Node, trace: Option<WaveFormat>) -> Result<Library> {
    if let Some(&(_, bytes)) = EMBEDDED.get()
        && trace.is_none()
        && node.stock_hash().is_some_and(|hash| embedded_hash() == Some(hash))
    {
        return Ok(Library::from_bytes(bytes)?);
    }
    build(node, &Sources::from(node.design()), trace)
}

/// The same of `node` inside its plugin, which a world takes for a card.
pub fn load_card(node: &Node, trace: Option<WaveFormat>) -> Result<Library> {
    build(node, &Sources::from(node.plugin()), trace)
}

/// Prints what looks wrong in the sources of `node`'s cores.
pub fn warn_of_sources(node: &Node) {
    let warnings = node.verilog_cores().flat_map(|(_, black_box, _)| black_box.warnings());
    // Cores may share a source.
    let mut seen = HashSet::new();
    warnings.filter(|it| seen.insert(*it)).for_each(|it| console::note(format!("warning: {it}")));
}

fn build(node: &Node, sources: &Sources, trace: Option<WaveFormat>) -> Result<Library> {
    let cores = node.verilog_cores().map(|(name, black_box, _)| (name, black_box));
    let options = options(cores, trace);
    if !Library::is_cached(sources, &options)? {
        warn_of_sources(node);
    }
    library("this node's model", sources, &options)
}

/// Has each of `cores` compiled by itself, so that an edit of one leaves the rest as it is built.
pub fn options<'a>(
    cores: impl Iterator<Item = (&'a str, &'a BlackBox)>,
    trace: Option<WaveFormat>,
) -> BuildOptions {
    let part = |(name, black_box): (&str, &BlackBox)| Part {
        name: name.to_owned(),
        sources: Sources::from(black_box.design()),
    };
    let mut options = BuildOptions::default();
    (options.trace, options.parts) = (trace, cores.map(part).collect());
    options
}

/// Builds `what` unless it is cached, and tells of its progress.
pub fn library(what: &str, sources: &Sources, options: &BuildOptions) -> Result<Library> {
    if Library::is_cached(sources, options)? {
        return Ok(Library::build(sources, options)?);
    }
    console::note(match Library::is_cached_but_for_parts(sources, options)? {
        true => "Building the cores that have changed".to_owned(),
        false => format!("Building {what} with Verilator; later runs will reuse it"),
    });
    let (start, (building, ended)) = (Instant::now(), mpsc::channel::<()>());
    let library = thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                console::note(format!("Building: {} s", start.elapsed().as_secs()));
            }
        });
        let _building = building;
        Library::build(sources, options)
    })?;
    console::note(format!("Built the model in {} s", start.elapsed().as_secs()));
    if options.trace.is_none()
        && let Some(reason) = Model::new(&library, 0)?.set_skipping(true)
    {
        console::note(format!("This model is slower, as it cannot skip logic at rest: {reason}"));
    }
    Ok(library)
}
