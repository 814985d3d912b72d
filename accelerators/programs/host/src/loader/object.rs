//! The little of ELF that it takes to find a function in what clang writes.

use super::{BadProgram, SLOT_BYTES};

/// The magic number, 64 bits, and little-endian.
const IDENTITY: &[u8] = b"\x7fELF\x02\x01";
const MACHINE_BPF: u64 = 247;
const SECTION_HEADER_BYTES: usize = 64;
const SYMBOL_BYTES: usize = 24;
const RELOCATION_BYTES: usize = 16;
const KIND_SYMBOLS: u64 = 2;
const KIND_RELOCATIONS: u64 = 9;
const GLOBAL_FUNCTION: u64 = 0x12;
const SECTION_SYMBOL: u64 = 0x03;

/// Bytes whose fields may lie beyond their end.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn part(self, offset: u64, length: u64) -> Option<Self> {
        self.0.get(offset.try_into().ok()?..)?.get(..length.try_into().ok()?).map(Self)
    }

    fn number(self, offset: u64, length: u64) -> Option<u64> {
        let bytes = self.part(offset, length)?.0;
        Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn text(self, offset: u64) -> Option<String> {
        let rest = self.0.get(offset.try_into().ok()?..)?;
        let name = rest[..rest.len().min(100)].split(|&byte| byte == 0).next()?;
        Some(name.escape_ascii().to_string())
    }

    fn records(self, length: usize) -> impl Iterator<Item = Fields<'a>> {
        self.0.chunks_exact(length).map(Self)
    }
}

struct Section<'a> {
    name: u64,
    kind: u64,
    /// Empty if the file does not hold them.
    bytes: Fields<'a>,
    /// The section of its names or symbols; and the one that its relocations are for.
    link: usize,
    target: usize,
}

struct Symbol {
    name: String,
    is_function: bool,
    section: usize,
    start: u64,
    length: u64,
}

/// The instructions of the global `function` of an object, or of its only one.
pub fn code_of(object: &[u8], function: Option<&str>) -> Result<Vec<u8>, BadProgram> {
    let file = Fields(object);
    if !object.starts_with(IDENTITY) || file.number(18, 2) != Some(MACHINE_BPF) {
        let advice =
            "it is no little-endian eBPF object: compile with `clang -O2 -target bpfel -c`";
        return Err(BadProgram::Object(advice.into()));
    }
    let damaged = || BadProgram::Object("the object is damaged or cut short".into());
    let sections = sections(file).ok_or_else(damaged)?;
    let symbols = symbols(file, &sections).ok_or_else(damaged)?;
    let chosen = choose(&symbols, function).map_err(BadProgram::Object)?;
    let code =
        sections.get(chosen.section).and_then(|it| it.bytes.part(chosen.start, chosen.length));
    let code = code.ok_or_else(damaged)?.0;

    let relocations =
        sections.iter().filter(|it| it.kind == KIND_RELOCATIONS && it.target == chosen.section);
    for relocation in relocations.flat_map(|it| it.bytes.records(RELOCATION_BYTES)) {
        let place = relocation.number(0, 8).and_then(|it| it.checked_sub(chosen.start));
        if let Some(place) = place.filter(|&place| place < chosen.length) {
            let symbol = relocation.number(12, 4).and_then(|index| symbols.get(index as usize));
            let problem = format!(
                "it refers to `{}`, and a program has no global data, maps or other functions: pass \
                 data as arguments, and mark functions `DPU_INLINE`",
                symbol.ok_or_else(damaged)?.name
            );
            return Err(BadProgram::Instruction { index: place as usize / SLOT_BYTES, problem });
        }
    }
    Ok(code.to_vec())
}

fn sections(file: Fields<'_>) -> Option<Vec<Section<'_>>> {
    let table =
        file.part(file.number(40, 8)?, file.number(60, 2)? * SECTION_HEADER_BYTES as u64)?;
    let section = |header: Fields| {
        Some(Section {
            name: header.number(0, 4)?,
            kind: header.number(4, 4)?,
            bytes: file.part(header.number(24, 8)?, header.number(32, 8)?).unwrap_or(Fields(&[])),
            link: header.number(40, 4)? as usize,
            target: header.number(44, 4)? as usize,
        })
    };
    table.records(SECTION_HEADER_BYTES).map(section).collect()
}

fn symbols(file: Fields, sections: &[Section]) -> Option<Vec<Symbol>> {
    let table = sections.iter().find(|it| it.kind == KIND_SYMBOLS)?;
    let names = sections.get(table.link)?.bytes;
    let section_names = sections.get(file.number(62, 2)? as usize)?.bytes;
    let symbol = |record: Fields| {
        let (kind, section) = (record.number(4, 1)?, record.number(6, 2)? as usize);
        let name = match kind {
            SECTION_SYMBOL => section_names.text(sections.get(section)?.name)?,
            _ => names.text(record.number(0, 4)?)?,
        };
        let (start, length) = (record.number(8, 8)?, record.number(16, 8)?);
        Some(Symbol { name, is_function: kind == GLOBAL_FUNCTION, section, start, length })
    };
    table.bytes.records(SYMBOL_BYTES).map(symbol).collect()
}

fn choose<'a>(symbols: &'a [Symbol], wanted: Option<&str>) -> Result<&'a Symbol, String> {
    let functions = Vec::from_iter(symbols.iter().filter(|it| it.is_function));
    let names = || Vec::from_iter(functions.iter().take(20).map(|it| it.name.as_str())).join(", ");
    match (wanted, &functions[..]) {
        (_, []) => Err("the object has no global function".into()),
        (None, [only]) => Ok(only),
        (None, _) => Err(format!("the object has several functions, so name one: {}", names())),
        (Some(name), _) => functions.iter().copied().find(|it| it.name == name).ok_or_else(|| {
            format!("the object has no function `{}`, only: {}", name.escape_debug(), names())
        }),
    }
}
