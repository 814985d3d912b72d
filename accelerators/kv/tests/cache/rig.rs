//! The cache on a bench, with a model of the NoC around it.

use std::collections::{BTreeMap, VecDeque};

use dpu_abi::hverb::{
    Claim, Handle, HverbIn, Request, RequestKind, Segment, Verdict, Write, Written,
};
use dpu_abi::raap::Status;
use dpu_abi::sizes::{Mtu, PAGE_BYTES, Sizes};
use dpu_kv_host::abi::{self as kv, Attachment, Body, Capacity, Opening, Operation, Quota, Tally};
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_gen::regmap::Ro;
use hdl_testbench::{AxiLite, Bench, Input, Options, Result, Sink, Source};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::memory::Memory;

pub const ON_CHIP: Capacity = dpu_kv::rtl::DEFAULT;
/// Its index is far smaller than a configuration would make it, so that rows get crowded.
pub const IN_MEMORY: Capacity =
    Capacity { pages: 2048, key_places: 256, namespaces: 4, is_in_memory: true };
/// Connection `c` starts in namespace `c % TENANTS`, which has no limit.
pub const TENANTS: u16 = 3;
pub const CONNECTIONS: u16 = 9;
const PATIENCE: u64 = 20_000;

#[derive(Clone, Debug)]
pub struct Call {
    pub connection: u16,
    pub kind: RequestKind,
    pub body: Vec<u8>,
    pub input: Vec<u8>,
    pub capacity: usize,
    /// The connection fails once this many packets of the input have come.
    pub dies_after: Option<usize>,
}

impl Call {
    pub fn raw(connection: u16, body: Vec<u8>, input: &[u8]) -> Self {
        let (kind, input, capacity) = (RequestKind::Call, input.to_vec(), kv::MAX_BATCH_BYTES);
        Self { connection, kind, body, input, capacity, dies_after: None }
    }

    /// A value that is too long for the body becomes the input.
    pub fn new(connection: u16, body: Body) -> Self {
        match body.inline_value.len() <= kv::MAX_INLINE_BYTES {
            true => Self::raw(connection, body.to_bytes(), &[]),
            false => Self::fetched(connection, body),
        }
    }

    pub fn fetched(connection: u16, body: Body) -> Self {
        Self::raw(connection, Body { inline_value: &[], ..body }.to_bytes(), body.inline_value)
    }

    pub fn get(connection: u16, key: &[u8]) -> Self {
        Self::new(connection, Body::new(Operation::Get, key, &[]))
    }

    pub fn get_many(connection: u16, keys: &[impl AsRef<[u8]>]) -> Self {
        Self::raw(connection, kv::batch_body(keys), &[])
    }

    pub fn delete(connection: u16, key: &[u8]) -> Self {
        Self::new(connection, Body::new(Operation::Delete, key, &[]))
    }

    pub fn set(connection: u16, key: &[u8], value: &[u8]) -> Self {
        Self::new(connection, Body::new(Operation::Set, key, value))
    }

    pub fn count(connection: u16, operation: Operation, key: &[u8], amount: u64) -> Self {
        Self::new(connection, Body::new(operation, key, format!("{amount:020}").as_bytes()))
    }

    pub fn flush(connection: u16) -> Self {
        Self::new(connection, Body::new(Operation::Flush, &[], &[]))
    }

    /// Whether it may run twice.
    fn only_reads(&self) -> bool {
        let reads = |it: Body| [Operation::Get, Operation::Touch].contains(&it.operation);
        Body::from_bytes(&self.body).is_some_and(|it| reads(it) && !it.options.has_lifetime)
    }
}

/// How a call ended, and the cycles of its start and its end.
#[derive(Clone, Debug)]
pub struct Answer {
    pub status: Status,
    /// What goes with `CoreError`.
    pub code: u32,
    pub bytes: Vec<u8>,
    pub start: u64,
    pub end: u64,
}

struct Ends {
    cpu: AxiLite,
    now: Input<u32>,
    requests: Source<Beat<Request>>,
    verdicts: Source<Verdict>,
    segments: Source<Beat<Segment>>,
    claims: Sink<Claim>,
    writes: Sink<Beat<Write>>,
}

pub struct Rig {
    pub bench: Bench,
    pub memory: Option<Memory>,
    pub random: ChaCha8Rng,
    /// The chance that the NoC has no room, and takes a request back.
    pub busy: f64,
    ends: Ends,
    /// The bytes that each slot has been granted room for.
    granted: BTreeMap<u16, usize>,
    /// The segments that each connection has yet to give.
    fetching: BTreeMap<u16, VecDeque<(Segment, Vec<u8>)>>,
}

/// A call that has not been answered: its index, and the cycle of its start.
type Live = BTreeMap<u16, (usize, u64)>;

