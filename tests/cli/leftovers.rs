//! What a run leaves behind when it is killed.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use dpu_protocol::session::Credentials;

use super::*;

/// A folder to work in, and a temporary one that no other test's run sweeps.
struct Scene {
    folder: Folder,
    temporary: Folder,
}

impl Scene {
    fn new() -> Self {
        Self { folder: Folder::new(), temporary: Folder::new() }
    }

    fn with_temporary(&self, mut command: Command) -> Command {
        command.env("TMPDIR", self.temporary.path(""));
        command
    }

    fn dpu(&self, words: &str) -> Command {
        self.with_temporary(self.folder.dpu(words))
    }

    /// Kills the command as it is about to make that system call for the `nth` time. Gives `false`
    /// if it ended first.
    fn kill_at(&self, call: &str, nth: usize, words: &str) -> bool {
        let flags = format!("-o /dev/null -e inject={call}:signal=KILL:when={nth}");
        let mut strace = self.with_temporary(self.folder.command("strace", &flags));
        let output = strace.arg(env!("CARGO_BIN_EXE_dpu")).args(words.split(' ')).output().unwrap();
        assert!(matches!(output.status.code(), None | Some(0)), "{output:?}");
        !output.status.success()
    }

    /// The names of the files under the folder, once the temporary one is empty.
    #[track_caller]
    fn names(&self) -> Vec<String> {
        assert_eq!(self.temporary.contents(), BTreeMap::new());
        self.folder.contents().keys().map(|path| path.display().to_string()).collect()
    }
}

/// Gives `check` a scene for each step of the command at which it can be killed.
fn kill_at_each_step(words: &str, mut check: impl FnMut(Scene)) {
    // Every file is synced before it takes its place, and its folder afterwards.
    for call in ["fsync", "/^rename", "/^symlink", "unlinkat"] {
        let killed =
            (1..).map_while(|nth| Some(Scene::new()).filter(|it| it.kill_at(call, nth, words)));
        assert!(killed.map(&mut check).count() > 0, "it never calls {call}");
    }
}

#[test]
fn unfinished_outputs_go_at_the_next_run_wherever_that_is() {
    let scene = Scene::new();
    let start = || {
        let mut aes = scene.with_temporary(scene.folder.aes("- -o out --pcap run.pcap"));
        let mut child =
            aes.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().starts_with("Encrypting")));
        child
    };
    let (mut killed, mut living) = (start(), start());
    killed.kill().unwrap();
    killed.wait().unwrap();
    let folders = || fs::read_dir(scene.folder.path("")).unwrap().count();
    assert_eq!(folders(), 4);
    scene.dpu("completions bash").current_dir("/").succeeds();
    assert_eq!(folders(), 2);
    assert!(living.wait().unwrap().success());
    assert_eq!(scene.names(), ["out", "run.pcap"]);
}

#[test]
fn a_tenant_has_its_credentials_or_neither_exists() {
    const CREATE: &str = "tenant create alice --state state";
    let mut outcomes = [0; 2];
    kill_at_each_step(CREATE, |scene| {
        let exists = scene.dpu("tenant list --state state").text().contains("alice");
        assert_eq!(scene.folder.path("alice.credentials").exists(), exists);
        if !exists {
            scene.dpu(CREATE).succeeds();
        }
        Credentials::load(scene.folder.path("alice.credentials")).unwrap();
        assert!(!scene.names().iter().any(|name| name.contains("scratch")));
        outcomes[usize::from(exists)] += 1;
    });
    assert!(outcomes.iter().all(|&count| count > 0));
}

#[test]
fn a_signing_key_has_its_public_half_or_neither_exists() {
    kill_at_each_step("manifest keygen key", |scene| {
        let is_whole = scene.folder.path("key").exists();
        assert_eq!(scene.dpu("manifest keygen key").output().unwrap().status.success(), !is_whole);
        assert_eq!(scene.names(), ["key", "key.pub"]);
        let public = scene.folder.command("openssl", "pkey -pubout -in key").text();
        assert!(scene.folder.text("key.pub").ends_with(&public));
    });
}

#[test]
fn a_folder_that_was_half_generated_does_not_look_edited() {
    const GENERATE: &str = "generate --config node.toml --out out";
    let scene = Scene::new();
    scene.folder.write_core();
    scene.dpu(GENERATE).succeeds();
    let before = scene.folder.contents();
    scene.folder.write("rtl/table.hex", "03 02 01 00\n");
    // The manifest takes its place first, and then each copy of the table.
    assert!(scene.kill_at("/^rename", 3, GENERATE));
    let copies = ["out/opennic/rtl/table.hex", "out/rtl/table.hex"];
    assert_ne!(scene.folder.text(copies[0]), scene.folder.text(copies[1]));
    scene.folder.write("rtl/table.hex", "00 01 02 03\n");
    scene.dpu(GENERATE).succeeds();
    assert!(scene.folder.contents() == before);
}
