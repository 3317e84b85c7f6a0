//! Work on several threads whose results must come out in order.

use std::num::NonZeroUsize;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// What the threads take turns at.
struct Turns<F> {
    /// The number of the job whose result is due.
    due: usize,
    finish: F,
    failure: Option<anyhow::Error>,
}

/// Does each job's `work` on one of `threads` threads, of which this is one, and then `finish`es
/// the jobs in their order, up to the first error. No thread holds more than one job, so memory
/// stays constant however many there are. Each has an `S` of its own to work in.
pub(super) fn in_order<J, S: Default, R>(
    threads: NonZeroUsize,
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J, &mut S) -> R + Sync,
    finish: impl FnMut(R) -> anyhow::Result<()> + Send,
) -> anyhow::Result<()> {
    let jobs = Mutex::new(jobs.fuse().enumerate());
    let turns = Mutex::new(Turns {
        due: 0,
        finish,
        failure: None,
    });
    let turn_is_over = Condvar::new();
    let worker = || {
        let mut space = S::default();
        let next_job = || lock(&jobs).next();
        while let Some((number, job)) = next_job() {
            let result = work(job, &mut space);
            let waited = turn_is_over.wait_while(lock(&turns), |turns| turns.due != number);
            let mut turns = waited.unwrap_or_else(PoisonError::into_inner);
            if turns.failure.is_none() {
                turns.failure = (turns.finish)(result).err();
            }
            turns.due += 1;
            turn_is_over.notify_all();
            if turns.failure.is_some() {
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
    lock(&turns).failure.take().map_or(Ok(()), Err)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
