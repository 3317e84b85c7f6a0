//! Conditional requests.

use reqwest::Response;
use reqwest::header::{self, HeaderName};
use serde::{Deserialize, Serialize};
use url::Url;

use super::header_text;
use crate::sources::poll;

/// What lets a server answer "not modified".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::sources) struct Validators {
    /// A fingerprint of the URL that they hold for, after redirects.
    resource: String,
    etag: Option<String>,
    last_modified: Option<String>,
}

impl Validators {
    pub(super) fn of(response: &Response) -> Self {
        let text = |name| header_text(response, name).map(str::to_owned);
        // Dates count whole seconds: a second change within this one would go unseen for good.
        let is_settled = |modified: &String| Some(modified) != text(header::DATE).as_ref();
        Self {
            resource: resource(response.url()),
            etag: text(header::ETAG),
            last_modified: text(header::LAST_MODIFIED).filter(is_settled),
        }
    }

    /// The headers that make a request for `url` conditional.
    pub(super) fn conditions(&self, url: &Url) -> impl Iterator<Item = (HeaderName, &String)> {
        let is_own = self.resource == resource(url);
        [
            (header::IF_NONE_MATCH, &self.etag),
            (header::IF_MODIFIED_SINCE, &self.last_modified),
        ]
        .into_iter()
        .filter_map(move |(name, value)| Some((name, value.as_ref().filter(|_| is_own)?)))
    }
}

fn resource(url: &Url) -> String {
    let origin = url.origin().ascii_serialization();
    poll::fingerprint([&origin, url.path(), url.query().unwrap_or_default()])
}
