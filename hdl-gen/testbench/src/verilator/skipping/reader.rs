//! Reads the clock edge's code and all that it calls, and refuses anything that it does not know.

use rustc_hash::FxHashMap;

use super::functions::Functions;
use super::program::{Arm, Branch, Piece, Program, Step, number};
use super::runtime::{self, Function};
use super::syntax::{self, Statement, Tokens};
use super::variables::{self, Element, ROOT, VariableId, Variables};
use super::{Result, Unsupported};

pub fn read<'a>(functions: &Functions<'a>, variables: Variables<'a>) -> Result<Program<'a>> {
    let (program, locals) = Default::default();
    let mut reader = Reader { functions, variables, program, locals };
    reader.block(functions.edge.body, Place { this: ROOT, trigger: None, arm: None })?;
    Ok(Program { variables: reader.variables.all, ..reader.program })
}

#[derive(Clone, Copy)]
struct Place<'a> {
    this: &'a str,
    trigger: Option<usize>,
    arm: Option<Arm>,
}

struct Reader<'a, 'b> {
    functions: &'b Functions<'a>,
    variables: Variables<'a>,
    program: Program<'a>,
    locals: FxHashMap<&'a str, VariableId>,
}

impl<'a> Reader<'a, '_> {
    fn block(&mut self, body: &'a [Statement<'a>], place: Place<'a>) -> Result<()> {
        let mut hidden = Vec::new();
        for statement in body {
            if let Statement::Simple(tokens) = statement
                && let Some((name, declared)) = variables::declaration(tokens)
            {
                let outer = self.locals.insert(name, self.variables.add(None, name, declared));
                hidden.extend(outer.map(|outer| (name, outer)));
            } else {
                self.statement(statement, place)?;
            }
        }
        self.locals.extend(hidden);
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement<'a>, place: Place<'a>) -> Result<()> {
        match statement {
            // What every function starts with.
            Statement::Simple(
                []
                | ["VL_DEBUG_IF", ..]
                | ["(", "void", ")", "vlSelf"]
                | ["auto", "&", "vlSelfRef", ..]
                | [_, "*", "const", "__restrict", "vlSymsp", ..],
            )
            | Statement::If { condition: ["false", "&&", "vlSelf"], .. } => Ok(()),
            Statement::Simple(tokens) => match self.functions.called(place.this, tokens) {
                Some((body, this)) => self.block(body, Place { this, ..place }),
                None => self.step(tokens, place).ok_or_else(|| Unsupported::at(tokens)),
            },
            Statement::If { condition, then, otherwise } if place.trigger.is_none() => {
                if !otherwise.is_empty() || !is_trigger(condition) {
                    return Err(Unsupported::at(condition));
                }
                let triggers = &mut self.program.triggers;
                if !triggers.contains(condition) {
                    triggers.push(condition);
                }
                let trigger = triggers.iter().position(|it| it == condition);
                self.block(then, Place { trigger, ..place })
            }
            Statement::If { condition, then, otherwise } => {
                self.branch(condition, [then, otherwise], false, place)
            }
            Statement::Block { head: ["while", condition @ ..], body, .. } => {
                self.branch(condition, [body, &[]], true, place)
            }
            Statement::Block { head: ["for", "(", "int", "__Vi0", ..], braces, .. }
                if braces.iter().any(|token| self.is_local_memory(token)) =>
            {
                Ok(())
            }
            Statement::Block { head: [], body, .. } => self.block(body, place),
            Statement::Block { head, .. } => Err(Unsupported::at(head)),
        }
    }

    fn branch(
        &mut self,
        condition: Tokens<'a>,
        arms: [&'a [Statement<'a>]; 2],
        is_loop: bool,
        place: Place<'a>,
    ) -> Result<()> {
        let pieces = self.expression(condition, place).filter(|it| !has_effect(it));
        let (branch, first) = (self.program.branches.len(), self.program.steps.len());
        self.program.branches.push(Branch {
            arm: place.arm,
            condition: pieces.ok_or_else(|| Unsupported::at(condition))?,
            is_loop,
            has_else: !arms[1].is_empty(),
            steps: first..first,
        });
        for (body, is_else) in arms.into_iter().zip([false, true]) {
            self.block(body, Place { arm: Some(Arm { branch, is_else }), ..place })?;
        }
        self.program.branches[branch].steps.end = self.program.steps.len();
        Ok(())
    }

    /// Verilator makes a memory local if nothing reads it. So clearing and writing one are dropped,
    /// and a model that does read one is refused.
    fn is_local_memory(&self, name: &str) -> bool {
        self.locals.get(name).is_some_and(|&id| self.variables.all[id].is_memory())
    }

    fn step(&mut self, tokens: Tokens<'a>, place: Place<'a>) -> Option<()> {
        let mut pieces;
        if self.is_local_memory(tokens.first()?) {
            let at = syntax::find_outermost(tokens, b"=")?;
            let index = self.expression(&tokens[1..at], place)?;
            let value = self.expression(&tokens[at + 1..], place)?;
            return (!has_effect(&index) && !has_effect(&value)).then_some(());
        }
        let (target, is_plain, is_whole) = match syntax::find_outermost(tokens, b"=") {
            Some(at) => {
                pieces = self.expression(&tokens[..at], place)?;
                let is_plain = match pieces[..] {
                    [Piece::Variable(id, word)] if !self.variables.all[id].is_memory() => {
                        word.is_some() || self.variables.all[id].words() == 1
                    }
                    [Piece::Variable(..), .., Piece::Text("]")] => false,
                    _ => return None,
                };
                let is_whole = pieces.len() == 1;
                pieces.push(Piece::Text("="));
                pieces.extend(self.expression(&tokens[at + 1..], place)?);
                (Some(0), is_plain, is_whole)
            }
            None => {
                let [name, "(", arguments @ .., ")"] = tokens else { return None };
                let function = runtime::function(name)?;
                pieces = vec![Piece::Text(name), Piece::Text("(")];
                pieces.extend(self.expression(arguments, place)?);
                pieces.push(Piece::Text(")"));
                let target = match function {
                    Function::Pure => return None,
                    Function::Effect => None,
                    Function::Fills | Function::Patches => {
                        Some(self.result_argument(name, &pieces)?)
                    }
                };
                let is_bare = target.is_some_and(|at| pieces[at + 1] != Piece::Text("["));
                (target, false, is_bare && function == Function::Fills)
            }
        };
        let (arm, trigger, has_effect) = (place.arm, place.trigger?, has_effect(&pieces));
        let step = Step { arm, trigger, pieces, target, is_plain, is_whole, has_effect };
        self.program.steps.push(step);
        Some(())
    }

    /// Where the argument starts that a call such as `VL_ADD_W(…)` writes.
    fn result_argument(&self, name: &str, call: &[Piece<'a>]) -> Option<usize> {
        let (mut starts, mut indices, mut depth) = (vec![2], vec![0], 0);
        for (at, piece) in call.iter().enumerate().skip(2) {
            match piece {
                Piece::Text(",") if depth == 0 => {
                    starts.push(at + 1);
                    indices.push(0);
                }
                Piece::Text(bracket @ ("(" | "[")) => {
                    *indices.last_mut()? += usize::from(depth == 0 && *bracket == "[");
                    depth += 1;
                }
                Piece::Text(")" | "]") => depth -= 1,
                _ => {}
            }
        }
        let is_wide = |&(&at, indices): &(&usize, usize)| match call[at] {
            Piece::Variable(id, None) => {
                let declared = self.variables.all[id].declared;
                matches!(declared.element, Element::Wide(_)) && declared.dimensions == indices
            }
            _ => false,
        };
        let at = match name {
            _ if name.contains("_W") => *starts.iter().zip(indices).find(is_wide)?.0,
            "VL_ASSIGNSEL_II" | "VL_ASSIGNSEL_QI" | "VL_ASSIGNSEL_QQ" => {
                *starts.iter().nth_back(1)?
            }
            _ => return None,
        };
        matches!(call[at], Piece::Variable(..)).then_some(at)
    }

    /// The pieces of an expression that changes no variable.
    fn expression(&mut self, mut rest: Tokens<'a>, place: Place<'a>) -> Option<Vec<Piece<'a>>> {
        let mut pieces = Vec::with_capacity(rest.len());
        while let [token, after @ ..] = rest {
            let local = || Some((*self.locals.get(token)?, after));
            if self.is_local_memory(token) {
                return None;
            } else if !is_name(token) {
                if matches!(*token, "=" | "++" | "--" | "{" | "." | "->" | "::") {
                    return None;
                }
                pieces.push(Piece::Text(token));
                rest = after;
            } else if let Some((id, after)) = self.variables.member(place.this, rest).or_else(local)
            {
                let variable = &self.variables.all[id];
                let word = match after {
                    ["[", index, "]", ..] if !variable.is_memory() => number(index),
                    _ => None,
                };
                let word = word.filter(|&it| it < variable.words());
                pieces.push(Piece::Variable(id, word));
                rest = &after[if word.is_some() { 3 } else { 0 }..];
            } else {
                let (known, after) = rest.split_at(constant_length(rest)?);
                pieces.extend(known.iter().map(|it| Piece::Text(it)));
                rest = after;
            }
        }
        Some(pieces)
    }
}

