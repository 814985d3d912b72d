//! The layer between SystemVerilog text and a running model, on every Verilator to be had.

use std::{env, fs, path::PathBuf, thread};

use hdl_testbench::verilator::{
    BuildOptions, Error, Library, Model, Port, Sources, WaveFormat, lint, lint_with,
};

const COUNTER: &str = r#"module counter (
  input  logic        clk, rst,
  input  logic [11:0] step,
  input  logic [99:0] wide__in,
  output logic [39:0] count,
  output logic [19:0] doubled,
  output logic [99:0] wide_out
);
  assign doubled = {7'd0, step, 1'b0};
  always_ff @(posedge clk) count <= rst ? 40'd0 : count + {28'd0, step};
  always_ff @(posedge clk) wide_out <= wide__in;
  always_ff @(posedge clk) assert (step != 12'd13) else $fatal(1, "unlucky step: %0d", step);
endmodule
"#;

fn sources(top: &str, text: &str, inputs: &[(&str, usize)], outputs: &[(&str, usize)]) -> Sources {
    let ports = [(inputs, true), (outputs, false)].into_iter().flat_map(|(ports, is_input)| {
        ports.iter().map(move |&(name, width)| Port { name: name.into(), width, is_input })
    });
    let files = vec![(format!("{top}.sv"), text.into())];
    Sources { top: top.into(), files, ports: ports.collect() }
}

fn counter() -> Sources {
    let inputs = [("clk", 1), ("rst", 1), ("step", 12), ("wide__in", 100)];
    sources("counter", COUNTER, &inputs, &[("count", 40), ("doubled", 20), ("wide_out", 100)])
}

/// The default Verilator, and the newer one that `scripts/test` installs where it can.
fn each_verilator() -> impl Iterator<Item = BuildOptions> {
    let next = env::var_os("VERILATOR_NEXT").map(|program| Some(PathBuf::from(program)));
    [None].into_iter().chain(next).map(|program| {
        let mut options = BuildOptions::default();
        options.verilator = program;
        options
    })
}

fn libraries(sources: Sources) -> impl Iterator<Item = Library> {
    each_verilator().map(move |options| Library::build(&sources, &options).unwrap())
}

fn assert_counts(library: &Library) {
    let mut model = Model::new(library, 0).unwrap();
    let [clk, rst, step, count, doubled] =
        ["clk", "rst", "step", "count", "doubled"].map(|name| model.port(name).unwrap());
    model.set_u64(rst, 1);
    model.tick(clk).unwrap();
    model.set_u64(rst, 0);
    for cycle in 1..=10 {
        if cycle % 3 != 0 {
            model.set_u64(step, 0xf005);
            model.eval().unwrap();
            assert_eq!(model.get_u64(doubled), 10);
        }
        model.set_u64(step, 7);
        model.tick(clk).unwrap();
        assert_eq!(model.get_u64(count), 7 * cycle);
    }
}

#[test]
fn every_tick_is_one_edge_with_the_latest_inputs() {
    libraries(counter()).for_each(|library| assert_counts(&library));
}

#[test]
fn wide_ports_are_masked_and_zero_extended() {
    for library in libraries(counter()) {
        let mut model = Model::new(&library, 0).unwrap();
        let [clk, input, output] =
            ["clk", "wide__in", "wide_out"].map(|it| model.port(it).unwrap());
        let mut through = |bytes: &[u8]| {
            let mut result = [0xaa; 16];
            model.write_bytes(input, bytes);
            model.tick(clk).unwrap();
            model.read_bytes(output, &mut result);
            u128::from_le_bytes(result)
        };
        assert_eq!(through(&[0xff; 20]), (1 << 100) - 1);
        assert_eq!(through(&[1, 2]), 0x0201);
        assert_eq!(model.port("absent"), None);
    }
}

#[test]
fn the_seed_decides_the_initial_state_on_any_thread() {
    for library in libraries(counter()) {
        let initial = |seed| {
            let mut model = Model::new(&library, seed).unwrap();
            model.eval().unwrap();
            model.get_u64(model.port("count").unwrap())
        };
        let expected = [0, 1, u64::MAX].map(initial);
        assert!(expected[0] != expected[1] && expected[1] != expected[2]);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    (0..50).for_each(|_| assert_eq!([0, 1, u64::MAX].map(initial), expected))
                });
            }
        });
    }
}

#[test]
fn a_failed_assertion_is_an_error_of_its_own_model() {
    for library in libraries(counter()) {
        let [mut failing, mut other] = [0, 1].map(|seed| Model::new(&library, seed).unwrap());
        let [clk, step] = ["clk", "step"].map(|name| failing.port(name).unwrap());
        failing.set_u64(step, 13);
        let expected = "assertion failed in counter (counter.sv:12): unlucky step: 13";
        assert_eq!(failing.tick(clk).unwrap_err().to_string(), expected);
        assert_eq!(failing.eval().unwrap_err().to_string(), expected);
        other.tick(clk).unwrap();
    }
}

#[test]
fn logic_that_never_settles_is_an_error() {
    let text = "module ring (input logic run, output logic q); assign q = run & ~q; endmodule";
    for library in libraries(sources("ring", text, &[("run", 1)], &[("q", 1)])) {
        let mut model = Model::new(&library, 0).unwrap();
        model.set_u64(model.port("run").unwrap(), 1);
        let error = model.eval().unwrap_err();
        assert!(error.to_string().contains("converge"), "{error}");
    }
}

