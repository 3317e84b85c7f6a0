//! Slows down the previews and searches of a user who runs many, so that others need not wait.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedMutexGuard, Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::model::{Id, lock};

/// A user's scans may run this long without a break. After that they get a quarter of the time.
const BURST: Duration = Duration::from_secs(5);
const SLOWDOWN: u32 = 4;

/// Lets each user run one scan at a time, and all users together use half of the cores.
pub(super) struct ScanPacer {
    /// For each user, when their earlier scans are paid off.
    paid_off_at: Mutex<HashMap<Id, Arc<tokio::sync::Mutex<Instant>>>>,
    cores: Semaphore,
}

pub(super) struct ScanTurn<'a> {
    paid_off_at: OwnedMutexGuard<Instant>,
    began: Instant,
    _core: Option<SemaphorePermit<'a>>,
}

impl Default for ScanPacer {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            paid_off_at: Mutex::default(),
            cores: Semaphore::new(cores.div_ceil(2)),
        }
    }
}

impl ScanPacer {
    /// A user has at most one place in the queue for a core, so the queue is fair between users.
    pub async fn turn(&self, user: Id) -> ScanTurn<'_> {
        let new = || Arc::new(Instant::now().into());
        let own = lock(&self.paid_off_at)
            .entry(user)
            .or_insert_with(new)
            .clone();
        let paid_off_at = own.lock_owned().await;
        let owed = paid_off_at.saturating_duration_since(Instant::now());
        if owed > BURST * SLOWDOWN {
            tokio::time::sleep(owed - BURST * SLOWDOWN).await;
        }
        ScanTurn {
            _core: self.cores.acquire().await.ok(),
            began: Instant::now(),
            paid_off_at,
        }
    }
}

impl ScanTurn<'_> {
    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }
}

impl Drop for ScanTurn<'_> {
    fn drop(&mut self) {
        *self.paid_off_at = self.began.max(*self.paid_off_at) + self.elapsed() * SLOWDOWN;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_user_who_has_scanned_for_long_waits_and_another_does_not() {
        let pacer = ScanPacer::default();
        let mut turn = pacer.turn(Id(1)).await;
        assert!(pacer.turn(Id(1)).now_or_never().is_none());
        *turn.paid_off_at += BURST * SLOWDOWN * 2;
        drop(turn);
        assert!(pacer.turn(Id(1)).now_or_never().is_none());
        assert!(pacer.turn(Id(2)).now_or_never().is_some());
    }
}
