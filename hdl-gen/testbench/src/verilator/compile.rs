//! Takes sources through Verilator and the C++ compiler to a shared library.

use std::{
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
    Error, Result, Sources, WaveFormat, branches,
    cache::{Cache, Key, Kind},
    generated::Generated,
    skipping,
    sources::without_comments,
    tools::{Compiler, Verilator},
};

const SHIM: [(&str, &str); 4] = [
    ("hooks.h", include_str!("../../shim/hooks.h")),
    ("prelude.h", include_str!("../../shim/prelude.h")),
    ("shim.h", include_str!("../../shim/shim.h")),
    ("shim.cpp", include_str!("../../shim/shim.cpp")),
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
}

/// Everything that decides one shared library.
pub struct Recipe<'a> {
    sources: &'a Sources,
    trace: Option<WaveFormat>,
    skips: bool,
    verilator: Verilator,
    compiler: &'static Compiler,
    cache: Cache,
}

/// One run of the compiler.
enum Job<'a> {
    Runtime(&'a str),
    Unit(usize, &'a Unit<'a>),
}

/// Files that are compiled together.
struct Unit<'a> {
    files: Vec<&'a str>,
    is_optimized: bool,
}

impl<'a> Recipe<'a> {
    pub fn new(sources: &'a Sources, options: &BuildOptions) -> Result<Self> {
        let program = options.verilator.clone().unwrap_or_else(Verilator::default_program);
        Ok(Self {
            sources,
            trace: options.trace,
            skips: !options.is_plain && options.trace.is_none(),
            verilator: Verilator::find(&program)?,
            compiler: Compiler::find()?,
            cache: Cache::new(options.cache_dir.as_deref())?,
        })
    }

    pub fn is_cached(&self) -> bool {
        self.cache.get(&self.model_key()).is_some()
    }

    /// The path of the shared library, which is built unless it is cached.
    pub fn library(&self) -> Result<PathBuf> {
        let key = self.model_key();
        self.cache.get_or_build(&key, |folder| self.build(folder, &format!("V{}", &key.hash[..8])))
    }

    fn verilator_flags(&self) -> Vec<&'static str> {
        let mut flags = vec!["--cc", "--assert", "--x-initial", "unique", "--no-timing"];
        // Warnings are the linter's business: they must not keep an outside core from running.
        flags.push("-Wno-fatal");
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

    fn link_flags(&self) -> Vec<&'static str> {
        let mut flags = vec!["-shared", "-pthread"];
        if cfg!(target_os = "linux") {
            flags.push("-Wl,--gc-sections,--no-undefined");
        }
        if self.trace == Some(WaveFormat::Fst) {
            flags.push("-lz");
            // The older FST writer brings its own LZ4.
            flags.extend(self.verilator.include.join("fstcpp").exists().then_some("-llz4"));
        }
        flags
    }

    fn toolchain(&self) -> [&str; 2] {
        [&self.verilator.version, &self.compiler.identity]
    }

    fn model_key(&self) -> Key {
        let Sources { top, files, ports } = self.sources;
        let interface = format!("{top} {ports:?}");
        let files: Vec<_> =
            files.iter().map(|(name, text)| (name, without_comments(text))).collect();
        let parts = (self.toolchain().into_iter())
            .chain(self.verilator_flags())
            .chain(self.link_flags())
            .chain(SHIM.map(|(_, text)| text))
            .chain(skipping::SOURCES.into_iter().filter(|_| self.skips))
            .chain([interface.as_str()])
            .chain(files.iter().flat_map(|(name, text)| [name.as_str(), text]));
        Key::new(Kind::Model, parts)
    }

    fn build(&self, folder: &Path, prefix: &str) -> Result<PathBuf> {
        let mut flags = self.verilator_flags();
        flags.extend(["--prefix", prefix, "--Mdir", "."]);
        SHIM.into_iter().try_for_each(|(name, text)| write(&folder.join(name), text))?;
        thread::scope(|scope| {
            scope.spawn(|| self.precompile_prelude(folder));
            self.verilator.run(folder, &flags, self.sources)
        })?;
        let mut generated = Generated::read(folder, prefix, self.sources)?;
        let skips = self.skips && generated.skip_idle_logic(folder, prefix)?;
        write(&folder.join("model.h"), &generated.shim_header)?;
        for path in generated.hot_files.iter().filter(|_| !skips).map(|(name, _)| folder.join(name))
        {
            let code = fs::read_to_string(&path).map_err(Error::file(&path))?;
            write(&path, &branches::with_hints(&code))?;
        }

        let workers = thread::available_parallelism().map_or(1, NonZero::get);
        let units = units(&generated, workers);
        let jobs: Vec<_> = (generated.runtime_files.iter().map(|name| Job::Runtime(name)))
            .chain(units.iter().enumerate().map(|(index, unit)| Job::Unit(index, unit)))
            .collect();
        let objects = in_parallel(&jobs, workers, |job| match *job {
            Job::Runtime(name) => self.runtime_object(folder, name),
            Job::Unit(index, unit) => self.unit_object(folder, index, unit),
        })?;

        let library = folder.join("model.so");
        self.compiler
            .run(|cxx| cxx.args(objects).args(self.link_flags()).arg("-o").arg(&library))?;
        Ok(library)
    }

    /// Compiles a file of Verilator's runtime, once for all models.
    fn runtime_object(&self, folder: &Path, name: &str) -> Result<PathBuf> {
        let (_, hooks) = SHIM[0];
        let key = Key::new(Kind::RuntimeObject, self.toolchain().into_iter().chain([hooks, name]));
        self.cache.get_or_build(&key, |scratch| {
            let (source, object) = (self.verilator.include.join(name), scratch.join("runtime.o"));
            self.compile(Some(&folder.join("hooks.h")), &[], &source, object)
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

    fn unit_object(&self, folder: &Path, index: usize, unit: &Unit<'_>) -> Result<PathBuf> {
        let switches = [
            ("VM_TRACE", self.trace.is_some()),
            ("VM_TRACE_VCD", self.trace == Some(WaveFormat::Vcd)),
            ("VM_TRACE_FST", self.trace == Some(WaveFormat::Fst)),
        ];
        let defines = switches.map(|(name, on)| format!("#define {name} {}\n", u8::from(on)));
        let includes =
            ["memories.h"].iter().chain(&unit.files).map(|name| format!("#include \"{name}\"\n"));
        let source = folder.join(format!("unit{index}.cpp"));
        write(&source, &defines.into_iter().chain(includes).collect::<String>())?;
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

fn write(path: &Path, text: &str) -> Result<()> {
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
    optimized.last_mut().expect("there is always a unit").push("shim.cpp");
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

/// Maps `jobs` on several threads, and starts none after one has failed.
fn in_parallel<J: Sync, T: Send + Sync>(
    jobs: &[J],
    workers: usize,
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
    thread::scope(|scope| (0..workers.min(jobs.len())).for_each(|_| drop(scope.spawn(work))));
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
