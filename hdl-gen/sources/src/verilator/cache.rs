//! Keeps Verilator's answers between runs, since every command reads a configuration's cores.
//! A cache that cannot be written only makes runs slower.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, io};

use hdl_files::Draft;
use sha2::{Digest, Sha256};

use super::Answer;

const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

fn folder() -> Option<PathBuf> {
    let chosen = env::var_os("HDL_CACHE_DIR").filter(|it| !it.is_empty()).map(PathBuf::from);
    Some(chosen.or_else(|| Some(dirs::cache_dir()?.join("hdl-gen")))?.join("elaborated"))
}

/// Names an entry by everything that decides its content.
pub fn key<'a>(parts: impl Iterator<Item = &'a [u8]>) -> String {
    let hasher = parts.fold(Sha256::new(), |hasher, part| {
        hasher.chain_update((part.len() as u64).to_le_bytes()).chain_update(part)
    });
    hex::encode(&hasher.finalize()[..16])
}

pub fn fetch(key: &str) -> Option<Answer> {
    let text = fs::read_to_string(folder()?.join(key)).ok()?;
    let (digest, entry) = text.split_once('\0')?;
    let mut parts = entry.splitn(3, '\0');
    (digest == self::key([entry.as_bytes()].into_iter())).then_some(Answer {
        succeeded: parts.next()?.parse().ok()?,
        messages: parts.next()?.into(),
        output: parts.next()?.into(),
    })
}

/// Adds an entry, which only its owner can read, and removes old ones.
pub fn store(key: &str, Answer { succeeded, messages, output }: &Answer) -> io::Result<()> {
    let Some(folder) = folder() else { return Ok(()) };
    fs::create_dir_all(&folder)?;
    let entry = format!("{succeeded}\0{}\0{output}", messages.replace('\0', ""));
    let text = format!("{}\0{entry}", self::key([entry.as_bytes()].into_iter()));
    Draft::of(&folder.join(key), text.as_bytes())?.commit()?;
    for entry in fs::read_dir(folder)?.flatten() {
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > MAX_AGE) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
