//! `dpu run`, with the programs of `examples/` and with shells.

use std::env;
use std::process::{Child, Stdio};

use super::*;
use crate::call::in_project;
use crate::serve::lines::Lines;

/// The two arguments that the examples take first.
const NODE: &str = r#""$DPU_NODE" "$DPU_CREDENTIALS""#;

impl Folder {
    /// A script under `dpu run`. It has this build's `dpu` and examples on its path, and `tmp` as its
    /// temporary folder.
    pub fn run(&self, flags: &str, script: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_dpu")).parent().unwrap();
        let mut path = vec![programs.into(), programs.join("examples")];
        path.extend(env::split_paths(&env::var_os("PATH").unwrap()));
        fs::create_dir_all(self.path("tmp")).unwrap();
        let mut command = self.dpu(&format!("run {flags} -- sh -ec"));
        command.arg(script).env("PATH", env::join_paths(path).unwrap());
        command.env("TMPDIR", self.path("tmp"));
        command
    }

    /// Installs the C library as users do, and compiles the C examples with pkg-config's flags.
    fn compile_examples(&self) {
        let mut install =
            self.command(in_project("scripts/install-client"), "--prefix client --from");
        install.arg(env::current_exe().unwrap().parent().unwrap()).succeeds();
        for name in ["all_reduce", "cache", "encrypt"] {
            // With `eval`, the shell reads the escaped space in the folder's name as make would.
            let mut shell = self.command("sh", "-c");
            shell.arg(format!(
                r#"eval cc '"$0"' "$(pkg-config --cflags --libs dpu_client)" -o {name}"#
            ));
            shell.arg(in_project(&format!("examples/{name}.c")));
            shell.env("PKG_CONFIG_PATH", "client/lib/pkgconfig").succeeds();
        }
    }

    fn assert_nothing_is_left(&self) {
        assert_eq!(Vec::from_iter(fs::read_dir(self.path("tmp")).unwrap().flatten()).len(), 0);
    }
}

#[test]
fn two_commands_share_a_node_that_leaves_nothing() {
    let folder = Folder::new();
    assert_eq!(folder.run("", "dpu kv set a b && dpu kv get a").text(), "b");
    folder.assert_nothing_is_left();
    folder.refuses(&mut folder.run("", "dpu kv get a"), 1, "a");
}

#[test]
fn every_example_passes_also_under_all_faults() {
    let programs = fs::read_dir(in_project("examples")).unwrap().flatten().map(|it| it.path());
    let sources = programs.filter(|it| it.extension().is_some_and(|it| it == "c" || it == "rs"));
    // `disk`, `ethernet` and `walk` need another node, and are run with the tests of regions.
    assert_eq!(sources.count(), 4 + 3, "an example is not run here");

    let folder = Folder::with_input(600_001);
    folder.compile_examples();
    let script = format!(
        "./encrypt {NODE} {KEY_256} {IV} <in >out
         ./cache {NODE} a b a >visits
         threads {NODE} >threads
         for rank in 0 1 2; do ./all_reduce {NODE} $rank 3 >mean$rank & done
         wait"
    );
    for faults in ["", ALL_FAULTS] {
        let mut run = folder.run(&format!("--json {faults}"), &script);
        // Cargo's path would find the library, whatever was installed.
        let report = run.env_remove("LD_LIBRARY_PATH").succeeds().stdout;
        assert!(folder.read("out") == folder.openssl(KEY_256, IV));
        assert_eq!(folder.text("visits"), "a: 2\nb: 1\na: 2\n");
        assert_eq!(folder.text("threads").matches("is \"thread ").count(), 3);
        for rank in 0..3 {
            let mean = folder.text(&format!("mean{rank}"));
            assert_eq!(mean, format!("rank {rank}: the last mean is 1998\n"));
        }
        let report: Value = serde_json::from_slice(&report).unwrap();
        let met = ["lost", "reordered", "duplicated", "corrupted"]
            .map(|kind| number(&report, &format!("/nodes/0/link/{kind}")));
        assert_eq!(met.iter().sum::<f64>() > 0.0, !faults.is_empty(), "{report}");
    }
}

