//! The read-only transaction of one poll, on any of the databases.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, Fuse};
use futures_util::{StreamExt, TryStreamExt};
use jiff::tz::TimeZone;
use sqlx::{
    AssertSqlSafe, Connection as _, Executor, MySqlConnection, PgConnection, SqlSafeStr,
    SqliteConnection, Statement,
};
use tokio::time::Instant;

use super::encoding::Block;
use super::query::{Column, Dbms, Query};
use super::value::{ColumnType, Row, Value};
use super::zone::Zone;
use super::{mysql, postgres, sqlite};
use crate::sources::Error;

/// How many timestamps one statement converts.
const TIMESTAMPS_PER_QUERY: usize = 500;
const BLOCK_BYTES: usize = 256 << 10;
/// A statement may outlast the deadline by this much, which saves quick ones a round trip each.
const TIMEOUT_TOLERANCE: Duration = Duration::from_millis(100);

/// A read-only transaction. The database itself cancels its statements at the deadline.
pub(super) struct ReadTransaction {
    connection: Connection,
    pub deadline: Instant,
    timeout_set_at: Option<Instant>,
    /// The connection's time zone, as the database names it.
    zone: String,
    /// The zone of timestamps that have none. `None` if they could be UTC or the server's time.
    timestamp_zone: Option<TimeZone>,
}

pub(super) enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
    MySql(MySqlConnection),
}

impl ReadTransaction {
    /// Puts the connection into `zone`. Without one it keeps the server's.
    pub async fn new(
        connection: Connection,
        zone: Option<&Zone>,
        deadline: Instant,
    ) -> Result<Self, Error> {
        let mut this = Self {
            connection,
            deadline,
            timeout_set_at: None,
            zone: String::new(),
            timestamp_zone: zone.map(|zone| zone.rules.clone()),
        };
        let in_key = |error: Error| error.at("time_zone");
        let (name, is_utc) = match (this.dbms(), zone) {
            (Dbms::Sqlite, _) => (Dbms::Sqlite.utc().to_owned(), true),
            (Dbms::Postgres, Some(zone)) => {
                this.set_zone(&zone.postgres_name()).await.map_err(in_key)?;
                return Ok(this);
            }
            (Dbms::MySql, Some(zone)) => {
                // MySQL knows zones by name only if its admin has loaded their tables.
                if zone.is_utc() || this.set_zone(&zone.name()).await.is_err() {
                    let offset = zone.present_offset();
                    this.set_zone(&offset).await.map_err(in_key)?;
                }
                return Ok(this);
            }
            (Dbms::Postgres, None) => this.server_zone(postgres::SERVER_ZONE).await?,
            (Dbms::MySql, None) => this.server_zone(mysql::SERVER_ZONE).await?,
        };
        this.zone = name;
        this.timestamp_zone = (this.timestamp_zone).or(is_utc.then_some(TimeZone::UTC));
        Ok(this)
    }

    /// The name of the connection's zone, and whether it is the same as UTC all year.
    async fn server_zone(&mut self, sql: &str) -> Result<(String, bool), Error> {
        let row = self.one(sql.to_owned(), 2).await?;
        Ok((
            row[0].parse().unwrap_or_default(),
            row[1].parse() == Some(1),
        ))
    }

    pub fn zone(&self) -> &str {
        &self.zone
    }

    /// Changes the zone in which the database computes and writes times. SQLite has only UTC.
    pub async fn set_zone(&mut self, name: &str) -> Result<(), Error> {
        if name == self.zone {
            return Ok(());
        }
        let literal = self.dbms().literal(&Value::Text(name.into()));
        match &mut self.connection {
            Connection::Sqlite(_) => return Ok(()),
            Connection::Postgres(c) => {
                let sql = format!("SET LOCAL timezone = {literal}");
                c.execute(AssertSqlSafe(sql)).await?;
            }
            Connection::MySql(c) => {
                let sql = format!("SET time_zone = {literal}");
                c.execute(AssertSqlSafe(sql)).await?;
            }
        }
        self.zone = name.to_owned();
        Ok(())
    }

    /// MySQL writes a `TIMESTAMP` in the connection's zone without an offset, and only the server
    /// may know that zone's rules.
    pub fn must_convert(&self, query: &Query) -> bool {
        let is_instant = |column: &Column| column.column_type == ColumnType::Timestamp;
        self.dbms() == Dbms::MySql
            && self.zone != Dbms::MySql.utc()
            && query.columns.iter().any(is_instant)
    }

