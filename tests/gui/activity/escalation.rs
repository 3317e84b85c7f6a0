//! Escalation and delayed notices: what saving warns of, and what the pages say will happen.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use super::{ANN, browser, id_text, incident_page, page_with, start, subscribe_webhook};
use crate::support::{BUSY, Receiver, Service, hosts, until};

async fn add_channel(service: &Service, channel: Value) -> Value {
    service.call("POST", "/channels", channel).await["id"].take()
}

#[tokio::test]
async fn saving_warns_of_an_escalation_that_cannot_come_as_meant() {
    let (service, _) = start("").await;
    service.push(hosts([("a", 1)])).await;
    let url = Receiver::start().await.url.clone();
    let mut channels = Vec::new();
    for channel in [
        json!({"kind": "webhook", "name": "first", "url": url}),
        json!({"kind": "webhook", "name": "second", "url": url}),
        json!({"kind": "pagerduty", "name": "day", "routing_key": "a".repeat(32), "url": url}),
        json!({"kind": "pagerduty", "name": "night", "routing_key": "b".repeat(32), "url": url}),
    ] {
        channels.push(add_channel(&service, channel).await);
    }
    for (first, escalated, frequency, expected) in [
        (0, 1, "15m", None),
        (0, 0, "15m", Some("told from the start")),
        (0, 1, "daily 08:00", Some("at least every 15 min")),
        (2, 1, "1h", Some("at least every 15 min")),
        (2, 3, "daily 08:00", None),
    ] {
        let subscription = json!({
            "name": "Busy", "xpath": BUSY, "channels": [channels[first]], "frequency": frequency,
            "escalate": {"after": "15m", "channels": [channels[escalated]]},
        });
        let saved = service.call("POST", "/subscriptions", subscription).await;
        let warnings = saved["warnings"].as_array().unwrap();
        assert_eq!(warnings.len(), usize::from(expected.is_some()), "{saved}");
        assert!(
            expected.is_none_or(|text| warnings[0].as_str().unwrap().contains(text)),
            "{saved}"
        );
    }
}

#[tokio::test]
async fn saving_warns_that_what_is_told_once_never_escalates() {
    let news =
        "[[source]]\nname = 'news'\nkind = 'push'\ntype = 'News'\nmode = 'stream'\nsplit = '/r/*'";
    let (service, _) = start(news).await;
    let own_address = service.list("/channels").await[0]["id"].take();
    for (event_type, xpath, is_told_once) in [
        ("News", "/*", true),
        ("Gone", "/*", true),
        ("Host", "//@load > previous()//@load", true),
        ("Host", BUSY, false),
    ] {
        let subscription = json!({
            "name": "Once", "type": event_type, "xpath": xpath, "channels": [],
            "escalate": {"after": "15m", "channels": [own_address]},
        });
        let saved = service.call("POST", "/subscriptions", subscription).await;
        let warns = saved["warnings"].to_string().contains("never escalates");
        assert_eq!(warns, is_told_once, "{saved}");
    }
}

#[tokio::test]
async fn an_escalation_is_called_so_in_its_mail_and_on_the_timeline() {
    let (service, ann) = start("").await;
    let own_address = service.list("/channels").await[0]["id"].take();
    subscribe_webhook(
        &service,
        json!({"escalate": {"after": "1s", "channels": [own_address]}}),
    )
    .await;
    service.push(hosts([("a", 9)])).await;
    let is_escalation = |(subject, _): &(String, String)| subject.starts_with("[Escalated] ");
    let (_, text) = until("it escalates", async || {
        service.mails(ANN).into_iter().find(is_escalation)
    })
    .await;
    assert!(text.contains("escalated as unacknowledged"), "{text}");
    page_with(&ann, &incident_page(&service, "a").await, ">Escalated<").await;
}

#[tokio::test]
async fn the_timeline_counts_reminders_and_escalation_from_the_hours_of_delivery() {
    let (service, _) = start("").await;
    let own_address = service.list("/channels").await[0]["id"].take();
    let day = TimeZone::UTC.to_datetime(Timestamp::now()).date() + 3.days();
    let settings = json!({
        "deliver": format!("{} 08:00-20:00", day.strftime("%a")).to_lowercase(),
        "repeat": "4h", "escalate": {"after": "1h", "channels": [own_address]},
    });
    subscribe_webhook(&service, settings).await;
    service.push(hosts([("a", 9)])).await;
    let steps = service
        .list(&format!("{}/timeline", incident_page(&service, "a").await))
        .await;
    for (title, time) in [("Next reminder", "12:00"), ("Escalates", "09:00")] {
        let step = steps.iter().find(|step| step["title"] == title).unwrap();
        assert!(
            id_text(&step["at"]).starts_with(&format!("{day}T{time}")),
            "{step}"
        );
    }
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_editor_ticks_a_teams_members_names_its_time_zone_and_questions_its_escalation() {
    let (service, browser) = browser::start().await;
    service.push(hosts([("a", 9)])).await;
    let team = service
        .call("POST", "/teams", json!({"name": "On call"}))
        .await["id"]
        .take();
    let zone = json!({"time_zone": "America/New_York"});
    service
        .call("PATCH", &format!("/teams/{}", id_text(&team)), zone)
        .await;
    let manager = json!({"kind": "email", "address": "manager@example.org", "team": team});
    let manager = add_channel(&service, manager).await;

    browser
        .open("/subscriptions/new?type=Host&field=/Event/Host/@name&value=a")
        .await;
    browser.choose("[name=team]", "On call").await;
    browser.click("#timing > summary").await;
    browser
        .choose("[name=frequency]", "as a daily digest")
        .await;
    browser
        .wait_for("The time zone is UTC; for the team On call, it is America/New_York.")
        .await;
    browser.click("#follow-up > summary").await;
    browser
        .choose("[name=escalate_after]", "after 15 minutes")
        .await;
    browser
        .click(&format!(
            "[name=escalate_to][value='{}']",
            id_text(&manager)
        ))
        .await;
    browser.press("Subscribe").await;
    browser
        .wait_for("Escalation: reports may wait for 1 d")
        .await;
    browser.screenshot("escalation-question").await;
    let text = browser.text().await;
    assert!(
        text.contains("escalates to nobody") && !text.contains("told from the start"),
        "{text}"
    );
    let script = "return [document.getElementById('escalation').innerText]";
    let choices = browser.strings(script).await.concat();
    assert!(choices.contains("Email, unverified"), "{choices}");
    browser.press("Save anyway").await;
    browser.wait_for("Daily digest").await;
    browser.screenshot("escalation-saved").await;
    let saved = service
        .list("/subscriptions")
        .await
        .into_iter()
        .find(|one| one["team"] == team)
        .unwrap();
    assert_eq!(saved["escalate"]["channels"], json!([manager]));
    let channels = saved["channels"].as_array().unwrap();
    assert!(channels.len() == 1 && channels[0] != manager, "{saved}");
}
