//! A model's functions: which is the clock edge's, and what the others touch.

use rustc_hash::{FxHashMap, FxHashSet};

use super::runtime::{self, Function as Runtime};
use super::syntax::{self, Statement, Tokens};
use super::variables::{ROOT, Variables};

#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub file: usize,
    pub head: Tokens<'a>,
    pub braces: Tokens<'a>,
    pub body: &'a [Statement<'a>],
}

pub struct Functions<'a> {
    pub by_name: FxHashMap<&'a str, Function<'a>>,
    /// The block that Verilator runs after a clock edge: its region of non-blocking assignments.
    pub edge: Function<'a>,
    root_class: &'a str,
}

impl<'a> Functions<'a> {
    pub fn new(files: &'a [Vec<Statement<'a>>], root_class: &'a str) -> Option<Self> {
        let mut by_name = FxHashMap::default();
        for (file, statements) in files.iter().enumerate() {
            for statement in statements {
                if let Statement::Block { head, braces, body } = statement
                    && let Some(name) = head.windows(2).find(|it| it[1] == "(").map(|it| it[0])
                {
                    by_name.insert(name, Function { file, head, braces, body });
                }
            }
        }
        // Newer Verilators have a function for the edge alone, or else inline it under a test.
        let named = |name: &str| by_name.get(format!("{root_class}___{name}").as_str());
        let mut edge = *named("eval_body__nba").or_else(|| named("eval_nba"))?;
        for statement in edge.body {
            if let Statement::If { condition: ["__VnbaExecute"], then, .. } = statement
                && let [Statement::Block { body, .. }] = &then[..]
                && let [Statement::Block { head: [], braces, body }, ..] = &body[..]
            {
                edge = Function { braces, body, ..edge };
            }
        }
        Some(Self { by_name, edge, root_class })
    }

    /// The body and the instance of the function that `tokens` call from the instance `this`.
    pub fn called(
        &self,
        this: &'a str,
        tokens: Tokens<'a>,
    ) -> Option<(&'a [Statement<'a>], &'a str)> {
        let (name, instance) = match *tokens {
            [name, "(", "vlSelf", ")"] => (name, this),
            [name, "(", "(", "&", "vlSymsp", "->", instance, ")", ")"] => (name, instance),
            _ => return None,
        };
        Some((self.by_name.get(name)?.body, instance))
    }

    /// The names of the functions that the words `pending` lead to, other than through the edge.
    pub fn reached_from(&self, mut pending: Vec<&'a str>) -> FxHashSet<&'a str> {
        let (mut reached, edge) = (FxHashSet::default(), self.edge.braces.as_ptr_range());
        while let Some(name) = pending.pop() {
            if let Some(function) = self.by_name.get(name).filter(|_| reached.insert(name)) {
                let tokens = function.braces.iter();
                pending.extend(tokens.filter(|&it| !edge.contains(&std::ptr::from_ref(it))));
            }
        }
        reached
    }

    /// Notes which variables the functions `names` use outside the edge, as logic behind an input does.
    pub fn note_uses(&self, names: FxHashSet<&str>, variables: &mut Variables<'a>) {
        let mut names: Vec<_> = names.into_iter().collect();
        names.sort_unstable();
        // The functions of other instances are visited from their calls, which name the instance.
        let functions = names.into_iter().map(|name| &self.by_name[name]);
        for function in functions.filter(|it| it.head.contains(&self.root_class)) {
            self.visit(ROOT, function.body, variables);
        }
    }

    fn visit(&self, this: &'a str, body: &'a [Statement<'a>], variables: &mut Variables<'a>) {
        if std::ptr::eq(body, self.edge.body) {
            return;
        }
        for statement in body {
            match statement {
                Statement::Simple(tokens) => match self.called(this, tokens) {
                    Some((_, ROOT)) => {}
                    Some((body, instance)) => self.visit(instance, body, variables),
                    None => {
                        let targets = syntax::find_outermost(tokens, b"=");
                        note(this, tokens, targets.unwrap_or(tokens.len()), variables);
                    }
                },
                Statement::If { condition, then, otherwise } => {
                    note(this, condition, 0, variables);
                    self.visit(this, then, variables);
                    self.visit(this, otherwise, variables);
                }
                Statement::Block { head, body, .. } => {
                    note(this, head, head.len(), variables);
                    self.visit(this, body, variables);
                }
            }
        }
    }
}

/// The variables among the first `targets` tokens may change, and so may those of an odd call.
fn note<'a>(this: &'a str, tokens: Tokens<'a>, targets: usize, variables: &mut Variables<'a>) {
    let is_odd = |it: &&str| it.starts_with("VL_") && runtime::function(it) != Some(Runtime::Pure);
    let targets = if tokens.iter().any(is_odd) { tokens.len() } else { targets };
    for at in 0..tokens.len() {
        if let Some((id, _)) = variables.member(this, &tokens[at..]) {
            let variable = &mut variables.all[id];
            variable.is_shared = true;
            variable.is_driven_outside |= at < targets;
        }
    }
}
