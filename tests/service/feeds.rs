//! Feeds as publishers serve them, CAP alerts, and signed or foreign webhooks.

use std::process::{Child, Command, Stdio};

use hmac::{Hmac, KeyInit, Mac};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::*;

const SQLITE: &str = "sqlite:pathbell.db";

/// A service that polls the files `one` and `two`, which both start with this content.
async fn start(database: &str, preset: &str, content: &str) -> Service {
    let source = |name| {
        format!(
            "[[source]]\nname = '{name}'\nkind = 'file'\nurl = '{name}'\npreset = '{preset}'\nevery = '1h'\n"
        )
    };
    let mut service = Service::new(&format!(
        "database = '{database}'\n{}{}",
        source("one"),
        source("two")
    ));
    for name in ["one", "two"] {
        std::fs::write(service.path(name), content).unwrap();
    }
    service.token = service.add_user(ADMIN, true);
    service.launch().await;
    until("both have a baseline", async || {
        let sources = service.list("/sources").await;
        sources
            .iter()
            .all(|source| !source["events"].is_null())
            .then_some(())
    })
    .await;
    service
}

/// Polls a source with this content, and waits until the view's events are stored.
async fn publish(service: &Service, source: &str, content: &str) {
    let (path, stored) = (
        format!("/sources/{source}"),
        format!("source=\"{source}\",outcome=\"stored\""),
    );
    let count = async || {
        let metrics = service.get("/metrics").await.text;
        metrics
            .lines()
            .find(|line| line.contains(&stored))
            .map(str::to_owned)
    };
    let before = until("a poll is counted", &count).await;
    std::fs::write(service.path(source), content).unwrap();
    service
        .call("POST", &format!("{path}/poll"), json!(null))
        .await;
    until("it is polled", async || {
        count().await.filter(|now| *now != before)
    })
    .await;
}

/// Each item is `title|guid|link`, or has a fourth part with its date.
fn rss(items: &[&str]) -> String {
    let item = |parts: &&str| {
        let named = ["title", "guid", "link", "pubDate"]
            .into_iter()
            .zip(parts.split('|'));
        let elements = named.map(|(name, text)| format!("<{name}>{text}</{name}>"));
        format!("<item>{}</item>", String::from_iter(elements))
    };
    format!(
        "<rss><channel>{}</channel></rss>",
        String::from_iter(items.iter().map(item))
    )
}

