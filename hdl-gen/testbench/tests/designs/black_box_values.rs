//! What an outside module is given: parameters, tied inputs and memory files.

use std::path::PathBuf;
use std::{env, fs};

use hdl_gen::black_box::{BlackBox, Error, Module, Pin, Value, Verilog};
use hdl_testbench::verilator::{BuildOptions, Library, Model, Sources};
use tempfile::TempDir;

const HEADER: &str = "package names; localparam TEXT = \"slow\", NUMBER = 3; \
typedef enum logic [2:0] {SLOW, FAST = 5} mode_t; endpackage
`define NAME \"absent.hex\"
`define LOAD(file) $readmemh(file, rom)
";

/// A module whose third line after the header has `parameters`, and whose next has `body`. It shows
/// its `rom` of four bytes, highest address first.
fn core(parameters: &str, body: &str, given: &[(&str, Value)], k: u64) -> Result<BlackBox, String> {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    let ports = "(input [3:0] k, output [31:0] q); logic [7:0] rom [4] = '{default: 0};";
    let source = format!(
        "{HEADER}module core #(parameter {parameters}) {ports}\n{body}\n\
         assign q = {{rom[3], rom[2], rom[1], rom[0]}}; endmodule"
    );
    fs::create_dir(path("tables")).unwrap();
    for (name, text) in [
        ("core.sv", source.as_str()),
        ("three.hex", "0a 0b 0c"),
        ("five.hex", "1 2 3 4 5"),
        ("placed.hex", "@2 0a 0b"),
        ("garbled.hex", "0a\n0g"),
        ("tables/t1.hex", "11 22"),
    ] {
        fs::write(path(name), text).unwrap();
    }
    let verilog = Verilog::new("core").source(path("core.sv")).include_dir(folder.path());
    let verilog = verilog.memory_file(path("tables/t1.hex"));
    let verilog = given.iter().fold(verilog, |all, it| all.parameter(it.0, it.1.clone()));
    let pins = [("k", Pin::Tied(k)), ("q", Pin::Output(32))];
    let wrapped = |module: Result<Module, Error>| {
        module.and_then(|it| it.wrap("wrapped", pins)).map_err(|it| it.to_string())
    };
    let core = wrapped(verilog.clone().read());
    // Both Verilators must agree, if there are two. Each has its own words after the last colon.
    if let Some(next) = env::var_os("VERILATOR_NEXT").map(PathBuf::from) {
        let gist = |core: Result<BlackBox, String>| {
            core.map(drop).map_err(|it| it.splitn(3, ": ").take(2).collect::<String>())
        };
        assert_eq!(gist(wrapped(verilog.read_with(&next))), gist(core.clone()));
    }
    core
}

fn verdict(core: Result<BlackBox, String>) -> Result<(), String> {
    core.map(drop)
}

#[track_caller]
fn is_refused(core: Result<BlackBox, String>, cause: &str) {
    let message = verdict(core).expect_err(cause);
    assert!(message.contains(cause), "no `{cause}` in: {message}");
}

fn simulate(core: &BlackBox) -> Result<u64, String> {
    let library = Library::build(&Sources::from(core.design()), &BuildOptions::default()).unwrap();
    let mut model = Model::new(&library, 1).unwrap();
    model.eval().map_err(|it| it.to_string())?;
    Ok(model.get_u64(model.port("pin_q").unwrap()))
}

fn with(declaration: &str, value: impl Into<Value>) -> Result<BlackBox, String> {
    core(declaration, "", &[("P", value.into())], 0)
}

#[test]
fn a_string_is_no_number() {
    let numbers = ["int P = 0", "[7:0] P = 8'h41", "P = 5", "real P = 1.5", "P = names::NUMBER"];
    for declaration in numbers.into_iter().chain(["A = \"a\", P = A == \"b\" ? 1 : 2", "int P"]) {
        for text in ["1", ""] {
            let cause =
                "core.sv:4: the parameter `P` of `core` is a number, but is given the string";
            is_refused(with(declaration, text), cause);
        }
    }
    for text in ["0x10", "fast"] {
        let cause =
            format!("core.sv:4: the parameter `P` of `core` is a number, and cannot be `{text}`");
        is_refused(with("int P = 0", text), &cause);
    }
    is_refused(with("Q = 1", "1"), "`P` of `core` is not declared");
    is_refused(with("P = \"TRUE\"", 1), "`P` of `core` is text, but is given the number 1");
}

#[test]
fn a_parameter_may_be_an_expression_an_enum_a_real_or_a_type() {
    let parameters = "int N = 0, names::mode_t MODE = names::SLOW, real GAIN = 1.0, type T = logic";
    let body = "initial rom = '{8'(N), 8'(MODE), 8'($rtoi(GAIN * 100)), 8'($bits(T))};";
    let given = [
        ("N", "2**4 + names::NUMBER".into()),
        ("MODE", "names::FAST".into()),
        ("GAIN", Value::real(0.5)),
        ("T", "logic [6:0]".into()),
    ];
    assert_eq!(simulate(&core(parameters, body, &given, 0).unwrap()), Ok(0x0732_0513));
    is_refused(with("[3:0] P = 0", "2**4"), "2**4 does not fit the 4 bits");
    is_refused(with("int P = 0", Value::real(0.5)), "0.5 is no whole number");
}

