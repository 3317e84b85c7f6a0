//! A `nats` source in the editor, and on its page.

use async_nats::ConnectOptions;
use serde_json::json;

use super::wait_for_status;
use crate::gui::browser::Browser;
use crate::support::nats::Nats;
use crate::support::{Service, hosts};

#[tokio::test]
#[ignore = "needs nats-server, chromium and chromedriver"]
async fn an_admin_tries_saves_and_edits_a_nats_source() {
    let options = ConnectOptions::with_token("hush".into());
    let nats = Nats::start_with("authorization { token: hush }", options).await;
    let stream = json!({"subjects": ["grid.hosts.*"], "max_msgs": 2});
    nats.add_stream_with("GRID", stream).await;
    nats.publish("grid.hosts.pisa", r#"{"host": "<b>ce01</b>"}"#)
        .await;
    nats.publish("grid.hosts.bari", hosts([("ce01", 1), ("ce02", 7)]))
        .await;
    let service = Service::start("").await;
    let browser = Browser::start(&service).await;
    browser.join(&service, "root@example.org", true).await;

    browser.open("/admin/sources/-/new?kind=nats").await;
    browser.click(".reading summary").await;
    for (field, text) in [
        ("url", nats.url().as_str()),
        ("subjects", "grid.hosts.*\n"),
        ("token", "hush"),
        ("name", "grid"),
        ("type", "Host"),
        ("split", "/hosts/Host"),
        ("key", "@name"),
    ] {
        browser.fill(&format!("[name={field}]"), text).await;
    }
    browser.click("#try").await;
    browser.wait_for("2 events").await;
    browser.screenshot("nats-editor").await;
    browser.click("#save").await;
    browser.wait_for("Message 1 on grid.hosts.pisa").await;

    // The token stays as it is, and a subject without a stream fails.
    browser.open("/admin/sources/grid/edit").await;
    assert!(!browser.client.source().await.unwrap().contains("hush"));
    browser.fill("[name=subjects]", "grid.hosts.*\nlab.>").await;
    browser.click("#save").await;
    wait_for_status(&service, "grid", "failing").await;
    browser
        .wait_for("lab.>: no stream takes this subject")
        .await;
    browser.click(".aside summary").await;
    browser.wait_for("<b>ce01</b>").await;
    assert!(!browser.client.source().await.unwrap().contains("hush"));
    browser.screenshot("nats-source").await;
    browser.open("/admin/sources").await;
    browser.wait_for("missed messages").await;
    browser.screenshot("nats-list").await;
}
