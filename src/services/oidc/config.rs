//! The `[oidc]` section.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OidcConfig {
    pub(super) issuer: String,
    pub(super) client_id: String,
    /// A public client has none.
    pub(super) client_secret: Option<String>,
    /// Without it, admins set the groups.
    pub(super) groups_claim: Option<String>,
    pub(super) admin_group: Option<String>,
    /// Replaces the scopes that are asked for besides `openid`.
    pub(super) scopes: Option<Vec<String>>,
    pub(super) ca_file: Option<PathBuf>,
    passwords: Option<bool>,
}

impl OidcConfig {
    pub fn allows_passwords(&self) -> bool {
        self.passwords.unwrap_or(true)
    }

    /// The claim that holds the groups, if the provider decides on them.
    pub(super) fn groups_claim(&self) -> Option<&str> {
        let implied = self.admin_group.as_ref().map(|_| "groups");
        self.groups_claim.as_deref().or(implied)
    }
}
