//! The generated node, as the tools that read it see it.

use std::collections::HashSet;
use std::process::Command;
use std::{env, fs};

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use dpu_builtin::Config;
use dpu_hw::{Accelerator, Node, NodeBuilder};
use expect_test::expect_file;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description, RegMap, Rw};
use tempfile::TempDir;

/// An outside core that returns its input, and has one register.
struct Mirror(String, Rw<u32>);

fn mirror(name: &str) -> Mirror {
    Mirror(name.to_owned(), Rw::at(0x10, 7))
}

impl Accelerator for Mirror {
    fn name(&self) -> &str {
        &self.0
    }

    fn registers(&self) -> Vec<Description> {
        vec![self.1.describe("SCRATCH", "Text that\nstays text: */ a | b <c> /* \\")]
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        let map = RegMap::new(csr);
        map.rw(self.1);
        let verbs = dpu_noc::interleaved::<()>(sizes, hverb, |pieces| {
            pieces.map_head(|_| Status::Ok.constant())
        });
        (verbs, map.finish())
    }
}

fn builtin(config: &str) -> NodeBuilder {
    NodeBuilder::with_builtin(Config::from_toml(config).unwrap())
}

fn sized(count: u32, pages: &str, receive: &str, sram: &str) -> NodeBuilder {
    let regions = if count > 16 { 64 } else { 2 };
    let counts = format!("queue_pairs = {count}\nslots = {count}\nregions = {regions}");
    let buffers = format!("replay_bytes = '{pages}'\ninbox_bytes = '{pages}'");
    let tables = if count > 16 {
        "[kv]\nvalues = 'memory'\nbytes = '3 GiB'\nnamespaces = 256\n\
         [reduce]\ngroups = 64\nslots = 512\npairs = 65536"
    } else {
        "[kv]\nbytes = '512 KiB'\nnamespaces = 2\n\
         [reduce]\ngroups = 2\nslots = 16\npairs = 256"
    };
    builtin(&format!(
        "{tables}\n[sizes]\n{counts}\n{buffers}\nreceive_bytes = '{receive}'\nsram_bytes = '{sram}'"
    ))
}

fn written(node: &Node) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in node.files() {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn run(folder: &TempDir, program: &str, arguments: &[&str]) {
    let output = Command::new(program).args(arguments).current_dir(folder).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && !said.to_lowercase().contains("warning"), "{said}");
}

#[test]
fn the_default_node_lints_clean() {
    hdl_testbench::lint(builtin("").build().unwrap().design()).unwrap();
}

#[test]
#[ignore = "Verilator takes over a minute for the largest"]
fn the_smallest_and_the_largest_node_lint_clean() {
    for node in [sized(16, "64 KiB", "16 KiB", "64 KiB"), sized(65536, "8 MiB", "1 MiB", "16 MiB")]
    {
        hdl_testbench::lint(node.accelerator(mirror("mirror")).build().unwrap().design()).unwrap();
    }
}

#[test]
fn icarus_accepts_it() {
    let folder = written(&builtin("").build().unwrap());
    run(&folder, "iverilog", &["-g2012", "-t", "null", "-s", "dpu_node", "-f", "files.f"]);
}

#[test]
fn yosys_accepts_it() {
    let folder = written(&builtin("").build().unwrap());
    let sources = fs::read_to_string(folder.path().join("files.f")).unwrap().replace('\n', " ");
    let script = format!("read_verilog -sv {sources}; hierarchy -check -top dpu_node");
    run(&folder, &env::var("YOSYS").unwrap_or("yosys".to_owned()), &["-q", "-p", &script]);
}

/// The command line of slang, which its Python package has only as a library.
const SLANG: &str = "
import sys, pyslang
slang = pyslang.driver.Driver()
slang.addStandardArgs()
sys.exit(not (slang.parseCommandLine(' '.join(['slang'] + sys.argv[1:])) and slang.processOptions()
              and slang.parseAllSources() and slang.runFullCompilation()))";

#[test]
fn slang_with_all_warnings_finds_only_what_is_unused() {
    let folder = written(&builtin("").build().unwrap());
    let mut slang = Command::new("/usr/bin/python3");
    slang.args(["-c", SLANG, "-Weverything", "--top", "dpu_node", "-f", "files.f"]);
    let output = slang.current_dir(&folder).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains(" 0 errors"), "{said}");
    // A block seldom reads every field of a bundle.
    let is_unused = |line: &str| {
        line.ends_with("[-Wunused-port]") || line.ends_with("[-Wunused-but-set-variable]")
    };
    let others: Vec<_> =
        said.lines().filter(|it| it.contains("warning:") && !is_unused(it)).collect();
    assert!(others.is_empty(), "{others:#?}");
}

