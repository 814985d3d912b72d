//! From a program to the image for a node of certain sizes.
//!
//! Each direction is compiled alone: its parse graph is cut down to the headers that it uses, their
//! fields are given room in the header vector, and its tables then take stages in their order.

mod action;
mod graph;
mod key;
mod pins;
mod place;
mod splice;
mod table;
mod template;
mod vector;

use std::collections::{BTreeMap, BTreeSet};

use dpu_abi::rmt::{Direction, Entry, METADATA, Place, Put, RMT_ENTRY, RmtSizes, WAYS};
use dpu_toml::Fault;

use crate::language::Scope;
use crate::language::headers::{ETHERNET, Field, Headers, MALFORMED, META, Set, members};
use crate::{Image, Order, Pipeline, Program, ProgramError, RowId, Table};
use graph::Graph;
use table::Builder;
use vector::Vector;

/// A program that fits a node.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub image: Image,
    /// Where each entry is, defaults included.
    pub places: BTreeMap<RowId, Place>,
    /// Of each table.
    pub usage: Vec<Usage>,
}

/// What a table takes of its direction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usage {
    pub table: String,
    pub first_stage: usize,
    pub stages: usize,
    /// How many of those only compute its hash.
    pub hash_stages: usize,
    /// Entries that fix every bit of its key, and entries that do not.
    pub exact: usize,
    pub ternary: usize,
    pub actions: usize,
}

/// How one direction sees a frame.
struct Frame<'a> {
    types: &'a Headers,
    direction: Direction,
    graph: Graph,
    vector: Vector,
    has_metadata: bool,
}

impl Program {
    pub fn compile(&self, sizes: RmtSizes) -> Result<Compiled, ProgramError> {
        let image = Image { sizes, ingress: None, egress: None };
        let mut compiled = Compiled { image, places: BTreeMap::new(), usage: Vec::new() };
        for tables in self.tables().chunk_by(|a, b| a.direction == b.direction) {
            compiled.add(&self.scope, tables).map_err(|fault| self.locate(fault))?;
        }
        Ok(compiled)
    }
}

impl Compiled {
    /// The writes that turn the running `self` into `next`, if that only gains or loses entries.
    pub fn live_orders(&self, next: &Self) -> Option<Vec<Order>> {
        let only_in = |one: &Self, other: &Self| {
            let places = one.places.iter().filter(|(id, _)| !other.places.contains_key(id));
            Vec::from_iter(places.map(|(_, &place)| place))
        };
        let (mut before, mut after, mut puts) =
            (self.image.clone(), next.image.clone(), Vec::new());
        for place in only_in(self, next) {
            take(&mut before, place)?;
            puts.push((place, Entry::default()));
        }
        for place in only_in(next, self) {
            puts.push((place, take(&mut after, place)?));
        }
        let order = |(place, entry)| {
            Order::new(RMT_ENTRY, Put { place, value: Entry { is_live: true, ..entry } })
        };
        (before == after).then(|| puts.into_iter().map(order).collect())
    }

    /// Adds the tables of one direction.
    fn add(&mut self, scope: &Scope, tables: &[Table]) -> Result<(), Fault> {
        let (sizes, direction) = (self.image.sizes, tables[0].direction);
        if sizes.shape(direction).stages == 0
            || usize::from(sizes.exact_entries) < WAYS
            || sizes.ternary_entries == 0
        {
            return Err(tables[0].fault(tables[0].at, "the node was built without stages for it"));
        }
        // Growing table by table finds the one that is too much.
        for count in 1..tables.len() {
            Frame::new(scope, sizes, &tables[..count])?;
        }
        let frame = Frame::new(scope, sizes, tables)?;
        splice::require_one_place(&frame, tables)?;
        let build = |carries_arguments| {
            let own = if frame.has_metadata { frame.types.0[META].bytes / 4 } else { 0 };
            let mut builder = Builder {
                frame: &frame,
                sizes,
                carries_arguments,
                first_free: METADATA.start + own,
                stages: Vec::new(),
                templates: Vec::new(),
                places: BTreeMap::new(),
            };
            let usage: Result<Vec<_>, _> = tables.iter().map(|table| builder.add(table)).collect();
            usage.map(|usage| (builder, usage))
        };
        let (builder, usage) = build(true).or_else(|_| build(false))?;
        require_stages(sizes, tables, &usage)?;

        let Builder { stages, templates, places, .. } = builder;
        let (Graph { headers, rules, .. }, slots) = (frame.graph, frame.vector.slots);
        *pipeline(&mut self.image, direction) =
            Some(Pipeline { headers, rules, slots, stages, templates });
        self.places.extend(places);
        self.usage.extend(usage);
        Ok(())
    }
}

