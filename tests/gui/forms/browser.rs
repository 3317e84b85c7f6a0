//! Double clicks, old tabs and typed work, in a browser.

use serde_json::{Value, json};

use super::ANN;
use crate::gui::browser::{Browser, PASSWORD, Session};
use crate::support::{HOSTS, Service, hosts, until};

const NEW_TEAM: &str = "form[action='/teams'] [name=name]";

async fn signed_in() -> (Service, Browser) {
    let mut service = Service::new(HOSTS);
    service.launch().await;
    let browser = Browser::start(&service).await;
    browser.join(&service, ANN, true).await;
    service.token = service.printed_by(&["token", "add", ANN]);
    (service, browser)
}

async fn sign_in(browser: &Browser, email: &str) {
    browser.wait_for("Forgot your password?").await;
    browser.fill("[name=email]", email).await;
    browser.fill("[name=password]", PASSWORD).await;
    browser.press("Sign in").await;
    browser.wait_for("Sign out").await;
}

async fn end_session(browser: &Browser) {
    browser.client.delete_all_cookies().await.unwrap();
}

/// Clicks once the server has had the same form, as happens with a slow double click.
async fn click_twice(browser: &Browser, button: &str) {
    let script = "const button = document.querySelector(arguments[0]);
        const body = new URLSearchParams(new FormData(button.form, button));
        return fetch(button.form.action, {method: 'POST', body, redirect: 'manual'}).then(() => null)";
    let sent = browser.client.execute(script, vec![button.into()]).await;
    sent.unwrap();
    browser.click(button).await;
}

