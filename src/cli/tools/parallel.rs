//! Runs jobs on several threads, and consumes their results in order.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::model::lock;

/// The max number of results that wait for an earlier one. If threads waited after every job, they
/// would wake each other so often that the scheduler would keep them on one core.
const MAX_WAITING: usize = 32;

struct Results<R> {
    /// The number of the job to `finish` next. It advances only after that call returns.
    next: usize,
    waiting: BTreeMap<usize, R>,
    failure: Option<anyhow::Error>,
}

impl<R> Results<R> {
    fn take_next(&mut self) -> Option<R> {
        self.waiting.remove(&self.next)
    }
}

/// Runs `work` for each job on `threads` threads, including the caller's, and calls `finish` on the
/// results in job order until it fails. Memory use does not grow with the number of jobs. Each
/// thread has its own scratch space `S`.
pub(super) fn in_order<J, S: Default, R: Send>(
    threads: NonZeroUsize,
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J, &mut S) -> R + Sync,
    finish: impl FnMut(R) -> anyhow::Result<()> + Send,
) -> anyhow::Result<()> {
    let (jobs, finish) = (Mutex::new(jobs.fuse().enumerate()), Mutex::new(finish));
    let shared = Mutex::new(Results {
        next: 0,
        waiting: BTreeMap::new(),
        failure: None,
    });
    let has_room = Condvar::new();
    let worker = || {
        let mut scratch = S::default();
        let next_job = || lock(&jobs).next();
        while let Some((number, job)) = next_job() {
            let result = work(job, &mut scratch);
            let mut results = lock(&shared);
            results.waiting.insert(number, result);
            while results.failure.is_none()
                && let Some(result) = results.take_next()
            {
                drop(results);
                let failure = lock(&finish)(result).err();
                results = lock(&shared);
                results.failure = failure;
                results.next += 1;
                has_room.notify_all();
            }
            let waited = has_room.wait_while(results, |results| {
                results.failure.is_none() && results.waiting.len() >= MAX_WAITING
            });
            let results = waited.unwrap_or_else(PoisonError::into_inner);
            if results.failure.is_some() {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.get() {
            // If a thread cannot be spawned, carry on with fewer.
            if std::thread::Builder::new()
                .spawn_scoped(scope, worker)
                .is_err()
            {
                break;
            }
        }
        worker();
    });
    lock(&shared).failure.take().map_or(Ok(()), Err)
}
