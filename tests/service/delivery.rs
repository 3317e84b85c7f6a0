//! The outbox: gathering, retries, failing channels and system mail.

use serde_json::{Value, json};

use crate::support::*;

fn channel_path(subscription: &Value) -> String {
    format!(
        "/channels/{}",
        subscription["channels"][0].as_str().unwrap()
    )
}

async fn report_in_state(service: &Service, state: &str) -> Value {
    let find = async || {
        service
            .list("/reports")
            .await
            .into_iter()
            .find(|report| report["state"] == state)
    };
    until(&format!("a report is {state}"), find).await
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
async fn a_failed_report_notifies_the_owner_and_can_be_replayed() {
    let service = Service::start(&format!(
        "{HOSTS}[delivery]\nallow_networks = ['127.0.0.0/8']\nretry = ['10ms']"
    ))
    .await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    receiver.answer_with(500);
    service.push(hosts([("a", 9)])).await;
    let failed = report_in_state(&service, "failed").await;
    assert_eq!(failed["attempts"].as_array().unwrap().len(), 2);
    let (subject, text) = until("the owner is notified", async || service.mails(ADMIN).pop()).await;
    assert!(
        subject.contains("is failing") && text.contains("500"),
        "{subject} {text}"
    );

    receiver.answer_with(200);
    service.push(hosts([("b", 9)])).await;
    receiver.expect(&["matched b"]).await;
    service
        .call(
            "POST",
            &format!("/reports/{}/replay", failed["id"].as_str().unwrap()),
            Value::Null,
        )
        .await;
    receiver.expect(&["matched b", "matched a"]).await;
    assert_eq!(
        receiver.deliveries().pop().unwrap().report["id"],
        failed["id"]
    );
}

#[tokio::test]
async fn status_410_disables_a_channel_which_catches_up_when_enabled() {
    let service = Service::start(HOSTS).await;
    let (receiver, subscription) = service.subscribe(json!({"xpath": BUSY})).await;
    receiver.answer_with(410);
    service.push(hosts([("a", 9)])).await;
    let (subject, _) = until("the owner is notified", async || service.mails(ADMIN).pop()).await;
    assert!(subject.contains("disabled"), "{subject}");
    receiver.answer_with(200);
    service.push(hosts([("b", 9)])).await;
    assert_eq!(service.list("/reports").await.len(), 1);
    service
        .call(
            "PATCH",
            &channel_path(&subscription),
            json!({"enabled": true}),
        )
        .await;
    receiver.expect(&["matched b"]).await;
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
    let failed = report_in_state(&service, "failed").await;
    assert!(
        failed["attempts"][0]["detail"]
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

#[tokio::test]
async fn system_mail_is_retried_and_is_not_listed_as_a_report() {
    let service = Service::start("").await;
    std::fs::write(service.path("mail"), "a file in the folder's place").unwrap();
    invite(&service, "ada@example.org").await;
    let has_failed = async || service.log().contains("will_retry=true").then_some(());
    until("an attempt fails", has_failed).await;
    assert!(service.list("/reports").await.is_empty());

    std::fs::remove_file(service.path("mail")).unwrap();
    service.mailed_link("ada@example.org", "/password/").await;
    assert!(service.list("/reports").await.is_empty());
}

#[tokio::test]
async fn system_mail_is_given_up_after_the_last_retry() {
    let service = Service::start("[delivery]\nretry = ['10ms', '10ms']").await;
    std::fs::write(service.path("mail"), "a file in the folder's place").unwrap();
    invite(&service, "ada@example.org").await;
    let is_given_up = async || service.log().contains("will_retry=false").then_some(());
    until("the mail is given up", is_given_up).await;

    std::fs::remove_file(service.path("mail")).unwrap();
    invite(&service, "bob@example.org").await;
    service.mailed_link("bob@example.org", "/password/").await;
    assert!(service.mails("ada@example.org").is_empty());
    assert_eq!(service.log().matches("will_retry=true").count(), 2);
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
