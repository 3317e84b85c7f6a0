//! Failing and disabled channels: what waits for them, in which order, and what is final.

use serde_json::{Value, json};

use super::delivery::channel_path;
use crate::support::*;

/// A service whose reports are past their last retry at once.
async fn start() -> Service {
    Service::start(&format!(
        "{HOSTS}[delivery]\nallow_networks = ['127.0.0.0/8']\nretry = ['10ms']"
    ))
    .await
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

async fn set_enabled(service: &Service, subscription: &Value, enabled: bool) {
    let change = json!({"enabled": enabled});
    service
        .call("PATCH", &channel_path(subscription), change)
        .await;
}

#[tokio::test]
async fn reports_past_their_last_retry_arrive_in_order_though_nothing_new_comes() {
    let service = start().await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    receiver.answer_with(404);
    service.push(hosts([("a", 9)])).await;
    let (subject, text) = until("the owner is notified", async || service.mails(ADMIN).pop()).await;
    assert!(
        subject.contains("is failing") && text.contains("404"),
        "{subject} {text}"
    );
    service.push(hosts([("a", 1)])).await;
    until("probes fail too", async || {
        (receiver.deliveries().len() > 4).then_some(())
    })
    .await;
    receiver.answer_with(200);
    receiver.expect(&["matched a", "restored a"]).await;
}

#[tokio::test]
async fn a_refused_report_notifies_the_owner_and_can_be_replayed() {
    let service = start().await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    receiver.answer_with(413);
    service.push(hosts([("a", 9)])).await;
    let failed = report_in_state(&service, "failed").await;
    assert_eq!(failed["attempts"].as_array().unwrap().len(), 1);
    let (_, text) = until("the owner is notified", async || service.mails(ADMIN).pop()).await;
    assert!(
        text.contains("413") && text.contains("from the history"),
        "{text}"
    );

    receiver.answer_with(200);
    service.push(hosts([("b", 9)])).await;
    receiver.expect(&["matched b"]).await;
    let replay = format!("/reports/{}/replay", failed["id"].as_str().unwrap());
    service.call("POST", &replay, Value::Null).await;
    receiver.expect(&["matched b", "matched a"]).await;
    assert_eq!(
        receiver.deliveries().pop().unwrap().report["id"],
        failed["id"]
    );
}

#[tokio::test]
async fn a_report_that_the_receiver_alone_rejects_does_not_block_the_channel() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let receive = async |body: String| match body.contains("poison") {
        true => axum::http::StatusCode::INTERNAL_SERVER_ERROR,
        false => axum::http::StatusCode::OK,
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
    let service = start().await;
    let channel = service
        .call("POST", "/channels", json!({"kind": "webhook", "url": url}))
        .await;
    let subscription = json!({"name": "n", "xpath": BUSY, "channels": [channel["id"]]});
    service.call("POST", "/subscriptions", subscription).await;
    service.push(hosts([("poison", 9)])).await;
    let first = report_in_state(&service, "pending").await;
    service.push(hosts([("b", 9)])).await;
    report_in_state(&service, "delivered").await;
    assert_eq!(report_in_state(&service, "failed").await["id"], first["id"]);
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
    set_enabled(&service, &subscription, true).await;
    receiver.expect(&["matched a", "matched b"]).await;
}

#[tokio::test]
async fn a_channel_receives_the_end_of_an_incident_that_closed_while_it_was_disabled() {
    let service = Service::start(HOSTS).await;
    let (receiver, subscription) = service.subscribe(json!({"xpath": BUSY})).await;
    let (witness, _) = service.subscribe(json!({"xpath": BUSY})).await;
    service.push(hosts([("a", 9)])).await;
    receiver.expect(&["matched a"]).await;
    set_enabled(&service, &subscription, false).await;
    service.push(hosts([("a", 1)])).await;
    witness.expect(&["matched a", "restored a"]).await;
    assert_eq!(receiver.summaries(), ["matched a"]);
    set_enabled(&service, &subscription, true).await;
    receiver.expect(&["matched a", "restored a"]).await;
}

#[tokio::test]
async fn a_failing_channel_keeps_one_reminder_of_an_incident() {
    let service = Service::start(HOSTS).await;
    let reminding = json!({"xpath": BUSY, "repeat": "200ms"});
    let (receiver, _) = service.subscribe(reminding.clone()).await;
    let (witness, _) = service.subscribe(reminding).await;
    receiver.answer_with(503);
    service.push(hosts([("a", 9)])).await;
    until("many reminders are made", async || {
        (witness.notices().len() > 6).then_some(())
    })
    .await;
    service.push(hosts([("a", 1)])).await;
    receiver.answer_with(200);
    receiver
        .expect(&["matched a", "reminder a", "restored a"])
        .await;
}

#[tokio::test]
async fn system_mail_outlasts_its_retries() {
    let service = Service::start("[delivery]\nretry = ['10ms']").await;
    std::fs::write(service.path("mail"), "a file in the folder's place").unwrap();
    service
        .call("POST", "/users", json!({"email": "ada@example.org"}))
        .await;
    let is_probed = async || (service.log().matches("will_retry=true").count() > 2).then_some(());
    until("the retries are used up", is_probed).await;
    assert!(service.list("/reports").await.is_empty());

    std::fs::remove_file(service.path("mail")).unwrap();
    service.mailed_link("ada@example.org", "/password/").await;
    assert!(service.list("/reports").await.is_empty());
}

#[tokio::test]
async fn a_disabled_user_gets_none_of_the_mail_that_was_waiting() {
    const LEFT: &str = "left@example.org";

    let mut service = Service::start(HOSTS).await;
    std::fs::write(service.path("mail"), "a file in the folder's place").unwrap();
    let mut token = service.add_user(LEFT, false);
    let team = service
        .call("POST", "/teams", json!({"name": "On call"}))
        .await;
    let members = format!("/teams/{}/members", team["id"].as_str().unwrap());
    service.call("POST", &members, json!({"email": LEFT})).await;
    let shared = json!({"name": "Shared", "xpath": BUSY, "team": team["id"]});
    service.call("POST", "/subscriptions", shared).await;
    std::mem::swap(&mut service.token, &mut token);
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "Own", "xpath": BUSY}),
        )
        .await;
    service.token = token;
    service.push(hosts([("a", 9)])).await;
    let pending =
        async |count| (service.metric("pathbell_pending_reports").await == count).then_some(());
    until("three reports wait", async || pending(3).await).await;

    let user = service.list("/users?q=left").await.remove(0);
    let path = format!("/users/{}", user["id"].as_str().unwrap());
    service
        .call("PATCH", &path, json!({"state": "disabled"}))
        .await;
    std::fs::remove_file(service.path("mail")).unwrap();
    until("no report waits", async || pending(0).await).await;
    service.push(hosts([("a", 1)])).await;
    until("the team is notified", async || {
        service
            .mails(ADMIN)
            .into_iter()
            .find(|(subject, _)| subject.starts_with("[Restored]"))
    })
    .await;
    assert_eq!(service.mails(LEFT), []);
    assert!(
        service
            .mails(ADMIN)
            .iter()
            .all(|(subject, _)| !subject.contains("failing"))
    );
}
