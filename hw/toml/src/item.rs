//! A file as a tree, made by the one pass that puts its keys in lower case.

use std::collections::HashSet;
use std::slice;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::DeValue;

use crate::{Fault, excerpt};

/// A value of a file, such as a table.
#[derive(Clone)]
pub struct Item {
    /// Its key, or that of the list which it is in.
    pub(crate) key: String,
    /// The offset in the text of its key or, in a list, of itself.
    pub at: usize,
    /// As the user wrote it. That of a list or a table is cut short.
    pub(crate) written: String,
    pub(crate) value: Value,
}

#[derive(Clone)]
pub(crate) enum Value {
    Text(String),
    Integer(Option<i128>),
    Real(f64),
    Flag(bool),
    List(Vec<Item>),
    /// In the order of the file.
    Table(Vec<Item>),
    /// No format has dates or infinite numbers.
    Other,
}

impl Item {
    pub(crate) const EMPTY: Self =
        Self { key: String::new(), at: 0, written: String::new(), value: Value::Table(Vec::new()) };

    pub(crate) fn new(
        text: &str,
        verbatim: &[&str],
        key: String,
        at: usize,
        value: Spanned<DeValue<'_>>,
    ) -> Result<Self, Fault> {
        let mut written = text.get(value.span()).unwrap_or_default().to_owned();
        let value = match value.into_inner() {
            DeValue::String(text) => Value::Text(text.into()),
            DeValue::Integer(it) => {
                Value::Integer(i128::from_str_radix(it.as_str(), it.radix()).ok())
            }
            DeValue::Boolean(flag) => Value::Flag(flag),
            DeValue::Float(it) => {
                let number = it.as_str().parse().ok().filter(|number: &f64| number.is_finite());
                number.map_or(Value::Other, Value::Real)
            }
            DeValue::Datetime(_) => Value::Other,
            DeValue::Array(values) => {
                written = excerpt(&written);
                let item =
                    |it: Spanned<_>| Self::new(text, verbatim, key.clone(), it.span().start, it);
                Value::List(values.into_iter().map(item).collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => {
                written = "a table".into();
                let (mut pairs, mut seen) = (Vec::from_iter(table), HashSet::new());
                pairs.sort_by_key(|(name, _)| name.span().start);
                let keeps_case = verbatim.contains(&key.as_str());
                let items = pairs.into_iter().map(|(name, value)| {
                    let (at, name) = (name.span().start, name.into_inner());
                    let name = if keeps_case { name.into() } else { name.to_lowercase() };
                    match seen.insert(name.clone()) {
                        // What is under a key that keeps its case does so too.
                        true if keeps_case => Self::new(text, &[&name], name.clone(), at, value),
                        true => Self::new(text, verbatim, name, at, value),
                        false => Err(Fault::new(at, format!("`{}` is set twice", excerpt(&name)))),
                    }
                });
                Value::Table(items.collect::<Result<_, _>>()?)
            }
        };
        Ok(Self { key, at, written, value })
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        T::deserialize(self).map_err(|fault| fault.or_at(self.at))
    }

    /// Reads a table without these `keys`, which the caller reads itself.
    pub fn read_except<T: DeserializeOwned>(&self, keys: &[&str]) -> Result<T, Fault> {
        let rest = self.members().iter().filter(|it| !keys.contains(&it.key.as_str()));
        let rest =
            Self { value: Value::Table(rest.cloned().collect()), at: self.at, ..Self::EMPTY };
        rest.read().map_err(|fault| fault.knowing(&rest, keys))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|it| it.key == key)
    }

    /// The value of `key`, or else an empty table.
    pub fn table(&self, key: &str) -> &Self {
        static EMPTY: Item = Item::EMPTY;
        self.get(key).unwrap_or(&EMPTY)
    }

    /// The elements of a list. Any other value is its own only element.
    pub fn elements(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { slice::from_ref(self) }
    }

    pub(crate) fn members(&self) -> &[Self] {
        if let Value::Table(items) = &self.value { items } else { &[] }
    }

    /// A table named `key` that has just this.
    pub(crate) fn inside(self, key: &str) -> Self {
        Self { key: key.into(), value: Value::Table(vec![self]), ..Self::EMPTY }
    }

    /// A table with the members of its own tables in their place, as `KEY.KEY`.
    pub(crate) fn dotted(&self) -> Self {
        let members = self.members().iter().flat_map(|outer| match &outer.value {
            Value::Table(items) => {
                let dotted =
                    |it: &Self| Self { key: format!("{}.{}", outer.key, it.key), ..it.clone() };
                items.iter().map(dotted).collect()
            }
            _ => vec![outer.clone()],
        });
        Self { value: Value::Table(members.collect()), at: self.at, ..Self::EMPTY }
    }

    /// What is inside it at the offset `at`, and the dotted keys that lead there.
    pub(crate) fn find(&self, at: usize) -> Option<(&Self, String)> {
        self.members().iter().find_map(|member| {
            let key = excerpt(&member.key);
            let inner = member.elements().iter().find_map(|it| it.find(at));
            let own = || member.elements().iter().chain([member]).find(|it| it.at == at);
            let inner = inner.map(|(item, path)| (item, format!("{key}.{path}")));
            inner.or_else(|| Some((own()?, key)))
        })
    }
}
