//! The files of `$readmemh` and `$readmemb`: finds them, and checks that they suit their memories.

use std::path::{Path, PathBuf};

use crate::file::{normal, plain_name, quoted};
use crate::verilator::tree::{Node, Shape};
use crate::{Description, Error, File, Place, Result, Role, Source, Value};

/// The words of a memory file, and its `@` addresses, each after its line.
pub fn words(text: &str) -> Vec<(usize, String)> {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some(start) = rest
        .match_indices('/')
        .map(|it| it.0)
        .find(|&at| rest[at..].starts_with("//") || rest[at..].starts_with("/*"))
    {
        let (before, comment) = rest.split_at(start);
        let end = match comment.starts_with("//") {
            true => comment.find('\n'),
            false => comment[2..].find("*/").map(|at| at + 4),
        };
        let (comment, after) = comment.split_at(end.unwrap_or(comment.len()));
        plain.extend([before, " ", &"\n".repeat(comment.matches('\n').count())]);
        rest = after;
    }
    plain += rest;
    let of_line = |(number, line): (usize, &str)| {
        Vec::from_iter(line.split_whitespace().map(|word| (number, word.replace('_', ""))))
    };
    (1..).zip(plain.lines()).flat_map(of_line).collect()
}

/// A call that is reached with the core's parameters.
pub(crate) struct Load {
    /// The name of the file that it stands in, and its line.
    at: (String, usize),
    /// Unless only a run tells it.
    name: Option<String>,
    /// The memory's lowest and highest address.
    bounds: Option<(i64, i64)>,
    /// The start and the finish, as far as they are given. Each may be known only in a run.
    addresses: Vec<Option<i64>>,
}

impl Load {
    pub fn new(call: Node) -> Option<Self> {
        let mut arguments = call.children("");
        let (name, memory) = (arguments.next()?, arguments.next()?);
        Some(Self {
            at: call.at()?,
            name: name.constant().and_then(|it| it.text()),
            bounds: match memory.shape() {
                Shape::Unpacked(low, high) => Some((low, high)),
                _ => None,
            },
            addresses: arguments.map(|it| it.constant()?.integer()).collect(),
        })
    }

    /// What is wrong with `file` for it. As IEEE 1800 has it, addresses count from the start towards
    /// the finish, and loading ends there.
    fn fault(&self, file: &File, radix: u32) -> Option<String> {
        let (mut runs, words) = (vec![(None, 0)], words(&file.text()));
        for (line, word) in &words {
            let is_digit = |it: char| it.is_digit(radix) || "xXzZ?".contains(it);
            match word.strip_prefix('@').map(|digits| u32::from_str_radix(digits, 16)) {
                Some(Ok(address)) => runs.push((Some(i64::from(address)), 0)),
                None if !word.is_empty() && word.chars().all(is_digit) => runs.last_mut()?.1 += 1,
                _ => return Some(format!("cannot be read at line {line}: {word:.20?}")),
            }
        }
        runs.retain(|run| run.1 > 0);
        let (low, high) = self.bounds?;
        let addresses: Option<Vec<_>> = self.addresses.iter().copied().collect();
        let is_outside = |address: &i64| !(low..=high).contains(address);
        match addresses?[..] {
            [start, finish] if is_outside(&start) || is_outside(&finish) => {
                Some(format!("is loaded to addresses outside its memory: {start} to {finish}"))
            }
            [start, finish] => {
                let range = start.min(finish)..=start.max(finish);
                (runs.iter().filter_map(|run| run.0).any(|base| !range.contains(&base)))
                    .then(|| format!("has an address outside its range, {start} to {finish}"))
            }
            ref given => runs.iter().find_map(|&(base, count)| {
                let base = base.or(given.first().copied()).unwrap_or(low);
                (is_outside(&base) || is_outside(&(base + count - 1)))
                    .then(|| format!("has words outside its memory, when loaded at address {base}"))
            }),
        }
    }
}

impl Description {
    /// Attaches the memory files to the sources that load them, and returns warnings.
    pub(crate) fn attach_memories(
        &self,
        sources: &mut [Source],
        loads: &[Load],
    ) -> Result<Vec<String>> {
        let strings = self.strings(sources);
        let mut warnings = Vec::new();
        for source in sources {
            let own = File { name: source.file_name().into(), ..source.file.clone() };
            let callers = [own].into_iter().chain(source.attachments.clone());
            for (caller, placed) in callers.zip(Vec::from_iter(source.files())) {
                let loads = loads.iter().filter(|load| normal(&load.at.0) == placed.name);
                let mut caller = Caller { description: self, source, file: &caller };
                warnings.extend(caller.attach(&Vec::from_iter(loads), &strings)?);
            }
        }
        Ok(warnings)
    }

