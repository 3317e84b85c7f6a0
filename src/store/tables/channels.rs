//! Owners' addresses and URLs, and when the outbox next has work for each.

use crate::model::{ChannelKind, Id, Time};
use crate::store::db::columns::record;
use crate::store::db::statements::first_by_key;
use crate::store::{Db, Page, Result, Tx};

/// Only an active channel is told anything.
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
    /// It stays while history names it.
    Deleted,
}

#[derive(Clone)]
pub(crate) struct Channel {
    pub id: Id,
    pub owner: Id,
    pub kind: ChannelKind,
    pub name: String,
    pub address: String,
    pub secret: Option<String>,
    /// After a rotation it signs too, until `old_secret_until`.
    pub old_secret: Option<String>,
    pub old_secret_until: Option<Time>,
    pub state: ChannelState,
    /// Why it is disabled, or what its last attempt failed of.
    pub problem: Option<String>,
    pub failing_since: Option<Time>,
    /// Whether the owner has heard of the present run of failures.
    pub failure_notified: bool,
}

record!(Channel {
    id,
    owner,
    kind,
    name,
    address,
    secret,
    old_secret,
    old_secret_until,
    state,
    problem,
    failing_since,
    failure_notified
});

impl Channel {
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
            state: ChannelState::Active,
            problem: None,
            failing_since: None,
            failure_notified: false,
        }
    }
}

pub(crate) struct DueChannel {
    pub id: Id,
    pub due_at: Time,
}

record!(DueChannel { id, due_at });

impl Db {
    /// Also a deleted one.
    pub async fn channel(&mut self, id: Id) -> Result<Option<Channel>> {
        self.optional("SELECT * FROM channels WHERE id = $1", &[&id])
            .await
    }

    pub async fn channels_of(&mut self, owner: Id, page: Page) -> Result<Vec<Channel>> {
        self.all(
            "SELECT * FROM channels WHERE owner = $1 AND state <> 'deleted' AND id > $2 ORDER BY id LIMIT $3",
            &[&owner, &page.after.unwrap_or_default(), &page.limit],
        )
        .await
    }

    pub async fn channels_of_owners(&mut self, owners: &[Id], page: Page) -> Result<Vec<Channel>> {
        let mut channels = Vec::new();
        for owner in owners {
            channels.extend(self.channels_of(*owner, page).await?);
        }
        Ok(first_by_key(channels, page.limit, |channel| channel.id))
    }

    /// The channels for which the outbox has work, soonest first, but for those that a node other
    /// than this one is sending on.
    pub async fn channels_with_work(
        &mut self,
        node: Option<Id>,
        limit: i64,
    ) -> Result<Vec<DueChannel>> {
        self.all(
            "SELECT id, due_at FROM channels
             WHERE due_at IS NOT NULL AND (sender IS NULL OR sender = $1 OR sender NOT IN (SELECT id FROM nodes))
             ORDER BY due_at LIMIT $2",
            &[&node, &limit],
        )
        .await
    }

    /// The node that is sending a channel's report, unless it has been evicted since.
    pub async fn sender_of(&mut self, channel: Id) -> Result<Option<Id>> {
        let sql =
            "SELECT n.id AS value FROM channels c JOIN nodes n ON n.id = c.sender WHERE c.id = $1";
        Ok(self.values(sql, &[&channel]).await?.pop())
    }
}

impl Tx {
    pub async fn put_channel(&mut self, channel: &Channel) -> Result<()> {
        self.run(
            "INSERT INTO channels (id, owner, kind, name, address, secret, old_secret, old_secret_until,
                                   state, problem, failing_since, failure_notified)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
             ON CONFLICT (id) DO UPDATE SET name = $4, address = $5, secret = $6, old_secret = $7,
                 old_secret_until = $8, state = $9, problem = $10, failing_since = $11, failure_notified = $12",
            &[
                &channel.id, &channel.owner, &channel.kind, &channel.name, &channel.address, &channel.secret,
                &channel.old_secret, &channel.old_secret_until, &channel.state, &channel.problem,
                &channel.failing_since, &channel.failure_notified,
            ],
        )
        .await
        .map(drop)
    }

    /// `sender` is the node that is about to send on it, and has it to itself until it says otherwise.
    pub async fn plan_channel(
        &mut self,
        id: Id,
        due_at: Option<Time>,
        sender: Option<Id>,
    ) -> Result<()> {
        self.run(
            "UPDATE channels SET due_at = $2, sender = $3 WHERE id = $1",
            &[&id, &due_at, &sender],
        )
        .await
        .map(drop)
    }

    /// Has the outbox look at a channel at once, and ahead of the others.
    pub async fn wake_channel(&mut self, id: Id) -> Result<()> {
        self.wakes_outbox = true;
        self.run("UPDATE channels SET due_at = 0 WHERE id = $1", &[&id])
            .await
            .map(drop)
    }

    /// Has the outbox look again at what waits for an owner's channels.
    pub async fn replan_channels_of(&mut self, owner: Id) -> Result<()> {
        self.wakes_outbox = true;
        self.run(
            "UPDATE channels SET due_at = 0 WHERE owner = $1 AND due_at IS NOT NULL",
            &[&owner],
        )
        .await
        .map(drop)
    }
}
