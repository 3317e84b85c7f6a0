//! Hours of delivery, and weekly and narrow mutes.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::pagers::Pager;
use super::{mail_about, on_postgres, path};
use crate::support::*;

const ALWAYS: &str = "mon-sun 00:00-24:00";

/// A window of four hours, that begins this many hours from now in UTC.
fn window(starts_in: i64) -> String {
    let at = |hours| Timestamp::now() + SignedDuration::from_hours(hours);
    format!(
        "{}-{}",
        at(starts_in).strftime("%a %H:00"),
        at(starts_in + 4).strftime("%H:00")
    )
}

async fn the_night_s_notices_wait_and_an_episode_takes_one_line(service: Service) {
    let night = json!({"name": "Busy", "xpath": BUSY, "deliver": [window(30), window(80)], "restored": false});
    let mailed = path(
        "subscriptions",
        &service.call("POST", "/subscriptions", night).await,
    );
    let (waiting, hooked) = service
        .subscribe(json!({"xpath": BUSY, "deliver": window(30)}))
        .await;
    let (at_once, _) = service.subscribe(json!({"xpath": BUSY})).await;
    service.push(hosts([("short", 9), ("long", 9)])).await;
    service.push(hosts([("short", 1)])).await;
    let all = ["matched short", "matched long", "restored short"];
    at_once.expect(&all).await;
    assert!(waiting.deliveries().is_empty() && service.mails(ADMIN).is_empty());

    for subscription in [mailed, path("subscriptions", &hooked)] {
        service
            .call("PATCH", &subscription, json!({"deliver": ALWAYS}))
            .await;
    }
    waiting.expect(&all).await;
    let (subject, text) = mail_about(&service, "Busy").await;
    assert_eq!(subject, "[1 new, 1 over] Busy: short, long");
    let lines = Vec::from_iter(text.lines().filter(|line| line.contains("short")));
    assert!(
        matches!(lines[..], [line] if line.starts_with("Over: short · began ") && line.contains("restored after")),
        "{text}"
    );
}

#[tokio::test]
async fn notices_wait_on_sqlite() {
    the_night_s_notices_wait_and_an_episode_takes_one_line(Service::start(HOSTS).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn notices_wait_on_postgres() {
    the_night_s_notices_wait_and_an_episode_takes_one_line(on_postgres().await).await;
}

async fn a_page_is_resolved_outside_its_hours(service: Service) {
    let pager = Pager::subscribe(&service, json!({"deliver": ALWAYS})).await;
    service.push(hosts([("a", 9)])).await;
    pager.expect(&["trigger"]).await;
    service
        .call("PATCH", &pager.subscription, json!({"deliver": window(30)}))
        .await;
    service.push(hosts([("b", 9), ("a", 1)])).await;
    pager.expect(&["trigger", "resolve"]).await;
}

#[tokio::test]
async fn a_page_is_resolved_at_night_on_sqlite() {
    a_page_is_resolved_outside_its_hours(Service::start(HOSTS).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_page_is_resolved_at_night_on_postgres() {
    a_page_is_resolved_outside_its_hours(on_postgres().await).await;
}

#[tokio::test]
async fn a_new_time_zone_moves_the_timers_that_waited_for_the_hours() {
    let service = Service::start(HOSTS).await;
    let manager = Receiver::start().await;
    let channel = json!({"kind": "webhook", "url": manager.url});
    let channel = service.call("POST", "/channels", channel).await;
    let escalate = json!({"after": "1s", "channels": [channel["id"]]});
    (service.subscribe(json!({"xpath": BUSY, "deliver": window(7), "escalate": escalate}))).await;
    service.push(hosts([("a", 9)])).await;
    // Nine hours ahead, the window is open.
    (service.call("PATCH", "/account", json!({"time_zone": "Asia/Tokyo"}))).await;
    manager.expect(&["matched a"]).await;
}

#[tokio::test]
async fn windows_are_in_the_owner_s_time_zone_and_a_mute_can_be_narrow() {
    let service = Service::start(HOSTS).await;
    let (muted, subscription) = service.subscribe(json!({"xpath": BUSY})).await;
    let (waiting, _) = service
        .subscribe(json!({"xpath": BUSY, "deliver": window(7)}))
        .await;
    let (other, _) = service.subscribe(json!({"xpath": BUSY})).await;
    let mute =
        json!({"xpath": "//Host", "every": window(-2), "subscriptions": [subscription["id"]]});
    assert_eq!(
        service.call("POST", "/mutes", mute).await["ends_at"],
        Value::Null
    );
    service.push(hosts([("a", 9)])).await;
    other.expect(&["matched a"]).await;
    assert!(muted.deliveries().is_empty() && waiting.deliveries().is_empty());

    // Nine hours ahead, the mute's window is over and that of delivery is open.
    service
        .call("PATCH", "/account", json!({"time_zone": "Asia/Tokyo"}))
        .await;
    muted.expect(&["matched a"]).await;
    waiting.expect(&["matched a"]).await;
    for refused in [
        json!({"xpath": "//Host"}),
        json!({"xpath": "//Host", "every": "mon 8-9"}),
        json!({"xpath": "//Host", "every": ALWAYS, "subscriptions": ["none"]}),
        json!({"xpath": "previous()//Host", "every": ALWAYS}),
    ] {
        assert_eq!(service.attempt("POST", "/mutes", refused).await.status, 422);
    }
}
