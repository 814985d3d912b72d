//! Modules and their ports.

use std::panic::Location;

use super::bundle::Bundle;
use super::interface::{Direction, Interface};
use super::signal::Signal;
use super::uint::UInt;
use crate::design::Design;
use crate::error::{ErrorKind, Site, fail};
use crate::ir::context::build;
use crate::ir::graph::{self, Graph, InstanceId, NodeId, Op, Port, TOP};
use crate::library::stream::Stream;

/// Declares an input of the top module, with one port for each field of `T`.
#[track_caller]
pub fn input<T: Bundle>(name: &str) -> T::Sig {
    top_ports(name, &T::zeros(), Direction::Forward)
}

/// Declares a stream into the top module: `<name>_valid`, the payload's ports and `<name>_ready`.
#[track_caller]
pub fn input_stream<T: Bundle>(name: &str) -> Stream<T::Sig> {
    let shape = Stream { valid: bool::zeros(), payload: T::zeros(), ready: bool::zeros() };
    top_ports(name, &shape, Direction::Forward)
}

/// Makes `value` an output of the top module. A stream's `ready` becomes an input.
#[track_caller]
pub fn output(name: &str, value: impl Interface) {
    top_ports(name, &value, Direction::Backward);
}

#[track_caller]
fn top_ports<T: Interface>(name: &str, value: &T, inward: Direction) -> T {
    let site = Location::caller();
    build(|graph| {
        graph.require_unconditional("a port");
        if graph.instance != TOP {
            let message = "only the top level declares ports: a module's are its arguments";
            graph.fail(ErrorKind::Misuse, message);
        }
    });
    map_ports(value, name, site, |graph, name, direction, leaf| {
        let (is_input, width) = (direction == inward, graph.width(leaf.peek(graph)));
        let inner = match (is_input, inward) {
            (true, _) => push_named(graph, Op::Pin(graph.domain), width, name),
            (false, Direction::Forward) => push_named(graph, Op::Wire, width, name),
            (false, Direction::Backward) => leaf.node(graph),
        };
        if is_input && inward == Direction::Backward {
            graph.assign(leaf.node(graph), inner);
        }
        let port = Port { name: name.to_owned(), is_input, inner, outer: None, site };
        graph.instances[TOP].ports.push(port);
        inner
    })
}

/// An instance whose body is being described.
pub struct Instance {
    id: InstanceId,
    parent: InstanceId,
    call: Site,
}

/// Describes one instance of a module, and returns its result as the caller sees it.
#[track_caller]
pub fn instantiate<R: Interface>(
    module: &str,
    result_names: &[&str],
    body: impl FnOnce(&Instance) -> R,
) -> R {
    let instance = build(|graph| {
        graph.require_unconditional("an instance of a module");
        let (id, parent, call) = (graph.instances.len(), graph.instance, graph.site);
        graph.instances.push(graph::Instance::new(module, parent, graph.domain, call));
        graph.instances[parent].children.push(id);
        graph.instance = id;
        Instance { id, parent, call }
    });
    let result = instance.result(body(&instance), result_names);
    build(|graph| graph.instance = instance.parent);
    result
}

impl Instance {
    /// Notes that its module is defined at the caller's line, with the doc comment `doc`.
    #[track_caller]
    pub fn define(&self, doc: &'static str) {
        build(|graph| {
            let instance = &mut graph.instances[self.id];
            (instance.origin, instance.doc) = (graph.site, doc);
        });
    }

    /// Gives the argument `name` a doc comment.
    pub fn document(&self, name: &str, doc: &'static str) {
        build(|graph| graph.instances[self.id].port_docs.push((name.to_owned(), doc)));
    }

    /// Notes the word, if any, for an argument that is a reference.
    pub fn refer(&self, word: Option<String>) {
        build(|graph| graph.instances[self.id].parameters.push(word.unwrap_or_default()));
    }

    /// Turns the caller's `value` into ports, and returns it as the body sees it.
    #[track_caller]
    pub fn argument<T: Interface>(&self, name: &str, value: T) -> T {
        let site = Location::caller();
        build(|graph| {
            let instance = &mut graph.instances[self.id];
            instance.parameters.extend(value.parameter_word(name));
            value.list_docs(name, &mut instance.port_docs);
        });
        map_ports(&value, name, site, |graph, name, direction, leaf| {
            let outer = self.in_parent(graph, |graph| leaf.node(graph));
            let width = graph.width(outer);
            if direction == Direction::Forward {
                return self.add_input(graph, name, outer, site);
            }
            let inner = push_named(graph, Op::Wire, width, name);
            let seen = self.add_output(graph, name, inner, site);
            self.in_parent(graph, |graph| graph.assign(outer, seen));
            inner
        })
    }

