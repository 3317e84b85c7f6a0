//! Absence, health, streams, and sources that overlap.

use super::*;
use crate::runtime::jobs::housekeeping;
use crate::store::testing::on_both_databases;

on_both_databases!(
    only_good_polls_count_towards_gone,
    an_unchanged_answer_still_lacks_what_the_last_view_lacked,
    health_is_notified_to_admins_alone,
    an_unchanged_thing_is_neither_matched_nor_written,
    pushed_things_expire_only_while_the_service_listens,
    a_stream_notifies_each_arrival_once_after_a_silent_baseline,
    a_replica_takes_the_lead_without_a_false_notice,
    a_view_whose_payloads_are_all_refused_is_a_failure,
    a_stream_that_is_split_differently_takes_a_new_baseline,
    rows_from_a_cursor_are_news_also_after_a_change_of_settings,
    the_things_of_a_removed_source_go_unless_another_has_them,
);

async fn only_good_polls_count_towards_gone(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    service.subscribe(BUSY, |_| {}).await;
    source.reports("a=9 b=1").await;
    source.reports("b=1").await;
    source.reports("a=9 b=1").await;
    source.reports("b=1").await;
    source.fails().await;
    source.reports("").await;
    assert_eq!(service.notices().await, ["matched a"]);
    source.reports("b=1").await;
    assert_eq!(service.notices().await, ["gone a"]);
    assert_eq!(
        service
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
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    service.subscribe(BUSY, |_| {}).await;
    source.reports("a=9 b=9").await;
    source.reports("b=9").await;
    for _ in 0..3 {
        polls::store(&source, Ok(Poll::Unchanged), NOW.get())
            .await
            .unwrap();
    }
    assert_eq!(
        service.notices().await,
        ["matched a", "matched b", "gone a"]
    );
}

async fn health_is_notified_to_admins_alone(store: Store) {
    let mut service = TestService::with(store, true, |_| {}).await;
    let source = service.source("hosts", 0, "stale_after = '1m'").await;
    source.fails().await;
    source.fails().await;
    source.reports("a=1").await;
    service.pass(Span::minutes(2)).await;
    source.check_silence().await.unwrap();
    assert_eq!(
        service.notices().await,
        ["matched hosts", "restored hosts", "matched hosts"]
    );

    service.user.admin = false;
    let mut tx = service.store.write().await.unwrap();
    tx.put_user(&service.user).await.unwrap();
    tx.commit().await.unwrap();
    source.reports("a=1").await;
    source.fails().await;
    assert_eq!(service.notices().await, NOTHING);
}

async fn an_unchanged_thing_is_neither_matched_nor_written(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    let stored = async || {
        service
            .store
            .read()
            .await
            .unwrap()
            .replicas(source.id, &["a"])
            .await
            .unwrap()
    };
    source.reports("a=9 b=1").await;
    let (before, filtered) = (stored().await, service.writer.metrics.filtered_events.get());
    NOW.set(NOW.get() + Span::minutes(1));
    source.reports("a=9 b=2").await;
    assert_eq!(stored().await, before);
    assert_eq!(service.writer.metrics.filtered_events.get(), filtered + 1);
}

async fn pushed_things_expire_only_while_the_service_listens(store: Store) {
    let service = TestService::new(store).await;
    let start = async || {
        service
            .source("hosts", 0, "kind = 'push'\nexpire = '10m'")
            .await
    };
    service.subscribe(BUSY, |_| {}).await;
    start().await.reports("a=9 b=9").await;
    service.pass(Span::hours(1)).await;
    let source = start().await;
    source.expires(Time(0)).await;
    service.pass(Span::minutes(6)).await;
    source.reports("b=9").await;
    assert_eq!(service.notices().await, ["matched a", "matched b"]);
    service.pass(Span::minutes(6)).await;
    source.expires(NOW.get() - Span::minutes(1)).await;
    assert_eq!(service.notices().await, NOTHING);
    source.expires(Time(0)).await;
    assert_eq!(service.notices().await, ["gone a"]);
}

async fn a_stream_notifies_each_arrival_once_after_a_silent_baseline(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "mode = 'stream'").await;
    service.subscribe(BUSY, |_| {}).await;
    source.reports("old=9").await;
    source.reports("old=9 a=9 b=1").await;
    source.reports("old=9 a=8 b=9").await;
    service.subscribe("//Host[@name = 'old']", |_| {}).await;
    service.pass(Span::days(1)).await;
    assert_eq!(service.notices().await, ["matched a", "matched b"]);
    assert_eq!(service.open_keys().await, NOTHING);

    source.reports("old=9").await;
    source.reports("old=9 b=9").await;
    service.pass(Span::days(31)).await;
    source.expires(Time(0)).await;
    source.reports("old=9 a=9 b=9").await;
    assert_eq!(service.notices().await, ["matched a"]);
}

