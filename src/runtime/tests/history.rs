//! Retention, and the history of things.

use super::*;
use crate::engine::Repeat;
use crate::engine::history::PastEvent;
use crate::runtime::jobs::housekeeping::prune;
use crate::store::testing::on_both_databases;

on_both_databases!(
    old_history_goes_and_what_is_open_or_unsent_stays,
    a_things_history_is_read_and_pruned_across_its_chunks,
);

async fn old_history_goes_and_what_is_open_or_unsent_stays(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "kind = 'push'").await;
    service
        .subscribe(BUSY, |settings| settings.repeat = Repeat::Never)
        .await;
    let many = |load| {
        (0..600)
            .map(|number| format!("h{number}={load} "))
            .collect::<String>()
    };
    source
        .reports(&format!("open=9 unsent=9 {}", many(9)))
        .await;
    source.reports(&many(1)).await;
    assert_eq!(service.notices().await.len(), 1202);
    source.reports("unsent=1").await;
    let rows = async || {
        service
            .store
            .count_rows(["reports", "notices", "incidents", "events"])
            .await
    };

    service.pass(RETENTION).await;
    prune(&service.writer).await.unwrap();
    assert_eq!(rows().await, [1, 1203, 602, 1203]);
    service.pass(Span::days(1)).await;
    prune(&service.writer).await.unwrap();
    assert_eq!(rows().await, [0, 1, 2, 3]);
    source.reports("open=1").await;
    assert_eq!(
        service.notices().await,
        ["restored unsent", "restored open"]
    );
}

async fn a_things_history_is_read_and_pruned_across_its_chunks(store: Store) {
    const CHANGES: i64 = 150;

    fastrand::seed(1);
    let service = TestService::new(store).await;
    let without_history = service.source("hosts", 0, "kind = 'push'").await;
    without_history.reports("a=0 quiet=0").await;
    let source = (service.source("hosts", 0, "kind = 'push'\nhistory = '1h'")).await;
    let began = NOW.get();
    for load in 1..=CHANGES {
        NOW.set(began + Span::seconds(load));
        source.reports(&format!("a={load} b={load}")).await;
    }
    let rows = async || {
        (service
            .store
            .count_rows(["thing_history", "thing_history_chunks"]))
        .await
    };
    let [_, chunks] = rows().await;
    assert!(chunks > 3, "{chunks}");

    let has_load = |entry: &PastEvent, load| entry.xml.contains(&format!("load=\"{load}\""));
    let (mut db, mut cursor) = (service.store.read().await.unwrap(), PastEvent::NEWEST);
    for load in (0..=CHANGES).rev() {
        let page = db.history_of_thing("Host", "a", cursor, 1).await.unwrap();
        assert!(has_load(&page[0], load), "{load}: {page:?}");
        cursor = page[0].cursor();
        let before = db.history_at("Host", &["a"], cursor.0, 1).await.unwrap();
        assert_eq!(
            before.first().map(|one| has_load(one, load - 1)),
            (load > 0).then_some(true)
        );
    }

    let later = NOW.get() + Span::hours(2);
    service.store.prune_thing_history(later).await.unwrap();
    assert_eq!(rows().await, [3, 3]);
    let quiet = db.history_at("Host", &["quiet"], later, 0).await.unwrap();
    assert!(has_load(&quiet[0], 0));
}
