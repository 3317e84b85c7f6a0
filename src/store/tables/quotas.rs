//! What owners use of their quotas. A team shares the quotas of its *quota owner*, the user who
//! made it or has taken it over, unless that is an admin.

use super::notices::EXTRA_COPIES;
use crate::model::{Id, Span, Time};
use crate::store::db::rows::from_row;
use crate::store::{Db, Result, Tx};

/// The owners who share the quotas of the owner `$1`, that one included.
const SHARING_OWNERS: &str = "(
    SELECT coalesce(quota_owner, id) FROM owners WHERE id = $1
    UNION ALL
    SELECT id FROM owners WHERE quota_owner = (SELECT coalesce(quota_owner, id) FROM owners WHERE id = $1))";
/// A condition on the owner `o`.
const HAS_QUOTAS: &str = "NOT EXISTS (SELECT 1 FROM users u WHERE u.id = o.id AND u.admin = 1)";
/// How many of the oldest and of the newest due timers are looked at.
const TIMERS_PER_READ: i64 = 1000;

#[derive(Clone, Copy, Default)]
pub(crate) struct SubscriptionUsage {
    pub subscriptions: i64,
    pub unindexed: i64,
    pub terms: i64,
}

from_row! { SubscriptionUsage { subscriptions, unindexed, terms } }

/// The notices that wait for one channel or, with the ID of their owner, for their fan-out.
pub(crate) struct WaitingCount {
    pub channel: Id,
    pub quota_owner: Id,
    pub notices: i64,
}

from_row! { WaitingCount { channel, quota_owner, notices } }

impl Db {
    pub async fn subscription_usage(&mut self, owner: Id) -> Result<SubscriptionUsage> {
        let sql = format!(
            "SELECT count(*) AS subscriptions, count(nullif(unindexed, 0)) AS unindexed,
                 CAST(coalesce(sum(terms), 0) AS BIGINT) AS terms
             FROM subscriptions WHERE deleted_at IS NULL AND owner IN {SHARING_OWNERS}"
        );
        self.one(&sql, &[&owner]).await
    }

    /// Leaves out a team's channels for the addresses of its members.
    pub async fn channel_usage(&mut self, owner: Id) -> Result<i64> {
        let sql = format!(
            "SELECT count(*) FROM channels c WHERE state <> 'deleted' AND owner IN {SHARING_OWNERS}
             AND NOT EXISTS (
                 SELECT 1 FROM users u JOIN members m ON m.user_id = u.id
                 WHERE c.kind = 'email' AND u.email = lower(c.address) AND m.team = c.owner)"
        );
        self.value(&sql, &[&owner]).await
    }

