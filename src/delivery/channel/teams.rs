//! Microsoft Teams: an Adaptive Card, posted to the webhook of a workflow.
//!
//! All text is in `TextRun`s, which unlike `TextBlock`s and facts are not read as Markdown.

use reqwest::StatusCode;
use serde_json::{Value, json};

use super::chat;
use super::http::{Request, Verdict};
use super::report::Report;
use super::story::{Item, Story, Tone, abridge};
use super::text::ZERO_WIDTH_SPACE;

/// Teams takes 28 KB, and a workflow adds a little of its own.
const MESSAGE_BYTES: usize = 24_000;

pub(super) fn request(report: &Report) -> Request {
    let render = |story: &Story| message(story).to_string();
    let body = abridge(report, render, |body| body.len() <= MESSAGE_BYTES);
    Request::json(body, judge)
}

fn message(story: &Story) -> Value {
    let headline = json!({"size": "Large", "weight": "Bolder", "color": colour(story.tone)});
    let mut body = vec![paragraph("None", vec![run(&story.tally, headline)])];
    for group in &story.groups {
        let name = run(&group.name, json!({"size": "Medium", "weight": "Bolder"}));
        let mut heading = paragraph("Medium", vec![name]);
        heading["separator"] = true.into();
        body.push(heading);
        body.extend(group.items.iter().flat_map(item));
    }
    if let Some(rest) = story.rest() {
        body.push(paragraph("Medium", vec![subtle(&format!("And {rest}."))]));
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
                "actions": [open("See the whole report", &story.report.url)],
            },
        }],
    })
}

fn item(item: &Item) -> Vec<Value> {
    let status = json!({"weight": "Bolder", "color": colour(item.tone)});
    let status = run(&format!("{} ", item.status), status);
    let thing = run(&item.thing, json!({"weight": "Bolder"}));
    let mut lines = vec![paragraph("Default", vec![status, thing])];
    for (label, value) in &item.values {
        let runs = vec![subtle(&format!("{label}: ")), run(value, json!({}))];
        lines.push(paragraph("None", runs));
    }
    if item.more_values > 0 {
        let more = subtle(&format!("and {} more", item.more_values));
        lines.push(paragraph("None", vec![more]));
    }
    let mut last = vec![
        subtle(&format!("{} · ", item.when)),
        link("Details", item.url),
    ];
    if let Some(url) = item.acknowledge_url {
        last.extend([subtle(" · "), link("Acknowledge", url)]);
    }
    lines.push(paragraph("None", last));
    lines
}

fn paragraph(spacing: &str, runs: Vec<Value>) -> Value {
    json!({"type": "RichTextBlock", "spacing": spacing, "inlines": runs})
}

fn run(text: &str, mut style: Value) -> Value {
    // A run still expands `{{DATE(…)}}`, and Teams looks for `<at>` in it.
    let text = text
        .replace('{', &format!("{{{ZERO_WIDTH_SPACE}"))
        .replace('<', &format!("<{ZERO_WIDTH_SPACE}"));
    style["type"] = "TextRun".into();
    style["text"] = text.into();
    style
}

fn subtle(text: &str) -> Value {
    run(text, json!({"isSubtle": true}))
}

fn link(label: &str, url: &str) -> Value {
    run(
        label,
        json!({"color": "Accent", "selectAction": open(label, url)}),
    )
}

fn open(title: &str, url: &str) -> Value {
    json!({"type": "Action.OpenUrl", "title": title, "url": url})
}

fn colour(tone: Tone) -> &'static str {
    match tone {
        Tone::Trouble => "Warning",
        Tone::Neutral => "Default",
        Tone::Relief => "Good",
    }
}

/// The older connector webhooks answer 200 to everything, and give the real status in the body.
fn judge(status: StatusCode, body: &str) -> Verdict {
    let inner = body.split_once("endpoint returned HTTP error ");
    let inner = inner.and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    chat::judge(inner.unwrap_or(status), body)
}
