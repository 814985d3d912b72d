//! A group whose results are all checked, with the bytes around them.

use std::time::Duration;

use dpu_abi::sizes::Mtu;
use dpu_client_core::{Ack, CallError};
use dpu_host_driver::{Element, Operator, Request};
use dpu_reduce_host::abi::BLOCK_BYTES;
use dpu_reduce_host::client::combine;
use dpu_reduce_host::workload::form_group;
use dpu_sim::rnic::ReadResume;
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, ConnectOptions, World};
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::scene::MTUS;

/// What lies around each result in its buffer.
const GUARD: u8 = 0xa5;

/// A collective, with its root where it has one.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    AllReduce(Operator),
    /// Each member has its own half of the blocks.
    Sparse,
    Reduce(Operator, usize),
    /// The length is that of a piece.
    ReduceScatter(Operator),
    Broadcast(usize),
    AllGather,
}

pub struct Group {
    pub members: Vec<ClientId>,
    pub random: ChaCha8Rng,
    pub deadline: Duration,
    pub element: Element,
}

/// One member's part in a collective.
pub struct Part {
    pub request: Request,
    pub expected: Expected,
}

pub struct Expected {
    length: usize,
    buffer: Vec<u8>,
}

impl Expected {
    #[track_caller]
    pub fn check(&self, ack: Ack) {
        assert_eq!(ack.result.unwrap(), self.length);
        let wrong = ack.output.unwrap().iter().zip(&self.buffer).position(|(a, b)| a != b);
        assert_eq!(wrong, None, "the first wrong byte, around a result of {}", self.length);
    }
}

impl Group {
    pub fn form(world: &mut World, size: usize) -> Self {
        Self::form_with(world, size, |_, _| ())
    }

    /// Its members have all MTUs, and both ways to resume a READ.
    pub fn mixed(world: &mut World, size: usize) -> Self {
        Self::form_with(world, size, |rank, options| {
            options.mtu = Mtu::from_size(MTUS[(4 + 2 * rank) % MTUS.len()]).unwrap();
            options.rnic.read_resume = [ReadResume::Continue, ReadResume::Restart][rank % 2];
        })
    }

    pub fn form_with(
        world: &mut World,
        size: usize,
        change: impl Fn(usize, &mut ConnectOptions),
    ) -> Self {
        let connect = |rank| {
            let mut options = ConnectOptions::default();
            options.policy.limits = no_quota();
            change(rank, &mut options);
            world.connect(&options).unwrap()
        };
        let members: Vec<_> = (0..size).map(connect).collect();
        form_group(world, &members).unwrap();
        let random = ChaCha8Rng::seed_from_u64(members[0].index() as u64);
        Self { members, random, deadline: Duration::from_millis(20), element: Element::I32 }
    }

    /// Makes a collective of random vectors of `length` bytes, at random alignments.
    pub fn parts(&mut self, kind: Kind, length: usize) -> Vec<Part> {
        let (size, element) = (self.members.len(), self.element);
        let pieces = if let Kind::ReduceScatter(_) = kind { size } else { 1 };
        let inputs: Vec<_> = (0..size).map(|_| self.vector(kind, pieces * length)).collect();
        let (request, result): (&dyn Fn() -> Request, _) = match kind {
            Kind::AllReduce(op) => {
                (&move || Request::all_reduce(op, element), fold(op, element, &inputs))
            }
            Kind::Sparse => (
                &move || Request::sparse_all_reduce(element),
                fold(Operator::Sum, element, &inputs),
            ),
            Kind::Reduce(op, root) => {
                (&move || Request::reduce(op, element, root), fold(op, element, &inputs))
            }
            Kind::ReduceScatter(op) => {
                (&move || Request::reduce_scatter(op, element), fold(op, element, &inputs))
            }
            Kind::Broadcast(root) => (&move || Request::broadcast(root), inputs[root].clone()),
            Kind::AllGather => (&Request::all_gather, inputs.concat()),
        };
        let part = |(rank, input): (usize, &Vec<u8>)| {
            let (sends, receives) = match kind {
                Kind::Reduce(_, root) => (true, rank == root),
                Kind::Broadcast(root) => (rank == root, rank != root),
                _ => (true, true),
            };
            let [from, to] = [(); 2].map(|()| self.random.random_range(0..64));
            let own = match kind {
                Kind::ReduceScatter(_) => &result[rank * length..][..length],
                _ if receives => &result[..],
                _ => &[],
            };
            let buffer = [&vec![GUARD; to], own, &[GUARD; 64]].concat();
            // A member that gets nothing still lends room, which must stay as it is.
            let room = to..if receives { to + own.len() } else { buffer.len() };
            let mut request =
                request().deadline(self.deadline).output_range(vec![GUARD; buffer.len()], room);
            if sends {
                request = request.input_range(
                    [&vec![GUARD; from][..], input].concat(),
                    from..from + input.len(),
                );
            }
            Part { request, expected: Expected { length: own.len(), buffer } }
        };
        inputs.iter().enumerate().map(part).collect()
    }

