//! Building MIME messages with a text part and an HTML part.

use std::time::UNIX_EPOCH;

use lettre::Message;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Mailbox, MultiPart, SinglePart};

use super::address::parse_address;
use crate::delivery::channel::text::{ZERO_WIDTH_SPACE, line};
use crate::model::Time;

#[derive(Default)]
pub(crate) struct MailContent {
    /// Becomes the `Message-ID`.
    pub id: String,
    pub date: Time,
    pub subject: String,
    pub text: String,
    pub html: String,
    pub unsubscribe_url: Option<String>,
    /// The IDs of earlier mails in the thread. This mail replies to the last.
    pub references: Vec<String>,
}

pub(super) struct MimeMail {
    /// The ID, escaped for use in a `Message-ID` or a file name.
    pub escaped_id: String,
    pub message: Message,
}

pub(super) fn build(from: &Mailbox, to: &str, content: MailContent) -> Result<MimeMail, String> {
    let mut builder = Message::builder();
    if let Some(url) = &content.unsubscribe_url {
        builder = builder.raw_header(header("List-Unsubscribe", &format!("<{url}>")));
        // RFC 8058 allows one-click unsubscribing over HTTPS only.
        if url.starts_with("https:") {
            builder = builder.raw_header(header(
                "List-Unsubscribe-Post",
                "List-Unsubscribe=One-Click",
            ));
        }
    }
    let references = Vec::from_iter(content.references.iter().map(|id| message_id(id, from)));
    if let Some(parent) = references.last() {
        builder = builder
            .in_reply_to(parent.clone())
            .references(references.join(" "));
    }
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
        // Break up `=?`, which a mail client would decode as an RFC 2047 encoded word.
        .subject(
            content
                .subject
                .replace("=?", &format!("={ZERO_WIDTH_SPACE}?")),
        )
        .date(UNIX_EPOCH + (content.date - Time(0)).duration())
        .message_id(Some(message_id(&content.id, from)))
        .raw_header(header("Auto-Submitted", "auto-generated"))
        // Exchange ignores `Auto-Submitted`, and reads this header instead.
        .raw_header(header("X-Auto-Response-Suppress", "OOF, AutoReply"))
        .multipart(
            MultiPart::alternative()
                .singlepart(part(ContentType::TEXT_PLAIN, content.text))
                .singlepart(part(ContentType::TEXT_HTML, content.html)),
        )
        .map_err(|error| format!("the mail can't be put together: {error}"))?;
    Ok(MimeMail {
        escaped_id: escape_id(&content.id),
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
    format!("<{}@{}>", escape_id(id), from.email.domain())
}

fn escape_id(id: &str) -> String {
    id.bytes()
        .map(|byte| match byte {
            b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        })
        .collect()
}
