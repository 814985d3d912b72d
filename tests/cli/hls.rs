//! Cores in the styles of Vitis HLS, hls4ml and FINN, cores that keep state, and clocks of their own.

use std::fs;
use std::process::Command;

use dpu_client_core::Status;
use dpu_direct::{Config, NodeBuilder, Request};
use dpu_sim::time::Picos;
use dpu_sim::{ConnectOptions, World, WorldOptions};

use crate::call::in_project;
use crate::containment::{call, world_with};
use crate::{ALL_FAULTS, Folder, Run, number};

const FAILED: i32 = 1;
pub const CONFIG: &str = "tests/cli/cores/styles.toml";

impl Folder {
    /// `dpu`, on the node that these tests share.
    pub fn styles(&self, words: &str) -> Command {
        let mut command = self.dpu(words);
        command.arg("--config").arg(in_project(CONFIG));
        command
    }

    fn result(&self, words: &str) -> Vec<u8> {
        self.styles(&format!("call {words} in -o out")).succeeds();
        self.read("out")
    }

    /// `dpu generate` for the shared node's core `top`, which has these `keys` and its source `edited`.
    fn generate(&self, top: &str, keys: &str, edited: impl FnOnce(String) -> String) -> Command {
        let source = fs::read_to_string(in_project(&format!("tests/cli/cores/{top}.sv"))).unwrap();
        self.write("core.sv", edited(source));
        let table = format!("name = 'core'\ntop = '{top}'\nsources = ['core.sv']");
        self.write("node.toml", format!("builtin = []\n[[accelerator]]\n{table}\n{keys}"));
        self.dpu("generate --out build --config node.toml")
    }
}

pub fn world(options: &WorldOptions) -> World {
    world_with(NodeBuilder::with_builtin(Config::load(in_project(CONFIG)).unwrap()), options)
}

/// What a core with words of `bytes` makes of `input`, if it gives `change` of each.
fn each_word(input: &[u8], bytes: usize, change: impl Fn(u64) -> u64) -> Vec<u8> {
    let number = |word: &[u8]| word.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let changed = |word: &[u8]| change(number(word)).to_le_bytes()[..word.len()].to_vec();
    input.chunks(bytes).flat_map(changed).collect()
}

/// What `layer.sv` makes of `input`.
fn layer(input: &[u8]) -> Vec<u8> {
    let sum = |word: &[u8], at| word[at..].iter().step_by(3).fold(0, |a: u8, &b| a.wrapping_add(b));
    input.chunks(72).flat_map(|word| [0, 1, 2].map(|at| sum(word, at))).collect()
}

#[test]
fn cores_of_three_styles_and_clocks_make_a_chain_whose_steps_have_named_arguments() {
    let folder = Folder::with_input(144 * 20);
    let scaled = each_word(&folder.read("in"), 3, |word| word * 7 + 1);
    let expected = layer(&each_word(&scaled, 2, |word| word + 300));
    assert!(folder.result("network --arg scale.gain=7 --arg stalling.offset=300") == expected);
    let folder = Folder::with_input(150);
    for (flags, cause) in [
        ("", "step 3 of the chain, `layer`, failed"),
        (
            "--arg stalling.gain=1",
            "`stalling`, failed: the accelerator has no argument named `gain`",
        ),
        ("--arg tally.gain=1", "no chain that has a step `tally`"),
    ] {
        let mut call = folder.styles(&format!("call network in -o out {flags}"));
        folder.refuses(&mut call, FAILED, cause);
    }
}

#[test]
fn a_batch_of_frames_gives_a_result_for_each_and_a_broken_frame_is_refused() {
    for (frames, flags) in [(1, ""), (4, ""), (500, ALL_FAULTS)] {
        let folder = Folder::with_input(144 * frames);
        assert!(folder.result(&format!("layer {flags}")) == layer(&folder.read("in")), "{frames}");
    }
    for length in [0, 72, 143, 145] {
        let folder = Folder::with_input(length);
        folder.refuses(&mut folder.styles("call layer in -o out"), FAILED, "`input_bytes`");
    }
}

