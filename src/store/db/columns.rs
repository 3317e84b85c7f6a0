//! Converts between Rust values and the two column types that both databases share: BIGINT and TEXT.
//!
//! `stored_as!` maps a type to a column, and `from_row!` a struct to a row. An ad-hoc row is a tuple.

use std::borrow::Cow;

use sqlx::any::{AnyRow, AnyTypeInfo, AnyValueRef};
use sqlx::error::BoxDynError;
use sqlx::{Any, Decode, FromRow, Row, Type, ValueRef};

use crate::store::Error;

/// An argument of a statement. PostgreSQL needs the type of a NULL too.
#[derive(Clone, PartialEq)]
pub(in crate::store) enum Cell {
    Integer(Option<i64>),
    Text(Option<Cow<'static, str>>),
}

impl Cell {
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

    fn decode(value: AnyValueRef<'_>) -> Result<Self, BoxDynError>;
}

/// Anything that a row can be read as.
pub(in crate::store) trait Record: for<'r> FromRow<'r, AnyRow> {}

impl<T: for<'r> FromRow<'r, AnyRow>> Record for T {}

/// Lets sqlx decode any [`Column`], including those for which the orphan rule forbids [`Decode`].
pub(super) struct Stored<T>(pub T);

impl<T: Column> Decode<'_, Any> for Stored<T> {
    fn decode(value: AnyValueRef<'_>) -> Result<Self, BoxDynError> {
        T::decode(value).map(Self)
    }
}

impl<T> Type<Any> for Stored<T> {
    fn type_info() -> AnyTypeInfo {
        <String as Type<Any>>::type_info()
    }

    /// Decoding checks the type.
    fn compatible(_: &AnyTypeInfo) -> bool {
        true
    }
}

/// Gives a closure in `stored_as!` the type of its parameter.
pub(in crate::store) fn apply<T, U>(value: &T, function: impl Fn(&T) -> U) -> U {
    function(value)
}

pub(in crate::store) fn get<T: Column>(row: &AnyRow, name: &str) -> sqlx::Result<T> {
    row.try_get(name).map(|Stored(value)| value)
}

/// Reads a field from the same row as its parent.
pub(in crate::store) fn flatten<T: Record>(row: &AnyRow) -> sqlx::Result<T> {
    T::from_row(row)
}

/// Reads a row. An error names the unreadable column, even one that was read by position.
pub(in crate::store) fn decode_row<T: Record>(row: &AnyRow) -> Result<T, Error> {
    T::from_row(row).map_err(|error| match error {
        sqlx::Error::ColumnDecode { index, source } => {
            let column = index
                .parse()
                .ok()
                .and_then(|at: usize| row.columns().get(at));
            let column = column.map_or(index.trim_matches('"'), sqlx::Column::name);
            Error::Unreadable {
                column: column.to_owned(),
                cause: source.to_string(),
            }
        }
        error => error.into(),
    })
}

/// PostgreSQL's text can't hold NUL, so it becomes U+FFFD.
pub(super) fn without_nul(text: &str) -> String {
    match memchr::memchr(0, text.as_bytes()).is_some() {
        true => text.replace('\0', "\u{fffd}"),
        false => text.to_owned(),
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

    fn decode(value: AnyValueRef<'_>) -> Result<Self, BoxDynError> {
        (!value.is_null()).then(|| T::decode(value)).transpose()
    }
}

/// Implements [`Column`] by a function to a `Cell::$kind`'s content and one from the `$raw` value.
/// Unless the type is `foreign`, it implements sqlx's traits too.
macro_rules! stored_as {
    (foreign $type:ty, $kind:ident($raw:ty), $write:expr, $read:expr) => {
        const _: () = {
            use $crate::store::db::columns::{Argument, Cell, Column};
            use sqlx::error::BoxDynError;

            impl Argument for $type {
                fn cell(&self) -> Cell {
                    Cell::$kind($crate::store::db::columns::apply(self, $write))
                }
            }

            impl Column for $type {
                const NULL: Cell = Cell::$kind(None);

                fn decode(value: sqlx::any::AnyValueRef<'_>) -> std::result::Result<Self, BoxDynError> {
                    let read: fn($raw) -> std::result::Result<Self, BoxDynError> = $read;
                    let raw: Option<$raw> = sqlx::Decode::<sqlx::Any>::decode(value)?;
                    read(raw.ok_or("it is NULL")?)
                }
            }
        };
    };
    ($type:ty, $kind:ident($raw:ty), $write:expr, $read:expr) => {
        $crate::store::db::columns::stored_as!(foreign $type, $kind($raw), $write, $read);

        impl sqlx::Type<sqlx::Any> for $type {
            fn type_info() -> sqlx::any::AnyTypeInfo {
                <$raw as sqlx::Type<sqlx::Any>>::type_info()
            }

            fn compatible(column: &sqlx::any::AnyTypeInfo) -> bool {
                <$raw as sqlx::Type<sqlx::Any>>::compatible(column)
            }
        }

        impl sqlx::Decode<'_, sqlx::Any> for $type {
            fn decode(value: sqlx::any::AnyValueRef<'_>) -> std::result::Result<Self, sqlx::error::BoxDynError> {
                $crate::store::db::columns::Column::decode(value)
            }
        }
    };
}

/// Stores enums as the names of their variants.
macro_rules! stored_as_name {
    ($($type:ty),+) => {
        $($crate::store::db::columns::stored_as!(
            $type, Text(String), |value| Some(value.into_str().into()), |text| Ok(text.parse()?)
        );)+
    };
}

/// Implements [`FromRow`]. Each field is read from the column of its name,
/// and each field after `;` by the given function of the row.
macro_rules! from_row {
    ($type:ty { $($column:ident),* $(; $($field:ident: $read:expr),+)? }) => {
        impl sqlx::FromRow<'_, sqlx::any::AnyRow> for $type {
            fn from_row(row: &sqlx::any::AnyRow) -> sqlx::Result<Self> {
                Ok(Self {
                    $($column: $crate::store::db::columns::get(row, stringify!($column))?,)*
                    $($($field: $read(row)?,)+)?
                })
            }
        }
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

pub(in crate::store) use {columns, from_row, row, stored_as, stored_as_name};