impl Rig {
    pub fn new(capacity: Capacity, seed: u64) -> Result<Self> {
        let (bench, (ends, memory)) = Bench::with_options(Options::seeded(seed), |io| {
            let (cpu, csr, read_data) = io.csr_bus("cpu");
            let (requests, arriving) = io.source::<Beat<Request>>("requests");
            let (verdicts, answers) = io.source::<Verdict>("verdicts");
            let (segments, fetched) = io.source::<Beat<Segment>>("segments");
            let ((now, time), (_, sent)) = (io.input::<u32>("now"), io.source::<Written>("sent"));
            let mut hverb = HverbIn::new(arriving, answers, fetched, sent).with_time(time);
            let (replies, finish) = capacity.is_in_memory.then(|| Memory::ports(io)).unzip();
            hverb.memory = replies;
            let (out, word) = dpu_kv::rtl::cache(&Sizes::DEFAULT, &capacity, hverb, csr);
            read_data.set(word);
            let (claims, writes) = (io.sink("claims", out.claims), io.sink("writes", out.writes));
            let memory = finish.zip(out.memory).map(|(finish, requests)| finish(io, requests));
            (Ends { cpu, now, requests, verdicts, segments, claims, writes }, memory)
        })?;
        let random = ChaCha8Rng::seed_from_u64(seed);
        let (granted, fetching) = Default::default();
        let mut rig = Self { bench, memory, random, busy: 0.0, ends, granted, fetching };
        while !rig.read(kv::READY)? {
            assert!(rig.bench.cycle() < PATIENCE, "the cache does not get ready");
            rig.idle(100)?;
        }
        let hash_seed = rig.random.random();
        rig.seed(hash_seed)?;
        for connection in 0..CONNECTIONS {
            assert!(rig.attach(connection, Some(connection % TENANTS))?);
        }
        for namespace in 0..TENANTS {
            assert!(rig.set_quota(namespace, u32::MAX)?);
        }
        Ok(rig)
    }

    /// Lets cycles pass in which only the memory is served.
    pub fn idle(&mut self, cycles: u64) -> Result {
        for _ in 0..cycles {
            self.bench.step()?;
            if let Some(memory) = &mut self.memory {
                memory.serve(&mut self.bench, &mut self.random)?;
            }
        }
        Ok(())
    }

    pub fn set_time(&mut self, ticks: u32) -> Result {
        self.bench.set(self.ends.now, ticks);
        self.idle(2)
    }

    /// Only on chip, as nobody serves the memory meanwhile.
    pub fn open(&mut self, namespace: u16, version: u64) -> Result<bool> {
        Ok(!self.bench.command(
            self.ends.cpu,
            kv::OPEN,
            Opening { version, namespace },
            PATIENCE,
        )?)
    }

    pub fn tally(&mut self, namespace: u16) -> Result<Tally> {
        self.usage(namespace)?;
        self.read(kv::TALLY)
    }

    pub fn seed(&mut self, seed: [u8; 16]) -> Result {
        self.bench.command(self.ends.cpu, kv::SEED, seed, PATIENCE)
    }

    /// Whether the cache agreed.
    pub fn attach(&mut self, connection: u16, namespace: Option<u16>) -> Result<bool> {
        let (is_attached, namespace) = (namespace.is_some(), namespace.unwrap_or(0));
        let attachment = Attachment { connection, namespace, is_attached };
        Ok(!self.bench.command(self.ends.cpu, kv::ATTACH, attachment, PATIENCE)?)
    }

    /// Whether the cache agreed.
    pub fn set_quota(&mut self, namespace: u16, pages: u32) -> Result<bool> {
        Ok(!self.bench.command(self.ends.cpu, kv::QUOTA, Quota { pages, namespace }, PATIENCE)?)
    }

    pub fn usage(&mut self, namespace: u16) -> Result<usize> {
        Ok(self.bench.command(self.ends.cpu, kv::USAGE, namespace, PATIENCE)?.get() as usize)
    }

    pub fn wipe(&mut self, namespace: u16) -> Result {
        let limit = self.bench.cycle() + 400 * self.usage(namespace)? as u64 + 2000;
        self.set_quota(namespace, 0)?;
        while self.usage(namespace)? > 0 {
            assert!(self.bench.cycle() < limit, "a wipe does not end");
            self.idle(200)?;
        }
        Ok(())
    }

    pub fn read<T: Bundle>(&mut self, register: Ro<T>) -> Result<T> {
        self.bench.read(self.ends.cpu, register)
    }

