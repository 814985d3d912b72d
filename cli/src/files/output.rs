//! A file that a command writes.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hdl_files::Draft;
use hdl_files::inputs::{self, Inputs};

use super::place::{follow_links, is_stdout, refuse_input};
use super::{STANDARD_STREAM, cannot_write, duplicate, readers};

const ROLE: &str = "the output";

/// A file being written. Dropping it before [`commit`](Self::commit) leaves the target untouched,
/// unless that is a device, a pipe or an open descriptor, which are written directly.
pub struct Output {
    name: PathBuf,
    file: File,
    draft: Option<Draft>,
    is_secret: bool,
}

impl Output {
    pub fn create(name: &Path) -> Result<Self> {
        refuse_input(ROLE, name)?;
        let (file, draft) = open_output(name).with_context(|| cannot_write(name))?;
        Ok(Self { name: name.into(), file, draft, is_secret: false })
    }

    /// The same, for what only its owner may read, whatever it came from.
    pub fn create_secret(name: &Path) -> Result<Self> {
        Ok(Self { is_secret: true, ..Self::create(name)? })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Where to write, for a writer that must open the file itself. It has the name's extension.
    pub fn path(&self) -> &Path {
        match &self.draft {
            Some(draft) => draft.path(),
            None if self.name == Path::new(STANDARD_STREAM) => Path::new("/dev/stdout"),
            None => &self.name,
        }
    }

    /// Whether bytes reach the target as they are written.
    pub fn is_direct(&self) -> bool {
        self.draft.is_none()
    }

    pub fn write(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        self.file().write_all(contents.as_ref()).with_context(|| cannot_write(&self.name))
    }

    /// Puts the finished file in the target's place.
    pub fn commit(self) -> Result<()> {
        self.finish(&inputs::all())?.commit()
    }

    /// Closes the file. If it is new, only those can read it who can read all its `sources`.
    pub fn finish(self, sources: &Inputs) -> Result<Finished> {
        let Self { name, draft, is_secret, .. } = self;
        if let Some(draft) = &draft {
            // An input may have been opened since the output was.
            refuse_input(ROLE, &name)?;
            set_access(draft, sources, is_secret).with_context(|| cannot_write(&name))?;
        }
        Ok(Finished { name, draft })
    }
}

/// An output that only waits to be put in its place.
pub struct Finished {
    name: PathBuf,
    draft: Option<Draft>,
}

impl Finished {
    pub fn commit(self) -> Result<()> {
        self.draft.map_or(Ok(()), Draft::commit).with_context(|| cannot_write(&self.name))
    }
}

fn open_output(name: &Path) -> io::Result<(File, Option<Draft>)> {
    if is_stdout(name) {
        return Ok((duplicate(io::stdout().as_fd())?, None));
    }
    let target = follow_links(name)?;
    // Opening it also finds out, before any work is done, whether it may be written.
    match OpenOptions::new().append(true).open(&target) {
        Ok(file) if target.is_symlink() || !file.metadata()?.is_file() => return Ok((file, None)),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let (draft, file) = Draft::with_extension_of(name, &target)?;
    Ok((file, Some(draft)))
}

fn set_access(draft: &Draft, sources: &Inputs, is_secret: bool) -> io::Result<()> {
    let file = OpenOptions::new().write(true).open(draft.path())?;
    let Ok(old) = fs::metadata(draft.target()) else {
        let mode = if is_secret { 0o600 } else { readers::permissions(draft, sources)?.mode() };
        // Some file systems have no permissions to set.
        let _ = file.set_permissions(Permissions::from_mode(mode));
        return Ok(());
    };
    // Only root may give a file away, but anyone may keep a group that they are in.
    let _ = fchown(&file, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(&file, None, Some(old.gid())));
    readers::copy_acl(draft.target(), draft.path())?;
    file.set_permissions(old.permissions())?;
    // Otherwise a loss of power could leave neither the old contents nor the new.
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_private_though_it_came_from_no_file() {
        let folder = tempfile::tempdir().unwrap();
        let name = folder.path().join("run.fst");
        Output::create_secret(&name).unwrap().finish(&Inputs::new()).unwrap().commit().unwrap();
        assert_eq!(fs::metadata(name).unwrap().mode() & 0o777, 0o600);
    }
}
