//! Reads what YCSB's `basic` binding prints, in Java or in its ports to Go and C++.
//!
//! ```text
//! INSERT usertable user6284781860667377211 [ field1=a ] b field0=[ c ]
//! READ usertable user6284781860667377211 [ <all fields>]
//! READ usertable user6284781860667377211 < all fields >
//! ```

use std::collections::TryReserveError;
use std::ops::{Range, RangeInclusive};

use bstr::ByteSlice;

use super::Action;
use crate::abi::{MAX_KEY_BYTES, MAX_VALUE_BYTES};

/// How many stretches of ignored lines are remembered, and how much of each one's first line.
const MAX_STRETCHES: usize = 8;
const MAX_EXCERPT_LETTERS: usize = 60;

/// The operations of a trace, in order.
#[derive(Debug)]
pub struct Trace {
    /// Their keys and values, one after another.
    text: Vec<u8>,
    steps: Vec<(Action, Range<usize>, Range<usize>)>,
    ignored: Ignored,
}

/// The lines that are neither operations nor blank.
#[derive(Clone, Debug, Default)]
pub struct Ignored {
    pub lines: usize,
    /// The first few stretches of them between operations: the lines' numbers, and how each starts.
    pub stretches: Vec<(RangeInclusive<usize>, String)>,
}

/// Why a trace cannot be replayed.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("out of memory")]
    Memory(#[from] TryReserveError),
    #[error("it has no READ, UPDATE, INSERT or DELETE line of YCSB's `basic` output")]
    Empty,
    #[error("line {0}: {1}")]
    Line(usize, String),
}

impl Trace {
    /// The longest text that a command should give to [`parse`](Self::parse).
    pub const MAX_BYTES: u64 = 1 << 30;

    /// Lines that are no operation, such as the banner and the summary, are counted and skipped.
    pub fn parse(text: &[u8]) -> Result<Self, TraceError> {
        let mut trace = Self { text: Vec::new(), steps: Vec::new(), ignored: Ignored::default() };
        let lines = text.split(|&it| it == b'\n').map(<[u8]>::trim_ascii_end);
        let mut latest_operation = 0;
        for (number, line) in (1..).zip(lines.flat_map(|line| line.split(|&it| it == b'\r'))) {
            let line = line.trim_with(is_space);
            match operation(line).map_err(|flaw| TraceError::Line(number, flaw))? {
                Some(operation) => {
                    trace.add(operation)?;
                    latest_operation = number;
                }
                None if line.is_empty() => {}
                None => trace.ignored.add(number, line, latest_operation),
            }
        }
        if trace.steps.is_empty() { Err(TraceError::Empty) } else { Ok(trace) }
    }

    pub fn ignored(&self) -> &Ignored {
        &self.ignored
    }

    /// Each operation's action, key and value. A value is all the fields that the operation
    /// writes, as they were printed.
    pub fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        let text = |range: &Range<usize>| &self.text[range.clone()];
        self.steps.iter().map(move |(action, key, value)| (*action, text(key), text(value)))
    }

    fn add(&mut self, (action, key, value): Operation<'_>) -> Result<(), TryReserveError> {
        self.text.try_reserve(key.len() + value.len())?;
        self.steps.try_reserve(1)?;
        let [key, value] = [key, value].map(|bytes| {
            self.text.extend_from_slice(bytes);
            self.text.len() - bytes.len()..self.text.len()
        });
        self.steps.push((action, key, value));
        Ok(())
    }
}

impl Ignored {
    fn add(&mut self, number: usize, line: &[u8], latest_operation: usize) {
        self.lines += 1;
        if let Some((lines, _)) = self.stretches.last_mut()
            && *lines.end() > latest_operation
        {
            *lines = *lines.start()..=number;
        } else if self.stretches.len() < MAX_STRETCHES {
            let letters = line.chars().map(|it| if it.is_control() { ' ' } else { it });
            self.stretches.push((number..=number, letters.take(MAX_EXCERPT_LETTERS).collect()));
        }
    }
}

