//! The interface of checkpointed kinds, which read continuously and not on a schedule.
//!
//! Such a kind hands its updates to a [`Sink`] together with its checkpoint, and both commit in one
//! transaction. So its task may be dropped at any moment, and resume on any node.

use std::ops::Range;

use futures_util::future::BoxFuture;

use super::poll::{Poll, PollContext, Polling};
use super::view::View;
use crate::engine::{SourceUpdate, ThingUpdate};
use crate::model::{Id, Span, Time};
use crate::qoi::{Advice, Declaration};
use crate::store::{Result, Store, Tx};

pub(super) trait Checkpointed: Send + Sync {
    /// Where the source reads, without credentials.
    fn location(&self) -> String;

    /// The parts that are read independently, each under its own lease. With none, the source is
    /// read as a whole.
    fn partitions(&self) -> &[String] {
        &[]
    }

    /// How long a thing lasts without an update.
    fn expire(&self) -> Option<Span> {
        None
    }

    /// Reads one partition, or with `""` the whole source. It retries after any error, and ends only
    /// by being dropped. `new_context` starts the timeout of one request.
    fn read<'a>(
        &'a self,
        partition: &'a str,
        new_context: NewContext<'a>,
        sink: &'a dyn Sink,
    ) -> BoxFuture<'a, ()>;

    /// Tests the connection, and consumes nothing.
    fn test<'a>(&'a self, context: &'a PollContext) -> Polling<'a, Poll>;

    fn check_sandbox<'a>(&'a self, context: &'a PollContext) -> Polling<'a, ()>;
}

pub(super) type NewContext<'a> = &'a (dyn Fn() -> PollContext + Sync);

/// What the runtime offers to a running source.
pub(crate) trait Sink: Sync {
    /// Its transactions check the reader's lease.
    fn store(&self) -> &Store;

    /// The ID of the source's record.
    fn source_id(&self) -> Id;

    fn now(&self) -> Time;

    /// The updates of things that a view of this source gives.
    fn updates<'v>(&self, view: &'v View) -> Vec<ThingUpdate<'v>>;

    /// Returns once the submission is durable.
    fn submit<'a>(&'a self, submission: Submission<'a>) -> BoxFuture<'a, Result<()>>;

    /// Marks the source as failing, because a request that began at this time failed.
    fn fail(&self, error: String, began: Time) -> BoxFuture<'_, Result<()>>;

    /// Feeds the metrics and the measurement of quality.
    fn record(&self, activity: Activity);

    /// What subscribers' expectations ask of the source's publisher.
    fn advice(&self) -> Vec<Advice>;

    /// Declares the publisher's capabilities. Returns false if that must be tried again.
    fn declare(&self, capabilities: Declaration) -> BoxFuture<'_, bool>;
}

/// Further writes for the transaction that applies this range of updates, such as a checkpoint.
pub(crate) type OnCommit<'a> =
    &'a (dyn for<'t> Fn(&'t mut Tx, Range<usize>) -> BoxFuture<'t, Result<()>> + Sync);

/// Updates of one source that belong together. They may take several transactions.
#[derive(Default)]
pub(crate) struct Submission<'a> {
    /// Committed with the first of the things.
    pub before: Vec<SourceUpdate>,
    pub things: Vec<ThingUpdate<'a>>,
    /// Committed with the last of the things.
    pub after: Vec<SourceUpdate>,
    /// When the poll or push began.
    pub began: Option<Time>,
    /// Called in each transaction, with its range of `things`.
    pub on_commit: Option<OnCommit<'a>>,
}

impl Submission<'_> {
    pub fn of_source(update: SourceUpdate) -> Self {
        Self {
            before: vec![update],
            ..Self::default()
        }
    }
}

pub(crate) enum Activity<'a> {
    /// A view that may list only some things is stored. It was sent at this time.
    PartialView(&'a View, Time),
    /// This many events came without a view.
    Events(usize),
    /// The upstream's source had a view with this many things, and this newest time.
    UpstreamView {
        things: usize,
        newest: Option<Time>,
        began: Time,
    },
    DeadLetter,
    /// At most this many messages were lost before they could be read.
    Dropped(usize),
}
