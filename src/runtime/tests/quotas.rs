//! Owners and types that are large: quotas, fan-out, and many sources.

use std::collections::HashMap;

use super::*;
use crate::engine::levels::Level;
use crate::engine::{Repeat, WithdrawalReason};
use crate::model::Severity;
use crate::runtime::jobs::deferred;
use crate::runtime::jobs::quotas::{ReminderLimits, limit_backlogs};
use crate::store::ChannelState;
use crate::store::testing::on_both_databases;

on_both_databases!(
    reminders_past_the_quota_come_less_often,
    a_dead_channel_is_disabled_once_too_many_notices_wait,
    a_team_shares_its_creators_quota_of_incidents,
    later_notices_queue_behind_a_fan_out,
    a_new_mute_takes_back_notices_that_await_their_fan_out,
    a_fan_out_keeps_the_reminders_of_a_subscription_and_of_its_level,
    many_incidents_are_withdrawn_in_steps_for_the_right_reason,
    a_thing_is_found_in_whichever_source_reports_it,
);

fn busy_hosts(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("h{number}=9 ")).collect()
}

async fn reminders_past_the_quota_come_less_often(store: Store) {
    let service = TestService::with(store, false, |all| all.max_reminders_per_minute = 60).await;
    let source = service.source("hosts", 0, "").await;
    (service.subscribe(BUSY, |one| one.repeat = Repeat::After(Span(100)))).await;
    let reminders_after = async |span| {
        let mut limits = ReminderLimits::default();
        (limits.update(&service.writer, NOW.get() + span))
            .await
            .unwrap();
        service.pass(span).await;
        service.notices().await.len()
    };
    source.reports(&busy_hosts(0..30)).await;
    service.notices().await;
    assert_eq!(reminders_after(Span::seconds(29)).await, 0);
    assert_eq!(reminders_after(Span::seconds(2)).await, 30);
    assert_eq!(reminders_after(Span::seconds(9)).await, 0);
    assert_eq!(service.store.count_rows(["system_mail"]).await, [1]);
    let mail = (service.store.read().await.unwrap().next_system_mail()).await;
    assert!(mail.unwrap().unwrap().content.contains("at most every 30s"));

    // With one incident left, its reminders are a second apart again.
    let recovered: String = (1..30).map(|number| format!("h{number}=1 ")).collect();
    source.reports(&format!("h0=9 {recovered}")).await;
    service.notices().await;
    assert_eq!(reminders_after(Span::seconds(2)).await, 1);
}

async fn a_dead_channel_is_disabled_once_too_many_notices_wait(store: Store) {
    let service = TestService::with(store, false, |all| all.max_waiting_notices = 10).await;
    let source = service.source("hosts", 0, "kind = 'push'").await;
    let dead = service.add_channel().await;
    service.subscribe(BUSY, |one| one.channels.push(dead)).await;
    let mut tx = service.store.write().await.unwrap();
    let mut channel = tx.channel(dead).await.unwrap().unwrap();
    channel.failing_since = Some(NOW.get() - Span::hours(1));
    tx.put_channel(&channel).await.unwrap();
    tx.commit().await.unwrap();

    let mut backlogs = HashMap::new();
    for first in [0, 6, 12] {
        source.reports(&busy_hosts(first..first + 6)).await;
        (limit_backlogs(&service.writer, &mut backlogs))
            .await
            .unwrap();
    }
    let mut db = service.store.read().await.unwrap();
    let channel = db.channel(dead).await.unwrap().unwrap();
    assert_eq!(channel.state, ChannelState::Disabled);
    assert!(channel.problem.unwrap().contains("waiting in all"));
    let mail = db.next_system_mail().await.unwrap().unwrap();
    assert!(mail.content.contains("has been disabled"));
    // What was waiting stays, and the working channel carries on.
    assert_eq!(service.notices_on(dead).await.len(), 12);
    assert_eq!(service.notices().await.len(), 18);
}

async fn a_team_shares_its_creators_quota_of_incidents(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    service.subscribe(BUSY, |_| {}).await;
    source.reports(&busy_hosts(0..3)).await;
    let mut tx = service.store.write().await.unwrap();
    let mut team = tx.owner(service.user.id).await.unwrap();
    team.id = tx.next_id();
    tx.put_owner(&team).await.unwrap();
    assert_eq!(tx.owners_over_quota(&[team.id], 2).await.unwrap(), []);
    tx.share_quotas(team.id, service.user.id).await.unwrap();
    assert_eq!(
        tx.owners_over_quota(&[team.id], 2).await.unwrap(),
        [team.id]
    );
    assert_eq!(tx.owners_over_quota(&[team.id], 3).await.unwrap(), []);
}

