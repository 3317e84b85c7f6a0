//! Sending a mail by SMTP, or to the mail folder.

use std::path::{Path, PathBuf};

use lettre::message::Mailbox;

use super::address::parse_address;
use super::folder;
use super::mime::{self, MailContent};
use super::smtp::SmtpClient;
use crate::delivery::channel::config::{MailConfig, SettingError};
use crate::delivery::channel::outcome::SendOutcome;
use crate::delivery::channel::text::line;
use crate::model::Span;

pub(crate) struct Mailer {
    from: Mailbox,
    backend: MailBackend,
}

enum MailBackend {
    Smtp(SmtpClient),
    Folder(PathBuf),
}

impl Mailer {
    pub fn new(
        config: &MailConfig,
        timeout: Span,
        mail_folder: PathBuf,
        folder: &Path,
    ) -> Result<Self, SettingError> {
        let mut from: Mailbox = line(&config.from, usize::MAX).parse().map_err(|_| {
            let forms =
                r#"write "pathbell@example.org" or '"Alerts, Grid" <pathbell@example.org>'"#;
            SettingError::new(
                "mail.from",
                format!("{:?} is not a sender; {forms}", config.from),
            )
        })?;
        // Convert the domain to ASCII, because each `Message-ID` uses it too.
        from.email = parse_address(from.email.as_ref()).unwrap_or(from.email);
        from.name.get_or_insert_with(|| "Pathbell".to_owned());
        let backend = match &config.host {
            Some(host) => {
                MailBackend::Smtp(SmtpClient::new(host, config, &from.email, timeout, folder)?)
            }
            None => MailBackend::Folder(mail_folder),
        };
        Ok(Self { from, backend })
    }

    pub async fn send(&self, to: &str, content: askama::Result<MailContent>) -> SendOutcome {
        let mail = content
            .map_err(|error| format!("the mail can't be rendered: {error}"))
            .and_then(|content| mime::build(&self.from, to, content));
        match (mail, &self.backend) {
            (Err(reason), _) => SendOutcome::refused(reason),
            (Ok(mail), MailBackend::Smtp(client)) => client.send(&mail.message).await,
            (Ok(mail), MailBackend::Folder(folder)) => folder::save(folder.clone(), mail).await,
        }
    }

    pub async fn check(&self) -> Result<String, String> {
        match &self.backend {
            MailBackend::Smtp(client) => client.check().await,
            MailBackend::Folder(folder) => folder::check(folder),
        }
    }
}