#[test]
fn no_run_of_a_network_is_cut_short_even_by_a_broken_frame() {
    let mut world = world(&WorldOptions::default());
    let client = world.connect(&ConnectOptions::default()).unwrap();
    let input = Vec::from_iter((0..432).map(|it| it as u8));
    for length in [144, 432, 1, 144, 72, 288, 145, 432, 287, 144] {
        let request = Request::new("layer").input(input[..length].to_vec()).output(vec![0; 18]);
        let expected = match length % 144 {
            0 => Ok(layer(&input[..length])),
            _ => Err(Status::BadArguments.to_string()),
        };
        let result = call(&mut world, client, request).map_err(|error| error.to_string());
        assert_eq!(result, expected, "{length}");
    }
    world.finish().unwrap();
}

#[test]
fn a_pipeline_without_tlast_that_does_not_flush_gives_as_much_as_it_took() {
    for length in [1, 100, 1600, 30_001] {
        let folder = Folder::with_input(length);
        assert!(folder.result("bare") == each_word(&folder.read("in"), 1, |it| !it), "{length}");
    }
    let folder = Folder::with_input(1 << 18);
    let report = folder.styles("bench call bare --input in --requests 4 --clients 2").json();
    // A word of 100 bytes takes two cycles.
    assert!(number(&report, "/goodput_gbps") > 70.0, "{report}");
}

#[test]
fn a_result_of_a_fixed_length_may_end_before_the_input_but_is_never_made_up() {
    for length in [40, 9000] {
        let folder = Folder::with_input(length);
        assert_eq!(folder.result("head"), each_word(&folder.read("in")[..30], 1, |it| !it));
    }
    let folder = Folder::with_input(20);
    folder.refuses(&mut folder.styles("call head in -o out"), FAILED, "time-out");
}

#[test]
fn a_function_of_one_word_is_started_until_its_result_ends() {
    for length in [0, 1, 4, 6, 5001] {
        let folder = Folder::with_input(length);
        let expected = each_word(&folder.read("in"), 2, |word| word + 0xffe);
        assert!(folder.result("stalling --arg offset=-2") == expected, "{length}");
    }
    let folder = Folder::with_input(300);
    assert_eq!(folder.result("stalling --arg fe0f"), folder.result("stalling --arg offset=4094"));
    folder.styles("bench call stalling --input in --requests 6 --clients 2").succeeds();
}

#[test]
fn named_arguments_and_the_length_reach_the_registers_before_each_start() {
    for length in [1, 3, 3001] {
        let folder = Folder::with_input(length);
        let expected = each_word(&folder.read("in"), 3, |word| word * 5 + 0x12_3456 + 1);
        assert!(folder.result("scale --arg gain=5 --arg Bias=0x123456000000") == expected);
    }
    let folder = Folder::with_input(6);
    folder.write("setup", "[[register]]\naccelerator = 'scale'\noffset = 0x2c\nvalue = 9");
    assert_eq!(folder.result("scale --setup setup"), [9, 0, 0, 9, 0, 0]);
    for (flags, status, cause) in [
        ("gain=13", FAILED, "refused"),
        ("bias=1", FAILED, "no argument named `bias`, only: gain, Bias"),
        ("n=1", FAILED, "no argument named `n`"),
        ("gain=0x100000000", FAILED, "does not fit its 32 bits"),
        ("gain=five", 2, "expected a number"),
    ] {
        let mut call = folder.styles(&format!("call scale in -o out --arg {flags}"));
        folder.refuses(&mut call, status, cause);
    }
}

