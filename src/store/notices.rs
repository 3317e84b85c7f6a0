//! Notices, the copies of their events, and the gatherings in which they wait for a report.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::any::AnyRow;

use super::columns::{Column, Record, Single, record};
use super::statements::row;
use super::{Db, Page, Result, Tx};
use crate::model::{Id, NoticeKind, Span, Time};
use crate::notify::gathering::Gathering;
use crate::xml::Event;

pub(crate) struct NewNotice {
    pub id: Id,
    pub channel: Id,
    pub subscription: Id,
    pub incident: Id,
    pub event: Id,
    pub event_size: usize,
    pub kind: NoticeKind,
    /// The subscription's own, if it has one.
    pub frequency: Option<Span>,
}

pub(crate) struct ReportedNotice {
    pub id: Id,
    pub kind: NoticeKind,
    pub at: Time,
    pub subscription: Id,
    pub incident: Id,
    pub began_at: Time,
    /// Whether the incident is open and unacknowledged now.
    pub awaits_acknowledgement: bool,
    /// The earlier report that announced the incident on this channel.
    pub opening_report: Option<Id>,
    pub event: Event,
}

record!(Event {
    event_type,
    key,
    xml
});
record!(ReportedNotice { id, kind, at, subscription, incident, began_at, awaits_acknowledgement, opening_report; event });

pub(crate) struct WaitingNotice {
    pub id: Id,
    pub event_size: i64,
}

record!(WaitingNotice { id, event_size });

struct KindCount {
    kind: NoticeKind,
    count: i64,
}

record!(KindCount { kind, count });

/// A gathering's frequency is part of a key, so following the profile can't be NULL.
const FOLLOWS_PROFILE: Span = Span(-1);

fn stored(frequency: Option<Span>) -> Span {
    frequency.unwrap_or(FOLLOWS_PROFILE)
}

impl Record for Gathering {
    fn from_row(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            frequency: Some(Column::read(row, "frequency")?)
                .filter(|span| *span != FOLLOWS_PROFILE),
            waiting_since: Column::read(row, "waiting_since")?,
            reported_at: Column::read(row, "reported_at")?,
        })
    }
}

impl Db {
    pub async fn gatherings(&mut self, channel: Id) -> Result<Vec<Gathering>> {
        self.all("SELECT * FROM gatherings WHERE channel = $1", &[&channel])
            .await
    }

    /// The oldest notices that wait in these gatherings.
    pub async fn waiting_notices(
        &mut self,
        channel: Id,
        frequencies: &[Option<Span>],
        limit: usize,
    ) -> Result<Vec<WaitingNotice>> {
        let mut waiting: Vec<WaitingNotice> = Vec::new();
        for frequency in frequencies {
            let sql = "SELECT id, event_size FROM notices WHERE report IS NULL AND channel = $1 AND frequency = $2
                       ORDER BY id LIMIT $3";
            waiting.extend(
                self.all(sql, &[&channel, &stored(*frequency), &(limit as i64)])
                    .await?,
            );
        }
        waiting.sort_by_key(|notice| notice.id);
        waiting.truncate(limit);
        Ok(waiting)
    }

    pub async fn notices_of_report(
        &mut self,
        report: Id,
        page: Page,
    ) -> Result<Vec<ReportedNotice>> {
        self.all(
            "SELECT n.id, n.kind, n.at, n.subscription, n.incident, i.began_at, e.event_type, e.key, e.xml,
                    CAST(CASE WHEN i.phase = 'open' AND i.acknowledged_at IS NULL THEN 1 ELSE 0 END AS BIGINT)
                        AS awaits_acknowledgement,
                    (SELECT nullif(o.report, n.report) FROM notices o
                     WHERE o.incident = n.incident AND o.channel = n.channel AND o.kind = 'matched'
                     ORDER BY o.id LIMIT 1) AS opening_report
             FROM notices n JOIN events e ON e.id = n.event JOIN incidents i ON i.id = n.incident
             WHERE n.report = $1 AND n.id > $2 ORDER BY n.id LIMIT $3",
            &[&report, &page.after.unwrap_or_default(), &page.limit],
        )
        .await
    }

    pub async fn count_notices_by_kind(
        &mut self,
        report: Id,
    ) -> Result<BTreeMap<NoticeKind, usize>> {
        let counts: Vec<KindCount> = self
            .all(
                "SELECT kind, count(*) AS count FROM notices WHERE report = $1 GROUP BY kind",
                &[&report],
            )
            .await?;
        Ok(counts
            .into_iter()
            .map(|row| (row.kind, row.count as usize))
            .collect())
    }

    pub async fn count_waiting_notices(&mut self) -> Result<i64> {
        self.value(
            "SELECT count(*) AS value FROM notices WHERE report IS NULL",
            &[],
        )
        .await
    }
}

