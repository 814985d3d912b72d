//! The keys of an `[[accelerator]]` table that say what its core is made of.

use std::path::{Path, PathBuf};

use dpu_toml::values::{Named, OneOrMany, Scalar};
use dpu_toml::{Fault, Place, Spanned};
use hdl_gen::black_box::{Module, Value as Parameter, Verilog};
use serde::Deserialize;

/// The keys that only [`Sources`] reads.
pub const KEYS: &[&str] = &["sources", "parameters", "defines", "include_dirs", "memory_files"];

type Paths = OneOrMany<Spanned<String>>;

#[derive(Deserialize)]
pub struct Sources {
    top: Spanned<String>,
    sources: Spanned<Paths>,
    #[serde(default)]
    parameters: Named<Scalar>,
    #[serde(default)]
    defines: Named<Scalar>,
    #[serde(default)]
    include_dirs: Paths,
    #[serde(default)]
    memory_files: Paths,
}

impl Place for &Sources {
    fn at(&self) -> usize {
        (&self.sources).at()
    }
}

impl Sources {
    /// Reads the sources. Paths count from `folder`.
    pub fn module(&self, folder: &Path) -> Result<Module, Fault> {
        let find = |paths: &Paths, kind: &str, exists: fn(&Path) -> bool| {
            let path = |name: &Spanned<String>| match folder.join(name.get_ref()) {
                path if exists(&path) => Ok(path),
                path => Err(Fault::because(name, format!("there is no {kind} {}", path.display()))),
            };
            paths.0.iter().map(path).collect::<Result<Vec<PathBuf>, _>>()
        };
        let sources = find(self.sources.get_ref(), "file", Path::is_file)?;
        let mut verilog =
            sources.into_iter().fold(Verilog::new(self.top.get_ref()), Verilog::source);
        let folders = find(&self.include_dirs, "folder", Path::is_dir)?;
        verilog = folders.into_iter().chain([folder.into()]).fold(verilog, Verilog::include_dir);
        let memories = find(&self.memory_files, "file", Path::is_file)?;
        verilog = memories.into_iter().fold(verilog, Verilog::memory_file);
        for (name, value) in self.parameters.iter() {
            verilog = verilog.parameter(name, parameter(value.get_ref()));
        }
        for (name, value) in self.defines.iter() {
            verilog = match value.get_ref() {
                Scalar::Flag(false) => verilog,
                Scalar::Text(text) => verilog.define(name, text),
                number => verilog.define(name, &parameter(number).to_string()),
            };
        }
        verilog.read().map_err(|error| Fault::new(&self.top, error))
    }
}

fn parameter(value: &Scalar) -> Parameter {
    match *value {
        Scalar::Integer(number) => number.into(),
        Scalar::Flag(flag) => i64::from(flag).into(),
        Scalar::Text(ref text) => text.as_str().into(),
    }
}
