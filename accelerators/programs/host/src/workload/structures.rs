//! The data that the example programs search, and the same searches by a client's own READs.

use std::ops::Range;

use rand::seq::SliceRandom;
use rand::{Rng, RngCore};

const BUCKET_BYTES: u32 = 16;
/// The value in an item of a list.
pub const ITEM_VALUE_BYTES: u32 = 64;
const ITEM_BYTES: u32 = 16 + ITEM_VALUE_BYTES;
const FAN_OUT: usize = 16;
const NODE_BYTES: u32 = 16 * FAN_OUT as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    Hash,
    List,
    Tree,
}

impl Structure {
    /// Its program, as clang has compiled it.
    pub fn object(self) -> &'static [u8] {
        match self {
            Self::Hash => include_bytes!("../../../bpf/hash.o"),
            Self::List => include_bytes!("../../../bpf/list.o"),
            Self::Tree => include_bytes!("../../../bpf/tree.o"),
        }
    }
}

/// The bytes of a region that hold a structure.
pub struct Image {
    pub structure: Structure,
    pub bytes: Vec<u8>,
    /// Each key, and where its value is. A list's are in its order.
    pub values: Vec<(u64, Range<u32>)>,
    /// The offset of a list's head or a tree's root, or the number of a table's buckets.
    top: u32,
}

/// What a client does next in a search of its own.
pub enum Progress {
    /// All of these at once.
    Read(Vec<Range<u32>>),
    /// What this gives is the value.
    Fetch(Range<u32>),
    Done(Option<Vec<u8>>),
}

fn one_read(start: u32, length: u32) -> Vec<Range<u32>> {
    std::iter::once(start..start + length).collect()
}

impl Image {
    /// One with so many random `keys`, which are odd. So an even one is never there.
    pub fn new(
        structure: Structure,
        keys: u32,
        value_bytes: u32,
        random: &mut impl RngCore,
    ) -> Self {
        // Nothing lies at offset 0, which ends a list.
        let mut image = Self { structure, bytes: vec![0; 8], values: Vec::new(), top: 0 };
        match structure {
            Structure::Hash => image.fill_table(keys, value_bytes, random),
            Structure::List => image.fill_list(keys, random),
            Structure::Tree => image.fill_tree(keys, value_bytes, random),
        }
        image
    }

    pub fn value(&self, place: &Range<u32>) -> &[u8] {
        &self.bytes[place.start as usize..place.end as usize]
    }

    /// The arguments with which its program looks `key` up in the region of this number.
    pub fn arguments(&self, region: u32, key: u64) -> Vec<u8> {
        let starts = match self.structure {
            Structure::Hash => self.buckets(key).to_vec(),
            _ => vec![self.top],
        };
        let words = [region].into_iter().chain(starts).flat_map(u32::to_le_bytes);
        key.to_le_bytes().into_iter().chain(words).collect()
    }

    /// How a client starts to look `key` up by itself.
    pub fn first_reads(&self, key: u64) -> Progress {
        Progress::Read(match self.structure {
            Structure::Hash => self.buckets(key).map(|it| it..it + BUCKET_BYTES).into(),
            Structure::List => one_read(self.top, ITEM_BYTES),
            Structure::Tree => one_read(self.top, NODE_BYTES),
        })
    }

    /// How it goes on, once it has `read` these bytes.
    pub fn next_reads(&self, key: u64, read: &[u8]) -> Progress {
        let mut entries = read.chunks(16).map(|entry| {
            let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| entry[at + byte]));
            (u64::from(word(4)) << 32 | u64::from(word(0)), word(8), word(12))
        });
        let entry = match self.structure {
            Structure::Hash => entries.find(|it| it.0 == key),
            Structure::List => entries.next(),
            Structure::Tree => entries.rfind(|it| it.0 <= key),
        };
        match (self.structure, entry) {
            (Structure::List, Some((found, ..))) if found == key => {
                Progress::Done(Some(read[16..].into()))
            }
            (Structure::List, Some((_, next @ 1.., _))) => {
                Progress::Read(one_read(next, ITEM_BYTES))
            }
            (Structure::Tree, Some((_, child, 0))) => Progress::Read(one_read(child, NODE_BYTES)),
            (_, Some((found, start, length))) if found == key => {
                Progress::Fetch(start..start + length)
            }
            _ => Progress::Done(None),
        }
    }

    fn buckets(&self, key: u64) -> [u32; 2] {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        [hash >> 32, hash >> 8].map(|bits| 8 + bits as u32 % self.top * BUCKET_BYTES)
    }

    /// The table is a quarter full. A key that finds both its buckets taken is drawn anew.
    fn fill_table(&mut self, keys: u32, value_bytes: u32, random: &mut impl RngCore) {
        self.top = 4 * keys;
        self.append(&vec![0; (self.top * BUCKET_BYTES) as usize]);
        while self.values.len() < keys as usize {
            let key = new_key(random);
            let mut buckets = self.buckets(key).map(|it| it as usize);
            buckets.shuffle(random);
            if let Some(bucket) = buckets.into_iter().find(|&it| self.bytes[it] == 0) {
                let start = self.add_value(key, value_bytes, random);
                self.bytes[bucket..][..16].copy_from_slice(&entry(key, start, value_bytes));
            }
        }
    }

    fn fill_list(&mut self, keys: u32, random: &mut impl RngCore) {
        for _ in 0..keys {
            let key = new_key(random);
            self.top = self.append(&entry(key, self.top, 0));
            self.add_value(key, ITEM_VALUE_BYTES, random);
        }
        self.values.reverse();
    }

    fn fill_tree(&mut self, keys: u32, value_bytes: u32, random: &mut impl RngCore) {
        let mut sorted = Vec::from_iter((0..keys).map(|_| new_key(random)));
        sorted.sort_unstable();
        let leaves = sorted
            .into_iter()
            .map(|key| (key, self.add_value(key, value_bytes, random), value_bytes));
        let mut level = Vec::from_iter(leaves);
        while self.top == 0 {
            let nodes = level.chunks(FAN_OUT).map(|entries| {
                let unused = std::iter::repeat((u64::MAX, 0, 0));
                let all = entries.iter().copied().chain(unused).take(FAN_OUT);
                let node =
                    Vec::from_iter(all.flat_map(|(key, start, length)| entry(key, start, length)));
                (entries[0].0, self.append(&node), 0)
            });
            level = nodes.collect();
            self.top = if level.len() == 1 { level[0].1 } else { 0 };
        }
    }

    fn add_value(&mut self, key: u64, length: u32, random: &mut impl RngCore) -> u32 {
        let mut value = vec![0; length as usize];
        random.fill_bytes(&mut value);
        let start = self.append(&value);
        self.values.push((key, start..start + length));
        start
    }

    fn append(&mut self, bytes: &[u8]) -> u32 {
        self.bytes.extend_from_slice(bytes);
        (self.bytes.len() - bytes.len()) as u32
    }
}

fn new_key(random: &mut impl RngCore) -> u64 {
    random.random::<u64>() >> 1 | 1
}

fn entry(key: u64, offset: u32, length: u32) -> Vec<u8> {
    [&key.to_le_bytes()[..], &offset.to_le_bytes(), &length.to_le_bytes()].concat()
}