#[test]
fn no_module_has_a_hash_or_a_serial_number_in_its_name() {
    let node = builtin("").build().unwrap();
    for file in node.design().files().iter().chain(node.plugin().files()) {
        let last_word = file.name.trim_end_matches(".sv").rsplit('_').next().unwrap();
        let is_hexadecimal = last_word.chars().all(|letter| letter.is_ascii_hexdigit());
        assert!(!is_hexadecimal || !last_word.contains(char::is_numeric), "{}", file.name);
    }
}

/// The name that a line of SystemVerilog declares, if it is a signal's.
fn declared(line: &str) -> Option<&str> {
    let code = line.split("//").next()?.rsplit("*)").next()?;
    let mut words = code.split_whitespace().filter(|it| !["input", "output"].contains(it));
    words.next().filter(|kind| ["logic", "bit"].contains(kind))?;
    Some(words.find(|word| !word.starts_with('['))?.trim_end_matches([',', ';']))
}

#[test]
fn few_signals_end_in_a_number_that_is_no_index_or_stage() {
    let (mut signals, mut numbered) = (0, 0);
    for file in builtin("").build().unwrap().design().files() {
        let names: HashSet<_> = file.text.lines().filter_map(declared).collect();
        // A stage is written `_s2`. Indices start at 0, and the numbers of namesakes at 1.
        let is_numbered = |name: &&&str| {
            name.rsplit_once('_').is_some_and(|(stem, end)| {
                end.parse::<u32>().is_ok() && !names.contains(&*format!("{stem}_0"))
            })
        };
        signals += names.len();
        numbered += names.iter().filter(is_numbered).count();
    }
    assert!(signals > 20_000 && 10 * numbered <= signals, "{numbered} of {signals}");
}

/// The plugin's constraints find them by that word.
#[test]
fn the_first_register_of_each_synchroniser_is_called_metastable() {
    let node = builtin("").build().unwrap();
    let lines = node.plugin().files().iter().flat_map(|file| file.text.lines());
    let names: Vec<_> = lines.filter(|it| it.contains("ASYNC_REG")).filter_map(declared).collect();
    let firsts = names.iter().filter(|name| name.contains("metastable")).count();
    assert!(firsts > 0 && 2 * firsts == names.len(), "{names:?}");
}

#[test]
fn the_tracker_matches_its_snapshot() {
    let node = builtin("").build().unwrap();
    let tracker = node.design().files().iter().find(|file| file.name == "dpu_tracker.sv");
    expect_file!["snapshots/dpu_tracker.sv"].assert_eq(&tracker.unwrap().text);
}

#[test]
fn the_header_compiles_as_c_and_cpp_and_agrees_with_the_abi() {
    let folder = written(&builtin("").accelerator(mirror("mirror")).build().unwrap());
    let facts = [
        "DPU_ID_ADDR == 0 && DPU_MAGIC == 0x44505544",
        "DPU_NETWORK_ADDR == 0x1000 && DPU_NETWORK_WORDS == 3",
        "DPU_NETWORK_MAC_LSB == 32 && DPU_NETWORK_MAC_WIDTH == 48",
        "DPU_COUNTER_RETRANSMITS_ADDR == 0x4100 && DPU_ACCELERATOR_NAME_1_ADDR == 0x8020",
        "DPU_ACCEL_AES_LOAD_KEY_ARGS_ADDR == 0x80004 && DPU_ACCEL_AES_LOAD_KEY_ARGS_KEY_LSB == 32",
        "DPU_ACCEL_MIRROR_INDEX == 4 && DPU_ACCEL_MIRROR_SCRATCH_ADDR == 0x90010",
        "DPU_SRAM_WINDOW_1_ADDR == 0x3208 && DPU_SRAM_WANTED_2_ADDR == 0x3308",
        "DPU_TRAFFIC_CLASS_TAGGED_LSB == 15 && DPU_CNP_INTERVAL_ADDR == 0x1400",
    ];
    let checks = facts.map(|fact| format!("static_assert({fact}, \"\");\n")).concat();
    let source = format!("#include <assert.h>\n#include \"registers.h\"\n{checks}");
    fs::write(folder.path().join("check.c"), source).unwrap();
    for language in ["c", "c++"] {
        run(&folder, "c++", &["-x", language, "-Wall", "-pedantic", "-fsyntax-only", "check.c"]);
    }
}

