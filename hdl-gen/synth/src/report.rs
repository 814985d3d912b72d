//! Area and depth for the whole, for its parts, and for the worst registers.

use std::{
    collections::{BTreeMap, HashMap},
    iter,
};

use serde::Serialize;

use crate::{
    Area, Cascade, FanOut, Netlist, Result,
    cells::Terminal,
    graph::{Graph, Instance, Template},
    netlist::memory_name,
};

/// What a report covers.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReportOptions {
    /// How many of the worst end points to list.
    pub worst: usize,
    /// A module whose instances in the top one are not blocks themselves, but have blocks.
    pub opened: Option<&'static str>,
}

/// Estimates for a design.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The whole design's area.
    #[serde(flatten)]
    pub area: Area,
    /// The deepest path between registers, or zero if there is none.
    pub levels: f64,
    /// The nets with the most loads.
    pub fan_out: FanOut,
    /// The memories that are deeper than one UltraRAM.
    pub cascades: Vec<Cascade>,
    /// The path of each instance, which ends in a slash, and its area without its children.
    #[serde(skip)]
    pub instances: Vec<(String, Area)>,
    /// The direct children of the top module and of an opened one, by instance path.
    pub blocks: BTreeMap<String, Block>,
    /// The modules in use, by name.
    pub modules: BTreeMap<String, Definition>,
    /// The deepest end points, deepest first, with one for each register or memory.
    pub worst: Vec<Endpoint>,
}

/// An instance in the top module, with everything inside it.
#[derive(Clone, Debug, Serialize)]
pub struct Block {
    /// The module that it instantiates.
    pub module: String,
    /// Its area.
    #[serde(flatten)]
    pub area: Area,
    /// The deepest path that ends in it, wherever that starts.
    pub levels: f64,
}

/// A module, over all its instances.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Definition {
    /// How many the design has.
    pub instances: u64,
    /// Their area without their children, so that all the modules add up to the whole.
    #[serde(flatten)]
    pub area: Area,
    /// The deepest path that ends at one of their own registers.
    pub levels: f64,
}

/// The deepest path into one register or memory.
#[derive(Clone, Debug, Serialize)]
pub struct Endpoint {
    /// The full name, without a bit index.
    pub name: String,
    /// The primitive and pin at which the path ends, such as `FDRE.CE`.
    pub pin: String,
    /// The path's depth, with the cost of that pin.
    pub levels: f64,
    /// Its nets from the start.
    pub path: Vec<Step>,
}

/// A net on a path.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// The depth so far.
    pub levels: f64,
    /// The primitive that drives it, or `port` where the path enters or leaves a module.
    pub driver: String,
    /// Its full name, unless synthesis made it up.
    pub net: Option<String>,
}

/// An end point before its path is traced.
struct End<'a> {
    instance: usize,
    name: &'a str,
    terminal: &'a Terminal<'a>,
    node: usize,
    levels: f64,
}

impl Netlist {
    /// Counts cells and logic levels. Paths from or to the top module's ports are left out.
    pub fn report(&self, options: &ReportOptions) -> Result<Report> {
        let graph = Graph::new(self)?;
        let ends = deepest_ends(&graph);
        let mut levels = vec![0.0_f64; graph.instances.len()];
        ends.iter().for_each(|end| levels[end.instance] = end.levels.max(levels[end.instance]));

        let mut report = Report {
            area: Area::default(),
            levels: ends.first().map_or(0.0, |end| end.levels),
            fan_out: FanOut::of(&graph),
            cascades: self.cascades(),
            instances: Vec::new(),
            blocks: BTreeMap::new(),
            modules: BTreeMap::new(),
            worst: ends.iter().take(options.worst).map(|end| trace(&graph, end)).collect(),
        };
        let has_blocks = |index: usize| {
            let instance = &graph.instances[index];
            index == 0 || (instance.parent == Some(0) && Some(instance.module) == options.opened)
        };
        for (index, instance) in graph.instances.iter().enumerate() {
            let area = graph.templates[instance.module].area;
            report.area += area;
            report.instances.push((instance.path.clone(), area));
            let definition = report.modules.entry(instance.module.into()).or_default();
            definition.instances += 1;
            definition.area += area;
            definition.levels = definition.levels.max(levels[index]);
            let mut lineage =
                graph.lineage(index).filter(|&it| !has_blocks(it)).map(|it| &graph.instances[it]);
            if let Some(root) = lineage.find(|it| it.parent.is_some_and(has_blocks)) {
                let empty =
                    Block { module: root.module.into(), area: Area::default(), levels: 0.0 };
                let block =
                    report.blocks.entry(root.path.trim_end_matches('/').into()).or_insert(empty);
                block.area += area;
                block.levels = block.levels.max(levels[index]);
            }
        }
        Ok(report)
    }
}

/// The deepest end of each register, deepest first.
fn deepest_ends<'a>(graph: &'a Graph) -> Vec<End<'a>> {
    let mut deepest: HashMap<_, End> = HashMap::new();
    for (instance, &Instance { module, base, .. }) in graph.instances.iter().enumerate() {
        let template = &graph.templates[module];
        for terminal in &template.timing.ends {
            let (name, node) =
                (register_name(template, terminal), base + terminal.pin.net as usize);
            let Some(arrival) = graph.arrivals[node] else { continue };
            let levels = arrival.levels + terminal.levels;
            if deepest.get(&(instance, name)).is_none_or(|end| levels > end.levels) {
                deepest.insert((instance, name), End { instance, name, terminal, node, levels });
            }
        }
    }
    let mut ends: Vec<_> = deepest.into_values().collect();
    ends.sort_by(|a, b| {
        b.levels.total_cmp(&a.levels).then((a.instance, a.name).cmp(&(b.instance, b.name)))
    });
    ends
}

/// A flip-flop goes by its output.
fn register_name<'a>(template: &Template<'a>, end: &Terminal<'a>) -> &'a str {
    let output = end.cell.connections.find("Q").and_then(|bits| template.name(bits.first()?.0?));
    output.map_or(memory_name(end.cell_name), |(name, _)| name)
}

fn trace(graph: &Graph, end: &End) -> Endpoint {
    let nodes = iter::successors(Some(end.node), |&node| graph.arrivals[node]?.previous);
    let step = |node: usize| {
        let arrival = graph.arrivals[node]?;
        let driver = arrival.cell.map_or("port", |cell| &cell.kind).to_owned();
        Some(Step { levels: arrival.levels, driver, net: graph.name(node) })
    };
    let mut path: Vec<_> = nodes.filter_map(step).collect();
    path.reverse();
    Endpoint {
        name: format!("{}{}", graph.instances[end.instance].path, end.name),
        pin: format!("{}.{}", end.terminal.cell.kind, end.terminal.pin.port),
        levels: end.levels,
        path,
    }
}