    pub fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.random.fill(&mut bytes[..]);
        bytes
    }

    pub fn call(&mut self, call: Call) -> Result<(Status, Vec<u8>)> {
        let answer = self.run(&[call], 1)?.remove(0);
        Ok((answer.status, answer.bytes))
    }

    /// Makes `calls`, `depth` at a time, and gives their answers in the same order.
    pub fn run(&mut self, calls: &[Call], depth: u16) -> Result<Vec<Answer>> {
        let (mut answers, mut live) = (BTreeMap::new(), Live::new());
        let (mut free_slots, mut next) = (Vec::from_iter(0..depth), 0);
        let mut latest = self.bench.cycle();
        while answers.len() < calls.len() {
            while next < calls.len()
                && let Some(slot) = free_slots.pop()
            {
                live.insert(slot, (next, self.bench.cycle()));
                self.deliver(slot, &calls[next]);
                next += 1;
            }
            self.idle(1)?;
            for claim in self.bench.take(self.ends.claims) {
                self.judge(claim, &calls[live[&claim.handle.slot].0]);
            }
            self.fetch();
            // Looking for the end of a packet decodes every beat that waits.
            let looks = depth == 1 || self.bench.cycle().is_multiple_of(8);
            let packets = if looks { self.bench.take_packets(self.ends.writes)? } else { vec![] };
            for packet in packets {
                let (write, end) = (packet.head, self.bench.cycle());
                let (slot, status) = (write.handle.slot, packet.last_head.status);
                let (index, start) = live[&slot];
                let (length, code) = (packet.bytes.len(), write.offset);
                assert!(packet.last_head.finish && (code == 0) == (status != Status::CoreError));
                let room = self.granted.remove(&slot);
                if write.is_reply {
                    assert_eq!((write.reply_length.get() as usize, code), (length, 0));
                    assert!(length == 0 || calls[index].only_reads(), "it could run twice");
                    if length > 0 && self.random.random_bool(self.busy) {
                        self.deliver(slot, &calls[index]);
                        continue;
                    }
                } else if calls[index].kind == RequestKind::Call {
                    assert!(room >= Some(length.min(calls[index].capacity)), "it has no room");
                }
                answers.insert(index, Answer { status, code, bytes: packet.bytes, start, end });
                live.remove(&slot);
                free_slots.push(slot);
                latest = end;
            }
            assert!(self.bench.cycle() < latest + PATIENCE, "no answer to {live:?}");
        }
        Ok(answers.into_values().collect())
    }

    fn deliver(&mut self, slot: u16, call: &Call) {
        let mtu = Mtu::ALL[usize::from(call.connection) % Mtu::ALL.len()];
        let request = Request {
            handle: Handle { slot, mtu },
            connection: call.connection,
            input_length: call.input.len() as u32,
            output_capacity: call.capacity as u32,
            kind: call.kind,
        };
        self.bench.send_packet(self.ends.requests, request, &call.body);
    }

    fn judge(&mut self, claim: Claim, call: &Call) {
        assert!(claim.finish && claim.hands_back && claim.read_offset == 0);
        if self.random.random_bool(self.busy) {
            self.bench.send(self.ends.verdicts, Verdict::Busy);
            return self.deliver(claim.handle.slot, call);
        }
        self.bench.send(self.ends.verdicts, Verdict::Granted);
        self.granted.insert(claim.handle.slot, PAGE_BYTES * (usize::from(claim.write_pages) + 1));
        if !claim.read {
            return;
        }
        assert_eq!(usize::from(claim.read_length), call.input.len());
        let (handle, mtu) = (claim.handle, claim.handle.mtu.bytes());
        for (index, part) in call.input.chunks(mtu).enumerate() {
            let (offset, failed) = (index * mtu, call.dies_after == Some(index));
            let length = if failed { call.input.len() - offset } else { part.len() };
            let ends_read = offset + length == call.input.len();
            let (offset, length) = (offset as u32, length as u16);
            let segment = Segment { handle, offset, length, ends_read, failed, label: 0 };
            let bytes = if failed { Vec::new() } else { part.to_vec() };
            self.fetching.entry(call.connection).or_default().push_back((segment, bytes));
            if failed {
                break;
            }
        }
    }

    /// Lets the connections' segments interleave.
    fn fetch(&mut self) {
        if self.fetching.is_empty() || self.bench.unsent(self.ends.segments) > 1 {
            return;
        }
        let turn = self.random.random_range(0..self.fetching.len());
        let due = self.fetching.values_mut().nth(turn).and_then(VecDeque::pop_front);
        let (segment, bytes) = due.expect("no connection's queue is empty");
        self.bench.send_packet(self.ends.segments, segment, &bytes);
        self.fetching.retain(|_, segments| !segments.is_empty());
    }
}

/// A key like YCSB's, of 23 or 24 bytes.
pub fn key(record: usize) -> Vec<u8> {
    format!("user{}", (record as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)).into_bytes()
}
