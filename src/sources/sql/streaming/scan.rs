//! Takes one read of a table through its steps, each on a thread that may block.

use std::sync::{Arc, Mutex};

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio_util::sync::DropGuard;
use utoipa::ToSchema;

use super::changes::Changes;
use super::rows::ScannedRows;
use crate::model::lock;
use crate::sources::poll::PollContext;
use crate::sources::sql::query::Query;
use crate::sources::sql::schema::Schema;
use crate::sources::sql::transaction::ReadTransaction;
use crate::sources::sql::value::Row;
use crate::sources::{Error, View};

/// How far the running poll of a SQL source has come.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct PollProgress {
    /// How many rows it has read, with those of nests.
    pub rows_read: usize,
    /// How many things are new or have changed. Null until all rows are read and compared.
    pub things_changed: Option<usize>,
    /// How many of those it has passed on to be stored.
    pub things_done: usize,
}

/// `Some` while a poll runs.
pub(crate) type SharedProgress = Arc<Mutex<Option<PollProgress>>>;

/// The rows of one read, from which the changed things' events are taken view by view.
pub(crate) struct Scan {
    state: Arc<Mutex<State>>,
    pub(super) schema: Arc<Schema>,
    /// Outlives the read's timeout, which does not include the time that storing takes.
    context: PollContext,
    progress: SharedProgress,
    /// Kept open only if the server must convert timestamps.
    pub(super) converter: Option<ReadTransaction>,
    _cancel_on_drop: DropGuard,
}

pub(super) struct State {
    pub rows: ScannedRows,
    changes: Changes,
}

impl Scan {
    /// `context` must be the one that `rows` were made with.
    pub(super) fn new(rows: ScannedRows, context: PollContext, progress: SharedProgress) -> Self {
        Self {
            schema: rows.schema.clone(),
            state: Arc::new(Mutex::new(State {
                changes: Changes::new(Default::default(), &context),
                rows,
            })),
            _cancel_on_drop: context.cancelled.clone().drop_guard(),
            converter: None,
            context,
            progress,
        }
    }

    /// The next changed things. The last view is the one with [`totals`](View::totals), and may have
    /// no events.
    pub async fn next_view(&mut self) -> Result<View, Error> {
        self.view(false).await
    }

    /// Records that the events of all views are stored, so that later scans leave them out.
    pub async fn confirm(&mut self) {
        let confirm = |State { rows, changes }: &mut State| {
            for slot in changes.things() {
                let thing = &mut rows.index.things[slot as usize];
                thing.stored_rows = thing.rows;
            }
            Ok(())
        };
        // Things that are not confirmed only come again.
        self.with_state(confirm).await.ok();
    }

    /// Adds those of these stored keys that have no row to the [missing](Self::missing_keys) ones.
    pub fn note_stored(&mut self, mut keys: Vec<String>) {
        let index = &mut lock(&self.state).rows.index;
        keys.retain(|key| !index.lists(key));
        index.missing.append(&mut keys);
    }

    /// The keys that have no row, and that earlier scans had or were told of.
    pub fn missing_keys(&self) -> Vec<String> {
        lock(&self.state).rows.index.missing.clone()
    }

    /// Forgets the missing keys other than these.
    pub fn set_missing_keys(&mut self, keys: Vec<String>) {
        lock(&self.state).rows.index.missing = keys;
    }

    pub(super) async fn view(&mut self, ends_early: bool) -> Result<View, Error> {
        let load = |state: &mut State| state.changes.next_step(&mut state.rows);
        let mut step = self.with_state(load).await?;
        for (part, rows) in step.rows.iter_mut().enumerate() {
            self.convert_to_utc(part, rows).await?;
        }
        self.report(|progress| progress.things_done += step.things);
        self.with_state(move |state| state.changes.view(step, ends_early, &mut state.rows))
            .await
    }

    /// Reads the rows of the schema's next part.
    pub(super) async fn read_part(
        &mut self,
        transaction: &mut ReadTransaction,
        query: &Query,
    ) -> Result<(), Error> {
        let mut blocks = transaction.blocks(query).await?;
        while let Some(block) = blocks.try_next().await? {
            let add = move |state: &mut State| state.rows.add(&block).map(|()| state.rows.len());
            let count = self.with_state(add).await?;
            self.report(|progress| progress.rows_read = count);
        }
        lock(&self.state).rows.end_part();
        Ok(())
    }

    /// Evaluates the keys of the rows that the index does not know.
    pub(super) async fn find_things(&mut self) -> Result<(), Error> {
        let load = |State { rows, .. }: &mut State| match rows.next_unknown() {
            Some((part, numbers)) => Ok(Some((part, rows.spool.load(&numbers)?, numbers))),
            None => Ok(None),
        };
        while let Some((part, mut rows, numbers)) = self.with_state(load).await? {
            self.convert_to_utc(part, &mut rows).await?;
            self.with_state(move |state| state.rows.find_things(part, &numbers, rows))
                .await?;
        }
        Ok(())
    }

    pub(super) async fn compare(&mut self) -> Result<(), Error> {
        let context = self.context.clone();
        let compare = move |state: &mut State| {
            state.changes = Changes::new(state.rows.compare(), &context);
            Ok(state.changes.things().count())
        };
        let count = self.with_state(compare).await?;
        self.report(|progress| progress.things_changed = Some(count));
        Ok(())
    }

    pub(super) async fn with_state<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut State) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let state = self.state.clone();
        let task = tokio::task::spawn_blocking(move || work(&mut lock(&state)));
        task.await.map_err(Error::new)?
    }

    async fn convert_to_utc(&mut self, part: usize, rows: &mut [Row]) -> Result<(), Error> {
        let Some(converter) = &mut self.converter else {
            return Ok(());
        };
        let context = self.context.renewed();
        converter.deadline = context.deadline;
        let converting = converter.convert_to_utc(&self.schema.parts[part].query, rows);
        context.run(Box::pin(converting)).await
    }

    fn report(&self, update: impl FnOnce(&mut PollProgress)) {
        lock(&self.progress).as_mut().map(update);
    }
}
