//! Word count, as the example of a keyed merge: workers make pairs of their shares of a text, the
//! node sums them by key, and the root adds up the keys that came more than once.
//!
//! A word's key is its length and then its bytes. A word that is too long for that is cut into
//! pieces, whose keys are all different, so that they pass through and the root can join them again.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use dpu_sim::time::Picos;
use dpu_workload::{Simulated, Target, Totals, WorkloadError};
use hdl_gen::Bundle;

use super::{ROOT, Team};
use crate::abi::{KEY_BYTES, Pair};
use crate::client;

const MAX_WORD_BYTES: usize = KEY_BYTES - 1;
/// In a key's first byte, beside the length: it is a piece, and it is its word's last.
const PIECE: u8 = 0x80;
const LAST: u8 = 0x40;
const LENGTH: u8 = 0x3f;
/// After that a piece has its worker's rank and its number, high byte first, so keys sort in order.
const PLACE_BYTES: usize = 5;
const PIECE_BYTES: usize = MAX_WORD_BYTES - PLACE_BYTES;

/// A text's words are what lies between ASCII white space.
#[derive(Clone, Copy, Debug)]
pub struct WordCount<'a> {
    /// At most [`MAX_BYTES`](Self::MAX_BYTES).
    pub text: &'a [u8],
    pub workers: usize,
    /// Whether each worker sums its own words first, as MapReduce's combiner does. Otherwise it
    /// sends a pair for every word.
    pub combines: bool,
}

/// What a [`WordCount`] found.
#[derive(Clone, Debug)]
pub struct WordCounts {
    pub counts: BTreeMap<Vec<u8>, u64>,
    /// Its bytes are those of the pairs that were sent.
    pub totals: Totals,
    /// The pairs that the workers sent, all of which the root would get without the merge.
    pub pairs_in: u64,
    /// Those that it got.
    pub pairs_out: u64,
}

impl WordCounts {
    /// The share of the root's traffic that the merge saved.
    pub fn saved(&self) -> f64 {
        (self.pairs_in - self.pairs_out) as f64 / self.pairs_in.max(1) as f64
    }

    /// Writes the counts as `uniq -c` prints them.
    pub fn list(&self, file: &File) -> io::Result<()> {
        let mut writer = BufWriter::new(file);
        for (word, count) in &self.counts {
            write!(writer, "{count:7} ")?;
            writer.write_all(word)?;
            writeln!(writer)?;
        }
        writer.flush()
    }
}

impl WordCount<'_> {
    /// A text's pairs can take 16 times its size.
    pub const MAX_BYTES: u64 = 32 << 20;

    pub fn run(&self, target: &mut Simulated) -> Result<WordCounts, WorkloadError> {
        let batches: Vec<_> = self.batches().into_iter().map(Pair::encode).collect();
        let bytes: usize = batches.iter().map(Vec::len).sum();
        let requests = batches.into_iter().enumerate().map(|(rank, batch)| {
            client::merge(ROOT).input(batch).output(vec![0; if rank == ROOT { bytes } else { 0 }])
        });
        let team = Team::form(target, self.workers)?;
        target.start()?;
        let merged = team.run(target, requests, Picos::ZERO)?.results.swap_remove(ROOT);
        Ok(WordCounts {
            counts: tally(Pair::decode(&merged)),
            totals: Totals { requests: self.workers as u64, bytes: bytes as u64 },
            pairs_in: (bytes / Pair::BYTES) as u64,
            pairs_out: (merged.len() / Pair::BYTES) as u64,
        })
    }

    /// The pairs of each worker, who all get as many words.
    fn batches(&self) -> Vec<Vec<Pair>> {
        let is_space = |byte: &u8| matches!(byte, b' ' | b'\t'..=b'\r');
        let words: Vec<_> = self.text.split(is_space).filter(|word| !word.is_empty()).collect();
        let start = |rank: usize| rank * words.len() / self.workers;
        let batch = |rank: usize| {
            let share = words[start(rank)..start(rank + 1)].iter().copied();
            if !self.combines {
                return pairs(rank as u8, share.map(|word| (word, 1)));
            }
            let mut counts = BTreeMap::new();
            share.for_each(|word| *counts.entry(word).or_insert(0) += 1);
            pairs(rank as u8, counts.into_iter())
        };
        (0..self.workers).map(batch).collect()
    }
}

fn pairs<'a>(rank: u8, words: impl Iterator<Item = (&'a [u8], u64)>) -> Vec<Pair> {
    let pair = |parts: &[&[u8]], count| Pair::new(&parts.concat(), count).expect("the key fits");
    let (mut whole, mut pieces) = (Vec::new(), Vec::new());
    for (word, count) in words {
        if word.len() <= MAX_WORD_BYTES {
            whole.push(pair(&[&[word.len() as u8], word], count));
            continue;
        }
        let mut rest = word.chunks(PIECE_BYTES);
        while let Some(piece) = rest.next() {
            let first = PIECE | if rest.len() == 0 { LAST } else { 0 } | piece.len() as u8;
            let number = (pieces.len() as u32).to_be_bytes();
            pieces.push(pair(&[&[first, rank], &number, piece], count));
        }
    }
    // Pieces come last, as they would only take the table's places from words that repeat.
    [whole, pieces].concat()
}

fn tally(pairs: impl Iterator<Item = Pair>) -> BTreeMap<Vec<u8>, u64> {
    let (mut counts, mut pieces) = (BTreeMap::new(), Vec::new());
    for pair in pairs {
        let [first, rest @ ..] = pair.key;
        match first & PIECE {
            0 => *counts.entry(text_of(first, &rest)).or_insert(0) += pair.count,
            _ => pieces.push((rest, first, pair.count)),
        }
    }
    pieces.sort_unstable();
    let mut word = Vec::new();
    for (rest, first, count) in pieces {
        word.extend(text_of(first, &rest[PLACE_BYTES..]));
        if first & LAST != 0 {
            *counts.entry(std::mem::take(&mut word)).or_insert(0) += count;
        }
    }
    counts
}

fn text_of(first: u8, padded: &[u8]) -> Vec<u8> {
    padded.iter().copied().take((first & LENGTH).into()).collect()
}
