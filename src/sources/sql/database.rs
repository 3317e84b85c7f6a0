//! One interface to SQLite, PostgreSQL and MySQL.

use std::path::Path;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, Executor, MySqlConnection, PgConnection,
    SqlSafeStr, SqliteConnection, Statement,
};
use tokio::time::Instant;

use super::sandbox::{self, FILE_PARAMETERS};
use super::value::{ColumnType, Row, Value, hex};
use super::{mysql, postgres, sqlite};
use crate::net::database_url;
use crate::sources::Error;
use crate::sources::poll::PollContext;
use crate::sources::sandbox::Access;

#[derive(Clone)]
pub(super) enum Database {
    Sqlite(SqliteConnectOptions),
    Postgres(PgConnectOptions),
    MySql(MySqlConnectOptions),
}

impl Database {
    pub fn new(url: &str, folder: &Path, access: &Access) -> Result<Self, Error> {
        match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("sqlite") => sqlite::options(url, folder).map(Self::Sqlite),
            Some("postgres" | "postgresql") => {
                server_options(url, folder, access).map(Self::Postgres)
            }
            Some("mysql" | "mariadb") => server_options(url, folder, access).map(Self::MySql),
            _ => Err(Error::new(
                "must start with sqlite:, postgres:// or mysql://",
            )),
        }
    }

    pub fn dbms(&self) -> Dbms {
        match self {
            Self::Sqlite(_) => Dbms::Sqlite,
            Self::Postgres(_) => Dbms::Postgres,
            Self::MySql(_) => Dbms::MySql,
        }
    }

    pub fn location(&self) -> String {
        let server = |scheme: &str,
                      socket: Option<&std::path::PathBuf>,
                      host: &str,
                      port: u16,
                      name: Option<&str>| {
            let host = socket.map_or(host.into(), |path| path.to_string_lossy());
            format!("{scheme}://{host}:{port}/{}", name.unwrap_or_default())
        };
        match self {
            Self::Sqlite(o) => format!("sqlite:{}", o.get_filename().display()),
            Self::Postgres(o) => server(
                "postgres",
                o.get_socket(),
                o.get_host(),
                o.get_port(),
                o.get_database(),
            ),
            Self::MySql(o) => server(
                "mysql",
                o.get_socket(),
                o.get_host(),
                o.get_port(),
                o.get_database(),
            ),
        }
    }

    /// For SQLite, checks the file against the sandbox and uses its resolved path.
    pub fn checked(self, access: &Access) -> Result<Self, Error> {
        let Self::Sqlite(options) = self else {
            return Ok(self);
        };
        let path = access.check_path(options.get_filename())?;
        Ok(Self::Sqlite(options.filename(path)))
    }

    pub async fn open(&self, context: &PollContext) -> Result<ReadTransaction, Error> {
        let connection = match self {
            Self::Sqlite(options) => Connection::Sqlite(sqlite::begin(options, context).await?),
            Self::Postgres(options) => Connection::Postgres(postgres::begin(options).await?),
            Self::MySql(options) => Connection::MySql(mysql::begin(options).await?),
        };
        Ok(ReadTransaction {
            connection,
            deadline: context.deadline,
        })
    }
}

fn server_options<Options: ConnectOptions>(
    url: &str,
    folder: &Path,
    access: &Access,
) -> Result<Options, Error> {
    let mut url = database_url(url).map_err(Error::new)?;
    if access.sandbox().is_some() {
        sandbox::restrict_url(&mut url)?;
    }
    let mut parameters: Vec<(String, String)> = url.query_pairs().into_owned().collect();
    for (name, value) in &mut parameters {
        if FILE_PARAMETERS.contains(&name.as_str()) {
            *value = folder.join(&value).to_string_lossy().into_owned();
        }
    }
    url.query_pairs_mut().clear().extend_pairs(parameters);
    Ok(Options::from_url(&url)?.disable_statement_logging())
}

/// Drops line comments after the last semicolon, unless that semicolon might be inside quotes.
fn without_last_comments(query: &str) -> &str {
    let is_comment = |line: &str| line.is_empty() || line.starts_with("--");
    match query.rsplit_once(';') {
        Some((statement, rest))
            if rest.lines().map(str::trim).all(is_comment)
                && !rest.contains(['\'', '"', '`', '$', '*']) =>
        {
            statement
        }
        _ => query,
    }
}

/// A dialect of SQL.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dbms {
    Sqlite,
    Postgres,
    MySql,
}

impl Dbms {
    /// Strips the final semicolon. PostgreSQL and MySQL refuse a second statement themselves.
    pub fn single_statement(self, query: &str) -> Result<String, Error> {
        let statement = match self {
            Self::Sqlite => &sqlite::single_statement(query)?,
            _ => without_last_comments(query)
                .trim_end_matches(|c: char| c == ';' || c.is_whitespace()),
        };
        match statement.trim() {
            "" => Err(Error::new("is empty")),
            statement => Ok(statement.to_owned()),
        }
    }

