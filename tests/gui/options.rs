//! The builder's further options, and the pages for mutes, teams, quality and the federation.

use serde_json::{Value, json};

use super::browser::{Browser, Session};
use crate::support::*;

const EMAIL: &str = "user@example.org";
const ABOVE: &str = "/Event/Host[@load > 8]";

async fn member() -> (Service, Session) {
    let mut service = Service::start(HOSTS).await;
    service.push(hosts([("a", 9)])).await;
    let session = Session::join(&service, EMAIL, false).await;
    service.token = service.printed_by(&["token", "add", EMAIL]);
    (service, session)
}

async fn saved(service: &Service) -> Value {
    service.list("/subscriptions").await.pop().unwrap()
}

#[tokio::test]
async fn a_threshold_is_saved_and_reopened_with_its_recovery_condition_and_margin() {
    let (service, session) = member().await;
    let form = [
        ("name", "n"),
        ("type", "Host"),
        ("xpath", ABOVE),
        ("hold", "0s"),
        ("repeat", "4h"),
        ("do", "confirm"),
        ("recovery", "value"),
    ];
    let further = [
        ("margin", "6"),
        ("keep", "on"),
        ("expectation", ""),
        ("expectation.sampling_rate.min", "30s"),
        ("expectation.completeness.min", "95"),
        ("expectation.utility", "3"),
    ];
    assert_eq!(
        session
            .post("/subscriptions/new", &[&form[..], &further].concat())
            .await
            .status,
        303
    );
    let subscription = saved(&service).await;
    assert_eq!(subscription["on_gone"], "keep");
    assert_eq!(
        subscription["expectations"][0]["require"],
        json!({"sampling_rate": {"min": 2.0}, "completeness": {"min": 0.95}})
    );
    let page = session
        .get(&format!(
            "/subscriptions/{}",
            subscription["id"].as_str().unwrap()
        ))
        .await
        .text;
    assert!(
        page.contains(r#"name="margin" value="6""#)
            && page.contains(r#"name="expectation.sampling_rate.min" value="30 seconds""#)
    );

    let open = async || service.list("/incidents?state=open").await.len();
    until("it has caught up", async || {
        (open().await == 1).then_some(())
    })
    .await;
    let mut admin = Service::new("");
    (admin.url, admin.token) = (
        service.url.clone(),
        service.printed_by(&["token", "add", ADMIN]),
    );
    for (view, wanted) in [
        ("<hosts><Host name='a'/></hosts>".to_owned(), 1),
        (hosts([("a", 7)]), 1),
        (hosts([("a", 5)]), 0),
    ] {
        admin.push(view).await;
        assert_eq!(open().await, wanted);
    }
    assert_eq!(session.post("/subscriptions/new", &form).await.status, 303);
    assert_eq!(saved(&service).await["restore_when"], Value::Null);
    let refused = session
        .post(
            "/subscriptions/new",
            &[&form[..], &[("margin", "six")]].concat(),
        )
        .await;
    assert!(refused.status == 422 && refused.text.contains("is not a number"));
}

#[tokio::test]
async fn the_dry_run_says_why_an_expectation_would_not_hold() {
    let (_service, session) = member().await;
    let asked = [
        ("type", "Host"),
        ("expectation", ""),
        ("expectation.confidence.min", "90"),
        ("expectation.utility", "1"),
    ];
    let forecast = session.post("/subscriptions/forecast", &asked).await.text;
    assert!(
        forecast.contains("Not met") && forecast.contains("Confidence: no source reports this"),
        "{forecast}"
    );
}

#[tokio::test]
async fn a_planned_mute_is_read_in_the_users_time_zone() {
    let (service, session) = member().await;
    service
        .call("PATCH", "/account", json!({"time_zone": "Europe/Rome"}))
        .await;
    let mute = [
        ("xpath", "//Host"),
        ("start", "2999-07-01T08:00"),
        ("length", "4h"),
    ];
    assert_eq!(session.post("/mutes", &mute).await.status, 303);
    assert_eq!(
        service.list("/mutes").await[0]["ends_at"],
        "2999-07-01T10:00:00Z"
    );
    assert!(
        session
            .post("/mutes", &[("xpath", "//Host["), ("length", "4h")])
            .await
            .text
            .contains("role=\"alert\"")
    );
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_edit_in_the_browser_keeps_every_option_and_the_pages_fit_a_phone() {
    let mut service = Service::start(&format!(
        "{HOSTS}[federation]\nnode = 'bari'\nround = '100ms'"
    ))
    .await;
    service.push(hosts([("a", 9)])).await;
    let browser = Browser::start(&service).await;
    browser.join(&service, EMAIL, false).await;
    service.token = service.printed_by(&["token", "add", EMAIL]);
    browser.open("/teams").await;
    browser.fill("[name=name]", "On call").await;
    browser.press("Create the team").await;
    browser.wait_for("The team is created").await;
    browser.screenshot("teams").await;

    let team = service.list("/teams").await[0]["id"].take();
    let pager = service
        .call(
            "POST",
            "/channels",
            json!({"kind": "webhook", "url": "http://127.0.0.1:9/", "team": team}),
        )
        .await;
    let subscription = json!({
        "name": "Busy", "type": "Host", "xpath": ABOVE, "team": team, "frequency": "daily 07:30", "watch": "//@load",
        "restore_when": "//@load = 0", "flapping": {"episodes": 5, "within": "1h"},
        "escalate": {"after": "2h", "channels": [pager["id"]]},
        "expectations": [{"utility": 2, "require": {"sampling_rate": {"max": 35}, "accuracy": {"min": 0.5, "max": 0.7}}}],
    });
    let before = service.call("POST", "/subscriptions", subscription).await;
    browser
        .open(&format!(
            "/subscriptions/{}",
            before["id"].as_str().unwrap()
        ))
        .await;
    browser.wait_for("It would not be met").await;
    browser.screenshot("options").await;
    browser.click("#save").await;
    browser.wait_for("Saved").await;
    let after = saved(&service).await;
    for key in [
        "team",
        "channels",
        "frequency",
        "watch",
        "restore_when",
        "flapping",
        "escalate",
    ] {
        assert_eq!(after[key], before[key], "{key}");
    }
    assert_eq!(
        after["expectations"][0]["require"],
        before["expectations"][0]["require"]
    );

    let incident = until("it opens", async || service.list("/incidents").await.pop()).await;
    browser
        .open(&format!("/incidents/{}", incident["id"].as_str().unwrap()))
        .await;
    browser.press("Mute this thing").await;
    browser.wait_for("Set a mute").await;
    browser.click("form[action='/mutes'] button").await;
    browser.wait_for("In force").await;
    browser.screenshot("mutes").await;
    assert_eq!(service.list("/mutes").await[0]["team"], team);
    for (path, shows) in [
        ("/quality", "When would I want this?"),
        ("/federation", "publishers"),
    ] {
        browser.open(path).await;
        browser.wait_for(shows).await;
        browser.screenshot(&path[1..]).await;
    }
}
