//! Templates, the standard message, and editing a channel.

mod hours;
mod pagers;

use serde_json::{Value, json};

use crate::support::*;

/// Waits for the admin's mail whose subject has this text, and returns its subject and its text.
async fn mail_about(service: &Service, text: &str) -> (String, String) {
    until(&format!("a mail about {text:?} arrives"), async || {
        let mut mails = service.mails(ADMIN).into_iter();
        mails.find(|(subject, _)| subject.contains(text))
    })
    .await
}

/// Waits for this many requests to be accepted, and returns all their bodies.
async fn bodies(receiver: &Receiver, count: usize) -> Vec<Value> {
    until(&format!("{count} requests arrive"), async || {
        let accepted = receiver.deliveries().into_iter().filter(|one| one.accepted);
        Some(Vec::from_iter(accepted.map(|one| one.body))).filter(|all| all.len() >= count)
    })
    .await
}

fn path(collection: &str, record: &Value) -> String {
    format!("/{collection}/{}", record["id"].as_str().unwrap())
}

async fn on_postgres() -> Service {
    Service::start(&format!(
        "database = '{}'\n{HOSTS}",
        postgres_database().await
    ))
    .await
}

#[tokio::test]
async fn a_numbered_row_is_named_and_shown_whole() {
    let source = HOSTS
        .replace("@name", "@id")
        .replace("\"Host\"", "\"Order\"")
        .replace("/hosts/Host", "/*");
    let service = Service::start(&source).await;
    let subscription = json!({"name": "Large order", "xpath": "//Order[@total > 500]"});
    service.call("POST", "/subscriptions", subscription).await;
    service
        .push("<Order id='4' customer_name='Acme' total='900' currency='EUR'/>".into())
        .await;
    let (subject, text) = mail_about(&service, "Large order").await;
    assert_eq!(subject, "[New] Large order: Acme");
    assert!(
        text.replace('\r', "")
            .contains("  total: 900\n  id: 4\n  currency: EUR\n"),
        "{text}"
    );
}

async fn a_failing_template_falls_back_and_tells_its_owner_once(service: Service) {
    let words = json!({"name": "Busy", "xpath": BUSY, "subject": "{$key} is at {//@load}", "link": "{//@name}"});
    let (receiver, hooked) = service.subscribe(words.clone()).await;
    service.push(hosts([("a", 9)])).await;
    receiver.expect(&["matched a"]).await;
    let notice = &receiver.notices()[0];
    assert_eq!(
        (&notice["subject"], &notice["link"]),
        (&json!("a is at 9"), &Value::Null)
    );
    let (_, warning) = mail_about(&service, "A template of “Busy” has failed").await;
    assert!(
        warning.contains("for the link gives no http or https URL"),
        "{warning}"
    );

    service.push(hosts([("a", 1)])).await;
    receiver.expect(&["matched a", "restored a"]).await;
    let hooked = path("subscriptions", &hooked);
    assert!(
        service.call("GET", &hooked, Value::Null).await["status"]["template_problem"].is_string()
    );
    let mended = service
        .call("PATCH", &hooked, json!({"link": null, "channels": null}))
        .await;
    assert_eq!(mended["status"]["template_problem"], Value::Null);
    service.push(hosts([("a", 7)])).await;
    assert_eq!(mail_about(&service, "is at 7").await.0, "a is at 7");
    assert_eq!(service.mails(ADMIN).len(), 2);
}

