//! Moving an installation from SQLite to PostgreSQL.

use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};

use crate::support::*;

/// Each use of it is refused before anything connects.
const UNREACHED: &str = "postgres://nobody:hunter2@127.0.0.1:0/none";

#[track_caller]
fn assert_refused(service: &Service, to: &str, cause: &str) {
    let output = service.run(&["migrate", "--to", to]);
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{said}");
    assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
}

/// Runs statements, and returns the first column of the last row.
async fn ask(url: &str, sql: &'static str) -> Option<String> {
    let mut connection = PgConnection::connect(url).await.unwrap();
    let rows = sqlx::raw_sql(sql).fetch_all(&mut connection).await.unwrap();
    rows.last().map(|row| sqlx::Row::get(row, 0))
}

async fn count_users(url: &str) -> String {
    ask(url, "SELECT count(*)::text FROM users").await.unwrap()
}

/// A service that has an admin and has never run, after these statements.
async fn installation_with(sql: &'static str) -> Service {
    let service = Service::new("");
    service.add_user(ADMIN, true);
    sqlite(&service.path("pathbell.db"), sql).await;
    service
}

async fn all_that_is_listed(service: &Service) -> Vec<Vec<Value>> {
    let mut lists = Vec::new();
    for path in ["/subscriptions", "/incidents", "/users", "/teams"] {
        lists.push(service.list(path).await);
    }
    lists
}

#[tokio::test]
async fn only_a_sqlite_file_that_is_there_and_at_rest_is_moved() {
    let mut service = Service::new("");
    assert_refused(&service, UNREACHED, "there is no such file");
    assert!(!service.path("pathbell.db").exists());
    sqlite(&service.path("pathbell.db"), "CREATE TABLE other (a)").await;
    assert_refused(&service, UNREACHED, "it holds no installation");

    service.launch().await;
    assert_refused(&service, UNREACHED, "is serving it");
    assert_refused(&service, "mysql://me:hunter2@db/a", "--to: write postgres:");
    service.configure(&format!("database = '{UNREACHED}'"));
    assert_refused(&service, UNREACHED, "PostgreSQL already");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_service_goes_on_after_the_move_as_if_nothing_had_happened() {
    let mut service = Service::start(HOSTS).await;
    let team = json!({"name": "Caffè ☕"});
    service.call("POST", "/teams", team).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    let mailed = json!({"name": "mailed", "xpath": "//Host[@name = 'a'][@load > 5]"});
    service.call("POST", "/subscriptions", mailed).await;
    // More than a batch of things.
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
    let listed = all_that_is_listed(&service).await;
    // What it committed last is in the write-ahead log alone.
    service.kill();

    let url = postgres_database().await;
    let files = || {
        ["pathbell.db", "pathbell.db-wal"].map(|name| std::fs::read(service.path(name)).unwrap())
    };
    let before = files();
    let said = service.printed_by(&["migrate", "--to", &url]);
    assert!(said.contains("database = \"postgres://"), "{said}");
    assert!(files() == before, "the file was changed");
    let estimate = "SELECT reltuples::text FROM pg_class WHERE relname = 'things'";
    assert!(ask(&url, estimate).await.unwrap().parse::<f64>().unwrap() > 6000.0);
    assert_refused(&service, &url, "holds an installation already");

    std::fs::remove_file(service.path("pathbell.db")).unwrap();
    service.configure(&format!("database = '{url}'\n{HOSTS}"));
    receiver.answer_with(200);
    service.launch().await;
    assert_eq!(all_that_is_listed(&service).await, listed);
    assert_eq!(Answer::to(service.client.get(link)).await.status, 200);
    service.push(hosts([("a", 1), ("b", 8), ("d", 9)])).await;
    let story = [
        "matched a",
        "matched b",
        "matched c",
        "restored a",
        "matched d",
    ];
    receiver.expect(&story).await;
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
async fn a_target_that_was_only_served_is_taken_once_its_service_has_stopped() {
    let url = postgres_database().await;
    let mut early = Service::new(&format!("database = '{url}'\n{HOSTS}"));
    early.launch().await;
    let service = installation_with("").await;
    assert_refused(&service, &url, "a Pathbell is connected to it");
    early.terminate().await;
    ask(&url, "CREATE TABLE machine AS SELECT 'kept' AS name").await;

    let service = installation_with(
        "CREATE TABLE replication_notes (a); ANALYZE;
         INSERT INTO events VALUES (900, 0, 'T', 'a' || char(0) || 'b', '')",
    )
    .await;
    let said = service.printed_by(&["migrate", "--to", &url]);
    assert!(
        said.contains("U+FFFD: 1") && said.contains("behind: replication_notes\n"),
        "{said}"
    );
    let key = ask(&url, "SELECT string_agg(key, ',') FROM events").await;
    assert_eq!(key.unwrap(), "a\u{fffd}b");
    assert_eq!(ask(&url, "SELECT name FROM machine").await.unwrap(), "kept");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn what_can_not_be_moved_is_named_and_nothing_is_moved() {
    let url = postgres_database().await;
    for (sql, cause) in [
        (
            "INSERT INTO saved_sources VALUES (900, 'short', ''), (901, hex(randomblob(4000)), 'hunter2')",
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
async fn a_value_that_changes_on_the_way_is_noticed() {
    let url = postgres_database().await;
    let opened = Service::new(&format!("database = '{url}'"));
    opened.run(&["token", "add", ADMIN]);
    let meddle = "CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql
                      AS 'BEGIN NEW.email := upper(NEW.email); RETURN NEW; END';
                  CREATE TRIGGER shout BEFORE INSERT ON users FOR EACH ROW EXECUTE FUNCTION shout()";
    ask(&url, meddle).await;
    assert_refused(&installation_with("").await, &url, "table users differ");
    assert_eq!(count_users(&url).await, "0");
}
