//! Absence, health, streams, and sources that overlap.

use super::*;
use crate::runtime::jobs::housekeeping;
use crate::store::testing::on_both_databases;

on_both_databases!(
    only_good_polls_count_towards_gone,
    an_unchanged_answer_still_lacks_what_the_last_view_lacked,
    health_is_told_to_admins_alone,
    an_unchanged_thing_is_neither_matched_nor_written,
    pushed_things_expire_only_while_the_service_listens,
    a_stream_tells_each_arrival_once_after_a_silent_baseline,
    a_replica_takes_the_lead_without_a_false_notice,
    a_view_whose_payloads_are_all_refused_is_a_failure,
    a_stream_that_is_cut_differently_takes_a_new_baseline,
    rows_from_a_cursor_are_news_also_after_a_change_of_settings,
    the_things_of_a_removed_source_go_unless_another_has_them,
);

async fn only_good_polls_count_towards_gone(store: Store) {
    let world = World::new(store).await;
    let source = world.source("hosts", 0, "").await;
    world.subscribe(BUSY, |_| {}).await;
    source.sees("a=9 b=1").await;
    source.sees("b=1").await;
    source.sees("a=9 b=1").await;
    source.sees("b=1").await;
    source.fails().await;
    source.sees("").await;
    assert_eq!(world.told().await, ["matched a"]);
    source.sees("b=1").await;
    assert_eq!(world.told().await, ["gone a"]);
    assert_eq!(
        world
            .store
            .read()
            .await
            .unwrap()
            .present_event("Host", "a")
            .await
            .unwrap(),
        None
    );
}

async fn an_unchanged_answer_still_lacks_what_the_last_view_lacked(store: Store) {
    let world = World::new(store).await;
    let source = world.source("hosts", 0, "").await;
    world.subscribe(BUSY, |_| {}).await;
    source.sees("a=9 b=9").await;
    source.sees("b=9").await;
    for _ in 0..3 {
        source
            .store_poll(Ok(Poll::Unchanged), NOW.get())
            .await
            .unwrap();
    }
    assert_eq!(world.told().await, ["matched a", "matched b", "gone a"]);
}

async fn health_is_told_to_admins_alone(store: Store) {
    let mut world = World::with(store, true, |_| {}).await;
    let source = world.source("hosts", 0, "stale_after = '1m'").await;
    source.fails().await;
    source.fails().await;
    source.sees("a=1").await;
    world.pass(Span::minutes(2)).await;
    source.check_silence().await.unwrap();
    assert_eq!(
        world.told().await,
        ["matched hosts", "restored hosts", "matched hosts"]
    );

    world.user.admin = false;
    let mut tx = world.store.write().await.unwrap();
    tx.put_user(&world.user).await.unwrap();
    tx.commit().await.unwrap();
    source.sees("a=1").await;
    source.fails().await;
    assert_eq!(world.told().await, NOTHING);
}

async fn an_unchanged_thing_is_neither_matched_nor_written(store: Store) {
    let world = World::new(store).await;
    let source = world.source("hosts", 0, "").await;
    let stored = async || {
        world
            .store
            .read()
            .await
            .unwrap()
            .replicas(source.id, &["a"])
            .await
            .unwrap()
    };
    source.sees("a=9 b=1").await;
    let (before, filtered) = (stored().await, world.writer.metrics.filtered_events.get());
    NOW.set(NOW.get() + Span::minutes(1));
    source.sees("a=9 b=2").await;
    assert_eq!(stored().await, before);
    assert_eq!(world.writer.metrics.filtered_events.get(), filtered + 1);
}

async fn pushed_things_expire_only_while_the_service_listens(store: Store) {
    let world = World::new(store).await;
    let start = async || {
        world
            .source("hosts", 0, "kind = 'push'\nexpire = '10m'")
            .await
    };
    world.subscribe(BUSY, |_| {}).await;
    start().await.sees("a=9 b=9").await;
    world.pass(Span::hours(1)).await;
    let source = start().await;
    source.expires(Time(0)).await;
    world.pass(Span::minutes(6)).await;
    source.sees("b=9").await;
    assert_eq!(world.told().await, ["matched a", "matched b"]);
    world.pass(Span::minutes(6)).await;
    source.expires(NOW.get() - Span::minutes(1)).await;
    assert_eq!(world.told().await, NOTHING);
    source.expires(Time(0)).await;
    assert_eq!(world.told().await, ["gone a"]);
}

