//! A property of all channels: whatever an event's value is, a template passes it on as text.
//!
//! Each value's message must have the same structure as the message for a plain word.

use mail_parser::MessageParser;

use super::receiver::Receiver;
use super::*;
use crate::delivery::notice_writer::NoticeWriter;
use crate::model::ChannelKind::{Discord, Email, Http, Ntfy, Pagerduty, Slack, Teams, Webhook};
use crate::store::{Subscription, Templates};

const PIECES: [&str; 30] = [
    "<b>",
    "</a>",
    "&amp;",
    "\"",
    "'",
    "\\",
    "`",
    "```",
    "*",
    "_",
    "[a](b)",
    ")",
    "|",
    ">",
    "<!here>",
    " @all",
    "<at>",
    "{{DATE(x)}}",
    "{1+1}",
    "\r\nBcc: a@b",
    "\n",
    "=?utf-8?B?aGk=?=",
    "/",
    "../",
    "?",
    "#",
    "&a=",
    "%41",
    "é😀",
    "\u{202e}",
];

fn report_with(value: &str) -> Report {
    let subscription = Subscription {
        templates: Templates {
            subject: Some("{//@value}".to_owned()),
            text: Some("{//@value}".to_owned()),
            link: Some("https://example.org/{//@value}?q={//@value}".to_owned()),
        },
        ..Subscription::new("s", "/*", Vec::new())
    };
    let mut notice = daemon(NoticeKind::Matched, "k");
    notice.event = Event::with_attributes("Host", "k", &[("value", value)]);
    NoticeWriter::new(&Language::default(), &subscription, Some(&TimeZone::UTC)).write(&mut notice);
    report("pb-1", vec![notice])
}

fn values() -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(22);
    let mut pieces =
        || String::from_iter((0..rng.usize(1..5)).map(|_| PIECES[rng.usize(..PIECES.len())]));
    let random = Vec::from_iter((0..30).map(|_| pieces()));
    (PIECES.iter().map(|piece| piece.to_string()).chain(random))
        .map(|value| format!("a{value}z"))
        .collect()
}

/// What is left of a chat message without its code spans and its link's encoded values.
fn outside_of_code(markdown: &Value, report: &Report) -> String {
    let link = report.notices[0].rendered.link.as_ref().unwrap();
    let markdown = markdown.as_str().unwrap().replace(link, "LINK");
    markdown
        .split('`')
        .step_by(2)
        .collect::<String>()
        .replace('\n', "")
}

#[tokio::test]
async fn values_stay_text_in_chat_markup() {
    let (receiver, sender) = (Receiver::start().await, sender(ALLOW_LOOPBACK));
    let post = async |kind, report: &Report| {
        let outcome = sender.send(&recipient(kind, &receiver.url), report).await;
        assert_eq!(describe(outcome), "delivered: 200 OK");
        receiver.take_one()
    };
    let structure = async |value: &str| {
        let report = report_with(value);
        let (slack, discord) = (
            post(Slack, &report).await,
            post(Discord, &report).await.json(),
        );
        let (teams, ntfy) = (post(Teams, &report).await.body, post(Ntfy, &report).await);
        assert!(
            !slack.body.contains("@all") && !teams.contains("{{") && !teams.contains("<at"),
            "{value}"
        );
        let texts = [
            &slack.json()["attachments"][0]["text"],
            &discord["content"],
            &discord["embeds"][0]["description"],
        ];
        let texts = texts.map(|text| outside_of_code(text, &report));
        (texts, slack.body.matches('<').count(), ntfy.headers.len())
    };
    let plain = structure("word").await;
    for value in values() {
        assert_eq!(structure(&value).await, plain, "{value}");
    }
}

#[tokio::test]
async fn values_stay_text_in_a_mail_s_headers_and_html() {
    let folder = tempfile::tempdir().unwrap();
    let sender = try_sender("", "", folder.path()).unwrap();
    let structure = async |value: &str| {
        sender
            .send(&recipient(Email, "ops@example.org"), &report_with(value))
            .await;
        let bytes = std::fs::read(folder.path().join("mail/pb-1.eml")).unwrap();
        let mail = MessageParser::default().parse(&bytes).unwrap();
        let words = |text: &str| {
            text.replace(
                |c: char| c.is_whitespace() || "\u{200b}\u{202e}".contains(c),
                "",
            )
        };
        assert_eq!(words(mail.subject().unwrap()), words(value));
        let html = mail.body_html(0).unwrap().replace("<br>", "");
        (
            mail.headers().len(),
            html.replace(|c| !"<>\"".contains(c), ""),
        )
    };
    let plain = structure("word").await;
    for value in values() {
        assert_eq!(structure(&value).await, plain, "{value}");
    }
}

#[tokio::test]
async fn values_stay_text_in_json_forms_urls_and_headers() {
    let (receiver, sender) = (Receiver::start().await, sender(ALLOW_LOOPBACK));
    let post = async |kind, options: &Value, value: &str| {
        let config = configure(&sender, kind, &ChannelConfig::default(), options.clone()).unwrap();
        assert_eq!(
            send_with(&sender, kind, &config, report_with(value)).await,
            "delivered: 200 OK"
        );
        receiver.take_one()
    };
    let url = format!("{}/{{//@value}}/end?q={{//@value}}", receiver.url);
    let form = json!({"url": url, "per": "notice", "headers": {"X-Value": "{//@value}"}, "form": {"q": "{$text}"}});
    let json = json!({"url": receiver.url, "per": "notice", "json": ["{//@value}"]});
    let (webhook, pager) = (
        json!({"url": receiver.url}),
        json!({"url": receiver.url, "routing_key": "k"}),
    );
    let headers = post(Http, &form, "word").await.headers.len();
    for value in values() {
        let request = post(Http, &form, &value).await;
        let (path, query) = request.target.split_once('?').unwrap();
        let decode = |segment| {
            percent_encoding::percent_decode_str(segment)
                .decode_utf8()
                .unwrap()
        };
        assert_eq!(
            Vec::from_iter(path.split('/').skip(3).map(decode)),
            [&value, "end"]
        );
        for pairs in [query, &request.body] {
            assert_eq!(
                Vec::from_iter(url::form_urlencoded::parse(pairs.as_bytes())),
                [("q".into(), value.as_str().into())]
            );
        }
        assert_eq!(request.headers.len(), headers);
        assert_eq!(post(Http, &json, &value).await.json(), json!([value]));
        assert_eq!(
            post(Webhook, &webhook, &value).await.json()["data"]["notices"][0]["text"],
            value
        );
        assert_eq!(
            post(Pagerduty, &pager, &value).await.json()["links"]
                .as_array()
                .unwrap()
                .len(),
            3
        );
    }
}
