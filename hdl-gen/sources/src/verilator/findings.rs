//! Verilator's errors and warnings.

use crate::file::normal;

/// The warnings that point to a fault more often than to a style, the gravest first.
const GRAVE: [&str; 8] = [
    "UNDRIVEN",
    "MULTIDRIVEN",
    "BLKANDNBLK",
    "LATCH",
    "IMPLICIT",
    "SELRANGE",
    "WIDTHTRUNC",
    "WIDTH",
];

#[derive(Clone)]
pub struct Finding {
    pub is_error: bool,
    /// Such as `LATCH`, or empty.
    pub code: String,
    /// The name of the file in the design's folder, and the line.
    pub at: Option<(String, usize)>,
    pub message: String,
}

/// Reads lines such as `%Error: rtl/core.sv:3:14: syntax error`.
pub fn findings(messages: &str) -> Vec<Finding> {
    let finding = |line: &str| {
        let (kind, rest) = line.strip_prefix('%')?.split_once(": ")?;
        let (level, code) = kind.split_once('-').unwrap_or((kind, ""));
        let rest = rest.strip_prefix("Internal Error: ").unwrap_or(rest);
        let placed = rest.strip_prefix("rtl/").and_then(|it| {
            let (place, message) = it.split_once(": ")?;
            let mut parts = place.split(':');
            Some(((normal(parts.next()?), parts.next()?.parse().ok()?), message))
        });
        let summaries = ["Exiting due to", "Command Failed", "Cannot continue"];
        if summaries.iter().any(|it| rest.starts_with(it)) || rest.contains("no search path") {
            return None;
        }
        let lead =
            if line.contains("Internal Error") { "Internal error of Verilator: " } else { "" };
        Some(Finding {
            // The latter are a module's own refusals of its parameters.
            is_error: level == "Error" || matches!(code, "USERERROR" | "USERFATAL"),
            code: code.into(),
            message: format!("{lead}{}", placed.as_ref().map_or(rest, |it| it.1)),
            at: placed.map(|it| it.0),
        })
    };
    messages.lines().filter_map(finding).collect()
}

impl Finding {
    /// The name in a message that starts with `lead`.
    pub fn subject(&self, lead: &str) -> Option<&str> {
        Some(self.message.strip_prefix(lead)?.trim().trim_matches('\''))
    }

    /// Whether it arose before the file's text was understood.
    pub fn is_of_syntax(&self) -> bool {
        let signs =
            ["syntax error", "Unexpected", "PLI call", "find typedef", "containing interface"];
        signs.iter().any(|it| self.message.contains(it))
    }

    /// Whether a later release may take what this one refused.
    pub fn may_be_verilators(&self) -> bool {
        let signs = ["Unsupported", "syntax error", "nternal", "constant"];
        signs.iter().any(|it| self.message.contains(it))
    }

    /// Its place among the warnings that users are shown, if it is one.
    pub fn rank(&self) -> Option<usize> {
        // Early releases have one code for widening, which loses nothing, and for truncation.
        let bits = |lead| self.message.split_once(lead)?.1.split(' ').next()?.parse::<u64>().ok();
        let widens = self.code == "WIDTH" && bits(" generates ") <= bits(" expects ");
        // A plain number has 32 bits, and Verilator warns of it even if its value fits.
        let is_number = self.code.starts_with("WIDTH") && bits(" generates ") == Some(32);
        GRAVE.iter().position(|it| *it == self.code).filter(|_| !widens && !is_number)
    }
}
