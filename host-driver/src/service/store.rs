//! The agent's folder: its own identity, and the list of tenants.
//!
//! Writers take a lock and replace whole files, so a reader needs no lock.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use super::Tenant;
use crate::control::{Credentials, FileError, Identity, write_private};

const VERSION: u32 = 1;
const MAX_LIST_BYTES: usize = 16 << 20;
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Why a [`Store`] refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    BadName(String),
    #[error("there is a tenant named `{0}` already; revoke it first to give it new credentials")]
    Exists(String),
    #[error("there is no tenant named `{0}`")]
    Unknown(String),
}

#[derive(Serialize, Deserialize)]
struct List {
    version: u32,
    tenants: Vec<Tenant>,
}

/// The folder. Nothing is made in it until something must be kept.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

impl Store {
    /// Refuses a folder in which others could make themselves tenants.
    pub fn open(folder: &Path) -> Result<Self, FileError> {
        match fs::metadata(folder) {
            Ok(found) if !found.is_dir() => Err(FileError::invalid(folder, "it is not a folder")),
            Ok(found) if found.mode() & WRITABLE_BY_OTHERS != 0 => {
                Err(FileError::invalid(folder, "others can write to it; `chmod 700` it"))
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(FileError::at(folder)(error)),
            _ => Ok(Self { folder: folder.into() }),
        }
    }

    /// The agent's identity, which is made on first use.
    pub fn identity(&self) -> Result<Identity, FileError> {
        let path = self.folder.join("agent.pem");
        if !path.exists() {
            let _lock = self.lock()?;
            if !path.exists() {
                Identity::generate("dpu agent").save(&path)?;
            }
        }
        Identity::load(&path)
    }

    /// All tenants, the revoked ones too, in the order of their creation.
    pub fn tenants(&self) -> Result<Vec<Tenant>, FileError> {
        self.open_list()?.map_or(Ok(Vec::new()), |file| self.parse(&file))
    }

    /// Adds a tenant, in place of a revoked one of its name, and writes its credentials to a new
    /// file. The store keeps no copy of them.
    pub fn create(&self, mut tenant: Tenant, credentials: &Path) -> Result<Tenant, StoreError> {
        Tenant::check_name(&tenant.name).map_err(StoreError::BadName)?;
        let (agent, _lock) = (self.identity()?, self.lock()?);
        let mut tenants = self.tenants()?;
        let is_namesake = |other: &Tenant| other.name.eq_ignore_ascii_case(&tenant.name);
        if let Some(other) = tenants.iter().find(|it| is_namesake(it) && !it.revoked) {
            return Err(StoreError::Exists(other.name.clone()));
        }
        tenants.retain(|other| !is_namesake(other));
        let identity = Identity::generate(&tenant.name);
        tenant.fingerprint = identity.fingerprint();
        tenants.push(tenant.clone());
        // A crash between the two leaves useless credentials, not a tenant that nobody can be.
        Credentials::new(identity, &agent).save(credentials)?;
        self.write(tenants).inspect_err(|_| drop(fs::remove_file(credentials)))?;
        Ok(tenant)
    }

    /// Revokes a tenant for good. Doing so twice is no error.
    pub fn revoke(&self, name: &str) -> Result<Tenant, StoreError> {
        let _lock = self.lock()?;
        let mut tenants = self.tenants()?;
        let tenant = tenants.iter_mut().find(|it| it.name.eq_ignore_ascii_case(name));
        let tenant = tenant.ok_or_else(|| StoreError::Unknown(name.escape_debug().to_string()))?;
        tenant.revoked = true;
        let revoked = tenant.clone();
        self.write(tenants)?;
        Ok(revoked)
    }

    fn list_path(&self) -> PathBuf {
        self.folder.join("tenants.json")
    }

    fn open_list(&self) -> Result<Option<File>, FileError> {
        match File::open(self.list_path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some).map_err(FileError::at(&self.list_path())),
        }
    }

    fn parse(&self, file: &File) -> Result<Vec<Tenant>, FileError> {
        let (path, mut text) = (self.list_path(), String::new());
        let limit = MAX_LIST_BYTES as u64 + 1;
        file.take(limit).read_to_string(&mut text).map_err(FileError::at(&path))?;
        parse(text.trim_start_matches('\u{feff}')).map_err(|cause| FileError::invalid(&path, cause))
    }

