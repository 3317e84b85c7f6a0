//! Syncing SQLite's WAL in the background while a large transaction is still being written.
//!
//! Much of a commit's time is the wait for its pages to reach the disk. The commit still syncs, so
//! durability does not depend on this, but it finds only the last pages left.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// An early sync that takes longer than this would delay the commit's own.
const MAX_SYNC_TIME: Duration = Duration::from_millis(2);
/// After this many slow syncs in a row, the disk counts as slow. A checkpoint causes single ones.
const SLOW_SYNC_LIMIT: u32 = 5;
/// On a slow disk, one transaction in so many tries again.
const TRANSACTIONS_PER_RETRY: u32 = 50;

pub(super) struct EarlySync {
    wal: PathBuf,
    slow_syncs_in_a_row: AtomicU32,
}

impl EarlySync {
    pub fn new(database: &Path) -> Arc<Self> {
        let mut wal = database.as_os_str().to_owned();
        wal.push("-wal");
        Arc::new(Self {
            wal: wal.into(),
            slow_syncs_in_a_row: AtomicU32::new(0),
        })
    }

    /// True on a fast disk, and on a slow one now and then, to notice if it has become fast.
    ///
    /// Only Linux reports a failed write to every descriptor of the file. Elsewhere an early sync could
    /// hide the error from the commit.
    pub fn is_worthwhile(&self) -> bool {
        let is_fast = self.slow_syncs_in_a_row.load(Ordering::Relaxed) < SLOW_SYNC_LIMIT;
        cfg!(target_os = "linux") && (is_fast || fastrand::u32(..TRANSACTIONS_PER_RETRY) == 0)
    }

    pub fn start(self: &Arc<Self>) {
        let this = self.clone();
        tokio::task::spawn_blocking(move || {
            let began = Instant::now();
            // SQLite holds no lock on the WAL, so closing this descriptor releases none.
            let synced = File::open(&this.wal).and_then(|wal| wal.sync_data());
            this.record(synced.is_ok() && began.elapsed() <= MAX_SYNC_TIME);
        });
    }

    fn record(&self, was_fast: bool) {
        let next = |count: u32| Some(if was_fast { 0 } else { count.saturating_add(1) });
        (self.slow_syncs_in_a_row)
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, next)
            .ok();
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_slow_disk_is_tried_only_now_and_then_until_it_is_fast_again() {
        fastrand::seed(1);
        let sync = EarlySync::new(Path::new("a.db"));
        let tries = || (0..1000).filter(|_| sync.is_worthwhile()).count();
        (1..SLOW_SYNC_LIMIT).for_each(|_| sync.record(false));
        assert_eq!(tries(), 1000);
        sync.record(false);
        assert!((5..50).contains(&tries()));
        sync.record(true);
        assert_eq!(tries(), 1000);
    }
}
