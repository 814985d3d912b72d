//! The module around an outside one, which gives it its parameters, its clock and its reset.

use super::{Error, Module, Pin, Value, objections, require_identifier};
use crate::design::{Design, Port, SourceFile};

/// The wrapper's name for a port, which can be neither `clk` nor a word of C++.
pub fn outer_name(port: &str) -> String {
    format!("pin_{port}")
}

/// Checks `pins` against the module's ports. Widths are left to the tools, which know parameters.
pub fn check(module: &Module, wrapper: &str, pins: &[(String, Pin)]) -> Result<(), Error> {
    let Module { name: top, outline, .. } = module;
    require_identifier("module", wrapper)?;
    if outline.modules.concat().iter().any(|name| name == wrapper) {
        return Err(Error::new(format!("the sources of `{top}` have a module called `{wrapper}`")));
    }
    let is_connected = |name: &str| pins.iter().any(|pin| pin.0 == name);
    for (index, (name, pin)) in pins.iter().enumerate() {
        require_identifier("port", name)?;
        if pins[..index].iter().any(|earlier| earlier.0 == *name) {
            return Err(Error::new(format!("the port `{name}` of `{top}` is connected twice")));
        }
        if matches!(pin, Pin::Input(0) | Pin::ResizedInput(0) | Pin::Output(0)) {
            return Err(Error::new(format!("the port `{name}` of `{top}` is given no bits")));
        }
        match outline.port(name) {
            Some(port) if port.is_input == matches!(pin, Pin::Output(_)) => {
                let wanted = if port.is_input { "output" } else { "input" };
                let message = format!("the port `{name}` of `{top}` must be an {wanted}");
                return Err(Error::at(&port.place, message));
            }
            None if !outline.is_partial => {
                let names = outline.ports.iter().map(|port| port.name.as_str());
                let spare: Vec<_> = names.filter(|name| !is_connected(name)).collect();
                let mut message = format!("`{top}` has no port `{name}`");
                if !spare.is_empty() {
                    message += &format!("; not connected are `{}`", spare.join("`, `"));
                }
                return Err(Error::at(&outline.place, message));
            }
            _ => {}
        }
    }
    match outline.ports.iter().find(|port| port.is_input && !is_connected(&port.name)) {
        Some(port) => {
            let message = format!("nothing drives the input `{}` of `{top}`", port.name);
            Err(Error::at(&port.place, message))
        }
        None => Ok(()),
    }
}

/// The sources, and last the wrapper.
pub fn design(module: &Module, wrapper: &str, pins: &[(String, Pin)]) -> Design {
    let clocking = ["clk", "rst"].map(|name| Port { name: name.into(), width: 1, is_input: true });
    let data = pins.iter().filter_map(|(name, pin)| {
        let (Pin::Input(width) | Pin::ResizedInput(width) | Pin::Output(width)) = *pin else {
            return None;
        };
        Some(Port { name: outer_name(name), width, is_input: !matches!(pin, Pin::Output(_)) })
    });
    let ports: Vec<_> = clocking.into_iter().chain(data).collect();

    let sources = module.sources.iter().zip(&module.outline.modules);
    let mut files: Vec<_> = sources
        .map(|((name, source), modules)| SourceFile {
            name: name.clone(),
            text: source.text.clone(),
            modules: modules.clone(),
        })
        .collect();
    let is_taken = |name: &str| files.iter().any(|file| file.name == name);
    let name = super::files::free_name(&format!("{wrapper}.sv"), is_taken);
    let text = text(module, wrapper, &ports, pins);
    files.push(SourceFile { name, text, modules: vec![wrapper.to_owned()] });
    let (top, domains) = (wrapper.to_owned(), vec!["main".to_owned()]);
    Design { top, files, ports, domains, placements: Vec::new(), banked_memories: Vec::new() }
}

fn text(module: &Module, wrapper: &str, ports: &[Port], pins: &[(String, Pin)]) -> String {
    let waived = |warning: &str, line: String| {
        format!("{line} /* verilator lint_on {warning} */").replacen(
            '\n',
            &format!("\n    /* verilator lint_off {warning} */\n"),
            1,
        )
    };
    let ports = ports.iter().map(|Port { name, width, is_input }| {
        let direction = if *is_input { "input " } else { "output" };
        let range = if *width > 1 { format!("[{}:0] ", width - 1) } else { String::new() };
        format!("\n  {direction} logic {range}{name}")
    });
    let parameters = module.parameters.iter().map(|(name, it)| format!("\n    .{name}({it})"));
    let connections = pins.iter().map(|(name, pin)| {
        let line = |value: &str| format!("\n    .{name}({value})");
        match pin {
            Pin::Clock => line("clk"),
            Pin::Reset => line("rst"),
            Pin::ResetLow => line("!rst"),
            Pin::Input(_) | Pin::Output(_) => line(&outer_name(name)),
            Pin::ResizedInput(_) => waived("WIDTH", line(&outer_name(name))),
            Pin::Tied(value) => waived("WIDTH", line(&format!("64'd{value}"))),
        }
    });
    let parameters = match list(parameters) {
        none if none.is_empty() => none,
        some => format!(" #({some}\n  )"),
    };
    format!(
        "// Generated by hdl-gen. Do not edit.\n\n\
         /* verilator lint_off UNUSED */\n\
         /* verilator lint_off PINMISSING */\n\
         module {wrapper} ({}\n);\n  {}{parameters} u_inside ({}\n  );\n{}endmodule\n\
         /* verilator lint_on PINMISSING */\n\
         /* verilator lint_on UNUSED */\n",
        list(ports),
        module.name,
        list(connections),
        fit_checks(module, pins)
    )
}

/// Objects to each number that has more bits than its parameter or its input, which would drop them.
fn fit_checks(module: &Module, pins: &[(String, Pin)]) -> String {
    let check = |what: &str, name: &str, value: String, magnitude: String, sign_bits: u8| {
        let (top, bits) = (&module.name, format!("$bits(u_inside.{name})"));
        let message =
            format!("{value} does not fit the %0d bits of the {what} `{name}` of `{top}`");
        let statement = objections::statement(&message, &[&bits]);
        format!("  initial if (({magnitude} >> ({bits} - {sign_bits})) != 0) {statement}")
    };
    let ties = pins.iter().filter_map(|(name, pin)| match pin {
        Pin::Tied(it @ 2..) => Some(check("input", name, it.to_string(), format!("64'd{it}"), 0)),
        _ => None,
    });
    let parameters = module.parameters.iter().filter_map(|(name, value)| {
        let (text, magnitude, sign_bits) = match value {
            Value::Integer(it @ 2..) => (it.to_string(), format!("64'd{it}"), 0),
            Value::Integer(it @ ..-1) => (it.to_string(), format!("64'd{}", !it), 1),
            Value::Literal(it) if value.to_string() == *it => ("its value".into(), it.clone(), 0),
            _ => return None,
        };
        Some(check("parameter", name, text, magnitude, sign_bits))
    });
    match Vec::from_iter(ties.chain(parameters)).join("\n") {
        none if none.is_empty() => none,
        checks => {
            let off = "/* verilator lint_save */ /* verilator lint_off WIDTH */";
            objections::enclose(&format!("{off}\n{checks}\n/* verilator lint_restore */")) + "\n"
        }
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(",")
}