#[tokio::test]
async fn a_template_fails_on_sqlite() {
    a_failing_template_falls_back_and_tells_its_owner_once(Service::start(HOSTS).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_template_fails_on_postgres() {
    a_failing_template_falls_back_and_tells_its_owner_once(on_postgres().await).await;
}

#[tokio::test]
async fn an_http_channel_retries_each_notice_alone_and_shows_no_secret() {
    let (service, receiver) = (Service::start(HOSTS).await, Receiver::start().await);
    let url = format!("{}hidden/{{$key}}", receiver.url);
    let request = json!({"kind": "http", "url": url, "per": "notice", "headers": {"X-Key": "hidden"}, "json": ["{$key}", "{$id}"]});
    let channel = service.call("POST", "/channels", request).await;
    assert_eq!(
        (&channel["header_names"], &channel["per"]),
        (&json!(["X-Key"]), &json!("notice"))
    );
    let subscription = json!({"name": "Busy", "xpath": BUSY, "channels": [channel["id"]]});
    service.call("POST", "/subscriptions", subscription).await;
    receiver.answer_with(503);
    service.push(hosts([("a", 9), ("b", 9)])).await;
    let refused = until("an attempt fails", async || receiver.deliveries().pop()).await;
    receiver.answer_with(200);
    let accepted = bodies(&receiver, 2).await;
    assert_eq!(
        (accepted.len(), &accepted[0], &accepted[1][0]),
        (2, &refused.body, &json!("b"))
    );
    for shown in [
        "/api/v1/channels",
        "/api/v1/reports",
        "/api/v1/reports/export",
    ] {
        assert!(!service.get(shown).await.text.contains("hidden"), "{shown}");
    }
    assert!(!service.log().contains("hidden"));
}

#[tokio::test]
async fn an_edited_url_gets_the_waiting_report_and_keeps_its_subscription() {
    let service = Service::start(HOSTS).await;
    let (old, subscription) = service.subscribe(json!({"xpath": BUSY})).await;
    let channel = format!(
        "/channels/{}",
        subscription["channels"][0].as_str().unwrap()
    );
    old.answer_with(410);
    service.push(hosts([("a", 9)])).await;
    until("it is disabled", async || {
        (service.call("GET", &channel, Value::Null).await["state"] == "disabled").then_some(())
    })
    .await;
    let new = Receiver::start().await;
    let edited = service
        .call("PATCH", &channel, json!({"url": new.url}))
        .await;
    assert_eq!(
        [&edited["state"], &edited["url"], &edited["name"]],
        ["active", &new.url, &new.url]
    );
    service.push(hosts([("a", 1)])).await;
    new.expect(&["matched a", "restored a"]).await;
    for refused in [
        json!({"url": "http://10.0.0.1/"}),
        json!({"token": "t"}),
        json!({"kind": "slack"}),
    ] {
        assert!((400..500).contains(&service.attempt("PATCH", &channel, refused).await.status));
    }
}

#[tokio::test]
async fn an_edited_mail_address_is_confirmed_anew_and_the_old_one_s_links_end() {
    let service = Service::start(HOSTS).await;
    let status = async |link: &str| Answer::to(service.client.get(link)).await.status;
    let channel = service
        .call(
            "POST",
            "/channels",
            json!({"kind": "email", "address": "a@example.org"}),
        )
        .await;
    let edit = async |address: &str| {
        service
            .call(
                "PATCH",
                &path("channels", &channel),
                json!({"address": address}),
            )
            .await
    };
    let first_link = service.mailed_link("a@example.org", "/links/verify/").await;
    edit("b@example.org").await;
    assert_eq!(status(&first_link).await, 404);
    let link = service.mailed_link("b@example.org", "/links/verify/").await;
    assert!(Answer::to(service.client.post(link)).await.status < 400);
    let subscription = json!({"name": "Busy", "xpath": BUSY, "channels": [channel["id"]]});
    service.call("POST", "/subscriptions", subscription).await;
    service.push(hosts([("a", 9)])).await;
    let acknowledge = service
        .mailed_link("b@example.org", "/links/acknowledge/")
        .await;
    assert_eq!(status(&acknowledge).await, 200);

    assert_eq!(edit("c@example.org").await["state"], "unverified");
    assert_eq!(status(&acknowledge).await, 404);
    let own = path("channels", &service.list("/channels").await[0]);
    assert_eq!(
        service
            .attempt("PATCH", &own, json!({"address": "d@example.org"}))
            .await
            .status,
        422
    );
}

#[tokio::test]
async fn blind_says_since_when() {
    let service = Service::start(&format!("{HOSTS}stale_after = '2s'\nblind_after = '0s'")).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    service.push(hosts([("a", 1)])).await;
    let blind = until("the source is out", async || {
        receiver
            .notices()
            .into_iter()
            .find(|one| one["kind"] == "blind")
    })
    .await;
    let time = |key: &str| {
        blind[key]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    assert!(time("since") <= time("at"));
}

#[tokio::test]
async fn a_notice_is_read_back_with_its_templates_filled_in() {
    let service = Service::start(HOSTS).await;
    let words = json!({"xpath": BUSY, "subject": "{$key} is at {//@load}", "text": "See {$url}",
        "link": "https://example.org/{$key}"});
    let (receiver, _) = service.subscribe(words).await;
    service.push(hosts([("a", 9)])).await;
    receiver.expect(&["matched a"]).await;
    let report = service.list("/reports").await.remove(0);
    let notices = format!("{}/notices", path("reports", &report));
    let notices = service.list(&notices).await;
    assert_eq!(notices[0]["subject"], "a is at 9");
    assert_eq!(notices, receiver.notices());
}
