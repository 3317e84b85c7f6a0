//! Values that JSON and TOML hold as strings, such as `"30s"`.

use std::fmt;

use serde::de::{Deserializer, Error, Visitor};

/// Implements `Serialize`, `Deserialize` and `Into<String>` for a type with `FromStr` and
/// `Display`.
///
/// `$expected` completes the error for a value that is not a string: `hold = 30` gives "expected a
/// duration such as "30s"". serde_with's `DeserializeFromStr` has a fixed text there, so it cannot
/// replace this macro.
macro_rules! serde_as_string {
    ($type:ty, $expected:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                $crate::model::deserialize_text(input, $expected, str::parse)
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }
    };
}

pub(crate) use serde_as_string;

type Parse<T> = fn(&str) -> Result<T, String>;

pub(crate) fn deserialize_text<'de, D: Deserializer<'de>, T>(
    input: D,
    expected: &'static str,
    parse: Parse<T>,
) -> Result<T, D::Error> {
    input.deserialize_str(TextVisitor { expected, parse })
}

struct TextVisitor<T> {
    expected: &'static str,
    parse: Parse<T>,
}

impl<T> Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        (self.parse)(text).map_err(E::custom)
    }
}
