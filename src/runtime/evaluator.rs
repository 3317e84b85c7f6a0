//! Runs users' expressions on worker threads.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::priority::at_low_priority;
use super::shared_filters::{MAX_READ_LOCK_TIME, SharedFilters};
use crate::engine::evaluation::{
    Budgets, ExpressionRequests, Filters, MatchRequest, Matches, Scope, evaluate_expressions,
};
use crate::engine::{Digest, Evaluations, Language, Snapshot};
use crate::model::Time;
use crate::store::{Error, Result};

/// Waking a thread pays from about this many events on.
const MIN_EVENTS_PER_THREAD: usize = 100;
/// So few expressions usually take less time than starting a thread of low priority.
const MAX_EXPRESSIONS_AT_NORMAL_PRIORITY: usize = 50;

/// Matching a batch ends with the event that reaches either of these.
#[derive(Clone, Copy)]
pub(super) struct BatchLimit {
    pub matches: usize,
    pub time: Duration,
}

impl BatchLimit {
    pub const NONE: Self = Self {
        matches: usize::MAX,
        time: Duration::MAX,
    };
}

#[derive(Clone)]
pub(super) struct Evaluator {
    pub filters: Arc<SharedFilters>,
    language: Arc<Language>,
    pub budgets: Arc<Budgets>,
    /// The most threads that match one batch.
    threads: usize,
}

impl Evaluator {
    pub fn new(filters: Filters, language: Arc<Language>) -> Self {
        Self {
            budgets: filters.budgets.clone(),
            filters: SharedFilters::new(filters, language.clone()),
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            language,
        }
    }

    /// For background work, which should leave the other cores to new events.
    pub fn on_one_thread(self) -> Self {
        Self { threads: 1, ..self }
    }

    /// Matches the first events, as many as `limit` allows. Returns the number of events and of
    /// matches.
    ///
    /// One core is left to the writer until `writer_idle`, as commits can't run in parallel and matching can.
    pub async fn match_events(
        &self,
        requests: Vec<MatchRequest>,
        limit: BatchLimit,
        now: Time,
        writer_idle: impl Future<Output = ()>,
        evaluations: &mut Evaluations,
    ) -> Result<(usize, usize)> {
        let threads = (requests.len() / MIN_EVENTS_PER_THREAD).clamp(1, self.threads);
        let threads = threads.min(requests.len());
        evaluations.matches.reserve(requests.len());
        let batch = Arc::new(MatchBatch {
            requests,
            limit,
            began: Instant::now(),
            next: AtomicUsize::new(0),
            matches: AtomicUsize::new(0),
        });
        let work = || {
            let (evaluator, batch) = (self.clone(), batch.clone());
            move || batch.work(&evaluator, now)
        };
        let mut has_reserved_core = threads > 1 && threads == self.threads;
        let (mut workers, mut writer_idle) = (JoinSet::new(), pin!(writer_idle));
        for _ in usize::from(has_reserved_core)..threads {
            workers.spawn_blocking(work());
        }
        let mut events = 0;
        loop {
            let results = tokio::select! {
                done = workers.join_next() => match done {
                    Some(results) => results.map_err(|error| Error::Unusable(error.to_string()))?,
                    None => break,
                },
                () = &mut writer_idle, if has_reserved_core => {
                    workers.spawn_blocking(work());
                    Vec::new()
                }
            };
            has_reserved_core = false;
            events += results.len();
            evaluations.matches.extend(results);
        }
        Ok((events, batch.matches.load(Ordering::Relaxed)))
    }

    pub async fn evaluate_expressions(
        &self,
        requests: ExpressionRequests,
        snapshot: Snapshot,
        now: Time,
        evaluations: &mut Evaluations,
    ) -> Result<()> {
        let events = requests.values().filter(|(_, all)| !all.is_empty()).count();
        let threads = (events / MIN_EVENTS_PER_THREAD).clamp(1, self.threads);
        let expressions: usize = requests.values().map(|(_, all)| all.len()).sum();
        let thread_of = move |digest: Digest| digest as usize % threads;
        let mut shares = Vec::from_iter((0..threads).map(|_| Evaluations::default()));
        for (key, matches) in evaluations.matches.drain() {
            shares[thread_of(key.0)].matches.insert(key, matches);
        }
        // Not `block_in_place`: the calling task may also be driving a transaction, which must not
        // stall behind a slow expression.
        let (inputs, mut workers) = (Arc::new((requests, snapshot)), JoinSet::new());
        for (thread, mut share) in shares.into_iter().enumerate() {
            let (
                inputs,
                Self {
                    language, budgets, ..
                },
            ) = (inputs.clone(), self.clone());
            workers.spawn_blocking(move || {
                let ((requests, snapshot), is_own) =
                    (&*inputs, |digest| thread_of(digest) == thread);
                let mut work = || {
                    evaluate_expressions(
                        is_own, requests, snapshot, &language, &budgets, now, &mut share,
                    )
                };
                match expressions > MAX_EXPRESSIONS_AT_NORMAL_PRIORITY {
                    true => at_low_priority(work),
                    false => work(),
                }
                share
            });
        }
        // The last worker then frees the inputs, and not the caller, which may be the writer.
        drop(inputs);
        while let Some(share) = workers.join_next().await {
            evaluations.merge(share.map_err(|error| Error::Unusable(error.to_string()))?);
        }
        Ok(())
    }
}

/// Events that several threads take in turn. Each that is taken is matched, so they are the first ones.
struct MatchBatch {
    requests: Vec<MatchRequest>,
    limit: BatchLimit,
    began: Instant,
    next: AtomicUsize,
    matches: AtomicUsize,
}

impl MatchBatch {
    fn work(&self, evaluator: &Evaluator, now: Time) -> Vec<((Digest, Scope), Matches)> {
        let mut results = Vec::with_capacity(self.requests.len());
        loop {
            let filters = evaluator.filters.blocking_read();
            let mut matcher = filters.matcher();
            let unlock_after = self.began.elapsed() + MAX_READ_LOCK_TIME;
            loop {
                let Some(request) = self.requests.get(self.next.fetch_add(1, Ordering::Relaxed))
                else {
                    return results;
                };
                let found = matcher.matches(request, &evaluator.language, now);
                let count = found.matched.len();
                let matches = count + self.matches.fetch_add(count, Ordering::Relaxed);
                results.push(((request.event.digest, request.scope), found));
                match self.began.elapsed() {
                    took if took >= self.limit.time || matches >= self.limit.matches => {
                        return results;
                    }
                    took if took >= unlock_after => break,
                    _ => {}
                }
            }
        }
    }
}
