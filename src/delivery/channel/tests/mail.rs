//! The content of mails, read back from the mail folder.

use mail_parser::{Message, MessageParser};
use tempfile::TempDir;

use super::*;
use crate::model::NoticeKind::{Gone, Matched, Reminder, Restored};

const OPERATOR: &str = "operator@example.org";

struct MailFixture {
    folder: TempDir,
    sender: Sender,
}

impl MailFixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let sender = try_sender(r#"from = "bell@example.org""#, "", folder.path()).unwrap();
        Self { folder, sender }
    }

    fn mail_folder(&self) -> PathBuf {
        self.folder.path().join("mail")
    }

    fn read(&self, name: &str) -> Message<'static> {
        let bytes = std::fs::read(self.mail_folder().join(format!("{name}.eml"))).unwrap();
        let lines = str::from_utf8(&bytes).unwrap().split("\r\n");
        for line in lines {
            assert!(
                line.is_ascii() && line.len() <= 998 && !line.contains(['\r', '\n']),
                "{line}"
            );
        }
        MessageParser::default().parse(&bytes).unwrap().into_owned()
    }

    async fn send_to(&self, to: &str, report: &Report) -> Message<'static> {
        let outcome = self
            .sender
            .send(&recipient(ChannelKind::Email, to), report)
            .await;
        assert_starts(&describe(outcome), "delivered: ");
        self.read(&report.id)
    }

    async fn send(&self, report: &Report) -> Message<'static> {
        self.send_to(OPERATOR, report).await
    }
}

fn text(mail: &Message) -> String {
    mail.body_text(0).unwrap().replace("\r\n", "\n")
}

fn html(mail: &Message) -> String {
    mail.body_html(0).unwrap().into_owned()
}

#[tokio::test]
async fn the_subject_summarizes_the_report() {
    let fixture = MailFixture::new();
    let daemons =
        |kind, keys: &[&str]| report("r", keys.iter().map(|key| daemon(kind, key)).collect());
    let many = [
        "wn1.ba.infn.it",
        "wn2.ba.infn.it",
        "wn3.ba.infn.it",
        "wn4.ba.infn.it",
        "wn5.ba.infn.it",
    ];
    let mut failing = notice(Matched, "Source health", "sites", &[("Status", "failing")]);
    failing.event.event_type = "Source".to_owned();
    for (report, subject) in [
        (single(), "[New] CE daemons at Bari: gridba2.ba.infn.it"),
        (
            daemons(Reminder, &["a"]),
            "[Still open] CE daemons at Bari: a",
        ),
        (
            daemons(Restored, &["a", "b"]),
            "[2 restored] CE daemons at Bari: a, b",
        ),
        (
            daemons(Gone, &many),
            "[5 gone] CE daemons at Bari: wn1.ba.infn.it, wn2.ba.infn.it, wn3.ba.infn.it and 2 more",
        ),
        (
            mixed(),
            "[2 new, 1 still open, 1 restored, 1 gone] CE daemons at Bari, Storage nearly full",
        ),
        (
            abridged(),
            "[1,204 new] CE daemons at Bari: wn00.ba.infn.it, wn01.ba.infn.it, wn02.ba.infn.it and more",
        ),
        (
            report("r", vec![failing]),
            "[New] Source health: sites is failing",
        ),
        (report_of("Città è", 1, 1, 0), "[New] Città è: Città è"),
    ] {
        assert_eq!(fixture.send(&report).await.subject(), Some(subject));
    }
}

#[tokio::test]
async fn both_parts_group_the_things_by_subscription() {
    let mail = MailFixture::new().send(&mixed()).await;
    let order = [
        "CE daemons at Bari",
        "gridba2.ba.infn.it",
        "Process gatekeeper Status",
        "gridba6.ba.infn.it",
        "lasted 2 h 5 min",
        "Storage nearly full",
        "na.infn.it",
        "0.87",
        "pi.infn.it",
        "open for 2 h 5 min",
        "falls short",
        "ct.infn.it",
        "no longer reported",
        "/reports/1",
        "/subscriptions",
        "/unsubscribe/3",
    ];
    let html = html(&mail);
    for part in [&text(&mail), html.split_once("<h1").unwrap().1] {
        let mut rest = part;
        for words in order {
            rest = rest
                .split_once(words)
                .unwrap_or_else(|| panic!("{words} in {part}"))
                .1;
        }
        assert_eq!(part.matches("/ack/7").count(), 3);
        assert!(!part.contains("Machine/"), "no XML");
    }
}

#[tokio::test]
async fn an_incident_closed_within_the_report_has_no_acknowledge_link() {
    let report = report("r", vec![daemon(Matched, "a"), daemon(Restored, "a")]);
    let mail = MailFixture::new().send(&report).await;
    assert!(!text(&mail).contains("Acknowledge") && !html(&mail).contains("Acknowledge"));
}

#[tokio::test]
async fn values_that_are_empty_or_too_many_are_accounted_for() {
    let fixture = MailFixture::new();
    let text_of = async |notice| text(&fixture.send(&report("r", vec![notice])).await);
    let many = text_of(notice(Matched, "s", "k", &[("Note", " "); 15])).await;
    assert!(many.contains("  Note: (empty)\n  and 3 more\n"), "{many}");
}

