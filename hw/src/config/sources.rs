//! The keys of an `[[accelerator]]` table that say what its core is made of.

use std::path::Path;

use dpu_toml::values::{Dotted, Named, OneOrMany};
use dpu_toml::{Fault, Place, Spanned};
use hdl_gen::black_box::{Module, Value, Verilog};
use serde::Deserialize;

/// The keys that only [`Sources`] reads.
pub const KEYS: &[&str] = &[
    "sources",
    "models",
    "parameters",
    "defines",
    "include_dirs",
    "memory_files",
    "verilator_flags",
    "vhdl_library",
];

type Paths = OneOrMany<Spanned<String>>;

#[derive(Deserialize)]
pub struct Sources {
    top: Spanned<String>,
    sources: Spanned<Paths>,
    #[serde(default)]
    models: Paths,
    parameters: Option<Dotted<Given>>,
    #[serde(default)]
    defines: Named<Given>,
    #[serde(default)]
    include_dirs: Paths,
    #[serde(default)]
    memory_files: Paths,
    #[serde(default)]
    verilator_flags: OneOrMany<String>,
    vhdl_library: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a number, true, false or a string")]
enum Given {
    Integer(i64),
    /// Too large for the other, and not to be rounded.
    Large(u64),
    Real(f64),
    Flag(bool),
    Text(String),
}

impl Place for &Sources {
    fn at(&self) -> usize {
        (&self.sources).at()
    }
}

impl Sources {
    /// Reads the sources. Paths count from `folder`.
    pub fn module(&self, folder: &Path) -> Result<Module, Fault> {
        let mut verilog = Verilog::new(self.top.get_ref());
        for name in &self.include_dirs.0 {
            let path = folder.join(name.get_ref());
            if !path.is_dir() {
                return Err(Fault::because(name, format!("there is no folder {}", path.display())));
            }
            verilog = verilog.include_dir(path);
        }
        for (paths, are_models) in [(self.sources.get_ref(), false), (&self.models, true)] {
            for name in &paths.0 {
                let added = verilog.add_from(folder, name.get_ref().as_ref(), are_models);
                added.map_err(|error| Fault::because(name, error))?;
            }
        }
        for name in &self.memory_files.0 {
            let added = verilog.memory_files_from(folder, name.get_ref().as_ref());
            added.map_err(|error| Fault::because(name, error))?;
        }
        verilog = verilog.include_dir(folder);
        for (name, given) in self.parameters.iter().flat_map(|it| it.0.iter()) {
            verilog = verilog.parameter(name, given.get_ref().value());
        }
        for (name, given) in self.defines.iter() {
            verilog = match given.get_ref() {
                Given::Flag(false) => verilog,
                Given::Text(text) => verilog.define(name, text),
                number => verilog.define(name, &number.value().to_string()),
            };
        }
        let flags = self.verilator_flags.0.iter().flat_map(|flags| flags.split_whitespace());
        verilog = flags.fold(verilog, Verilog::verilator_flag);
        verilog = self.vhdl_library.as_deref().into_iter().fold(verilog, Verilog::vhdl_library);
        verilog.read().map_err(|error| Fault::new(&self.top, error))
    }
}

impl Given {
    fn value(&self) -> Value {
        match *self {
            Self::Integer(number) => number.into(),
            Self::Large(number) => Value::Literal(format!("64'd{number}")),
            Self::Real(number) => Value::real(number),
            Self::Flag(flag) => i64::from(flag).into(),
            Self::Text(ref text) => text.as_str().into(),
        }
    }
}
