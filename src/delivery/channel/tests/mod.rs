//! Tests of the sender, against receivers on loopback.

mod chat;
mod config;
mod http;
mod mail;
mod markup;
mod message;
mod pagerduty;
mod receiver;
mod smtp;
mod webhook;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::config::SettingError;
use super::kinds::webhook::new_secret;
use super::*;
use crate::engine::Language;
use crate::model::{ChannelKind, NoticeKind, Span, Time};
use crate::xml::Event;

const SITE: &str = "https://alerts.example.org";
const ALLOW_LOOPBACK: &str = r#"allow_networks = ["127.0.0.0/8"]"#;
/// 2026-01-05T10:00:00Z.
const NOW: Time = Time(1_767_607_200_000);

fn try_sender(mail: &str, delivery: &str, folder: &Path) -> Result<Sender, SettingError> {
    let (mail, delivery) = (
        toml::from_str(mail).unwrap(),
        toml::from_str(delivery).unwrap(),
    );
    Sender::new(&mail, &delivery, folder.join("mail"), folder)
}

/// For channels that need no files.
fn sender(delivery: &str) -> Sender {
    try_sender("", delivery, Path::new("unused")).unwrap()
}

fn recipient(kind: ChannelKind, address: &str) -> Recipient {
    let secrets = Vec::from_iter(kind.info().secret.generate());
    Recipient {
        kind,
        address: address.to_owned(),
        secrets,
    }
}

fn configure(
    sender: &Sender,
    kind: ChannelKind,
    stored: &ChannelConfig,
    options: Value,
) -> Result<ChannelConfig, String> {
    let options = serde_json::from_value(options).unwrap();
    sender.configure(kind, stored, options, &Language::default())
}

/// Sends a report as the outbox does, with the channel's own templates filled in.
async fn send_with(
    sender: &Sender,
    kind: ChannelKind,
    config: &ChannelConfig,
    mut report: Report,
) -> String {
    report.request = render_request(kind, config, &report, &Language::default());
    let to = Recipient {
        secrets: Vec::from_iter(config.secret.clone()),
        ..recipient(kind, &config.address)
    };
    describe(sender.send(&to, &report).await)
}

fn notice(kind: NoticeKind, subscription: &str, key: &str, values: &[(&str, &str)]) -> Notice {
    let is_open = matches!(kind, NoticeKind::Matched | NoticeKind::Reminder);
    let event = Event {
        event_type: "Machine".to_owned(),
        key: key.to_owned(),
        xml: "<Event><Machine/></Event>".to_owned(),
    };
    let (url, at) = (format!("{SITE}/incidents/7"), NOW - Span::seconds(10));
    let values = values
        .iter()
        .map(|&(label, value)| (label.into(), value.into()));
    Notice {
        kind,
        incident: Some(format!("incident of {key}")),
        opened: Some(NOW - Span::minutes(126)),
        subscription_id: format!("id of {subscription}"),
        description: Description {
            values: values.collect(),
            ..Description::default()
        },
        earlier: Vec::new(),
        inhibits: 0,
        acknowledge_url: is_open.then(|| format!("{SITE}/ack/7?signature={}", "s".repeat(43))),
        ..Notice::sample("n1", subscription, event, url, at)
    }
}

fn report(id: &str, notices: Vec<Notice>) -> Report {
    let mut counts = BTreeMap::new();
    for notice in &notices {
        *counts.entry(notice.kind).or_default() += 1;
    }
    Report {
        id: id.to_owned(),
        created: NOW,
        notices,
        omitted: 0,
        episodes: 0,
        owner: "3".to_owned(),
        team: None,
        request: None,
        counts: counts.into_iter().collect(),
        url: format!("{SITE}/reports/1"),
        manage_url: format!("{SITE}/subscriptions"),
        unsubscribe_url: Some(format!("{SITE}/unsubscribe/3?signature={}", "u".repeat(43))),
        time_zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
    }
}

fn daemon(kind: NoticeKind, key: &str) -> Notice {
    let status = if kind == NoticeKind::Restored {
        "1"
    } else {
        "0"
    };
    let values = [
        ("RoleName", "ce-access-node"),
        ("Process gatekeeper Status", status),
    ];
    notice(kind, "CE daemons at Bari", key, &values)
}

