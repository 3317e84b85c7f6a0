//! Throwaway databases, so that one test body runs on SQLite and on PostgreSQL.

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

use super::{Location, Store};

/// The store, and the folder that must outlive it.
pub(crate) async fn sqlite() -> (Store, TempDir) {
    let folder = TempDir::new().unwrap();
    let location = Location::Sqlite(folder.path().join("a database?.db"));
    (Store::open(&location).await.unwrap(), folder)
}

pub(crate) async fn postgres() -> Store {
    let server =
        std::env::var("PATHBELL_TEST_POSTGRES").expect("run this under scripts/with-servers");
    let name = format!("store_{}", fastrand::u64(..));
    let mut connection = PgConnection::connect(&server).await.unwrap();
    let create = AssertSqlSafe(format!("CREATE DATABASE {name}"));
    sqlx::raw_sql(create)
        .execute(&mut connection)
        .await
        .unwrap();
    let mut url: url::Url = server.parse().unwrap();
    url.set_path(&name);
    Store::open(&Location::Postgres(url)).await.unwrap()
}

/// Makes each `async fn(Store)` named a test on SQLite, and an ignored one on PostgreSQL.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                let (store, _folder) = $crate::store::testing::sqlite().await;
                super::$test(store).await;
            })+
        }

        mod postgres {
            $(#[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL: run under scripts/with-servers"]
            async fn $test() {
                super::$test($crate::store::testing::postgres().await).await;
            })+
        }
    };
}

pub(crate) use on_both_databases;

impl Store {
    pub async fn count_rows<const N: usize>(&self, tables: [&str; N]) -> [i64; N] {
        let mut counts = [0; N];
        for (count, table) in counts.iter_mut().zip(tables) {
            let sql = format!("SELECT count(*) FROM {table}");
            *count = self.read().await.unwrap().value(&sql, &[]).await.unwrap();
        }
        counts
    }
}
