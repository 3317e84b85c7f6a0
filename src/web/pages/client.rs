//! Where a request comes from, for rate limits.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::HeaderMap;
use axum::http::request::Parts;

use crate::web::App;
use crate::web::problem::Problem;

pub(in crate::web) struct Client(pub IpAddr);

impl FromRequestParts<Arc<App>> for Client {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let peer = ConnectInfo::<SocketAddr>::from_request_parts(parts, app)
            .await
            .map_err(Problem::unavailable)?;
        Ok(Self(client(
            peer.ip(),
            &parts.headers,
            app.is_behind_https(),
        )))
    }
}

impl App {
    /// The service speaks no TLS itself, so a reverse proxy then stands before it.
    pub(super) fn is_behind_https(&self) -> bool {
        self.settings.public_url.starts_with("https:")
    }
}

/// Believes a proxy on this host, and one on a private network where there must be a proxy. Only
/// the last forwarded address is the proxy's own word: the client may have written the others.
fn client(peer: IpAddr, headers: &HeaderMap, has_proxy: bool) -> IpAddr {
    let peer = peer.to_canonical();
    let is_private = match peer {
        IpAddr::V4(address) => address.is_private(),
        IpAddr::V6(address) => address.is_unique_local(),
    };
    let forwarded = || {
        let line = headers.get_all("x-forwarded-for").iter().next_back()?;
        let last = line.to_str().ok()?.rsplit(',').next()?.trim();
        last.parse()
            .or_else(|_| last.parse().map(|with_port: SocketAddr| with_port.ip()))
            .ok()
    };
    match peer.is_loopback() || (has_proxy && is_private) {
        true => forwarded().unwrap_or(peer),
        false => peer,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_proxy_is_believed_and_only_its_own_word() {
        for (peer, forwarded, has_proxy, expected) in [
            ("127.0.0.1", "192.0.2.1, 192.0.2.2", false, "192.0.2.2"),
            ("::ffff:127.0.0.1", "192.0.2.2:4711", false, "192.0.2.2"),
            ("127.0.0.1", "unknown", false, "127.0.0.1"),
            ("10.0.0.1", "192.0.2.2", true, "192.0.2.2"),
            ("10.0.0.1", "192.0.2.2", false, "10.0.0.1"),
            ("198.51.100.1", "192.0.2.2", true, "198.51.100.1"),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert("x-forwarded-for", forwarded.parse().unwrap());
            assert_eq!(
                client(peer.parse().unwrap(), &headers, has_proxy).to_string(),
                expected
            );
        }
    }
}
