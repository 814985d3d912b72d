//! DRAM behind an AXI4 port: it has latency, pushes back, answers with errors, and holds the master
//! to the protocol.
//!
//! It moves a word a cycle each way, and has no banks, rows or refresh; stalls stand in for those. A
//! write takes effect with its answer, and a read sees the memory as it is when its data leaves.

use std::collections::{HashMap, VecDeque};

use dpu_abi::memory::{INCREMENTING, Master, SLAVE_ERROR, Slave, WHOLE_WORDS, WORD_BYTES};
use hdl_gen::U;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::time::Picos;

/// How many bursts it takes on at once, each way.
const MAX_BURSTS: usize = 64;
const PAGE_WORDS: u64 = 4096 / WORD_BYTES as u64;

type Word = [u8; WORD_BYTES];

/// How the memory behaves.
#[derive(Clone, Copy, Debug)]
pub struct DramOptions {
    /// From a read's address to its first word, and from a write's last word to its answer; 150 ns
    /// by default.
    pub latency: Picos,
    /// The chance that a channel stalls in a cycle.
    pub stall: f64,
    /// The chance that a word read, or a burst written, is answered with an error.
    pub error: f64,
}

impl Default for DramOptions {
    fn default() -> Self {
        Self { latency: Picos::from_nanos(150), stall: 0.0, error: 0.0 }
    }
}

