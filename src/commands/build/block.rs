//! `dpu synth --block`: one block's part of a design.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use dpu_cli::usage;
use hdl_gen::{Design, SourceFile};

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
    let instance = |line: &'a str| {
        let (module, instance) = line.trim().strip_suffix(" (")?.split_once(" u_")?;
        (!module.contains(' ')).then_some((instance, module))
    };
    files.flat_map(|file| file.text.lines()).filter_map(instance).collect()
}

/// The files that module `top` may need: those whose modules it names, however indirectly, and those
/// without a module.
pub fn files_of<'a>(design: &'a Design, top: &'a str) -> impl Iterator<Item = &'a SourceFile> {
    let (mut words, mut taken) = (HashSet::from([top]), HashSet::new());
    let is_whole = top == design.top();
    while let Some(file) = design.files().iter().find(|file| {
        let is_named = file.modules().iter().any(|module| words.contains(&module[..]));
        !taken.contains(&file.name) && (is_whole || is_named || file.modules().is_empty())
    }) {
        taken.insert(&file.name);
        words.extend(file.text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_'));
    }
    design.files().iter().filter(move |file| taken.contains(&file.name))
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
