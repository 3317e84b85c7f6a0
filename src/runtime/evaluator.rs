//! Runs users' expressions on worker threads, and keeps the filters in step with the database.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::RwLock;

use crate::engine::evaluation::{ExpressionRequests, Filters, MatchRequest, evaluate_expressions};
use crate::engine::{Evaluations, Language, Pause, Snapshot};
use crate::model::{Id, Time};
use crate::store::{Db, Error, Result};

const SUBSCRIPTIONS_PER_READ: i64 = 5000;
/// Matching releases the filters this often, so that a new subscription need not wait for a batch.
const MAX_READ_LOCK_TIME: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(super) struct Evaluator {
    filters: Arc<RwLock<Filters>>,
    language: Arc<Language>,
}

impl Evaluator {
    pub fn new(filters: Filters, language: Arc<Language>) -> Self {
        let filters = Arc::new(RwLock::new(filters));
        Self { filters, language }
    }

    /// Loads the subscriptions that have changed since the last call.
    pub async fn refresh(&self, db: &mut Db) -> Result<()> {
        // Read before the database, so that only a restored database can be behind it.
        let known = self.filters.read().await.version;
        let stored = db.catch_up().await?.subscriptions_version;
        // After a restore, new edits may already have taken the version past the known one.
        if stored < known || (stored > known && !db.has_had_version(known).await?) {
            tracing::warn!("the database has gone back in time, so the filter is loaded anew");
            *self.filters.write().await = Filters::default();
        }
        match stored == known {
            true => Ok(()),
            false => self.load_until(db, stored).await,
        }
    }

    pub async fn load_until(&self, db: &mut Db, version: Id) -> Result<()> {
        let mut filters = self.filters.write().await;
        let mut position = (filters.version, Id::LAST);
        while filters.version < version {
            let changes = db.changed_subscriptions(position, version, SUBSCRIPTIONS_PER_READ);
            let changes = changes.await?;
            tokio::task::block_in_place(|| filters.apply(&changes, &self.language));
            match changes.last() {
                Some(last) if changes.len() as i64 == SUBSCRIPTIONS_PER_READ => {
                    position = (last.version, last.id)
                }
                _ => filters.version = version,
            }
        }
        Ok(())
    }

    /// How many subscriptions there are, and how many of them no index serves.
    pub async fn size(&self) -> (usize, usize) {
        self.filters.read().await.size()
    }

    pub async fn unparsable(&self) -> BTreeMap<Id, Pause> {
        self.filters.read().await.unparsable.clone()
    }

    /// Matches events in order, until they have `max_matches` matches in all. Returns the number of
    /// events and of matches.
    pub async fn match_events(
        &self,
        requests: Vec<MatchRequest>,
        max_matches: usize,
        now: Time,
        evaluations: &mut Evaluations,
    ) -> Result<(usize, usize)> {
        if requests.is_empty() {
            return Ok((0, 0));
        }
        let Self { filters, language } = self.clone();
        on_worker_thread(evaluations, move |evaluations| {
            let (mut events, mut matches) = (0, 0);
            while events < requests.len() && matches < max_matches {
                let (filters, locked_at) = (filters.blocking_read(), Instant::now());
                for request in &requests[events..] {
                    matches += filters.evaluate(request, &language, now, evaluations);
                    events += 1;
                    if matches >= max_matches || locked_at.elapsed() > MAX_READ_LOCK_TIME {
                        break;
                    }
                }
            }
            (events, matches)
        })
        .await
    }

    pub async fn evaluate_expressions(
        &self,
        requests: ExpressionRequests,
        snapshot: Snapshot,
        now: Time,
        evaluations: &mut Evaluations,
    ) -> Result<()> {
        let language = self.language.clone();
        on_worker_thread(evaluations, move |evaluations| {
            evaluate_expressions(&requests, &snapshot, &language, now, evaluations)
        })
        .await
    }
}

/// Uses `spawn_blocking`, not `block_in_place`: the calling task may also be driving a transaction,
/// which must not stall behind a slow expression.
async fn on_worker_thread<T: Send + 'static>(
    evaluations: &mut Evaluations,
    work: impl FnOnce(&mut Evaluations) -> T + Send + 'static,
) -> Result<T> {
    let mut moved = std::mem::take(evaluations);
    let worker = tokio::task::spawn_blocking(move || (work(&mut moved), moved));
    let (result, moved) = (worker.await).map_err(|error| Error::Unusable(error.to_string()))?;
    *evaluations = moved;
    Ok(result)
}
