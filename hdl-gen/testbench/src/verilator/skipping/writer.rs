//! Writes the blocks as C++. `shim/skipping.h` has what that calls.

use std::collections::BTreeMap;

use super::idioms::{self, Mask, Parity};
use super::plan::{Block, Node, Plan, Storage};
use super::program::{Piece, Program, Step, accesses};
use super::variables::VariableId;

/// The bits of one word of flags, and so the blocks of one function.
const BLOCKS_IN_A_WORD: usize = 32;
/// So many blocks share a test that lets the processor past them all.
const BLOCKS_IN_A_TEST: usize = 8;
/// From so many words on, a copy is made with vector instructions.
const LONG_COPY: usize = 4;
/// From so many values on, their differences are summed up and tested once.
const LONG_RUN: usize = 3;

pub struct Writer<'a> {
    program: &'a Program<'a>,
    plan: &'a Plan,
    symbols_class: &'a str,
    /// The block that is being written.
    block: usize,
    text: String,
}

macro_rules! put {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $writer.text.extend([&line, "\n"]);
    }};
}

impl<'a> Writer<'a> {
    pub fn new(program: &'a Program<'a>, plan: &'a Plan, symbols_class: &'a str) -> Self {
        Self { program, plan, symbols_class, block: 0, text: String::new() }
    }

    pub fn flag_words(&self) -> usize {
        self.plan.blocks.len().div_ceil(BLOCKS_IN_A_WORD)
    }

    /// The members that the model's root gains.
    pub fn state(&mut self) -> String {
        put!(self, "struct {{\nbool skips;\nbool has_run;\nIData awake[{}];", self.flag_words());
        put!(self, "bool fired[{}];", self.program.triggers.len());
        for (id, variable) in self.program.variables.iter().enumerate() {
            if variable.instance.is_none() && self.plan.storage[id] != Storage::Temporary {
                put!(self, "{} kept{id};", variable.element_type());
            }
        }
        for &id in &self.plan.polled {
            put!(self, "{} seen{id};", self.program.variables[id].element_type());
        }
        put!(self, "}} __Vhdl{{true}};");
        std::mem::take(&mut self.text)
    }

    /// The function that takes the place of Verilator's.
    pub fn edge(&mut self) -> String {
        let (class, triggers) = (self.symbols_class, &self.program.triggers);
        (0..self.flag_words()).for_each(|word| put!(self, "void blocks{word}({class}*);"));
        put!(self, "void edge({class}* __restrict vlSymsp) {{");
        put!(self, "auto& vlSelfRef = vlSymsp->TOP;\nauto* vlSelf = &vlSelfRef;");
        for (index, condition) in triggers.iter().enumerate() {
            put!(self, "HDL.fired[{index}] = {};", condition.join(" "));
        }
        if triggers.len() == 1 {
            put!(self, "if (!HDL.fired[0]) return;");
        }
        put!(self, "if (!HDL.skips || !HDL.has_run) std::memset(HDL.awake, ~0, sizeof HDL.awake);");
        put!(self, "HDL.has_run = true;");
        for &id in &self.plan.polled {
            let blocks = self.plan.readers[id].iter().copied().chain(self.plan.writer[id]);
            put!(self, "if (update(HDL.seen{id}, {})) {{{}}}", self.home(id), wake(blocks));
        }
        for word in 0..self.flag_words() {
            put!(self, "if (HDL.awake[{word}]) blocks{word}(vlSymsp);");
        }
        for &id in self.plan.polled.iter().filter(|&&id| self.plan.writer[id].is_some()) {
            put!(self, "HDL.seen{id} = {};", self.home(id));
        }
        put!(self, "}}");
        std::mem::take(&mut self.text)
    }

    /// The function that runs the blocks of one word of flags, if they are awake.
    pub fn blocks(&mut self, word: usize) -> String {
        put!(self, "void blocks{word}({}* __restrict vlSymsp) {{", self.symbols_class);
        let first = word * BLOCKS_IN_A_WORD;
        let all: Vec<_> = (first..self.plan.blocks.len().min(first + BLOCKS_IN_A_WORD)).collect();
        for indices in all.chunks(BLOCKS_IN_A_TEST) {
            let mask: u32 = indices.iter().map(|&it| flag(it)).sum();
            put!(self, "if (HDL.awake[{word}] & {mask:#x}U) {{");
            indices.iter().for_each(|&index| self.block(index));
            put!(self, "}}");
        }
        if all.len() < BLOCKS_IN_A_WORD {
            put!(self, "HDL.awake[{word}] &= {:#x}U;", flag(all.len()) - 1);
        }
        put!(self, "}}");
        std::mem::take(&mut self.text)
    }

