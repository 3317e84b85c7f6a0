//! Moving an installation from SQLite to PostgreSQL.

use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};

use crate::support::*;

/// A URL for commands that must fail before they connect.
const UNUSED_URL: &str = "postgres://nobody:hunter2@127.0.0.1:0/none";

#[track_caller]
fn assert_refused(service: &Service, to: &str, cause: &str) {
    let output = service.run(&["migrate", "--to", to]);
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{message}");
    assert!(
        message.contains(cause) && !message.contains("hunter2"),
        "{message}"
    );
}

/// Runs statements, and returns the first column of the last row.
async fn query(url: &str, sql: &'static str) -> Option<String> {
    let mut connection = PgConnection::connect(url).await.unwrap();
    let rows = sqlx::raw_sql(sql).fetch_all(&mut connection).await.unwrap();
    rows.last().map(|row| sqlx::Row::get(row, 0))
}

async fn count_users(url: &str) -> String {
    query(url, "SELECT count(*)::text FROM users")
        .await
        .unwrap()
}

/// A service that has an admin and has never run, with `sql` applied to its database.
async fn installation_with(sql: &'static str) -> Service {
    let service = Service::new("");
    service.add_user(ADMIN, true);
    sqlite(&service.path("pathbell.db"), sql).await;
    service
}

async fn api_listings(service: &Service) -> Vec<Vec<Value>> {
    let mut lists = Vec::new();
    for path in ["/subscriptions", "/incidents", "/users", "/teams"] {
        lists.push(service.list(path).await);
    }
    lists
}

