//! The parts of the configuration that services read.

use std::path::PathBuf;
use std::sync::Mutex;

use serde::Deserialize;

use super::oidc::Provider;
use crate::delivery::Urls;
use crate::engine::Profile;
use crate::model::Span;
use crate::qoi;
use crate::sources::SourceConfig;
use crate::store::Location;

pub(crate) struct ServiceSettings {
    /// Builds and verifies the URLs in mails.
    pub urls: Urls,
    pub registration: Registration,
    pub oidc: Option<Provider>,
    /// The profile of a new user.
    pub profile: Profile,
    pub quotas: Quotas,
    pub rates: Rates,
    pub qoi: qoi::QoiSettings,
    pub sources: SourceSettings,
    /// The name of each aggregate, and the type that it is computed from.
    pub aggregates: Vec<(String, String)>,
}

impl ServiceSettings {
    pub fn allows_passwords(&self) -> bool {
        (self.oidc.as_ref()).is_none_or(|provider| provider.config.allows_passwords())
    }
}

pub(crate) struct SourceSettings {
    /// The sources of the configuration file, which a reload replaces.
    pub configured: Mutex<Vec<SourceConfig>>,
    /// The base of relative paths.
    pub folder: PathBuf,
    /// The folders that a saved source may read.
    pub data_folders: Vec<PathBuf>,
    /// The sandbox keeps saved sources from reading these files and the database.
    pub configuration_file: Option<PathBuf>,
    pub secret_key_file: Option<PathBuf>,
    pub database: Location,
}

/// Who may open an account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Registration {
    Open,
    /// Anyone may register, and an admin must approve them.
    #[default]
    Approval,
    Closed,
}

/// The `[quotas]` section: limits for each user with the teams that they made. Admins are exempt.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Quotas {
    pub subscriptions: u32,
    pub unindexed_subscriptions: u32,
    pub expression_terms: u32,
    pub open_incidents: u32,
    pub waiting_notices: u32,
    pub reminders_per_minute: u32,
    pub channels: u32,
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            subscriptions: 20_000,
            unindexed_subscriptions: 200,
            expression_terms: 200_000,
            open_incidents: 200_000,
            waiting_notices: 1_000_000,
            reminders_per_minute: 6000,
            channels: 100,
        }
    }
}

/// At most `max` attempts in a fixed window, which starts with the first attempt.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "RateConfig")]
pub(super) struct Rate {
    pub max: u32,
    pub within: Span,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = r#"a rate such as { most = 10, within = "15m" }"#
)]
struct RateConfig {
    most: u32,
    within: Span,
}

impl TryFrom<RateConfig> for Rate {
    type Error = &'static str;

    fn try_from(RateConfig { most, within }: RateConfig) -> Result<Self, Self::Error> {
        match most > 0 && within > Span::ZERO {
            true => Ok(Self { max: most, within }),
            false => Err("a rate allows at least 1 try, within more than 0s"),
        }
    }
}

/// The `[rates]` section.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rates {
    /// The tightest of the three password limits, so that one client's guesses do not lock the
    /// account's user out.
    pub(super) guesses_per_client_and_address: Rate,
    pub(super) guesses_per_client: Rate,
    pub(super) guesses_per_address: Rate,
    /// Mailed links stay valid for longer than the window. An attacker who exhausts this limit has
    /// therefore sent the victim links that still work.
    pub(super) links_per_address: Rate,
    pub(super) links_per_client: Rate,
    pub(super) confirmations_per_user_and_address: Rate,
    pub(super) confirmations_per_user: Rate,
    pub(super) tests_per_user: Rate,
    pub(super) members_per_user: Rate,
}

impl Default for Rates {
    fn default() -> Self {
        let rate = |max, minutes| Rate {
            max,
            within: Span::minutes(minutes),
        };
        Self {
            guesses_per_client_and_address: rate(10, 15),
            guesses_per_client: rate(50, 15),
            guesses_per_address: rate(100, 60),
            links_per_address: rate(3, 60),
            links_per_client: rate(30, 60),
            confirmations_per_user_and_address: rate(3, 60),
            confirmations_per_user: rate(30, 60),
            tests_per_user: rate(20, 10),
            members_per_user: rate(60, 60),
        }
    }
}
