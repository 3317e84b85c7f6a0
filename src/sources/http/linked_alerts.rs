//! Fetching the CAP alerts that an Atom or RSS feed only links to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use reqwest::Client;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::page::{Page, download, shown};
use super::requests::{Redirects, Requests, is_on_server};
use super::validators::Validators;
use crate::model::lock;
use crate::sources::Error;
use crate::sources::feed::cap::alert_link;
use crate::sources::fingerprint::digest;
use crate::sources::poll::PollContext;
use crate::sources::split::Documents;
use crate::xml::{Document, Node};

const REQUESTS_AT_ONCE: usize = 6;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct AlertLink {
    /// A hash of the entry. While that stays the same, its alert is not fetched again.
    entry: u128,
    /// An error if the link may not be followed.
    url: Result<Url, Error>,
}

pub(super) fn has_alert(node: Node) -> bool {
    let is_identifier = |child: Node| child.tag_name().name() == "identifier";
    let mut descendants = node.descendants();
    descendants.any(|one| one.tag_name().name() == "alert" && one.children().any(is_identifier))
}

fn is_feed(document: &Document) -> bool {
    matches!(
        document.root_element().tag_name().name(),
        "feed" | "rss" | "RDF"
    )
}

/// The links of the entries that hold no alert themselves. `page` is where the feed was read.
pub(super) fn links(document: &Document, page: &Url) -> Vec<AlertLink> {
    let is_entry = |node: &Node| matches!(node.tag_name().name(), "entry" | "item");
    let entries = document
        .descendants()
        .filter(|node| is_feed(document) && is_entry(node));
    // Nested entries would be read once for each level.
    let entries = entries.filter(|entry| !entry.ancestors().skip(1).any(|one| is_entry(&one)));
    let link = |entry: Node| {
        let mut url = alert_link(entry, page)?;
        if page.scheme() == "https" && url.scheme() == "http" {
            url.set_scheme("https").ok()?;
        }
        let texts = entry.descendants().filter_map(|node| node.text());
        Some(AlertLink {
            entry: digest(texts.chain([url.as_str()])),
            url: match is_on_server(&url, page) {
                true => Ok(url),
                false => Err(Error::of(
                    shown(&url),
                    "is not on the feed's own server, so it is not followed",
                )),
            },
        })
    };
    entries
        .filter(|entry| !has_alert(*entry))
        .filter_map(link)
        .collect()
}

/// The alerts of the last poll, by the hash of their entry.
#[derive(Default)]
pub(super) struct LinkedAlerts(Mutex<HashMap<u128, Arc<Page>>>);

impl LinkedAlerts {
    /// Adds the alerts to the view, and returns why the others could not be. What is not fetched in
    /// three quarters of the poll's time is left to the next poll.
    pub async fn add(
        &self,
        links: Vec<AlertLink>,
        mut documents: Documents,
        (requests, client): (&Requests, &Client),
        context: &PollContext,
    ) -> Result<(Documents, Vec<Error>), Error> {
        let time_left = context.deadline.saturating_duration_since(Instant::now());
        let (deadline, known) = (context.deadline - time_left / 4, lock(&self.0).clone());
        let known = &known;
        let get = |link: AlertLink| async move {
            if let Some(page) = known.get(&link.entry) {
                return Ok((link.entry, page.clone()));
            }
            let page = fetch(link.url?, requests, client, deadline, context).await?;
            Ok((link.entry, Arc::new(page)))
        };
        let mut results = stream::iter(links).map(get).buffered(REQUESTS_AT_ONCE);
        let (mut pages, mut errors, mut size) = (Vec::new(), Vec::<Error>::new(), 0);
        while let Some(result) = results.next().await {
            match result {
                Ok((entry, page)) => {
                    size += page.body.len();
                    context.check_size(size)?;
                    pages.push((entry, page));
                }
                Err(error) => errors.push(error),
            }
        }
        let read = move |_: &PollContext| {
            pages.retain(|(_, page)| {
                let added = page.read(&mut documents, false, |document, builder| {
                    // A feed without alerts may have one entry that says so, and links to the feed.
                    if is_feed(document) {
                        Ok(())
                    } else {
                        builder.add(document)
                    }
                });
                added
                    .map_err(|error| errors.push(error.at(shown(&page.url))))
                    .is_ok()
            });
            Ok((documents, errors, pages))
        };
        let (documents, errors, pages) = context.blocking(read).await?;
        *lock(&self.0) = pages.into_iter().collect();
        Ok((documents, errors))
    }
}

async fn fetch(
    url: Url,
    requests: &Requests,
    client: &Client,
    deadline: Instant,
    context: &PollContext,
) -> Result<Page, Error> {
    let too_slow = Error::of(shown(&url), "was not fetched in time");
    if Instant::now() >= deadline {
        return Err(too_slow);
    }
    // Leaves room for one event.
    let used = (context.limits.view_size.0).saturating_sub(context.limits.event_size.0);
    let request = async {
        let unconditional = Validators::default();
        let response = requests.get(client, url, &unconditional, Redirects::SameServer);
        download(response.await?, context, used).await
    };
    let deadline = deadline.min(Instant::now() + REQUEST_TIMEOUT);
    timeout_at(deadline, request).await.unwrap_or(Err(too_slow))
}
