//! The outbox: gathering, splitting and abridging reports, and system mail.

use serde_json::{Value, json};

use crate::support::*;

pub(super) fn channel_path(subscription: &Value) -> String {
    format!(
        "/channels/{}",
        subscription["channels"][0].as_str().unwrap()
    )
}

#[tokio::test]
async fn notices_gather_and_each_frequency_applies_separately() {
    let service = Service::start(&format!(
        "{HOSTS}[profile]\ngather = '4s'\nfrequency = '1h'"
    ))
    .await;
    let (receiver, slow) = service.subscribe(json!({"xpath": BUSY})).await;
    let urgent = json!({"name": "urgent", "xpath": "//Host[@load = 0]", "channels": slow["channels"], "frequency": "0s"});
    service.call("POST", "/subscriptions", urgent).await;
    service.push(hosts([("a", 9)])).await;
    service.push(hosts([("b", 9)])).await;
    receiver.expect(&["matched a", "matched b"]).await;
    assert_eq!(receiver.deliveries().len(), 1);

    service.push(hosts([("a", 1), ("c", 0)])).await;
    receiver
        .expect(&["matched a", "matched b", "matched c"])
        .await;
    let path = format!("/subscriptions/{}", slow["id"].as_str().unwrap());
    service
        .call("PATCH", &path, json!({"frequency": "0s"}))
        .await;
    receiver
        .expect(&["matched a", "matched b", "matched c", "restored a"])
        .await;
}

#[tokio::test]
async fn a_large_report_is_split_for_a_webhook_and_abridged_in_a_mail() {
    let service = Service::start(HOSTS).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "by mail", "xpath": BUSY}),
        )
        .await;
    service
        .push(hosts((0..700).map(|number| (number, 9))))
        .await;
    until("all notices arrive", async || {
        (receiver.notices().len() == 700).then_some(())
    })
    .await;
    let sizes: Vec<usize> = receiver
        .deliveries()
        .iter()
        .map(|sent| sent.report["notices"].as_array().unwrap().len())
        .collect();
    assert_eq!(sizes, [500, 200]);
    let (_, text) = until("the mail comes", async || service.mails(ADMIN).pop()).await;
    assert!(text.contains("650") && text.contains("/reports/"), "{text}");
}

#[tokio::test]
async fn a_receiver_that_hangs_delays_no_other() {
    let service = Service::start(&format!(
        "{HOSTS}[delivery]\nallow_networks = ['127.0.0.0/8']\ntimeout = '10m'"
    ))
    .await;
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", silent.local_addr().unwrap());
    let channel = service
        .call("POST", "/channels", json!({"kind": "webhook", "url": url}))
        .await;
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "hangs", "xpath": BUSY, "channels": [channel["id"]]}),
        )
        .await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    service.push(hosts([("a", 9)])).await;
    receiver.expect(&["matched a"]).await;
    service.push(hosts([("a", 1)])).await;
    receiver.expect(&["matched a", "restored a"]).await;
}

#[tokio::test]
async fn a_later_notice_expedites_a_retry_and_stays_behind_it() {
    let service = Service::start(&format!(
        "{HOSTS}[delivery]\nallow_networks = ['127.0.0.0/8']\nretry = ['1h']"
    ))
    .await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    receiver.answer_with(503);
    service.push(hosts([("a", 9)])).await;
    until("it is refused", async || {
        service.list("/reports").await.first()?["attempts"]
            .get(0)
            .cloned()
    })
    .await;
    receiver.answer_with(200);
    service.push(hosts([("a", 1)])).await;
    receiver.expect(&["matched a", "restored a"]).await;
}

#[tokio::test]
async fn an_abridged_mail_starts_with_a_new_incident_that_came_last() {
    let service = Service::start(HOSTS).await;
    let subscription = json!({"name": "n", "xpath": BUSY});
    service.call("POST", "/subscriptions", subscription).await;
    service.push(hosts((0..60).map(|number| (number, 9)))).await;
    until("the first mail comes", async || service.mails(ADMIN).pop()).await;
    let recovered = (0..60).map(|number| (number.to_string(), 1));
    let view = hosts(recovered.chain([("latest".to_owned(), 9)]));
    service.push(view).await;
    let is_latest = |(_, text): &(String, String)| text.contains("New: latest");
    let (_, text) = until("the second comes", async || {
        service.mails(ADMIN).pop().filter(is_latest)
    })
    .await;
    assert!(text.find("New: latest") < text.find("Restored: "), "{text}");
}

#[tokio::test]
async fn acknowledgements_of_large_events_are_split_by_size() {
    let service = Service::start(HOSTS).await;
    let team = service
        .call("POST", "/teams", json!({"name": "On call"}))
        .await;
    let receiver = Receiver::start().await;
    let webhook = json!({"kind": "webhook", "url": receiver.url, "team": team["id"]});
    let channel = service.call("POST", "/channels", webhook).await;
    let subscription =
        json!({"name": "n", "xpath": BUSY, "team": team["id"], "channels": [channel["id"]]});
    let subscription = service.call("POST", "/subscriptions", subscription).await;
    let host = |name| {
        format!(
            "<Host name='{name}' load='9'>{}</Host>",
            "é".repeat(500_000)
        )
    };
    service
        .push(format!(
            "<hosts>{}</hosts>",
            String::from_iter((0..6).map(host))
        ))
        .await;
    let arrived = async |count| (receiver.notices().len() == count).then_some(());
    until_every(500, "all incidents are notified", async || arrived(6).await).await;

    let path = channel_path(&subscription);
    service
        .call("PATCH", &path, json!({"enabled": false}))
        .await;
    for incident in service.list("/incidents").await {
        let path = format!("/incidents/{}/ack", incident["id"].as_str().unwrap());
        service.call("POST", &path, json!({})).await;
    }
    service.call("PATCH", &path, json!({"enabled": true})).await;
    until_every(500, "all acknowledgements arrive", async || {
        arrived(12).await
    })
    .await;
    let size = |sent: &Value| sent["notices"].as_array().unwrap().len();
    let sizes = Vec::from_iter(receiver.deliveries().iter().map(|sent| size(&sent.report)));
    assert_eq!(sizes[sizes.len() - 2..], [4, 2]);
}

