//! Where a source's database is, and how it is opened.

use std::path::Path;

use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use url::Url;

use super::query::Dbms;
use super::transaction::{Connection, ReadTransaction};
use super::zone::Zone;
use super::{mysql, postgres, sandbox, sqlite};
use crate::net::database_url;
use crate::sources::Error;
use crate::sources::poll::PollContext;
use crate::sources::sandbox::Access;

#[derive(Clone)]
pub(super) enum Database {
    Sqlite(SqliteConnectOptions),
    Postgres(PgConnectOptions, Url),
    MySql(MySqlConnectOptions),
}

impl Database {
    pub fn new(url: &str, folder: &Path, access: &Access) -> Result<Self, Error> {
        match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("sqlite") => sqlite::options(url, folder).map(Self::Sqlite),
            Some("postgres" | "postgresql") => {
                let url = server_url(url, folder, access)?;
                Ok(Self::Postgres(PgConnectOptions::from_url(&url)?, url))
            }
            Some("mysql" | "mariadb") => {
                mysql::options(&server_url(url, folder, access)?).map(Self::MySql)
            }
            _ => Err(Error::new(
                "must start with sqlite:, postgres:// or mysql://",
            )),
        }
    }

    pub fn dbms(&self) -> Dbms {
        match self {
            Self::Sqlite(_) => Dbms::Sqlite,
            Self::Postgres(..) => Dbms::Postgres,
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
            Self::Postgres(o, _) => server(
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

    pub async fn open(
        &self,
        zone: Option<&Zone>,
        context: &PollContext,
    ) -> Result<ReadTransaction, Error> {
        let connection = match self {
            Self::Sqlite(options) => Connection::Sqlite(sqlite::begin(options, context).await?),
            Self::Postgres(_, url) => {
                Connection::Postgres(postgres::begin(postgres::connect(url).await?).await?)
            }
            Self::MySql(options) => Connection::MySql(mysql::begin(options).await?),
        };
        ReadTransaction::new(connection, zone, context.deadline).await
    }
}

/// The URL with its files resolved against `folder`.
fn server_url(url: &str, folder: &Path, access: &Access) -> Result<Url, Error> {
    let mut url = database_url(url).map_err(Error::new)?;
    if access.sandbox().is_some() {
        sandbox::restrict_url(&mut url)?;
    }
    let mut parameters: Vec<(String, String)> = url.query_pairs().into_owned().collect();
    for (name, value) in &mut parameters {
        if sandbox::names_file(name, value) {
            *value = folder.join(&value).to_string_lossy().into_owned();
        }
    }
    url.query_pairs_mut().clear().extend_pairs(parameters);
    Ok(url)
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
