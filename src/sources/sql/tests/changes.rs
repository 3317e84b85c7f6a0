//! A cursor on a table that does more than grow: late commits, updates, pruning and refilling.

use serde_json::{Value, json};
use sqlx::{AnyConnection, Connection, Executor};

use super::{Db, Dbms, numbers, on_each_dbms};
use crate::sources::testing::{keys, poll};
use crate::sources::{Checkpoint, Source};

on_each_dbms!(
    rows_that_come_far_behind_the_cursor_are_read,
    an_update_before_the_overlap_is_read,
    a_refilled_table_starts_over,
    deleting_or_reloading_rows_is_no_news,
    a_new_column_makes_no_old_row_new,
);

const SETTINGS: &str = "mode = 'stream'\nkey = 'id'\ncursor = 'id'\n";

/// A table `log`, and a source that has taken its baseline.
struct Log {
    db: Db,
    source: Source,
    checkpoint: Checkpoint,
}

/// What polls found until no backlog was left.
#[derive(Debug, Default, PartialEq)]
struct News {
    ids: Vec<i64>,
    starts_over: bool,
    warnings: Vec<String>,
}

/// Inserts a row for each number below 10,000 that meets `condition`.
fn insert(text: &str, condition: &str) -> String {
    format!(
        "INSERT INTO log SELECT n, '{text}' FROM {} WHERE {condition}",
        numbers(4)
    )
}

impl Log {
    async fn new(mut db: Db, condition: &str) -> Self {
        db.run("CREATE TABLE log (id INTEGER PRIMARY KEY, body TEXT)")
            .await;
        db.run(&insert("old", condition)).await;
        let mut log = Self {
            source: db.source("SELECT * FROM log", SETTINGS),
            checkpoint: Checkpoint::default(),
            db,
        };
        log.news().await;
        log
    }

    async fn news(&mut self) -> News {
        let mut news = News::default();
        while let Some(view) = poll(&self.source, &mut self.checkpoint).await {
            assert!(!view.starts_over || view.events.is_empty() && view.has_backlog);
            news.ids
                .extend(keys(&view).iter().map(|key| key.parse::<i64>().unwrap()));
            news.starts_over |= view.starts_over;
            news.warnings = view.warnings;
            if !view.has_backlog {
                break;
            }
        }
        news.ids.sort();
        news
    }

    async fn after(&mut self, sql: &str) -> News {
        self.db.run(sql).await;
        self.news().await
    }

    /// Makes all blocks older than the look-back, and returns their number.
    fn age_blocks(&mut self) -> usize {
        let mut stored = json!(self.checkpoint);
        let blocks: &mut Vec<Value> = stored["cursor"]["blocks"].as_array_mut().unwrap();
        blocks
            .iter_mut()
            .for_each(|block| block["closed_at"] = 1.into());
        let count = blocks.len();
        self.checkpoint = serde_json::from_value(stored).unwrap();
        count
    }
}

async fn rows_that_come_far_behind_the_cursor_are_read(db: Db) {
    let mut log = Log::new(db, "n BETWEEN 2 AND 600 AND n <> 50").await;
    let news = log.after(&insert("late", "n IN (1, 50)")).await;
    assert_eq!(
        news,
        News {
            ids: vec![1, 50],
            ..News::default()
        }
    );

    let news = log
        .after(&insert("new", "n > 600 AND n NOT IN (3000, 9000)"))
        .await;
    assert_eq!(news.ids.len(), 9397);
    assert_eq!(log.after(&insert("late", "n = 9000")).await.ids, [9000]);
    // That far back, the rows around it are read again, but none from before the baseline.
    let ids = log.after(&insert("late", "n = 3000")).await.ids;
    assert!(
        ids.contains(&3000) && ids.len() < 1000 && ids[0] > 600,
        "{ids:?}"
    );
    assert_eq!(log.news().await, News::default());
}

