//! Templates, hours, weekly mutes and HTTP channels, in the forms and in a browser.

mod matrix;

use fantoccini::Locator;
use serde_json::json;

use super::browser::{Browser, Session};
use crate::support::{BUSY, HOSTS, Receiver, Service, hosts, until};

const ANN: &str = "ann@example.org";

async fn with_hosts() -> Service {
    let service = Service::start(HOSTS).await;
    service.push(hosts([("calm", 1), ("db1", 9)])).await;
    service
}

#[tokio::test]
async fn a_service_s_form_makes_a_channel_that_can_be_edited_without_its_secret() {
    let (mut service, receiver) = (with_hosts().await, Receiver::start().await);
    let ann = Session::join(&service, ANN, false).await;
    service.token = service.printed_by(&["token", "add", ANN]);
    let inputs =
        [receiver.url.as_str(), "!room:example.org", "syt_hidden"].map(|value| ("value", value));
    ann.submit(
        "/channels",
        &[&[("kind", "http"), ("service", "matrix")][..], &inputs].concat(),
    )
    .await;
    let channel = service.list("/channels").await.pop().unwrap();
    assert_eq!([&channel["name"], &channel["method"]], ["Matrix", "PUT"]);
    let path = format!("/channels/{}", channel["id"].as_str().unwrap());
    let page = ann.get(&format!("{path}/edit")).await.text;
    assert!(
        page.contains("Unchanged: Authorization")
            && page.contains("m.mentions")
            && !page.contains("syt_hidden")
    );

    let edit = |body| [("address", ""), ("headers", ""), ("body", body)];
    let refused = ann
        .post(&format!("{path}/edit"), &edit("{\"typed\": }"))
        .await;
    assert!(
        refused.status == 422
            && refused.text.contains("is not JSON")
            && refused.text.contains("typed")
    );
    ann.submit(&format!("{path}/edit"), &edit("[\"{$subject}\"]"))
        .await;
    ann.post(&format!("{path}/test"), &[]).await;
    let request = receiver.deliveries().pop().unwrap();
    assert_eq!(request.body, json!(["[New] Test from Pathbell: Matrix"]));
    assert_eq!(request.headers["authorization"], "Bearer syt_hidden");
}

async fn in_browser() -> (Service, Browser) {
    let mut service = with_hosts().await;
    let browser = Browser::start(&service).await;
    browser.join(&service, ANN, false).await;
    service.token = service.printed_by(&["token", "add", ANN]);
    (service, browser)
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_subject_and_hours_are_made_by_clicking() {
    let (service, browser) = in_browser().await;
    let saved = json!({"name": "Busy", "type": "Host", "xpath": BUSY});
    let saved = service.call("POST", "/subscriptions", saved).await;
    browser
        .open(&format!("/subscriptions/{}", saved["id"].as_str().unwrap()))
        .await;
    browser.click("#message summary").await;
    browser.wait_for("[New] Busy: db1").await;
    browser.fill("[name=subject]", "Load ").await;
    browser.wait_for("Load\n").await;
    // The press outlasts the delay of the preview that leaving the subject would refresh.
    browser.click_slowly("[data-insert$='@load']").await;
    browser.wait_for("Load 9").await;
    browser.fill("[name=text]", "Ask {").await;
    browser.wait_for("never closed").await;
    browser.fill("[name=text]", "Ask who owns {$key}.").await;
    until("the mail shows the text", async || {
        let mail = browser.client.find(Locator::Css("#mail")).await.ok()?;
        mail.text()
            .await
            .ok()?
            .contains("Ask who owns db1.")
            .then_some(())
    })
    .await;
    browser.click("#deliver summary").await;
    for (row, day) in [(1, "Monday"), (1, "Tuesday"), (2, "Saturday")] {
        browser
            .click(&format!(
                ".window:nth-child({row}) label:has([value={day}])"
            ))
            .await;
    }
    browser.screenshot("message").await;
    browser.click("#save").await;
    browser.wait_for("Saved: Busy").await;
    let saved = service.list("/subscriptions").await.remove(0);
    assert_eq!(
        saved["deliver"],
        json!(["mon-tue 08:00-20:00", "sat 08:00-20:00"])
    );
    assert!(saved["subject"].as_str().unwrap().starts_with("Load {"));
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_weekly_mute_of_one_subscription_and_a_pager_are_made_by_clicking() {
    let (service, browser) = in_browser().await;
    let saved = service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "Busy", "xpath": BUSY}),
        )
        .await;
    browser.open("/mutes?xpath=//Host").await;
    for target in [
        "[value=weekly]",
        "label:has([value=Sunday])",
        "#mute summary",
        "[name=subscription]",
    ] {
        browser.click(target).await;
    }
    browser.screenshot("weekly-mute").await;
    browser.click("#mute > button").await;
    browser.wait_for("sun 08:00-20:00 (UTC)").await;
    browser.screenshot("weekly-mute-set").await;
    assert_eq!(
        service.list("/mutes").await[0]["subscriptions"],
        json!([saved["id"]])
    );

    browser.open("/channels").await;
    for (tab, label) in [
        ("http", "Body, as JSON"),
        ("twilio", "Account SID"),
        ("pagerduty", "Integration key"),
    ] {
        browser.click(&format!("#kind-{tab}")).await;
        browser.wait_for(label).await;
        browser.screenshot(&format!("channel-{tab}")).await;
    }
    browser.fill("[name=token]", &"0".repeat(32)).await;
    browser.press("Add the channel").await;
    browser.wait_for("https://events.pagerduty.com/…").await;
}
