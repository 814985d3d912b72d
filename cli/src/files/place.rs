//! Tells whether two names are one file, and refuses outputs that are.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{self, Path, PathBuf};

use anyhow::Result;

use super::{STANDARD_STREAM, duplicate};
use crate::error::usage;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A file on the command line, after the words that a message calls it by.
pub type Named<'a> = (&'static str, Option<&'a Path>);

/// Refuses an output that is also another, one of `inputs`, or a file that has been read.
pub fn refuse_clashes(inputs: &[Named], outputs: &[Named]) -> Result<()> {
    let mut taken: Vec<_> =
        inputs.iter().filter_map(|&(role, name)| Some((role, Place::of_input(name?)?))).collect();
    for &(role, name) in outputs {
        let Some((name, place)) = name.zip(name.and_then(Place::of_output)) else { continue };
        if let Some((other, _)) = taken.iter().find(|(_, taken)| *taken == place) {
            return Err(usage(format!("{role} and {other} are the same file, {}", name.display())));
        }
        refuse_input(role, name)?;
        taken.push((role, place));
    }
    Ok(())
}

/// Refuses an output that is one of the files that have been read.
pub fn refuse_input(role: &str, name: &Path) -> Result<()> {
    let Some(input) = input_at(name) else { return Ok(()) };
    let (name, input) = (name.display(), input.display());
    Err(usage(format!("{role} and the input {input} are the same file, {name}")))
}

/// The name under which the file at `output` has been read, if it has.
pub fn input_at(output: &Path) -> Option<PathBuf> {
    let place = Some(Place::of_output(output)?);
    let mut inputs = hdl_files::inputs::all().into_iter();
    inputs.find(|(_, input)| Place::of_existing(input) == place).map(|(name, _)| name)
}

/// Whether bytes written to `name` would mix with the command's own report.
pub fn is_stdout(name: &Path) -> bool {
    let stdout = Place::of_output(Path::new(STANDARD_STREAM));
    name == Path::new(STANDARD_STREAM) || (stdout.is_some() && stdout == Place::of_output(name))
}

/// What a name stands for, whatever its spelling and links.
#[derive(PartialEq, Eq)]
enum Place {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

impl Place {
    fn of_input(name: &Path) -> Option<Self> {
        Self::of(name, io::stdin().as_fd())
    }

    fn of_output(name: &Path) -> Option<Self> {
        Self::of(name, io::stdout().as_fd())
    }

    /// `None` for what can be shared, like `/dev/null`, and for what cannot be opened anyway.
    fn of(name: &Path, standard_stream: BorrowedFd) -> Option<Self> {
        let metadata: io::Result<Metadata> = if name == Path::new(STANDARD_STREAM) {
            duplicate(standard_stream).and_then(|file| file.metadata())
        } else {
            fs::metadata(name)
        };
        match metadata {
            Ok(file) => Self::of_existing(&file),
            Err(_) => follow_links(name).ok().map(Self::New),
        }
    }

    fn of_existing(file: &Metadata) -> Option<Self> {
        let is_shared = file.file_type().is_char_device() || file.file_type().is_socket();
        (!is_shared).then(|| Self::Existing { device: file.dev(), inode: file.ino() })
    }
}

/// The absolute path that `name` leads to, which need not exist. A link to an open descriptor, such
/// as `/dev/fd/3`, is left as it is.
pub fn follow_links(name: &Path) -> io::Result<PathBuf> {
    if name.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(ErrorKind::IsADirectory.into());
    }
    let mut path = path::absolute(name)?;
    for _ in 0..MAX_LINKS {
        let (Some(parent), Some(file_name)) = (path.parent(), path.file_name()) else {
            return Err(ErrorKind::IsADirectory.into());
        };
        let parent = parent.canonicalize()?;
        match fs::read_link(&path) {
            Ok(next) if !parent.starts_with("/proc") => path = parent.join(next),
            _ => return Ok(parent.join(file_name)),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}
