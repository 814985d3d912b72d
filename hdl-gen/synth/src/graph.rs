//! The nets of every instance as one graph, and the deepest path to each.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap},
};

use crate::{
    Area, Error, Netlist, Result,
    cells::{Timing, is_clock},
    netlist::{Cell, Direction, Module},
};

/// What all the instances of a module share.
pub struct Template<'a> {
    module: &'a Module,
    pub timing: Timing<'a>,
    /// Its own primitives, without its children.
    pub area: Area,
    /// For each net, the inputs of those primitives that it drives, other than clocks.
    pub loads: Vec<u32>,
    children: Vec<(&'a str, &'a Cell)>,
    names: OnceCell<HashMap<u32, (&'a str, i64)>>,
}

/// One place in the hierarchy. Its net `n` is node `base + n` of the graph.
pub struct Instance<'a> {
    /// The instance names from the top down, each followed by a slash.
    pub path: String,
    pub module: &'a str,
    pub parent: Option<usize>,
    pub base: usize,
}

/// The last step of the deepest path to a node.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    pub levels: f64,
    pub previous: Option<usize>,
    /// The primitive that drives the node; none at a module's port.
    pub cell: Option<&'a Cell>,
}

struct Edge<'a> {
    from: usize,
    to: usize,
    levels: f64,
    cell: Option<&'a Cell>,
}

pub struct Graph<'a> {
    pub templates: BTreeMap<&'a str, Template<'a>>,
    /// The top first, and every instance after its parent.
    pub instances: Vec<Instance<'a>>,
    /// For each node that some path reaches.
    pub arrivals: Vec<Option<Arrival<'a>>>,
}

impl<'a> Template<'a> {
    fn new(netlist: &'a Netlist, name: &str) -> Result<Self> {
        let module = &netlist.modules[name];
        let (mut timing, mut area, mut children) = (Timing::default(), Area::default(), Vec::new());
        let mut loads = vec![0; module.net_count()];
        for (cell_name, cell) in module.cells.iter().filter(|(_, cell)| cell.kind != "$scopeinfo") {
            if netlist.child(cell).is_some() {
                children.push((cell_name.as_str(), cell));
                continue;
            }
            let [inputs, outputs] =
                [Direction::Input, Direction::Output].map(|it| netlist.pins(cell, it));
            if !timing.add(cell_name, cell, &inputs, &outputs) {
                let kind = &cell.kind;
                return Err(Error(format!(
                    "no timing model for cell type {kind} in module `{name}`"
                )));
            }
            area.add_cell(&cell.kind);
            inputs
                .iter()
                .filter(|it| !is_clock(it.port))
                .for_each(|it| loads[it.net as usize] += 1);
        }
        area.uram = module.urams_in_columns();
        Ok(Self { module, timing, area, children, loads, names: OnceCell::new() })
    }

    /// The nets of its ports that carry a reset, by their names.
    pub fn reset_ports(&self) -> impl Iterator<Item = u32> {
        let ports =
            self.module.ports.iter().filter(|(name, _)| *name == "rst" || name.ends_with("_rst"));
        ports.flat_map(|(_, port)| &port.bits).filter_map(|bit| bit.0)
    }

    /// The vector that the source calls a net part of, and the net's index in it.
    pub fn name(&self, net: u32) -> Option<(&'a str, i64)> {
        self.names.get_or_init(|| self.module.names()).get(&net).copied()
    }
}

impl<'a> Graph<'a> {
    pub fn new(netlist: &'a Netlist) -> Result<Self> {
        let mut graph =
            Self { templates: BTreeMap::new(), instances: Vec::new(), arrivals: Vec::new() };
        graph.add_instance(netlist, netlist.top()?, String::new(), None)?;
        let (mut edges, mut next) = (Vec::new(), 0);
        while next < graph.instances.len() {
            graph.expand(netlist, next, &mut edges)?;
            next += 1;
        }
        graph.propagate(edges)?;
        Ok(graph)
    }

    /// Gives an instance its nodes, and returns the first.
    fn add_instance(
        &mut self,
        netlist: &'a Netlist,
        module: &'a str,
        path: String,
        parent: Option<usize>,
    ) -> Result<usize> {
        if parent
            .into_iter()
            .flat_map(|it| self.lineage(it))
            .any(|it| self.instances[it].module == module)
        {
            return Err(Error::netlist(format!("module `{module}` contains itself")));
        }
        if !self.templates.contains_key(module) {
            self.templates.insert(module, Template::new(netlist, module)?);
        }
        let base = self.arrivals.len();
        self.arrivals.resize(base + self.templates[module].loads.len(), None);
        self.instances.push(Instance { path, module, parent, base });
        Ok(base)
    }

