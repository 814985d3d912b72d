//! What must be known before Verilator can elaborate: which file defines what, and what the top's
//! header says. It is read from Verilator's preprocessed text, which has no comments or macros.

use std::collections::{HashMap, HashSet};

use crate::Source;

const UNITS: [&str; 6] = ["module", "macromodule", "interface", "package", "program", "primitive"];

#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a str,
    /// The name in the design's folder of the file that it stands in, and its line.
    pub at: (&'a str, usize),
    source: usize,
}

/// A module, an interface or a package.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    pub keyword: &'a str,
    pub name: &'a str,
    /// Which of the sources defines it.
    pub source: usize,
    /// From its name to its end.
    pub words: &'a [Word<'a>],
}

/// A port that is an interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bus {
    pub port: String,
    pub interface: String,
    pub modport: Option<String>,
    pub is_array: bool,
}

pub struct Outline<'a> {
    pub words: Vec<Word<'a>>,
}

impl<'a> Outline<'a> {
    /// Reads what `verilator -E` made of `sources`.
    pub fn new(preprocessed: &'a str, sources: &[Source]) -> Self {
        let by_name: HashMap<_, _> = sources.iter().map(|it| &*it.file.name).zip(0..).collect();
        let (mut words, mut at, mut source) = (Vec::new(), ("", 0), 0);
        for line in preprocessed.lines() {
            let marker = line.trim_start().strip_prefix("`line ").and_then(|rest| {
                let (number, name) = rest.rsplit_once('"')?.0.split_once(" \"")?;
                Some((name.strip_prefix("rtl/").unwrap_or(name), number.parse().ok()?))
            });
            if let Some(marker) = marker {
                (at, source) = (marker, by_name.get(marker.0).copied().unwrap_or(source));
                continue;
            }
            words.extend(split(line).map(|text| Word { text, at, source }));
            at.1 += 1;
        }
        Self { words }
    }

    pub fn units(&self) -> Vec<Unit<'_>> {
        let unit = |(index, word): (usize, &'_ Word<'a>)| {
            let before = index.checked_sub(1).map_or("", |it| self.words[it].text);
            if !UNITS.contains(&word.text) || matches!(before, "virtual" | "extern" | "(" | ",") {
                return None;
            }
            let rest = &self.words[index + 1..];
            let has_lifetime = matches!(rest.first()?.text, "automatic" | "static");
            let end = format!("end{}", word.text.trim_start_matches("macro"));
            let words = rest[usize::from(has_lifetime)..].split(|it| it.text == end).next()?;
            let name = words.first()?.text;
            let unit = Unit { keyword: word.text, name, source: word.source, words };
            (name != "class" && crate::error::is_identifier(name)).then_some(unit)
        };
        self.words.iter().enumerate().filter_map(unit).collect()
    }

    /// The words of each of `count` sources.
    pub fn mentions(&self, count: usize) -> Vec<HashSet<&'a str>> {
        let mut mentions = vec![HashSet::new(); count];
        self.words.iter().for_each(|word| _ = mentions[word.source].insert(word.text));
        mentions
    }
}

impl<'a> Unit<'a> {
    pub fn is_module(&self) -> bool {
        self.keyword.ends_with("module")
    }

    /// Its parameters and ports, and the imports before them.
    fn header(&self) -> &'a [Word<'a>] {
        let (mut depth, mut is_import) = (0, false);
        let end = self.words.iter().position(|word| {
            depth += word.nesting();
            let ends = depth == 0 && word.text == ";";
            let ends_header = ends && !is_import;
            is_import = (is_import || word.text == "import") && !ends;
            ends_header
        });
        &self.words[..end.unwrap_or(self.words.len())]
    }

    /// A test bench has none.
    pub fn has_ports(&self) -> bool {
        let last = Vec::from_iter(self.header().iter().rev().map(|it| it.text));
        let mut depth = 0;
        let opening = self.header().iter().rev().position(|word| {
            depth += word.nesting();
            depth == 0
        });
        opening.is_some_and(|at| at > 1 && last.get(at + 1) != Some(&"#"))
    }

    /// The packages that its header imports.
    pub fn imports(&self) -> Vec<String> {
        let imports = self.header().windows(4).filter(|it| it[1].text == ":" && it[3].text == "*");
        imports.map(|it| it[0].text.to_owned()).collect()
    }

    /// Those of its ports that are one of `interfaces`.
    pub fn buses(&self, interfaces: &[&str]) -> Vec<Bus> {
        let is_port = |name: &str| self.header().iter().any(|word| word.text == name);
        let texts = Vec::from_iter(self.words.iter().map(|word| word.text));
        let mut buses = Vec::new();
        for (index, &interface) in texts.iter().enumerate().filter(|it| interfaces.contains(it.1)) {
            let (modport, mut rest) = match &texts[index + 1..] {
                [".", modport, rest @ ..] => (Some(modport.to_string()), rest),
                rest => (None, rest),
            };
            while let [port, after @ ("," | ")" | ";" | "["), more @ ..] = rest
                && is_port(port)
            {
                let (port, interface) = (port.to_string(), interface.to_owned());
                buses.push(Bus {
                    port,
                    interface,
                    modport: modport.clone(),
                    is_array: *after == "[",
                });
                rest = if *after == "," { more } else { &[] };
            }
        }
        buses
    }
}

impl Word<'_> {
    /// How it changes the depth of brackets.
    pub fn nesting(&self) -> i32 {
        i32::from(matches!(self.text, "(" | "[" | "{"))
            - i32::from(matches!(self.text, ")" | "]" | "}"))
    }
}

/// The names, numbers, strings and single signs of a line.
fn split(mut line: &str) -> impl Iterator<Item = &str> {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "_$`".contains(letter);
    let next = move || {
        line = line.trim_start();
        let mut is_escaped = false;
        let closes = |letter: char| {
            let closes = letter == '"' && !is_escaped;
            is_escaped = letter == '\\' && !is_escaped;
            closes
        };
        let end = match line.chars().next()? {
            '"' => line[1..].find(closes).map(|at| at + 2),
            '\\' => line.find(char::is_whitespace),
            '/' if line.starts_with("/*") => line.find("*/").map(|at| at + 2),
            first if is_in_word(first) => line.find(|it| !is_in_word(it)),
            sign => Some(sign.len_utf8()),
        };
        let word;
        (word, line) = line.split_at(end.unwrap_or(line.len()));
        Some(word)
    };
    // The comments that remain are directions to Verilator.
    std::iter::from_fn(next).filter(|word| !word.starts_with("/*"))
}
