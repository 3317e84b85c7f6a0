//! Installations that pull each other's events through links.

use serde_json::{Value, json};

use crate::support::*;

const QOI: &str = "[qoi]\nwindow = '3s'\npatience = '50s'\ndegree = 0.5\n";

fn link(to: &Service, keys: &str) -> String {
    format!(
        "[[source]]\nname = 'link'\nkind = 'broker'\ntype = 'Host'\nurl = '{}'\ntoken = '{}'\n{keys}\n",
        to.url, to.token
    )
}

async fn wait_for_event(
    service: &Service,
    key: &str,
    condition: impl Fn(&Answer) -> bool,
) -> String {
    let ask =
        async || Some(service.get(&format!("/api/v1/events/Host/{key}")).await).filter(&condition);
    until(&format!("{key} is as expected"), ask).await.text
}

#[tokio::test]
async fn only_matching_events_are_forwarded_and_a_restart_of_either_end_loses_none() {
    let mut upstream = Service::start(HOSTS).await;
    upstream.push(hosts([("a", 3), ("quiet", 0)])).await;
    let mut downstream = Service::start(&link(&upstream, "filter = '//Host[@load > 2]'")).await;
    let (receiver, _) = downstream.subscribe(json!({"xpath": BUSY})).await;
    wait_for_event(&downstream, "a", |answer| answer.status == 200).await;

    downstream.kill();
    for load in [9, 4, 8] {
        upstream.push(hosts([("a", load)])).await;
    }
    upstream.kill();
    downstream.launch().await;
    upstream.launch().await;
    upstream.push(hosts([("a", 1)])).await;
    receiver
        .expect(&["matched a", "restored a", "matched a", "restored a"])
        .await;
    assert_eq!(
        downstream.get("/api/v1/events/Host/quiet").await.status,
        404
    );
}

#[tokio::test]
async fn a_pause_upstream_is_an_outage_and_loses_no_recovery() {
    let upstream = Service::start(HOSTS).await;
    upstream.push(hosts([("recovers", 9), ("stays", 9)])).await;
    let keys = format!("filter = \"{BUSY}\"\nblind_after = '200ms'");
    let downstream = Service::start(&link(&upstream, &keys)).await;
    let (receiver, _) = downstream.subscribe(json!({"xpath": BUSY})).await;
    let wait_for_notices = async |count: usize| {
        let all = async || Some(receiver.summaries()).filter(|all| all.len() >= count);
        until("the notices arrive", all).await
    };
    wait_for_notices(2).await;

    let subscriptions = upstream.list("/subscriptions").await;
    let linked = subscriptions
        .iter()
        .find(|one| one["type"] == "Host")
        .unwrap();
    let path = format!("/subscriptions/{}", linked["id"].as_str().unwrap());
    upstream.call("PATCH", &path, json!({"paused": true})).await;
    assert_eq!(wait_for_notices(3).await[2], "blind");
    upstream.push(hosts([("recovers", 1), ("begins", 9)])).await;
    upstream
        .call("PATCH", &path, json!({"paused": false}))
        .await;
    let mut later = wait_for_notices(6).await.split_off(3);
    later.sort();
    assert_eq!(later, ["matched begins", "restored recovers", "resumed"]);

    upstream.push(hosts([("stays", 1)])).await;
    assert_eq!(wait_for_notices(7).await[6..], ["restored stays"]);
}

#[tokio::test]
async fn a_cycle_loops_no_event_and_keeps_no_thing_that_is_gone() {
    let mut first = Service::new("");
    first.token = first.add_user(ADMIN, true);
    let second = Service::start(&link(&first, "")).await;
    let third = Service::start(&link(&second, "")).await;
    first.configure(&format!("{HOSTS}expire = '4s'\n{}", link(&third, "")));
    first.launch().await;
    let (receiver, _) = first.subscribe(json!({"xpath": BUSY, "watch": "/"})).await;
    let xml = until("it has gone round", async || {
        first.push(hosts([("a", 9)])).await;
        Some(third.get("/api/v1/events/Host/a").await).filter(|answer| answer.status == 200)
    });
    assert_eq!(
        xml.await
            .text
            .split("Via=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap()
            .split(' ')
            .count(),
        2
    );
    for service in [&first, &second, &third] {
        wait_for_event(service, "a", |answer| answer.status == 404).await;
    }
    receiver.expect(&["matched a", "gone a"]).await;
}

#[tokio::test]
async fn an_expectation_at_the_end_of_a_chain_speeds_up_the_first_brokers_polling() {
    let source = "[[source]]\nname = 'hosts'\nkind = 'sql'\ntype = 'Host'\nurl = 'sqlite:hosts.db'\nview = 'host'\nkey = 'name'\n\
        every = '2s'\nsampling_rate = { max = 600 }\ndeclares = { confidence = 0.9 }\n";
    let mut edge = Service::new(&format!("{source}{QOI}"));
    sqlite(
        &edge.path("hosts.db"),
        "CREATE TABLE host AS SELECT 'a' AS name",
    )
    .await;
    edge.token = edge.add_user(ADMIN, true);
    edge.launch().await;
    let middle = Service::start(&format!("{}{QOI}", link(&edge, ""))).await;
    let far = Service::start(&format!("{}{QOI}", link(&middle, ""))).await;
    let polls_in_two_seconds = async || {
        let before = edge.metric("pathbell_poll_seconds_count").await;
        // The window over which the rate is measured.
        pause(2000).await;
        edge.metric("pathbell_poll_seconds_count").await - before
    };

    let expectations =
        json!([{"require": {"sampling_rate": {"min": 150}, "confidence": {"min": 0.8}}}]);
    let (_receiver, subscription) = far
        .subscribe(json!({"xpath": BUSY, "type": "Host", "expectations": expectations}))
        .await;
    let path = format!("/subscriptions/{}", subscription["id"].as_str().unwrap());
    until("it is satisfied", async || {
        (far.call("GET", &path, Value::Null).await["expectations"][0]["state"] == "satisfied")
            .then_some(())
    })
    .await;
    until("it is polled fast", async || {
        (polls_in_two_seconds().await >= 4).then_some(())
    })
    .await;
    far.call("DELETE", &path, Value::Null).await;
    until("the polling relaxes", async || {
        (polls_in_two_seconds().await <= 1).then_some(())
    })
    .await;
}
