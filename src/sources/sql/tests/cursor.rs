//! Incremental polling with a cursor.

use super::{Db, Dbms, numbers, on_each_dbms, payloads};
use crate::model::Size;
use crate::sources::testing::{keys, poll};
use crate::sources::{Checkpoint, Source};

on_each_dbms!(
    a_poll_yields_only_what_is_new,
    any_ordered_type_can_be_the_cursor,
    a_backlog_comes_in_batches,
    nests_are_read_for_the_new_rows_alone,
);

const LOG: &str = "CREATE TABLE log (id INTEGER PRIMARY KEY, at INTEGER)";
const QUERY: &str = r#"SELECT id AS "@Id", at AS "@At" FROM log -- the newest last
; -- no more"#;
const SETTINGS: &str = "mode = 'stream'\nkey = '@Id'\ncursor = 'at'\ncursor_overlap = 3\n";

/// The sorted keys of one poll, or none if it found nothing new.
async fn new_keys(source: &Source, checkpoint: &mut Checkpoint) -> Vec<i64> {
    let Some(view) = poll(source, checkpoint).await else {
        return Vec::new();
    };
    assert!(!view.has_backlog && view.warnings.is_empty(), "{view:?}");
    let mut ids: Vec<i64> = keys(&view).iter().map(|key| key.parse().unwrap()).collect();
    ids.sort();
    ids
}

async fn a_poll_yields_only_what_is_new(mut db: Db) {
    db.run(&format!(
        "{LOG}; INSERT INTO log SELECT n, n * 10 FROM {}",
        numbers(2)
    ))
    .await;
    let (source, checkpoint) = (&db.source(QUERY, SETTINGS), &mut Checkpoint::default());
    assert_eq!(
        new_keys(source, checkpoint).await,
        [97, 98, 99],
        "the first poll reads just the end"
    );
    for (change, expected) in [
        ("INSERT INTO log VALUES (100, NULL)", &[][..]),
        // Rows that share the last value; one of them with a lower ID than all that were read.
        ("INSERT INTO log VALUES (101, 990), (-1, 990)", &[-1, 101]),
        (
            "INSERT INTO log VALUES (102, 990), (103, 1000), (104, 1010), (106, 1030)",
            &[102, 103, 104, 106],
        ),
        // A transaction that commits late.
        ("INSERT INTO log VALUES (105, 1020)", &[105]),
        ("UPDATE log SET at = 1040 WHERE id = 5", &[5]),
        ("DELETE FROM log", &[]),
        ("INSERT INTO log VALUES (107, 1050)", &[107]),
    ] {
        db.run(change).await;
        assert_eq!(new_keys(source, checkpoint).await, expected, "{change}");
        assert_eq!(poll(source, checkpoint).await, None, "{change}");
    }
    db.run("DELETE FROM log; INSERT INTO log VALUES (1, 1)")
        .await;
    assert!(poll(source, checkpoint).await.unwrap().starts_over);
    assert_eq!(keys(&poll(source, checkpoint).await.unwrap()), ["1"]);
}

async fn any_ordered_type_can_be_the_cursor(mut db: Db) {
    let (time, binary, bytes) = match db.dbms {
        Dbms::Sqlite => ("DATETIME", "BLOB", ["x'00'", "x'27'", "x'ff'"]),
        Dbms::Postgres => ("timestamptz", "bytea", [r"'\x00'", r"'\x27'", r"'\xff'"]),
        Dbms::MySql => ("DATETIME(6)", "VARBINARY(4)", ["x'00'", "x'27'", "x'ff'"]),
    };
    for (sql_type, values) in [
        (
            "BIGINT",
            ["9007199254740995", "9007199254740996", "9007199254740997"],
        ),
        ("DOUBLE PRECISION", ["-1e-7", "0.1", "0.30000000000000004"]),
        ("DATE", ["'2026-01-09'", "'2026-01-10'", "'2026-02-01'"]),
        (
            time,
            [
                "'2026-01-05 10:00:00.000001'",
                "'2026-01-05 10:00:00.000002'",
                "'2026-01-05 10:00:01'",
            ],
        ),
        ("VARCHAR(20)", [r"'a''; --'", r"'b\\'''", "'cé'"]),
        (binary, bytes),
    ] {
        db.run(&format!(
            "DROP TABLE IF EXISTS log; CREATE TABLE log (id INTEGER, at {sql_type})"
        ))
        .await;
        let (source, checkpoint) = (
            &db.source(QUERY, &SETTINGS.replace('3', "1")),
            &mut Checkpoint::default(),
        );
        assert!(poll(source, checkpoint).await.unwrap().events.is_empty());
        for (id, value) in (0..).zip(values) {
            db.run(&format!("INSERT INTO log VALUES ({id}, {value})"))
                .await;
            assert_eq!(new_keys(source, checkpoint).await, [id], "{sql_type}");
            db.run(&format!("INSERT INTO log VALUES ({id} + 10, {value})"))
                .await;
            assert_eq!(new_keys(source, checkpoint).await, [id + 10], "{sql_type}");
        }
    }
}

