//! Two of Verilator's idioms that are slow as it writes them, and common in network hardware.

use super::program::{Piece, number};
use super::variables::VariableId;

/// From so many words on, vector instructions are worth a call.
const LONG_PARITY: usize = 8;

/// `^(variable & mask)`, which is one bit of a CRC or a hash.
pub struct Parity {
    pub variable: VariableId,
    pub mask: Mask,
    /// How many pieces it takes the place of.
    pub length: usize,
}

pub enum Mask {
    /// A constant of Verilator's pool, and its number of words.
    Named(String, usize),
    Words(Vec<usize>),
}

/// The long parity that `pieces` start with, which Verilator spells out word by word.
pub fn parity(pieces: &[Piece<'_>]) -> Option<Parity> {
    use Piece::{Text, Variable};
    let [Text("VL_REDXOR_32"), Text("("), inner @ ..] = pieces else { return None };
    let (mut rest, mut depth, mut only) = (inner, 1, None);
    let (mut named, mut words) = (Vec::new(), Vec::new());
    while depth > 0 {
        let (length, term) = match *rest {
            [
                Text("("),
                Text(name),
                Text("["),
                Text(index),
                Text("]"),
                Text("&"),
                Variable(id, Some(word)),
                Text(")"),
                ..,
            ] if number(index) == Some(word) && word == named.len() => {
                named.push(name);
                (8, Some((id, word, 0)))
            }
            [Text("("), Text(mask), Text("&"), Variable(id, Some(word)), Text(")"), ..] => {
                (5, Some((id, word, number(mask)?)))
            }
            [Text(token @ ("(" | ")" | "^")), ..] => {
                depth += i32::from(token == "(") - i32::from(token == ")");
                (1, None)
            }
            _ => return None,
        };
        if let Some((id, word, mask)) = term {
            if *only.get_or_insert(id) != id {
                return None;
            }
            words.resize(words.len().max(word + 1), 0);
            words[word] ^= mask;
        }
        rest = &rest[length..];
    }
    let mask = match named[..] {
        _ if words.len() < LONG_PARITY => return None,
        [] => Mask::Words(words),
        [name, ..] if named.iter().all(|&it| it == name) && words.iter().all(|&it| it == 0) => {
            Mask::Named(name.to_owned(), named.len())
        }
        _ => return None,
    };
    let is_long = !matches!(mask, Mask::Named(_, ..LONG_PARITY));
    is_long.then_some(Parity { variable: only?, mask, length: pieces.len() - rest.len() })
}

/// Our name for the function that `pieces` call, if it writes one byte, as a byte enable does.
pub fn byte_write(pieces: &[Piece<'_>]) -> Option<&'static str> {
    use Piece::Text;
    matches!(pieces, [Text("VL_ASSIGNSEL_WI"), Text("("), _, Text(","), Text("8"), Text(","), ..])
        .then_some("assign_byte")
}
