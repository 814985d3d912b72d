//! Lines of SystemVerilog: indentation, wrapping, declarations and strings.

use std::fmt::Write;

const COLUMNS: usize = 100;

#[derive(Default)]
pub struct Text {
    text: String,
    wants_gap: bool,
}

/// One line of a list of ports or signals.
pub struct Declaration {
    pub line: String,
    pub has_unused_bits: bool,
}

impl Text {
    /// Puts an empty line before whatever comes next, unless that is the first after the ports.
    pub fn gap(&mut self) {
        self.wants_gap = !self.text.ends_with("\n);\n");
    }

    /// Adds a line, never wrapped.
    pub fn verbatim(&mut self, depth: usize, line: &str) {
        if std::mem::take(&mut self.wants_gap) {
            self.text.push('\n');
        }
        let _ = writeln!(self.text, "{:indent$}{line}", "", indent = 2 * depth);
    }

    /// Adds a statement, over several lines if it is long. A long `?:` chain gets one for each arm.
    pub fn line(&mut self, depth: usize, statement: &str) {
        if fits(depth, statement) {
            return self.verbatim(depth, statement);
        }
        for (index, mut arm) in arms(statement).into_iter().enumerate() {
            let mut indent = if index == 0 { depth } else { depth + 2 };
            while let Some(space) = break_point(indent, arm) {
                self.verbatim(indent, &arm[..space]);
                (arm, indent) = (&arm[space + 1..], depth + if index == 0 { 2 } else { 4 });
            }
            self.verbatim(indent, arm);
        }
    }

    /// Adds `head` and the one statement that it governs.
    pub fn clause(&mut self, depth: usize, head: &str, statement: &str) {
        let both = format!("{head} {statement}");
        if fits(depth, &both) {
            return self.verbatim(depth, &both);
        }
        self.line(depth, head);
        self.line(depth + 1, statement);
    }

    /// Adds declarations, with the linter's warning waived for just those that have unused bits.
    pub fn declarations(&mut self, depth: usize, declarations: &[Declaration]) {
        for run in declarations.chunk_by(|a, b| a.has_unused_bits == b.has_unused_bits) {
            if run[0].has_unused_bits {
                self.verbatim(depth, "/* verilator lint_off UNUSEDSIGNAL */");
            }
            run.iter().for_each(|declaration| self.verbatim(depth, &declaration.line));
            if run[0].has_unused_bits {
                self.verbatim(depth, "/* verilator lint_on UNUSEDSIGNAL */");
            }
        }
    }

    pub fn finish(self) -> String {
        self.text
    }
}

pub fn fits(depth: usize, line: &str) -> bool {
    2 * depth + line.len() <= COLUMNS
}

/// Each space in `text`, with the number of brackets open there.
fn spaces(text: &str) -> impl Iterator<Item = (usize, isize)> {
    let mut open = 0;
    text.bytes().enumerate().filter_map(move |(index, byte)| {
        open += isize::from(b"([{".contains(&byte)) - isize::from(b")]}".contains(&byte));
        (byte == b' ').then_some((index, open))
    })
}

/// Cuts before each outermost `:`.
fn arms(statement: &str) -> Vec<&str> {
    let (mut arms, mut start) = (Vec::new(), 0);
    for (index, open) in spaces(statement) {
        if open == 0 && statement[index..].starts_with(" : ") {
            arms.push(&statement[start..index]);
            start = index + 1;
        }
    }
    arms.push(&statement[start..]);
    arms
}

/// Where to end a line that is too long: at the last outermost space that leaves it half full.
fn break_point(depth: usize, line: &str) -> Option<usize> {
    if fits(depth, line) {
        return None;
    }
    let room = COLUMNS - 2 * depth;
    let follows_operand = |index: usize| {
        line[..index].ends_with(|last: char| last.is_alphanumeric() || ")]},".contains(last))
    };
    let mut candidates = spaces(line).filter(|&(index, _)| follows_operand(index)).peekable();
    let first = *candidates.peek()?;
    let within = candidates.take_while(|&(index, _)| index <= room);
    Some(within.max_by_key(|&(index, open)| (index > room / 2, -open, index)).unwrap_or(first).0)
}

/// The type of a signal of `width` bits.
pub fn logic(width: usize) -> String {
    if width == 1 { "logic".to_owned() } else { format!("logic [{}:0]", width - 1) }
}

/// A string literal that `$fatal` prints as `message`.
pub fn quoted(message: &str) -> String {
    let escaped = message.bytes().map(|byte| match byte {
        b'%' => "%%".to_owned(),
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        // A failure is reported on one line.
        ..b' ' => " ".to_owned(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
