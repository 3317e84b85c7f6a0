//! PagerDuty, against the rules of its Events API v2.

use super::receiver::Receiver;
use super::*;
use crate::engine::Ending;
use crate::model::ChannelKind::Pagerduty;
use crate::model::NoticeKind::*;

const ROUTING_KEY: &str = "0123456789abcdef0123456789abcdef";

struct Pager {
    receiver: Receiver,
    sender: Sender,
    config: ChannelConfig,
}

impl Pager {
    async fn start() -> Self {
        let (receiver, sender) = (Receiver::start().await, sender(ALLOW_LOOPBACK));
        let options = json!({"routing_key": ROUTING_KEY, "url": receiver.url});
        let config = configure(&sender, Pagerduty, &ChannelConfig::default(), options).unwrap();
        Self {
            receiver,
            sender,
            config,
        }
    }

    async fn send(&self, notice: Notice) -> String {
        send_with(
            &self.sender,
            Pagerduty,
            &self.config,
            report("r", vec![notice]),
        )
        .await
    }

    /// The event that a notice causes, checked against the documented limits.
    async fn event(&self, notice: Notice) -> Option<Value> {
        assert_starts(&self.send(notice).await, "delivered: ");
        let request = self.receiver.take().pop()?;
        let event = request.json();
        let length = |text: &Value| text.as_str().unwrap().len();
        assert!(request.body.len() < 512_000 && length(&event["dedup_key"]) <= 255);
        assert_eq!(event["routing_key"], ROUTING_KEY);
        if event["event_action"] == "trigger" {
            let payload = &event["payload"];
            assert!(
                (1..=1024).contains(&length(&payload["summary"])) && length(&payload["source"]) > 0
            );
            assert!(
                ["critical", "warning", "info"].contains(&payload["severity"].as_str().unwrap())
            );
        }
        Some(event)
    }
}

#[tokio::test]
async fn each_notice_triggers_acknowledges_or_resolves() {
    let pager = Pager::start().await;
    for (kind, ending, has_hours, action) in [
        (Matched, None, false, Some("trigger")),
        (Matched, Some(Ending::News), true, Some("trigger")),
        (Matched, Some(Ending::Restored), false, Some("trigger")),
        (Matched, Some(Ending::Restored), true, None),
        (Changed, None, false, Some("trigger")),
        (Acknowledged, None, false, Some("acknowledge")),
        (Restored, None, false, Some("resolve")),
        (Withdrawn, None, false, Some("resolve")),
        (Gone, Some(Ending::Gone), true, Some("resolve")),
        (Gone, None, false, Some("trigger")),
        (Expectation, None, false, None),
    ] {
        let ended = ending.map(|ending| (ending, NOW));
        let event = pager
            .event(Notice {
                ended,
                has_hours,
                ..daemon(kind, "a")
            })
            .await;
        let found = event
            .as_ref()
            .map(|event| event["event_action"].as_str().unwrap());
        assert_eq!(found, action, "{kind} {ending:?} {has_hours}");
        assert!(event.is_none_or(|event| event["dedup_key"] == "incident of a@3"));
    }
}

#[tokio::test]
async fn an_outage_is_paged_until_its_source_resumes() {
    let pager = Pager::start().await;
    let mut events = Vec::new();
    for (kind, source) in [(Blind, "a"), (Resumed, "a"), (Blind, "b")] {
        events.extend(
            pager
                .event(Notice {
                    incident: None,
                    ..daemon(kind, source)
                })
                .await,
        );
    }
    assert_eq!(
        events[0]["payload"]["summary"],
        "[No data] CE daemons at Bari: source a"
    );
    assert_eq!(events[1]["event_action"], "resolve");
    assert_eq!(events[0]["dedup_key"], events[1]["dedup_key"]);
    assert_ne!(events[0]["dedup_key"], events[2]["dedup_key"]);
}

#[tokio::test]
async fn a_trigger_has_the_values_and_keeps_to_the_limits() {
    let pager = Pager::start().await;
    let payload = &pager.event(daemon(Matched, "a")).await.unwrap()["payload"];
    assert_eq!(payload["summary"], "CE daemons at Bari: a");
    assert_eq!(payload["custom_details"]["RoleName"], "ce-access-node");
    for mut report in oversized().into_iter().chain([report_of("", 1, 1, 0)]) {
        let mut notice = report.notices.remove(0);
        (notice.incident, notice.event.event_type) = (Some("i".to_owned()), "Host".to_owned());
        assert!(pager.event(notice).await.is_some());
    }
}

#[tokio::test]
async fn only_an_invalid_event_is_not_tried_again() {
    let pager = Pager::start().await;
    let echo = format!("Invalid routing key {ROUTING_KEY}");
    for (status, body, outcome) in [
        (202, "", "delivered: 202 Accepted"),
        (
            400,
            "Event object is invalid",
            "refused: 400 Bad Request: Event object is invalid",
        ),
        (400, &echo, "retry: 400 Bad Request: Invalid routing key …"),
        (429, "", "retry: 429 Too Many Requests"),
        (500, "", "retry: 500 Internal Server Error"),
    ] {
        pager.receiver.respond(status, &[], body);
        assert_eq!(pager.send(daemon(Matched, "a")).await, outcome);
    }
}

#[test]
fn pagerduty_itself_needs_only_a_whole_routing_key() {
    let add = |options| {
        configure(&sender(""), Pagerduty, &ChannelConfig::default(), options)
            .map(|config| config.address)
    };
    assert_eq!(
        add(json!({"routing_key": ROUTING_KEY})).unwrap(),
        "https://events.pagerduty.com/v2/enqueue"
    );
    for (options, cause) in [
        (
            json!({}),
            "routing_key: a channel of kind pagerduty needs one",
        ),
        (
            json!({"routing_key": "abc"}),
            "routing_key: PagerDuty's integration keys have 32",
        ),
        (
            json!({"routing_key": ROUTING_KEY, "per": "notice"}),
            "per: a channel of kind pagerduty takes none",
        ),
    ] {
        assert_starts(&add(options).unwrap_err(), cause);
    }
}
