//! Incoming webhooks of Slack and Mattermost.
//!
//! Both show attachments, while Mattermost drops Slack's blocks. It also renders Markdown and
//! mentions whatever the message asks, so the text itself has to be harmless.

use reqwest::StatusCode;
use serde_json::{Value, json};

use super::chat::{self, Dialect};
use super::http::{Request, Verdict};
use super::report::Report;
use super::story::{Story, abridge};
use super::text::ZERO_WIDTH_SPACE;

const MAX_ATTACHMENTS: usize = 20;
/// Slack cuts an attachment's text here, which could leave a code span open.
const ATTACHMENT_BYTES: usize = 8000;
/// Mattermost's limit for a post, here for all text together.
const MESSAGE_LENGTH: usize = 16_383;

struct Service {
    dialect: Dialect,
    escape: fn(&str) -> String,
}

const SLACK: Service = Service {
    dialect: Dialect {
        bold: "*",
        verbatim: |text| escape(&chat::code(text)),
        link: |label, url| format!("<{}|{label}>", escape(url)),
    },
    escape,
};

/// Its text is Markdown, in which one asterisk makes italics and a code span shows `&lt;` as that.
const MATTERMOST: Service = Service {
    dialect: Dialect {
        bold: "**",
        verbatim: |text| disarm(&chat::code(text)),
        link: |label, url| format!("[{label}]({url})"),
    },
    escape: disarm,
};

pub(super) fn request(report: &Report, address: &str) -> Request {
    let service = if is_mattermost(address) {
        &MATTERMOST
    } else {
        &SLACK
    };
    let render = |story: &Story| message(story, service);
    Request::json(abridge(report, render, fits).to_string(), judge)
}

/// Its webhooks end in `/hooks/` and an ID of 26 letters and digits.
fn is_mattermost(address: &str) -> bool {
    address.rsplit_once("/hooks/").is_some_and(|(_, id)| {
        id.len() == 26 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

fn message(story: &Story, Service { dialect, escape }: &Service) -> Value {
    let attachments: Vec<Value> = (story.groups.iter())
        .map(|group| {
            json!({
                "color": group.tone().colour(),
                "fallback": story.tally,
                // Mattermost looks for markup only in a title that is not a link.
                "title": escape(&chat::without_mentions(&group.name)),
                "title_link": story.report.url,
                "text": dialect.group(group),
                "mrkdwn_in": ["text"],
            })
        })
        .collect();
    let mut text = format!("{}: {}", story.tally, (dialect.verbatim)(&story.topic));
    if let Some(rest) = story.rest() {
        let link = (dialect.link)("the whole report", &story.report.url);
        text = format!("{text}\nSee {link} for {rest}.");
    }
    json!({"text": text, "attachments": attachments, "unfurl_links": false, "unfurl_media": false})
}

fn fits(message: &Value) -> bool {
    let attachments = message["attachments"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let mut texts = attachments
        .iter()
        .filter_map(|attachment| attachment["text"].as_str());
    attachments.len() <= MAX_ATTACHMENTS
        && texts.all(|text| text.len() < ATTACHMENT_BYTES)
        && chat::length(&message.to_string()) <= MESSAGE_LENGTH
}

/// Slack reads `<…>` as a link or a mention, even in a code span.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// Mattermost translates Slack's `<!here>` and `<URL|label>`, even in a code span.
fn disarm(text: &str) -> String {
    text.replace('<', &format!("<{ZERO_WIDTH_SPACE}"))
        .replace('|', "∣")
}

fn judge(status: StatusCode, body: &str) -> Verdict {
    match body.trim() {
        "no_service"
        | "no_service_id"
        | "no_active_hooks"
        | "no_team"
        | "team_disabled"
        | "invalid_token"
        | "channel_not_found"
        | "channel_is_archived" => Verdict::Gone,
        _ => chat::judge(status, body),
    }
}
