//! Retention.

use super::*;
use crate::engine::Repeat;
use crate::runtime::jobs::housekeeping::prune;
use crate::store::testing::on_both_databases;

on_both_databases!(old_history_goes_and_what_is_open_or_unsent_stays);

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
