//! What PostgreSQL and MySQL share about TLS: a server on another host is verified unless the URL
//! says otherwise, and an error says what to write.

use std::error::Error;
use std::net::IpAddr;

use url::Url;

use crate::model::root_cause;

/// The cause that sqlx gives too.
pub(super) const NO_TLS: &str = "server does not support TLS";

/// How one database's URL spells each choice.
pub(super) struct Spelling {
    pub authority: &'static str,
    pub any_name: &'static str,
    pub unverified: &'static str,
    pub unencrypted: &'static str,
}

const MYSQL: Spelling = Spelling {
    authority: "ssl-ca=FILE",
    any_name: "ssl-mode=verify_ca",
    unverified: "ssl-mode=required",
    unencrypted: "ssl-mode=disabled",
};

/// Whether a connection to `host` stays on this machine.
pub(super) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|ip| ip.to_canonical().is_loopback())
}

/// The value of the last parameter that has one of `names`, unless it is empty.
pub(super) fn parameter(url: &Url, names: &[&str]) -> Option<String> {
    let named = url
        .query_pairs()
        .filter(|(name, _)| names.contains(&&**name));
    named
        .last()
        .map(|(_, value)| value.into_owned())
        .filter(|value| !value.is_empty())
}

pub(super) fn with_mysql_tls_mode(mut url: Url) -> Url {
    let has = |names| parameter(&url, names).is_some();
    let is_local = has(&["socket"]) || url.host_str().is_none_or(is_loopback);
    let mode = match is_local {
        _ if has(&["sslmode", "ssl-mode"]) => return url,
        false => "verify_identity",
        // As in MySQL's own client.
        true if has(&["sslca", "ssl-ca"]) => "verify_ca",
        true => return url,
    };
    url.query_pairs_mut().append_pair("ssl-mode", mode);
    url
}

pub(crate) fn mysql_tls_advice(error: &(dyn Error + 'static)) -> String {
    with_advice(error, &MYSQL)
}

/// The root cause of a failed connection, and if it is about TLS, what to do.
pub(super) fn with_advice(error: &(dyn Error + 'static), url: &Spelling) -> String {
    let cause = root_cause(error).to_string();
    let has = |text| cause.contains(text);
    let remedy = if has(NO_TLS) {
        let unencrypted = url.unencrypted;
        return format!(
            "{cause}; turn it on there, or on a network that you trust write {unencrypted} in the URL"
        );
    } else if has("UnsupportedCertVersion") {
        "a certificate is of X.509 version 1; issue one of version 3, with a subjectAltName".into()
    } else if has("UnknownIssuer") || has("BadSignature") {
        format!(
            "name the authority of the server's certificate with {} in the URL",
            url.authority
        )
    } else if has("CaUsedAsEndEntity") {
        "the server's certificate is marked as an authority; issue it with basicConstraints=CA:FALSE".into()
    } else if has("not valid for name") || has("NotValidForName") {
        format!(
            "use a host name from its subjectAltName, or accept any name with {}",
            url.any_name
        )
    } else if has("invalid peer certificate") {
        "renew the server's certificate".into()
    } else {
        return cause;
    };
    format!(
        "{cause}; {remedy}. To encrypt without verifying the server, write only {}",
        url.unverified
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mysql_on_another_host_is_verified_unless_the_url_says_otherwise() {
        for (rest, mode) in [
            ("db.example.org/d", Some("verify_identity")),
            ("192.0.2.1/d?ssl-ca=ca.pem", Some("verify_identity")),
            ("db.example.org/d?ssl-mode=disabled", Some("disabled")),
            ("db.example.org/d?socket=/run/mysqld.sock", None),
            ("localhost/d", None),
            ("[::1]/d", None),
            ("127.0.0.1/d?ssl-ca=ca.pem", Some("verify_ca")),
        ] {
            let url = with_mysql_tls_mode(format!("mysql://u@{rest}").parse().unwrap());
            assert_eq!(parameter(&url, &["ssl-mode"]).as_deref(), mode, "{rest}");
        }
    }
}
