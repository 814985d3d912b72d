//! The statements of an action.

use std::collections::VecDeque;

use dpu_abi::rmt::{Destination, FRONT_BYTES};
use dpu_toml::{Fault, Spanned, excerpt};

use super::Scope;
use super::headers::{ETHERNET, Field, IPV4, IPV6, Set};
use super::source::{self, ActionKeys, check_name, unknown};
use super::value::ones;

const MAX_ACTION_BYTES: usize = 2048;
const KEYWORDS: [&str; 5] = ["drop", "pass", "to", "pop", "push"];

/// An `[action]`: statements, which each call reads anew with its arguments.
#[derive(Clone, Debug)]
pub struct Named {
    parameters: Vec<String>,
    statements: Vec<String>,
}

/// All that an entry does to a frame. Every part reads the frame as it was before.
#[derive(Clone, Debug, Default)]
pub struct Effect {
    pub changes: Vec<Change>,
    /// The first header to remove, and the last.
    pub pop: Option<(usize, usize)>,
    pub pushes: Vec<Push>,
    pub after: Option<usize>,
    pub destination: Option<Destination>,
    /// The fields of its hash, if it has one.
    pub hashed: Vec<Field>,
    pub hashes_flow: bool,
    pub verifies: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub field: Field,
    pub operand: Operand,
    pub adds: bool,
}

#[derive(Clone, Debug)]
pub struct Push {
    pub header: usize,
    pub fields: Vec<(Field, Operand)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Number(u128),
    /// A number that is likely to differ from entry to entry.
    Argument(u128),
    Field(Field),
    /// This many bits of the hash, below those of `base`.
    Hash {
        bits: usize,
        base: u128,
        is_of_flow: bool,
    },
}

impl Effect {
    /// The fields that it changes or copies.
    pub fn fields(&self) -> impl Iterator<Item = Field> {
        let pushed = self.pushes.iter().flat_map(|push| &push.fields).map(|it| it.1);
        let operands = self.changes.iter().map(|it| it.operand).chain(pushed);
        let copied =
            operands.filter_map(|it| if let Operand::Field(it) = it { Some(it) } else { None });
        self.changes.iter().map(|it| it.field).chain(copied)
    }

    /// The headers that a frame must have. Only a push needs Ethernet, since without it nothing is parsed.
    pub fn needs(&self) -> Set {
        let popped = self.pop.map_or(0, |(first, last)| 1 << first | 1 << last);
        let verified = Set::from(self.verifies) << IPV4;
        let touched = self.fields().fold(popped | verified, |set, field| set | field.needs());
        touched & !(1 << ETHERNET) | self.after.map_or(0, |header| 1 << header)
    }

    /// Reads statements in lower case, of which a string may hold several between semicolons.
    pub fn read(scope: &Scope, statements: &[String]) -> Result<Self, String> {
        let mut effect = Self::default();
        statements.iter().try_for_each(|text| effect.extend(scope, text, None))?;
        Ok(effect)
    }

    fn extend(
        &mut self,
        scope: &Scope,
        text: &str,
        arguments: Arguments<'_>,
    ) -> Result<(), String> {
        if text.len() > MAX_ACTION_BYTES {
            return Err(format!("an action's string is at most {MAX_ACTION_BYTES} bytes long"));
        }
        for statement in text.split(';') {
            let mut reader = Reader { scope, arguments, tokens: tokens(statement), effect: self };
            if !reader.tokens.is_empty() {
                reader.statement()?;
            }
            if let Some(extra) = reader.tokens.front() {
                return Err(format!("`{}` is one word too many", excerpt(extra)));
            }
        }
        match self.pop.and(self.after) {
            Some(_) => Err("pushed headers take the place of popped ones, so omit `after`".into()),
            None => Ok(()),
        }
    }
}

impl Named {
    pub fn read(scope: &Scope, key: &str, table: &Spanned<ActionKeys>) -> Result<Self, Fault> {
        if KEYWORDS.contains(&source::name(key, table)?.as_str()) {
            return Err(Fault::because(
                table,
                "the language has this name already; choose another",
            ));
        }
        let ActionKeys { parameters, r#do: body } = table.get_ref();
        parameters.0.iter().try_for_each(|name| source::read(name, check_name))?;
        let parameters = source::texts(parameters);
        let zeros = Vec::from_iter(parameters.iter().map(|name| (name.as_str(), "0")));
        let mut trial = Effect::default();
        for statement in &body.0 {
            source::read(statement, |text| trial.extend(scope, text, Some(&zeros)))?;
        }
        Ok(Self { parameters, statements: source::texts(body) })
    }
}

/// Inside an `[action]`, the text of each parameter's value.
type Arguments<'a> = Option<&'a [(&'a str, &'a str)]>;

fn tokens(text: &str) -> VecDeque<&str> {
    let symbol =
        |rest: &str| ["+=", "-=", "=", "(", ")", ","].into_iter().find(|it| rest.starts_with(it));
    let (mut tokens, mut rest) = (VecDeque::new(), text.trim_start());
    while !rest.is_empty() {
        let ends_word =
            |&(at, letter): &(usize, char)| letter.is_whitespace() || symbol(&rest[at..]).is_some();
        let word = || rest.char_indices().find(ends_word).map_or(rest.len(), |(at, _)| at);
        let (token, after) = rest.split_at(symbol(rest).map_or_else(word, str::len));
        tokens.push_back(token);
        rest = after.trim_start();
    }
    tokens
}

struct Reader<'a> {
    scope: &'a Scope,
    arguments: Arguments<'a>,
    tokens: VecDeque<&'a str>,
    effect: &'a mut Effect,
}

