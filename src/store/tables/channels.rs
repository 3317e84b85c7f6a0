//! Owners' addresses and URLs, and when the outbox next has work for each.

use std::collections::HashMap;

use crate::model::{ChannelKind, Id, Time};
use crate::store::db::columns::{columns, row, stored_as_name};
use crate::store::db::rows::from_row;
use crate::store::page::first_by_key;
use crate::store::{Db, Owner, Page, Result, Tx};

/// Only an active channel is notified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum ChannelState {
    /// An email address whose holder has not yet followed the link sent to it.
    Unverified,
    Active,
    Disabled,
    /// The row is kept while history refers to it.
    Deleted,
}

stored_as_name!(ChannelState);

#[derive(Clone)]
pub(crate) struct Channel {
    pub id: Id,
    pub owner: Id,
    pub kind: ChannelKind,
    pub name: String,
    pub address: String,
    pub secret: Option<String>,
    /// The previous secret, which signs too until `old_secret_until`.
    pub old_secret: Option<String>,
    pub old_secret_until: Option<Time>,
    /// The settings that only its kind reads, as JSON. None of them is a secret.
    pub settings: String,
    /// Rises with each edit of the address, which revokes the signed links sent to the old one.
    pub address_version: i64,
    /// How one of its templates has failed on an event since it was last edited.
    pub template_problem: Option<String>,
    pub state: ChannelState,
    /// Why the channel is disabled, or why its last attempt failed.
    pub problem: Option<String>,
    pub failing_since: Option<Time>,
    /// Whether the owner has been notified of the current run of failures.
    pub failure_notified: bool,
}

from_row! { Channel {
    id, owner, kind, name, address, secret, old_secret, old_secret_until, state, problem,
    settings, address_version, template_problem, failing_since, failure_notified
} }

impl Channel {
    /// The fields that are stored encrypted.
    fn secrets(&mut self) -> impl Iterator<Item = &mut String> {
        let address = (self.kind != ChannelKind::Email).then_some(&mut self.address);
        (address.into_iter())
            .chain(&mut self.secret)
            .chain(&mut self.old_secret)
    }