#[test]
fn the_manual_has_one_row_for_each_register() {
    let folder = written(&builtin("").accelerator(mirror("mirror")).build().unwrap());
    let manual = fs::read_to_string(folder.path().join("registers.md")).unwrap();
    for row in [
        "| 0x00010 | `READY` | ro | 0 `value` | Whether the tables",
        "| 0x80000 | `LOAD_KEY` | command | Arguments, from 0x80004:<br>15:0 `connection`<br>",
        "| 0x90010 | `SCRATCH` | rw | 31:0 `value` | Text that stays text: */ a \\| b \\<c>",
    ] {
        assert!(manual.lines().any(|line| line.starts_with(row)), "no {row:?} in {manual}");
    }
}

#[test]
fn the_top_module_has_exactly_its_documented_ports() {
    let node = builtin("").build().unwrap();
    let mut expected = vec!["clk".to_owned(), "rst".to_owned()];
    let stream = "tvalid tdata tkeep tlast tready";
    let registers = "awvalid awaddr awready wvalid wdata wready bvalid bresp bready \
                     arvalid araddr arready rvalid rdata rresp rready";
    let streams = ["s_axis_rx", "m_axis_tx", "s_axis_host", "m_axis_host"].map(|it| (it, stream));
    for (port, signals) in
        streams.into_iter().chain([("s_axil", registers), ("trace", "valid slots caller")])
    {
        expected.extend(signals.split(' ').map(|signal| format!("{port}_{signal}")));
    }
    let mut found: Vec<_> = node.design().ports().iter().map(|port| port.name.clone()).collect();
    found.sort();
    expected.sort();
    assert_eq!((node.design().top(), found), ("dpu_node", expected));
    assert!(node.design().files().iter().all(|file| file.name.starts_with("dpu_")));
}

#[test]
fn one_configuration_gives_the_same_bytes_and_another_a_new_hash() {
    let [first, again] = ["", "[sizes]\nslots = 4096"].map(|text| builtin(text).build().unwrap());
    assert!(first.files() == again.files());
    for other in [
        builtin("[sizes]\nslots = 2048"),
        builtin("[kv]\nnamespaces = 2"),
        builtin("[reduce]\ngroups = 2"),
        builtin("[rmt]\nenabled = false"),
        builtin("").accelerator(mirror("mirror")),
    ] {
        assert_ne!(other.build().unwrap().hash(), first.hash());
    }
}

#[test]
fn as_many_accelerators_as_the_limit_can_join() {
    let with = |count| {
        (0..count)
            .fold(builtin("builtin = []"), |node, i| node.accelerator(mirror(&format!("e{i}"))))
    };
    let paired = (0..17)
        .fold(builtin("builtin = []\n[opennic]\nsecond_port = 'node'"), |node, i| {
            node.accelerator(mirror(&format!("e{i}")))
        });
    let found = paired.build().unwrap_err().to_string();
    assert!(
        found.contains("\"e16\"") && found.ends_with("registers for 16 accelerators"),
        "{found}"
    );
    assert_eq!(with(31).build().unwrap().accelerator_names().len(), 31);
    for count in [0, 32] {
        let message = format!("a node has 1 to 31 accelerators, but this one has {count}");
        assert_eq!(with(count).build().unwrap_err().to_string(), message);
    }
}

#[test]
fn an_accelerator_that_cannot_join_is_told_why() {
    let long_name = "a".repeat(32);
    let bad_names = ["", "Upper", "9lives", "a b", "../up", &long_name];
    let mut cases = Vec::from(bad_names.map(|name| (mirror(name), "a name is 1 to 31 lower-case")));
    cases.extend(
        ["aes", "reduce", "roce"].map(|name| (mirror(name), "another block has that name")),
    );
    cases.push((Mirror("far".to_owned(), Rw::at(0x4000, 0)), "SCRATCH ends beyond its window"));
    for (accelerator, reason) in cases {
        let message = format!("the accelerator {:?} cannot join the node: {reason}", accelerator.0);
        let found =
            builtin("builtin = ['aes']").accelerator(accelerator).build().unwrap_err().to_string();
        assert!(found.starts_with(&message), "{found}");
    }
}

#[test]
fn windows_that_do_not_fit_the_sram_are_refused() {
    struct Greedy;
    impl Accelerator for Greedy {
        fn name(&self) -> &str {
            "greedy"
        }

        fn sram_bytes(&self, sizes: &Sizes) -> u32 {
            sizes.sram_bytes
        }

        fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
            mirror("greedy").build(sizes, hverb, csr)
        }
    }
    builtin("builtin = ['aes']").accelerator(Greedy).build().unwrap();
    let found = builtin("").accelerator(Greedy).build().unwrap_err().to_string();
    assert!(found.ends_with("bytes of SRAM, but `sram_bytes` is 1048576"), "{found}");
}
