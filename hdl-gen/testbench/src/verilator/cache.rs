//! A folder of built files that threads and processes share.
//!
//! An entry appears by an atomic rename, so whoever sees it sees all of it. Locks only keep two
//! builders from doing the same work. A model holds its design, memory files and all, so only
//! their owner can read the entries.

use std::{
    env,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
    time::{Duration, SystemTime},
};

use hdl_files::Scratch;
use sha2::{Digest, Sha256};

use super::{Error, Result};

const HOUR: Duration = Duration::from_secs(3600);
const MAX_IDLE: Duration = HOUR.saturating_mul(30 * 24);
const MAX_BYTES: u64 = 1 << 30;

/// What an entry holds. A model's builder waits for objects, so each kind has its own locks.
#[derive(Clone, Copy)]
pub enum Kind {
    Model,
    Module,
    RuntimeObject,
    PrecompiledHeader,
}

/// Names an entry by everything that decides its content.
pub struct Key {
    pub hash: String,
    extension: &'static str,
}

impl Key {
    pub fn new<'a>(kind: Kind, parts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        let extension = match kind {
            Kind::Model => "so",
            Kind::Module => "module",
            Kind::RuntimeObject => "o",
            Kind::PrecompiledHeader => "gch",
        };
        Self { hash: hex::encode(&hasher.finalize()[..16]), extension }
    }
}

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn new(root: Option<&Path>) -> Result<Self> {
        let root = (root.map(PathBuf::from))
            .or_else(|| env::var_os("HDL_CACHE_DIR").filter(|it| !it.is_empty()).map(PathBuf::from))
            .or_else(|| Some(dirs::cache_dir()?.join("hdl-gen")))
            .ok_or_else(|| Error::Cache {
                path: "the user's cache folder".into(),
                cause: io::ErrorKind::NotFound.into(),
            })?;
        // Pruning stays in a folder of our own, whatever else the root holds.
        let folder = path::absolute(root.join("verilated")).map_err(Error::file(root))?;
        Ok(Self { folder })
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(&key.hash).with_extension(key.extension)
    }

    fn error(&self, cause: io::Error) -> Error {
        Error::Cache { path: self.folder.clone(), cause }
    }

    /// The entry, if it exists. It then counts as just used.
    pub fn get(&self, key: &Key) -> Option<PathBuf> {
        let path = self.path(key);
        // A read-only cache still serves what it has.
        let _ = File::open(&path).ok()?.set_modified(SystemTime::now());
        Some(path)
    }

    /// The entry, made if need be by `build`, which gets an empty folder and returns a file in it.
    pub fn get_or_build(
        &self,
        key: &Key,
        build: impl FnOnce(&Path) -> Result<PathBuf>,
    ) -> Result<PathBuf> {
        if let Some(path) = self.get(key) {
            return Ok(path);
        }
        let _lock = self.lock(key).map_err(|cause| self.error(cause))?;
        if let Some(path) = self.get(key) {
            return Ok(path);
        }
        // A cache that cannot be tidied is still a cache.
        let _ = self.prune(MAX_BYTES);
        let scratch = Scratch::new_in(&self.folder).map_err(|it| self.error(it))?;
        let (built, path) = (build(scratch.path())?, self.path(key));
        // Some file systems have no permissions to set.
        let _ = fs::set_permissions(&built, Permissions::from_mode(0o600));
        let synced = File::open(&built).and_then(|file| file.sync_all());
        synced.and_then(|()| fs::rename(built, &path)).map_err(|cause| self.error(cause))?;
        Ok(path)
    }

    /// Keys share a fixed set of lock files, because deleting one would race with its users.
    fn lock(&self, key: &Key) -> io::Result<File> {
        let locks = self.folder.join("locks");
        fs::create_dir_all(&locks)?;
        let file = File::create(locks.join(format!("{}-{}", key.extension, &key.hash[..2])))?;
        file.lock()?;
        Ok(file)
    }

    /// Removes the entries idle for longest, and stray folders. Anything used in the last hour
    /// stays, as its user may be about to open it.
    fn prune(&self, max_bytes: u64) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let idle = metadata.modified()?.elapsed().unwrap_or_default();
            if metadata.is_file() {
                entries.push((idle, metadata.len(), entry.path()));
            } else if entry.file_name() != "locks" && idle > 24 * HOUR {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        entries.sort();
        let mut total = 0;
        for (idle, bytes, path) in entries {
            total += bytes;
            if idle > MAX_IDLE || (total > max_bytes && idle > HOUR) {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::atomic::{AtomicU32, Ordering},
        thread,
    };

    use super::*;

    fn ten_bytes(folder: &Path) -> Result<PathBuf> {
        fs::write(folder.join("out"), [0; 10]).unwrap();
        Ok(folder.join("out"))
    }

    #[test]
    fn racing_builders_build_once() {
        let root = tempfile::tempdir().unwrap();
        let (cache, builds) = (Cache::new(Some(root.path())).unwrap(), AtomicU32::new(0));
        let build = |folder: &Path| {
            builds.fetch_add(1, Ordering::Relaxed);
            ten_bytes(folder)
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| cache.get_or_build(&Key::new(Kind::Model, ["a"]), build).unwrap());
            }
        });
        assert_eq!(builds.into_inner(), 1);
    }

    #[test]
    fn others_can_read_neither_a_build_nor_its_entry() {
        let root = tempfile::tempdir().unwrap();
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        let build = |folder: &Path| {
            assert_eq!(mode(folder), 0o700);
            ten_bytes(folder)
        };
        let cache = Cache::new(Some(root.path())).unwrap();
        let entry = cache.get_or_build(&Key::new(Kind::Model, ["a"]), build).unwrap();
        assert_eq!(mode(&entry), 0o600);
    }

    #[test]
    fn pruning_goes_by_age_then_size_and_spares_what_is_in_use() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(root.path())).unwrap();
        let entries = [0, 2, 3, 1000].map(|hours| {
            let key = Key::new(Kind::Model, [hours.to_string().as_str()]);
            let path = cache.get_or_build(&key, ten_bytes).unwrap();
            File::open(&path).unwrap().set_modified(SystemTime::now() - hours * HOUR).unwrap();
            path
        });
        let kept_within = |max_bytes| {
            cache.prune(max_bytes).unwrap();
            entries.each_ref().map(|path| path.exists())
        };
        assert_eq!(kept_within(100), [true, true, true, false]);
        assert_eq!(kept_within(20), [true, true, false, false]);
        assert_eq!(kept_within(0), [true, false, false, false]);
    }
}
