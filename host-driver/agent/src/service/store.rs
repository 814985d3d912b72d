//! The agent's folder: its own identity, and its tenants.
//!
//! People may edit, move or restore the list of tenants. So the folder also has a record of every
//! tenant that there has been, and the tenants are what the two files say together. Writers take a
//! lock and replace whole files, so a reader needs no lock.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use dpu_driver::Quota;
use dpu_protocol::Fingerprint;
use dpu_protocol::session::{FileError, Identity};
use hdl_files::Draft;
use rustix::process::geteuid;

use super::Tenant;
use super::issue::{Issued, commit, draft, sync_name, write_private};
use super::roster::{self, MAX_LIST_BYTES, Roster};

pub(super) const LIST: &str = "tenants.json";
pub(super) const KNOWN: &str = "known-tenants.json";
const IDENTITY: &str = "agent.pem";
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Why a [`Store`] refused.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    BadName(String),
    #[error("there is a tenant named `{0}` already; revoke it first to give it new credentials")]
    Exists(String),
    #[error("there is no tenant named `{0}`")]
    Unknown(String),
    #[error("`{0}` has been revoked for good; create it again, with new credentials")]
    Revoked(String),
}

/// The folder. Nothing is made in it until something must be kept.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    /// Those of the accelerators, which a tenant may have besides the agent's own.
    quotas: Vec<Quota>,
}

