use serde_json::json;

use super::*;
use crate::gui::browser::{Browser, PHONE};
use crate::support::{ADMIN, HOSTS};

async fn sign_in(browser: &Browser, email: &str, password: &str) {
    browser.fill("[name=email]", email).await;
    browser.fill("[name=password]", password).await;
    browser.press("Sign in").await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_first_admin_is_set_up_and_approves_a_new_user() {
    let mut service = Service::new(HOSTS);
    service.launch().await;
    let browser = Browser::start(&service).await;
    let log = service.log();
    browser
        .open(
            log.split_whitespace()
                .find(|word| word.contains("/setup/"))
                .unwrap(),
        )
        .await;
    browser.screenshot("setup").await;
    browser.fill("[name=email]", ADMIN).await;
    browser.fill("[name=password]", PASSWORD).await;
    browser.press("Create the admin").await;
    browser.press("Sign out").await;

    browser.press("Create an account").await;
    browser.wait_for("An admin then approves").await;
    browser.fill("[name=email]", ANN).await;
    browser.screenshot("register").await;
    browser.press("Send the link").await;
    browser.wait_for("Check your mail").await;
    browser
        .open(&service.mailed_link(ANN, "/register/").await)
        .await;
    browser.screenshot("register-password").await;
    browser.fill("[name=password]", PASSWORD).await;
    browser.press("Create the account").await;
    browser.wait_for("Waiting for approval").await;
    browser.screenshot("register-waiting").await;

    service.token = service.printed_by(&["token", "add", ADMIN]);
    service.add_user("bob@example.org", true);
    let long = "grid-operations-on-call-rota@computing-centre.physics.example.org";
    let invited = service.call("POST", "/users", json!({"email": long})).await;
    let path = format!("/users/{}", invited["id"].as_str().unwrap());
    service
        .call("PATCH", &path, json!({"state": "disabled"}))
        .await;
    browser
        .open(&service.mailed_link(ADMIN, "/admin/users").await)
        .await;
    sign_in(&browser, ADMIN, OTHER_PASSWORD).await;
    browser
        .wait_for("The address or the password is wrong")
        .await;
    browser.screenshot("sign-in").await;
    sign_in(&browser, ADMIN, PASSWORD).await;
    browser.wait_for("Waiting for approval").await;
    browser.screenshot("users").await;
    browser.press("Approve").await;
    browser.wait_for("ann@example.org can now sign in").await;
    browser.click("[name=state][value=disabled]").await;
    browser.client.dismiss_alert().await.unwrap();

    browser.press("Profile").await;
    browser.press("Tokens").await;
    browser.click("[value=push]").await;
    browser.wait_for("push to this source").await;
    browser.screenshot("tokens").await;
    browser.press("Sign out").await;
    browser.wait_for("You are signed out").await;
    browser.open("/profile").await;
    sign_in(&browser, ANN, PASSWORD).await;
    browser.choose("[name=time_zone]", "UTC").await;
    browser.fill("[name=frequency]", "15m").await;
    browser.press("Save").await;
    browser.wait_for("Your settings are saved").await;
    browser.screenshot("profile").await;
    browser.open("/profile/tokens").await;
    browser.screenshot("tokens-empty").await;
    browser.open("/admin/users").await;
    browser.wait_for("This page is for admins").await;
    browser.screenshot("error").await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn on_a_phone_the_navigation_is_a_menu() {
    let service = Service::start("").await;
    let browser = Browser::start(&service).await;
    browser.join(&service, ANN, true).await;
    browser.resize(PHONE).await;
    assert!(!browser.text().await.contains("Sign out"));
    browser.press("Menu").await;
    browser.screenshot("menu").await;
    browser.resize(PHONE).await;
    browser.press("Sign out").await;
    browser.press("Forgot your password?").await;
    browser.wait_for("Reset your password").await;
    browser.screenshot("forgotten").await;
}
