//! The caches of things, incidents and rules never hide what the database holds.

use futures_util::FutureExt;

use super::*;
use crate::sources::OnCommit;
use crate::store::testing::on_both_databases;

on_both_databases!(
    a_change_that_was_rolled_back_is_a_change_again,
    what_another_process_writes_is_seen,
    a_thing_that_was_removed_comes_back_as_new,
    an_open_incident_follows_its_edits_and_its_own_changes,
);

async fn a_change_that_was_rolled_back_is_a_change_again(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    service.subscribe(BUSY, |_| {}).await;
    source.reports("a=1").await;
    source.reports("a=2").await;
    let view = b"<hosts><Host name='a' load='9' time=''/></hosts>";
    let view = source.source.split(view, NOW.get()).unwrap();
    let mut submission = source.pushes(&[&view], NOW.get());
    let fail: OnCommit = &|_, _| async { Err(crate::store::Error::Conflict) }.boxed();
    submission.on_commit = Some(fail);
    assert!(source.submit(submission).await.is_err());
    source.reports("a=9").await;
    assert_eq!(service.notices().await, ["matched a"]);
}

async fn what_another_process_writes_is_seen(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    service.subscribe(BUSY, |_| {}).await;
    let other = Ingest {
        writer: TestService::writer(&service.store.reopened().await, |_| {}),
        ..source.clone()
    };
    for _ in 0..2 {
        source.reports("a=1 b=1").await;
        other.reports("a=9 b=1").await;
        assert_eq!(service.notices().await, ["matched a"]);
        source.reports("a=1 b=1").await;
        assert_eq!(service.notices().await, ["restored a"]);
    }
}

async fn a_thing_that_was_removed_comes_back_as_new(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "gone_after = 1").await;
    service.subscribe(BUSY, |_| {}).await;
    for (hosts, notice) in [
        ("a=9 b=1 c=1", "matched a"),
        ("b=1 c=1", "gone a"),
        ("a=9 b=1 c=1", "matched a"),
    ] {
        source.reports(hosts).await;
        assert_eq!(service.notices().await, [notice]);
    }
}

async fn an_open_incident_follows_its_edits_and_its_own_changes(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "kind = 'push'").await;
    let mut subscription = service.subscribe(BUSY, |_| {}).await;
    for load in [9, 8, 7, 1, 2, 9, 8, 7] {
        source.reports(&format!("a={load}")).await;
    }
    let told = service.notices().await;
    assert_eq!(told, ["matched a", "restored a", "matched a"]);

    source.reports("a=8").await;
    let edit = service.edit(&mut subscription, |settings| settings.restored = false);
    edit.await;
    source.reports("a=1").await;
    assert_eq!(service.notices().await, NOTHING);
    assert_eq!(service.open_keys().await, NOTHING);
}
