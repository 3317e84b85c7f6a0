//! Retention.

use super::*;
use crate::engine::Repeat;
use crate::runtime::jobs::housekeeping::prune;
use crate::store::testing::on_both_databases;

on_both_databases!(old_history_goes_and_what_is_open_or_unsent_stays);

async fn old_history_goes_and_what_is_open_or_unsent_stays(store: Store) {
    let world = World::new(store).await;
    let source = world.source("hosts", 0, "kind = 'push'").await;
    world
        .subscribe(BUSY, |settings| settings.repeat = Repeat::Never)
        .await;
    let many = |load| {
        (0..600)
            .map(|number| format!("h{number}={load} "))
            .collect::<String>()
    };
    source.sees(&format!("open=9 unsent=9 {}", many(9))).await;
    source.sees(&many(1)).await;
    assert_eq!(world.told().await.len(), 1202);
    source.sees("unsent=1").await;
    let rows = async || {
        world
            .store
            .count_rows(["reports", "notices", "incidents", "events"])
            .await
    };

    world.pass(RETENTION).await;
    prune(&world.writer).await.unwrap();
    assert_eq!(rows().await, [1, 1203, 602, 1203]);
    world.pass(Span::days(1)).await;
    prune(&world.writer).await.unwrap();
    assert_eq!(rows().await, [0, 1, 2, 3]);
    source.sees("open=1").await;
    assert_eq!(world.told().await, ["restored unsent", "restored open"]);
}
