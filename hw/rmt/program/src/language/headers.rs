//! `[header]`, `[metadata]` and `[parser]`: what a frame is made of.

use dpu_abi::rmt::{METADATA, WINDOW_BYTES};
use dpu_toml::values::{Named, Word};
use dpu_toml::{Fault, Spanned};

use super::source::{self, HeaderKeys, Rules, unknown};
use super::value::{Constants, Masked};

// The places of some standard headers. Those from `QUOTED_IPV4` on are a program's own in version 1.
pub const ETHERNET: usize = 0;
pub const IPV4: usize = 3;
pub const IPV6: usize = 4;
pub const UDP: usize = 5;
pub const TCP: usize = 6;
pub const PORTS: usize = 7;
pub const META: usize = 8;
pub const ICMP: usize = 10;
pub const INNER_IPV4: usize = 15;
pub const QUOTED_IPV4: usize = 18;
pub const QUOTED_UDP: usize = 19;
pub const QUOTED_TCP: usize = 20;
/// Stands in a [`Set`] for a header that is cut short.
pub const MALFORMED: usize = 63;

const MAX_HEADERS: usize = 48;
const MAX_EDGES: usize = 64;
/// The pipeline holds a header's fixed length in 6 bits of words.
const MAX_BYTES: usize = WINDOW_BYTES - 2;
/// A header's rules see 32 bits, which start at one of its first 16 words.
const LAST_KEY_WORD: usize = 15;

/// Bit `h` stands for header `h`.
pub type Set = u64;

pub fn members(set: Set) -> impl Iterator<Item = usize> {
    (0..Set::BITS as usize).filter(move |header| set >> header & 1 == 1)
}

/// Some bits of a header, counted from its first on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    pub header: usize,
    pub offset: usize,
    pub width: usize,
}

impl Field {
    /// The place in its header of each bit, the least significant first.
    pub fn places(self) -> impl Iterator<Item = usize> {
        (self.offset..self.offset + self.width).rev()
    }

    /// The header that a frame needs to have it.
    pub fn needs(self) -> Set {
        if matches!(self.header, PORTS | META) { 0 } else { 1 << self.header }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Test {
    pub field: Field,
    pub value: u128,
    pub mask: u128,
}

#[derive(Clone, Debug, Default)]
pub struct HeaderType {
    pub name: String,
    pub fields: Vec<(String, Field)>,
    /// Of its fields together.
    pub bytes: usize,
    pub length: Option<Length>,
    /// What a pushed one holds where the action says nothing.
    pub defaults: Vec<(Field, u128)>,
    /// The first that matches names the next header.
    pub edges: Vec<Edge>,
    pub is_standard: bool,
}

/// `base + (byte & mask) * (2 << shift)` bytes, where `byte` is the first or the second.
#[derive(Clone, Copy, Debug)]
pub struct Length {
    pub base: usize,
    pub byte: usize,
    pub mask: u8,
    pub shift: u32,
}

#[derive(Clone, Debug)]
pub struct Edge {
    pub tests: Vec<Test>,
    pub next: usize,
}

impl HeaderType {
    pub fn field(&self, name: &str) -> Result<Field, String> {
        let found = self.fields.iter().find(|(other, _)| other == name).map(|&(_, field)| field);
        let names = self.fields.iter().map(|(name, _)| name);
        found.ok_or_else(|| format!("in `{}` {}", self.name, unknown("field", name, names)))
    }

    /// If checksums cover it that the pipeline mends only in part: the fields that may change.
    pub fn only_changeable(&self) -> Option<&'static [&'static str]> {
        Some(match self.is_standard.then_some(self.name.as_str())? {
            "inner_ipv4" => &["dscp", "ecn", "ttl"],
            "inner_ipv6" => &["dscp", "ecn", "flow", "hop_limit"],
            "quoted_ipv4" => &["src", "dst"],
            "icmp" | "icmpv6" | "inner_udp" | "inner_tcp" | "quoted_udp" | "quoted_tcp" => &[],
            _ => return None,
        })
    }

    /// The word at which the 32 bits start that decide what follows it, if they hold all its tests.
    pub fn key_word(&self) -> Option<usize> {
        let fields = || self.edges.iter().flat_map(|edge| &edge.tests).map(|test| test.field);
        let word = fields().map(|it| it.offset / 16).min().unwrap_or(0).min(LAST_KEY_WORD);
        fields().all(|it| it.offset + it.width <= 16 * word + 32).then_some(word)
    }

    fn unlink(&mut self, tests: &[Test]) -> Result<(), String> {
        let is_meant = |edge: &Edge| {
            edge.tests.len() == tests.len() && tests.iter().all(|it| edge.tests.contains(it))
        };
        let at = self.edges.iter().position(is_meant);
        self.edges
            .remove(at.ok_or("`none` removes a standard rule, but none has just these values")?);
        Ok(())
    }

    fn read_fields(&mut self, header: usize, fields: &Spanned<Named<Word>>) -> Result<(), Fault> {
        let mut offset = 0;
        for (key, bits) in fields.get_ref().iter() {
            let width = width(bits, 128)?;
            self.fields.push((source::name(key, bits)?, Field { header, offset, width }));
            offset += width;
        }
        self.bytes = offset / 8;
        if !offset.is_multiple_of(16) || !(2..=MAX_BYTES).contains(&self.bytes) {
            let rule = format!("a header is a multiple of 16 bits, and at most {MAX_BYTES} bytes");
            return Err(Fault::because(fields, format!("these are {offset} bits, but {rule}")));
        }
        Ok(())
    }

    /// Reads `BASE + SCALE * FIELD`.
    fn read_length(&self, text: &str) -> Result<Length, String> {
        let (base, product) = text.split_once('+').unwrap_or(("0", text));
        let form = "expected bytes as `BASE + SCALE * FIELD`, such as `8 + 4 * options`";
        let (scale, name) = product.split_once('*').ok_or(form)?;
        let number = |text: &str| text.trim().parse::<usize>().map_err(|_| form);
        let (base, scale, field) = (number(base)?, number(scale)?, self.field(name.trim())?);
        let (byte, end) = (field.offset / 8, field.offset % 8 + field.width);
        if byte > 1 || end > 8 {
            return Err("the field must lie within the header's first byte or its second".into());
        }
        if !base.is_multiple_of(2) || base > MAX_BYTES {
            return Err(format!("the base must be even, and at most {MAX_BYTES}"));
        }
        let least = 2 << (8 - end);
        let shift = (0..4).find(|shift| least << shift == scale).ok_or_else(|| {
            format!("for this field the scale must be a power of two from {least} to {}", 8 * least)
        })?;
        Ok(Length { base, byte, mask: (u8::MAX >> (8 - field.width)) << (8 - end), shift })
    }
}

/// Every header of a program, by number.
#[derive(Clone, Debug, Default)]
pub struct Headers(pub Vec<HeaderType>);

impl Headers {
    pub fn find(&self, name: &str) -> Result<usize, String> {
        let names = || self.0.iter().map(|header| &header.name);
        names().position(|other| other == name).ok_or_else(|| {
            match super::is_in_later_version(self, name) {
                true => format!("`{name}` needs `version = 2` at the top of the program"),
                false => unknown("header", name, names()),
            }
        })
    }