    fn block(&mut self, index: usize) {
        self.block = index;
        let Block { runs, outputs } = &self.plan.blocks[index];
        let (flags, flag) = (format!("HDL.awake[{}]", index / BLOCKS_IN_A_WORD), flag(index));
        let (is_awake, rest) =
            (format!("{flags} & {flag:#x}U"), format!("{flags} &= ~{flag:#x}U;"));
        // A block stays awake until its clock comes. One that has several clocks never rests.
        match runs[..] {
            [_] if self.program.triggers.len() == 1 => put!(self, "if ({is_awake}) {{ {rest}"),
            [(trigger, _)] => put!(self, "if ({is_awake} && HDL.fired[{trigger}]) {{ {rest}"),
            _ => put!(self, "if ({is_awake}) {{"),
        }
        for &id in outputs {
            let kind = self.program.variables[id].element_type();
            match self.plan.storage[id] {
                Storage::Kept => {}
                Storage::Copied => put!(self, "{kind} v{id} = {};", self.home(id)),
                Storage::Temporary => put!(self, "{kind} v{id};"),
            }
        }
        for (trigger, nodes) in runs {
            if runs.len() > 1 {
                put!(self, "if (HDL.fired[{trigger}])");
            }
            self.nodes(nodes);
        }
        for &id in outputs.iter().filter(|&&id| self.plan.storage[id] == Storage::Copied) {
            let wake = wake(self.plan.readers[id].iter().copied());
            put!(self, "if (update({}, v{id})) {{{wake}}}", self.home(id));
        }
        put!(self, "}}");
    }

    fn nodes(&mut self, mut nodes: &'a [Node]) {
        put!(self, "{{");
        while let Some(node) = nodes.first() {
            let mut taken = 1;
            match node {
                Node::Branch(id, [then, otherwise]) => {
                    let branch = &self.program.branches[*id];
                    let keyword = if branch.is_loop { "while" } else { "if" };
                    put!(self, "{keyword} ({})", self.expression(&branch.condition));
                    self.nodes(then);
                    if !otherwise.is_empty() {
                        put!(self, "else");
                        self.nodes(otherwise);
                    }
                }
                Node::Step(id) if self.plain_step(node).is_none() => {
                    self.other_step(&self.program.steps[*id]);
                }
                Node::Step(_) => taken = self.plain_steps(nodes),
            }
            nodes = &nodes[taken..];
        }
        put!(self, "}}");
    }

    fn plain_step(&self, node: &Node) -> Option<&'a Step<'a>> {
        let Node::Step(id) = node else { return None };
        Some(&self.program.steps[*id]).filter(|step| step.is_plain && !step.has_effect)
    }

