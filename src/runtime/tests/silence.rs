//! What must not pass for a recovery or for health: missing values, gone things, time, blind spots.

use super::*;
use crate::engine::{Flapping, OnGone};
use crate::store::testing::on_both_databases;

on_both_databases!(
    a_kept_incident_reminds_with_the_last_event_until_the_thing_recovers,
    a_gone_event_matches_only_those_who_ask,
    the_clock_alone_opens_and_closes_but_not_while_the_source_is_out,
    each_channel_gets_blind_once_and_then_resumed,
    ending_a_mute_notifies_what_still_matches,
    flapping_is_remembered_across_incidents,
    a_mass_loss_waits_before_its_things_are_gone,
    a_clock_that_was_set_back_is_followed_at_the_third_poll,
    a_source_whose_time_is_removed_is_ok_again,
    a_lost_column_is_blind_until_no_subscription_reads_it,
    a_moved_column_is_blind_for_whoever_does_not_find_it,
    the_keys_of_a_cursor_that_starts_over_are_new,
);

async fn a_kept_incident_reminds_with_the_last_event_until_the_thing_recovers(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "gone_after = 1").await;
    service
        .subscribe(BUSY, |settings| settings.on_gone = OnGone::Keep)
        .await;
    for view in ["a=9 b=1", "a=8 b=1", "b=1"] {
        source.reports(view).await;
    }
    assert_eq!(service.notices().await, ["matched a", "gone a"]);
    service.pass(Span::hours(4)).await;
    assert!(
        service.notices_on(service.channel).await[0]
            .event
            .xml
            .contains("load=\"8\"")
    );
    source.reports("a=1 b=1").await;
    assert_eq!(service.notices().await, ["restored a"]);
}

async fn a_gone_event_matches_only_those_who_ask(store: Store) {
    let service = TestService::new(store).await;
    let source = service
        .source("hosts", 0, "gone_after = 1\nfields = { Load = '@load' }")
        .await;
    service
        .subscribe(
            "/Event/Gone[@Type = 'Host'][@Source = 'hosts'][@Load = 1]",
            |_| {},
        )
        .await;
    service
        .subscribe("//Host[@name = 'a']", |settings| settings.restored = false)
        .await;
    for view in ["a=1 b=1", "b=1", "a=1 b=1", "b=1"] {
        source.reports(view).await;
    }
    let types: Vec<String> = service
        .notices_on(service.channel)
        .await
        .into_iter()
        .map(|notice| notice.event.event_type)
        .collect();
    assert_eq!(types, ["Host", "Gone", "Host", "Gone"]);
}

async fn the_clock_alone_opens_and_closes_but_not_while_the_source_is_out(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "blind_after = '9d'").await;
    service
        .subscribe(
            "//Host[seconds(@time) - now() < 3600][seconds(@time) > now()]",
            |_| {},
        )
        .await;
    service.subscribe("//Host[@name = 'other']", |_| {}).await;
    let view = format!("a=1@{} other=1", NOW.get().0 / 1000 + 7200);
    source.reports(&view).await;
    service.pass(Span::minutes(59)).await;
    assert_eq!(service.notices().await, ["matched other"]);
    service.pass(Span::minutes(2)).await;
    assert_eq!(service.notices().await, ["matched a"]);
    source.fails().await;
    service.pass(Span::hours(2)).await;
    assert_eq!(service.notices().await, NOTHING);
    source.reports(&view).await;
    service.pass(Span::ZERO).await;
    assert_eq!(service.notices().await, ["restored a"]);
}

async fn each_channel_gets_blind_once_and_then_resumed(store: Store) {
    let service = TestService::new(store).await;
    let (first, second) = (
        service.source("first", 0, "").await,
        service.source("second", 1, "").await,
    );
    let (late, elsewhere) = (service.add_channel().await, service.add_channel().await);
    service.subscribe(BUSY, |_| {}).await;
    service
        .subscribe(BUSY, |settings| settings.event_type = Some("Host".into()))
        .await;
    service
        .subscribe(BUSY, |settings| {
            (settings.event_type, settings.channels) = (Some("Site".into()), vec![elsewhere])
        })
        .await;
    first.reports("a=1").await;
    second.reports("a=1").await;
    first.fails().await;
    service.pass(Span::hours(1)).await;
    assert_eq!(service.notices().await, NOTHING);
    second.fails().await;
    service.pass(Span::minutes(4)).await;
    service.pass(Span::minutes(1)).await;
    service
        .subscribe(BUSY, |settings| settings.channels.push(late))
        .await;
    service.pass(Span::hours(1)).await;
    first.reports("a=1").await;
    service.pass(Span::ZERO).await;
    assert_eq!(
        service.notices().await,
        [
            "blind first",
            "blind second",
            "resumed first",
            "resumed second"
        ]
    );
    assert_eq!(
        (
            service.notices_on(late).await.len(),
            service.notices_on(elsewhere).await.len()
        ),
        (4, 0)
    );
}

async fn ending_a_mute_notifies_what_still_matches(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    service.subscribe(BUSY, |_| {}).await;
    let mut mute = service.mute("//Host[@name != 'c']", Span::days(1)).await;
    source.reports("a=9 b=9 c=9").await;
    source.reports("a=1 b=9 c=9").await;
    assert_eq!(service.notices().await, ["matched c"]);
    mute.ends_at = NOW.get();
    let mut tx = service.store.write().await.unwrap();
    tx.put_mute(&mute, NOW.get()).await.unwrap();
    tx.commit().await.unwrap();
    service.pass(Span::ZERO).await;
    assert_eq!(service.notices().await, ["matched b"]);
}

