//! The builder in a browser.

use serde_json::Value;

use crate::gui::browser::Browser;
use crate::support::{Service, until};

const MACHINES: &str = r#"
[[source]]
name = "machines"
kind = "push"
type = "Machine"
split = "/grid/Machine"
key = "@Hostname"
"#;

const S1: &str = "/Event/Machine[@RoleName = 'ce-access-node'] \
    and /Event/Machine/DaemonsInfo/Process[@Status < 1] \
    and /Event/Machine[contains(@Hostname, '.ba.infn.it')]";

async fn signed_in() -> (Service, Browser) {
    let mut service = Service::start(MACHINES).await;
    let machines = [
        ("ce1.ba", "ce-access-node", 0),
        ("ce2.ba", "ce-access-node", 1),
        ("wn1.ba", "worker-node", 0),
        ("ce1.na", "ce-access-node", 0),
        ("wn1.na", "worker-node", 1),
    ];
    let machines = machines.map(|(host, role, status)| {
        format!(
            r#"<Machine Hostname="{host}.infn.it" RoleName="{role}" Booted="2020-01-01T00:00:00Z"><DaemonsInfo>
               <Process Name="gatekeeper" Status="{status}"/><Process Name="sshd" Status="1"/></DaemonsInfo></Machine>"#
        )
    });
    let view = format!("<grid>{}</grid>", machines.concat());
    service
        .call("POST", "/sources/machines/events", view.into())
        .await;
    let browser = Browser::start(&service).await;
    browser.join(&service, "ann@example.org", false).await;
    service.token = service.printed_by(&["token", "add", "ann@example.org"]);
    (service, browser)
}

/// Picks from a menu, once the server has answered the previous edit.
pub(super) async fn choose(browser: &Browser, menu: &str, label: &str) {
    browser
        .choose(&format!("#conditions:not([data-busy]) {menu}"), label)
        .await;
}

pub(super) async fn click(browser: &Browser, button: &str) {
    browser
        .click(&format!("#conditions:not([data-busy]) {button}"))
        .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn s1_is_built_by_clicking_alone_and_reopens() {
    let (service, browser) = signed_in().await;
    browser.press("Subscriptions").await;
    browser.wait_for("No subscriptions yet").await;
    browser.screenshot("subscriptions-empty").await;
    browser.press("Make your first").await;
    browser.wait_for("5 of 5 things match now").await;
    browser.screenshot("builder-empty").await;

    browser.press("Fields and their values").await;
    browser
        .click("[data-do='pick /Event/Machine/@RoleName']")
        .await;
    click(&browser, "[data-sample=ce-access-node]").await;
    browser.wait_for("3 of 5 things match now").await;
    click(&browser, "#add").await;
    choose(&browser, "#field-1", "DaemonsInfo › Process › Status").await;
    choose(&browser, "#test-1-0", "is below").await;
    click(&browser, ".bound [data-sample='1']").await;
    browser.wait_for("2 of 5 things match now").await;
    click(&browser, "#add").await;
    choose(&browser, "#field-2", "Hostname").await;
    choose(&browser, "#test-2", "contains").await;
    click(&browser, "[data-sample='.ba.infn.it']").await;
    browser.wait_for("1 of 5 things matches now").await;
    browser.wait_for("Process gatekeeper Status 0").await;
    browser.wait_for_value("#xpath", S1).await;
    browser.screenshot("builder").await;

    browser.press("Subscribe").await;
    browser.wait_for("Saved: Machine: RoleName is").await;
    browser.screenshot("subscriptions").await;
    assert_eq!(service.list("/subscriptions").await[0]["xpath"], S1);
    let incident = until("an incident opens", async || {
        service.list("/incidents").await.pop()
    })
    .await;
    assert_eq!(incident["key"], "ce1.ba.infn.it");

    browser.press("Edit").await;
    browser.wait_for_value("#test-1-0", "is below").await;
    // A second condition on a process joins the first one's group.
    click(&browser, "#add").await;
    choose(&browser, "#field-3", "DaemonsInfo › Process › Name").await;
    click(&browser, ".bound [data-sample=sshd]").await;
    browser.wait_for("0 of 5 things match now").await;
    browser.wait_for("never all of them together").await;
    browser.screenshot("builder-no-match").await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_conditions_follow_the_xpath_and_mistakes_are_pointed_out() {
    let (service, browser) = signed_in().await;
    browser.open("/subscriptions/new").await;
    browser.press("As XPath").await;
    browser.fill("#xpath", "//Machine[@RoleName = ").await;
    browser.wait_for("XPath, position").await;
    browser.screenshot("builder-syntax-error").await;
    browser.fill("#xpath", "count(//Process) > 1").await;
    browser.wait_for("says more than the menus can").await;
    browser.wait_for("5 of 5 things match now").await;

    browser
        .fill("#xpath", "//Machine[@RoleName = 'worker-nod']")
        .await;
    browser.wait_for_value("#value-0-v0", "worker-nod").await;
    browser.wait_for("Did you mean “worker-node”?").await;
    browser.press("Subscribe").await;
    browser.wait_for("Is this what you mean?").await;
    browser.screenshot("builder-doubt").await;
    browser.fill("#value-0-v0", "it's \"so\"").await;
    let quoted = r#"//Machine[@RoleName = concat('it', "'", 's "so"')]"#;
    browser.wait_for_value("#xpath", quoted).await;

    choose(&browser, "#field-0", "Booted").await;
    choose(&browser, "#test-0", "is older than").await;
    browser
        .fill("#conditions:not([data-busy]) #value-0-v0", "3")
        .await;
    choose(&browser, "[name=unit]", "days").await;
    browser.wait_for("5 of 5 things match now").await;
    browser.press("Subscribe").await;
    browser.wait_for("Booted is older than 3 days").await;
    assert_eq!(service.list("/subscriptions").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_subscription_starts_from_a_value_and_comes_back_from_a_file() {
    let (service, browser) = signed_in().await;
    browser.press("Things").await;
    browser.wait_for("wn1.na.infn.it").await;
    browser.screenshot("things").await;
    browser.fill("[name=q]", "nowhere").await;
    browser.wait_for("None of 5 things").await;
    browser.fill("[name=q]", "ce1 .NA").await;
    browser.press("ce1.na.infn.it").await;
    browser.wait_for("Watch this thing").await;
    browser.screenshot("thing").await;
    browser.press("0").await;
    let bound = "/Event/Machine/DaemonsInfo/Process[@Name = 'gatekeeper' and @Status = 0]";
    browser.wait_for_value("#xpath", bound).await;
    browser.wait_for("3 of 5 things match now").await;
    browser.press("Subscribe").await;
    browser.press("Pause").await;
    browser.wait_for("Paused").await;

    let file = service.path("subscriptions.json");
    let listed = service.call("GET", "/subscriptions", Value::Null).await;
    let id = listed["items"][0]["id"].as_str().unwrap();
    (service.call("DELETE", &format!("/subscriptions/{id}"), Value::Null)).await;
    browser.press("Import and export").await;
    for (content, outcome) in [
        ("[{}]".to_owned(), "The import failed: [0]: missing field"),
        (listed.to_string(), "Imported 1 subscription."),
    ] {
        std::fs::write(&file, content).unwrap();
        browser.fill("[type=file]", file.to_str().unwrap()).await;
        browser.screenshot("subscriptions-import").await;
        browser.press("Import").await;
        browser.wait_for(outcome).await;
    }
    assert_eq!(service.list("/subscriptions").await.len(), 1);
}
