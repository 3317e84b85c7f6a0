//! Copying SQLite's log into its database beside the writer, which would otherwise stop to do it.

use std::time::Duration;

use crate::store::Store;

/// Pages that are written again and again within this time are copied once.
const PERIOD: Duration = Duration::from_millis(250);

impl Store {
    /// Runs until the future is dropped. The writer still makes a checkpoint when the log is long,
    /// as only that lets the log begin anew while commits never pause, but finds little left to copy.
    pub async fn checkpoint_wal(self) {
        while !self.is_shared() {
            self.signals().committed.notified().await;
            tokio::time::sleep(PERIOD).await;
            let checkpoint = async {
                self.aside()
                    .await?
                    .run("PRAGMA wal_checkpoint(PASSIVE)", &[])
                    .await
            };
            if let Err(error) = checkpoint.await {
                tracing::debug!(%error, "no checkpoint");
            }
        }
    }
}
