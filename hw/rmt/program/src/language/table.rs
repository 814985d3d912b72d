//! Tables and their entries.

use dpu_abi::rmt::{Destination, Direction, Source};
use dpu_toml::{Fault, Place, Spanned};

use super::Scope;
use super::action::Effect;
use super::headers::{ETHERNET, MALFORMED, Set, Test, members};
use super::source::{self, Entry, TableKeys, Words};

/// In one table, once lists and ranges are spelt out.
const MAX_ROWS: usize = 8192;

/// Names an entry of a program for as long as it has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowId(usize, usize);

#[derive(Clone, Debug)]
pub struct Table {
    /// With its direction: `ingress.NAME` or `egress.NAME`.
    pub name: String,
    pub direction: Direction,
    pub(crate) at: usize,
    /// In the order in which they are tried.
    pub(crate) rows: Vec<Row>,
    pub(crate) default: Row,
    latest: RowId,
    /// The last entry that came from the text.
    last_read: RowId,
    /// The entries of the text that have been removed.
    pub(super) struck: Vec<Row>,
}

/// An entry with one value for each key, or a table's default.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub id: RowId,
    /// What it matches, as `KEY=VALUE` words.
    pub matches: Vec<String>,
    pub action: String,
    pub(crate) at: usize,
    written: Pattern,
    /// The same, with the headers that its action needs.
    pub(crate) pattern: Pattern,
    pub(crate) effect: Effect,
    /// It then keeps its place, so that no other entry has to move.
    pub(crate) is_removed: bool,
}

