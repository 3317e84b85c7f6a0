//! Rules files: a user's channels, subscriptions and mutes as TOML, to keep under version control.
//!
//! A table has the API's keys, with names where the API has IDs. Applying a file takes three steps:
//! [`inventory`] reads what the user has, [`plan`] works out the difference with no lock held, and
//! [`commit`] stores it in one transaction. The GUI's import takes the same steps.

mod commit;
mod entry;
mod export;
mod inventory;
mod names;
mod outcome;
mod plan;
mod tables;

use std::collections::{BTreeMap, HashMap};

pub(crate) use export::export;
pub(crate) use outcome::{Action, Applied};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::subscription_json::SubscriptionJson;
use super::{Result, ServiceError, Services, validate};
use crate::model::Id;
use crate::store::User;
use inventory::Inventory;
use plan::{Mode, Plan};
use tables::RulesFile;

/// How often a file is planned again because somebody changed something meanwhile.
const MAX_ATTEMPTS: usize = 5;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ApplyRequest {
    /// The file's name, for errors and for the pages' marks.
    #[serde(default)]
    pub file: String,
    /// Its TOML.
    pub text: String,
    /// The value of each `${NAME}` in it.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    #[serde(default)]
    pub dry_run: bool,
    /// Delete what an earlier apply of yours made, and the file no longer has.
    #[serde(default)]
    pub prune: bool,
}

pub(crate) async fn apply(
    services: &Services,
    user: &User,
    request: &ApplyRequest,
) -> Result<Applied> {
    let name = validate::text("file", &request.file, 200)?;
    let name = if name.is_empty() { "a file" } else { &name };
    let variables = |name: &str| request.variables.get(name).cloned();
    let file = RulesFile::parse(name, request.text.as_bytes(), &variables)?;
    let mode = Mode::Apply {
        prune: request.prune,
    };
    Ok(run(services, user, &file, mode, request.dry_run).await?.0)
}

/// Imports a rules file. A channel with a `${NAME}` is left as it is, or skipped if it is new.
pub(crate) async fn import_toml(services: &Services, user: &User, bytes: &[u8]) -> Result<Applied> {
    let file = RulesFile::parse("the file", bytes, &|_| Some(tables::UNKNOWN.to_owned()))?;
    import(services, user, &file).await
}

pub(crate) async fn import_json(
    services: &Services,
    user: &User,
    all: Vec<SubscriptionJson>,
) -> Result<Applied> {
    import(services, user, &RulesFile::of_subscriptions(all)).await
}

/// A large import takes several transactions, each of which finds the earlier ones' work done.
async fn import(services: &Services, user: &User, file: &RulesFile) -> Result<Applied> {
    let (mut applied, mut has_more) = run(services, user, file, Mode::Import, false).await?;
    while has_more {
        let next;
        (next, has_more) = run(services, user, file, Mode::Import, false).await?;
        applied.differences.extend(next.differences);
    }
    Ok(applied)
}

/// Also returns whether changes are left for another transaction.
async fn run(
    services: &Services,
    user: &User,
    file: &RulesFile,
    mode: Mode,
    is_dry_run: bool,
) -> Result<(Applied, bool)> {
    for _ in 0..MAX_ATTEMPTS {
        let inventory = Inventory::read(services, user).await?;
        let plan = Plan::new(services, user, file, mode, inventory).await?;
        let has_more = plan.has_more;
        if let Some(applied) = commit::commit(services, user, file, plan, is_dry_run).await? {
            return Ok((applied, has_more));
        }
    }
    Err(ServiceError::Conflict(
        "your rules keep being changed by somebody else; try again".into(),
    ))
}

/// The name of the file that manages each of these channels, subscriptions or mutes, if one does. It
/// checks no access: the IDs must come from records that the caller may see.
pub(crate) async fn managing_files(services: &Services, ids: &[Id]) -> Result<HashMap<Id, String>> {
    let managed = services.store.read().await?.managed(ids).await?;
    Ok(managed
        .into_iter()
        .map(|(id, one)| (id, one.file))
        .collect())
}
