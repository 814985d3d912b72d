//! Columns of text.

/// `rows` under their `titles`.
pub fn table<'a>(
    titles: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = impl Into<Vec<String>>>,
) -> String {
    let titles = Vec::from_iter(titles.into_iter().map(str::to_owned));
    columns([titles].into_iter().chain(rows.into_iter().map(Into::into)))
}

/// Each of `rows` on a line, with every column as wide as it needs.
pub fn columns(rows: impl IntoIterator<Item = impl Into<Vec<String>>>) -> String {
    let rows: Vec<Vec<String>> = rows.into_iter().map(Into::into).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).filter_map(width));
    let lines = rows.iter().map(|row| {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(it, &width)| format!("{it:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// `items` with commas between them, or a dash if there are none.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    if items.is_empty() { "-".to_owned() } else { items.join(", ") }
}
