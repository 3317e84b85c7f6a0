//! What a user may do, with one file for each subject. The pages and the API call the same functions.
//!
//! A service function takes the shared [`Services`], the caller and parsed input. It asks [`access`]
//! what the caller may do, validates the input, and reads or writes the store:
//!
//! ```text
//! web:       channels::rotate_secret(&app.services, &user, id)
//! services:  let owners = access::owners(&mut tx, user)     the user and their teams
//! store:     SELECT … WHERE owner = $1                      the owners are bound parameters
//! ```
//!
//! Services know nothing of HTTP: they fail with a [`ServiceError`], which `web` turns into a status
//! and a page or a JSON problem. Each subject re-exports the record types that it returns.
//!
//! A write transaction makes incoming events wait. So a service never evaluates a user's
//! expression, hashes a password or calls another server while it has one open.

pub(crate) mod access;
pub(crate) mod administration;
pub(crate) mod audit;
pub(crate) mod backtest;
mod channel_json;
pub(crate) mod channels;
pub(crate) mod cluster;
pub(crate) mod condition_json;
mod conditions;
mod context;
pub(crate) mod dashboard;
pub(crate) mod downstream;
mod error;
pub(crate) mod export;
pub(crate) mod incident_history;
pub(crate) mod incidents;
pub(crate) mod monitoring;
pub(crate) mod mutes;
pub(crate) mod oidc;
pub(crate) mod passwords;
pub(crate) mod profile;
pub(crate) mod quality;
mod quotas;
mod rate_limits;
pub(crate) mod readers;
pub(crate) mod recoveries;
pub(crate) mod registration;
pub(crate) mod reports;
pub(crate) mod rules_file;
mod scan_pacer;
pub(crate) mod sessions;
mod settings;
pub(crate) mod signed_links;
pub(crate) mod sources;
pub(crate) mod submissions;
pub(crate) mod subscription_json;
pub(crate) mod subscriptions;
pub(crate) mod teams;
pub(crate) mod things;
pub(crate) mod tokens;
pub(crate) mod toml_file;
pub(crate) mod usage;
pub(crate) mod users;
mod validate;
pub(crate) mod warnings;

pub(crate) use context::Services;
pub(crate) use error::{Result, ServiceError};
pub(crate) use settings::{Quotas, Rates, Registration, ServiceSettings, SourceSettings};

pub(crate) use crate::store::Page;
