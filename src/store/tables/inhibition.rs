//! The causes that hold incidents back, and the notices that wait in case one arrives.

use std::collections::{BTreeMap, BTreeSet};

use super::notices::{HELD_PREFIX, PaceKey};
use crate::engine::inhibition::{Causes, Inhibition, InhibitionWait, Inhibitor, WantedCauses};
use crate::model::{Id, Span, Time};
use crate::store::db::columns::row;
use crate::store::{Db, IncidentRecord, Result, Tx};

const INCIDENTS_PER_STEP: i64 = 1000;

/// An incident that can be a cause. One that closed at once was never open.
const IS_OPEN: &str = "c.closed_at IS NULL AND c.phase = 'open'";
const WAS_OPEN: &str = "c.closed_at IS NOT NULL AND c.ending <> 'news'";

impl Db {
    pub(super) async fn load_causes(
        &mut self,
        causes: &mut Causes,
        wanted: WantedCauses,
        now: Time,
    ) -> Result<()> {
        let mut keys_by_subscription: BTreeMap<(Id, Id), Vec<&str>> = BTreeMap::new();
        for (owner, (subscription, key)) in &wanted {
            let keys = keys_by_subscription.entry((*owner, *subscription));
            keys.or_default().push(key);
        }
        for ((owner, subscription), keys) in keys_by_subscription {
            let gather = self.owner(owner).await?.profile.gather;
            let select = "SELECT c.key, c.id, c.closed_at FROM incidents c
                          WHERE c.owner = $1 AND c.subscription = $2 AND c.key IN (…)";
            let (open, closed) = (
                format!("{select} AND {IS_OPEN}"),
                format!("{select} AND {WAS_OPEN} AND c.closed_at > $3"),
            );
            let mut found: Vec<(String, Id, Option<Time>)> =
                self.all_in(&open, &[&owner, &subscription], &keys).await?;
            found.extend(
                (self.all_in(&closed, &[&owner, &subscription, &(now - gather)], &keys)).await?,
            );
            for (key, cause, closed_at) in found {
                let known = causes.entry((owner, (subscription, key))).or_default();
                let until = closed_at.map(|at| at + gather);
                *known =
                    Inhibition::longest(known.iter().copied().chain([Inhibition { cause, until }]));
            }
        }
        for key in wanted {
            causes.entry(key).or_default();
        }
        Ok(())
    }

    /// A subscription's incidents that were open at some time from `since` on.
    pub async fn causes_since(
        &mut self,
        owner: Id,
        subscription: Id,
        since: Time,
    ) -> Result<Vec<IncidentRecord>> {
        let select = "SELECT c.* FROM incidents c WHERE c.owner = $1 AND c.subscription = $2";
        let sql = format!(
            "{select} AND {IS_OPEN} UNION ALL {select} AND {WAS_OPEN} AND c.closed_at >= $3"
        );
        self.all(&sql, &[&owner, &subscription, &since]).await
    }

    /// The `inhibited_by` of each of an owner's subscriptions that has one.
    pub async fn inhibitors_of(&mut self, owner: Id) -> Result<Vec<(Id, Vec<Inhibitor>)>> {
        let sql = "SELECT id, inhibited_by FROM subscriptions
                   WHERE owner = $1 AND inhibited_by IS NOT NULL AND deleted_at IS NULL";
        let rows: Vec<(Id, String)> = self.all(sql, &[&owner]).await?;
        let read = |(id, json): (Id, String)| (id, serde_json::from_str(&json).unwrap_or_default());
        Ok(rows.into_iter().map(read).collect())
    }

    /// How many open incidents this one holds back.
    pub async fn count_inhibited(&mut self, cause: Id) -> Result<i64> {
        let sql = "SELECT count(*) FROM incidents WHERE inhibitor = $1 AND closed_at IS NULL";
        self.value(sql, &[&cause]).await
    }

