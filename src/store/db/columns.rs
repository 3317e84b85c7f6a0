//! Rust values as the two column types that both databases share: BIGINT and TEXT.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;

use sqlx::Row;
use sqlx::any::AnyRow;

use crate::engine::health::Status;
use crate::engine::{
    Detail, Ending, Frequency, Language, Latest, OnGone, Phase, Repeat, ReportPace,
};
use crate::model::{ChannelKind, Id, Mode, Namespaces, NoticeKind, Span, Time};
use crate::qoi::{self, AdaptationOutcome, Expectation, ExpectationState, Mechanism};
use crate::store::{ChannelState, Error, Purpose, ReportState, Result, UserStatus};

/// An argument of a statement. PostgreSQL needs the type of a NULL too.
#[derive(Clone, PartialEq)]
pub(in crate::store) enum Cell {
    Integer(Option<i64>),
    Text(Option<Cow<'static, str>>),
}

pub(in crate::store) trait Argument: Sync {
    fn cell(&self) -> Cell;
}

pub(in crate::store) trait Column: Argument + Sized {
    const NULL: Cell;

    fn read_nullable(row: &AnyRow, name: &str) -> Result<Option<Self>>;

    fn read(row: &AnyRow, name: &str) -> Result<Self> {
        Self::read_nullable(row, name)?.ok_or_else(|| unreadable(name, "it is NULL"))
    }
}

/// What a row is read as.
pub(in crate::store) trait Record: Sized {
    fn from_row(row: &AnyRow) -> Result<Self>;
}

/// Reads a struct from the columns named as its fields, and the fields after `;` from the same row.
macro_rules! record {
    ($type:ty { $($column:ident),* $(; $($part:ident),+)? }) => {
        impl $crate::store::db::columns::Record for $type {
            fn from_row(row: &sqlx::any::AnyRow) -> $crate::store::Result<Self> {
                Ok(Self {
                    $($column: $crate::store::db::columns::Column::read(row, stringify!($column))?,)*
                    $($($part: $crate::store::db::columns::Record::from_row(row)?,)+)?
                })
            }
        }
    };
}

pub(in crate::store) use record;

/// A row whose one column is named `value`.
pub(in crate::store) struct Single<T>(pub T);

impl<T: Column> Record for Single<T> {
    fn from_row(row: &AnyRow) -> Result<Self> {
        T::read(row, "value").map(Self)
    }
}

fn unreadable(column: &str, cause: impl ToString) -> Error {
    Error::Unreadable {
        column: column.to_owned(),
        cause: cause.to_string(),
    }
}

impl Argument for &str {
    fn cell(&self) -> Cell {
        // PostgreSQL's text can't hold NUL.
        let text = match self.as_bytes().contains(&0) {
            true => self.replace('\0', "\u{fffd}"),
            false => self.to_string(),
        };
        Cell::Text(Some(text.into()))
    }
}

impl<T: Column> Argument for Option<T> {
    fn cell(&self) -> Cell {
        self.as_ref().map_or(T::NULL, T::cell)
    }
}

impl<T: Column> Column for Option<T> {
    const NULL: Cell = T::NULL;

