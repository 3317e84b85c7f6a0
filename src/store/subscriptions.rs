//! Subscriptions. Every change raises a version, by which the filter learns of it.

use std::collections::BTreeSet;

use super::columns::{Single, record};
use super::statements::row;
use super::{Db, Page, Result, Tx};
use crate::model::{Id, Namespaces, Time};
use crate::notify::{Rule, Subscription};

#[derive(Clone, Debug)]
pub(crate) struct SubscriptionRecord {
    pub id: Id,
    pub owner: Id,
    pub version: Id,
    pub settings: Subscription,
    /// Set where the service paused it.
    pub pause_reason: Option<String>,
    /// The filter has to evaluate it on every event.
    pub unindexed: bool,
    pub created_at: Time,
    pub deleted_at: Option<Time>,
}

record!(Subscription {
    name,
    xpath,
    event_type,
    namespaces,
    strict,
    channels,
    hold,
    repeat,
    restored,
    frequency,
    paused
});
record!(SubscriptionRecord { id, owner, version, pause_reason, unindexed, created_at, deleted_at; settings });
record!(Rule {
    id,
    owner,
    version,
    of_admin,
    event_type,
    channels,
    hold,
    repeat,
    restored,
    frequency
});

impl SubscriptionRecord {
    pub fn new(id: Id, owner: Id, settings: Subscription, now: Time) -> Self {
        Self {
            id,
            owner,
            version: id,
            settings,
            pause_reason: None,
            unindexed: false,
            created_at: now,
            deleted_at: None,
        }
    }

    pub fn is_active(&self) -> bool {
        !self.settings.paused && self.deleted_at.is_none()
    }
}

/// What the filter needs of a subscription.
pub(crate) struct Expression {
    pub id: Id,
    pub version: Id,
    /// `None` if it is paused or deleted.
    pub xpath: Option<String>,
    pub namespaces: Namespaces,
    pub strict: bool,
}

record!(Expression {
    id,
    version,
    xpath,
    namespaces,
    strict
});

/// How far new and changed subscriptions have got through the stored things.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CatchUp {
    pub subscriptions_version: Id,
    /// Subscriptions up to this version have seen every thing.
    pub caught_up_version: Id,
    /// Those up to this version have seen the things up to the cursor.
    pub catch_up_target: Id,
    pub catch_up_cursor: Id,
}

record!(CatchUp {
    subscriptions_version,
    caught_up_version,
    catch_up_target,
    catch_up_cursor
});

impl Db {
    pub async fn subscription(&mut self, owner: Id, id: Id) -> Result<Option<SubscriptionRecord>> {
        self.optional(
            "SELECT * FROM subscriptions WHERE id = $2 AND owner = $1 AND deleted_at IS NULL",
            &[&owner, &id],
        )
        .await
    }

    /// Whoever owns them, and also deleted ones.
    pub async fn subscriptions_by_id(&mut self, ids: &[Id]) -> Result<Vec<SubscriptionRecord>> {
        self.all_in("SELECT * FROM subscriptions WHERE id IN (…)", &[], ids)
            .await
    }

    pub async fn subscriptions_of(
        &mut self,
        owner: Id,
        page: Page,
    ) -> Result<Vec<SubscriptionRecord>> {
        self.all(
            "SELECT * FROM subscriptions WHERE owner = $1 AND deleted_at IS NULL AND id > $2 ORDER BY id LIMIT $3",
            &[&owner, &page.after.unwrap_or_default(), &page.limit],
        )
        .await
    }

    /// How many subscriptions an owner has, or with `unindexed` how many of that sort.
    pub async fn count_subscriptions_of(&mut self, owner: Id, unindexed: bool) -> Result<i64> {
        self.value(
            "SELECT count(*) AS value FROM subscriptions WHERE owner = $1 AND deleted_at IS NULL AND unindexed >= $2",
            &[&owner, &unindexed],
        )
        .await
    }

    /// Whether more than `count` subscriptions have versions in this range.
    pub async fn changes_exceed(&mut self, after: Id, until: Id, count: i64) -> Result<bool> {
        let sql = "SELECT id AS value FROM subscriptions WHERE version > $1 AND version <= $2 LIMIT 1 OFFSET $3";
        Ok(!self
            .values::<Id>(sql, &[&after, &until, &count])
            .await?
            .is_empty())
    }

    /// Subscriptions in the order of their last change, from after `(version, id)` up to `until`.
    pub async fn changed_subscriptions(
        &mut self,
        (version, id): (Id, Id),
        until: Id,
        limit: i64,
    ) -> Result<Vec<Expression>> {
        self.all(
            "SELECT id, version, CASE WHEN paused = 0 AND deleted_at IS NULL THEN xpath END AS xpath, namespaces, strict
             FROM subscriptions WHERE (version, id) > ($1, $2) AND version <= $3 ORDER BY version, id LIMIT $4",
            &[&version, &id, &until, &limit],
        )
        .await
    }

