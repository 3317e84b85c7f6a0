//! A page is resolved whatever ends its incident.

use serde_json::{Value, json};

use super::{bodies, on_postgres, path};
use crate::support::*;

pub(super) struct Pager {
    receiver: Receiver,
    pub subscription: String,
}

impl Pager {
    pub async fn subscribe(service: &Service, mut settings: Value) -> Self {
        let receiver = Receiver::start().await;
        let channel =
            json!({"kind": "pagerduty", "routing_key": "0".repeat(32), "url": receiver.url});
        let channel = service.call("POST", "/channels", channel).await;
        assert!(!channel.to_string().contains(&"0".repeat(32)));
        (settings["name"], settings["xpath"], settings["channels"]) =
            (json!("Busy"), json!(BUSY), json!([channel["id"]]));
        let subscription = path(
            "subscriptions",
            &service.call("POST", "/subscriptions", settings).await,
        );
        Self {
            receiver,
            subscription,
        }
    }

    /// Waits for exactly these events, all about one alert.
    pub async fn expect(&self, actions: &[&str]) {
        let events = bodies(&self.receiver, actions.len()).await;
        assert_eq!(
            Vec::from_iter(
                events
                    .iter()
                    .map(|event| event["event_action"].as_str().unwrap())
            ),
            actions
        );
        assert!(
            events
                .iter()
                .all(|event| event["dedup_key"] == events[0]["dedup_key"])
        );
    }
}

async fn every_ending_resolves(service: Service) {
    let mut pagers = Vec::new();
    for _ in 0..5 {
        pagers.push(
            Pager::subscribe(
                &service,
                json!({"restored": false, "frequency": "daily 08:00"}),
            )
            .await,
        );
    }
    service.push(hosts([("a", 9)])).await;
    for pager in &pagers {
        pager.expect(&["trigger"]).await;
    }
    for incident in service.list("/incidents?state=open").await {
        service
            .call(
                "POST",
                &format!("{}/ack", path("incidents", &incident)),
                json!({}),
            )
            .await;
    }
    let edits = [
        json!({"paused": true}),
        json!({"xpath": "//Host[@load > 50]"}),
        json!({"channels": []}),
    ];
    for (pager, edit) in pagers.iter().zip(edits) {
        service.call("PATCH", &pager.subscription, edit).await;
    }
    service
        .call("DELETE", &pagers[3].subscription, Value::Null)
        .await;
    service.push(hosts([("a", 1)])).await;
    for pager in &pagers {
        pager.expect(&["trigger", "acknowledge", "resolve"]).await;
    }
}

#[tokio::test]
async fn every_ending_resolves_on_sqlite() {
    every_ending_resolves(Service::start(HOSTS).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_ending_resolves_on_postgres() {
    every_ending_resolves(on_postgres().await).await;
}

#[tokio::test]
async fn a_page_outlasts_a_lost_value_only_if_its_incident_does() {
    let service = Service::start(HOSTS).await;
    let closing = Pager::subscribe(&service, json!({})).await;
    let keeping = Pager::subscribe(&service, json!({"on_gone": "keep"})).await;
    service.push(hosts([("a", 9)])).await;
    service.push("<hosts><Host name='a'/></hosts>".into()).await;
    closing.expect(&["trigger", "resolve"]).await;
    keeping.expect(&["trigger", "trigger"]).await;
    service.push(hosts([("a", 1)])).await;
    keeping.expect(&["trigger", "trigger", "resolve"]).await;
}

async fn a_pager_keeps_its_key_while_pages_are_open(service: Service) {
    let (deleted, disabled) = (
        Pager::subscribe(&service, json!({})).await,
        Pager::subscribe(&service, json!({})).await,
    );
    service.push(hosts([("a", 9)])).await;
    let new_key = json!({"routing_key": "1".repeat(32)});
    let mut channels = Vec::new();
    for pager in [&deleted, &disabled] {
        pager.expect(&["trigger"]).await;
        let saved = service.call("GET", &pager.subscription, Value::Null).await;
        let channel = format!("/channels/{}", saved["channels"][0].as_str().unwrap());
        let answer = service.attempt("PATCH", &channel, new_key.clone()).await;
        assert!(answer.text.contains("has open pages"), "{}", answer.text);
        channels.push(channel);
    }

    service.call("DELETE", &channels[0], Value::Null).await;
    deleted.expect(&["trigger", "resolve"]).await;

    service
        .call("PATCH", &channels[1], json!({"enabled": false}))
        .await;
    service.call("PATCH", &channels[1], new_key).await;
}

#[tokio::test]
async fn a_pager_keeps_its_key_on_sqlite() {
    a_pager_keeps_its_key_while_pages_are_open(Service::start(HOSTS).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_pager_keeps_its_key_on_postgres() {
    a_pager_keeps_its_key_while_pages_are_open(on_postgres().await).await;
}

async fn a_blind_page_is_resolved_when_its_pager_or_its_source_is_deleted(service: Service) {
    let source = json!({"name": "racks", "kind": "push", "type": "Rack", "split": "//Rack", "key": "@name",
        "stale_after": "1s", "blind_after": "0s"});
    service.call("POST", "/sources", source).await;
    let first = Pager::subscribe(&service, json!({"type": "Rack"})).await;
    let second = Pager::subscribe(&service, json!({"type": "Rack"})).await;
    for pager in [&first, &second] {
        pager.expect(&["trigger"]).await;
    }
    let saved = service.call("GET", &first.subscription, Value::Null).await;
    let channel = format!("/channels/{}", saved["channels"][0].as_str().unwrap());
    service.call("DELETE", &channel, Value::Null).await;
    first.expect(&["trigger", "resolve"]).await;
    service.call("DELETE", "/sources/racks", Value::Null).await;
    second.expect(&["trigger", "resolve"]).await;
}

#[tokio::test]
async fn a_blind_page_is_resolved_on_sqlite() {
    a_blind_page_is_resolved_when_its_pager_or_its_source_is_deleted(Service::start(HOSTS).await)
        .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_blind_page_is_resolved_on_postgres() {
    a_blind_page_is_resolved_when_its_pager_or_its_source_is_deleted(on_postgres().await).await;
}
