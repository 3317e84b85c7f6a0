//! The `[mail]` and `[delivery]` sections of the configuration.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

use crate::model::Span;

/// A setting that can't be used.
#[derive(Debug, thiserror::Error)]
#[error("{setting}: {reason}")]
pub(crate) struct SettingError {
    setting: &'static str,
    reason: String,
}

impl SettingError {
    pub(super) fn new(setting: &'static str, reason: impl fmt::Display) -> Self {
        let reason = reason.to_string();
        Self { setting, reason }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MailConfig {
    pub from: String,
    /// The SMTP server. Without one, mail is written to files.
    pub host: Option<String>,
    pub port: Option<u16>,
    pub tls: Option<Tls>,
    pub username: Option<String>,
    pub password: Option<Password>,
    /// Signs in by XOAUTH2, in place of a password.
    pub oauth: Option<OAuthConfig>,
    /// The name to send in `EHLO`.
    pub hello: Option<String>,
    /// The timeout for transferring one mail. The server may have accepted a mail that times out,
    /// and then gets it twice.
    pub timeout: Span,
    /// Certificate authorities to trust beside the system's, as PEM.
    pub ca_file: Option<PathBuf>,
}

impl Default for MailConfig {
    fn default() -> Self {
        Self {
            from: "pathbell@localhost".to_owned(),
            host: None,
            port: None,
            tls: None,
            username: None,
            password: None,
            oauth: None,
            hello: None,
            timeout: Span::minutes(2),
            ca_file: None,
        }
    }
}

/// An OAuth 2.0 client, for the client credentials grant.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OAuthConfig {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: Password,
    pub scope: Option<String>,
}

impl MailConfig {
    /// If only one of `tls` and `port` is set, it gives the default of the other.
    pub(super) fn tls_and_port(&self) -> (Tls, u16) {
        let tls = self.tls.unwrap_or(match self.port {
            Some(465) => Tls::Implicit,
            _ => Tls::Starttls,
        });
        let port = self.port.unwrap_or(match tls {
            Tls::Implicit => 465,
            Tls::Starttls => 587,
            Tls::None => 25,
        });
        (tls, port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tls {
    Implicit,
    /// A server that does not offer STARTTLS gets no mail.
    Starttls,
    None,
}

#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub(crate) struct Password(pub String);

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("…")
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DeliveryConfig {
    /// Non-public networks that users' URLs may reach.
    #[serde(deserialize_with = "read_networks")]
    pub allow_networks: Vec<IpNet>,
    /// The delays between attempts. The last one repeats.
    pub retry: Vec<Span>,
    /// The timeout for one attempt, from the DNS lookup to the response; for mail, to signing in.
    pub timeout: Span,
    /// Certificate authorities to trust beside the system's, as PEM.
    pub ca_file: Option<PathBuf>,
}

impl Default for DeliveryConfig {
    fn default() -> Self {
        Self {
            allow_networks: Vec::new(),
            retry: vec![
                Span::seconds(5),
                Span::minutes(1),
                Span::minutes(5),
                Span::minutes(15),
            ],
            timeout: Span::seconds(15),
            ca_file: None,
        }
    }
}

/// Deserializes a list of CIDR ranges or single IP addresses.
pub(crate) fn read_networks<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<IpNet>, D::Error> {
    let network = |text: &String| {
        let text = text.trim();
        text.parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
            .map_err(|_| {
                serde::de::Error::custom(format!(
                    "{text:?} is not a network; write 10.1.0.0/16, fd00::/8 or one IP address"
                ))
            })
    };
    Vec::deserialize(deserializer)?
        .iter()
        .map(network)
        .collect()
}
