//! The module around an outside one, which gives it its parameters, its clock and its reset.

use crate::error::{listed, require_identifier};
use crate::{BANNER, Core, Direction, Error, Port, Result};

/// The name of the outside module's instance.
pub const INSIDE: &str = "u_inside";

/// What a port of an outside module is connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pin {
    /// The current domain's clock.
    Clock,
    /// Its reset, high while it lasts.
    Reset,
    /// Its reset, low while it lasts.
    ResetLow,
    /// An input of this many bits.
    Input(usize),
    /// An input of any width, which gets the low bits of so many, or zeros above them.
    ResizedInput(usize),
    /// An input that has this value, and is of any width that can hold it.
    Tied(u64),
    /// An output of this many bits.
    Output(usize),
}

impl Pin {
    /// The width of the wrapper's port for it, and whether that is an input.
    #[doc(hidden)]
    pub fn outer(self) -> Option<(usize, bool)> {
        match self {
            Self::Input(width) | Self::ResizedInput(width) => Some((width, true)),
            Self::Output(width) => Some((width, false)),
            _ => None,
        }
    }
}

/// The wrapper's name for a port, which can be neither `clk` nor a word of C++.
pub fn outer_name(port: &str) -> String {
    format!("pin_{}", port.replace('.', "_"))
}

/// The name of the instance of the interface for a port.
pub fn bus_name(port: &str) -> String {
    format!("bus_{port}")
}

/// A port, the wrapper's name for it, and what it is connected to.
pub type Connection<'a> = (&'a Port, String, Pin);

impl Core {
    /// The port `name`, in which `_` may stand for `.`. VHDL ignores case.
    pub fn port(&self, name: &str) -> Option<&Port> {
        let is_alike = |port: &&Port| match port.name.replace('.', "_") {
            flat if self.is_vhdl => flat.trim_end_matches('_').eq_ignore_ascii_case(name),
            flat => flat == name.replace('.', "_"),
        };
        let ports = || self.ports.iter();
        ports().find(|port| port.name == name).or_else(|| ports().find(is_alike))
    }

    /// The text of the module `wrapper`, if `pins` suit the ports.
    pub fn wrapper(&self, wrapper: &str, pins: &[(String, Pin)]) -> Result<String> {
        match (self.connect(wrapper, pins), &self.memory_fault) {
            (outcome, None) => outcome,
            // It has no place, since callers take an error with one for a fault of their pins.
            (Ok(_), Some(fault)) => Err(Error::new(fault.to_string())),
            (Err(error), Some(fault)) => Err(error.and(fault)),
        }
    }

    fn connect(&self, wrapper: &str, pins: &[(String, Pin)]) -> Result<String> {
        let top = &self.name;
        require_identifier("module", wrapper)?;
        if self.sources.iter().flat_map(|it| &it.modules).any(|name| name == wrapper) {
            let message = format!("the sources of `{top}` have a module called `{wrapper}`");
            return Err(Error::new(message));
        }
        let named = Vec::from_iter(pins.iter().filter_map(|(name, _)| self.port(name)));
        let is_free = |it: &&Port| !it.has_members && !named.iter().any(|other| other.overlaps(it));
        let mut connections = Vec::<Connection>::new();
        for (name, pin) in pins {
            name.split('.').try_for_each(|part| require_identifier("port", part))?;
            let Some(port) = self.port(name) else {
                let spare = listed(self.ports.iter().filter(is_free).map(|port| &port.name));
                let lead = if spare.is_empty() { "" } else { "; not connected are " };
                let message = format!("`{top}` has no port `{name}`{lead}{spare}");
                return Err(Error::at(&self.place, message));
            };
            if connections.iter().any(|earlier| earlier.0.overlaps(port)) {
                return Err(Error::new(format!("the port `{name}` of `{top}` is connected twice")));
            }
            if let Some(message) = self.mismatch(port, *pin) {
                return Err(Error::at(&port.place, message));
            }
            connections.push((port, outer_name(name), *pin));
        }
        match self.ports.iter().filter(is_free).find(|port| port.direction == Direction::Input) {
            Some(port) => {
                let message = format!("nothing drives the input `{}` of `{top}`", port.name);
                Err(Error::at(&port.place, message))
            }
            None => Ok(self.module_around(wrapper, &connections, "")),
        }
    }

    fn mismatch(&self, port: &Port, pin: Pin) -> Option<String> {
        let (Port { name, width, .. }, top) = (port, &self.name);
        let problem = match (port.direction, pin) {
            _ if *width == 0 => "is no packed vector, so it needs a wrapper".into(),
            (_, Pin::ResizedInput(0)) => "is given no bits".into(),
            (Direction::Input, Pin::Output(_)) => "must be an output".into(),
            (Direction::Output, _) if !matches!(pin, Pin::Output(_)) => "must be an input".into(),
            (_, Pin::Input(given) | Pin::Output(given)) if given != *width => {
                format!("has a width of {width}, but is given {given} bits")
            }
            (_, Pin::Clock | Pin::Reset | Pin::ResetLow) if *width != 1 => {
                format!("has a width of {width}, but is given 1 bit")
            }
            (_, Pin::Tied(value)) if *width < 64 && value >> width != 0 => {
                let input = format!("the input `{name}` of `{top}`");
                return Some(format!("{value} does not fit the {width} bits of {input}"));
            }
            _ => return None,
        };
        Some(format!("the port `{name}` of `{top}` {problem}"))
    }

