//! Cuts an elaborated design, in Yosys's RTLIL text, into modules that can be mapped apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};

/// One module, with nothing in it that depends on another module's body or on line numbers.
pub struct Unit {
    /// The module's name as a JSON netlist spells it.
    pub name: String,
    /// RTLIL for the module as the top, after its children as black boxes.
    pub text: String,
    /// The words of each of its memories.
    pub memory_depths: BTreeMap<String, u64>,
    /// Those whose `cascade_height` is 1.
    pub banked_memories: Vec<String>,
}

struct Module<'a> {
    name: &'a str,
    attributes: Vec<&'a str>,
    body: Vec<&'a str>,
}

/// Every module of `design` that is not a black box.
pub fn split(design: &str) -> Vec<Unit> {
    let modules = parse(design);
    let by_name: HashMap<_, _> = modules.iter().map(|module| (module.name, module)).collect();
    let unit = |module: &Module| {
        let cell_types: BTreeSet<_> = (module.body.iter())
            .filter_map(|line| line.strip_prefix("cell ")?.split(' ').next())
            .collect();
        let children = cell_types.into_iter().filter_map(|name| by_name.get(name));
        let text = children.map(|child| child.black_box()).chain([module.as_top()]).collect();
        let memory_depths = module.body.iter().filter_map(|line| memory_depth(line)).collect();
        Unit {
            name: plain(module.name),
            text,
            memory_depths,
            banked_memories: module.banked_memories(),
        }
    };
    modules.iter().filter(|module| !module.is_black_box()).map(unit).collect()
}

fn plain(name: &str) -> String {
    name.strip_prefix('\\').unwrap_or(name).to_owned()
}

/// The name and the size in a line such as `memory width 8 size 256 \words`.
fn memory_depth(line: &str) -> Option<(String, u64)> {
    let mut words = line.strip_prefix("memory ")?.split(' ').skip_while(|&word| word != "size");
    let depth = words.nth(1)?.parse().ok()?;
    Some((plain(words.last()?), depth))
}

fn parse(design: &str) -> Vec<Module<'_>> {
    let (mut modules, mut attributes) = (Vec::<Module>::new(), Vec::new());
    for line in design.lines() {
        let statement = line.trim_start();
        if statement.starts_with("attribute \\src ") || line.starts_with("attribute \\top ") {
            continue;
        }
        if let Some(name) = line.strip_prefix("module ") {
            modules.push(Module { name, attributes: attributes.split_off(0), body: Vec::new() });
        } else if line.starts_with("attribute ") {
            attributes.push(line);
        } else if let Some(module) = modules.last_mut().filter(|_| line.starts_with(' ')) {
            module.body.push(statement);
        }
    }
    modules
}

impl Module<'_> {
    fn is_black_box(&self) -> bool {
        self.attributes.iter().any(|line| line.starts_with("attribute \\blackbox "))
    }

    fn banked_memories(&self) -> Vec<String> {
        let declarations = self.body.split_inclusive(|line| !line.starts_with("attribute "));
        let banked = declarations.filter(|lines| lines.contains(&"attribute \\cascade_height 1"));
        banked.filter_map(|lines| Some(memory_depth(lines.last()?)?.0)).collect()
    }

    fn black_box(&self) -> String {
        let is_port = |line: &&str| {
            line.starts_with("wire ")
                && line.split(' ').any(|word| matches!(word, "input" | "output" | "inout"))
        };
        let ports: Vec<_> = self.body.iter().copied().filter(is_port).collect();
        format!("attribute \\blackbox 1\nmodule {}\n{}\nend\n", self.name, ports.join("\n"))
    }

    /// Yosys makes up names from source lines and a counter shared by the whole design. They are
    /// replaced by numbers of this module's own.
    fn as_top(&self) -> String {
        let declarations = self.body.iter().filter(|line| {
            ["wire ", "cell ", "process "].iter().any(|keyword| line.starts_with(keyword))
        });
        let made_up = declarations.filter_map(|line| line.rsplit(' ').next());
        let renamed: HashMap<_, _> = (made_up.filter(|name| name.starts_with('$')).enumerate())
            .map(|(index, name)| (name, format!("$n{index}")))
            .collect();
        let mut text = self.attributes.join("\n");
        text += &format!("\nattribute \\top 1\nmodule {}\n", self.name);
        for line in &self.body {
            let words = line.split(' ').map(|word| renamed.get(word).map_or(word, String::as_str));
            text += &words.collect::<Vec<_>>().join(" ");
            text.push('\n');
        }
        text + "end\n"
    }
}
