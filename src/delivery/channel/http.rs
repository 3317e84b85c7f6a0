//! The HTTP transport, shared by all channels that have a URL.

use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;

use reqwest::{Method, Response, StatusCode};
use url::Url;

use super::config::{DeliveryConfig, SettingError};
use super::network::{AddressFilter, Forbidden};
use super::outcome::SendOutcome;
use super::report::Recipient;
use super::text::detail;
use crate::model::{Span, Time, root_cause};
use crate::net::{cause_of, cause_of_request, http_authorities, http_client, retry_after};

const MAX_URL_LENGTH: usize = 2048;
/// The response body is read only to explain the status and to reuse the connection, so its limits
/// are low.
const MAX_RESPONSE_BYTES: usize = 16 << 10;
const RESPONSE_BODY_TIMEOUT: Duration = Duration::from_secs(1);
/// Caps how long a receiver can suspend its channel.
const MAX_RETRY_AFTER: Span = Span::days(1);

/// A report, rendered as a request.
pub(super) struct HttpRequest {
    pub method: Method,
    /// Empty if there is no body.
    pub content_type: &'static str,
    pub headers: Vec<(Cow<'static, str>, String)>,
    /// Changes the saved URL into the one to post to. It must not change the host.
    pub adjust_url: fn(&mut Url),
    pub body: String,
    pub classify: fn(StatusCode, &str) -> ResponseKind,
}

impl HttpRequest {
    pub fn json(body: String, classify: fn(StatusCode, &str) -> ResponseKind) -> Self {
        Self {
            method: Method::POST,
            content_type: "application/json",
            headers: Vec::new(),
            adjust_url: |_| {},
            body,
            classify,
        }
    }
}

/// What a response means for the report, as classified from its status and body.
#[derive(PartialEq, Eq)]
pub(super) enum ResponseKind {
    Delivered,
    Retry,
    Ambiguous,
    Refused,
    Gone,
}

/// What a status means unless the body says more. Statuses such as 401, 403 and 404 are about the
/// channel, and end when a token, a proxy or a deployment is mended.
pub(super) fn classify(status: StatusCode, _body: &str) -> ResponseKind {
    match status {
        _ if status.is_success() => ResponseKind::Delivered,
        StatusCode::GONE => ResponseKind::Gone,
        StatusCode::PAYLOAD_TOO_LARGE => ResponseKind::Refused,
        StatusCode::BAD_REQUEST
        | StatusCode::UNPROCESSABLE_ENTITY
        | StatusCode::INTERNAL_SERVER_ERROR => ResponseKind::Ambiguous,
        _ => ResponseKind::Retry,
    }
}

pub(super) struct HttpClient {
    client: reqwest::Client,
    filter: AddressFilter,
    timeout: Span,
}

impl HttpClient {
    pub fn new(config: &DeliveryConfig, folder: &Path) -> Result<Self, SettingError> {
        let unusable = |cause| SettingError::new("delivery.ca_file", cause);
        let authorities = http_authorities(config.ca_file.as_ref().map(|path| folder.join(path)));
        let filter = AddressFilter::new(&config.allow_networks);
        let client = http_client()
            // A redirect or a proxy would bypass the address filter.
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .dns_resolver(filter.clone())
            .no_gzip()
            .timeout(config.timeout.duration())
            .tls_certs_merge(authorities.map_err(unusable)?);
        Ok(Self {
            client: client.build().map_err(cause_of_request).map_err(unusable)?,
            filter,
            timeout: config.timeout,
        })
    }

    /// The errors don't quote the URL, which may be a credential.
    pub fn parse_url(&self, address: &str) -> Result<Url, String> {
        const SCHEME: &str = "the URL must start with https:// or http://";
        let address = address.trim();
        if address.len() > MAX_URL_LENGTH {
            return Err(format!(
                "the URL is longer than {MAX_URL_LENGTH} characters"
            ));
        }
        if address.contains(char::is_whitespace) {
            return Err("the URL has a space or a line break in it".to_owned());
        }
        let mut url = Url::parse(address).map_err(|error| match error {
            url::ParseError::RelativeUrlWithoutBase => SCHEME.to_owned(),
            _ => format!("the URL can't be read: {error}"),
        })?;
        let host = url
            .host()
            .filter(|_| matches!(url.scheme(), "http" | "https"));
        self.filter
            .check_host(&host.ok_or(SCHEME)?)
            .map_err(|error| error.to_string())?;
        url.set_fragment(None);
        Ok(url)
    }