async fn later_notices_queue_behind_a_fan_out(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "kind = 'push'").await;
    let mut channels = vec![service.channel];
    for _ in 0..39 {
        channels.push(service.add_channel().await);
    }
    service.subscribe(BUSY, |one| one.channels = channels).await;
    source.reports(&busy_hosts(0..100)).await;
    source.reports("h0=1").await;
    assert_eq!(service.store.count_rows(["notices"]).await, [101]);
    assert_eq!(service.notices().await, NOTHING);

    deferred::finish(&service.writer).await.unwrap();
    assert_eq!(service.store.count_rows(["notices"]).await, [101 * 40]);
    let notices = service.notices().await;
    assert_eq!([&notices[0], &notices[100]], ["matched h0", "restored h0"]);
}

async fn a_new_mute_takes_back_notices_that_await_their_fan_out(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "kind = 'push'").await;
    let mut channels = vec![service.channel];
    for _ in 0..39 {
        channels.push(service.add_channel().await);
    }
    service.subscribe(BUSY, |one| one.channels = channels).await;
    source.reports(&busy_hosts(0..100)).await;
    service.mute("//Host[@name != 'h7']", Span::hours(1)).await;
    service.pass(Span::ZERO).await;
    assert_eq!(service.store.count_rows(["notices"]).await, [1]);
    deferred::finish(&service.writer).await.unwrap();
    assert_eq!(service.notices().await, ["matched h7"]);

    service.pass(Span::hours(1)).await;
    deferred::finish(&service.writer).await.unwrap();
    assert_eq!(service.notices().await.len(), 99);
}

async fn a_fan_out_keeps_the_reminders_of_a_subscription_and_of_its_level(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    let mut channels = vec![service.channel];
    for _ in 0..39 {
        channels.push(service.add_channel().await);
    }
    let pager = service.add_channel().await;
    let level = Level {
        severity: Severity::Critical,
        xpath: "//Host[@load > 8]".into(),
        channels: vec![pager],
    };
    let adjust = |one: &mut Subscription| {
        (one.channels, one.levels) = (channels, vec![level]);
        one.repeat = Repeat::After(Span::hours(1));
    };
    service.subscribe(BUSY, adjust).await;
    source.reports(&busy_hosts(0..100)).await;
    service.pass(Span::hours(1)).await;
    deferred::finish(&service.writer).await.unwrap();
    // For each host, `matched` and a reminder.
    assert_eq!(service.notices().await.len(), 200);
    assert_eq!(service.notices_on(pager).await.len(), 200);
}

async fn a_thing_is_found_in_whichever_source_reports_it(store: Store) {
    let service = TestService::new(store).await;
    let mut sources = Vec::new();
    for rank in 0..5 {
        sources.push(service.source(&format!("s{rank}"), rank, "").await);
    }
    (service.subscribe(BUSY, |one| one.repeat = Repeat::After(Span::hours(1)))).await;
    sources[2].reports("a=9").await;
    sources[4].reports("a=1 b=9").await;
    assert_eq!(service.notices().await, ["matched a", "matched b"]);
    sources[0].reports("a=1").await;
    service.pass(Span::hours(1)).await;
    assert_eq!(service.notices().await, ["restored a", "reminder b"]);
}

async fn many_incidents_are_withdrawn_in_steps_for_the_right_reason(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "kind = 'push'").await;
    let webhook = service.add_channel().await;
    let mut large = (service.subscribe(BUSY, |one| one.channels = vec![webhook])).await;
    service.subscribe("//Host[@name = 'h7']", |_| {}).await;
    source.reports(&busy_hosts(0..1100)).await;
    service.notices_on(webhook).await;

    service.edit(&mut large, |one| one.paused = true).await;
    assert_eq!(service.open_keys().await.len(), 1101);
    // An event that comes first withdraws its own incident.
    source.reports("h5=1").await;
    deferred::finish(&service.writer).await.unwrap();
    assert_eq!(service.open_keys().await, ["h7"]);
    let notices = service.notices_on(webhook).await.into_iter();
    let reasons = Vec::from_iter(notices.map(|notice| notice.detail.unwrap().reason));
    assert_eq!(reasons, [Some(WithdrawalReason::Paused); 1100]);
}
