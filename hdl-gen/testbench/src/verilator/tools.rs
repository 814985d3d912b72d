//! Finds and runs Verilator and the C++ compiler.

use std::{
    collections::BTreeMap,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, OnceLock, PoisonError},
};

use super::{Error, Result, Sources};

/// A kind of program, as error messages name it.
struct Tool {
    name: &'static str,
    package: &'static str,
}

const VERILATOR: Tool = Tool { name: "Verilator", package: "verilator" };
const COMPILER: Tool = Tool { name: "a C++ compiler", package: "g++" };

/// A model is long functions full of stores, over which GCC's searches for aliases take a quarter of
/// its time and find nothing.
const GCC_FLAGS: [&str; 2] = ["-fno-tree-dse", "--param=sccvn-max-alias-queries-per-access=50"];

impl Tool {
    fn missing(&self, program: impl AsRef<Path>, cause: impl ToString) -> Error {
        Error::MissingTool {
            tool: self.name,
            package: self.package,
            program: program.as_ref().display().to_string(),
            cause: cause.to_string(),
        }
    }

    /// Runs a command to its end and returns its standard output.
    fn run(&self, command: &mut Command) -> Result<String> {
        let result = command.stdin(Stdio::null()).output();
        let result = result.map_err(|cause| self.missing(command.get_program(), cause))?;
        let stdout = String::from_utf8_lossy(&result.stdout);
        if result.status.success() {
            return Ok(stdout.trim().to_owned());
        }
        let stderr = String::from_utf8_lossy(&result.stderr);
        let output = format!("{stderr}{stdout}({})", result.status);
        Err(Error::ToolFailed { tool: self.name, output })
    }
}

/// An installed Verilator.
#[derive(Clone)]
pub struct Verilator {
    program: PathBuf,
    /// What `--version` prints.
    pub version: String,
    /// The folder of the runtime's sources.
    pub include: PathBuf,
}

impl Verilator {
    pub fn default_program() -> PathBuf {
        hdl_gen::black_box::front_end::default_program()
    }

    /// Examines `program`, once in a process.
    pub fn find(program: &Path) -> Result<Self> {
        static FOUND: Mutex<BTreeMap<PathBuf, Verilator>> = Mutex::new(BTreeMap::new());
        let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        if !found.contains_key(program) {
            found.insert(program.to_owned(), Self::examine(program)?);
        }
        Ok(found[program].clone())
    }

    fn examine(program: &Path) -> Result<Self> {
        // It will run in another folder, where a relative path would mean something else.
        let program = match program.components().count() {
            1 => program.to_owned(),
            _ => path::absolute(program).map_err(Error::file(program))?,
        };
        let version = VERILATOR.run(Self::command(&program).arg("--version"))?;
        let major = version.strip_prefix("Verilator ").and_then(|it| it.split('.').next());
        if major.and_then(|it| it.parse::<u32>().ok()).is_none_or(|major| major < 5) {
            let cause = format!("version 5 or later is needed, and it says `{version}`");
            return Err(VERILATOR.missing(program, cause));
        }
        let root = VERILATOR.run(Self::command(&program).args(["--getenv", "VERILATOR_ROOT"]))?;
        Ok(Self { program, version, include: Path::new(&root).join("include") })
    }

    fn command(program: &Path) -> Command {
        let mut command = Command::new(program);
        // A stale value would pair this program with another installation's runtime.
        command.env_remove("VERILATOR_ROOT");
        command
    }

    /// Writes `sources` under `folder` and runs Verilator on them there.
    pub fn run(&self, folder: &Path, flags: &[&str], sources: &Sources) -> Result<()> {
        let inputs = sources.write(folder)?;
        let mut command = Self::command(&self.program);
        let mut outcome = VERILATOR.run(command.current_dir(folder).args(flags).args(inputs));
        // Early releases name an included file by its absolute path, which will be gone.
        if let (Err(Error::ToolFailed { output, .. }), Ok(root)) =
            (&mut outcome, folder.canonicalize())
        {
            *output = output.replace(&format!("{}/", root.display()), "");
        }
        outcome.map(drop)
    }
}

/// The C++ compiler, with the flags that every model shares.
pub struct Compiler {
    tool: cc::Tool,
    /// Its version and flags.
    pub identity: String,
}

impl Compiler {
    /// Examines the compiler, once in a process.
    pub fn find() -> Result<&'static Self> {
        static FOUND: OnceLock<Compiler> = OnceLock::new();
        if let Some(compiler) = FOUND.get() {
            return Ok(compiler);
        }
        let tool = cc::Build::new()
            .cpp(true)
            .std("gnu++17")
            .host(env!("HDL_TARGET"))
            .target(env!("HDL_TARGET"))
            // Less simulates many times slower, and more gains a tenth for a longer build.
            .opt_level(1)
            .debug(false)
            .pic(true)
            .flag("-fvisibility=hidden")
            .flag("-w")
            .inherit_rustflags(false)
            .cargo_metadata(false)
            .cargo_warnings(false)
            .try_get_compiler()
            .map_err(|cause| COMPILER.missing("c++", cause))?;
        let version = COMPILER.run(tool.to_command().arg("--version"))?;
        let identity = format!("{version} {} {:?} {GCC_FLAGS:?}", env!("HDL_TARGET"), tool.args());
        Ok(FOUND.get_or_init(|| Self { tool, identity }))
    }

    /// Whether it is GCC, which ignores a precompiled header that it cannot use.
    pub fn is_gcc(&self) -> bool {
        self.tool.is_like_gnu()
    }

    /// Runs the compiler with the arguments that `configure` adds.
    pub fn run(&self, configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<()> {
        let mut command = self.tool.to_command();
        if self.is_gcc() {
            command.args(GCC_FLAGS);
        }
        let failure = match COMPILER.run(configure(&mut command)) {
            Ok(_) => return Ok(()),
            Err(Error::ToolFailed { output, .. }) => output,
            Err(other) => return Err(other),
        };
        let fst_needs = [("zlib.h", "zlib", "zlib1g-dev"), ("lz4.h", "LZ4", "liblz4-dev")];
        Err(match fst_needs.into_iter().find(|(header, ..)| failure.contains(header)) {
            Some((header, name, package)) => {
                Tool { name, package }.missing(header, "FST waveforms need it, and it is absent")
            }
            None => Error::ToolFailed { tool: "the C++ compiler", output: failure },
        })
    }
}
