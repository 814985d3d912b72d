//! Keeps clients busy with requests of one size, and checks every result.

use std::array;
use std::sync::Arc;

use aes::{Aes128, Aes256};
use aes_gcm::{AeadInPlace, Aes128Gcm, Aes256Gcm, KeyInit};
use ctr::Ctr128BE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use dpu_client_core::{Buffer, Control, Request};
use dpu_workload::{Caller, Load, Site, Tally, WorkloadError};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::abi::{GCM_IV_BYTES, GCM_TAG_BYTES, Mode};
use crate::client;

/// Inputs are windows on one shared text, and start at this many different places in it.
const INPUT_STARTS: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct AesBench {
    pub mode: Mode,
    /// The bytes of text in each request.
    pub size: usize,
    /// 16 or 32. Each client has a key of its own.
    pub key_bytes: usize,
    /// Decides the keys, the counters and the text.
    pub seed: u64,
}

impl AesBench {
    pub fn run(self, load: Load, site: Site) -> Result<Tally, WorkloadError> {
        let mut random = dpu_workload::random(self.seed);
        let text: Arc<[u8]> = (0..self.size + INPUT_STARTS).map(|_| random.random()).collect();
        load.run(site, || Encrypter {
            bench: self,
            key: (0..self.key_bytes).map(|_| random.random()).collect(),
            text: text.clone(),
            random: ChaCha8Rng::from_rng(&mut random),
        })
    }
}

struct Encrypter {
    bench: AesBench,
    key: Vec<u8>,
    text: Arc<[u8]>,
    random: ChaCha8Rng,
}

impl Caller for Encrypter {
    /// The first counter block, and where the input starts.
    type Ticket = ([u8; 16], usize);

    fn controls(&self) -> Vec<Control> {
        vec![client::load_key(self.bench.mode, &self.key)]
    }

    fn buffers(&self) -> (Arc<[u8]>, usize) {
        let tag_bytes = if self.bench.mode == Mode::Gcm { GCM_TAG_BYTES } else { 0 };
        (self.text.clone(), self.bench.size + tag_bytes)
    }

    fn request(&mut self) -> (Request, Self::Ticket) {
        let iv: [u8; 16] = self.random.random();
        let start = self.random.random_range(0..INPUT_STARTS);
        let request = match self.bench.mode {
            Mode::Ctr => client::ctr(iv),
            Mode::Gcm => client::gcm_encrypt(array::from_fn(|at| iv[at]), []),
        };
        let text = Buffer::read_only(self.text.clone());
        (request.input_range(text, start..start + self.bench.size), (iv, start))
    }

    /// Decrypting needs no second buffer, and spoils this one for the next request.
    fn judge(&mut self, (iv, start): Self::Ticket, result: &mut [u8]) -> (usize, bool) {
        let AesBench { mode, size, .. } = self.bench;
        let text = decrypt_in_software(mode, &self.key, iv, result);
        (size, text == Some(&self.text[start..][..size]))
    }
}

/// A text that takes no time to make, and whose blocks differ.
pub fn plain_text(size: u64) -> Vec<u8> {
    (0..size).map(|at| (at + at / 251) as u8).collect()
}

/// Takes a counter block, whose start is GCM's IV, and gives the text unless the tag is bad.
pub fn decrypt_in_software<'a>(
    mode: Mode,
    key: &[u8],
    iv: [u8; 16],
    result: &'a mut [u8],
) -> Option<&'a [u8]> {
    if mode == Mode::Ctr {
        match key.len() {
            16 => Ctr128BE::<Aes128>::new(key.into(), &iv.into()).apply_keystream(result),
            _ => Ctr128BE::<Aes256>::new(key.into(), &iv.into()).apply_keystream(result),
        }
        return Some(result);
    }
    let (text, tag) = result.split_last_chunk_mut::<GCM_TAG_BYTES>()?;
    let (iv, tag) = (iv[..GCM_IV_BYTES].into(), &(*tag).into());
    let verdict = match key.len() {
        16 => Aes128Gcm::new(key.into()).decrypt_in_place_detached(iv, &[], text, tag),
        _ => Aes256Gcm::new(key.into()).decrypt_in_place_detached(iv, &[], text, tag),
    };
    verdict.ok().map(|()| &*text)
}
