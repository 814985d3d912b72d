//! Writes what happens on a clock edge: registers, memories and assertions.

use rustc_hash::FxHashMap;

use super::expression::Expression;
use super::gating::{Group, Home};
use super::module::Writer;
use super::ports::Line;
use super::text::{fits, quoted};
use crate::ir::bits::Bits;
use crate::ir::graph::{DomainId, Lane, MemoryId, NodeId, Op, Storage, Write};
use crate::ir::names::Namespace;

type Logic<'a> = Vec<&'a (NodeId, Expression)>;

/// Statements, and the condition under which they apply.
struct Branch<'a> {
    condition: Option<String>,
    /// What is computed before the statements, and the name of the block that declares it.
    logic: Option<(String, Logic<'a>)>,
    statements: Vec<String>,
}

/// Hands each `if` the logic that it alone needs.
struct Blocks<'a> {
    logic: FxHashMap<Home, Logic<'a>>,
    namespace: Namespace,
}

impl<'a> Blocks<'a> {
    /// Only a named block may declare variables in every tool.
    fn take(&mut self, home: Home, name: &str) -> Option<(String, Logic<'a>)> {
        self.logic.remove(&home).map(|logic| (self.namespace.claim(name), logic))
    }
}

impl<'a> Writer<'a> {
    /// Writes the memories and the registers. `namespace` has every name that is taken.
    pub fn state(&mut self, namespace: Namespace) {
        let mut blocks = Blocks { logic: FxHashMap::default(), namespace };
        for definition in &self.signals.definitions {
            if let Some(home) = self.gating.home(definition.0) {
                blocks.logic.entry(home).or_default().push(definition);
            }
        }
        self.usage.memories().for_each(|memory| self.memory(memory, &mut blocks));
        self.gating.others.iter().for_each(|&id| self.register(id, &mut blocks));
        for (index, group) in self.gating.groups.iter().enumerate() {
            self.group(group, Home::Group(index), &mut blocks);
        }
    }

    fn always_ff(&self, domain: DomainId) -> String {
        format!("always_ff @(posedge {})", self.line_name(Line::Clock(domain)))
    }

    fn condition(&self, condition: Option<NodeId>) -> Option<String> {
        condition.map(|id| self.signals.text(id).to_owned())
    }

    fn update(&self, register: NodeId, value: NodeId) -> String {
        format!("{} <= {};", self.signals.text(register), self.signals.text(value))
    }

