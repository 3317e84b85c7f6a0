//! The path, the limits and the form of addresses, which client and server share.

use std::time::Duration;

use url::{Host, Url};

pub(super) const PATH: &str = "/federation/dias";
/// In bytes. Several times the largest message that a node can be configured to send.
pub(super) const MAX_MESSAGE_SIZE: usize = 1 << 20;
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

pub(in crate::federation) fn is_loopback(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    })
}
