//! Registers as a Markdown table and as C definitions.

use super::{Access, Description, FieldNote};

/// How software reaches the registers, for the start of a manual.
pub const CONVENTIONS: &str = "\
Registers are 32-bit words on the AXI-Lite port, and are written whole. A wider register takes
several words, lowest first, which are read one by one and not as a snapshot. Bit positions count
across those words: bit 40 is bit 8 of the second. An address with no register reads as zero.

To give a command, write its arguments to the words after its control word, and then any value to
the control word. That reads with bit 31 set until it holds the answer. Arguments read as zero, and
writes are ignored while the command is pending.";

/// A field, and where it is in its register.
struct Field<'a> {
    /// Empty for a value that has no fields of its own.
    name: &'a str,
    low: usize,
    width: usize,
    note: FieldNote,
}

/// Places `fields` one after another.
fn place<'a>(fields: &'a [(String, usize)], notes: &[FieldNote]) -> Vec<Field<'a>> {
    let mut end = 0;
    let placed = fields.iter().enumerate().map(|(index, (name, width))| {
        end += width;
        let note = notes.get(index).copied().unwrap_or_default();
        Field { name, low: end - width, width: *width, note }
    });
    placed.filter(|field| field.width > 0).collect()
}

pub(super) fn words(fields: &[(String, usize)]) -> u64 {
    fields.iter().map(|field| field.1 as u64).sum::<u64>().div_ceil(32)
}

/// A Markdown table of `registers`, whose offsets count from `base`.
pub fn table(base: u32, registers: &[Description]) -> String {
    if registers.is_empty() {
        return "It has no registers.".to_owned();
    }
    let head = "| Address | Register | Access | Bits | Meaning |\n|---|---|---|---|---|".to_owned();
    registers.iter().fold(head, |table, register| table + "\n" + &table_row(base, register))
}

fn table_row(base: u32, register: &Description) -> String {
    let Description { name, access, offset, .. } = register;
    let list = |fields, notes| Vec::from_iter(place(fields, notes).into_iter().map(table_entry));
    let mut bits = list(&register.fields, &register.field_notes);
    let arguments = list(&register.arguments, &register.argument_notes);
    if *access == "command" && !bits.is_empty() {
        bits.insert(0, "Answer:".to_owned());
    }
    if !arguments.is_empty() {
        bits.push(format!("Arguments, from {:#07x}:", base + offset + 4));
        bits.extend(arguments);
    }
    let mut meaning = cell(&register.doc);
    if !register.reset.is_empty() {
        let reset: Vec<_> = register.reset.iter().map(|word| format!("{word:#x}")).collect();
        meaning += &format!(" Words after reset: {}.", reset.join(", "));
    }
    format!("| {:#07x} | `{name}` | {access} | {} | {meaning} |", base + offset, bits.join("<br>"))
}

fn table_entry(Field { name, low, width, note }: Field<'_>) -> String {
    let high = if width == 1 { String::new() } else { format!("{}:", low + width - 1) };
    let name = if name.is_empty() { "value" } else { name };
    let access = match note.access {
        Access::ReadWrite => "",
        Access::ReadOnly => " (read only)",
        Access::WriteOneToClear => " (write 1 to clear)",
        Access::Pulse => " (write 1 to pulse)",
    };
    let doc = if note.doc.is_empty() { String::new() } else { format!(": {}", cell(note.doc)) };
    format!("{high}{low} `{name}`{access}{doc}")
}

/// The C definitions of `registers`, whose offsets count from `base`. Each name starts with `prefix`.
///
/// A register has an `_ADDR` and a number of `_WORDS`, and each field an `_LSB` and a `_WIDTH`.
pub fn defines(prefix: &str, base: u32, registers: &[Description]) -> String {
    let mut lines = Vec::new();
    for register in registers {
        let name = format!("{prefix}_{}", register.name.to_uppercase());
        let address = base + register.offset;
        lines.push(format!("\n{}", comment(&register.doc)));
        lines.push(define(&format!("{name}_ADDR"), address));
        lines.extend(layout(&name, &register.fields, &register.field_notes));
        if !register.arguments.is_empty() {
            let name = format!("{name}_ARGS");
            lines.push(define(&format!("{name}_ADDR"), address + 4));
            lines.extend(layout(&name, &register.arguments, &register.argument_notes));
        }
    }
    lines.join("\n")
}

fn layout(name: &str, fields: &[(String, usize)], notes: &[FieldNote]) -> Vec<String> {
    let mut lines = vec![format!("#define {name}_WORDS {}", words(fields).max(1))];
    for field in place(fields, notes).iter().filter(|field| !field.name.is_empty()) {
        let name = format!("{name}_{}", field.name.to_uppercase());
        lines.extend((!field.note.doc.is_empty()).then(|| comment(field.note.doc)));
        lines.push(format!("#define {name}_LSB {}", field.low));
        lines.push(format!("#define {name}_WIDTH {}", field.width));
    }
    lines
}

/// The C definition of an address or a word.
pub fn define(name: &str, value: u32) -> String {
    format!("#define {name} {value:#07x}u")
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `text`, unable to end its cell or to open a tag.
fn cell(text: &str) -> String {
    one_line(text).replace('|', "\\|").replace('<', "\\<")
}

/// `text` as a C comment, which it can neither close nor open again.
fn comment(text: &str) -> String {
    format!("/* {} */", one_line(text).replace("*/", "* /").replace("/*", "/ *"))
}
