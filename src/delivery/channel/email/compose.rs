//! Reports and letters as MIME messages.

use std::time::UNIX_EPOCH;

use askama::Template;
use lettre::Message;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Mailbox, MessageBuilder, MultiPart, SinglePart};

use super::{Letter, parse_address};
use crate::delivery::channel::report::Report;
use crate::delivery::channel::story::{Story, Tone, abridge, moment};
use crate::delivery::channel::text::{ZERO_WIDTH_SPACE, line};
use crate::model::Time;

/// Gmail hides what comes after 102 KB, the link to the whole report included.
const HTML_BYTES: usize = 90_000;
const SUBJECT_LENGTH: usize = 200;
const PREVIEW_LENGTH: usize = 140;
const MAX_REFERENCES: usize = 10;

pub(super) struct Mail {
    /// The ID as it is written in the `Message-ID` and in a file name.
    pub name: String,
    pub message: Message,
}

#[derive(Template)]
#[template(path = "mail/report/body.html")]
struct ReportHtml<'a> {
    story: &'a Story<'a>,
}

#[derive(Template)]
#[template(path = "mail/report/body.txt")]
struct ReportText<'a> {
    story: &'a Story<'a>,
}

#[derive(Template)]
#[template(path = "mail/letter/body.html")]
struct LetterHtml<'a> {
    letter: &'a Letter,
}

#[derive(Template)]
#[template(path = "mail/letter/body.txt")]
struct LetterText<'a> {
    letter: &'a Letter,
}

impl ReportHtml<'_> {
    fn sent(&self) -> String {
        moment(self.story.report.created, &self.story.report.time_zone)
    }

    /// What a list of mails shows after the subject.
    fn preview(&self) -> String {
        let items: Vec<String> = (self.story.items().take(3))
            .map(|item| {
                let values = item
                    .values
                    .iter()
                    .map(|(label, value)| format!(", {label} {value}"));
                format!("{}{}", item.thing, values.collect::<String>())
            })
            .collect();
        line(&items.join(" · "), PREVIEW_LENGTH)
    }

    /// The tally, which may wrap only at its commas.
    fn headline(&self) -> String {
        self.story
            .tally
            .replace(' ', "\u{a0}")
            .replace(",\u{a0}", ", ")
    }

    /// Numbers and names do; a sentence in bold would only shout.
    fn stands_out(value: &str) -> bool {
        value.chars().count() <= 40
    }

    /// The class and the background of a status badge.
    fn badge(tone: &Tone) -> (&'static str, &'static str) {
        match tone {
            Tone::Trouble => ("trouble", "#fef3c7"),
            Tone::Neutral => ("neutral", "#e4e4e7"),
            Tone::Relief => ("relief", "#dcfce7"),
        }
    }
}

struct Content {
    subject: String,
    text: String,
    html: String,
}

pub(super) fn report(from: &Mailbox, to: &str, report: &Report) -> Result<Mail, String> {
    let render = |story: &Story| {
        Ok(Content {
            subject: story.subject(),
            text: ReportText { story }.render()?,
            html: ReportHtml { story }.render()?,
        })
    };
    let content = abridge(report, render, |content: &askama::Result<Content>| {
        !content
            .as_ref()
            .is_ok_and(|content| content.html.len() > HTML_BYTES)
    });
    let mut builder = Message::builder();
    if let Some(url) = &report.unsubscribe_url {
        builder = builder.raw_header(header("List-Unsubscribe", &format!("<{url}>")));
        // RFC 8058 allows it over HTTPS only.
        if url.starts_with("https:") {
            builder = builder.raw_header(header(
                "List-Unsubscribe-Post",
                "List-Unsubscribe=One-Click",
            ));
        }
    }

    let mut earlier: Vec<String> = Vec::new();
    for id in report
        .notices
        .iter()
        .filter_map(|notice| notice.opening_report.as_ref())
    {
        let message_id = message_id(id, from);
        if *id != report.id && !earlier.contains(&message_id) && earlier.len() < MAX_REFERENCES {
            earlier.push(message_id);
        }
    }
    if let Some(parent) = earlier.last() {
        builder = builder
            .in_reply_to(parent.clone())
            .references(earlier.join(" "));
    }
    finish(builder, from, to, &report.id, report.created, content)
}

pub(super) fn letter(from: &Mailbox, to: &str, letter: &Letter) -> Result<Mail, String> {
    // Letters quote users' names for things, and receivers' answers.
    let letter = &Letter {
        subject: line(&letter.subject, SUBJECT_LENGTH),
        paragraphs: letter
            .paragraphs
            .iter()
            .map(|text| line(text, usize::MAX))
            .collect(),
        ..letter.clone()
    };
    let render = || {
        Ok(Content {
            subject: letter.subject.clone(),
            text: LetterText { letter }.render()?,
            html: LetterHtml { letter }.render()?,
        })
    };
    finish(
        Message::builder(),
        from,
        to,
        &letter.id,
        Time::now(),
        render(),
    )
}

fn finish(
    builder: MessageBuilder,
    from: &Mailbox,
    to: &str,
    id: &str,
    date: Time,
    content: askama::Result<Content>,
) -> Result<Mail, String> {
    let content = content.map_err(|error| format!("the mail can't be rendered: {error}"))?;
    let part = |content_type: ContentType, body: String| {
        SinglePart::builder()
            .header(content_type)
            .header(ContentTransferEncoding::QuotedPrintable)
            .body(body)
    };
    let to = parse_address(to)?;
    let envelope = lettre::address::Envelope::new(Some(from.email.clone()), vec![to.clone()]);
    let message = builder
        .envelope(envelope.map_err(|error| error.to_string())?)
        .from(from.clone())
        .to(to.into())
        // A mail program would decode text that only looks like an encoded word.
        .subject(
            content
                .subject
                .replace("=?", &format!("={ZERO_WIDTH_SPACE}?")),
        )
        .date(UNIX_EPOCH + (date - Time(0)).duration())
        .message_id(Some(message_id(id, from)))
        .raw_header(header("Auto-Submitted", "auto-generated"))
        // Exchange goes by this one instead.
        .raw_header(header("X-Auto-Response-Suppress", "OOF, AutoReply"))
        .multipart(
            MultiPart::alternative()
                .singlepart(part(ContentType::TEXT_PLAIN, content.text))
                .singlepart(part(ContentType::TEXT_HTML, content.html)),
        )
        .map_err(|error| format!("the mail can't be put together: {error}"))?;
    Ok(Mail {
        name: name(id),
        message,
    })
}

fn header(name: &'static str, value: &str) -> HeaderValue {
    HeaderValue::new(
        HeaderName::new_from_ascii_str(name),
        line(value, usize::MAX),
    )
}

fn message_id(id: &str, from: &Mailbox) -> String {
    format!("<{}@{}>", name(id), from.email.domain())
}

fn name(id: &str) -> String {
    id.bytes()
        .map(|byte| match byte {
            b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        })
        .collect()
}
