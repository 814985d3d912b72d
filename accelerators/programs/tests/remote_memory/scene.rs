//! A world in which tenants own regions and run programs.

use std::sync::LazyLock;

use dpu_abi::regions::RegionFault;
use dpu_builtin::Config;
use dpu_client_core::{Ack, CallError, Request, Rights};
use dpu_hw::NodeBuilder;
use dpu_programs_host::abi::ProgramFault;
use dpu_programs_host::client as programs;
use dpu_regions_host::calls::{Sharing, Storage};
use dpu_regions_host::workload::{Owned, Simulated, connect};
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, ConnectOptions, World, WorldOptions};
use hdl_testbench::verilator::{BuildOptions, Library, Sources};
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const STORAGES: [Storage; 3] = [Storage::Host, Storage::Sram, Storage::Memory];

static NODE: LazyLock<Library> = LazyLock::new(|| {
    let config = Config::from_toml(include_str!("../../../../examples/regions.toml")).unwrap();
    let node = NodeBuilder::with_builtin(config).build().unwrap();
    Library::build(&Sources::from(node.design()), &BuildOptions::default()).unwrap()
});

pub struct Scene {
    pub world: World,
    pub random: ChaCha8Rng,
    /// Those of every client from now on.
    pub options: ConnectOptions,
}

impl Scene {
    pub fn new() -> Self {
        Self::with_faults(0, 0.0)
    }

    /// Its link loses, reorders, repeats and corrupts frames, each with this `chance`.
    pub fn with_faults(seed: u64, chance: f64) -> Self {
        let mut options = WorldOptions::default();
        let link = &mut options.link;
        (link.seed, link.loss, link.reorder, link.duplicate, link.corrupt) =
            (seed, chance, chance, chance, chance);
        let world = World::new(&NODE, &dpu_builtin::host_halves(), &options).unwrap();
        Self { world, random: ChaCha8Rng::seed_from_u64(seed), options: <_>::default() }
    }

    pub fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.random.fill_bytes(&mut bytes);
        bytes
    }

    pub fn connect(&mut self, tenant: &str) -> ClientId {
        connect(&mut self.world, tenant, self.options.clone()).unwrap()
    }

    pub fn line(&mut self, client: ClientId) -> Simulated<'_> {
        Simulated(&mut self.world, client)
    }

    /// The region `tenant/data`, in which the tenant `caller` has all rights.
    pub fn region(&mut self, tenant: &str, storage: Storage, bytes: &[u8]) -> Owned {
        let all = Rights::READ | Rights::WRITE | Rights::ATOMIC;
        self.shared(tenant, (storage, 1), &Sharing::default().with("caller", all), bytes)
    }

    pub fn shared(
        &mut self,
        tenant: &str,
        home: (Storage, usize),
        sharing: &Sharing,
        bytes: &[u8],
    ) -> Owned {
        Owned::new(&mut self.world, (tenant, &self.options), home, sharing, bytes).unwrap()
    }

    pub fn contents(&mut self, owned: &Owned) -> Vec<u8> {
        owned.contents(&mut self.world).unwrap()
    }

    /// Gives the program's number.
    pub fn load(&mut self, client: ClientId, name: &str, code: &[u8]) -> u32 {
        programs::load_code(self.line(client), name, code).unwrap().number
    }

    pub fn post(&mut self, client: ClientId, request: Request) {
        self.world.async_post_req(client, request);
    }

    /// Waits for the client's next ack, and gives its result's bytes.
    pub fn result(&mut self, client: ClientId) -> Result<Vec<u8>, CallError> {
        bytes_of(self.world.poll_ack_req(client).unwrap().expect("one has been posted"))
    }

    pub fn call(&mut self, client: ClientId, request: Request) -> Result<Vec<u8>, CallError> {
        self.post(client, request);
        self.result(client)
    }

    pub fn run_for(&mut self, micros: u64) {
        self.world.run_for(Picos::from_nanos(1000 * micros)).unwrap();
    }

    pub fn finish(mut self, regions: impl IntoIterator<Item = Owned>) {
        regions.into_iter().for_each(|it| it.withdraw(&mut self.world).unwrap());
        self.world.finish().unwrap();
    }
}

pub fn bytes_of(Ack { result, output, .. }: Ack) -> Result<Vec<u8>, CallError> {
    result.map(|length| output.map_or(Vec::new(), |it| it[..length].to_vec()))
}

#[track_caller]
pub fn code_of(result: Result<Vec<u8>, CallError>) -> u32 {
    match result {
        Err(CallError::Core { code, .. }) => code,
        other => panic!("expected an error's code, not {:?}", other.map(|it| it.len())),
    }
}

#[track_caller]
pub fn region_fault(result: Result<Vec<u8>, CallError>) -> RegionFault {
    RegionFault::of_error(code_of(result)).expect("a region's fault")
}

#[track_caller]
pub fn program_fault(result: Result<Vec<u8>, CallError>) -> ProgramFault {
    ProgramFault::of_error(code_of(result)).expect("a program's fault")
}
