use super::receiver::{Received, Receiver};
use super::*;
use crate::model::ChannelKind::{Discord, Ntfy, Slack, Teams};

const MARKUP: &str = "`*b*` <!here> @all [a](b) &\n{{DATE(x)}}";

async fn post_all(kind: ChannelKind, reports: &[Report]) -> Vec<Received> {
    let (receiver, sender) = (Receiver::start().await, sender(ALLOW_LOOPBACK));
    for report in reports {
        let outcome = sender.send(&recipient(kind, &receiver.url), report).await;
        assert_eq!(describe(outcome), "delivered: 200 OK");
    }
    receiver.take()
}

async fn post(kind: ChannelKind, report: Report) -> Received {
    post_all(kind, &[report]).await.remove(0)
}

fn length(text: &Value) -> usize {
    text.as_str().unwrap().encode_utf16().count()
}

#[tokio::test]
async fn slack_gets_an_attachment_for_each_notice_with_its_links_above_the_fold() {
    let message = post(Slack, mixed()).await.json();
    let text = "2 new, 1 still open, 1 restored, 1 gone: `CE daemons at Bari, Storage nearly full`";
    assert_eq!(message["text"], text);
    assert_eq!(message["attachments"][1]["title"], Value::Null);
    assert_eq!(message["attachments"][2]["title"], "Storage nearly full");
    let restored = "*Restored* `gridba6.ba.infn.it` · <https://alerts.example.org/incidents/7|Details>\n\
        • `RoleName: ce-access-node`\n\
        • `Process gatekeeper Status: 1`\n\
        5 Jan 10:59 CET · lasted 2 h 5 min";
    assert_eq!(message["attachments"][1]["text"], restored);
    let first = message["attachments"][0]["text"].as_str().unwrap();
    assert!(
        first.lines().next().unwrap().ends_with("|Acknowledge>"),
        "{first}"
    );
}

#[tokio::test]
async fn slack_gets_no_markup_or_mentions_from_events() {
    let received = post(Slack, report_of(MARKUP, 1, 1, 1)).await;
    let text = "*New* `ˋ*b*ˋ &lt;!here&gt; @\u{200b}all [a](b) &amp; {{DATE(x)}}` · ";
    assert_starts(
        received.json()["attachments"][0]["text"].as_str().unwrap(),
        text,
    );
    assert!(!received.body.contains("<!") && !received.body.contains("@all"));
}

#[tokio::test]
async fn mattermost_gets_markdown_without_entities_or_mentions() {
    let receiver = Receiver::start().await;
    let url = receiver.url.replace("secret-token", &"a1".repeat(13));
    let report = report_of("<!here> @all <a|b> & c", 1, 1, 0);
    sender(ALLOW_LOOPBACK)
        .send(&recipient(Slack, &url), &report)
        .await;
    let message = receiver.take_one().json();
    let text = message["attachments"][0]["text"].as_str().unwrap();
    assert_starts(
        text,
        "**New** `<\u{200b}!here> @\u{200b}all <\u{200b}a∣b> & c` · ",
    );
    assert!(text.contains("[Details](https://alerts.example.org/incidents/7)"));
}

#[tokio::test]
async fn discord_gets_no_markup_or_mentions_from_events() {
    let received = post(Discord, report_of(MARKUP, 1, 1, 1)).await;
    assert_eq!(received.target, "/hooks/secret-token?wait=true");
    let message = received.json();
    assert_eq!(message["allowed_mentions"], json!({"parse": []}));
    let title = "\\`\\*b\\*\\` \\<!here\\> @\u{200b}all \\[a\\](b) & {{DATE(x)}}";
    assert_eq!(message["embeds"][0]["title"], title);
    let description = "**New** `ˋ*b*ˋ <!here> @\u{200b}all [a](b) & {{DATE(x)}}` · ";
    assert_starts(
        message["embeds"][0]["description"].as_str().unwrap(),
        description,
    );
}

#[tokio::test]
async fn teams_gets_only_text_runs_and_buttons() {
    let received = post(Teams, report_of(MARKUP, 1, 1, 1)).await;
    let card = &received.json()["attachments"][0]["content"];
    assert_eq!(card["type"], "AdaptiveCard");
    let (buttons, texts) = card["body"].as_array().unwrap().split_last().unwrap();
    assert_eq!(buttons["type"], "ActionSet");
    assert_eq!(buttons["actions"][1]["title"], "Acknowledge");
    for block in texts {
        assert_eq!(block["type"], "RichTextBlock");
        assert!(
            block["inlines"]
                .as_array()
                .unwrap()
                .iter()
                .all(|run| run["type"] == "TextRun")
        );
    }
    assert!(!received.body.contains("{{"));
    let thing = card["body"][2]["inlines"][1]["text"].as_str().unwrap();
    assert_eq!(thing.replace('\u{200b}', ""), MARKUP.replace('\n', " "));
}

