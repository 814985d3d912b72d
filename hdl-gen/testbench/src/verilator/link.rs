//! Joins a design's compiled modules, Verilator's runtime and the shim in a shared library.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use super::cache::{Key, Kind};
use super::compile::{Compiled, Module, SHIM, Tools, in_parallel, write};
use super::parts::{Instance, Split};
use super::{BuildOptions, Error, Port, Result, Sources, WaveFormat};

/// Everything that decides one shared library.
pub struct Recipe<'a> {
    tools: Tools,
    outer_ports: &'a [Port],
    split: Split<'a>,
}

impl<'a> Recipe<'a> {
    pub fn new(sources: &'a Sources, options: &'a BuildOptions) -> Result<Self> {
        let split = Split::new(sources, &options.parts)?;
        Ok(Self { tools: Tools::find(options)?, outer_ports: &sources.ports, split })
    }

    pub fn is_cached(&self) -> bool {
        self.tools.cache.get(&self.key(&self.layout(&self.modules()))).is_some()
    }

    /// Whether at most the design's parts are left to compile.
    pub fn has_main(&self) -> bool {
        self.modules()[0].is_cached()
    }

    /// The path of the shared library, which is built unless it is cached.
    pub fn library(&self) -> Result<PathBuf> {
        let modules = self.modules();
        let layout = self.layout(&modules);
        let build = |folder: &Path| self.build(folder, &modules, &layout);
        self.tools.cache.get_or_build(&self.key(&layout), build)
    }

    /// The main module, and then that of each instance.
    fn modules(&self) -> Vec<Module<'_>> {
        let inner = self.split.instances.iter();
        let inner = inner.map(|it| Module::new(&self.tools, &it.part.sources, true));
        [Module::new(&self.tools, &self.split.main, false)].into_iter().chain(inner).collect()
    }

    /// The definitions that `part.h` asks for. They name each module by its key.
    fn layout(&self, modules: &[Module<'_>]) -> String {
        let mut text = "#include \"part.h\"\n".to_owned();
        for module in modules {
            let _ = writeln!(text, "HdlMakePart {};", module.factory());
        }
        text += "const hdl_port hdl_outer_ports[] = {\n";
        for Port { name, width, is_input } in self.outer_ports {
            let _ = writeln!(text, "{{{name:?}, {width}, {is_input}}},");
        }
        text += "{}};\nconst HdlInstance hdl_inner_instances[] = {\n";
        for (Instance { name, first_end, .. }, it) in self.split.instances.iter().zip(&modules[1..])
        {
            let _ = writeln!(text, "{{{}, {name:?}, {first_end}}},", it.factory());
        }
        let (main, ports) = (modules[0].factory(), self.split.main.ports.len());
        let _ =
            writeln!(text, "{{}}}};\nconst HdlInstance hdl_main_instance = {{{main}, \"\", 0}};");
        text + &format!("const uint32_t hdl_main_ports = {ports};\n")
    }

    fn key(&self, layout: &str) -> Key {
        Key::new(Kind::Model, self.flags().into_iter().chain([layout]))
    }

    fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec!["-shared", "-pthread"];
        if cfg!(target_os = "linux") {
            flags.push("-Wl,--gc-sections,--no-undefined");
        }
        if self.tools.trace == Some(WaveFormat::Fst) {
            flags.push("-lz");
            // The older FST writer brings its own LZ4.
            flags.extend(self.tools.verilator.include.join("fstcpp").exists().then_some("-llz4"));
        }
        flags
    }

    fn build(&self, folder: &Path, modules: &[Module<'_>], layout: &str) -> Result<PathBuf> {
        let (mut objects, mut runtime_files) = (Vec::new(), BTreeSet::new());
        let mut seen = BTreeSet::new();
        for module in modules.iter().filter(|it| seen.insert(it.factory())) {
            let own = folder.join(module.factory());
            fs::create_dir(&own).map_err(Error::file(&own))?;
            // No other library has a use for the objects of a design that is all of a piece.
            let compiled =
                if modules.len() == 1 { module.compile(&own) } else { module.cached(&own) };
            let Compiled { objects: own_objects, runtime_files: needed } = compiled?;
            objects.extend(own_objects);
            runtime_files.extend(needed);
        }
        SHIM.into_iter().try_for_each(|(name, text)| write(&folder.join(name), text))?;
        let files = Vec::from_iter(runtime_files.into_iter().map(Some).chain([None]));
        let runtime = in_parallel(&files, |name| match name {
            Some(name) => self.tools.runtime_object(folder, name),
            None => self.tools.shim_object(folder),
        })?;

        let (source, library) = (folder.join("layout.cpp"), folder.join("model.so"));
        write(&source, layout)?;
        self.tools.compiler.run(|cxx| {
            cxx.args(runtime).args(objects).arg(source).args(self.flags()).arg("-o").arg(&library)
        })?;
        Ok(library)
    }
}
