//! What `dpu rmt` shows of a program.

use std::collections::BTreeMap;

use anyhow::Result;
use dpu_cli::table::table;
use dpu_rmt_program::{Program, Row, RowId, Table, Usage};
use serde_json::{Value, json};

const NO_TABLES: &str = "The program has no tables, so the node steers every frame by itself.";

/// The entries of the table of this name, or of all.
pub fn tables(program: &Program, name: Option<&str>, hits: &BTreeMap<RowId, u64>) -> Result<Value> {
    let chosen = name.map(|name| program.table(name)).transpose()?;
    let entry =
        |row: &Row| json!({ "match": row.matches, "do": row.action, "hits": hits.get(&row.id) });
    let describe = |table: &Table| {
        let (rows, default) = table.entries();
        json!({ "name": table.name, "entries": Value::from_iter(rows.map(entry)), "default": entry(default) })
    };
    let tables = chosen.map_or(program.tables(), std::slice::from_ref);
    Ok(json!({ "tables": Value::from_iter(tables.iter().map(describe)) }))
}

/// The same as text.
pub fn tables_text(listing: &Value) -> String {
    fn all(array: &Value) -> impl Iterator<Item = &Value> {
        array.as_array().into_iter().flatten()
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut rows = Vec::new();
    for table in all(&listing["tables"]) {
        let row = |entry: &Value, matches| {
            [text(&table["name"]), entry["hits"].to_string(), matches, text(&entry["do"])]
        };
        for entry in all(&table["entries"]) {
            let matches = Vec::from_iter(all(&entry["match"]).map(text)).join(" ");
            rows.push(row(entry, if matches.is_empty() { "(any)".into() } else { matches }));
        }
        rows.push(row(&table["default"], "(default)".into()));
    }
    if rows.is_empty() { NO_TABLES.into() } else { table(["Table", "Hits", "Match", "Do"], rows) }
}

pub fn usage(usage: &[Usage]) -> Value {
    let describe = |Usage { table, first_stage, stages, exact, ternary, actions, .. }: &Usage| {
        json!({
            "name": table,
            "first_stage": first_stage,
            "stages": stages,
            "exact_entries": exact,
            "ternary_entries": ternary,
            "actions": actions,
        })
    };
    json!({ "tables": Value::from_iter(usage.iter().map(describe)) })
}

pub fn usage_text(usage: &[Usage]) -> String {
    let rows = usage.iter().map(|it| {
        let stages = Vec::from_iter((it.first_stage..).take(it.stages).map(|it| it.to_string()));
        let [exact, ternary, actions] = [it.exact, it.ternary, it.actions].map(|it| it.to_string());
        [it.table.clone(), stages.join(","), exact, ternary, actions]
    });
    table(["Table", "Stages", "Exact", "Ternary", "Actions"], rows)
}
