//! Decides where each variable lives, and which blocks a change of it wakes.

use rustc_hash::FxHashMap;

use super::program::{Access, BranchId, Program, StepId, accesses};
use super::variables::VariableId;

/// A statement of a block.
pub enum Node {
    Step(StepId),
    /// A branch with its two arms, which hold only this block's steps.
    Branch(BranchId, [Vec<Node>; 2]),
}

pub struct Block {
    /// Its statements, in runs that each need one trigger.
    pub runs: Vec<(usize, Vec<Node>)>,
    pub outputs: Vec<VariableId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    /// In the model, where it is compared as it is written.
    Kept,
    /// In the model, but its block works on a copy, since it may write a default first.
    Copied,
    /// In its block alone, which never needs an earlier run's value.
    Temporary,
}

pub struct Plan {
    pub blocks: Vec<Block>,
    pub storage: Vec<Storage>,
    /// The blocks that read each variable as it was before their run, in order.
    pub readers: Vec<Vec<usize>>,
    pub writer: Vec<Option<usize>>,
    /// The variables that may change between two edges, and that some block cares about.
    pub polled: Vec<VariableId>,
}

impl Plan {
    pub fn new(program: &Program<'_>, partition: &[Vec<StepId>]) -> Self {
        let count = program.variables.len();
        let (readers, is_rewritten) = (vec![Vec::new(); count], vec![false; count]);
        let mut flow = Flow { program, block: 0, readers, is_rewritten, scopes: Vec::new() };
        let (mut blocks, mut writer) = (Vec::new(), vec![None; count]);
        for (index, steps) in partition.iter().enumerate() {
            let trigger = |&id: &StepId| program.steps[id].trigger;
            let runs = steps.chunk_by(|a, b| trigger(a) == trigger(b));
            let runs: Vec<_> = runs.map(|it| (trigger(&it[0]), tree(program, it))).collect();
            flow.block = index;
            runs.iter().for_each(|(_, nodes)| drop(flow.arm(nodes)));
            let written = steps.iter().filter_map(|&it| program.steps[it].writes());
            let outputs = written.map(|it| it.0).filter(|&it| writer[it].replace(index).is_none());
            blocks.push(Block { runs, outputs: outputs.collect() });
        }
        let storage = program.variables.iter().enumerate().map(|(id, variable)| {
            match (flow.readers[id].is_empty(), variable.is_shared) {
                _ if variable.is_memory() || writer[id].is_none() => Storage::Kept,
                (true, false) => Storage::Temporary,
                (false, _) if flow.is_rewritten[id] => Storage::Copied,
                _ => Storage::Kept,
            }
        });
        let is_used = |id: usize| !flow.readers[id].is_empty() || writer[id].is_some();
        let polled =
            (0..count).filter(|&id| program.variables[id].is_driven_outside && is_used(id));
        let (storage, polled) = (storage.collect(), polled.collect());
        Self { blocks, storage, readers: flow.readers, writer, polled }
    }
}

/// Puts steps back into their branches.
fn tree(program: &Program<'_>, steps: &[StepId]) -> Vec<Node> {
    let mut top = Vec::new();
    for &id in steps {
        let mut nodes = &mut top;
        for arm in program.arms(id).collect::<Vec<_>>().into_iter().rev() {
            if !matches!(nodes.last(), Some(Node::Branch(last, _)) if *last == arm.branch) {
                nodes.push(Node::Branch(arm.branch, Default::default()));
            }
            let Some(Node::Branch(_, arms)) = nodes.last_mut() else { unreachable!("just pushed") };
            nodes = &mut arms[usize::from(arm.is_else)];
        }
        nodes.push(Node::Step(id));
    }
    top
}

/// Which words of a variable have been written, a bit for each.
#[derive(Clone, Copy, Default)]
struct Written {
    surely: u128,
    maybe: u128,
}

type Scope = FxHashMap<VariableId, Written>;

/// Follows the paths through a block, to see which reads get a value from before its run.
struct Flow<'a> {
    program: &'a Program<'a>,
    block: usize,
    readers: Vec<Vec<usize>>,
    is_rewritten: Vec<bool>,
    /// What each of the arms around the present statement has written so far.
    scopes: Vec<Scope>,
}

impl Flow<'_> {
    fn arm(&mut self, nodes: &[Node]) -> Scope {
        self.scopes.push(Scope::default());
        for node in nodes {
            match node {
                Node::Step(id) => self.step(*id),
                Node::Branch(id, arms) => self.branch(*id, arms),
            }
        }
        self.scopes.pop().unwrap_or_default()
    }

    fn step(&mut self, id: StepId) {
        let step = &self.program.steps[id];
        step.reads().for_each(|access| self.read(access));
        let Some(access @ (variable, _)) = step.writes() else { return };
        let (words, is_exact) = self.words(access);
        if !step.is_whole && !self.program.variables[variable].is_memory() {
            self.read(access);
        }
        self.is_rewritten[variable] |= self.written(variable).maybe & words != 0;
        let surely = if step.is_whole && is_exact { words } else { 0 };
        self.write(variable, Written { surely, maybe: words });
    }

    fn branch(&mut self, id: BranchId, arms: &[Vec<Node>; 2]) {
        let branch = &self.program.branches[id];
        accesses(&branch.condition).for_each(|access| self.read(access));
        let scopes = arms.each_ref().map(|nodes| self.arm(nodes));
        for &variable in scopes.iter().flat_map(Scope::keys) {
            let [one, other] =
                scopes.each_ref().map(|it| it.get(&variable).copied().unwrap_or_default());
            let (surely, maybe) = (one.surely & other.surely, one.maybe | other.maybe);
            self.write(variable, Written { surely, maybe });
            self.is_rewritten[variable] |= branch.is_loop;
        }
    }

    fn read(&mut self, access @ (variable, _): Access) {
        let is_own = self.words(access).0 & !self.written(variable).surely == 0;
        if !is_own && self.readers[variable].last() != Some(&self.block) {
            self.readers[variable].push(self.block);
        }
    }

    fn write(&mut self, variable: VariableId, new: Written) {
        let scope = self.scopes.last_mut().expect("a statement is in an arm");
        let written = scope.entry(variable).or_default();
        written.surely |= new.surely;
        written.maybe |= new.maybe;
    }

    fn written(&self, variable: VariableId) -> Written {
        let parts = self.scopes.iter().filter_map(|scope| scope.get(&variable));
        parts.fold(Written::default(), |all, it| Written {
            surely: all.surely | it.surely,
            maybe: all.maybe | it.maybe,
        })
    }

    /// The bits of the words that an access may touch, and whether it touches them all.
    fn words(&self, (variable, word): Access) -> (u128, bool) {
        match (word, self.program.variables[variable].words()) {
            (_, 129..) => (1, word.is_none()),
            (Some(word), _) => (1 << word, true),
            (None, words) => (u128::MAX >> (128 - words), true),
        }
    }
}
