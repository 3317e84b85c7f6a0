//! Subscriptions and their incidents.

use super::*;
use crate::store::testing::on_both_databases;

on_both_databases!(
    a_hold_survives_a_restart_and_leaves_no_trace_if_it_ends_early,
    a_new_or_resumed_subscription_catches_up,
    an_edit_never_passes_for_a_recovery,
    a_large_view_is_notified_whole_across_batches,
    a_batch_that_outruns_its_reserved_ids_is_notified_once,
    a_subscription_past_its_budget_is_paused_and_the_others_go_on,
    passing_the_quota_of_incidents_pauses_the_cause,
);

async fn a_hold_survives_a_restart_and_leaves_no_trace_if_it_ends_early(store: Store) {
    let mut service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    service
        .subscribe(BUSY, |settings| settings.hold = Span::minutes(5))
        .await;
    source.reports("a=9 b=9").await;
    service.pass(Span::minutes(4)).await;
    source.reports("a=9 b=1").await;
    assert_eq!(service.notices().await, NOTHING);
    service.writer = TestService::writer(&service.store, |_| {});
    service.pass(Span::minutes(1)).await;
    assert_eq!(service.notices().await, ["matched a"]);
    let all = service
        .store
        .read()
        .await
        .unwrap()
        .incidents_of(&[service.user.id], None, Page::ALL)
        .await;
    assert_eq!(all.unwrap().len(), 1);
}

async fn a_new_or_resumed_subscription_catches_up(store: Store) {
    let service = TestService::new(store).await;
    let quiet: String = (0..700).map(|number| format!("q{number}=1 ")).collect();
    service
        .source("hosts", 0, "")
        .await
        .reports(&format!("a=9 {quiet} z=9"))
        .await;
    let mut subscription = service.subscribe(BUSY, |_| {}).await;
    service.pass(Span::ZERO).await;
    assert_eq!(service.notices().await, ["matched a", "matched z"]);
    service
        .edit(&mut subscription, |settings| settings.paused = true)
        .await;
    service.pass(Span::days(1)).await;
    assert_eq!(service.open_keys().await, NOTHING);
    service
        .edit(&mut subscription, |settings| settings.paused = false)
        .await;
    service.pass(Span::ZERO).await;
    assert_eq!(service.notices().await, ["matched a", "matched z"]);
}

async fn an_edit_never_passes_for_a_recovery(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    let mut subscription = service.subscribe(BUSY, |_| {}).await;
    source.reports("a=6 b=6 c=9").await;
    assert_eq!(service.notices().await.len(), 3);
    service
        .edit(&mut subscription, |settings| {
            settings.xpath = "//Host[@load > 8]".into()
        })
        .await;
    // The event of a comes before the subscription has caught up; b waits for that.
    source.reports("a=7 b=6 c=9").await;
    service.pass(Span::ZERO).await;
    assert_eq!(service.notices().await, NOTHING);
    assert_eq!(service.open_keys().await, ["c"]);
}

async fn a_large_view_is_notified_whole_across_batches(store: Store) {
    let service = TestService::new(store).await;
    for _ in 0..11 {
        service.subscribe(BUSY, |_| {}).await;
    }
    let source = service.source("hosts", 0, "").await;
    source
        .reports(
            &(0..1100)
                .map(|number| format!("h{number}=9 "))
                .collect::<String>(),
        )
        .await;
    let mut db = service.store.read().await.unwrap();
    assert_eq!(db.count_waiting_notices().await.unwrap(), 12_100);
    assert_eq!(db.count_things(source.id, &(0..1)).await.unwrap(), 1100);
}

async fn a_batch_that_outruns_its_reserved_ids_is_notified_once(store: Store) {
    const CHANNELS: usize = 260;
    const SUBSCRIPTIONS: usize = 255;
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "kind = 'push'").await;
    let mut channels = Vec::new();
    for _ in 0..CHANNELS {
        channels.push(service.add_channel().await);
    }
    for _ in 0..SUBSCRIPTIONS {
        service
            .subscribe(BUSY, |one| one.channels.clone_from(&channels))
            .await;
    }
    source.reports("a=9").await;
    let mut db = service.store.read().await.unwrap();
    let counts = [
        db.count_open_incidents().await,
        db.count_waiting_notices().await,
    ];
    assert_eq!(
        counts.map(|count| count.unwrap() as usize),
        [SUBSCRIPTIONS, SUBSCRIPTIONS * CHANNELS]
    );
}

async fn a_subscription_past_its_budget_is_paused_and_the_others_go_on(store: Store) {
    let tight =
        |settings: &mut RuntimeConfig| Arc::make_mut(&mut settings.language).limits.steps = 60;
    let service = TestService::with(store, false, tight).await;
    let source = service.source("hosts", 0, "").await;
    let slow = "//Host[@load = 6] or count(//*[//*[//*[//*[//*[count(//@*) > 99]]]]]) > 0";
    let slow = service.subscribe(slow, |_| {}).await;
    service.subscribe(BUSY, |_| {}).await;
    source.reports("a=6").await;
    source.reports("a=7").await;
    assert_eq!(service.notices().await, ["matched a", "matched a"]);
    assert_eq!(service.open_keys().await, ["a"]);
    let mut db = service.store.read().await.unwrap();
    let paused = db
        .subscription(&[service.user.id], slow.id)
        .await
        .unwrap()
        .unwrap();
    assert!(paused.settings.paused && paused.pause_reason.unwrap().contains("processor time"));
    assert_eq!(
        db.next_system_mail().await.unwrap().unwrap().address,
        service.user.email
    );
}

async fn passing_the_quota_of_incidents_pauses_the_cause(store: Store) {
    let service = TestService::with(store, false, |settings| settings.max_open_incidents = 3).await;
    let source = service.source("hosts", 0, "").await;
    service.subscribe(BUSY, |_| {}).await;
    let greedy = service.subscribe("//Host", |_| {}).await;
    source.reports("a=9 b=1 c=1").await;
    assert_eq!(service.open_keys().await, ["a"]);
    let paused = service
        .store
        .read()
        .await
        .unwrap()
        .subscription(&[service.user.id], greedy.id)
        .await;
    assert!(
        paused
            .unwrap()
            .unwrap()
            .pause_reason
            .unwrap()
            .contains("open incidents")
    );
}
