//! What an outside module is made of.

use std::path::{Path, PathBuf};

use hdl_sources::Description;

use super::{Error, Module, Value};

/// Where an outside module is to be found, and how it is configured.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Verilog {
    description: Description,
    /// The first source that could not be added.
    fault: Option<Error>,
}

impl Verilog {
    /// The module or the entity called `top`.
    pub fn new(top: &str) -> Self {
        Self::default().top(top)
    }

    /// Chooses another top.
    pub fn top(mut self, top: &str) -> Self {
        top.clone_into(&mut self.description.top);
        self
    }

    /// Adds a file in Verilog, SystemVerilog or VHDL, as its extension says; a `.f` list; or a
    /// folder or a pattern, of whose files only those count that the top needs.
    pub fn source(self, path: impl Into<PathBuf>) -> Self {
        self.add(&path.into(), false)
    }

    /// The same, for what only a simulation reads, such as the model of a vendor's primitive.
    pub fn model(self, path: impl Into<PathBuf>) -> Self {
        self.add(&path.into(), true)
    }

    fn add(mut self, path: &Path, is_model: bool) -> Self {
        let outcome = self.add_from(Path::new(""), path, is_model);
        Self { fault: self.fault.or(outcome.err()), ..self }
    }

    /// Adds a source or a model whose path counts from `folder`, and fails at once if it cannot.
    #[doc(hidden)]
    pub fn add_from(&mut self, folder: &Path, path: &Path, is_model: bool) -> Result<(), Error> {
        self.description.add(folder, path, is_model)
    }

    /// Adds a folder to search for includes and memory files, after that of the file that names them.
    pub fn include_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.description.include_dirs.push(path.into());
        self
    }

    /// Adds a file that `$readmemh` or `$readmemb` knows by its last component. One that the search
    /// finds need not be added.
    pub fn memory_file(mut self, path: impl Into<PathBuf>) -> Self {
        let outcome = self.memory_files_from(Path::new(""), &path.into());
        Self { fault: self.fault.or(outcome.err()), ..self }
    }

    /// The same for a path or a pattern that counts from `folder`. It fails at once if it cannot.
    #[doc(hidden)]
    pub fn memory_files_from(&mut self, folder: &Path, path: &Path) -> Result<(), Error> {
        self.description.add_memory_files(folder, path)
    }

    /// Defines a macro, for these sources alone. Its text is an expression on one line, or empty.
    pub fn define(mut self, name: &str, text: &str) -> Self {
        self.description.defines.push((name.to_owned(), text.to_owned()));
        self
    }

    /// Overrides a parameter of the module, or as `PORT.NAME` one of the interface at a port. A
    /// number must fit its width, as signed or as unsigned.
    pub fn parameter(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.description.parameters.push((name.to_owned(), value.into()));
        self
    }

    /// Adds an argument for every run of Verilator that reads these sources.
    pub fn verilator_flag(mut self, flag: &str) -> Self {
        self.description.verilator_flags.push(flag.to_owned());
        self
    }

    /// Names the library of the VHDL sources, if that is not `work`.
    pub fn vhdl_library(mut self, name: &str) -> Self {
        self.description.vhdl_library = Some(name.to_owned());
        self
    }

    /// The modules and entities that could be the top: they have ports, and no other uses them.
    pub fn tops(&self) -> Result<Vec<String>, Error> {
        self.fault.clone().map_or_else(|| self.description.tops(), Err)
    }

    /// Reads the files, and has Verilator elaborate the module. VHDL needs GHDL too.
    pub fn read(self) -> Result<Module, Error> {
        self.read_with(&hdl_sources::verilator::default_program())
    }

    /// Like [`read`](Self::read), with the given Verilator program.
    pub fn read_with(self, program: &Path) -> Result<Module, Error> {
        let core = self.fault.map_or_else(|| self.description.read_with(program), Err)?;
        Ok(Module(core.into()))
    }
}