impl Store {
    /// Refuses a folder in which others could make themselves tenants. Removes what a writer that
    /// was killed has left, such as the credentials of a tenant that it did not get to add.
    pub fn open(folder: &Path, quotas: Vec<Quota>) -> Result<Self, FileError> {
        match fs::metadata(folder) {
            Ok(found) if !found.is_dir() => Err(FileError::invalid(folder, "it is not a folder")),
            Ok(found) if found.mode() & WRITABLE_BY_OTHERS != 0 => {
                Err(FileError::invalid(folder, "others can write to it; `chmod 700` it"))
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(FileError::at(folder)(error)),
            _ => {
                hdl_files::scratch::sweep(folder);
                Ok(Self { folder: folder.into(), quotas })
            }
        }
    }

    /// The agent's identity, which is made on first use. A new one would shut every tenant out, so
    /// none is made while there are any.
    pub fn identity(&self) -> Result<Identity, FileError> {
        let path = self.path(IDENTITY);
        if !path.exists() {
            let _lock = self.lock()?;
            if !path.exists() {
                if self.roster()?.active().next().is_some() {
                    let cause = "it is missing, and the tenants' credentials fit no other key; \
                                 put it back, or revoke them all";
                    return Err(FileError::invalid(&path, cause));
                }
                Issued::new("dpu agent").save(&path)?;
            }
        }
        Identity::load(&path)
    }

    /// All tenants, the revoked ones too, in the order of their creation.
    pub fn tenants(&self) -> Result<Vec<Tenant>, FileError> {
        Ok(self.roster()?.by_name())
    }

    /// A sentence for each way in which the list differs from the tenants.
    pub fn complaints(&self) -> Result<Vec<String>, FileError> {
        Ok(self.disagreements(&self.roster()?, &self.read(LIST)?))
    }

    /// Adds a tenant, in place of a revoked one of its name, and writes its credentials to a new
    /// file. The store keeps no copy of them.
    pub fn create(&self, mut tenant: Tenant, credentials: &Path) -> Result<Tenant, StoreError> {
        Tenant::check_name(&tenant.name).map_err(StoreError::BadName)?;
        let (agent, _lock) = (self.identity()?, self.lock()?);
        let mut roster = self.roster()?;
        if let Some(other) = roster.find(&tenant.name).filter(|it| !it.revoked) {
            return Err(StoreError::Exists(other.name));
        }
        let issued = Issued::new(&tenant.name);
        tenant.fingerprint = issued.identity.fingerprint();
        // The credentials come first, so that there is never a tenant that nobody can be. They
        // stay only if the list follows.
        let list = self.draft_list(&mut roster, &tenant)?;
        self.refuse_own_file(credentials)?;
        let secret = issued.credentials(&agent, credentials)?;
        let place = secret.target().to_owned();
        let written = list.commit_companion(secret).and_then(|()| sync_name(&place));
        written.map_err(FileError::at(credentials))?;
        commit(list, true)?;
        self.remember(&roster)?;
        Ok(tenant)
    }

    /// Lets `change` give a tenant other limits. Its name and its credentials stay.
    pub fn update(
        &self,
        name: &str,
        change: impl FnOnce(&mut Tenant),
    ) -> Result<Tenant, StoreError> {
        self.replace(name, |old| {
            if old.revoked {
                return Err(StoreError::Revoked(old.name));
            }
            let mut new = old.clone();
            change(&mut new);
            Ok(Tenant { name: old.name, fingerprint: old.fingerprint, revoked: false, ..new })
        })
    }

    /// Revokes a tenant for good. Doing so twice is no error.
    pub fn revoke(&self, name: &str) -> Result<Tenant, StoreError> {
        self.replace(name, |old| Ok(Tenant { revoked: true, ..old }))
    }

    /// Where the folder's file of this name is.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Replaces a file that is not the store's own. A crash leaves the old one or the new, whole.
    pub fn keep(&self, name: &str, bytes: &[u8]) -> Result<(), FileError> {
        self.prepare().map_err(FileError::at(&self.folder))?;
        write_private(&self.path(name), bytes, true)
    }

    fn replace(
        &self,
        name: &str,
        change: impl FnOnce(Tenant) -> Result<Tenant, StoreError>,
    ) -> Result<Tenant, StoreError> {
        let unknown = || StoreError::Unknown(name.escape_debug().to_string());
        // The lock would make a folder that is only away for a moment.
        self.roster()?.find(name).ok_or_else(unknown)?;
        let _lock = self.lock()?;
        let mut roster = self.roster()?;
        let tenant = change(roster.find(name).ok_or_else(unknown)?)?;
        commit(self.draft_list(&mut roster, &tenant)?, true)?;
        self.remember(&roster)?;
        Ok(tenant)
    }

    fn roster(&self) -> Result<Roster, FileError> {
        let mut roster = Roster::default();
        for name in [KNOWN, LIST] {
            roster.absorb(&self.read(name)?);
        }
        Ok(roster)
    }

    /// Puts `tenant` in `roster`, and drafts the list.
    fn draft_list(&self, roster: &mut Roster, tenant: &Tenant) -> Result<Draft, FileError> {
        // The new list may leave out a revocation that only the old one had.
        self.remember(roster)?;
        roster.absorb(std::slice::from_ref(tenant));
        self.draft(LIST, &roster.by_name())
    }

    /// A list that is not there yet would take the credentials' place at once.
    fn refuse_own_file(&self, credentials: &Path) -> Result<(), FileError> {
        let parent =
            std::path::absolute(credentials).and_then(|it| it.with_file_name("").canonicalize());
        let is_inside = parent.ok() == self.folder.canonicalize().ok();
        // All the agent's records are JSON, and some are made only when it first needs them.
        match is_inside && credentials.extension().is_some_and(|it| it == "json") {
            true => Err(FileError::invalid(credentials, "the agent's folder needs that name")),
            false => Ok(()),
        }
    }

    fn remember(&self, roster: &Roster) -> Result<(), FileError> {
        if self.read(KNOWN)? == roster.all() {
            return Ok(());
        }
        commit(self.draft(KNOWN, roster.all())?, true)
    }

    /// Adds what an agent knows to the record, if the folder is in its place and is that agent's.
    /// It does not wait for another writer, but gives `false`.
    pub(super) fn try_remember(
        &self,
        seen: &Roster,
        agent: Fingerprint,
    ) -> Result<bool, FileError> {
        let is_ours =
            || Identity::load(&self.path(IDENTITY)).is_ok_and(|it| it.fingerprint() == agent);
        let Ok(known) = self.read(KNOWN) else { return Ok(true) };
        if known == seen.all() || !is_ours() {
            return Ok(true);
        }
        let lock = self.open_lock().map_err(FileError::at(&self.folder))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(error)) => return Err(FileError::at(&self.folder)(error)),
            Ok(()) => {}
        }
        // A command may have come between the agent's look and the lock.
        let mut roster = seen.clone();
        roster.absorb(&self.read(KNOWN)?);
        roster.absorb(&self.read(LIST).unwrap_or_default());
        self.remember(&roster).map(|()| true)
    }

    pub(super) fn disagreements(&self, roster: &Roster, listed: &[Tenant]) -> Vec<String> {
        let sentence = |it| format!("{} {it}", self.path(LIST).display());
        roster.disagreements(listed).into_iter().map(sentence).collect()
    }

    pub(super) fn read(&self, name: &str) -> Result<Vec<Tenant>, FileError> {
        self.parse(name, self.open_file(name)?.as_ref())
    }

    pub(super) fn open_file(&self, name: &str) -> Result<Option<File>, FileError> {
        match hdl_files::open(&self.path(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some).map_err(FileError::at(&self.path(name))),
        }
    }

    /// A file that is missing lists nobody.
    pub(super) fn parse(&self, name: &str, file: Option<&File>) -> Result<Vec<Tenant>, FileError> {
        let Some(file) = file else { return Ok(Vec::new()) };
        let path = self.path(name);
        let text = hdl_files::read_all(hdl_files::decode(file), None, MAX_LIST_BYTES as u64);
        let text = String::from_utf8(text.map_err(FileError::at(&path))?);
        let tenants =
            text.map_err(|it| it.to_string()).and_then(|text| roster::parse(&text, &self.quotas));
        tenants.map_err(|cause| FileError::invalid(&path, cause))
    }

    fn draft(&self, name: &str, tenants: &[Tenant]) -> Result<Draft, FileError> {
        let path = self.path(name);
        let text = roster::to_text(tenants).map_err(|cause| FileError::invalid(&path, cause))?;
        draft(&path, text.as_bytes())
    }

    /// Waits for other writers. The lock ends with the file, also if the process is killed.
    fn lock(&self) -> Result<File, FileError> {
        let lock = self.open_lock().and_then(|file| file.lock().map(|()| file));
        lock.map_err(FileError::at(&self.folder))
    }

    fn open_lock(&self) -> io::Result<File> {
        self.prepare()?;
        OpenOptions::new().append(true).create(true).mode(0o600).open(self.path("lock"))
    }

    fn prepare(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        check_owner(&self.folder, geteuid().as_raw())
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
