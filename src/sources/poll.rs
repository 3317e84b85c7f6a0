//! The interface of polled kinds, and the context in which a poll runs.

use std::any::Any;
use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::format::Input;
use super::sandbox::Access;
use super::split::{Documents, ViewBuilder};
use super::{Checkpoint, Error, Splitter, View};
use crate::model::{Limits, Span, Time};

pub(super) const DEFAULT_TIMEOUT: Span = Span::seconds(30);

/// Keeps a thousand sources that are due together from starting a thread each for their blocking work.
static BLOCKING_PERMITS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(2 * available_parallelism().map_or(1, usize::from)));
/// Work gives up its permit after this time, so a slow source delays others by at most this long.
const MAX_PERMIT_TIME: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "there is one for each poll")]
pub(crate) enum Poll {
    View(View, Checkpoint),
    /// The poll succeeded and found nothing new. The last view and its checkpoint remain valid.
    Unchanged,
}

/// The result of a poll that needs no checkpoint.
impl From<View> for Poll {
    fn from(view: View) -> Self {
        Self::View(view, Checkpoint::default())
    }
}

pub(super) type Polling<'a, T = Poll> = BoxFuture<'a, Result<T, Error>>;

/// The reader of a polled kind. Only `location` and `poll` are required.
pub(super) trait Poller: Any + Send + Sync {
    /// Where the source reads, without credentials.
    fn location(&self) -> String;

    /// Reads one view. The caller enforces the timeout.
    fn poll<'a>(&'a self, context: &'a PollContext, checkpoint: &'a Checkpoint) -> Polling<'a>;

    /// Does as much of a poll as it takes to find a sandbox violation.
    fn check_sandbox<'a>(&'a self, _: &'a PollContext) -> Polling<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// The kind's settings that its checkpoints depend on: one that was made under another identity
    /// is ignored. The text's hash is stored, so its format must not change.
    fn identity(&self) -> String {
        String::new()
    }

    /// The source's shape, given that of its split rules, if the kind has keys that change its events.
    fn shape(&self, _split_rules: &str) -> Option<String> {
        None
    }

    /// Whether a view holds only what is new since the last one.
    fn is_incremental(&self) -> bool {
        false
    }

    /// Whether a database's log tells of changes, so that polls are only a cross-check.
    fn follows_log(&self) -> bool {
        false
    }
}

/// The limits, sandbox and deadline of one poll, or of any other request to a source.
#[derive(Clone)]
pub(super) struct PollContext {
    pub splitter: Splitter,
    pub limits: Limits,
    pub access: Access,
    /// The fingerprint of the source's settings, for checkpoints.
    pub fingerprint: String,
    timeout: Span,
    pub deadline: Instant,
    /// Fires when the poll is dropped or times out, to stop its work on other threads.
    pub cancelled: CancellationToken,
}

impl PollContext {
    pub fn new(
        splitter: Splitter,
        limits: Limits,
        access: Access,
        fingerprint: String,
        timeout: Span,
    ) -> Self {
        Self {
            deadline: Instant::now() + timeout.duration(),
            cancelled: CancellationToken::new(),
            splitter,
            limits,
            access,
            fingerprint,
            timeout,
        }
    }

    /// The same for another request, whose timeout starts now.
    pub fn renewed(&self) -> Self {
        Self {
            deadline: Instant::now() + self.timeout.duration(),
            cancelled: CancellationToken::new(),
            ..self.clone()
        }
    }

    /// Runs `work` until the deadline.
    pub async fn run<T>(&self, work: Polling<'_, T>) -> Result<T, Error> {
        let _cancel_on_drop = self.cancelled.drop_guard_ref();
        match tokio::time::timeout_at(self.deadline, work).await {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(error)) if Instant::now() < self.deadline => Err(error),
            _ => Err(Error::new(format_args!(
                "the poll took longer than {} (timeout)",
                self.timeout
            ))),
        }
    }

    pub fn view_builder(&self) -> ViewBuilder {
        self.splitter
            .view_builder(Time::now(), self.cancelled.clone())
    }

    pub fn documents(&self) -> Documents {
        self.splitter.documents(Time::now(), self.cancelled.clone())
    }

    pub fn check_size(&self, bytes: usize) -> Result<(), Error> {
        if bytes > self.limits.view_size.0 {
            return Err(Error::view_too_large(&self.limits));
        }
        Ok(())
    }

    /// Splits a view that consists of one document.
    pub async fn split(&self, bytes: Vec<u8>) -> Result<View, Error> {
        self.blocking(move |context| context.split_blocking(bytes[..].into(), Time::now()))
            .await
    }

    /// The same on this thread. Times after `now` are clamped to it.
    pub fn split_blocking(&self, input: Input, now: Time) -> Result<View, Error> {
        self.check_size(input.bytes.len())?;
        self.splitter.split(input, now, self.cancelled.clone())
    }

    /// Runs `work` on a thread where it may block.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (context, permit) = (self.clone(), BLOCKING_PERMITS.acquire().await);
        let mut task = tokio::task::spawn_blocking(move || work(&context));
        let quick = tokio::time::timeout(MAX_PERMIT_TIME, &mut task).await;
        drop(permit);
        match quick {
            Ok(done) => done,
            Err(_) => task.await,
        }
        .map_err(Error::new)?
    }
}
