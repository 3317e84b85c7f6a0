//! A view from a URL, in one page or several.

mod client;
#[cfg(test)]
mod tests;
mod validators;

use std::collections::HashSet;
use std::path::Path;

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Response, StatusCode};
use url::Url;

use super::cut::{self, Cutting, Rule};
use super::poll::Job;
use super::preset::Preset;
use super::{Bookmark, Error, Poll, SourceConfig};
use crate::model::{Span, Time};
use crate::net::{cause_of_request, retry_after};
use crate::xml;
use crate::xpath::{Dialect, Environment};
pub(super) use client::Clients;
pub(super) use validators::Validators;

const MAX_REDIRECTS: usize = 10;
const MAX_PAGES: usize = 1000;
const LONGEST_RETRY_AFTER: Span = Span::hours(1);
const ACCEPT: &str =
    "application/xml, text/xml, application/atom+xml, application/rss+xml, */*;q=0.5";

pub(super) struct Http {
    url: Url,
    /// These, and the URL's user and password, go to the configured server alone.
    headers: HeaderMap,
    clients: Clients,
    next: Option<Rule>,
    /// `split` asks for XHTML, so an HTML document is no sign of an error.
    wants_html: bool,
}

struct Page {
    /// Where it was found, after redirects.
    url: Url,
    body: Vec<u8>,
    labelled_html: bool,
}

