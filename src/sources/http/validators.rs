//! Conditional requests.

use reqwest::Response;
use reqwest::header::{self, HeaderName};
use serde::{Deserialize, Serialize};
use url::Url;

use super::page::header_text;
use crate::model::Time;
use crate::sources::fingerprint::fingerprint;
use crate::xpath::read_time;

/// The `ETag` and `Last-Modified` of the last response. The field names are stored in checkpoints.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Validators {
    /// A fingerprint of the URL that gave them, after redirects.
    resource: String,
    etag: Option<String>,
    last_modified: Option<String>,
}

impl Validators {
    pub fn of(response: &Response) -> Self {
        let text = |name| header_text(response, name).map(str::to_owned);
        // HTTP dates have whole seconds. If the resource was modified in the second of the
        // response, a further change in that second would never be seen.
        let is_settled = |modified: &String| Some(modified) != text(header::DATE).as_ref();
        let date = text(header::DATE).and_then(|date| read_time(&date));
        let now = date.map_or(Time::now(), |date| date.min(Time::now()));
        // Every change until a time in the future would be answered with 304.
        let is_past = |modified: &String| read_time(modified).is_some_and(|at| at <= now);
        Self {
            resource: resource(response.url()),
            etag: text(header::ETAG),
            last_modified: text(header::LAST_MODIFIED)
                .filter(is_settled)
                .filter(is_past),
        }
    }

    /// The headers that make a request for `url` conditional.
    pub fn conditions(&self, url: &Url) -> impl Iterator<Item = (HeaderName, &String)> {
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
    fingerprint([&origin, url.path(), url.query().unwrap_or_default()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_validators_still_make_a_request_conditional() {
        let stored =
            r#"{"resource":"41e07678ad2911f87af7f4a7ea4f3d85","etag":"1","last_modified":"noon"}"#;
        let validators: Validators = serde_json::from_str(stored).unwrap();
        let url = "https://feeds.example.org/atom?a=1".parse().unwrap();
        let values: Vec<_> = validators
            .conditions(&url)
            .map(|(_, value)| value)
            .collect();
        assert_eq!(values, ["1", "noon"]);
    }
}
