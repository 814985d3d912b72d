//! Corrects the Verilog of GHDL 2.0, which is Debian 12's.
//!
//! That release leaves the default out of every `case`, writes wide constants as strings, forgets
//! the sign in shifts and divisions, and leaves `abs`, `minimum` and `maximum` in VHDL. Most of that
//! compiles, and computes something else. Its VHDL netlist is right and has the same nets, so the
//! defaults come from there. Lines that have none of these faults pass as they are.

use std::collections::HashMap;

use crate::{Error, Result};

/// Verilog's words that VHDL leaves free as names. A name gets a last `_`, which no VHDL name has.
const KEYWORDS: &str = "always assign automatic buf cell config default design disable edge event \
    force fork include initial input instance integer join large localparam medium output parameter \
    primitive real reg release repeat small table task time tri wire";

pub fn mend(verilog: &str, netlist: &str) -> Result<String> {
    let defaults = defaults(netlist);
    let (mut mended, mut target) = (String::new(), None);
    // GHDL's comments name the sources by their paths on this machine.
    for line in verilog.lines().filter(|it| !(it.trim().starts_with("/*") && it.ends_with("*/"))) {
        let (line, text) = (operation(&constants(&names(line))), line.trim());
        if text.starts_with("default:") {
            target = None;
        } else if let Some((_, arm)) = text.split_once(": ").filter(|it| it.0.contains("'b")) {
            target = arm.split(' ').next();
        } else if let Some(net) = target.take_if(|_| text == "endcase") {
            let lost = || Error::new(format!("GHDL gives no default for its net `{net}`"));
            let value = defaults.get(net).ok_or_else(lost)?;
            mended += &format!("      default: {net} = {};\n", names(value));
        }
        // A `case` is combinational.
        let is_arm = target.is_some() || text.starts_with("default:");
        mended += &(if is_arm { line.replacen(" <= ", " = ", 1) } else { line } + "\n");
    }
    Ok(mended)
}

/// The value of `when others` for each net that a `with … select` drives.
fn defaults(netlist: &str) -> HashMap<&str, String> {
    let (mut defaults, mut net) = (HashMap::new(), "");
    let ports = Vec::from_iter(netlist.lines().filter_map(|line| {
        let (inner, port) = line.trim().strip_suffix(';')?.split_once(" <= ")?;
        let port = port.trim_end_matches(')').rsplit('(').next()?;
        inner.starts_with("wrap_").then_some((inner, port))
    }));
    for line in netlist.lines().map(str::trim) {
        if let Some((_, rest)) = line.split_once(" select ").filter(|_| line.starts_with("with ")) {
            net = rest.trim_end_matches(" <=");
        } else if let Some(value) = line.strip_suffix(" when others;") {
            let fill = value.strip_prefix('(').and_then(|it| it.split_once(" downto 0 => '"));
            let value = match (value.as_bytes(), fill) {
                (_, Some((high, bit))) => format!("{{({high} + 1){{1'b{bit:.1}}}}}"),
                ([b'\'', bit, b'\''], _) => format!("1'b{}", *bit as char),
                // The netlist has the top's ports behind signals of its own.
                _ if ports.iter().any(|it| it.0 == value) => value["wrap_".len()..].to_owned(),
                _ => constants(value),
            };
            defaults.insert(net, value);
        }
    }
    defaults
}

/// `line`, with each string of bits as a number.
fn constants(line: &str) -> String {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => part.to_owned(),
        _ if !part.is_empty() && part.chars().all(|it| "01XZ".contains(it)) => {
            format!("{}'b{part}", part.len())
        }
        _ => format!("\"{part}\""),
    };
    line.split('"').enumerate().map(part).collect()
}

fn operation(line: &str) -> String {
    match *line.split_whitespace().collect::<Vec<_>>() {
        ["assign", _, "=", first, ">>", ..] if first.starts_with("$signed(") => {
            line.replacen(" >> ", " >>> ", 1)
        }
        ["assign", net, "=", a, sign, b, "//", kind @ ("sdiv" | "srem" | "smod")] => {
            let (a, b) = (format!("$signed({a})"), format!("$signed({})", b.trim_end_matches(';')));
            let plain = format!("{a} {sign} {b}");
            // Verilog's remainder has the sign of the dividend, and VHDL's `mod` that of the divisor.
            let modulus =
                format!("{plain} != 0 && ({a} < 0) != ({b} < 0) ? {plain} + {b} : {plain}");
            format!("  assign {net} = {};", if kind == "smod" { modulus } else { plain })
        }
        [net, "<=", "std_logic_vector(abs", value] => {
            let value = value.strip_suffix(");").unwrap_or(value);
            format!("  assign {net} = {value} < 0 ? -{value} : {value};")
        }
        [net, "<=", a, "when", left, sign, right, "else", b] => {
            format!("  assign {net} = {left} {sign} {right} ? {a} : {b}")
        }
        _ => line.to_owned(),
    }
}

/// `line`, with a `_` after each name that is a keyword. As a keyword, it would start the line.
fn names(line: &str) -> String {
    let mut is_first = true;
    map_words(line, |word, rest| {
        let rest = rest.trim_start();
        let is_assigned = rest.is_empty()
            || rest.starts_with(['=', '<'])
            || (rest.starts_with('[') && line.contains(&format!("{word}[")));
        let is_connected = line.contains(&format!(".{word}("));
        let is_name = !std::mem::take(&mut is_first)
            || is_connected
            || (is_assigned && !matches!(word, "initial" | "always"))
            || rest.starts_with(';');
        let is_keyword = KEYWORDS.split(' ').any(|it| it == word);
        (is_name && is_keyword && !line.contains("output reg")).then(|| format!("{word}_"))
    })
}

/// Calls the last module `top`, and gives the others a `suffix`. Returns their names too.
pub fn rename_modules(verilog: &str, top: &str, suffix: &str) -> (String, Vec<String>) {
    let old = Vec::from_iter(verilog.lines().filter_map(|line| line.strip_prefix("module ")));
    let mut new = Vec::from_iter(old.iter().map(|name| format!("{name}_{top}_{suffix}")));
    new.last_mut().into_iter().for_each(|last| *last = top.to_owned());
    let line = |line: &str| {
        // An instance is its module, its own name and a bracket.
        let words = Vec::from_iter(line.split_whitespace());
        let (["module", name] | [name, _, "("]) = words[..] else { return format!("{line}\n") };
        let renamed = old.iter().position(|it| *it == name).map_or(name, |at| &new[at]);
        let start = line.find(name).filter(|_| words[0] == name).unwrap_or("module ".len());
        format!("{}{renamed}{}\n", &line[..start], &line[start + name.len()..])
    };
    (verilog.lines().map(line).collect(), new)
}

/// `line`, with the words for which `replace` has another. It also gets the rest of the line.
fn map_words(mut line: &str, mut replace: impl FnMut(&str, &str) -> Option<String>) -> String {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "_$".contains(letter);
    let mut mapped = String::new();
    while let Some(start) = line.find(is_in_word) {
        let (before, rest) = line.split_at(start);
        let (word, rest) = rest.split_at(rest.find(|it| !is_in_word(it)).unwrap_or(rest.len()));
        mapped.extend([before, replace(word, rest).as_deref().unwrap_or(word)]);
        line = rest;
    }
    mapped + line
}
