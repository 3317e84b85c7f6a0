//! An owner's incidents: in groups, in lists and over time.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::engine::Phase;
use crate::model::{Id, Severity, Span, Time};
use crate::store::db::rows::{flatten, from_row};
use crate::store::page::first_by_key;
use crate::store::{Db, IncidentRecord, Page, Result};
use crate::xml::Event;

/// A subscription's incidents that are open, or those that are held.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct IncidentGroup {
    pub owner: Id,
    pub subscription: Id,
    pub phase: Phase,
    pub count: i64,
    pub acknowledged: i64,
    /// Of the unacknowledged ones, how many a mute covers, and how many others are held back.
    pub muted: i64,
    pub held_back: i64,
    pub oldest: Id,
    pub newest: Id,
}

from_row! { IncidentGroup { owner, subscription, phase, count, acknowledged, muted, held_back, oldest, newest } }

impl IncidentGroup {
    /// How many incidents wait for somebody: not acknowledged, muted or held back.
    pub fn needing_attention(&self) -> i64 {
        (self.count - self.acknowledged - self.muted - self.held_back).max(0)
    }
}

/// The incidents that a user has selected.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    pub incidents: Vec<Id>,
    /// Subscriptions, each with the newest of its selected incidents.
    pub groups: Vec<(Id, Id)>,
}

/// How many incidents began and closed in a stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bucket {
    pub start: Time,
    pub began: i64,
    pub closed: i64,
}

from_row! { Bucket { start, began, closed } }

struct EventWithId {
    id: Id,
    event: Event,
}

from_row! { EventWithId { id; event: flatten } }

/// A condition to append, which leaves a query's plan alone when it asks for any severity.
fn and_severity(severity: Option<Severity>) -> String {
    severity.map_or(String::new(), |severity| {
        format!("AND severity = '{severity}'")
    })
}

/// A list shows values from many events, so it skips larger ones.
const MAX_LISTED_EVENT_BYTES: i64 = 64 << 10;

impl Db {
    /// Unlike [`Db::incident`], finds held incidents too.
    pub async fn any_incident(&mut self, owners: &[Id], id: Id) -> Result<Option<IncidentRecord>> {
        let sql = "SELECT * FROM incidents WHERE id = $1 AND owner IN (…)";
        Ok(self.all_in(sql, &[&id], owners).await?.pop())
    }