    /// The same, for one that is in frames: not `ports` or `meta`.
    pub fn find_real(&self, name: &str) -> Result<usize, String> {
        match self.find(name)? {
            PORTS | META => Err(format!("`{name}` is not a header; name one of its fields")),
            header => Ok(header),
        }
    }

    /// Reads `HEADER.FIELD`.
    pub fn field(&self, name: &str) -> Result<Field, String> {
        let form = || format!("expected HEADER.FIELD, not `{}`", dpu_toml::excerpt(name));
        let (header, field) = name.split_once('.').ok_or_else(form)?;
        self.0[self.find(header)?].field(field)
    }

    pub fn name_of(&self, field: Field) -> String {
        let header = &self.0[field.header];
        let name = header.fields.iter().find(|(_, other)| *other == field);
        format!("{}.{}", header.name, name.map_or("", |(name, _)| name))
    }

    /// The sets of headers that can come first, second and so on from `start`, each at its earliest.
    pub fn levels(&self, start: usize) -> Vec<Set> {
        let (mut levels, mut seen, mut level) = (Vec::new(), 0, 1 << start);
        while level != 0 {
            levels.push(level);
            seen |= level;
            let edges = members(level).flat_map(|header| &self.0[header].edges);
            level = edges.fold(0, |next: Set, edge| next | 1 << edge.next) & !seen;
        }
        levels
    }

    /// `start`, and all that can follow it.
    pub fn reach(&self, start: usize) -> Set {
        self.levels(start).iter().sum()
    }

    pub fn define(
        &mut self,
        key: &str,
        table: &Spanned<HeaderKeys>,
        constants: &Constants,
    ) -> Result<(), Fault> {
        let (name, number, keys) = (source::name(key, table)?, self.0.len(), table.get_ref());
        if self.0.iter().any(|it| it.name == name)
            || ["malformed", "from", "do"].contains(&name.as_str())
        {
            return Err(Fault::because(
                table,
                "the language has this name already; choose another",
            ));
        }
        if number == MAX_HEADERS {
            return Err(Fault::because(
                table,
                format!("a program has at most {MAX_HEADERS} headers"),
            ));
        }
        let mut header = HeaderType { name, ..HeaderType::default() };
        match (&keys.fields, &keys.like) {
            (Some(fields), None) => header.read_fields(number, fields)?,
            (None, Some(like)) => {
                let model = &self.0[source::read(like, |name| self.find_real(name))?];
                let own = |field: &Field| Field { header: number, ..*field };
                header.fields = model.fields.iter().map(|it| (it.0.clone(), own(&it.1))).collect();
                header.defaults = model.defaults.iter().map(|it| (own(&it.0), it.1)).collect();
                (header.bytes, header.length) = (model.bytes, model.length);
            }
            _ => return Err(Fault::because(table, "a header needs either `fields` or `like`")),
        }
        if let Some(length) = &keys.length {
            header.length = Some(source::read(length, |text| header.read_length(text))?);
        }
        for (key, value) in keys.defaults.iter() {
            let field = header.field(key).map_err(|cause| Fault::because(value, cause))?;
            let value = source::read(value, |text| constants.number(text, field.width))?;
            header.defaults.push((field, value));
        }
        self.0.push(header);
        Ok(())
    }