/// An action, its key and its value.
type Operation<'a> = (Action, &'a [u8], &'a [u8]);

/// What a trimmed line does, if anything.
fn operation(line: &[u8]) -> Result<Option<Operation<'_>>, String> {
    let (verb, rest) = first_word(line);
    let (table, rest) = first_word(rest);
    let (key, rest) = first_word(rest);
    // Summaries that start with a verb: Java's `READ latency raw data: op, …`, and Go's
    // `READ - Takes(s): 0.1, …`.
    let is_raw_summary = [table, key] == [&b"latency"[..], b"raw"] && rest.starts_with(b"data:");
    if is_raw_summary || (table == b"-" && key.ends_with(b":")) {
        return Ok(None);
    }
    let verb = String::from_utf8_lossy(&verb[..verb.len().min(8)]).to_ascii_uppercase();
    let action = match verb.as_str() {
        "READ" => Action::Read,
        "UPDATE" => Action::Update,
        "INSERT" => Action::Insert,
        "DELETE" => Action::Delete,
        "SCAN" => return Err("a SCAN, as in workload E, needs keys that are in order".into()),
        _ => return Ok(None),
    };
    let value = match (action, rest) {
        (Action::Delete, []) if !key.is_empty() => &[][..],
        (Action::Delete, _) => return Err("expected `DELETE table key`".into()),
        (Action::Read, [b'[', .., b']'] | [b'<', .., b'>']) => &[],
        // Fields may hold any bracket or space, so only the outermost of each are not theirs.
        (_, [b'[', fields @ .., b']']) => without_outer_spaces(fields),
        _ => return Err(format!("expected `{verb} table key [ fields ]`; is it cut short?")),
    };
    for (name, bytes, most) in [("key", key, MAX_KEY_BYTES), ("value", value, MAX_VALUE_BYTES)] {
        if bytes.len() > most {
            return Err(format!("a {name} has at most {most} bytes, not {}", bytes.len()));
        }
    }
    Ok(Some((action, key, value)))
}

/// The word that `text` starts with, and what follows the space after it.
fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let rest = text.trim_start_with(|letter| !is_space(letter));
    (&text[..text.len() - rest.len()], rest.trim_start_with(is_space))
}

fn without_outer_spaces(fields: &[u8]) -> &[u8] {
    let width = |(letter, bytes): (Option<char>, usize)| match letter {
        Some(letter) if is_space(letter) => bytes,
        _ => 0,
    };
    let fields = &fields[width(bstr::decode_utf8(fields))..];
    &fields[..fields.len() - width(bstr::decode_last_utf8(fields))]
}