    fn result<R: Interface>(&self, result: R, names: &[&str]) -> R {
        let mut docs = Vec::new();
        result.list_docs("", &mut docs);
        let docs = docs.into_iter().map(|(path, doc)| (result_port(&path, names), doc));
        build(|graph| graph.instances[self.id].port_docs.extend(docs));
        map_ports(&result, "", self.call, |graph, path, direction, leaf| {
            let (name, inner) = (result_port(path, names), leaf.node(graph));
            if direction == Direction::Forward {
                return self.add_output(graph, &name, inner, self.call);
            }
            let width = graph.width(inner);
            let outer = self.in_parent(graph, |graph| graph.push(Op::Wire, width));
            graph.nodes[outer].name = Some(name.clone());
            let seen = self.add_input(graph, &name, outer, self.call);
            graph.assign(inner, seen);
            outer
        })
    }

    /// Adds a port of an embedded design, and returns it as the parent sees it.
    fn open_port(&self, port: &crate::Port, site: Site) -> UInt {
        UInt::make(|graph| {
            if !port.is_input {
                let inner = push_named(graph, Op::Pin(graph.domain), port.width, &port.name);
                return self.add_output(graph, &port.name, inner, site);
            }
            let outer = self.in_parent(graph, |graph| graph.push(Op::Wire, port.width));
            graph.nodes[outer].name = Some(port.name.clone());
            self.add_input(graph, &port.name, outer, site);
            outer
        })
    }

    fn add_input(&self, graph: &mut Graph, name: &str, outer: NodeId, site: Site) -> NodeId {
        let inner = push_named(graph, Op::Import(outer), graph.width(outer), name);
        let port = Port { name: name.to_owned(), is_input: true, inner, outer: Some(outer), site };
        graph.instances[self.id].ports.push(port);
        inner
    }

    fn add_output(&self, graph: &mut Graph, name: &str, inner: NodeId, site: Site) -> NodeId {
        let outer =
            self.in_parent(graph, |graph| graph.push(Op::Import(inner), graph.width(inner)));
        let port = Port { name: name.to_owned(), is_input: false, inner, outer: Some(outer), site };
        graph.instances[self.id].ports.push(port);
        outer
    }

    fn in_parent<R>(&self, graph: &mut Graph, action: impl FnOnce(&mut Graph) -> R) -> R {
        let site = std::mem::replace(&mut graph.site, self.call);
        graph.instance = self.parent;
        let result = action(graph);
        (graph.instance, graph.site) = (self.id, site);
        result
    }
}

/// An instance of a finished design, whose files join this one's unchanged.
///
/// It has one clock domain, the current one, and no output that follows an input within a cycle.
pub struct Embedded(Vec<(String, UInt)>);

impl Embedded {
    /// Instantiates `design`, as if it were a module called `name`. Each input must then be set.
    #[track_caller]
    pub fn new(name: &str, design: &Design) -> Self {
        if design.domains.len() != 1 {
            fail(ErrorKind::Misuse, "only a design with one clock domain can be embedded");
        }
        let (site, mut ports) = (Location::caller(), Vec::new());
        instantiate(name, &[], |instance| {
            build(|graph| graph.instances[instance.id].embedded = Some(design.clone()));
            for port in design.ports.iter().filter(|it| !["clk", "rst"].contains(&&*it.name)) {
                ports.push((port.name.clone(), instance.open_port(port, site)));
            }
        });
        Self(ports)
    }

    /// The one port called `name`, of whatever width.
    #[track_caller]
    pub(crate) fn pin(&self, name: &str) -> UInt {
        match self.0.iter().find(|it| it.0 == name) {
            Some(&(_, signal)) => signal,
            None => fail(ErrorKind::Name, format!("there is no port `{name}`")),
        }
    }

    /// The ports that carry a `T` called `name`: wires to set, if they are inputs.
    #[track_caller]
    pub fn port<T: Bundle>(&self, name: &str) -> T::Sig {
        T::zeros().map_leaves(name, &mut |name, _, shape| match self
            .0
            .iter()
            .find(|it| it.0 == name && it.1.width() == shape.width())
        {
            Some(&(_, signal)) => signal,
            None => {
                let message = format!("there is no port `{name}` of {} bits", shape.width());
                fail(ErrorKind::Name, message)
            }
        })
    }
}

/// A result's ports start with `out`, unless it is a tuple of `names`.
fn result_port(path: &str, names: &[&str]) -> String {
    let (index, rest) = path.split_at(path.find('_').unwrap_or(path.len()));
    match index.parse().ok().and_then(|index: usize| names.get(index)) {
        Some(name) => format!("{name}{rest}"),
        None if path.is_empty() => "out".to_owned(),
        None => format!("out_{path}"),
    }
}

/// Replaces each leaf that has any bits with the node that `port` gives.
fn map_ports<T: Interface>(
    value: &T,
    name: &str,
    site: Site,
    mut port: impl FnMut(&mut Graph, &str, Direction, UInt) -> NodeId,
) -> T {
    value.map_leaves(name, &mut |name, direction, leaf| {
        UInt::make(|graph| {
            graph.site = site;
            let id = leaf.peek(graph);
            if graph.width(id) == 0 { id } else { port(graph, name, direction, leaf) }
        })
    })
}

fn push_named(graph: &mut Graph, op: Op, width: usize, name: &str) -> NodeId {
    let id = graph.push(op, width);
    graph.nodes[id].name = Some(name.to_owned());
    graph.nodes[id].name_is_final = true;
    id
}
