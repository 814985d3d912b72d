//! `dpu generate`: writes the node's files into a folder that may hold the user's too.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use dpu_hw::Node;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::files::Output;
use super::{Common, console};

/// Lists what the latest run wrote, in the format of `sha256sum`.
const MANIFEST: &str = ".dpu-generated";

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to write to, which is made if need be
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

/// Each file's path, relative to the folder, and its text.
type Files = BTreeMap<String, String>;

pub fn run(Arguments { out }: &Arguments, common: &Common, node: &Node) -> Result<()> {
    let files = node.files().into_iter().map(|(path, text)| (path.display().to_string(), text));
    let files: Files = files.collect();
    let removed = update(out, &files)?;
    if common.json {
        let names: Vec<_> = files.keys().collect();
        return console::print(json!({ "files": names, "removed": removed }));
    }
    for name in removed {
        console::print(format!("Removed {name}, which the node no longer has"))?;
    }
    console::print(format!("Generated {} files in {}", files.len(), out.display()))
}

/// Brings `folder` up to date, and gives the names of the files that it removed.
fn update(folder: &Path, files: &Files) -> Result<Vec<String>> {
    let earlier = fs::read_to_string(folder.join(MANIFEST)).unwrap_or_default();
    let manifest: String =
        files.iter().map(|(name, text)| format!("{}  {name}\n", digest(text.as_bytes()))).collect();

    // Nothing is replaced until everything has been written.
    let mut drafts = Vec::new();
    let files_then_manifest =
        files.iter().map(|(name, text)| (name.as_str(), text)).chain([(MANIFEST, &manifest)]);
    for (name, text) in files_then_manifest {
        drafts.extend(draft(&folder.join(name), text)?);
    }
    drafts.into_iter().try_for_each(Output::commit)?;
    remove_stale(folder, &earlier, files)
}

/// A file that is already right keeps its time stamp, so that tools do not build it again.
fn draft(path: &Path, text: &str) -> Result<Option<Output>> {
    if path.is_file() && fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(None);
    }
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)
            .with_context(|| format!("cannot make the folder {}", parent.display()))?;
    }
    let output = Output::create(path)?;
    output.write(text)?;
    Ok(Some(output))
}

/// Removes the files of the `earlier` manifest that are no longer made. One that was edited since
/// has become the user's.
fn remove_stale(folder: &Path, earlier: &str, files: &Files) -> Result<Vec<String>> {
    let mut removed = Vec::new();
    for (written, name) in earlier.lines().filter_map(|line| line.split_once("  ")) {
        let path = folder.join(name);
        let is_inside = Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
        if files.contains_key(name) || !is_inside || !path.is_file() {
            continue;
        }
        if fs::read(&path).is_ok_and(|bytes| digest(&bytes) == written) {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
            removed.push(name.to_owned());
        } else {
            console::note(format!("Kept {name}: the node no longer has it, but it was edited"));
        }
    }
    Ok(removed)
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unedited_files_of_an_earlier_run_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let generate = |names: &[&str]| {
            let files = names.iter().map(|name| (format!("rtl/{name}"), name.to_string()));
            update(folder.path(), &files.collect()).unwrap()
        };
        let rtl = folder.path().join("rtl");
        generate(&["dpu_current.sv", "dpu_stale.sv", "dpu_edited.sv"]);
        fs::write(rtl.join("dpu_edited.sv"), "mine now").unwrap();
        fs::write(rtl.join("dpu_users.sv"), "mine").unwrap();
        assert_eq!(generate(&["dpu_current.sv"]), ["rtl/dpu_stale.sv"]);

        let mut left: Vec<_> =
            fs::read_dir(rtl).unwrap().map(|it| it.unwrap().file_name()).collect();
        left.sort();
        assert_eq!(left, ["dpu_current.sv", "dpu_edited.sv", "dpu_users.sv"]);
    }
}
