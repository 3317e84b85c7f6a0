//! The client's IP address, for rate limits.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use ipnet::IpNet;

use crate::web::App;
use crate::web::problem::Problem;

pub(super) struct ClientIp(pub IpAddr);

impl FromRequestParts<Arc<App>> for ClientIp {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let peer = ConnectInfo::<SocketAddr>::from_request_parts(parts, app)
            .await
            .map_err(Problem::unavailable)?;
        Ok(Self(client(
            peer.ip(),
            &parts.headers,
            &app.settings.trusted_proxies,
        )))
    }
}

/// Each proxy appends its own client to `X-Forwarded-For`. So the list is read from the end, up to
/// the first address that is not a trusted proxy. Earlier entries may be forged.
fn client(peer: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").iter().rev();
    let mut forwarded = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    let mut client = peer.to_canonical();
    while trusted.iter().any(|network| network.contains(&client))
        && let Some(earlier) = forwarded.next().and_then(address)
    {
        client = earlier.to_canonical();
    }
    client
}

/// Parses one entry of `X-Forwarded-For`. Some proxies add the port.
fn address(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?.trim();
    let with_port = || text.parse().ok().map(|socket: SocketAddr| socket.ip());
    text.parse().ok().or_else(with_port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_entries_added_by_trusted_proxies_are_used() {
        let trusted = ["127.0.0.0/8", "10.0.0.0/24"].map(|network| network.parse().unwrap());
        for (peer, lines, expected) in [
            ("127.0.0.1", &["192.0.2.1, 192.0.2.2"][..], "192.0.2.2"),
            ("::ffff:127.0.0.1", &["192.0.2.2:4711"], "192.0.2.2"),
            ("127.0.0.1", &["[2001:db8::1]:4711"], "2001:db8::1"),
            ("127.0.0.1", &["192.0.2.1, unknown"], "127.0.0.1"),
            ("127.0.0.1", &[], "127.0.0.1"),
            (
                "10.0.0.1",
                &["192.0.2.1", "é, 192.0.2.2, 10.0.0.2"],
                "192.0.2.2",
            ),
            ("10.0.0.1", &["192.0.2.1", "10.0.0.2"], "192.0.2.1"),
            ("10.0.1.1", &["192.0.2.2"], "10.0.1.1"),
        ] {
            let mut headers = HeaderMap::new();
            for line in lines {
                headers.append("x-forwarded-for", line.as_bytes().try_into().unwrap());
            }
            let client = client(peer.parse().unwrap(), &headers, &trusted);
            assert_eq!(client.to_string(), expected, "{lines:?} from {peer}");
        }
    }
}