impl Row {
    fn is(&self, choices: &Choices, action: &str) -> bool {
        self.action == action && choices.0.iter().any(|(written, _)| *written == self.written)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pattern {
    /// Sorted.
    pub tests: Vec<Test>,
    pub present: Set,
    pub absent: Set,
    pub source: Option<Source>,
}

impl Pattern {
    /// Whether it matches every frame that `other` does.
    fn covers(&self, other: &Self) -> bool {
        let implies = |theirs: &Test, ours: &Test| {
            theirs.value & ours.mask == ours.value
                && theirs.field == ours.field
                && ours.mask & !theirs.mask == 0
        };
        self.tests.iter().all(|ours| other.tests.iter().any(|theirs| implies(theirs, ours)))
            && self.present & !other.present == 0
            && self.absent & !other.absent == 0
            && self.source.is_none_or(|source| other.source == Some(source))
    }

    fn and(&self, other: &Self) -> Self {
        let mut tests = [&self.tests[..], &other.tests].concat();
        tests.sort();
        let (present, absent) = (self.present | other.present, self.absent | other.absent);
        Self { tests, present, absent, source: self.source.or(other.source) }
    }

    /// The patterns, and their texts, that together say that `key` has `value`.
    fn read(scope: &Scope, key: &str, value: &str) -> Result<Vec<(Self, String)>, String> {
        let mut pattern = Self::default();
        if key.contains('.') {
            let field = scope.headers.field(key)?;
            let pieces = scope.constants.pattern(value, field.width)?.into_iter().map(|piece| {
                let test = Test { field, value: piece.value, mask: piece.mask };
                let tests = Vec::from_iter((test.mask != 0).then_some(test));
                (Self { tests, present: field.needs(), ..Self::default() }, piece.text)
            });
            return Ok(pieces.collect());
        } else if key == "from" {
            pattern.source = Some(match value {
                "wire" => Source::Wire,
                "host" => Source::Host,
                "engine" => Source::Engine,
                _ => return Err("a frame is from `wire`, `host` or `engine`".into()),
            });
        } else {
            let header =
                if key == "malformed" { MALFORMED } else { scope.headers.find_real(key)? };
            match value {
                "true" => pattern.present = 1 << header,
                "false" => pattern.absent = 1 << header,
                _ => return Err(format!("expected `true` or `false`, or a field of `{key}`")),
            }
        }
        Ok(vec![(pattern, value.into())])
    }
}

/// Every combination of the values that an entry gives its keys.
pub struct Choices(Vec<(Pattern, Vec<String>)>);

impl Choices {
    pub fn new() -> Self {
        Self(vec![Default::default()])
    }

    pub fn narrow(&mut self, scope: &Scope, key: &str, values: &[String]) -> Result<(), String> {
        let prefix = format!("{key}=");
        if values.is_empty() || self.0[0].1.iter().any(|word| word.starts_with(&prefix)) {
            return Err("a key is given once, with one value or a list of them".into());
        }
        let mut narrower = Vec::new();
        for value in values {
            for (piece, text) in Pattern::read(scope, key, value)? {
                let word = [format!("{prefix}{text}")];
                let earlier = self.0.iter();
                narrower.extend(earlier.map(|it| (it.0.and(&piece), [&it.1[..], &word].concat())));
                require_few(narrower.len())?;
            }
        }
        self.0 = narrower;
        Ok(())
    }
}

fn require_few(rows: usize) -> Result<(), String> {
    match rows <= MAX_ROWS {
        true => Ok(()),
        false => Err(format!("a table has at most {MAX_ROWS} entries, lists and ranges spelt out")),
    }
}

impl Table {
    /// Its entries in the order in which they are tried, and its default.
    pub fn entries(&self) -> (impl Iterator<Item = &Row>, &Row) {
        (self.rows.iter().filter(|row| !row.is_removed), &self.default)
    }

    pub(crate) fn all_rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().chain([&self.default])
    }

    /// Reads the table of this number in its program.
    pub(super) fn read(
        scope: &Scope,
        direction: Direction,
        number: usize,
        key: &str,
        keys: &Spanned<TableKeys>,
    ) -> Result<Self, Fault> {
        let name = format!("{direction:?}.{}", source::name(key, keys)?).to_lowercase();
        let (id, at) = (RowId(number, 0), keys.at());
        let default = Row { id, at, action: "pass".into(), ..Row::default() };
        let (rows, struck) = Default::default();
        let mut table =
            Self { name, direction, at, rows, default, latest: id, last_read: id, struck };
        for entry in &keys.get_ref().entries.0 {
            table.read_entry(scope, entry)?;
        }
        if let Some(default) = &keys.get_ref().default {
            table.default = Row { id, at: default.at(), ..table.read_row(scope, default)? };
            if let Some(header) = members(table.default.effect.needs()).next() {
                let name = &scope.headers.0[header].name;
                let cause =
                    format!("a default also gets frames without `{name}`; make this an entry");
                return Err(Fault::because(default, cause));
            }
        }
        Ok(Self { last_read: table.latest, ..table })
    }

    fn read_entry(&mut self, scope: &Scope, entry: &Entry) -> Result<(), Fault> {
        let (mut choices, mut row) = (Choices::new(), None);
        for (key, words) in entry.get_ref().0.iter() {
            if key == "do" {
                row = Some(self.read_row(scope, words)?);
            } else {
                let values = source::texts(words.get_ref());
                choices.narrow(scope, key, &values).map_err(|it| Fault::because(words, it))?;
            }
        }
        let row = row.ok_or_else(|| Fault::because(entry, "an entry needs `do`"))?;
        let row = Row { at: entry.at(), ..row };
        self.insert(scope, choices, &row).map_err(|it| Fault::because(entry, it))
    }

    fn read_row(&self, scope: &Scope, words: &Spanned<Words>) -> Result<Row, Fault> {
        self.row(scope, &source::texts(words.get_ref())).map_err(|it| Fault::because(words, it))
    }

    /// A row that does `statements`, and matches nothing in particular yet.
    pub(super) fn row(&self, scope: &Scope, statements: &[String]) -> Result<Row, String> {
        let effect = Effect::read(scope, statements)?;
        let is_inward = matches!(effect.destination, Some(Destination::Engine | Destination::Host));
        if is_inward && self.direction == Direction::Egress {
            return Err("egress sends only to the wire".into());
        }
        let action = Vec::from_iter(statements.join("; ").split_whitespace()).join(" ");
        if action.is_empty() {
            return Err("an action needs a statement; `pass` does nothing".into());
        }
        Ok(Row { action, effect, at: self.at, ..Row::default() })
    }

    /// Adds an entry for each choice: last, or before the first that would hide it wholly.
    pub(super) fn insert(
        &mut self,
        scope: &Scope,
        choices: Choices,
        row: &Row,
    ) -> Result<(), String> {
        require_few(self.rows.len() + choices.0.len())?;
        let parsed = scope.headers.reach(ETHERNET) | 1 << MALFORMED;
        let hashed = row.effect.hashed.iter().fold(0, |set, field| set | field.needs());
        for (written, matches) in choices.0 {
            let pattern =
                Pattern { present: written.present | row.effect.needs(), ..written.clone() };
            if let Some(header) =
                members((pattern.present | pattern.absent | hashed) & !parsed).next()
            {
                let name = &scope.headers.0[header].name;
                return Err(format!("no rule of `[parser]` leads to `{name}`"));
            }
            if self.direction == Direction::Ingress
                && pattern.source.is_some_and(|it| it != Source::Wire)
            {
                return Err("every frame in ingress is from the wire".into());
            }
            let hider =
                self.rows.iter().position(|it| !it.is_removed && it.pattern.covers(&pattern));
            if hider.is_some_and(|at| self.rows[at].pattern == pattern) {
                return Err(format!("there is an entry for `{}` already", matches.join(" ")));
            }
            self.latest.1 += 1;
            let row = Row { id: self.latest, matches, written, pattern, ..row.clone() };
            self.rows.insert(hider.unwrap_or(self.rows.len()), row);
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, choices: Choices) -> Result<(), String> {
        for (written, matches) in choices.0 {
            let rows = self.rows.iter_mut().filter(|it| !it.is_removed && it.written == written);
            let mut rows = rows.peekable();
            rows.peek().ok_or_else(|| format!("there is no entry for `{}`", matches.join(" ")))?;
            for row in rows {
                row.is_removed = true;
                self.struck.extend((row.id <= self.last_read).then(|| row.clone()));
            }
        }
        Ok(())
    }

    pub(super) fn is_added(&self, row: &Row) -> bool {
        row.id > self.last_read
    }

    /// Whether an entry has just these keys and values, and this action.
    pub(super) fn has(&self, choices: &Choices, action: &str) -> bool {
        self.entries().0.any(|row| row.is(choices, action))
    }

    /// Removes any such entry, and gives up its place.
    pub(super) fn strike(&mut self, choices: &Choices, action: &str) {
        self.struck.extend(self.rows.extract_if(.., |row| row.is(choices, action)));
    }

    /// Moves the latest entry forward, so that at most `place` others are tried before it.
    pub(super) fn advance_latest(&mut self, place: usize) {
        if let Some(now) = self.rows.iter().position(|row| row.id == self.latest) {
            self.rows[place.min(now)..=now].rotate_right(1);
        }
    }
}
