//! Streaming one table's rows across, and reading them back.

use std::hash::{DefaultHasher, Hash, Hasher};

use futures_util::TryStreamExt;
use sqlx::sqlite::SqliteRow;
use sqlx::{
    AssertSqlSafe, ColumnIndex, Connection, Decode, PgConnection, Row, SqliteConnection, Type,
};

use super::catalog::{Kind, Table};
use crate::store::{Error, Result};

/// A batch ends at either size. Memory holds little more than one batch.
const BATCH_ROWS: usize = 5000;
const BATCH_BYTES: usize = 4 << 20;

#[derive(Hash)]
pub(super) enum Value {
    Null,
    Integer(i64),
    Text(String),
}

impl Value {
    fn read<R: Row>(row: &R, index: usize, kind: Kind) -> sqlx::Result<Self>
    where
        usize: ColumnIndex<R>,
        i64: for<'r> Decode<'r, R::Database> + Type<R::Database>,
        String: for<'r> Decode<'r, R::Database> + Type<R::Database>,
    {
        let value = match kind {
            Kind::Integer => row.try_get::<Option<i64>, _>(index)?.map(Self::Integer),
            Kind::Text => row.try_get::<Option<String>, _>(index)?.map(Self::Text),
        };
        Ok(value.unwrap_or(Self::Null))
    }

    fn integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            _ => None,
        }
    }

    fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// A checksum of a table's rows. It is a sum of hashes, so neither database has to sort them.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Digest {
    pub rows: u64,
    sum_of_hashes: u64,
}

impl Digest {
    pub fn add(&mut self, row: &[Value]) {
        let mut hasher = DefaultHasher::new();
        row.hash(&mut hasher);
        self.rows += 1;
        self.sum_of_hashes = self.sum_of_hashes.wrapping_add(hasher.finish());
    }
}

#[derive(Default)]
pub(super) struct Copied {
    pub digest: Digest,
    pub sanitized_texts: u64,
}

pub(super) async fn copy(
    table: &Table,
    source: &mut SqliteConnection,
    target: &mut PgConnection,
    mut on_rows: impl FnMut(u64),
) -> Result<Copied> {
    let mut copied = Copied::default();
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let mut rows = sqlx::query(AssertSqlSafe(table.select())).fetch(source);
    let unreadable = |cause| Error::Unusable(format!("the file's table {}: {cause}", table.name));
    while let Some(row) = rows.try_next().await.map_err(unreadable)? {
        let mut values = read(table, &row)?;
        for value in &mut values {
            if let Value::Text(text) = value {
                bytes += text.len();
                // As the store does with all text that it writes.
                if text.contains('\0') {
                    *text = text.replace('\0', "\u{fffd}");
                    copied.sanitized_texts += 1;
                }
            }
        }
        copied.digest.add(&values);
        batch.push(values);
        if batch.len() == BATCH_ROWS || bytes >= BATCH_BYTES {
            write(table, &batch, target).await?;
            on_rows(batch.len() as u64);
            (batch, bytes) = (Vec::new(), 0);
        }
    }
    write(table, &batch, target).await?;
    on_rows(batch.len() as u64);
    Ok(copied)
}

/// SQLite lets any column hold any value.
fn read(table: &Table, row: &SqliteRow) -> Result<Vec<Value>> {
    let values = || {
        let columns = table.columns.iter().enumerate();
        columns.map(|(index, column)| Value::read(row, index, column.kind))
    };
    let read = values().zip(&table.columns).map(|(value, column)| {
        value.map_err(|_| {
            let others: Vec<Value> = values().map(|read| read.unwrap_or(Value::Null)).collect();
            let wanted = match column.kind {
                Kind::Integer => "a whole number",
                Kind::Text => "text in UTF-8",
            };
            let (row, column) = (name(table, &others), &column.name);
            Error::Unusable(format!("in {row}, {column} is not {wanted}"))
        })
    });
    read.collect()
}

/// If the server refuses the batch, finds the row that it refuses.
async fn write(table: &Table, batch: &[Vec<Value>], target: &mut PgConnection) -> Result<()> {
    let mut savepoint = target.begin().await?;
    match insert(table, batch, &mut savepoint).await {
        Ok(()) => return Ok(savepoint.commit().await?),
        Err(sqlx::Error::Database(_)) => savepoint.rollback().await?,
        Err(error) => return Err(error.into()),
    }
    for row in batch {
        match insert(table, std::slice::from_ref(row), target).await {
            // The error's own text would give a line of PostgreSQL's source code.
            Err(sqlx::Error::Database(refusal)) => {
                let (row, cause) = (name(table, row), refusal.message());
                return Err(Error::Database(format!("it can't take {row}: {cause}")));
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

async fn insert(table: &Table, rows: &[Vec<Value>], target: &mut PgConnection) -> sqlx::Result<()> {
    let mut query = sqlx::query(AssertSqlSafe(table.insert()));
    for (index, column) in table.columns.iter().enumerate() {
        let values = rows.iter().map(|row| &row[index]);
        query = match column.kind {
            Kind::Integer => query.bind(Vec::from_iter(values.map(Value::integer))),
            Kind::Text => query.bind(Vec::from_iter(values.map(Value::text))),
        };
    }
    query.execute(target).await.map(drop)
}

/// Names a row by its primary key alone, since other columns hold secrets.
fn name(table: &Table, row: &[Value]) -> String {
    let keys = table.columns.iter().zip(row).filter(|pair| pair.0.is_key);
    let keys = keys.map(|(column, value)| match value {
        Value::Null => format!("{} is NULL", column.name),
        Value::Integer(number) => format!("{} = {number}", column.name),
        Value::Text(text) => format!("{} = '{text:.60}'", column.name),
    });
    let keys = keys.collect::<Vec<_>>().join(" and ");
    format!("the row of {} where {keys}", table.name)
}

pub(super) async fn digest(
    table: &Table,
    target: &mut PgConnection,
    mut on_rows: impl FnMut(u64),
) -> Result<Digest> {
    let mut digest = Digest::default();
    let mut rows = sqlx::query(AssertSqlSafe(table.select())).fetch(target);
    while let Some(row) = rows.try_next().await? {
        let columns = table.columns.iter().enumerate();
        let values = columns.map(|(index, column)| Value::read(&row, index, column.kind));
        digest.add(&values.collect::<sqlx::Result<Vec<Value>>>()?);
        if digest.rows % BATCH_ROWS as u64 == 0 {
            on_rows(BATCH_ROWS as u64);
        }
    }
    on_rows(digest.rows % BATCH_ROWS as u64);
    Ok(digest)
}
