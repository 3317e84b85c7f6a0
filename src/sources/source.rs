//! A source: a `[[source]]` table, checked and ready to be polled or pushed to.

mod settings;
#[cfg(test)]
mod tests;

use std::path::Path;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::confinement::Reach;
use super::cut::Cutting;
use super::file::Files;
use super::http::Http;
use super::link::{Haul, Link, Progress};
use super::nats::{Nats, Place, Predecessor, Reader};
use super::poll::{self, Job};
use super::preset::{Preset, preset_prefixes};
use super::sql::Sql;
use super::tcp::Tcp;
use super::{Bookmark, Confinement, Cutter, Error, Kind, Poll, SourceConfig, Table, View};
use crate::model::{Limits, Mode, Namespaces, Span, Time};
use crate::qoi::{Advice, Terms};
use crate::xpath::Dialect;
use settings::{check_amounts, check_name, cut_rules, event_type};

const DEFAULT_TIMEOUT: Span = Span::seconds(30);
/// How long a database may take to show that it is not the service's own, before that is left to the polls.
const PATIENCE_OF_A_CHECK: Span = Span::seconds(3);
const DEFAULT_BLIND_AFTER: Span = Span::minutes(5);
const DEFAULT_GONE_AFTER: u32 = 2;

/// What the service's configuration means for each source.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub namespaces: &'a Namespaces,
    /// Relative paths start here.
    pub folder: &'a Path,
    pub limits: &'a Limits,
}

pub(crate) struct Source {
    config: SourceConfig,
    preset: &'static Preset,
    event_type: String,
    cutter: Cutter,
    origin: Origin,
    limits: Limits,
    reach: Reach,
    /// A fingerprint of all that decides which events a poll yields.
    settings: String,
    shape: String,
}

enum Origin {
    Sql(Box<Sql>),
    Http(Box<Http>),
    Tcp(Tcp),
    File(Files),
    Push,
    Link(Box<Link>),
    Nats(Box<Nats>),
}

impl Source {
    /// Checks all that can be checked without reaching the source.
    pub fn new(config: &SourceConfig, setting: &Setting) -> Result<Self, Error> {
        Self::with_reach(config, setting, Reach::default())
    }

    /// As [`new`](Self::new), for a source whose every poll must stay within `confinement`.
    pub fn confined(
        config: &SourceConfig,
        setting: &Setting,
        confinement: Confinement,
    ) -> Result<Self, Error> {
        Self::with_reach(config, setting, Reach::within(confinement))
    }

    fn with_reach(config: &SourceConfig, setting: &Setting, reach: Reach) -> Result<Self, Error> {
        config.check_keys()?;
        check_name(&config.name)?;
        check_amounts(config)?;
        let preset = Preset::named(config.preset);
        let event_type = event_type(config, preset)?;
        let mut namespaces = preset_prefixes();
        namespaces.extend(setting.namespaces.clone());
        let dialect = Dialect {
            namespaces: &namespaces,
            strict: false,
            limits: setting.limits,
        };
        let origin = match config.kind {
            Kind::Sql => Origin::Sql(Sql::new(config, &event_type, setting, &reach)?.into()),
            Kind::Http => Origin::Http(Http::new(config, preset, setting.folder, &dialect)?.into()),
            Kind::Tcp => Origin::Tcp(Tcp::new(config.required_url()?)?),
            Kind::File => Origin::File(Files::new(config.required_url()?, setting.folder)?),
            Kind::Push => Origin::Push,
            Kind::Broker => Origin::Link(Link::new(config, setting, &dialect)?.into()),
            Kind::Nats => Origin::Nats(Nats::new(config, setting.folder)?.into()),
        };
        let rules = cut_rules(config, preset, &event_type)?;
        let reading = match &origin {
            Origin::Sql(sql) => sql.identity(),
            _ => format!(
                "{:?}",
                (
                    &config.url,
                    &config.headers,
                    &config.next,
                    &namespaces,
                    setting.limits
                )
            ),
        };
        let mut shape =
            serde_json::json!([rules.identity(), config.query, config.view, config.nest])
                .to_string();
        // Without it, the rows that it left out would arrive.
        shape.extend(config.cursor.as_deref());
        Ok(Self {
            settings: poll::fingerprint([reading, rules.identity()]),
            shape,
            cutter: Cutter::new(rules, &dialect)?,
            config: config.clone(),
            limits: *setting.limits,
            preset,
            event_type,
            origin,
            reach,
        })
    }

