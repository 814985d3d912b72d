//! Paths of Rust files that are the same on every machine.
//!
//! The compiler's own depend on where a crate was built: relative in its workspace, and absolute
//! elsewhere. So a file is called by its package and its path within that, as in
//! `dpu-roce/src/requester/tracker.rs`.

use crate::error::Site;

/// The folders in which the macros have seen a file: as the compiler spells each, and portably.
#[derive(Default)]
pub struct Sources(Vec<(&'static str, &'static str)>);

const SEPARATORS: [char; 2] = ['/', '\\'];

impl Sources {
    /// Notes that `file` is `within` a `folder` such as `dpu-roce/src/`.
    pub fn add(&mut self, file: &'static str, folder: &'static str, within: &str) {
        let spelled = file.get(..file.len().saturating_sub(within.len())).unwrap_or_default();
        if !spelled.is_empty() && !self.0.contains(&(spelled, folder)) {
            self.0.push((spelled, folder));
        }
    }

    /// The file of `site`. One in no known folder has only its own name.
    pub fn path(&self, site: Site) -> String {
        let file = site.file();
        let known = self.0.iter().filter_map(|(it, folder)| Some((folder, file.strip_prefix(it)?)));
        match known.min_by_key(|(_, within)| within.len()) {
            Some((folder, within)) => format!("{folder}{}", within.replace(SEPARATORS, "/")),
            None => file.rsplit(SEPARATORS).next().unwrap_or(file).to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use super::*;

    #[test]
    fn a_file_is_called_by_its_package_or_else_by_its_name_alone() {
        let mut sources = Sources::default();
        sources.add("/home/someone/other/src/lib.rs", "other/src/", "lib.rs");
        assert_eq!(sources.path(Location::caller()), "sources.rs");
        sources.add(file!(), "package/src/", "ir/sources.rs");
        assert_eq!(sources.path(Location::caller()), "package/src/ir/sources.rs");
    }
}
