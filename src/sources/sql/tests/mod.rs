//! Tests against real databases. Those that hold for every engine are written once.

mod changes;
mod cursor;
mod databases;
mod rows;
mod streaming;
mod tls;
mod zones;

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};

use super::query::Dbms;
use crate::sources::testing::{TestEnv, xml};
use crate::sources::{Source, View};

/// Generates one test for each database from each `async fn(Db)`.
macro_rules! on_each_dbms {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use super::super::{Db, Dbms};

            #[tokio::test]
            async fn sqlite() {
                super::$test(Db::new(Dbms::Sqlite).await).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL: run under scripts/with-servers"]
            async fn postgres() {
                super::$test(Db::new(Dbms::Postgres).await).await;
            }

            #[tokio::test]
            #[ignore = "needs MariaDB: run under scripts/with-servers"]
            async fn mysql() {
                super::$test(Db::new(Dbms::MySql).await).await;
            }
        }
    )+};
}
use on_each_dbms;

/// A new, empty database.
struct Db {
    dbms: Dbms,
    url: String,
    env: TestEnv,
    connection: AnyConnection,
}

impl Db {
    async fn new(dbms: Dbms) -> Self {
        sqlx::any::install_default_drivers();
        let env = TestEnv::new();
        let url = match dbms {
            Dbms::Sqlite => format!("sqlite:{}?mode=rwc", env.path("test.db").display()),
            Dbms::Postgres => create_on_server("PATHBELL_TEST_POSTGRES").await,
            Dbms::MySql => create_on_server("PATHBELL_TEST_MYSQL").await,
        };
        let connection = AnyConnection::connect(&url).await.unwrap();
        let mut db = Self {
            dbms,
            url,
            env,
            connection,
        };
        if dbms == Dbms::Sqlite {
            db.run("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
                .await;
        }
        db
    }

    async fn run(&mut self, sql: &str) {
        self.connection.execute(AssertSqlSafe(sql)).await.unwrap();
    }

    async fn number(&mut self, sql: &str) -> i64 {
        sqlx::query_scalar(AssertSqlSafe(sql))
            .fetch_one(&mut self.connection)
            .await
            .unwrap()
    }

    /// The TOML of a source with this query and further `keys`.
    fn table(&self, query: &str, keys: &str) -> String {
        format!(
            "kind = 'sql'\nurl = '{}'\nquery = '''{query} '''\n{keys}",
            self.url
        )
    }

    fn source(&self, query: &str, keys: &str) -> Source {
        self.env.source(&self.table(query, keys))
    }

    async fn view(&self, query: &str, keys: &str) -> View {
        self.env.view(&self.table(query, keys)).await
    }

    async fn failure(&self, query: &str, keys: &str) -> String {
        self.env.failure(&self.table(query, keys)).await
    }

    /// The XML of the query's rows.
    async fn rows(&self, query: &str) -> String {
        payloads(&self.view(query, "key = '1'").await).concat()
    }
}

async fn create_on_server(variable: &str) -> String {
    let server = std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set"));
    let name = format!("source_{}", fastrand::u64(..));
    let mut connection = AnyConnection::connect(&server).await.unwrap();
    connection
        .execute(AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .await
        .unwrap();
    let mut url = url::Url::parse(&server).unwrap();
    url.set_path(&name);
    url.into()
}

/// Each event without its envelope.
fn payloads(view: &View) -> Vec<&str> {
    let inner = xml(view)
        .into_iter()
        .map(|event| event.split_once('>').unwrap().1);
    inner
        .map(|rest| rest.strip_suffix("</Event>").unwrap())
        .collect()
}

/// A portable subquery whose column `n` counts from 0 to just below 10 to the power of `digits`.
fn numbers(digits: u32) -> String {
    let ten = (0..10)
        .map(|digit| format!("SELECT {digit} AS d"))
        .collect::<Vec<_>>()
        .join(" UNION ALL ");
    let sum: Vec<_> = (0..digits)
        .map(|digit| format!("p{digit}.d * {}", 10_i64.pow(digit)))
        .collect();
    let tables: Vec<_> = (0..digits)
        .map(|digit| format!("({ten}) AS p{digit}"))
        .collect();
    format!(
        "(SELECT {} AS n FROM {}) AS numbers",
        sum.join(" + "),
        tables.join(", ")
    )
}
