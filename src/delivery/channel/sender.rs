//! The entry point for sending on any kind of channel.

use std::path::{Path, PathBuf};

use url::{Origin, Url};

use super::config::{DeliveryConfig, MailConfig, SettingError};
use super::http::HttpClient;
use super::integration::{Clients, GivenSecret, KindInfo, Secret};
use super::kinds::integration;
use super::mail::{Mailer, SystemMail};
use super::options::{ChannelConfig, ChannelOptions};
use super::outcome::SendOutcome;
use super::report::{Recipient, Report};
use crate::engine::Language;
use crate::model::{ChannelKind, Span};
use crate::net::install_provider;

const MAX_ADDRESS_BYTES: usize = 2000;
const MAX_SECRET_BYTES: usize = 500;

/// Sends reports and system mail, and keeps connections open between them.
pub(crate) struct Sender(Clients);

impl Sender {
    /// Without a mail host, mail is written to `mail_folder`. Relative paths in the two
    /// configuration sections start at `folder`.
    pub fn new(
        mail: &MailConfig,
        delivery: &DeliveryConfig,
        mail_folder: PathBuf,
        folder: &Path,
    ) -> Result<Self, SettingError> {
        install_provider();
        if delivery.timeout == Span::ZERO {
            return Err(SettingError::new(
                "delivery.timeout",
                "must be longer than 0s",
            ));
        }
        Ok(Self(Clients {
            mail: Mailer::new(mail, delivery.timeout, mail_folder, folder)?,
            http: HttpClient::new(delivery, folder)?,
        }))
    }

    /// Makes one attempt, limited by `delivery.timeout`, and for mail also by `mail.timeout`.
    pub async fn send(&self, to: &Recipient, report: &Report) -> SendOutcome {
        integration(to.kind).send(&self.0, to, report).await
    }

    /// Makes one attempt. `id` becomes the `Message-ID`, so no other mail or report may have it.
    pub async fn send_system_mail(&self, to: &str, id: &str, mail: &SystemMail) -> SendOutcome {
        self.0.mail.send(to, mail.render(id)).await
    }

    /// Connects and signs in to the mail server without sending, and describes the result.
    pub async fn check_mail(&self) -> Result<String, String> {
        self.0.mail.check().await
    }

    /// Applies options to a channel's configuration, which is empty for a new channel. Host names are
    /// not resolved here: their IP addresses are checked at each connection.
    pub fn configure(
        &self,
        kind: ChannelKind,
        stored: &ChannelConfig,
        mut options: ChannelOptions,
        language: &Language,
    ) -> Result<ChannelConfig, String> {
        let (integration, mut config) = (integration(kind), stored.clone());
        let KindInfo {
            transport, secret, ..
        } = integration.info();
        let address_key = transport.address_key();
        let given_address = options.take(address_key);
        if let Some(other) = ["url", "address"]
            .into_iter()
            .find(|key| options.take(key).is_some())
        {
            return Err(format!(
                "{other}: a channel of kind {kind} takes {address_key} instead"
            ));
        }
        if let Some(address) = given_address {
            if address.len() > MAX_ADDRESS_BYTES || address.contains(['…', '\0']) {
                return Err(format!(
                    "{address_key}: give it in full, in at most {MAX_ADDRESS_BYTES} characters"
                ));
            }
            config.address = integration.validate(&self.0, &address)?;
        } else if config.address.is_empty() {
            let missing = || format!("{address_key}: a channel of kind {kind} needs one");
            config.address = integration
                .default_address()
                .ok_or_else(missing)?
                .to_owned();
        }

        // Otherwise anyone who may edit the channel could read its secret on a server of their own.
        let is_moved =
            config.secret.is_some() && server(&config.address) != server(&stored.address);
        let give_again = |key| {
            Err(format!(
                "{key}: give it again, as the URL has another host or port now"
            ))
        };
        match secret {
            Secret::Given(GivenSecret {
                key, is_required, ..
            }) => {
                match options.take(key) {
                    Some(text) => config.secret = read_secret(key, &text)?,
                    None if is_moved => return give_again(key),
                    None => {}
                }
                if is_required && config.secret.is_none() {
                    return Err(format!("{key}: a channel of kind {kind} needs one"));
                }
            }
            Secret::Headers if is_moved && options.headers.is_none() => {
                return give_again("headers");
            }
            _ => config.secret = config.secret.or_else(|| secret.generate()),
        }
        integration.configure(&mut options, &mut config, language)?;
        match options.any_key() {
            Some(key) => Err(format!("{key}: a channel of kind {kind} takes none")),
            None => Ok(config),
        }
    }
}

fn server(address: &str) -> Option<Origin> {
    Url::parse(address).ok().map(|url| url.origin())
}

/// An empty text removes the secret.
fn read_secret(key: &str, text: &str) -> Result<Option<String>, String> {
    match text.trim() {
        text if text.len() > MAX_SECRET_BYTES || text.contains(char::is_control) => Err(format!(
            "{key}: must be one line of at most {MAX_SECRET_BYTES} characters"
        )),
        text => Ok(Some(text.to_owned()).filter(|text| !text.is_empty())),
    }
}
