//! The tree that Verilator elaborates: XML or JSON, as the release has it. Both give each node a
//! line, and only the lines of declarations, types and `$readmem` calls are kept.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use crate::Direction;

/// Changes whenever [`extract`] does, so that no cache keeps the old form.
pub const FORMAT: &str = "2";

/// The lines of `paths` that matter, each as its depth, its kind and itself, between tabs.
pub fn extract(paths: &[PathBuf]) -> io::Result<String> {
    let (mut kept, mut xml_depth, mut subtree) = (String::new(), 0, None);
    for file in paths.iter().filter_map(|path| File::open(path).ok()) {
        for line in BufReader::new(file).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            let text = line.trim();
            let (depth, kind) = if text.starts_with("</") {
                xml_depth -= usize::from(xml_depth > 0);
                continue;
            } else if let Some(rest) =
                text.strip_prefix('<').filter(|it| !it.starts_with(['?', '!']))
            {
                let depth = xml_depth;
                xml_depth += usize::from(!text.ends_with("/>"));
                (depth, rest.split([' ', '>', '/']).next())
            } else if let Some(rest) = text.strip_prefix("{\"type\":\"") {
                (line.len() - line.trim_start().len(), rest.split('"').next())
            } else if text.contains("{\"filename\":") {
                (0, Some("file"))
            } else {
                continue;
            };
            let kind = kind.unwrap_or_default().to_ascii_lowercase();
            subtree = subtree.filter(|&root| depth > root);
            let is_whole =
                matches!(&*kind, "var" | "modport" | "readmem") || kind.ends_with("dtype");
            let is_scope = matches!(&*kind, "module" | "iface" | "package" | "begin" | "genblock");
            let is_other =
                matches!(&*kind, "cell" | "instance" | "file" | "func" | "task" | "typetable");
            if subtree.is_some() || is_whole || is_scope || is_other {
                kept += &format!("{depth}\t{kind}\t{text}\n");
                subtree = subtree.or(is_whole.then_some(depth));
            }
        }
    }
    Ok(kept)
}

pub struct Tree<'a> {
    /// The depth, the kind and the text of each node.
    lines: Vec<(usize, &'a str, &'a str)>,
    /// Types and modules, by what other nodes call them.
    targets: HashMap<&'a str, usize>,
    files: HashMap<&'a str, &'a str>,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    tree: &'a Tree<'a>,
    index: usize,
}

/// What a type is made of.
pub enum Shape {
    Vector(usize),
    /// Its members, the highest first.
    Struct(Vec<(String, Shape)>),
    /// Its lowest and its highest index.
    Unpacked(i64, i64),
    Other,
}

pub enum Constant {
    /// The highest first.
    Bits {
        bits: Vec<bool>,
        is_signed: bool,
    },
    Real(f64),
    Text(Vec<u8>),
}

impl<'a> Tree<'a> {
    pub fn new(extract: &'a str) -> Self {
        let line = |line: &'a str| {
            let mut parts = line.splitn(3, '\t');
            Some((parts.next()?.parse().ok()?, parts.next()?, parts.next()?))
        };
        let lines: Vec<(usize, &str, &str)> = extract.lines().filter_map(line).collect();
        let (mut targets, mut files) = (HashMap::new(), HashMap::new());
        for (index, &(_, kind, text)) in lines.iter().enumerate() {
            let id = attribute(text, "addr").or(attribute(text, "id"));
            if kind == "file" {
                let id = id.or(text.split('"').nth(1));
                files.extend(id.zip(attribute(text, "filename")));
            } else if kind.ends_with("dtype") || matches!(kind, "module" | "iface") {
                targets.extend(id.or(attribute(text, "name")).map(|id| (id, index)));
            }
        }
        Self { lines, targets, files }
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = Node<'_>> {
        let places = (0..self.lines.len()).filter(move |&index| self.lines[index].1 == kind);
        places.map(|index| Node { tree: self, index })
    }
}