    /// Packs the fields of `[metadata]` so that none lies in two containers.
    pub fn define_metadata(&mut self, fields: &Named<Word>) -> Result<(), Fault> {
        let (meta, mut offset) = (&mut self.0[META], 0_usize);
        for (key, bits) in fields.iter() {
            let width = width(bits, 32)?;
            if offset % 32 + width > 32 {
                offset = offset.next_multiple_of(32);
            }
            meta.fields.push((source::name(key, bits)?, Field { header: META, offset, width }));
            offset += width;
            meta.bytes = 4 * offset.div_ceil(32);
            if meta.bytes > 4 * METADATA.len() {
                let cause = format!("metadata is {} words of 32 bits", METADATA.len());
                return Err(Fault::because(bits, cause));
            }
        }
        Ok(())
    }

    /// Reads one header's rules, which come before any that it has. One that leads to `none` removes the
    /// standard rule with the same values.
    pub fn link(
        &mut self,
        key: &str,
        rules: &Spanned<Rules>,
        constants: &Constants,
    ) -> Result<(), Fault> {
        let from = self.find_real(key).map_err(|cause| Fault::because(rules, cause))?;
        let too_many = format!("a header has at most {MAX_EDGES} rules");
        let mut edges = Vec::new();
        for rule in &rules.get_ref().0 {
            let (mut choices, mut next) = (vec![Vec::new()], None);
            for (key, values) in rule.get_ref().iter() {
                if key == "next" {
                    let [name] = &values.get_ref().0[..] else {
                        return Err(Fault::must_be(values, "one header"));
                    };
                    next = Some(source::read(name, |name| match self.find_real(name) {
                        Err(_) if name == "none" => Ok(None),
                        found => found.map(Some),
                    })?);
                    continue;
                }
                let field = self.0[from].field(key).map_err(|it| Fault::because(values, it))?;
                let mut tests = Vec::new();
                for value in &values.get_ref().0 {
                    let pieces = source::read(value, |text| constants.pattern(text, field.width))?;
                    let test = |Masked { value, mask, .. }| Test { field, value, mask };
                    tests.extend(pieces.into_iter().map(test));
                    if edges.len() + choices.len() * tests.len() > MAX_EDGES {
                        return Err(Fault::because(values, too_many));
                    }
                }
                let with =
                    |others| tests.iter().map(move |&it| [Vec::as_slice(others), &[it]].concat());
                choices = choices.iter().flat_map(with).collect();
            }
            let next = next.ok_or_else(|| {
                Fault::because(rule, "a rule needs `next`, the header that follows")
            })?;
            for tests in choices {
                match next {
                    Some(next) => edges.push(Edge { tests, next }),
                    None => self.0[from].unlink(&tests).map_err(|it| Fault::because(rule, it))?,
                }
            }
        }
        self.0[from].edges.splice(..0, edges);
        self.require_one_packet().map_err(|cause| Fault::because(rules, cause))?;
        self.0[from].key_word().map(drop).ok_or_else(|| {
            Fault::because(
                rules,
                "the fields that choose the next header, in the standard rules too, must lie \
                 within 4 bytes that start at an even offset of at most 30",
            )
        })
    }

    /// The vector has one slot for IP and one for UDP or TCP. A second such header would take the
    /// fields of the first, and of what follows UDP, and leave the first's checksum unmended.
    fn require_one_packet(&self) -> Result<(), String> {
        let ip: Set = 1 << IPV4 | 1 << IPV6;
        let packet = ip | 1 << UDP | 1 << TCP;
        for (outer, barred) in [(IPV4, ip), (IPV6, ip), (UDP, packet), (TCP, packet)] {
            let later: Set =
                self.0[outer].edges.iter().fold(0, |set, it| set | self.reach(it.next));
            if let Some(inner) = members(later & barred).next() {
                let (inner, outer) = (&self.0[inner].name, &self.0[outer].name);
                return Err(format!(
                    "`{inner}` cannot come inside `{outer}`; a tunnel leads to `inner_ethernet`, \
                     `inner_ipv4` or a header that is `like` one"
                ));
            }
        }
        Ok(())
    }
}

fn width(word: &Spanned<Word>, most: usize) -> Result<usize, Fault> {
    let bits = word.get_ref().0.parse().ok().filter(|bits| (1..=most).contains(bits));
    bits.ok_or_else(|| Fault::because(word, format!("expected a width of 1 to {most} bits")))
}