    /// The query that reads a table or view. `name` may be qualified by a schema.
    pub fn select_all(self, name: &str) -> Result<String, Error> {
        if name.split('.').any(str::is_empty) {
            return Err(Error::new(format_args!(
                "{name:?} is not the name of a table or view"
            )));
        }
        let parts: Vec<String> = name.split('.').map(|part| self.identifier(part)).collect();
        Ok(format!("SELECT * FROM {}", parts.join(".")))
    }

    fn identifier(self, name: &str) -> String {
        let quote = if self == Self::MySql { "`" } else { "\"" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    /// How [`Query::narrowed`] refers to one of the query's columns.
    pub fn reference(self, column: &Column) -> String {
        format!("pathbell.{}", self.identifier(&column.name))
    }

    /// Values are inlined as literals, because bound parameters make the servers answer in binary
    /// format.
    pub fn literal(self, value: &Value) -> String {
        match (value, self) {
            (Value::Null, _) => "NULL".to_owned(),
            (Value::Number(digits), _) => digits.to_string(),
            (Value::Bytes(bytes), _) => format!("X'{}'", hex(bytes)),
            (Value::Text(text), Self::Sqlite) => format!("'{}'", text.replace('\'', "''")),
            (Value::Text(text), Self::Postgres) => {
                format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
            }
            // Hex, because the meaning of a backslash depends on the server's sql_mode.
            (Value::Text(text), Self::MySql) => format!("_utf8mb4 X'{}'", hex(text.as_bytes())),
        }
    }

    /// The rows of `query` whose column at `index` holds one of `keys`.
    pub fn filter_by_keys(self, query: &Query, index: usize, keys: &[String]) -> Query {
        let mut literals = vec![self.literal(&Value::Null)];
        for key in keys.iter().filter(|key| !key.is_empty()) {
            literals.push(self.literal(&Value::Text(key.as_str().into())));
            // In SQLite, a computed 7 does not equal '7'.
            if self == Self::Sqlite && key.parse::<i64>().is_ok() {
                literals.push(key.clone());
            }
        }
        query.filtered(&format!(
            "{} IN ({})",
            self.reference(&query.columns[index]),
            literals.join(", ")
        ))
    }
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub column_type: ColumnType,
}

/// A statement that the database has accepted, with its result columns.
pub(super) struct Query {
    sql: String,
    pub columns: Vec<Column>,
}

impl Query {
    /// Wraps the query in another, with `clauses` after its WHERE.
    pub fn filtered(&self, clauses: &str) -> Self {
        Self {
            // The line breaks end a trailing comment in the inner query.
            sql: format!(
                "SELECT * FROM (\n{}\n) AS pathbell WHERE {clauses}",
                self.sql
            ),
            columns: self.columns.clone(),
        }
    }
}

/// A read-only transaction. The database itself cancels its statements at the deadline.
pub(super) struct ReadTransaction {
    connection: Connection,
    deadline: Instant,
}

enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
    MySql(MySqlConnection),
}

impl ReadTransaction {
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
        let columns = match &mut self.connection {
            Connection::Sqlite(c) => columns(c.prepare(text).await?.columns(), sqlite::column_type),
            Connection::Postgres(c) => {
                columns(c.prepare(text).await?.columns(), postgres::column_type)
            }
            Connection::MySql(c) => columns(c.prepare(text).await?.columns(), mysql::column_type),
        };
        if columns.is_empty() {
            return Err(Error::new("returns no columns; it must be a SELECT"));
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

    /// Collects the rows of one of Pathbell's own small queries.
    pub async fn all(&mut self, sql: &str) -> Result<Vec<Row>, Error> {
        let query = self.describe(sql).await?;
        self.rows(&query).await?.try_collect().await
    }

    /// Sets a statement timeout, since a server keeps running a statement after its client has
    /// left.
    async fn set_timeout(&mut self) -> sqlx::Result<()> {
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

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::Database(error) => match error.try_downcast_ref().and_then(postgres::hint)
            {
                Some(hint) => Self::new(format_args!("{}. {hint}", error.message())),
                None => Self::new(error.message()),
            },
            // The driver fails this way on PostgreSQL's catalog entry for a multirange.
            sqlx::Error::ColumnDecode { index, .. } if index.contains("typtype") => Self::new(
                "a column has a type that can't be read, such as a multirange; cast it to text",
            ),
            sqlx::Error::Io(error) => Self::new(error),
            sqlx::Error::Configuration(error) => Self::new(error),
            error => Self::new(error),
        }
    }
}