#[test]
fn a_running_node_tells_clients_the_names_and_its_cores_keep_state_and_hear_of_connections() {
    let folder = Folder::with_input(3);
    fs::copy(in_project(CONFIG), folder.path("node.toml")).unwrap();
    for core in ["layer", "scale", "stalling", "bare", "tally", "link"] {
        let name = format!("{core}.sv");
        fs::copy(in_project(CONFIG).with_file_name(&name), folder.path(&name)).unwrap();
    }
    let script = "for turn in 1 2 3; do dpu call scale in -o - --arg Bias=0x10000000; done
         dpu call scale in -o - --arg gain=13 || dpu call scale in -o -
         dpu call scale in -o - --arg gian=1 2>error || true
         for turn in $(seq 20); do dpu call tally in -o tally >/dev/null; head -c 4 tally; done";
    let output = folder.run("--config node.toml", script).succeeds().stdout;
    // `scale` adds how often it has run, until its fault resets it.
    let (scaled, tallies) = output.split_at(12);
    assert_eq!(scaled, [17, 0, 0, 18, 0, 0, 19, 0, 0, 1, 0, 0]);
    assert!(folder.text("error").contains("no argument named `gian`, only: gain, Bias"));
    // There are more connections than numbers, and each starts afresh.
    assert_eq!(tallies, Vec::from_iter((1..=20).flat_map(|turn| [3, 0, 3 * turn, 0])));
}

#[test]
fn a_client_that_leaves_within_a_request_costs_the_others_none_of_their_state() {
    let mut world = world(&WorldOptions::default());
    let [staying, leaving] = [(); 2].map(|()| world.connect(&ConnectOptions::default()).unwrap());
    let tally = |length| Request::new("tally").input(vec![0; length]).output(vec![0; 6]);
    assert_eq!(call(&mut world, staying, tally(3)).unwrap()[..2], [3, 0]);
    world.async_post_req(leaving, tally(1 << 20));
    world.run_for(Picos::from_nanos(20_000)).unwrap();
    world.disconnect(leaving).unwrap();
    assert_eq!(call(&mut world, staying, tally(1)).unwrap()[..2], [4, 0]);
    world.finish().unwrap();
}

#[test]
fn a_request_that_follows_at_once_does_not_miss_its_start() {
    let folder = Folder::with_input(3);
    let output = folder.styles("bench call scale --input in --requests 5 --json").output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    // Each of them is answered, and shows one more run than the last.
    assert_eq!(report["mismatches"], 4, "{report}");
}

#[test]
fn a_core_runs_at_its_own_clock_and_gets_a_word_in_every_cycle_of_it() {
    let folder = Folder::with_input(60_000);
    assert_eq!(folder.result("tally"), [60_000_u16; 3].map(u16::to_le_bytes).concat());
    let time = |length| {
        let folder = Folder::with_input(length);
        let report = folder.styles("bench call tally --input in --requests 1").json();
        8.0 * length as f64 / number(&report, "/input_gbps")
    };
    let mhz = 1e3 * 100_000.0 / (time(200_000) - time(100_000));
    assert!((mhz - 173.0).abs() < 0.5, "{mhz}");
}

#[test]
fn the_plugin_has_the_clocks_and_their_constraints() {
    let folder = Folder::new();
    folder.styles("generate --out all").succeeds();
    let constraints = folder.text("all/opennic/dpu_plugin.xdc");
    assert!(constraints.contains("*/u_core_mmcm/CLKOUT0") && !constraints.contains("half_clk"));
    assert!(folder.text("all/rtl/dpu_core_clock_173mhz.sv").contains(") u_core_mmcm ("));
    let mut lint = folder.command("verilator", "--lint-only -Wno-fatal -f files.f");
    let output = lint.args(["--top-module", "dpu_plugin"]).current_dir(folder.path("all/opennic"));
    let warnings = String::from_utf8(output.succeeds().stderr).unwrap();
    assert!(!warnings.contains("rtl/dpu_"), "{warnings}");

    folder.generate("bare", "output_bytes = 'input'\nhalf_rate = true", |it| it).succeeds();
    let constraints = folder.text("build/opennic/dpu_plugin.xdc");
    assert!(constraints.contains("-divide_by 2") && !constraints.contains("mmcm"));
    assert!(folder.text("build/rtl/dpu_half_clock.sv").contains(" half_clk "));
}

