//! One file in the folder of a design.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Error, Result};

const MAX_BYTES: u64 = 64 << 20;

/// A file of a design.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct File {
    /// Its path in the design's folder, with `/` between the parts.
    pub name: String,
    /// Its contents. Those of a user's file are as they were read.
    pub bytes: Arc<[u8]>,
    /// The user's file that it is a copy of.
    pub origin: Option<PathBuf>,
    /// What it is for.
    pub role: Role,
}

/// What a file is for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Tools compile it: as Verilog if its name ends with `.v`, and otherwise as SystemVerilog.
    Compiled,
    /// Another file includes it.
    Included {
        /// The name in the `` `include ``.
        known_as: String,
    },
    /// `$readmemh` or `$readmemb` loads it.
    Memory {
        /// The name in the call.
        known_as: String,
        /// The name of the file with the call.
        caller: String,
    },
    /// The VHDL that a compiled file was made from.
    Original,
    /// Flags that Verilator needs, one on each line.
    Flags,
}

impl File {
    /// A file that tools compile, and that no user wrote.
    pub fn generated(name: &str, text: &str) -> Self {
        Self {
            name: name.into(),
            bytes: text.as_bytes().into(),
            origin: None,
            role: Role::Compiled,
        }
    }

    pub(crate) fn read(path: &Path, name: String, role: Role) -> Result<Self> {
        let unreadable = |cause| Error::unreadable(path, cause);
        if !fs::metadata(path).map_err(unreadable)?.is_file() {
            return Err(Error::unreadable(path, "it is not a regular file"));
        }
        let bytes = hdl_files::open(path).and_then(|it| hdl_files::read_all(it, None, MAX_BYTES));
        let bytes = bytes.map_err(unreadable)?;
        if hdl_files::to_utf8(&bytes).contains(&0) {
            let cause = "it is not text in UTF-8, or in UTF-16 with a byte-order mark";
            return Err(Error::unreadable(path, cause));
        }
        Ok(Self { name, bytes: bytes.into(), origin: Some(path.into()), role })
    }

    /// Its contents as every tool can read them: UTF-8, with the same lines.
    pub fn text(&self) -> String {
        let text = String::from_utf8_lossy(&hdl_files::to_utf8(&self.bytes)).into_owned();
        if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
    }

    /// Its folder in the design's: empty, or ending with `/`.
    pub fn folder(&self) -> &str {
        &self.name[..self.name.rfind('/').map_or(0, |at| at + 1)]
    }

    /// The name by which other files know it.
    pub fn known_as(&self) -> Option<&str> {
        match &self.role {
            Role::Included { known_as } | Role::Memory { known_as, .. } => Some(known_as),
            _ => None,
        }
    }

    /// Whether a different one of `files` is known by the same name.
    pub fn is_ambiguous(&self, files: &[Self]) -> bool {
        let Some(name) = self.known_as() else { return false };
        files.iter().any(|other| other.known_as() == Some(name) && other.bytes != self.bytes)
    }

    /// Whether it is Verilog or SystemVerilog.
    pub fn is_code(&self) -> bool {
        matches!(self.role, Role::Compiled | Role::Included { .. })
    }
}

/// The lines of a `.f` list for `files`, which lie in `rtl/`.
pub fn file_list(files: &[File]) -> String {
    let included = || files.iter().filter(|it| matches!(it.role, Role::Included { .. }));
    let compiled = || files.iter().filter(|it| it.role == Role::Compiled);
    let mut lines = Vec::new();
    if included().any(|file| file.is_ambiguous(files)) {
        // A search path would give both files' users the same one.
        lines.push("--relative-includes".to_owned());
    } else if included().next().is_some() {
        let includers = files.iter().filter(|it| it.is_code() && it.text().contains("`include"));
        let folders = BTreeSet::from_iter(includers.map(|it| format!("rtl/{}", it.folder())));
        lines.extend(folders.iter().map(|it| format!("+incdir+{}", it.trim_end_matches('/'))));
    }
    if compiled().any(|it| it.name.ends_with(".v")) {
        lines.push(crate::verilator::BY_EXTENSION.to_owned());
    }
    lines.extend(compiled().map(|it| format!("rtl/{}", it.name)));
    lines.into_iter().map(|line| line + "\n").collect()
}

/// `path` without the steps that cancel. Those that lead out of its start remain.
pub fn normal(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match (part, parts.last()) {
            ("..", Some(&last)) if last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// The last component of `path`, such that it is plain text in any script.
pub fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.replace(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it), "_")
}

/// What stands between the pairs of double quotes in `line`.
pub fn quoted(line: &str) -> impl Iterator<Item = &str> {
    line.split('"').skip(1).step_by(2).take(line.matches('"').count() / 2)
}
