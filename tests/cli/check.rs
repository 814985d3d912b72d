//! `dpu check`, and what an edit of a core builds again.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::call::in_project;
use crate::{Folder, Run, number};

const CONFIG: &str = "[[accelerator]]\nname = 'core'\ntop = 'patient'\nsources = ['patient.sv']\n\
                      data_width = 8\nargument_bits = 8\ntimeout_us = 20\n";
const ADD_ONE: &str = r"LC_ALL=C tr '\000-\377' '\001-\377\000'";

impl Folder {
    /// A folder with the core `core`, its input `in`, and the right result `right`.
    fn with_patient() -> Self {
        let folder = Self::with_input(200);
        folder.write("patient.sv", include_str!("check/patient.sv"));
        folder.write("node.toml", CONFIG);
        let right = Vec::from_iter(folder.read("in").iter().map(|byte| byte.wrapping_add(1)));
        folder.write("right", right);
        folder
    }

    /// A folder with the node that the tests of cores share, whose files can be edited here.
    fn with_shared_cores() -> Self {
        let (folder, cores) = (Self::new(), in_project("tests/cli/cores/."));
        folder.command("cp", "-R").arg(cores).arg(".").succeeds();
        let root = format!("{}/", env!("CARGO_MANIFEST_DIR"));
        folder.write("node.toml", folder.text("node.toml").replace("../../../", &root));
        folder.write("in", "FIRST-CLIENT-123");
        folder
    }

    fn edit(&self, name: &str, from: &str, to: &str) {
        assert!(self.text(name).contains(from), "no `{from}` in {name}");
        self.write(name, self.text(name).replacen(from, to, 1));
    }
}

/// The report of a check that fails, and its standard error.
#[track_caller]
fn failure(command: &mut Command) -> (Value, String) {
    let output = command.arg("--json").output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    let report: Value = serde_json::from_slice(&output.stdout).expect(&message);
    assert_eq!(report["passed"], false);
    assert!(message.contains(report["failure"].as_str().unwrap()), "{message}");
    (report, message)
}

/// The times that a core has printed after `lead`.
fn printed_times(stderr: &[u8], lead: &str) -> Vec<u64> {
    let text = String::from_utf8_lossy(stderr);
    text.lines().filter_map(|line| line.strip_prefix(lead)?.parse().ok()).collect()
}

#[test]
fn a_sound_core_passes_against_a_file_or_a_command() {
    let folder = Folder::with_patient();
    let report = folder.dpu("check core --input in --expect right -o out").json();
    assert_eq!(folder.read("out"), folder.read("right"));
    assert_eq!((&report["passed"], &report["as_expected"]), (&json!(true), &json!(true)));
    assert_eq!(report["stalled_runs"], 4);
    for cause in ["initial_state", "other_client", "same_client"] {
        assert_eq!(report[format!("depends_on_{cause}")], false, "{cause}");
    }
    let cycles = number(&report, "/cycles");
    assert!((200.0..225.0).contains(&cycles), "a byte takes a cycle: {cycles}");
    assert_eq!(number(&report, "/input_gbps"), 200.0 * 8.0 / (4.0 * cycles));

    let text = folder.dpu("check core --input in --reference").arg(ADD_ONE).text();
    assert!(text.contains("200 bytes, as expected") && text.contains("passed"), "{text}");
}

#[test]
fn a_wrong_result_names_its_first_wrong_byte() {
    let folder = Folder::with_patient();
    let mut other = folder.read("right");
    other[137] ^= 0x80;
    folder.write("other", &other);
    let (report, message) = failure(&mut folder.dpu("check core --input in --expect other"));
    assert_eq!(report["first_wrong_byte"], 137);
    assert!(message.contains(&format!("byte 137 the result has {:02x}", other[137] ^ 0x80)));
}

#[test]
fn each_flaw_fails_in_the_run_that_provokes_it() {
    let folder = Folder::with_patient();
    let flaws = [
        (1, "when its output is stalled", "steady"),
        (2, "when its output is stalled", "the result has"),
        (3, "when its input has gaps", "from byte 64 the result has 00"),
        (5, "in the first run", "stalled"),
        (6, "when its output is stalled", "patient.sv:33): not taken"),
    ];
    for (flaw, run, cause) in flaws {
        let words = format!("check core --input in --expect right --arg 0{flaw}");
        let (_, message) = failure(&mut folder.dpu(&words));
        assert!(message.contains(&format!("`core` fails {run}: ")), "{flaw}: {message}");
        assert!(message.contains(cause), "{flaw}: {message}");
    }
    folder.dpu("check core --input in --expect right --arg 01 --runs 0").succeeds();

    let report = folder.dpu("check core --input in --arg 04 -o out").json();
    assert_eq!(report["depends_on_initial_state"], true);
    let (_, message) = failure(&mut folder.dpu("check core --input in --arg 04 --expect out"));
    assert!(message.contains("fails from another initial state"), "{message}");
}

