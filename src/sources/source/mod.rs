//! A validated source, ready to be polled or pushed to.

#[cfg(test)]
mod stored_tests;
#[cfg(test)]
mod tests;
mod validate;

use std::any::Any;
use std::path::Path;

use super::fingerprint::fingerprint;
use super::format::{self, FormatKeys};
use super::keys::{CommonKeys, Keys, PollKeys, PresetKeys};
use super::kind::BuildContext;
use super::poll::{DEFAULT_TIMEOUT, PollContext, Poller};
use super::preset::{Preset, preset_prefixes};
use super::registry::Input;
use super::sandbox::Access;
use super::signature::Signature;
use super::sql::Sql;
use super::{
    Checkpoint, Error, Finding, FollowConfig, Follower, Poll, Sandbox, Sink, SourceConfig,
    SourceKind, Splitter, TableReader, View,
};
use crate::model::{Limits, Mode, Namespaces, Span, Time};
use crate::qoi::QualityConfig;
use crate::xpath::Dialect;

/// How long saving a source waits for its sandbox check. Every poll checks again anyway.
const SANDBOX_CHECK_TIMEOUT: Span = Span::seconds(3);
const DEFAULT_BLIND_AFTER: Span = Span::minutes(5);
const DEFAULT_GONE_AFTER: u32 = 2;
/// The default `every` of a source that follows a database's log.
const CROSS_CHECK_PERIOD: Span = Span::minutes(10);

/// The service-wide settings that apply to every source.
#[derive(Clone, Copy)]
pub(crate) struct GlobalSettings<'a> {
    pub namespaces: &'a Namespaces,
    /// The base of relative paths.
    pub folder: &'a Path,
    pub limits: &'a Limits,
}

pub(crate) struct Source {
    config: SourceConfig,
    common: CommonKeys,
    poll: PollKeys,
    preset: &'static Preset,
    event_type: String,
    mode: Mode,
    splitter: Splitter,
    input: Input,
    limits: Limits,
    access: Access,
    /// A hash of the settings that its checkpoints depend on.
    fingerprint: String,
    shape: String,
}

impl Source {
    /// Validates everything that needs no I/O.
    pub fn new(config: &SourceConfig, global: &GlobalSettings) -> Result<Self, Error> {
        Self::build(config, global, Access::default())
    }

    /// Like [`new`](Self::new), for a source that must stay within `sandbox`.
    pub fn sandboxed(
        config: &SourceConfig,
        global: &GlobalSettings,
        sandbox: Sandbox,
    ) -> Result<Self, Error> {
        Self::build(config, global, Access::sandboxed(sandbox))
    }

    fn build(
        config: &SourceConfig,
        global: &GlobalSettings,
        access: Access,
    ) -> Result<Self, Error> {
        let SourceConfig { name, kind, table } = config;
        config.check_keys()?;
        validate::check_name(name)?;
        let (common, poll) = (CommonKeys::from_table(table)?, PollKeys::from_table(table)?);
        validate::check_amounts(&common, &poll)?;
        let preset = Preset::named(PresetKeys::from_table(table)?.preset);
        let event_type = validate::event_type(&common, preset)?;
        let mut format = FormatKeys::from_table(table)?;
        let mut namespaces = preset_prefixes();
        namespaces.extend(global.namespaces.clone());
        let context = BuildContext {
            name,
            kind: kind.into_str(),
            event_type: &event_type,
            mode: common.mode.unwrap_or(preset.mode),
            preset,
            format: *format.format.get_or_insert(preset.format),
            split: &Keys::from_table(table)?,
            tls: &Keys::from_table(table)?,
            folder: global.folder,
            dialect: &Dialect {
                namespaces: &namespaces,
                strict: false,
                limits: global.limits,
            },
            access: &access,
        };
        let input = kind.build(table, &context)?;
        let rules = validate::split_rules(*kind, format, &context)?;
        let split_identity = rules.identity();
        let (identity, shape) = match &input {
            Input::Polled(poller) => (poller.identity(), poller.shape(&split_identity)),
            _ => Default::default(),
        };
        Ok(Self {
            fingerprint: fingerprint([&identity, &split_identity]),
            // The nulls are part of the stored format. A `sql` source has its statements there.
            shape: shape.unwrap_or_else(|| {
                serde_json::json!([split_identity, null, null, null]).to_string()
            }),
            splitter: Splitter::new(rules, context.dialect)?,
            mode: context.mode,
            config: config.clone(),
            limits: *global.limits,
            common,
            poll,
            preset,
            event_type,
            input,
            access,
        })
    }