async fn expect_titles(receiver: &Receiver, wanted: &[&str]) {
    let notices = until("all are told", async || {
        Some(receiver.notices()).filter(|all| all.len() >= wanted.len())
    })
    .await;
    let title = |notice: &serde_json::Value| {
        let xml = notice["event"]["xml"].as_str().unwrap();
        xml.split("<title>")
            .nth(1)
            .unwrap()
            .split('<')
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(Vec::from_iter(notices.iter().map(title)), wanted);
}

async fn each_entry_is_told_once(database: &str) {
    let first = "Hello|urn:x|https://example.org/0";
    let service = start(database, "rss", &rss(&[first])).await;
    let (of_all, _) = service.subscribe(json!({"xpath": "//item"})).await;
    let (of_two, _) = service
        .subscribe(json!({"xpath": "//item", "sources": ["two"]}))
        .await;
    for items in [
        &["Caf&eacute;|urn:x|https://example.org/1", first][..],
        &["Mial outage||https://example.org/2"],
        &[
            "Mail outage||https://example.org/2",
            "Old|9||Mon, 06 Jan 2020 10:00:00 GMT",
        ],
        &["Shared|17|https://example.org/3", first],
        &[
            "Shared|rewritten|https://example.org/3",
            "Also shared|18|https://example.org/4",
        ],
    ] {
        publish(&service, "one", &rss(items)).await;
    }
    publish(
        &service,
        "two",
        &rss(&[
            "Also shared|18|https://example.org/4",
            "Other|17|https://example.com/",
        ]),
    )
    .await;
    expect_titles(
        &of_all,
        &["Café", "Mial outage", "Shared", "Also shared", "Other"],
    )
    .await;
    expect_titles(&of_two, &["Also shared", "Other"]).await;

    let request = json!({"xpath": "//item[contains(title, 'hared')]", "sources": ["two"]});
    let preview = service.call("POST", "/preview", request).await;
    assert_eq!(
        (&preview["matching"], &preview["old_news"]),
        (&json!(0), &json!(1))
    );
    let (_, misspelt) = service
        .subscribe(json!({"xpath": "//item", "sources": ["tow"]}))
        .await;
    assert_eq!(
        misspelt["warnings"],
        json!(["sources: no source of its type is named tow."])
    );
}

/// Each message is its identifier, its type, the identifier that it refers to, and its minutes left.
fn alerts(messages: &[(&str, &str, &str, i64)]) -> String {
    let alert = |(id, kind, earlier, minutes): &(&str, &str, &str, i64)| {
        let expires = Timestamp::now() + SignedDuration::from_mins(*minutes);
        format!(
            "<alert><identifier>{id}</identifier><sender>s</sender><sent>2026-01-05T10:00:00Z</sent>\
             <status>Actual</status><msgType>{kind}</msgType>\
             <references>s,{earlier},2026-01-05T11:00:00+01:00</references>\
             <info><expires>{expires}</expires><headline>Mind the {id}</headline></info></alert>"
        )
    };
    format!(
        "<alerts>{}</alerts>",
        String::from_iter(messages.iter().map(alert))
    )
}

async fn a_new_subscriber_hears_of_the_alerts_in_force(database: &str) {
    let service = start(
        database,
        "cap",
        &alerts(&[("replaced", "Alert", "", 60), ("expired", "Alert", "", -1)]),
    )
    .await;
    publish(&service, "one", &alerts(&[("c1", "Cancel", "late", 60)])).await;
    publish(
        &service,
        "one",
        &alerts(&[
            ("late", "Alert", "", 60),
            ("update", "Update", "replaced", 60),
        ]),
    )
    .await;
    let (receiver, _) = service.subscribe(json!({"xpath": "//info"})).await;
    let told = [
        "matched s,update,2026-01-05T10:00:00Z",
        "changed s,c2,2026-01-05T10:00:00Z",
    ];
    receiver.expect(&told[..1]).await;
    let preview = service
        .call("POST", "/preview", json!({"xpath": "//info"}))
        .await;
    assert_eq!(preview["matching"], 1);
    publish(&service, "one", &alerts(&[("c2", "Cancel", "update", 60)])).await;
    receiver.expect(&told).await;
}

#[tokio::test]
async fn each_entry_is_told_once_on_sqlite() {
    each_entry_is_told_once(SQLITE).await;
}

#[tokio::test]
async fn a_new_subscriber_hears_of_the_alerts_in_force_on_sqlite() {
    a_new_subscriber_hears_of_the_alerts_in_force(SQLITE).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn entries_and_alerts_are_told_alike_on_postgres() {
    each_entry_is_told_once(&postgres_database().await).await;
    a_new_subscriber_hears_of_the_alerts_in_force(&postgres_database().await).await;
    a_cancellation_is_mailed_under_its_alerts_headline(&postgres_database().await).await;
}

#[tokio::test]
async fn a_signature_replaces_the_token_only_for_its_source_and_body() {
    let signed = "[[source]]\nname = 'ci'\nkind = 'push'\nformat = 'json'\ntype = 'Run'\nkey = 'id'\nsecret = 'a test phrase'";
    let service = Service::start(&format!("{HOSTS}{signed}")).await;
    let (receiver, _) = service.subscribe(json!({"xpath": "//id"})).await;
    let mac = Hmac::<sha2::Sha256>::new_from_slice(b"a test phrase").unwrap();
    let signature = hex::encode(mac.chain_update(r#"{"id": 1}"#).finalize().into_bytes());
    for (source, body, status) in [
        ("ci", r#"{"id": 2}"#, 401),
        ("hosts", r#"{"id": 1}"#, 401),
        ("absent", r#"{"id": 1}"#, 401),
        ("ci", r#"{"id": 1}"#, 202),
    ] {
        let request = service
            .client
            .post(format!("{}/api/v1/sources/{source}/events", service.url));
        let request = request.header("X-Hub-Signature-256", format!("sha256={signature}"));
        assert_eq!(
            Answer::to(request.body(body)).await.status,
            status,
            "{source} {body}"
        );
    }
    receiver.expect(&["matched 1"]).await;
    assert!(
        !service
            .call("GET", "/sources/ci", json!(null))
            .await
            .to_string()
            .contains("test phrase")
    );
}

struct Alertmanager(Child);

impl Drop for Alertmanager {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[tokio::test]
#[ignore = "needs Debian's prometheus-alertmanager"]
async fn alertmanagers_alerts_open_and_close_incidents() {
    let service =
        Service::start("[[source]]\nname = 'am'\nkind = 'push'\npreset = 'alertmanager'").await;
    let (receiver, _) = service
        .subscribe(json!({"xpath": "//Alert[status = 'firing'][labels/severity = 'page']"}))
        .await;
    let webhook = json!({
        "url": format!("{}/api/v1/sources/am/events", service.url),
        "http_config": {"authorization": {"credentials": service.token}},
    });
    let configuration = json!({
        "route": {"receiver": "pathbell", "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "pathbell", "webhook_configs": [webhook]}],
    });
    std::fs::write(service.path("am.yml"), configuration.to_string()).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let process = Command::new("prometheus-alertmanager")
        .args([
            "--config.file=am.yml",
            "--storage.path=am",
            "--cluster.listen-address=",
        ])
        .arg(format!("--web.listen-address={address}"))
        .current_dir(service.folder.path())
        .stderr(Stdio::null())
        .spawn();
    let _running = Alertmanager(process.unwrap());
    for (minutes_left, kind, count) in [(60, "matched", 1), (0, "restored", 2)] {
        let alert = json!([{
            "labels": {"alertname": "DiskFull", "severity": "page"},
            "startsAt": (Timestamp::now() - SignedDuration::from_mins(5)).to_string(),
            "endsAt": (Timestamp::now() + SignedDuration::from_mins(minutes_left)).to_string(),
        }]);
        until("Alertmanager takes the alert", async || {
            let request = service
                .client
                .post(format!("http://{address}/api/v2/alerts"));
            let request = request
                .header("Content-Type", "application/json")
                .body(alert.to_string());
            (Answer::to(request).await.status == 200).then_some(())
        })
        .await;
        let notice = until(kind, async || receiver.notices().get(count - 1).cloned()).await;
        assert_eq!(notice["kind"], kind);
    }
}

#[tokio::test]
async fn a_cancellation_is_mailed_under_its_alerts_headline_on_sqlite() {
    a_cancellation_is_mailed_under_its_alerts_headline(SQLITE).await;
}

async fn a_cancellation_is_mailed_under_its_alerts_headline(database: &str) {
    let service = start(database, "cap", &alerts(&[("flood", "Alert", "", 60)])).await;
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "Weather", "xpath": "//info"}),
        )
        .await;
    until("the alert is mailed", async || service.mails(ADMIN).pop()).await;
    let cancel = "<alert><identifier>c</identifier><sender>s</sender><msgType>Cancel</msgType>\
                  <references>s,flood,2026-01-05T10:00:00Z</references></alert>";
    publish(&service, "one", cancel).await;
    let (subject, _) = until("its end is mailed", async || {
        service.mails(ADMIN).get(1).cloned()
    })
    .await;
    assert_eq!(subject, "[Cancelled] Weather: Mind the flood");
}