async fn a_replica_takes_the_lead_without_a_false_notice(store: Store) {
    let service = TestService::new(store).await;
    let (first, second) = (
        service.source("first", 0, "").await,
        service.source("second", 1, "").await,
    );
    service.subscribe(BUSY, |_| {}).await;
    second.reports("a=9").await;
    first.reports("a=8").await;
    second.reports("a=1").await;
    second.reports("a=9").await;
    first.fails().await;
    assert_eq!(service.notices().await, ["matched a"]);
    second.reports("a=2").await;
    second.fails().await;
    assert_eq!(service.notices().await, ["restored a"]);
    first.reports("a=8").await;
    assert_eq!(service.notices().await, ["matched a"]);
}

async fn the_things_of_a_removed_source_go_unless_another_has_them(store: Store) {
    let service = TestService::new(store).await;
    let old = service.source("old", 0, "").await;
    service.subscribe(BUSY, |_| {}).await;
    old.reports("a=9 b=9").await;
    let mut tx = service.store.write().await.unwrap();
    let mut record = tx.source(old.id).await.unwrap();
    record.retire_at = Some(NOW.get());
    tx.update_source(&record).await.unwrap();
    tx.commit().await.unwrap();
    service.source("new", 0, "").await.reports("a=9").await;
    housekeeping::remove_retired(&service.writer).await.unwrap();
    assert_eq!(
        service.notices().await,
        ["matched a", "matched b", "gone b"]
    );
    assert_eq!(
        service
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
    let service = TestService::new(store).await;
    let source = service
        .source("hosts", 0, "allow_empty = true\ngone_after = 1")
        .await;
    service.subscribe(BUSY, |_| {}).await;
    source.reports("a=9").await;
    source.reports("=9").await;
    assert_eq!(service.notices().await, ["matched a"]);
    assert!(
        source
            .stored_record()
            .await
            .unwrap()
            .health
            .error
            .contains("every record was refused")
    );
}

async fn a_stream_that_is_split_differently_takes_a_new_baseline(store: Store) {
    let service = TestService::new(store).await;
    service.subscribe(BUSY, |_| {}).await;
    service
        .source("hosts", 0, "mode = 'stream'")
        .await
        .reports("old=9")
        .await;
    let edited = || service.source("hosts", 0, "mode = 'stream'\nfields = { Load = '@load' }");
    edited().await.reports("old=9").await;
    edited().await.reports("old=9 new=9").await;
    assert_eq!(service.notices().await, ["matched new"]);
}

async fn rows_from_a_cursor_are_news_also_after_a_change_of_settings(store: Store) {
    let service = TestService::new(store).await;
    service.subscribe(BUSY, |_| {}).await;
    let keys = |view: &str| {
        format!(
            "kind = 'sql'\nurl = 'sqlite:unused.db'\nmode = 'stream'\ncursor = 'id'\nview = '{view}'"
        )
    };
    service
        .source("log", 0, &keys("old"))
        .await
        .reports("a=9")
        .await;
    service
        .source("log", 0, &keys("new"))
        .await
        .reports("b=9")
        .await;
    assert_eq!(service.notices().await, ["matched b"]);
}
