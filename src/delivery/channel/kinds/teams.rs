//! Microsoft Teams: an Adaptive Card, posted to the webhook of a workflow.
//!
//! All text is in `TextRun`s, which unlike `TextBlock`s and facts are not read as Markdown.

use reqwest::StatusCode;
use serde_json::{Value, json};

use crate::delivery::channel::http::{self, HttpRequest, ResponseKind};
use crate::delivery::channel::integration::{
    Clients, Integration, KindInfo, Secret, Sending, Transport,
};
use crate::delivery::channel::item::{NoticeItem, Urgency};
use crate::delivery::channel::message::{Message, abridge};
use crate::delivery::channel::report::{Recipient, Report};
use crate::delivery::channel::text::ZERO_WIDTH_SPACE;

/// Teams accepts 28 KB, and a workflow adds some overhead.
const MAX_MESSAGE_BYTES: usize = 24_000;

pub(super) struct Teams;

impl Integration for Teams {
    fn info(&self) -> KindInfo {
        KindInfo {
            label: "Microsoft Teams",
            address_label: "Workflow URL",
            address_example: "https://…",
            help: "The URL of a Microsoft Teams workflow that posts when a webhook request is received.",
            transport: Transport::Http,
            secret: Secret::None,
        }
    }

    fn send<'a>(&self, clients: &'a Clients, to: &'a Recipient, report: &'a Report) -> Sending<'a> {
        let json = |message: &Message| render(message).to_string();
        let body = abridge(report, json, |body| body.len() <= MAX_MESSAGE_BYTES);
        Box::pin(clients.http.post(to, HttpRequest::json(body, classify)))
    }
}

fn render(message: &Message) -> Value {
    let headline = json!({"size": "Large", "weight": "Bolder", "color": color(message.urgency)});
    let mut body = vec![paragraph(
        "None",
        vec![text_run(&message.summary, headline)],
    )];
    for group in &message.groups {
        let name = text_run(&group.name, json!({"size": "Medium", "weight": "Bolder"}));
        let mut heading = paragraph("Medium", vec![name]);
        heading["separator"] = true.into();
        body.push(heading);
        body.extend(group.items.iter().flat_map(item));
    }
    if let Some(omitted) = message.omitted_text() {
        body.push(paragraph(
            "Medium",
            vec![subtle(&format!("And {omitted}."))],
        ));
    }
    json!({
        "type": "message",
        "attachments": [{
            "contentType": "application/vnd.microsoft.card.adaptive",
            "contentUrl": null,
            "content": {
                "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                "type": "AdaptiveCard",
                "version": "1.2",
                "msteams": {"width": "Full"},
                "body": body,
                "actions": [open_url("See the whole report", &message.report.url)],
            },
        }],
    })
}

fn item(item: &NoticeItem) -> Vec<Value> {
    let status = json!({"weight": "Bolder", "color": color(item.urgency)});
    let status = text_run(&format!("{} ", item.status), status);
    let thing = text_run(&item.thing, json!({"weight": "Bolder"}));
    if item.is_over {
        return vec![paragraph(
            "Default",
            vec![status, thing, subtle(&format!(" · {}", item.when))],
        )];
    }
    let mut lines = vec![paragraph("Default", vec![status, thing])];
    for line in item.text.iter().filter(|line| !line.is_empty()) {
        lines.push(paragraph("None", vec![text_run(line, json!({}))]));
    }
    for (label, value) in &item.values {
        let runs = vec![subtle(&format!("{label}: ")), text_run(value, json!({}))];
        lines.push(paragraph("None", runs));
    }
    if item.more_values > 0 {
        let more = subtle(&format!("and {} more", item.more_values));
        lines.push(paragraph("None", vec![more]));
    }
    lines.push(paragraph("None", vec![subtle(&item.when)]));
    // Links are buttons, because Teams ignores a text run's `selectAction`.
    let actions = Vec::from_iter(item.links().map(|(label, url)| open_url(label, url)));
    lines.push(json!({"type": "ActionSet", "spacing": "Small", "actions": actions}));
    lines
}

fn paragraph(spacing: &str, runs: Vec<Value>) -> Value {
    json!({"type": "RichTextBlock", "spacing": spacing, "inlines": runs})
}

fn text_run(text: &str, mut style: Value) -> Value {
    // Teams expands `{{DATE(…)}}` and `<at>` mentions even in a `TextRun`.
    let text = text
        .replace('{', &format!("{{{ZERO_WIDTH_SPACE}"))
        .replace('<', &format!("<{ZERO_WIDTH_SPACE}"));
    style["type"] = "TextRun".into();
    style["text"] = text.into();
    style
}

fn subtle(text: &str) -> Value {
    text_run(text, json!({"isSubtle": true}))
}

fn open_url(title: &str, url: &str) -> Value {
    json!({"type": "Action.OpenUrl", "title": title, "url": url})
}

fn color(urgency: Urgency) -> &'static str {
    match urgency {
        Urgency::Problem => "Warning",
        Urgency::Neutral => "Default",
        Urgency::Recovery => "Good",
    }
}

/// Teams' older connector webhooks always return 200, with the real status in the body.
fn classify(status: StatusCode, body: &str) -> ResponseKind {
    let inner = body.split_once("endpoint returned HTTP error ");
    let inner = inner.and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    http::classify(inner.unwrap_or(status), body)
}
