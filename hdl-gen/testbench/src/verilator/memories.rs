//! Builds memory files into a model, so that it needs no working folder.

use std::fmt::Write;

use hdl_gen::black_box::{File, Role, memories};

pub const LOADER: &str = include_str!("../../shim/memories.h");

/// The row of the loader's table for `file`, if it is a memory file.
pub fn row(file: &File) -> Option<String> {
    let Role::Memory { known_as, caller } = &file.role else { return None };
    let words = String::from_iter(memories::words(&file.text()).into_iter().map(|it| it.1 + " "));
    Some(format!("{{{}, {}, {}}},\n", literal(known_as), literal(caller), literal(&words)))
}

/// The header that every unit of a model includes.
pub fn header(rows: &str) -> String {
    LOADER.replace("// FILES\n", rows)
}

/// The text of `file`. If it loads a memory by a name that stands for another file elsewhere, each
/// of its calls first tells the loader who calls.
pub fn telling_caller(file: &File, all: &[File]) -> String {
    let is_its_own =
        |other: &&File| matches!(&other.role, Role::Memory { caller, .. } if *caller == file.name);
    if !all.iter().filter(is_its_own).any(|memory| memory.is_ambiguous(all)) {
        return file.text();
    }
    let call = literal(&format!("hdl_loads_for({})", literal(&file.name)));
    file.text().replace("$readmem", &format!("if ($c1({call})) begin end else $readmem"))
}

/// `text` as a string of C++ or of Verilog.
fn literal(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        let _ = match byte {
            b' '..=b'~' if !b"\"\\?`".contains(&byte) => literal.write_char(byte.into()),
            _ => write!(literal, "\\{byte:03o}"),
        };
    }
    literal + "\""
}