#[tokio::test]
async fn only_an_existing_unused_sqlite_file_is_migrated() {
    let mut service = Service::new("");
    assert_refused(&service, UNUSED_URL, "there is no such file");
    assert!(!service.path("pathbell.db").exists());
    sqlite(&service.path("pathbell.db"), "CREATE TABLE other (a)").await;
    assert_refused(&service, UNUSED_URL, "it holds no installation");

    service.launch().await;
    assert_refused(&service, UNUSED_URL, "is serving it");
    assert_refused(&service, "mysql://me:hunter2@db/a", "--to: write postgres:");
    service.configure(&format!("database = '{UNUSED_URL}'"));
    assert_refused(&service, UNUSED_URL, "PostgreSQL already");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_migrated_service_keeps_its_state_and_pending_reports() {
    let mut service = Service::start(HOSTS).await;
    let team = json!({"name": "Caffè ☕"});
    service.call("POST", "/teams", team).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    let mailed = json!({"name": "mailed", "xpath": "//Host[@name = 'a'][@load > 5]"});
    service.call("POST", "/subscriptions", mailed).await;
    // More things than fit one batch.
    service.push(hosts((0..6000).map(|n| (n, 1)))).await;
    service.push(hosts([("a", 9), ("b", 9)])).await;
    receiver.expect(&["matched a", "matched b"]).await;
    let link = service.mailed_link(ADMIN, "/links/acknowledge").await;
    receiver.answer_with(503);
    service.push(hosts([("c", 9)])).await;
    let refused = until("a report is pending", async || {
        receiver.deliveries().pop().filter(|sent| !sent.accepted)
    })
    .await;
    let listed = api_listings(&service).await;
    // After a kill, the last commits are only in the write-ahead log.
    service.kill();

    let url = postgres_database().await;
    let files = || {
        ["pathbell.db", "pathbell.db-wal"].map(|name| std::fs::read(service.path(name)).unwrap())
    };
    let before = files();
    let message = service.printed_by(&["migrate", "--to", &url]);
    assert!(message.contains("database = \"postgres://"), "{message}");
    assert!(files() == before, "the file was changed");
    let estimate = "SELECT reltuples::text FROM pg_class WHERE relname = 'things'";
    assert!(query(&url, estimate).await.unwrap().parse::<f64>().unwrap() > 6000.0);
    assert_refused(&service, &url, "holds an installation already");

    std::fs::remove_file(service.path("pathbell.db")).unwrap();
    service.configure(&format!("database = '{url}'\n{HOSTS}"));
    receiver.answer_with(200);
    service.launch().await;
    assert_eq!(api_listings(&service).await, listed);
    assert_eq!(Answer::to(service.client.get(link)).await.status, 200);
    service.push(hosts([("a", 1), ("b", 8), ("d", 9)])).await;
    let expected = [
        "matched a",
        "matched b",
        "matched c",
        "restored a",
        "matched d",
    ];
    receiver.expect(&expected).await;
    let mut deliveries = receiver.deliveries().into_iter();
    assert!(deliveries.any(|sent| sent.accepted && sent.report == refused.report));
    let ids = receiver.notices().into_iter().map(|notice| {
        let (prefix, number) = notice["id"].as_str().unwrap().split_once('-').unwrap();
        (prefix.to_owned(), number.parse::<u64>().unwrap())
    });
    let ids: Vec<_> = ids.collect();
    assert!(ids.is_sorted_by(|a, b| a.0 == b.0 && a.1 < b.1), "{ids:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn an_empty_target_is_accepted_once_its_service_has_stopped() {
    let url = postgres_database().await;
    let mut early = Service::new(&format!("database = '{url}'\n{HOSTS}"));
    early.launch().await;
    let service = installation_with("").await;
    assert_refused(&service, &url, "a Pathbell is connected to it");
    early.terminate().await;
    query(&url, "CREATE TABLE machine AS SELECT 'kept' AS name").await;

    let service = installation_with(
        "CREATE TABLE replication_notes (a); ANALYZE;
         INSERT INTO events (id, created_at, event_type, key, xml) VALUES (900, 0, 'T', 'a' || char(0) || 'b', '')",
    )
    .await;
    let message = service.printed_by(&["migrate", "--to", &url]);
    assert!(
        message.contains("U+FFFD: 1") && message.contains("behind: replication_notes\n"),
        "{message}"
    );
    let key = query(&url, "SELECT string_agg(key, ',') FROM events").await;
    assert_eq!(key.unwrap(), "a\u{fffd}b");
    assert_eq!(
        query(&url, "SELECT name FROM machine").await.unwrap(),
        "kept"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn invalid_data_is_named_and_nothing_is_migrated() {
    let url = postgres_database().await;
    for (sql, cause) in [
        (
            "INSERT INTO saved_sources (id, name, settings) VALUES (900, 'short', ''), (901, hex(randomblob(4000)), 'hunter2')",
            "the row of saved_sources where id = 901: index row",
        ),
        (
            "INSERT INTO system_mail VALUES (902, '', 'hunter2', 'many', 0, NULL)",
            "the row of system_mail where id = 902, retries is not a whole number",
        ),
        (
            "INSERT INTO system_mail VALUES (903, CAST(x'ff' AS TEXT), 'hunter2', 0, 0, NULL)",
            "the row of system_mail where id = 903, address is not text in UTF-8",
        ),
        (
            "PRAGMA foreign_keys = OFF; INSERT INTO members VALUES (904, 905)",
            "the row of members where team = 904 and user_id = 905",
        ),
        ("ALTER TABLE users ADD nickname TEXT", "users.nickname"),
        (
            "UPDATE _sqlx_migrations SET version = version + 1000",
            "a newer Pathbell",
        ),
        (
            "UPDATE _sqlx_migrations SET version = -version",
            "an older Pathbell",
        ),
    ] {
        assert_refused(&installation_with(sql).await, &url, cause);
        assert_eq!(count_users(&url).await, "0");
    }
    let service = installation_with("").await;
    service.printed_by(&["migrate", "--to", &url]);
    assert_eq!(count_users(&url).await, "1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn verification_detects_a_changed_value() {
    let url = postgres_database().await;
    let opened = Service::new(&format!("database = '{url}'"));
    opened.run(&["token", "add", ADMIN]);
    let trigger = "CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql
                      AS 'BEGIN NEW.email := upper(NEW.email); RETURN NEW; END';
                  CREATE TRIGGER shout BEFORE INSERT ON users FOR EACH ROW EXECUTE FUNCTION shout()";
    query(&url, trigger).await;
    assert_refused(&installation_with("").await, &url, "table users differ");
    assert_eq!(count_users(&url).await, "0");
}
