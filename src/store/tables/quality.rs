//! What the expectation controller stores: expectations' states, the adaptations in force, their
//! log, and samples.

use std::collections::{BTreeMap, HashMap};

use crate::engine::{Frequency, Throttle};
use crate::model::{Id, Span, Time};
use crate::qoi::{self, AdaptationEntry, Expectation, ExpectationState, Pace, Sample};
use crate::store::db::columns::columns;
use crate::store::db::rows::{flatten, from_row};
use crate::store::tables::subscriptions::expectations;
use crate::store::{Db, Page, Result, Tx};

/// A subscription that has or has had expectations.
pub(crate) struct SubscriptionExpectations {
    pub id: Id,
    owner: Id,
    pub event_type: Option<String>,
    pub gather: Span,
    pub frequency: Frequency,
    pub is_paused: bool,
    pub deleted_at: Option<Time>,
    pub state: Option<ExpectationState>,
    pub expectations: Vec<Expectation>,
}

from_row! { SubscriptionExpectations {
    id, owner, event_type, gather, frequency, is_paused, deleted_at, state; expectations: expectations
} }

pub(crate) struct LoggedAdaptation {
    pub id: Id,
    pub entry: AdaptationEntry,
}

from_row! { AdaptationEntry { at, mechanism, outcome, event_type, source, subscription, text } }
from_row! { LoggedAdaptation { id; entry: flatten } }

/// A source's capabilities at one moment, by property.
pub(crate) struct StoredSample {
    pub at: Time,
    pub measured: BTreeMap<String, f64>,
}

from_row! { StoredSample { at, measured } }

/// The polling period and the advice that the controller has set for a source.
#[derive(Clone, PartialEq)]
pub(crate) struct SourceAdaptation {
    pub name: String,
    pub period: Option<Span>,
    pub advice: Vec<qoi::Advice>,
}

impl SourceAdaptation {
    pub fn none(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            period: None,
            advice: Vec::new(),
        }
    }
}

from_row! { SourceAdaptation { name, period, advice } }

impl Db {
    /// Each distinct set of sources that report one of the type's things, as sorted names.
    pub async fn source_groups(&mut self, event_type: &str) -> Result<Vec<Vec<String>>> {
        let sql = "SELECT DISTINCT string_agg(CAST(source AS TEXT), ' ') AS value FROM things
                   WHERE source IN (SELECT id FROM sources WHERE event_type = $1 AND retire_at IS NULL)
                   GROUP BY key";
        let groups: Vec<String> = self.values(sql, &[&event_type]).await?;
        let sources = self.sources().await?.into_iter();
        let names: HashMap<_, _> = sources
            .map(|one| (one.id.0.to_string(), one.name))
            .collect();
        let named = |ids: &String| {
            let mut group = Vec::from_iter(ids.split(' ').filter_map(|id| names.get(id).cloned()));
            group.sort();
            group
        };
        Ok(groups.iter().map(named).collect())
    }

    pub async fn source_adaptations(&mut self) -> Result<Vec<SourceAdaptation>> {
        let sql = "SELECT name, period, advice FROM sources WHERE rank >= 0 AND retire_at IS NULL";
        self.all(sql, &[]).await
    }

    /// The subscriptions with expectations whose version is above `after` and at most `until`.
    pub async fn subscription_expectations(
        &mut self,
        after: Id,
        until: Id,
    ) -> Result<Vec<SubscriptionExpectations>> {
        let sql = "SELECT s.id, s.owner, s.event_type, o.gather, coalesce(s.frequency, o.frequency) AS frequency, s.deleted_at,
                   CASE WHEN u.status = 'active' OR s.team IS NOT NULL THEN s.paused ELSE 1 END AS is_paused,
                   q.state, s.expectations
            FROM subscriptions s JOIN owners o ON o.id = s.owner LEFT JOIN users u ON u.id = s.owner
                 LEFT JOIN expectation_states q ON q.subscription = s.id
            WHERE s.expectations IS NOT NULL AND s.version > $1 AND s.version <= $2";
        let mut records: Vec<SubscriptionExpectations> = self.all(sql, &[&after, &until]).await?;
        let owners = Vec::from_iter(records.iter().map(|record| record.owner));
        let access = self.access_of_each(&owners).await?;
        for record in &mut records {
            if let Some(event_type) = &mut record.event_type {
                *event_type = access[&record.owner].readable_type(event_type).to_owned();
            }
        }
        Ok(records)
    }

    /// The adaptations of a type's sources, and of `subscription` if one is given, newest first.
    pub async fn adaptations(
        &mut self,
        event_type: &str,
        subscription: Option<Id>,
        page: Page,
    ) -> Result<Vec<LoggedAdaptation>> {
        let sql = "SELECT * FROM adaptations WHERE event_type = $1 AND (subscription IS NULL OR subscription = $2) AND id < $3
            ORDER BY id DESC LIMIT $4";
        self.all(
            sql,
            &[&event_type, &subscription, &page.below(), &page.limit],
        )
        .await
    }

