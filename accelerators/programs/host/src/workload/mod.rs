//! RedN's experiments: lookups by a program on the node, beside a client that makes the READs itself.

mod direct;
mod structures;

use std::collections::HashMap;

use dpu_client_core::{Ack, Rights};
use dpu_regions_host::abi::PATHS;
use dpu_regions_host::calls::{Sharing, Storage};
use dpu_regions_host::workload::{self as regions, Owned, connect};
use dpu_sim::rnic::RnicConfig;
use dpu_sim::time::Picos;
use dpu_sim::{ConnectOptions, Samples};
use dpu_workload::{LimitError, Simulated, Target, Totals, WorkloadError, limit, random};
use rand::Rng;

pub use self::structures::{ITEM_VALUE_BYTES, Image, Structure};
use crate::client;

/// The benchmark keeps several copies of its region.
const MAX_IMAGE_BYTES: u64 = 256 << 20;
/// The longest list that the default budget of verbs can walk and answer from.
const MAX_ITEMS: u32 = 255;

#[derive(Clone, Debug)]
pub struct WalkBench {
    pub structure: Structure,
    /// In a list, every lookup is of the last.
    pub keys: u32,
    pub value_bytes: u32,
    pub requests: u32,
    /// How many are in flight.
    pub depth: u32,
    pub storage: Storage,
    /// The owner's QPs.
    pub paths: u32,
    /// How much further the client is from both the node and the owner than those are from each other.
    pub distance: Picos,
    pub seed: u64,
}

/// One way of making all the lookups.
pub struct Walked {
    pub span: Picos,
    pub latencies: Samples,
    /// The lookups that did not give their key's value.
    pub mismatches: u64,
}

pub struct WalkOutcome {
    pub totals: Totals,
    pub mismatches: u64,
    /// The same lookups by the client's own READs of a host's memory.
    pub direct: Walked,
}

impl WalkBench {
    pub fn check(&self) -> Result<(), LimitError> {
        let &Self { structure, keys, value_bytes, .. } = self;
        limit!(keys > 0 && self.requests > 0, "--keys and --requests must be at least 1");
        limit!(
            (1..=512 << 10).contains(&value_bytes),
            "--value-size must be from 1 byte to 512 KiB"
        );
        limit!((1..=1024).contains(&self.depth), "--depth must be from 1 to 1024");
        limit!((1..=PATHS as u32).contains(&self.paths), "--paths must be from 1 to {PATHS}");
        let bytes = u64::from(keys) * (u64::from(value_bytes) + 64);
        limit!(bytes <= MAX_IMAGE_BYTES, "--keys and --value-size make more than 256 MiB");
        if structure == Structure::List {
            limit!(
                value_bytes == ITEM_VALUE_BYTES,
                "the values of a list have {ITEM_VALUE_BYTES} bytes"
            );
            limit!(keys <= MAX_ITEMS, "a list has at most {MAX_ITEMS} --keys");
        }
        Ok(())
    }

    pub fn run(&self, target: &mut Simulated) -> Result<WalkOutcome, WorkloadError> {
        let random = &mut random(self.seed);
        let image = Image::new(self.structure, self.keys, self.value_bytes, random);
        let (depth, paths, keys) = (self.depth as usize, self.paths as usize, self.keys as usize);
        let first = if self.structure == Structure::List { keys - 1 } else { 0 };
        let queries = Vec::from_iter((0..self.requests).map(|_| random.random_range(first..keys)));

        let owner =
            ConnectOptions { mtu: target.mtu, rnic: target.world.rnic_config(), ..<_>::default() };
        let sharing = Sharing::default().with("caller", Rights::READ);
        let owned = Owned::new(
            target.world,
            ("owner", &owner),
            (self.storage, paths),
            &sharing,
            &image.bytes,
        )?;
        let rnic = RnicConfig { distance: self.distance, ..owner.rnic };
        let options = ConnectOptions { credits: depth, rnic, ..owner.clone() };
        let caller = connect(target.world, "caller", options.clone())?;
        target.clients.push(caller);
        let program = client::load(
            regions::Simulated(target.world, caller),
            "walk",
            self.structure.object(),
            None,
        );
        let program = program.map_err(|error| WorkloadError::Own(error.into()))?;

        target.start()?;
        let (mut unasked, mut asked, mut mismatches) = (queries.iter(), HashMap::new(), 0);
        loop {
            for &query in unasked.by_ref().take(depth - asked.len()) {
                let (key, value) = &image.values[query];
                let request =
                    client::run(program.number, &image.arguments(owned.region.number, *key));
                asked.insert(target.post(0, request.output(vec![0; value.len()])), value);
            }
            let Some((_, Ack { id, result, output, .. })) = target.next_ack()? else { break };
            let (length, value) =
                (result.map_err(|cause| target.explain(cause))?, asked.remove(&id));
            mismatches += u64::from(
                output.as_deref().map(|it| &it[..length]) != value.map(|it| image.value(it)),
            );
        }
        owned.withdraw(target.world)?;

        let direct =
            direct::walk(target.world, (&options, owner.rnic), (depth, paths), &image, &queries)?;
        let requests = self.requests.into();
        let totals = Totals { requests, bytes: requests * u64::from(self.value_bytes) };
        Ok(WalkOutcome { totals, mismatches: mismatches + direct.mismatches, direct })
    }
}
