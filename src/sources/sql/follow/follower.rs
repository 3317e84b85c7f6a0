//! The task that stays connected to a database's log, and what it has collected for the source.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Executor, PgConnection};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use utoipa::ToSchema;

use super::config::Follow;
use super::pgoutput::{ChangedValues, Decoder};
use super::prerequisites::Prerequisites;
use super::replication::{Commit, Replication};
use super::visibility::{Snapshot, Xid, open_transactions};
use crate::model::lock;
use crate::sources::Error;
use crate::sources::poll::PollContext;

const MIN_RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);
/// How often the slot and the prerequisites are checked. A table that has left the publication, or a
/// connection that the network has dropped, looks like a database without changes.
const INSPECTION_INTERVAL: Duration = Duration::from_secs(10);
const MAX_VISIBILITY_DELAY: Duration = Duration::from_millis(200);
const MAX_QUEUED_COMMITS: usize = 256;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FollowStatus {
    /// Following begins once the transactions that are open in the database have ended.
    #[default]
    Connecting,
    Following,
    /// The source polls until following works again.
    Broken,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct FollowState {
    pub status: FollowStatus,
    /// Why following is broken.
    pub error: Option<String>,
    /// What makes following slower than it could be.
    pub warnings: Vec<String>,
}

impl FollowState {
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let error = (self.error.iter())
            .map(|error| format!("follow is broken, so the source polls: {error}"));
        error.chain(
            self.warnings
                .iter()
                .map(|warning| format!("follow: {warning}")),
        )
    }
}

/// Why a full poll is needed. A later variant includes the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PollCause {
    /// Changes may have been committed while nobody read the log.
    Gap,
    /// The log shows a change, but not of which keys.
    LoggedChange,
}

/// Dropping it disconnects, and so drops the slot.
pub(crate) struct Follower {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Shared {
    collected: Mutex<Collected>,
    has_news: Notify,
}

/// Every change in it is visible to a query that starts now.
#[derive(Default)]
struct Collected {
    state: FollowState,
    changed: ChangedValues,
    has_gap: bool,
}

impl Follower {
    pub(in crate::sources::sql) fn start(name: &str, follow: Follow, context: PollContext) -> Self {
        let shared = Arc::new(Shared::default());
        let task = Task {
            name: name.to_owned(),
            follow,
            context,
            shared: shared.clone(),
        };
        Self {
            shared,
            _task: AbortOnDropHandle::new(tokio::spawn(task.run())),
        }
    }

    /// Returns once any of the other methods may have a new answer.
    pub async fn news(&self) {
        self.shared.has_news.notified().await
    }

    pub fn state(&self) -> FollowState {
        lock(&self.shared.collected).state.clone()
    }

    pub fn status(&self) -> FollowStatus {
        lock(&self.shared.collected).state.status
    }

    pub fn poll_cause(&self) -> Option<PollCause> {
        lock(&self.shared.collected).poll_cause()
    }

    pub fn has_values(&self) -> bool {
        !lock(&self.shared.collected).changed.known.is_empty()
    }

    /// Takes up to `max` of the values whose rows have changed. `None` is NULL.
    pub fn take_values(&self, max: usize) -> Vec<Option<String>> {
        let known = &mut lock(&self.shared.collected).changed.known;
        match known.len() <= max {
            true => std::mem::take(known).into_iter().collect(),
            false => known.extract_if(|_| true).take(max).collect(),
        }
    }

    /// For a full poll that is about to begin, and will see all that has been collected.
    pub fn take_all(&self) -> Option<PollCause> {
        let mut collected = lock(&self.shared.collected);
        let cause = collected.poll_cause();
        (collected.changed, collected.has_gap) = Default::default();
        cause
    }
}

impl Collected {
    fn poll_cause(&self) -> Option<PollCause> {
        let logged = self.changed.has_unknown.then_some(PollCause::LoggedChange);
        logged.or(self.has_gap.then_some(PollCause::Gap))
    }
}

struct Task {
    name: String,
    follow: Follow,
    context: PollContext,
    shared: Arc<Shared>,
}

impl Task {
    async fn run(self) {
        let mut delay = MIN_RETRY_DELAY;
        loop {
            let Err(error) = self.follow().await;
            if self.set_state(FollowStatus::Broken, Some(error), None) == FollowStatus::Following {
                delay = MIN_RETRY_DELAY;
            }
            sleep(delay).await;
            delay = (delay * 2).min(MAX_RETRY_DELAY);
        }
    }

    /// Follows for the life of one connection.
    async fn follow(&self) -> Result<Infallible, Error> {
        let mut connection = None;
        let prerequisites = self.inspect(&mut connection).await?;
        let mut replication = self.limited(Replication::connect(&self.follow)).await?;
        let mut monitor = Monitor {
            task: self,
            connection,
            slot: replication.slot.clone(),
            prerequisites,
        };
        {
            let mut starting = std::pin::pin!(replication.start());
            loop {
                tokio::select! {
                    started = &mut starting => break started?,
                    () = sleep(INSPECTION_INTERVAL) => monitor.inspect().await?,
                }
            }
        }
        let open = (self.limited(open_transactions(monitor.connection()?))).await?;
        self.set_state(FollowStatus::Following, None, Some(&monitor.prerequisites));

        let (sender, commits) = mpsc::channel(MAX_QUEUED_COMMITS);
        let mut decoder = Decoder::new(monitor.prerequisites.watched.clone());
        let decoding = async {
            loop {
                let commit = replication.next_commit(&mut decoder).await?;
                sender.send(commit).await.map_err(Error::new)?;
            }
        };
        tokio::select! {
            ended = decoding => ended,
            ended = monitor.collect(commits, open) => ended,
        }
    }