    /// Has the server convert the values in `rows` that it [must](Self::must_convert).
    pub async fn convert_to_utc(&mut self, query: &Query, rows: &mut [Row]) -> Result<(), Error> {
        if !self.must_convert(query) {
            return Ok(());
        }
        let values = rows
            .iter_mut()
            .flat_map(|row| row.iter_mut().zip(&query.columns));
        let mut times = Vec::new();
        for (value, column) in values {
            if let (Value::Text(time), ColumnType::Timestamp) = (value, &column.column_type) {
                times.push(time);
            }
        }
        let distinct: HashSet<Box<str>> = times.iter().map(|time| (**time).clone()).collect();
        let mut converted = HashMap::new();
        for local in Vec::from_iter(distinct).chunks(TIMESTAMPS_PER_QUERY) {
            let literals = local
                .iter()
                .map(|time| Dbms::MySql.literal(&Value::Text(time.clone())));
            let utc = self.one(mysql::to_utc_sql(literals), local.len()).await?;
            converted.extend(local.iter().cloned().zip(utc));
        }
        for time in times {
            if let Some(Value::Text(utc)) = converted.get(&**time) {
                time.clone_from(utc);
            }
        }
        Ok(())
    }

    /// On PostgreSQL, the range of IDs from the oldest transaction that the snapshot sees as open to
    /// the first that it doesn't know.
    pub async fn open_transactions(&mut self) -> Result<Option<Range<u64>>, Error> {
        if self.dbms() != Dbms::Postgres {
            return Ok(None);
        }
        let row = self.one(postgres::OPEN_TRANSACTIONS.to_owned(), 2).await?;
        Ok(row[0]
            .parse()
            .zip(row[1].parse())
            .map(|(min, max)| min..max))
    }

    /// Runs one of Pathbell's own queries that has one row.
    pub async fn one(&mut self, sql: String, columns: usize) -> Result<Row, Error> {
        let mut rows = self.plain_rows(sql, columns).await?;
        rows.pop().ok_or_else(|| sqlx::Error::RowNotFound.into())
    }

    /// Runs one of Pathbell's own queries whose values need no conversion.
    pub async fn plain_rows(&mut self, sql: String, columns: usize) -> Result<Vec<Row>, Error> {
        let query = Query::plain(sql, columns);
        self.rows(&query).await?.try_collect().await
    }

    pub fn dbms(&self) -> Dbms {
        match self.connection {
            Connection::Sqlite(_) => Dbms::Sqlite,
            Connection::Postgres(_) => Dbms::Postgres,
            Connection::MySql(_) => Dbms::MySql,
        }
    }

    /// Prepares `sql` to learn its columns, without running it.
    pub async fn describe(&mut self, sql: &str) -> Result<Query, Error> {
        fn columns<C: sqlx::Column>(
            columns: &[C],
            column_type: fn(&<C::Database as sqlx::Database>::TypeInfo) -> ColumnType,
        ) -> Vec<Column> {
            let column = |column: &C| Column {
                name: column.name().to_owned(),
                column_type: column_type(column.type_info()),
            };
            columns.iter().map(column).collect()
        }
        self.set_timeout().await?;
        let text = AssertSqlSafe(sql).into_sql_str();
        let mut columns = match &mut self.connection {
            Connection::Sqlite(c) => columns(c.prepare(text).await?.columns(), sqlite::column_type),
            Connection::Postgres(c) => {
                columns(c.prepare(text).await?.columns(), postgres::column_type)
            }
            Connection::MySql(c) => columns(c.prepare(text).await?.columns(), mysql::column_type),
        };
        if columns.is_empty() {
            return Err(Error::new("returns no columns; it must be a SELECT"));
        }
        for Column { name, column_type } in &mut columns {
            let Some(zone) = column_type.local_zone_mut() else {
                continue;
            };
            *zone = self.timestamp_zone.clone().ok_or_else(|| {
                Error::new(format_args!(
                    "the column {name:?} is a timestamp without a zone, and the server's zone ({}) \
                     is not UTC; set time_zone to the zone that its values are in, such as \
                     \"UTC\" or \"Europe/Rome\"",
                    self.zone
                ))
            })?;
        }
        Ok(Query {
            sql: sql.to_owned(),
            columns,
        })
    }

