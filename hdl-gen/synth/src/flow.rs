//! Takes sources through Yosys to a netlist.
//!
//! With the hierarchy kept, Yosys maps each module without looking into its children. So each
//! module gets a run of its own: runs share the cores, an unchanged module comes from the cache,
//! and an edit cannot move the figures of a module that it did not touch.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    env,
    fs::{self, File},
    io::{self, Seek, Write},
    num::NonZero,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use hdl_files::{Draft, Scratch};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    Core, Error, Netlist, Result,
    cache::Cache,
    primitives,
    rtlil::{self, Unit},
    yosys::Yosys,
};

/// What precedes `synth_xilinx` is its step `begin`, with fewer [`primitives`].
const MAP: &str = "read_verilog -lib -specify +/xilinx/cells_sim.v; read_verilog -lib primitives.v; \
                   hierarchy -check -auto-top; \
                   synth_xilinx -family xcup -noiopad -noclkbuf -uram -run prepare:; \
                   hierarchy -purge_lib; setattr -unset src";

/// How a design is synthesised.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where to keep the JSON netlist. A failure leaves an existing file untouched.
    pub netlist: Option<PathBuf>,
    /// The Yosys program, in place of the usual search.
    pub yosys: Option<PathBuf>,
    /// The cache folder, in place of `$HDL_CACHE_DIR` or the user's.
    pub cache_dir: Option<PathBuf>,
    /// Users' cores, which the design's own files instantiate.
    pub cores: Vec<Core>,
}

/// Says that Yosys is starting on a module that was not in the cache.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// The module's name.
    pub module: &'a str,
    /// How many have started, this one included.
    pub started: usize,
    /// How many there are to map.
    pub total: usize,
}

/// Maps module `top` to UltraScale+ cells. `files` holds each file's name, without a folder, and
/// its SystemVerilog.
pub fn synthesize(
    top: &str,
    files: &[(String, String)],
    options: &Options,
    progress: impl Fn(Progress) + Sync,
) -> Result<Netlist> {
    let yosys = Yosys::find(options.yosys.as_deref())?;
    let scratch = Scratch::new().map_err(Error::file(env::temp_dir()))?;
    let path = options.netlist.clone().unwrap_or_else(|| scratch.path().join("netlist.json"));
    // Made now, so that a bad path does not cost the whole run.
    let (draft, mut output) = draft_of(&path).map_err(Error::file(&path))?;

    let cache = Cache::new(options.cache_dir.as_deref());
    let _ = cache.prune();
    let flow = Flow { top, yosys, cache, folder: scratch.path() };
    let units = flow.elaborate(files, &options.cores)?;
    let jobs: Vec<_> = units.iter().map(|unit| flow.job(unit)).collect();
    flow.map_all(&jobs, progress)?;

    merge(&jobs, &mut output).map_err(Error::file(&path))?;
    let netlist = Netlist::read(draft.path())?;
    let _ = output.set_permissions(draft.usual_permissions());
    draft.commit().map_err(Error::file(&path))?;
    Ok(netlist)
}

struct Flow<'a> {
    top: &'a str,
    yosys: Yosys,
    cache: Cache,
    folder: &'a Path,
}

/// The mapping of one module.
struct Job<'a> {
    unit: &'a Unit,
    script: String,
    key: String,
    /// The file that ends up holding the module's JSON.
    result: PathBuf,
}