    /// Fails if the database lacks something. It opens the connection if there is none.
    async fn inspect(&self, connection: &mut Option<PgConnection>) -> Result<Prerequisites, Error> {
        let context = &self.context.renewed();
        let inspecting = async {
            let connector = &self.follow.queries.connector;
            let mut transaction = connector.reopen(connection.take(), context).await?;
            let found = Prerequisites::inspect(&self.follow, &mut transaction, &context.limits);
            let found = found.await?;
            *connection = transaction.into_postgres().await?;
            found.require().map(|()| found)
        };
        self.limited(inspecting).await
    }

    /// Gives a request the source's `timeout`.
    async fn limited<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let outcome = tokio::time::timeout_at(self.context.renewed().deadline, request).await;
        outcome.map_err(|_| Error::new("the server does not answer (timeout)"))?
    }

    /// Returns the status before. Each change of status asks for a poll.
    fn set_state(
        &self,
        status: FollowStatus,
        error: Option<Error>,
        found: Option<&Prerequisites>,
    ) -> FollowStatus {
        let findings = found.iter().flat_map(|found| &found.findings);
        let state = FollowState {
            status,
            error: error.map(|error| error.to_string()),
            warnings: findings.map(ToString::to_string).collect(),
        };
        self.update(|collected| {
            let source = &self.name;
            match &state.error {
                _ if state == collected.state => {}
                Some(error) => tracing::warn!(source, "polling, since it can't follow: {error}"),
                None => tracing::info!(source, "following"),
            }
            let before = std::mem::replace(&mut collected.state, state).status;
            collected.has_gap |= before != status;
            before
        })
    }

    fn update<T>(&self, change: impl FnOnce(&mut Collected) -> T) -> T {
        let outcome = change(&mut lock(&self.shared.collected));
        self.shared.has_news.notify_one();
        outcome
    }
}

/// An ordinary connection beside the one for replication.
struct Monitor<'a> {
    task: &'a Task,
    connection: Option<PgConnection>,
    slot: String,
    prerequisites: Prerequisites,
}

impl Monitor<'_> {
    /// Collects each commit's changes once they are visible.
    ///
    /// The transactions that were `open` when the slot began may have committed before it, and still
    /// not be visible to the first poll. So their end asks for another.
    async fn collect(
        &mut self,
        mut commits: mpsc::Receiver<Commit>,
        mut open: Vec<Xid>,
    ) -> Result<Infallible, Error> {
        let (mut waiting, mut delay) = (Vec::new(), Duration::ZERO);
        let mut inspect_at = Instant::now() + INSPECTION_INTERVAL;
        loop {
            tokio::select! {
                _ = commits.recv_many(&mut waiting, MAX_QUEUED_COMMITS) => delay = Duration::ZERO,
                () = sleep(delay), if !waiting.is_empty() || !open.is_empty() => {
                    delay = (delay * 2).clamp(Duration::from_millis(1), MAX_VISIBILITY_DELAY);
                }
                () = sleep_until(inspect_at) => {
                    self.inspect().await?;
                    let found = Some(&self.prerequisites);
                    self.task.set_state(FollowStatus::Following, None, found);
                    inspect_at = Instant::now() + INSPECTION_INTERVAL;
                }
            }
            let task = self.task;
            let snapshot = task.limited(Snapshot::take(self.connection()?)).await?;
            task.update(|collected| {
                for commit in waiting.extract_if(.., |commit| snapshot.sees(commit.xid)) {
                    // The log has told of this one, so no poll is needed to find it.
                    open.retain(|xid| *xid != commit.xid);
                    collected.changed.merge(commit.changed);
                }
                collected.has_gap |= open.extract_if(.., |xid| snapshot.sees(*xid)).count() > 0;
            });
        }
    }

    async fn inspect(&mut self) -> Result<(), Error> {
        let (task, slot) = (self.task, &self.slot);
        let sql = format!("SELECT 1 FROM pg_replication_slots WHERE slot_name = '{slot}'");
        let found = task.inspect(&mut self.connection).await?;
        if found.watched != self.prerequisites.watched {
            return Err(Error::new(
                "a table or partition has been added or replaced",
            ));
        }
        self.prerequisites = found;
        let finding = self.connection()?.fetch_optional(AssertSqlSafe(sql));
        match task.limited(async { Ok(finding.await?) }).await? {
            Some(_) => Ok(()),
            None => Err(Error::new("the server has dropped the replication slot")),
        }
    }

    fn connection(&mut self) -> Result<&mut PgConnection, Error> {
        (self.connection.as_mut()).ok_or_else(|| Error::new("works only with PostgreSQL"))
    }
}
