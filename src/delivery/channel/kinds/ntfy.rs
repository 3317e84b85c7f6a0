//! ntfy: plain text, posted to a topic's URL.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::delivery::channel::http::{self, HttpRequest};
use crate::delivery::channel::integration::{
    Clients, GivenSecret, Integration, KindInfo, Secret, Sending, Transport,
};
use crate::delivery::channel::item::Urgency;
use crate::delivery::channel::message::{Message, abridge};
use crate::delivery::channel::plain;
use crate::delivery::channel::report::{Recipient, Report};

/// ntfy turns a message of 4,096 bytes into an attachment, and push services allow 4,000 bytes
/// including the title and links.
const MAX_MESSAGE_BYTES: usize = 3000;
const MAX_TOPIC_LENGTH: usize = 64;

pub(super) struct Ntfy;

impl Integration for Ntfy {
    fn info(&self) -> KindInfo {
        KindInfo {
            label: "ntfy",
            address_label: "Topic URL",
            address_example: "https://ntfy.sh/my-topic",
            help: "The server and the topic that your phone subscribes to.",
            transport: Transport::Http,
            secret: Secret::Given(GivenSecret {
                key: "token",
                label: "Access token",
                help: "Only if the topic needs one.",
                is_required: false,
            }),
        }
    }

    fn validate(&self, clients: &Clients, address: &str) -> Result<String, String> {
        let url = clients.http.parse_url(address)?;
        let topic = url.path().rsplit('/').next().unwrap_or("");
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if (1..=MAX_TOPIC_LENGTH).contains(&topic.len()) && topic.chars().all(is_allowed) {
            return Ok(url.into());
        }
        Err(format!(
            "the URL must end in a topic of up to {MAX_TOPIC_LENGTH} letters, digits, - and _, \
             as https://ntfy.sh/my-topic does"
        ))
    }

    fn send<'a>(&self, clients: &'a Clients, to: &'a Recipient, report: &'a Report) -> Sending<'a> {
        let mut request = abridge(report, render, |request| {
            request.body.len() <= MAX_MESSAGE_BYTES
        });
        let token = to.secrets.first().map(|token| token.trim());
        if let Some(token) = token.filter(|token| !token.is_empty()) {
            request
                .headers
                .push(("authorization".into(), format!("Bearer {token}")));
        }
        Box::pin(clients.http.post(to, request))
    }
}

fn render(message: &Message) -> HttpRequest {
    let (priority, tag) = match message.urgency {
        Urgency::Problem => ("high", "bell"),
        Urgency::Neutral => ("default", "grey_question"),
        Urgency::Recovery => ("default", "white_check_mark"),
    };
    let mut headers = vec![
        ("title", header(&message.subject())),
        // Not `Priority`, which RFC 9218 defines and a proxy may therefore overwrite.
        ("x-priority", priority.to_owned()),
        ("tags", tag.to_owned()),
    ];
    let mut page = message.report.url.as_str();
    if let Some(item) = message.items().next().filter(|_| message.is_single()) {
        page = item.url;
        let others = item.links().filter(|(_, url)| *url != page);
        let actions = Vec::from_iter(
            others.map(|(label, url)| json!({"action": "view", "label": label, "url": url})),
        );
        if !actions.is_empty() {
            headers.push(("actions", header(&json!(actions).to_string())));
        }
    }
    headers.push(("click", header(page)));
    HttpRequest {
        content_type: "text/plain; charset=utf-8",
        headers: headers
            .into_iter()
            .map(|(name, value)| (name.into(), value))
            .collect(),
        ..HttpRequest::json(plain::body(message), http::classify)
    }
}

/// ntfy decodes RFC 2047 in headers, so text that looks encoded has to be encoded too.
fn header(text: &str) -> String {
    if text.is_ascii() && !text.contains("=?") {
        return text.to_owned();
    }
    format!("=?UTF-8?B?{}?=", BASE64_STANDARD.encode(text))
}