    fn vector(&mut self, kind: Kind, length: usize) -> Vec<u8> {
        let mut vector = vec![0; length];
        for block in vector.chunks_mut(BLOCK_BYTES) {
            if !matches!(kind, Kind::Sparse) || self.random.random() {
                self.random.fill_bytes(block);
            }
        }
        vector
    }

    pub fn post(&mut self, world: &mut World, kind: Kind, length: usize) -> Vec<Expected> {
        let parts = self.parts(kind, length);
        let post = |(&member, part): (_, Part)| {
            world.async_post_req(member, part.request);
            part.expected
        };
        self.members.iter().zip(parts).map(post).collect()
    }

    /// Checks each member's next ack, and gives the time that the slowest took.
    #[track_caller]
    pub fn complete(&self, world: &mut World, expected: Vec<Expected>) -> Picos {
        let mut slowest = Picos::ZERO;
        for (ack, expected) in acks(world, &self.members).into_iter().zip(expected) {
            slowest = slowest.max(ack.latency.into());
            expected.check(ack);
        }
        slowest
    }

    #[track_caller]
    pub fn run(&mut self, world: &mut World, kind: Kind, length: usize) -> Picos {
        let expected = self.post(world, kind, length);
        self.complete(world, expected)
    }

    /// Posts a request for each rank, and waits for their acks.
    pub fn call(&self, world: &mut World, mut request: impl FnMut(usize) -> Request) -> Vec<Ack> {
        for (rank, &member) in self.members.iter().enumerate() {
            world.async_post_req(member, request(rank).deadline(self.deadline));
        }
        acks(world, &self.members)
    }
}

/// Waits for the next ack of each.
pub fn acks(world: &mut World, clients: &[ClientId]) -> Vec<Ack> {
    clients.iter().map(|&client| world.poll_ack_req(client).unwrap().unwrap()).collect()
}

#[track_caller]
pub fn all_fail(acks: Vec<Ack>, reason: &CallError) {
    for ack in acks {
        assert_eq!(ack.result.unwrap_err().to_string(), reason.to_string());
    }
}

/// The library's arithmetic has tests of its own.
fn fold(operator: Operator, element: Element, inputs: &[Vec<u8>]) -> Vec<u8> {
    if element != Element::I32 || operator == Operator::Average {
        return combine(operator, element, &Vec::from_iter(inputs.iter().map(Vec::as_slice)));
    }
    let element = |at: usize| {
        let column = inputs.iter().map(|it| i32::from_le_bytes(it.as_chunks().0[at]));
        match operator {
            Operator::Min => column.min().unwrap(),
            Operator::Max => column.max().unwrap(),
            _ => column.map(i64::from).sum::<i64>() as i32,
        }
    };
    (0..inputs[0].len() / 4).flat_map(|at| element(at).to_le_bytes()).collect()
}

/// Lets one tenant have all the node's groups.
pub fn no_quota() -> dpu_driver::Limits {
    [(dpu_reduce_host::driver::GROUPS.key.into(), u64::MAX)].into()
}

/// Takes a client out of its group, which breaks that for the others.
pub fn leave(world: &mut World, client: ClientId) -> Result<(), dpu_sim::WorldError> {
    let call = world.with_client(client, dpu_reduce_host::client::resign);
    world.control(client, &call).map(drop)
}
