//! One page of a view: downloading it, detecting an HTML error page, and following its links.

use reqwest::header::{self, HeaderName};
use reqwest::{Response, StatusCode};
use url::Url;

use crate::model::{Span, Time};
use crate::net::{cause_of_request, retry_after};
use crate::sources::Error;
use crate::sources::format::Input;
use crate::sources::poll::PollContext;
use crate::sources::split::{Documents, ViewBuilder};
use crate::xml::Document;

pub(super) const MAX_RETRY_AFTER: Span = Span::hours(1);

pub(super) struct Page {
    /// The URL after redirects.
    pub url: Url,
    pub body: Vec<u8>,
    content_type: String,
    /// The target of the `Link` header whose relation is `next`.
    pub next_link: Option<String>,
}

impl Page {
    /// Hands the page's document to `visit`, unless it is an HTML page that is not wanted.
    pub fn read<T>(
        &self,
        documents: &mut Documents,
        wants_html: bool,
        visit: impl FnOnce(&Document, &mut ViewBuilder) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let html = || {
            Error::of(
                shown(&self.url),
                "answered with an HTML page, not with data",
            )
        };
        let input = Input {
            bytes: &self.body,
            content_type: &self.content_type,
        };
        let visited = documents.read(input, Some(&self.url), |document, builder| {
            let root = document
                .root_element()
                .tag_name()
                .name()
                .to_ascii_lowercase();
            // Content-Type alone is not enough: scripts often send good XML as text/html.
            let is_html = root == "html"
                || self.is_labelled_html() && HTML_FRAGMENTS.contains(&root.as_str());
            Ok(match is_html && !wants_html {
                true => Err(html()),
                false => visit(document, builder),
            })
        });
        visited.map_err(|error| match self.looks_like_html() {
            true if !wants_html && !error.is_too_large() => html(),
            _ => error,
        })?
    }

    fn is_labelled_html(&self) -> bool {
        self.content_type
            .to_ascii_lowercase()
            .starts_with("text/html")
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
            || self.is_labelled_html() && !["<?xml", "{", "["].into_iter().any(starts_with)
    }
}

const HTML_FRAGMENTS: [&str; 9] = ["b", "body", "center", "div", "h1", "h2", "p", "pre", "span"];

/// Reads the body of a successful response. `size` is the total of the view's earlier pages.
pub(super) async fn download(
    mut response: Response,
    context: &PollContext,
    size: usize,
) -> Result<Page, Error> {
    let (url, status) = (response.url().clone(), response.status());
    if status != StatusCode::OK && status != StatusCode::NON_AUTHORITATIVE_INFORMATION {
        let error = Error::of(shown(&url), format_args!("answered {status}"));
        let wait = retry_after(response.headers(), Time::now());
        return Err(error.with_retry_after(wait.map(|wait| wait.min(MAX_RETRY_AFTER))));
    }
    let content_type = header_text(&response, header::CONTENT_TYPE).unwrap_or_default();
    let content_type = content_type.to_owned();
    let mut links = response.headers().get_all(header::LINK).iter();
    let next_link = links.find_map(|links| next_link(links.to_str().ok()?));
    let announced = response.content_length().unwrap_or(0);
    context.check_size(size.saturating_add(announced.try_into().unwrap_or(usize::MAX)))?;
    let mut body = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| failure(&url, error))?
    {
        context.check_size(size + body.len() + chunk.len())?;
        body.extend_from_slice(&chunk);
        tokio::task::coop::consume_budget().await;
    }
    Ok(Page {
        url,
        body,
        content_type,
        next_link,
    })
}

/// Reads a header such as `<?page=1>; rel="prev", <?page=3>; rel="next"`.
fn next_link(header: &str) -> Option<String> {
    let is_next = |parameter: &str| {
        let (name, value) = parameter.split_once('=').unwrap_or_default();
        let mut relations = value.split([' ', '"', ',']);
        name.trim().eq_ignore_ascii_case("rel")
            && relations.any(|one| one.eq_ignore_ascii_case("next"))
    };
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    let (target, _) = links.find(|(_, parameters)| parameters.split(';').any(is_next))?;
    Some(target.to_owned())
}

pub(super) fn follow(from: &Url, link: &str) -> Result<Url, Error> {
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

pub(super) fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

pub(super) fn header_text(response: &Response, name: HeaderName) -> Option<&str> {
    str::from_utf8(response.headers().get(name)?.as_bytes()).ok()
}

/// The URL for messages: without user, password and query, which often holds an API key.
pub(super) fn shown(url: &Url) -> String {
    let query = if url.query().is_some() { "?…" } else { "" };
    format!(
        "{}{}{query}",
        url.origin().ascii_serialization(),
        url.path()
    )
}

pub(super) fn failure(url: &Url, error: reqwest::Error) -> Error {
    Error::of(shown(url), cause_of_request(error))
}
