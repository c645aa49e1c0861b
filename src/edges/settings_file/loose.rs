//! Deserializes TOML values into the settings types. Version 1 of the file formats is lenient about
//! types. It accepts a number in quotes, a single value for a list of one, a table for a list of
//! `NAME=VALUE` pairs, and `false` for a key that is not set.

use serde::de::value::{Error as Problem, SeqDeserializer};
use serde::de::{self, Deserializer, Error as _, IntoDeserializer, MapAccess, Visitor};
use serde::forward_to_deserialize_any;
use toml::Value;

use super::Section;
use crate::core::error::{Error, printable};

/// Flattens a value into strings, as it would be written on a command line.
pub fn words(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::Table(pairs) => pairs
            .iter()
            .map(|(name, value)| format!("{name}={}", words(value).join(",")))
            .collect(),
        other => vec![other.to_string()],
    }
}

/// A deserializer that takes the fields of the target struct out of a section, and leaves the other
/// keys.
pub struct Fields<'s> {
    section: &'s mut Section,
    names: &'static [&'static str],
    /// The key and the value being read.
    current: Option<(&'static str, Value)>,
}

impl<'s> Fields<'s> {
    pub fn new(section: &'s mut Section) -> Self {
        Self {
            section,
            names: &[],
            current: None,
        }
    }

    pub fn fault(&self, problem: &Problem) -> Error {
        let (key, found) = self
            .current
            .as_ref()
            .map_or(("", String::new()), |(key, value)| {
                (key, words(value).join(","))
            });
        self.section.fault(
            key,
            format!(
                "invalid value '{:.60}' for {key}: {problem}",
                printable(&found)
            ),
        )
    }
}

impl<'de> Deserializer<'de> for &mut Fields<'_> {
    type Error = Problem;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.names = names;
        visitor.visit_map(self)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Problem> {
        Err(Problem::custom("settings are a struct with named fields"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for &mut Fields<'_> {
    type Error = Problem;

    fn next_key_seed<K: de::DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Problem> {
        while let Some(&name) = self.names.split_off_first() {
            let is_set =
                |value: &Value| *value != Value::Boolean(false) && !words(value).is_empty();
            if let Some(value) = self.section.take(name).filter(is_set) {
                self.current = Some((name, value));
                return seed.deserialize(name.into_deserializer()).map(Some);
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: de::DeserializeSeed<'de>>(
        &mut self,
        seed: V,
    ) -> Result<V::Value, Problem> {
        seed.deserialize(Loose(
            self.current
                .as_ref()
                .map_or(true.into(), |(_, value)| value.clone()),
        ))
    }
}

/// A deserializer that converts one value to whichever type the field expects.
struct Loose(Value);

impl Loose {
    fn word(&self) -> Result<String, Problem> {
        let word = <[String; 1]>::try_from(words(&self.0))
            .ok()
            .filter(|_| !self.0.is_bool());
        word.map(|[word]| word)
            .ok_or_else(|| Problem::custom("expected one value"))
    }
}

impl IntoDeserializer<'_, Problem> for Loose {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parsed {
    ($($method:ident $visit:ident $expected:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            visitor.$visit(self.word()?.parse().map_err(|_| Problem::custom($expected))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Loose {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_string(self.word()?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_bool(
            self.0
                .as_bool()
                .ok_or_else(|| Problem::custom("expected true or false"))?,
        )
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let items = if self.0.is_bool() {
            vec![self.0]
        } else {
            words(&self.0).into_iter().map(Value::from).collect()
        };
        visitor.visit_seq(SeqDeserializer::new(items.into_iter().map(Self)))
    }

    parsed! {
        deserialize_u8 visit_u64 "expected a whole number of 0 or more";
        deserialize_u16 visit_u64 "expected a whole number of 0 or more";
        deserialize_u32 visit_u64 "expected a whole number of 0 or more";
        deserialize_u64 visit_u64 "expected a whole number of 0 or more";
        deserialize_f64 visit_f64 "expected a number";
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 char str string bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct
        map struct enum identifier ignored_any
    }
}