    pub async fn incident_groups(
        &mut self,
        owners: &[Id],
        severity: Option<Severity>,
    ) -> Result<Vec<IncidentGroup>> {
        let sql = format!("SELECT owner, subscription, phase, count(*) AS count, count(acknowledged_at) AS acknowledged,
                          CAST(0 AS BIGINT) AS muted, CAST(0 AS BIGINT) AS held_back, min(id) AS oldest, max(id) AS newest
                   FROM incidents WHERE owner = $1 AND closed_at IS NULL {} GROUP BY subscription, phase, owner", and_severity(severity));
        let mut groups: Vec<IncidentGroup> = self.all_by_owner(&sql, owners, &[]).await?;
        // A query of its own lets the first read nothing but an index.
        let sql = format!("SELECT subscription, count(*), count(muted_until) FROM incidents
                   WHERE owner = $1 AND closed_at IS NULL AND (muted_until IS NOT NULL OR inhibitor IS NOT NULL)
                     AND phase = 'open' AND acknowledged_at IS NULL {} GROUP BY subscription", and_severity(severity));
        let suppressed: Vec<(Id, i64, i64)> = self.all_by_owner(&sql, owners, &[]).await?;
        let suppressed: HashMap<Id, (i64, i64)> = (suppressed.into_iter())
            .map(|(subscription, all, muted)| (subscription, (muted, all - muted)))
            .collect();
        for group in groups.iter_mut().filter(|one| one.phase == Phase::Open) {
            let counts = suppressed.get(&group.subscription).copied();
            (group.muted, group.held_back) = counts.unwrap_or_default();
        }
        Ok(groups)
    }

    /// Newest first.
    pub async fn incidents_in_group(
        &mut self,
        group: &IncidentGroup,
        severity: Option<Severity>,
        page: Page,
    ) -> Result<Vec<IncidentRecord>> {
        let end = page.below().min(Id(group.newest.0 + 1));
        let sql = format!("SELECT * FROM incidents WHERE owner = $1 AND closed_at IS NULL AND subscription = $2 AND phase = $3
                       AND id >= $4 AND id < $5 {} ORDER BY id DESC LIMIT $6", and_severity(severity));
        self.all(
            &sql,
            &[
                &group.owner,
                &group.subscription,
                &group.phase,
                &group.oldest,
                &end,
                &page.limit,
            ],
        )
        .await
    }

    /// A subscription's open incidents that nobody has acknowledged, from `newest` down.
    pub async fn unacknowledged_incidents(
        &mut self,
        owners: &[Id],
        subscription: Id,
        newest: Id,
        limit: i64,
    ) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM incidents WHERE owner = $1 AND closed_at IS NULL AND subscription = $2
                       AND phase = 'open' AND id <= $3 AND acknowledged_at IS NULL ORDER BY id DESC LIMIT $4";
        let ids: Vec<(Id,)> = self
            .all_by_owner(sql, owners, &[&subscription, &newest, &limit])
            .await?;
        let ids = ids.into_iter().map(|id| id.0).collect();
        Ok(first_by_key(ids, limit, |id| Reverse(*id)))
    }

    /// The most recently closed first.
    pub async fn closed_incidents(
        &mut self,
        owners: &[Id],
        severity: Option<Severity>,
        page: Page,
    ) -> Result<Vec<IncidentRecord>> {
        let after = page.below();
        let closed_at = match page.after {
            Some(id) => self
                .any_incident(owners, id)
                .await?
                .and_then(|last| last.state.closed_at),
            None => Some(Time(i64::MAX)),
        };
        let sql = format!("SELECT * FROM incidents WHERE owner = $1 AND closed_at IS NOT NULL AND (closed_at, id) < ($2, $3) {}
                   ORDER BY closed_at DESC, id DESC LIMIT $4", and_severity(severity));
        let incidents: Vec<IncidentRecord> = self
            .all_by_owner(&sql, owners, &[&closed_at, &after, &page.limit])
            .await?;
        Ok(first_by_key(incidents, page.limit, |incident| {
            Reverse((incident.state.closed_at, incident.id))
        }))
    }

    pub async fn first_incident_time(&mut self, owners: &[Id]) -> Result<Option<Time>> {
        let sql = "SELECT min(began_at) FROM incidents WHERE owner = $1 AND phase <> 'held'";
        let times: Vec<(Option<Time>,)> = self.all_by_owner(sql, owners, &[]).await?;
        Ok(times.into_iter().filter_map(|time| time.0).min())
    }

    /// Buckets of one `width` from `start`, up to the one that holds `end`.
    pub async fn incidents_over_time(
        &mut self,
        owners: &[Id],
        start: Time,
        width: Span,
        end: Time,
    ) -> Result<Vec<Bucket>> {
        // Counting ranges of an index is many times faster than sorting its entries into groups.
        let sql = "WITH RECURSIVE buckets (start) AS (
                       SELECT CAST($2 AS BIGINT) UNION ALL SELECT start + $3 FROM buckets WHERE start + $3 <= $4)
                   SELECT start,
                       (SELECT count(*) FROM incidents WHERE owner = $1 AND phase <> 'held'
                            AND began_at >= start AND began_at < start + $3) AS began,
                       (SELECT count(*) FROM incidents WHERE owner = $1
                            AND closed_at >= start AND closed_at < start + $3) AS closed
                   FROM buckets ORDER BY start";
        let mut buckets: Vec<Bucket> = self
            .all_by_owner(sql, owners, &[&start, &width, &end])
            .await?;
        buckets.sort_by_key(|bucket| bucket.start);
        let sum = |of_owners: &[Bucket]| Bucket {
            start: of_owners[0].start,
            began: of_owners.iter().map(|bucket| bucket.began).sum(),
            closed: of_owners.iter().map(|bucket| bucket.closed).sum(),
        };
        Ok(buckets
            .chunk_by(|a, b| a.start == b.start)
            .map(sum)
            .collect())
    }

    /// When an event's copy was made.
    pub async fn event_time(&mut self, id: Id) -> Result<Option<Time>> {
        let sql = "SELECT created_at FROM events WHERE id = $1";
        Ok(self.values(sql, &[&id]).await?.pop())
    }

    pub async fn event_copy(&mut self, id: Id) -> Result<Option<Event>> {
        let sql = "SELECT * FROM events WHERE id = $1";
        self.optional(sql, &[&id]).await
    }

    /// Those of these copies that are small enough for a list.
    pub async fn small_event_copies(&mut self, ids: &[Id]) -> Result<HashMap<Id, Event>> {
        let sql = "SELECT * FROM events WHERE id IN (…) AND octet_length(xml) <= $1";
        self.small_events(sql, ids).await
    }

    /// The present events of these incidents' things, if small enough for a list, by incident.
    pub async fn small_present_events(&mut self, incidents: &[Id]) -> Result<HashMap<Id, Event>> {
        let sql = "SELECT i.id, i.event_type, i.key, t.xml FROM incidents i CROSS JOIN sources s CROSS JOIN things t
                   WHERE i.id IN (…) AND s.event_type = i.event_type AND t.source = s.id AND t.key = i.key
                       AND t.leads = 1 AND i.is_group = 0 AND octet_length(t.xml) <= $1";
        self.small_events(sql, incidents).await
    }

    async fn small_events(&mut self, sql: &str, ids: &[Id]) -> Result<HashMap<Id, Event>> {
        let found: Vec<EventWithId> = self.all_in(sql, &[&MAX_LISTED_EVENT_BYTES], ids).await?;
        Ok(found.into_iter().map(|row| (row.id, row.event)).collect())
    }
}