#[tokio::test]
async fn a_late_commit_may_be_larger_than_a_batch() {
    let mut log = Log::new(Db::new(Dbms::Sqlite).await, "n >= 9800").await;
    let news = log.after(&insert("late", "n < 9800")).await;
    assert_eq!((news.ids, news.starts_over), ((0..9800).collect(), false));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn postgres_watches_rows_for_as_long_as_a_transaction_is_open() {
    let mut log = Log::new(Db::new(Dbms::Postgres).await, "n = 0").await;
    let mut slow = AnyConnection::connect(&log.db.url).await.unwrap();
    slow.execute("BEGIN; INSERT INTO log VALUES (1, 'late')")
        .await
        .unwrap();
    log.after(&insert("new", "n BETWEEN 2 AND 4000")).await;
    let blocks = log.age_blocks();
    assert!(log.news().await.warnings.is_empty());
    assert_eq!(log.age_blocks(), blocks);

    slow.execute("COMMIT").await.unwrap();
    assert_eq!(log.news().await.ids, [1]);
    // The transactions of other tests hold the horizon back too.
    while log.age_blocks() == blocks {
        assert!(log.news().await.ids.is_empty());
    }
}

#[tokio::test]
async fn rows_that_are_not_watched_are_named() {
    let mut log = Log::new(Db::new(Dbms::Sqlite).await, "n < 5000").await;
    let news = log.after(&insert("new", "n = 5000")).await;
    assert!(
        news.warnings[0].contains("the last 2101 rows are watched"),
        "{news:?}"
    );

    let news = log.after("DELETE FROM log WHERE id > 1000").await;
    assert!(news.ids.is_empty() && !news.starts_over, "{news:?}");
    assert!(news.warnings[0].contains("moved back"), "{news:?}");
    assert_eq!(log.after(&insert("new", "n = 1001")).await.ids, [1001]);
}

async fn an_update_before_the_overlap_is_read(db: Db) {
    let mut log = Log::new(db, "n < 700").await;
    let mut news = log
        .after("UPDATE log SET body = 'changed' WHERE id = 0")
        .await;
    while news.ids.is_empty() {
        news = log.news().await;
    }
    assert_eq!(
        news,
        News {
            ids: vec![0],
            ..News::default()
        }
    );
}

async fn a_refilled_table_starts_over(db: Db) {
    let mut log = Log::new(db, "n < 300").await;
    for (text, rows, is_seen_empty) in [
        ("fewer", 250, false),
        ("far fewer", 3, false),
        ("more", 6000, false),
        ("as many", 6000, true),
        ("as many", 20, true),
    ] {
        log.db.run("DELETE FROM log").await;
        if is_seen_empty {
            assert!(!log.news().await.starts_over);
        }
        let news = log.after(&insert(text, &format!("n < {rows}"))).await;
        assert_eq!(
            (news.starts_over, news.ids),
            (true, (0..rows).collect()),
            "{text}"
        );
    }
}

async fn deleting_or_reloading_rows_is_no_news(db: Db) {
    let mut log = Log::new(db, "n < 900").await;
    for change in [
        "DELETE FROM log WHERE id = 899",
        "DELETE FROM log WHERE id < 200",
        "DELETE FROM log WHERE id > 600",
        "DELETE FROM log WHERE id < 300 OR id > 500",
        "DELETE FROM log",
        &insert("old", "n BETWEEN 300 AND 500"),
    ] {
        assert_eq!(log.after(change).await, News::default(), "{change}");
    }
    assert_eq!(log.after(&insert("new", "n = 501")).await.ids, [501]);
    let news = log
        .after(&format!("DELETE FROM log; {}", insert("new", "n = 2000")))
        .await;
    assert_eq!(
        news,
        News {
            ids: vec![2000],
            ..News::default()
        }
    );
}

#[tokio::test]
async fn an_update_of_every_row_is_no_restart() {
    let mut log = Log::new(Db::new(Dbms::Sqlite).await, "n < 300").await;
    let news = log.after("UPDATE log SET body = 'archived'").await;
    assert!(!news.starts_over && news.warnings.len() == 1, "{news:?}");
    assert_eq!(news.ids, Vec::from_iter(200..300), "only the overlap");
}

async fn a_new_column_makes_no_old_row_new(db: Db) {
    let mut log = Log::new(db, "n < 300").await;
    log.db.run("ALTER TABLE log ADD COLUMN host TEXT").await;
    let news = log.after("INSERT INTO log VALUES (300, 'new', 'a')").await;
    assert_eq!(
        news,
        News {
            ids: vec![300],
            ..News::default()
        }
    );

    log.db.run("ALTER TABLE log DROP COLUMN body").await;
    let view = poll(&log.source, &mut log.checkpoint).await.unwrap();
    assert!(view.events.is_empty());
    let names = view.columns.iter().filter(|one| !one.contains('/'));
    assert!(names.eq(["host", "id"]));
}
