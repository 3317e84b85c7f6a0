//! Single sign-on with OpenID Connect: the authorization code flow, with PKCE.
//!
//! [`begin`] sends the browser to the provider, which sends it back to [`CALLBACK_PATH`], where
//! [`finish`] starts a session. In between, the browser keeps the [`SignInAttempt`], so any node of a
//! cluster can finish it.

mod accounts;
mod config;
mod provider;

pub(crate) use config::OidcConfig;
pub(crate) use provider::{Provider, SignInAttempt};

use super::{Result, ServiceError, Services};

pub(crate) const CALLBACK_PATH: &str = "/sign-in/oidc/callback";

fn provider(services: &Services) -> Result<&Provider> {
    let provider = services.settings.oidc.as_ref();
    provider.ok_or(ServiceError::NotFound("single sign-on here"))
}

/// Returns the provider's URL to send the browser to.
pub(crate) async fn begin(services: &Services) -> Result<(String, SignInAttempt)> {
    let callback = services.settings.urls.page(CALLBACK_PATH);
    provider(services)?.authorize(callback).await
}

/// Returns a new session's secret. `state` and `code` are from the provider's redirect.
pub(crate) async fn finish(
    services: &Services,
    attempt: Option<SignInAttempt>,
    state: &str,
    code: std::result::Result<String, String>,
) -> Result<String> {
    let provider = provider(services)?;
    let attempt = attempt.filter(|attempt| attempt.has_state(state));
    let attempt = attempt.ok_or_else(|| {
        ServiceError::invalid("this sign-in has expired, or began in another browser; try again")
    })?;
    let code = code.map_err(|error| {
        ServiceError::Forbidden(format!(
            "your identity provider did not sign you in: {error}"
        ))
    })?;
    let callback = services.settings.urls.page(CALLBACK_PATH);
    let identity = provider.identify(callback, attempt, code).await?;
    accounts::sign_in(services, &provider.config, identity).await
}
