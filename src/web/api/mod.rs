//! The JSON API under `/api/v1`, and its OpenAPI description, both made from the same handlers.

mod account;
mod audit;
mod browse;
mod channels;
mod description;
mod downstream;
mod events;
mod extract;
mod history;
mod incidents;
mod insight;
mod mutes;
mod query_check;
mod reports;
mod router;
mod rules_file;
mod sources;
mod subscriptions;
mod teams;
mod tokens;
mod types;

pub(super) use extract::bearer_secret;
pub(super) use router::router;
use types::{ApiResult, ApiRoutes, Created};
