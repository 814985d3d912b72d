//! The plugin folder, as the shell's box and build script see it.

mod floorplan;
mod hbm;
mod includes;
mod scripts;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use dpu_builtin::Config;
use dpu_hw::{Node, NodeBuilder};
use tempfile::TempDir;

const TWO_NODES: &str = "[opennic]\nsecond_port = 'node'\nmtu = 1024";

/// A node's `opennic/` alone, under a path that is hard to quote.
struct Folder {
    node: Node,
    parent: TempDir,
}

impl Folder {
    const NAME: &str = "my [card] $1 {x";

    fn new(config: &str) -> Self {
        let node = NodeBuilder::with_builtin(Config::from_toml(config).unwrap()).build().unwrap();
        let folder = Self { node, parent: tempfile::tempdir().unwrap() };
        for (path, text) in folder.node.files() {
            let Ok(path) = path.strip_prefix("opennic") else { continue };
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        folder
    }

    fn path(&self) -> PathBuf {
        self.parent.path().canonicalize().unwrap().join(Self::NAME)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }
}

/// What a program printed: an error if it failed.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(said) } else { Err(said) }
}

#[test]
fn every_placeholder_is_filled_and_the_readme_names_what_the_shell_needs() {
    let folder = Folder::new("");
    for (path, text) in folder.node.files() {
        let mut marks = text.split('@').skip(1);
        assert!(!marks.any(|rest| rest.starts_with(char::is_uppercase)), "{}", path.display());
    }
    let readme = folder.text("README.md");
    assert!(readme.contains("-max_pkt_len 4182 -num_cmac_port 1") && readme.contains("940907fc"));
}

#[test]
fn the_node_is_the_same_inside_the_plugin_and_every_module_has_our_prefix() {
    let Folder { node, .. } = Folder::new(TWO_NODES);
    assert!(node.plugin().files().starts_with(node.design().files()));
    let mut names: Vec<_> = node.plugin().files().iter().map(|file| &file.name).collect();
    names.sort();
    assert!(names.iter().all(|name| name.starts_with("dpu_")));
    assert!(names.windows(2).all(|pair| pair[0] != pair[1]));
}