#[test]
fn a_ram_that_survives_reset_shows_and_fails_only_a_shared_core() {
    let folder = Folder::with_shared_cores();
    folder.write("dots", "................");
    let words = "check keeper --input in --arg 01 --expect dots";
    assert_eq!(folder.dpu(words).json()["depends_on_other_client"], true);
    folder.edit("node.toml", "top = \"keeper\"", "top = \"keeper\"\nshared = true");
    let (_, message) = failure(&mut folder.dpu(words));
    assert!(message.contains("depends on the request before") && message.contains("46 49 52"));
    assert_eq!(folder.dpu("check keeper --input in").json()["depends_on_other_client"], false);
}

#[test]
fn a_set_up_reaches_the_core_before_its_first_request() {
    let folder = Folder::with_shared_cores();
    let register =
        |offset| format!("[[register]]\naccelerator = 'keeper'\noffset = {offset}\nvalue = 5");
    folder.write("in", "abc");
    folder.write("right", "fgh");
    folder.write("setup.toml", register(0x10));
    folder.dpu("check keeper --input in --expect right --setup setup.toml").succeeds();
    folder.write("setup.toml", register(0x100));
    folder.refuses(
        &mut folder.dpu("check keeper --input in --setup setup.toml"),
        1,
        "setup.toml:3",
    );
}

#[test]
fn the_waveform_has_the_run_that_fails_at_the_times_that_the_core_sees() {
    let folder = Folder::with_patient();
    let output = folder.dpu("check core --input in --arg 03 --wave run.vcd").output().unwrap();
    let &[first, repeated] = &printed_times(&output.stderr, "first byte at ")[..] else {
        panic!("{}", String::from_utf8_lossy(&output.stderr));
    };
    assert!(0 < first && first < repeated, "the input is late in the run that fails");
    let wave = folder.text("run.vcd");
    let declaration = wave.lines().find(|line| line.contains(" taken [7:0]")).unwrap();
    let is_one = format!("b00000001 {}\n", declaration.split_whitespace().nth(3).unwrap());
    let at_that_time = wave.split("\n#").find(|it| it.starts_with(&format!("{repeated}\n")));
    assert!(format!("{}\n", at_that_time.unwrap()).contains(&is_one));
}

#[test]
fn an_edit_builds_only_the_core_and_it_sees_the_simulated_time() {
    let folder = Folder::with_shared_cores();
    let call = || folder.dpu("call keeper in -o out --config node.toml --json").succeeds();
    call();
    // The cache has never seen this folder's name.
    let display = format!(
        "if (!rst && s_axis_tvalid && s_axis_tready) $display(\"byte at %0t\", $time); // {:?}\n",
        folder.path("")
    );
    folder.edit("keeper.sv", "if (rst)", &format!("{display}if (rst)"));
    let output = call();
    let notes = String::from_utf8_lossy(&output.stderr);
    assert!(notes.contains("Building the cores that have changed"), "{notes}");
    let times = printed_times(&output.stderr, "byte at ");
    assert_eq!(times, Vec::from_iter((0..16).map(|byte| times[0] + 4000 * byte)));
    assert!(times[0] > 3_000_000, "the call and a READ cross the link first: {}", times[0]);
}

#[test]
fn what_cannot_be_checked_is_named() {
    let folder = Folder::with_patient();
    for (words, status, cause) in [
        ("check other --input in", 1, "node.toml has no accelerator named `other`"),
        ("check echo --input in", 1, "test it with `dpu call`"),
        ("check core --input in --arg gain=1", 1, "gain"),
        ("check core --input in --reference false", 1, "--reference failed"),
        ("check core --input in --expect right -o right", 2, "--expect"),
        ("check core --input in --wave run.txt", 2, ".vcd or .fst"),
    ] {
        folder.refuses(&mut folder.dpu(words), status, cause);
    }
    fs::remove_file(folder.path("node.toml")).unwrap();
    folder.refuses(&mut folder.dpu("check core --input in"), 1, "there is no node.toml here");
}
