//! Access tokens for XOAUTH2, by the client credentials grant of RFC 6749.

use std::path::Path;

use serde_json::Value;
use tokio::sync::Mutex;
use url::form_urlencoded;

use crate::delivery::channel::config::{OAuthConfig, SettingError};
use crate::model::{Span, Time};
use crate::net::{cause_of_request, http_authorities, http_client, is_confidential};

/// For a token whose issuer does not say.
const DEFAULT_LIFETIME: Span = Span::minutes(10);

pub(super) struct TokenSource {
    client: reqwest::Client,
    config: OAuthConfig,
    /// Held during a request, so that a burst of mails asks for one token.
    cached: Mutex<Option<Token>>,
}

struct Token {
    text: String,
    /// Halfway through its life, which leaves time to outlast a failure of the issuer.
    renew_at: Time,
    expires_at: Time,
}

impl TokenSource {
    pub fn new(
        config: &OAuthConfig,
        ca_file: Option<&Path>,
        timeout: Span,
        folder: &Path,
    ) -> Result<Self, SettingError> {
        const CA_FILE: &str = "mail.ca_file";
        if !is_confidential(&config.token_url) {
            let reason = "must be an https URL, as the client's secret is sent there";
            return Err(SettingError::new("mail.oauth.token_url", reason));
        }
        let unusable = |cause| SettingError::new(CA_FILE, cause);
        let authorities = http_authorities(ca_file.map(|path| folder.join(path)));
        let client = http_client()
            .redirect(reqwest::redirect::Policy::none())
            // Half, so that an attempt has time left to use the older token.
            .timeout(timeout.duration() / 2)
            .tls_certs_merge(authorities.map_err(unusable)?);
        Ok(Self {
            client: client.build().map_err(cause_of_request).map_err(unusable)?,
            config: config.clone(),
            cached: Mutex::default(),
        })
    }

    pub async fn token(&self) -> Result<String, String> {
        let mut cached = self.cached.lock().await;
        if let Some(token) = cached.as_ref().filter(|token| Time::now() < token.renew_at) {
            return Ok(token.text.clone());
        }
        match (self.request().await, cached.as_mut()) {
            (Ok(token), _) => Ok(cached.insert(token).text.clone()),
            (Err(cause), Some(older)) if Time::now() < older.expires_at => {
                tracing::warn!("the token for mail was not renewed: {cause}");
                older.renew_at = halfway(Time::now(), older.expires_at);
                Ok(older.text.clone())
            }
            (Err(cause), _) => Err(cause),
        }
    }

    pub async fn forget(&self) {
        *self.cached.lock().await = None;
    }

    async fn request(&self) -> Result<Token, String> {
        let OAuthConfig {
            token_url,
            client_id,
            client_secret,
            scope,
        } = &self.config;
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("client_id", client_id)
            .append_pair("client_secret", &client_secret.0)
            .extend_pairs(scope.iter().map(|scope| ("scope", scope)))
            .finish();
        let asked_at = Time::now();
        let request = (self.client.post(token_url).body(form))
            .header("content-type", "application/x-www-form-urlencoded")
            .header("accept", "application/json");
        let response = request.send().await.map_err(cause_of_request)?;
        let status = response.status();
        let body = response.bytes().await.map_err(cause_of_request)?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let Some(text) = answer["access_token"]
            .as_str()
            .filter(|_| status.is_success())
        else {
            let said = ["error", "error_description"].map(|key| answer[key].as_str().unwrap_or(""));
            return Err(format!("{status} {}", said.join(" ")).replace(&client_secret.0, "…"));
        };
        // Microsoft's older endpoint writes the number as a string.
        let seconds = answer["expires_in"]
            .to_string()
            .trim_matches('"')
            .parse::<u32>();
        let expires_at =
            asked_at + seconds.map_or(DEFAULT_LIFETIME, |count| Span::seconds(count.into()));
        Ok(Token {
            text: text.to_owned(),
            renew_at: halfway(asked_at, expires_at),
            expires_at,
        })
    }
}

fn halfway(from: Time, until: Time) -> Time {
    from + Span((until - from).0 / 2)
}
