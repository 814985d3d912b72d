//! Outside modules that are compiled apart from their design, against the same design in one piece.

use std::{env, fs};

use hdl_gen::Design;
use hdl_gen::black_box::{BlackBox, Pin, Verilog};
use hdl_gen::prelude::*;
use hdl_testbench::verilator::{BuildOptions, Library, Model, Part, Sources, WaveFormat};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// It has a combinational path, registers on both edges, and a coarse time scale.
const MIXER: &str = "`timescale 1ns/1ns
module mixer (input logic clk, rst, input logic [79:0] a, output logic [79:0] at_once, sum, late,
    output logic [31:0] now);
  assign at_once = ~a ^ sum;
  always_ff @(posedge clk or posedge rst) if (rst) sum <= 0; else sum <= sum + a + 80'd1;
  always_ff @(negedge clk) late <= sum ^ a;
  always_ff @(posedge clk) now <= 32'($time);
endmodule
";
const OUTPUTS: [&str; 4] = ["at_once", "late", "held", "now"];

fn mixer(text: &str) -> BlackBox {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mixer.sv"), text).unwrap();
    let module = Verilog::new("mixer").source(folder.path().join("mixer.sv")).read().unwrap();
    let inputs = [("clk", Pin::Clock), ("rst", Pin::Reset), ("a", Pin::Input(80))];
    let outputs = ["at_once", "sum", "late"].map(|name| (name, Pin::Output(80)));
    let pins = inputs.into_iter().chain(outputs).chain([("now", Pin::Output(32))]);
    module.wrap("mixer_box", pins).unwrap()
}

#[module]
fn mixed(mixer: &BlackBox, a: UInt) -> [UInt; 4] {
    let mixer = mixer.instance();
    mixer.port("a").set(a);
    ["at_once", "sum", "late", "now"].map(|name| mixer.port(name))
}

/// Two mixers in a row, with logic between them and a register that closes the ring.
fn ring(mixer: &BlackBox) -> Sources {
    let design = Design::new("ring", || {
        let held = reg(uint(80, 0));
        let [first, sum, ..] = mixed(mixer, held ^ input::<U<80>>("a").sample(true.constant()));
        let [at_once, _, late, now] = mixed(mixer, first + sum);
        held.set(at_once);
        OUTPUTS.into_iter().zip([at_once, late, held, now]).for_each(|(name, it)| output(name, it));
    });
    Sources::from(&design.unwrap())
}

/// Options that take `mixer` apart, for the default Verilator and for the newer one.
fn apart(mixer: &BlackBox) -> impl Iterator<Item = BuildOptions> {
    let part = Part { name: "mine".into(), sources: Sources::from(mixer.design()) };
    [None].into_iter().chain(env::var_os("VERILATOR_NEXT").map(Some)).map(move |program| {
        let mut options = BuildOptions::default();
        (options.verilator, options.parts) = (program.map(Into::into), vec![part.clone()]);
        options
    })
}

/// The outputs after each cycle since the reset.
fn outputs(model: &mut Model) -> Vec<[u128; 4]> {
    let [clk, rst, a] = ["clk", "rst", "a"].map(|name| model.port(name).unwrap());
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let cycle = |cycle: u64| {
        model.set_u64(rst, (cycle % 50 < 3).into());
        model.write_bytes(a, &random.random::<[u8; 10]>());
        model.tick_recorded(clk, 4000 * cycle, 4000 * cycle + 2000).unwrap();
        OUTPUTS.map(|name| {
            let mut bytes = [0; 16];
            model.read_bytes(model.port(name).unwrap(), &mut bytes);
            u128::from_le_bytes(bytes)
        })
    };
    Vec::from_iter((0..200).map(cycle)).split_off(3)
}

#[test]
fn parts_behave_as_they_do_in_one_piece_and_an_edit_spares_the_rest() {
    let (mixer, edited) = (mixer(MIXER), mixer(&MIXER.replace("80'd1", "80'd2")));
    let run = |mixer, options: &BuildOptions| {
        outputs(&mut Model::new(&Library::build(&ring(mixer), options).unwrap(), 0).unwrap())
    };
    let expected = run(&mixer, &BuildOptions::default());
    assert_eq!(expected[10][3], 4 * 13 + 2, "$time counts the module's nanoseconds");
    for (options, after_edit) in apart(&mixer).zip(apart(&edited)) {
        assert_eq!(run(&mixer, &options), expected);
        assert!(Library::is_cached_but_for_parts(&ring(&edited), &after_edit).unwrap());
    }
    assert_ne!(run(&edited, &apart(&edited).next().unwrap()), expected);
}

#[test]
fn one_waveform_has_the_design_and_each_instance_of_a_part() {
    let (mixer, folder) = (mixer(MIXER), tempfile::tempdir().unwrap());
    for mut options in apart(&mixer) {
        options.trace = Some(WaveFormat::Vcd);
        let mut model = Model::new(&Library::build(&ring(&mixer), &options).unwrap(), 0).unwrap();
        model.open_wave(&folder.path().join("ring.vcd")).unwrap();
        let [.., late, _, _] = *outputs(&mut model).last().unwrap();
        drop(model);
        let wave = fs::read_to_string(folder.path().join("ring.vcd")).unwrap();
        assert!(wave.contains("module ring ") && wave.contains("module mine "));
        let (_, second) = wave.split_once("module mine_1 ").unwrap();
        let (_, inside) = second.split_once("module u_inside ").unwrap();
        let declaration = inside.lines().find(|line| line.contains(" late ")).unwrap();
        let code = declaration.split_whitespace().nth(3).unwrap();
        let latest = wave.lines().rev().find_map(|it| it.strip_suffix(&format!(" {code}")));
        assert_eq!(u128::from_str_radix(&latest.unwrap()[1..], 2), Ok(late));
    }
}
