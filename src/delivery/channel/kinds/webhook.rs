//! Webhooks: the whole report as JSON, signed as Standard Webhooks prescribes.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use sha2::Sha256;
use url::Url;

use crate::delivery::channel::http::{HttpRequest, classify};
use crate::delivery::channel::integration::{
    Batching, Clients, Integration, KindInfo, Secret, Sending, Transport,
};
use crate::delivery::channel::outcome::SendOutcome;
use crate::delivery::channel::report::{Notice, Recipient, Report};
use crate::engine::Detail;
use crate::model::{NoticeKind, Time, random_bytes};
use crate::xpath::Moment;

/// A path segment of this length is more likely a token than a word.
const MIN_TOKEN_LENGTH: usize = 16;
const SECRET_PREFIX: &str = "whsec_";

pub(super) struct Webhook;

impl Integration for Webhook {
    fn info(&self) -> KindInfo {
        KindInfo {
            label: "Webhook",
            address_label: "URL",
            address_example: "https://example.org/hooks/pathbell",
            help: "Each report is posted as JSON, signed with a secret that you see on the next page.",
            transport: Transport::Http,
            secret: Secret::Signing(new_secret),
        }
    }

    fn batching(&self, _: &str) -> Batching {
        Batching::Complete
    }

    fn display_address(&self, address: &str) -> String {
        let Ok(url) = Url::parse(address) else {
            return "…".to_owned();
        };
        let path: Vec<&str> = (url.path().split('/'))
            .map(|segment| {
                if segment.len() < MIN_TOKEN_LENGTH {
                    segment
                } else {
                    "…"
                }
            })
            .collect();
        let origin = url.origin().ascii_serialization();
        let query = if url.query().is_some() { "?…" } else { "" };
        format!("{origin}{}{query}", path.join("/"))
    }

    fn send<'a>(&self, clients: &'a Clients, to: &'a Recipient, report: &'a Report) -> Sending<'a> {
        match request(report, &to.secrets, Time::now()) {
            Ok(request) => Box::pin(clients.http.post(to, request)),
            Err(reason) => Box::pin(async { SendOutcome::retry(reason) }),
        }
    }
}

pub(in crate::delivery::channel) fn new_secret() -> String {
    format!(
        "{SECRET_PREFIX}{}",
        BASE64_STANDARD.encode(random_bytes::<32>())
    )
}

#[derive(Serialize)]
struct WebhookBody<'a> {
    r#type: &'static str,
    timestamp: Time,
    data: ReportBody<'a>,
}

#[derive(Serialize)]
struct ReportBody<'a> {
    id: &'a str,
    notices: Vec<NoticeBody<'a>>,
}

#[derive(Serialize)]
struct NoticeBody<'a> {
    id: &'a str,
    kind: NoticeKind,
    at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    incident: Option<&'a str>,
    degraded: bool,
    subscription: SubscriptionBody<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<EventBody<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inhibits: Option<i64>,
    #[serde(flatten)]
    detail: &'a Detail,
}

#[derive(Serialize)]
struct SubscriptionBody<'a> {
    id: &'a str,
    name: &'a str,
}

#[derive(Serialize)]
struct EventBody<'a> {
    r#type: &'a str,
    key: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    xml: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_xml: Option<&'a str>,
}

impl<'a> From<&'a Notice> for NoticeBody<'a> {
    fn from(notice: &'a Notice) -> Self {
        Self {
            id: &notice.id,
            kind: notice.kind,
            at: notice.at,
            incident: notice.incident.as_deref(),
            degraded: notice.degraded,
            subscription: SubscriptionBody {
                id: &notice.subscription_id,
                name: &notice.subscription_name,
            },
            subject: notice.rendered.subject.as_deref(),
            text: notice.rendered.text.as_deref(),
            link: notice.rendered.link.as_deref(),
            inhibits: Some(notice.inhibits).filter(|count| *count > 0),
            detail: &notice.detail,
            event: notice.incident.is_some().then_some(EventBody {
                r#type: &notice.event.event_type,
                key: &notice.event.key,
                xml: &notice.event.xml,
                previous_xml: (notice.earlier.iter()).find_map(|(moment, xml)| {
                    (*moment == Moment::Previous).then_some(xml.as_str())
                }),
            }),
        }
    }
}

/// The IDs are the same at every attempt. The signature has the time of the attempt, `now`, because
/// receivers reject old timestamps.
pub(in crate::delivery::channel) fn request(
    report: &Report,
    secrets: &[String],
    now: Time,
) -> Result<HttpRequest, String> {
    let body = WebhookBody {
        r#type: "report",
        timestamp: report.created,
        data: ReportBody {
            id: &report.id,
            notices: report.notices.iter().map(NoticeBody::from).collect(),
        },
    };
    let body = serde_json::to_string(&body).map_err(|error| error.to_string())?;
    let timestamp = now.timestamp().as_second().to_string();
    let signatures = secrets
        .iter()
        .map(|secret| sign(secret, &report.id, &timestamp, &body))
        .collect::<Option<Vec<String>>>()
        .filter(|signatures| !signatures.is_empty())
        .ok_or("the channel has no usable signing secret; rotate it")?;
    Ok(HttpRequest {
        headers: vec![
            ("webhook-id".into(), report.id.clone()),
            ("webhook-timestamp".into(), timestamp),
            ("webhook-signature".into(), signatures.join(" ")),
        ],
        ..HttpRequest::json(body, classify)
    })
}

fn sign(secret: &str, id: &str, timestamp: &str, body: &str) -> Option<String> {
    let key = BASE64_STANDARD
        .decode(secret.strip_prefix(SECRET_PREFIX)?)
        .ok()?;
    let mut mac = Hmac::<Sha256>::new_from_slice(&key).ok()?;
    for part in [id, ".", timestamp, ".", body] {
        mac.update(part.as_bytes());
    }
    let signature = BASE64_STANDARD.encode(mac.finalize().into_bytes());
    Some(format!("v1,{signature}"))
}