#[test]
fn a_variable_that_is_set_with_both_kinds_of_assignment_is_taken() {
    let body = "reg [7:0] sum; always @* sum = k + 8'd1; always @(posedge k[3]) sum <= 0; \
                always @* rom[0] = sum;";
    let core = core("P = 0", body, &[], 2).unwrap();
    assert_eq!(simulate(&core), Ok(3));
}

#[test]
fn text_is_for_a_parameter_that_is_declared_so() {
    let texts = ["string P", "P = \"\"", "[63:0] P = \"fast\"", "P = `NAME", "P = names::TEXT"];
    for declaration in texts.into_iter().chain(["A = \"ab\", P = {A, \".hex\"}", "P = \",\""]) {
        assert_eq!(verdict(with(declaration, "1")), Ok(()), "{declaration}");
    }
    assert_eq!(verdict(with("P = \",\"", 10)), Ok(()));
    let file = core("[127:0] P = 0", "initial $readmemh(P, rom);", &[("P", "three.hex".into())], 0);
    assert_eq!(simulate(&file.unwrap()), Ok(0x0c_0b0a));
}

#[test]
fn a_number_must_fit_its_parameter_or_its_input() {
    let quiet = "/* verilator lint_off WIDTH */ [7:0] P = 0";
    for (declaration, value, cause) in [
        (quiet, Value::from(256), "core.sv:4: 256 does not fit the 8 bits of the parameter `P`"),
        (quiet, (-129).into(), "-129 does not fit the 8 bits"),
        (quiet, "12'h100".into(), "its value does not fit the 8 bits"),
        ("int P = 0", (1 << 32).into(), "4294967296 does not fit the 32 bits"),
        ("bit P = 0", 2.into(), "2 does not fit the 1 bits"),
    ] {
        is_refused(with(declaration, value), cause);
    }
    for value in [Value::from(255), (-128).into(), "64'hff".into()] {
        assert_eq!(verdict(with(quiet, value)), Ok(()));
    }
    assert_eq!(verdict(with("P = 1'b0", 1 << 40)), Ok(()), "without a type it takes any width");

    assert_eq!(verdict(core("P = 0", "", &[], 15)), Ok(()));
    let cause = "17 does not fit the 4 bits of the input `k` of `core`";
    is_refused(core("P = 0", "", &[], 17), cause);
}

#[test]
fn a_missing_memory_file_is_refused_however_it_is_named() {
    let loading =
        |parameters: &str, call: &str| core(parameters, &format!("initial {call};"), &[], 0);
    for (parameters, file) in [
        ("P = \"absent.hex\"", "P"),
        ("string P = \"absent.hex\"", "P"),
        ("P = 0", "`NAME"),
        ("P = \"abs\"", "{P, \"ent.hex\"}"),
        ("P = \"ent\"", "$sformatf(\"abs%s.hex\", P)"),
    ] {
        let core = loading(parameters, &format!("$readmemh({file}, rom)"));
        is_refused(core, "core.sv:5: the memory file `absent.hex` is missing");
    }
    for (file, cause) in [
        ("", "the memory file `` is missing"),
        ("Jo's 5% <ä> & ö", "the memory file `Jo's 5% <ä> & ö` is missing"),
        ("garbled.hex", "`garbled.hex` cannot be read at line 2"),
        ("five.hex", "`five.hex` has words outside its memory"),
    ] {
        is_refused(loading(&format!("P = \"{file}\""), "$readmemh(P, rom)"), cause);
    }
    is_refused(
        loading("P = 0", "`LOAD(`NAME)"),
        "core.sv:5: the memory file `absent.hex` is missing",
    );
    assert_eq!(verdict(loading("P = \"\"", "if (P != \"\") $readmemh(P, rom)")), Ok(()));
}

#[test]
fn a_name_that_only_a_run_gives_is_loaded_or_stops_the_simulation() {
    let run = |last: u8| {
        let call = "$readmemh($sformatf(\"tables/t%0d.hex\", i), rom)";
        let core =
            core("P = 0", &format!("initial for (int i = 1; i <= {last}; i++) {call};"), &[], 0);
        assert_eq!(verdict(core.clone()), Ok(()));
        simulate(&core.unwrap())
    };
    assert_eq!(run(1), Ok(0x2211));
    assert!(run(2).unwrap_err().contains("the memory file `tables/t2.hex` is missing"));
}

#[test]
fn a_memory_is_loaded_from_its_start_towards_its_finish() {
    let loading =
        |arguments: &str| core("P = 1", &format!("initial $readmemh({arguments});"), &[], 0);
    for (arguments, words) in [
        ("\"three.hex\", rom, P, 2", 0x000b_0a00),
        ("\"five.hex\", rom, 3, P", 0x0102_0300),
        ("\"placed.hex\", rom, 3, 0", 0x000a_0b00),
        ("{\"t\", \"1.hex\"}, rom, 2", 0x2211_0000),
    ] {
        assert_eq!(verdict(loading(arguments)), Ok(()));
        assert_eq!(simulate(&loading(arguments).unwrap()), Ok(words), "{arguments}");
    }
    let halves = "initial for (int i = 0; i < 4; i += 2) $readmemh(\"three.hex\", rom, i, i + 1);";
    assert_eq!(verdict(core("P = 0", halves, &[], 0)), Ok(()));
    is_refused(loading("\"placed.hex\", rom, 0, 1"), "has an address outside its range");
    is_refused(loading("\"three.hex\", rom, 0, 4"), "is loaded to addresses outside its memory");
    is_refused(loading("\"three.hex\", rom, 2"), "has words outside its memory");
}
