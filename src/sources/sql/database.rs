//! The three database engines behind one face.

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

use super::value::{Row, Shape, Value, hex};
use super::{confined, mysql, postgres, sqlite};
use crate::net::database_url;
use crate::sources::Error;
use crate::sources::confinement::Reach;
use crate::sources::poll::Job;

/// The parameters of a URL that name files.
pub(super) const FILE_PARAMETERS: [&str; 8] = [
    "sslrootcert",
    "ssl-root-cert",
    "sslca",
    "ssl-ca",
    "sslcert",
    "ssl-cert",
    "sslkey",
    "ssl-key",
];

#[derive(Clone)]
pub(super) enum Database {
    Sqlite(SqliteConnectOptions),
    Postgres(PgConnectOptions),
    MySql(MySqlConnectOptions),
}

impl Database {
    pub fn new(url: &str, folder: &Path, reach: &Reach) -> Result<Self, Error> {
        match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("sqlite") => sqlite::options(url, folder).map(Self::Sqlite),
            Some("postgres" | "postgresql") => {
                server_options(url, folder, reach).map(Self::Postgres)
            }
            Some("mysql" | "mariadb") => server_options(url, folder, reach).map(Self::MySql),
            _ => Err(Error::new(
                "must start with sqlite:, postgres:// or mysql://",
            )),
        }
    }

    pub fn engine(&self) -> Engine {
        match self {
            Self::Sqlite(_) => Engine::Sqlite,
            Self::Postgres(_) => Engine::Postgres,
            Self::MySql(_) => Engine::MySql,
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

    /// With the path that `reach` admits for its file, if it is one.
    pub fn admitted(self, reach: &Reach) -> Result<Self, Error> {
        let Self::Sqlite(options) = self else {
            return Ok(self);
        };
        let path = reach.admit(options.get_filename())?;
        Ok(Self::Sqlite(options.filename(path)))
    }

    pub async fn open(&self, job: &Job) -> Result<Snapshot, Error> {
        let connection = match self {
            Self::Sqlite(options) => Connection::Sqlite(sqlite::begin(options, job).await?),
            Self::Postgres(options) => Connection::Postgres(postgres::begin(options).await?),
            Self::MySql(options) => Connection::MySql(mysql::begin(options).await?),
        };
        Ok(Snapshot {
            connection,
            deadline: job.deadline,
        })
    }
}

fn server_options<Options: ConnectOptions>(
    url: &str,
    folder: &Path,
    reach: &Reach,
) -> Result<Options, Error> {
    let mut url = database_url(url).map_err(Error::new)?;
    if reach.confinement().is_some() {
        confined::close_gaps(&mut url)?;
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

/// Drops line comments after the last semicolon, unless that might be within a text.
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
pub(super) enum Engine {
    Sqlite,
    Postgres,
    MySql,
}

impl Engine {
    /// `query` without its closing semicolon. The servers refuse a second statement themselves.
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

    /// The query for a table or view, whose name may start with its schema's.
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

    /// Values go in as literals: with parameters, the servers would answer in their binary formats.
    pub fn literal(self, value: &Value) -> String {
        match (value, self) {
            (Value::Null, _) => "NULL".to_owned(),
            (Value::Number(digits), _) => digits.to_string(),
            (Value::Bytes(bytes), _) => format!("X'{}'", hex(bytes)),
            (Value::Text(text), Self::Sqlite) => format!("'{}'", text.replace('\'', "''")),
            (Value::Text(text), Self::Postgres) => {
                format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
            }
            // What a backslash means here depends on the server's sql_mode.
            (Value::Text(text), Self::MySql) => format!("_utf8mb4 X'{}'", hex(text.as_bytes())),
        }
    }

    /// The rows of `query` whose column at `index` holds one of `keys`.
    pub fn among(self, query: &Query, index: usize, keys: &[String]) -> Query {
        let mut literals = vec![self.literal(&Value::Null)];
        for key in keys.iter().filter(|key| !key.is_empty()) {
            literals.push(self.literal(&Value::Text(key.as_str().into())));
            // To SQLite, a computed 7 does not equal '7'.
            if self == Self::Sqlite && key.parse::<i64>().is_ok() {
                literals.push(key.clone());
            }
        }
        query.narrowed(&format!(
            "{} IN ({})",
            self.reference(&query.columns[index]),
            literals.join(", ")
        ))
    }
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub shape: Shape,
}

/// A statement that the database has accepted, and what it returns.
pub(super) struct Query {
    sql: String,
    pub columns: Vec<Column>,
}

impl Query {
    /// The same columns, with `clauses` after a WHERE.
    pub fn narrowed(&self, clauses: &str) -> Self {
        Self {
            // On lines of its own, in case it ends with a comment.
            sql: format!(
                "SELECT * FROM (\n{}\n) AS pathbell WHERE {clauses}",
                self.sql
            ),
            columns: self.columns.clone(),
        }
    }
}

/// A read-only transaction, whose statements the database itself stops at the deadline.
pub(super) struct Snapshot {
    connection: Connection,
    deadline: Instant,
}

enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
    MySql(MySqlConnection),
}

impl Snapshot {
    pub fn engine(&self) -> Engine {
        match self.connection {
            Connection::Sqlite(_) => Engine::Sqlite,
            Connection::Postgres(_) => Engine::Postgres,
            Connection::MySql(_) => Engine::MySql,
        }
    }

    /// Has the database check `sql` without running it.
    pub async fn describe(&mut self, sql: &str) -> Result<Query, Error> {
        fn columns<C: sqlx::Column>(
            columns: &[C],
            shape: fn(&<C::Database as sqlx::Database>::TypeInfo) -> Shape,
        ) -> Vec<Column> {
            let column = |column: &C| Column {
                name: column.name().to_owned(),
                shape: shape(column.type_info()),
            };
            columns.iter().map(column).collect()
        }
        self.limit_time().await?;
        let text = AssertSqlSafe(sql).into_sql_str();
        let columns = match &mut self.connection {
            Connection::Sqlite(c) => columns(c.prepare(text).await?.columns(), sqlite::shape),
            Connection::Postgres(c) => columns(c.prepare(text).await?.columns(), postgres::shape),
            Connection::MySql(c) => columns(c.prepare(text).await?.columns(), mysql::shape),
        };
        if columns.is_empty() {
            return Err(Error::new("returns no columns; it must be a SELECT"));
        }
        Ok(Query {
            sql: sql.to_owned(),
            columns,
        })
    }

    /// Each row has one value for each of the query's columns.
    pub async fn rows<'a>(
        &'a mut self,
        query: &'a Query,
    ) -> Result<BoxStream<'a, Result<Row, Error>>, Error> {
        fn decoded<'a, R: sqlx::Row>(
            rows: BoxStream<'a, sqlx::Result<R>>,
            columns: &'a [Column],
            value: fn(&R, usize, &Shape) -> sqlx::Result<Value>,
        ) -> BoxStream<'a, Result<Row, Error>> {
            let decode = move |row: sqlx::Result<R>| async move {
                // Rows that are always ready would keep other tasks from this thread.
                tokio::task::coop::consume_budget().await;
                let row = row?;
                let mut values = Vec::with_capacity(columns.len());
                for (index, column) in columns.iter().enumerate() {
                    values.push(value(&row, index, &column.shape)?);
                }
                Ok(values)
            };
            rows.then(decode).boxed()
        }
        self.limit_time().await?;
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

    /// The rows of one of Pathbell's own small queries.
    pub async fn all(&mut self, sql: &str) -> Result<Vec<Row>, Error> {
        let query = self.describe(sql).await?;
        self.rows(&query).await?.try_collect().await
    }

    /// A server goes on with a statement after its client has left, unless it has a limit of its own.
    async fn limit_time(&mut self) -> sqlx::Result<()> {
        // Zero would mean no limit, and PostgreSQL takes no more than 24 days.
        let left = (self.deadline - Instant::now()).min(Duration::from_secs(86_400))
            + Duration::from_millis(2);
        match &mut self.connection {
            Connection::Sqlite(_) => Ok(()),
            Connection::Postgres(c) => c
                .execute(AssertSqlSafe(postgres::time_limit(left)))
                .await
                .map(drop),
            Connection::MySql(c) => c
                .execute(AssertSqlSafe(mysql::time_limit(left)))
                .await
                .map(drop),
        }
    }

    /// Takes leave, so that the server logs no broken connection. All is read, so failure is no loss.
    pub async fn close(self) {
        let _ = match self.connection {
            Connection::Sqlite(c) => c.close().await,
            Connection::Postgres(mut c) => {
                // A pooler would throw away a server connection that is left in a transaction.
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
            // The driver fails so on PostgreSQL's catalog entry of a multirange.
            sqlx::Error::ColumnDecode { index, .. } if index.contains("typtype") => Self::new(
                "a column has a type that can't be read, such as a multirange; cast it to text",
            ),
            sqlx::Error::Io(error) => Self::new(error),
            sqlx::Error::Configuration(error) => Self::new(error),
            error => Self::new(error),
        }
    }
}