    /// Every name that a call might come to use.
    fn strings(&self, sources: &[Source]) -> Vec<String> {
        let code = String::from_iter(sources.iter().map(Source::code));
        if !code.contains("$readmem") {
            return Vec::new();
        }
        let lines = code.lines().filter(|line| !line.contains("`include"));
        let mut names = Vec::from_iter(lines.flat_map(quoted).map(String::from));
        names.extend(self.parameters.iter().filter_map(|(_, value)| match value {
            Value::Text(text) => Some(text.clone()),
            _ => None,
        }));
        for path in &self.memory_files {
            let in_folders = self.include_dirs.iter().filter_map(|it| path.strip_prefix(it).ok());
            let known = in_folders.map(Path::as_os_str).chain(path.file_name());
            names.extend(known.map(|name| name.to_string_lossy().into_owned()));
        }
        names.sort();
        names.dedup();
        names
    }

    /// The memory file `name`, for a call in the file `caller`.
    pub(crate) fn find_memory(&self, name: &str, caller: Option<&Path>) -> Option<PathBuf> {
        let last = Path::new(name).file_name()?;
        let listed = || self.memory_files.iter().find(|it| it.file_name() == Some(last)).cloned();
        // The name may come from a parameter, in another file than the call.
        let elsewhere = || self.entries.iter().find_map(|it| self.find(name, Some(&it.path)));
        let found = self.find(name, caller).or_else(listed).or_else(elsewhere);
        // Some tools write the path at which the file was made, on another machine.
        let moved = || self.find_memory(last.to_str()?, caller);
        found.or_else(|| Path::new(name).is_absolute().then(moved)?)
    }
}

/// A file that may load memories, by its name from its source's folder.
struct Caller<'a> {
    description: &'a Description,
    source: &'a mut Source,
    file: &'a File,
}

impl Caller<'_> {
    fn attach(&mut self, loads: &[&Load], strings: &[String]) -> Result<Vec<String>> {
        let (text, mut warnings) = (self.file.text(), Vec::new());
        let path = self.file.origin.clone().unwrap_or_default();
        let place = |line: usize| -> Place { (path.clone(), line) };
        for load in loads {
            let Some(name) = &load.name else { continue };
            let (line, place) = (load.at.1, place(load.at.1));
            let refuse = |it: &str| Error::at(&place, format!("the memory file `{name}` {it}"));
            let missing =
                "is missing; if the search cannot find it, list it among the memory files";
            let file = self.take(name).map_err(|it| it.or_at(&place))?.ok_or(refuse(missing))?;
            if words(&file.text()).iter().all(|word| word.1.starts_with('@')) {
                let start = (file.origin.unwrap_or_default(), 1);
                return Err(Error::at(&start, "the memory file holds no words"));
            }
            let is_binary = text.lines().nth(line - 1).is_some_and(|it| it.contains("$readmemb"));
            if let Some(fault) = load.fault(&file, if is_binary { 2 } else { 16 }) {
                return Err(refuse(&fault));
            }
            if Path::new(name).is_absolute() {
                warnings.push(
                    refuse("has an absolute path, where Vivado will look for it").to_string(),
                );
            }
        }
        // Synthesis may reach a call that simulation does not, and a run may work out a name.
        let mut is_open = loads.iter().any(|load| load.name.is_none());
        for (line, text) in (1..).zip(text.lines()) {
            let code = text.split("//").next().unwrap_or_default();
            let Some((_, call)) = code.split_once("$readmem") else { continue };
            if loads.iter().any(|load| load.at.1 == line) {
                continue;
            }
            let argument = call.split_once('(').map_or("", |it| it.1.trim_start());
            match quoted(argument).next().filter(|_| argument.starts_with('"')) {
                Some(name) if self.take(name)?.is_none() => {
                    let message =
                        format!("the memory file `{name}` is missing, if this call is reached");
                    warnings.push(Error::at(&place(line), message).to_string());
                }
                Some(_) => {}
                None => is_open = true,
            }
        }
        // A string that names something else, such as a picture, is no fault.
        strings.iter().filter(|_| is_open).for_each(|name| _ = self.take(name));
        Ok(warnings)
    }

    /// Attaches the file `name`, if there is one.
    fn take(&mut self, name: &str) -> Result<Option<File>> {
        let Some(path) = self.description.find_memory(name, self.file.origin.as_deref()) else {
            return Ok(None);
        };
        let beside = if Path::new(name).is_absolute() { plain_name(&path) } else { name.into() };
        let role = Role::Memory { known_as: name.into(), caller: self.file.name.clone() };
        let file = File::read(&path, normal(&format!("{}{beside}", self.file.folder())), role)?;
        let attachments = &mut self.source.attachments;
        if attachments.iter().any(|other| other.name == file.name && other.bytes != file.bytes) {
            return Err(Error::new(format!("two different memory files are called `{beside}`")));
        }
        if !attachments.contains(&file) {
            attachments.push(file.clone());
        }
        Ok(Some(file))
    }
}
