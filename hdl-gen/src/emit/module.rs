//! Lays out one module: ports, declarations, logic and children.

use rustc_hash::FxHashMap;

use super::gating::{Gating, Home};
use super::netlist::Netlist;
use super::ports::{self, Clocking, Line, clock_ports};
use super::process::Timing;
use super::signals::Signals;
use super::statements::for_each_test;
use super::text::{Declaration, Text, logic};
use super::usage::Usage;
use super::wires::{Block, Wires};
use crate::error::Error;
use crate::ir::graph::{CASCADE_HEIGHT, DeepAccess, NodeId, Op, Storage};
use crate::ir::names::{Namespace, starts_with_words};

/// Stands for a child's module name, which is settled once every module is known.
pub const CHILD_NAME: char = '\0';

/// Stops Vivado from merging a register with its equals.
const KEEP: &str = "(* KEEP = \"TRUE\" *) ";

pub struct Writer<'a> {
    pub netlist: &'a Netlist<'a>,
    pub usage: &'a Usage<'a>,
    pub gating: &'a Gating,
    pub signals: &'a Signals<'a>,
    /// What is yet to be written in each home, and outside them all, each after what it reads.
    pub logic: FxHashMap<Option<Home>, Vec<Logic<'a>>>,
    /// Every name that is taken.
    pub namespace: Namespace,
    pub text: Text,
}

/// Named logic.
pub enum Logic<'a> {
    Value(&'a NodeId, &'a str),
    Block(&'a Block),
}

impl<'a> Logic<'a> {
    pub fn nodes(&self) -> &'a [NodeId] {
        match *self {
            Self::Value(id, _) => std::slice::from_ref(id),
            Self::Block(block) => &block.wires,
        }
    }
}

/// The text between a module's name and `endmodule`, the clocks and resets that it reads, and the
/// names of its children.
pub fn write(
    netlist: &Netlist<'_>,
    name: &str,
    of_instances: &[Clocking],
) -> Result<(Text, Clocking, Vec<String>), Error> {
    let mut usage = Usage::new(netlist);
    let needed = ports::clocking(netlist, &usage, of_instances);
    let gating = &Gating::new(netlist, &usage);
    let wires = Wires::new(netlist, &usage, gating);
    let bodies = gating.processes.iter().map(|process| &process.body);
    for body in bodies.chain(wires.blocks.iter().map(|block| &block.body)) {
        for_each_test(body, &mut |id| usage.count_test(id));
    }
    let mut namespace = ports::reserve(netlist, name, &needed)?;
    let (usage, signals) = (&usage, &Signals::new(netlist, &usage, &mut namespace));

    let values = signals.definitions.iter().map(|(id, value)| Logic::Value(id, &value.text));
    let mut all: Vec<_> = values.chain(wires.blocks.iter().map(Logic::Block)).collect();
    all.sort_by_key(|it| wires.levels[it.nodes()[0]]);
    let mut logic = FxHashMap::<_, Vec<_>>::default();
    all.into_iter().for_each(|it| logic.entry(gating.home(it.nodes()[0])).or_default().push(it));

    let text = Text::default();
    let mut writer = Writer { netlist, usage, gating, signals, logic, namespace, text };
    writer.ports(&needed);
    writer.constants();
    writer.declarations();
    writer.assignments();
    writer.state();
    writer.children(of_instances);
    writer.assertions();
    Ok((writer.text, needed, signals.instances().to_vec()))
}

