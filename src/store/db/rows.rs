//! The result of a query, in the same form from both databases.

use std::ops::Range;

use foldhash::HashMap;

use crate::store::db::columns::{Column, Value};
use crate::store::{Error, Result};

/// All rows share two buffers, so reading a result allocates only for the texts that are kept.
#[derive(Default)]
pub(in crate::store) struct Rows {
    column_names: Vec<String>,
    positions: HashMap<String, usize>,
    /// Row after row.
    values: Vec<StoredValue>,
    texts: String,
}

enum StoredValue {
    Null,
    Integer(i64),
    Text(Range<usize>),
    Unsupported,
}

impl Rows {
    pub(super) fn with_columns<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let column_names = Vec::from_iter(names.into_iter().map(str::to_owned));
        Self {
            positions: column_names.iter().cloned().zip(0..).collect(),
            column_names,
            ..Self::default()
        }
    }

    /// Adds the value of the next column, which after a row's last is the first of a new row.
    pub(super) fn push(&mut self, value: Value) {
        self.values.push(match value {
            Value::Null => StoredValue::Null,
            Value::Integer(number) => StoredValue::Integer(number),
            Value::Text(text) => {
                self.texts.push_str(text);
                StoredValue::Text(self.texts.len() - text.len()..self.texts.len())
            }
            Value::Unsupported => StoredValue::Unsupported,
        });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        let rows = self.values.chunks(self.column_names.len().max(1));
        rows.map(|values| Row { rows: self, values })
    }
}

pub(in crate::store) struct Row<'a> {
    rows: &'a Rows,
    values: &'a [StoredValue],
}

impl Row<'_> {
    /// The value in the column of this name.
    pub fn get<T: Column>(&self, name: &str) -> Result<T> {
        self.get_at(self.position(name)?)
    }

    pub(super) fn get_at<T: Column>(&self, position: usize) -> Result<T> {
        T::decode(self.value(position)?).map_err(|cause| Error::Unreadable {
            column: self.rows.column_names[position].clone(),
            cause: cause.to_string(),
        })
    }

    fn position(&self, name: &str) -> Result<usize> {
        let position = self.rows.positions.get(name).copied();
        position.ok_or_else(|| Error::Database(format!("the result has no column {name}")))
    }

    fn value(&self, position: usize) -> Result<Value<'_>> {
        Ok(match self.values.get(position) {
            Some(StoredValue::Null) => Value::Null,
            Some(StoredValue::Integer(number)) => Value::Integer(*number),
            Some(StoredValue::Text(range)) => Value::Text(&self.rows.texts[range.clone()]),
            Some(StoredValue::Unsupported) => Value::Unsupported,
            None => return Err(Error::Database("the result has too few columns".to_owned())),
        })
    }
}

/// Anything that a row can be read as: a struct by its columns' names, or a tuple by their positions.
pub(in crate::store) trait FromRow: Sized {
    fn from_row(row: &Row) -> Result<Self>;
}

macro_rules! tuples_from_row {
    ($(($($type:ident $position:literal),+))+) => {
        $(impl<$($type: Column),+> FromRow for ($($type,)+) {
            fn from_row(row: &Row) -> Result<Self> {
                Ok(($(row.get_at($position)?,)+))
            }
        })+
    };
}

tuples_from_row! { (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) }

/// Implements [`FromRow`]. Each field is read from the column of its name, and each field after `;`
/// by the given function of the row.
macro_rules! from_row {
    ($type:ty { $($column:ident),* $(; $($field:ident: $read:expr),+)? }) => {
        impl $crate::store::db::rows::FromRow for $type {
            fn from_row(row: &$crate::store::db::rows::Row) -> $crate::store::Result<Self> {
                Ok(Self {
                    $($column: row.get(stringify!($column))?,)*
                    $($($field: {
                        let read: fn(&$crate::store::db::rows::Row) -> $crate::store::Result<_> = $read;
                        read(row)?
                    },)+)?
                })
            }
        }
    };
}

/// Reads a field from the same row as its parent.
pub(in crate::store) fn flatten<T: FromRow>(row: &Row) -> Result<T> {
    T::from_row(row)
}

pub(in crate::store) use from_row;
