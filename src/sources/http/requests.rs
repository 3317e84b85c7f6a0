//! A source's requests: which headers go to which server, and where redirects may lead.

use reqwest::header::{self, HeaderMap};
use reqwest::{Client, Response};
use url::Url;

use super::page::{failure, follow, header_text, shown};
use super::validators::Validators;
use crate::sources::Error;

const MAX_REDIRECTS: usize = 10;

pub(super) struct Requests {
    pub url: Url,
    /// Sent only to the configured server, as are the URL's user and password.
    pub headers: HeaderMap,
    pub accept: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Redirects {
    Anywhere,
    SameServer,
}

impl Requests {
    /// Follows redirects by hand, since reqwest would forward custom headers to other servers.
    pub async fn get(
        &self,
        client: &Client,
        mut url: Url,
        known: &Validators,
        redirects: Redirects,
    ) -> Result<Response, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let is_trusted = is_on_server(&url, &self.url);
            if is_trusted {
                // The setters fail only for a URL without a host.
                let _ = url.set_username(self.url.username());
                let _ = url.set_password(self.url.password());
            }
            let mut request = client.get(url.clone()).header(header::ACCEPT, self.accept);
            if is_trusted {
                request = request.headers(self.headers.clone());
            }
            for (name, value) in known.conditions(&url) {
                request = request.header(name, value);
            }
            let response = request.send().await.map_err(|error| failure(&url, error))?;
            let location = header_text(&response, header::LOCATION);
            let (301..=303 | 307 | 308, Some(target)) = (response.status().as_u16(), location)
            else {
                return Ok(response);
            };
            let target = follow(response.url(), target).map_err(|error| error.at("a redirect"))?;
            if redirects == Redirects::SameServer && !is_on_server(&target, &url) {
                return Err(Error::of(shown(&url), "redirects to another server"));
            }
            url = target;
        }
        Err(Error::of(
            shown(&self.url),
            format_args!("redirects more than {MAX_REDIRECTS} times"),
        ))
    }
}

/// Whether `url` is on the server of `other`. An upgrade from HTTP to HTTPS counts as that.
pub(super) fn is_on_server(url: &Url, other: &Url) -> bool {
    let is_upgrade = url.scheme() == "https"
        && url.host() == other.host()
        && (url.port(), other.port()) == (None, None);
    is_upgrade || url.origin() == other.origin()
}
