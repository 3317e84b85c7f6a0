//! Incoming webhooks of Slack and Mattermost.
//!
//! Messages use attachments, because Mattermost drops Slack's blocks. Mattermost also ignores the
//! options that turn off Markdown and mentions, so the text itself is escaped.

use reqwest::StatusCode;
use serde_json::{Value, json};

use crate::delivery::channel::chat::{self, Markdown};
use crate::delivery::channel::http::{self, HttpRequest, ResponseKind};
use crate::delivery::channel::integration::{
    Clients, Integration, KindInfo, Secret, Sending, Transport,
};
use crate::delivery::channel::message::{Message, abridge};
use crate::delivery::channel::report::{Recipient, Report};
use crate::delivery::channel::text::ZERO_WIDTH_SPACE;

const MAX_ATTACHMENTS: usize = 20;
/// Slack truncates an attachment's text at this size, which could leave a code span open.
const MAX_ATTACHMENT_BYTES: usize = 8000;
/// Mattermost's limit for a post, applied here to the whole body.
const MAX_MESSAGE_LENGTH: usize = 16_383;

struct Flavor {
    markdown: Markdown,
    escape: fn(&str) -> String,
}

const SLACK: Flavor = Flavor {
    markdown: Markdown {
        bold: "*",
        verbatim: |text| escape(&chat::code(text)),
        link: |label, url| format!("<{}|{label}>", escape(url)),
    },
    escape,
};

/// Mattermost renders Markdown, where one asterisk means italics and code spans don't decode
/// `&lt;`.
const MATTERMOST: Flavor = Flavor {
    markdown: Markdown {
        bold: "**",
        verbatim: |text| escape_mattermost(&chat::code(text)),
        link: |label, url| format!("[{label}]({url})"),
    },
    escape: escape_mattermost,
};

pub(super) struct Slack;

impl Integration for Slack {
    fn info(&self) -> KindInfo {
        KindInfo {
            label: "Slack",
            address_label: "Webhook URL",
            address_example: "https://hooks.slack.com/services/…",
            help: "An incoming webhook of Slack or of Mattermost.",
            transport: Transport::Http,
            secret: Secret::None,
        }
    }

    fn send<'a>(&self, clients: &'a Clients, to: &'a Recipient, report: &'a Report) -> Sending<'a> {
        let flavor = if is_mattermost(&to.address) {
            &MATTERMOST
        } else {
            &SLACK
        };
        let body = abridge(report, |message| render(message, flavor), fits);
        Box::pin(
            clients
                .http
                .post(to, HttpRequest::json(body.to_string(), classify)),
        )
    }
}

/// Mattermost's webhook URLs end in `/hooks/` and an ID of 26 letters and digits.
fn is_mattermost(address: &str) -> bool {
    address.rsplit_once("/hooks/").is_some_and(|(_, id)| {
        id.len() == 26 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

fn render(message: &Message, Flavor { markdown, escape }: &Flavor) -> Value {
    let mut attachments = Vec::new();
    for group in &message.groups {
        // Slack folds a long attachment, which would hide every notice but its first.
        for (index, item) in group.items.iter().enumerate() {
            let mut attachment = json!({
                "color": item.urgency.color(),
                "fallback": message.summary,
                "text": markdown.item(item),
                "mrkdwn_in": ["text"],
            });
            if index == 0 {
                // Mattermost does not parse markup in a title that is a link.
                attachment["title"] = escape(&chat::without_mentions(&group.name)).into();
                attachment["title_link"] = message.report.url.as_str().into();
            }
            attachments.push(attachment);
        }
    }
    let mut text = format!(
        "{}: {}",
        message.summary,
        (markdown.verbatim)(&message.topic)
    );
    if let Some(omitted) = message.omitted_text() {
        let link = (markdown.link)("the whole report", &message.report.url);
        text = format!("{text}\nSee {link} for {omitted}.");
    }
    json!({"text": text, "attachments": attachments, "unfurl_links": false, "unfurl_media": false})
}

fn fits(body: &Value) -> bool {
    let attachments = body["attachments"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let mut texts = attachments
        .iter()
        .filter_map(|attachment| attachment["text"].as_str());
    attachments.len() <= MAX_ATTACHMENTS
        && texts.all(|text| text.len() < MAX_ATTACHMENT_BYTES)
        && chat::length(&body.to_string()) <= MAX_MESSAGE_LENGTH
}

/// Slack reads `<…>` as a link or a mention, even in a code span.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// Mattermost translates Slack's `<!here>` and `<URL|label>`, even in a code span.
fn escape_mattermost(text: &str) -> String {
    text.replace('<', &format!("<{ZERO_WIDTH_SPACE}"))
        .replace('|', "∣")
}

fn classify(status: StatusCode, body: &str) -> ResponseKind {
    match body.trim() {
        "no_service"
        | "no_service_id"
        | "no_active_hooks"
        | "no_team"
        | "team_disabled"
        | "invalid_token"
        | "channel_not_found"
        | "channel_is_archived" => ResponseKind::Gone,
        "invalid_payload" | "no_text" | "too_many_attachments" => ResponseKind::Refused,
        _ => http::classify(status, body),
    }
}
