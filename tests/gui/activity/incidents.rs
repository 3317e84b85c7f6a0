use serde_json::{Value, json};

use super::{
    Session, between, id_text, incident, incident_page, page_with, start, subscribe_webhook,
};
use crate::support::hosts;

const ACKNOWLEDGE: &str = "/incidents/acknowledge";

#[tokio::test]
async fn the_start_page_follows_an_incident_from_opening_to_recovery() {
    let (service, ann) = start("").await;
    let newcomer = Session::join(&service, "bob@example.org", false).await;
    assert!(
        newcomer
            .get("/")
            .await
            .text
            .contains("Make your first subscription")
    );
    let (receiver, _) = subscribe_webhook(&service, json!({"name": "<i>Busy</i>"})).await;
    assert!(ann.get("/").await.text.contains("Nothing is open"));

    service.push(hosts([("a", 9), ("b", 1)])).await;
    receiver.expect(&["matched a"]).await;
    let home = page_with(&ann, "/", "1 incident began and 0 closed").await;
    assert!(home.contains("(1) Incidents") && home.contains("<b>9</b>") && !home.contains("<i>"));
    let path = incident_page(&service, "a").await;
    let page = page_with(&ann, &path, "Delivered").await;
    assert!(
        between(&page, "The event that opened it", "</article>")
            .contains(r#"<mark><span class="value">9"#)
    );
    assert!(page.contains("Every 4 h, until somebody acknowledges it."));
    assert_eq!(newcomer.get(&path).await.status, 404);

    service.push(hosts([("a", 2), ("b", 1)])).await;
    let page = page_with(&ann, &path, "It stopped matching after").await;
    assert!(page.contains("Does not match") && page.contains("<b>2</b>"));
    assert!(ann.get("/?show=closed").await.text.contains(&path));
    assert!(!ann.get("/").await.text.contains(&path));
    for wrong in [
        "/incidents/x",
        "/?show=x",
        "/?after=x",
        &format!("/incidents/{}", path.rsplit('-').next().unwrap()),
    ] {
        assert!(
            matches!(ann.get(wrong).await.status, 400 | 404 | 422),
            "{wrong}"
        );
    }
}

#[tokio::test]
async fn acknowledging_a_group_skips_incidents_newer_than_the_page() {
    let (service, ann) = start("").await;
    subscribe_webhook(&service, json!({})).await;
    service.push(hosts((0..1100).map(|n| (n, 9)))).await;
    let home = page_with(&ann, "/", "Acknowledge all 1100").await;
    let group = between(&home, r#"name="group" value=""#, "\"");
    service.push(hosts((0..1101).map(|n| (n, 9)))).await;
    let bob = Session::join(&service, "bob@example.org", false).await;
    assert_eq!(bob.post(ACKNOWLEDGE, &[("group", group)]).await.status, 404);

    let home = ann
        .submit(
            ACKNOWLEDGE,
            &[("group", group), ("comment", "power cut"), ("lasts", "4h")],
        )
        .await;
    assert!(
        home.contains("Acknowledged 1,100 incidents.")
            && home.contains("1,101 open, 1,100 acknowledged")
    );
    assert_eq!(incident(&service, "1100").await["acknowledged"], false);
    let page = ann.get(&incident_page(&service, "1099").await).await.text;
    assert!(page.contains("“power cut”") && page.contains("Acknowledgement ends"));
}

#[tokio::test]
async fn a_selection_is_acknowledged_all_or_none() {
    let (service, ann) = start("").await;
    let (_receiver, subscription) = subscribe_webhook(&service, json!({})).await;
    service
        .push(hosts([("a", 9), ("b", 9), ("c", 9), ("d", 9)]))
        .await;
    let (a, b) = (incident(&service, "a").await, incident(&service, "b").await);
    let both = [
        ("incident", id_text(&a["id"])),
        ("incident", id_text(&b["id"])),
    ];
    for (wrong, status) in [
        (("incident", "999999"), 404),
        (("lasts", "soon"), 422),
        (("group", "x"), 404),
    ] {
        assert_eq!(
            ann.post(ACKNOWLEDGE, &[both[0], wrong]).await.status,
            status
        );
    }
    assert_eq!(ann.post(ACKNOWLEDGE, &[]).await.status, 422);
    assert_eq!(incident(&service, "a").await["acknowledged"], false);
    assert!(
        ann.submit(ACKNOWLEDGE, &both)
            .await
            .contains("Acknowledged 2 incidents.")
    );

    let rest = json!({"subscriptions": [subscription["id"]], "comment": "the rest"});
    assert_eq!(
        service.call("POST", "/incidents/ack", rest).await["acknowledged"],
        2
    );
    assert_eq!(
        incident(&service, "a").await["acknowledgement"]["comment"],
        ""
    );
    let steps = service
        .list(&format!(
            "/incidents/{}/timeline",
            a["id"].as_str().unwrap()
        ))
        .await;
    let titles: Vec<&Value> = steps.iter().map(|step| &step["title"]).collect();
    assert_eq!(
        titles,
        ["New", "Acknowledged", "No reminders", "When it is over"]
    );
}

#[tokio::test]
async fn a_held_incident_says_why_nobody_is_notified() {
    let (service, ann) = start("").await;
    subscribe_webhook(&service, json!({"hold": "1h"})).await;
    service.push(hosts([("a", 9)])).await;
    let held = page_with(&ann, "/?show=held", "1 held").await;
    let path = format!("/incidents/{}", between(&held, r#"id="incident-"#, "\""));
    assert!(
        ann.get(&path)
            .await
            .text
            .contains("Nobody is told unless it still does after 1 h.")
    );
}

#[tokio::test]
async fn the_timeline_says_what_a_notice_waits_for_and_why_one_was_refused() {
    let (service, ann) = start("").await;
    let (receiver, subscription) =
        subscribe_webhook(&service, json!({"frequency": "1h", "repeat": "never"})).await;
    receiver.answer_with(410);
    service.push(hosts([("a", 9)])).await;
    let page = page_with(&ann, &incident_page(&service, "a").await, "Attempt 1: ").await;
    assert!(
        between(&page, "Attempt 1: ", "<").contains("410")
            && page.contains("a single notification")
    );

    service.push(hosts([("a", 9), ("b", 9)])).await;
    let path = incident_page(&service, "b").await;
    page_with(&ann, &path, "The channel is disabled.").await;
    let channel = id_text(&subscription["channels"][0]);
    receiver.answer_with(200);
    ann.submit(&format!("/channels/{channel}/enable"), &[])
        .await;
    page_with(&ann, &path, "at most one report every 1 h.").await;

    let id = subscription["id"].as_str().unwrap();
    service
        .call("DELETE", &format!("/subscriptions/{id}"), Value::Null)
        .await;
    page_with(
        &ann,
        &path,
        "This is no recovery: the subscription was deleted.",
    )
    .await;
}

#[tokio::test]
async fn the_timeline_shows_gathering_and_an_unreported_recovery() {
    let (service, ann) = start("[profile]\ngather = '1h'").await;
    subscribe_webhook(&service, json!({"restored": false})).await;
    service.push(hosts([("a", 9)])).await;
    let path = incident_page(&service, "a").await;
    page_with(&ann, &path, "Notices gather for 1 h").await;
    service.push(hosts([("a", 1)])).await;
    page_with(
        &ann,
        &path,
        "Nothing was sent, as the subscription was set not to tell",
    )
    .await;
}

#[tokio::test]
async fn a_start_page_without_incidents_warns_of_a_failing_source() {
    let source = "[[source]]\nname = 'disks'\nkind = 'file'\ntype = 'Disk'\nurl = 'missing.xml'\nkey = '@id'\nevery = '1s'";
    let (service, _ann) = start(source).await;
    let bob = Session::join(&service, "bob@example.org", false).await;
    let home = page_with(&bob, "/", "No fresh data on Disk.").await;
    assert!(!home.contains("missing.xml"));
}

#[tokio::test]
async fn a_start_page_warns_of_a_failing_source_beside_a_healthy_one() {
    let source = "[[source]]\nname = 'far'\nkind = 'file'\ntype = 'Host'\nurl = 'missing.xml'\nkey = '@name'\nevery = '1s'\nblind_after = '1s'";
    let (service, ann) = start(source).await;
    service.push(hosts([("a", 1)])).await;
    let home = page_with(&ann, "/", "Some data on Host is missing.").await;
    assert!(!home.contains("No fresh data"));
}
