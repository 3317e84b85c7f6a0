//! How the SMTP client signs in: with a password, or with an OAuth token.

use std::path::Path;

use lettre::Address;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS, Mechanism};

use super::oauth::TokenSource;
use crate::delivery::channel::config::{MailConfig, SettingError};
use crate::model::Span;

pub(super) enum SignIn {
    Password(Credentials),
    Token {
        user: String,
        source: Box<TokenSource>,
    },
}

impl SignIn {
    /// With OAuth, the user is the mailbox, and `from` unless `username` names another.
    pub fn new(
        config: &MailConfig,
        from: &Address,
        timeout: Span,
        folder: &Path,
    ) -> Result<Option<Self>, SettingError> {
        let name = config.username.clone();
        match (name, &config.password, &config.oauth) {
            (None, None, None) => Ok(None),
            (Some(name), Some(password), None) => Ok(Some(Self::Password(Credentials::new(
                name,
                password.0.clone(),
            )))),
            (name, None, Some(oauth)) => Ok(Some(Self::Token {
                user: name.unwrap_or_else(|| from.to_string()),
                source: TokenSource::new(oauth, config.ca_file.as_deref(), timeout, folder)?.into(),
            })),
            (_, Some(_), Some(_)) => Err(SettingError::new(
                "mail.password",
                "can't be set together with mail.oauth",
            )),
            (Some(_), None, None) => Err(SettingError::new(
                "mail.username",
                "needs mail.password or mail.oauth too",
            )),
            (None, Some(_), None) => Err(SettingError::new(
                "mail.password",
                "needs mail.username too",
            )),
        }
    }

    pub async fn credentials(&self) -> Result<(&'static [Mechanism], Credentials), String> {
        Ok(match self {
            Self::Password(credentials) => (DEFAULT_MECHANISMS, credentials.clone()),
            Self::Token { user, source } => (
                &[Mechanism::Xoauth2],
                Credentials::new(user.clone(), source.token().await?),
            ),
        })
    }

    /// After a refusal, the next attempt gets a new token: this one may have been revoked.
    pub async fn forget_token(&self) {
        if let Self::Token { source, .. } = self {
            source.forget().await;
        }
    }
}
