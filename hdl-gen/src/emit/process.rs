//! Writes statements, and what happens on a clock edge: registers, memories and assertions.

use super::gating::{Home, Process};
use super::module::{Logic, Writer};
use super::ports::Line;
use super::statements::{Arm, Statement};
use super::text::{fits, quoted};
use crate::ir::bits::Bits;
use crate::ir::graph::{DomainId, MemoryId, NodeId, Op, Storage};

/// An arm of an `if`, as it is written.
struct Branch<'a> {
    condition: Option<String>,
    home: Option<Home>,
    body: &'a [Statement],
}

/// The operator of an assignment.
#[derive(Clone, Copy)]
pub enum Timing {
    AtOnce,
    AtTheEdge,
}

impl<'a> Writer<'a> {
    /// Writes the memories and the registers.
    pub fn state(&mut self) {
        for memory in self.usage.memories().map(|id| &self.netlist.graph.memories[id]) {
            if let Storage::Rom { words, .. } = &memory.storage {
                self.fill(self.signals.text(memory.handle), words);
            }
        }
        for id in self.usage.nodes() {
            // Verilator objects to a value in the declaration, and the standard to this.
            if matches!(&self.netlist.graph.nodes[id].op, Op::Register(it) if it.carries_reset) {
                self.text.gap();
                self.text.verbatim(0, "`ifdef VERILATOR");
                self.text.verbatim(1, "/* verilator lint_off MULTIDRIVEN */");
                self.text.line(1, &format!("initial {} = '1;", self.signals.text(id)));
                self.text.verbatim(0, "`endif");
            }
        }
        self.gating.masked.iter().for_each(|&memory| self.masked_write(memory));
        self.gating.processes.iter().for_each(|process| self.process(process));
    }

    fn always_ff(&self, domain: DomainId) -> String {
        format!("always_ff @(posedge {})", self.line_name(Line::Clock(domain)))
    }

    fn process(&mut self, Process { domain, resets, body }: &'a Process) {
        let (always, timing) = (self.always_ff(*domain), Timing::AtTheEdge);
        self.text.gap();
        if resets.is_empty() {
            return self.governed(1, &always, None, body, timing);
        }
        let condition = Some(self.line_name(Line::Reset(*domain)));
        let mut branches = vec![Branch { condition, home: None, body: resets }];
        match &body[..] {
            [] => {}
            [Statement::Choice(None, arms)] => branches.extend(self.branches(arms)),
            _ => branches.push(Branch { condition: None, home: None, body }),
        }
        self.text.line(1, &always);
        self.chain(2, &branches, timing);
    }

    fn branches(&self, arms: &'a [Arm]) -> Vec<Branch<'a>> {
        let branch = |Arm { unless, tests, home, body }: &'a Arm| Branch {
            condition: self.signals.condition(unless, tests),
            home: *home,
            body,
        };
        arms.iter().map(branch).collect()
    }

    /// The one assignment that an arm consists of, if it does.
    fn sole(&self, home: Option<Home>, body: &[Statement], timing: Timing) -> Option<String> {
        match body {
            [only] if !self.has_logic(home) => self.assignment(only, timing),
            _ => None,
        }
    }

    fn has_logic(&self, home: Option<Home>) -> bool {
        home.is_some() && self.logic.contains_key(&home)
    }

    fn assignment(&self, statement: &Statement, timing: Timing) -> Option<String> {
        let text = |id: NodeId| self.signals.text(id);
        match (statement, timing) {
            (&Statement::Set(it, to), Timing::AtOnce) => {
                Some(format!("{} = {};", text(it), text(to)))
            }
            (&Statement::Set(it, to), _) => Some(format!("{} <= {};", text(it), text(to))),
            (&Statement::Write(memory), _) => {
                let data = self.netlist.graph.memories[memory].write.as_ref()?.lanes[0].data;
                Some(format!("{} <= {};", self.written_word(memory)?, text(data)))
            }
            (Statement::Choice(..), _) => None,
        }
    }

    fn written_word(&self, memory: MemoryId) -> Option<String> {
        let memory = &self.netlist.graph.memories[memory];
        let address = self.signals.text(memory.write.as_ref()?.address);
        Some(format!("{}[{address}]", self.signals.text(memory.handle)))
    }

