use crate::model::Id;
use crate::store::db::columns::row;
use crate::store::testing::on_both_databases;
use crate::store::{Error, Store};

on_both_databases!(
    many_rows_keep_any_text_and_their_nulls,
    rows_arrive_whole_whatever_values_they_share,
    rows_that_are_synced_early_count_only_once_committed,
    a_scan_for_absent_keys_keeps_every_stored_one,
    an_unreadable_column_is_named,
    a_slow_query_gives_all_rows_and_leaves_its_transaction_intact,
    expectations_are_paused_unless_the_user_is_active
);

async fn rows_arrive_whole_whatever_values_they_share(store: Store) {
    // SQLite writes 300 of them in chunks, and the rest one by one. Only one row has another time.
    let time = |id: i64| i64::from(id == 249);
    let rows = (0..314).map(|id: i64| row![id, time(id), "Host", format!("h{id}"), "<a/>"]);
    let mut tx = store.write().await.unwrap();
    let insert = "INSERT INTO events (id, created_at, event_type, key, xml) VALUES (…)
                  ON CONFLICT (id) DO NOTHING";
    tx.run_rows(insert, rows.collect()).await.unwrap();
    let update = "UPDATE events SET xml = v.column2 FROM (VALUES (…)) AS v WHERE id = v.column1";
    let rows = (0..60).map(|id: i64| row![id, "<b/>"]);
    tx.run_rows(update, rows.collect()).await.unwrap();

    let select = "SELECT key || event_type || xml || created_at FROM events ORDER BY id";
    let stored: Vec<String> = tx.values(select, &[]).await.unwrap();
    let expected = (0..314).map(|id| {
        let xml = if id < 60 { "<b/>" } else { "<a/>" };
        format!("h{id}Host{xml}{}", time(id))
    });
    assert_eq!(stored, Vec::from_iter(expected));
}

async fn rows_that_are_synced_early_count_only_once_committed(store: Store) {
    let rows = |first: i64| (first..first + 300).map(|id| row![id, 0_i64, "Host", "a", "<a/>"]);
    let insert = "INSERT INTO events (id, created_at, event_type, key, xml) VALUES (…)";
    for (commits, expected) in [(false, 0), (true, 600)] {
        let mut tx = store.write().await.unwrap();
        tx.run_rows(insert, rows(0).collect()).await.unwrap();
        tx.sync_early().unwrap();
        tx.run_rows(insert, rows(300).collect()).await.unwrap();
        assert_eq!(store.count_rows(["events"]).await, [0]);
        match commits {
            true => tx.commit().await.unwrap(),
            false => drop(tx),
        }
        assert_eq!(
            store.reopened().await.count_rows(["events"]).await,
            [expected]
        );
    }
}

async fn a_scan_for_absent_keys_keeps_every_stored_one(store: Store) {
    let mut random = fastrand::Rng::with_seed(1);
    let key = |number: i64| format!("{}{number}", ["", "Z", "é", "a\0"][number as usize % 4]);
    let scan = "SELECT key FROM events WHERE created_at = $4 AND key BETWEEN $1 AND $2 LIMIT $3";
    let wanted = Vec::from_iter((100..400).map(key));
    let wanted = Vec::from_iter(wanted.iter().map(String::as_str));
    for count in [0, 1, 30, 59, 60, 61, 200, 500] {
        let mut tx = store.write().await.unwrap();
        let stored = random.choose_multiple(0..500, count);
        let rows = stored
            .iter()
            .map(|id| row![*id, 7_i64, "Host", key(*id), ""]);
        let insert = "INSERT INTO events (id, created_at, event_type, key, xml) VALUES (…)";
        tx.run_rows(insert, rows.collect()).await.unwrap();
        let kept = tx
            .without_absent_keys(scan, &[&7_i64], &wanted)
            .await
            .unwrap();
        let present = Vec::from_iter(stored.iter().filter(|id| (100..400).contains(*id)));
        assert!(
            present.iter().all(|id| kept.contains(&&*key(**id))),
            "{count}"
        );
        if tx.is_sqlite() && count < 60 {
            assert_eq!(kept.len(), present.len());
        }
    }
}