/// Polls until the backlog is read. Returns all keys, sorted, and the size of the largest view.
async fn catch_up(source: &Source, checkpoint: &mut Checkpoint) -> (Vec<i64>, usize) {
    let (mut ids, mut largest) = (Vec::new(), 0);
    loop {
        let view = poll(source, checkpoint).await.unwrap();
        ids.extend(keys(&view).iter().map(|key| key.parse::<i64>().unwrap()));
        largest = largest.max(view.events.len());
        if !view.has_backlog {
            ids.sort();
            return (ids, largest);
        }
    }
}

async fn a_backlog_comes_in_batches(mut db: Db) {
    db.run(LOG).await;
    let checkpoint = &mut Checkpoint::default();
    poll(&db.source(QUERY, SETTINGS), checkpoint).await.unwrap();
    // More rows share one value than fit in a batch.
    db.run(&format!(
        "INSERT INTO log SELECT n, CASE WHEN n < 6000 THEN 0 ELSE n END FROM {}",
        numbers(4)
    ))
    .await;
    assert_eq!(
        catch_up(&db.source(QUERY, SETTINGS), checkpoint).await,
        ((0..10_000).collect(), 5000)
    );
    let stored = serde_json::json!(checkpoint);
    assert_eq!(stored["cursor"]["seen"].as_array().unwrap().len(), 3);

    db.env.limits.view_size = Size(2000);
    db.run(&format!(
        "INSERT INTO log SELECT n + 10000, n + 10000 FROM {}",
        numbers(2)
    ))
    .await;
    let (ids, largest) = catch_up(&db.source(QUERY, SETTINGS), checkpoint).await;
    assert_eq!(ids, Vec::from_iter(10_000..10_100));
    assert!(largest < 100, "a batch shrinks until it fits the limit");
}

async fn nests_are_read_for_the_new_rows_alone(mut db: Db) {
    db.run(&format!(
        "{LOG}; INSERT INTO log SELECT n, n FROM {}",
        numbers(3)
    ))
    .await;
    // A limit too small for all rows of the nest.
    db.env.limits.view_size = Size(1000);
    let settings =
        format!("{SETTINGS}[[nest]]\npath = 'N'\nquery = 'SELECT id + 0 AS parent, at FROM log'");
    let (source, checkpoint) = (&db.source(QUERY, &settings), &mut Checkpoint::default());
    poll(source, checkpoint).await.unwrap();
    db.run("INSERT INTO log VALUES (1000, 2000)").await;
    let view = poll(source, checkpoint).await.unwrap();
    assert_eq!(
        payloads(&view),
        [r#"<T Id="1000" At="2000"><N><at>2000</at></N></T>"#]
    );
}

#[tokio::test]
async fn a_checkpoint_survives_a_new_period_but_not_a_new_query() {
    let mut db = Db::new(Dbms::Sqlite).await;
    db.run(&format!(
        "{LOG}; INSERT INTO log VALUES (1, 100), (2, 200), (3, 300)"
    ))
    .await;
    let checkpoint = &mut Checkpoint::default();
    poll(&db.source(QUERY, SETTINGS), checkpoint).await.unwrap();
    db.run("INSERT INTO log VALUES (4, 400)").await;
    assert_eq!(
        new_keys(
            &db.source(QUERY, &format!("{SETTINGS}every = '1h'")),
            checkpoint
        )
        .await,
        [4]
    );

    let other = db.source(&QUERY.replace("at AS", "id AS"), SETTINGS);
    let view = poll(&other, checkpoint).await.unwrap();
    assert!(view.events.is_empty(), "old rows are not emitted");
    db.run("INSERT INTO log VALUES (5, 500)").await;
    let view = poll(&other, checkpoint).await.unwrap();
    assert_eq!(keys(&view), ["5"]);
    assert!(view.warnings[0].contains("the settings changed"));
}

#[tokio::test]
async fn each_row_comes_once_however_writes_and_polls_interleave() {
    let mut db = Db::new(Dbms::Sqlite).await;
    db.run(LOG).await;
    db.env.limits.view_size = Size(400);
    let (source, checkpoint) = (&db.source(QUERY, SETTINGS), &mut Checkpoint::default());
    poll(source, checkpoint).await.unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let (mut unwritten, mut at, mut read) = (Vec::from_iter(0..300), 0, Vec::new());
    random.shuffle(&mut unwritten);
    for _ in 0..200 {
        for id in unwritten.split_off(unwritten.len().saturating_sub(random.usize(..30))) {
            at += u32::from(random.u8(..12) == 0);
            db.run(&format!("INSERT INTO log VALUES ({id}, {at})"))
                .await;
        }
        let Some(view) = poll(source, checkpoint).await else {
            continue;
        };
        read.extend(keys(&view).iter().map(|key| key.parse::<i64>().unwrap()));
        if unwritten.is_empty() && !view.has_backlog {
            break;
        }
    }
    read.sort();
    assert_eq!(read, Vec::from_iter(0..300));
}
