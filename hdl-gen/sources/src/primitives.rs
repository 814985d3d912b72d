//! The primitives of UltraScale+, which Vivado knows without a source. The simple ones have models
//! here, after the descriptions in AMD's UG974.

use std::collections::BTreeSet;

use crate::error::is_identifier;
use crate::verilator::findings::Finding;
use crate::{BANNER, File, Place, Source};

/// How the names of those start that have no model here.
const OTHERS: [&str; 16] = [
    "xpm_", "BUFG", "CARRY4", "CARRY8", "CFGLUT5", "DSP48E", "FIFO18E", "FIFO36E", "LDCE", "LDPE",
    "LUT6_2", "RAMB18E", "RAMB36E", "URAM288", "AND2B1L", "OR2L",
];

/// Whether Vivado knows `module`.
pub fn is_primitive(module: &str) -> bool {
    let is_lut_ram = ["32", "64", "128", "256", "512"].iter().any(|depth| {
        module.strip_prefix(&format!("RAM{depth}")).is_some_and(|it| it.starts_with(['X', 'M']))
    });
    is_lut_ram || OTHERS.iter().any(|start| module.starts_with(start)) || body(module).is_some()
}

/// The model of `module`, if there is one here.
pub(crate) fn model(module: &str) -> Option<Source> {
    Some(source(module, &format!("module {module} {}\nendmodule\n", body(module)?)))
}

/// The primitives of a core that have no model. Stubs stand for them while the rest is elaborated.
#[derive(Default)]
pub(crate) struct Unmodelled {
    /// Each with the place of an instance.
    pub modules: Vec<(String, Place)>,
    /// Those that Verilator has missed so far. Every stub has them all.
    parameters: BTreeSet<String>,
    pins: BTreeSet<String>,
}

impl Unmodelled {
    /// Takes in what `error` says of a primitive, and tells whether that was news.
    pub fn learn(&mut self, error: &Finding, place: Place) -> bool {
        if let Some(module) = error.subject("Cannot find file containing module:") {
            let is_news = is_primitive(module) && self.modules.iter().all(|it| it.0 != module);
            self.modules.extend(is_news.then(|| (module.into(), place)));
            return is_news;
        }
        let missed = error.message.split('\'').nth(1).filter(|it| is_identifier(it));
        match missed.filter(|_| error.code == "PINNOTFOUND" && !self.modules.is_empty()) {
            Some(name) if error.message.starts_with("Parameter") => {
                self.parameters.insert(name.into())
            }
            Some(name) => self.pins.insert(name.into()),
            None => false,
        }
    }

    /// Whether `warning` is of a stub's pin, whose width is made up.
    pub fn explains(&self, warning: &Finding) -> bool {
        self.pins.iter().any(|pin| warning.message.contains(&format!("connection '{pin}'")))
    }

    pub fn stubs(&self) -> impl Iterator<Item = File> {
        let parameters =
            String::from_iter(self.parameters.iter().map(|it| format!(" parameter {it} = 0;")));
        let pins = Vec::from_iter(self.pins.iter().map(|it| format!("input {it}"))).join(", ");
        self.modules.iter().map(move |(module, _)| {
            source(module, &format!("module {module} ({pins});{parameters}\nendmodule\n")).file
        })
    }
}

/// Stops the build of a simulation, which a stub would only falsify.
pub(crate) fn refusal(module: &str, cause: &str) -> Source {
    source(module, &format!("`error {}\n", crate::Value::Text(cause.into())))
}

fn source(module: &str, text: &str) -> Source {
    let file = File::generated(&format!("{module}_model.sv"), &format!("{BANNER}{text}"));
    Source { is_model: true, modules: vec![module.into()], ..Source::new(file) }
}

fn body(module: &str) -> Option<String> {
    Some(match module {
        "FDRE" => flip_flop("R", 0, false),
        "FDSE" => flip_flop("S", 1, false),
        "FDCE" => flip_flop("CLR", 0, true),
        "FDPE" => flip_flop("PRE", 1, true),
        "LUT1" | "LUT2" | "LUT3" | "LUT4" | "LUT5" | "LUT6" => {
            let count: usize = module[3..].parse().ok()?;
            let inputs = Vec::from_iter((0..count).rev().map(|it| format!("I{it}"))).join(", ");
            let high = (1 << count) - 1;
            format!(
                "#(parameter [{high}:0] INIT = 0) (output O, input {inputs});\n  \
                 assign O = INIT[{{{inputs}}}];"
            )
        }
        "MUXF7" | "MUXF8" | "MUXF9" => {
            "(output O, input I0, I1, S);\n  assign O = S ? I1 : I0;".into()
        }
        "SRL16E" => shift_register(15, "Q, input A0, A1, A2, A3", "Q = bits[{A3, A2, A1, A0}]"),
        "SRLC32E" => shift_register(31, "Q, Q31, input [4:0] A", "{Q, Q31} = {bits[A], bits[31]}"),
        _ => return None,
    })
}

/// The input `force` sets it to `value`.
fn flip_flop(force: &str, value: u8, is_asynchronous: bool) -> String {
    let event = if is_asynchronous { " or posedge forced" } else { "" };
    format!(
        "#(parameter [0:0] INIT = {value}, IS_C_INVERTED = 0, IS_D_INVERTED = 0, \
         IS_{force}_INVERTED = 0)\n  (output reg Q = INIT, input C, CE, D, {force});\n  \
         wire forced = {force} ^ IS_{force}_INVERTED, clock = C ^ IS_C_INVERTED;\n  \
         always @(posedge clock{event})\n    if (forced) Q <= {value};\n    \
         else if (CE) Q <= D ^ IS_D_INVERTED;"
    )
}

fn shift_register(high: usize, ports: &str, outputs: &str) -> String {
    format!(
        "#(parameter [{high}:0] INIT = 0, parameter [0:0] IS_CLK_INVERTED = 0)\n  \
         (output {ports}, input CE, CLK, D);\n  reg [{high}:0] bits = INIT;\n  \
         wire clock = CLK ^ IS_CLK_INVERTED;\n  \
         always @(posedge clock) if (CE) bits <= {{bits[{}:0], D}};\n  assign {outputs};",
        high - 1
    )
}