async fn flapping_is_remembered_across_incidents(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    service
        .subscribe(BUSY, |settings| {
            settings.flapping = Some(Flapping::default())
        })
        .await;
    for _ in 0..10 {
        source.reports("a=9").await;
        source.reports("a=1").await;
        service.pass(Span::minutes(1)).await;
    }
    assert_eq!(
        service.notices().await,
        [
            "matched a",
            "restored a",
            "matched a",
            "restored a",
            "flapping a"
        ]
    );
    service.pass(Span::minutes(15)).await;
    assert_eq!(service.notices().await, ["restored a"]);
}

async fn a_mass_loss_waits_before_its_things_are_gone(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    service.subscribe("//Host[@name = 'h59']", |_| {}).await;
    let hosts = |count| String::from_iter((0..count).map(|number| format!("h{number}=1 ")));
    // The things come back once, and the wait starts again.
    for count in [60, 40, 40, 40, 60, 40, 40] {
        source.reports(&hosts(count)).await;
        service.pass(Span::minutes(2)).await;
    }
    assert_eq!(service.notices().await, ["matched h59"]);
    let remarks = source.stored_record().await.unwrap().view_remarks;
    assert!(
        remarks.starts_with("20 of 60 things are missing"),
        "{remarks}"
    );
    service.pass(Span::minutes(1)).await;
    source.reports(&hosts(40)).await;
    assert_eq!(service.notices().await, ["gone h59"]);
}

async fn a_clock_that_was_set_back_is_followed_at_the_third_poll(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "time = '@time'").await;
    service.subscribe(BUSY, |_| {}).await;
    // A stale mirror that answers now and then is not followed.
    for (load, time) in [(1, 50), (9, 10), (9, 10), (1, 50), (9, 11), (9, 12)] {
        source.reports(&format!("a={load}@16000000{time}")).await;
    }
    assert_eq!(service.notices().await, NOTHING);
    source.reports("a=9@1600000013").await;
    source.reports("a=1@1600000014").await;
    assert_eq!(service.notices().await, ["matched a", "restored a"]);
    assert_eq!(source.stored_record().await.unwrap().outdated_events, 4);

    // One old row in each of three polls is no clock that was set back.
    let (old, new) = ("@1600000001", "@1600000020");
    for [a, b, c] in [[new; 3], [new, old, new], [new, new, old], [old, new, new]] {
        let load = if a == old { 1 } else { 9 };
        source.reports(&format!("a={load}{a} b=1{b} c=1{c}")).await;
    }
    assert_eq!(service.notices().await, ["matched a"]);
}

async fn a_source_whose_time_is_removed_is_ok_again(store: Store) {
    let service = TestService::new(store).await;
    for (keys, is_healthy) in [("time = '@time'", false), ("", true)] {
        let source = service
            .source("hosts", 0, &format!("stale_after = '1h'\n{keys}"))
            .await;
        source.reports("a=1@1600000000").await;
        assert_eq!(
            source.stored_record().await.unwrap().is_healthy(),
            is_healthy
        );
    }
}

async fn a_lost_column_is_blind_until_no_subscription_reads_it(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    let mut subscription = service.subscribe(BUSY, |_| {}).await;
    for (hosts, columns) in [("a=9", "name load time"), ("a=", "name")] {
        let columns = columns.split(' ').map(str::to_owned).collect();
        source
            .reports_with(hosts, |view| view.columns = columns)
            .await;
    }
    service.pass(Span::minutes(5)).await;
    assert_eq!(service.notices().await, ["matched a", "blind hosts"]);
    assert_eq!(service.open_keys().await, ["a"]);
    let record = source.stored_record().await.unwrap();
    assert!(
        record
            .lost_columns()
            .iter()
            .map(|one| &one.name)
            .eq(["load"])
    );
    (service.edit(&mut subscription, |one| {
        one.xpath = "//Host[@name = 'a' or @load_average > 5]".into()
    }))
    .await;
    service.pass(Span::ZERO).await;
    assert_eq!(service.notices().await, ["resumed hosts"]);
    let record = source.stored_record().await.unwrap();
    assert!(record.lost_columns().is_empty());
}

async fn a_moved_column_is_blind_for_whoever_does_not_find_it(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "").await;
    service.subscribe("//@load > 5", |_| {}).await;
    // This reader keeps the outage going while the column is not where it began.
    service.subscribe(BUSY, |one| one.channels.clear()).await;
    for (path, expected) in [
        ("Host/@load", &[][..]),
        ("Host/CPU/@load", &[]),
        ("Host/load", &["blind hosts"]),
        ("Host/other", &[]),
        ("Host/CPU/@load", &["resumed hosts"]),
        ("Host/@load", &[]),
    ] {
        let columns = vec![
            crate::model::columns::name(path).to_owned(),
            path.to_owned(),
        ];
        source
            .reports_with("a=1", |view| view.columns = columns)
            .await;
        service.pass(Span::minutes(5)).await;
        assert_eq!(service.notices().await, expected, "{path}");
    }
}

async fn the_keys_of_a_cursor_that_starts_over_are_new(store: Store) {
    let service = TestService::new(store).await;
    let keys =
        "kind = 'sql'\nurl = 'sqlite:unused.db'\nmode = 'stream'\ncursor = 'id'\nview = 'log'";
    let source = service.source("log", 0, keys).await;
    service.subscribe(BUSY, |_| {}).await;
    source.reports("").await;
    source.reports("1=9").await;
    source
        .reports_with("", |view| view.starts_over = true)
        .await;
    source.reports("1=9").await;
    assert_eq!(service.notices().await, ["matched 1", "matched 1"]);
}
