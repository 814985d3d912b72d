//! Shares the steps among blocks, each of which is run or skipped as a whole.
//!
//! Any partition is correct in which each variable has one block that writes it, and the blocks'
//! order keeps each read on its side of each write. The rest is a matter of speed: a large block
//! often runs for the sake of a small part, and small blocks spend their time waking each other.

use super::graph::{Graph, Sets};
use super::program::{Piece, Program, StepId, accesses};
use super::variables::VariableId;

/// A variable that so many groups read is a reset or the like, which seldom changes.
const MANY_READERS: usize = 200;
/// What each round of merging accepts as a loss, in instructions. Sure gains come first.
const TOLERANCES: [f32; 6] = [0.0, 0.0, 2.0, 4.0, 7.0, 7.0];

/// The blocks in the order in which they run, each with its steps in their order.
pub fn blocks(program: &Program<'_>) -> Vec<Vec<StepId>> {
    let mut uses = vec![Uses::default(); program.variables.len()];
    for (id, step) in program.steps.iter().enumerate() {
        step.writes().into_iter().for_each(|(variable, _)| uses[variable].writers.push(id));
        for variable in program.inputs(id) {
            if uses[variable].readers.last() != Some(&id) {
                uses[variable].readers.push(id);
            }
        }
    }
    let graph = Graph::new(inseparable(program, &uses), &orders(program, &uses));
    let mut merger = Merger::new(program, graph, uses);
    merger.merge_enabled();
    TOLERANCES.into_iter().for_each(|tolerance| merger.merge_similar(tolerance));

    let mut steps = vec![Vec::new(); program.steps.len()];
    (0..program.steps.len()).for_each(|id| steps[merger.graph.sets.leader(id)].push(id));
    let order = merger.graph.sort(&merger.rank);
    order.into_iter().map(|group| std::mem::take(&mut steps[group])).collect()
}

/// The steps that use a variable, in order.
#[derive(Clone, Default)]
struct Uses {
    writers: Vec<StepId>,
    readers: Vec<StepId>,
}

/// Joins the writers of each variable, and the steps of each branch that changes its own condition.
fn inseparable(program: &Program<'_>, uses: &[Uses]) -> Sets {
    let mut sets = Sets::new(program.steps.len());
    for writers in uses.iter().map(|it| &it.writers) {
        writers.iter().for_each(|&it| sets.join(writers[0], it));
    }
    for branch in &program.branches {
        let is_written_inside =
            |(id, _): (VariableId, _)| uses[id].writers.iter().any(|it| branch.steps.contains(it));
        if branch.is_loop || accesses(&branch.condition).any(is_written_inside) {
            branch.steps.clone().for_each(|it| sets.join(branch.steps.start, it));
        }
    }
    sets
}

/// The pairs of steps whose order matters.
fn orders(program: &Program<'_>, uses: &[Uses]) -> Vec<(StepId, StepId)> {
    let effects = (0..program.steps.len()).filter(|&it| program.steps[it].has_effect);
    let mut orders: Vec<_> = effects.clone().zip(effects.skip(1)).collect();
    for Uses { writers, readers } in uses {
        let (Some(&first), Some(&last)) = (writers.first(), writers.last()) else { continue };
        orders.extend(readers.iter().filter(|&&it| it < last).map(|&it| (it, last)));
        orders.extend(readers.iter().filter(|&&it| it > first).map(|&it| (first, it)));
    }
    orders
}

/// What is known of a group of steps.
#[derive(Clone, Default)]
struct Group {
    /// About how many instructions a run takes.
    cost: f32,
    inputs: Vec<VariableId>,
    outputs: Vec<VariableId>,
    /// The clock that it runs on, if there is only one.
    trigger: Option<usize>,
}

struct Merger<'a> {
    program: &'a Program<'a>,
    graph: Graph,
    uses: Vec<Uses>,
    groups: Vec<Group>,
    /// Each group's place in the design's hierarchy. Neighbours there tend to rest together.
    rank: Vec<usize>,
}

impl<'a> Merger<'a> {
    fn new(program: &'a Program<'a>, mut graph: Graph, uses: Vec<Uses>) -> Self {
        let mut groups = vec![Group::default(); program.steps.len()];
        let mut scopes = vec![None; program.steps.len()];
        for (id, step) in program.steps.iter().enumerate() {
            let leader = graph.sets.leader(id);
            let group = &mut groups[leader];
            let is_first = group.cost == 0.0;
            group.trigger = Some(step.trigger).filter(|&it| is_first || group.trigger == Some(it));
            let is_free =
                |it: &&Piece<'_>| matches!(it, Piece::Text("(" | ")" | "IData" | "QData"));
            let operations = step.pieces.iter().filter(|it| !is_free(it)).count();
            // Each condition holds half of the time, and some tokens share an instruction.
            let chance = program.arms(id).take(3).fold(1.0, |chance, _| chance * 0.5);
            group.cost += operations as f32 * 0.6 * chance;
            group.inputs.extend(program.inputs(id));
            let written = step.writes().map(|(variable, _)| variable);
            group.outputs.extend(written);
            let mut named = written.into_iter().chain(program.inputs(id));
            scopes[leader] =
                scopes[leader].or_else(|| named.find_map(|it| program.variables[it].scope()));
        }
        for list in groups.iter_mut().flat_map(|it| [&mut it.inputs, &mut it.outputs]) {
            list.sort_unstable();
            list.dedup();
        }
        let (mut by_scope, mut rank) = (graph.groups(), vec![0; groups.len()]);
        by_scope.sort_by_key(|&it| scopes[it]);
        by_scope.iter().enumerate().for_each(|(index, &group)| rank[group] = index);
        graph.sort(&rank);
        Self { program, graph, uses, groups, rank }
    }