    /// The rules of those of these subscriptions that apply now.
    pub async fn rules(&mut self, ids: &[Id]) -> Result<Vec<Rule>> {
        let mut rules: Vec<Rule> = self
            .all_in(
                "SELECT s.id, s.owner, s.version, u.admin AS of_admin, s.event_type, s.channels, s.hold,
                        s.repeat, s.restored, s.frequency
                 FROM subscriptions s JOIN users u ON u.id = s.owner
                 WHERE s.id IN (…) AND s.paused = 0 AND s.deleted_at IS NULL AND u.standing = 'active'",
                &[],
                ids,
            )
            .await?;
        let named: BTreeSet<Id> = rules
            .iter()
            .flat_map(|rule| &rule.channels)
            .copied()
            .collect();
        let active: Vec<Single<Id>> = self
            .all_in(
                "SELECT id AS value FROM channels WHERE id IN (…) AND state = 'active'",
                &[],
                &Vec::from_iter(named),
            )
            .await?;
        let active: BTreeSet<Id> = active.into_iter().map(|channel| channel.0).collect();
        for rule in &mut rules {
            rule.channels.retain(|channel| active.contains(channel));
        }
        Ok(rules)
    }

    pub async fn catch_up(&mut self) -> Result<CatchUp> {
        self.one(
            "SELECT subscriptions_version, caught_up_version, catch_up_target, catch_up_cursor FROM installation",
            &[],
        )
        .await
    }
}

impl Tx {
    /// Adds or replaces subscriptions, under a new version. Those that are not active lose their incidents.
    pub async fn put_subscriptions(
        &mut self,
        records: &mut [SubscriptionRecord],
        now: Time,
    ) -> Result<()> {
        let version = self.next_version();
        let mut rows = Vec::with_capacity(records.len());
        for record in &mut *records {
            record.version = version;
            let settings = &record.settings;
            rows.push(row![
                record.id,
                record.owner,
                version,
                settings.name,
                settings.xpath,
                settings.event_type,
                settings.namespaces,
                settings.strict,
                settings.channels,
                settings.hold,
                settings.repeat,
                settings.restored,
                settings.frequency,
                settings.paused,
                record.pause_reason,
                record.unindexed,
                record.created_at,
                record.deleted_at,
            ]);
        }
        self.run_rows(
            "INSERT INTO subscriptions (id, owner, version, name, xpath, event_type, namespaces, strict, channels,
                 hold, repeat, restored, frequency, paused, pause_reason, unindexed, created_at, deleted_at)
             VALUES (…)
             ON CONFLICT (id) DO UPDATE SET version = excluded.version, name = excluded.name,
                 xpath = excluded.xpath, event_type = excluded.event_type, namespaces = excluded.namespaces,
                 strict = excluded.strict, channels = excluded.channels, hold = excluded.hold,
                 repeat = excluded.repeat, restored = excluded.restored, frequency = excluded.frequency,
                 paused = excluded.paused, pause_reason = excluded.pause_reason,
                 unindexed = excluded.unindexed, deleted_at = excluded.deleted_at",
            rows,
        )
        .await?;
        let ended: Vec<Id> = records
            .iter()
            .filter(|record| !record.is_active())
            .map(|record| record.id)
            .collect();
        self.withdraw_incidents(&ended, now).await
    }

    /// Has an owner's subscriptions catch up again, as whom they reach or what they may see has changed.
    pub async fn renew_subscriptions_of(&mut self, owner: Id) -> Result<()> {
        let version = self.next_version();
        self.run(
            "UPDATE subscriptions SET version = $2 WHERE owner = $1 AND deleted_at IS NULL",
            &[&owner, &version],
        )
        .await
        .map(drop)
    }

    /// Takes a channel off its owner's subscriptions.
    pub async fn drop_channel_from_subscriptions(&mut self, owner: Id, channel: Id) -> Result<()> {
        self.run(
            "UPDATE subscriptions SET channels = trim(replace(' ' || channels || ' ', $2, ' '))
             WHERE owner = $1 AND deleted_at IS NULL AND ' ' || channels || ' ' LIKE '%' || $2 || '%'",
            &[&owner, &format!(" {channel} ")],
        )
        .await
        .map(drop)
    }

    pub async fn put_catch_up(&mut self, progress: CatchUp) -> Result<()> {
        self.run(
            "UPDATE installation SET caught_up_version = $1, catch_up_target = $2, catch_up_cursor = $3",
            &[&progress.caught_up_version, &progress.catch_up_target, &progress.catch_up_cursor],
        )
        .await
        .map(drop)
    }

    pub(super) fn next_version(&mut self) -> Id {
        self.counters.subscriptions_version = self.next_id();
        self.counters.subscriptions_version
    }
}
