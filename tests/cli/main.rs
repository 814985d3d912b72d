//! Runs the `dpu` program, and checks it against OpenSSL, NumPy, tshark and scapy.

mod aes;
mod agent;
mod bench;
mod bench_reduce;
mod call;
mod card;
mod chains;
mod check;
mod completions;
mod containment;
#[path = "../../examples/own-node/src/count.rs"]
mod count;
mod encodings;
mod files;
mod gateway;
mod gcm;
mod generate;
mod hls;
mod host_half;
mod kv;
mod leftovers;
mod limits;
#[path = "../../examples/own-node/src/mask/mod.rs"]
mod mask;
mod new;
mod outage;
mod pcap;
mod pools;
mod programs;
mod reduce;
mod refusals;
mod regions;
mod registers;
mod released;
mod remote;
mod replay;
mod replay_icrc;
mod replay_linux;
mod rmt;
mod run;
mod serve;
mod setup;
mod several_nodes;
mod sources;
mod succession;
mod synth;
#[path = "../../examples/own-node/src/tail.rs"]
mod tail;
mod traces;
mod wordcount;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use tempfile::TempDir;

const KEY_128: &str = "2b7e151628aed2a6abf7158809cf4f3c";
const KEY_256: &str = "603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4";
const IV: &str = "f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff";
const ALL_FAULTS: &str = "--loss 0.01 --reorder 0.01 --duplicate 0.01 --corrupt 0.01";

/// A folder, with a space in its name, in which commands run.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::with_prefix("dpu test ").unwrap())
    }

    /// A folder in which the file `in` has this many bytes.
    fn with_input(length: usize) -> Self {
        let (folder, mut bytes) = (Self::new(), vec![0; length]);
        ChaCha8Rng::seed_from_u64(length as u64).fill_bytes(&mut bytes);
        folder.write("in", bytes);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Writes `node.toml`, whose one core has a source, an include and a memory file in `rtl/`.
    fn write_core(&self) {
        fs::create_dir(self.path("rtl")).unwrap();
        self.write("rtl/lut.sv", include_str!("lut/lut.sv"));
        self.write("rtl/width.vh", "`define WIDTH 8\n");
        self.write("rtl/table.hex", "00 01 02 03\n");
        self.write("node.toml", include_str!("lut/node.toml"));
    }

    fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.path(name)).unwrap().permissions().mode() & 0o777
    }

    fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// `command`, as a shell runs it after `prelude`, such as `umask 022;` or `yes |`.
    fn after(&self, prelude: &str, command: &Command) -> Command {
        let mut shell = self.command("sh", "-c");
        shell.arg(format!("{prelude} \"$@\"")).arg("sh");
        shell.arg(command.get_program()).args(command.get_args());
        shell
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Every file and folder under this one, with each file's bytes.
    fn contents(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let (mut found, mut folders) = (BTreeMap::new(), vec![self.path("")]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let bytes = path.is_file().then(|| fs::read(&path).unwrap());
                found.insert(path.strip_prefix(&self.0).unwrap().to_owned(), bytes);
                folders.extend(path.is_dir().then_some(path));
            }
        }
        found
    }

    fn command(&self, program: impl AsRef<Path>, words: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(words.split_whitespace()).current_dir(&self.0);
        // `dpu serve` would otherwise use the agent's folder of whoever runs the tests.
        command.env("DPU_STATE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("state"));
        command.env_remove("DPU_NODE").env_remove("DPU_CREDENTIALS");
        command
    }

    fn dpu(&self, words: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_dpu"), words)
    }

    fn example(&self, name: &str, words: &str) -> Command {
        let program = Path::new(env!("CARGO_BIN_EXE_dpu")).with_file_name("examples").join(name);
        assert!(program.exists(), "`cargo test` without --test builds the example {name}");
        self.command(program, words)
    }

    /// `dpu aes` with the usual key and IV.
    fn aes(&self, words: &str) -> Command {
        self.dpu(&format!("aes --mode ctr --key {KEY_128} --iv {IV} {words}"))
    }

    /// What OpenSSL makes of the file `in`.
    fn openssl(&self, key: &str, iv: &str) -> Vec<u8> {
        let words = format!("enc -aes-{}-ctr -K {key} -iv {iv} -in in", 4 * key.len());
        self.command("openssl", &words).succeeds().stdout
    }

    /// Checks that `command` fails with this status and cause, and changes nothing in the folder.
    #[track_caller]
    fn refuses(&self, command: &mut Command, status: i32, cause: &str) -> String {
        let before = self.contents();
        let output = command.output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{command:?}: {message}");
        assert!(message.contains(cause), "{command:?}: no `{cause}` in: {message}");
        assert!(output.stdout.is_empty(), "{command:?} printed a result");
        assert!(self.contents() == before, "{command:?} changed the folder");
        message
    }
}

trait Run {
    fn succeeds(&mut self) -> Output;

    #[track_caller]
    fn text(&mut self) -> String {
        String::from_utf8(self.succeeds().stdout).unwrap()
    }

    fn json(&mut self) -> Value;
}

impl Run for Command {
    #[track_caller]
    fn succeeds(&mut self) -> Output {
        let output = self.output().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        assert!(output.status.success(), "{self:?}: {}", String::from_utf8_lossy(&output.stderr));
        output
    }

    #[track_caller]
    fn json(&mut self) -> Value {
        serde_json::from_slice(&self.arg("--json").succeeds().stdout).unwrap()
    }
}

/// The number at a JSON pointer such as `/counters/requests`.
#[track_caller]
fn number(report: &Value, pointer: &str) -> f64 {
    let number = report.pointer(pointer).and_then(Value::as_f64);
    number.unwrap_or_else(|| panic!("no number at {pointer} in {report}"))
}
