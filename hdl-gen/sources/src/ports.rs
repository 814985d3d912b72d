//! The ports of an elaborated module, with interfaces and structs taken apart.

use crate::Place;
use crate::outline::Bus;
use crate::verilator::tree::{Node, Shape};

/// Who drives a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The design around the module.
    Input,
    /// The module.
    Output,
    /// It is an `inout`, or in an interface without a modport.
    Either,
}

/// A port of an outside module, or a member of one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Such as `clk`, or `s_axis.tdata` for a member of an interface or a struct.
    pub name: String,
    /// Who drives it.
    pub direction: Direction,
    /// Its bits, with the parameters that were given. It has none if it cannot be connected, as an
    /// unpacked array cannot.
    pub width: usize,
    /// Whether it is a struct, whose members are ports too.
    pub has_members: bool,
    /// Where it is declared.
    pub place: Place,
    /// The port, or the signal of an interface, that it is a part of.
    pub(crate) whole: String,
    /// Its lowest bit in that.
    pub(crate) offset: usize,
    /// Whether that is an input of the interface itself, as a clock may be.
    pub(crate) enters_interface: bool,
}

impl Port {
    /// Whether it is `other`, or one of them is a member of the other.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.whole == other.whole
            && self.offset < other.offset + other.width.max(1)
            && other.offset < self.offset + self.width.max(1)
    }
}

/// The ports of `module`. `interface` gives the elaborated interface of a bus.
pub fn ports<'a>(
    module: Node<'a>,
    buses: &[Bus],
    interface: impl Fn(&Bus) -> Option<Node<'a>>,
    place: impl Fn(Node) -> Place,
) -> Vec<Port> {
    let mut ports = Vec::new();
    for variable in module.children("var") {
        let mut add = |name: String, signal: Node, direction, enters_interface| {
            let (whole, place) = (name.clone(), place(variable));
            let (width, has_members, offset) = (0, false, 0);
            let port = Port {
                name,
                direction,
                width,
                has_members,
                place,
                whole,
                offset,
                enters_interface,
            };
            take_apart(port, &signal.shape(), &mut ports);
        };
        if let Some(direction) = variable.direction() {
            add(variable.name(), variable, direction, false);
        }
        let bus = buses.iter().find(|bus| bus.port == variable.name());
        let Some((bus, interface)) = bus.and_then(|bus| Some((bus, interface(bus)?))) else {
            continue;
        };
        let modport = interface.children("modport").find(|it| Some(it.name()) == bus.modport);
        for signal in interface.children("var").filter(|it| it.value().is_none()) {
            let enters_interface = signal.direction() == Some(Direction::Input);
            let direction = match modport {
                _ if enters_interface => Some(Direction::Input),
                None => Some(Direction::Either),
                Some(modport) => (modport.children("modportvarref"))
                    .find(|it| it.name() == signal.name())
                    .and_then(|it| it.direction()),
            };
            if let Some(direction) = direction {
                add(format!("{}.{}", bus.port, signal.name()), signal, direction, enters_interface);
            }
        }
    }
    ports
}

fn take_apart(port: Port, shape: &Shape, ports: &mut Vec<Port>) {
    let width = shape.width().unwrap_or(0);
    let members = match shape {
        Shape::Struct(members) if width > 0 => &members[..],
        _ => &[],
    };
    ports.push(Port { width, has_members: !members.is_empty(), ..port.clone() });
    let mut offset = port.offset + width;
    for (name, member) in members {
        offset -= member.width().unwrap_or(0);
        let name = format!("{}.{name}", port.name);
        take_apart(Port { name, offset, ..port.clone() }, member, ports);
    }
}
