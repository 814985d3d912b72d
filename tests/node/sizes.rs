//! Nodes of other sizes than the default: the least of everything, and 16,384 queue pairs.

use std::sync::LazyLock;

use dpu_abi::sizes::Mtu;
use dpu_builtin::Config;
use dpu_hw::NodeBuilder;
use dpu_sim::ClientId;
use dpu_sim::network::{Fate, client_host};
use dpu_sim::rnic::ReadResume;
use dpu_sim::time::Picos;
use dpu_workload::{RdmaBench, RdmaOp};
use hdl_testbench::verilator::{BuildOptions, Library, Sources};
use rand::Rng;

use crate::scene::{KIB, MIB, MTUS, Scene, gigabits};

const SMALL: &str = include_str!("../../examples/small.toml");
const LARGE: &str = include_str!("../../examples/large.toml");

pub struct Node {
    library: Library,
    queue_pairs: usize,
    slots: usize,
}

impl Node {
    pub fn of(config: &str) -> Self {
        let node = NodeBuilder::with_builtin(Config::from_toml(config).unwrap()).build().unwrap();
        let library = Library::build(&Sources::from(node.design()), &BuildOptions::default());
        let (queue_pairs, slots) = (node.sizes().queue_pairs as usize, node.sizes().slots as usize);
        Self { library: library.unwrap(), queue_pairs, slots }
    }

    pub fn scene(&self) -> Scene {
        Scene::around(&self.library, |_| ())
    }

    /// Connects a client of every MTU, with an equal share of the slots.
    fn connect_each_mtu(&self, scene: &mut Scene, style: ReadResume) -> [ClientId; MTUS.len()] {
        MTUS.map(|mtu| {
            scene.connect_with(|options| {
                options.credits = options.credits.min(self.slots / MTUS.len());
                (options.mtu, options.rnic.read_resume) = (Mtu::from_size(mtu).unwrap(), style);
            })
        })
    }
}

fn any_length_at_any_mtu(node: &Node) {
    let mut scene = node.scene();
    let clients = node.connect_each_mtu(&mut scene, ReadResume::Continue);
    for (client, mtu) in clients.into_iter().zip(MTUS) {
        for length in [0, 1, mtu - 1, mtu, mtu + 1, 16 * KIB + 1, 200 * KIB] {
            scene.post(client, length);
        }
    }
    assert_eq!(scene.finish().counters["retransmits"], 0);
}

fn every_fault(node: &Node) {
    for (seed, style) in [(0, ReadResume::Continue), (1, ReadResume::Restart)] {
        let mut scene = Scene::around(&node.library, |options| {
            let link = &mut options.link;
            (link.seed, link.loss, link.reorder, link.duplicate, link.corrupt) =
                (seed, 0.01, 0.01, 0.01, 0.01);
        });
        for client in node.connect_each_mtu(&mut scene, style).repeat(20) {
            let longest = (128 * KIB) >> scene.random.random_range(0..14);
            let length = scene.random.random_range(0..longest);
            scene.post(client, length);
        }
        assert!(scene.finish().counters["retransmits"] > 0);
    }
}

fn every_queue_pair_at_once(node: &Node) {
    let mut scene = node.scene();
    let clients: Vec<_> =
        (0..node.queue_pairs).map(|_| scene.connect_with(|options| options.credits = 1)).collect();
    assert!(scene.world.connect(&Default::default()).is_err());
    for client in clients.repeat(2) {
        let length = scene.random.random_range(0..2 * KIB);
        scene.post(client, length);
    }
    scene.finish();
}

fn plain_verbs_on_every_queue_pair(node: &Node) {
    for op in [RdmaOp::Write, RdmaOp::Read] {
        let (queue_pairs, mtu) = (node.queue_pairs as u32, Mtu::MAX);
        let (size, messages) = (1000, 2 * u64::from(queue_pairs));
        let bench =
            RdmaBench { op, size, messages, queue_pairs, clients: 1, depth: None, mtu, seed: 0 };
        let mut scene = node.scene();
        assert_eq!(bench.run(&mut scene.world, &mut drop).unwrap().mismatches, 0);
        scene.finish();
    }
}

fn a_client_that_dies(node: &Node) {
    // The node's retries take 2 ms, and with large buffers it resends throughout: no cycle is skipped.
    let mut scene = Scene::around(&node.library, |options| options.watchdog_cycles *= 2);
    let (dying, healthy) = (scene.connect(), scene.connect());
    (0..8).for_each(|_| scene.post(dying, MIB));
    scene.world.run_for(Picos::from_nanos(30_000)).unwrap();
    let mac = client_host(dying.index()).mac;
    scene.world.network().set_hook(move |_, _, frame| {
        if frame[..6] == mac || frame[6..12] == mac { Fate::Drop } else { Fate::Pass }
    });
    scene.post(healthy, 256 * KIB);
    scene.complete(healthy);
    while let Some(ack) = scene.world.poll_ack_req(dying).unwrap() {
        assert!(ack.result.is_err());
    }
    assert_eq!(scene.world.finish().unwrap().counters["qp_failures"], 1);
}

/// The goodput of one request, in Gb/s.
fn rate(node: &Node, length: usize) -> f64 {
    let mut scene = node.scene();
    let client = scene.connect();
    scene.world.settle().unwrap();
    scene.post(client, length);
    let rate = gigabits(length, scene.finish().span);
    println!("{} queue pairs: {rate:.1} Gb/s", node.queue_pairs);
    rate
}

/// Runs each scenario on one node.
macro_rules! suite {
    ($config:expr, $(#[$attribute:meta])?) => {
        use super::*;

        static NODE: LazyLock<Node> = LazyLock::new(|| Node::of($config));

        #[test]
        $(#[$attribute])?
        fn serves_any_length_at_any_mtu() {
            any_length_at_any_mtu(&NODE);
        }

        #[test]
        $(#[$attribute])?
        fn recovers_from_every_fault() {
            every_fault(&NODE);
        }

        #[test]
        $(#[$attribute])?
        fn serves_every_queue_pair_at_once() {
            every_queue_pair_at_once(&NODE);
        }

        #[test]
        $(#[$attribute])?
        fn serves_plain_verbs_on_every_queue_pair() {
            plain_verbs_on_every_queue_pair(&NODE);
        }

        #[test]
        $(#[$attribute])?
        fn outlives_a_client_that_dies() {
            a_client_that_dies(&NODE);
        }
    };
}

mod small {
    suite!(SMALL,);

    #[test]
    fn keeps_the_rate_that_its_buffers_allow() {
        assert!(rate(&NODE, MIB) >= 25.0);
    }
}

mod large {
    suite!(LARGE, #[ignore = "a soak of some minutes"]);

    #[test]
    #[ignore = "needs a model of its own"]
    fn runs_at_line_rate() {
        assert!(rate(&NODE, 8 * MIB) >= 95.0);
    }
}