/// A rule of AXI4 that the master broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the memory port broke the AXI4 protocol: {0}")]
pub struct Violation(&'static str);

struct Burst {
    /// The next word, and the first beyond the burst.
    words: std::ops::Range<u64>,
    due: u64,
}

/// The memory. Words that were never written hold noise.
pub struct Dram {
    options: DramOptions,
    random: ChaCha8Rng,
    contents: HashMap<u64, Word>,
    cycle: u64,
    lines: Slave,
    /// What the master drove, and what it met, in the cycle before.
    previous: Option<(Master, Slave)>,
    reads: VecDeque<Burst>,
    /// Writes that lack data, data that lacks an address, and writes that have both.
    addressed: VecDeque<Burst>,
    data: VecDeque<((Word, u64), bool)>,
    writes: VecDeque<(Burst, Vec<(Word, u64)>)>,
}

impl Dram {
    /// An idle memory, whose stalls, errors and noise `seed` decides.
    pub fn new(options: DramOptions, seed: u64) -> Self {
        let lines = Slave {
            awready: false,
            wready: false,
            bvalid: false,
            bresp: U::ZERO,
            arready: false,
            rvalid: false,
            rdata: [0; WORD_BYTES],
            rresp: U::ZERO,
            rlast: false,
        };
        Self {
            options,
            random: ChaCha8Rng::seed_from_u64(seed),
            contents: HashMap::new(),
            cycle: 0,
            lines,
            previous: None,
            reads: VecDeque::new(),
            addressed: VecDeque::new(),
            data: VecDeque::new(),
            writes: VecDeque::new(),
        }
    }

    /// Forgets the accesses that are under way, and keeps its contents.
    pub fn reset(&mut self) {
        let contents = std::mem::take(&mut self.contents);
        *self = Self { contents, ..Self::new(self.options, self.random.random()) };
    }

    /// Whether an access is under way.
    pub fn is_busy(&self) -> bool {
        let waiting = self.reads.len() + self.addressed.len() + self.data.len() + self.writes.len();
        waiting > 0 || self.lines.rvalid || self.lines.bvalid
    }

    /// Runs a cycle in which the master drives `master`, and gives what the memory drives in it.
    pub fn cycle(&mut self, master: &Master) -> Result<Slave, Violation> {
        let lines = self.lines;
        if let Some((before, met)) = self.previous.replace((*master, lines)) {
            check_held(&before, &met, master)?;
        }
        self.cycle += 1;
        self.accept(master)?;
        self.lines.rvalid &= !master.rready;
        self.lines.bvalid &= !master.bready;
        if !self.lines.rvalid && self.may_move() {
            self.offer_word();
        }
        if !self.lines.bvalid && self.may_move() {
            self.finish_write();
        }
        self.lines.arready = self.reads.len() < MAX_BURSTS && self.may_move();
        self.lines.awready =
            self.addressed.len() + self.writes.len() < MAX_BURSTS && self.may_move();
        self.lines.wready = self.data.len() < PAGE_WORDS as usize && self.may_move();
        Ok(lines)
    }

    fn accept(&mut self, master: &Master) -> Result<(), Violation> {
        let due = self.cycle + self.options.latency.0.div_ceil(Picos::CYCLE.0).saturating_sub(1);
        if master.arvalid && self.lines.arready {
            let words = words_of(master.araddr, master.arlen, master.arsize, master.arburst)?;
            self.reads.push_back(Burst { words, due });
        }
        if master.awvalid && self.lines.awready {
            let words = words_of(master.awaddr, master.awlen, master.awsize, master.awburst)?;
            self.addressed.push_back(Burst { words, due });
        }
        if master.wvalid && self.lines.wready {
            self.data.push_back(((master.wdata, master.wstrb), master.wlast));
        }
        let Some(burst) = self.addressed.front() else { return Ok(()) };
        let (words, count) = (burst.words.clone(), burst.words.clone().count());
        if self.data.len() >= count {
            let (data, lasts): (Vec<_>, Vec<_>) = self.data.drain(..count).unzip();
            require(lasts.iter().position(|&it| it) == Some(count - 1), "WLAST is misplaced")?;
            self.addressed.pop_front();
            self.writes.push_back((Burst { words, due }, data));
        }
        Ok(())
    }

    fn offer_word(&mut self) {
        let Some(burst) = self.reads.front_mut().filter(|it| it.due <= self.cycle) else { return };
        let (address, is_last) = (burst.words.start, burst.words.start + 1 == burst.words.end);
        burst.words.start += 1;
        if is_last {
            self.reads.pop_front();
        }
        let (rresp, noise) = (self.response(), self.random.random());
        let stored = *self.contents.entry(address).or_insert(noise);
        let rdata = if rresp == SLAVE_ERROR { noise } else { stored };
        self.lines = Slave { rvalid: true, rdata, rresp, rlast: is_last, ..self.lines };
    }

    /// A write that fails leaves noise.
    fn finish_write(&mut self) {
        let is_due = self.writes.front().is_some_and(|(burst, _)| burst.due <= self.cycle);
        let Some((burst, data)) = is_due.then(|| self.writes.pop_front()).flatten() else { return };
        (self.lines.bvalid, self.lines.bresp) = (true, self.response());
        for (address, (word, strobes)) in burst.words.zip(data) {
            let noise: Word = self.random.random();
            let word = if self.lines.bresp == SLAVE_ERROR { noise } else { word };
            let stored = self.contents.entry(address).or_insert(noise);
            (0..WORD_BYTES)
                .filter(|at| strobes >> at & 1 == 1)
                .for_each(|at| stored[at] = word[at]);
        }
    }

    fn may_move(&mut self) -> bool {
        !self.random.random_bool(self.options.stall)
    }

    fn response(&mut self) -> U<2> {
        if self.random.random_bool(self.options.error) { SLAVE_ERROR } else { U::ZERO }
    }
}

fn words_of(
    address: u64,
    length: u8,
    size: U<3>,
    kind: U<2>,
) -> Result<std::ops::Range<u64>, Violation> {
    let (first, count) = (address / WORD_BYTES as u64, u64::from(length) + 1);
    require(size == WHOLE_WORDS && kind == INCREMENTING, "a burst is not of rising, whole words")?;
    require(address.is_multiple_of(WORD_BYTES as u64), "a burst is not aligned")?;
    require(first % PAGE_WORDS + count <= PAGE_WORDS, "a burst crosses 4 KiB")?;
    Ok(first..first + count)
}

/// What was offered and not taken must still be on offer.
fn check_held(before: &Master, met: &Slave, now: &Master) -> Result<(), Violation> {
    let read = |it: &Master| (it.arvalid, it.araddr, it.arlen);
    let write = |it: &Master| (it.awvalid, it.awaddr, it.awlen);
    let data = |it: &Master| (it.wvalid, it.wdata, it.wstrb, it.wlast);
    require(!before.arvalid || met.arready || read(before) == read(now), "AR changed in a stall")?;
    require(
        !before.awvalid || met.awready || write(before) == write(now),
        "AW changed in a stall",
    )?;
    require(!before.wvalid || met.wready || data(before) == data(now), "W changed in a stall")
}

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Result<(), Violation> {
    holds.then_some(()).ok_or(Violation(otherwise))
}