#[tokio::test]
async fn ntfy_gets_plain_text_with_its_token() {
    let receiver = Receiver::start().await;
    let to = Recipient {
        secrets: vec!["tk_abc".to_owned()],
        ..recipient(Ntfy, &receiver.url)
    };
    sender(ALLOW_LOOPBACK).send(&to, &single()).await;
    let received = receiver.take_one();
    assert_eq!(received.header("authorization"), "Bearer tk_abc");
    assert_eq!(received.header("x-priority"), "high");
    assert_eq!(
        received.header("title"),
        "[New] CE daemons at Bari: gridba2.ba.infn.it"
    );
    assert_eq!(
        received.header("click"),
        "https://alerts.example.org/incidents/7"
    );
    assert!(received.header("actions").contains("/ack/7"));
    let body = "New: gridba2.ba.infn.it\n  RoleName: ce-access-node\n  Process gatekeeper Status: 0\n  5 Jan 10:59 CET";
    assert_eq!(received.body, body);

    let received = post(Ntfy, report_of("é", 1, 1, 0)).await;
    assert_eq!(received.header("title"), "=?UTF-8?B?W05ld10gw6k6IMOp?=");
    assert!(!received.headers.contains_key("authorization"));
}

#[tokio::test]
async fn slack_messages_keep_to_the_limits() {
    for received in post_all(Slack, &oversized()).await {
        let message = received.json();
        let attachments = message["attachments"].as_array().unwrap();
        assert!(attachments.len() <= 20 && length(&message["text"]) <= 4000);
        assert!(
            attachments
                .iter()
                .all(|attachment| length(&attachment["text"]) <= 8000)
        );
        assert!(received.body.chars().count() <= 16_383);
    }
}

#[tokio::test]
async fn discord_messages_keep_to_the_limits() {
    for received in post_all(Discord, &oversized()).await {
        let message = received.json();
        let embeds = message["embeds"].as_array().unwrap();
        assert!(embeds.len() <= 10 && length(&message["content"]) <= 2000);
        let lengths = embeds
            .iter()
            .map(|e| (length(&e["title"]), length(&e["description"])));
        assert!(
            lengths
                .clone()
                .all(|(title, text)| title <= 256 && text <= 4096)
        );
        assert!(lengths.map(|(title, text)| title + text).sum::<usize>() <= 6000);
    }
}

#[tokio::test]
async fn teams_and_ntfy_messages_keep_to_the_limits() {
    for (kind, max) in [(Teams, 28_000), (Ntfy, 4095)] {
        for received in post_all(kind, &oversized()).await {
            assert!(received.body.len() <= max, "{kind}");
        }
    }
}

#[tokio::test]
async fn an_abridged_message_counts_the_rest_and_links_to_it() {
    for (kind, marker) in [
        (Slack, "*New*"),
        (Discord, "**New**"),
        (Teams, "\"New \""),
        (Ntfy, "New: "),
    ] {
        let body = post(kind, abridged()).await.body;
        let shown = body.matches(marker).count();
        assert!(shown >= 10, "{kind} shows {shown}");
        assert!(
            body.contains(&format!("1,{} more notices", 204 - shown)),
            "{body}"
        );
        assert!(body.contains("https://alerts.example.org/reports/1"));
    }
}

#[tokio::test]
async fn each_service_s_responses_are_classified() {
    let (receiver, sender) = (Receiver::start().await, sender(ALLOW_LOOPBACK));
    let throttled = "Microsoft Teams endpoint returned HTTP error 429 with ContextId 1";
    for (kind, status, body, outcome) in [
        (
            Slack,
            400,
            "invalid_payload",
            "refused: 400 Bad Request: invalid_payload",
        ),
        (Slack, 404, "no_service", "gone: "),
        (Slack, 410, "channel_is_archived", "gone: "),
        (Slack, 429, "rate_limited", "retry: "),
        (Slack, 500, "rollup_error", "ambiguous: "),
        (Slack, 403, "action_prohibited", "retry: "),
        (Slack, 404, "", "retry: "),
        (Teams, 400, "", "ambiguous: "),
        (Teams, 401, "", "retry: "),
        (
            Discord,
            404,
            r#"{"message": "Unknown Webhook", "code": 10015}"#,
            "gone: ",
        ),
        (
            Discord,
            400,
            r#"{"message": "Invalid Form Body", "code": 50035}"#,
            "refused: ",
        ),
        (Teams, 202, "", "delivered: 202 Accepted"),
        (Teams, 200, throttled, "retry: 200 OK: Microsoft Teams"),
        (
            Ntfy,
            403,
            r#"{"code":40301,"error":"forbidden"}"#,
            "retry: ",
        ),
    ] {
        receiver.respond(status, &[], body);
        let to = recipient(kind, &receiver.url);
        assert_starts(&describe(sender.send(&to, &single()).await), outcome);
    }
}
