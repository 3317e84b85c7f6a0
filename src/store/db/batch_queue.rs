//! Sharing the write lock between batches of events and bulk work, such as a fan-out.
//!
//! The lock is given in order of arrival, and only one batch at a time asks for it. So each batch
//! waits for one step of every bulk job, and a thousand short polls would wait for a thousand steps.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::{Instant, sleep};

const CHECK_INTERVAL: Duration = Duration::from_millis(2);

/// Counts the batches that wait for the write lock.
#[derive(Default)]
pub(crate) struct BatchQueue(AtomicUsize);

/// A batch counts as waiting until this is dropped.
pub(crate) struct QueuedBatch<'a>(&'a BatchQueue);

impl BatchQueue {
    pub fn join(&self) -> QueuedBatch<'_> {
        self.0.fetch_add(1, Ordering::Relaxed);
        QueuedBatch(self)
    }

    /// Pauses bulk work while several batches wait, but no longer than its last step took, so that
    /// it keeps half of its speed.
    pub async fn give_way(&self, step_began: Instant) {
        let deadline = Instant::now() + step_began.elapsed();
        while self.0.load(Ordering::Relaxed) > 1 && Instant::now() < deadline {
            sleep(CHECK_INTERVAL).await;
        }
    }
}

impl Drop for QueuedBatch<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn bulk_work_pauses_only_for_several_batches_and_never_for_good() {
        let (queue, long_ago) = (
            BatchQueue::default(),
            Instant::now() - Duration::from_secs(60),
        );
        let pauses = || queue.give_way(long_ago).now_or_never().is_none();
        let _first = queue.join();
        assert!(!pauses());
        let second = queue.join();
        assert!(pauses());
        queue.give_way(Instant::now()).await;
        drop(second);
        assert!(!pauses());
    }
}
