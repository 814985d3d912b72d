//! Collectives on the whole node. With `--nocapture` the tests print their figures, all in simulated
//! time.

mod failures;
mod floats;
pub mod group;
mod merges;
mod neighbours;
mod rates;
mod results;

use dpu_host_driver::Operator;
use dpu_sim::World;
use dpu_sim::time::Picos;

use crate::scene::Scene;
use group::{Group, Kind};

const SUM: Kind = Kind::AllReduce(Operator::Sum);

const fn micros(count: u64) -> Picos {
    Picos::from_nanos(1000 * count)
}

fn world() -> World {
    Scene::new().world
}

/// A world whose link has these chances of loss, reordering, repetition and corruption.
fn faulty_world(seed: u64, chances: [f64; 4]) -> World {
    let scene = Scene::with(|options| {
        let link = &mut options.link;
        link.seed = seed;
        [link.loss, link.reorder, link.duplicate, link.corrupt] = chances;
    });
    scene.world
}
