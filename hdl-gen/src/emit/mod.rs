//! Writes a checked graph as SystemVerilog.
//!
//! Each instance is written by itself: [`netlist`] simplifies it, [`usage`] finds what is alive,
//! [`gating`] groups its registers, [`signals`] names things, and [`module`] lays out the text.
//! Instances that come out the same then share one module.

mod expression;
mod gating;
mod module;
mod netlist;
mod ports;
mod process;
mod signals;
mod text;
mod usage;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::black_box::add_file;
use crate::design::{Design, Port, SourceFile};
use crate::error::{Error, ErrorKind};
use crate::ir::graph::{Graph, InstanceId, Storage, TOP};
use crate::ir::names::{Namespace, check_external};
use module::CHILD_NAME;
use netlist::Netlist;
use ports::{Clocking, Line};

/// Verilator compiles a copy of an inlined module for each instance. From this size of ROM and this
/// number of instances on, one shared copy compiles several times faster.
const LARGE_ROM_BITS: usize = 1024;
const MANY_INSTANCES: usize = 4;

/// One module, before it and its children have their final names.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Definition {
    name: String,
    body: String,
    /// What each child is, in the order of the body's [`CHILD_NAME`]s.
    children: Vec<Child>,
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
    let mut known = FxHashMap::<Definition, usize>::default();
    let mut definition_of = vec![0; graph.instances.len()];
    let mut clocking = vec![Clocking::new(); graph.instances.len()];
    for id in children_first(graph) {
        let instance = &graph.instances[id];
        if instance.embedded.is_some() {
            clocking[id] = Line::both(instance.domain).into();
            continue;
        }
        let name = format!("{prefix}{}", instance.module);
        check_external("module", &name, instance.site)?;
        let netlist = Netlist::new(graph, id, &nodes[id]);
        let (body, needs) = module::write(&netlist, &name, &clocking)?;
        let child = |&id: &InstanceId| match &graph.instances[id].embedded {
            Some(design) => Child::Embedded(design.top.clone()),
            None => Child::Definition(definition_of[id]),
        };
        let children = instance.children.iter().map(child).collect();
        clocking[id] = needs;
        definition_of[id] =
            *known.entry(Definition { name, body, children }).or_insert_with_key(|new| {
                definitions.push(new.clone());
                definitions.len() - 1
            });
    }

    let names = final_names(&definitions, &embedded);
    let mut rom_copies = vec![0; definitions.len()];
    for id in holders_of_large_roms(graph) {
        rom_copies[definition_of[id]] += 1;
    }
    let files = definitions.iter().enumerate().map(|(index, definition)| {
        file(definition, &names[index], &names, rom_copies[index] >= MANY_INSTANCES)
    });
    Ok(Design {
        top: names[definition_of[TOP]].clone(),
        files: embedded.into_iter().chain(files).collect(),
        ports: top_ports(graph, &clocking[TOP]),
        domains: (graph.domains.iter().filter(|domain| domain.within.is_none()))
            .map(|domain| domain.name.clone())
            .collect(),
    })
}

/// The files of every embedded design, each once. Their modules keep their names.
fn embedded_files(graph: &Graph, prefix: &str) -> Result<Vec<SourceFile>, Error> {
    let top = format!("{prefix}{}", graph.instances[TOP].module);
    let mut files = Vec::<SourceFile>::new();
    for instance in &graph.instances {
        for file in instance.embedded.iter().flat_map(Design::files) {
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
    let roms = graph.memories.iter().filter(|memory| matches!(memory.storage, Storage::Rom(_)));
    let large = roms.filter(|rom| rom.depth * graph.width(rom.handle) >= LARGE_ROM_BITS);
    large.map(|rom| graph.nodes[rom.handle].instance).collect()
}

/// A name with several bodies gets a hash of each, so that adding one renames no other.
fn final_names(definitions: &[Definition], embedded: &[SourceFile]) -> Vec<String> {
    let (mut bodies, mut namespace) = (FxHashMap::<&str, usize>::default(), Namespace::default());
    let own = definitions.iter().map(|definition| definition.name.as_str());
    for name in own.chain(embedded.iter().flat_map(SourceFile::names)) {
        *bodies.entry(name).or_default() += 1;
        namespace.reserve(name);
    }
    let (mut names, mut hashes) = (Vec::new(), Vec::<u64>::new());
    for (index, Definition { name, body, children }) in definitions.iter().enumerate() {
        let below = children.iter().flat_map(|child| match child {
            Child::Definition(index) => hashes[*index].to_le_bytes(),
            Child::Embedded(name) => fnv1a(name.bytes()).to_le_bytes(),
        });
        let hash = fnv1a(body.bytes().chain(below));
        hashes.push(hash);
        let is_top = index + 1 == definitions.len();
        names.push(match bodies[name.as_str()] {
            count if count == 1 || is_top => name.clone(),
            _ => namespace.claim(&format!("{name}_{:04x}", (hash ^ (hash >> 32)) as u16)),
        });
    }
    names
}

/// Written out, as the hashers of other crates may change between their releases.
fn fnv1a(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

fn file(definition: &Definition, name: &str, names: &[String], is_shared: bool) -> SourceFile {
    // No `default_nettype none`: under it, Vivado refuses `input logic`.
    let mut text = format!("// Generated by hdl-gen. Do not edit.\n\nmodule {name}");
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
    SourceFile { name: format!("{name}.sv"), text, modules: vec![name.to_owned()] }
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
