//! Finds a node's Verilator model: inside this program, in the cache, or by building it.

use anyhow::Result;
use dpu_hw::Node;
use hdl_testbench::verilator::{BuildOptions, Library, Sources, WaveFormat};

use super::console;
use super::fingerprint::fingerprint;

/// The model that `build.rs` made, after the fingerprint of its RTL.
#[cfg(embedded_model)]
static EMBEDDED: Option<(&str, &[u8])> =
    Some((env!("DPU_MODEL_FINGERPRINT"), include_bytes!(concat!(env!("OUT_DIR"), "/model.so"))));
#[cfg(not(embedded_model))]
static EMBEDDED: Option<(&str, &[u8])> = None;

/// A model of `node` that can write waveforms of the format `trace`.
pub fn load(node: &Node, trace: Option<WaveFormat>) -> Result<Library> {
    let sources = Sources::from(node.design());
    if let Some((rtl, bytes)) = EMBEDDED
        && trace.is_none()
        && rtl == fingerprint(&sources)
    {
        return Ok(Library::from_bytes(bytes)?);
    }
    build(&sources, trace)
}

/// The same of `node` inside its plugin, which a world takes for a card.
pub fn load_card(node: &Node, trace: Option<WaveFormat>) -> Result<Library> {
    build(&Sources::from(node.plugin()), trace)
}

fn build(sources: &Sources, trace: Option<WaveFormat>) -> Result<Library> {
    let mut options = BuildOptions::default();
    options.trace = trace;
    if !Library::is_cached(sources, &options)? {
        console::note("Building this node's model with Verilator; later runs will reuse it");
    }
    Ok(Library::build(sources, &options)?)
}
