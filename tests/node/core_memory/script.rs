//! Commands for `script.sv`, and what a plain array of bytes would answer.

use dpu_host_driver::Request;
use rand::{Rng, RngCore};
use rand_chacha::ChaCha8Rng;

pub const WINDOW_BYTES: u64 = 64 << 10;
pub const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy)]
pub enum Operation {
    Read,
    Write,
    IgnoredRead,
    End,
    EarlyLast,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Fixed,
    Incrementing,
    Wrapping,
}

#[derive(Clone, Copy)]
pub struct Burst {
    pub address: u64,
    pub beats: u64,
    pub beat_bytes: u64,
    pub kind: Kind,
}

impl Burst {
    pub fn rising(address: u64, beats: u64, beat_bytes: u64) -> Self {
        Self { address, beats, beat_bytes, kind: Kind::Incrementing }
    }

    /// One that AXI4 allows on a bus of `bus_bytes`, in the first or the last page of the window.
    pub fn random(random: &mut ChaCha8Rng, bus_bytes: u64) -> Self {
        let beat_bytes = 1 << random.random_range(0..=bus_bytes.ilog2());
        let page = random.random_range(0..2) * (WINDOW_BYTES - PAGE_BYTES);
        let address = page + random.random_range(0..PAGE_BYTES);
        let aligned = address - address % beat_bytes;
        let room = ((page + PAGE_BYTES - aligned) / beat_bytes).min(256);
        let (address, beats, kind) = match random.random_range(0..4) {
            0 => (address, random.random_range(1..=16), Kind::Fixed),
            1 => (aligned, 2 << random.random_range(0..4), Kind::Wrapping),
            _ => (address, random.random_range(1..=room), Kind::Incrementing),
        };
        Self { address, beats, beat_bytes, kind }
    }

    /// The addresses that each beat carries.
    fn spans(self) -> impl Iterator<Item = std::ops::Range<u64>> {
        let Self { address, beats, beat_bytes, kind } = self;
        let (aligned, total) = (address - address % beat_bytes, beats * beat_bytes);
        (0..beats).map(move |beat| {
            let start = match kind {
                Kind::Incrementing if beat > 0 => aligned + beat * beat_bytes,
                Kind::Wrapping => address - address % total + (address + beat * beat_bytes) % total,
                _ => address,
            };
            start..start - start % beat_bytes + beat_bytes
        })
    }
}

/// One request, which starts with a window that holds `memory`.
pub struct Script {
    core: &'static str,
    pub bus_bytes: u64,
    pub memory: Vec<u8>,
    input: Vec<u8>,
    /// Each byte of the result that a beat carries.
    expected: Vec<Option<u8>>,
}

impl Script {
    /// For the core `wide` or `narrow`, whose window holds zeros.
    pub fn new(core: &'static str) -> Self {
        let (bus_bytes, memory) =
            (if core == "wide" { 64 } else { 4 }, vec![0; WINDOW_BYTES as usize]);
        Self { core, bus_bytes, memory, input: Vec::new(), expected: Vec::new() }
    }

    /// Adds a command alone.
    pub fn command(&mut self, operation: Operation, burst: Burst) -> &mut Self {
        let fields = [
            (burst.beats - 1) as u8,
            burst.beat_bytes.ilog2() as u8,
            burst.kind as u8,
            operation as u8,
        ];
        self.word(&[&burst.address.to_le_bytes()[..], &fields].concat())
    }

    pub fn word(&mut self, bytes: &[u8]) -> &mut Self {
        self.input
            .extend(bytes.iter().chain(std::iter::repeat(&0)).take(self.bus_bytes as usize + 16));
        self
    }

    pub fn read(&mut self, burst: Burst) -> &mut Self {
        for span in burst.spans() {
            let word = span.start - span.start % self.bus_bytes;
            let bytes = (word..word + self.bus_bytes)
                .map(|at| span.contains(&at).then(|| self.memory[at as usize]));
            self.expected.extend(bytes);
        }
        self.command(Operation::Read, burst)
    }

    /// Writes random bytes, and leaves a quarter of them out.
    pub fn write(&mut self, burst: Burst, random: &mut ChaCha8Rng) -> &mut Self {
        self.command(Operation::Write, burst);
        for span in burst.spans() {
            let (mut data, mut strobes) = (vec![0; self.bus_bytes as usize], 0_u64);
            random.fill_bytes(&mut data);
            for at in span.filter(|_| random.random_bool(0.75)) {
                self.memory[at as usize] = data[(at % self.bus_bytes) as usize];
                strobes |= 1 << (at % self.bus_bytes);
            }
            self.word(&[&data[..], &strobes.to_le_bytes()].concat());
        }
        self
    }

    /// The request for the commands so far, which lack their end.
    pub fn unfinished(&mut self) -> Request {
        let room = self.expected.len() + (64 << 10);
        Request::new(self.core).input(std::mem::take(&mut self.input)).output(vec![0; room])
    }

    /// The request, and whether a result is right. Further commands make another.
    pub fn finish(&mut self) -> (Request, impl Fn(&[u8]) -> bool + use<>) {
        let request = self.command(Operation::End, Burst::rising(0, 1, 1)).unfinished();
        let mut expected = std::mem::take(&mut self.expected);
        expected.extend(vec![Some(0); self.bus_bytes as usize]);
        let is_right = move |result: &[u8]| {
            let mut pairs = result.iter().zip(&expected);
            result.len() == expected.len()
                && pairs.all(|(&byte, wanted)| wanted.is_none_or(|it| it == byte))
        };
        (request, is_right)
    }
}