    /// The table that it was made from, credentials and all.
    pub fn config(&self) -> &SourceConfig {
        &self.config
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn kind(&self) -> Kind {
        self.config.kind
    }

    pub fn event_type(&self) -> &str {
        &self.event_type
    }

    pub fn mode(&self) -> Mode {
        self.config.mode.unwrap_or(self.preset.mode)
    }

    /// The period of polling; none where the other side sets the pace.
    pub fn every(&self) -> Option<Span> {
        (!matches!(self.kind(), Kind::Push | Kind::Broker | Kind::Nats))
            .then(|| self.config.every.unwrap_or(self.preset.every))
    }

    pub fn gone_after(&self) -> u32 {
        self.config.gone_after.unwrap_or(DEFAULT_GONE_AFTER)
    }

    pub fn allow_empty(&self) -> bool {
        self.follows_cursor() || self.config.allow_empty.unwrap_or(self.preset.allow_empty)
    }

    pub fn expire(&self) -> Option<Span> {
        self.config.expire
    }

    pub fn stale_after(&self) -> Option<Span> {
        self.config.stale_after
    }

    /// The settings that decide what its events look like, wherever they are read from.
    pub fn shape(&self) -> &str {
        &self.shape
    }

    pub fn blind_after(&self) -> Span {
        self.config
            .blind_after
            .unwrap_or(DEFAULT_BLIND_AFTER.max(self.every().unwrap_or_default() * 3))
    }

    /// Its keys about quality of information.
    pub fn terms(&self) -> Terms {
        let config = &self.config;
        Terms {
            sampling_rate: config.sampling_rate,
            declares: config.declares.clone().unwrap_or_default(),
            expect_things: config.expect_things,
            budget: config.budget,
            mappings: config.mappings.clone().unwrap_or_default(),
        }
    }

    /// Whether its views hold only what is new, so that absence from one means nothing.
    pub fn follows_cursor(&self) -> bool {
        self.config.cursor.is_some()
    }

    /// Those of a `nats` source, each of which has a reader of its own.
    pub fn subjects(&self) -> &[String] {
        self.config.subjects.as_deref().unwrap_or_default()
    }

    /// Where it reads, free of credentials.
    pub fn location(&self) -> String {
        match &self.origin {
            Origin::Sql(sql) => sql.location(),
            Origin::Http(http) => http.location(),
            Origin::Tcp(tcp) => tcp.location(),
            Origin::File(files) => files.location(),
            Origin::Link(link) => link.location(),
            Origin::Nats(nats) => nats.location(),
            Origin::Push => format!("/api/v1/sources/{}/events", self.name()),
        }
    }

    /// Cuts a view that was pushed. This blocks for as long as the view is large.
    pub fn cut(&self, view: &[u8], now: Time) -> Result<View, Error> {
        if view.len() > self.limits.view_size.0 {
            return Err(Error::view_too_large(&self.limits));
        }
        let mut cutting = Cutting::new(&self.cutter, now, CancellationToken::new());
        cutting.add_bytes(view)?;
        Ok(cutting.finish())
    }

    /// Reads the source once, within its `timeout`. Dropping the future ends the work.
    pub async fn poll(&self, bookmark: &Bookmark) -> Result<Poll, Error> {
        let job = self.job(self.timeout());
        let whole = |view| Poll::View(view, Bookmark::default());
        let reading = async {
            match &self.origin {
                Origin::Sql(sql) => sql.poll(&job, bookmark).await,
                Origin::Http(http) => http.poll(&job, bookmark).await,
                Origin::Tcp(tcp) => tcp.read(&job).await.map(whole),
                Origin::File(files) => files.read(&job).await.map(whole),
                Origin::Link(link) => link.greet(&job).await.map(|()| Poll::Unchanged),
                Origin::Nats(nats) => nats.peek(&job).await.map(whole),
                Origin::Push => Err(Error::new("a push source can't be polled")),
            }
        };
        self.in_time(&job, Box::pin(reading)).await
    }

    /// Asks the upstream end of a `broker` source for its next changes, as the node named.
    pub async fn pull(
        &self,
        node: &str,
        progress: Progress,
        advice: Vec<Advice>,
    ) -> Result<Haul, Error> {
        let Origin::Link(link) = &self.origin else {
            return Err(Error::new("only a broker source can be pulled"));
        };
        let job = self.job(self.timeout());
        self.in_time(
            &job,
            Box::pin(link.pull(&job, &self.config, node, progress, advice)),
        )
        .await
    }

    /// Begins to read a subject of a `nats` source after `place`, for the installation named. Also
    /// returns a word on messages that may have been lost since.
    pub async fn follow(
        &self,
        installation: &str,
        subject: &str,
        place: &Place,
        predecessors: Vec<Predecessor>,
    ) -> Result<(Reader, Option<String>), Error> {
        let Origin::Nats(nats) = &self.origin else {
            return Err(Error::new("only a nats source has subjects"));
        };
        let hash = poll::digest([self.name(), subject]) as u64;
        let durable_name = format!("pathbell-{installation}-{hash:016x}");
        let job = self.job(self.timeout());
        let opening = Reader::open(nats, &job, subject, durable_name, place, predecessors);
        self.in_time(&job, Box::pin(opening)).await
    }

    /// Fails if a poll now would reach beyond the confinement. To be out of order is no failure.
    pub async fn check_reach(&self) -> Result<(), Error> {
        let job = self.job(PATIENCE_OF_A_CHECK);
        let trial = async {
            match &self.origin {
                Origin::Sql(sql) => sql.tables(&job).await.map(drop),
                Origin::Http(http) => http.check_files(&job).await,
                Origin::File(files) => files.check(&job).await,
                Origin::Link(link) => link.check_files(&job).await,
                Origin::Nats(nats) => nats.options(&job).await.map(drop),
                Origin::Tcp(_) | Origin::Push => Ok(()),
            }
        };
        match self.in_time(&job, Box::pin(trial)).await {
            Err(error) if error.is_denied() => Err(error),
            _ => Ok(()),
        }
    }

    /// The tables and views of the database at `url`.
    pub async fn tables(
        url: Option<String>,
        setting: &Setting<'_>,
        confinement: Confinement,
    ) -> Result<Vec<Table>, Error> {
        let table = serde_json::json!({
            "name": "tables", "kind": "sql", "type": "Table", "mode": "stream", "url": url, "query": "SELECT 1"
        });
        let config = serde_json::from_value(table).map_err(Error::new)?;
        let source = Self::confined(&config, setting, confinement)?;
        let Origin::Sql(sql) = &source.origin else {
            return Ok(Vec::new());
        };
        let job = source.job(source.timeout());
        source.in_time(&job, Box::pin(sql.tables(&job))).await
    }

    fn timeout(&self) -> Span {
        self.config.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    fn job(&self, time: Span) -> Job {
        Job {
            cutter: self.cutter.clone(),
            limits: self.limits,
            reach: self.reach.clone(),
            settings: self.settings.clone(),
            deadline: Instant::now() + time.duration(),
            abandoned: CancellationToken::new(),
        }
    }

    async fn in_time<T>(
        &self,
        job: &Job,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let _abandon_on_drop = job.abandoned.drop_guard_ref();
        match tokio::time::timeout_at(job.deadline, work).await {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(error)) if Instant::now() < job.deadline => Err(error),
            _ => Err(Error::new(format_args!(
                "the poll took longer than {} (timeout)",
                self.timeout()
            ))),
        }
    }
}