impl Http {
    pub fn new(
        config: &SourceConfig,
        preset: &Preset,
        folder: &Path,
        dialect: &Dialect,
    ) -> Result<Self, Error> {
        let url = Url::parse(config.required_url()?).ok().filter(is_http);
        let url = url.ok_or_else(|| {
            Error::of("url", "must be a URL that starts with http:// or https://")
        })?;
        let mut headers = HeaderMap::new();
        for (name, value) in config.headers.iter().flatten() {
            // The name is not shown, in case a whole header line was written in its place.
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
        let next = config.next.as_deref().or(preset.next);
        Ok(Self {
            clients: Clients::new(config, &url, folder)?,
            next: next
                .map(|next| Rule::new("next", next, dialect))
                .transpose()?,
            wants_html: config
                .split
                .as_ref()
                .is_some_and(|split| split.contains("html")),
            url,
            headers,
        })
    }

    pub fn location(&self) -> String {
        shown(&self.url)
    }

    pub async fn check_files(&self, job: &Job) -> Result<(), Error> {
        self.clients.current(job).await.map(drop)
    }

    pub async fn poll(&self, job: &Job, bookmark: &Bookmark) -> Result<Poll, Error> {
        let client = self.clients.current(job).await?;
        let unconditional = Validators::default();
        let known = if bookmark.settings == job.settings {
            &*bookmark.validators
        } else {
            &unconditional
        };
        let mut response = self.get(&client, self.url.clone(), known).await?;
        if response.status() == StatusCode::NOT_MODIFIED
            && known.conditions(response.url()).next().is_some()
        {
            return Ok(Poll::Unchanged);
        }
        let mut validators = Validators::of(&response);
        let mut cutting = job.start_cutting();
        let mut visited = HashSet::from([self.url.clone()]);
        let mut size = 0;
        loop {
            let number = visited.len();
            let on_page = |error: Error| match number {
                1 => error,
                _ => error.at(format_args!("page {number}")),
            };
            let page = download(response, job, size).await.map_err(on_page)?;
            size += page.body.len();
            let (next, wants_html) = (self.next.clone(), self.wants_html);
            let work = move |job: &Job| {
                Ok((
                    page.cut(&mut cutting, next.as_ref(), wants_html, job)?,
                    cutting,
                ))
            };
            let link;
            (link, cutting) = job.blocking(work).await.map_err(on_page)?;
            let Some(link) = link.filter(|link| visited.insert(link.clone())) else {
                break;
            };
            if number == MAX_PAGES {
                return Err(Error::of(
                    "next",
                    format_args!("leads to more than {MAX_PAGES} pages"),
                ));
            }
            // That the first page is unchanged would say nothing of the others.
            validators = Validators::default();
            response = self.get(&client, link, &unconditional).await?;
        }
        let view = job.blocking(|_| Ok(cutting.finish())).await?;
        Ok(Poll::View(
            view,
            Bookmark {
                validators: validators.into(),
                ..job.empty_bookmark()
            },
        ))
    }

    /// Follows redirects itself, since the client would hand custom headers on to any other server.
    async fn get(
        &self,
        client: &Client,
        mut url: Url,
        known: &Validators,
    ) -> Result<Response, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let is_trusted = self.trusts(&url);
            if is_trusted {
                // These fail only for URLs without a host.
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

    /// Whether `url` is on the configured server, which may have moved from HTTP to HTTPS.
    fn trusts(&self, url: &Url) -> bool {
        let is_upgrade = url.scheme() == "https"
            && url.host() == self.url.host()
            && (url.port(), self.url.port()) == (None, None);
        is_upgrade || url.origin() == self.url.origin()
    }
}

impl Page {
    /// Adds the page to the view, and returns its link to the next.
    fn cut(
        &self,
        cutting: &mut Cutting,
        next: Option<&Rule>,
        wants_html: bool,
        job: &Job,
    ) -> Result<Option<Url>, Error> {
        let html = || {
            Error::of(
                shown(&self.url),
                "answered with an HTML page, not with the view",
            )
        };
        let unreadable = |error: xml::read::Error| match Error::from(error) {
            error if self.looks_like_html() && !wants_html && !error.is_too_large() => html(),
            error => error,
        };
        let text = xml::read::decode(&self.body).map_err(unreadable)?;
        let document = xml::read::parse(&text, &job.limits).map_err(unreadable)?;
        let root = document
            .root_element()
            .tag_name()
            .name()
            .to_ascii_lowercase();
        // The label alone is not enough: scripts often send good XML as text/html.
        let is_html =
            root == "html" || self.labelled_html && HTML_FRAGMENTS.contains(&root.as_str());
        if is_html && !wants_html {
            return Err(html());
        }
        cutting.add(&document)?;
        let Some(next) = next else {
            return Ok(None);
        };
        let environment = Environment {
            now: Time::now(),
            steps: job.limits.steps,
        };
        match next
            .string(document.root(), cut::whole_document(&document, environment))?
            .as_str()
        {
            "" => Ok(None),
            link => follow(&self.url, link)
                .map(Some)
                .map_err(|error| error.at("next")),
        }
    }

    fn looks_like_html(&self) -> bool {
        let start = self.body.trim_ascii_start();
        let starts_with = |text: &str| {
            start
                .get(..text.len())
                .is_some_and(|s| s.eq_ignore_ascii_case(text.as_bytes()))
        };
        starts_with("<!doctype html")
            || starts_with("<html")
            || self.labelled_html && !starts_with("<?xml")
    }
}

const HTML_FRAGMENTS: [&str; 9] = ["b", "body", "center", "div", "h1", "h2", "p", "pre", "span"];

/// Reads a successful answer. `size` counts the view's earlier pages.
async fn download(mut response: Response, job: &Job, size: usize) -> Result<Page, Error> {
    let (url, status) = (response.url().clone(), response.status());
    if status != StatusCode::OK && status != StatusCode::NON_AUTHORITATIVE_INFORMATION {
        let error = Error::of(shown(&url), format_args!("answered {status}"));
        let wait = retry_after(response.headers(), Time::now());
        return Err(error.with_retry_after(wait.map(|wait| wait.min(LONGEST_RETRY_AFTER))));
    }
    let content_type = header_text(&response, header::CONTENT_TYPE).unwrap_or_default();
    let labelled_html = content_type.to_ascii_lowercase().starts_with("text/html");
    let announced = response.content_length().unwrap_or(0);
    job.check_size(size.saturating_add(announced.try_into().unwrap_or(usize::MAX)))?;
    let mut body = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| failure(&url, error))?
    {
        job.check_size(size + body.len() + chunk.len())?;
        body.extend_from_slice(&chunk);
        tokio::task::coop::consume_budget().await;
    }
    Ok(Page {
        url,
        body,
        labelled_html,
    })
}

fn follow(from: &Url, link: &str) -> Result<Url, Error> {
    let url = from.join(link).ok().filter(is_http);
    let url = url.ok_or_else(|| Error::new("does not lead to an HTTP URL"))?;
    if from.scheme() == "https" && url.scheme() == "http" {
        return Err(Error::new(format_args!(
            "leads from HTTPS to {}",
            shown(&url)
        )));
    }
    Ok(url)
}

fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn header_text(response: &Response, name: HeaderName) -> Option<&str> {
    str::from_utf8(response.headers().get(name)?.as_bytes()).ok()
}

/// Without the user, the password and the query, where API keys often are.
fn shown(url: &Url) -> String {
    let query = if url.query().is_some() { "?…" } else { "" };
    format!(
        "{}{}{query}",
        url.origin().ascii_serialization(),
        url.path()
    )
}

fn failure(url: &Url, error: reqwest::Error) -> Error {
    Error::of(shown(url), cause_of_request(error))
}
