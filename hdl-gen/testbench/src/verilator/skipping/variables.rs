//! The variables of a model, and what its headers say of them.

use rustc_hash::FxHashMap;

use super::syntax::{self, Tokens};

pub type VariableId = usize;

/// The instance that holds the ports, and every module that Verilator has inlined.
pub const ROOT: &str = "TOP";

/// Each integer type, and what the macro of such a port ends in.
const SCALARS: [(&str, &str); 4] =
    [("CData", "8"), ("SData", "16"), ("IData", ""), ("QData", "64")];

/// What one element of a variable is.
#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    /// An integer, by its C++ type.
    Scalar(&'static str),
    /// So many 32-bit words.
    Wide(usize),
}

/// A declaration of plain bits.
#[derive(Clone, Copy)]
pub struct Declared {
    pub element: Element,
    /// How many indices lead to an element: none, unless it is a memory.
    pub dimensions: usize,
    pub is_port: bool,
    pub is_input: bool,
}

pub struct Variable<'a> {
    /// The instance that it is a member of. A function's own variable has none.
    pub instance: Option<&'a str>,
    pub name: &'a str,
    pub declared: Declared,
    /// Whether anything but the clock edge's code looks at it.
    pub is_shared: bool,
    /// Whether anything but the clock edge's code may change it.
    pub is_driven_outside: bool,
}

impl Variable<'_> {
    pub fn is_memory(&self) -> bool {
        self.declared.dimensions > 0
    }

    pub fn words(&self) -> usize {
        if let Element::Wide(words) = self.declared.element { words } else { 1 }
    }

    pub fn element_type(&self) -> String {
        match self.declared.element {
            Element::Scalar(name) => name.to_owned(),
            Element::Wide(words) => format!("VlWide<{words}>"),
        }
    }

    /// Its place in the design's hierarchy, less the top module's name.
    pub fn scope(&self) -> Option<&str> {
        let path = if self.instance? == ROOT { self.name } else { self.instance? };
        Some(path.split_once("__DOT__")?.1)
    }
}

/// The name and the kind of what `tokens` declare, if that is plain bits.
pub fn declaration<'a>(tokens: &[&'a str]) -> Option<(&'a str, Declared)> {
    let is_input = tokens.first()?.starts_with("VL_IN");
    let port = ["VL_INOUT", "VL_IN", "VL_OUT"].iter().find_map(|it| tokens[0].strip_prefix(it));
    let dimensions = tokens.iter().step_by(2).take_while(|&&it| it == "VlUnpacked").count();
    let (&name, element) = match (port, tokens.get(2 * dimensions..)?) {
        (Some("W"), [_, "(", name, ",", .., words, ")"])
        | (None, ["VlWide", "<", words, .., name]) => (name, Element::Wide(words.parse().ok()?)),
        (Some(size), [_, "(", name, ",", ..]) => {
            (name, Element::Scalar(SCALARS.iter().find(|it| it.1 == size)?.0))
        }
        (None, [kind, name] | [kind, ",", .., name]) => {
            (name, Element::Scalar(SCALARS.iter().find(|it| it.0 == *kind)?.0))
        }
        _ => return None,
    };
    let is_plain = !tokens.contains(&"=") && syntax::word(name) == name;
    is_plain.then_some((name, Declared { element, dimensions, is_port: port.is_some(), is_input }))
}

#[derive(Default)]
pub struct Variables<'a> {
    pub all: Vec<Variable<'a>>,
    class_of_instance: FxHashMap<&'a str, &'a str>,
    members_of_class: FxHashMap<(&'a str, &'a str), Declared>,
    known: FxHashMap<(&'a str, &'a str), VariableId>,
}

impl<'a> Variables<'a> {
    /// Learns the members of `class` from its header. Those of the symbol table are the instances.
    pub fn read_header(&mut self, class: &'a str, header: Tokens<'a>) {
        for line in header.split(|&token| matches!(token, ";" | "{" | ":")) {
            match (declaration(line), line) {
                (Some((name, declared)), _) => {
                    self.members_of_class.insert((class, name), declared);
                }
                (None, [class, instance]) if instance.starts_with(ROOT) => {
                    self.class_of_instance.insert(instance, class);
                }
                _ => {}
            }
        }
    }

    pub fn add(
        &mut self,
        instance: Option<&'a str>,
        name: &'a str,
        declared: Declared,
    ) -> VariableId {
        let is_shared = instance == Some(ROOT) && declared.is_port;
        let is_driven_outside = is_shared && declared.is_input;
        self.all.push(Variable { instance, name, declared, is_shared, is_driven_outside });
        self.all.len() - 1
    }

    /// The member that `tokens` start with in a function of the instance `this`, and what follows.
    pub fn member(
        &mut self,
        this: &'a str,
        tokens: Tokens<'a>,
    ) -> Option<(VariableId, Tokens<'a>)> {
        let (instance, name, rest) = match *tokens {
            ["vlSelf", "->", name, ref rest @ ..] | ["vlSelfRef", ".", name, ref rest @ ..] => {
                (this, name, rest)
            }
            ["vlSymsp", "->", instance, ".", name, ref rest @ ..] => (instance, name, rest),
            _ => return None,
        };
        if let Some(&id) = self.known.get(&(instance, name)) {
            return Some((id, rest));
        }
        let class = *self.class_of_instance.get(instance)?;
        let id = self.add(Some(instance), name, *self.members_of_class.get(&(class, name))?);
        self.known.insert((instance, name), id);
        Some((id, rest))
    }
}
