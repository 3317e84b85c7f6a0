//! A column's values as the database gives them, and as XML spells them.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use smallvec::{SmallVec, smallvec};

use super::postgres;

pub(super) type Row = Vec<Value>;

/// In the database's own spelling, so that it can go back into a query.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Null,
    Number(Box<str>),
    Text(Box<str>),
    Bytes(Box<[u8]>),
}

impl Value {
    pub fn text(bytes: &[u8]) -> Self {
        Self::Text(String::from_utf8_lossy(bytes).into())
    }

    pub fn float(number: f64) -> Self {
        let text = plain_decimal(number).into();
        if number.is_finite() {
            Self::Number(text)
        } else {
            Self::Text(text)
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Null => &[],
            Self::Number(text) | Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// What a column's type means for the spelling of its values.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Shape {
    Plain,
    Binary,
    /// MySQL's bit fields, which are read as numbers.
    Bits,
    /// May have an exponent.
    Float,
    /// A date and a time; in UTC if it has no offset.
    Timestamp,
    /// `t` or `f`
    Boolean,
    /// `\x00ff`
    Hex,
    /// `-$1,234.50`
    Money,
    /// Filled up with spaces.
    Padded,
    /// `10:00:00+02`
    TimeWithOffset,
    Xml,
    Array(Box<Shape>),
}

impl Shape {
    pub fn is_xml(&self) -> bool {
        match self {
            Self::Array(item) => item.is_xml(),
            _ => *self == Self::Xml,
        }
    }

    /// Nothing for NULL, a text for each item of an array, and else one.
    pub fn spell<'a>(&self, value: &'a Value) -> SmallVec<[Cow<'a, str>; 1]> {
        match (value, self) {
            (Value::Null, _) => SmallVec::new(),
            (Value::Number(digits), _) => smallvec![Cow::from(&**digits)],
            (Value::Bytes(bytes), _) => smallvec![BASE64.encode(bytes).into()],
            (Value::Text(array), Self::Array(shape)) => {
                let respell = |item: String| shape.respell(&item).unwrap_or(item).into();
                postgres::array_items(array)
                    .into_iter()
                    .map(respell)
                    .collect()
            }
            (Value::Text(text), _) => {
                smallvec![self.respell(text).map_or(Cow::from(&**text), Cow::from)]
            }
        }
    }

    /// None where the database's spelling stays: also for odd values, such as a time of `infinity`.
    fn respell(&self, text: &str) -> Option<String> {
        match self {
            Self::Float => text.parse().ok().map(plain_decimal),
            Self::Timestamp => rfc_3339(text),
            Self::Boolean => Some((text == "t").to_string()),
            Self::Hex => Some(BASE64.encode(unhex(text.strip_prefix("\\x")?)?)),
            Self::Money => Some(text.replace(['$', ','], "")),
            Self::Padded => Some(text.trim_end_matches(' ').to_owned()),
            Self::TimeWithOffset => {
                (text.rsplit(['+', '-']).next()?.len() == 2).then(|| format!("{text}:00"))
            }
            Self::Plain | Self::Binary | Self::Bits | Self::Xml | Self::Array(_) => None,
        }
    }
}

fn plain_decimal(number: f64) -> String {
    match number {
        f64::INFINITY => "Infinity".to_owned(),
        f64::NEG_INFINITY => "-Infinity".to_owned(),
        _ => number.to_string(),
    }
}

fn rfc_3339(text: &str) -> Option<String> {
    if let Ok(timestamp) = text.parse::<jiff::Timestamp>() {
        return Some(timestamp.to_string());
    }
    // Not by way of a timestamp, which can't hold the popular 9999-12-31 23:59:59.
    let parts = jiff::fmt::temporal::Pieces::parse(text).ok()?;
    let is_utc = parts
        .to_numeric_offset()
        .is_none_or(|offset| offset.is_zero());
    is_utc.then(|| {
        format!(
            "{}Z",
            parts.date().to_datetime(parts.time().unwrap_or_default())
        )
    })
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(digits: &str) -> Option<Vec<u8>> {
    let byte = |at: usize| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    (0..digits.len()).step_by(2).map(byte).collect()
}
