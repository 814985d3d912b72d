//! Where a core is to be found, and how it is configured.

use std::path::{Path, PathBuf};

use crate::error::require_identifier;
use crate::{Error, Result, Value};

/// What a user says of a core.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub top: String,
    pub(crate) entries: Vec<Entry>,
    pub include_dirs: Vec<PathBuf>,
    pub memory_files: Vec<PathBuf>,
    pub defines: Vec<(String, String)>,
    pub parameters: Vec<(String, Value)>,
    pub verilator_flags: Vec<String>,
    /// The library that VHDL files are in, if not `work`.
    pub vhdl_library: Option<String>,
}

/// One file of a core.
#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    /// Whether it is left out unless the top needs it, as a file that a pattern matched is.
    pub is_optional: bool,
    pub is_model: bool,
}

impl Entry {
    pub fn is_vhdl(&self) -> bool {
        has_extension(&self.path, &["vhd", "vhdl"])
    }
}

pub fn has_extension(path: &Path, any_of: &[&str]) -> bool {
    path.extension().is_some_and(|it| any_of.iter().any(|other| it.eq_ignore_ascii_case(other)))
}

impl Description {
    pub(crate) fn check_names(&self) -> Result<()> {
        require_identifier("module", &self.top)?;
        for (name, _) in &self.parameters {
            name.splitn(2, '.').try_for_each(|part| require_identifier("parameter", part))?;
        }
        for (name, text) in &self.defines {
            require_identifier("macro", name)?;
            let is_plain = text.chars().all(|it| matches!(it, ' '..='~') && !";\\`".contains(it))
                && !["//", "/*", "(*"].iter().any(|opener| text.contains(opener))
                && text.matches('"').count().is_multiple_of(2);
            if !is_plain {
                let rule = "one line of ASCII without `;`, comments, backslashes or backticks";
                return Err(Error::new(format!("the text of the macro `{name}` must be {rule}")));
            }
        }
        if self.entries.iter().all(|entry| entry.is_model) {
            return Err(Error::new(format!("`{}` needs a source", self.top)));
        }
        Ok(())
    }

    /// The file `name`: beside the file `named_in`, or in one of the include folders.
    pub(crate) fn find(&self, name: &str, named_in: Option<&Path>) -> Option<PathBuf> {
        let folders = self.include_dirs.iter().map(PathBuf::as_path);
        let folders = named_in.and_then(Path::parent).into_iter().chain(folders);
        folders.map(|folder| folder.join(name)).find(|path| path.is_file())
    }
}