    /// One process, in which the first branch whose condition holds applies.
    fn process(&mut self, domain: DomainId, branches: &[Branch<'_>]) {
        let always = self.always_ff(domain);
        self.text.gap();
        match branches {
            [only @ Branch { condition: None, .. }] => return self.branch(1, &always, only),
            [Branch { condition: Some(condition), logic: None, statements }]
                if statements.len() == 1 =>
            {
                let guarded = format!("if ({condition}) {}", statements[0]);
                if fits(2, &guarded) {
                    return self.text.clause(1, &always, &guarded);
                }
            }
            _ => {}
        }
        self.text.line(1, &always);
        for (index, branch) in branches.iter().enumerate() {
            let head = match &branch.condition {
                Some(condition) if index == 0 => format!("if ({condition})"),
                Some(condition) => format!("else if ({condition})"),
                None => "else".to_owned(),
            };
            self.branch(2, &head, branch);
        }
    }

    fn branch(&mut self, depth: usize, head: &str, branch: &Branch<'_>) {
        match (&branch.logic, &branch.statements[..]) {
            (None, [only]) => return self.text.clause(depth, head, only),
            (None, _) => self.text.verbatim(depth, &format!("{head} begin")),
            (Some((name, logic)), _) => {
                self.text.verbatim(depth, &format!("{head} begin : {name}"));
                let temporaries: Vec<_> = logic.iter().map(|it| self.declaration(it.0)).collect();
                self.text.declarations(depth + 1, &temporaries);
                for (id, value) in logic {
                    let name = self.signals.text(*id);
                    self.text.line(depth + 1, &format!("{name} = {};", value.text));
                }
            }
        }
        branch.statements.iter().for_each(|statement| self.text.line(depth + 1, statement));
        self.text.verbatim(depth, "end");
    }

    fn register(&mut self, id: NodeId, blocks: &mut Blocks<'a>) {
        let node = &self.netlist.graph.nodes[id];
        let Op::Register(register) = &node.op else { return };
        let reset = register.reset_value.map(|value| Branch {
            condition: Some(self.line_name(Line::Reset(register.domain))),
            logic: None,
            statements: vec![self.update(id, value)],
        });
        let name = format!("load_{}", self.signals.text(id));
        let steps = node.assignments.iter().enumerate().rev().map(|(index, step)| Branch {
            condition: self.condition(step.condition),
            logic: blocks.take(Home::Step(id, index), &name),
            statements: vec![self.update(id, step.value)],
        });
        self.process(register.domain, &reset.into_iter().chain(steps).collect::<Vec<_>>());
    }

    fn group(&mut self, group: &Group, home: Home, blocks: &mut Blocks<'a>) {
        let value = |id: NodeId| self.netlist.graph.nodes[id].assignments[0].value;
        let branch = Branch {
            condition: self.condition(group.enable),
            logic: blocks.take(home, &format!("load_{}", self.signals.text(group.registers[0]))),
            statements: group.registers.iter().map(|&id| self.update(id, value(id))).collect(),
        };
        self.process(group.domain, &[branch]);
    }

    fn memory(&mut self, id: MemoryId, blocks: &mut Blocks<'a>) {
        let (memory, signals) = (&self.netlist.graph.memories[id], self.signals);
        let name = signals.text(memory.handle);
        if let Storage::Rom(words) = &memory.storage {
            self.fill(name, words);
        }
        if let Some(write) = &memory.write {
            let logic = blocks.take(Home::Write(id), &format!("write_{name}"));
            self.write(&format!("{name}[{}]", signals.text(write.address)), write, logic);
        }
    }

    fn write(&mut self, word: &str, write: &Write, logic: Option<(String, Logic<'a>)>) {
        let (graph, signals) = (&self.netlist.graph, self.signals);
        let is_always = graph.constant_of(write.enable).is_some_and(Bits::is_ones);
        let enable = self.condition((!is_always).then_some(write.enable));
        if let [Lane { enable: None, data }] = write.lanes[..] {
            let statements = vec![format!("{word} <= {};", signals.text(data))];
            return self.process(write.domain, &[Branch { condition: enable, logic, statements }]);
        }
        let guard = |it: Option<String>| it.map(|it| format!("if ({it}) ")).unwrap_or_default();
        let always = self.always_ff(write.domain);
        self.text.gap();
        self.text.line(1, &always);
        self.text.line(2, &format!("{}begin", guard(enable)));
        let mut low = 0;
        for lane in &write.lanes {
            let (guard, data) = (guard(self.condition(lane.enable)), signals.text(lane.data));
            let end = low + graph.width(lane.data);
            self.text.line(3, &format!("{guard}{word}[{}:{low}] <= {data};", end - 1));
            low = end;
        }
        self.text.verbatim(2, "end");
    }

    fn fill(&mut self, name: &str, words: &[Bits]) {
        let word =
            |(address, word): (usize, &Bits)| format!("{name}[{address}] = {};", word.literal());
        let statements: Vec<_> = words.iter().enumerate().map(word).collect();
        let column = statements.iter().map(|statement| statement.len() + 1).max().unwrap_or(0);
        let is_narrow = |&count: &usize| fits(2, &" ".repeat(count * column));
        self.text.gap();
        self.text.verbatim(1, "initial begin");
        for row in statements.chunks([4, 2].into_iter().find(is_narrow).unwrap_or(1)) {
            let padded = row.iter().map(|statement| format!("{statement:column$}"));
            self.text.verbatim(2, padded.collect::<String>().trim_end());
        }
        self.text.verbatim(1, "end");
    }

    pub fn assertions(&mut self) {
        if self.netlist.checks.is_empty() {
            return;
        }
        self.text.gap();
        self.text.verbatim(0, "`ifdef FORMAL");
        self.checks(false);
        self.text.verbatim(0, "`elsif SYNTHESIS\n`else");
        self.checks(true);
        self.text.verbatim(0, "`endif");
    }

    fn checks(&mut self, has_messages: bool) {
        for checks in self.netlist.checks.chunk_by(|a, b| a.domain == b.domain) {
            let clock = self.line_name(Line::Clock(checks[0].domain));
            let reset = self.line_name(Line::Reset(checks[0].domain));
            self.text.verbatim(1, &format!("always @(posedge {clock})"));
            self.text.verbatim(2, &format!("if (!{reset}) begin"));
            for check in checks {
                let keyword = if check.is_assumed && !has_messages { "assume" } else { "assert" };
                let assertion = format!("{keyword} ({})", self.signals.text(check.holds));
                if has_messages {
                    self.text.line(3, &assertion);
                    self.text.verbatim(4, &format!("else $fatal(1, {});", quoted(check.message)));
                } else {
                    self.text.line(3, &format!("{assertion};"));
                }
            }
            self.text.verbatim(2, "end");
        }
    }
}
