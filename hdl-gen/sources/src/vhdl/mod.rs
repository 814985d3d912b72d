//! Turns VHDL into Verilog with GHDL, so that what is simulated is also what is built.

mod mend;

use std::collections::HashSet;
use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::{env, fs};

use hdl_files::Scratch;
use sha2::{Digest, Sha256};

use crate::description::Entry;
use crate::file::plain_name;
use crate::{Description, Error, File, Place, Result, Role, Source, Value};

const MAX_ERRORS: usize = 5;
/// Later VHDL has words that earlier VHDL may use as names.
const STANDARDS: [&str; 2] = ["--std=08", "--std=93c"];
const FOREIGN_LIBRARIES: [&str; 6] = ["ieee", "std", "work", "unisim", "unimacro", "xpm"];
const FLAGS: [&str; 6] = [
    "--synth",
    "--mb-comments",
    "--no-formal",
    "-frelaxed",
    "-fsynopsys",
    "-fno-caret-diagnostics",
];

pub fn read(entry: &Entry) -> Result<File> {
    File::read(&entry.path, plain_name(&entry.path), Role::Original)
}

fn words(text: &str) -> Vec<&str> {
    let code = text.lines().filter_map(|line| line.split("--").next());
    let words = code.flat_map(|it| it.split(|it: char| !it.is_ascii_alphanumeric() && it != '_'));
    words.filter(|word| !word.is_empty()).collect()
}

/// Each entity with ports, and the words of its file in lower case. An entity that comes later in
/// the same file is not among them.
pub fn entities(files: &[File]) -> Vec<(String, HashSet<String>)> {
    let mut entities = Vec::new();
    for text in files.iter().map(File::text) {
        let words = words(&text);
        let is =
            |at: usize, word: &str| words.get(at).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let starts =
            Vec::from_iter((0..words.len()).filter(|&at| is(at, "entity") && is(at + 2, "is")));
        for (index, &start) in starts.iter().enumerate() {
            let end = starts.get(index + 1).copied().unwrap_or(words.len());
            if (start..end).take_while(|&at| !is(at, "end")).any(|at| is(at, "port")) {
                let own = words[start..end].iter().map(|it| it.to_ascii_lowercase());
                entities.push((words[start + 1].to_owned(), own.collect()));
            }
        }
    }
    entities
}

impl Description {
    /// The Verilog for `entity`, the name of its module, and where it is declared. The top gets the
    /// parameters as its generics.
    pub(crate) fn convert(
        &self,
        files: &[File],
        entity: &str,
        is_top: bool,
    ) -> Result<(Source, String, Place)> {
        let generics = self.parameters.iter().filter(|_| is_top).map(|(name, value)| match value {
            Value::Text(text) | Value::Expression(text) => format!("-g{name}={text}"),
            Value::Integer(number) => format!("-g{name}={}", integer(files, name, *number)),
            Value::Literal(text) => format!("-g{name}={}", literal(files, name, text)),
        });
        let mut arguments = Vec::from_iter(generics.map(OsString::from));
        let has_generics = !arguments.is_empty();
        let library = self.vhdl_library.clone().or_else(|| own_library(files));
        arguments.extend(library.map(|name| format!("--work={name}").into()));

        let in_standard = |standard| {
            let verilog = ghdl(&[standard, "--out=verilog"], &arguments, files, entity)?;
            mend::mend(&verilog, &ghdl(&[standard, "--out=vhdl"], &arguments, files, entity)?)
        };
        let verilog =
            in_standard(STANDARDS[0]).or_else(|it| in_standard(STANDARDS[1]).or(Err(it)))?;
        // Two cores may use one entity with different generics.
        let suffix = hex::encode(&Sha256::digest(&verilog)[..4]);
        let module = if has_generics { format!("{entity}_{suffix}") } else { entity.to_owned() };
        let (verilog, modules) = mend::rename_modules(&verilog, &module, &suffix);

        let banner = "// Made by GHDL and hdl-gen from the VHDL beside it. Do not edit.\n";
        let file = File::generated(&format!("{module}_from_vhdl.v"), &format!("{banner}{verilog}"));
        let mut source = Source { modules, ..Source::new(file) };
        for (index, file) in files.iter().enumerate() {
            let is_first = files[..index].iter().all(|other| other.name != file.name);
            let folder = if is_first { String::new() } else { format!("vhdl_{index}/") };
            source.attachments.push(File { name: folder + &file.name, ..file.clone() });
        }
        let declares = |line: &str| {
            matches!(words(line)[..], [first, name, ..]
                if first.eq_ignore_ascii_case("entity") && name.eq_ignore_ascii_case(entity))
        };
        let place =
            |it: &File| Some((it.origin.clone()?, 1 + it.text().lines().position(declares)?));
        Ok((source, module, files.iter().find_map(place).unwrap_or_default()))
    }
}

/// The library that `files` take themselves to be in: the only one that they name, but for those
/// of the standard and of vendors.
fn own_library(files: &[File]) -> Option<String> {
    let mut names = HashSet::new();
    for text in files.iter().map(|file| file.text().to_ascii_lowercase()) {
        let clauses = text.lines().filter_map(|line| line.trim_start().strip_prefix("library "));
        let named = clauses.flat_map(|clause| words(clause.split(';').next().unwrap_or_default()));
        names.extend(named.filter(|name| !FOREIGN_LIBRARIES.contains(name)).map(String::from));
    }
    (names.len() == 1).then(|| names.into_iter().collect())
}