impl<'a> Node<'a> {
    fn kind(self) -> &'a str {
        self.tree.lines[self.index].1
    }

    /// The first of these attributes that it has: XML and JSON name them differently.
    fn get(self, keys: &[&str]) -> Option<&'a str> {
        keys.iter().find_map(|key| attribute(self.tree.lines[self.index].2, key))
    }

    fn follow(self, keys: &[&str]) -> Option<Self> {
        let index = keys.iter().find_map(|key| self.tree.targets.get(self.get(&[key])?))?;
        Some(Self { index: *index, ..self }).filter(|other| other.index != self.index)
    }

    fn descendants(self) -> impl Iterator<Item = Self> {
        let lines = &self.tree.lines;
        let below =
            (self.index + 1..lines.len()).take_while(move |&it| lines[it].0 > lines[self.index].0);
        below.map(move |index| Self { index, ..self })
    }

    /// Its children of one `kind`, or all if that is empty.
    pub fn children(self, kind: &str) -> impl Iterator<Item = Self> {
        let depth = |node: &Self| node.tree.lines[node.index].0;
        let least = self.descendants().map(|it| depth(&it)).min();
        self.descendants()
            .filter(move |it| Some(depth(it)) == least && (kind.is_empty() || it.kind() == kind))
    }

    pub fn name(self) -> String {
        self.get(&["name"]).unwrap_or_default().to_owned()
    }

    /// The module or the interface of its instance `name`.
    pub fn instance(self, name: &str) -> Option<Self> {
        let mut instances = self.children("cell").chain(self.children("instance"));
        instances.find(|it| it.name() == name)?.follow(&["modp", "defName"])
    }

    /// The name in the design's folder of its file, and its line.
    pub fn at(self) -> Option<(String, usize)> {
        let mut parts = self.get(&["loc"])?.split([',', ':']);
        let name = self.tree.files.get(parts.next()?)?.strip_prefix("rtl/")?;
        let name = String::from_utf8_lossy(&unescaped(name)).into_owned();
        Some((name, parts.next()?.parse().ok()?))
    }

    pub fn direction(self) -> Option<Direction> {
        match &*self.get(&["dir", "direction"])?.to_ascii_lowercase() {
            "in" | "input" => Some(Direction::Input),
            "out" | "output" => Some(Direction::Output),
            "inout" | "ref" => Some(Direction::Either),
            _ => None,
        }
    }

    /// Whether it is a parameter that an instance can set.
    pub fn is_parameter(self) -> bool {
        self.get(&["param", "varType"]).is_some_and(|it| matches!(it, "true" | "GPARAM"))
    }

    /// The value of a parameter, local or not.
    pub fn value(self) -> Option<Self> {
        let is_local =
            self.get(&["localparam", "varType"]).is_some_and(|it| matches!(it, "true" | "LPARAM"));
        self.children("").last().filter(|_| is_local || self.is_parameter())
    }

    fn base_type(self) -> Option<Self> {
        let mut node = self.follow(&["dtype_id", "sub_dtype_id", "refDTypep", "dtypep"])?;
        while matches!(node.kind(), "refdtype" | "enumdtype" | "paramtypedtype" | "constdtype") {
            node = node.follow(&["sub_dtype_id", "refDTypep", "dtypep"])?;
        }
        Some(node)
    }

    /// Its type, or that of the elements of an array type.
    pub fn shape(self) -> Shape {
        self.base_type().and_then(Self::own_shape).unwrap_or(Shape::Other)
    }

    fn own_shape(self) -> Option<Shape> {
        let mut ends = self.descendants().filter_map(|it| it.constant()?.integer());
        let members = || self.children("memberdtype").map(|it| (it.name(), it.shape()));
        let is_unpacked = self.get(&["addr"]).is_some() && self.get(&["packed"]).is_none();
        Some(match self.kind() {
            "basicdtype" => {
                if matches!(
                    self.get(&["keyword", "name"])?,
                    "real" | "string" | "chandle" | "event"
                ) {
                    return None;
                }
                let range = self.get(&["range"]).and_then(|it| it.split_once(':'));
                let range = range.or(self.get(&["left"]).zip(self.get(&["right"])));
                let (left, right) = range.unwrap_or(("0", "0"));
                Shape::Vector(left.parse::<i64>().ok()?.abs_diff(right.parse().ok()?) as usize + 1)
            }
            "packarraydtype" => {
                let count = ends.next()?.abs_diff(ends.next()?) as usize + 1;
                Shape::Vector(count * self.shape().width()?)
            }
            "unpackarraydtype" => {
                let (left, right) = (ends.next()?, ends.next()?);
                Shape::Unpacked(left.min(right), left.max(right))
            }
            "structdtype" if !is_unpacked => Shape::Struct(members().collect()),
            "uniondtype" if !is_unpacked => Shape::Vector(members().next()?.1.width()?),
            _ => return None,
        })
    }

    pub fn constant(self) -> Option<Constant> {
        if self.kind() == "cvtpackstring" {
            return self.children("").next()?.constant();
        }
        let mut text = unescaped(self.get(&["name"]).filter(|_| self.kind() == "const")?);
        // JSON escapes a string a second time.
        if text.starts_with(b"\\\"") {
            text = unescaped(&String::from_utf8_lossy(&text));
        }
        if let [b'"', inner @ .., b'"'] = &text[..] {
            return Some(Constant::Text(unescaped(&String::from_utf8_lossy(inner))));
        }
        let text = String::from_utf8_lossy(&text);
        let Some((width, digits)) = text.split_once('\'') else {
            return text.parse().ok().map(Constant::Real);
        };
        let (base, digits) = digits.trim_start_matches('s').split_at_checked(1)?;
        let step = if base == "h" { 4 } else { 1 };
        let mut bits =
            vec![false; width.trim_end_matches('?').trim_start_matches('?').parse().ok()?];
        for (place, digit) in digits.chars().rev().filter(|it| *it != '_').enumerate() {
            let digit = digit.to_digit(1 << step)?;
            (bits.iter_mut().skip(place * step).take(step).enumerate())
                .for_each(|(shift, bit)| *bit = digit >> shift & 1 == 1);
        }
        bits.reverse();
        let is_signed = self.base_type().is_some_and(|it| it.get(&["signed"]).is_some());
        Some(Constant::Bits { bits, is_signed })
    }
}

