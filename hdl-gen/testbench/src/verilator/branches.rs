//! Tells the C++ compiler that the conditions of a model which cannot skip seldom hold.
//!
//! A large model tests thousands of resets and enables in each cycle, and most are false. Left to
//! guess, the compiler jumps over each body, which is more jumps than a CPU can remember. With the
//! bodies out of the way, an idle block is one straight run of code.

/// `code` with the prelude's `HDL_SELDOM` on each `if` that starts a line and has no hint yet.
pub fn with_hints(code: &str) -> String {
    let mut hinted = String::with_capacity(code.len());
    for line in code.split_inclusive('\n') {
        let statement = line.trim_start().trim_start_matches("} else ");
        match statement.strip_prefix("if (") {
            Some(rest) if !rest.starts_with("VL_LIKELY") && !rest.starts_with("VL_UNLIKELY") => {
                hinted.extend([&line[..line.len() - statement.len()], "if HDL_SELDOM(", rest]);
            }
            _ => hinted += line,
        }
    }
    hinted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_conditions_without_a_hint_get_one() {
        assert_eq!(
            with_hints("  if (a\n      & b) {\n  } else if (c) {\n"),
            "  if HDL_SELDOM(a\n      & b) {\n  } else if HDL_SELDOM(c) {\n"
        );
        let others = "if (VL_LIKELY(a)) {\nif (VL_UNLIKELY(b)) {\nVL_WRITEF(\"if (c)\");";
        assert_eq!(with_hints(others), others);
    }
}
