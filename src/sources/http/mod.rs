//! The `http` kind: a view from a URL, which may have several pages.

mod client;
mod linked_alerts;
mod page;
mod requests;
#[cfg(test)]
mod tests;
mod validators;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::format::{Format, FormatKeys};
use super::keys::{Keys, PollKeys, PresetKeys, SplitKeys, TlsKeys};
use super::kind::{BuildContext, KindConfig, KindInfo, required_url};
use super::poll::{PollContext, Poller, Polling};
use super::secrets::{SecretKey, Secrets};
use super::split::{Content, Documents, Expression, whole_document};
use super::{Checkpoint, Error, Poll};
use crate::model::Time;
use crate::xpath::{Dialect, Environment};
pub(super) use client::ClientCache;
use linked_alerts::{AlertLink, LinkedAlerts};
use page::{Page, download, follow, is_http, shown};
use requests::{Redirects, Requests};
use validators::Validators;

const CHECKPOINT_KEY: &str = "validators";
const MAX_PAGES: usize = 1000;
/// Some servers answer 304 although the document has changed, so every so many polls is
/// unconditional.
const POLLS_PER_FULL_READ: u32 = 10;

fn accept(format: Format) -> &'static str {
    match format {
        Format::Xml => {
            "application/xml, text/xml, application/atom+xml, application/rss+xml, */*;q=0.5"
        }
        Format::Json => "application/json, application/feed+json, */*;q=0.5",
        Format::Csv => "text/csv, */*;q=0.5",
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct HttpConfig {
    url: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    next: Option<String>,
}

impl HttpConfig {
    /// The settings under which an unchanged response gives an unchanged view. The text's hash is
    /// stored, so its format must not change, even if the fields that it spells out are renamed.
    fn identity(
        &self,
        Dialect {
            namespaces, limits, ..
        }: &Dialect,
    ) -> String {
        let optional =
            |text: Option<String>| text.map_or("None".into(), |text| format!("Some({text})"));
        let quoted = |text: &String| format!("{text:?}");
        let table = |entries: &BTreeMap<String, String>| {
            let entry = |(name, value)| format!("{}: {}", quoted(name), quoted(value));
            format!(
                "{{{}}}",
                Vec::from_iter(entries.iter().map(entry)).join(", ")
            )
        };
        format!(
            "({}, {}, {}, {}, Limits {{ view_size: Size({}), event_size: Size({}), xml_depth: {}, \
             expression_size: Size({}), expression_depth: {}, steps: {} }})",
            optional(self.url.as_ref().map(quoted)),
            optional(self.headers.as_ref().map(table)),
            optional(self.next.as_ref().map(quoted)),
            table(namespaces),
            limits.view_size.0,
            limits.event_size.0,
            limits.xml_depth,
            limits.expression_size.0,
            limits.expression_depth,
            limits.steps,
        )
    }
}

impl KindConfig for HttpConfig {
    const INFO: KindInfo = KindInfo {
        label: "Web feed",
        shared_keys: &[
            PresetKeys::properties,
            FormatKeys::properties,
            SplitKeys::properties,
            PollKeys::properties,
            TlsKeys::properties,
        ],
        secrets: Secrets {
            key: Some(SecretKey {
                name: "headers",
                description: "each header's value",
                is_required: false,
            }),
            // An HTTP URL may well have an @ in its path, or a fragment.
            servers: |text| {
                Some(vec![
                    Url::parse(text)
                        .ok()
                        .filter(|url| !url.cannot_be_a_base())?,
                ])
            },
            lone_user_is_secret: true,
            ..Secrets::IN_URL
        },
        default_split: None,
    };
    type Reader = Http;

    fn build(self, context: &BuildContext) -> Result<Http, Error> {
        let url = Url::parse(required_url(&self.url, context.kind)?)
            .ok()
            .filter(is_http);
        let url = url.ok_or_else(|| {
            Error::of("url", "must be a URL that starts with http:// or https://")
        })?;
        let mut headers = HeaderMap::new();
        for (name, value) in self.headers.iter().flatten() {
            // The error omits the name, which may be a whole header line with its secret.
            let name = HeaderName::try_from(name)
                .map_err(|_| Error::of("headers", "a name holds a character that HTTP forbids"))?;
            let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
                Error::of(
                    "headers",
                    format_args!("the value of {name} holds a control character"),
                )
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let next = self.next.as_deref().or(context.preset.next);
        let next = next.map(|next| Expression::new("next", next, context.dialect));
        let rules = PageRules {
            next: next.transpose()?,
            // A feed's further pages are its archive.
            follows_link_header: context.format != Format::Xml
                && context.preset.content == Content::Plain,
            follows_alerts: context.preset.content == Content::CapAlerts,
            wants_html: (context.split.split.as_ref()).is_some_and(|split| split.contains("html")),
        };
        Ok(Http {
            clients: ClientCache::new(context.tls, &url, context.folder)?,
            has_certificate: context.tls.cert_file.is_some(),
            identity: self.identity(context.dialect),
            rules: Arc::new(rules),
            requests: Requests {
                url,
                headers,
                accept: accept(context.format),
            },
            alerts: LinkedAlerts::default(),
            polls: AtomicU32::new(0),
        })
    }
}

pub(super) struct Http {
    requests: Requests,
    clients: ClientCache,
    has_certificate: bool,
    rules: Arc<PageRules>,
    alerts: LinkedAlerts,
    identity: String,
    polls: AtomicU32,
}

struct PageRules {
    next: Option<Expression>,
    /// Applies only without `next`.
    follows_link_header: bool,
    follows_alerts: bool,
    /// `split` selects from XHTML, so an HTML document is not an error page.
    wants_html: bool,
}

/// What a page leads to.
struct PageLinks {
    next: Option<Url>,
    alerts: Vec<AlertLink>,
}

impl PageRules {
    fn add(
        &self,
        page: &Page,
        documents: &mut Documents,
        context: &PollContext,
    ) -> Result<PageLinks, Error> {
        page.read(documents, self.wants_html, |document, builder| {
            let alerts = match self.follows_alerts {
                true => linked_alerts::links(document, &page.url),
                false => Vec::new(),
            };
            if alerts.is_empty() || linked_alerts::has_alert(document.root()) {
                builder.add(document)?;
            }
            let environment = Environment {
                now: Time::now(),
                steps: context.limits.steps,
            };
            let next = match &self.next {
                Some(next) => {
                    Some(next.string(document.root(), whole_document(document, environment))?)
                }
                None => page.next_link.clone().filter(|_| self.follows_link_header),
            };
            let next = next
                .filter(|link| !link.is_empty())
                .map(|link| follow(&page.url, &link));
            let next = next.transpose().map_err(|error| error.at("next"))?;
            Ok(PageLinks { next, alerts })
        })
    }
}

impl Poller for Http {
    fn location(&self) -> String {
        shown(&self.requests.url)
    }

    fn poll<'a>(&'a self, context: &'a PollContext, checkpoint: &'a Checkpoint) -> Polling<'a> {
        Box::pin(async {
            let poll = self.read_pages(context, checkpoint).await;
            poll.map_err(|error| self.explain_late_certificate(error))
        })
    }

    fn check_sandbox<'a>(&'a self, context: &'a PollContext) -> Polling<'a, ()> {
        Box::pin(async { self.clients.current(context).await.map(drop) })
    }

    fn identity(&self) -> String {
        self.identity.clone()
    }
}

