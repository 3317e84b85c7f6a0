//! How each source is, whether configured or saved, and how the filter is.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::written;
use crate::engine::health::Status;
use crate::model::{Id, Mode, Span, Time};
use crate::runtime::Feed;
use crate::sources::SourceConfig;
use crate::store::subjects::{SetAside, SubjectRecord};
use crate::store::{Db, SourceRecord};
use crate::web::App;
use crate::web::problem::Problem;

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
    /// It has had no view yet.
    Waiting,
    /// It could not start.
    #[default]
    Stopped,
}

#[derive(Default, Serialize, ToSchema)]
#[schema(as = Source)]
pub(in crate::web) struct Overview {
    pub name: String,
    /// False for a source of the configuration file.
    pub editable: bool,
    /// Its table, with `***` for each secret.
    #[serde(serialize_with = "as_written")]
    pub settings: Option<SourceConfig>,
    #[serde(rename = "type")]
    pub event_type: String,
    pub mode: Mode,
    /// Where it reads, or is pushed to.
    pub location: String,
    #[schema(value_type = Option<String>)]
    pub every: Option<Span>,
    pub status: SourceStatus,
    /// Why it is failing, silent or stopped.
    pub error: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub status_since: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub polled_at: Option<Time>,
    #[schema(value_type = Option<String>)]
    pub poll_took: Option<Span>,
    /// When the last good view came.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_view_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub newest_time: Option<Time>,
    /// How many things it has.
    pub things: i64,
    /// How many events the last view gave.
    pub events: Option<i64>,
    /// How many of that view's payloads were refused.
    pub refused: i64,
    /// That view's warnings, and why its first payloads were refused.
    pub remarks: Vec<String>,
    /// The other sources of its type and mode, by rank.
    pub same_type: Vec<String>,
    /// The things that it shares with these. Not in lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Vec<Rival>>,
    /// Those of a `nats` source.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<SubjectFigures>,
    /// Its last 20 messages that gave no view, the latest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<SetAsideMessage>,
    #[serde(skip)]
    record: Option<Id>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Subject)]
pub(in crate::web) struct SubjectFigures {
    pub subject: String,
    /// Null until it has been found.
    pub stream: Option<String>,
    /// All of the stream up to this number is stored.
    pub sequence: i64,
    /// How many messages wait in JetStream.
    pub backlog: i64,
    /// How many messages have been set aside in all.
    pub set_aside: i64,
    /// Why it can't be read.
    pub problem: Option<String>,
    /// The last time that messages were lost, or may have been.
    pub loss: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub loss_at: Option<Time>,
}

#[derive(Serialize, ToSchema)]
pub(in crate::web) struct SetAsideMessage {
    pub subject: String,
    pub sequence: i64,
    #[schema(value_type = String, format = DateTime)]
    pub published_at: Time,
    pub reason: String,
    /// In bytes.
    pub size: i64,
    /// Its first 1,000 bytes, as UTF-8.
    pub excerpt: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Overlap)]
pub(in crate::web) struct Rival {
    pub source: String,
    pub shared: i64,
    /// Of the shared things, those for which subscriptions see this source's events.
    pub led_by_this: i64,
    pub led_by_other: i64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Filter)]
pub(in crate::web) struct FilterFigures {
    pub subscriptions: i64,
    /// Those that no index serves, so that each is tried on every event that has its paths.
    pub unindexed: i64,
    /// The 20 users with the most of these. The subscriptions are theirs alone to see.
    pub unindexed_by_user: Vec<UnindexedOfUser>,
}

#[derive(Serialize, ToSchema)]
pub(in crate::web) struct UnindexedOfUser {
    pub email: String,
    pub subscriptions: i64,
}

fn as_written<S: Serializer>(config: &Option<SourceConfig>, to: S) -> Result<S::Ok, S::Error> {
    config.as_ref().map(written).serialize(to)
}

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

impl From<&SubjectRecord> for SubjectFigures {
    fn from(record: &SubjectRecord) -> Self {
        Self {
            subject: record.subject.clone(),
            stream: unless_empty(&record.place.stream),
            sequence: record.place.sequence,
            backlog: record.backlog,
            set_aside: record.set_aside,
            problem: unless_empty(&record.problem),
            loss: unless_empty(&record.loss),
            loss_at: record.loss_at,
        }
    }
}

