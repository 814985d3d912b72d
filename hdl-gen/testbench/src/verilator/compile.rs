//! Takes a module through Verilator and the C++ compiler to objects.

use std::{
    borrow::Cow,
    cmp::Reverse,
    fs,
    num::NonZero,
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use super::{
    Error, Part, Result, Sources, WaveFormat, branches,
    cache::{Cache, Key, Kind},
    generated::Generated,
    memories, skipping,
    sources::without_comments,
    tools::{Compiler, Verilator},
};

pub const SHIM: [(&str, &str); 7] = [
    ("hooks.h", include_str!("../../shim/hooks.h")),
    ("prelude.h", include_str!("../../shim/prelude.h")),
    ("part.h", include_str!("../../shim/part.h")),
    ("part.cpp", include_str!("../../shim/part.cpp")),
    ("shim.h", include_str!("../../shim/shim.h")),
    ("shim.cpp", include_str!("../../shim/shim.cpp")),
    ("wave.h", include_str!("../../shim/wave.h")),
];

/// Each translation unit spends up to a second on headers, so a smaller one is not worth having.
const MIN_UNIT_BYTES: u64 = 256 << 10;

/// How a model is built.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BuildOptions {
    /// The waveform format that the model can write. Such a model is larger and slower.
    pub trace: Option<WaveFormat>,
    /// Leaves Verilator's C++ as it is, so that the model cannot skip logic at rest. A model that
    /// can write waveforms is always plain.
    pub is_plain: bool,
    /// The Verilator program, in place of `$VERILATOR` or `verilator`.
    pub verilator: Option<PathBuf>,
    /// The cache folder, in place of `$HDL_CACHE_DIR` or the user's.
    pub cache_dir: Option<PathBuf>,
    /// The modules that are compiled and cached by themselves.
    pub parts: Vec<Part>,
}

/// What all modules of one library are built with.
pub struct Tools {
    pub trace: Option<WaveFormat>,
    skips: bool,
    pub verilator: Verilator,
    pub compiler: &'static Compiler,
    pub cache: Cache,
}

/// What becomes one Verilated model.
pub struct Module<'a> {
    tools: &'a Tools,
    sources: &'a Sources,
    /// Whether it is a [`Part`].
    is_inner: bool,
    key: Key,
}

pub struct Compiled {
    pub objects: Vec<PathBuf>,
    /// The files of Verilator's runtime that they need.
    pub runtime_files: Vec<String>,
}

/// Files that are compiled together.
struct Unit<'a> {
    files: Vec<&'a str>,
    is_optimized: bool,
}

/// All of `sources` that decides their model.
fn identity(sources: &Sources) -> Vec<Cow<'_, str>> {
    let Sources { top, files, ports } = sources;
    let files = files.iter().flat_map(|(name, text)| [name.into(), without_comments(text)]);
    [format!("{top} {ports:?}").into()].into_iter().chain(files).collect()
}

impl<'a> Module<'a> {
    pub fn new(tools: &'a Tools, sources: &'a Sources, is_inner: bool) -> Self {
        let identity = identity(sources);
        let parts = (tools.toolchain().into_iter())
            .chain(tools.verilator_flags())
            .chain(SHIM.map(|(_, text)| text))
            .chain([memories::LOADER])
            .chain(skipping::SOURCES.into_iter().filter(|_| tools.skips))
            .chain(is_inner.then_some("inner"))
            .chain(identity.iter().map(AsRef::as_ref));
        let key = Key::new(Kind::Module, parts);
        Self { tools, sources, is_inner, key }
    }

    /// The function in its objects that makes an instance.
    pub fn factory(&self) -> String {
        format!("hdl_make_{}", self.key.hash)
    }

    pub fn is_cached(&self) -> bool {
        self.tools.cache.get(&self.key).is_some()
    }

    /// As [`compile`](Self::compile), through the cache. An entry is a line that names the files of
    /// the runtime, and then one object.
    pub fn cached(&self, folder: &Path) -> Result<Compiled> {
        let entry = self.tools.cache.get_or_build(&self.key, |scratch| {
            let Compiled { objects, runtime_files } = self.compile(scratch)?;
            let path = scratch.join("all.o");
            (self.tools.compiler)
                .run(|cxx| cxx.args(["-r", "-nostdlib"]).args(objects).arg("-o").arg(&path))?;
            let object = fs::read(&path).map_err(Error::file(&path))?;
            let entry = [runtime_files.join(" ").as_bytes(), b"\n", &object].concat();
            fs::write(&path, entry).map_err(Error::file(&path))?;
            Ok(path)
        })?;
        let entry = fs::read(&entry).map_err(Error::file(&entry))?;
        let mut halves = entry.splitn(2, |&byte| byte == b'\n');
        let names = String::from_utf8_lossy(halves.next().unwrap_or_default());
        let object = folder.join("all.o");
        fs::write(&object, halves.next().unwrap_or_default()).map_err(Error::file(&object))?;
        let runtime_files = names.split_whitespace().map(str::to_owned).collect();
        Ok(Compiled { objects: vec![object], runtime_files })
    }