    pub fn new(id: Id, owner: Id, kind: ChannelKind, name: String, address: String) -> Self {
        Self {
            id,
            owner,
            kind,
            name,
            address,
            secret: None,
            old_secret: None,
            old_secret_until: None,
            settings: String::new(),
            address_version: 0,
            template_problem: None,
            state: ChannelState::Active,
            problem: None,
            failing_since: None,
            failure_notified: false,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct DueChannel {
    pub id: Id,
    pub owner: Id,
    /// The user whose quotas the owner shares, or else the owner.
    pub quota_owner: Id,
    pub is_failing: bool,
    pub due_at: Time,
}

from_row! { DueChannel { id, owner, quota_owner, is_failing, due_at } }

impl DueChannel {
    /// Whether it was woken, to go ahead of its owner's other channels.
    pub fn is_urgent(&self) -> bool {
        self.due_at == Time::default()
    }

    pub fn not_urgent(self) -> Self {
        let due_at = self.due_at.max(Time(1));
        Self { due_at, ..self }
    }
}

/// When the outbox next handles a channel.
pub(crate) struct ChannelPlan {
    pub id: Id,
    pub due_at: Option<Time>,
    /// The node that holds the channel exclusively until its next plan.
    pub sender: Option<Id>,
}

impl ChannelPlan {
    pub fn idle(id: Id) -> Self {
        Self {
            id,
            due_at: None,
            sender: None,
        }
    }
}

/// No live node but `$1` is sending on the channel.
const IS_UNCLAIMED: &str =
    "(sender IS NULL OR sender = $1 OR sender NOT IN (SELECT id FROM nodes))";

impl Db {
    /// Finds deleted channels too.
    pub async fn channel(&mut self, id: Id) -> Result<Option<Channel>> {
        let sql = "SELECT * FROM channels WHERE id = $1";
        let found = self.all(sql, &[&id]).await?;
        Ok(self.decrypt_channels(found)?.pop())
    }

    /// Leaves out deleted channels.
    pub async fn channels_by_id(&mut self, ids: &[Id]) -> Result<Vec<Channel>> {
        let sql = "SELECT * FROM channels WHERE id IN (…) AND state <> 'deleted'";
        let found = self.all_in(sql, &[], ids).await?;
        self.decrypt_channels(found)
    }

    pub async fn email_channels_of(&mut self, owner: Id) -> Result<Vec<Channel>> {
        let sql = "SELECT * FROM channels WHERE owner = $1 AND kind = 'email' AND state <> 'deleted' ORDER BY id";
        let found = self.all(sql, &[&owner]).await?;
        self.decrypt_channels(found)
    }

    pub async fn channels_of(&mut self, owner: Id, page: Page) -> Result<Vec<Channel>> {
        let sql = "SELECT * FROM channels WHERE owner = $1 AND state <> 'deleted' AND id > $2 ORDER BY id LIMIT $3";
        let found = self.all(sql, &[&owner, &page.above(), &page.limit]).await?;
        self.decrypt_channels(found)
    }

    /// Every query for whole channels ends in this.
    pub(super) fn decrypt_channels(&self, mut channels: Vec<Channel>) -> Result<Vec<Channel>> {
        for secret in channels.iter_mut().flat_map(Channel::secrets) {
            self.decrypt(secret)?;
        }
        Ok(channels)
    }

    pub async fn channels_of_owners(&mut self, owners: &[Id], page: Page) -> Result<Vec<Channel>> {
        let mut channels = Vec::new();
        for owner in owners {
            channels.extend(self.channels_of(*owner, page).await?);
        }
        Ok(first_by_key(channels, page.limit, |channel| channel.id))
    }

    /// The channels that are due by `at`, soonest first. It leaves out those that another node is
    /// sending on, and those of up to 500 `skipped` owners.
    pub async fn channels_due_by(
        &mut self,
        at: Time,
        node: Option<Id>,
        skipped: &[Id],
    ) -> Result<Vec<DueChannel>> {
        let sql = format!(
            "SELECT id, owner, due_at, CAST(CASE WHEN failing_since IS NULL THEN 0 ELSE 1 END AS BIGINT) AS is_failing,
                 (SELECT coalesce(o.quota_owner, o.id) FROM owners o WHERE o.id = channels.owner) AS quota_owner
             FROM channels WHERE due_at <= $2 AND owner NOT IN (…) AND {IS_UNCLAIMED} ORDER BY due_at"
        );
        let skipped = if skipped.is_empty() {
            &[Id(0)]
        } else {
            skipped
        };
        self.all_in(&sql, &[&node, &at], skipped).await
    }

    /// Those of these channels that no other node is sending on.
    pub async fn unclaimed_channels(
        &mut self,
        ids: &[Id],
        node: Option<Id>,
    ) -> Result<Vec<Channel>> {
        let sql = format!("SELECT * FROM channels WHERE id IN (…) AND {IS_UNCLAIMED}");
        let found = self.all_in(&sql, &[&node], ids).await?;
        self.decrypt_channels(found)
    }

    pub async fn owners_by_id(&mut self, ids: &[Id]) -> Result<HashMap<Id, Owner>> {
        let sql = "SELECT * FROM owners WHERE id IN (…)";
        let owners: Vec<Owner> = self.all_in(sql, &[], ids).await?;
        Ok(owners.into_iter().map(|owner| (owner.id, owner)).collect())
    }
}

impl Tx {
    /// A change of state makes the channel due, so that the outbox sends or drops what waits for it.
    pub async fn put_channel(&mut self, channel: &Channel) -> Result<()> {
        let sql = "UPDATE channels SET due_at = 0 WHERE id = $1 AND state <> $2";
        self.wakes_outbox |= self
            .count_changed(sql, &[&channel.id, &channel.state])
            .await?
            > 0;
        let mut channel = channel.clone();
        for secret in channel.secrets() {
            *secret = self.encrypt(secret)?;
        }
        let fixed = columns! { channel { id, owner, kind } };
        let updated = columns! {
            channel { name, address, secret, old_secret, old_secret_until, state, problem,
            settings, address_version, template_problem, failing_since, failure_notified }
        };
        self.upsert("channels", "id", fixed, updated).await
    }

    pub async fn plan_channels(&mut self, plans: &[ChannelPlan]) -> Result<()> {
        let rows = plans.iter().map(|one| row![one.id, one.due_at, one.sender]);
        let sql = "UPDATE channels SET due_at = v.column2, sender = v.column3
                   FROM (VALUES (…)) AS v WHERE channels.id = v.column1";
        self.run_rows(sql, rows.collect()).await
    }

    /// Makes a channel due immediately, ahead of the others.
    pub async fn wake_channel(&mut self, id: Id) -> Result<()> {
        self.wakes_outbox = true;
        let sql = "UPDATE channels SET due_at = 0 WHERE id = $1";
        self.run(sql, &[&id]).await
    }

    /// Makes an owner's channels due immediately, if they have work waiting.
    pub async fn replan_channels_of(&mut self, owner: Id) -> Result<()> {
        self.wakes_outbox = true;
        let sql = "UPDATE channels SET due_at = 0 WHERE owner = $1 AND due_at IS NOT NULL";
        self.run(sql, &[&owner]).await
    }
}