    pub async fn post(&self, to: &Recipient, request: HttpRequest) -> SendOutcome {
        // `allow_networks` may have shrunk since the address was saved.
        let mut url = match self.parse_url(&to.address) {
            Ok(url) => url,
            Err(reason) => return SendOutcome::retry(reason),
        };
        (request.adjust_url)(&mut url);
        let mut post = self
            .client
            .request(request.method, url.clone())
            .body(request.body);
        if !request.content_type.is_empty() {
            post = post.header("content-type", request.content_type);
        }
        for (name, value) in request.headers {
            post = post.header(&*name, value);
        }
        let response = match post.send().await {
            Ok(response) => response,
            Err(error) => return self.error_outcome(&error.without_url()),
        };

        let status = response.status();
        let after = retry_after(response.headers(), Time::now());
        let after = after.map(|wait| wait.min(MAX_RETRY_AFTER));
        let body = read_body_prefix(response).await;
        let kind = (request.classify)(status, &body);
        let mut summary = format!(
            "{} {}",
            status.as_str(),
            status.canonical_reason().unwrap_or("")
        );
        if status.is_redirection() {
            summary.push_str(": redirects are not followed; save the final URL");
        } else if kind != ResponseKind::Delivered && is_readable(&body) {
            summary = format!("{summary}: {}", redact(&body, &url, &to.secrets));
        }
        let detail = detail(&summary);
        match kind {
            ResponseKind::Delivered => SendOutcome::Delivered { detail },
            ResponseKind::Ambiguous if after.is_none() => SendOutcome::Ambiguous { detail },
            ResponseKind::Retry | ResponseKind::Ambiguous => SendOutcome::Retry { detail, after },
            ResponseKind::Refused => SendOutcome::Refused { detail },
            ResponseKind::Gone => SendOutcome::Gone { detail },
        }
    }

    fn error_outcome(&self, error: &reqwest::Error) -> SendOutcome {
        let cause = root_cause(error);
        if cause.is::<Forbidden>() {
            SendOutcome::retry(detail(&cause.to_string()))
        } else if error.is_builder() {
            SendOutcome::refused(detail(&format!("the request can't be made: {cause}")))
        } else if error.is_timeout() {
            SendOutcome::retry(format!("no answer within {}", self.timeout))
        } else if error.is_connect() {
            SendOutcome::retry(detail(&format!("can't connect: {}", cause_of(error))))
        } else {
            SendOutcome::retry(detail(&format!("no answer: {cause}")))
        }
    }
}

async fn read_body_prefix(mut response: Response) -> String {
    let mut body = Vec::new();
    let read = async {
        while body.len() < MAX_RESPONSE_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = tokio::time::timeout(RESPONSE_BODY_TIMEOUT, read).await;
    String::from_utf8_lossy(&body).into_owned()
}

/// Whether the body is worth showing. The start of an HTML error page is not.
fn is_readable(body: &str) -> bool {
    body.trim_start()
        .chars()
        .next()
        .is_some_and(|first| first != '<')
}

/// Removes credentials from a response body, because error responses often quote the request.
fn redact(body: &str, url: &Url, secrets: &[String]) -> String {
    /// Shorter strings are no real secrets, and replacing them would blank out parts of words.
    const MIN_LENGTH: usize = 6;

    let query = url.query().unwrap_or("").split('&');
    let mut credentials: Vec<String> = (url.path().split('/'))
        .chain(query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value)))
        .chain([url.path(), url.username(), url.password().unwrap_or("")])
        .map(str::to_owned)
        .chain(url.query_pairs().map(|(_, decoded)| decoded.into_owned()))
        .chain(secrets.iter().map(|secret| secret.trim().to_owned()))
        .filter(|credential| credential.len() >= MIN_LENGTH)
        .collect();
    credentials.sort_by_key(|credential| std::cmp::Reverse(credential.len()));
    credentials
        .iter()
        .fold(body.to_owned(), |body, credential| {
            body.replace(credential, "…")
        })
}
