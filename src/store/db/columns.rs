//! Converts between Rust values and the two column types that both databases share: BIGINT and TEXT.
//!
//! `stored_as!` maps a type to a column.

use std::borrow::Cow;

use compact_str::CompactString;

/// Why a stored value is not one of its type.
pub(in crate::store) type DecodeError = Box<dyn std::error::Error>;

/// A value in a query's result.
#[derive(Clone, Copy)]
pub(in crate::store) enum Value<'a> {
    Null,
    Integer(i64),
    Text(&'a str),
    /// Of a type that the store's tables don't have.
    Unsupported,
}

impl Value<'_> {
    pub fn mismatch(self) -> DecodeError {
        match self {
            Self::Null => "it is NULL".into(),
            _ => "it is of another type".into(),
        }
    }
}

/// An argument of a statement. PostgreSQL needs the type of a NULL too.
#[derive(Clone, PartialEq)]
pub(in crate::store) enum Cell {
    Integer(Option<i64>),
    Text(Option<CompactString>),
}

impl Cell {
    pub(super) fn integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => *number,
            Self::Text(_) => None,
        }
    }

    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => text.as_deref(),
            Self::Integer(_) => None,
        }
    }
}

pub(in crate::store) trait Argument: Sync {
    fn cell(&self) -> Cell;
}

/// A value that is stored in one column.
pub(in crate::store) trait Column: Argument + Sized {
    const NULL: Cell;

    fn decode(value: Value) -> Result<Self, DecodeError>;
}

/// PostgreSQL's text can't hold NUL, so it becomes U+FFFD.
pub(super) fn without_nul(text: &str) -> Cow<'_, str> {
    match memchr::memchr(0, text.as_bytes()).is_some() {
        true => text.replace('\0', "\u{fffd}").into(),
        false => text.into(),
    }
}

impl Argument for &str {
    fn cell(&self) -> Cell {
        Cell::Text(Some(without_nul(self).into()))
    }
}

impl<T: Column> Argument for Option<T> {
    fn cell(&self) -> Cell {
        self.as_ref().map_or(T::NULL, T::cell)
    }
}

impl<T: Column> Column for Option<T> {
    const NULL: Cell = T::NULL;

    fn decode(value: Value) -> Result<Self, DecodeError> {
        match value {
            Value::Null => Ok(None),
            _ => T::decode(value).map(Some),
        }
    }
}

/// Implements [`Column`] by two functions: to the content of a `Cell::$kind`, and from that of a
/// `Value::$kind`.
macro_rules! stored_as {
    ($type:ty, $kind:ident, $write:expr, $read:expr) => {
        const _: () = {
            use $crate::store::db::columns::{Argument, Cell, Column, DecodeError, Value, apply};

            impl Argument for $type {
                fn cell(&self) -> Cell {
                    Cell::$kind(apply(self, $write))
                }
            }

            impl Column for $type {
                const NULL: Cell = Cell::$kind(None);

                fn decode(value: Value) -> std::result::Result<Self, DecodeError> {
                    match value {
                        Value::$kind(stored) => apply(stored, $read),
                        other => Err(other.mismatch()),
                    }
                }
            }
        };
    };
}

/// Gives a closure in `stored_as!` the type of its parameter.
pub(in crate::store) fn apply<T, U>(value: T, function: impl FnOnce(T) -> U) -> U {
    function(value)
}

/// Stores enums as the names of their variants.
macro_rules! stored_as_name {
    ($($type:ty),+) => {
        $($crate::store::db::columns::stored_as!(
            $type, Text, |value| Some(value.into_str().into()), |text| Ok(text.parse()?)
        );)+
    };
}

/// A row for a multi-row statement.
macro_rules! row {
    ($($value:expr),+ $(,)?) => {
        [$($crate::store::db::columns::Argument::cell(&$value)),+]
    };
}

/// Column names with their values: `columns! { user { email, admin }; id = next_id }`.
macro_rules! columns {
    ($($record:ident { $($field:ident),+ }),* $(; $($name:ident = $value:expr),+)?) => {{
        use $crate::store::db::columns::Argument;
        vec![
            $($((stringify!($field), $record.$field.cell()),)+)*
            $($((stringify!($name), $value.cell()),)+)?
        ]
    }};
}

pub(in crate::store) type Columns = Vec<(&'static str, Cell)>;

pub(in crate::store) use {columns, row, stored_as, stored_as_name};
