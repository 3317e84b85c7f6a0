//! Signing in through a real OpenID Connect provider, in a browser.

use std::process::Command;

use serde_json::{Value, json};

use super::browser::{Browser, PASSWORD, Session};
use super::server::Server;
use crate::support::{ADMIN, Service, free_port};

fn section(port: u16, more: &str) -> String {
    format!(
        "[oidc]\nissuer = 'http://127.0.0.1:{port}'\nclient_id = 'pathbell'\nclient_secret = \"a test's secret\"\n{more}"
    )
}

fn set_accounts(service: &Service, accounts: Value) {
    std::fs::write(service.path("accounts.json"), accounts.to_string()).unwrap();
}

/// Signs in from the page that the browser was sent to, as if in a new browser.
async fn sign_in(browser: &Browser, page: &str, login: &str) {
    browser.client.delete_all_cookies().await.unwrap();
    browser.open(page).await;
    browser.press("Sign in with single sign-on").await;
    browser.fill("[name=login]", login).await;
    browser.fill("[name=password]", "any").await;
    browser.press("Sign-in").await;
    browser.press("Continue").await;
}

async fn user(service: &Service, name: &str) -> Value {
    let found = service.list(&format!("/users?q={name}@")).await.pop();
    found.map_or(Value::Null, |user| json!([user["admin"], user["groups"]]))
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver, node, and `npm ci` in tests/support/oidc"]
async fn the_provider_decides_on_groups_and_only_a_verified_address_links_an_account() {
    let port = free_port();
    let keys = "groups_claim = 'groups'\nadmin_group = 'ops'";
    let service = Service::start(&section(port, keys)).await;
    let mut node = Command::new("node");
    node.arg("tests/support/oidc/provider.mjs")
        .arg(port.to_string())
        .arg(format!("{}/sign-in/oidc/callback", service.url))
        .arg(service.path("accounts.json"));
    let _provider = Server::start(&mut node, port).await;
    let account = |email: &str, is_verified: bool, groups: &[&str]| json!({"email": email, "email_verified": is_verified, "groups": groups});
    service.add_user("old@example.org", false);
    let mut accounts = json!({
        "new": account("New@example.org", true, &["finance", "ops"]),
        "old": account("old@example.org", true, &["staff"]),
        "unverified": account(ADMIN, false, &[]),
        "successor": account("old@example.org", true, &[]),
    });
    set_accounts(&service, accounts.clone());
    let browser = Browser::start(&service).await;
    browser.open("/sign-in").await;
    browser.screenshot("single-sign-on").await;

    sign_in(&browser, "/profile", "new").await;
    browser.wait_for("new@example.org").await;
    assert_eq!(
        user(&service, "new").await,
        json!([true, ["finance", "ops"]])
    );
    browser.open("/admin/users").await;
    browser.click(".groups summary").await;
    browser.screenshot("users-with-groups").await;

    sign_in(&browser, "/profile", "unverified").await;
    browser
        .wait_for("has not verified your email address")
        .await;
    sign_in(&browser, "/profile", "old").await;
    browser.wait_for("Gather notices for").await;
    assert_eq!(user(&service, "old").await, json!([false, ["staff"]]));
    sign_in(&browser, "/profile", "successor").await;
    browser.wait_for("belongs to another identity").await;

    // The subject identifies the user, whatever becomes of the address.
    accounts["new"] = account("renamed@example.org", true, &["finance"]);
    set_accounts(&service, accounts);
    sign_in(&browser, "/changes", "new").await;
    browser.wait_for("single sign-on\tchanged the user").await;
    browser.screenshot("changes").await;
    assert_eq!(user(&service, "new").await, json!([false, ["finance"]]));
    assert_eq!(service.list("/users").await.len(), 3);
}

#[tokio::test]
async fn with_passwords_off_no_page_takes_or_sets_one() {
    let mut service = Service::start("").await;
    let signed_in = Session::join(&service, "old@example.org", false).await;
    let link = service.printed_by(&["user", "add", "invited@example.org"]);
    service.terminate().await;
    service.configure(&section(free_port(), "passwords = false"));
    service.launch().await;

    let stranger = Session::stranger(&service);
    assert!(!stranger.get("/sign-in").await.text.contains("password"));
    let fields = [
        ("email", "old@example.org"),
        ("password", PASSWORD),
        ("current", PASSWORD),
    ];
    for path in ["/sign-in", "/password", "/register", &link] {
        assert_eq!(stranger.post(path, &fields).await.status, 403, "{path}");
    }
    assert_eq!(
        signed_in.post("/profile/password", &fields).await.status,
        403
    );

    // The provider is down, and a callback that this browser did not ask for is refused.
    assert_eq!(stranger.get("/sign-in/oidc").await.status, 503);
    let answer = stranger.get("/sign-in/oidc/callback?code=a&state=").await;
    assert!(
        answer.text.contains("began in another browser"),
        "{}",
        answer.text
    );
}
