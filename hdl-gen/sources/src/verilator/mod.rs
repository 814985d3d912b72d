//! Runs Verilator on a core, and remembers its answers.

mod cache;
pub(crate) mod findings;
pub(crate) mod tree;

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::{env, fs, io};

use hdl_files::Scratch;

use crate::{Error, File, Result, Role};

/// Has `.v` files read as Verilog, in which `byte` and `logic` are names like any other.
pub(crate) const BY_EXTENSION: &str = "+1364-2005ext+v";
/// Makes a warning of a variable that is set with both `=` and `<=`, which other tools take.
pub const MIXED_ASSIGNMENTS: &str = "-Wwarn-BLKANDNBLK";
/// The release that the scripts install.
const RECENT: &str = "5.052";
/// The first release that writes its tree as JSON. Later ones write no XML.
const FIRST_WITH_JSON: &str = "5.022";

/// The arguments with which Verilator reads `files`, if they lie in `rtl/`.
pub fn arguments(files: &[File]) -> Vec<String> {
    let mut arguments = vec!["--relative-includes".to_owned(), BY_EXTENSION.to_owned()];
    for file in files {
        match file.role {
            Role::Compiled => arguments.push(format!("rtl/{}", file.name)),
            Role::Flags => arguments.extend(file.text().lines().map(String::from)),
            _ => {}
        }
    }
    arguments
}

/// The program that `$VERILATOR` names, or `verilator`.
pub fn default_program() -> PathBuf {
    env::var_os("VERILATOR").filter(|it| !it.is_empty()).unwrap_or("verilator".into()).into()
}

/// Whether there is a Verilator to read cores with.
pub fn is_installed() -> bool {
    Verilator::find().is_ok()
}

#[derive(Clone)]
pub(crate) struct Verilator {
    pub program: PathBuf,
    /// What `--version` prints.
    version: String,
}

/// What one run said.
pub(crate) struct Answer {
    pub succeeded: bool,
    pub messages: String,
    pub output: String,
}

impl Verilator {
    pub fn find() -> Result<Self> {
        Self::at(&default_program())
    }

    /// Examines `program`, once in a process.
    pub fn at(program: &Path) -> Result<Self> {
        static FOUND: Mutex<BTreeMap<PathBuf, Result<Verilator>>> = Mutex::new(BTreeMap::new());
        let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        found.entry(program.into()).or_insert_with(|| Self::examine(program)).clone()
    }

    fn examine(program: &Path) -> Result<Self> {
        let unfit = |cause: String| {
            Error::new(format!(
                "the sources cannot be checked without `{}`: {cause}; install Verilator (Debian \
                 package `verilator`)",
                program.display()
            ))
        };
        // It will run in another folder, where a relative path would mean something else.
        let program = match program.components().count() {
            1 => program.to_owned(),
            _ => path::absolute(program).map_err(|it| unfit(it.to_string()))?,
        };
        let mut found = Self { program, version: String::new() };
        let said = found.command().arg("--version").output().map_err(|it| unfit(it.to_string()))?;
        found.version = String::from_utf8_lossy(&said.stdout).trim().to_owned();
        if !found.version.starts_with("Verilator ") || found.release() < "5" {
            return Err(unfit(format!(
                "version 5 or later is needed, and it says `{}`",
                found.version
            )));
        }
        Ok(found)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        // A stale value would pair this program with another installation's files.
        command.env_remove("VERILATOR_ROOT").stdin(Stdio::null());
        command
    }

    pub fn release(&self) -> &str {
        self.version.split(' ').nth(1).unwrap_or_default()
    }

    pub fn is_old(&self) -> bool {
        self.release() < RECENT
    }

    /// The one that the scripts installed, if they did.
    pub fn recent() -> Option<Self> {
        let program = dirs::cache_dir()?.join("dpu-direct/verilator/bin/verilator");
        Self::at(&program).ok().filter(|it| !it.is_old())
    }

    /// What a user can do whose core this release may be too old for.
    pub fn advice(&self) -> String {
        format!(
            "This is Verilator {}, which refuses some valid cores. If other tools take this one, \
             set VERILATOR to release {RECENT} or later; scripts/dpu installs one",
            self.release()
        )
    }

    /// Runs it on `files`. The answer's output is what it printed.
    pub fn run(&self, flags: &[&str], files: &[File]) -> Result<Answer> {
        self.run_then(flags, files, |printed, _| Ok(printed))
    }

    /// The same, where the output is an extract of the elaborated tree.
    pub fn elaborate(&self, flags: &[&str], files: &[File]) -> Result<Answer> {
        let format: &[&str] = match self.release() >= FIRST_WITH_JSON {
            true => {
                &["--json-only", "--json-only-meta-output", "names", "--json-only-output", "tree"]
            }
            false => &["--xml-only", "--xml-output", "tree"],
        };
        self.run_then(&[flags, format].concat(), files, |_, folder| {
            tree::extract(&[folder.join("names"), folder.join("tree")])
        })
    }

    fn run_then(
        &self,
        flags: &[&str],
        files: &[File],
        output: impl FnOnce(String, &Path) -> io::Result<String>,
    ) -> Result<Answer> {
        let arguments = arguments(files);
        let code = || files.iter().filter(|file| file.is_code());
        let command = [&*self.version, tree::FORMAT].into_iter().chain(flags.iter().copied());
        let command = command.chain(arguments.iter().map(String::as_str)).map(str::as_bytes);
        let key = cache::key(command.chain(code().flat_map(|it| [it.name.as_bytes(), &it.bytes])));
        if let Some(answer) = cache::fetch(&key) {
            return Ok(answer);
        }
        let attempt = || {
            let folder = Scratch::new()?;
            for file in code() {
                let rtl = folder.path().join("rtl");
                fs::create_dir_all(rtl.join(file.folder()))?;
                fs::write(rtl.join(&file.name), file.text())?;
            }
            let mut command = self.command();
            let said = command.current_dir(folder.path()).args(flags).args(&arguments).output()?;
            // Early releases name an included file by its absolute path.
            let root = format!("{}/", folder.path().canonicalize()?.display());
            let [printed, mut messages] = [&said.stdout, &said.stderr]
                .map(|it| String::from_utf8_lossy(it).replace(&root, ""));
            let succeeded = said.status.success();
            if !succeeded && !messages.contains("%Error") {
                messages += &format!("%Error: Verilator ended with {}\n", said.status);
            }
            let output = output(printed, folder.path())?.replace(&root, "");
            let answer = Answer { succeeded, messages, output };
            // A run that was killed, or that found the disk full, may go better next time.
            if succeeded || answer.messages.contains(": rtl/") {
                let _ = cache::store(&key, &answer);
            }
            io::Result::Ok(answer)
        };
        attempt().map_err(|cause| {
            Error::new(format!("cannot run Verilator in {}: {cause}", env::temp_dir().display()))
        })
    }
}