    fn write(&self, tenants: Vec<Tenant>) -> Result<(), FileError> {
        let list = List { version: VERSION, tenants };
        let text = serde_json::to_string_pretty(&list).expect("tenants have a JSON form") + "\n";
        check_size(&text).map_err(|cause| FileError::invalid(&self.list_path(), cause))?;
        write_private(&self.list_path(), text.as_bytes(), true)
    }

    /// Waits for other writers. The lock ends with the file, also if the process is killed.
    fn lock(&self) -> Result<File, FileError> {
        let lock = || -> io::Result<File> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            check_owner(&self.folder, geteuid().as_raw())?;
            let path = self.folder.join("lock");
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
            file.lock().map(|()| file)
        };
        lock().map_err(FileError::at(&self.folder))
    }
}

/// Only its writer can read a file, so the owner's agent would never see what another user, even
/// root, had revoked.
fn check_owner(folder: &Path, writer: u32) -> io::Result<()> {
    match fs::metadata(folder)?.uid() {
        owner if owner == writer => Ok(()),
        owner => Err(io::Error::other(format!(
            "it belongs to user {owner}, who could not read what you write; run this as that user"
        ))),
    }
}

fn check_size(text: &str) -> Result<(), String> {
    match text.len() <= MAX_LIST_BYTES {
        true => Ok(()),
        false => Err(format!("the list of tenants may have at most {MAX_LIST_BYTES} bytes")),
    }
}

fn parse(text: &str) -> Result<Vec<Tenant>, String> {
    #[derive(Deserialize)]
    struct Heading {
        version: u32,
    }

    check_size(text)?;
    let Heading { version } = serde_json::from_str(text).map_err(|it| it.to_string())?;
    if version != VERSION {
        return Err(format!("it has version {version}, and this program knows version {VERSION}"));
    }
    let List { tenants, .. } = serde_json::from_str(text).map_err(|it| it.to_string())?;
    let (mut names, mut fingerprints) = (BTreeSet::new(), BTreeSet::new());
    for Tenant { name, fingerprint, .. } in &tenants {
        Tenant::check_name(name).map_err(|rule| format!("{name:?}: {rule}"))?;
        if !names.insert(name.to_ascii_lowercase()) || !fingerprints.insert(fingerprint) {
            return Err(format!("`{name}` has another tenant's name or fingerprint"));
        }
    }
    Ok(tenants)
}

/// Notices when the list of tenants changes, at the cost of one `stat`.
pub(super) struct Watch {
    store: Store,
    /// `None` until the first look.
    stamp: Option<Option<[i64; 5]>>,
    /// Held open, so that no later list can have its inode.
    file: Option<File>,
}

impl Watch {
    pub fn new(store: Store) -> Self {
        Self { store, stamp: None, file: None }
    }

    /// The tenants, if the list has changed. A list that is broken is reported once.
    pub fn news(&mut self) -> Result<Option<Vec<Tenant>>, FileError> {
        let stamp = |it: Metadata| {
            [it.ino() as i64, it.len() as i64, it.mtime(), it.ctime(), it.ctime_nsec()]
        };
        if self.stamp == Some(fs::metadata(self.store.list_path()).ok().map(stamp)) {
            return Ok(None);
        }
        // Letting go first leaves a descriptor for this, however many the sessions have taken.
        self.file = None;
        self.file = self.store.open_list()?;
        self.stamp = Some(self.file.as_ref().and_then(|it| it.metadata().ok()).map(stamp));
        self.file.as_ref().map_or(Ok(Vec::new()), |file| self.store.parse(file)).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_owner_writes_to_the_folder() {
        let (folder, user) = (tempfile::tempdir().unwrap(), geteuid().as_raw());
        check_owner(folder.path(), user).unwrap();
        let refusal = check_owner(folder.path(), user ^ 1).unwrap_err().to_string();
        assert!(refusal.starts_with(&format!("it belongs to user {user},")), "{refusal}");
    }
}