    /// Leaves its objects in `folder`.
    pub fn compile(&self, folder: &Path) -> Result<Compiled> {
        let (tools, prefix) = (self.tools, &format!("V{}", &self.key.hash[..8]));
        let mut flags = tools.verilator_flags();
        flags.extend(["--prefix", prefix, "--Mdir", "."]);
        SHIM.into_iter().try_for_each(|(name, text)| write(&folder.join(name), text))?;
        thread::scope(|scope| {
            scope.spawn(|| tools.precompile_prelude(folder));
            tools.verilator.run(folder, &flags, self.sources)
        })?;
        let mut generated = Generated::read(folder, prefix, self.sources)?;
        let skips = tools.skips && generated.skip_idle_logic(folder, prefix)?;
        let role = if self.is_inner { "#define HDL_IS_INNER\n" } else { "" };
        let header =
            format!("{}{role}#define HDL_MAKE {}\n", generated.shim_header, self.factory());
        write(&folder.join("model.h"), &header)?;
        for path in generated.hot_files.iter().filter(|_| !skips).map(|(name, _)| folder.join(name))
        {
            let code = fs::read_to_string(&path).map_err(Error::file(&path))?;
            write(&path, &branches::with_hints(&code))?;
        }
        let mut units = units(&generated, workers());
        units.iter_mut().for_each(|unit| unit.files.insert(0, "memories.h"));
        let units = Vec::from_iter(units.into_iter().enumerate());
        let objects = in_parallel(&units, |(index, unit)| tools.unit_object(folder, *index, unit))?;
        Ok(Compiled { objects, runtime_files: generated.runtime_files })
    }
}

impl Tools {
    pub fn find(options: &BuildOptions) -> Result<Self> {
        let program = options.verilator.clone().unwrap_or_else(Verilator::default_program);
        Ok(Self {
            trace: options.trace,
            skips: !options.is_plain && options.trace.is_none(),
            verilator: Verilator::find(&program)?,
            compiler: Compiler::find()?,
            cache: Cache::new(options.cache_dir.as_deref())?,
        })
    }

