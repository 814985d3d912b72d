//! What lies behind the memory port: slow, and with reads and writes that pass each other.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use dpu_abi::memory::{MemoryRead, MemoryReplies, MemoryRequests, PartialWrite, WORD_BYTES};
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Io, Result, Sink, Source};
use rand::Rng;
use rand_chacha::ChaCha8Rng;

/// 150 ns, and the port's own stages.
const LATENCY: u64 = 50;

pub struct Memory {
    reads: Sink<MemoryRead>,
    writes: Sink<Beat<PartialWrite>>,
    data: Source<Beat<bool>>,
    written: Source<bool>,
    words: HashMap<u32, [u8; WORD_BYTES]>,
    /// Accesses take effect when they are answered, in the cycle beside them.
    reading: VecDeque<(u64, MemoryRead)>,
    writing: VecDeque<(u64, PartialWrite, Vec<u8>)>,
    pub read_latency: u64,
    pub write_latency: u64,
    /// The chances that a read and a write of `failing` words fail.
    pub errors: [f64; 2],
    pub failing: Range<u32>,
}

impl Memory {
    /// The replies, and the function that makes the model once the requests exist.
    pub fn ports(
        io: &mut Io,
    ) -> (MemoryReplies, impl FnOnce(&mut Io, MemoryRequests) -> Self + use<>) {
        let ((data, words), (written, answers)) =
            (io.source::<Beat<bool>>("data"), io.source::<bool>("written"));
        let finish = move |io: &mut Io, requests: MemoryRequests| Self {
            reads: io.sink("memory_reads", requests.reads),
            writes: io.sink("memory_writes", requests.writes.map_head(PartialWrite::unpack)),
            data,
            written,
            words: HashMap::new(),
            reading: VecDeque::new(),
            writing: VecDeque::new(),
            read_latency: LATENCY,
            write_latency: LATENCY,
            errors: [0.0; 2],
            failing: 0..0,
        };
        (MemoryReplies { data: words, written: answers }, finish)
    }

    pub fn serve(&mut self, bench: &mut Bench, random: &mut ChaCha8Rng) -> Result {
        let now = bench.cycle();
        for read in bench.take(self.reads) {
            self.reading.push_back((now + self.read_latency, read));
        }
        for packet in bench.take_packets(self.writes)? {
            self.writing.push_back((now + self.write_latency, packet.head, packet.bytes));
        }
        while let Some((_, head, bytes)) = self.writing.pop_front_if(|it| it.0 <= now) {
            let failed = self.failing.contains(&head.address) && random.random_bool(self.errors[1]);
            for (address, new) in (head.address..).zip(bytes.chunks(WORD_BYTES)) {
                let (word, noise) =
                    (self.word(address, random), random.random::<[u8; WORD_BYTES]>());
                let written = (0..WORD_BYTES).filter(|at| head.bytes >> at & 1 == 1);
                written.for_each(|at| word[at] = if failed { noise[at] } else { new[at] });
            }
            bench.send(self.written, failed);
        }
        while let Some((_, read)) = self.reading.pop_front_if(|it| it.0 <= now) {
            let words = read.words.get() as u32;
            let fails = self.failing.contains(&read.address) && random.random_bool(self.errors[0]);
            let sound = if fails { random.random_range(0..words) } else { words };
            for index in 0..words {
                let head = index >= sound;
                let data =
                    if head { [0; WORD_BYTES] } else { *self.word(read.address + index, random) };
                let bytes = U::new(WORD_BYTES as u128);
                bench.send(self.data, Beat { head, data, bytes, last: index + 1 == words });
            }
        }
        Ok(())
    }

    /// One that was never written holds noise.
    fn word(&mut self, address: u32, random: &mut ChaCha8Rng) -> &mut [u8; WORD_BYTES] {
        self.words.entry(address).or_insert_with(|| random.random())
    }
}
