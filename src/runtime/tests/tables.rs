//! SQL sources that submit only the things whose rows have changed.

use sqlx::{ConnectOptions, Executor, SqliteConnection};

use super::*;
use crate::engine::health::Status;
use crate::runtime::polls::PollOutcome;
use crate::runtime::table_polls::TablePoller;
use crate::store::testing::on_both_databases;

on_both_databases!(
    a_deleted_row_is_gone_after_its_polls_unless_it_comes_back,
    what_was_deleted_before_a_restart_is_gone,
    a_poll_that_fails_midway_makes_nothing_gone,
    things_that_another_node_wrote_are_submitted_again,
    unchanged_rows_retake_the_lead_after_an_outage,
    a_row_whose_time_went_back_counts_at_the_third_poll,
);

/// A table `host` of names, loads and times, with a source that reads it.
struct Table {
    connection: SqliteConnection,
    ingest: Ingest,
    poller: TablePoller,
    _folder: tempfile::TempDir,
}

impl Table {
    async fn new(service: &TestService, rank: i64, keys: &str, rows: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = sqlx::sqlite::SqliteConnectOptions::new().filename(folder.path().join("t.db"));
        let connection = file.create_if_missing(true).connect().await.unwrap();
        let text = format!(
            "name = 't{rank}'\nkind = 'sql'\ntype = 'Host'\nurl = 'sqlite:t.db'\nkey = '@name'\n{keys}
             query = 'SELECT name AS \"@name\", abs(load) AS \"@load\", at AS \"@at\" FROM host'"
        );
        let global = GlobalSettings {
            namespaces: &Default::default(),
            folder: folder.path(),
            limits: &Limits::default(),
        };
        let source = Source::new(&toml::from_str(&text).unwrap(), &global).unwrap();
        let poller = TablePoller::new(source.table_reader().unwrap());
        let ingest = Ingest::register(service.writer.clone(), source, rank);
        let mut table = Self {
            ingest: ingest.await.unwrap(),
            connection,
            poller,
            _folder: folder,
        };
        table.ingest.start().await.unwrap();
        let create =
            "CREATE TABLE host (name, load, at DEFAULT 1000); INSERT INTO host (name, load)";
        table.after(&format!("{create} VALUES {rows}")).await;
        table
    }

    async fn after(&mut self, sql: &str) -> PollOutcome {
        let change = self.connection.execute(sqlx::AssertSqlSafe(sql));
        change.await.unwrap();
        self.poll().await
    }

    async fn poll(&mut self) -> PollOutcome {
        NOW.set(NOW.get() + Span::seconds(1));
        let poll = self.poller.poll(&self.ingest, false, Default::default());
        poll.await.unwrap()
    }

    /// Returns the poller that it had.
    fn restart(&mut self) -> TablePoller {
        let new = TablePoller::new(self.ingest.source.table_reader().unwrap());
        std::mem::replace(&mut self.poller, new)
    }
}

async fn watching(store: Store) -> TestService {
    let service = TestService::new(store).await;
    service.subscribe(BUSY, |_| {}).await;
    service
}

async fn a_deleted_row_is_gone_after_its_polls_unless_it_comes_back(store: Store) {
    let service = watching(store).await;
    let mut table = Table::new(&service, 0, "", "('a', 9), ('b', 1)").await;
    table.after("DELETE FROM host WHERE name = 'a'").await;
    table.after("INSERT INTO host VALUES ('a', 9, 1000)").await;
    table.after("DELETE FROM host WHERE name = 'a'").await;
    assert_eq!(service.notices().await, ["matched a"]);
    table.poll().await;
    assert_eq!(service.notices().await, ["gone a"]);
    table.after("INSERT INTO host VALUES ('a', 9, 1000)").await;
    assert_eq!(service.notices().await, ["matched a"]);
}

async fn what_was_deleted_before_a_restart_is_gone(store: Store) {
    let service = watching(store).await;
    let mut table = Table::new(&service, 0, "", "('a', 9), ('b', 9)").await;
    table.restart();
    table.after("DELETE FROM host WHERE name = 'a'").await;
    table.poll().await;
    assert_eq!(
        service.notices().await,
        ["matched a", "matched b", "gone a"]
    );
}

async fn a_poll_that_fails_midway_makes_nothing_gone(store: Store) {
    let service = watching(store).await;
    let mut table = Table::new(
        &service,
        0,
        "gone_after = 1",
        "('a', 9), ('b', 1), ('c', 9)",
    )
    .await;
    // The absolute value of the lowest integer is an error.
    let overflow =
        "UPDATE host SET load = iif(name = 'b', -9223372036854775807 - 1, 1) WHERE name < 'c'";
    assert!(table.after(overflow).await == PollOutcome::Failed);
    let record = table.ingest.stored_record().await.unwrap();
    assert_eq!(record.health.status, Status::Failing);
    assert_eq!(service.notices().await, ["matched a", "matched c"]);
    table
        .after("UPDATE host SET load = 1 WHERE name = 'b'")
        .await;
    assert!(table.after("DELETE FROM host").await == PollOutcome::Failed);
    assert_eq!(service.notices().await, ["restored a"]);
    table.after("INSERT INTO host VALUES ('b', 1, 1000)").await;
    assert_eq!(service.notices().await, ["gone c"]);
}

async fn things_that_another_node_wrote_are_submitted_again(store: Store) {
    let service = watching(store).await;
    let mut table = Table::new(&service, 0, "gone_after = 1", "('a', 9)").await;
    let first = table.restart();
    table
        .after("UPDATE host SET load = 1; INSERT INTO host VALUES ('b', 9, 1000)")
        .await;
    assert_eq!(
        service.notices().await,
        ["matched a", "restored a", "matched b"]
    );
    table.poller = first;
    table
        .after("UPDATE host SET load = 9; DELETE FROM host WHERE name = 'b'")
        .await;
    assert_eq!(service.notices().await, ["matched a", "gone b"]);
}

async fn unchanged_rows_retake_the_lead_after_an_outage(store: Store) {
    let service = watching(store).await;
    let mut first = Table::new(&service, 0, "", "('a', 9)").await;
    let _second = Table::new(&service, 1, "", "('a', 1)").await;
    first.poll().await;
    first.after("ALTER TABLE host RENAME TO away").await;
    assert_eq!(service.notices().await, ["matched a", "restored a"]);
    assert!(first.after("ALTER TABLE away RENAME TO host").await == PollOutcome::HasBacklog);
    assert!(first.poll().await == PollOutcome::Stored);
    assert_eq!(service.notices().await, ["matched a"]);
}

async fn a_row_whose_time_went_back_counts_at_the_third_poll(store: Store) {
    let service = watching(store).await;
    let mut table = Table::new(&service, 0, "time = '@at'", "('a', 1)").await;
    table.after("UPDATE host SET load = 9, at = 500").await;
    assert!(table.poll().await == PollOutcome::Unsettled);
    assert_eq!(service.notices().await, NOTHING);
    table.poll().await;
    assert_eq!(service.notices().await, ["matched a"]);
}
