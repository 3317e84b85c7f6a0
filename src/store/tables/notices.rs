//! Notices, and the copies of their events.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::engine::{Changeset, Detail, Ending, NewNotice, ReportPace};
use crate::model::{Id, NoticeKind, Time};
use crate::store::db::columns::{Cell, row, stored_as};
use crate::store::db::rows::{Row, flatten, from_row};
use crate::store::{Db, Page, Result, Tx};
use crate::xml::Event;

/// A [`ReportPace`] as the key of a notice queue: `frequency/gather`, and then any `/hours`.
/// The key of held notices, which have no queue, starts with [`HELD_PREFIX`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct PaceKey(pub ReportPace);

pub(super) const HELD_PREFIX: &str = "held ";

stored_as!(
    PaceKey,
    Text,
    |&PaceKey(pace)| {
        if pace == ReportPace::default() {
            return Some("/".into());
        }
        let frequency = pace.frequency.map(String::from).unwrap_or_default();
        let gather = pace.gather.map(String::from).unwrap_or_default();
        let hours = pace
            .hours
            .map(|hours| format!("/{hours}"))
            .unwrap_or_default();
        let held = if pace.is_held { HELD_PREFIX } else { "" };
        Some(format!("{held}{frequency}/{gather}{hours}").into())
    },
    |text| {
        let (is_held, text) = (
            text.starts_with(HELD_PREFIX),
            text.trim_start_matches(HELD_PREFIX),
        );
        let (frequency, rest) = text.split_once('/').ok_or("it has no slash")?;
        let (gather, hours) = rest.split_once('/').unwrap_or((rest, ""));
        let hours = (!hours.is_empty()).then(|| hours.parse()).transpose()?;
        let (frequency, gather) = (frequency.parse().ok(), gather.parse().ok());
        Ok(PaceKey(ReportPace {
            frequency,
            gather,
            hours,
            is_held,
        }))
    }
);

#[derive(Clone)]
pub(crate) struct ReportedNotice {
    pub id: Id,
    pub kind: NoticeKind,
    pub at: Time,
    pub subscription: Id,
    /// `None` for a notice that is about no thing.
    pub incident: Option<Id>,
    pub began_at: Option<Time>,
    /// When and how the incident has ended by now.
    pub closed_at: Option<Time>,
    pub ending: Option<Ending>,
    pub pace: PaceKey,
    /// Whether the incident is open and unacknowledged now.
    pub awaits_acknowledgement: bool,
    /// The earlier report that announced the incident on this channel.
    pub opening_report: Option<Id>,
    pub detail: Option<Detail>,
    pub degraded: bool,
    pub origin: Option<Time>,
    /// Without an incident the event has no XML, and its type and key say what the notice is about.
    pub event: Event,
    /// The event before it, if the notice is about a change.
    pub previous_xml: Option<String>,
    /// How many open incidents its incident holds back now; 0 once it has closed.
    pub inhibits: i64,
}

from_row! { Event { event_type, key, xml } }
from_row! { ReportedNotice {
    id, kind, at, subscription, incident, began_at, awaits_acknowledgement, opening_report, detail,
    degraded, origin, closed_at, ending, pace, previous_xml, inhibits; event: flatten
} }

/// For a notice that awaits its fan-out: how many recipients it has beyond the first.
pub(super) const EXTRA_COPIES: &str = "length(recipients) - length(replace(recipients, ' ', ''))";

/// Selects [`ReportedNotice`]s. A condition on the notice `n` follows.
pub(super) const REPORTED_NOTICES: &str = "
    SELECT n.id, n.report, n.kind, n.at, n.subscription, n.incident, n.detail, n.degraded, n.origin, i.began_at,
           i.closed_at, i.ending, n.pace, e.event_type, e.key, e.xml, e.previous_xml,
           (SELECT count(*) FROM incidents h
            WHERE h.inhibitor = n.incident AND h.closed_at IS NULL AND i.closed_at IS NULL) AS inhibits,
           CAST(CASE WHEN i.phase = 'open' AND i.acknowledged_at IS NULL THEN 1 ELSE 0 END AS BIGINT)
               AS awaits_acknowledgement,
           (SELECT nullif(o.report, n.report) FROM notices o
            WHERE o.incident = n.incident AND o.channel = n.channel AND o.kind IN ('matched', 'flapping')
            ORDER BY o.id LIMIT 1) AS opening_report
    FROM notices n JOIN events e ON e.id = n.event LEFT JOIN incidents i ON i.id = n.incident";

