//! Reads a chart as JSON, and writes it as SVG. `scripts/evaluate` draws its charts with this.

use std::io::{self, Write};

fn main() -> io::Result<()> {
    let chart = serde_json::from_reader(io::stdin().lock())?;
    io::stdout().write_all(dpu_chart::svg(&[chart]).as_bytes())
}
