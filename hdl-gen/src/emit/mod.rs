//! Writes a checked graph as SystemVerilog.
//!
//! Each instance is written by itself: [`netlist`] simplifies it, [`usage`] finds what is alive,
//! [`gating`] and [`wires`] group its [`statements`], [`naming`] names things, and [`module`] lays out
//! the text. Instances that come out the same then share one module, which [`variants`] names.

mod expression;
mod gating;
mod inlining;
mod module;
mod naming;
mod netlist;
mod physical;
mod ports;
mod process;
mod signals;
mod statements;
mod text;
mod usage;
mod variants;
mod wires;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::black_box::add_file;
use crate::design::{Design, Port, SourceFile};
use crate::error::{Error, ErrorKind};
use crate::ir::graph::{Graph, Instance, InstanceId, Storage, TOP};
use crate::ir::names::check_external;
use module::CHILD_NAME;
use netlist::Netlist;
use ports::{Clocking, Line};
use text::comment;
use variants::Variant;

/// Verilator compiles a copy of an inlined module for each instance. From this size of ROM and this
/// number of instances on, one shared copy compiles several times faster.
const LARGE_ROM_BITS: usize = 1024;
const MANY_INSTANCES: usize = 4;

/// One module, before it and its children have their final names.
struct Definition {
    name: String,
    body: String,
    /// What each child is, in the order of the body's [`CHILD_NAME`]s.
    children: Vec<Child>,
    /// Its comments are those of the first.
    instances: Vec<InstanceId>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Child {
    Definition(usize),
    /// The top module of an embedded design.
    Embedded(String),
}

pub fn design(graph: &Graph, prefix: &str) -> Result<Design, Error> {
    let mut nodes = vec![Vec::new(); graph.instances.len()];
    for (id, node) in graph.nodes.iter().enumerate() {
        nodes[node.instance].push(id);
    }
    ports::check_memories(graph)?;
    let embedded = embedded_files(graph, prefix)?;

    let mut definitions = Vec::new();
    let mut known = FxHashMap::default();
    let mut definition_of = vec![0; graph.instances.len()];
    let mut clocking = vec![Clocking::new(); graph.instances.len()];
    let mut child_names = vec![Vec::new(); graph.instances.len()];
    for id in children_first(graph) {
        let instance = &graph.instances[id];
        if instance.embedded.is_some() {
            clocking[id] = Line::both(instance.domain).into();
            continue;
        }
        let name = format!("{prefix}{}", instance.module);
        check_external("module", &name, instance.site)?;
        let netlist = Netlist::new(graph, id, &nodes[id]);
        let (body, needs, names) = module::write(&netlist, &name, &clocking)?;
        let child = |&id: &InstanceId| match &graph.instances[id].embedded {
            Some(design) => Child::Embedded(design.top.clone()),
            None => Child::Definition(definition_of[id]),
        };
        let children: Vec<_> = instance.children.iter().map(child).collect();
        (clocking[id], child_names[id]) = (needs, names);
        let logic = (name.clone(), body.code().to_owned(), children.clone());
        definition_of[id] = *known.entry(logic).or_insert_with(|| {
            let body = body.with_comments();
            definitions.push(Definition { name, body, children, instances: Vec::new() });
            definitions.len() - 1
        });
        definitions[definition_of[id]].instances.push(id);
    }

    let variants =
        definitions.iter().map(|it| Variant { name: &it.name, instances: &it.instances });
    let names = variants::names(graph, &variants.collect::<Vec<_>>(), &embedded);
    let mut rom_copies = vec![0; definitions.len()];
    for id in holders_of_large_roms(graph) {
        rom_copies[definition_of[id]] += 1;
    }
    let files = definitions.iter().enumerate().map(|(index, definition)| {
        file(graph, definition, &names[index], &names, rom_copies[index] >= MANY_INSTANCES)
    });
    let (models, embedded): (_, Vec<_>) = embedded.into_iter().partition(SourceFile::is_model);
    Ok(Design {
        top: names[definition_of[TOP]].clone(),
        files: embedded.into_iter().chain(files).collect(),
        models,
        ports: top_ports(graph, &clocking[TOP]),
        domains: (graph.domains.iter().filter(|domain| domain.within.is_none()))
            .map(|domain| domain.name.clone())
            .collect(),
        placements: physical::placements(graph, &child_names),
        banked_memories: physical::banked_memories(graph),
    })
}

/// The files of every embedded design, each once. Their modules keep their names.
fn embedded_files(graph: &Graph, prefix: &str) -> Result<Vec<SourceFile>, Error> {
    let top = format!("{prefix}{}", graph.instances[TOP].module);
    let mut files = Vec::<SourceFile>::new();
    for instance in &graph.instances {
        for file in instance.embedded.iter().flat_map(|it| it.files.iter().chain(&it.models)) {
            add_file(&mut files, file, &top).map_err(|module| {
                let message = format!("two different modules are called `{module}`");
                Error::new(ErrorKind::Name, instance.site, message)
            })?;
        }
    }
    Ok(files)
}

fn children_first(graph: &Graph) -> Vec<InstanceId> {
    let (mut order, mut pending) = (Vec::new(), vec![TOP]);
    while let Some(id) = pending.pop() {
        order.push(id);
        pending.extend(&graph.instances[id].children);
    }
    order.reverse();
    order
}

fn holders_of_large_roms(graph: &Graph) -> FxHashSet<InstanceId> {
    let roms = graph.memories.iter().filter(|memory| matches!(memory.storage, Storage::Rom { .. }));
    let large = roms.filter(|rom| rom.depth * graph.width(rom.handle) >= LARGE_ROM_BITS);
    large.map(|rom| graph.nodes[rom.handle].instance).collect()
}

fn file(
    graph: &Graph,
    definition: &Definition,
    name: &str,
    names: &[String],
    is_shared: bool,
) -> SourceFile {
    let Instance { origin, doc, .. } = graph.instances[definition.instances[0]];
    let (path, line) = (graph.sources.path(origin), origin.line());
    let banner = comment(0, &format!("Generated by hdl-gen from {path}:{line}. Do not edit."));
    // No `default_nettype none`: under it, Vivado refuses `input logic`.
    let mut text = format!("{banner}\n{}module {name}", comment(0, doc));
    let mut children = definition.children.iter();
    for piece in definition.body.split(CHILD_NAME) {
        text.push_str(piece);
        text.extend(children.next().map(|child| match child {
            Child::Definition(index) => names[*index].as_str(),
            Child::Embedded(name) => name,
        }));
    }
    if is_shared {
        text.push_str("\n  /* verilator no_inline_module */\n");
    }
    text.push_str("endmodule\n");
    SourceFile::generated(name, text)
}

fn top_ports(graph: &Graph, clocking: &Clocking) -> Vec<Port> {
    let clocks = ports::clock_ports(graph, TOP, clocking);
    let clocks = clocks.map(|(_, name)| Port { name, width: 1, is_input: true });
    let declared = graph.instances[TOP].ports.iter().map(|port| Port {
        name: port.name.clone(),
        width: graph.width(port.inner),
        is_input: port.is_input,
    });
    clocks.chain(declared).collect()
}
