//! Incidents, history, channels, the links in mails, and the demo's inbox.

mod browser;
mod channels;
mod controls;
mod escalation;
mod history;
mod incidents;
mod mail_links;
mod statements;
mod teams;

use serde_json::{Value, json};

pub(super) use mail_links::demo;

use super::browser::Session;
use crate::support::{BUSY, HOSTS, Receiver, Service, until};

const ANN: &str = "ann@example.org";

/// A service with Ann signed in as its admin. API calls use her token.
async fn start(configuration: &str) -> (Service, Session) {
    let mut service = Service::new(&format!("{configuration}\n{HOSTS}"));
    service.launch().await;
    let ann = Session::join(&service, ANN, true).await;
    service.token = service.printed_by(&["token", "add", ANN]);
    (service, ann)
}

/// Subscribes a webhook to busy hosts, with extra settings.
async fn subscribe_webhook(service: &Service, mut settings: Value) -> (Receiver, Value) {
    settings["xpath"] = BUSY.into();
    service.subscribe(settings).await
}

async fn subscribe_mail(service: &Service) {
    let subscription = json!({"name": "Busy hosts", "xpath": BUSY});
    service.call("POST", "/subscriptions", subscription).await;
}

fn id_text(id: &Value) -> &str {
    id.as_str().unwrap()
}

/// The newest incident of a thing.
async fn incident(service: &Service, key: &str) -> Value {
    until(&format!("{key} has an incident"), async || {
        let incidents = service.list("/incidents").await;
        incidents
            .into_iter()
            .find(|incident| incident["key"] == key)
    })
    .await
}

async fn incident_page(service: &Service, key: &str) -> String {
    format!(
        "/incidents/{}",
        id_text(&incident(service, key).await["id"])
    )
}

/// Waits until a page has the text, and returns the page.
async fn page_with(session: &Session, path: &str, text: &str) -> String {
    until(&format!("{path} says {text:?}"), async || {
        let page = session.get(path).await;
        assert_eq!(page.status, 200, "{path}: {}", page.text);
        Some(page.text).filter(|page| page.contains(text))
    })
    .await
}

/// The text between the first `before` and the next `after`.
fn between<'a>(page: &'a str, before: &str, after: &str) -> &'a str {
    let (_, rest) = page
        .split_once(before)
        .unwrap_or_else(|| panic!("no {before} in {page}"));
    rest.split_once(after).unwrap().0
}
