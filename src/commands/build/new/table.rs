//! The lines of an `[[accelerator]]` table, with comments for whoever edits it next.

use std::fmt::{self, Display};

const LINE: usize = 100;

#[derive(Default)]
pub struct Table(Vec<String>);

impl Table {
    pub fn set(&mut self, key: &str, value: impl Display, comment: &str) {
        let lead = if comment.is_empty() { "" } else { "   # " };
        self.0.push(format!("{key} = {value}{lead}{comment}"));
    }

    pub fn comment(&mut self, text: &str) {
        let mut line = String::from("#");
        for word in text.split(' ') {
            if line.len() + word.len() >= LINE {
                self.0.push(std::mem::replace(&mut line, "#".into()));
            }
            line.extend([" ", word]);
        }
        self.0.push(line);
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

/// JSON's strings are TOML's too.
pub fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn list(items: &[String]) -> String {
    let items = Vec::from_iter(items.iter().map(|item| string(item)));
    match items.join(", ") {
        line if line.len() < LINE - 20 => format!("[{line}]"),
        _ => format!("[\n    {},\n]", items.join(",\n    ")),
    }
}
