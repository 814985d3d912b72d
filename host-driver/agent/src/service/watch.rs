//! Follows the tenants in the agent's folder, at the cost of two `stat` calls for each look.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;

use dpu_protocol::Fingerprint;
use dpu_protocol::session::FileError;

use super::roster::Roster;
use super::store::{KNOWN, LIST};
use super::{Store, Tenant};

type Stamp = Option<[i64; 5]>;

pub(super) struct Watch {
    store: Store,
    /// That of the agent, by which it knows its folder from a new one of the same name.
    identity: Fingerprint,
    roster: Roster,
    /// `None` until the first look.
    stamps: Option<[Stamp; 2]>,
    /// Held open, so that no later file can have their inodes.
    files: [Option<File>; 2],
    /// Whether the folder may lack something that the roster has.
    is_unsaved: bool,
    /// The latest, which are not repeated.
    complaints: Vec<String>,
}

/// What a look has found.
#[derive(Default)]
pub(super) struct News {
    /// All of them, if the files have changed.
    pub tenants: Option<Vec<Tenant>>,
    pub complaints: Vec<String>,
}

impl Watch {
    /// Refuses a broken list, unless the folder's own record can stand in for it.
    pub fn new(store: Store, identity: Fingerprint) -> Result<Self, FileError> {
        let mut roster = Roster::default();
        roster.absorb(&store.read(KNOWN)?);
        match store.read(LIST) {
            Ok(listed) => roster.absorb(&listed),
            Err(error) if roster.all().is_empty() => return Err(error),
            Err(_) => {}
        }
        let (files, complaints) = Default::default();
        Ok(Self { store, identity, roster, stamps: None, files, is_unsaved: false, complaints })
    }

    pub fn news(&mut self) -> News {
        let stamps = [KNOWN, LIST].map(|name| fs::metadata(self.store.path(name)).ok().map(stamp));
        let mut news = News::default();
        if self.stamps != Some(stamps) {
            let complaints = self.read();
            let fresh = complaints.iter().filter(|it| !self.complaints.contains(it));
            news.complaints.extend(fresh.cloned());
            (self.complaints, self.is_unsaved) = (complaints, true);
            news.tenants = Some(self.roster.all().to_vec());
        }
        if self.is_unsaved {
            let saved = self.store.try_remember(&self.roster, self.identity);
            self.is_unsaved = matches!(saved, Ok(false));
            news.complaints
                .extend(saved.err().map(|it| format!("cannot record the tenants: {it}")));
        }
        news
    }

    /// Absorbs both files as far as they can be read, and says what is wrong with them.
    fn read(&mut self) -> Vec<String> {
        // Letting go first leaves descriptors for this, however many the sessions have taken.
        self.files = Default::default();
        let opened = [KNOWN, LIST].map(|name| self.store.open_file(name).map(|it| (name, it)));
        let stamp_of = |file: &Option<File>| file.as_ref()?.metadata().ok().map(stamp);
        self.stamps = match &opened {
            [Ok((_, known)), Ok((_, list))] => Some([known, list].map(stamp_of)),
            _ => None,
        };
        let mut complaints = Vec::new();
        for (opened, held) in opened.into_iter().zip(&mut self.files) {
            let read = opened.and_then(|(name, file)| {
                *held = file;
                Ok((name, self.store.parse(name, held.as_ref())?))
            });
            match read {
                Ok((name, listed)) => {
                    self.roster.absorb(&listed);
                    if name == LIST {
                        complaints.extend(self.store.disagreements(&self.roster, &listed));
                    }
                }
                Err(error) => complaints.push(format!("the tenants stay as they were: {error}")),
            }
        }
        complaints
    }
}

fn stamp(file: Metadata) -> [i64; 5] {
    [file.ino() as i64, file.len() as i64, file.mtime(), file.ctime(), file.ctime_nsec()]
}