async fn a_stream_tells_each_arrival_once_after_a_silent_baseline(store: Store) {
    let world = World::new(store).await;
    let source = world.source("hosts", 0, "mode = 'stream'").await;
    world.subscribe(BUSY, |_| {}).await;
    source.sees("old=9").await;
    source.sees("old=9 a=9 b=1").await;
    source.sees("old=9 a=8 b=9").await;
    world.subscribe("//Host[@name = 'old']", |_| {}).await;
    world.pass(Span::days(1)).await;
    assert_eq!(world.told().await, ["matched a", "matched b"]);
    assert_eq!(world.open_keys().await, NOTHING);

    source.sees("old=9").await;
    source.sees("old=9 b=9").await;
    world.pass(Span::days(31)).await;
    source.expires(Time(0)).await;
    source.sees("old=9 a=9 b=9").await;
    assert_eq!(world.told().await, ["matched a"]);
}

async fn a_replica_takes_the_lead_without_a_false_notice(store: Store) {
    let world = World::new(store).await;
    let (first, second) = (
        world.source("first", 0, "").await,
        world.source("second", 1, "").await,
    );
    world.subscribe(BUSY, |_| {}).await;
    second.sees("a=9").await;
    first.sees("a=8").await;
    second.sees("a=1").await;
    second.sees("a=9").await;
    first.fails().await;
    assert_eq!(world.told().await, ["matched a"]);
    second.sees("a=2").await;
    second.fails().await;
    assert_eq!(world.told().await, ["restored a"]);
    first.sees("a=8").await;
    assert_eq!(world.told().await, ["matched a"]);
}

async fn the_things_of_a_removed_source_go_unless_another_has_them(store: Store) {
    let world = World::new(store).await;
    let old = world.source("old", 0, "").await;
    world.subscribe(BUSY, |_| {}).await;
    old.sees("a=9 b=9").await;
    let mut tx = world.store.write().await.unwrap();
    let mut record = tx.source(old.id).await.unwrap();
    record.retire_at = Some(NOW.get());
    tx.update_source(&record).await.unwrap();
    tx.commit().await.unwrap();
    world.source("new", 0, "").await.sees("a=9").await;
    housekeeping::remove_retired(&world.writer).await.unwrap();
    assert_eq!(world.told().await, ["matched a", "matched b", "gone b"]);
    assert_eq!(
        world
            .store
            .read()
            .await
            .unwrap()
            .present_event("Source", "old")
            .await
            .unwrap(),
        None
    );
}

async fn a_view_whose_payloads_are_all_refused_is_a_failure(store: Store) {
    let world = World::new(store).await;
    let source = world
        .source("hosts", 0, "allow_empty = true\ngone_after = 1")
        .await;
    world.subscribe(BUSY, |_| {}).await;
    source.sees("a=9").await;
    source.sees("=9").await;
    assert_eq!(world.told().await, ["matched a"]);
    assert!(
        source
            .stored_record()
            .await
            .unwrap()
            .health
            .error
            .contains("every payload was refused")
    );
}

async fn a_stream_that_is_cut_differently_takes_a_new_baseline(store: Store) {
    let world = World::new(store).await;
    world.subscribe(BUSY, |_| {}).await;
    world
        .source("hosts", 0, "mode = 'stream'")
        .await
        .sees("old=9")
        .await;
    let edited = || world.source("hosts", 0, "mode = 'stream'\nfields = { Load = '@load' }");
    edited().await.sees("old=9").await;
    edited().await.sees("old=9 new=9").await;
    assert_eq!(world.told().await, ["matched new"]);
}

async fn rows_from_a_cursor_are_news_also_after_a_change_of_settings(store: Store) {
    let world = World::new(store).await;
    world.subscribe(BUSY, |_| {}).await;
    let keys = |view: &str| {
        format!(
            "kind = 'sql'\nurl = 'sqlite:unused.db'\nmode = 'stream'\ncursor = 'id'\nview = '{view}'"
        )
    };
    world.source("log", 0, &keys("old")).await.sees("a=9").await;
    world.source("log", 0, &keys("new")).await.sees("b=9").await;
    assert_eq!(world.told().await, ["matched b"]);
}
