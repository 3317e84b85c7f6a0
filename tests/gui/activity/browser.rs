//! Incidents and reports in a browser.

use fantoccini::Locator;
use serde_json::json;

use super::{ANN, id_text, incident, mail_links, subscribe_mail, subscribe_webhook};
use crate::gui::browser::Browser;
use crate::support::{HOSTS, Receiver, Service, hosts, until};

pub(super) async fn start() -> (Service, Browser) {
    let mut service = Service::new(HOSTS);
    service.launch().await;
    let browser = Browser::start(&service).await;
    browser.join(&service, ANN, true).await;
    service.token = service.printed_by(&["token", "add", ANN]);
    (service, browser)
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_user_gets_the_report_acknowledges_and_sees_it_restored() {
    let (service, browser) = start().await;
    subscribe_mail(&service).await;
    for (path, name) in [("/reports", "history-empty"), ("/", "incidents-empty")] {
        browser.open(path).await;
        browser.screenshot(name).await;
    }
    service.push(hosts([("db1.example.org", 9)])).await;
    browser.wait_for("db1.example.org").await;

    browser
        .open(&service.mailed_link(ANN, "/links/acknowledge/").await)
        .await;
    browser.screenshot("link-acknowledge").await;
    browser.fill("[name=comment]", "Restarting it").await;
    browser.press("Acknowledge").await;
    browser.wait_for("This incident is acknowledged").await;
    browser.press("Follow the incident").await;
    browser.wait_for("“Restarting it”").await;

    service.push(hosts([("db1.example.org", 1)])).await;
    browser.wait_for("It stopped matching").await;
    until("the recovery is mailed", async || {
        service
            .mails(ANN)
            .into_iter()
            .find(|(subject, _)| subject.starts_with("[Restored]"))
    })
    .await;
    browser.screenshot("incident-restored").await;
    browser.open("/?show=closed").await;
    browser.wait_for("Restored").await;
    browser.screenshot("incidents-closed").await;
    browser
        .open(&service.mailed_link(ANN, "/links/unsubscribe/").await)
        .await;
    browser.screenshot("link-unsubscribe").await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_update_keeps_the_selection_and_a_half_typed_comment() {
    let (service, browser) = start().await;
    let (receiver, _) = subscribe_webhook(&service, json!({"name": "Busy hosts"})).await;
    receiver.answer_with(503);
    let busy = |count| hosts((1..=count).map(|n| (format!("web{n}"), 9)));
    service.push(busy(2)).await;
    browser.open("/").await;
    browser.click("[aria-label='Select web1']").await;
    browser.fill("#bulk [name=comment]", "Looking").await;
    service.push(busy(3)).await;
    browser.wait_for("web3").await;
    browser
        .client
        .active_element()
        .await
        .unwrap()
        .send_keys(" into it")
        .await
        .unwrap();
    browser
        .click(&format!(
            "#acknowledge-{}",
            id_text(&incident(&service, "web3").await["id"])
        ))
        .await;
    browser.wait_for("3 open, 1 acknowledged").await;
    browser.wait_for("1 selected").await;
    browser.screenshot("incidents-selected").await;
    browser.press("Acknowledge selected").await;
    browser.wait_for("3 open, 2 acknowledged").await;
    assert_eq!(
        incident(&service, "web1").await["acknowledgement"]["comment"],
        "Looking into it"
    );
    assert_eq!(incident(&service, "web2").await["acknowledged"], false);

    browser.press("History").await;
    browser.wait_for("attempts").await;
    browser.screenshot("history-retrying").await;
    browser.press("Channels").await;
    browser.press("Webhook").await;
    browser
        .fill("[name=address][type=url]", &Receiver::start().await.url)
        .await;
    browser.press("Add the channel").await;
    browser.wait_for("whsec_").await;
    browser.click("(//button[. = 'Send a test'])[2]").await;
    browser.wait_for("The test failed").await;
    browser.screenshot("channels").await;
    browser.client.refresh().await.unwrap();
    assert!(!browser.text().await.contains("whsec_"));
    assert_eq!(service.list("/channels").await.len(), 3);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_newcomer_to_the_demo_acknowledges_from_the_inbox() {
    let (service, link) = mail_links::demo().await;
    let browser = Browser::start(&service).await;
    browser.open(&link).await;
    browser.press("inbox").await;
    // The newest mail may be about data quality, which has nothing to acknowledge.
    let news = "//a[starts-with(@id, 'mail-')][contains(., '[New]') or contains(., ' new')]";
    let mail = until("a report of news is listed", async || {
        let link = browser.client.find(Locator::XPath(news)).await.ok()?;
        link.attr("id").await.ok()?
    })
    .await;
    browser.open(&mail.replace("mail-", "/inbox?mail=")).await;
    browser.screenshot("inbox").await;
    browser.client.enter_frame(0).await.unwrap();
    let link = browser
        .client
        .wait()
        .for_element(Locator::LinkText("Acknowledge"))
        .await;
    // The click unloads its own frame, which the driver may report as an error.
    link.unwrap().click().await.ok();
    browser.client.enter_parent_frame().await.ok();
    browser.wait_for("Back to the inbox").await;
    browser.press("Acknowledge").await;
    browser.wait_for("This incident is acknowledged").await;
    browser.press("Follow the incident").await;
    browser.wait_for("The event that opened it").await;
    browser.screenshot("incident").await;
    browser.press("report").await;
    browser.wait_for("Attempts").await;
    browser.screenshot("report").await;
}