impl From<SetAside> for SetAsideMessage {
    fn from(message: SetAside) -> Self {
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

impl App {
    /// The running sources by rank, and then the saved ones that could not start.
    pub(in crate::web) async fn overviews(self: &Arc<Self>) -> Result<Vec<Overview>, Problem> {
        self.overviews_of(|_| true).await
    }

    pub(in crate::web) async fn overview(
        self: &Arc<Self>,
        name: &str,
    ) -> Result<Overview, Problem> {
        let found = self
            .overviews_of(|other| other == name)
            .await?
            .into_iter()
            .next();
        let mut overview = found.ok_or_else(|| Problem::not_found("source"))?;
        let mut overlap = Vec::new();
        if let Some(id) = overview.record {
            let mut db = self.store.read().await?;
            let record = db.source(id).await?;
            let mut rivals = db.rivals(&record).await?;
            rivals.retain(|rival| rival.retire_at.is_none());
            rivals.sort_by_key(|rival| rival.rank);
            for rival in rivals {
                let counts = db.overlap(id, rival.id).await?;
                overlap.push(Rival {
                    source: rival.name,
                    shared: counts.shared,
                    led_by_this: counts.led_by_this,
                    led_by_other: counts.led_by_other,
                });
            }
        }
        overview.overlap = Some(overlap);
        Ok(overview)
    }

    pub(in crate::web) async fn filter_figures(&self) -> Result<FilterFigures, Problem> {
        let (subscriptions, unindexed) = self.runtime.filter_size();
        let users = match unindexed {
            0 => Vec::new(),
            _ => {
                self.store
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
        Ok(FilterFigures {
            subscriptions,
            unindexed,
            unindexed_by_user: users.collect(),
        })
    }

    async fn overviews_of(
        self: &Arc<Self>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Overview>, Problem> {
        self.require_ready()?;
        if self.store.is_shared() {
            self.follow_saved_sources().await?;
        }
        let feeds = self.runtime.feeds();
        let mut db = self.store.read().await?;
        let records = db.sources().await?;
        let mut overviews = Vec::new();
        for record in records.iter().filter(|record| wanted(&record.name)) {
            if let Some(feed) = feeds.iter().find(|feed| feed.id() == record.id) {
                overviews.push(self.running(&mut db, feed, record, &records).await?);
            }
        }
        for saved in db.saved_sources().await? {
            let runs = overviews
                .iter()
                .any(|shown| shown.editable && shown.name == saved.name);
            if wanted(&saved.name) && !runs {
                let settings = saved.config().ok().map(|config| config.without_secrets());
                let reason = self.revive(&saved).err();
                overviews.push(Overview {
                    editable: true,
                    error: reason.or(Some("it has not started; save it again".to_owned())),
                    event_type: settings
                        .as_ref()
                        .and_then(|config| config.event_type.clone())
                        .unwrap_or_default(),
                    settings,
                    name: saved.name,
                    ..Overview::default()
                });
            }
        }
        Ok(overviews)
    }

    async fn running(
        &self,
        db: &mut Db,
        feed: &Feed,
        record: &SourceRecord,
        all: &[SourceRecord],
    ) -> Result<Overview, Problem> {
        let (source, health) = (feed.source(), &record.health);
        let rivals = all.iter().filter(|other| {
            (&other.event_type, other.mode, other.retire_at)
                == (&record.event_type, record.mode, None)
                && other.id != record.id
        });
        let (subjects, set_aside) = match source.subjects() {
            [] => Default::default(),
            _ => (
                db.subjects_of(record.id).await?,
                db.set_aside_of(record.id).await?,
            ),
        };
        let figures = |name: &String| subjects.iter().find(|subject| subject.subject == *name);
        Ok(Overview {
            subjects: source
                .subjects()
                .iter()
                .filter_map(figures)
                .map(Into::into)
                .collect(),
            set_aside: set_aside.into_iter().map(Into::into).collect(),
            name: record.name.clone(),
            editable: !self.is_configured(&record.name),
            settings: Some(source.config().without_secrets()),
            event_type: record.event_type.clone(),
            mode: record.mode,
            location: source.location(),
            every: source.every(),
            status: match health.status {
                Status::Ok if record.view_events.is_none() => SourceStatus::Waiting,
                Status::Ok => SourceStatus::Ok,
                Status::Failing => SourceStatus::Failing,
                Status::Silent => SourceStatus::Silent,
            },
            error: unless_empty(&health.error),
            status_since: Some(health.since),
            polled_at: record.polled_at,
            poll_took: record.poll_took,
            last_view_at: health.last_view_at,
            newest_time: health.newest_time,
            events: record.view_events,
            refused: record.view_refused,
            remarks: record.view_remarks.lines().map(str::to_owned).collect(),
            same_type: rivals.map(|rival| rival.name.clone()).collect(),
            overlap: None,
            record: Some(record.id),
            things: db.things_of_source(record.id).await?,
        })
    }
}
