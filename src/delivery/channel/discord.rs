//! Discord's webhooks: an embed for each subscription.

use reqwest::StatusCode;
use serde_json::{Value, json};
use url::Url;

use super::chat::{self, Dialect};
use super::http::{Request, Verdict};
use super::report::Report;
use super::story::{Story, abridge};

const MAX_EMBEDS: usize = 10;
const DESCRIPTION_LENGTH: usize = 4096;
/// For the titles and descriptions of all embeds together.
const EMBEDS_LENGTH: usize = 6000;

const UNKNOWN_WEBHOOK: u64 = 10_015;
const INVALID_WEBHOOK_TOKEN: u64 = 50_027;

const DIALECT: Dialect = Dialect {
    bold: "**",
    verbatim: chat::code,
    link: |label, url| format!("[{label}]({})", url.replace('(', "%28").replace(')', "%29")),
};

pub(super) fn request(report: &Report) -> Request {
    Request {
        adjust_url,
        ..Request::json(abridge(report, message, fits).to_string(), judge)
    }
}

fn adjust_url(url: &mut Url) {
    // The URL that Discord hands out names no version, and so gets version 6, whose `Retry-After`
    // is in milliseconds.
    let mut labels = url.domain().unwrap_or_default().rsplit('.');
    if matches!(
        (labels.next(), labels.next()),
        (Some("com"), Some("discord" | "discordapp"))
    ) && let Some(webhook) = url.path().strip_prefix("/api/webhooks/")
    {
        url.set_path(&format!("/api/v10/webhooks/{webhook}"));
    }
    // Without this, Discord reports success even for a message that it fails to save.
    if url.query_pairs().all(|(name, _)| name != "wait") {
        url.query_pairs_mut().append_pair("wait", "true");
    }
}

fn message(story: &Story) -> Value {
    let embeds: Vec<Value> = (story.groups.iter())
        .map(|group| {
            json!({
                "color": group.tone().rgb(),
                "title": title(&group.name),
                "description": DIALECT.group(group),
            })
        })
        .collect();
    let mut content = format!("**{}**: {}", story.tally, chat::code(&story.topic));
    if let Some(rest) = story.rest() {
        // The angle brackets keep Discord from adding a preview of the page.
        let link = (DIALECT.link)("the whole report", &format!("<{}>", story.report.url));
        content = format!("{content}\nSee {link} for {rest}.");
    }
    json!({"content": content, "embeds": embeds, "allowed_mentions": {"parse": []}})
}

/// At most twice as long as the name, which keeps it within Discord's 256 characters.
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

fn fits(message: &Value) -> bool {
    let embeds = message["embeds"].as_array().map_or(&[][..], Vec::as_slice);
    let lengths = |field: &'static str| {
        (embeds.iter()).filter_map(move |embed| embed[field].as_str().map(chat::length))
    };
    embeds.len() <= MAX_EMBEDS
        && lengths("description").all(|length| length <= DESCRIPTION_LENGTH)
        && lengths("description")
            .chain(lengths("title"))
            .sum::<usize>()
            <= EMBEDS_LENGTH
}

fn judge(status: StatusCode, body: &str) -> Verdict {
    let error: Value = serde_json::from_str(body).unwrap_or_default();
    match error["code"].as_u64() {
        Some(UNKNOWN_WEBHOOK | INVALID_WEBHOOK_TOKEN) => Verdict::Gone,
        _ => chat::judge(status, body),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhook_of_discord_is_asked_in_a_version_that_counts_seconds() {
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