async fn stored_drafts(browser: &Browser) -> String {
    let drafts = "return Object.keys(sessionStorage).filter((name) => name.startsWith('draft'))
        .map((name) => sessionStorage[name])";
    browser.strings(drafts).await.concat()
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_double_click_or_a_reload_does_nothing_twice() {
    let (service, browser) = signed_in().await;
    browser.open("/teams").await;
    browser.fill(NEW_TEAM, "ops").await;
    click_twice(&browser, "form[action='/teams'] button").await;
    browser.wait_for("The team is created").await;
    assert_eq!(service.list("/teams").await.len(), 1);
    assert_eq!(stored_drafts(&browser).await, "");

    browser.open("/profile/tokens").await;
    browser.fill("[name=name]", "script").await;
    click_twice(&browser, "[value=api]").await;
    browser.wait_for("Copy your new token now").await;
    browser.client.refresh().await.unwrap();
    assert!(!browser.text().await.contains("Copy your new token now"));
    assert_eq!(service.list("/tokens").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_old_tab_neither_overwrites_a_subscription_nor_turns_down_an_approved_user() {
    let (service, browser) = signed_in().await;
    service.push(hosts([("a", 9)])).await;
    let new = json!({"name": "first", "type": "Host", "xpath": "/Event/Host[@load > 5]"});
    let added = service.call("POST", "/subscriptions", new).await;
    let path = format!("/subscriptions/{}", added["id"].as_str().unwrap());
    let name = async || service.call("GET", &path, Value::Null).await["name"].take();
    let save = "//form[@id = 'editor']//button[starts-with(normalize-space(), 'Save')]";
    browser.open(&path).await;
    browser.wait_until_idle().await;
    browser.fill("#name", "mine").await;
    service.call("PATCH", &path, json!({"name": "newer"})).await;
    browser.click(save).await;
    browser.wait_for("since this page was opened").await;
    assert_eq!(name().await, "newer");
    browser.wait_for_value("#name", "mine").await;
    browser.screenshot("subscription-outdated").await;
    // The reopened page shows the draft without the refusal, so it must not overwrite either.
    browser.open(&path).await;
    browser.wait_for_value("#name", "mine").await;
    browser.wait_until_idle().await;
    browser.click(save).await;
    browser.wait_for("since this page was opened").await;
    assert_eq!(name().await, "newer");
    browser.click(save).await;
    browser.wait_for("Saved: mine").await;

    let bob = "bob@example.org";
    (service.call("POST", "/registrations", json!({"email": bob}))).await;
    let link = service.mailed_link(bob, "/register/").await;
    let visitor = Session::stranger(&service);
    visitor.post(&link, &[("password", PASSWORD)]).await;
    browser.open("/admin/users").await;
    let waiting = service.list("/users?state=pending").await.remove(0);
    let path = format!("/users/{}", waiting["id"].as_str().unwrap());
    (service.call("PATCH", &path, json!({"state": "active"}))).await;
    browser.press("Turn down").await;
    browser.client.accept_alert().await.unwrap();
    browser.wait_for("since this page was opened").await;
    assert_eq!(service.list("/users?state=active").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn typed_work_survives_an_error_and_a_newer_version() {
    let (service, browser) = signed_in().await;
    let team = service.call("POST", "/teams", json!({"name": "ops"})).await;
    let path = format!("/teams/{}", team["id"].as_str().unwrap());
    browser.open("/teams").await;
    browser.click("article details summary").await;
    browser.fill("details [name=name]", "night shift").await;
    browser.fill("[name=gather]", "soon").await;
    browser.press("Save").await;
    browser.wait_for("Gather notices for: ").await;
    browser
        .wait_for_value("details [name=name]", "night shift")
        .await;

    let newer = json!({"time_zone": "Europe/Rome"});
    service.call("PATCH", &path, newer).await;
    browser.fill("[name=gather]", "9s").await;
    browser.press("Save").await;
    browser.wait_for("since this page was opened").await;
    browser.wait_for_value("[name=gather]", "9s").await;
    browser.screenshot("team-outdated").await;
    browser.press("Save").await;
    browser.wait_for("Saved.").await;
    let saved = service.call("GET", &path, Value::Null).await;
    assert_eq!(
        [&saved["name"], &saved["time_zone"]],
        ["night shift", "Europe/Rome"]
    );

    // A form that has no place for errors gets the error page, which leads back to the draft.
    let channel = service.list("/channels").await.remove(0);
    let path = format!("/channels/{}", channel["id"].as_str().unwrap());
    let name = "[action$='/rename'] [name=name]";
    browser.open("/channels").await;
    browser.press("Manage").await;
    browser.fill(name, "mine").await;
    service.call("PATCH", &path, json!({"name": "newer"})).await;
    browser.press("Rename").await;
    browser.wait_for("since this page was opened").await;
    browser.screenshot("outdated").await;
    browser.press("Back to the form").await;
    browser.wait_for_value(name, "mine").await;
    browser.screenshot("draft-restored").await;
    browser.press("Rename").await;
    browser.wait_for("Renamed").await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn typed_work_survives_a_new_sign_in_but_not_for_another_user_and_without_secrets() {
    let (service, browser) = signed_in().await;
    browser.open("/admin/sources/-/new?kind=sql").await;
    browser
        .fill("#url", "postgres://a:hunter2@127.0.0.1/b")
        .await;
    browser.fill("[name=password]", "hunter2").await;
    browser.fill("[name=name]", "machines").await;
    browser.press("Nested rows").await;
    browser.click("[data-adds=nest]").await;
    browser.fill("[name='nest.name']", "Disks/Disk").await;
    end_session(&browser).await;
    browser.click("#save").await;
    sign_in(&browser, ANN).await;
    browser.wait_for_value("[name=name]", "machines").await;
    browser
        .wait_for_value("[name='nest.name']", "Disks/Disk")
        .await;
    let drafts = stored_drafts(&browser).await;
    assert!(drafts.contains("machines") && !drafts.contains("hunter2"));
    browser.press("Discard it").await;
    until("the draft is gone", async || {
        (!browser.text().await.contains("Discard it")).then_some(())
    })
    .await;
    browser.wait_for_value("[name=name]", "").await;

    Session::join(&service, "bob@example.org", false).await;
    browser.open("/teams").await;
    browser.fill(NEW_TEAM, "Ann's idea").await;
    for (email, expected) in [(ANN, "Ann's idea"), ("bob@example.org", "")] {
        end_session(&browser).await;
        browser.press("Create the team").await;
        browser.wait_for("Your sign-in has ended").await;
        sign_in(&browser, email).await;
        browser.wait_until_idle().await;
        browser.wait_for_value(NEW_TEAM, expected).await;
    }
    assert_eq!(stored_drafts(&browser).await, "");
}
