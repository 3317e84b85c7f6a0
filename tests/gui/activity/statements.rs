//! Pages and mails say what is so: of mutes, failing channels, teams and withdrawals.

use serde_json::{Value, json};

use super::{ANN, between, id_text, incident_page, page_with, start, subscribe_webhook};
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
async fn the_teams_page_marks_a_member_who_has_unsubscribed() {
    let (service, ann) = start("").await;
    subscribe_team(&service).await;
    assert!(!ann.get("/teams").await.text.contains("Gets no team mail"));
    service.push(hosts([("a", 9)])).await;
    let link = service.mailed_link(ANN, "/links/unsubscribe/").await;
    let one_click = service
        .client
        .post(link)
        .header("content-type", "application/x-www-form-urlencoded");
    one_click
        .body("List-Unsubscribe=One-Click")
        .send()
        .await
        .unwrap();
    page_with(&ann, "/teams", "Gets no team mail").await;
}

#[tokio::test]
async fn a_groups_incident_says_when_the_column_that_names_it_is_lost() {
    const OUTDATED: &str = "No source has fresh data on it.";
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("disks.csv");
    std::fs::write(&file, "id,site,used\na,bari,95\nb,bari,97\n").unwrap();
    let source = format!(
        "[[source]]\nname = 'disks'\nkind = 'file'\ntype = 'Disk'\nformat = 'csv'\nurl = '{}'\nkey = 'id'\nevery = '1s'",
        file.display()
    );
    let (service, ann) = start(&source).await;
    let group = json!({"by": "//site", "at_least": 2});
    service
        .subscribe(json!({"xpath": "//Disk[used > 90]", "group": group}))
        .await;
    let page = incident_page(&service, "bari").await;
    assert!(!ann.get(&page).await.text.contains(OUTDATED));
    std::fs::write(&file, "id,used\na,95\nb,97\n").unwrap();
    page_with(&ann, &page, OUTDATED).await;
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

#[tokio::test]
async fn an_outages_mail_names_each_affected_subscription() {
    name_affected_subscriptions("").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn an_outages_mail_names_each_affected_subscription_on_postgresql() {
    name_affected_subscriptions(&format!("database = '{}'", postgres_database().await)).await;
}

async fn name_affected_subscriptions(configuration: &str) {
    let (service, _) = start(configuration).await;
    for (name, extra) in [
        ("Hot", json!({})),
        ("Cold", json!({})),
        ("Wet", json!({"frequency": "1h"})),
        ("Paused", json!({"paused": true})),
        ("Unmailed", json!({"channels": []})),
        ("Other source", json!({"sources": ["north"]})),
        ("Other type", json!({"type": "Host"})),
    ] {
        let mut subscription = json!({"name": name, "type": "Room", "xpath": "//Room[@t > 30]"});
        for (key, value) in extra.as_object().unwrap() {
            subscription[key] = value.clone();
        }
        service.call("POST", "/subscriptions", subscription).await;
    }
    let url = format!("http://127.0.0.1:{}/", crate::support::free_port());
    let source = json!({"name": "south", "kind": "http", "url": url, "type": "Room", "key": "@name", "blind_after": "1s"});
    service.call("POST", "/sources", source).await;
    let (_, text) = until("the outage is mailed", async || {
        let mut mails = service.mails(ANN).into_iter();
        mails.find(|(_, text)| text.contains("No data: source south"))
    })
    .await;
    assert!(text.lines().any(|line| line == "Hot"), "{text}");
    assert_eq!(between(&text, "Also affects: ", "\n").trim(), "Cold, Wet");
}

#[tokio::test]
async fn a_timeline_shows_one_acknowledgement_once() {
    let (service, ann) = start("").await;
    subscribe_team(&service).await;
    service.push(hosts([("a", 9)])).await;
    let path = incident_page(&service, "a").await;
    page_with(&ann, &path, "Delivered").await;
    service
        .call("POST", &format!("{path}/ack"), json!({}))
        .await;
    let page = page_with(&ann, &path, "<h3>Channels told</h3>").await;
    assert_eq!(page.matches("<h3>Acknowledged</h3>").count(), 1);
    assert!(page.find("<h3>Acknowledged</h3>") < page.find("<h3>Channels told</h3>"));
    let steps = json!(service.list(&format!("{path}/timeline")).await).to_string();
    assert_eq!(steps.matches(r#":"Acknowledged""#).count(), 2, "{steps}");
}

#[tokio::test]
async fn the_history_gives_an_expectations_state_in_plain_words() {
    let (service, ann) = start("").await;
    let expectations = json!([{"require": {"alternatives": {"min": 2}}}]);
    service.push(hosts([("a", 1)])).await;
    subscribe_webhook(
        &service,
        json!({"type": "Host", "expectations": expectations}),
    )
    .await;
    let history = page_with(&ann, "/reports", "Not met").await;
    let report = between(&history, r#"<td class="nowrap"><a href=""#, "\"");
    let report = page_with(&ann, report, "Not met").await;
    assert!(!(history + &report).contains("satisfied"));
}

#[tokio::test]
async fn the_changes_have_the_forms_words_and_keep_the_users_own() {
    let (service, ann) = start("").await;
    let channel = json!({"kind": "http", "name": "Desk", "url": "http://127.0.0.1:9/",
        "headers": {"x_key": "hush"}, "json": {"hold": true, "due_at": null}});
    let channel = service.call("POST", "/channels", channel).await;
    let subscription = json!({"name": "Busy", "type": "Host", "xpath": BUSY, "on_gone": "keep",
        "namespaces": {"url": "urn:a"}, "subject": "2026-01-05T10:00:00Z", "channels": [channel["id"]],
        "expectations": [{"require": {"age": {"max": 60}}}]});
    service.call("POST", "/subscriptions", subscription).await;
    let source = json!({"name": "rooms", "kind": "push", "type": "Room", "key": "@name",
        "fields": {"time_zone": "@zone"}, "sampling_rate": {"max": 12}});
    service.call("POST", "/sources", source).await;
    let path = format!("/channels/{}", id_text(&channel["id"]));
    service.call("DELETE", &path, Value::Null).await;
    let page = ann.get("/changes").await.text.replace("&#34;", "\"");
    for value in [
        "(x_key: ***)",
        "keep the incident open",
        "(url: urn:a)",
        "2026-01-05T10:00:00Z",
        "Desk",
        "(Age of the data: at most 60 s)",
        "(time_zone: @zone)",
        "at most 12 a minute",
        "using the API",
    ] {
        assert!(
            page.contains(&format!("<ins>{value}</ins>")),
            "{value}: {page}"
        );
    }
    assert!(page.contains(r#""hold":true"#) && page.contains(r#""due_at":null"#));
}

#[tokio::test]
async fn a_sources_warning_names_its_setting_as_the_editor_does() {
    let (service, ann) = start("").await;
    let source =
        json!({"name": "rooms", "kind": "push", "type": "Room", "key": "@name", "time": "@day"});
    service.call("POST", "/sources", source).await;
    let push = service.request("POST", "/sources/rooms/events");
    push.body("<Room name='a' day='46387'/>")
        .send()
        .await
        .unwrap();
    let page = page_with(&ann, "/admin/sources/rooms", "<li>Time of an event: ").await;
    assert!(
        page.contains("may be a year or a date; check “Format of the time”."),
        "{page}"
    );
}