#[tokio::test]
async fn headers_mark_the_mail_as_automatic_and_thread_it() {
    let fixture = MailFixture::new();
    let first = fixture.send(&single()).await;
    let header = |name| first.header_raw(name).unwrap().trim();
    assert_eq!(header("From"), "Pathbell <bell@example.org>");
    assert_eq!(header("Message-ID"), "<pb-1@example.org>");
    assert_eq!(header("Date"), "Mon, 05 Jan 2026 10:00:00 +0000");
    assert_eq!(header("Auto-Submitted"), "auto-generated");
    assert_eq!(
        header("List-Unsubscribe"),
        format!("<{}>", single().unsubscribe_url.unwrap())
    );
    assert_eq!(
        header("List-Unsubscribe-Post"),
        "List-Unsubscribe=One-Click"
    );
    assert!(first.header("In-Reply-To").is_none());

    let unsubscribe_url = Some("http://localhost/unsubscribe".to_owned());
    let plain = fixture
        .send(&Report {
            unsubscribe_url,
            ..single()
        })
        .await;
    assert!(plain.header("List-Unsubscribe").is_some());
    assert!(plain.header("List-Unsubscribe-Post").is_none());

    let closing = ["pb-0", "pb-1", "pb-1", "pb-9"].map(|id| Notice {
        opening_report: Some(id.to_owned()),
        ..daemon(Restored, "a")
    });
    let second = fixture.send(&report("pb-9", closing.into())).await;
    assert_eq!(second.in_reply_to().as_text(), first.message_id());
    let references = second.header_raw("References").unwrap().trim();
    assert_eq!(references, "<pb-0@example.org> <pb-1@example.org>");
}

#[tokio::test]
async fn untrusted_text_is_escaped() {
    let fixture = MailFixture::new();
    let mail = fixture
        .send(&report_of("<b onclick=\"x\">\rBcc: a@b\r\n.\r\n", 1, 1, 1))
        .await;
    assert!(mail.bcc().is_none());
    assert!(!html(&mail).contains("<b onclick"));
    assert!(text(&mail).contains("New: <b onclick=\"x\"> Bcc: a@b .\n"));

    let encoded = "=?utf-8?B?aGk=?=";
    let mail = fixture.send(&report_of(encoded, 1, 1, 0)).await;
    let subject = mail.subject().unwrap().replace('\u{200b}', "");
    assert_eq!(subject, format!("[New] {encoded}: {encoded}"));
}

#[tokio::test]
async fn a_large_report_is_abridged_before_gmail_would_clip_it() {
    let fixture = MailFixture::new();
    for report in oversized() {
        assert!(html(&fixture.send(&report).await).len() < 100_000);
    }
    let mail = fixture.send(&abridged()).await;
    for part in [text(&mail), html(&mail)] {
        assert!(part.contains("wn49.ba.infn.it") && part.contains("1,154 more notices"));
    }
}

#[tokio::test]
async fn system_mail_has_its_link_in_both_parts() {
    let fixture = MailFixture::new();
    let system_mail = SystemMail {
        subject: "Verify your\r\naddress".to_owned(),
        paragraphs: vec!["Is <this> yours?".to_owned()],
        action: Some(("Verify".to_owned(), format!("{SITE}/verify?token=abc"))),
    };
    assert_starts(
        &describe(
            fixture
                .sender
                .send_system_mail(OPERATOR, "../verify 1", &system_mail)
                .await,
        ),
        "delivered: ",
    );
    let mail = fixture.read("%2E%2E%2Fverify%201");
    assert_eq!(mail.subject(), Some("Verify your address"));
    assert_starts(
        &text(&mail),
        &format!("Is <this> yours?\n\nVerify:\n{SITE}/verify?token=abc\n"),
    );
    assert!(html(&mail).contains(&format!("href=\"{SITE}/verify?token=abc\"")));
    assert!(!html(&mail).contains("<this>") && mail.header("List-Unsubscribe").is_none());
    assert_starts(
        &describe(
            fixture
                .sender
                .send_system_mail("nobody", "pb-1", &system_mail)
                .await,
        ),
        "refused: ",
    );
}

#[tokio::test]
async fn the_inbox_lists_a_recipient_s_mails_once_and_newest_first() {
    let fixture = MailFixture::new();
    let ids = |to: &str, max: usize| -> Vec<String> {
        let mails = read_inbox(&fixture.mail_folder(), to, max).unwrap();
        mails.into_iter().map(|mail| mail.id).collect()
    };
    assert!(fixture.sender.check_mail().await.unwrap().contains(".eml"));
    assert!(ids(OPERATOR, 9).is_empty() && !fixture.mail_folder().exists());

    for id in ["pb-9", "pb-9", "pb-10"] {
        fixture
            .send(&Report {
                id: id.to_owned(),
                ..single()
            })
            .await;
    }
    fixture.send_to("co-operator@example.org", &mixed()).await;
    assert_eq!(fixture.mail_folder().read_dir().unwrap().count(), 3);
    std::fs::write(fixture.mail_folder().join("stray.eml"), b"\xff\0").unwrap();
    assert_eq!(ids("Operator@Example.org", 9), ["pb-10", "pb-9"]);
    assert_eq!(ids(OPERATOR, 1), ["pb-10"]);
    assert_eq!(ids("co-operator@example.org", 9), ["pb-2"]);

    let mail = read_inbox(&fixture.mail_folder(), OPERATOR, 1)
        .unwrap()
        .remove(0);
    assert_eq!(mail.date, NOW);
    assert_starts(&mail.subject, "[New]");
    assert_starts(&mail.html, "<!DOCTYPE html>");
}

#[tokio::test]
async fn a_mail_folder_that_can_t_be_written_is_retried() {
    let fixture = MailFixture::new();
    std::fs::write(fixture.mail_folder(), "a file").unwrap();
    let outcome = fixture
        .sender
        .send(&recipient(ChannelKind::Email, OPERATOR), &single())
        .await;
    assert_starts(
        &describe(outcome),
        "retry: can't write to the mail folder: ",
    );
    assert!(fixture.sender.check_mail().await.is_err());
}
