//! Users, their tokens, and what they may do with what is theirs. Pages and the API both come here.

mod administration;
mod channels;
mod incidents;
mod links;
mod mutes;
pub(crate) mod passwords;
mod profile;
mod rates;
mod registration;
mod reports;
mod sessions;
mod subscriptions;
mod teams;
pub(crate) mod tokens;
pub(crate) mod users;

use std::sync::Arc;

use serde::Deserialize;

pub(crate) use administration::UserChange;
pub(crate) use channels::{ChannelChange, DefaultChannels, NewChannel, Trial};
pub(crate) use mutes::NewMute;
pub(crate) use profile::ProfileChange;
pub(crate) use rates::Rates;

use crate::delivery::{Links, Outbox};
use crate::engine::{Language, Profile};
use crate::store::{self, Store};

/// Why something was not done. Nothing was changed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Invalid(String),
    /// Also for what is another's.
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    TooOften(String, crate::model::Span),
    #[error(transparent)]
    Store(#[from] store::Error),
}

pub(crate) type Result<T> = std::result::Result<T, Refusal>;

/// Who may open an account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Registration {
    Open,
    /// Anyone whom an admin then approves.
    #[default]
    Approval,
    Closed,
}

/// The `[quotas]` section: how much a user who is no admin may have.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Quotas {
    pub subscriptions: u32,
    pub unindexed_subscriptions: u32,
    pub open_incidents: u32,
    pub channels: u32,
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            subscriptions: 20_000,
            unindexed_subscriptions: 200,
            open_incidents: 200_000,
            channels: 100,
        }
    }
}

pub(crate) struct Services {
    pub store: Store,
    pub outbox: Arc<Outbox>,
    pub links: Links,
    pub language: Arc<Language>,
    pub registration: Registration,
    /// What a new user starts with.
    pub profile: Profile,
    pub quotas: Quotas,
    pub rates: Rates,
    pub qoi: crate::qoi::Settings,
}

/// A name or comment as it is stored: trimmed, and refused if it is longer than `most` characters.
fn short_text(field: &str, text: &str, most: usize) -> Result<String> {
    let text = text.trim();
    if text.chars().count() > most {
        return Err(Refusal::Invalid(format!(
            "{field}: longer than {most} characters"
        )));
    }
    // PostgreSQL can't store it.
    if text.contains('\0') {
        return Err(Refusal::Invalid(format!(
            "{field}: has a NUL character in it"
        )));
    }
    Ok(text.to_owned())
}
