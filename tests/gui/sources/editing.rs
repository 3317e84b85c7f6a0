//! What the pages say when a source is edited, polled or adapted.

use serde_json::json;

use super::{grid_service, machines, wait_for_status};
use crate::gui::browser::{Browser, Session};
use crate::support::until;

const EDIT: &str = "/admin/sources/machines/edit";

fn form<'a>(changes: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    let saved = [
        ("kind", "sql"),
        ("name", "machines"),
        ("type", "Machine"),
        ("url", "sqlite:data/grid.db"),
        ("view", "machine_status"),
        ("key", "@Hostname"),
    ];
    // The first value of a name counts.
    [changes, &saved[..]].concat()
}

#[tokio::test]
async fn a_query_without_a_column_that_subscriptions_read_needs_a_confirmation() {
    let service = grid_service("").await;
    let admin = Session::join(&service, "root@example.org", true).await;
    let query = |columns| [("view", ""), ("query", columns)];
    let all = query(r#"SELECT 'a' AS "@Hostname", 1 AS load, 2 AS memory"#);
    admin.submit("/admin/sources/-/new", &form(&all)).await;
    wait_for_status(&service, "machines", "ok").await;
    let subscription =
        json!({"name": "n", "type": "Machine", "xpath": "//load > 5 or . = 'memory'"});
    service.call("POST", "/subscriptions", subscription).await;
    let of_another_type = json!({"name": "o", "xpath": "//Source[memory]"});
    service
        .call("POST", "/subscriptions", of_another_type)
        .await;

    let without_load = query(r#"SELECT 'a' AS "@Hostname", 1 AS cpu"#);
    let answer = admin.post(EDIT, &form(&without_load)).await;
    assert_eq!(answer.status, 409);
    assert!(answer.text.contains("moves load (read by 1 subscription)."));
    let moved = query(r#"SELECT 'a' AS "@Hostname", 1 AS "@load""#);
    let with_another_key = [&moved[..], &[("key", "@load")]].concat();
    let page = admin.post(EDIT, &form(&with_another_key)).await.text;
    assert!(page.contains("moves load (read by 1") && page.contains("an old key"));
    let without_memory = query(r#"SELECT 'a' AS "@Hostname", 1 AS load"#);
    assert_eq!(admin.post(EDIT, &form(&without_memory)).await.status, 303);
}

#[tokio::test]
async fn another_type_or_key_needs_a_confirmation_if_subscriptions_depend_on_the_source() {
    let service = grid_service("").await;
    let admin = Session::join(&service, "root@example.org", true).await;
    admin
        .submit("/admin/sources/-/new", &form(&[("key", "@Role")]))
        .await;
    admin.submit(EDIT, &form(&[])).await;
    for subscription in [
        json!({"name": "typed", "type": "Machine", "xpath": "//Load > 5"}),
        json!({"name": "untyped", "xpath": "//Machine[Load > 9]"}),
        json!({"name": "unrelated", "xpath": "//Rack"}),
    ] {
        service.call("POST", "/subscriptions", subscription).await;
    }
    admin.submit(EDIT, &form(&[("every", "1m")])).await;
    for change in [("type", "Host"), ("key", "@Role")] {
        let answer = admin.post(EDIT, &form(&[change])).await;
        assert_eq!(answer.status, 409);
        assert!(answer.text.contains("has 2 subscriptions, of 1 owner"));
    }
    let source = wait_for_status(&service, "machines", "ok").await;
    assert_eq!(source["type"], "Machine");
    let page = admin.post(EDIT, &form(&[("type", "Host")])).await.text;
    let (_, rest) = page.split_once(r#"name="confirmed" value=""#).unwrap();
    let confirmation = ("confirmed", rest.split_once('"').unwrap().0);
    let of_another_warning = form(&[("key", "@Role"), confirmation]);
    assert_eq!(admin.post(EDIT, &of_another_warning).await.status, 409);
    let confirmed = form(&[("type", "Host"), confirmation]);
    assert!(admin.submit(EDIT, &confirmed).await.contains("Host events"));
}

#[tokio::test]
async fn a_failed_poll_is_not_reported_as_a_success() {
    let service = grid_service("").await;
    let admin = Session::join(&service, "root@example.org", true).await;
    let table = machines("machines", "sqlite:data/missing.db");
    service.call("POST", "/sources", table).await;
    until("the page says that the poll failed", async || {
        let page = admin.submit("/admin/sources/machines/poll", &[]).await;
        assert!(!page.contains("Polled just now"));
        page.contains("The poll failed.").then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_admin_allows_faster_polling_and_the_pages_show_the_pace() {
    let service = grid_service("").await;
    let table = machines("machines", "sqlite:data/grid.db");
    service.call("POST", "/sources", table).await;
    let browser = Browser::start(&service).await;
    browser.join(&service, "root@example.org", true).await;
    browser.open("/admin/sources/machines").await;
    browser.press("Allow faster polling").await;
    browser.fill("#fastest", "1s\u{e007}").await;
    browser.wait_for("every 1s, when a subscriber").await;

    let expectations = json!([{"require": {"sampling_rate": {"min": 30}}}]);
    let fresh = json!({"name": "Fresh", "type": "Machine", "xpath": "//Load > 5", "expectations": expectations});
    service.call("POST", "/subscriptions", fresh).await;
    browser
        .wait_for("to meet expectations; usually every 30s")
        .await;
    browser.screenshot("source-adapted").await;
    browser.press("Its quality").await;
    until("the rate is the one since the adaptation", async || {
        let text = browser.text().await;
        let (_, rest) = text.split_once("Updates from the source")?;
        let rate: f64 = rest.split_whitespace().next()?.parse().ok()?;
        (rate > 10.0).then_some(())
    })
    .await;
    browser.screenshot("quality-adapted").await;

    browser.open(EDIT).await;
    browser.fill("#type", "Host\u{e007}").await;
    browser.wait_for("Not saved yet.").await;
    browser.screenshot("source-warning").await;
    browser.click("#confirmed").await;
    browser.press("Save").await;
    browser.wait_for("Host events").await;
    browser.press("Its things").await;
    browser.wait_for("ce02").await;
}