    fn read_nullable(row: &AnyRow, name: &str) -> Result<Option<Self>> {
        T::read_nullable(row, name).map(Some)
    }
}

macro_rules! integer_column {
    ($type:ty, $write:expr, $read:expr) => {
        impl Argument for $type {
            fn cell(&self) -> Cell {
                let write: fn($type) -> i64 = $write;
                Cell::Integer(Some(write(*self)))
            }
        }

        impl Column for $type {
            const NULL: Cell = Cell::Integer(None);

            fn read_nullable(row: &AnyRow, name: &str) -> Result<Option<Self>> {
                Ok(row.try_get::<Option<i64>, _>(name)?.map($read))
            }
        }
    };
}

integer_column!(i64, |number| number, std::convert::identity);
integer_column!(bool, i64::from, |number| number != 0);
integer_column!(Id, |id| id.0, Id);
integer_column!(Time, |time| time.0, Time);
integer_column!(Span, |span| span.0, Span);
integer_column!(
    Repeat,
    |repeat| match repeat {
        Repeat::Never => 0,
        Repeat::After(pause) => pause.0,
    },
    |number| match number {
        0 => Repeat::Never,
        _ => Repeat::After(Span(number)),
    }
);

integer_column!(
    Frequency,
    |frequency| match frequency {
        Frequency::Every(pause) => pause.0,
        Frequency::Daily(minutes) => -1 - i64::from(minutes),
    },
    |number| match number {
        0.. => Frequency::Every(Span(number)),
        _ => Frequency::Daily((-1 - number) as u16),
    }
);

macro_rules! text_column {
    ($type:ty, $write:expr, $read:expr) => {
        impl Argument for $type {
            fn cell(&self) -> Cell {
                let write: fn(&$type) -> Cell = $write;
                write(self)
            }
        }

        impl Column for $type {
            const NULL: Cell = Cell::Text(None);

            fn read_nullable(row: &AnyRow, name: &str) -> Result<Option<Self>> {
                let text: Option<String> = row.try_get(name)?;
                let read = text.map($read).transpose();
                read.map_err(|cause| unreadable(name, cause))
            }
        }
    };
}

text_column!(String, |text| text.as_str().cell(), Ok::<_, String>);
text_column!(Vec<Id>, |ids| joined(ids.iter().map(|id| id.0)), |text| {
    split(&text, Id)
});
text_column!(
    Vec<Time>,
    |times| joined(times.iter().map(|time| time.0)),
    |text| split(&text, Time)
);

fn joined(numbers: impl Iterator<Item = i64>) -> Cell {
    let mut text = String::new();
    for number in numbers {
        write!(text, "{number} ").ok();
    }
    text.pop();
    Cell::Text(Some(text.into()))
}

fn split<T>(
    text: &str,
    wrap: fn(i64) -> T,
) -> std::result::Result<Vec<T>, std::num::ParseIntError> {
    text.split_whitespace()
        .map(|number| number.parse().map(wrap))
        .collect()
}

/// A [`ReportPace`] as the key of a queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PaceKey(pub ReportPace);

text_column!(
    PaceKey,
    |PaceKey(pace)| {
        if *pace == ReportPace::default() {
            return Cell::Text(Some("/".into()));
        }
        let [frequency, gather] = [
            pace.frequency.map(String::from),
            pace.gather.map(String::from),
        ]
        .map(Option::unwrap_or_default);
        Cell::Text(Some(format!("{frequency}/{gather}").into()))
    },
    |text| {
        let (frequency, gather) = text.split_once('/').ok_or("it has no slash")?;
        Ok::<_, &str>(PaceKey(ReportPace {
            frequency: frequency.parse().ok(),
            gather: gather.parse().ok(),
        }))
    }
);

macro_rules! json_columns {
    ($($type:ty),+) => {
        $(text_column!($type, |value| Cell::Text(serde_json::to_string(value).ok().map(Cow::Owned)), |text| serde_json::from_str(&text));)+
    };
}

json_columns!(BTreeMap<String, f64>, Detail, Language, Namespaces, ExpectationState, qoi::SourceQualityState, Vec<qoi::Advice>, Vec<Expectation>);

macro_rules! word_columns {
    ($($type:ty),+) => {
        $(text_column!($type, |word| Cell::Text(Some(word.into_str().into())), |text| text.parse());)+
    };
}

word_columns!(
    ChannelKind,
    ChannelState,
    Ending,
    Latest,
    Mechanism,
    Mode,
    NoticeKind,
    OnGone,
    AdaptationOutcome,
    Phase,
    Purpose,
    ReportState,
    UserStatus,
    Status
);
