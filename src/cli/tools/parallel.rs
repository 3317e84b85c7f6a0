//! Work on several threads whose results must come out in order.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::model::lock;

/// Threads may run this far ahead. If each waited for its turn after every job, they would wake
/// each other so often that the scheduler would keep them on one core.
const MAX_WAITING: usize = 32;

struct Results<R> {
    /// The number of the job whose result is next. It moves on once that one is finished.
    due: usize,
    waiting: BTreeMap<usize, R>,
    failure: Option<anyhow::Error>,
}

impl<R> Results<R> {
    fn take_due(&mut self) -> Option<R> {
        self.waiting.remove(&self.due)
    }
}

/// Does each job's `work` on one of `threads` threads, of which this is one, and then `finish`es
/// the jobs in their order, up to the first error. Memory stays constant however many jobs there
/// are. Each thread has an `S` of its own to work in.
pub(super) fn in_order<J, S: Default, R: Send>(
    threads: NonZeroUsize,
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J, &mut S) -> R + Sync,
    finish: impl FnMut(R) -> anyhow::Result<()> + Send,
) -> anyhow::Result<()> {
    let (jobs, finish) = (Mutex::new(jobs.fuse().enumerate()), Mutex::new(finish));
    let shared = Mutex::new(Results {
        due: 0,
        waiting: BTreeMap::new(),
        failure: None,
    });
    let has_room = Condvar::new();
    let worker = || {
        let mut space = S::default();
        let next_job = || lock(&jobs).next();
        while let Some((number, job)) = next_job() {
            let result = work(job, &mut space);
            let mut results = lock(&shared);
            results.waiting.insert(number, result);
            while results.failure.is_none()
                && let Some(result) = results.take_due()
            {
                drop(results);
                let failure = lock(&finish)(result).err();
                results = lock(&shared);
                results.failure = failure;
                results.due += 1;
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
            // The work gets done with fewer threads, too.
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