/// Whether a generic called `name` is declared with one of these types.
fn has_type(files: &[File], name: &str, types: &[&str]) -> bool {
    let declares = |it: &[&str]| {
        it[0].eq_ignore_ascii_case(name)
            && types.iter().any(|kind| it[1].eq_ignore_ascii_case(kind))
    };
    files.iter().any(|file| words(&file.text()).windows(2).any(declares))
}

/// `number` for the generic `name`. Flags arrive as 0 and 1, which VHDL has other words for.
fn integer(files: &[File], name: &str, number: i64) -> String {
    match number {
        0 | 1 if has_type(files, name, &["boolean"]) => (number == 1).to_string(),
        0 | 1 if has_type(files, name, &["std_logic", "std_ulogic", "bit"]) => {
            format!("'{number}'")
        }
        _ => number.to_string(),
    }
}

/// A number such as `8'h1d` for the generic `name`. GHDL takes a vector as a row of bits.
fn literal(files: &[File], name: &str, text: &str) -> String {
    let bits = || {
        let (width, rest) = text.split_once('\'')?;
        let (base, digits) = rest.trim_start_matches(['s', 'S']).split_at_checked(1)?;
        let digits = digits.replace('_', "");
        let step =
            [("b", 1), ("o", 3), ("h", 4)].into_iter().find(|it| base.eq_ignore_ascii_case(it.0));
        let bits: String = match step {
            Some((_, step)) => (digits.chars())
                .map(|digit| Some(format!("{:0step$b}", digit.to_digit(16)?)))
                .collect::<Option<_>>()?,
            None => format!("{:b}", digits.parse::<u128>().ok()?),
        };
        let (bits, width) =
            (bits.trim_start_matches('0'), width.parse::<u16>().unwrap_or(32).into());
        (bits.len() <= width).then(|| format!("{bits:0>width$}"))
    };
    match bits() {
        Some(bits) if has_type(files, name, &["integer", "natural", "positive"]) => {
            u128::from_str_radix(&bits, 2).map_or(bits, |number| number.to_string())
        }
        bits => bits.unwrap_or_else(|| text.to_owned()),
    }
}

/// What GHDL prints for `entity`.
fn ghdl(flags: &[&str], arguments: &[OsString], files: &[File], entity: &str) -> Result<String> {
    let program = env::var_os("GHDL").filter(|it| !it.is_empty()).unwrap_or("ghdl".into());
    let mut copies = Vec::new();
    let mut run = || {
        let (folder, mut command) = (Scratch::new()?, Command::new(&program));
        command.args(FLAGS).args(flags).arg(format!("--workdir={}", folder.path().display()));
        command.args(arguments);
        // It reads copies, since it takes no byte-order mark.
        for (index, file) in files.iter().enumerate() {
            let has_mark =
                matches!(*file.bytes, [0xef, 0xbb, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
            let copy = folder.path().join(format!("{index}.vhd"));
            fs::write(&copy, if has_mark { file.text().into() } else { file.bytes.to_vec() })?;
            command.arg(&copy);
            copies.extend(file.origin.as_ref().map(|origin| (copy, origin)));
        }
        command.args(["-e", entity]).stdin(Stdio::null()).output()
    };
    let said = run().map_err(|cause| {
        let program = program.display();
        Error::new(format!(
            "cannot use `{program}`: {cause}; VHDL needs GHDL (Debian package `ghdl`)"
        ))
    })?;
    let messages = String::from_utf8_lossy(&said.stderr).into_owned();
    let messages = copies.iter().fold(messages, |text, (copy, origin)| {
        text.replace(&*copy.to_string_lossy(), &origin.to_string_lossy())
    });
    // GHDL only warns of a component without an entity, and leaves its outputs undriven.
    let is_unbound = |line: &str| line.contains("is not bound");
    if said.status.success() && !messages.lines().any(is_unbound) {
        return Ok(String::from_utf8_lossy(&said.stdout).into_owned());
    }
    if messages.contains("GHDL Bug occurred") {
        let first = messages.lines().find(|it| !it.is_empty() && !it.starts_with('*'));
        return Err(Error::new(format!(
            "GHDL crashed ({}); set GHDL to a later release, which may take this core",
            first.unwrap_or_default()
        )));
    }
    let is_error = |line: &&str| {
        is_unbound(line)
            || !(line.is_empty() || line.contains("warning:") || line.contains("note:"))
    };
    let error = |line: &str| {
        let mut parts = line.splitn(4, ':');
        match (parts.next(), parts.next().and_then(|it| it.parse().ok()), parts.nth(1)) {
            (Some(path), Some(line), Some(message)) => {
                Error::at(&(path.into(), line), message.trim_start_matches("warning:").trim())
            }
            _ => Error::new(line),
        }
    };
    let mut lines = Vec::from_iter(messages.lines().filter(is_error));
    lines.dedup();
    let errors = lines.into_iter().take(MAX_ERRORS).map(error).reduce(Error::and);
    Err(errors.unwrap_or_else(|| Error::new(format!("GHDL ended with {}", said.status))))
}