    /// The module `name`, which has the instance and these further `declarations`.
    pub(crate) fn module_around(
        &self,
        name: &str,
        connections: &[Connection],
        declarations: &str,
    ) -> String {
        let mut ports = vec!["input  logic clk".to_owned(), "input  logic rst".to_owned()];
        for (_, name, pin) in connections {
            ports.extend(pin.outer().map(|(width, is_input)| {
                format!(
                    "{} logic {}{name}",
                    if is_input { "input " } else { "output" },
                    range(width)
                )
            }));
        }
        let mut body =
            String::from_iter(self.imports.iter().map(|it| format!("  import {it}::*;\n")));
        body += declarations;
        let (wholes, assignments) = self.join_members(connections, &mut body);
        let named = |port: &str, value: &str| format!(".{port}({value})");
        let mut pins = Vec::new();
        for bus in &self.buses {
            let lead = format!("{}.", bus.port);
            let own = wholes.iter().filter(|(port, _)| port.enters_interface);
            let own = own.filter_map(|(port, it)| Some(named(port.name.strip_prefix(&lead)?, it)));
            body += &self.instance(&bus.interface, &lead, &bus_name(&bus.port), own.collect());
            pins.push(named(&bus.port, &bus_name(&bus.port)));
        }
        for (port, value) in wholes.iter().filter(|(port, _)| !port.enters_interface) {
            match port.name.contains('.') {
                true => body += &assignment(&bus_name(&port.name), value, connections, port),
                false => pins.push(named(&port.name, value)),
            }
        }
        body += &(assignments + &self.instance(&self.module, "", INSIDE, pins));
        format!(
            "{BANNER}\n/* verilator lint_off UNUSED */\n/* verilator lint_off PINMISSING */\n\
             module {name} (\n  {}\n);\n{body}endmodule\n\
             /* verilator lint_on PINMISSING */\n/* verilator lint_on UNUSED */\n",
            ports.join(",\n  ")
        )
    }

    /// Each whole port that is connected, with its value. A struct whose members are connected gets
    /// a vector in `declarations`, which the assignments that are returned fill or take apart.
    fn join_members(
        &self,
        connections: &[Connection],
        declarations: &mut String,
    ) -> (Vec<(&Port, String)>, String) {
        let (mut wholes, mut assignments) = (Vec::new(), String::new());
        for whole in self.ports.iter().filter(|port| port.name == port.whole) {
            let parts = Vec::from_iter(connections.iter().filter(|it| it.0.whole == whole.name));
            match parts[..] {
                [] => {}
                [only] if only.0.width == whole.width => wholes.push((whole, value(only))),
                _ => {
                    let vector = format!("whole_{}", whole.name.replace('.', "_"));
                    *declarations += &format!("  logic {}{vector};\n", range(whole.width));
                    for part @ (port, ..) in parts {
                        let bits = format!("{vector}[{} +: {}]", port.offset, port.width);
                        assignments += &assignment(&bits, &value(part), connections, port);
                    }
                    wholes.push((whole, vector));
                }
            }
        }
        (wholes, assignments)
    }

    /// An instance, with the parameters whose names are a word after `lead`.
    fn instance(&self, module: &str, lead: &str, name: &str, pins: Vec<String>) -> String {
        let parameters = self.parameters.iter().filter_map(|it| {
            let own = it.name.strip_prefix(lead).filter(|rest| !rest.contains('.'))?;
            Some(format!(".{own}({})", it.value))
        });
        let list = |items: Vec<String>| match items.is_empty() {
            true => "()".to_owned(),
            false => format!("(\n    {}\n  )", items.join(",\n    ")),
        };
        let parameters = Some(Vec::from_iter(parameters)).filter(|it| !it.is_empty());
        let parameters = parameters.map_or(String::new(), |it| format!(" #{}", list(it)));
        format!("  {module}{parameters} {name} {};\n", list(pins))
    }
}

fn value((port, name, pin): &Connection) -> String {
    match pin {
        Pin::Clock => "clk".into(),
        Pin::Reset => "rst".into(),
        Pin::ResetLow => "!rst".into(),
        Pin::Input(_) | Pin::Output(_) => name.clone(),
        Pin::ResizedInput(_) => format!("{}'({name})", port.width),
        Pin::Tied(value) => format!("{}'d{value}", port.width),
    }
}

/// Joins the `inner` and the `outer` name of `port`, in the direction of its pins.
fn assignment(inner: &str, outer: &str, connections: &[Connection], port: &Port) -> String {
    match connections.iter().any(|it| it.0.overlaps(port) && matches!(it.2, Pin::Output(_))) {
        true => format!("  assign {outer} = {inner};\n"),
        false => format!("  assign {inner} = {outer};\n"),
    }
}

fn range(width: usize) -> String {
    if width > 1 { format!("[{}:0] ", width - 1) } else { String::new() }
}
