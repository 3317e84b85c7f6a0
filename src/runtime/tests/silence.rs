//! What must not pass for a recovery or for health: missing values, gone things, time, blind spots.

use super::*;
use crate::engine::{Flapping, OnGone};
use crate::store::testing::on_both_databases;

on_both_databases!(
    a_kept_incident_reminds_with_the_last_event_until_the_thing_recovers,
    each_going_is_an_event_that_matches_only_those_who_ask,
    the_clock_alone_opens_and_closes_but_not_while_the_source_is_out,
    each_channel_hears_blind_once_and_then_resumed,
    ending_a_mute_tells_what_still_matches,
    flapping_is_remembered_across_incidents,
);

async fn a_kept_incident_reminds_with_the_last_event_until_the_thing_recovers(store: Store) {
    let world = World::new(store).await;
    let source = world.source("hosts", 0, "gone_after = 1").await;
    world
        .subscribe(BUSY, |settings| settings.on_gone = OnGone::Keep)
        .await;
    for view in ["a=9 b=1", "a=8 b=1", "b=1"] {
        source.sees(view).await;
    }
    assert_eq!(world.told().await, ["matched a", "gone a"]);
    world.pass(Span::hours(4)).await;
    assert!(
        world.notices_on(world.channel).await[0]
            .event
            .xml
            .contains("load=\"8\"")
    );
    source.sees("a=1 b=1").await;
    assert_eq!(world.told().await, ["restored a"]);
}

async fn each_going_is_an_event_that_matches_only_those_who_ask(store: Store) {
    let world = World::new(store).await;
    let source = world
        .source("hosts", 0, "gone_after = 1\nfields = { Load = '@load' }")
        .await;
    world
        .subscribe(
            "/Event/Gone[@Type = 'Host'][@Source = 'hosts'][@Load = 1]",
            |_| {},
        )
        .await;
    world
        .subscribe("//Host[@name = 'a']", |settings| settings.restored = false)
        .await;
    for view in ["a=1 b=1", "b=1", "a=1 b=1", "b=1"] {
        source.sees(view).await;
    }
    let types: Vec<String> = world
        .notices_on(world.channel)
        .await
        .into_iter()
        .map(|notice| notice.event.event_type)
        .collect();
    assert_eq!(types, ["Host", "Gone", "Host", "Gone"]);
}

async fn the_clock_alone_opens_and_closes_but_not_while_the_source_is_out(store: Store) {
    let world = World::new(store).await;
    let source = world.source("hosts", 0, "blind_after = '9d'").await;
    world
        .subscribe(
            "//Host[seconds(@time) - now() < 3600][seconds(@time) > now()]",
            |_| {},
        )
        .await;
    world.subscribe("//Host[@name = 'other']", |_| {}).await;
    let view = format!("a=1@{} other=1", NOW.get().0 / 1000 + 7200);
    source.sees(&view).await;
    world.pass(Span::minutes(59)).await;
    assert_eq!(world.told().await, ["matched other"]);
    world.pass(Span::minutes(2)).await;
    assert_eq!(world.told().await, ["matched a"]);
    source.fails().await;
    world.pass(Span::hours(2)).await;
    assert_eq!(world.told().await, NOTHING);
    source.sees(&view).await;
    world.pass(Span::ZERO).await;
    assert_eq!(world.told().await, ["restored a"]);
}

async fn each_channel_hears_blind_once_and_then_resumed(store: Store) {
    let world = World::new(store).await;
    let (first, second) = (
        world.source("first", 0, "").await,
        world.source("second", 1, "").await,
    );
    let (late, elsewhere) = (world.add_channel().await, world.add_channel().await);
    world.subscribe(BUSY, |_| {}).await;
    world
        .subscribe(BUSY, |settings| settings.event_type = Some("Host".into()))
        .await;
    world
        .subscribe(BUSY, |settings| {
            (settings.event_type, settings.channels) = (Some("Site".into()), vec![elsewhere])
        })
        .await;
    second.sees("a=1").await;
    first.fails().await;
    world.pass(Span::hours(1)).await;
    second.fails().await;
    world.pass(Span::minutes(4)).await;
    assert_eq!(world.told().await, NOTHING);
    world.pass(Span::minutes(1)).await;
    world
        .subscribe(BUSY, |settings| settings.channels.push(late))
        .await;
    world.pass(Span::hours(1)).await;
    first.sees("a=1").await;
    world.pass(Span::ZERO).await;
    assert_eq!(world.told().await, ["blind second", "resumed first"]);
    assert_eq!(
        (
            world.notices_on(late).await.len(),
            world.notices_on(elsewhere).await.len()
        ),
        (2, 0)
    );
}

async fn ending_a_mute_tells_what_still_matches(store: Store) {
    let world = World::new(store).await;
    let source = world.source("hosts", 0, "").await;
    world.subscribe(BUSY, |_| {}).await;
    let mut mute = world.mute("//Host[@name != 'c']", Span::days(1)).await;
    source.sees("a=9 b=9 c=9").await;
    source.sees("a=1 b=9 c=9").await;
    assert_eq!(world.told().await, ["matched c"]);
    mute.ends_at = NOW.get();
    let mut tx = world.store.write().await.unwrap();
    tx.put_mute(&mute, NOW.get()).await.unwrap();
    tx.commit().await.unwrap();
    world.pass(Span::ZERO).await;
    assert_eq!(world.told().await, ["matched b"]);
}

async fn flapping_is_remembered_across_incidents(store: Store) {
    let world = World::new(store).await;
    let source = world.source("hosts", 0, "").await;
    world
        .subscribe(BUSY, |settings| {
            settings.flapping = Some(Flapping::default())
        })
        .await;
    for _ in 0..10 {
        source.sees("a=9").await;
        source.sees("a=1").await;
        world.pass(Span::minutes(1)).await;
    }
    assert_eq!(
        world.told().await,
        [
            "matched a",
            "restored a",
            "matched a",
            "restored a",
            "flapping a"
        ]
    );
    world.pass(Span::minutes(15)).await;
    assert_eq!(world.told().await, ["restored a"]);
}