#[test]
fn a_library_survives_as_bytes() {
    assert!(matches!(Library::from_bytes(b"not a library"), Err(Error::Load(_))));
    for library in libraries(counter()) {
        let copy = Library::from_bytes(&library.bytes().unwrap()).unwrap();
        assert_eq!(copy.ports(), counter().ports);
        assert_counts(&copy);
    }
}

#[test]
fn the_cache_follows_the_text() {
    let (mut sources, options) = (counter(), BuildOptions::default());
    Library::build(&sources, &options).unwrap();
    assert!(Library::is_cached(&sources, &options).unwrap());
    sources.files[0].1 += "// never built\n";
    assert!(!Library::is_cached(&sources, &options).unwrap());
}

#[test]
fn waveforms_carry_the_given_times() {
    let folder = tempfile::tempdir().unwrap();
    for mut options in each_verilator() {
        let mut write = |name: &str| {
            let path = folder.path().join(name);
            options.trace = Some(WaveFormat::from_path(&path).unwrap());
            let mut model = Model::new(&Library::build(&counter(), &options).unwrap(), 0).unwrap();
            model.open_wave(&path).unwrap();
            for start in [0, 4000] {
                model.tick_recorded(model.port("clk").unwrap(), start, start + 2000).unwrap();
            }
            drop(model);
            fs::read(path).unwrap()
        };
        let vcd = String::from_utf8(write("a wave.VCD")).unwrap();
        let times: Vec<_> = vcd.lines().filter(|line| line.starts_with('#')).collect();
        assert_eq!(times, ["#0", "#2000", "#4000", "#6000"]);
        assert!(vcd.contains("1ps") && vcd.contains("wide_out"));
        // An FST header holds a tag, its length, the first time and the last.
        assert_eq!(write("wave.fst")[17..25], 6000_u64.to_be_bytes());
    }
}

#[test]
fn a_waveform_needs_a_model_built_for_it() {
    let mut model = Model::new(&libraries(counter()).next().unwrap(), 0).unwrap();
    let mut refusal = |name: &str| model.open_wave(name.as_ref()).unwrap_err().to_string();
    assert!(refusal("a.vcd").ends_with("not built to write .vcd files"));
    assert!(refusal("a.txt").ends_with("must end in .vcd or .fst"));
}

#[test]
fn inconsistent_sources_are_refused() {
    let refusal = |change: fn(&mut Sources)| {
        let mut sources = counter();
        change(&mut sources);
        Library::build(&sources, &BuildOptions::default()).unwrap_err().to_string()
    };
    assert_eq!(
        refusal(|it| it.ports[2].width = 64),
        "module `counter` has `step` as an input of 12 bits, not an input of 64 bits"
    );
    assert!(refusal(|it| it.ports[0].name = "clock".into()).ends_with("has no port `clock`"));
    assert!(refusal(|it| it.ports.truncate(6)).ends_with("`wide_out` that was not declared"));
    assert!(refusal(|it| it.files[0].0 = "../a.sv".into()).ends_with("not a plain file name"));
    assert!(refusal(|it| it.files[0].1 += "wire;").contains("counter.sv:14"));
}

#[test]
fn a_missing_verilator_or_cache_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut options = BuildOptions::default();
    options.cache_dir = Some(file.path().into());
    let error = Library::build(&counter(), &options).unwrap_err().to_string();
    assert!(error.ends_with("set HDL_CACHE_DIR to a writable folder"), "{error}");
    options.verilator = Some(file.path().join("verilator"));
    let error = Library::build(&counter(), &options).unwrap_err().to_string();
    assert!(error.ends_with("install Verilator (Debian package `verilator`)"), "{error}");
}

#[test]
fn any_lint_warning_is_an_error() {
    let mut untidy = counter();
    untidy.files[0].1 = COUNTER.replace("endmodule", "logic spare;\nendmodule");
    for options in each_verilator() {
        let lint = |sources| match &options.verilator {
            Some(program) => lint_with(sources, program),
            None => lint(sources),
        };
        let tidy = counter();
        lint(&tidy).unwrap();
        assert!(lint(&untidy).unwrap_err().to_string().contains("spare"));
    }
}

#[test]
fn a_model_of_several_translation_units_runs() {
    const STAGES: u32 = 3000;
    let mut text = "module chain (input logic clk, output logic [31:0] last);\n".to_owned();
    text += "wire [31:0] r0 = 32'd1;\n";
    for stage in 1..=STAGES {
        let from = stage - 1;
        text += &format!("logic [31:0] r{stage};\nalways_ff @(posedge clk) ");
        text += &format!("r{stage} <= (r{from} + 32'd{stage}) ^ (r{from} >> 3);\n");
    }
    text += &format!("assign last = r{STAGES};\nendmodule\n");
    let expected =
        (1..=STAGES).fold(1_u32, |value, stage| value.wrapping_add(stage) ^ (value >> 3));
    for library in libraries(sources("chain", &text, &[("clk", 1)], &[("last", 32)])) {
        let mut model = Model::new(&library, 0).unwrap();
        let [clk, last] = ["clk", "last"].map(|name| model.port(name).unwrap());
        (0..STAGES).for_each(|_| model.tick(clk).unwrap());
        assert_eq!(model.get_u64(last), expected.into());
    }
}