impl Writer<'_> {
    pub fn line_name(&self, line: Line) -> String {
        match line {
            Line::Clock(domain) if let Some(&clock) = self.netlist.clocks.get(&domain) => {
                self.signals.text(clock).to_owned()
            }
            Line::Clock(_) if let Some(outer) = line.outside(self.netlist) => self.line_name(outer),
            Line::Reset(domain)
                if !self.netlist.design.domains[domain].follows
                    && let Some(outer) = line.outside(self.netlist) =>
            {
                let reset = self.signals.text(self.netlist.resets[&domain]);
                let (open, close) = if reset.contains(' ') { ("(", ")") } else { ("", "") };
                format!("({} | {open}{reset}{close})", self.line_name(outer))
            }
            Line::Reset(domain) if let Some(&reset) = self.netlist.resets.get(&domain) => {
                self.signals.text(reset).to_owned()
            }
            _ => line.name(self.netlist.design, self.netlist.id),
        }
    }

    pub fn declaration(&self, id: NodeId) -> Declaration {
        let node = &self.netlist.graph.nodes[id];
        let attribute = match &node.op {
            Op::Register(register) if register.synchronizes => "(* ASYNC_REG = \"TRUE\" *) ",
            // Such a bit may be a reset, whose equals lead to other dies.
            Op::Register(it) if it.relays && it.starts_at_zero && node.width == 1 => KEEP,
            Op::Register(register) if register.relays => "(* SHREG_EXTRACT = \"NO\" *) ",
            Op::Register(register) if register.carries_reset => KEEP,
            _ => "",
        };
        let (kind, value) = match &node.op {
            // Synthesis may choose any value unless one is written. Verilator starts a `bit` at zero, and
            // warns of a written value by a name that its older versions cannot waive.
            Op::Register(it) if it.starts_at_zero => {
                (logic(node.width).replace("logic", "bit"), " `ifndef VERILATOR = '0 `endif")
            }
            Op::Register(it) if it.carries_reset => (logic(1), " `ifndef VERILATOR = '1 `endif"),
            _ => (logic(node.width), ""),
        };
        Declaration {
            kind: format!("{attribute}{kind}"),
            rest: format!("{}{value};", self.signals.text(id)),
            has_unused_bits: self.usage.has_unused_bits(id) || self.is_leaf_of_reset(id),
            doc: node.doc.to_owned(),
            origin: matches!(node.op, Op::Register(_)).then(|| self.origin(id)),
        }
    }

    /// Such a leaf may turn out to have only registers that nothing reads.
    fn is_leaf_of_reset(&self, id: NodeId) -> bool {
        let Netlist { resets, design, .. } = self.netlist;
        resets.iter().any(|(&domain, &reset)| reset == id && design.domains[domain].follows)
    }

    /// Where a node is declared. The module's own folder goes without saying.
    fn origin(&self, id: NodeId) -> String {
        let (sources, site) = (&self.netlist.design.sources, self.netlist.graph.nodes[id].site);
        let (path, module) = (sources.path(site), sources.path(self.netlist.instance().origin));
        let folder = module.trim_end_matches(|letter| letter != '/');
        format!("{}:{}", path.strip_prefix(folder).unwrap_or(&path), site.line())
    }

    fn ports(&mut self, needed: &Clocking) {
        let Netlist { design, id, graph, ports, .. } = self.netlist;
        let clocks = clock_ports(design, *id, needed).map(|(line, name)| Declaration {
            kind: "input  logic".to_owned(),
            rest: name + ",",
            has_unused_bits: !needed.contains(&line),
            ..Declaration::default()
        });
        let mut docs = self.netlist.instance().port_docs.clone();
        let data = ports.iter().map(|port| {
            let (node, is_own) =
                (&graph.nodes[port.node], self.signals.text(port.node) == port.name);
            let direction = if port.is_input { "input " } else { "output" };
            let above = docs.extract_if(.., |(path, _)| starts_with_words(port.name, path));
            let own = (is_own && !node.doc.is_empty()).then_some(node.doc);
            Declaration {
                kind: format!("{direction} {}", logic(node.width)),
                rest: format!("{},", port.name),
                has_unused_bits: port.is_input && self.usage.has_unused_bits(port.node),
                doc: above.map(|(_, doc)| doc).chain(own).collect::<Vec<_>>().join("\n"),
                origin: (is_own && matches!(node.op, Op::Register(_)))
                    .then(|| self.origin(port.node)),
            }
        });
        let mut all: Vec<_> = clocks.chain(data).collect();
        let Some(last) = all.last_mut() else { return self.text.verbatim(0, ";") };
        last.rest.pop();
        self.text.verbatim(0, " (");
        self.text.declarations(1, &all);
        self.text.verbatim(0, ");");
    }

    /// The variants that it uses, each enum's in the order of their codes.
    fn constants(&mut self) {
        let mut constants = Vec::new();
        for id in self.usage.nodes() {
            if let Op::Constant(bits, Some(label)) = &self.netlist.graph.nodes[id].op {
                let variant = &self.netlist.design.variants[label];
                let declaration = Declaration {
                    kind: format!("localparam {}", logic(bits.width())),
                    rest: format!("{} = {};", self.signals.text(id), bits.literal()),
                    doc: variant.doc.to_owned(),
                    ..Declaration::default()
                };
                let kind = &label[..label.len().saturating_sub(variant.name.len())];
                constants.push(((kind, bits.value()), declaration));
            }
        }
        constants.sort_by_key(|&(order, _)| order);
        self.text.declarations(1, &Vec::from_iter(constants.into_iter().map(|it| it.1)));
    }

    fn declarations(&mut self) {
        let graph = &self.netlist.graph;
        self.text.gap();
        for memory in self.usage.memories().map(|memory| &graph.memories[memory]) {
            let with = |attribute: &str| Declaration {
                kind: format!("(* {attribute} *) {}", logic(graph.width(memory.handle))),
                rest: format!("{} [0:{}];", self.signals.text(memory.handle), memory.depth - 1),
                doc: graph.nodes[memory.handle].doc.to_owned(),
                origin: Some(self.origin(memory.handle)),
                has_unused_bits: false,
            };
            let (kind, style) = match memory.storage {
                Storage::Distributed => ("ram", "distributed"),
                Storage::Block => ("ram", "block"),
                Storage::Ultra if memory.ultra_rows() > 1 => {
                    let is_cascaded = memory.access == Some(DeepAccess::Cascaded);
                    let height = if is_cascaded { CASCADE_HEIGHT } else { 1 };
                    let attributes = format!("ram_style = \"ultra\", cascade_height = {height}");
                    self.text.declarations(1, &[with(&attributes)]);
                    continue;
                }
                Storage::Ultra => ("ram", "ultra"),
                Storage::Rom { is_block: true, .. } => ("rom", "block"),
                // It is to become LUTs. Yosys would take Vivado's word for that to mean LUT RAM.
                Storage::Rom { is_block: false, .. } => {
                    let forms = [with("logic_block"), with("rom_style = \"distributed\"")];
                    for (directive, form) in ["`ifdef YOSYS", "`else"].into_iter().zip(forms) {
                        self.text.verbatim(1, directive);
                        self.text.declarations(1, &[form]);
                    }
                    self.text.verbatim(1, "`endif");
                    continue;
                }
            };
            self.text.declarations(1, &[with(&format!("{kind}_style = \"{style}\""))]);
        }
        let is_register = |&id: &NodeId| matches!(graph.nodes[id].op, Op::Register(_));
        let registers: Vec<_> = self.usage.nodes().filter(is_register).collect();
        let received = self.netlist.children.iter().flat_map(|child| &child.ports);
        let received = received.filter(|port| !port.is_input).map(|port| port.node);
        let computed = self.logic.get(&None).into_iter().flatten().flat_map(Logic::nodes);
        for nodes in [registers, received.chain(computed.copied()).collect()] {
            let internal = nodes.into_iter().filter(|&id| !self.signals.is_port(id));
            let declarations: Vec<_> = internal.map(|id| self.declaration(id)).collect();
            self.text.gap();
            self.text.declarations(1, &declarations);
        }
    }

    fn assignments(&mut self) {
        self.text.gap();
        for logic in self.logic.remove(&None).unwrap_or_default() {
            match logic {
                Logic::Value(&id, value) => {
                    self.text.line(1, &format!("assign {} = {value};", self.signals.text(id)));
                }
                Logic::Block(block) => {
                    self.text.gap();
                    self.governed(1, "always_comb", None, &block.body, Timing::AtOnce);
                    self.text.gap();
                }
            }
        }
        for port in &self.netlist.ports {
            let source = self.signals.text(port.node);
            if source != port.name {
                self.text.line(1, &format!("assign {} = {source};", port.name));
            }
        }
    }

    fn children(&mut self, of_instances: &[Clocking]) {
        for (child, name) in self.netlist.children.iter().zip(self.signals.instances()) {
            let clocks = clock_ports(self.netlist.design, child.id, &of_instances[child.id]);
            let clocks = clocks.map(|(line, port)| format!(".{port}({})", self.line_name(line)));
            let data = child.ports.iter();
            let data = data.map(|port| format!(".{}({})", port.name, self.signals.text(port.node)));
            let connections: Vec<_> = clocks.chain(data).collect();
            self.text.gap();
            self.text.verbatim(1, &format!("{CHILD_NAME} {name} ("));
            for (index, connection) in connections.iter().enumerate() {
                let comma = if index + 1 < connections.len() { "," } else { "" };
                self.text.line(2, &format!("{connection}{comma}"));
            }
            self.text.verbatim(1, ");");
        }
    }
}
