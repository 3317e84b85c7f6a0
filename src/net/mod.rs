//! What Pathbell's network clients share: TLS setup, readable connection errors, `Retry-After`, and
//! database URLs with their TLS parameters. Sources, delivery, federation and the store all connect through these.

mod base_url;
mod database_tls;
mod database_url;
mod postgres_proxy;
mod postgres_tls;
mod retry_after;
mod tls;

use std::path::PathBuf;

use reqwest::Certificate;
use url::Url;

pub(crate) use base_url::base_url;
pub(crate) use database_tls::mysql_tls_advice;
pub(crate) use database_url::database_url;
pub(crate) use postgres_proxy::PostgresProxy;
pub(crate) use retry_after::retry_after;
pub(crate) use tls::{cause_of, install_provider, provider, read_authorities, read_pem};

/// The builder that every HTTP client starts from.
pub(crate) fn http_client() -> reqwest::ClientBuilder {
    install_provider();
    reqwest::Client::builder().user_agent(concat!("Pathbell/", env!("CARGO_PKG_VERSION")))
}

/// The authorities in a `ca_file`, for an HTTP client. None without a file.
pub(crate) fn http_authorities(ca_file: Option<PathBuf>) -> Result<Vec<Certificate>, String> {
    let found = ca_file.map(|path| read_authorities(&path)).transpose()?;
    let converted = found.iter().flatten().map(|der| Certificate::from_der(der));
    converted.map(|one| one.map_err(cause_of_request)).collect()
}

/// Whether a request to this URL stays on this machine.
pub(crate) fn is_loopback(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(database_tls::is_loopback))
}

/// Whether a secret may be sent to this URL.
pub(crate) fn is_confidential(url: &str) -> bool {
    Url::parse(url).is_ok_and(|parsed| {
        parsed.scheme() == "https" || (parsed.scheme() == "http" && is_loopback(url))
    })
}

/// Why a request failed, without its URL, which may hold secrets.
pub(crate) fn cause_of_request(error: reqwest::Error) -> String {
    cause_of(&error.without_url())
}
