//! Keeps clients busy with AES-CTR requests of one size, and checks every result.

use std::collections::HashMap;
use std::sync::Arc;

use dpu_abi::raap::MAX_CREDITS;
use dpu_abi::sizes::Sizes;
use dpu_host_driver::transport::Mtu;
use dpu_host_driver::{Buffer, Request, RequestId};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::meter::{Meter, Sample};
use super::{Totals, WorkloadError, reclaim, result_length};
use crate::world::{ClientId, ConnectOptions, World};

const MAX_REQUEST_BYTES: u64 = 256 << 20;
const MAX_BYTES_IN_FLIGHT: u64 = 1 << 30;
/// Inputs are windows on one shared text, and start at this many different places in it.
const INPUT_STARTS: usize = 4096;

/// AES-CTR in software: takes a key and a first counter block, and encrypts the bytes in place.
pub type CtrReference = fn(&[u8], [u8; 16], &mut [u8]);

/// A benchmark. Each client keeps `depth` requests in flight until it has made its share.
#[derive(Clone, Copy, Debug)]
pub struct AesBench {
    /// The bytes in each request.
    pub size: u64,
    /// The requests of all clients together.
    pub requests: u32,
    pub clients: u32,
    pub depth: u32,
    /// 16 or 32. Each client has a key of its own.
    pub key_bytes: usize,
    /// Decides the keys, the counters and the text.
    pub seed: u64,
}

/// What an [`AesBench`] found. The world has the times.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BenchOutcome {
    pub totals: Totals,
    /// How many results differ from the reference's.
    pub mismatches: u64,
    /// The node's output over time.
    pub samples: Vec<Sample>,
}

/// A limit that an [`AesBench`] is beyond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LimitError {
    #[error("a request's size is at most {} MiB", MAX_REQUEST_BYTES >> 20)]
    Size,
    #[error("the node has {0} queue pairs, so it takes 1 to {0} clients")]
    Clients(u32),
    #[error("a client's depth is from 1 to {MAX_CREDITS}")]
    Depth,
    #[error("the node has {0} slots, so clients times depth is at most {0}")]
    Slots(u32),
    #[error(
        "the requests in flight may hold at most {} GiB; lower the size, the clients or the depth",
        MAX_BYTES_IN_FLIGHT >> 30
    )]
    Memory,
}

/// A client, and the requests that it has yet to make or to check.
struct Caller {
    key: Vec<u8>,
    unposted: u32,
    /// Each request's first counter block, and where its input starts.
    in_flight: HashMap<RequestId, ([u8; 16], usize)>,
}

/// Makes up requests.
struct Source {
    random: ChaCha8Rng,
    text: Arc<[u8]>,
    size: usize,
}

impl AesBench {
    /// Whether a node of these sizes, and a bounded amount of memory, can run it.
    pub fn check(&self, node: &Sizes) -> Result<(), LimitError> {
        let credits = u64::from(self.clients) * u64::from(self.depth);
        if self.size > MAX_REQUEST_BYTES {
            Err(LimitError::Size)
        } else if !(1..=node.queue_pairs).contains(&self.clients) {
            Err(LimitError::Clients(node.queue_pairs))
        } else if !(1..=MAX_CREDITS).contains(&(self.depth as usize)) {
            Err(LimitError::Depth)
        } else if credits > node.slots.into() {
            Err(LimitError::Slots(node.slots))
        } else if credits.min(self.requests.into()) * self.size > MAX_BYTES_IN_FLIGHT {
            Err(LimitError::Memory)
        } else {
            Ok(())
        }
    }

    /// Runs a benchmark that has passed [`check`](Self::check). `progress` is told, every so often,
    /// how many bytes the node has written.
    pub fn run(
        &self,
        world: &mut World,
        mtu: Mtu,
        reference: CtrReference,
        progress: impl FnMut(u64),
    ) -> Result<BenchOutcome, WorkloadError> {
        let mut source = Source::new(self.seed, self.size as usize);
        let options = ConnectOptions { credits: self.depth as usize, mtu, ..<_>::default() };
        let (mut order, mut callers) = (Vec::new(), HashMap::new());
        for index in 0..self.clients {
            let client = world.connect(&options)?;
            let key: Vec<u8> = (0..self.key_bytes).map(|_| source.random.random()).collect();
            world.load_aes_key(client, &key)?;
            let share = self.requests.saturating_sub(index).div_ceil(self.clients);
            callers.insert(client, Caller { key, unposted: share, in_flight: HashMap::new() });
            order.push(client);
        }
        world.settle()?;

        let mut meter = Meter::start(world, progress);
        let first_posts = (order.len() * options.credits).min(self.requests as usize);
        for client in order.iter().cycle().take(first_posts) {
            let caller = callers.get_mut(client).expect("every client has a caller");
            source.post(world, *client, caller, vec![0; source.size]);
        }
        let (mut totals, mut mismatches) = (Totals::default(), 0);
        while let Some((client, ack)) = meter.next_ack(world)? {
            let length = result_length(world, &ack)?;
            let caller = callers.get_mut(&client).expect("every client has a caller");
            let posted = caller.in_flight.remove(&ack.id);
            let (iv, start) = posted.expect("every ack answers a request that was posted");
            // Decrypting needs no second buffer, and spoils this one for the next request.
            let mut result = reclaim(ack.output);
            reference(&caller.key, iv, &mut result);
            mismatches += u64::from(result[..length] != source.text[start..][..source.size]);
            totals.add(length);
            if caller.unposted > 0 {
                source.post(world, client, caller, result);
            }
        }
        Ok(BenchOutcome { totals, mismatches, samples: meter.finish(world) })
    }
}

impl Source {
    fn new(seed: u64, size: usize) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        // The link's faults come from the same seed, and must not follow the text.
        random.set_stream(u64::MAX);
        let text = (0..size + INPUT_STARTS).map(|_| random.random()).collect();
        Self { random, text, size }
    }

    fn post(&mut self, world: &mut World, client: ClientId, caller: &mut Caller, output: Vec<u8>) {
        let (iv, start) = (self.random.random(), self.random.random_range(0..INPUT_STARTS));
        let text = Buffer::read_only(self.text.clone());
        let request = Request::aes_ctr(iv).input_range(text, start..start + self.size);
        caller.in_flight.insert(world.async_post_req(client, request.output(output)), (iv, start));
        caller.unposted -= 1;
    }
}
