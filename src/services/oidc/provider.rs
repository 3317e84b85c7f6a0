//! Talking to the identity provider.

use std::path::Path;
use std::time::Duration;

use futures_util::future::BoxFuture;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret,
    CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken,
    IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::config::OidcConfig;
use crate::net::{cause_of, http_authorities, http_client, is_confidential};
use crate::services::{Result, ServiceError};

const TIMEOUT: Duration = Duration::from_secs(10);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// The claims that the standard does not name, such as the groups.
#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    claims: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

type Token = IdToken<
    OtherClaims,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm,
>;

/// The secrets that tie the provider's answer to the browser that began the sign-in.
#[derive(Serialize, Deserialize)]
pub(crate) struct SignInAttempt {
    state: String,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
}

impl SignInAttempt {
    pub(super) fn has_state(&self, state: &str) -> bool {
        self.state == state
    }
}

/// What the provider says about the person who has signed in.
#[derive(Debug, PartialEq)]
pub(super) struct Identity {
    pub subject: String,
    /// `None` unless the provider has verified it.
    pub email: Option<String>,
    /// `None` if the claim is missing.
    pub groups: Option<Vec<String>>,
}

impl Identity {
    fn from_claims(claims: &Value, groups_claim: Option<&str>) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        // Microsoft Entra ID has a claim of its own for a verified address.
        let is_verified = claims["email_verified"] == true || claims["xms_edov"] == true;
        // A name with dots is a claim's own, as a URL is, or else a path into nested claims.
        let groups = groups_claim.and_then(|name| {
            let nested = || {
                name.split('.')
                    .try_fold(claims, |value, key| value.get(key))
            };
            claims.get(name).or_else(nested)
        });
        Self {
            subject: text(&claims["sub"]).unwrap_or_default(),
            email: text(&claims["email"]).filter(|_| is_verified),
            groups: groups.map(|groups| match groups.as_array() {
                Some(names) => names.iter().filter_map(text).collect(),
                None => Vec::from_iter(text(groups)),
            }),
        }
    }
}

pub(crate) struct Provider {
    pub config: OidcConfig,
    issuer: IssuerUrl,
    http: HttpClient,
}

impl Provider {
    /// Connects to nothing, so the service starts while the provider is down.
    pub fn new(config: &OidcConfig, folder: &Path) -> std::result::Result<Self, String> {
        let issuer = IssuerUrl::new(config.issuer.clone()).ok();
        let issuer = issuer.filter(|issuer| is_confidential(issuer));
        let issuer = issuer.ok_or("oidc.issuer: write an https URL, as the provider spells it")?;
        let mut http = http_client().timeout(TIMEOUT);
        if let Some(path) = &config.ca_file {
            let found = http_authorities(Some(folder.join(path)));
            http = http.tls_certs_only(found.map_err(|cause| format!("oidc.ca_file: {cause}"))?);
        }
        let http = http.redirect(reqwest::redirect::Policy::none()).build();
        Ok(Self {
            http: HttpClient(http.map_err(|error| format!("oidc: {}", cause_of(&error)))?),
            config: config.clone(),
            issuer,
        })
    }

    /// Checks that the provider's metadata and keys can be read.
    pub async fn check(&self) -> std::result::Result<String, String> {
        let found = self.discover().await;
        found.map(|_| format!("{} answers", self.config.issuer))
    }

    /// Asked at each sign-in, so that a provider's new keys apply at once.
    async fn discover(&self) -> std::result::Result<CoreProviderMetadata, String> {
        let found = CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await;
        found.map_err(|error| cause_of(&error))
    }

    async fn client(&self, callback: String) -> Result<(Client, Vec<Scope>)> {
        let metadata = self.discover().await.map_err(unavailable)?;
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic = methods
            .is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let scopes = self.config.scopes.clone().unwrap_or_else(|| {
            // Some providers send groups only for a scope of that name, and others refuse one.
            let offered = metadata.scopes_supported().into_iter().flatten();
            let claim = self.config.groups_claim();
            let for_groups = offered
                .map(|scope| scope.as_str())
                .filter(|scope| claim.is_some_and(|claim| *scope == "groups" || *scope == claim));
            let all = ["email", "profile"].into_iter().chain(for_groups);
            all.map(str::to_owned).collect()
        });
        let client = CoreClient::from_provider_metadata(
            metadata,
            ClientId::new(self.config.client_id.clone()),
            self.config.client_secret.clone().map(ClientSecret::new),
        )
        .set_redirect_uri(RedirectUrl::new(callback).map_err(ServiceError::invalid)?)
        .set_auth_type(match takes_basic {
            true => AuthType::BasicAuth,
            false => AuthType::RequestBody,
        });
        let scopes = scopes.into_iter().filter(|scope| scope != "openid");
        Ok((client, scopes.map(Scope::new).collect()))
    }

