//! Splits Verilator's C++ into tokens and statements.

use std::ops::Range;

pub type Tokens<'a> = &'a [&'a str];

pub enum Statement<'a> {
    /// What comes before a semicolon.
    Simple(Tokens<'a>),
    If {
        condition: Tokens<'a>,
        then: Vec<Statement<'a>>,
        otherwise: Vec<Statement<'a>>,
    },
    /// Braces, after a head such as `while (…)` or none. `braces` includes both.
    Block {
        head: Tokens<'a>,
        braces: Tokens<'a>,
        body: Vec<Statement<'a>>,
    },
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The word that `text` starts with.
pub fn word(text: &str) -> &str {
    &text[..text.bytes().position(|it| !is_word(it)).unwrap_or(text.len())]
}

/// The tokens of `code`, without comments, directives, and what only a debug build compiles.
pub fn tokens(code: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), code.trim_ascii_start());
    while let Some(&first) = rest.as_bytes().first() {
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let (length, is_token) = match rest.as_bytes() {
            [b'#', ..] if rest.starts_with("#ifdef VL_DEBUG") => (through("\n#endif"), false),
            [b'#', ..] | [b'/', b'/', ..] => (through("\n"), false),
            [b'/', b'*', ..] => (through("*/"), false),
            literal @ [b'"' | b'\'', ..] => (literal_length(literal), true),
            [b'-', b'>', ..] | [b'<' | b'>' | b'=' | b'!', b'=', ..] => (2, true),
            [b':' | b'<' | b'>' | b'&' | b'|' | b'+' | b'-', second, ..] if *second == first => {
                (2, true)
            }
            _ => (word(rest).len().max(1), true),
        };
        if is_token {
            tokens.push(&rest[..length]);
        }
        rest = rest[length..].trim_ascii_start();
    }
    tokens
}

fn literal_length(bytes: &[u8]) -> usize {
    let mut at = 1;
    while at < bytes.len() && bytes[at] != bytes[0] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    bytes.len().min(at + 1)
}

/// Where `tokens`, of which there is at least one, lie in the `code` that they came from.
pub fn span(code: &str, tokens: Tokens<'_>) -> Range<usize> {
    let offset = |token: &str| token.as_ptr().addr() - code.as_ptr().addr();
    let last = tokens[tokens.len() - 1];
    offset(tokens[0])..offset(last) + last.len()
}

/// The position of the first token outside all brackets that is one of the characters `wanted`.
pub fn find_outermost(tokens: Tokens<'_>, wanted: &[u8]) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().position(|token| {
        match token.as_bytes() {
            [only] if depth == 0 && wanted.contains(only) => return true,
            b"(" | b"[" => depth += 1,
            b")" | b"]" => depth -= 1,
            _ => {}
        }
        false
    })
}

/// The statements up to the brace that closes their block, which stays in `rest`.
pub fn statements<'a>(rest: &mut Tokens<'a>) -> Option<Vec<Statement<'a>>> {
    let mut list = Vec::new();
    while rest.first().is_some_and(|&token| token != "}") {
        list.push(statement(rest)?);
    }
    Some(list)
}

fn statement<'a>(rest: &mut Tokens<'a>) -> Option<Statement<'a>> {
    if let ["if", "(", after @ ..] = *rest {
        let (condition, tail) = after.split_at(find_outermost(after, b")")?);
        *rest = &tail[1..];
        let (then, mut otherwise) = (vec![statement(rest)?], Vec::new());
        if let ["else", after @ ..] = *rest {
            *rest = after;
            otherwise.push(statement(rest)?);
        }
        return Some(Statement::If { condition, then, otherwise });
    }
    let (head, tail) = rest.split_at(find_outermost(rest, b";{")?);
    *rest = &tail[1..];
    if tail[0] == ";" {
        return Some(Statement::Simple(head));
    }
    let body = statements(rest)?;
    *rest = rest.get(1..)?;
    Some(Statement::Block { head, braces: &tail[..tail.len() - rest.len()], body })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_in_strings_and_comments_is_no_code() {
        let code = "f(\"a;\\\"}\", '\"') /* { */ // }\n#ifdef VL_DEBUG\ng();\n#endif\n->x>>=1U;";
        let expected = ["f", "(", "\"a;\\\"}\"", ",", "'\"'", ")", "->", "x", ">>", "=", "1U", ";"];
        assert_eq!(tokens(code), expected);
    }
}