    /// Runs the query. Each row has one value for each column.
    pub async fn rows<'a>(
        &'a mut self,
        query: &'a Query,
    ) -> Result<BoxStream<'a, Result<Row, Error>>, Error> {
        fn decoded<'a, R: sqlx::Row>(
            rows: BoxStream<'a, sqlx::Result<R>>,
            columns: &'a [Column],
            value: fn(&R, usize, &ColumnType) -> sqlx::Result<Value>,
        ) -> BoxStream<'a, Result<Row, Error>> {
            let decode = move |row: sqlx::Result<R>| async move {
                // Yield now and then: rows that are always ready would starve other tasks.
                tokio::task::coop::consume_budget().await;
                let row = row?;
                let mut values = Vec::with_capacity(columns.len());
                for (index, column) in columns.iter().enumerate() {
                    values.push(value(&row, index, &column.column_type)?);
                }
                Ok(values)
            };
            rows.then(decode).boxed()
        }
        self.set_timeout().await?;
        let (sql, columns) = (
            sqlx::raw_sql(AssertSqlSafe(query.sql.as_str())),
            &query.columns,
        );
        Ok(match &mut self.connection {
            Connection::Sqlite(c) => decoded(c.fetch(sql), columns, sqlite::value),
            Connection::Postgres(c) => decoded(c.fetch(sql), columns, postgres::value),
            Connection::MySql(c) => decoded(c.fetch(sql), columns, mysql::value),
        })
    }

    /// Runs the query, and gives its rows encoded, some thousands at a time.
    pub async fn blocks<'a>(
        &'a mut self,
        query: &'a Query,
    ) -> Result<BoxStream<'a, Result<Block, Error>>, Error> {
        fn encoded<'a, R: sqlx::Row>(
            rows: BoxStream<'a, sqlx::Result<R>>,
            columns: usize,
            push: impl Fn(&mut Block, &R, usize) -> sqlx::Result<()> + Copy + Send + Sync + 'a,
        ) -> BoxStream<'a, Result<Block, Error>> {
            let next = move |mut rows: Fuse<BoxStream<'a, sqlx::Result<R>>>| async move {
                let mut block = Block::default();
                while block.0.len() < BLOCK_BYTES
                    && let Some(row) = rows.try_next().await?
                {
                    block
                        .push_row(|block| (0..columns).try_for_each(|at| push(block, &row, at)))?;
                }
                Ok((!block.0.is_empty()).then_some((block, rows)))
            };
            stream::try_unfold(rows.fuse(), next).boxed()
        }
        self.set_timeout().await?;
        let sql = sqlx::raw_sql(AssertSqlSafe(query.sql.as_str()));
        let (count, type_of) = (query.columns.len(), |at: usize| {
            &query.columns[at].column_type
        });
        Ok(match &mut self.connection {
            Connection::Sqlite(c) => encoded(c.fetch(sql), count, move |block, row, at| {
                sqlite::value(row, at, type_of(at)).map(|value| block.push_value(&value))
            }),
            Connection::Postgres(c) => encoded(c.fetch(sql), count, postgres::push_value),
            Connection::MySql(c) => encoded(c.fetch(sql), count, move |block, row, at| {
                mysql::value(row, at, type_of(at)).map(|value| block.push_value(&value))
            }),
        })
    }

    /// Collects the rows of one of Pathbell's own small queries.
    pub async fn all(&mut self, sql: &str) -> Result<Vec<Row>, Error> {
        let query = self.describe(sql).await?;
        self.rows(&query).await?.try_collect().await
    }

    /// Sets a statement timeout, since a server keeps running a statement after its client has
    /// left.
    async fn set_timeout(&mut self) -> sqlx::Result<()> {
        if (self.timeout_set_at).is_some_and(|at| at.elapsed() < TIMEOUT_TOLERANCE) {
            return Ok(());
        }
        self.timeout_set_at = Some(Instant::now());
        // Zero would mean no limit, and PostgreSQL accepts at most 24 days.
        let left = (self.deadline - Instant::now()).min(Duration::from_secs(86_400))
            + Duration::from_millis(2);
        match &mut self.connection {
            Connection::Sqlite(_) => Ok(()),
            Connection::Postgres(c) => c
                .execute(AssertSqlSafe(postgres::timeout_sql(left)))
                .await
                .map(drop),
            Connection::MySql(c) => c
                .execute(AssertSqlSafe(mysql::timeout_sql(left)))
                .await
                .map(drop),
        }
    }

    /// Releases the snapshot and its locks, and keeps the connection open.
    pub async fn roll_back(&mut self) -> Result<(), Error> {
        match &mut self.connection {
            Connection::Sqlite(c) => _ = c.execute("ROLLBACK").await?,
            Connection::Postgres(c) => _ = c.execute("ROLLBACK").await?,
            Connection::MySql(c) => _ = c.execute("ROLLBACK").await?,
        }
        Ok(())
    }

    /// Ends the transaction. On PostgreSQL, it returns the connection for another.
    pub async fn into_postgres(mut self) -> Result<Option<PgConnection>, Error> {
        self.roll_back().await?;
        Ok(match self.connection {
            Connection::Postgres(connection) => Some(connection),
            _ => None,
        })
    }

    /// Closes cleanly, so that the server logs no broken connection. All rows have been read, so
    /// errors are ignored.
    pub async fn close(self) {
        let _ = match self.connection {
            Connection::Sqlite(c) => c.close().await,
            Connection::Postgres(mut c) => {
                // A pooler would discard a server connection that is left in a transaction.
                let _ = c.execute("ROLLBACK").await;
                c.close().await
            }
            Connection::MySql(c) => c.close().await,
        };
    }
}
