//! Polls that give only the things whose rows have changed.

use std::collections::BTreeMap;

use super::{Db, Dbms, numbers, on_each_dbms, payloads};
use crate::model::Size;
use crate::sources::testing::keys;
use crate::sources::{Checkpoint, TableReader, View};

on_each_dbms!(
    a_scan_gives_only_the_changed_things,
    a_large_table_comes_in_several_views_whatever_the_view_size,
    rows_past_their_limit_are_refused,
);

const TABLES: &str = "CREATE TABLE machine (name VARCHAR(9), n INTEGER);
    CREATE TABLE process (parent VARCHAR(9), n INTEGER)";
const QUERY: &str = "SELECT name, n FROM machine ORDER BY n, name";
const NEST: &str = "[[nest]]\npath = 'P'\nquery = 'SELECT * FROM process ORDER BY n, parent'";

fn reader(db: &Db, query: &str, keys: &str) -> TableReader {
    db.source(query, keys).table_reader().unwrap()
}

/// The views of one poll, and the keys that it is the first to lack.
async fn scan(reader: &mut TableReader) -> (Vec<View>, Vec<String>) {
    let mut scan = reader.scan_all(Default::default()).await.unwrap();
    let mut views = vec![scan.next_view().await.unwrap()];
    while views.last().unwrap().totals.is_none() {
        views.push(scan.next_view().await.unwrap());
    }
    scan.confirm().await;
    let missing = scan.missing_keys();
    scan.set_missing_keys(Vec::new());
    (views, missing)
}

/// The keys of the changed things, and those of the missing ones with a minus.
async fn changes(reader: &mut TableReader) -> String {
    let (views, missing) = scan(reader).await;
    let changed = views.iter().flat_map(keys).map(str::to_owned);
    Vec::from_iter(changed.chain(missing.iter().map(|key| format!("-{key}")))).join(" ")
}

async fn a_scan_gives_only_the_changed_things(mut db: Db) {
    db.run(TABLES).await;
    let reader = &mut reader(&db, QUERY, &format!("key = 'name'\n{NEST}"));
    for (change, expected) in [
        (
            "INSERT INTO machine VALUES ('a', 1), ('b', 2), ('c', 3)",
            "a b c",
        ),
        ("UPDATE machine SET n = 4 WHERE name = 'a'", "a"),
        ("INSERT INTO machine VALUES ('b', 5)", "b"),
        ("INSERT INTO process VALUES ('c', 1), ('d', 1)", "c"),
        ("DELETE FROM machine WHERE n = 2", "b"),
        ("UPDATE machine SET name = 'd' WHERE name = 'c'", "d -c"),
        ("DELETE FROM process WHERE parent = 'd'", "d"),
        ("UPDATE machine SET n = NULL WHERE name = 'a'", "a"),
    ] {
        db.run(change).await;
        assert_eq!(changes(reader).await, expected, "{change}");
        assert_eq!(changes(reader).await, "", "{change}");
    }
    db.run("ALTER TABLE process ADD COLUMN m INTEGER").await;
    assert_eq!(scan(reader).await.0[0].events.len(), 3);
}

async fn a_large_table_comes_in_several_views_whatever_the_view_size(mut db: Db) {
    db.env.limits.view_size = Size(1000);
    // Too much to stay in memory. The last row shares its key with the first.
    let (long, rows) = ("x".repeat(1000), numbers(4));
    let query =
        format!("SELECT n % 4500 AS k, '{long}' AS v FROM {rows} WHERE n <= 4500 ORDER BY n");
    let (views, _) = scan(&mut reader(&db, &query, "key = 'k'")).await;
    let all = Vec::from_iter(views.iter().flat_map(keys));
    assert_eq!(all, Vec::from_iter((0..4500).map(|key| key.to_string())));
    assert!(views.len() > 1);
    assert_eq!(payloads(&views[0])[0].matches("<T>").count(), 2);
    let totals = views.last().unwrap().totals.unwrap();
    assert_eq!((totals.events, totals.payloads), (4500, 4501));
}

async fn rows_past_their_limit_are_refused(mut db: Db) {
    db.run(&format!(
        "CREATE TABLE many AS SELECT n FROM {}",
        numbers(3)
    ))
    .await;
    db.env.limits.rows = 1000;
    assert_eq!(
        db.view("SELECT n FROM many", "key = 'n'")
            .await
            .event_count(),
        1000
    );
    // Reading all of it would take far longer than the timeout.
    let source = db.source("SELECT a.n FROM many a, many b, many c", "key = 'n'");
    let error = source.poll(&Checkpoint::default()).await.unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("more than 1,000 rows (limits.rows)"),
        "{error}"
    );
}

