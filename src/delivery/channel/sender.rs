//! The entry point for sending on any kind of channel.

use std::path::{Path, PathBuf};

use super::config::{DeliveryConfig, MailConfig, SettingError};
use super::http::HttpClient;
use super::integration::Clients;
use super::kinds::integration;
use super::mail::{Mailer, SystemMail};
use super::outcome::SendOutcome;
use super::report::{Recipient, Report};
use crate::model::{ChannelKind, Span};
use crate::net::install_provider;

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

    /// Returns the address as it should be saved, or the reason to refuse it. Host names are not
    /// resolved here: their IP addresses are checked at each connection.
    pub fn validate(&self, kind: ChannelKind, address: &str) -> Result<String, String> {
        integration(kind).validate(&self.0, address)
    }
}
