//! The `http` kind: a view from a URL, which may have several pages.

mod client;
mod page;
#[cfg(test)]
mod tests;
mod validators;

use std::collections::{BTreeMap, HashSet};

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Response, StatusCode};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::keys::{Keys, PollKeys, PresetKeys, SplitKeys, TlsKeys};
use super::kind::{BuildContext, KindConfig, KindInfo, required_url};
use super::poll::{PollContext, Poller, Polling};
use super::secrets::{SecretKey, Secrets};
use super::split::Expression;
use super::{Checkpoint, Error, Poll};
use crate::xpath::Dialect;
pub(super) use client::ClientCache;
use page::{download, failure, follow, header_text, is_http, shown};
use validators::Validators;

const CHECKPOINT_KEY: &str = "validators";
const MAX_REDIRECTS: usize = 10;
const MAX_PAGES: usize = 1000;
const ACCEPT: &str =
    "application/xml, text/xml, application/atom+xml, application/rss+xml, */*;q=0.5";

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
        Ok(Http {
            clients: ClientCache::new(context.tls, &url, context.folder)?,
            next: next.transpose()?,
            wants_html: (context.split.split.as_ref()).is_some_and(|split| split.contains("html")),
            identity: self.identity(context.dialect),
            url,
            headers,
        })
    }
}

pub(super) struct Http {
    url: Url,
    /// Sent only to the configured server, as are the URL's user and password.
    headers: HeaderMap,
    clients: ClientCache,
    next: Option<Expression>,
    /// `split` selects from XHTML, so an HTML document is not an error page.
    wants_html: bool,
    identity: String,
}

impl Poller for Http {
    fn location(&self) -> String {
        shown(&self.url)
    }

    fn poll<'a>(&'a self, context: &'a PollContext, checkpoint: &'a Checkpoint) -> Polling<'a> {
        Box::pin(self.read_pages(context, checkpoint))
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
        let known = checkpoint.state(&context.fingerprint, CHECKPOINT_KEY);
        let known: &Validators = &known.unwrap_or_default();
        let mut response = self.get(&client, self.url.clone(), known).await?;
        if response.status() == StatusCode::NOT_MODIFIED
            && known.conditions(response.url()).next().is_some()
        {
            return Ok(Poll::Unchanged);
        }
        let mut validators = Validators::of(&response);
        let mut builder = context.view_builder();
        let mut visited = HashSet::from([self.url.clone()]);
        let mut size = 0;
        loop {
            let number = visited.len();
            let on_page = |error: Error| match number {
                1 => error,
                _ => error.at(format_args!("page {number}")),
            };
            let page = download(response, context, size).await.map_err(on_page)?;
            size += page.body.len();
            let (next, wants_html) = (self.next.clone(), self.wants_html);
            let work = move |context: &PollContext| {
                Ok((
                    page.add_to(&mut builder, next.as_ref(), wants_html, context)?,
                    builder,
                ))
            };
            let link;
            (link, builder) = context.blocking(work).await.map_err(on_page)?;
            let Some(link) = link.filter(|link| visited.insert(link.clone())) else {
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
            response = self.get(&client, link, &validators).await?;
        }
        let view = context.blocking(|_| Ok(builder.finish())).await?;
        let checkpoint = Checkpoint::new(&context.fingerprint, CHECKPOINT_KEY, validators);
        Ok(Poll::View(view, checkpoint))
    }

    /// Follows redirects by hand, since reqwest would forward custom headers to other servers.
    async fn get(
        &self,
        client: &Client,
        mut url: Url,
        known: &Validators,
    ) -> Result<Response, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let is_trusted = self.trusts(&url);
            if is_trusted {
                // The setters fail only for a URL without a host.
                let _ = url.set_username(self.url.username());
                let _ = url.set_password(self.url.password());
            }
            let mut request = client.get(url.clone()).header(header::ACCEPT, ACCEPT);
            if is_trusted {
                request = request.headers(self.headers.clone());
            }
            for (name, value) in known.conditions(&url) {
                request = request.header(name, value);
            }
            let response = request.send().await.map_err(|error| failure(&url, error))?;
            match (
                response.status().as_u16(),
                header_text(&response, header::LOCATION),
            ) {
                (301..=303 | 307 | 308, Some(target)) => {
                    url = follow(response.url(), target).map_err(|error| error.at("a redirect"))?;
                }
                _ => return Ok(response),
            }
        }
        Err(Error::of(
            self.location(),
            format_args!("redirects more than {MAX_REDIRECTS} times"),
        ))
    }

    /// Whether `url` is on the configured server. An upgrade from HTTP to HTTPS counts as that.
    fn trusts(&self, url: &Url) -> bool {
        let is_upgrade = url.scheme() == "https"
            && url.host() == self.url.host()
            && (url.port(), self.url.port()) == (None, None);
        is_upgrade || url.origin() == self.url.origin()
    }
}
