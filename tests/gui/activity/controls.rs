//! The controls of lists, mutes and profiles, in a browser.

use serde_json::{Value, json};

use super::browser::start;
use super::{incident_page, subscribe_webhook};
use crate::gui::browser::Browser;
use crate::support::{hosts, until};

async fn evaluate(browser: &Browser, expression: &str) -> Value {
    let script = format!("return {expression}");
    browser.client.execute(&script, Vec::new()).await.unwrap()
}

/// Date and time inputs take typed keys in the order of the browser's locale.
async fn set_value(browser: &Browser, name: &str, value: &str) {
    let input = format!("document.querySelector('[name={name}]')");
    assert_eq!(
        evaluate(browser, &format!("{input}.checkVisibility()")).await,
        true
    );
    evaluate(browser, &format!("{input}.value = '{value}'")).await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_list_keeps_the_focus_and_the_search() {
    let (service, browser) = start().await;
    service
        .push(hosts((0..60).map(|n| (format!("web{n:02}"), 1))))
        .await;
    browser.open("/things?q=web").await;
    browser.press("Show more").await;
    let first_new = "document.activeElement === document.querySelectorAll('#rows a')[50]";
    until("the first new row has the focus", async || {
        (evaluate(&browser, first_new).await == true).then_some(())
    })
    .await;
    browser.press("web07").await;
    browser.click("a.back").await;
    browser.wait_for("Show more").await;
    assert_eq!(evaluate(&browser, "location.search").await, "?q=web");

    service.add_user("bob@example.org", false);
    browser.open("/admin/users?q=bob").await;
    evaluate(&browser, "void (window.confirm = () => true)").await;
    browser.press("Disable").await;
    browser.wait_for("is disabled").await;
    assert_eq!(evaluate(&browser, "location.search").await, "?q=bob");
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_mute_and_a_digest_get_times_of_their_own() {
    let (service, browser) = start().await;
    browser.open("/mutes").await;
    browser.fill("[name=xpath]", "//Host").await;
    browser
        .choose("[name=length]", "until a time that I choose")
        .await;
    set_value(&browser, "start", "2099-01-02T03:04").await;
    set_value(&browser, "end", "2099-01-03T05:06").await;
    browser.click("#mute button:last-child").await;
    browser.wait_for("Planned").await;
    let mute = &service.list("/mutes").await[0];
    assert_eq!(
        [&mute["starts_at"], &mute["ends_at"]],
        ["2099-01-02T03:04:00Z", "2099-01-03T05:06:00Z"]
    );

    browser.open("/profile").await;
    browser.click("[name=digest]").await;
    set_value(&browser, "digest_at", "06:45").await;
    browser.press("Save").await;
    until("the digest is saved", async || {
        let profile = service.call("GET", "/account", Value::Null).await;
        profile.to_string().contains("daily 06:45").then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_mute_and_a_failing_channel_show_and_long_names_push_nothing_out_of_view() {
    let (service, browser) = start().await;
    let (name, key) = ("n".repeat(190), "k".repeat(190));
    let (receiver, _) = subscribe_webhook(&service, json!({"name": name})).await;
    receiver.answer_with(503);
    service.push(hosts([(&*key, 9), ("a", 9)])).await;
    service.push(hosts([("a", 1)])).await;
    browser.open(&incident_page(&service, &key).await).await;
    browser.press("Mute this thing").await;
    browser.click("#mute button:last-child").await;
    browser.wait_for("In force").await;
    let report = until("a report is made", async || {
        let id = service.list("/reports").await.pop()?["id"].clone();
        Some(format!("/reports/{}", id.as_str()?))
    })
    .await;
    for (path, text, name) in [
        ("/", "1 open, 1 muted", "long-incidents"),
        ("/?show=closed", "Reports do not reach", "long-closed"),
        ("/reports", "Pending", "long-history"),
        (&report, "Attempts", "long-report"),
        ("/changes", "created", "long-changes"),
    ] {
        browser.open(path).await;
        browser.wait_for(text).await;
        browser.screenshot(name).await;
        let fits = "[...document.querySelectorAll('.table')].every((table) => table.scrollWidth <= table.clientWidth)";
        assert_eq!(evaluate(&browser, fits).await, true, "{path}");
    }
}
