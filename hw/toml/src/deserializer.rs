//! Hands [`Item`]s to `serde`.
//!
//! The `toml` crate's own deserializer would fill a struct from a list, and its errors are only
//! text, without the key or the value.

use std::cell::Cell;
use std::iter;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error, IntoDeserializer, Visitor};
use serde_spanned::de::{SpannedDeserializer, is_spanned};

use crate::Fault;
use crate::item::{Item, Value};

type Names = &'static [&'static str];

impl Item {
    /// Lets `visit` go through `items`, and blames the one at which it fails, or else `self`.
    fn walk<'a, T>(
        &'a self,
        items: &'a [Self],
        visit: impl FnOnce(&mut dyn Iterator<Item = &'a Self>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (at, mut items) = (Cell::new(self.at), items.iter());
        let mut items = iter::from_fn(|| {
            let next = items.next();
            at.set(next.unwrap_or(self).at);
            next
        });
        visit(&mut items).map_err(|fault| fault.or_at(at.get()))
    }
}

impl<'de> Deserializer<'de> for &Item {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self.value {
            Value::Text(text) => visitor.visit_str(text),
            &Value::Real(number) => visitor.visit_f64(number),
            &Value::Flag(flag) => visitor.visit_bool(flag),
            &Value::Integer(Some(number)) => match (number.try_into(), number.try_into()) {
                (Ok(number), _) => visitor.visit_u64(number),
                (_, Ok(number)) => visitor.visit_i64(number),
                _ => visitor.visit_unit(),
            },
            Value::Integer(None) | Value::Other => visitor.visit_unit(),
            Value::List(items) => {
                self.walk(items, |it| visitor.visit_seq(SeqDeserializer::new(it)))
            }
            Value::Table(items) => self.walk(items, |items| {
                visitor.visit_map(MapDeserializer::new(items.map(|it| (it.key.as_str(), it))))
            }),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_some(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _: Names,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.value {
            _ if is_spanned(name) => {
                visitor.visit_map(SpannedDeserializer::new(self, self.at..self.at))
            }
            Value::Table(_) => self.deserialize_any(visitor),
            _ => Err(Fault::custom("a table")),
        }
    }

    /// A variant is a string in any letter case.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        words: Names,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let text: String = self.read().unwrap_or_default();
        match words.iter().find(|word| word.eq_ignore_ascii_case(&text)) {
            Some(word) => visitor.visit_enum(word.into_deserializer()),
            None => Err(Fault::custom(format!("\"{}\"", words.join("\" or \"")))),
        }
    }

    /// Some of the types in [`values`](crate::values) need more than `serde` can ask for.
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let word = |text: &str| text.trim().to_lowercase().into_deserializer();
        match (name, &self.value) {
            ("OneOrMany", _) => self
                .walk(self.elements(), |it| visitor.visit_newtype_struct(SeqDeserializer::new(it))),
            ("Dotted", Value::Table(_)) => visitor.visit_newtype_struct(&self.dotted()),
            ("Word", Value::Text(text)) => visitor.visit_newtype_struct(word(text)),
            ("Word", Value::Integer(_) | Value::Flag(_)) => {
                visitor.visit_newtype_struct(word(&self.written))
            }
            ("Word", _) => Err(Fault::custom("a string or a whole number")),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map identifier ignored_any
    }
}

impl IntoDeserializer<'_, Fault> for &Item {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
