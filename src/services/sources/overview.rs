//! The status of each configured or saved source, and the filter's statistics.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::build::{build_saved, config_of, is_configured};
use super::saved::follow_saved;
use crate::engine::health::Status;
use crate::model::{Id, Mode, Span, Time};
use crate::runtime::RunningSource;
use crate::services::access::AdminRights;
use crate::services::{Result, ServiceError, Services};
use crate::sources::{FollowState, PollProgress, SourceConfig, SourceKind};
use crate::store::subjects::{DeadLetter, SubjectRecord};
use crate::store::{Db, SourceRecord};

const MAX_USERS: i64 = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum SourceStatus {
    Ok,
    Failing,
    Silent,
    /// The source has had no view yet.
    Waiting,
    /// The source could not start.
    #[default]
    Stopped,
}

#[derive(Default, Serialize, ToSchema)]
#[schema(as = Source)]
pub(crate) struct SourceOverview {
    pub name: String,
    /// False for a source of the configuration file.
    pub editable: bool,
    /// The source's table, with `***` for each secret.
    pub settings: Option<SourceConfig>,
    #[serde(rename = "type")]
    pub event_type: String,
    pub mode: Mode,
    /// Where the source reads, or is pushed to.
    pub location: String,
    #[schema(value_type = Option<String>)]
    pub every: Option<Span>,
    /// The time between polls while expectations ask for another than `every`.
    #[schema(value_type = Option<String>)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapted_every: Option<Span>,
    pub status: SourceStatus,
    /// Why the source is failing, silent or stopped.
    pub error: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub status_since: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub polled_at: Option<Time>,
    #[schema(value_type = Option<String>)]
    pub poll_took: Option<Span>,
    /// Set while a SQL source is being polled. Omitted in lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<PollProgress>,
    /// For a source with `follow`. Its error and its warnings are also among the remarks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow: Option<FollowState>,
    /// When the last good view came.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_view_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub newest_time: Option<Time>,
    /// How many things the source reports.
    pub things: i64,
    /// How many events the last view gave.
    pub events: Option<i64>,
    /// How many of that view's payloads were refused.
    pub refused: i64,
    /// That view's warnings, and why its first payloads were refused.
    pub remarks: Vec<String>,
    /// How many events were dropped in all, for being older than the stored ones.
    pub outdated: i64,
    /// The columns that the result used to have, and that a subscription may still read.
    pub lost_columns: Vec<String>,
    /// The other sources of the same type and mode, by rank.
    pub same_type: Vec<String>,
    /// The things shared with each of those sources. Omitted in lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Vec<SourceOverlap>>,
    /// The subjects of a `nats` source.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<SubjectStats>,
    /// The last 20 messages that could not be read, the latest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<DeadLetterSummary>,
    #[serde(skip)]
    record: Option<Id>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Subject)]
pub(crate) struct SubjectStats {
    pub subject: String,
    /// Null until the stream has been found.
    pub stream: Option<String>,
    /// All messages up to this sequence number are stored.
    pub sequence: i64,
    /// How many messages wait in JetStream.
    pub backlog: i64,
    /// How many messages have been set aside in all.
    pub set_aside: i64,
    /// Why the subject can't be read.
    pub problem: Option<String>,
    /// A description of the last time that messages were, or may have been, lost.
    pub loss: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub loss_at: Option<Time>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = SetAsideMessage)]
pub(crate) struct DeadLetterSummary {
    pub subject: String,
    pub sequence: i64,
    #[schema(value_type = String, format = DateTime)]
    pub published_at: Time,
    pub reason: String,
    /// In bytes.
    pub size: i64,
    /// The message's first 1,000 bytes, as UTF-8.
    pub excerpt: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Overlap)]
pub(crate) struct SourceOverlap {
    pub source: String,
    pub shared: i64,
    /// The number of shared things for which subscriptions see this source's events.
    pub led_by_this: i64,
    pub led_by_other: i64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Filter)]
