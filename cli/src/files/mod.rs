//! The files that a command reads and writes.
//!
//! An output appears whole or not at all, never takes an input's place, and if it is new, is no
//! more readable than the inputs. Those are all the files that the process has opened through
//! [`hdl_files`], so a command need not know which ones a library reads for it.

mod output;
mod place;
mod readers;

use std::fs::File;
use std::io::{self, ErrorKind, Seek};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use anyhow::{Context, Result};

pub use self::output::{Finished, Output};
pub use self::place::{Named, input_at, is_stdout, refuse_clashes};

/// The name of standard input, or of standard output.
pub const STANDARD_STREAM: &str = "-";

/// Opens an input, and gives its length if that is known.
pub fn open_input(path: &Path) -> Result<(File, Option<u64>)> {
    let open = || -> io::Result<_> {
        let mut file = if is_stdin(path) { open_stdin() } else { hdl_files::open(path) }?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(ErrorKind::IsADirectory.into());
        }
        let start = file.stream_position().ok().filter(|_| metadata.is_file());
        Ok((file, start.map(|start| metadata.len().saturating_sub(start))))
    };
    open().with_context(|| cannot_read(path))
}

fn open_stdin() -> io::Result<File> {
    let file = duplicate(io::stdin().as_fd())?;
    hdl_files::inputs::record(Path::new("/dev/stdin"), file.metadata()?);
    Ok(file)
}

/// All of an input that has at most `most` bytes.
pub fn read(path: &Path, most: u64) -> Result<Vec<u8>> {
    let (file, length) = open_input(path)?;
    hdl_files::read_all(file, length, most).with_context(|| cannot_read(path))
}

/// The same of a text, as UTF-8.
pub fn read_text(path: &Path, most: u64) -> Result<Vec<u8>> {
    let (file, length) = open_input(path)?;
    hdl_files::read_all(hdl_files::decode(file), length, most).with_context(|| cannot_read(path))
}

pub fn cannot_read(name: &Path) -> String {
    format!("cannot read {}", name.display())
}

pub fn cannot_write(name: &Path) -> String {
    format!("cannot write {}", name.display())
}

fn duplicate(descriptor: BorrowedFd) -> io::Result<File> {
    descriptor.try_clone_to_owned().map(File::from)
}

pub fn is_stdin(name: &Path) -> bool {
    name == Path::new(STANDARD_STREAM)
}
