//! Checkpointing SQLite's WAL in the background. The writer still checkpoints a long WAL itself, but
//! finds little left to copy.
//!
//! A commit waits while a checkpoint keeps the disk busy. So checkpoints are small where the disk is
//! fast, and begin right after a commit, when the next one is furthest away.

use std::time::{Duration, Instant};

use futures_util::FutureExt;

use crate::store::db::pool::PoolKind;
use crate::store::db::shared::Shared;
use crate::store::{Db, Result};

/// The delay before a checkpoint is this many times the last one's duration, within the two bounds. A
/// page that is written often meanwhile is copied once.
const DELAY_FACTOR: u32 = 4;
const MIN_DELAY: Duration = Duration::from_millis(10);
const MAX_DELAY: Duration = Duration::from_millis(100);
/// SQLite syncs the database file only after a checkpoint that no commit has overtaken. A further
/// pass is short, and so spares the writer that sync.
const PASSES: usize = 3;

/// Never returns.
pub(in crate::store) async fn run(shared: &Shared) {
    let (committed, mut delay) = (&shared.signals.committed, MAX_DELAY);
    loop {
        committed.notified().await;
        tokio::time::sleep(delay).await;
        // Forget the commits during the delay, and wait for the next, if there is one.
        committed.notified().now_or_never();
        tokio::time::timeout(MAX_DELAY, committed.notified())
            .await
            .ok();

        let began = Instant::now();
        if let Err(error) = checkpoint(shared).await {
            tracing::debug!(%error, "no checkpoint");
        }
        delay = (began.elapsed() * DELAY_FACTOR).clamp(MIN_DELAY, MAX_DELAY);
    }
}

async fn checkpoint(shared: &Shared) -> Result<()> {
    let mut db = Db::acquire(&shared.connections, PoolKind::Priority).await?;
    for _ in 0..PASSES {
        db.run("PRAGMA wal_checkpoint(PASSIVE)", &[]).await?;
    }
    Ok(())
}
