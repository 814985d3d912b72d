//! The plugin's own top level in the model of the shell, behind the driver that drives a card.

mod agent;
mod cm;
mod dump;
mod program;
mod tools;
mod traffic;

use std::sync::LazyLock;

use dpu_builtin::Config;
use dpu_hw::NodeBuilder;
use dpu_sim::WorldOptions;
use dpu_sim::time::Picos;
use hdl_testbench::verilator::{BuildOptions, Library, Sources};

use crate::scene::Scene;

pub static PLUGIN: LazyLock<Library> = LazyLock::new(|| {
    let node = NodeBuilder::with_builtin(Config::default()).build().unwrap();
    Library::build(&Sources::from(node.plugin()), &BuildOptions::default()).unwrap()
});

fn card() -> Scene {
    card_with(|_| ())
}

fn card_with(change: impl FnOnce(&mut WorldOptions)) -> Scene {
    Scene::around(&PLUGIN, change)
}

fn micros(count: u64) -> Picos {
    Picos::from_nanos(1000 * count)
}

/// The type of the frames that tests pass between wire and host.
const HOST_ETHERTYPE: [u8; 2] = [0x88, 0xb6];

/// A frame that is not the node's, and whose bytes depend on `index`.
fn host_frame(index: usize, length: usize) -> Vec<u8> {
    let header = [&[2, 0, 0, 9, 9, 9][..], &[2, 0, 0, 8, 8, 8], &HOST_ETHERTYPE].concat();
    header.into_iter().chain((index..).map(|at| (at * 7) as u8)).take(length).collect()
}
