//! Expressions as text, with the parentheses that a reader needs.
//!
//! Operands are always as wide as their result, so SystemVerilog's sizing rules change nothing.

use crate::ir::bits::Bits;
use crate::ir::graph::{Binary, Reduction};

/// The outermost operator.
#[derive(Clone, Copy, Default, PartialEq)]
enum Form {
    #[default]
    Atom,
    Not,
    Reduction,
    Binary(Binary),
    Choice,
}

#[derive(Clone, Default)]
pub struct Expression {
    pub text: String,
    form: Form,
}

impl Expression {
    pub fn name(name: &str) -> Self {
        Self { text: name.to_owned(), form: Form::Atom }
    }

    /// A constant of no bits is only ever the address of a memory of one word.
    pub fn literal(bits: &Bits) -> Self {
        let text = if bits.width() == 0 { "0".to_owned() } else { bits.literal() };
        Self { text, form: Form::Atom }
    }

    fn new(form: Form, text: String) -> Self {
        Self { text, form }
    }

    pub fn is_atom(&self) -> bool {
        self.form == Form::Atom
    }

    fn bare_if(&self, is_clear: bool) -> String {
        if is_clear || self.is_atom() { self.text.clone() } else { format!("({})", self.text) }
    }

    pub fn not(a: &Self) -> Self {
        Self::new(Form::Not, format!("~{}", a.bare_if(false)))
    }

    pub fn reduction(op: Reduction, a: &Self) -> Self {
        let symbol = match op {
            Reduction::And => '&',
            Reduction::Or => '|',
            Reduction::Xor => '^',
        };
        Self::new(Form::Reduction, format!("{symbol}{}", a.bare_if(false)))
    }

    pub fn binary(op: Binary, a: &Self, b: &Self) -> Self {
        let symbol = match op {
            Binary::And => "&",
            Binary::Or => "|",
            Binary::Xor => "^",
            Binary::Add => "+",
            Binary::Sub => "-",
            Binary::Mul => "*",
            Binary::Equal => "==",
            Binary::Less => "<",
            Binary::ShiftLeft => "<<",
            Binary::ShiftRight => ">>",
            Binary::SignedMul => return Self::signed(op, "*", a, b),
            Binary::SignedLess => return Self::signed(op, "<", a, b),
        };
        Self::spelled(op, symbol, a, b)
    }

    fn signed(op: Binary, symbol: &str, a: &Self, b: &Self) -> Self {
        let text = format!("$signed({}) {symbol} $signed({})", a.text, b.text);
        match op {
            Binary::SignedLess => Self::new(Form::Binary(op), text),
            // Braces make it unsigned again, as every operand must be.
            _ => Self::new(Form::Atom, format!("{{{text}}}")),
        }
    }

    /// An operation that binds as `op` does, but is written `symbol`.
    pub fn spelled(op: Binary, symbol: &str, a: &Self, b: &Self) -> Self {
        use Binary::*;
        let is_clear = |operand: &Self, is_left: bool| match (op, operand.form) {
            (_, Form::Not) => !matches!(op, Equal | Less),
            (And | Or | Xor, Form::Binary(inner)) => inner == op,
            (Add | Sub, Form::Binary(Add | Sub)) => is_left,
            _ => false,
        };
        let (left, right) = (a.bare_if(is_clear(a, true)), b.bare_if(is_clear(b, false)));
        Self::new(Form::Binary(op), format!("{left} {symbol} {right}"))
    }

    pub fn choice(condition: &Self, chosen: &Self, otherwise: &Self) -> Self {
        let condition = condition.bare_if(condition.form == Form::Not);
        let chosen = chosen.bare_if(chosen.form != Form::Choice);
        Self::new(Form::Choice, format!("{condition} ? {chosen} : {}", otherwise.text))
    }

    pub fn slice(name: &Self, low: usize, width: usize) -> Self {
        Self::name(&match width {
            1 => format!("{}[{low}]", name.text),
            _ => format!("{}[{}:{low}]", name.text, low + width - 1),
        })
    }

    /// `parts` side by side, the first in the lowest bits.
    pub fn concat(parts: &[&Self]) -> Self {
        let texts = parts.iter().rev().map(|part| part.bare_if(part.form != Form::Choice));
        let text = format!("{{{}}}", texts.collect::<Vec<_>>().join(", "));
        Self::new(Form::Atom, text)
    }

    pub fn repeat(a: &Self, count: usize) -> Self {
        Self::new(Form::Atom, format!("{{{count}{{{}}}}}", a.text))
    }

    pub fn index(memory: &Self, address: &Self) -> Self {
        Self::new(Form::Atom, format!("{}[{}]", memory.text, address.text))
    }
}
