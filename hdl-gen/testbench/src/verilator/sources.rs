//! The design that Verilator is given.

use std::{collections::HashSet, fs, path::Path};

use sha2::{Digest, Sha256};

use super::{Error, Result};

/// A design as SystemVerilog text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sources {
    /// The top module's name.
    pub top: String,
    /// Each file's name, without a folder, and its text.
    pub files: Vec<(String, String)>,
    /// Every port of the top module, clock and reset included.
    pub ports: Vec<Port>,
}

/// A flat vector port of the top module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// The name in the SystemVerilog.
    pub name: String,
    /// The width in bits.
    pub width: usize,
    /// Whether the testbench drives it.
    pub is_input: bool,
}

impl From<&hdl_gen::Design> for Sources {
    fn from(design: &hdl_gen::Design) -> Self {
        let files = design.files().iter().map(|file| (file.name.clone(), file.text.clone()));
        let ports = design.ports().iter().map(|port| Port {
            name: port.name.clone(),
            width: port.width,
            is_input: port.is_input,
        });
        Self { top: design.top().to_owned(), files: files.collect(), ports: ports.collect() }
    }
}

impl Sources {
    /// A hash of all the SystemVerilog, in hexadecimal, which tells whether two designs are the same.
    pub fn fingerprint(&self) -> String {
        let mut hasher = Sha256::new();
        for part in self.files.iter().flat_map(|(name, text)| [name, text]) {
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        hex::encode(hasher.finalize())
    }

    /// Writes the files under `folder`, and returns the arguments with which Verilator, run
    /// there, reads them. No name can pass for an option, and `folder` may hold spaces.
    pub(super) fn write(&self, folder: &Path) -> Result<Vec<String>> {
        let rtl = folder.join("rtl");
        fs::create_dir(&rtl).map_err(Error::file(&rtl))?;
        let mut arguments = vec!["--top-module".to_owned(), self.top.clone(), "-Irtl".to_owned()];
        let mut seen = HashSet::new();
        for (name, text) in &self.files {
            if Path::new(name).file_name() != Some(name.as_ref()) {
                return Err(Error::Sources(format!("`{name}` is not a plain file name")));
            }
            if !seen.insert(name) {
                return Err(Error::Sources(format!("two source files are called `{name}`")));
            }
            let path = rtl.join(name);
            fs::write(&path, hdl_files::to_utf8(text.as_bytes())).map_err(Error::file(path))?;
            if !name.ends_with(".svh") && !name.ends_with(".vh") {
                arguments.push(format!("rtl/{name}"));
            }
        }
        Ok(arguments)
    }
}
