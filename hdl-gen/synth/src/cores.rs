//! Has Yosys read a user's core, with whichever of its two front ends takes it.
//!
//! Its own parser keeps the hierarchy, so a repeated module is mapped once, but it knows little
//! SystemVerilog. slang knows all of it, and flattens the core.

use std::fs;
use std::path::{Path, PathBuf};

use crate::flow::{read, write};
use crate::yosys::Yosys;
use crate::{Error, Result};

const SLANG: &str = "read_slang -j 1 --single-unit --compat vcs --timescale 1ns/1ps \
                     --ignore-timing --ignore-assertions --unroll-limit 1000000";
/// What Yosys's own parser only warns of when it has misunderstood a source.
const MISREADINGS: &str = "is implicitly declared|out of bounds";
const MAX_ERRORS: usize = 5;

/// A core in its wrapper, which is read apart from the rest of a design.
#[derive(Clone, Debug)]
pub struct Core {
    /// The wrapper.
    pub top: String,
    /// Its files, in the order of compilation.
    pub files: Vec<CoreFile>,
}

/// A file of a [`Core`].
#[derive(Clone, Debug)]
pub struct CoreFile {
    /// Its relative path. A compiled file's has no spaces.
    pub name: String,
    /// Its contents.
    pub text: String,
    /// The user's file, which errors name in its place.
    pub origin: Option<PathBuf>,
    /// What is done with it.
    pub usage: Usage,
}

/// What is done with a [`CoreFile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// It is compiled.
    Compiled,
    /// It models a primitive, which Yosys knows and slang does not.
    Primitive,
    /// Another file includes or loads it.
    Attached,
}

impl Core {
    /// Elaborates it in `folder`, and gives its RTLIL.
    pub(crate) fn elaborate(&self, yosys: &Yosys, folder: &Path) -> Result<String> {
        for file in &self.files {
            let path = folder.join("rtl").join(&file.name);
            path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Error::file(&path))?;
            write(&path, &file.text)?;
        }
        let run = |script: String, flags: &[&str]| {
            let script = format!("{script}; hierarchy -top {}; write_rtlil core.il", self.top);
            let outcome =
                yosys.run(folder, &self.top, &[flags, &["-l", "log", "-p", &script]].concat());
            outcome.map_err(|error| read(&folder.join("log")).unwrap_or_default() + &error.0)
        };
        let by_yosys = || run(self.script_for_yosys(), &["-e", MISREADINGS]);
        let by_slang = || run(self.script_for_slang(), &[]);
        // Yosys's parser takes some types and interfaces, and gets them wrong.
        let has = |word| self.files.iter().any(|file| file.text.contains(word));
        let outcome = match has("typedef") || has("endinterface") {
            true => by_slang().or_else(|slang| by_yosys().map_err(|own| (slang, own))),
            false => by_yosys().or_else(|own| by_slang().map_err(|slang| (slang, own))),
        };
        match outcome {
            Ok(()) => read(&folder.join("core.il")),
            Err((slang, own)) if slang.contains("No such command: read_slang") => {
                let advice = "This Yosys has no `read_slang`, and so reads little SystemVerilog";
                Err(Error(format!("{}\n{advice}: use Yosys 0.69", self.errors(&own))))
            }
            Err((slang, _)) => Err(Error(self.errors(&slang))),
        }
    }

    fn script_for_yosys(&self) -> String {
        let compiled = self.files.iter().filter(|file| file.usage == Usage::Compiled);
        let commands = compiled.map(|CoreFile { name, .. }| {
            format!(
                "read_verilog -defer {}rtl/{name}",
                if name.ends_with(".v") { "" } else { "-sv " }
            )
        });
        Vec::from_iter(commands).join("; ")
    }

    fn script_for_slang(&self) -> String {
        let compiled = self.files.iter().filter(|file| file.usage != Usage::Attached);
        let files = compiled.map(|CoreFile { name, .. }| match name.ends_with(".v") {
            true => format!(" --map-keyword-version 1364-2005+rtl/{name} rtl/{name}"),
            false => format!(" rtl/{name}"),
        });
        format!("{SLANG} --top {}{}", self.top, String::from_iter(files))
    }

    /// The errors in `log`, with the user's paths.
    fn errors(&self, log: &str) -> String {
        let mut lines = Vec::from_iter(
            log.lines().filter(|it| it.contains("error: ") || it.contains("ERROR: ")),
        );
        lines.dedup();
        if lines.len() > 1 {
            lines.retain(|line| !line.contains("see full log"));
        }
        let mut text = lines[..lines.len().min(MAX_ERRORS)].join("\n");
        for CoreFile { name, origin, .. } in &self.files {
            if let Some(origin) = origin {
                text = text.replace(&format!("rtl/{name}:"), &format!("{}:", origin.display()));
            }
        }
        format!("Yosys cannot read `{}`:\n{text}", self.top)
    }
}
