//! Who costs how much processor time.

use serde::Serialize;
use utoipa::ToSchema;

use super::access::AdminRights;
use super::{Result, Services};
use crate::engine::evaluation::STEPS_PER_SECOND;
use crate::model::Time;

const MAX_EXPRESSIONS: i64 = 10_000;
const MAX_OWNERS: usize = 50;
const EXPRESSIONS_PER_OWNER: usize = 3;

#[derive(Serialize, ToSchema)]
pub(crate) struct OwnerUsage {
    /// The ID of the user or the team.
    pub id: String,
    /// The user's address, or the team's name.
    pub owner: String,
    /// Processor time in the last 24 hours, estimated from the evaluator's steps.
    pub seconds: f64,
    pub costliest: Vec<ExpressionUsage>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ExpressionUsage {
    /// `subscription`, `mute` or `previews`.
    pub kind: &'static str,
    /// A subscription's name.
    pub name: Option<String>,
    pub seconds: f64,
}

/// The owners whose expressions cost the most, the costliest first.
pub(crate) async fn by_owner(services: &Services, _: &AdminRights) -> Result<Vec<OwnerUsage>> {
    services.runtime.store_usage().await?;
    let mut db = services.store.read().await?;
    let mut usage = db.usage(Time::now(), MAX_EXPRESSIONS).await?;
    usage.sort_by_key(|one| one.owner);
    let seconds = |steps: i64| steps as f64 / STEPS_PER_SECOND;
    let of_owner = usage.chunk_by(|one, other| one.owner == other.owner);
    let mut owners = Vec::from_iter(of_owner.map(|uses| {
        let costliest = uses
            .iter()
            .take(EXPRESSIONS_PER_OWNER)
            .map(|one| ExpressionUsage {
                kind: match &one.subscription_name {
                    Some(_) => "subscription",
                    None if one.spender == one.owner => "previews",
                    None => "mute",
                },
                name: one.subscription_name.clone(),
                seconds: seconds(one.steps),
            });
        OwnerUsage {
            id: services.store.id_prefix().show(uses[0].owner),
            owner: uses[0].owner_name.clone(),
            seconds: seconds(uses.iter().map(|one| one.steps).sum()),
            costliest: costliest.collect(),
        }
    }));
    owners.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
    owners.truncate(MAX_OWNERS);
    Ok(owners)
}
