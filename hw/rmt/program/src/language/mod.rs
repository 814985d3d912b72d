//! A program as people write it. `docs/rmt.md` describes the language.

pub(crate) mod action;
mod amendments;
pub(crate) mod headers;
mod source;
mod table;
pub(crate) mod value;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use dpu_abi::rmt::Direction;
use dpu_toml::{Fault, Format, Item, TomlFile, excerpt};

pub use amendments::Amendment;
pub use table::{Row, RowId, Table};

use crate::ProgramError;
use action::Named;
use headers::{HeaderType, Headers, META};
use source::Sections;
use table::Choices;
use value::Constants;

const FORMAT: Format = Format { noun: "program", version: 2, max_mib: 1, verbatim: &[] };
const MAX_TABLES: usize = 32;

/// What a program of each version starts with. A later version has more headers, and so would give an
/// earlier program's names and entries another meaning.
static STANDARD: LazyLock<[Scope; 2]> = LazyLock::new(|| {
    let mut scope = Scope::default();
    [include_str!("standard.toml"), include_str!("standard-2.toml")].map(|text| {
        let file = TomlFile::from_text(FORMAT, text);
        let parsed = file.and_then(|file| file.parse(|root| read(scope.clone(), root)));
        (scope, _) = parsed.expect("the standard headers are valid");
        scope.headers.0[META] = HeaderType { name: "meta".into(), ..HeaderType::default() };
        scope.headers.0.iter_mut().for_each(|header| header.is_standard = true);
        scope.version += 1;
        scope.clone()
    })
});

/// Whether `name`, which `headers` lack, is standard in the latest version.
fn is_in_later_version(headers: &Headers, name: &str) -> bool {
    let is_program = headers.0.first().is_some_and(|it| it.is_standard);
    is_program && STANDARD[1].headers.0.iter().any(|it| it.name == name)
}

/// A program that has been read and checked, though not against any node's sizes.
#[derive(Clone)]
pub struct Program {
    file: Arc<TomlFile>,
    pub(crate) scope: Scope,
    tables: Vec<Table>,
}

/// All that a program has given names to, but its tables.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    pub version: usize,
    pub constants: Constants,
    pub headers: Headers,
    pub actions: BTreeMap<String, Named>,
}

/// The program without tables, which leaves every frame to the node's own steering.
impl Default for Program {
    fn default() -> Self {
        Self::from_text("").expect("an empty program is valid")
    }
}

impl Program {
    pub fn read(path: &Path) -> Result<Self, ProgramError> {
        Self::from_file(TomlFile::read(FORMAT, path)?)
    }

    pub fn from_text(text: &str) -> Result<Self, ProgramError> {
        Self::from_file(TomlFile::from_text(FORMAT, text)?)
    }

    fn from_file(file: TomlFile) -> Result<Self, ProgramError> {
        let (scope, tables) = file.parse(|root| {
            let version = root.get("version").map_or(Ok(1), Item::read::<usize>)?;
            read(STANDARD[version - 1].clone(), root)
        })?;
        Ok(Self { file: Arc::new(file), scope, tables })
    }

    /// The text that it was read from, without later changes.
    pub fn text(&self) -> &str {
        self.file.text()
    }

    /// Those of ingress and then those of egress, as a frame meets them.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    /// The table of this name, which needs its direction only if both have one.
    pub fn table(&self, name: &str) -> Result<&Table, ProgramError> {
        Ok(&self.tables[self.find(name)?])
    }

    /// Adds an entry that has these `KEY=VALUE[,VALUE…]` and does `action`.
    pub fn with_entry(
        &self,
        table: &str,
        keys: &[String],
        action: &str,
    ) -> Result<Self, ProgramError> {
        self.change(table, keys, |table, scope, choices| {
            let row = table.row(scope, &[action.to_lowercase()])?;
            table.insert(scope, choices, &row)
        })
    }

    /// Removes the entries that have just these keys and values.
    pub fn without_entry(&self, table: &str, keys: &[String]) -> Result<Self, ProgramError> {
        self.change(table, keys, |table, _, choices| table.remove(choices))
    }

    /// Gives up the places that removed entries have kept.
    pub fn compact(&mut self) {
        self.tables.iter_mut().for_each(|table| table.rows.retain(|row| !row.is_removed));
    }

    pub(crate) fn locate(&self, fault: Fault) -> ProgramError {
        self.file.locate(fault).into()
    }

    fn change(
        &self,
        table: &str,
        keys: &[String],
        change: impl FnOnce(&mut Table, &Scope, Choices) -> Result<(), String>,
    ) -> Result<Self, ProgramError> {
        let mut program = self.clone();
        program.edit(table, keys, change).map(|()| program)
    }

    /// An error may leave the table changed in part.
    fn edit(
        &mut self,
        table: &str,
        keys: &[String],
        change: impl FnOnce(&mut Table, &Scope, Choices) -> Result<(), String>,
    ) -> Result<(), ProgramError> {
        let blame = |key: &str, cause| ProgramError::Change(format!("`{}`: {cause}", excerpt(key)));
        let (index, mut choices) = (self.find(table)?, Choices::new());
        let table = &mut self.tables[index];
        for word in keys.iter().map(|word| word.to_lowercase()) {
            let (key, values) =
                word.split_once('=').ok_or_else(|| blame(&word, "expected KEY=VALUE".into()))?;
            let values = Vec::from_iter(values.split(',').map(|value| value.trim().to_owned()));
            choices.narrow(&self.scope, key.trim(), &values).map_err(|cause| blame(key, cause))?;
        }
        change(table, &self.scope, choices).map_err(|cause| blame(&table.name, cause))
    }

    fn find(&self, name: &str) -> Result<usize, ProgramError> {
        let (name, names) = (name.to_lowercase(), || self.tables.iter().map(|table| &table.name));
        let is_meant =
            |full: &str| full == name || full.split_once('.').is_some_and(|it| it.1 == name);
        let mut found = names().enumerate().filter(|(_, full)| is_meant(full));
        match (found.next(), found.next()) {
            (Some((index, _)), None) => Ok(index),
            (None, _) => Err(source::unknown("table", &name, names())),
            _ => Err(format!("say `ingress.{name}` or `egress.{name}`")),
        }
        .map_err(ProgramError::Change)
    }
}

fn read(mut scope: Scope, root: &Item) -> Result<(Scope, Vec<Table>), Fault> {
    let sections: Sections = root.read_except(&["version"])?;
    for (key, value) in sections.constants.iter() {
        source::read(value, Constants::check)?;
        scope.constants.0.insert(source::name(key, value)?, value.get_ref().0.clone());
    }
    for (key, header) in sections.header.iter() {
        scope.headers.define(key, header, &scope.constants)?;
    }
    scope.headers.define_metadata(&sections.metadata)?;
    for (key, rules) in sections.parser.iter() {
        scope.headers.link(key, rules, &scope.constants)?;
    }
    for (key, action) in sections.action.iter() {
        scope.actions.insert(key.clone(), Named::read(&scope, key, action)?);
    }
    let ingress = sections.ingress.iter().map(|it| (Direction::Ingress, it));
    let egress = sections.egress.iter().map(|it| (Direction::Egress, it));
    let mut tables = Vec::new();
    for (direction, (key, table)) in ingress.chain(egress) {
        if tables.len() == MAX_TABLES {
            return Err(Fault::because(
                table,
                format!("a program has at most {MAX_TABLES} tables"),
            ));
        }
        tables.push(Table::read(&scope, direction, tables.len(), key, table)?);
    }
    Ok((scope, tables))
}