#[test]
fn a_users_own_node_runs_commands_too() {
    let folder = Folder::new();
    folder.write("in", "a line\n".repeat(1000));
    for faults in ["", ALL_FAULTS] {
        let mut run = folder.example("own-node", &format!("run {faults} --config"));
        run.arg(in_project("examples/small.toml")).args(["--", env!("CARGO_BIN_EXE_dpu")]);
        run.args("call count in -o out --arg 0a".split(' ')).succeeds();
        assert_eq!(folder.read("out"), 1000_u32.to_le_bytes());
    }
}

#[test]
fn echo_answers_a_call_with_or_without_a_running_node() {
    let folder = Folder::with_input(40_000);
    folder.dpu("call echo in -o direct").succeeds();
    folder.run(ALL_FAULTS, "dpu call echo in -o remote").succeeds();
    assert!(
        [folder.read("direct"), folder.read("remote")].iter().all(|it| *it == folder.read("in"))
    );
}

#[test]
fn a_program_measures_what_the_simulator_itself_does() {
    let (folder, bench) = (Folder::new(), "bench aes --size 4KiB --requests 8 --depth 1");
    let remote = folder.run("", &format!("dpu {bench} --json")).succeeds().stdout;
    let (remote, direct) = (serde_json::from_slice(&remote).unwrap(), folder.dpu(bench).json());
    let [remote_latency, latency] =
        [&remote, &direct].map(|it| number(it, "/client_latency_ns/p50"));
    assert!((remote_latency / latency - 1.0).abs() < 0.02, "{remote} {direct}");
    assert_eq!(remote["simulated"], true);
}

#[test]
fn the_traces_have_the_programs_frames() {
    let folder = Folder::new();
    folder.run("--pcap run.pcap --wave run.fst", "dpu kv set a needle").succeeds();
    let filter = "-r run.pcap -Y infiniband&&frame~\"needle\"";
    assert_eq!(folder.command("tshark", filter).text().lines().count(), 1);
    assert!(folder.read("run.fst").len() > 10_000);
}

#[test]
fn its_status_is_the_commands() {
    let folder = Folder::with_input(1);
    folder.run("", "true").succeeds();
    folder.refuses(&mut folder.run("", "echo why >&2; exit 7"), 7, "why");
    folder.refuses(&mut folder.run("", "kill -KILL $$"), 137, "");
    folder.refuses(&mut folder.dpu("run -- ./absent"), 127, "cannot run ./absent");
    folder.refuses(&mut folder.dpu("run -- ./in"), 126, "cannot run ./in");
    folder.refuses(&mut folder.dpu("run --nodes 17 -- true"), 2, "--nodes");
    folder.refuses(&mut folder.dpu("run"), 2, "COMMAND");
}

/// Starts a shell with a child and an orphan. All hold its output open, so that ends when the last has gone.
fn start_family(folder: &Folder) -> (Child, Lines) {
    let mut run = folder.run("", "dpu kv set a b; (sleep 1000 &); sleep 1000 & echo started; wait");
    let mut run = run.stdout(Stdio::piped()).spawn().unwrap();
    let lines = Lines::of("command", run.stdout.take().unwrap());
    lines.through(|line| line == "started");
    (run, lines)
}

#[test]
fn a_signal_ends_the_command_and_its_children_and_leaves_nothing() {
    for (signal, status) in [("TERM", Some(143)), ("KILL", None)] {
        let folder = Folder::new();
        let (mut run, lines) = start_family(&folder);
        folder.command("sh", "-c").arg(format!("kill -s {signal} {}", run.id())).succeeds();
        assert_eq!(run.wait().unwrap().code(), status);
        lines.until_closed();
        folder.assert_nothing_is_left();
    }
}

#[test]
fn what_the_command_leaves_running_can_finish_or_is_ended() {
    let folder = Folder::new();
    assert_eq!(folder.run("", "sleep 1000 & (sleep 0.1; echo late) &").text(), "late\n");
}

#[test]
fn a_users_signal_reaches_the_command_alone() {
    let script = "trap 'dpu kv set a b; dpu kv get a; kill $!' USR1; sleep 1000 & kill -USR1 $PPID
                  wait || true";
    assert_eq!(Folder::new().run("", script).text(), "b");
}

#[test]
fn sixty_four_processes_are_connected_at_once() {
    let folder = Folder::new();
    folder.compile_examples();
    // None can end before all have posted.
    let script = format!("for rank in $(seq 0 63); do ./all_reduce {NODE} $rank 64 & done; wait");
    assert_eq!(folder.run("", &script).text().matches("mean is 32467.5\n").count(), 64);
}
