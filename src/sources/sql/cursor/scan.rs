//! Queries for ranges of the cursor's column, and the batch of rows that they fill.

use futures_util::TryStreamExt;

use crate::sources::Error;
use crate::sources::fingerprint::digest;
use crate::sources::sql::meter::SizeMeter;
use crate::sources::sql::query::Query;
use crate::sources::sql::transaction::ReadTransaction;
use crate::sources::sql::value::{Row, Value};

/// Comparisons of the cursor's column with literals, as in `(">=", Some("7"))`. One without a
/// literal always holds.
pub(super) type Bounds<'a> = [(&'a str, Option<&'a str>)];

pub(super) struct Scan<'a> {
    pub transaction: &'a mut ReadTransaction,
    pub query: &'a Query,
    /// The index of the cursor's column.
    pub index: usize,
    pub overlap: usize,
}

impl Scan<'_> {
    pub fn column(&self) -> String {
        let column = &self.query.columns[self.index];
        self.transaction.dbms().reference(column)
    }

    /// `None` for MySQL's zero date, which is read as NULL though it passes `IS NOT NULL`.
    pub fn literal(&self, value: &Value) -> Option<String> {
        (*value != Value::Null).then(|| self.transaction.dbms().literal(value))
    }

    pub fn condition(&self, bounds: &Bounds) -> String {
        let column = self.column();
        let mut condition = format!("{column} IS NOT NULL");
        for (operator, literal) in bounds {
            if let Some(literal) = literal {
                condition += &format!(" AND {column} {operator} {literal}");
            }
        }
        condition
    }

    /// The rows within `bounds`, in the cursor's order. `rest` follows ORDER BY, as in
    /// `DESC LIMIT 1`.
    pub fn select(&self, bounds: &Bounds, rest: &str) -> Query {
        let (condition, column) = (self.condition(bounds), self.column());
        (self.query).filtered(&format!("{condition} ORDER BY {column} {rest}"))
    }

    /// The cursor's value and the hash of each row that [`select`](Self::select) finds.
    pub async fn hashes(
        &mut self,
        bounds: &Bounds<'_>,
        rest: &str,
    ) -> Result<Vec<(Value, u64)>, Error> {
        let (query, index) = (self.select(bounds, rest), self.index);
        let rows = self.transaction.rows(&query).await?;
        let summary = |row: Row| (row[index].clone(), hash(&row));
        rows.map_ok(summary).try_collect().await
    }

    /// The cursor's value in the first row that [`select`](Self::select) finds.
    pub async fn value(
        &mut self,
        bounds: &Bounds<'_>,
        rest: &str,
    ) -> Result<Option<String>, Error> {
        let rows = self.hashes(bounds, rest).await?;
        Ok(rows.first().and_then(|(value, _)| self.literal(value)))
    }

    pub async fn last_value(&mut self, bounds: &Bounds<'_>) -> Result<Option<String>, Error> {
        self.value(bounds, "DESC LIMIT 1").await
    }
}

/// The rows that one poll emits.
pub(super) struct Batch<'a, 'c> {
    pub rows: Vec<Row>,
    pub max_rows: usize,
    pub meter: &'a mut SizeMeter<'c>,
    pub has_backlog: bool,
    pub starts_over: bool,
}

impl<'a, 'c> Batch<'a, 'c> {
    pub fn new(max_rows: usize, meter: &'a mut SizeMeter<'c>) -> Self {
        Self {
            rows: Vec::new(),
            max_rows,
            meter,
            has_backlog: false,
            starts_over: false,
        }
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= self.max_rows
    }

    pub fn push(&mut self, row: Row) -> Result<(), Error> {
        self.meter.count(&row)?;
        self.rows.push(row);
        Ok(())
    }
}

pub(super) fn hash(row: &[Value]) -> u64 {
    // 0xFF is not valid UTF-8, so NULL differs from every text, even the empty one.
    let parts = row.iter().map(|value| {
        if *value == Value::Null {
            &[0xFF]
        } else {
            value.bytes()
        }
    });
    digest(parts) as u64
}
