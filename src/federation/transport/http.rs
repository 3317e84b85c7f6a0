//! The path, the limits and the form of addresses, which client and server share.

use std::sync::Arc;
use std::time::Duration;

use url::{Host, Url};

pub(super) const PATH: &str = "/federation/dias";
/// In bytes. Several times the largest message that a node can be configured to send.
pub(super) const MAX_MESSAGE_SIZE: usize = 1 << 20;
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// Normalizes a node's address. The error does not quote the text, which may hold a password.
pub(in crate::federation) fn origin(text: &str) -> Result<Arc<str>, &'static str> {
    let is_bare = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str() == format!("{}/", url.origin().ascii_serialization())
    };
    let url = Url::parse(text).ok().filter(is_bare);
    url.map(|url| url.origin().ascii_serialization().into())
        .ok_or("write a scheme and a host with no path, as in https://pathbell.example.org")
}

pub(in crate::federation) fn is_loopback(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    })
}
