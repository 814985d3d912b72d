//! A world whose clients each have their own key, and whose results are all checked.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use aes::cipher::{KeyIvInit, StreamCipher};
use dpu_abi::sizes::Mtu;
use dpu_aes_host::abi::Mode;
use dpu_aes_host::client::load_key;
use dpu_builtin::Config;
use dpu_client_core::Ack;
use dpu_host_driver::{Request, RequestId};
use dpu_hw::NodeBuilder;
use dpu_sim::rnic::ReadResume;
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, ConnectOptions, Report, World, WorldOptions};
use hdl_testbench::verilator::{BuildOptions, Library, Sources};
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const MTUS: [usize; 5] = [256, 512, 1024, 2048, 4096];
/// What lies around each result in its buffer.
const GUARD: u8 = 0xa5;

pub static NODE: LazyLock<Library> = LazyLock::new(|| {
    let node = NodeBuilder::with_builtin(Config::default()).build().unwrap();
    Library::build(&Sources::from(node.design()), &BuildOptions::default()).unwrap()
});

pub struct Scene {
    pub world: World,
    pub random: ChaCha8Rng,
    keys: BTreeMap<ClientId, Vec<u8>>,
    /// For each request in flight, the length of its result and all of its output buffer.
    expected: BTreeMap<(ClientId, RequestId), (usize, Vec<u8>)>,
    posted: u64,
}

impl Scene {
    pub fn new() -> Self {
        Self::with(|_| ())
    }

    pub fn with(change: impl FnOnce(&mut WorldOptions)) -> Self {
        Self::around(&NODE, change)
    }

    pub fn around(node: &Library, change: impl FnOnce(&mut WorldOptions)) -> Self {
        let mut options = WorldOptions::default();
        change(&mut options);
        let (world, random) = (
            World::new(node, &dpu_builtin::host_halves(), &options).unwrap(),
            ChaCha8Rng::seed_from_u64(options.link.seed),
        );
        Self { world, random, keys: BTreeMap::new(), expected: BTreeMap::new(), posted: 0 }
    }

    pub fn connect(&mut self) -> ClientId {
        self.connect_with(|_| ())
    }

    pub fn connect_at(&mut self, mtu: usize, style: ReadResume) -> ClientId {
        let mtu = Mtu::from_size(mtu).unwrap();
        self.connect_with(|options| (options.mtu, options.rnic.read_resume) = (mtu, style))
    }

    /// Clients alternate between 128- and 256-bit keys.
    pub fn connect_with(&mut self, change: impl FnOnce(&mut ConnectOptions)) -> ClientId {
        let mut options = ConnectOptions::default();
        change(&mut options);
        let client = self.world.connect(&options).unwrap();
        let key = self.random_bytes(16 << (client.index() % 2));
        self.world.control(client, &load_key(Mode::Ctr, &key)).unwrap();
        self.keys.insert(client, key);
        client
    }

    fn random_bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.random.fill_bytes(&mut bytes);
        bytes
    }

    /// Posts `length` random bytes, at random alignments.
    pub fn post(&mut self, client: ClientId, length: usize) {
        let alignments = [(); 2].map(|()| self.random.random_range(0..64));
        self.post_aligned(client, length, alignments);
    }

    pub fn post_aligned(&mut self, client: ClientId, length: usize, [from, to]: [usize; 2]) {
        let (iv, input): ([u8; 16], _) = (self.random.random(), self.random_bytes(from + length));
        let output = vec![GUARD; to + length + 64];
        let mut expected = output.clone();
        let (key, result) = (&self.keys[&client][..], &mut expected[to..to + length]);
        result.copy_from_slice(&input[from..]);
        match key.len() {
            16 => ctr::Ctr128BE::<aes::Aes128>::new(key.into(), &iv.into()).apply_keystream(result),
            _ => ctr::Ctr128BE::<aes::Aes256>::new(key.into(), &iv.into()).apply_keystream(result),
        }
        let room = to..output.len();
        let request =
            Request::aes_ctr(iv).input_range(input, from..from + length).output_range(output, room);
        let id = self.world.async_post_req(client, request);
        self.expected.insert((client, id), (length, expected));
        self.posted += 1;
    }

    fn check(&mut self, client: ClientId, ack: Ack) {
        let (length, expected) =
            self.expected.remove(&(client, ack.id)).expect("one ack a request");
        assert_eq!(ack.result.unwrap(), length);
        assert!(ack.output.unwrap()[..] == expected[..], "a wrong result of {length} bytes");
    }

    /// Runs until every request of `client` has its right result.
    pub fn complete(&mut self, client: ClientId) {
        while let Some(ack) = self.world.poll_ack_req(client).unwrap() {
            self.check(client, ack);
        }
    }

    /// Runs until every request has its right result.
    pub fn complete_all(&mut self) {
        while self.world.outstanding() > 0 {
            if let Some((client, ack)) = self.world.next_ack(Picos::from_nanos(1_000_000)).unwrap()
            {
                self.check(client, ack);
            }
        }
    }

    /// Completes everything, and checks that each request ran exactly once.
    pub fn finish(mut self) -> Report {
        self.complete_all();
        let report = self.world.finish().unwrap();
        assert_eq!([report.counters["requests"], report.counters["completions"]], [self.posted; 2]);
        report
    }
}

pub fn gigabits(bytes: usize, span: Picos) -> f64 {
    8.0 * bytes as f64 / span.as_nanos() as f64
}
