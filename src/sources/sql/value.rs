//! Column values, and their conversion to text for XML.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::civil::{Date, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use smallvec::{SmallVec, smallvec};

pub(super) type Row = Vec<Value>;

/// A value in the database's own format, so that it can be put back into a query.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Null,
    Number(Box<str>),
    Text(Box<str>),
    Bytes(Box<[u8]>),
}

impl Value {
    pub fn text(bytes: &[u8]) -> Self {
        // The strict check is much faster than the lossy one.
        let lossy = |_| String::from_utf8_lossy(bytes).into();
        Self::Text(str::from_utf8(bytes).map_or_else(lossy, Box::from))
    }

    pub fn float(number: f64) -> Self {
        let text = plain_decimal(number).into();
        if number.is_finite() {
            Self::Number(text)
        } else {
            Self::Text(text)
        }
    }

    pub fn parse<T: std::str::FromStr>(&self) -> Option<T> {
        str::from_utf8(self.bytes()).ok()?.parse().ok()
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Null => &[],
            Self::Number(text) | Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// A class of column types whose values are converted in the same way.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum ColumnType {
    Plain,
    Binary,
    /// MySQL's bit fields, which are read as numbers.
    Bits,
    /// May have an exponent.
    Float,
    /// An instant: a date and a time, in UTC if it has no offset.
    Timestamp,
    /// A date and a time that the database holds without a zone, and the zone it is taken to be in.
    LocalTimestamp(TimeZone),
    /// `t` or `f`
    Boolean,
    /// `\x00ff`
    Hex,
    /// `-$1,234.50`
    Money,
    /// Padded with spaces.
    Padded,
    /// `10:00:00+02`
    TimeWithOffset,
    Xml,
    /// Named in `json_columns`.
    Json,
    Array(Box<ColumnType>),
}

impl ColumnType {
    /// The type of an array's items, or else the type itself.
    pub fn item(&self) -> &Self {
        match self {
            Self::Array(item) => item.item(),
            _ => self,
        }
    }

    pub fn make_json(&mut self) {
        match self {
            Self::Array(item) => item.make_json(),
            _ => *self = Self::Json,
        }
    }

    pub fn local_zone_mut(&mut self) -> Option<&mut TimeZone> {
        match self {
            Self::Array(item) => item.local_zone_mut(),
            Self::LocalTimestamp(zone) => Some(zone),
            _ => None,
        }
    }

    /// The texts of a value: none for NULL, one for each item of an array, and otherwise one.
    pub fn texts<'a>(&self, value: &'a Value) -> SmallVec<[Cow<'a, str>; 1]> {
        match (value, self) {
            (Value::Null, _) => SmallVec::new(),
            (Value::Text(json), Self::Json) if json.trim() == "null" => SmallVec::new(),
            (Value::Number(digits), _) => smallvec![Cow::from(&**digits)],
            (Value::Bytes(bytes), _) => smallvec![BASE64.encode(bytes).into()],
            (Value::Text(array), Self::Array(column_type)) => {
                let convert = |item: String| column_type.convert(&item).unwrap_or(item).into();
                array_items(array).into_iter().map(convert).collect()
            }
            (Value::Text(text), _) => {
                smallvec![self.convert(text).map_or(Cow::from(&**text), Cow::from)]
            }
        }
    }

    /// `None` keeps the database's text. That includes special values, such as a time of
    /// `infinity`.
    fn convert(&self, text: &str) -> Option<String> {
        match self {
            Self::Float => text.parse().ok().map(plain_decimal),
            Self::Timestamp => rfc_3339(text, &TimeZone::UTC),
            Self::LocalTimestamp(zone) => rfc_3339(text, zone),
            Self::Boolean => Some((text == "t").to_string()),
            Self::Hex => Some(BASE64.encode(unhex(text.strip_prefix("\\x")?)?)),
            Self::Money => Some(text.replace(['$', ','], "")),
            Self::Padded => Some(text.trim_end_matches(' ').to_owned()),
            Self::TimeWithOffset => {
                (text.rsplit(['+', '-']).next()?.len() == 2).then(|| format!("{text}:00"))
            }
            Self::Plain | Self::Binary | Self::Bits | Self::Xml | Self::Json | Self::Array(_) => {
                None
            }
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

/// Converts to UTC. `zone` applies if the text has no offset.
fn rfc_3339(text: &str, zone: &TimeZone) -> Option<String> {
    // The common sentinel 9999-12-31 23:59:59 is beyond jiff's `Timestamp`, so this computes with
    // civil times. East of Greenwich, PostgreSQL even writes it in the year 10000.
    let overflow = text.strip_prefix("10000-01-01");
    let text = overflow.map_or(text.to_owned(), |time| format!("{}{time}", Date::MAX));
    let parts = Pieces::parse(&text).ok()?;
    let local = parts.date().to_datetime(parts.time().unwrap_or_default());
    let Some(offset) = parts.to_numeric_offset() else {
        // In the hour that repeats when clocks go back, PostgreSQL too takes the later instant.
        let instant = zone.to_ambiguous_timestamp(local).later().ok();
        let utc = instant.map(|instant| TimeZone::UTC.to_datetime(instant));
        return Some(format!("{}Z", utc.unwrap_or(local)));
    };
    let shift = i64::from(offset.seconds()) - if overflow.is_some() { 86_400 } else { 0 };
    let utc: DateTime = local
        .checked_sub(jiff::SignedDuration::from_secs(shift))
        .ok()?;
    Some(format!("{utc}Z"))
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(digits: &str) -> Option<Vec<u8>> {
    let byte = |at: usize| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// The items of a PostgreSQL array such as `{{1,NULL},{"a \"b\"",4}}`, in order and without the NULLs.
fn array_items(array: &str) -> Vec<String> {
    // Bounds may come first, as in `[0:1]={1,2}`. The catalog's vectors have spaces and no braces.
    let Some((_, items)) = array.split_once('{') else {
        return array.split_whitespace().map(str::to_owned).collect();
    };
    let mut found = Vec::new();
    let mut item = String::new();
    let (mut in_quotes, mut was_quoted) = (false, false);
    let mut characters = items.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => item.extend(characters.next()),
            '"' => (in_quotes, was_quoted) = (!in_quotes, true),
            '{' | '}' | ',' if !in_quotes => {
                let item = std::mem::take(&mut item);
                if std::mem::take(&mut was_quoted) || !matches!(item.as_str(), "" | "NULL") {
                    found.push(item);
                }
            }
            _ => item.push(character),
        }
    }
    found
}