    pub(super) async fn authorize(&self, callback: String) -> Result<(String, SignInAttempt)> {
        let (client, scopes) = self.client(callback).await?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let (url, state, nonce) = client
            .authorize_url(flow, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(scopes)
            .set_pkce_challenge(challenge)
            .url();
        let attempt = SignInAttempt {
            state: state.into_secret(),
            nonce,
            verifier,
        };
        Ok((url.into(), attempt))
    }

    /// Redeems the code, and verifies the ID token's signature, issuer, audience, nonce and expiry.
    pub(super) async fn identify(
        &self,
        callback: String,
        attempt: SignInAttempt,
        code: String,
    ) -> Result<Identity> {
        let (client, _) = self.client(callback).await?;
        let request = client.exchange_code(AuthorizationCode::new(code));
        let request = request
            .map_err(refused)?
            .set_pkce_verifier(attempt.verifier);
        let response = request.request_async(&self.http).await.map_err(refused)?;
        let token = response.id_token().map(ToString::to_string);
        let token: Token = token.unwrap_or_default().parse().map_err(refused)?;
        let claims = token.claims(&client.id_token_verifier(), &attempt.nonce);
        let claims = claims.map_err(refused)?;
        let groups_claim = self.config.groups_claim();
        let mut identity = Identity::from_claims(&json!(claims), groups_claim);
        // In the code flow, a provider may leave these claims to its UserInfo endpoint.
        let lacks_groups = groups_claim.is_some() && identity.groups.is_none();
        let subject = Some(claims.subject().clone());
        if (identity.email.is_none() || lacks_groups)
            && let Ok(request) = client.user_info(response.access_token().clone(), subject)
        {
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                request.request_async(&self.http).await.map_err(refused)?;
            let more = Identity::from_claims(&json!(more), groups_claim);
            identity.email = identity.email.or(more.email);
            identity.groups = identity.groups.or(more.groups);
        }
        Ok(identity)
    }
}

/// The cause goes to the log only, since anyone can begin a sign-in.
fn unavailable(cause: String) -> ServiceError {
    tracing::error!("oidc.issuer: {cause}");
    ServiceError::Unavailable(
        "your identity provider can't be reached; an admin finds the cause in the log".into(),
    )
}

fn refused(error: impl std::error::Error + 'static) -> ServiceError {
    tracing::warn!("a single sign-on failed: {error}: {}", cause_of(&error));
    ServiceError::invalid(
        "your identity provider's answer could not be verified; try again, or ask an admin to look at the log",
    )
}

struct HttpClient(reqwest::Client);

impl<'c> AsyncHttpClient<'c> for HttpClient {
    type Error = reqwest::Error;
    type Future = BoxFuture<'c, reqwest::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let received = self.0.execute(request.try_into()?).await?;
            let mut response = HttpResponse::default();
            *response.status_mut() = received.status();
            *response.headers_mut() = received.headers().clone();
            *response.body_mut() = received.bytes().await?.into();
            Ok(response)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_found_under_a_plain_a_dotted_or_a_nested_name() {
        let claims = json!({
            "groups": ["a", "b"], "role": "c", "https://example.org/g": ["d"], "realm": {"roles": ["e"]},
        });
        let groups = |name| {
            Identity::from_claims(&claims, Some(name))
                .groups
                .map(|all| all.concat())
        };
        let names = [
            "groups",
            "role",
            "https://example.org/g",
            "realm.roles",
            "other",
        ];
        let wanted = [Some("ab"), Some("c"), Some("d"), Some("e"), None];
        assert_eq!(names.map(groups), wanted.map(|all| all.map(str::to_owned)));
    }

    #[test]
    fn an_address_counts_only_if_it_is_verified() {
        let has_email = |claims: Value| Identity::from_claims(&claims, None).email.is_some();
        assert!(has_email(
            json!({"email": "a@example.org", "email_verified": true})
        ));
        assert!(!has_email(
            json!({"email": "a@example.org", "email_verified": false})
        ));
        assert!(!has_email(json!({"email": "a@example.org"})));
    }
}