#[tokio::test]
async fn after_a_rotation_both_secrets_sign() {
    let service = Service::start(HOSTS).await;
    let (receiver, subscription) = service.subscribe(json!({"xpath": BUSY})).await;
    let path = channel_path(&subscription);
    let rotated = service
        .call("POST", &format!("{path}/rotate-secret"), Value::Null)
        .await;
    assert!(rotated["secret"].as_str().unwrap().starts_with("whsec_"));
    assert_eq!(
        service.call("GET", &path, Value::Null).await["secret"],
        Value::Null
    );
    service.push(hosts([("a", 9)])).await;
    receiver.expect(&["matched a"]).await;
    assert_eq!(
        receiver.deliveries()[0].headers["webhook-signature"]
            .to_str()
            .unwrap()
            .split(' ')
            .count(),
        2
    );
}

#[tokio::test]
async fn loopback_is_forbidden_unless_allowed() {
    let mut service = Service::start(HOSTS).await;
    let receiver = Receiver::start().await;
    let channels = [
        receiver.url.clone(),
        receiver.url.replace("127.0.0.1", "localhost"),
    ]
    .map(|url| json!({"kind": "webhook", "url": url}));
    let literal = service.call("POST", "/channels", channels[0].clone()).await;
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "n", "xpath": BUSY, "channels": [literal["id"]]}),
        )
        .await;
    service.kill();
    service.configure(&format!("{HOSTS}[delivery]"));
    service.launch().await;
    for channel in channels {
        let refused = service.attempt("POST", "/channels", channel).await;
        assert!(
            refused.status == 422 && refused.text.contains("allow_networks"),
            "{}",
            refused.text
        );
    }
    service.push(hosts([("a", 9)])).await;
    let attempt = until("an attempt fails", async || {
        service.list("/reports").await.first()?["attempts"]
            .get(0)
            .cloned()
    })
    .await;
    assert!(
        attempt["detail"]
            .as_str()
            .unwrap()
            .contains("allow_networks")
    );
    assert!(receiver.deliveries().is_empty());
}

#[tokio::test]
async fn a_deleted_channel_is_removed_from_its_subscriptions() {
    let service = Service::start(HOSTS).await;
    let (_receiver, subscription) = service.subscribe(json!({"xpath": BUSY})).await;
    service
        .call("DELETE", &channel_path(&subscription), Value::Null)
        .await;
    assert_eq!(
        service.list("/subscriptions").await[1]["channels"],
        json!([])
    );
    service.push(hosts([("a", 9)])).await;
    assert_eq!(service.list("/incidents").await.len(), 1);
    assert_eq!(service.list("/reports").await.len(), 0);
}

async fn invite(service: &Service, address: &str) {
    service
        .call("POST", "/users", json!({"email": address}))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn one_node_sends_system_mail_and_another_takes_over_when_it_dies() {
    let database = postgres_database().await;
    let configuration = |node| {
        format!("database = '{database}'\n{HOSTS}[cluster]\nlease = '4s'\nnode = '{node}'\n")
    };
    // The first node's mail server never replies, so that node keeps its claim.
    let smtp = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = smtp.local_addr().unwrap().port();
    let hanging = format!(
        "[mail]\nhost = '127.0.0.1'\nport = {port}\ntls = 'none'\n[delivery]\ntimeout = '10m'\nallow_networks = ['127.0.0.0/8']"
    );
    let mut first = Service::start(&(configuration("a") + &hanging)).await;
    invite(&first, "user0@example.org").await;
    let _connection = smtp.accept().await.unwrap();

    let mut others = ["b", "c"].map(|node| Service::new(&configuration(node)));
    for node in &mut others {
        node.token.clone_from(&first.token);
        node.launch().await;
    }
    let addresses = Vec::from_iter((0..10).map(|number| format!("user{number}@example.org")));
    for address in &addresses[1..] {
        invite(&others[0], address).await;
    }
    // Each node writes to its own folder.
    let copies =
        |address: &String| -> usize { others.iter().map(|node| node.mails(address).len()).sum() };
    let (receiver, _) = others[0].subscribe(json!({"xpath": BUSY})).await;
    others[0].push(hosts([("a", 9)])).await;
    receiver.expect(&["matched a"]).await;
    assert_eq!(addresses.iter().map(copies).sum::<usize>(), 0);

    first.kill();
    let all_sent = async || addresses.iter().all(|to| copies(to) > 0).then_some(());
    until("all mail is sent", all_sent).await;
    assert_eq!(Vec::from_iter(addresses.iter().map(copies)), [1; 10]);
}