    /// Merges the groups of two steps, if they may be one.
    fn merge(&mut self, one: StepId, other: StepId) {
        let (one, other) = (self.graph.sets.leader(one), self.graph.sets.leader(other));
        let Ok([kept, taken]) = self.groups.get_disjoint_mut([one, other]) else { return };
        if kept.trigger.is_none() || kept.trigger != taken.trigger || !self.graph.merge(one, other)
        {
            return;
        }
        kept.cost += taken.cost;
        kept.outputs.append(&mut taken.outputs);
        kept.inputs.append(&mut taken.inputs);
        kept.inputs.sort();
        kept.inputs.dedup();
    }

    /// Merges what shares an enable: that costs little while it is off, and all runs once it is on.
    fn merge_enabled(&mut self) {
        let program = self.program;
        let mut previous = vec![None; program.branches.len()];
        for (id, step) in program.steps.iter().enumerate() {
            let mut enables = program.arms(id).filter(|it| !program.branches[it.branch].has_else);
            // Assertions from all over a design share the test that they are switched on.
            let enable = if step.has_effect { enables.next() } else { enables.last() };
            if let Some(earlier) = enable.and_then(|it| previous[it.branch].replace(id)) {
                self.merge(earlier, id);
            }
        }
    }

    /// Merges neighbours which are likely to be awake at the same times.
    fn merge_similar(&mut self, tolerance: f32) {
        let mut pairs = Vec::new();
        for Uses { writers, readers } in &mut self.uses {
            self.graph.sets.keep_leaders(writers);
            self.graph.sets.keep_leaders(readers);
            if readers.len() < MANY_READERS {
                readers.sort_unstable_by_key(|&it| self.rank[it]);
                for (index, &reader) in readers.iter().enumerate() {
                    let partners = writers.iter().chain(readers[index + 1..].iter().take(3));
                    pairs.extend(partners.map(|&it| (it.min(reader), it.max(reader))));
                }
            }
        }
        pairs.sort_unstable();
        pairs.dedup();
        let mut rated: Vec<_> =
            pairs.into_iter().map(|(one, other)| (self.loss(one, other), one, other)).collect();
        rated.retain(|&(loss, ..)| loss <= tolerance);
        rated.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, one, other) in rated {
            // Earlier merges have changed both.
            if self.loss(one, other) <= tolerance {
                self.merge(one, other);
            }
        }
    }

    /// About how many instructions merging the groups of two steps would add to a busy cycle.
    fn loss(&mut self, one: StepId, other: StepId) -> f32 {
        let pair = [one, other].map(|it| self.graph.sets.leader(it));
        if pair[0] == pair[1] {
            return f32::INFINITY;
        }
        let sources = pair.map(|it| self.sources(it));
        let mut loss = 0.0;
        for (own, partner) in [(0, 1), (1, 0)] {
            let is_new =
                |it: &&usize| !pair.contains(it) && sources[own].binary_search(it).is_err();
            let new = sources[partner].iter().filter(is_new).count() as f32;
            let old = sources[own].iter().filter(|it| !pair.contains(it)).count() as f32;
            let follows = sources[own].binary_search(&pair[partner]).is_ok();
            // The share of the merged group's runs in which this part has nothing new to work on.
            let in_vain = new / (new + old).max(1.0) * if follows { 0.5 } else { 1.0 };
            loss += self.groups[pair[own]].cost * in_vain - self.saving(pair[own], pair);
        }
        loss
    }

    /// The groups whose changes wake `group`. What no group writes counts as one of its own.
    fn sources(&mut self, group: usize) -> Vec<usize> {
        let mut sources = Vec::new();
        for &id in &self.groups[group].inputs {
            let Uses { writers, readers } = &self.uses[id];
            if readers.len() < MANY_READERS {
                let writer = writers.first().map(|&it| self.graph.sets.leader(it));
                sources.push(writer.unwrap_or(self.groups.len() + id));
            }
        }
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    /// What it costs to store and watch those outputs of `group` that only its partner needs.
    fn saving(&mut self, group: usize, pair: [usize; 2]) -> f32 {
        let mut words = 0;
        for &id in &self.groups[group].outputs {
            let (readers, sets) = (&self.uses[id].readers, &mut self.graph.sets);
            if readers.iter().all(|&it| pair.contains(&sets.leader(it)))
                && readers.iter().any(|&it| sets.leader(it) != group)
            {
                words += self.program.variables[id].words();
            }
        }
        words as f32 * 2.0
    }
}
