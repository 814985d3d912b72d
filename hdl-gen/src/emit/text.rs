//! Lines of SystemVerilog: indentation, wrapping, declarations and strings.

use std::iter::repeat_n;

const COLUMNS: usize = 100;

/// Words with which a comment becomes an instruction to some tool.
const PRAGMAS: [&str; 10] = [
    "verilator",
    "synthesis",
    "synopsys",
    "pragma",
    "cadence",
    "ambit",
    "xilinx",
    "exemplar",
    "slang",
    "lint_",
];

/// The comments are kept apart, since modules that differ only in those are one module.
#[derive(Default)]
pub struct Text {
    text: String,
    /// Each with its place in `text`.
    comments: Vec<(usize, String)>,
    wants_gap: bool,
}

/// One line of a list of ports or signals.
#[derive(Default)]
pub struct Declaration {
    /// All before the name.
    pub kind: String,
    /// The name, and all after it.
    pub rest: String,
    pub has_unused_bits: bool,
    /// The comment above it.
    pub doc: String,
    /// The comment after it.
    pub origin: Option<String>,
}

impl Text {
    /// Puts an empty line before whatever comes next, unless that is the first after the ports.
    pub fn gap(&mut self) {
        self.wants_gap = !self.text.ends_with("\n);\n");
    }

    fn start_line(&mut self) {
        if std::mem::take(&mut self.wants_gap) {
            self.text.push('\n');
        }
    }

    /// Adds a line, never wrapped.
    pub fn verbatim(&mut self, depth: usize, line: &str) {
        self.start_line();
        self.text.extend(repeat_n("  ", depth).chain([line, "\n"]));
    }

    /// Adds to the last line.
    pub fn append(&mut self, more: &str) {
        self.text.insert_str(self.text.len() - 1, more);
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

    /// Adds declarations in columns, with the linter's warning waived for just those that have
    /// unused bits. Neighbours from one `let` share its doc comment.
    pub fn declarations(&mut self, depth: usize, declarations: &[Declaration]) {
        let column = declarations.iter().map(|it| it.kind.len()).max().unwrap_or(0);
        let sourced = declarations.iter().filter(|it| it.origin.is_some());
        let fitting = sourced.map(|it| it.rest.len()).filter(|&it| it <= COLUMNS / 2);
        let (rest_column, mut last_doc) = (fitting.max().unwrap_or(0), "");
        for run in declarations.chunk_by(|a, b| a.has_unused_bits == b.has_unused_bits) {
            if run[0].has_unused_bits {
                self.verbatim(depth, "/* verilator lint_off UNUSEDSIGNAL */");
            }
            for Declaration { kind, rest, doc, origin, .. } in run {
                self.start_line();
                if std::mem::replace(&mut last_doc, doc) != doc {
                    self.comments.push((self.text.len(), comment(depth, doc)));
                }
                self.verbatim(depth, &format!("{kind:column$} {rest}"));
                if let Some(origin) = origin {
                    let padding = " ".repeat(rest_column.saturating_sub(rest.len()) + 2);
                    let remark = padding + comment(0, origin).trim_end();
                    self.comments.push((self.text.len() - 1, remark));
                }
            }
            if run[0].has_unused_bits {
                self.verbatim(depth, "/* verilator lint_on UNUSEDSIGNAL */");
            }
        }
    }

    /// The text without its comments.
    pub fn code(&self) -> &str {
        &self.text
    }

    pub fn with_comments(&self) -> String {
        let (mut whole, mut done) = (String::with_capacity(2 * self.text.len()), 0);
        for (place, comment) in &self.comments {
            whole.extend([&self.text[std::mem::replace(&mut done, *place)..*place], comment]);
        }
        whole + &self.text[done..]
    }
}

/// Lines of comment that hold `text`, and that no tool takes for anything else.
pub fn comment(depth: usize, text: &str) -> String {
    let mut comment = String::new();
    for line in text.lines() {
        let line = line.replace(char::is_control, " ");
        let start = line.trim_start().to_ascii_lowercase();
        let is_risky = PRAGMAS.iter().any(|it| start.starts_with(it)) || line.ends_with('\\');
        let quote = if is_risky { "\"" } else { "" };
        let line = format!("{:indent$}// {quote}{line}{quote}", "", indent = 2 * depth);
        comment.extend([line.trim_end(), "\n"]);
    }
    comment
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
    let room = COLUMNS.saturating_sub(2 * depth);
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
