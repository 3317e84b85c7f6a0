//! Tests against real databases. Those that hold for every engine are written once.

mod cursor;
mod engines;
mod rows;

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};

use super::database::Engine;
use crate::sources::testing::{Site, xml};
use crate::sources::{Source, View};

/// Makes a test for each engine from each `async fn(Db)`.
macro_rules! on_each_engine {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use super::super::{Db, Engine};

            #[tokio::test]
            async fn sqlite() {
                super::$test(Db::new(Engine::Sqlite).await).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL: run under scripts/with-servers"]
            async fn postgres() {
                super::$test(Db::new(Engine::Postgres).await).await;
            }

            #[tokio::test]
            #[ignore = "needs MariaDB: run under scripts/with-servers"]
            async fn mysql() {
                super::$test(Db::new(Engine::MySql).await).await;
            }
        }
    )+};
}
use on_each_engine;

/// A new, empty database.
struct Db {
    engine: Engine,
    url: String,
    site: Site,
    connection: AnyConnection,
}

impl Db {
    async fn new(engine: Engine) -> Self {
        sqlx::any::install_default_drivers();
        let site = Site::new();
        let url = match engine {
            Engine::Sqlite => format!("sqlite:{}?mode=rwc", site.path("test.db").display()),
            Engine::Postgres => create_on_server("PATHBELL_TEST_POSTGRES").await,
            Engine::MySql => create_on_server("PATHBELL_TEST_MYSQL").await,
        };
        let connection = AnyConnection::connect(&url).await.unwrap();
        let mut db = Self {
            engine,
            url,
            site,
            connection,
        };
        if engine == Engine::Sqlite {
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
        self.site.source(&self.table(query, keys))
    }

    async fn view(&self, query: &str, keys: &str) -> View {
        self.site.view(&self.table(query, keys)).await
    }

    async fn failure(&self, query: &str, keys: &str) -> String {
        self.site.failure(&self.table(query, keys)).await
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

/// A query for a column `n` of 0 up to 10 to the power of `digits`, in any engine.
fn numbers(digits: u32) -> String {
    let ten = (0..10)
        .map(|digit| format!("SELECT {digit} AS d"))
        .collect::<Vec<_>>()
        .join(" UNION ALL ");
    let sum: Vec<_> = (0..digits)
        .map(|place| format!("p{place}.d * {}", 10_i64.pow(place)))
        .collect();
    let tables: Vec<_> = (0..digits)
        .map(|place| format!("({ten}) AS p{place}"))
        .collect();
    format!(
        "(SELECT {} AS n FROM {}) AS numbers",
        sum.join(" + "),
        tables.join(", ")
    )
}
