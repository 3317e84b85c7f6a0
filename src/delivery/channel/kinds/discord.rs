//! Discord's webhooks: an embed for each subscription.

use reqwest::StatusCode;
use serde_json::{Value, json};
use url::Url;

use crate::delivery::channel::chat::{self, Markdown};
use crate::delivery::channel::http::{self, HttpRequest, ResponseKind};
use crate::delivery::channel::integration::{
    Clients, Integration, KindInfo, Secret, Sending, Transport,
};
use crate::delivery::channel::message::{Message, abridge};
use crate::delivery::channel::report::{Recipient, Report};

const MAX_EMBEDS: usize = 10;
const MAX_DESCRIPTION_LENGTH: usize = 4096;
/// For the titles and descriptions of all embeds together.
const MAX_EMBEDS_LENGTH: usize = 6000;

const UNKNOWN_WEBHOOK: u64 = 10_015;
const INVALID_FORM_BODY: u64 = 50035;
const INVALID_WEBHOOK_TOKEN: u64 = 50_027;

const MARKDOWN: Markdown = Markdown {
    bold: "**",
    verbatim: chat::code,
    link: |label, url| format!("[{label}]({})", url.replace('(', "%28").replace(')', "%29")),
};

pub(super) struct Discord;

impl Integration for Discord {
    fn info(&self) -> KindInfo {
        KindInfo {
            label: "Discord",
            address_label: "Webhook URL",
            address_example: "https://discord.com/api/webhooks/…",
            help: "Make one in the Discord channel's settings, under Integrations.",
            transport: Transport::Http,
            secret: Secret::None,
        }
    }

    fn send<'a>(&self, clients: &'a Clients, to: &'a Recipient, report: &'a Report) -> Sending<'a> {
        let request = HttpRequest {
            adjust_url,
            ..HttpRequest::json(abridge(report, render, fits).to_string(), classify)
        };
        Box::pin(clients.http.post(to, request))
    }
}

fn adjust_url(url: &mut Url) {
    // Discord's webhook URLs name no API version and so get version 6, whose `Retry-After` is in
    // milliseconds.
    let mut labels = url.domain().unwrap_or_default().rsplit('.');
    if matches!(
        (labels.next(), labels.next()),
        (Some("com"), Some("discord" | "discordapp"))
    ) && let Some(webhook) = url.path().strip_prefix("/api/webhooks/")
    {
        url.set_path(&format!("/api/v10/webhooks/{webhook}"));
    }
    // Without `wait`, Discord reports success even for a message that it fails to save.
    if url.query_pairs().all(|(name, _)| name != "wait") {
        url.query_pairs_mut().append_pair("wait", "true");
    }
}

fn render(message: &Message) -> Value {
    let embeds: Vec<Value> = (message.groups.iter())
        .map(|group| {
            json!({
                "color": group.urgency().rgb(),
                "title": title(&group.name),
                "description": MARKDOWN.group(group),
            })
        })
        .collect();
    let mut content = format!("**{}**: {}", message.summary, chat::code(&message.topic));
    if let Some(omitted) = message.omitted_text() {
        // The angle brackets keep Discord from adding a preview of the page.
        let link = (MARKDOWN.link)("the whole report", &format!("<{}>", message.report.url));
        content = format!("{content}\nSee {link} for {omitted}.");
    }
    json!({"content": content, "embeds": embeds, "allowed_mentions": {"parse": []}})
}

/// Escapes Markdown. That at most doubles the name, which stays within Discord's 256 characters.
fn title(name: &str) -> String {
    let mut title = String::new();
    for c in chat::without_mentions(name).chars() {
        if r"\*_~`|<>[]#:".contains(c) {
            title.push('\\');
        }
        title.push(c);
    }
    title
}

fn fits(body: &Value) -> bool {
    let embeds = body["embeds"].as_array().map_or(&[][..], Vec::as_slice);
    let lengths = |field: &'static str| {
        (embeds.iter()).filter_map(move |embed| embed[field].as_str().map(chat::length))
    };
    embeds.len() <= MAX_EMBEDS
        && lengths("description").all(|length| length <= MAX_DESCRIPTION_LENGTH)
        && lengths("description")
            .chain(lengths("title"))
            .sum::<usize>()
            <= MAX_EMBEDS_LENGTH
}

fn classify(status: StatusCode, body: &str) -> ResponseKind {
    let error: Value = serde_json::from_str(body).unwrap_or_default();
    match error["code"].as_u64() {
        Some(UNKNOWN_WEBHOOK | INVALID_WEBHOOK_TOKEN) => ResponseKind::Gone,
        Some(INVALID_FORM_BODY) => ResponseKind::Refused,
        _ => http::classify(status, body),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discord_urls_get_an_api_version_and_wait() {
        for (saved, used) in [
            (
                "discord.com/api/webhooks/1/t?thread_id=2",
                "discord.com/api/v10/webhooks/1/t?thread_id=2&wait=true",
            ),
            (
                "ptb.discordapp.com/api/webhooks/1/t?wait=false",
                "ptb.discordapp.com/api/v10/webhooks/1/t?wait=false",
            ),
            (
                "discord.com/api/v9/webhooks/1/t",
                "discord.com/api/v9/webhooks/1/t?wait=true",
            ),
            (
                "example.org/api/webhooks/1/t",
                "example.org/api/webhooks/1/t?wait=true",
            ),
        ] {
            let mut url = format!("https://{saved}").parse().unwrap();
            adjust_url(&mut url);
            assert_eq!(url.as_str(), format!("https://{used}"));
        }
    }
}