impl<'a> Reader<'a> {
    fn next(&mut self, wanted: &str) -> Result<&'a str, String> {
        self.tokens
            .pop_front()
            .ok_or_else(|| format!("the statement ends where {wanted} must come"))
    }

    fn takes(&mut self, token: &str) -> bool {
        self.tokens.pop_front_if(|it| *it == token).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        match self.next(&format!("`{token}`"))? {
            found if found == token => Ok(()),
            found => Err(format!("expected `{token}`, not `{}`", excerpt(found))),
        }
    }

    /// Reads `(ITEM, …)`, which may be left out if it is empty.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        if self.takes("(") {
            while !self.takes(")") {
                items.push(item(self)?);
                if self.tokens.front() != Some(&")") {
                    self.expect(",").map_err(|_| "a list needs `,` between its items, and `)`")?;
                }
            }
        }
        Ok(items)
    }

    fn statement(&mut self) -> Result<(), String> {
        match self.next("a statement")? {
            "pass" => Ok(()),
            "drop" => self.send(Destination::Drop),
            "to" => match self.next("a destination")? {
                "engine" => self.send(Destination::Engine),
                "host" => self.send(Destination::Host),
                "wire" => self.send(Destination::Wire),
                _ => Err("a frame goes `to engine`, `to host` or `to wire`".into()),
            },
            "pop" => self.pop(),
            "push" => self.push(),
            // A program may have an action of this name, but no call goes on like this.
            "verify" if self.takes("ipv4") => {
                self.effect.verifies = true;
                Ok(())
            }
            field if field.contains('.') => self.change(field),
            name => self.call(name),
        }
    }

    fn send(&mut self, destination: Destination) -> Result<(), String> {
        let earlier = self.effect.destination.replace(destination);
        earlier.map_or(Ok(()), |_| Err("an action has only one `drop` or `to`".into()))
    }

    fn pop(&mut self) -> Result<(), String> {
        let (headers, names) = (&self.scope.headers, self.next("a header")?);
        let (first, last) = names.split_once("..").unwrap_or((names, names));
        let range = (headers.find_real(first)?, headers.find_real(last)?);
        if headers.reach(range.0) >> range.1 & 1 == 0 {
            return Err(format!("`{last}` never follows `{first}`"));
        }
        let earlier = self.effect.pop.replace(range);
        earlier
            .map_or(Ok(()), |_| Err("an action has only one `pop`; write `pop FIRST..LAST`".into()))
    }

    fn push(&mut self) -> Result<(), String> {
        let headers = &self.scope.headers;
        let header = headers.find_real(self.next("a header")?)?;
        if headers.0[header].only_changeable().is_some() {
            let name = &headers.0[header].name;
            return Err(format!(
                "`{name}` cannot be pushed, since its checksums are not filled in"
            ));
        }
        let fields = self.list(|reader| {
            let field = headers.0[header].field(reader.next("a field")?)?;
            reader.expect("=")?;
            Ok((field, reader.operand(field)?))
        })?;
        for (at, &(field, _)) in fields.iter().enumerate() {
            if fields[..at].iter().any(|earlier| earlier.0 == field) {
                return Err(format!("`{}` is given twice", headers.name_of(field)));
            }
        }
        if self.takes("after") {
            if !self.effect.pushes.is_empty() {
                return Err("only the first `push` has `after`; the others follow it".into());
            }
            self.effect.after = Some(headers.find_real(self.next("a header")?)?);
        }
        self.effect.pushes.push(Push { header, fields });
        let front = self.effect.pushes.iter().map(|it| it.header).chain(self.effect.after);
        match front.map(|header| headers.0[header].bytes).sum() {
            ..=FRONT_BYTES => Ok(()),
            bytes => {
                Err(format!("pushed headers must end within {FRONT_BYTES} bytes, not {bytes}"))
            }
        }
    }

    fn change(&mut self, name: &str) -> Result<(), String> {
        let field = self.scope.headers.field(name)?;
        self.require_mendable(field)?;
        if field.header == IPV6 && field.width == 128 {
            return Err(format!("`{name}` cannot be changed, since its checksums are not mended"));
        }
        if self.effect.changes.iter().any(|earlier| earlier.field == field) {
            return Err(format!("`{name}` is changed twice"));
        }
        let (operand, adds) = match (self.next("`=`")?, self.operand(field)) {
            ("=", Ok(Operand::Hash { bits, .. })) if bits != field.width => {
                return Err("a hash takes a range only in a pushed header".into());
            }
            ("=", operand) => (operand?, false),
            (sign @ ("+=" | "-="), operand) => {
                let (Operand::Number(value) | Operand::Argument(value)) = operand? else {
                    return Err(format!("`{sign}` takes a number"));
                };
                let value = if sign == "+=" { value } else { value.wrapping_neg() };
                (Operand::Number(value & ones(field.width)), true)
            }
            (other, _) => {
                return Err(format!("expected `=`, `+=` or `-=`, not `{}`", excerpt(other)));
            }
        };
        self.effect.changes.push(Change { field, operand, adds });
        Ok(())
    }

    fn require_mendable(&self, field: Field) -> Result<(), String> {
        let header = &self.scope.headers.0[field.header];
        let name = &header.name;
        match header.only_changeable() {
            Some([]) => Err(format!("`{name}` can only be read, since its checksum is not mended")),
            Some(some) if !some.iter().any(|it| header.field(it) == Ok(field)) => Err(format!(
                "of `{name}` only `{}` can be changed, since checksums are mended for no others",
                some.join("`, `")
            )),
            _ => Ok(()),
        }
    }

    fn call(&mut self, name: &str) -> Result<(), String> {
        if self.arguments.is_some() {
            return Err(format!("`{}` is no statement, and actions call no others", excerpt(name)));
        }
        let actions = &self.scope.actions;
        let action = actions.get(name).ok_or_else(|| {
            let keywords = KEYWORDS.map(String::from);
            unknown("statement or action", name, keywords.iter().chain(actions.keys()))
        })?;
        let values = self.list(|reader| reader.next("an argument"))?;
        if values.len() != action.parameters.len() {
            return Err(format!("expected `{name}({})`", action.parameters.join(", ")));
        }
        let arguments = Vec::from_iter(action.parameters.iter().map(String::as_str).zip(values));
        let mut statements = action.statements.iter();
        statements.try_for_each(|text| self.effect.extend(self.scope, text, Some(&arguments)))
    }

    /// Reads what is to go into `target`.
    fn operand(&mut self, target: Field) -> Result<Operand, String> {
        let (Scope { headers, constants, .. }, text) = (self.scope, self.next("a value")?);
        let number = |text| {
            let blame = |cause| format!("for `{}`, {cause}", headers.name_of(target));
            constants.number(text, target.width).map_err(blame)
        };
        let argument = self.arguments.into_iter().flatten().find(|it| it.0 == text).map(|it| it.1);
        if argument.is_none() && text == "hash" {
            return self.hash(target);
        }
        let text = argument.unwrap_or(text);
        if !text.starts_with(char::is_alphabetic) || !text.contains('.') || text.contains(':') {
            return number(text).map(if argument.is_some() {
                Operand::Argument
            } else {
                Operand::Number
            });
        }
        match headers.field(text)? {
            field if field.width == target.width => Ok(Operand::Field(field)),
            Field { width, .. } => {
                let (name, wanted) = (headers.name_of(target), target.width);
                Err(format!("`{text}` has {width} bits, and `{name}` has {wanted}"))
            }
        }
    }

    /// Reads `(FIELD, …)` or `(flow)`, and then `[in LOW..HIGH]`.
    fn hash(&mut self, target: Field) -> Result<Operand, String> {
        let Scope { headers, constants, .. } = self.scope;
        let names = self.list(|reader| reader.next("a field"))?;
        let is_of_flow = names == ["flow"];
        if is_of_flow {
            self.effect.hashes_flow = true;
        } else {
            let fields = names.iter().map(|it| headers.field(it)).collect::<Result<Vec<_>, _>>()?;
            if fields.is_empty() || !(self.effect.hashed.is_empty() || self.effect.hashed == fields)
            {
                return Err("a hash takes some fields, and the same throughout an action".into());
            }
            self.effect.hashed = fields;
        }
        let range = if self.takes("in") { self.next("a range")? } else { "any" };
        let pieces = constants.pattern(range, target.width)?;
        let free = pieces[0].mask ^ ones(target.width);
        match free.count_ones() as usize {
            bits @ 1..=32 if pieces.len() == 1 && free == ones(bits) => {
                Ok(Operand::Hash { bits, base: pieces[0].value, is_of_flow })
            }
            _ => Err("a hash fills the low 1 to 32 bits of a field, as in `49152..65535`".into()),
        }
    }
}