#[test]
fn a_reset_that_sounds_active_low_gets_a_warning_unless_its_polarity_is_given() {
    let folder = Folder::new();
    let keys = "output_bytes = 'input'\nports.rst = 'aresetn'\n";
    for (polarity, warns) in [("", true), ("reset_active = 'high'", false)] {
        let mut generate = folder
            .generate("bare", &format!("{keys}{polarity}"), |it| it.replace("rst", "aresetn"));
        let said = String::from_utf8(generate.succeeds().stderr).unwrap();
        assert_eq!(said.contains("`aresetn` is driven active high"), warns, "{said}");
    }
}

#[test]
fn keys_that_cannot_work_together_are_refused() {
    const SCALE: &str = "output_bytes = 'input'\nreset_active = 'low'\nports = { clk = 'ap_clk', \
        rst = 'ap_rst_n', s_axis = 'in_r', m_axis = 'out_r', s_axil = 's_axi_control' }\n";
    let folder = Folder::new();
    for (keys, cause) in [
        ("ports = { s_axis_tlast = '', m_axis_tlast = '' }", "or give `output_bytes`"),
        ("output_bytes = 0", "`output_bytes` must be a size from 1 byte"),
        ("output_bytes = 4\ndata_width = 12", "must be a multiple of 8 from 8 to 32768"),
        ("output_bytes = 4\nclock_mhz = 49", "`clock_mhz` must be a number from 50 to 250"),
        ("output_bytes = 4\nclock_mhz = 100\nhalf_rate = true", "give only `clock_mhz`"),
        ("output_bytes = 4\nkeep_state = true\ninstances = 2", "must be 1 with `keep_state`"),
        ("output_bytes = 4\nkeep_state = true\nflush = true", "must be reset after each request"),
        ("output_bytes = 4\nauto_restart = true", "see `ap_ctrl`"),
        ("output_bytes = 4\nap_ctrl = 'ports'", "has no port `ap_start`"),
        ("output_bytes = 4\narguments.k = 'k'", "has no port `k`"),
    ] {
        folder.refuses(&mut folder.generate("bare", keys, |it| it), FAILED, cause);
    }
    for (keys, cause) in [
        ("input_bytes = 4", "a whole number of the input's words of 3 bytes"),
        ("arguments.a = 0x12", "the argument `a` is at no register's address"),
        ("arguments.a = 0x40", "the register 0x40 does not fit the core's 6 address bits"),
        ("arguments = { a = { register = 16, bits = 33 }, b = 20 }", "0x14 is set twice"),
        ("arguments.a = { register = 16, from = 'input_frames' }", "which need `input_bytes`"),
        ("arguments.a = { register = 16, port = 'p' }", "a table with `port` or `register`"),
        ("arguments.a = { register = 16, bits = 8, float = true }", "must have 32 or 64 bits"),
        ("arguments.a = 16\nregisters = { 0 = 1 }", "leave register 0 out of `registers`"),
        ("arguments.a = 16\nkeep_state = true", "or have `auto_restart = false`"),
    ] {
        let mut generate = folder.generate("scale", &format!("{SCALE}{keys}"), |it| it);
        folder.refuses(&mut generate, FAILED, cause);
    }
    let renamed = |source: String| source.replace("m_axis_tkeep", "out_keep");
    let mut generate = folder.generate("link", "parameters.BYTES = 8", renamed);
    folder.refuses(&mut generate, FAILED, "has no port `m_axis_tkeep`");
    let narrow = |source: String| source.replace("[15:0] connection", "[7:0] connection");
    folder.refuses(&mut folder.generate("tally", "", narrow), FAILED, "`connection` has 8 bits");
}