    /// The blocks to wake as soon as `step` changes its target.
    fn watchers(&self, step: &Step<'_>) -> &'a [usize] {
        match step.writes() {
            Some((id, _)) if self.plan.storage[id] == Storage::Kept => &self.plan.readers[id],
            _ => &[],
        }
    }

    /// Writes the first assignments of `nodes`, as far as they wake the same blocks. Counts them.
    fn plain_steps(&mut self, nodes: &[Node]) -> usize {
        let mut steps = nodes.iter().map_while(|node| self.plain_step(node)).peekable();
        let watchers = steps.peek().map_or(&[][..], |step| self.watchers(step));
        let run: Vec<_> = steps.take_while(|step| self.watchers(step) == watchers).collect();
        let wake = wake(watchers.iter().copied());
        let is_summed = run.len() >= LONG_RUN && !watchers.is_empty();
        if is_summed {
            put!(self, "{{ QData changes = 0;");
        }
        let mut rest = &run[..];
        while let [step, ..] = rest {
            let ([to, from], words) = (self.sides(step), self.copied_words(rest));
            let mut taken = 1;
            match (words >= LONG_COPY, watchers.is_empty()) {
                (true, is_unwatched) => {
                    let suffix = if is_unwatched { "" } else { "_SUMMED" };
                    put!(self, "HDL_COPY{suffix}({to}, {from}, {words});");
                    taken = words;
                }
                (false, true) => put!(self, "{to} = {from};"),
                (false, false) if let Some(four) = four_words(rest) => {
                    let sides =
                        four.map(|it| self.sides(it)).map(|[to, from]| format!("{to}, ({from})"));
                    put!(self, "HDL_SET_FOUR_SUMMED({});", sides.join(", "));
                    taken = four.len();
                }
                (false, false) if is_summed => put!(self, "HDL_SET_SUMMED({to}, ({from}));"),
                (false, false) => put!(self, "HDL_SET({to}, ({from}), {wake});"),
            }
            rest = &rest[taken..];
        }
        if is_summed {
            put!(self, "if (changes) {{{wake}}} }}");
        }
        run.len()
    }

    /// The target and the value of a plain step.
    fn sides(&self, step: &Step<'_>) -> [String; 2] {
        [&step.pieces[..1], &step.pieces[2..]].map(|pieces| self.expression(pieces))
    }

    /// How many of the first `steps` copy consecutive words within the model.
    fn copied_words(&self, steps: &[&Step<'_>]) -> usize {
        let is_in_model = accesses(&steps[0].pieces).all(|(id, _)| self.is_at_home(id));
        1 + steps.windows(2).take_while(|it| is_in_model && continues_copy(it[0], it[1])).count()
    }

    fn other_step(&mut self, step: &Step<'_>) {
        let (code, watchers) = (self.expression(&step.pieces), self.watchers(step));
        let wakes = wake(watchers.iter().copied());
        match step.writes() {
            Some((id, _)) if !watchers.is_empty() && !self.program.variables[id].is_memory() => {
                let home = self.home(id);
                put!(self, "{{ auto old = {home}; {code}; if (update(old, {home})) {{{wakes}}} }}");
            }
            _ => put!(self, "{code}; {wakes}"),
        }
        if step.has_effect {
            put!(self, "{}", wake([self.block]));
        }
    }

    /// Whether this block uses a variable where it is, and has no local one for it.
    fn is_at_home(&self, id: VariableId) -> bool {
        self.plan.storage[id] == Storage::Kept || self.plan.writer[id] != Some(self.block)
    }

    /// Where a variable is between two edges.
    fn home(&self, id: VariableId) -> String {
        let variable = &self.program.variables[id];
        match variable.instance {
            Some(instance) => format!("vlSymsp->{instance}.{}", variable.name),
            None => format!("HDL.kept{id}"),
        }
    }

    fn name(&self, id: VariableId) -> String {
        if self.is_at_home(id) { self.home(id) } else { format!("v{id}") }
    }

    fn expression(&self, mut pieces: &[Piece<'_>]) -> String {
        let mut text = String::new();
        while let Some(&piece) = pieces.first() {
            if let Some(Parity { variable, mask, length }) = idioms::parity(pieces) {
                let name = self.name(variable);
                text += &match mask {
                    Mask::Named(mask, words) => {
                        format!("parity<{words}>({name}.m_storage, {mask}.m_storage)")
                    }
                    Mask::Words(words) => {
                        let list: String =
                            words.iter().map(|word| format!(", {word:#x}U")).collect();
                        format!("HDL_PARITY({name}{list})")
                    }
                };
                pieces = &pieces[length..];
                continue;
            }
            match piece {
                // Inlining `operator[]` a hundred thousand times would take the compiler long.
                Piece::Text("[") => text += ".m_storage[",
                Piece::Text(token) => {
                    text.extend([idioms::byte_write(pieces).unwrap_or(token), " "])
                }
                Piece::Variable(id, word) => {
                    text += &self.name(id);
                    text.extend(word.map(|word| format!(".m_storage[{word}]")));
                }
            }
            pieces = &pieces[1..];
        }
        text
    }
}

fn flag(block: usize) -> u32 {
    1 << (block % BLOCKS_IN_A_WORD)
}

/// The statements that wake `blocks`.
fn wake(blocks: impl IntoIterator<Item = usize>) -> String {
    let mut words = BTreeMap::<usize, u32>::new();
    blocks.into_iter().for_each(|it| *words.entry(it / BLOCKS_IN_A_WORD).or_default() |= flag(it));
    words.iter().map(|(word, mask)| format!("HDL.awake[{word}] |= {mask:#x}U;")).collect()
}

/// Whether both copy a word from one variable to another, and the second the word after the first.
fn continues_copy(first: &Step<'_>, second: &Step<'_>) -> bool {
    use Piece::Variable;
    match (&first.pieces[..], &second.pieces[..]) {
        (&[Variable(to, Some(a)), _, Variable(from, Some(b))], &[next_to, _, next_from]) => {
            to != from
                && next_to == Variable(to, Some(a + 1))
                && next_from == Variable(from, Some(b + 1))
        }
        _ => false,
    }
}

/// The first four `steps`, if they set different words of one variable, which none of them reads.
fn four_words<'a>(steps: &[&'a Step<'a>]) -> Option<[&'a Step<'a>; 4]> {
    let four = *steps.first_chunk()?;
    let (id, Some(first)) = four[0].writes()? else { return None };
    let fits = |(step, word): (&&Step<'_>, _)| {
        step.writes() == Some((id, Some(word))) && step.reads().all(|(it, _)| it != id)
    };
    four.iter().zip(first..).all(fits).then_some(four)
}
