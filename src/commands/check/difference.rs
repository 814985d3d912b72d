//! Where two results part.

use std::fmt;

/// The bytes that are shown from the first difference on.
const SHOWN_BYTES: usize = 8;

#[derive(Clone)]
pub struct Difference {
    /// The first byte that differs, or that only one has.
    pub offset: usize,
    /// How many differ, of those that both have.
    count: usize,
    lengths: [usize; 2],
    excerpts: [String; 2],
}

impl Difference {
    pub fn between(result: &[u8], wanted: &[u8]) -> Option<Self> {
        if result == wanted {
            return None;
        }
        let mut differing = (0..).zip(result.iter().zip(wanted)).filter(|(_, (a, b))| a != b);
        let first = differing.next().map(|it| it.0);
        let offset = first.unwrap_or(result.len().min(wanted.len()));
        let excerpt = |bytes: &[u8]| {
            let shown = bytes[offset..].iter().take(SHOWN_BYTES);
            Vec::from_iter(shown.map(|byte| format!("{byte:02x}"))).join(" ")
        };
        Some(Self {
            offset,
            count: usize::from(first.is_some()) + differing.count(),
            lengths: [result.len(), wanted.len()],
            excerpts: [result, wanted].map(excerpt),
        })
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { offset, count, lengths: [length, wanted_length], excerpts: [is, wanted] } = self;
        match (count, length == wanted_length) {
            (0, _) if length < wanted_length => {
                write!(f, "the result ends at byte {offset} of {wanted_length}, before {wanted}")
            }
            (0, _) => write!(f, "the result goes on at byte {offset} of {length}, with {is}"),
            (_, true) => write!(
                f,
                "from byte {offset} the result has {is}, not {wanted} ({count} of {length} bytes differ)"
            ),
            (_, false) => write!(
                f,
                "from byte {offset} the result has {is}, not {wanted} (and {length} bytes, not {wanted_length})"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_differing_byte_is_named() {
        let words = |result: &[u8]| Difference::between(result, b"abc").map(|it| it.to_string());
        assert_eq!(words(b"abc"), None);
        let cases = [
            (&b"aBC"[..], "from byte 1 the result has 42 43, not 62 63 (2 of 3 bytes differ)"),
            (b"aB", "from byte 1 the result has 42, not 62 63 (and 2 bytes, not 3)"),
            (b"", "the result ends at byte 0 of 3, before 61 62 63"),
            (b"abcd", "the result goes on at byte 3 of 4, with 64"),
        ];
        for (result, expected) in cases {
            assert_eq!(words(result).unwrap(), expected);
        }
    }
}
