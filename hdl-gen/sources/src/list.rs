//! From what users write as sources to files: paths, folders, patterns and `.f` lists.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use glob::{MatchOptions, Pattern};

use crate::description::{Entry, has_extension};
use crate::{Description, Error, File, Place, Result, Role};

const SOURCES: [&str; 4] = ["v", "sv", "vhd", "vhdl"];
const HEADERS: [&str; 2] = ["vh", "svh"];
const LISTS: [&str; 5] = ["f", "flist", "lst", "vc", "vf"];
/// Lists the files that were generated into its folder, in the format of `sha256sum`.
const MANIFEST: &str = ".dpu-generated";
/// What lists hold for other tools.
const FOREIGN: [&str; 4] = ["vlt", "xdc", "sdc", "tcl"];
/// Options of simulators that say nothing of what a design is made of, by how they start.
const IGNORED: [&str; 12] = [
    "-sv",
    "--sv",
    "+v2k",
    "-g20",
    "-W",
    "+libext+",
    "+1364-",
    "+1800-",
    "+timescale+",
    "-timescale=",
    "+librescan",
    "--relative-includes",
];
/// The same, of those that the next word belongs to.
const IGNORED_WITH_VALUE: [&str; 5] =
    ["--top-module", "--top", "-top", "-timescale", "--timescale"];

impl Description {
    /// Adds what `name` stands for, which counts from `folder`: a file, a `.f` list, a folder, or a
    /// pattern with `*`, `**`, `?` or `[…]`.
    pub fn add(&mut self, folder: &Path, name: &Path, is_model: bool) -> Result<()> {
        let mut adder = Adder { description: self, root: folder, is_model, lists: Vec::new() };
        adder.add(folder, name, false)
    }

    /// Adds the memory file `name`, or those that it matches as a pattern.
    pub fn add_memory_files(&mut self, folder: &Path, name: &Path) -> Result<()> {
        let path = folder.join(name);
        let found = if path.is_file() { vec![path.clone()] } else { matching(folder, name)? };
        if found.is_empty() {
            return Err(Error::new(format!("there is no file {}", path.display())));
        }
        self.memory_files.extend(found);
        Ok(())
    }
}

struct Adder<'a> {
    description: &'a mut Description,
    /// Where the paths of a list count from, if not from the list's own folder.
    root: &'a Path,
    is_model: bool,
    /// Those that have been read. Lists of real projects name each other more than once.
    lists: Vec<PathBuf>,
}

impl Adder<'_> {
    fn add(&mut self, folder: &Path, name: &Path, is_optional: bool) -> Result<()> {
        let path = folder.join(name);
        let is_pattern = name.to_string_lossy().contains(['*', '?', '[']);
        let missing = || Error::new(format!("there is no file {}", path.display()));
        if path.is_dir() {
            self.matches(&path, Path::new("**/*"))
        } else if !path.exists() && is_pattern {
            // A name with brackets is more often a misspelt file than a pattern.
            let has_wildcard = name.to_string_lossy().contains(['*', '?']);
            self.matches(folder, name).map_err(|error| if has_wildcard { error } else { missing() })
        } else if !path.exists() {
            Err(missing())
        } else if has_extension(&path, &LISTS) {
            self.list(&path)
        } else {
            self.file(path, is_optional);
            Ok(())
        }
    }

    fn file(&mut self, path: PathBuf, is_optional: bool) {
        self.description.entries.push(Entry { path, is_optional, is_model: self.is_model });
    }

    /// The sources that `pattern` matches. The folders of its headers are searched for includes.
    fn matches(&mut self, folder: &Path, pattern: &Path) -> Result<()> {
        let mut is_empty = true;
        for path in matching(folder, pattern)? {
            if has_extension(&path, &SOURCES) {
                self.file(path, true);
            } else if has_extension(&path, &HEADERS) {
                // A header is named by itself, or after its folder.
                let folders = path.ancestors().skip(1).take(2).map(PathBuf::from);
                let known = &mut self.description.include_dirs;
                known.extend(Vec::from_iter(folders.filter(|it| !known.contains(it))));
            } else {
                continue;
            }
            is_empty = false;
        }
        let shown = folder.join(pattern).display().to_string();
        match is_empty {
            true => Err(Error::new(format!("no Verilog or VHDL file matches {shown}"))),
            false => Ok(()),
        }
    }

    fn list(&mut self, path: &Path) -> Result<()> {
        let identity = path.canonicalize().map_err(|cause| Error::unreadable(path, cause))?;
        if self.lists.contains(&identity) {
            return Ok(());
        }
        self.lists.push(identity);
        let text = File::read(path, String::new(), Role::Flags)?.text();
        let mut words = words(&text).into_iter();
        while let Some((line, word)) = words.next() {
            let mut value = || match words.next() {
                Some((_, value)) => expanded(&value),
                None => Err(Error::new(format!("`{word}` needs a value"))),
            };
            let place: Place = (path.into(), line);
            let folder = path.parent().unwrap_or(Path::new(""));
            let outcome = expanded(&word).and_then(|word| self.option(folder, &word, &mut value));
            outcome.map_err(|error| error.or_at(&place))?;
        }
        Ok(())
    }

    /// One `word` of a list in `folder`. `value` gives the next.
    fn option(
        &mut self,
        folder: &Path,
        word: &str,
        value: &mut dyn FnMut() -> Result<String>,
    ) -> Result<()> {
        // Tools differ on where a list's paths count from, so lists come in both kinds.
        let root = self.root;
        let locate = |name: &str| {
            let name = PathBuf::from(name.replace('\\', "/"));
            let is_there = |base: &&Path| base.join(&name).exists();
            ([folder, root].into_iter().find(is_there).unwrap_or(folder), name)
        };
        let path = |name: &str| {
            let (base, name) = locate(name);
            base.join(name)
        };
        let several = |lead: &str| Some(word.strip_prefix(lead)?.split_terminator('+'));
        match word {
            "-f" | "-F" | "-c" => self.list(&path(&value()?))?,
            "-v" => self.file(path(&value()?), true),
            "-y" => {
                let library = path(&value()?);
                self.description.include_dirs.push(library.clone());
                // Tools take an empty library too.
                let _ = self.matches(&library, Path::new("*"));
            }
            "-I" | "-incdir" => self.description.include_dirs.push(path(&value()?)),
            "-D" | "-define" => self.define(&value()?),
            _ if IGNORED_WITH_VALUE.contains(&word) => drop(value()?),
            _ if IGNORED.iter().any(|start| word.starts_with(start)) => {}
            _ if let Some(folders) = several("+incdir+") => {
                self.description.include_dirs.extend(folders.map(path));
            }
            _ if let Some(macros) = several("+define+") => macros.for_each(|it| self.define(it)),
            _ if let Some(name) = word.strip_prefix("-I") => {
                self.description.include_dirs.push(path(name));
            }
            _ if let Some(definition) = word.strip_prefix("-D") => self.define(definition),
            _ if word.starts_with(['-', '+']) => {
                let known = "files, +incdir+, +define+, -I, -D, -f, -F, -v and -y";
                return Err(Error::new(format!("`{word}` is not known: a list holds {known}")));
            }
            _ if has_extension(Path::new(word), &FOREIGN) => {}
            _ => {
                let (base, name) = locate(word);
                self.add(base, &name, false)?;
            }
        }
        Ok(())
    }

    fn define(&mut self, definition: &str) {
        let (name, text) = definition.split_once('=').unwrap_or((definition, "1"));
        self.description.defines.push((name.into(), text.into()));
    }
}