pub(super) fn pace(row: &Row) -> Result<ReportPace> {
    row.get("pace").map(|PaceKey(pace)| pace)
}

pub(super) const NOTICE_COLUMNS: &str =
    "id, channel, subscription, incident, event, kind, at, pace, detail, degraded, origin";

pub(super) fn notice_row(notice: &NewNotice, id: Id, channel: Id, at: Time) -> [Cell; 11] {
    let detail = Some(&notice.detail).filter(|detail| **detail != Detail::default());
    row![
        id,
        channel,
        notice.subscription,
        notice.incident,
        notice.event,
        notice.kind,
        at,
        PaceKey(notice.pace),
        detail.cloned(),
        notice.degraded,
        notice.origin,
    ]
}

impl Db {
    pub(in crate::store) async fn pace_of(&mut self, subscription: Id) -> Result<ReportPace> {
        let sql = "SELECT s.frequency, s.deliver, q.expedited_gather, q.expedited_frequency
                FROM subscriptions s LEFT JOIN expectation_states q ON q.subscription = s.id WHERE s.id = $1";
        self.one(sql, &[&subscription]).await
    }

    pub async fn notices_of_report(
        &mut self,
        report: Id,
        page: Page,
    ) -> Result<Vec<ReportedNotice>> {
        let sql =
            format!("{REPORTED_NOTICES} WHERE n.report = $1 AND n.id > $2 ORDER BY n.id LIMIT $3");
        self.all(&sql, &[&report, &page.above(), &page.limit]).await
    }

    /// All notices of these reports, by report.
    pub async fn notices_of_reports(
        &mut self,
        reports: &[Id],
    ) -> Result<HashMap<Id, Vec<ReportedNotice>>> {
        let sql = format!(
            "{REPORTED_NOTICES} WHERE n.report IS NOT NULL AND n.report IN (…) ORDER BY n.report, n.id"
        );
        self.all_grouped(&sql, "report", &[], reports).await
    }

    /// A report's oldest notices of one kind.
    pub async fn notices_of_kind(
        &mut self,
        report: Id,
        kind: NoticeKind,
        limit: usize,
    ) -> Result<Vec<ReportedNotice>> {
        let sql = format!(
            "{REPORTED_NOTICES} WHERE n.report = $1 AND n.kind = $2 ORDER BY n.id LIMIT $3"
        );
        self.all(&sql, &[&report, &kind, &(limit as i64)]).await
    }

    pub async fn count_notices_by_kind(
        &mut self,
        report: Id,
    ) -> Result<BTreeMap<NoticeKind, usize>> {
        let sql = "SELECT kind, count(*) FROM notices WHERE report = $1 GROUP BY kind";
        let counts: Vec<(NoticeKind, i64)> = self.all(sql, &[&report]).await?;
        let counts = counts.into_iter();
        Ok(counts.map(|(kind, n)| (kind, n as usize)).collect())
    }

    pub async fn count_waiting_notices(&mut self) -> Result<i64> {
        let sql = format!(
            "SELECT (SELECT count(*) FROM notices WHERE report IS NULL)
                 + (SELECT CAST(coalesce(sum({EXTRA_COPIES}), 0) AS BIGINT) FROM notices WHERE recipients IS NOT NULL)"
        );
        self.value(&sql, &[]).await
    }
}

impl Tx {
    pub(in crate::store) async fn add_event_copies(
        &mut self,
        changeset: &Changeset<'_>,
        now: Time,
    ) -> Result<()> {
        let copies = changeset.event_copies.iter();
        let rows = copies.map(|(id, (event_type, key), xml)| {
            let previous = changeset.previous_events.get(id).map(|xml| xml.to_string());
            row![*id, now, *event_type, *key, &**xml, previous]
        });
        let sql =
            "INSERT INTO events (id, created_at, event_type, key, xml, previous_xml) VALUES (…)";
        self.run_rows(sql, rows.collect()).await
    }

    /// Stores notices, and makes their channels due after the owner's `gather` time. Where that would
    /// take too many rows, the copies for each channel are left to [`fan_out`](Self::fan_out).
    pub async fn add_notices(&mut self, notices: &[NewNotice], now: Time) -> Result<()> {
        let releasing = notices.iter().filter(|one| one.releases_held_notices());
        let incidents = BTreeSet::from_iter(releasing.filter_map(|one| one.incident));
        (self.release_held_notices(&Vec::from_iter(incidents), Time(i64::MAX), now)).await?;
        let immediate = self.defer_fan_out(notices, now).await?;
        self.add_copies(&Vec::from_iter(immediate.map(|notice| (notice, now))))
            .await
    }