impl<'a> Frame<'a> {
    /// What goes wrong is blamed on the last of `tables`.
    fn new(scope: &'a Scope, sizes: RmtSizes, tables: &[Table]) -> Result<Self, Fault> {
        let (types, last) = (&scope.headers, &tables[tables.len() - 1]);
        let (direction, blame) = (last.direction, |cause| last.fault(last.at, cause));
        let (mut fields, mut used): (BTreeSet<Field>, Set) = Default::default();
        let mut pins = Vec::new();
        for row in tables.iter().flat_map(Table::all_rows) {
            let tested = row.pattern.tests.iter().map(|test| test.field);
            fields
                .extend(tested.chain(row.effect.fields()).chain(row.effect.hashed.iter().copied()));
            used |= (row.pattern.present | row.pattern.absent) & !(1 << MALFORMED);
            for pin in pins::pins(types, &row.effect) {
                intern(&mut pins, pin);
            }
        }
        used = fields.iter().fold(used, |set, field| set | field.needs());

        let depth = usize::from(sizes.shape(direction).depth);
        for (before, level) in types.levels(ETHERNET).into_iter().enumerate().skip(depth) {
            if let Some(header) = members(level & used).next() {
                let (name, key) = (&types.0[header].name, config_key(direction, "depth"));
                return Err(blame(format!(
                    "`{name}` comes after {before} other headers, and the parser visits {depth} in \
                     all; {key} sets that"
                )));
            }
        }
        let graph = Graph::new(scope, used, &pins).map_err(blame)?;
        let vector = Vector::new(scope, &graph, &fields, &pins).map_err(blame)?;
        let has_metadata = fields.iter().any(|field| field.header == META);
        Ok(Self { types, direction, graph, vector, has_metadata })
    }
}

fn require_stages(sizes: RmtSizes, tables: &[Table], usage: &[Usage]) -> Result<(), Fault> {
    let direction = tables[0].direction;
    let (most, mut wanted) = (usize::from(sizes.shape(direction).stages), 0);
    let is_beyond = |(_, usage): &(_, &Usage)| {
        wanted += usage.stages;
        wanted > most
    };
    let Some((table, _)) = tables.iter().zip(usage).find(is_beyond) else { return Ok(()) };
    let needs = usage.iter().map(|Usage { table, stages, hash_stages, exact, ternary, .. }| {
        let hash = if *hash_stages > 0 { "a hash, " } else { "" };
        format!(
            "\n  `{table}` needs {stages}, for {hash}{exact} exact and {ternary} ternary entries"
        )
    });
    let RmtSizes { exact_entries, ternary_entries, .. } = sizes;
    let cause = format!(
        "no stage is left for it, of the {most} that {} gives:{}\nA stage serves one table, with \
         {ternary_entries} ternary entries and up to {exact_entries} exact ones. An entry is exact \
         if it fixes every bit that any entry of its table looks at",
        config_key(direction, "stages"),
        String::from_iter(needs),
    );
    Err(table.fault(table.at, cause))
}

fn config_key(direction: Direction, size: &str) -> String {
    format!("`[rmt] {direction:?}_{size}`").to_lowercase()
}

fn pipeline(image: &mut Image, direction: Direction) -> &mut Option<Pipeline> {
    match direction {
        Direction::Ingress => &mut image.ingress,
        Direction::Egress => &mut image.egress,
    }
}

fn take(image: &mut Image, place: Place) -> Option<Entry> {
    let stages = &mut pipeline(image, place.direction).as_mut()?.stages;
    stages.get_mut(usize::from(place.stage))?.entries.remove(&place.index.into())
}

/// The place of `item` in `list`, to which it is added if it is new.
fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|other| *other == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