pub(crate) struct FilterStats {
    pub subscriptions: i64,
    /// Subscriptions that no index serves. Each is evaluated on every event that has its paths.
    pub unindexed: i64,
    /// The 20 users with the most unindexed subscriptions. The subscriptions themselves are
    /// private.
    pub unindexed_by_user: Vec<UnindexedOfUser>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct UnindexedOfUser {
    pub email: String,
    pub subscriptions: i64,
}

fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

impl From<&SubjectRecord> for SubjectStats {
    fn from(record: &SubjectRecord) -> Self {
        Self {
            subject: record.subject.clone(),
            stream: non_empty(&record.place.stream),
            sequence: record.place.sequence,
            backlog: record.backlog,
            set_aside: record.dead_letters,
            problem: non_empty(&record.problem),
            loss: non_empty(&record.loss),
            loss_at: record.loss_at,
        }
    }
}

impl From<DeadLetter> for DeadLetterSummary {
    fn from(message: DeadLetter) -> Self {
        Self {
            subject: message.subject,
            sequence: message.sequence,
            published_at: message.published_at,
            reason: message.reason,
            size: message.size,
            excerpt: message.excerpt,
        }
    }
}

/// The running sources by rank, and then the saved ones that could not start.
pub(crate) async fn overviews(
    services: &Arc<Services>,
    _: &AdminRights,
) -> Result<Vec<SourceOverview>> {
    overviews_of(services, |_| true).await
}

pub(crate) async fn overview(
    services: &Arc<Services>,
    _: &AdminRights,
    name: &str,
) -> Result<SourceOverview> {
    let found = overviews_of(services, |other| other == name)
        .await?
        .into_iter()
        .next();
    let mut overview = found.ok_or(ServiceError::NotFound("source"))?;
    let running = services.runtime.running_source(name);
    if let Some(running) = running.filter(|one| one.source().kind() == SourceKind::Sql) {
        overview.progress = running
            .poller_status()
            .await
            .and_then(|status| status.progress);
    }
    let mut overlap = Vec::new();
    if let Some(id) = overview.record {
        let mut db = services.store.read().await?;
        let record = db.source(id).await?;
        let mut redundant = db.redundant_sources(&record).await?;
        redundant.retain(|other| other.retire_at.is_none());
        redundant.sort_by_key(|other| other.rank);
        for other in redundant {
            let counts = db.overlap(id, other.id).await?;
            overlap.push(SourceOverlap {
                source: other.name,
                shared: counts.shared,
                led_by_this: counts.led_by_this,
                led_by_other: counts.led_by_other,
            });
        }
    }
    overview.overlap = Some(overlap);
    Ok(overview)
}

pub(crate) async fn filter_stats(services: &Services, _: &AdminRights) -> Result<FilterStats> {
    let (subscriptions, unindexed) = services.runtime.filter_size();
    let users = match unindexed {
        0 => Vec::new(),
        _ => {
            services
                .store
                .read()
                .await?
                .unindexed_by_user(MAX_USERS)
                .await?
        }
    };
    let users = users.into_iter().map(|user| UnindexedOfUser {
        email: user.email,
        subscriptions: user.subscriptions,
    });
    Ok(FilterStats {
        subscriptions,
        unindexed,
        unindexed_by_user: users.collect(),
    })
}

async fn overviews_of(
    services: &Arc<Services>,
    wanted: impl Fn(&str) -> bool,
) -> Result<Vec<SourceOverview>> {
    services.require_ready()?;
    if services.store.is_shared() {
        follow_saved(services).await?;
    }
    let running = services.runtime.running_sources();
    let mut db = services.store.read().await?;
    let records = db.sources().await?;
    let mut overviews = Vec::new();
    for record in records.iter().filter(|record| wanted(&record.name)) {
        if let Some(running) = running.iter().find(|running| running.id() == record.id) {
            overviews.push(running_overview(services, &mut db, running, record, &records).await?);
        }
    }
    for saved in db.saved_sources().await? {
        let runs = overviews
            .iter()
            .any(|shown| shown.editable && shown.name == saved.name);
        if wanted(&saved.name) && !runs {
            let settings = config_of(&saved)
                .ok()
                .map(|config| config.without_secrets());
            let reason = build_saved(services, &saved).err();
            overviews.push(SourceOverview {
                editable: true,
                error: reason.or(Some("it has not started; save it again".to_owned())),
                event_type: settings
                    .as_ref()
                    .and_then(|config| config.text("type").map(str::to_owned))
                    .unwrap_or_default(),
                settings,
                name: saved.name,
                ..SourceOverview::default()
            });
        }
    }
    Ok(overviews)
}

async fn running_overview(
    services: &Services,
    db: &mut Db,
    running: &RunningSource,
    record: &SourceRecord,
    all: &[SourceRecord],
) -> Result<SourceOverview> {
    let (source, health) = (running.source(), &record.health);
    let redundant = all.iter().filter(|other| {
        (&other.event_type, other.mode, other.retire_at) == (&record.event_type, record.mode, None)
            && other.id != record.id
    });
    let (subjects, set_aside) = match source.partitions() {
        [] => Default::default(),
        _ => (
            db.subjects_of(record.id).await?,
            db.dead_letters_of(record.id).await?,
        ),
    };
    let stats = |name: &String| subjects.iter().find(|subject| subject.subject == *name);
    let follow = match source.follows_log() {
        true => (running.poller_status().await).map(|status| status.follow.unwrap_or_default()),
        false => None,
    };
    let mut remarks = Vec::from_iter(follow.iter().flat_map(FollowState::remarks));
    remarks.extend(record.view_remarks.lines().map(str::to_owned));
    Ok(SourceOverview {
        progress: None,
        follow,
        subjects: source
            .partitions()
            .iter()
            .filter_map(stats)
            .map(Into::into)
            .collect(),
        set_aside: set_aside.into_iter().map(Into::into).collect(),
        name: record.name.clone(),
        editable: !is_configured(services, &record.name),
        settings: Some(source.config().without_secrets()),
        event_type: record.event_type.clone(),
        mode: record.mode,
        location: source.location(),
        every: source.every(),
        adapted_every: (services.runtime.quality().adapted_period(&record.name))
            .filter(|period| source.every().is_some_and(|every| every != *period)),
        status: match health.status {
            Status::Ok if record.view_events.is_none() => SourceStatus::Waiting,
            Status::Ok => SourceStatus::Ok,
            Status::Failing => SourceStatus::Failing,
            Status::Silent => SourceStatus::Silent,
        },
        error: non_empty(&health.error),
        status_since: Some(health.since),
        polled_at: record.polled_at,
        poll_took: record.poll_took,
        last_view_at: health.last_view_at,
        newest_time: health.newest_time,
        events: record.view_events,
        refused: record.view_refused,
        outdated: record.outdated_events,
        lost_columns: Vec::from_iter(record.lost_columns().into_iter().map(|column| column.name)),
        remarks,
        same_type: redundant.map(|other| other.name.clone()).collect(),
        overlap: None,
        record: Some(record.id),
        things: db.count_things_of(record.id, false).await?,
    })
}