    fn verilator_flags(&self) -> Vec<&'static str> {
        let mut flags = vec!["--cc", "--assert", "--x-initial", "unique", "--no-timing"];
        // The shim counts time in picoseconds, whatever a file's `timescale` says.
        flags.extend(["--timescale-override", "/1ps"]);
        // Warnings are the linter's business: they must not keep an outside core from running.
        flags.extend(["-Wno-fatal", hdl_gen::black_box::front_end::MIXED_ASSIGNMENTS]);
        // The compiler's time grows faster than a function's length.
        flags.extend(["--output-split", "20000", "--output-split-cfuncs", "2000"]);
        // The emitter has grouped registers by enable. Split again, each would test it anew.
        flags.extend(["-O3", "-fno-split"]);
        flags.extend(self.trace.map(|format| match format {
            WaveFormat::Vcd => "--trace",
            WaveFormat::Fst => "--trace-fst",
        }));
        flags
    }

    fn toolchain(&self) -> [&str; 2] {
        [&self.verilator.version, &self.compiler.identity]
    }

    /// Compiles a file of Verilator's runtime, once for all models.
    pub fn runtime_object(&self, folder: &Path, name: &str) -> Result<PathBuf> {
        let (_, hooks) = SHIM[0];
        let key = Key::new(Kind::RuntimeObject, self.toolchain().into_iter().chain([hooks, name]));
        self.cache.get_or_build(&key, |scratch| {
            let (source, object) = (self.verilator.include.join(name), scratch.join("runtime.o"));
            self.compile(Some(&folder.join("hooks.h")), &[], &source, object)
        })
    }

    /// The same of the shim, whose files are in `folder`.
    pub fn shim_object(&self, folder: &Path) -> Result<PathBuf> {
        let switches = self.switches();
        let parts = self.toolchain().into_iter().chain(SHIM.map(|(_, text)| text));
        let key = Key::new(Kind::RuntimeObject, parts.chain([switches.as_str()]));
        self.cache.get_or_build(&key, |_| {
            self.unit_object(folder, 0, &Unit { files: vec!["shim.cpp"], is_optimized: true })
        })
    }

    /// Puts the precompiled prelude where GCC looks for it. Without it a build is only slower.
    fn precompile_prelude(&self, folder: &Path) {
        if !self.compiler.is_gcc() {
            return;
        }
        let [(_, hooks), (name, prelude), ..] = SHIM;
        let parts = self.toolchain().into_iter().chain([hooks, prelude]);
        let built = self.cache.get_or_build(&Key::new(Kind::PrecompiledHeader, parts), |scratch| {
            self.compile(None, &["-x", "c++-header"], &folder.join(name), scratch.join("prelude"))
        });
        if let Ok(built) = built {
            let _ = fs::hard_link(built, folder.join("prelude.h.gch"));
        }
    }

    /// The macros that tell which waveforms are written.
    fn switches(&self) -> String {
        let switches = [
            ("VM_TRACE", self.trace.is_some()),
            ("VM_TRACE_VCD", self.trace == Some(WaveFormat::Vcd)),
            ("VM_TRACE_FST", self.trace == Some(WaveFormat::Fst)),
        ];
        switches.map(|(name, on)| format!("#define {name} {}\n", u8::from(on))).concat()
    }

    fn unit_object(&self, folder: &Path, index: usize, unit: &Unit<'_>) -> Result<PathBuf> {
        let includes = unit.files.iter().map(|name| format!("#include \"{name}\"\n"));
        let source = folder.join(format!("unit{index}.cpp"));
        write(&source, &[self.switches()].into_iter().chain(includes).collect::<String>())?;
        let flags: &[&str] = if unit.is_optimized { &[] } else { &["-O0"] };
        self.compile(Some(&folder.join("prelude.h")), flags, &source, source.with_extension("o"))
    }

    /// Compiles `source` after `header`.
    fn compile(
        &self,
        header: Option<&Path>,
        flags: &[&str],
        source: &Path,
        object: PathBuf,
    ) -> Result<PathBuf> {
        let include = &self.verilator.include;
        self.compiler.run(|cxx| {
            cxx.arg("-I").arg(include).arg("-I").arg(include.join("vltstd"));
            if let Some(header) = header {
                cxx.arg("-include").arg(header);
            }
            cxx.args(flags).arg("-c").arg(source).arg("-o").arg(&object)
        })?;
        Ok(object)
    }
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).map_err(Error::file(path))
}

/// Code that runs once is not optimised, if there is enough of it to pay for a unit. Such units come
/// last, so that the linker keeps the optimised copy of each inline function.
fn units(generated: &Generated, workers: usize) -> Vec<Unit<'_>> {
    let (mut hot, mut cold): (Vec<_>, Vec<_>) =
        (generated.hot_files.iter().collect(), generated.cold_files.iter().collect());
    if total_bytes(&cold) < 2 * MIN_UNIT_BYTES {
        hot.append(&mut cold);
    }
    // Twice as many units as workers, as size predicts a unit's time only roughly.
    let mut optimized = pack(hot, 2 * workers);
    optimized.last_mut().expect("there is always a unit").push("part.cpp");
    let plain = pack(cold, workers.div_ceil(2)).into_iter().filter(|files| !files.is_empty());
    let optimized = optimized.into_iter().map(|files| Unit { files, is_optimized: true });
    optimized.chain(plain.map(|files| Unit { files, is_optimized: false })).collect()
}

fn total_bytes(files: &[&(String, u64)]) -> u64 {
    files.iter().map(|(_, bytes)| bytes).sum()
}

/// Shares files among at most `limit` translation units of about equal size.
fn pack(mut files: Vec<&(String, u64)>, limit: usize) -> Vec<Vec<&str>> {
    let worthwhile = (total_bytes(&files) / MIN_UNIT_BYTES) as usize;
    let count = worthwhile.min(files.len()).clamp(1, limit);
    files.sort_by_key(|(_, bytes)| Reverse(bytes));
    let mut units = vec![(0, Vec::new()); count];
    for (name, bytes) in files {
        let emptiest = units.iter_mut().min_by_key(|unit| unit.0).expect("there is always a unit");
        emptiest.0 += bytes;
        emptiest.1.push(name.as_str());
    }
    units.into_iter().map(|(_, names)| names).collect()
}

fn workers() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// Maps `jobs` on several threads, and starts none after one has failed.
pub fn in_parallel<J: Sync, T: Send + Sync>(
    jobs: &[J],
    run: impl Fn(&J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results: Vec<_> = jobs.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(job) = jobs.get(index) else { break };
            if results[index].get_or_init(|| run(job)).is_err() {
                next.store(jobs.len(), Ordering::Relaxed);
            }
        }
    };
    thread::scope(|scope| (0..workers().min(jobs.len())).for_each(|_| drop(scope.spawn(work))));
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