    /// The table that the source was built from, including its credentials.
    pub fn config(&self) -> &SourceConfig {
        &self.config
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn kind(&self) -> SourceKind {
        self.config.kind
    }

    pub fn event_type(&self) -> &str {
        &self.event_type
    }

    /// The groups that may read the source's type. `None` if every user may.
    pub fn readers(&self) -> Option<&crate::engine::Groups> {
        self.common.readers.as_ref()
    }

    /// Fails if one of the `others` has the same type, and other readers.
    pub fn check_readers<'a>(
        &self,
        others: impl IntoIterator<Item = &'a Self>,
    ) -> Result<(), Error> {
        let disagrees = |other: &&Self| {
            other.event_type == self.event_type && other.readers() != self.readers()
        };
        others.into_iter().find(disagrees).map_or(Ok(()), |other| {
            let (name, event_type) = (other.name(), &self.event_type);
            let cause = format!("must be those of {name:?}, which has the type {event_type} too");
            Err(Error::of("readers", cause))
        })
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The poll interval. `None` for a kind that is not polled.
    pub fn every(&self) -> Option<Span> {
        let default = if self.follows_log() {
            CROSS_CHECK_PERIOD
        } else {
            self.preset.every
        };
        self.poller().map(|_| self.poll.every.unwrap_or(default))
    }

    pub fn gone_after(&self) -> u32 {
        let default = if self.follows_log() {
            1
        } else {
            DEFAULT_GONE_AFTER
        };
        self.poll.gone_after.unwrap_or(default)
    }

    pub fn allow_empty(&self) -> bool {
        self.follows_cursor() || self.poll.allow_empty.unwrap_or(self.preset.allow_empty)
    }

    pub fn expire(&self) -> Option<Span> {
        match &self.input {
            Input::Push(push) => push.expire,
            Input::Checkpointed(reader) => reader.expire(),
            Input::Polled(_) => None,
        }
    }

    pub fn stale_after(&self) -> Option<Span> {
        self.common.stale_after
    }

    /// The settings that determine the content of events, but not where they are read. A stream
    /// takes a new baseline when this changes. Its hash is stored, so its format must not change.
    pub fn shape(&self) -> &str {
        &self.shape
    }

    pub fn history(&self) -> Option<Span> {
        self.common.history.filter(|history| *history > Span::ZERO)
    }

    pub fn blind_after(&self) -> Span {
        // A source that follows a log polls often as soon as that fails.
        let period = self.every().filter(|_| !self.follows_log());
        let default = DEFAULT_BLIND_AFTER.max(period.unwrap_or_default() * 3);
        self.common.blind_after.unwrap_or(default)
    }

    /// The keys about quality of information.
    pub fn quality_config(&self) -> QualityConfig {
        QualityConfig {
            sampling_rate: self.common.sampling_rate,
            declares: self.common.declares.clone().unwrap_or_default(),
            expect_things: self.common.expect_things,
            budget: self.poll.budget,
            mappings: self.common.mappings.clone().unwrap_or_default(),
        }
    }

    /// Whether a view holds only what is new, so that a thing's absence from it means nothing.
    pub fn follows_cursor(&self) -> bool {
        self.poller().is_some_and(Poller::is_incremental)
    }

    /// Whether the source has `follow`.
    pub fn follows_log(&self) -> bool {
        self.poller().is_some_and(Poller::follows_log)
    }

    /// For a SQL source that streams its rows. Its [`poll`](Self::poll) gives only a sample.
    pub fn table_reader(&self) -> Option<TableReader> {
        self.sql()?.table_reader(&self.context(self.timeout()))
    }

    /// Connects to the database's log, if the source has `follow`.
    pub fn start_follower(&self) -> Option<Follower> {
        (self.sql()?).start_follower(self.name(), self.context(self.timeout()))
    }

    /// What the database lacks for `follow`. `None` without that key.
    pub async fn check_follow(&self) -> Result<Option<Vec<Finding>>, Error> {
        let (Some(sql), context) = (self.sql(), &self.context(self.timeout())) else {
            return Ok(None);
        };
        context.run(Box::pin(sql.check_follow(context))).await
    }

    /// A value for `follow`, if the source has none and one is evident.
    pub async fn offer_follow(&self) -> Result<Option<FollowConfig>, Error> {
        let (Some(sql), context) = (self.sql(), &self.context(self.timeout())) else {
            return Ok(None);
        };
        let key = self.config.text("key").unwrap_or_default();
        context.run(Box::pin(sql.offer_follow(key, context))).await
    }

    /// Whether one node reads the source: it is neither pushed to nor partitioned.
    pub fn has_single_reader(&self) -> bool {
        !matches!(self.input, Input::Push(_)) && self.partitions().is_empty()
    }

    /// The parts of a checkpointed source that each have their own reader, such as NATS subjects.
    pub fn partitions(&self) -> &[String] {
        match &self.input {
            Input::Checkpointed(reader) => reader.partitions(),
            _ => &[],
        }
    }

    /// Where the source reads or is pushed to, without credentials.
    pub fn location(&self) -> String {
        match &self.input {
            Input::Polled(poller) => poller.location(),
            Input::Push(push) => push.path.clone(),
            Input::Checkpointed(reader) => reader.location(),
        }
    }

    /// Splits a pushed view or a message. This is CPU-bound, so call it on a blocking thread.
    pub fn split(&self, view: &[u8], now: Time) -> Result<View, Error> {
        self.split_input(view.into(), now)
    }

    /// The same for a body with its `Content-Type`.
    pub fn split_input(&self, input: format::Input, now: Time) -> Result<View, Error> {
        let view = self.context(self.timeout()).split_blocking(input, now)?;
        // Each publisher may send other columns, so one that a push lacks is not lost.
        Ok(View {
            columns: Vec::new(),
            ..view
        })
    }

    pub fn takes_signatures(&self) -> bool {
        self.config.text("secret").is_some()
    }

    /// Whether a pushed body is signed with the source's `secret`.
    pub fn verifies(&self, signature: &Signature, body: &[u8], now: Time) -> bool {
        let secret = self.config.text("secret");
        secret.is_some_and(|secret| signature.verifies(secret, body, now))
    }

    /// Reads the source once, within its `timeout`. Dropping the future cancels the work. For
    /// a checkpointed kind this only tests the connection, and consumes nothing.
    pub async fn poll(&self, checkpoint: &Checkpoint) -> Result<Poll, Error> {
        let context = &self.context(self.timeout());
        let poll = async {
            match &self.input {
                Input::Polled(poller) => poller.poll(context, checkpoint).await,
                Input::Push(_) => Err(Error::new("a push source can't be polled")),
                Input::Checkpointed(reader) => reader.test(context).await,
            }
        };
        context.run(Box::pin(poll)).await
    }

    /// Reads one of the [`partitions`](Self::partitions), or with `""` the whole source, until the
    /// future is dropped. Returns at once for a kind that is not checkpointed.
    pub async fn read(&self, partition: &str, sink: &dyn Sink) {
        if let Input::Checkpointed(reader) = &self.input {
            let new_context = || self.context(self.timeout());
            reader.read(partition, &new_context, sink).await
        }
    }

    /// Fails if a poll would now violate the sandbox. Other errors, such as a server that is down,
    /// are ignored.
    pub async fn check_sandbox(&self) -> Result<(), Error> {
        let context = &self.context(SANDBOX_CHECK_TIMEOUT);
        let check = async {
            match &self.input {
                Input::Polled(poller) => poller.check_sandbox(context).await,
                Input::Push(_) => Ok(()),
                Input::Checkpointed(reader) => reader.check_sandbox(context).await,
            }
        };
        match context.run(Box::pin(check)).await {
            Err(error) if error.is_denied() => Err(error),
            _ => Ok(()),
        }
    }

    fn poller(&self) -> Option<&dyn Poller> {
        match &self.input {
            Input::Polled(poller) => Some(&**poller),
            _ => None,
        }
    }

    fn sql(&self) -> Option<&Sql> {
        (self.poller()? as &dyn Any).downcast_ref()
    }

    fn timeout(&self) -> Span {
        self.poll.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    fn context(&self, timeout: Span) -> PollContext {
        let (access, fingerprint) = (self.access.clone(), self.fingerprint.clone());
        PollContext::new(
            self.splitter.clone(),
            self.limits,
            access,
            fingerprint,
            timeout,
        )
    }
}