    /// Those of these owners who, with those who share their quotas, have more than `quota`
    /// incidents that are open or held.
    pub async fn owners_over_quota(&mut self, owners: &[Id], quota: i64) -> Result<Vec<Id>> {
        let sql = "SELECT o.id FROM owners o WHERE o.id IN (…) AND $1 < (
            SELECT count(*) FROM incidents WHERE closed_at IS NULL AND owner = coalesce(o.quota_owner, o.id)) + (
            SELECT count(*) FROM owners team CROSS JOIN incidents i
            WHERE team.quota_owner = coalesce(o.quota_owner, o.id) AND i.owner = team.id AND i.closed_at IS NULL)";
        let found: Vec<(Id,)> = self.all_in(sql, &[&quota], owners).await?;
        Ok(found.into_iter().map(|owner| owner.0).collect())
    }

    /// The quota owners whose reminders are slowed, or who have a timer among the next due by `at`.
    pub async fn quota_owners_with_reminders(&mut self, at: Time) -> Result<Vec<Id>> {
        let due = "SELECT owner FROM incidents WHERE due_at <= $1 ORDER BY due_at";
        let sql = format!(
            "SELECT coalesce(quota_owner, id) FROM owners o WHERE {HAS_QUOTAS} AND id IN (
                 SELECT owner FROM ({due} LIMIT $2) AS oldest
                 UNION SELECT owner FROM ({due} DESC LIMIT $2) AS newest)
             UNION SELECT coalesce(quota_owner, id) FROM owners WHERE min_repeat > 0"
        );
        self.values(&sql, &[&at, &TIMERS_PER_READ]).await
    }

    /// For each `repeat`, how many notices the unacknowledged incidents make each time.
    pub async fn reminder_loads(&mut self, owner: Id) -> Result<Vec<(Span, i64)>> {
        let sql = format!(
            "SELECT s.repeat, CAST(sum(1 + length(i.channels) - length(replace(i.channels, ' ', ''))) AS BIGINT)
             FROM owners o CROSS JOIN incidents i CROSS JOIN subscriptions s
             WHERE o.id IN {SHARING_OWNERS} AND {HAS_QUOTAS} AND i.owner = o.id AND i.closed_at IS NULL
               AND i.acknowledged_at IS NULL AND i.channels <> '' AND s.id = i.subscription AND s.repeat > 0
             GROUP BY s.repeat"
        );
        self.all(&sql, &[&owner]).await
    }

    /// The shortest time between reminders that the owner's quota allows now. Zero for no limit.
    pub async fn min_repeat(&mut self, owner: Id) -> Result<Span> {
        let sql = "SELECT min_repeat FROM owners WHERE id = $1";
        self.value(sql, &[&owner]).await
    }

    /// The owner, and the teams that share its quotas.
    pub async fn owners_sharing_quotas(&mut self, owner: Id) -> Result<Vec<Id>> {
        let sql = format!("SELECT id FROM owners WHERE id IN {SHARING_OWNERS} ORDER BY id");
        self.values(&sql, &[&owner]).await
    }

    /// The notices that are in no report yet, of all owners who have quotas.
    pub async fn waiting_counts(&mut self) -> Result<Vec<WaitingCount>> {
        let sql = format!(
            "SELECT n.channel, coalesce(o.quota_owner, o.id) AS quota_owner, n.notices FROM (
                 SELECT channel, count(*) AS notices FROM notices WHERE report IS NULL GROUP BY channel
                 UNION ALL
                 SELECT channel, CAST(sum({EXTRA_COPIES}) AS BIGINT) FROM notices WHERE recipients IS NOT NULL GROUP BY channel
             ) AS n LEFT JOIN channels c ON c.id = n.channel JOIN owners o ON o.id = coalesce(c.owner, n.channel)
             WHERE {HAS_QUOTAS}"
        );
        self.all(&sql, &[]).await
    }
}

impl Tx {
    pub async fn share_quotas(&mut self, team: Id, user: Id) -> Result<()> {
        let sql = "UPDATE owners SET quota_owner = $2, min_repeat = (SELECT min_repeat FROM owners WHERE id = $2)
                   WHERE id = $1";
        self.run(sql, &[&team, &user]).await
    }

    /// Ends a team's share in a user's quotas, and returns whether it had one.
    pub async fn stop_sharing_quotas(&mut self, team: Id, user: Id) -> Result<bool> {
        let sql = "UPDATE owners SET quota_owner = NULL WHERE id = $1 AND quota_owner = $2";
        let has_shared = self.count_changed(sql, &[&team, &user]).await? > 0;
        if has_shared {
            // Budgets learn who pays for a subscription only from its next version.
            self.renew_subscriptions_of(team).await?;
        }
        Ok(has_shared)
    }

    pub async fn set_min_repeat(&mut self, owner: Id, min_repeat: Span) -> Result<()> {
        let sql = format!("UPDATE owners SET min_repeat = $2 WHERE id IN {SHARING_OWNERS}");
        self.run(&sql, &[&owner, &min_repeat]).await
    }

    /// Makes the incidents due whose reminders were planned with a longer `min_repeat` than this.
    pub async fn replan_reminders(&mut self, owner: Id, min_repeat: Span, now: Time) -> Result<()> {
        let sql = format!(
            "UPDATE incidents SET due_at = $2 WHERE owner IN {SHARING_OWNERS} AND closed_at IS NULL
             AND due_at > $3 + (SELECT s.repeat FROM subscriptions s WHERE s.id = incidents.subscription AND s.repeat > 0)"
        );
        self.run(&sql, &[&owner, &now, &(now + min_repeat)]).await
    }
}