impl Shape {
    /// Its bits, if it is packed.
    pub fn width(&self) -> Option<usize> {
        match self {
            Self::Vector(width) => Some(*width),
            Self::Struct(members) => members.iter().map(|it| it.1.width()).sum(),
            _ => None,
        }
    }
}

impl Constant {
    /// As an index, which has 32 bits and a sign.
    pub fn integer(&self) -> Option<i64> {
        let Self::Bits { bits, .. } = self else { return None };
        Some(bits.iter().fold(0_i32, |sum, &bit| sum << 1 | i32::from(bit)).into())
    }

    pub fn text(&self) -> Option<String> {
        let bytes = match self {
            Self::Text(bytes) => bytes.clone(),
            Self::Bits { bits, .. } => {
                let byte =
                    |bits: &[bool]| bits.iter().fold(0, |sum, &bit| sum << 1 | u8::from(bit));
                bits.rchunks(8).rev().map(byte).collect()
            }
            Self::Real(_) => return None,
        };
        Some(String::from_utf8_lossy(&bytes).replace('\0', ""))
    }
}

/// The value of `key` in a line of either kind, with its escapes.
fn attribute<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let lead = if line.starts_with('<') { format!(" {key}=") } else { format!("\"{key}\":") };
    let value = line.split_once(&lead)?.1;
    let Some(value) = value.strip_prefix('"') else {
        return value.split([',', '}']).next().filter(|it| *it != "false");
    };
    let mut is_escaped = false;
    value
        .split(|letter| {
            let ends = letter == '"' && !is_escaped;
            is_escaped = letter == '\\' && !is_escaped && !line.starts_with('<');
            ends
        })
        .next()
}

/// Undoes one layer of escapes. Both kinds escape bytes, not characters.
fn unescaped(mut text: &str) -> Vec<u8> {
    const NAMED: [(&str, u8); 7] = [
        ("&amp;", b'&'),
        ("&lt;", b'<'),
        ("&gt;", b'>'),
        ("&apos;", b'\''),
        ("&quot;", b'"'),
        ("\\\"", b'"'),
        ("\\\\", b'\\'),
    ];
    let mut bytes = Vec::new();
    while let Some(letter) = text.chars().next() {
        let named = NAMED.iter().find_map(|&(name, byte)| Some((byte, text.strip_prefix(name)?)));
        let decimal = text.strip_prefix("&#").and_then(|it| it.split_once(';'));
        let octal = text.strip_prefix('\\').and_then(|it| it.split_at_checked(3));
        let number = |found: Option<(&str, _)>, radix| {
            found.and_then(|(digits, rest)| Some((u8::from_str_radix(digits, radix).ok()?, rest)))
        };
        if let Some((byte, rest)) = named.or(number(decimal, 10)).or(number(octal, 8)) {
            bytes.push(byte);
            text = rest;
        } else {
            bytes.extend(letter.to_string().bytes());
            text = &text[letter.len_utf8()..];
        }
    }
    bytes
}