    /// The causes that still hold incidents back, though they have closed or changed hands.
    pub async fn ended_causes(&mut self) -> Result<Vec<Id>> {
        let sql = "SELECT DISTINCT held.inhibitor FROM (
                       SELECT DISTINCT inhibitor, owner FROM incidents
                       WHERE inhibitor IS NOT NULL AND closed_at IS NULL AND inhibited_until IS NULL) AS held
                   LEFT JOIN incidents c ON c.id = held.inhibitor AND c.owner = held.owner AND c.closed_at IS NULL
                   WHERE c.id IS NULL";
        self.values(sql, &[]).await
    }

    /// The owners who have held notices, each with their `gather` and the time of the oldest.
    pub async fn owners_with_held_notices(&mut self) -> Result<Vec<(Id, Span, Time)>> {
        let sql = "SELECT o.id, o.gather, w.since FROM (
                       SELECT owner, min(since) AS since FROM inhibition_waits GROUP BY owner) AS w
                   JOIN owners o ON o.id = w.owner";
        self.all(sql, &[]).await
    }

    /// Some of the owner's incidents with held notices whose cause has arrived, each with that cause.
    pub async fn arrived_causes(&mut self, owner: Id) -> Result<BTreeMap<Id, Id>> {
        let sql = "SELECT cause, min(since) FROM inhibition_waits WHERE owner = $1 AND cause > 0 GROUP BY cause";
        let awaited: Vec<(Id, Time)> = self.all(sql, &[&owner]).await?;
        let select = "SELECT w.incident, c.id FROM incidents c CROSS JOIN inhibition_waits w
            WHERE c.owner = $1 AND c.subscription = $2 AND w.owner = $1 AND w.cause = $2 AND w.key = c.key";
        let sql = format!(
            "{select} AND {IS_OPEN} UNION ALL {select} AND {WAS_OPEN} AND c.closed_at >= $3 AND c.closed_at >= w.since LIMIT $4"
        );
        let mut arrived = BTreeMap::new();
        for (cause, since) in awaited {
            let rows = self
                .all::<(Id, Id)>(&sql, &[&owner, &cause, &since, &INCIDENTS_PER_STEP])
                .await?;
            arrived.extend(rows);
        }
        Ok(arrived)
    }
}

impl Tx {
    pub(super) async fn add_inhibition_waits(
        &mut self,
        waits: &[InhibitionWait],
        now: Time,
    ) -> Result<()> {
        let mut rows = Vec::new();
        for wait in waits {
            let row = |cause: Id, key: &str| row![wait.incident, wait.owner, now, cause, key];
            rows.extend(wait.causes.iter().map(|(cause, key)| row(*cause, key)));
            rows.extend(wait.causes.is_empty().then(|| row(Id::default(), "")));
        }
        let sql = "INSERT INTO inhibition_waits (incident, owner, since, cause, key) VALUES (…)";
        self.run_rows(sql, rows).await
    }

    /// Has these causes' incidents checked again.
    pub async fn wake_inhibited(&mut self, causes: &[Id], now: Time) -> Result<()> {
        let sql = "UPDATE incidents SET inhibited_until = $1, due_at = $1
                   WHERE inhibitor IN (…) AND closed_at IS NULL AND inhibited_until IS NULL";
        self.run_in(sql, &[&now], causes).await
    }

    /// What is left of these incidents' held notices waits for no cause any more.
    pub async fn stop_awaiting_causes(&mut self, incidents: &[Id]) -> Result<()> {
        let sql = "UPDATE inhibition_waits SET cause = 0 WHERE incident IN (…)";
        self.run_in(sql, &[], incidents).await
    }

    /// Releases the oldest of an owner's held notices that were made up to `until`.
    pub async fn release_oldest_held_notices(&mut self, owner: Id, until: Time) -> Result<()> {
        let sql = "SELECT incident, since FROM inhibition_waits WHERE owner = $1 AND since <= $2 ORDER BY since, incident LIMIT $3";
        let due: Vec<(Id, Time)> = self
            .all(sql, &[&owner, &until, &INCIDENTS_PER_STEP])
            .await?;
        let (Some((_, oldest)), Some((_, newest))) = (due.first(), due.last()) else {
            return Ok(());
        };
        let incidents = BTreeSet::from_iter(due.iter().map(|(incident, _)| *incident));
        (self.release_held_notices(&Vec::from_iter(incidents), *newest, *oldest)).await
    }

    /// Moves these incidents' held notices, if made up to `until`, into their queues. They count as
    /// having waited there since `waiting_since`.
    pub(super) async fn release_held_notices(
        &mut self,
        incidents: &[Id],
        until: Time,
        waiting_since: Time,
    ) -> Result<()> {
        let sql =
            "DELETE FROM inhibition_waits WHERE incident IN (…) AND since <= $1 RETURNING incident";
        let held: Vec<(Id,)> = self.all_in(sql, &[&until], incidents).await?;
        let held = Vec::from_iter(BTreeSet::from_iter(held.into_iter().map(|row| row.0)));
        let sql = format!(
            "UPDATE notices SET pace = replace(pace, '{HELD_PREFIX}', '')
             WHERE incident IN (…) AND at <= $1 AND pace LIKE '{HELD_PREFIX}%'
             RETURNING CASE WHEN recipients IS NULL THEN channel END, pace"
        );
        let released: Vec<(Option<Id>, PaceKey)> = self.all_in(&sql, &[&until], &held).await?;
        let queues = released
            .into_iter()
            .filter_map(|(channel, PaceKey(pace))| Some((channel?, pace)));
        self.mark_queues_waiting(queues.collect(), waiting_since)
            .await
    }
}
