//! Webhooks: the whole report as JSON, signed as Standard Webhooks prescribes.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::StatusCode;
use serde::Serialize;
use sha2::Sha256;

use super::http::{Request, Verdict};
use super::report::{Notice, Report};
use crate::engine::Detail;
use crate::model::{NoticeKind, Time};

/// A larger report is cut into several.
pub(crate) const MAX_WEBHOOK_NOTICES: usize = 500;

const SECRET_PREFIX: &str = "whsec_";

pub(crate) fn new_secret() -> String {
    let mut key = [0; 32];
    getrandom::fill(&mut key).expect("the operating system provides random bytes");
    format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(key))
}

#[derive(Serialize)]
struct Body<'a> {
    r#type: &'static str,
    timestamp: Time,
    data: Data<'a>,
}

#[derive(Serialize)]
struct Data<'a> {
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
    xml: &'a str,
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
            detail: &notice.detail,
            event: (!notice.event.xml.is_empty()).then_some(EventBody {
                r#type: &notice.event.event_type,
                key: &notice.event.key,
                xml: &notice.event.xml,
            }),
        }
    }
}

/// The body is the same at every attempt. The signed timestamp is `now`, as receivers refuse old ones.
pub(super) fn request(report: &Report, secrets: &[String], now: Time) -> Result<Request, String> {
    let body = Body {
        r#type: "report",
        timestamp: report.created,
        data: Data {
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
    Ok(Request {
        headers: vec![
            ("webhook-id", report.id.clone()),
            ("webhook-timestamp", timestamp),
            ("webhook-signature", signatures.join(" ")),
        ],
        ..Request::json(body, judge)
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

fn judge(status: StatusCode, _body: &str) -> Verdict {
    match status {
        _ if status.is_success() => Verdict::Delivered,
        StatusCode::GONE => Verdict::Gone,
        _ => Verdict::Retry,
    }
}
