//! Models that skip logic at rest, cycle for cycle beside those that Verilator wrote.

use std::{env, path::PathBuf};

use hdl_testbench::verilator::{BuildOptions, Library, Model, Port, Sources};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Verilog as people write it, with two clocks, an asynchronous reset, and state without a reset.
const MEDLEY: &str = r#"module medley (
  input  logic         clk, other_clk, rst_n, write, take,
  input  logic [7:0]   address,
  input  logic [15:0]  strobes,
  input  logic [127:0] data,
  output logic [127:0] word, delayed, patched,
  output logic [199:0] sum,
  output logic [15:0]  mixed, crossed, swapped, ticks, total,
  output logic [7:0]   peeked, crc
);
  logic [127:0] words [256];
  logic [127:0] line [3];
  logic [15:0] left, right, gray, first, next;
  logic [1:0] state;
  logic [383:0] long_word;
  localparam logic [127:0] word_mask = 128'h9e3779b9_7f4a7c15_f39cc060_5cedc834;

  always_ff @(posedge clk) begin
    for (int i = 0; i < 16; i++)
      if (write && strobes[i]) words[address][8 * i +: 8] <= data[8 * i +: 8];
    if (take) word <= words[address];
    line[0] <= word;
    line[1] <= line[0];
    line[2] <= line[1];
    delayed <= line[2];
    if (write) patched[7'(address[5:0]) +: 8] <= data[7:0];
    if (take) sum <= (sum << address[2:0]) + {72'd0, data};
    if (take) {left, right} <= {right ^ strobes, left};
  end

  // Logic that both an input and a register change.
  always_comb begin
    next = left;
    if (state == 2'd2) next = right;
    if (take) next[3:0] = address[3:0];
  end
  assign mixed = next ^ strobes;
  assign peeked = words[address][7:0];

  always_ff @(posedge clk or negedge rst_n)
    if (!rst_n) begin
      state <= 2'd0;
      ticks <= 16'd0;
    end else begin
      ticks <= ticks + 16'd1;
      case (state)
        2'd0: if (write) state <= 2'd1;
        2'd1: if (ticks[3:0] == 4'd0) state <= 2'd2;
        default: if (take) state <= 2'd0;
      endcase
    end

  always @(posedge clk) begin : adder
    logic [15:0] partial;
    partial = 16'd0;
    for (int i = 0; i < 128; i++) partial = partial + 16'(word[i]);
    total <= partial;
    swapped <= {<<8{next}};
    for (int i = 0; i < 4; i++) crc[i] <= ^({word, delayed, patched} & {12{32'h04c11db7 << i}});
    for (int i = 4; i < 8; i++) crc[i] <= ^(long_word & {word_mask, word_mask << i, ~word_mask >> i});
    if (take) long_word <= {data, word, ~data};
    gray <= left ^ (left >> 1);
  end

  always_ff @(posedge other_clk) {crossed, first} <= {first, gray};
endmodule
"#;

/// An assertion that fails long after its block has last had anything to do.
const LATE: &str = r#"module late (input logic clk, arm, output logic [7:0] count);
  always_ff @(posedge clk) count <= arm ? count + 8'd1 : 8'd0;
  always_ff @(posedge clk) if (arm) assert (count != 8'd99) else $fatal(1, "count is %0d", count);
endmodule
"#;

const WORDY: &str = r#"module wordy (input logic clk, arm, output logic [7:0] count);
  string text = "";
  always @(posedge clk) begin
    text = arm ? {text, "a"} : "";
    count <= 8'(text.len());
  end
endmodule
"#;

/// `$random` writes its seed, which another block reads.
const SEEDED: &str = r#"module seeded (input logic clk, arm, output logic [7:0] count);
  integer seed = 1, drawn;
  always @(posedge clk) if (arm) drawn <= $random(seed);
  always @(negedge clk) count <= seed[7:0] ^ (arm ? 8'd0 : drawn[7:0]);
endmodule
"#;

fn sources(top: &str, text: &str, inputs: &[(&str, usize)], outputs: &[(&str, usize)]) -> Sources {
    let port =
        |is_input| move |&(name, width): &(&str, _)| Port { name: name.into(), width, is_input };
    let ports = inputs.iter().map(port(true)).chain(outputs.iter().map(port(false))).collect();
    Sources { top: top.into(), files: vec![(format!("{top}.sv"), text.into())], ports }
}

/// A model from the default Verilator, and one from the newer one if that is there.
fn models(sources: &Sources, is_plain: bool) -> Vec<Model> {
    let next = env::var_os("VERILATOR_NEXT").map(|program| Some(PathBuf::from(program)));
    let model = |verilator| {
        let mut options = BuildOptions::default();
        (options.verilator, options.is_plain) = (verilator, is_plain);
        Model::new(&Library::build(sources, &options).unwrap(), 7).unwrap()
    };
    [None].into_iter().chain(next).map(model).collect()
}

#[test]
fn skipping_changes_no_output_in_any_cycle() {
    let inputs = [("clk", 1), ("other_clk", 1), ("rst_n", 1), ("write", 1), ("take", 1)];
    let inputs = [&inputs[..], &[("address", 8), ("strobes", 16), ("data", 128)]].concat();
    let wide = [("word", 128), ("delayed", 128), ("patched", 128), ("sum", 200), ("peeked", 8)];
    let narrow = ["mixed", "crossed", "swapped", "ticks", "total"].map(|name| (name, 16));
    let outputs = [&wide[..], &narrow, &[("crc", 8)]].concat();
    let sources = sources("medley", MEDLEY, &inputs, &outputs);
    for (mut skipping, mut plain) in models(&sources, false).into_iter().zip(models(&sources, true))
    {
        assert_eq!(skipping.set_skipping(true), None);
        assert!(plain.set_skipping(true).is_some());
        let mut random = ChaCha8Rng::seed_from_u64(0);
        for step in 0..100_000 {
            // Busy spells alternate with those in which little but the clocks moves.
            let chance = [0.5, 0.02, 0.002][step / 1000 % 3];
            for &(name, _) in &inputs {
                if random.random_bool(if name.ends_with("clk") { 0.7 } else { chance }) {
                    let value: [u8; 16] = random.random();
                    for model in [&mut skipping, &mut plain] {
                        model.write_bytes(model.port(name).unwrap(), &value);
                    }
                }
            }
            let [seen, expected] = [&mut skipping, &mut plain].map(|model| {
                model.eval().unwrap();
                let read = |&(name, _): &(&'static str, _)| {
                    let mut bytes = [0; 25];
                    model.read_bytes(model.port(name).unwrap(), &mut bytes);
                    (name, bytes)
                };
                outputs.iter().map(read).collect::<Vec<_>>()
            });
            assert_eq!(seen, expected, "in step {step}");
        }
    }
}

/// Ticks a model for long with `arm` low, and then with it high. Returns how that ended.
fn arm_for(model: &mut Model, cycles: usize) -> Result<u64, String> {
    let [clk, arm, count] = ["clk", "arm", "count"].map(|name| model.port(name).unwrap());
    (0..50).for_each(|_| model.tick(clk).unwrap());
    model.set_u64(arm, 1);
    (0..cycles).try_for_each(|_| model.tick(clk)).map_err(|error| error.to_string())?;
    let count = model.get_u64(count);
    model.set_u64(arm, 0);
    Ok(count)
}

#[test]
fn an_assertion_at_rest_fails_in_its_own_cycle() {
    for mut model in
        models(&sources("late", LATE, &[("clk", 1), ("arm", 1)], &[("count", 8)]), false)
    {
        assert_eq!(model.set_skipping(true), None);
        assert_eq!(arm_for(&mut model, 99), Ok(99));
        assert!(arm_for(&mut model, 100).unwrap_err().contains("count is 99"));
    }
}

#[test]
fn a_function_that_writes_its_argument_wakes_those_who_read_that() {
    let sources = sources("seeded", SEEDED, &[("clk", 1), ("arm", 1)], &[("count", 8)]);
    for (mut model, mut plain) in models(&sources, false).into_iter().zip(models(&sources, true)) {
        let draw = |model: &mut Model| [3, 4, 5].map(|cycles| arm_for(model, cycles).unwrap());
        let expected = draw(&mut plain);
        assert_ne!(expected[0], expected[1]);
        assert_eq!(draw(&mut model), expected);
    }
}

#[test]
fn a_model_with_unknown_code_runs_in_full_and_says_why() {
    for mut model in
        models(&sources("wordy", WORDY, &[("clk", 1), ("arm", 1)], &[("count", 8)]), false)
    {
        assert!(model.set_skipping(true).unwrap().starts_with("its C++ has `"));
        assert_eq!(arm_for(&mut model, 20), Ok(20));
    }
}
