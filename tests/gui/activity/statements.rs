//! Pages and mails say what is so: of mutes, failing channels, teams and withdrawals.

use serde_json::{Value, json};

use super::{ANN, id_text, incident_page, page_with, start, subscribe_webhook};
use crate::support::{BUSY, Service, hosts, postgres_database, until};

async fn subscribe_team(service: &Service) -> Value {
    let team = service.call("POST", "/teams", json!({"name": "On call"}));
    let subscription = json!({"name": "Shared", "xpath": BUSY, "team": team.await["id"]});
    service.call("POST", "/subscriptions", subscription).await
}

#[tokio::test]
async fn an_open_incident_shows_a_new_mute_and_its_timeline_keeps_it() {
    mute_an_open_incident("").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn an_open_incident_shows_a_new_mute_on_postgresql() {
    mute_an_open_incident(&format!("database = '{}'", postgres_database().await)).await;
}

async fn mute_an_open_incident(configuration: &str) {
    let (service, ann) = start(configuration).await;
    let (receiver, _) = subscribe_webhook(&service, json!({})).await;
    service.push(hosts([("a", 9), ("b", 9)])).await;
    receiver.expect(&["matched a", "matched b"]).await;
    let mute = [
        ("xpath", "//Host[@name != 'b']"),
        ("length", "1h"),
        ("comment", "Rebooting"),
    ];
    ann.submit("/mutes", &mute).await;
    let home = page_with(&ann, "/", "2 open, 1 muted").await;
    assert!(home.contains("(1) Incidents") && home.contains(">Muted<"));

    service.push(hosts([("c", 9)])).await;
    let path = incident_page(&service, "c").await;
    let id = service.list("/mutes").await[0]["id"].clone();
    ann.submit(&format!("/mutes/{}/end", id_text(&id)), &[])
        .await;
    let page = page_with(&ann, &path, "the notice that had been kept back").await;
    assert!(page.contains("The mute “Rebooting” of ann@example.org covered"));
}

#[tokio::test]
async fn a_new_mute_names_the_subscriptions_that_it_misses() {
    let (service, ann) = start("").await;
    subscribe_team(&service).await;
    subscribe_webhook(&service, json!({"name": "Mine"})).await;
    subscribe_webhook(&service, json!({"name": "Racks", "type": "Rack"})).await;
    service.push(hosts([("a", 1)])).await;
    let mute = [("xpath", "//Host"), ("length", "1h")];
    let page = ann.submit("/mutes", &mute).await;
    assert!(page.contains("It does not apply to “Shared” of the team On call."));
}

#[tokio::test]
async fn the_timeline_says_what_withdrew_an_incident() {
    let (service, ann) = start("").await;
    let subscription = subscribe_team(&service).await;
    service.push(hosts([("a", 9)])).await;
    let path = incident_page(&service, "a").await;
    for action in ["pause", "resume"] {
        let id = id_text(&subscription["id"]);
        ann.post(&format!("/subscriptions/{id}/{action}"), &[])
            .await;
    }
    page_with(&ann, &path, "because the subscription was paused.").await;
}

#[tokio::test]
async fn a_failing_channel_shows_on_incidents_until_a_good_test() {
    let (service, ann) =
        start("[delivery]\nallow_networks = ['127.0.0.0/8']\nretry = ['1h']").await;
    let (receiver, subscription) = subscribe_webhook(&service, json!({})).await;
    receiver.answer_with(503);
    service.push(hosts([("a", 9)])).await;
    page_with(&ann, "/", "Reports do not reach").await;

    receiver.answer_with(200);
    let test = format!("/channels/{}/test", id_text(&subscription["channels"][0]));
    let page = ann.post(&test, &[]).await.text;
    assert!(page.contains("The test was delivered") && !page.contains("Failing"));
    assert!(!ann.get("/").await.text.contains("Reports do not reach"));
    page_with(&ann, "/reports", "badge ok\">Delivered").await;
}

#[tokio::test]
async fn a_teams_pages_and_mail_name_it_and_the_mail_has_the_members_time_zone() {
    let (service, ann) = start("").await;
    subscribe_team(&service).await;
    let profile = [
        ("gather", "0s"),
        ("frequency", "0s"),
        ("time_zone", "Asia/Tokyo"),
    ];
    ann.submit("/profile", &profile).await;
    service.push(hosts([("a", 9)])).await;
    for path in ["/", &incident_page(&service, "a").await] {
        page_with(&ann, path, "Team On call").await;
    }
    let (_, text) = until("the report is mailed", async || {
        let mut mails = service.mails(ANN).into_iter();
        mails.find(|(subject, _)| subject.contains("Shared"))
    })
    .await;
    assert!(text.contains(" JST") && text.contains("of the team On call"));
    let link = service.mailed_link(ANN, "/links/unsubscribe/").await;
    let page = ann.post(&link, &[]).await.text;
    assert!(page.contains("no more reports of the team <b>On call</b>"));
}

#[tokio::test]
async fn searches_find_the_words_on_the_screen() {
    let (service, ann) = start("").await;
    let (receiver, _) = subscribe_webhook(&service, json!({"name": "Ärger"})).await;
    service.push(hosts([("Öl", 9), ("b0", 3)])).await;
    receiver.expect(&["matched Öl"]).await;
    service.push(hosts([("Öl", 0)])).await;
    receiver.expect(&["matched Öl", "restored Öl"]).await;
    for (query, count) in [
        ("ärger", 2),
        ("öl RESTORED", 1),
        ("new webhook", 1),
        ("gone", 0),
    ] {
        let found = service.list(&format!("/reports?q={query}")).await;
        assert_eq!(found.len(), count, "{query}");
    }
    let things = ann.get("/things?q=Load 0").await.text;
    assert!(things.contains(">Öl<") && !things.contains(">b0<"));
    service.add_user("bob@example.org", false);
    let users = service.list("/users?q=ADMIN active").await;
    assert_eq!(
        Vec::from_iter(users.iter().map(|user| &user["email"])),
        [ANN]
    );
}