/// Text that has been through a web page has no-break spaces, and joined files have spaces of no
/// width where each began.
fn is_space(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '\u{200b}' | '\u{feff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAVED: &str = "INSERT usertable user1 [ field1= ] [x] field0=READ t k [ ]  ]
Command line: -db site.ycsb.BasicDB -P workloads/workloada -t
***************** properties *****************
\"readproportion\"=\"0.5\"
**********************************************
READ usertable user1 [ <all fields>]
READ usertable user2 [ field3 ]
UPDATE usertable user1 [ ]

DELETE usertable user1
[OVERALL], RunTime(ms), 10
[READ], Operations, 2
[SCANS], Uniques, 0
";

    #[test]
    fn a_trace_reads_the_same_however_it_was_saved() {
        let expected: [(_, &[u8], &[u8]); 5] = [
            (Action::Insert, b"user1", b"field1= ] [x] field0=READ t k [ ] "),
            (Action::Read, b"user1", b""),
            (Action::Read, b"user2", b""),
            (Action::Update, b"user1", b""),
            (Action::Delete, b"user1", b""),
        ];
        let endings = ["\n", "\r\n", "\r", " \t\n"].map(|ending| SAVED.replace('\n', ending));
        for text in endings.into_iter().chain([format!("\u{feff}{SAVED}")]) {
            let trace = Trace::parse(text.as_bytes()).unwrap();
            assert_eq!(Vec::from_iter(trace.operations()), expected, "{text:?}");
        }
    }

    #[test]
    fn the_summaries_of_ycsb_and_its_ports_are_counted_and_not_replayed() {
        let summaries = [
            // Java: the text exporter with each type of measurement, and the two for JSON.
            "[READ], 95thPercentileLatency(us), 21\n[READ], 0, 3\n[READ], Return=OK, 3",
            "READ latency raw data: op, timestamp(ms), latency(us)\nREAD,1710000000400,21",
            "SCAN latency raw data: op, timestamp(ms), latency(us)\nSCAN,1710000000400,21",
            "{\n  \"metric\" : \"READ\",\n  \"measurement\" : \"Operations\",\n  \"value\" : 3\n}",
            "[ {\n  \"metric\" : \"DELETE\",\n  \"value\" : 3\n} ]",
            // Go: plain, table and CSV.
            "Run finished, takes 1ms\nREAD   - Takes(s): 0.0, Count: 3\nDELETE - Takes(s): 0.0",
            "| OPERATION | TAKES(S) |\n| READ      |      0.0 |",
            "operation,timestamp_us,latency_us\nUPDATE,1710000000400,21",
            // C++.
            "2024-03-09 16:00:00 0 sec: 3 operations; [READ: Count=3]\nRun runtime(sec): 0.1",
        ];
        let operations = "READ t a < all fields >\n\nREAD t b [ <all fields> ]";
        for summary in summaries {
            let text = format!("A new thread begins working.\n{operations}\n{summary}\n");
            let (trace, lines) = (Trace::parse(text.as_bytes()).unwrap(), summary.lines().count());
            assert_eq!(Vec::from_iter(trace.operations().map(|it| it.1)), [b"a", b"b"], "{text}");
            let stretches = trace.ignored().stretches.iter().map(|(lines, _)| lines.clone());
            assert_eq!(Vec::from_iter(stretches), [1..=1, 5..=4 + lines], "{text}");
            assert_eq!(trace.ignored().lines, 1 + lines, "{text}");
        }
    }

    #[test]
    fn any_space_parts_words_and_a_value_keeps_its_bytes() {
        for space in ["\u{a0}", "\u{202f}", "\u{3000}", "\t"] {
            let line = " INSERT t k [ f=a b ] ".replace(' ', space);
            let trace = Trace::parse(line.as_bytes()).unwrap();
            let value = format!("f=a{space}b");
            assert!(trace.operations().eq([(Action::Insert, &b"k"[..], value.as_bytes())]));
        }
        let trace = Trace::parse(b"UPDATE t k\xe9 [ f=\xff ]").unwrap();
        assert!(trace.operations().eq([(Action::Update, &b"k\xe9"[..], &b"f=\xff"[..])]));
    }

    #[test]
    fn what_cannot_be_replayed_is_named_with_its_line() {
        let (key, value) = ("k".repeat(65), "v".repeat(4097));
        for (line, cause) in [
            ("SCAN usertable user1 5 [ <all fields>]", "line 2: a SCAN, as in workload E"),
            ("UPDATE usertable user1 [ field0=a] b", "line 2: expected `UPDATE table key"),
            ("READ usertable [ <all fields>]", "line 2: expected `READ table key"),
            ("DELETE usertable", "line 2: expected `DELETE table key`"),
            (&format!("DELETE t {key}"), "line 2: a key has at most 64 bytes, not 65"),
            (
                &format!("INSERT t k [ {value} ]"),
                "line 2: a value has at most 4096 bytes, not 4097",
            ),
            ("[OVERALL], RunTime(ms), 10", "it has no READ"),
        ] {
            let error = Trace::parse(format!("YCSB Client\r\n{line}").as_bytes()).unwrap_err();
            assert!(error.to_string().starts_with(cause), "{error}");
        }
    }
}
