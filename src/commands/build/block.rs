//! `dpu synth --block`: one block's part of a design.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use dpu_cli::usage;
use hdl_gen::black_box::{BlackBox, Role, is_primitive};
use hdl_gen::{Design, SourceFile};
use hdl_synth::{Core, CoreFile, Usage};

/// The module at `path`, whose steps are instances without their `u_`, between slashes.
pub fn module_of<'a>(design: &'a Design, path: &str) -> Result<&'a str> {
    let (mut module, mut owner) = (design.top(), "the node".to_owned());
    for name in path.split('/') {
        let blocks = instances_in(design, module);
        module = blocks.get(name).copied().ok_or_else(|| {
            let known = match Vec::from_iter(blocks.keys().copied()).join(", ") {
                names if names.is_empty() => "it has none".into(),
                names => format!("its blocks are {names}"),
            };
            usage(format!("{owner} has no block `{name}`; {known}"))
        })?;
        owner = format!("`{name}`");
    }
    Ok(module)
}

/// The name and the module of each instance in `module`.
fn instances_in<'a>(design: &'a Design, module: &str) -> BTreeMap<&'a str, &'a str> {
    let files = design.files().iter().filter(|file| file.modules().iter().any(|it| it == module));
    // Inside a user's core, only Yosys knows the instances.
    let files = files.filter(|file| !file.text.contains(" u_inside ("));
    let instance = |line: &'a str| {
        let (module, instance) = line.trim().strip_suffix(" (")?.split_once(" u_")?;
        (!module.contains(' ')).then_some((instance, module))
    };
    files.flat_map(|file| file.text.lines()).filter_map(instance).collect()
}

/// The generated files that module `top` may need: those whose modules it names, however indirectly.
pub fn files_of<'a>(design: &'a Design, top: &'a str) -> impl Iterator<Item = &'a SourceFile> {
    let (mut words, mut taken) = (HashSet::from([top]), HashSet::new());
    while let Some(file) = design.files().iter().filter(|file| !file.is_outside()).find(|file| {
        !taken.contains(&file.name) && file.modules().iter().any(|it| words.contains(&it[..]))
    }) {
        taken.insert(&file.name);
        words.extend(file.text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_'));
    }
    design.files().iter().filter(move |file| taken.contains(&file.name))
}

/// A user's core as Yosys is to read it. A model stands for what it has no other source of.
pub fn core_of(black_box: &BlackBox) -> Core {
    let (design, mut files) = (black_box.design(), Vec::new());
    // Yosys finds a memory file beside its source, but not by the path of another machine.
    let tree = design.tree();
    let folders = tree.iter().filter_map(|file| Some(file.known_as()?.rsplit_once('/')?.0));
    let folders = Vec::from_iter(folders.filter(|folder| folder.starts_with('/')));
    let moved = |text: String, folder: &&str| text.replace(&format!("\"{folder}/"), "\"");
    let sources = design.files().iter().map(|source| (source, false));
    for (source, is_model) in sources.chain(design.models().iter().map(|source| (source, true))) {
        let is_primitive = is_model && source.modules().iter().any(|it| is_primitive(it));
        files.extend(source.tree().into_iter().map(|file| {
            let usage = match file.role {
                Role::Compiled if is_primitive => Usage::Primitive,
                Role::Compiled => Usage::Compiled,
                _ => Usage::Attached,
            };
            let text = folders.iter().fold(file.text(), moved);
            CoreFile { text, name: file.name, origin: file.origin, usage }
        }));
    }
    Core { top: design.top().to_owned(), files }
}

#[cfg(test)]
mod tests {
    use hdl_gen::prelude::*;

    use super::*;

    #[module]
    fn leaf(x: Bool) -> Bool {
        x.delayed()
    }

    #[module]
    fn branch(x: Bool) -> Bool {
        !leaf(x)
    }

    #[module]
    fn other(x: Bool) -> Bool {
        !x
    }

    #[test]
    fn a_block_has_its_own_files_and_its_childrens() {
        let design = Design::new("top", || output("y", other(branch(input::<bool>("x"))))).unwrap();
        let files = files_of(&design, module_of(&design, "branch").unwrap());
        let names: HashSet<_> = files.map(|file| &file.name[..]).collect();
        assert_eq!(names, HashSet::from(["branch.sv", "leaf.sv"]));
        assert_eq!(
            module_of(&design, "leaf").unwrap_err().to_string(),
            "the node has no block `leaf`; its blocks are branch, other"
        );
        assert_eq!(module_of(&design, "branch/leaf").unwrap(), "leaf");
        assert_eq!(
            module_of(&design, "other/leaf").unwrap_err().to_string(),
            "`other` has no block `leaf`; it has none"
        );
    }
}
