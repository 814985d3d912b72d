//! A file to compile with the files that it needs, and its place in the folder of a design.

use crate::file::normal;
use crate::{File, Role};

/// A file to compile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub file: File,
    /// The modules, interfaces and packages that it defines.
    pub modules: Vec<String>,
    /// Whether only a simulation reads it.
    pub is_model: bool,
    /// Their names count from its folder, so that all can move together.
    pub(crate) attachments: Vec<File>,
}

impl Source {
    pub(crate) fn new(file: File) -> Self {
        Self { file, modules: Vec::new(), is_model: false, attachments: Vec::new() }
    }

    /// Its file and the others that it needs, by their names in the design's folder.
    pub fn files(&self) -> impl Iterator<Item = File> {
        let resolved = |name: &str| normal(&format!("{}{name}", self.file.folder()));
        let attachments = self.attachments.iter().map(move |file| {
            let mut file = File { name: resolved(&file.name), ..file.clone() };
            if let Role::Memory { caller, .. } = &mut file.role {
                *caller = resolved(caller);
            }
            file
        });
        [self.file.clone()].into_iter().chain(attachments)
    }

    /// The names of the others, from its own folder.
    pub fn attached_names(&self) -> impl Iterator<Item = &str> {
        self.attachments.iter().map(|file| file.name.as_str())
    }

    /// Its own name, without a folder.
    pub(crate) fn file_name(&self) -> &str {
        &self.file.name[self.file.folder().len()..]
    }

    /// Its text, and that of all that it includes.
    pub(crate) fn code(&self) -> String {
        let code = [&self.file].into_iter().chain(&self.attachments).filter(|it| it.is_code());
        code.map(|file| file.text() + "\n").collect()
    }

    /// Takes over what `other` needs, if one copy can stand for both.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let clashes = |theirs: &File| {
            self.attachments.iter().any(|it| it.name == theirs.name && it.text() != theirs.text())
        };
        if self.code() != other.code() || other.attachments.iter().any(clashes) {
            return false;
        }
        self.is_model &= other.is_model;
        for file in &other.attachments {
            if !self.attachments.iter().any(|it| it.name == file.name && it.role == file.role) {
                self.attachments.push(file.clone());
            }
        }
        true
    }

    /// Moves it to a folder of its own, if one of its files would replace one of `taken`, or lie
    /// outside the design's folder.
    pub fn make_way(&mut self, taken: &[File]) {
        let collides = |ours: &File, theirs: &File| {
            let are_compiled = ours.role == Role::Compiled && theirs.role == Role::Compiled;
            ours.name == theirs.name && (are_compiled || ours.bytes != theirs.bytes)
        };
        let is_misplaced = |file: File| {
            file.name.starts_with("../") || taken.iter().any(|other| collides(&file, other))
        };
        let steps_out = |file: &File| file.name.split('/').take_while(|it| *it == "..").count();
        let depth = self.attachments.iter().map(steps_out).max().unwrap_or(0);
        let name = "src/".repeat(depth) + self.file_name();
        let stem = self.file_name().split('.').next().unwrap_or_default().to_owned();
        for attempt in 1.. {
            if !self.files().any(is_misplaced) {
                return;
            }
            let folder = if attempt == 1 { String::new() } else { format!("{stem}_{attempt}/") };
            self.file.name = folder + &name;
        }
    }
}

/// Gives each of `sources` its place, and returns all their files.
pub fn lay_out(sources: &mut [Source]) -> Vec<File> {
    let mut files = Vec::new();
    for source in sources {
        source.make_way(&files);
        files.extend(source.files());
    }
    files
}