impl Tx {
    /// Stores unchanging copies of events, each as its ID, type, key and XML.
    pub async fn add_events(&mut self, events: &[(Id, Event)], now: Time) -> Result<()> {
        let rows = events
            .iter()
            .map(|(id, event)| row![*id, now, event.event_type, event.key, event.xml]);
        self.run_rows(
            "INSERT INTO events (id, created_at, event_type, key, xml) VALUES (…)",
            rows.collect(),
        )
        .await
    }

    /// Stores notices, and has the outbox look at their channels once they have waited `gather`.
    pub async fn add_notices(&mut self, notices: &[NewNotice], now: Time) -> Result<()> {
        let rows = notices.iter().map(|notice| {
            row![
                notice.id,
                notice.channel,
                notice.subscription,
                notice.incident,
                notice.event,
                notice.event_size as i64,
                notice.kind,
                now,
                stored(notice.frequency),
            ]
        });
        self.run_rows(
            "INSERT INTO notices (id, channel, subscription, incident, event, event_size, kind, at, frequency) VALUES (…)",
            rows.collect(),
        )
        .await?;
        let gatherings = notices
            .iter()
            .map(|notice| (notice.channel, stored(notice.frequency)));
        self.start_gathering(gatherings.collect(), now).await
    }

    /// Moves a subscription's waiting notices to its new frequency, so that later ones can't overtake them.
    pub async fn regather_notices(
        &mut self,
        subscription: Id,
        frequency: Option<Span>,
        now: Time,
    ) -> Result<()> {
        let channels: Vec<Id> = self
            .values(
                "UPDATE notices SET frequency = $2 WHERE report IS NULL AND subscription = $1 RETURNING channel AS value",
                &[&subscription, &stored(frequency)],
            )
            .await?;
        let gatherings = channels
            .into_iter()
            .map(|channel| (channel, stored(frequency)));
        self.start_gathering(gatherings.collect(), now).await
    }

    /// An acknowledgement also stops the reminders that are not yet in a report.
    pub async fn drop_waiting_reminders(&mut self, incidents: &[Id]) -> Result<()> {
        self.run_in(
            "DELETE FROM notices WHERE id IN (
                 SELECT id FROM notices WHERE incident IN (…) AND kind = 'reminder' AND coalesce(report, 0) = 0)",
            &[],
            incidents,
        )
        .await
    }

    /// Gives a report the notices that wait in these gatherings, up to `last`.
    pub async fn assign_notices(
        &mut self,
        report: Id,
        channel: Id,
        frequencies: &[Option<Span>],
        last: Id,
    ) -> Result<()> {
        for frequency in frequencies {
            self.run(
                "UPDATE notices SET report = $1 WHERE report IS NULL AND channel = $2 AND frequency = $3 AND id <= $4",
                &[&report, &channel, &stored(*frequency), &last],
            )
            .await?;
        }
        Ok(())
    }

    /// These gatherings are empty now. With `reported_at`, their clocks start anew.
    pub async fn empty_gatherings(
        &mut self,
        channel: Id,
        frequencies: &[Option<Span>],
        reported_at: Option<Time>,
    ) -> Result<()> {
        let frequencies: Vec<Span> = frequencies.iter().copied().map(stored).collect();
        self.run_in(
            "UPDATE gatherings SET waiting_since = NULL, reported_at = coalesce($2, reported_at)
             WHERE channel = $1 AND frequency IN (…)",
            &[&channel, &reported_at],
            &frequencies,
        )
        .await
    }

    async fn start_gathering(&mut self, gatherings: BTreeSet<(Id, Span)>, now: Time) -> Result<()> {
        let rows = gatherings
            .iter()
            .map(|(channel, frequency)| row![*channel, *frequency, now]);
        self.run_rows(
            "INSERT INTO gatherings (channel, frequency, waiting_since) VALUES (…)
             ON CONFLICT (channel, frequency) DO UPDATE SET waiting_since = excluded.waiting_since
             WHERE gatherings.waiting_since IS NULL",
            rows.collect(),
        )
        .await?;
        let mut channels: Vec<Id> = gatherings.iter().map(|(channel, _)| *channel).collect();
        channels.dedup();
        let sooner: Vec<Single<Id>> = self
            .all_in(
                "UPDATE channels SET due_at = $1 + (SELECT gather FROM owners WHERE id = channels.owner)
                 WHERE id IN (…)
                   AND (due_at IS NULL OR due_at > $1 + (SELECT gather FROM owners WHERE id = channels.owner))
                 RETURNING id AS value",
                &[&now],
                &channels,
            )
            .await?;
        self.wakes_outbox |= !sooner.is_empty();
        Ok(())
    }
}