    /// Stores each channel's copy of notices that were made at these times, oldest first.
    pub(super) async fn add_copies(&mut self, notices: &[(&NewNotice, Time)]) -> Result<()> {
        let Some((_, oldest)) = notices.first() else {
            return Ok(());
        };
        let mut rows = Vec::with_capacity(notices.len());
        let (mut reminders, mut queues) = (Vec::new(), BTreeSet::new());
        for (notice, at) in notices {
            for (id, channel) in notice.copies() {
                rows.push(notice_row(notice, id, channel, *at));
                reminders.extend((notice.kind == NoticeKind::Reminder).then_some(id));
                queues.extend((!notice.pace.is_held).then_some((channel, notice.pace)));
            }
        }
        let sql = format!("INSERT INTO notices ({NOTICE_COLUMNS}) VALUES (…)");
        self.run_rows(&sql, rows).await?;
        self.merge_reminders(&reminders).await?;
        self.release_pager_notices(notices, *oldest).await?;
        self.mark_queues_waiting(queues, *oldest).await
    }

    /// Leaves a channel one unsent reminder of an incident. A new reminder replaces one that is in
    /// no report yet. It yields to one in a pending report, whose content must not change.
    /// Reminders that await their fan-out replace each other only if they have the same recipients.
    pub(super) async fn merge_reminders(&mut self, added: &[Id]) -> Result<()> {
        let sql = "DELETE FROM notices WHERE id IN (
                SELECT CASE WHEN p.report IS NULL THEN p.id ELSE n.id END
                FROM notices n JOIN notices p ON p.id = (
                    SELECT o.id FROM notices o
                    WHERE o.incident = n.incident AND o.id < n.id AND o.channel = n.channel AND o.kind = 'reminder'
                      AND coalesce(o.recipients, '') = coalesce(n.recipients, '')
                    ORDER BY o.id DESC LIMIT 1)
                LEFT JOIN reports r ON r.id = p.report
                WHERE n.id IN (…) AND (p.report IS NULL OR r.state = 'pending'))";
        self.run_in(sql, &[], added).await
    }

    /// Moves a subscription's waiting notices to the pace that it has now, so that later ones can't overtake them.
    pub async fn requeue_notices(&mut self, subscription: Id, now: Time) -> Result<()> {
        let pace = self.pace_of(subscription).await?;
        let sql =
            "UPDATE notices SET pace = $2 WHERE report IS NULL AND subscription = $1 AND pace <> $2
                   RETURNING CASE WHEN recipients IS NULL THEN channel END";
        let channels: Vec<Option<Id>> = self.values(sql, &[&subscription, &PaceKey(pace)]).await?;
        let queues = channels
            .into_iter()
            .flatten()
            .map(|channel| (channel, pace));
        self.mark_queues_waiting(queues.collect(), now).await?;

        // A level's own channels don't wait for the hours of delivery.
        let Some(rule) = self.rules(&[subscription]).await?.pop() else {
            return Ok(());
        };
        let of_levels = rule
            .levels
            .iter()
            .flat_map(|level| &level.channels)
            .copied();
        let of_levels = Vec::from_iter(of_levels.filter(|one| rule.is_level_channel(*one)));
        let sql = "UPDATE notices SET pace = $2 WHERE report IS NULL AND subscription = $1 AND channel IN (…)
                   RETURNING channel";
        let pace = pace.at_any_hour();
        let moved: Vec<(Id,)> =
            (self.all_in(sql, &[&subscription, &PaceKey(pace)], &of_levels)).await?;
        let queues = moved.into_iter().map(|(channel,)| (channel, pace));
        self.mark_queues_waiting(queues.collect(), now).await
    }

    /// An acknowledgement also stops the reminders that are not yet in a report.
    pub async fn drop_waiting_reminders(&mut self, incidents: &[Id]) -> Result<()> {
        let sql = "DELETE FROM notices WHERE id IN (
                SELECT id FROM notices WHERE incident IN (…) AND kind = 'reminder' AND coalesce(report, 0) = 0)";
        self.run_in(sql, &[], incidents).await
    }
}
