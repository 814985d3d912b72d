//! Reads what `verilator --cc` generated.

use std::{collections::BTreeMap, fmt::Write, fs, path::Path};

use super::skipping::{self, Code, Files, Unsupported};
use super::{Error, Port, Result, Sources};

/// The C++ of one model.
pub struct Generated {
    /// The files whose code runs in every cycle, and the size of each in bytes.
    pub hot_files: Vec<(String, u64)>,
    /// The same of the code that runs once, as a model is made.
    pub cold_files: Vec<(String, u64)>,
    /// The files of Verilator's runtime that it needs.
    pub runtime_files: Vec<String>,
    /// The text of `model.h`, which tells the shim about this model.
    pub shim_header: String,
}

impl Generated {
    pub fn read(folder: &Path, prefix: &str, sources: &Sources) -> Result<Self> {
        let read = |name: String| fs::read_to_string(folder.join(&name)).map_err(Error::file(name));
        let shim_header = shim_header(prefix, &read(format!("{prefix}.h"))?, sources)?;
        let (mut hot_files, mut cold_files) = (Vec::new(), Vec::new());
        let mut runtime_files = Vec::new();
        for line in read(format!("{prefix}_classes.mk"))?.replace("\\\n", " ").lines() {
            let Some((list, stems)) = line.split_once("+=") else { continue };
            for name in stems.split_whitespace().map(|stem| format!("{stem}.cpp")) {
                if list.starts_with("VM_GLOBAL") {
                    runtime_files.push(name);
                } else {
                    let metadata = fs::metadata(folder.join(&name)).map_err(Error::file(&name))?;
                    let files =
                        if list.contains("SLOW") { &mut cold_files } else { &mut hot_files };
                    files.push((name, metadata.len()));
                }
            }
        }
        Ok(Self { hot_files, cold_files, runtime_files, shim_header })
    }

    /// Rewrites the files so that the model skips logic at rest, unless something in them forbids it.
    /// Tells whether it did.
    pub fn skip_idle_logic(&mut self, folder: &Path, prefix: &str) -> Result<bool> {
        let entries = fs::read_dir(folder).map_err(Error::file(folder))?.flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let headers = names.filter(|name| name.starts_with(prefix) && name.ends_with(".h"));
        let headers = &read_all(folder, headers)?;
        let hot = &read_all(folder, self.hot_files.iter().map(|(name, _)| name.clone()))?;
        let cold = &read_all(folder, self.cold_files.iter().map(|(name, _)| name.clone()))?;
        let obstacle = match skipping::rewrite(&Code { prefix, headers, hot, cold }) {
            Ok(files) => {
                self.hot_files.retain(|(name, _)| !files.contains_key(name));
                for (name, text) in files {
                    fs::write(folder.join(&name), &text).map_err(Error::file(&name))?;
                    if name.ends_with(".cpp") {
                        self.hot_files.push((name, text.len() as u64));
                    }
                }
                self.shim_header += "#define HDL_SKIPS\n";
                return Ok(true);
            }
            Err(Unsupported(code)) => {
                code.replace(|it: char| !it.is_ascii_graphic() || "\"\\".contains(it), " ")
            }
        };
        let _ = writeln!(self.shim_header, "#define HDL_OBSTACLE \"its C++ has `{obstacle}`\"");
        Ok(false)
    }
}

fn read_all(folder: &Path, names: impl Iterator<Item = String>) -> Result<Files> {
    let read = |name: String| {
        let text = fs::read_to_string(folder.join(&name)).map_err(Error::file(&name))?;
        Ok((name, text))
    };
    names.map(read).collect()
}

/// Rust writes through port pointers, so the declared ports must be exactly those of the class.
fn shim_header(prefix: &str, class: &str, sources: &Sources) -> Result<String> {
    let mut members: BTreeMap<_, _> =
        class.lines().filter_map(parse_member).map(|it| (it.1.name.clone(), it)).collect();
    let mismatch = |problem: String| Error::Sources(format!("module `{}` {problem}", sources.top));
    let describe = |port: &Port| {
        format!("an {} of {} bits", if port.is_input { "input" } else { "output" }, port.width)
    };
    let mut header = format!("#include \"{prefix}__Syms.h\"\nusing HdlTop = {prefix};\n");
    header += "#define HDL_PORTS(PORT)";
    for port @ Port { name, is_input, .. } in &sources.ports {
        let (member, found) =
            members.remove(name).ok_or_else(|| mismatch(format!("has no port `{name}`")))?;
        if found != *port {
            let (found, declared) = (describe(&found), describe(port));
            return Err(mismatch(format!("has `{name}` as {found}, not {declared}")));
        }
        let _ = write!(header, " PORT({member}, {is_input}, {})", *is_input && name == "clk");
    }
    match members.keys().next() {
        Some(name) => Err(mismatch(format!("has a port `{name}` that was not declared"))),
        None => Ok(header + "\n"),
    }
}

/// Parses a line such as `VL_IN8(&clk,0,0);` into the C++ member and its port.
fn parse_member(line: &str) -> Option<(&str, Port)> {
    let (kind, fields) = line.trim().strip_suffix(");")?.split_once("(&")?;
    let is_input = match kind.trim_end_matches(['8', '1', '6', '4', 'W']) {
        "VL_IN" => true,
        "VL_OUT" => false,
        _ => return None,
    };
    let mut fields = fields.split(',');
    let member = fields.next()?;
    let (msb, lsb): (isize, isize) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    Some((member, Port { name: unmangle(member)?, width: msb.abs_diff(lsb) + 1, is_input }))
}

/// Verilator prefixes C++ keywords, and writes awkward characters as `__0` and two hex digits.
fn unmangle(member: &str) -> Option<String> {
    let mut pieces = member.strip_prefix("__SYM__").unwrap_or(member).split("__0");
    let mut name = pieces.next()?.to_owned();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        name.push(u8::from_str_radix(code, 16).ok()?.into());
        name += rest;
    }
    Some(name)
}