impl Flow<'_> {
    fn elaborate(&self, files: &[(String, String)], cores: &[Core]) -> Result<Vec<Unit>> {
        let top = self.top;
        if top.is_empty() || !top.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') {
            return Err(Error(format!("`{top}` is not a plain module name")));
        }
        let inputs = write_sources(self.folder, files)?;
        let cores = read_cores(&self.yosys, self.folder, cores)?;
        let script = format!(
            "{cores}hierarchy -top {top}; write_rtlil design.il; write_file primitives.v {}",
            primitives::FILE
        );
        let mut arguments = vec!["-f", "verilog -sv", "-p", &script];
        arguments.extend(inputs.iter().map(String::as_str));
        self.yosys.run(self.folder, top, &arguments)?;
        Ok(rtlil::split(&read(&self.folder.join("design.il"))?))
    }

    fn job<'a>(&self, unit: &'a Unit) -> Job<'a> {
        let demote = if unit.name == self.top { "" } else { "setattr -mod -unset top;" };
        let script = format!("read_rtlil unit.il; {MAP}; {demote} write_json unit.json");
        let key = Cache::key(&[&self.yosys.version, &script, &unit.text]);
        Job { unit, script, result: self.folder.join(&key).with_extension("json"), key }
    }

    fn map_all(&self, jobs: &[Job], progress: impl Fn(Progress) + Sync) -> Result<()> {
        let mut due: Vec<_> =
            jobs.iter().filter(|it| !self.cache.fetch(&it.key, &it.result)).collect();
        // Largest first, so that no core is left with a long run at the end.
        due.sort_by_key(|job| Reverse(job.unit.text.len()));
        let (next, total) = (AtomicUsize::new(0), due.len());
        let work = || {
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(job) = due.get(index) else { return Ok(()) };
                progress(Progress { module: &job.unit.name, started: index + 1, total });
                self.map(job).inspect_err(|_| next.store(total, Ordering::Relaxed))?;
            }
        };
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        thread::scope(|scope| {
            let workers: Vec<_> = (0..cores.min(total)).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
        })
    }

    fn map(&self, job: &Job) -> Result<()> {
        #[derive(Deserialize)]
        struct Design<'a> {
            #[serde(borrow)]
            modules: HashMap<String, &'a RawValue>,
        }

        let folder = Scratch::new_in(self.folder).map_err(Error::file(self.folder))?;
        let name = &job.unit.name;
        write(&folder.path().join("unit.il"), &job.unit.text)?;
        let all = read(&self.folder.join("primitives.v"))?;
        write(&folder.path().join("primitives.v"), primitives::needed(&all, job.unit))?;
        self.yosys.run(folder.path(), name, &["-p", &job.script])?;
        let json = read(&folder.path().join("unit.json"))?;
        let design: Design = serde_json::from_str(&json).map_err(Error::netlist)?;
        let lost = || Error::netlist(format!("Yosys wrote no module `{name}`"));
        let module = design.modules.get(name).ok_or_else(lost)?.get();
        let _ = self.cache.store(&job.key, module);
        write(&job.result, module)
    }
}

/// Elaborates each of `cores` under `folder`, and gives the commands that read the results.
pub(crate) fn read_cores(yosys: &Yosys, folder: &Path, cores: &[Core]) -> Result<String> {
    let command = |(index, core): (usize, &Core)| {
        let own = Scratch::new_in(folder).map_err(Error::file(folder))?;
        write(&folder.join(format!("core{index}.il")), core.elaborate(yosys, own.path())?)?;
        // Cores may share modules.
        Ok(format!("read_rtlil -nooverwrite core{index}.il; "))
    };
    cores.iter().enumerate().map(command).collect()
}

/// Puts `files` under `folder`, and gives the paths from there of those that are no headers.
pub(crate) fn write_sources(folder: &Path, files: &[(String, String)]) -> Result<Vec<String>> {
    let rtl = folder.join("rtl");
    fs::create_dir(&rtl).map_err(Error::file(&rtl))?;
    let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
    for (name, text) in files {
        if Path::new(name).file_name() != Some(name.as_ref()) {
            return Err(Error(format!("`{name}` is not a plain file name")));
        }
        if !seen.insert(name) {
            return Err(Error(format!("two source files are called `{name}`")));
        }
        write(&rtl.join(name), hdl_files::to_utf8(text.as_bytes()))?;
        if !name.ends_with(".svh") && !name.ends_with(".vh") {
            inputs.push(format!("rtl/{name}"));
        }
    }
    Ok(inputs)
}

/// Joins the modules into one netlist, in the form of Yosys's `write_json`, and adds what their
/// sources say of their memories.
fn merge(jobs: &[Job], output: &mut impl Write) -> io::Result<()> {
    write!(output, "{{\n  \"modules\": {{")?;
    for (index, job) in jobs.iter().enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write!(output, "{separator}\n    {}: ", serde_json::to_string(&job.unit.name)?)?;
        let depths = serde_json::to_string(&job.unit.memory_depths)?;
        write!(output, "{{\n      \"memory_depths\": {depths},")?;
        let banked = serde_json::to_string(&job.unit.banked_memories)?;
        write!(output, "\n      \"banked_memories\": {banked},")?;
        let mut module = File::open(&job.result)?;
        // Past its own opening brace.
        module.seek_relative(1)?;
        io::copy(&mut module, output)?;
    }
    writeln!(output, "\n  }}\n}}")
}

fn draft_of(path: &Path) -> io::Result<(Draft, File)> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    Draft::new(path)
}

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(Error::file(path))
}

pub(crate) fn write(path: &Path, text: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, text).map_err(Error::file(path))
}