impl Http {
    async fn read_pages(
        &self,
        context: &PollContext,
        checkpoint: &Checkpoint,
    ) -> Result<Poll, Error> {
        let client = self.clients.current(context).await?;
        let polls = self.polls.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        let is_conditional = !checkpoint.is_requested && !polls.is_multiple_of(POLLS_PER_FULL_READ);
        let known = checkpoint.state(&context.fingerprint, CHECKPOINT_KEY);
        let known: &Validators = &known.filter(|_| is_conditional).unwrap_or_default();
        let (requests, url) = (&self.requests, &self.requests.url);
        let mut response = requests
            .get(&client, url.clone(), known, Redirects::Anywhere)
            .await?;
        if response.status() == StatusCode::NOT_MODIFIED
            && known.conditions(response.url()).next().is_some()
        {
            return Ok(Poll::Unchanged);
        }
        let mut validators = Validators::of(&response);
        let mut documents = context.documents();
        let mut visited = HashSet::from([url.clone()]);
        let (mut size, mut alerts) = (0, Vec::new());
        loop {
            let number = visited.len();
            let on_page = |error: Error| match number {
                1 => error,
                _ => error.at(format_args!("page {number}")),
            };
            let page = download(response, context, size).await.map_err(on_page)?;
            size += page.body.len();
            let rules = self.rules.clone();
            let work = move |context: &PollContext| {
                Ok((rules.add(&page, &mut documents, context)?, documents))
            };
            let links: PageLinks;
            (links, documents) = context.blocking(work).await.map_err(on_page)?;
            alerts.extend(links.alerts);
            let Some(link) = links.next.filter(|link| visited.insert(link.clone())) else {
                break;
            };
            if number == MAX_PAGES {
                return Err(Error::of(
                    "next",
                    format_args!("leads to more than {MAX_PAGES} pages"),
                ));
            }
            // Conditional requests can't be used: an unchanged first page says nothing about the
            // others.
            validators = Validators::default();
            response = requests
                .get(&client, link, &validators, Redirects::Anywhere)
                .await?;
        }
        let linked = alerts.len();
        let (mut documents, errors) = self
            .alerts
            .add(alerts, documents, (requests, &client), context)
            .await?;
        if let Some(first) = errors.first() {
            let failed = errors.len();
            documents.warn(format!(
                "{failed} of {linked} linked alerts can't be read; the first: {first}"
            ));
            // The next poll tries them again, even if the feed has not changed.
            validators = Validators::default();
        }
        let view = context.blocking(|_| Ok(documents.finish())).await?;
        if let Some(first) = errors
            .first()
            .filter(|_| errors.len() == linked && view.events.is_empty())
        {
            return Err(Error::of("no linked alert can be read", first));
        }
        let checkpoint = Checkpoint::new(&context.fingerprint, CHECKPOINT_KEY, validators);
        Ok(Poll::View(view, checkpoint))
    }

    /// rustls can present a certificate only in the first handshake. A server that asks later ends
    /// the connection or refuses the request, and does not say why.
    fn explain_late_certificate(&self, error: Error) -> Error {
        let signs = [
            "handshake failure",
            "no renegotiation",
            "closed the connection too early",
            "answered 403",
        ];
        let message = error.to_string();
        if !self.has_certificate || !signs.iter().any(|sign| message.contains(sign)) {
            return error;
        }
        let hint = "if the server asks for the client certificate only after the TLS handshake, as \
                    GOCDB's private API does, Pathbell can't give it; read it through a proxy that can";
        Error::new(format_args!("{message}; {hint}")).with_retry_after(error.retry_after())
    }
}