    /// Writes `head`, which no `else` can follow, and what it governs, as briefly as may be.
    pub fn governed(
        &mut self,
        depth: usize,
        head: &str,
        home: Option<Home>,
        body: &'a [Statement],
        timing: Timing,
    ) {
        if let Some(only) = self.sole(home, body, timing) {
            return self.text.clause(depth, head, &only);
        }
        if let ([Statement::Choice(subject, arms)], false) = (body, self.has_logic(home)) {
            if let (None, [arm]) = (subject, &arms[..])
                && let Some(only) = self.sole(arm.home, &arm.body, timing)
                && let Some(condition) = self.signals.condition(&arm.unless, &arm.tests)
                && let guarded = format!("if ({condition}) {only}")
                && fits(depth + 1, &guarded)
            {
                return self.text.clause(depth, head, &guarded);
            }
            self.text.line(depth, head);
            return self.statements(depth + 1, body, timing);
        }
        self.block(depth, head, home, body, timing);
        self.text.verbatim(depth, "end");
    }

    /// Writes `head begin`, the logic that only `body` needs, and `body`.
    fn block(
        &mut self,
        depth: usize,
        head: &str,
        home: Option<Home>,
        body: &'a [Statement],
        timing: Timing,
    ) {
        self.text.line(depth, &format!("{head} begin"));
        if let Some(logic) = home.and_then(|_| self.logic.remove(&home)) {
            // Only a named block may declare variables in every tool.
            let name = self.namespace.claim(&self.purpose(body));
            self.text.append(&format!(" : {name}"));
            let nodes = logic.iter().flat_map(Logic::nodes);
            let temporaries: Vec<_> = nodes.map(|&id| self.declaration(id)).collect();
            self.text.declarations(depth + 1, &temporaries);
            for logic in logic {
                match logic {
                    Logic::Value(id, value) => {
                        let name = self.signals.text(*id);
                        self.text.line(depth + 1, &format!("{name} = {value};"));
                    }
                    Logic::Block(block) => self.statements(depth + 1, &block.body, Timing::AtOnce),
                }
            }
        }
        self.statements(depth + 1, body, timing);
    }

    /// A name for a block, after the first thing that it sets.
    fn purpose(&self, body: &[Statement]) -> String {
        match &body[0] {
            &Statement::Set(target, _) => format!("load_{}", self.signals.text(target)),
            &Statement::Write(memory) => {
                format!("write_{}", self.signals.text(self.netlist.graph.memories[memory].handle))
            }
            Statement::Choice(_, arms) => self.purpose(&arms[0].body),
        }
    }

    fn statements(&mut self, depth: usize, statements: &'a [Statement], timing: Timing) {
        for statement in statements {
            match statement {
                Statement::Choice(None, arms) => self.chain(depth, &self.branches(arms), timing),
                Statement::Choice(Some(subject), arms) => self.case(depth, *subject, arms, timing),
                _ => self.text.line(depth, &self.assignment(statement, timing).unwrap_or_default()),
            }
        }
    }

    /// An `if` and its `else`s. If any needs `begin` and `end`, all have them.
    fn chain(&mut self, depth: usize, branches: &[Branch<'a>], timing: Timing) {
        let brief = branches.iter().map(|it| self.sole(it.home, it.body, timing));
        let brief: Option<Vec<_>> = brief.collect();
        for (index, Branch { condition, home, body }) in branches.iter().enumerate() {
            let otherwise = if brief.is_some() { "else" } else { "end else" };
            let head = match condition {
                Some(condition) if index == 0 => format!("if ({condition})"),
                Some(condition) => format!("{otherwise} if ({condition})"),
                None => otherwise.to_owned(),
            };
            match &brief {
                Some(assignments) => self.text.clause(depth, &head, &assignments[index]),
                None => self.block(depth, &head, *home, body, timing),
            }
        }
        if brief.is_none() {
            self.text.verbatim(depth, "end");
        }
    }

    fn case(&mut self, depth: usize, subject: NodeId, arms: &'a [Arm], timing: Timing) {
        self.text.line(depth, &format!("case ({})", self.signals.text(subject)));
        for arm in arms {
            let label = format!("{}:", self.signals.text(arm.tests[0]));
            self.governed(depth + 1, &label, arm.home, &arm.body, timing);
        }
        self.text.verbatim(depth + 1, "default: ;");
        self.text.verbatim(depth, "endcase");
    }

    fn masked_write(&mut self, memory: MemoryId) {
        let (graph, signals) = (&self.netlist.graph, self.signals);
        let (Some(write), Some(word)) = (&graph.memories[memory].write, self.written_word(memory))
        else {
            return;
        };
        let guard = |it: Option<NodeId>| it.map(|it| format!("if ({}) ", signals.text(it)));
        let is_always = graph.constant_of(write.enable).is_some_and(Bits::is_ones);
        let enable = guard((!is_always).then_some(write.enable)).unwrap_or_default();
        let always = self.always_ff(write.domain);
        self.text.gap();
        self.text.line(1, &always);
        self.text.line(2, &format!("{enable}begin"));
        let mut low = 0;
        for lane in &write.lanes {
            let (guard, data) = (guard(lane.enable).unwrap_or_default(), signals.text(lane.data));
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
