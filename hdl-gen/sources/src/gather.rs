//! Collects what a source includes, and gives it its defines without changing it.
//!
//! Any `` `include `` whose file exists counts, even under an `ifdef` that is off: synthesis may
//! take another branch than simulation.

use std::path::Path;

use crate::description::Entry;
use crate::file::{normal, plain_name, quoted};
use crate::{BANNER, Description, Error, File, Result, Role, Source};

const MAX_INCLUDES: usize = 1024;

impl Description {
    /// The source of `entry`, with all that it includes.
    pub(crate) fn gather(&self, entry: &Entry) -> Result<Source> {
        let file = File::read(&entry.path, plain_name(&entry.path), Role::Compiled)?;
        let mut source = Source { is_model: entry.is_model, ..Source::new(file.clone()) };
        self.follow(&mut source, &file, &mut Vec::new())?;
        Ok(source)
    }

    /// Attaches what `file` includes. `open` has the files that led here.
    fn follow(&self, source: &mut Source, file: &File, open: &mut Vec<File>) -> Result<()> {
        // One that leads back to itself is taken to have a guard.
        if open.iter().any(|other| other.bytes == file.bytes) {
            return Ok(());
        }
        open.push(file.clone());
        for (line, text) in (1..).zip(file.text().lines()) {
            let names = text.split("`include").skip(1).filter_map(|rest| quoted(rest).next());
            for name in names {
                let place = (file.origin.clone().unwrap_or_default(), line);
                self.include(source, file, name, open).map_err(|error| error.or_at(&place))?;
            }
        }
        open.pop();
        Ok(())
    }

    /// Attaches the file `name` for `includer`, and says whether that is news.
    pub(crate) fn include(
        &self,
        source: &mut Source,
        includer: &File,
        name: &str,
        open: &mut Vec<File>,
    ) -> Result<bool> {
        let Some(path) = self.find(name, includer.origin.as_deref()) else { return Ok(false) };
        if Path::new(name).is_absolute() {
            return Err(Error::new(format!(
                "a copy of this file cannot bring {name} along: include it by a relative path"
            )));
        }
        let role = Role::Included { known_as: name.into() };
        let file = File::read(&path, normal(&format!("{}{name}", includer.folder())), role)?;
        match source.attachments.iter().find(|other| other.name == file.name) {
            Some(other) if other.bytes == file.bytes => return Ok(false),
            Some(_) => {
                return Err(Error::new(format!("two different files are included as {name:?}")));
            }
            None if source.attachments.len() >= MAX_INCLUDES => {
                return Err(Error::new(format!("a source includes at most {MAX_INCLUDES} files")));
            }
            None => source.attachments.push(file.clone()),
        }
        self.follow(source, &file, open).map(|()| true)
    }

    /// `source`, inside a file that includes it if it needs one: for the defines that it uses, to
    /// end a `` `default_nettype none ``, or to be read as another language than its name says.
    /// `macros` has every macro's text. A source that needs none can serve cores with other defines.
    pub(crate) fn enclose(&self, source: &Source, macros: &str, is_verilog: bool) -> Source {
        let code = source.code();
        let is_used =
            |name: &str| code.contains(name) || (code.contains('`') && macros.contains(name));
        // The last of a name counts, as on a command line.
        let defines = self.defines.iter().enumerate().filter(|(index, (name, _))| {
            is_used(name) && self.defines[index + 1..].iter().all(|later| later.0 != *name)
        });
        let defines = Vec::from_iter(defines.map(|it| it.1));
        let leaves_no_nettype = code.rsplit_once("`default_nettype").is_some_and(|(_, rest)| {
            !rest.trim_start().starts_with("wire") && !rest.contains("`resetall")
        });
        let (name, extension) = (source.file_name(), if is_verilog { ".v" } else { ".sv" });
        if defines.is_empty() && !leaves_no_nettype && name.ends_with(extension) {
            return source.clone();
        }
        let mut text = BANNER.to_owned();
        text.extend(defines.iter().map(|(name, value)| format!("`define {name} {value}\n")));
        text += &format!("`include \"{name}\"\n");
        text.extend(defines.iter().map(|(name, _)| format!("`undef {name}\n")));
        text.extend(leaves_no_nettype.then_some("`default_nettype wire\n"));
        let stem = name.rsplit_once('.').map_or(name, |it| it.0);
        let own = File { role: Role::Included { known_as: name.into() }, ..source.file.clone() };
        Source {
            file: File::generated(&format!("{stem}_enclosed{extension}"), &text),
            attachments: [own].into_iter().chain(source.attachments.clone()).collect(),
            ..source.clone()
        }
    }
}

/// The name and the text of each `` `define `` in `code`.
pub fn definitions(code: &str) -> Vec<(String, String)> {
    let code = code.replace("\\\n", " ");
    let definition = |line: &str| {
        let rest = line.trim_start().strip_prefix("`define")?.trim_start();
        let end = rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let (name, text) = rest.split_at(end.unwrap_or(rest.len()));
        Some((name.to_owned(), text.trim().to_owned()))
    };
    code.lines().filter_map(definition).collect()
}