fn single() -> Report {
    report(
        "pb-1",
        vec![daemon(NoticeKind::Matched, "gridba2.ba.infn.it")],
    )
}

fn mixed() -> Report {
    let storage = |kind, key, load| {
        let mut notice = notice(kind, "Storage nearly full", key, &[("StorageLoad", load)]);
        notice.event.event_type = "Site".to_owned();
        notice
    };
    let notices = vec![
        daemon(NoticeKind::Matched, "gridba2.ba.infn.it"),
        storage(NoticeKind::Matched, "na.infn.it", "0.87"),
        daemon(NoticeKind::Restored, "gridba6.ba.infn.it"),
        Notice {
            degraded: true,
            ..storage(NoticeKind::Reminder, "pi.infn.it", "0.93")
        },
        storage(NoticeKind::Gone, "ct.infn.it", "0.81"),
    ];
    report("pb-2", notices)
}

/// A report of 1,204 notices, of which the first are loaded.
fn abridged() -> Report {
    let notices = (0..MAX_SHOWN_NOTICES)
        .map(|n| daemon(NoticeKind::Matched, &format!("wn{n:02}.ba.infn.it")));
    Report {
        omitted: 1204 - MAX_SHOWN_NOTICES,
        counts: vec![(NoticeKind::Matched, 1204)],
        ..report("pb-3", notices.collect())
    }
}

/// A report with `text` in every field that users or events control.
fn report_of(text: &str, notices: usize, subscriptions: usize, values: usize) -> Report {
    let notices = (0..notices).map(|n| {
        let mut notice = notice(NoticeKind::Matched, text, text, &vec![(text, text); values]);
        notice.subscription_id = (n % subscriptions).to_string();
        notice.event.event_type = text.to_owned();
        notice
    });
    report("pb-4", notices.collect())
}

/// Reports that exceed each size limit: many notices or subscriptions, and long texts of characters
/// that grow when they are escaped or encoded.
fn oversized() -> Vec<Report> {
    let mut reports = vec![
        abridged(),
        report_of("a", 500, 1, 0),
        report_of("a", 50, 50, 0),
    ];
    let mut wordy = report_of("a", 3, 1, 0);
    for notice in &mut wordy.notices {
        notice.rendered.text = Some("😀 & \"\n".repeat(5000));
    }
    reports.push(wordy);
    for character in ["x", "&", "\"", "@", "{", "*", "😀"] {
        reports.push(report_of(&character.repeat(1000), 12, 4, 20));
    }
    reports
}

/// Writes `ca.pem`, and `cert.pem` and `key.pem` for 127.0.0.1.
fn issue_certificate(folder: &Path) {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, "Test CA");
    let authority_key = rcgen::KeyPair::generate().unwrap();
    let authority = rcgen::CertifiedIssuer::self_signed(authority, authority_key).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let server = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let server = server.signed_by(&key, &authority).unwrap();
    for (name, pem) in [
        ("ca.pem", authority.pem()),
        ("cert.pem", server.pem()),
        ("key.pem", key.serialize_pem()),
    ] {
        std::fs::write(folder.join(name), pem).unwrap();
    }
}

/// The outcome's kind and its detail, as one text to compare.
fn describe(outcome: SendOutcome) -> String {
    match outcome {
        SendOutcome::Delivered { detail } => format!("delivered: {detail}"),
        SendOutcome::Retry {
            detail,
            after: None,
        } => format!("retry: {detail}"),
        SendOutcome::Retry {
            detail,
            after: Some(wait),
        } => format!("retry after {wait}: {detail}"),
        SendOutcome::Ambiguous { detail } => format!("ambiguous: {detail}"),
        SendOutcome::Refused { detail } => format!("refused: {detail}"),
        SendOutcome::Gone { detail } => format!("gone: {detail}"),
    }
}

#[tokio::test]
async fn sending_can_run_as_a_task_of_its_own() {
    let sender = std::sync::Arc::new(sender(""));
    let to = recipient(ChannelKind::Email, "nobody");
    let task = tokio::spawn(async move { sender.send(&to, &single()).await });
    assert_starts(&describe(task.await.unwrap()), "refused: ");
}

#[track_caller]
fn assert_starts(text: &str, start: &str) {
    assert!(
        text.starts_with(start),
        "{text:?} should start with {start:?}"
    );
}