async fn a_slow_query_gives_all_rows_and_leaves_its_transaction_intact(store: Store) {
    let mut tx = store.write().await.unwrap();
    let insert = "INSERT INTO owners (id, gather, frequency, time_zone) VALUES (7, 0, 0, 'UTC')";
    tx.run(insert, &[]).await.unwrap();
    let slow = "WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < 50000)
                SELECT n + owners.id FROM numbers, owners WHERE owners.id = 7 ORDER BY n";
    let numbers: Vec<i64> = tx.values(slow, &[]).await.unwrap();
    assert_eq!(numbers, Vec::from_iter(8..50_008));
    tx.commit().await.unwrap();
    let mut db = store.read().await.unwrap();
    assert!((db.exists("SELECT id FROM owners WHERE id = 7", &[]).await).unwrap());
}

async fn an_unreadable_column_is_named(store: Store) {
    let mut db = store.read().await.unwrap();
    let sql = "SELECT CAST(1 AS BIGINT) AS id, CAST(NULL AS TEXT) AS name";
    let by_name = db.one::<crate::store::Team>(sql, &[]).await.unwrap_err();
    let by_position = db.one::<(i64, String)>(sql, &[]).await.unwrap_err();
    for error in [by_name, by_position] {
        assert!(matches!(error, Error::Unreadable { column, .. } if column == "name"));
    }
}

async fn expectations_are_paused_unless_the_user_is_active(store: Store) {
    let mut tx = store.write().await.unwrap();
    for sql in [
        "INSERT INTO owners (id, gather, frequency, time_zone) VALUES (1, 0, 0, 'UTC')",
        "INSERT INTO users (id, email, admin, status, created_at) VALUES (1, 'a', 0, 'disabled', 0)",
        "INSERT INTO subscriptions (id, owner, version, name, xpath, namespaces, strict, channels, hold, repeat,
             restored, paused, unindexed, created_at, expectations) VALUES (2, 1, 2, 'n', '/*', '{}', 0, '', 0, 0, 1, 0, 0, 0, '[]')",
    ] {
        tx.run(sql, &[]).await.unwrap();
    }
    let found = tx.subscription_expectations(Id(0), Id(2)).await;
    assert!(found.unwrap()[0].is_paused);
}

async fn many_rows_keep_any_text_and_their_nulls(store: Store) {
    let texts =
        ["", "\x1f", "\x1e", "a\x1fb\x1e", "NULL", "{\"'\\,"].map(|text| Some(text.to_owned()));
    let rows = Vec::from_iter((0_i64..).zip(texts.into_iter().chain([None])));
    let mut tx = store.write().await.unwrap();
    tx.run(
        "CREATE TABLE texts (id BIGINT, text TEXT, none BIGINT)",
        &[],
    )
    .await
    .unwrap();
    let cells = rows
        .iter()
        .map(|(id, text)| super::columns::row![*id, *text, None::<i64>]);
    tx.run_rows("INSERT INTO texts VALUES (…)", cells.collect())
        .await
        .unwrap();
    let sql = "SELECT text FROM texts WHERE none IS NULL ORDER BY id";
    let stored: Vec<Option<String>> = tx.values(sql, &[]).await.unwrap();
    assert_eq!(
        stored,
        Vec::from_iter(rows.into_iter().map(|(_, text)| text))
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn postgresql_updates_a_whole_page_of_things_in_place() {
    let store = crate::store::testing::postgres().await;
    let mut tx = store.write().await.unwrap();
    let insert = "INSERT INTO things (id, source, key, leads, digest, seen_at, misses, xml)
                  SELECT n, 1, n, 1, 0, 0, 0, repeat('x', 500) FROM generate_series(1, 100) AS n";
    tx.run(insert, &[]).await.unwrap();
    (tx.run("UPDATE things SET digest = 1", &[]).await).unwrap();
    let heap_only = "SELECT n_tup_hot_upd FROM pg_stat_xact_user_tables WHERE relname = 'things'";
    assert_eq!(tx.value::<i64>(heap_only, &[]).await.unwrap(), 100);
}
