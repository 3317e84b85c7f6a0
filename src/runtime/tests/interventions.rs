//! What people do to open incidents and waiting notices: pausing, handing over and muting.

use super::*;
use crate::engine::{Acknowledgement, WithdrawalReason};
use crate::store::testing::on_both_databases;

on_both_databases!(
    a_pause_is_withdrawn_on_webhooks_even_without_restored,
    a_transferred_incident_stays_open_and_acknowledged,
    a_new_mute_takes_back_waiting_notices,
    a_mute_follows_the_clock,
);

async fn a_pause_is_withdrawn_on_webhooks_even_without_restored(store: Store) {
    let service = TestService::new(store).await;
    let (source, webhook) = (
        service.source("hosts", 0, "").await,
        service.add_channel().await,
    );
    let mut subscription = service
        .subscribe(BUSY, |one| {
            one.restored = false;
            one.channels.push(webhook);
        })
        .await;
    source.reports("a=9").await;
    service
        .edit(&mut subscription, |one| one.paused = true)
        .await;
    assert_eq!(service.notices().await, ["matched a"]);
    let notices = service.notices_on(webhook).await;
    let reasons = notices
        .iter()
        .map(|one| one.detail.as_ref().and_then(|detail| detail.reason));
    assert!(reasons.eq([None, Some(WithdrawalReason::Paused)]));
    assert_eq!(notices[0].incident, notices[1].incident);
}

async fn a_transferred_incident_stays_open_and_acknowledged(store: Store) {
    let service = TestService::new(store).await;
    let (source, webhook) = (
        service.source("hosts", 0, "").await,
        service.add_channel().await,
    );
    let mut subscription = service.subscribe(BUSY, |_| {}).await;
    source.reports("a=9").await;
    let (mut tx, now) = (service.store.write().await.unwrap(), NOW.get());
    let ids = tx.unclosed_incidents(service.user.id, None).await.unwrap();
    let mut record = tx.incidents_by_id(&ids).await.unwrap().remove(0);
    record.state.acknowledge(Acknowledgement {
        by: "someone".into(),
        at: now,
        comment: String::new(),
        until: None,
    });
    tx.put_incidents(&[&record]).await.unwrap();
    tx.transfer_incidents(&ids, service.user.id, now)
        .await
        .unwrap();
    tx.commit().await.unwrap();
    service
        .edit(&mut subscription, |one| one.channels = vec![webhook])
        .await;
    service.pass(Span::days(1)).await;
    assert_eq!(service.notices().await, ["matched a", "withdrawn a"]);
    let notices = service.notices_on(webhook).await;
    let [opening] = &notices[..] else {
        panic!("{} notices", notices.len())
    };
    assert!(opening.incident == Some(ids[0]) && !opening.awaits_acknowledgement);
}

async fn a_new_mute_takes_back_waiting_notices(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "kind = 'push'").await;
    service.subscribe(BUSY, |_| {}).await;
    source.reports("known=9").await;
    assert_eq!(service.notices().await, ["matched known"]);
    source.reports("known=1 muted=9 brief=9 other=9").await;
    source.reports("brief=1").await;
    service
        .mute("//Host[@name != 'other']", Span::hours(1))
        .await;
    service.pass(Span::ZERO).await;
    assert_eq!(service.notices().await, ["restored known", "matched other"]);
    service.pass(Span::hours(1)).await;
    assert_eq!(service.notices().await, ["matched muted"]);
}

async fn a_mute_follows_the_clock(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    service.subscribe(BUSY, |_| {}).await;
    let xpath = format!("now() < {}", NOW.get().0 / 1000 + 90);
    service.mute(&xpath, Span::days(9)).await;
    source.reports("a=9").await;
    service.pass(Span::minutes(1)).await;
    assert_eq!(service.notices().await, NOTHING);
    service.pass(Span::minutes(1)).await;
    assert_eq!(service.notices().await, ["matched a"]);
}
