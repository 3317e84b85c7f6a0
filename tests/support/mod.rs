//! The test harness: the built binary as a [`Service`] on loopback, a webhook [`Receiver`], and
//! private PostgreSQL and NATS servers.
//!
//! Tests wait for a condition with [`until`], never for a fixed time. To show that something does
//! not happen, they cause a later event that is ordered behind it, and wait for that.

pub mod nats;
mod postgres;
mod receiver;
mod service;

use std::time::{Duration, Instant};

pub use postgres::Postgres;
pub use receiver::Receiver;
pub use service::{ADMIN, Answer, Service};

/// A push source for the views that [`hosts`] builds.
pub const HOSTS: &str = r#"
[[source]]
name = "hosts"
kind = "push"
type = "Host"
split = "/hosts/Host"
key = "@name"
"#;

pub const BUSY: &str = "//Host[@load > 5]";

pub fn hosts<N: std::fmt::Display>(loads: impl IntoIterator<Item = (N, u32)>) -> String {
    let host = |(name, load)| format!(r#"<Host name="{name}" load="{load}"/>"#);
    format!(
        "<hosts>{}</hosts>",
        loads.into_iter().map(host).collect::<String>()
    )
}

/// Polls `condition` until it returns a value. The timeout is long, since only a failing test
/// reaches it.
pub async fn until<T>(what: &str, condition: impl AsyncFnMut() -> Option<T>) -> T {
    until_every(25, what, condition).await
}

/// Like [`until`], for a condition that is too costly to poll so often.
pub async fn until_every<T>(
    milliseconds: u64,
    what: &str,
    mut condition: impl AsyncFnMut() -> Option<T>,
) -> T {
    let polling = Polling::every(milliseconds, what);
    loop {
        if let Some(found) = condition().await {
            return found;
        }
        polling.wait().await;
    }
}

/// The interval and timeout of [`until`]. Code that runs in a spawned task loops over it directly,
/// since the compiler cannot prove that the future of an async closure is `Send`.
pub struct Polling<'a> {
    what: &'a str,
    milliseconds: u64,
    deadline: Instant,
}

impl<'a> Polling<'a> {
    pub fn every(milliseconds: u64, what: &'a str) -> Self {
        let deadline = Instant::now() + Duration::from_secs(60);
        Self {
            what,
            milliseconds,
            deadline,
        }
    }

    pub async fn wait(&self) {
        let what = self.what;
        assert!(
            Instant::now() < self.deadline,
            "timed out waiting until {what}"
        );
        pause(self.milliseconds).await;
    }
}

/// Only for where the passing of time is itself the subject, such as the length of an outage.
pub async fn pause(milliseconds: u64) {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
}

/// A port that stays free while a service restarts on it: the kernel uses none below 32768 for
/// outgoing connections, and this process returns each port only once.
pub fn free_port() -> u16 {
    use std::sync::atomic::{AtomicU32, Ordering};

    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || {
        (10_000 + (std::process::id() * 211 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 22_000)
            as u16
    };
    std::iter::repeat_with(next)
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// A client that follows no redirects.
pub fn client() -> reqwest::Client {
    #[allow(deprecated, reason = "the service uses ring too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none());
    builder
        .tls_certs_only([])
        .timeout(Duration::from_secs(120))
        .build()
        .unwrap()
}

/// Runs SQL on a SQLite file, which it creates if need be.
pub async fn sqlite(path: &std::path::Path, sql: &'static str) {
    use sqlx::{ConnectOptions, Connection};

    let options = sqlx::sqlite::SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true);
    let mut connection = options.connect().await.unwrap();
    sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
}

/// The URL of a new database on the server of scripts/with-servers.
pub async fn postgres_database() -> String {
    postgres_copy_of("template1").await
}

/// The URL of a new copy of the database `original`, which must have no connections.
pub async fn postgres_copy_of(original: &str) -> String {
    use sqlx::Connection;

    let server =
        std::env::var("PATHBELL_TEST_POSTGRES").expect("run this under scripts/with-servers");
    let name = format!("service_{}", fastrand::u64(..));
    let mut connection = sqlx::PgConnection::connect(&server).await.unwrap();
    let create = sqlx::AssertSqlSafe(format!("CREATE DATABASE {name} TEMPLATE {original}"));
    sqlx::raw_sql(create)
        .execute(&mut connection)
        .await
        .unwrap();
    let mut url: url::Url = server.parse().unwrap();
    url.set_path(&name);
    url.into()
}
