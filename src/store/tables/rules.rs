//! Subscriptions as the writer reads them: what the filter needs, and what decisions need.

use std::borrow::Borrow;

use hashbrown::HashSet;
use jiff::tz::TimeZone;

use crate::engine::evaluation::SubscriptionChange;
use crate::engine::{Frequency, ReportPace, Rule, Throttle};
use crate::model::{Id, Span};
use crate::store::db::rows::{FromRow, Row, flatten, from_row};
use crate::store::tables::subscriptions::{escalation, flapping, group, inhibited_by, levels};
use crate::store::{Db, Result, Tx};

const RULES_PER_READ: usize = 5000;

from_row! { Rule {
    id, owner, version, expression_version, owner_is_admin, is_link, event_type, sources, xpath, channels, hold, repeat,
    restored, watch, restore_when, namespaces, strict, time_dependent, on_gone, degraded, severity, moments;
    levels: levels, group: group, inhibited_by: inhibited_by,
    escalate: escalation, flapping: flapping, pace: flatten, access: |_| Ok(Default::default()), throttle: throttle, time_zone: time_zone
} }

impl FromRow for ReportPace {
    fn from_row(row: &Row) -> Result<Self> {
        let expedited: Option<Span> = row.get("expedited_frequency")?;
        Ok(Self {
            frequency: expedited.map(Frequency::Every).or(row.get("frequency")?),
            gather: row.get("expedited_gather")?,
            hours: row.get("deliver")?,
            is_held: false,
        })
    }
}

fn time_zone(row: &Row) -> Result<Option<TimeZone>> {
    let name: Option<String> = row.get("time_zone")?;
    Ok(name.map(|name| TimeZone::get(&name).unwrap_or(TimeZone::UTC)))
}

fn throttle(row: &Row) -> Result<Option<Throttle>> {
    let gap: Option<Span> = row.get("throttle_gap")?;
    let merges: Option<bool> = row.get("throttle_merges")?;
    Ok(gap
        .zip(merges)
        .map(|(gap, merges)| Throttle { gap, merges }))
}

from_row! { SubscriptionChange {
    id, event_type, version, xpath, is_grouped, namespaces, strict, time_dependent, owner, payer
} }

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

from_row! { CatchUp {
    subscriptions_version, caught_up_version, catch_up_target, catch_up_cursor
} }

impl Db {
    /// Subscriptions in the order of their last change, from after `(version, id)` up to `until`.
    pub async fn changed_subscriptions(
        &mut self,
        (version, id): (Id, Id),
        until: Id,
        limit: i64,
    ) -> Result<Vec<SubscriptionChange>> {
        // SQLite seeks by only the first half of a pair, and one version may have very many rows.
        let mut changes = Vec::new();
        for (range, bounds) in [
            ("version = $1 AND id > $2", [version, id]),
            ("version > $1 AND version <= $2", [version, until]),
        ] {
            let sql = format!(
                "SELECT s.id, version, event_type, namespaces, strict, time_dependent, owner,
                        CASE WHEN paused = 0 AND deleted_at IS NULL AND (team IS NOT NULL OR payer.status = 'active')
                            THEN xpath END AS xpath,
                        CAST(CASE WHEN group_rule IS NULL THEN 0 ELSE 1 END AS BIGINT) AS is_grouped,
                        CASE WHEN coalesce(payer.admin, 0) = 0 THEN coalesce(quota_owner, owner) END AS payer
                 FROM (SELECT * FROM subscriptions WHERE {range} ORDER BY version, id LIMIT $3) AS s
                 LEFT JOIN owners o ON o.id = owner LEFT JOIN users payer ON payer.id = coalesce(quota_owner, owner)
                 ORDER BY version, s.id"
            );
            let room = limit - changes.len() as i64;
            changes.extend(self.all(&sql, &[&bounds[0], &bounds[1], &room]).await?);
        }
        Ok(changes)
    }

    /// Whether more than `count` subscriptions have versions in this range.
    pub async fn changes_exceed(&mut self, after: Id, until: Id, count: i64) -> Result<bool> {
        let sql =
            "SELECT id FROM subscriptions WHERE version > $1 AND version <= $2 LIMIT 1 OFFSET $3";
        self.exists(sql, &[&after, &until, &count]).await
    }

    /// The types that active subscriptions which use `now()` or `ago()` are about; `None` for any.
    pub async fn time_dependent_types(&mut self) -> Result<Vec<Option<String>>> {
        let sql = "SELECT DISTINCT event_type FROM subscriptions WHERE time_dependent = 1 AND paused = 0 AND deleted_at IS NULL";
        self.values(sql, &[]).await
    }

    /// The rules of these subscriptions, except for those that are paused, deleted or have no active
    /// owner.
    pub async fn rules(&mut self, ids: &[Id]) -> Result<Vec<Rule>> {
        let mut rules = self.rules_with_all_channels(ids).await?;
        let inactive = self.inactive_channels(&rules).await?;
        (rules.iter_mut()).for_each(|rule| rule.remove_channels(|id| inactive.contains(id)));
        Ok(rules)
    }

    /// As [`rules`](Self::rules), for more of them than should be in memory at once.
    pub async fn for_each_rule(&mut self, ids: &[Id], mut visit: impl FnMut(Rule)) -> Result<()> {
        for ids in ids.chunks(RULES_PER_READ) {
            self.rules(ids).await?.into_iter().for_each(&mut visit);
        }
        Ok(())
    }