fn is_name(token: &str) -> bool {
    token.bytes().next().is_some_and(|it| syntax::is_word(it) && !it.is_ascii_digit())
}

/// How many of the first tokens name something that is no variable, and changes none.
fn constant_length(tokens: Tokens<'_>) -> Option<usize> {
    match tokens {
        ["CData" | "SData" | "IData" | "QData" | "true" | "false", ..] => Some(1),
        ["vlSymsp", "->", "name", ..] | ["VerilatedAssertCtlQuery", "::", _, ..] => Some(3),
        ["vlSymsp", "->", "_vm_contextp__", "->", "assertOn" | "assertCtlGet", ..] => Some(5),
        [name, ..] if name.contains("__ConstPool__") => Some(1),
        [name, ..] => {
            matches!(runtime::function(name)?, Function::Pure | Function::Effect).then_some(1)
        }
        [] => None,
    }
}

fn has_effect(pieces: &[Piece<'_>]) -> bool {
    let is_effect = |name| runtime::function(name) == Some(Function::Effect);
    pieces.iter().any(|piece| matches!(piece, Piece::Text(name) if is_effect(name)))
}

fn is_trigger(condition: Tokens<'_>) -> bool {
    let is_known =
        |name| matches!(name, "vlSelf" | "vlSelfRef" | "__VnbaTriggered" | "at" | "word");
    condition.iter().all(|token| !is_name(token) || is_known(token))
}
