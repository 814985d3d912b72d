//! VHDL through GHDL, whose Verilog needs corrections, against the same arithmetic in Rust.

use std::fs;

use hdl_gen::black_box::{Pin, Verilog};
use hdl_testbench::verilator::{BuildOptions, Library, Model, Sources};
use tempfile::TempDir;

/// Each operation is one that GHDL 2.0 gets wrong in Verilog, and `input` is a keyword there.
const ALU: &str = r#"library ieee; use ieee.std_logic_1164.all; use ieee.numeric_std.all;
library sums; entity Alu is
  generic (Mask : std_logic_vector; Flips : boolean := false);
  port (Op : in unsigned(3 downto 0); input, B : in signed(7 downto 0); Q : out signed(7 downto 0));
end entity;
architecture rtl of Alu is
  constant Wide : signed(71 downto 0) := x"9d0000000000000061";
  signal Result : signed(7 downto 0);
begin
  process (all) begin
    case to_integer(Op) is
      when 0 => Result <= shift_right(input, to_integer(unsigned(B(1 downto 0))));
      when 1 => Result <= input / B;
      when 2 => Result <= input rem B;
      when 3 => Result <= input mod B;
      when 4 => Result <= abs input;
      when 5 => Result <= minimum(input, B);
      when 6 => Result <= maximum(input, B);
      when 7 => Result <= resize(shift_right(Wide + input, 64), 8);
      when others => Result <= input xor signed(Mask);
    end case;
  end process;
  assert B /= 0;
  Q <= not Result when Flips else Result;
end architecture;
"#;

fn expected(op: u8, a: i8, b: i8) -> i8 {
    match op {
        0 => a >> (b & 3),
        1 => a / b,
        2 => a % b,
        3 => (a % b + b) % b,
        4 => a.abs(),
        5 => a.min(b),
        6 => a.max(b),
        7 => (((-0x63_i128 << 64) + 0x61 + i128::from(a)) >> 64) as i8,
        _ => a ^ 0x1d,
    }
}

fn alu(text: &str) -> Result<Sources, String> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("alu.vhd"), text).unwrap();
    let verilog = Verilog::new("alu").source(folder.path());
    let module = verilog.parameter("Mask", "8'h1d").parameter("Flips", 1).read();
    let inputs = [("op", Pin::Input(4)), ("input", Pin::Input(8)), ("b", Pin::Input(8))];
    let pins = inputs.into_iter().chain([("q", Pin::Output(8))]);
    let wrapped = module.and_then(|it| it.wrap("wrapped", pins)).map_err(|it| it.to_string())?;
    Ok(Sources::from(wrapped.design()))
}

#[test]
fn vhdl_computes_what_the_language_says() {
    let library = Library::build(&alu(ALU).unwrap(), &BuildOptions::default()).unwrap();
    let mut model = Model::new(&library, 1).unwrap();
    let [op, a, b, q] =
        ["op", "input", "b", "q"].map(|it| model.port(&format!("pin_{it}")).unwrap());
    for first in [-127, -100, -97, -7, 0, 6, 100] {
        for (code, second) in (0..10).flat_map(|code| [-50, -3, 1, 7].map(|it| (code, it))) {
            for (port, value) in [(op, code), (a, first as u8), (b, second as u8)] {
                model.set_u64(port, value.into());
            }
            model.eval().unwrap();
            let wanted = !expected(code, first, second);
            assert_eq!(model.get_u64(q) as i8, wanted, "{code} of {first} and {second}");
        }
    }
}

#[test]
fn a_mistake_in_vhdl_names_its_line() {
    let message = alu(&ALU.replace("abs input", "abs absent")).unwrap_err();
    assert!(message.contains("alu.vhd:16: ") && message.contains("absent"), "{message}");
}