/// The files that `pattern` matches in `folder`, in the order of their names. Hidden ones are none.
fn matching(folder: &Path, pattern: &Path) -> Result<Vec<PathBuf>> {
    let whole = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let found = glob::glob_with(&whole.to_string_lossy(), options).map_err(|cause| {
        Error::new(format!("{} is no pattern: {}", folder.join(pattern).display(), cause.msg))
    })?;
    let mut manifests = HashMap::new();
    // A copy of a source must not stand in for it, least of all once that has been edited.
    let mut is_copy = |path: &Path| {
        path.ancestors().skip(1).any(|root| {
            let read = || fs::read_to_string(root.join(MANIFEST)).unwrap_or_default();
            let mut lines = manifests.entry(root.to_owned()).or_insert_with(read).lines();
            lines.any(|line| line.split_once("  ").is_some_and(|it| root.join(it.1) == path))
        })
    };
    Ok(found.flatten().filter(|path| path.is_file() && !is_copy(path)).collect())
}

/// The words of a list, each after its line. Quotes join, and `\"` is a quote itself.
fn words(text: &str) -> Vec<(usize, String)> {
    let (mut words, mut is_in_comment) = (Vec::new(), false);
    for (number, mut line) in (1..).zip(text.lines()) {
        loop {
            if is_in_comment {
                let Some((_, rest)) = line.split_once("*/") else { break };
                (line, is_in_comment) = (rest, false);
            }
            line = line.trim_start();
            if line.is_empty() || line == "\\" || line.starts_with("//") || line.starts_with('#') {
                break;
            } else if let Some(rest) = line.strip_prefix("/*") {
                (line, is_in_comment) = (rest, true);
                continue;
            }
            let mut is_quoted = false;
            let end = line.find(|letter: char| {
                is_quoted ^= letter == '"';
                letter.is_whitespace() && !is_quoted
            });
            let (word, rest) = line.split_at(end.unwrap_or(line.len()));
            let parts = word.split("\\\"").map(|part| part.replace('"', ""));
            words.push((number, Vec::from_iter(parts).join("\"")));
            line = rest;
        }
    }
    words
}

/// `word`, with the values of the variables `$NAME`, `${NAME}` and `$(NAME)`.
fn expanded(word: &str) -> Result<String> {
    let mut parts = word.split('$');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let enclosed = part.strip_prefix(['{', '(']).and_then(|it| it.split_once(['}', ')']));
        let (name, rest) = enclosed.unwrap_or(part.split_at(end.unwrap_or(part.len())));
        let unset = |_| Error::new(format!("the environment variable `{name}` is not set"));
        text += &(env::var(name).map_err(unset)? + rest);
    }
    Ok(text)
}