    /// Whether each of these subscriptions has a rule that meets the condition. It stops reading at the
    /// first that does not.
    pub async fn all_are_active_and(
        &mut self,
        ids: &[Id],
        condition: impl Fn(&Rule) -> bool,
    ) -> Result<bool> {
        for ids in ids.chunks(RULES_PER_READ) {
            let active = self.rules(ids).await?;
            if active.len() < ids.len() || !active.iter().all(&condition) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub async fn count_rules(
        &mut self,
        ids: &[Id],
        is_counted: impl Fn(&Rule) -> bool,
    ) -> Result<usize> {
        let mut count = 0;
        (self.for_each_rule(ids, |rule| count += usize::from(is_counted(&rule)))).await?;
        Ok(count)
    }

    pub(in crate::store) async fn rules_with_all_channels(
        &mut self,
        ids: &[Id],
    ) -> Result<Vec<Rule>> {
        // With `deleted_at IS NULL` and stale statistics, PostgreSQL scans that partial index whole.
        let sql = "SELECT s.id, s.owner, s.version, s.expression_version, coalesce(u.admin, 0) AS owner_is_admin, s.event_type, s.sources, s.xpath, s.channels,
                       s.hold, CASE WHEN s.repeat BETWEEN 1 AND o.min_repeat THEN o.min_repeat ELSE s.repeat END AS repeat,
                       s.restored, s.frequency, s.watch, s.restore_when, s.namespaces, s.strict,
                       s.time_dependent, s.on_gone, s.escalate_after, s.escalate_channels, s.flapping_episodes,
                       s.flapping_within, s.severity, s.levels, s.group_rule, s.inhibited_by, s.moments,
                       q.degraded, q.throttle_gap, q.throttle_merges, q.expedited_gather,
                       s.deliver, CASE WHEN s.deliver IS NOT NULL THEN (SELECT time_zone FROM owners WHERE id = s.owner) END AS time_zone,
                       q.expedited_frequency, (SELECT count(*) FROM links l WHERE l.subscription = s.id) AS is_link
                FROM subscriptions s LEFT JOIN users u ON u.id = s.owner LEFT JOIN expectation_states q ON q.subscription = s.id
                     LEFT JOIN owners o ON o.id = s.owner
                WHERE s.id IN (…) AND s.paused = 0 AND coalesce(s.deleted_at, 0) = 0
                  AND (u.status = 'active' OR EXISTS (SELECT 1 FROM members m WHERE m.team = s.team))";
        let mut rules: Vec<Rule> = self.all_in(sql, &[], ids).await?;
        self.fill_in_access(&mut rules).await?;
        Ok(rules)
    }

    /// The channels that these rules name, and that can't be notified.
    pub(super) async fn inactive_channels(
        &mut self,
        rules: &[impl Borrow<Rule> + Sync],
    ) -> Result<HashSet<Id>> {
        let lists = Vec::from_iter(rules.iter().flat_map(|rule| rule.borrow().channel_lists()));
        // An owner's many subscriptions mostly have the same channels.
        let distinct = lists
            .chunk_by(|one, other| one == other)
            .map(|same| &same[0]);
        let mut inactive: HashSet<Id> = distinct.flat_map(|list| list.iter().copied()).collect();
        let sql = "SELECT c.id FROM channels c WHERE c.id IN (…) AND c.state = 'active'
                   AND NOT EXISTS (SELECT 1 FROM users u WHERE u.email = lower(c.address) AND u.status = 'disabled')";
        let active: Vec<(Id,)> = self
            .all_in(sql, &[], &Vec::from_iter(inactive.iter().copied()))
            .await?;
        active.iter().for_each(|(id,)| _ = inactive.remove(id));
        Ok(inactive)
    }

    /// The rules of the subscriptions that use `ago()`.
    pub async fn rules_with_ago(&mut self) -> Result<Vec<Rule>> {
        let sql = "SELECT id FROM subscriptions WHERE moments NOT IN ('', '0') AND paused = 0 AND deleted_at IS NULL";
        let ids: Vec<Id> = self.values(sql, &[]).await?;
        self.rules(&ids).await
    }

    /// Whether the subscriptions have been at this version. After a restore they may not have been.
    pub async fn has_had_version(&mut self, version: Id) -> Result<bool> {
        let sql = "SELECT id FROM subscription_versions WHERE id = $1";
        Ok(version == Id::default() || self.exists(sql, &[&version]).await?)
    }

    pub async fn catch_up(&mut self) -> Result<CatchUp> {
        let sql = "SELECT subscriptions_version, caught_up_version, catch_up_target, catch_up_cursor FROM installation";
        self.one(sql, &[]).await
    }
}

impl Tx {
    pub async fn put_catch_up(&mut self, progress: CatchUp) -> Result<()> {
        // A pass may outlive a failover to a replica that lacks its target. No filter could reach that.
        let sql = "UPDATE installation SET caught_up_version = $1, catch_up_target = $2, catch_up_cursor = $3
            WHERE subscriptions_version >= $2";
        self.run(
            sql,
            &[
                &progress.caught_up_version,
                &progress.catch_up_target,
                &progress.catch_up_cursor,
            ],
        )
        .await
    }
}
