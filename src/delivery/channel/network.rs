//! Protection against server-side request forgery: users' URLs may reach only public addresses and
//! `delivery.allow_networks`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::Host;

const fn v4(a: u8, b: u8, c: u8, d: u8, length: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), length)
}

const fn v6(a: u16, b: u16, length: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), length)
}

const NOT_PUBLIC_V4: [Ipv4Net; 15] = [
    v4(0, 0, 0, 0, 8),        // this host
    v4(10, 0, 0, 0, 8),       // private
    v4(100, 64, 0, 0, 10),    // carrier-grade NAT
    v4(127, 0, 0, 0, 8),      // loopback
    v4(168, 63, 129, 16, 32), // Azure's host services
    v4(169, 254, 0, 0, 16),   // link-local
    v4(172, 16, 0, 0, 12),    // private
    v4(192, 0, 0, 0, 24),     // protocol assignments
    v4(192, 0, 2, 0, 24),     // documentation
    v4(192, 88, 99, 0, 24),   // 6to4 relays
    v4(192, 168, 0, 0, 16),   // private
    v4(198, 18, 0, 0, 15),    // benchmarking
    v4(198, 51, 100, 0, 24),  // documentation
    v4(203, 0, 113, 0, 24),   // documentation
    v4(224, 0, 0, 0, 3),      // multicast, reserved and broadcast
];

/// Contains all public IPv6 addresses. Loopback, link-local, unique local, multicast and the
/// obsolete IPv4-embedding forms are outside it.
const GLOBAL_UNICAST: Ipv6Net = v6(0x2000, 0, 3);

const NOT_PUBLIC_V6: [Ipv6Net; 3] = [
    v6(0x2001, 0, 23),     // protocol assignments, Teredo among them
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x3fff, 0, 20),     // documentation
];

/// Whether users' URLs may reach `address`.
pub(super) fn is_allowed_ip(address: IpAddr, allowed: &[IpNet]) -> bool {
    let address = address.to_canonical();
    if allowed.iter().any(|network| network.contains(&address)) {
        return true;
    }
    let address = match address {
        IpAddr::V4(address) => return !NOT_PUBLIC_V4.iter().any(|net| net.contains(&address)),
        IpAddr::V6(address) => address,
    };
    let is_public =
        GLOBAL_UNICAST.contains(&address) && !NOT_PUBLIC_V6.iter().any(|n| n.contains(&address));
    let allows_inner = |high: u16, low: u16| {
        let inner = Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
        is_allowed_ip(inner.into(), allowed)
    };
    match address.segments() {
        // NAT64, 6to4 and ISATAP forward packets to the embedded IPv4 address.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => allows_inner(high, low),
        [.., 0 | 0x200, 0x5efe, high, low] => is_public && allows_inner(high, low),
        _ => is_public,
    }
}

/// Names the host but not its IP address, which would reveal the internal network to users.
#[derive(Debug, thiserror::Error)]
#[error("{0} is not a public address; an admin can allow it in delivery.allow_networks")]
pub(super) struct Forbidden(String);

#[derive(Clone)]
pub(super) struct AddressFilter {
    allowed: Arc<[IpNet]>,
}

impl AddressFilter {
    pub fn new(allowed: &[IpNet]) -> Self {
        let allowed = allowed.into();
        Self { allowed }
    }

    /// Checks IP literals, which bypass the resolver, and `localhost`. Other names are checked when
    /// they are resolved.
    pub fn check_host(&self, host: &Host<&str>) -> Result<(), Forbidden> {
        let permits = |address: IpAddr| is_allowed_ip(address, &self.allowed);
        let is_allowed = match *host {
            Host::Ipv4(address) => permits(address.into()),
            Host::Ipv6(address) => permits(address.into()),
            Host::Domain(name) => {
                name.trim_end_matches('.').rsplit('.').next() != Some("localhost")
                    || permits(Ipv4Addr::LOCALHOST.into())
                    || permits(Ipv6Addr::LOCALHOST.into())
            }
        };
        if is_allowed {
            Ok(())
        } else {
            Err(Forbidden(host.to_string()))
        }
    }
}

/// The client connects to exactly the addresses checked here, which prevents DNS rebinding.
impl Resolve for AddressFilter {
    fn resolve(&self, name: Name) -> Resolving {
        let allowed = Arc::clone(&self.allowed);
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let reachable: Vec<SocketAddr> = found
                .filter(|socket| is_allowed_ip(socket.ip(), &allowed))
                .collect();
            if reachable.is_empty() {
                return Err(Forbidden(name.as_str().to_owned()).into());
            }
            Ok(Box::new(reachable.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(addresses: &str, allowed: &[&str], expected: bool) {
        let allowed: Vec<IpNet> = allowed.iter().map(|net| net.parse().unwrap()).collect();
        for address in addresses.split_whitespace() {
            let reached = is_allowed_ip(address.parse().unwrap(), &allowed);
            assert_eq!(reached, expected, "{address}");
        }
    }

    #[test]
    fn non_public_addresses_are_forbidden() {
        let v4 = "0.0.0.0 0.1.2.3 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.9.9.9
                  169.254.0.1 172.16.0.0 172.31.255.255 192.0.0.8 192.168.1.1 198.19.0.1
                  203.0.113.5 224.0.0.1 240.0.0.1 255.255.255.255";
        check(v4, &[], false);
        let v6 = ":: ::1 fe80::1 fec0::1 fc00::1 fd12::1 ff02::1 100::1 2001:db8::1 3fff::1";
        check(v6, &[], false);
    }

    #[test]
    fn adjacent_public_addresses_are_allowed() {
        let addresses = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255
                         172.32.0.0 223.255.255.255 2001:200::1 2a00::1";
        check(addresses, &[], true);
    }

    #[test]
    fn an_embedded_ipv4_address_is_checked_as_ipv4() {
        let private = "::ffff:127.0.0.1 ::ffff:a00:1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1
                       64:ff9b:1::a00:1 2002:c0a8:101::1 2001:0:b00:1::f5ff:fffe
                       2a00::5efe:10.0.0.1 2a00::200:5efe:10.0.0.1 fe80::5efe:11.0.0.1";
        check(private, &[], false);
        check("::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::1", &[], true);
    }

    #[test]
    fn allowed_networks_open_only_themselves() {
        let allowed = ["10.1.0.0/16", "fd00:1::/32"];
        check(
            "10.1.2.3 ::ffff:10.1.2.3 fd00:1::5 11.0.0.1",
            &allowed,
            true,
        );
        check("10.2.0.1 127.0.0.1 fd00:2::5", &allowed, false);
        check("::ffff:10.1.2.3", &["::/0"], false);
    }

    #[tokio::test]
    async fn a_name_yields_only_its_permitted_addresses() {
        let resolve =
            |allowed: &[IpNet]| AddressFilter::new(allowed).resolve("localhost".parse().unwrap());
        assert!(resolve(&[]).await.err().unwrap().is::<Forbidden>());
        let found = resolve(&["127.0.0.0/8".parse().unwrap()]).await.unwrap();
        let found: Vec<IpAddr> = found.map(|socket| socket.ip()).collect();
        assert!(
            !found.is_empty() && found.iter().all(IpAddr::is_ipv4),
            "{found:?}"
        );
    }
}
