//! The clocks and resets that a module needs, and the rules for its ports.

use std::collections::BTreeSet;
use std::iter::successors;

use rustc_hash::FxHashSet;

use super::netlist::Netlist;
use super::usage::Usage;
use crate::error::{Error, ErrorKind};
use crate::ir::graph::{DomainId, Graph, InstanceId, Op, TOP};
use crate::ir::names::{Namespace, check_external};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Line {
    Clock(DomainId),
    Reset(DomainId),
}

impl Line {
    pub fn both(domain: DomainId) -> [Self; 2] {
        [Self::Clock(domain), Self::Reset(domain)]
    }

    /// Its name inside `instance`.
    pub fn name(self, design: &Graph, instance: InstanceId) -> String {
        let (domain, name) = match self {
            Self::Clock(domain) if instance == TOP => {
                let clock = design.domains[domain].clock;
                if let Some(port) = &design.domains[clock].clock_port {
                    return port.clone();
                }
                (clock, "clk")
            }
            Self::Clock(domain) => (domain, "clk"),
            Self::Reset(domain) => (domain, "rst"),
        };
        if domain == design.instances[instance].domain {
            name.to_owned()
        } else {
            format!("{}_{name}", design.domains[domain].name)
        }
    }

    /// What it is made from, if it is of a `reset_when` in this module.
    pub fn outside(self, netlist: &Netlist<'_>) -> Option<Self> {
        let (Self::Clock(domain) | Self::Reset(domain)) = self;
        let outer = netlist.design.domains[domain].within?;
        netlist.resets.contains_key(&domain).then_some(match self {
            Self::Clock(_) => Self::Clock(outer),
            Self::Reset(_) => Self::Reset(outer),
        })
    }

    /// Whether it is a port of the top module, and not made there.
    fn is_from_outside(self, design: &Graph) -> bool {
        match self {
            Self::Clock(domain) => {
                design.domains[domain].clock == domain
                    && design.domains[domain].clock_signal.is_none()
            }
            Self::Reset(domain) => design.domains[domain].reset.is_none(),
        }
    }
}

/// The clocks and resets that a module, or one below it, reads.
pub type Clocking = BTreeSet<Line>;

pub fn clocking(netlist: &Netlist<'_>, usage: &Usage<'_>, of_instances: &[Clocking]) -> Clocking {
    let mut lines = Clocking::new();
    for id in usage.nodes() {
        if let Op::Register(register) = &netlist.graph.nodes[id].op {
            lines.insert(Line::Clock(register.domain));
            lines.extend(register.reset_value.map(|_| Line::Reset(register.domain)));
        }
    }
    let writes = usage.memories().flat_map(|memory| &netlist.graph.memories[memory].write);
    lines.extend(writes.map(|write| Line::Clock(write.domain)));
    lines.extend(netlist.checks.iter().flat_map(|check| Line::both(check.domain)));
    lines.extend(netlist.children.iter().flat_map(|child| &of_instances[child.id]));
    let outermost = |line| successors(Some(line), |line: &Line| line.outside(netlist)).last();
    let lines: Clocking = lines.into_iter().filter_map(outermost).collect();
    if netlist.id != TOP {
        return lines;
    }
    let shared = |line| match line {
        Line::Clock(domain) => Line::Clock(netlist.design.domains[domain].clock),
        Line::Reset(_) => line,
    };
    lines.into_iter().map(shared).collect()
}

/// An instance's clock and reset ports, its own domain's first. The top has even unused ones.
pub fn clock_ports(
    design: &Graph,
    instance: InstanceId,
    needed: &Clocking,
) -> impl Iterator<Item = (Line, String)> {
    let own = design.instances[instance].domain;
    let others = (0..design.domains.len()).filter(move |&domain| domain != own);
    let lines = [own].into_iter().chain(others).flat_map(Line::both);
    let present = lines.filter(move |line| match instance {
        TOP => line.is_from_outside(design),
        _ => needed.contains(line),
    });
    present.map(move |line| (line, line.name(design, instance)))
}

/// Checks the ports' names, and returns a namespace that holds them.
pub fn reserve(netlist: &Netlist<'_>, module: &str, needed: &Clocking) -> Result<Namespace, Error> {
    let mut namespace = Namespace::default();
    let clocks = clock_ports(netlist.design, netlist.id, needed).map(|(_, name)| name);
    for name in clocks.chain(["clk", "rst"].map(String::from)) {
        namespace.reserve(&name);
    }
    for port in &netlist.instance().ports {
        let name = &port.name;
        check_external("port", name, port.site)?;
        let message = if !namespace.reserve(name) {
            format!("`{module}` has two ports called `{name}`")
        } else if netlist.id == TOP && name == module {
            format!("`{name}` cannot name a port: Verilator confuses it with the top module")
        } else {
            continue;
        };
        return Err(Error::new(ErrorKind::Name, port.site, message));
    }
    namespace.reserve(module);
    Ok(namespace)
}

pub fn check_memories(design: &Graph) -> Result<(), Error> {
    let handles: FxHashSet<_> = design.memories.iter().map(|memory| memory.handle).collect();
    for port in design.instances.iter().flat_map(|instance| &instance.ports) {
        if port.outer.into_iter().chain([port.inner]).any(|node| handles.contains(&node)) {
            let message = format!("the port `{}` is a memory: pass its words instead", port.name);
            return Err(Error::new(ErrorKind::Misuse, port.site, message));
        }
    }
    Ok(())
}
