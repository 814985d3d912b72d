//! Finds a node's Verilator model: inside this program, in the cache, or by building it.

use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use dpu_hw::Node;
use hdl_testbench::verilator::{BuildOptions, Library, Model, Sources, WaveFormat};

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

/// `node`, after the warnings about the sources of its cores.
pub fn checked(node: &Node) -> Result<&Node> {
    let warnings = node.verilog_cores().flat_map(|(_, black_box, _)| black_box.warnings());
    // Cores may share a source.
    let mut seen = std::collections::HashSet::new();
    warnings.filter(|it| seen.insert(*it)).for_each(|it| console::note(format!("warning: {it}")));
    Ok(node)
}

fn build(node: &Node, sources: &Sources, trace: Option<WaveFormat>) -> Result<Library> {
    let mut options = BuildOptions::default();
    options.trace = trace;
    if Library::is_cached(sources, &options)? {
        return Ok(Library::build(sources, &options)?);
    }
    checked(node)?;
    console::note("Building this node's model with Verilator; later runs will reuse it");
    let (start, (building, ended)) = (Instant::now(), mpsc::channel::<()>());
    let library = thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                console::note(format!("Building: {} s", start.elapsed().as_secs()));
            }
        });
        let _building = building;
        Library::build(sources, &options)
    })?;
    console::note(format!("Built the model in {} s", start.elapsed().as_secs()));
    if trace.is_none()
        && let Some(reason) = Model::new(&library, 0)?.set_skipping(true)
    {
        console::note(format!("This model is slower, as it cannot skip logic at rest: {reason}"));
    }
    Ok(library)
}
