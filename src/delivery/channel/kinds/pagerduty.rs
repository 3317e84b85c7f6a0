//! PagerDuty's Events API v2: one event for each notice, and one alert for each incident.

use reqwest::StatusCode;
use serde_json::{Map, Value, json};

use crate::delivery::channel::http::{self, HttpRequest, ResponseKind};
use crate::delivery::channel::integration::{
    Batching, Clients, GivenSecret, Integration, KindInfo, Secret, Sending, Transport,
};
use crate::delivery::channel::message::{Message, abridge};
use crate::delivery::channel::options::{ChannelConfig, ChannelOptions};
use crate::delivery::channel::outcome::SendOutcome;
use crate::delivery::channel::report::{Notice, Recipient, Report};
use crate::delivery::channel::text::line;
use crate::engine::Language;
use crate::model::NoticeKind;

const DEFAULT_URL: &str = "https://events.pagerduty.com/v2/enqueue";
const ROUTING_KEY_LENGTH: usize = 32;
/// In bytes, so that it holds however PagerDuty counts its 1,024 characters.
const MAX_SUMMARY_BYTES: usize = 1024;
const MAX_FIELD_LENGTH: usize = 255;

pub(super) struct Pagerduty;

impl Integration for Pagerduty {
    fn info(&self) -> KindInfo {
        KindInfo {
            label: "PagerDuty",
            address_label: "URL",
            address_example: DEFAULT_URL,
            help: "Only for another region, such as https://events.eu.pagerduty.com/v2/enqueue.",
            transport: Transport::Http,
            secret: Secret::Given(GivenSecret {
                key: "routing_key",
                label: "Integration key",
                help: "From the service's Events API v2 integration in PagerDuty.",
                is_required: true,
            }),
        }
    }

    fn default_address(&self) -> Option<&'static str> {
        Some(DEFAULT_URL)
    }

    fn configure(
        &self,
        _: &mut ChannelOptions,
        config: &mut ChannelConfig,
        _: &Language,
    ) -> Result<(), String> {
        // A compatible service has keys of its own.
        let length = config.secret.as_ref().map_or(0, String::len);
        if config.address.contains(".pagerduty.com/") && length != ROUTING_KEY_LENGTH {
            return Err(format!(
                "routing_key: PagerDuty's integration keys have {ROUTING_KEY_LENGTH} characters, and this one has {length}"
            ));
        }
        Ok(())
    }

    fn batching(&self, _: &str) -> Batching {
        Batching::Single
    }

    fn send<'a>(&self, clients: &'a Clients, to: &'a Recipient, report: &'a Report) -> Sending<'a> {
        Box::pin(async move {
            match event(to, report) {
                Ok(event) => {
                    (clients
                        .http
                        .post(to, HttpRequest::json(event.to_string(), classify)))
                    .await
                }
                Err(reason) => SendOutcome::Delivered {
                    detail: format!("nobody was paged, as {reason}"),
                },
            }
        })
    }
}

/// The event, or the reason to send none.
fn event(to: &Recipient, report: &Report) -> Result<Value, &'static str> {
    let notice = report.notices.first().ok_or("the report is empty")?;
    let action = action(notice)?;
    let mut event = match action {
        "trigger" => abridge(report, trigger, |_| true),
        _ => json!({}),
    };
    event["routing_key"] = json!(to.secrets.first());
    event["event_action"] = action.into();
    // When an incident changes hands, the old owner's `resolve` must not end the new owner's page.
    event["dedup_key"] = format!("{}@{}", notice.alert_id(), report.owner).into();
    Ok(event)
}

fn action(notice: &Notice) -> Result<&'static str, &'static str> {
    use NoticeKind::*;
    match notice.kind {
        Restored | Withdrawn | Resumed => Ok("resolve"),
        Gone if notice.has_ended() => Ok("resolve"),
        Acknowledged => Ok("acknowledge"),
        Expectation => Err("the quality of data is no incident"),
        _ if notice.has_hours && notice.has_ended() => {
            Err("the incident was over before its notice was due")
        }
        // With `on_gone = "keep"`, the incident and its page outlast the thing.
        Matched | Flapping | Reminder | Changed | Gone | Blind => Ok("trigger"),
    }
}

fn trigger(message: &Message) -> Value {
    let Some(item) = message.items().next() else {
        return json!({});
    };
    let notice = item.notice;
    let mut summary = match notice.kind == NoticeKind::Matched && notice.rendered.subject.is_none()
    {
        true => message.topic.clone(),
        false => message.subject(),
    };
    summary.truncate(summary.floor_char_boundary(MAX_SUMMARY_BYTES));
    let mut details = Map::new();
    let text = (!item.text.is_empty()).then(|| ("Text".to_owned(), item.text.join("\n")));
    let when = ("When".to_owned(), item.when.clone());
    for (mut label, value) in item.values.iter().cloned().chain(text).chain([when]) {
        while details.contains_key(&label) {
            label.push(' ');
        }
        details.insert(label, value.into());
    }
    let source = Some(line(&notice.event.key, MAX_FIELD_LENGTH)).filter(|key| !key.is_empty());
    let links = item
        .links()
        .map(|(label, url)| json!({"href": url, "text": label}));
    json!({
        "payload": {
            "summary": summary,
            "source": source.unwrap_or_else(|| item.event_type.clone()),
            "severity": notice.severity(),
            "timestamp": notice.at,
            "group": item.event_type,
            "class": line(&notice.subscription_name, MAX_FIELD_LENGTH),
            "custom_details": details,
        },
        "client": "Pathbell",
        "client_url": item.url,
        "links": Vec::from_iter(links),
    })
}

/// A 400 is final, unless it is about the key: the event then waits until that is corrected.
fn classify(status: StatusCode, body: &str) -> ResponseKind {
    let is_about_key = || {
        body.to_lowercase()
            .replace('_', " ")
            .contains("routing key")
    };
    match status {
        StatusCode::BAD_REQUEST if is_about_key() => ResponseKind::Retry,
        StatusCode::BAD_REQUEST => ResponseKind::Refused,
        _ if status.is_server_error() => ResponseKind::Retry,
        _ => http::classify(status, body),
    }
}
