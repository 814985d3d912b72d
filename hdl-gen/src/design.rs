//! A finished design: elaborated, checked and written as SystemVerilog.

use std::panic::{self, AssertUnwindSafe, Location};

use crate::error::{Error, ErrorKind};
use crate::ir::{check, context, graph::Graph};

/// One SystemVerilog file, which holds one module, or is the copy of a black box's source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceFile {
    /// The module's name, followed by `.sv`; or a plain form of the source's own name, which
    /// has a folder if it would clash without.
    pub name: String,
    /// The file's contents.
    pub text: String,
    pub(crate) modules: Vec<String>,
    #[cfg(feature = "emit")]
    pub(crate) outside: Option<hdl_sources::Source>,
}

/// A port of the top module.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its name in SystemVerilog.
    pub name: String,
    /// Its width in bits.
    pub width: usize,
    /// Whether the outside drives it.
    pub is_input: bool,
}

/// An instance that lies wholly in one [`Region`](crate::Region).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The names of the instances from the top down, with slashes between. The top's own is empty.
    pub path: String,
    /// The region's name. If an embedded design lies outside the main region, the names of its own
    /// regions begin with that place, as in `second_accelerators`.
    pub region: String,
}

/// UltraRAM of several rows that is [read](crate::Ram::read) in one cycle, through a multiplexer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BankedMemory {
    /// Its name and its module's, as an error would give them.
    pub name: String,
    /// Its rows of 4,096 words.
    pub rows: usize,
}

/// A checked design as SystemVerilog. The same description always gives the same bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Design {
    pub(crate) top: String,
    pub(crate) files: Vec<SourceFile>,
    pub(crate) models: Vec<SourceFile>,
    pub(crate) ports: Vec<Port>,
    pub(crate) domains: Vec<String>,
    pub(crate) placements: Vec<Placement>,
    pub(crate) banked_memories: Vec<BankedMemory>,
}

impl Design {
    /// Elaborates `describe` as the body of the module `top`.
    ///
    /// It declares ports with [`input`](crate::input), [`input_stream`](crate::input_stream) and
    /// [`output`](crate::output). The ports `clk` and `rst` (synchronous, active high) are added.
    #[cfg(feature = "emit")]
    #[track_caller]
    pub fn new(top: &str, describe: impl FnOnce()) -> Result<Self, Error> {
        Self::with_prefix("", top, describe)
    }

    /// As [`Design::new`], with `prefix` before the name of every module, `top` included.
    #[cfg(feature = "emit")]
    #[track_caller]
    pub fn with_prefix(prefix: &str, top: &str, describe: impl FnOnce()) -> Result<Self, Error> {
        let mut graph = elaborate(top, describe)?;
        let mut errors = std::mem::take(&mut graph.errors);
        check::check(&graph, &mut errors);
        errors.take()?;
        crate::emit::design(&graph, prefix)
    }

    /// The module `top`, as `text` has it, to be [`Embedded`](crate::Embedded). Its ports are `clk`,
    /// `rst` and the one-bit `outputs`. Nothing of it is checked.
    #[cfg(feature = "emit")]
    #[doc(hidden)]
    pub fn handwritten(top: &str, text: String, outputs: &[&str]) -> Self {
        let port = |name: &str, is_input| Port { name: name.to_owned(), width: 1, is_input };
        let inputs = ["clk", "rst"].map(|name| port(name, true));
        Self {
            top: top.to_owned(),
            files: vec![SourceFile::generated(top, text)],
            models: Vec::new(),
            ports: inputs.into_iter().chain(outputs.iter().map(|name| port(name, false))).collect(),
            domains: vec!["main".to_owned()],
            placements: Vec::new(),
            banked_memories: Vec::new(),
        }
    }

    /// The name of the top module.
    pub fn top(&self) -> &str {
        &self.top
    }

    /// One file for each module, every module before those that use it.
    pub fn files(&self) -> &[SourceFile] {
        &self.files
    }

    /// The ports of the top module, clocks and resets included.
    pub fn ports(&self) -> &[Port] {
        &self.ports
    }

    /// The names of the clock domains. The first, `main`, is that of `clk` and `rst`.
    pub fn clock_domains(&self) -> &[String] {
        &self.domains
    }

    /// The largest instances that lie in one region each. What is left is the logic of the modules
    /// around them.
    pub fn placements(&self) -> &[Placement] {
        &self.placements
    }

    /// The deep memories that have no pipeline. Those of black boxes are not known.
    pub fn banked_memories(&self) -> &[BankedMemory] {
        &self.banked_memories
    }
}

impl SourceFile {
    #[cfg(feature = "emit")]
    pub(crate) fn generated(module: &str, text: String) -> Self {
        Self { name: format!("{module}.sv"), text, modules: vec![module.to_owned()], outside: None }
    }

    /// The modules that it defines.
    pub fn modules(&self) -> &[String] {
        &self.modules
    }
}

/// The graph that `describe` builds, which holds the mistakes that did not stop it.
#[track_caller]
pub(crate) fn elaborate(top: &str, describe: impl FnOnce()) -> Result<Graph, Error> {
    let outer = context::replace(Some(Graph::new(top, Location::caller())));
    let outcome = panic::catch_unwind(AssertUnwindSafe(describe));
    let mut graph = context::replace(outer).expect("elaboration leaves its graph in place");
    let Err(payload) = outcome else { return Ok(graph) };
    match payload.downcast::<Error>() {
        // It may follow from the guessed width of a stand-in.
        Ok(error) if error.kind == ErrorKind::Width && !graph.stand_ins.is_empty() => {}
        Ok(error) => graph.errors.add(*error),
        Err(payload) if graph.errors.is_empty() => panic::resume_unwind(payload),
        Err(_) => {}
    }
    graph.errors.take().map(|()| graph)
}
