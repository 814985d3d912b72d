//! `dpu generate`: writes the node's files into a folder that may hold the user's too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use dpu_cli::files::{self, Finished, Output, cannot_read, cannot_write};
use dpu_cli::{Common, console, model, usage};
use serde_json::json;
use sha2::{Digest, Sha256};

/// Lists what the latest run wrote, in the format of `sha256sum`.
const MANIFEST: &str = ".dpu-generated";
const MAX_MANIFEST_BYTES: u64 = 16 << 20;
/// How many files a refusal names.
const MAX_NAMED: usize = 10;

/// Write the node's SystemVerilog and register maps
#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to write to, which is made if need be
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace files that were edited, or that it did not write. Its inputs are never replaced
    #[arg(long)]
    force: bool,
}

/// Each file's path, relative to the folder, and its contents.
type Files = BTreeMap<String, Vec<u8>>;
/// Paths with the digests of what was written there. An interrupted run leaves two for one path.
type Manifest = BTreeSet<(String, String)>;

pub fn run(Arguments { out, force }: &Arguments, common: &Common) -> Result<()> {
    let node = common.node()?;
    model::warn_of_sources(&node);
    let files = node.contents().into_iter().map(|(path, text)| (path.display().to_string(), text));
    let files: Files = files.collect();
    let removed = update(out, &files, *force)?;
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
fn update(folder: &Path, files: &Files, force: bool) -> Result<Vec<String>> {
    for path in files.keys().map(String::as_str).chain([MANIFEST]).map(|name| folder.join(name)) {
        if let Some(input) = files::input_at(&path) {
            let (path, input) = (path.display(), input.display());
            return Err(usage(format!(
                "the output {path} and the input {input} are the same file; give --out another folder"
            )));
        }
    }
    let list = folder.join(MANIFEST);
    let earlier = read_manifest(&list).with_context(|| cannot_read(&list))?;
    let current: Manifest = files
        .iter()
        .map(|(name, text)| (name.clone(), hex::encode(Sha256::digest(text))))
        .collect();
    let due = due(folder, &earlier, &current, force)?;

    // Nothing is replaced until everything has been written.
    let drafts = due.iter().map(|&name| draft(&folder.join(name), &files[name]));
    let drafts = drafts.collect::<Result<Vec<_>>>()?;
    // A run that ends in the midst of this must not leave files that look edited.
    let both = &earlier | &current;
    if both != earlier {
        write_manifest(&list, &both)?;
    }
    drafts.into_iter().try_for_each(Finished::commit)?;
    let removed = remove_stale(folder, &earlier, files)?;
    if both != current {
        write_manifest(&list, &current)?;
    }
    Ok(removed)
}

/// The files that must be written, if all may be. One that is already right keeps its time stamp,
/// so that tools do not build it again.
fn due<'a>(
    folder: &Path,
    earlier: &Manifest,
    current: &'a Manifest,
    force: bool,
) -> Result<Vec<&'a str>> {
    let (mut due, mut kept) = (Vec::new(), Vec::new());
    for (name, wanted) in current {
        let path = folder.join(name);
        let is_there = path.symlink_metadata().is_ok();
        let found = digest(&path).with_context(|| cannot_write(&path))?;
        if found.as_ref() == Some(wanted) {
            continue;
        }
        if is_there && !found.is_some_and(|it| earlier.contains(&(name.clone(), it))) {
            let is_listed = earlier.iter().any(|(listed, _)| listed == name);
            let reason = if is_listed { "was edited" } else { "was not written by `dpu generate`" };
            kept.push(format!("\n  {} {reason}", path.display()));
        }
        due.push(name.as_str());
    }
    let more = (kept.len() > MAX_NAMED).then(|| format!("\n  and {} more", kept.len() - MAX_NAMED));
    ensure!(
        force || kept.is_empty(),
        "nothing was written, because your work would be lost:{}\n\
         Move those files away, or give --force to replace them",
        kept.into_iter().take(MAX_NAMED).chain(more).collect::<String>()
    );
    Ok(due)
}

fn draft(path: &Path, contents: &[u8]) -> Result<Finished> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)
            .with_context(|| format!("cannot make the folder {}", parent.display()))?;
    }
    let output = Output::create(path)?;
    output.write(contents)?;
    output.finish(&hdl_files::inputs::all())
}

/// Removes the files of the `earlier` manifest that are no longer made. One that was edited since,
/// or that the node is now made from, has become the user's.
fn remove_stale(folder: &Path, earlier: &Manifest, files: &Files) -> Result<Vec<String>> {
    let mut removed = Vec::new();
    for name in BTreeSet::from_iter(earlier.iter().map(|(name, _)| name)) {
        let path = folder.join(name);
        let is_inside = Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
        if files.contains_key(name) || !is_inside || !path.is_file() {
            continue;
        }
        let found = digest(&path).ok().flatten();
        if files::input_at(&path).is_some() {
            console::note(format!("Kept {name}: it is no longer generated, but it is an input"));
        } else if found.is_some_and(|it| earlier.contains(&(name.clone(), it))) {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
            removed.push(name.clone());
        } else {
            console::note(format!("Kept {name}: the node no longer has it, but it was edited"));
        }
    }
    Ok(removed)
}

fn read_manifest(path: &Path) -> Result<Manifest> {
    let Some(file) = open_regular(path)? else { return Ok(Manifest::new()) };
    let text = hdl_files::read_all(hdl_files::decode(file), None, MAX_MANIFEST_BYTES)?;
    let text = String::from_utf8_lossy(&text);
    let entries = text.lines().filter_map(|line| line.split_once("  "));
    Ok(entries.map(|(digest, name)| (name.to_owned(), digest.to_owned())).collect())
}

fn write_manifest(path: &Path, manifest: &Manifest) -> Result<()> {
    let text: String =
        manifest.iter().map(|(name, digest)| format!("{digest}  {name}\n")).collect();
    draft(path, text.as_bytes())?.commit()
}

fn digest(path: &Path) -> Result<Option<String>> {
    let Some(mut file) = open_regular(path)? else { return Ok(None) };
    let mut hasher = Sha256::new();
    io::copy(&mut file, &mut hasher)?;
    Ok(Some(hex::encode(hasher.finalize())))
}

/// Opens one of the folder's files, if it is there. That does not make it an input.
fn open_regular(path: &Path) -> Result<Option<File>> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() => Ok(Some(File::open(path)?)),
        Ok(_) => bail!("it is not a regular file"),
        Err(it) if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unedited_files_of_an_earlier_run_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let generate = |names: &[&str]| {
            let files = names.iter().map(|name| (format!("rtl/{name}"), name.as_bytes().to_vec()));
            update(folder.path(), &files.collect(), false).unwrap()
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