    /// An instance, its parent, and so on to the top.
    pub fn lineage(&self, instance: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(instance), |&it| self.instances[it].parent)
    }

    /// Adds an instance's logic and its children.
    fn expand(
        &mut self,
        netlist: &'a Netlist,
        index: usize,
        edges: &mut Vec<Edge<'a>>,
    ) -> Result<()> {
        let Instance { module, base, .. } = self.instances[index];
        let Template { timing, children, .. } = &self.templates[module];
        let node = |net: u32| base + net as usize;
        edges.extend(timing.arcs.iter().map(|arc| Edge {
            from: node(arc.from),
            to: node(arc.to),
            levels: arc.levels,
            cell: Some(arc.cell),
        }));
        for start in &timing.starts {
            let arrival = Arrival { levels: start.levels, previous: None, cell: Some(start.cell) };
            self.arrivals[node(start.pin.net)] = Some(arrival);
        }
        for (name, cell) in children.clone() {
            let path = format!("{}{name}/", self.instances[index].path);
            let inner_base = self.add_instance(netlist, &cell.kind, path, Some(index))?;
            for (name, bits) in cell.connections.iter() {
                let absent =
                    || Error::netlist(format!("module `{}` has no port `{name}`", cell.kind));
                let port = netlist.modules[&cell.kind].ports.get(name).ok_or_else(absent)?;
                for (outer, inner) in bits.iter().zip(&port.bits).filter_map(|(a, b)| a.0.zip(b.0))
                {
                    let (outer, inner) = (node(outer), inner_base + inner as usize);
                    let (from, to) = if port.direction == Direction::Input {
                        (outer, inner)
                    } else {
                        (inner, outer)
                    };
                    edges.push(Edge { from, to, levels: 0.0, cell: None });
                }
            }
        }
        Ok(())
    }

    /// Visits the nodes in topological order.
    fn propagate(&mut self, mut edges: Vec<Edge<'a>>) -> Result<()> {
        edges.sort_by_key(|edge| edge.from);
        let mut waiting = vec![0_u32; self.arrivals.len()];
        edges.iter().for_each(|edge| waiting[edge.to] += 1);
        let mut ready: Vec<_> = (0..waiting.len()).filter(|&node| waiting[node] == 0).collect();
        while let Some(node) = ready.pop() {
            let first = edges.partition_point(|edge| edge.from < node);
            for edge in edges[first..].iter().take_while(|edge| edge.from == node) {
                if let Some(levels) = self.arrivals[node].map(|it| it.levels + edge.levels)
                    && self.arrivals[edge.to].is_none_or(|it| levels > it.levels)
                {
                    self.arrivals[edge.to] =
                        Some(Arrival { levels, previous: Some(node), cell: edge.cell });
                }
                waiting[edge.to] -= 1;
                if waiting[edge.to] == 0 {
                    ready.push(edge.to);
                }
            }
        }
        edges.retain(|edge| waiting[edge.from] > 0);
        if edges.is_empty() { Ok(()) } else { Err(self.loop_among(&edges)) }
    }

    /// Every node left unvisited has an unvisited driver, so walking backwards ends on a loop.
    fn loop_among(&self, unvisited: &[Edge]) -> Error {
        let driver: HashMap<_, _> = unvisited.iter().map(|edge| (edge.to, edge.from)).collect();
        let walk =
            || std::iter::successors(Some(unvisited[0].from), |node| driver.get(node).copied());
        let on_loop = || walk().skip(driver.len()).take(driver.len());
        let unnamed = || {
            format!(
                "an unnamed net of `{}`",
                self.instance_of(on_loop().next().unwrap_or(0)).module
            )
        };
        let net = on_loop().find_map(|node| self.name(node)).unwrap_or_else(unnamed);
        Error(format!("combinational loop through {net}"))
    }

    pub fn instance_of(&self, node: usize) -> &Instance<'a> {
        &self.instances[self.instances.partition_point(|it| it.base <= node) - 1]
    }

    /// A node's full name, such as `roce/rx/psn[3]`, if the source gave it one.
    pub fn name(&self, node: usize) -> Option<String> {
        let Instance { path, module, base, .. } = self.instance_of(node);
        let (name, index) = self.templates[module].name((node - base) as u32)?;
        Some(format!("{path}{name}[{index}]"))
    }
}