    /// A source's samples, oldest first, and at most one for each `step`.
    pub async fn samples(
        &mut self,
        source: &str,
        since: Time,
        step: Span,
    ) -> Result<Vec<StoredSample>> {
        let sql = "SELECT at, measured FROM samples
            WHERE id IN (SELECT max(id) FROM samples WHERE source = $1 AND at >= $2 GROUP BY at / $3) ORDER BY id";
        self.all(sql, &[&source, &since, &step.max(Span(1))]).await
    }
}

impl Tx {
    pub async fn put_expectation_state(
        &mut self,
        subscription: Id,
        state: Option<ExpectationState>,
    ) -> Result<()> {
        let Some(state) = state else {
            let sql = "DELETE FROM expectation_states WHERE subscription = $1";
            return self.run(sql, &[&subscription]).await;
        };
        let sql = "INSERT INTO expectation_states (subscription, state) VALUES ($1, $2) ON CONFLICT (subscription) DO UPDATE SET state = $2";
        self.run(sql, &[&subscription, &state]).await
    }

    pub async fn set_degraded(&mut self, subscription: Id, degraded: bool) -> Result<()> {
        let sql = "INSERT INTO expectation_states (subscription, degraded) VALUES ($1, $2) ON CONFLICT (subscription) DO UPDATE SET degraded = $2";
        self.run(sql, &[&subscription, &degraded]).await
    }

    /// Also wakes the subscription's incidents, so that changes which the old throttle held back
    /// are checked again.
    pub async fn set_throttle(
        &mut self,
        subscription: Id,
        throttle: Option<Throttle>,
        now: Time,
    ) -> Result<()> {
        let sql = "INSERT INTO expectation_states (subscription, throttle_gap, throttle_merges) VALUES ($1, $2, $3)
                   ON CONFLICT (subscription) DO UPDATE SET throttle_gap = $2, throttle_merges = $3";
        self.run(
            sql,
            &[
                &subscription,
                &throttle.map(|throttle| throttle.gap),
                &throttle.map(|throttle| throttle.merges),
            ],
        )
        .await?;
        self.wake_incidents_of(subscription, now).await
    }

    pub async fn set_expedited(
        &mut self,
        subscription: Id,
        pace: Option<Pace>,
        now: Time,
    ) -> Result<()> {
        let sql = "INSERT INTO expectation_states (subscription, expedited_gather, expedited_frequency) VALUES ($1, $2, $3)
                   ON CONFLICT (subscription) DO UPDATE SET expedited_gather = $2, expedited_frequency = $3";
        self.run(
            sql,
            &[
                &subscription,
                &pace.map(|pace| pace.gather),
                &pace.map(|pace| pace.frequency),
            ],
        )
        .await?;
        self.requeue_notices(subscription, now).await
    }

    pub async fn put_source_adaptation(&mut self, adaptation: &SourceAdaptation) -> Result<()> {
        let sql =
            "UPDATE sources SET period = $2, advice = $3 WHERE name = $1 AND retire_at IS NULL";
        self.run(
            sql,
            &[&adaptation.name, &adaptation.period, &adaptation.advice],
        )
        .await
    }

    pub async fn put_source_quality(
        &mut self,
        name: &str,
        record: &qoi::SourceQualityState,
    ) -> Result<()> {
        let sql = "UPDATE sources SET quality = $2 WHERE name = $1 AND retire_at IS NULL";
        self.run(sql, &[&name, record]).await
    }

    /// Ranks this source ahead of the others of its type; with `None`, all go by their rank.
    /// Returns false, and changes nothing, if that source has been removed.
    pub async fn prefer_source(&mut self, event_type: &str, name: Option<&str>) -> Result<bool> {
        if let Some(name) = name {
            let sources = self.sources().await?;
            if !sources
                .iter()
                .any(|it| it.is_configured() && it.name == name)
            {
                return Ok(false);
            }
        }
        let sql = "UPDATE sources SET preferred = CASE WHEN name = $2 THEN 1 ELSE 0 END WHERE event_type = $1";
        self.run(sql, &[&event_type, &name.unwrap_or_default()])
            .await
            .map(|()| true)
    }

    pub async fn log_adaptation(&mut self, entry: &AdaptationEntry) -> Result<()> {
        let id = self.next_id();
        let columns = columns! {
            entry { at, mechanism, outcome, event_type, source, subscription, text }; id = id
        };
        self.insert("adaptations", columns).await
    }

    pub async fn add_sample(&mut self, sample: &Sample) -> Result<()> {
        let id = self.next_id();
        let sql = "INSERT INTO samples (id, source, at, measured) VALUES ($1, $2, $3, $4)";
        self.run(sql, &[&id, &sample.source, &sample.at, &sample.values])
            .await
    }
}