#[tokio::test]
async fn the_changes_add_up_to_the_view_of_the_whole_document() {
    let mut db = Db::new(Dbms::Sqlite).await;
    db.run(TABLES).await;
    let reader = &mut reader(
        &db,
        QUERY,
        &format!("key = 'name'\nnamespace = 'urn:n'\n{NEST}"),
    );
    // This field is always empty, but it looks beyond its row.
    let whole = format!("key = 'name'\nnamespace = 'urn:n'\nfields = {{ F = '/None' }}\n{NEST}");
    assert!(db.source(QUERY, &whole).table_reader().is_none());
    let (mut random, mut things) = (fastrand::Rng::with_seed(1), BTreeMap::new());
    for round in 0..150 {
        for _ in 0..random.usize(..4) {
            let (table, key) = [("machine", "name"), ("process", "parent")][random.usize(..2)];
            let name = ["'a'", "' a'", "'b'", "'c'", "'d<'", "''", "NULL"][random.usize(..7)];
            let n = random.u8(..4);
            db.run(&match random.u8(..5) {
                0 => format!("DELETE FROM {table} WHERE {key} IS {name}"),
                1 => format!("DELETE FROM {table} WHERE n = {n}"),
                2 => format!("UPDATE {table} SET {key} = {name} WHERE n = {n}"),
                _ => format!("INSERT INTO {table} VALUES ({name}, {n})"),
            })
            .await;
        }
        // As when storing fails.
        if random.u8(..5) == 0 {
            let mut scan = reader.scan_all(Default::default()).await.unwrap();
            let view = scan.next_view().await.unwrap();
            let stored = view.events.into_iter().filter(|_| random.bool());
            things.extend(stored.map(|one| (one.event.key, one.event.xml)));
            continue;
        }
        let (mut views, missing) = scan(reader).await;
        let (view, expected) = (views.remove(0), db.view(QUERY, &whole).await);
        assert_eq!(view.event_count(), expected.event_count());
        assert_eq!(view.refused_count(), expected.refused_count());
        let first = |view: &View| Some(view.refused.first()?.reason.split(';').next()?.to_owned());
        assert_eq!(first(&view), first(&expected));
        things.retain(|key, _| !missing.contains(key));
        things.extend(
            view.events
                .into_iter()
                .map(|one| (one.event.key, one.event.xml)),
        );
        let expected = expected
            .events
            .into_iter()
            .map(|one| (one.event.key, one.event.xml));
        assert_eq!(things, BTreeMap::from_iter(expected), "round {round}");
    }
}

#[tokio::test]
async fn things_with_a_remark_come_in_every_poll() {
    let mut db = Db::new(Dbms::Sqlite).await;
    db.env.limits.event_size = Size(200);
    let query = "SELECT 'good' AS k, '2020-01-05T10:00:00Z' AS at, '{}' AS v
        UNION ALL SELECT 'untimed', 'noon', '{}'
        UNION ALL SELECT 'flawed', '2020-01-05T10:00:00Z', '{'
        UNION ALL SELECT 'large', '2020-01-05T10:00:00Z', json_quote(hex(zeroblob(200)))";
    let reader = &mut reader(&db, query, "key = 'k'\ntime = 'at'\njson_columns = ['v']");
    let first = scan(reader).await.0.remove(0);
    let second = scan(reader).await.0.remove(0);
    assert_eq!(keys(&second), ["untimed", "flawed"]);
    assert_eq!(second.summary().remarks, first.summary().remarks);
    assert_eq!(second.summary().remarks.lines().count(), 3);
    assert_eq!((second.event_count(), second.refused_count()), (3, 1));
}

#[tokio::test]
async fn a_field_that_reads_the_clock_is_evaluated_in_every_poll() {
    let db = Db::new(Dbms::Sqlite).await;
    let reader = &mut reader(
        &db,
        "SELECT 'a' AS k",
        "key = 'k'\nfields = { At = 'now()' }",
    );
    assert_eq!([changes(reader).await, changes(reader).await], ["a", "a"]);
}

#[tokio::test]
async fn a_stream_without_a_key_knows_its_rows_by_their_content() {
    let mut db = Db::new(Dbms::Sqlite).await;
    db.run(&format!(
        "{TABLES}; INSERT INTO machine VALUES ('a', 1), ('a', 1)"
    ))
    .await;
    let reader = &mut reader(&db, QUERY, "mode = 'stream'");
    let whole = db.view(QUERY, "mode = 'stream'\nsplit = '/Rows/T'").await;
    assert_eq!(scan(reader).await.0[0].events, whole.events);
    assert_eq!(changes(reader).await, "");
}
