//! Keeps the files of several outside modules apart in one folder.

use std::collections::HashSet;

use hdl_sources::{File, Role, Source};

use crate::design::{Design, SourceFile};

/// Adds `file` to those of a design whose top module is `top`, unless its text is there already.
/// Fails with the name of a module that would then have two bodies.
pub fn add_file(files: &mut Vec<SourceFile>, file: &SourceFile, top: &str) -> Result<(), String> {
    for index in 0..files.len() {
        let merged = match (files[index].outside.clone(), &file.outside) {
            (None, None) if files[index].text == file.text => return Ok(()),
            (Some(mut ours), Some(theirs)) if ours.modules == theirs.modules => {
                ours.absorb(theirs).then_some(ours)
            }
            _ => None,
        };
        if let Some(merged) = merged {
            files.remove(index);
            files.insert(index, placed(merged, files, top));
            return Ok(());
        }
    }
    let has_body =
        |name: &&String| *name == top || files.iter().any(|it| it.modules.contains(name));
    if let Some(module) = file.modules.iter().find(has_body) {
        return Err(module.clone());
    }
    files.push(match &file.outside {
        Some(source) => placed(source.clone(), files, top),
        None => {
            let is_taken = |name: &str| {
                stem(name) == top || files.iter().any(|other| other.paths().any(|it| it == name))
            };
            SourceFile { name: free_name(&file.name, is_taken), ..file.clone() }
        }
    });
    Ok(())
}

/// `source`, where it is in the way of neither `files` nor the top's own.
fn placed(mut source: Source, files: &[SourceFile], top: &str) -> SourceFile {
    let own = File::generated(&format!("{top}.sv"), "");
    source.make_way(&Vec::from_iter(files.iter().flat_map(SourceFile::tree).chain([own])));
    SourceFile::of(source)
}

/// `wanted`, with a number before its extension if it must have one.
fn free_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let (stem, extension) = wanted.split_at(stem(wanted).len());
    let numbered = (2..).map(|number| format!("{stem}_{number}{extension}"));
    let mut names = [wanted.to_owned()].into_iter().chain(numbered);
    names.find(|name| !is_taken(name)).expect("the numbers do not run out")
}

fn stem(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

impl SourceFile {
    pub(super) fn of(source: Source) -> Self {
        let (name, text) = (source.file.name.clone(), source.file.text());
        Self { name, text, modules: source.modules.clone(), outside: Some(source) }
    }

    /// Whether it belongs to the sources of a black box.
    pub fn is_outside(&self) -> bool {
        self.outside.is_some()
    }

    pub(crate) fn is_model(&self) -> bool {
        self.outside.as_ref().is_some_and(|source| source.is_model)
    }

    /// Itself, and what it includes or loads.
    pub fn tree(&self) -> Vec<File> {
        match &self.outside {
            Some(source) => source.files().collect(),
            None => vec![File::generated(&self.name, &self.text)],
        }
    }

    fn paths(&self) -> impl Iterator<Item = String> {
        let attached = self.outside.iter().flat_map(Source::files).map(|file| file.name);
        [self.name.clone()].into_iter().chain(attached)
    }

    /// The names that a generated module, with its file, must keep clear of.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let attached = self.outside.iter().flat_map(Source::attached_names);
        self.modules.iter().map(String::as_str).chain(attached.chain([&*self.name]).map(stem))
    }
}

impl Design {
    /// All that a folder needs for its hardware: its [`files`](Self::files), and what those of
    /// black boxes include or load. Users' files are there byte for byte.
    pub fn tree(&self) -> Vec<File> {
        let mut files = Vec::from_iter(self.files.iter().flat_map(SourceFile::tree));
        let compiled = files.iter().filter(|file| file.role == Role::Compiled);
        let mut names = HashSet::<String>::from_iter(compiled.map(|file| file.name.clone()));
        files.retain(|file| match file.role {
            Role::Compiled => true,
            Role::Flags => false,
            _ => names.insert(file.name.clone()),
        });
        files
    }

    /// What only a simulation compiles: the models that its black boxes were given.
    pub fn models(&self) -> &[SourceFile] {
        &self.models
    }
}
