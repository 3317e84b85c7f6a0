//! Copying deferred notices to their channels, with a step for each owner in turn.

use std::time::Duration;

use crate::model::Id;
use crate::runtime::writer::Writer;
use crate::store::Result;

const CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub(super) async fn run(writer: Writer) {
    loop {
        if let Err(error) = finish(&writer).await {
            tracing::error!(%error, "notices could not be copied to their channels");
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

/// Returns once no notice awaits its fan-out.
pub(in crate::runtime) async fn finish(writer: &Writer) -> Result<()> {
    let mut after = Id::default();
    loop {
        let next = (writer.store.read().await?.next_owner_to_fan_out(after)).await?;
        match next {
            Some(owner) => {
                let mut tx = writer.store.write().await?;
                tx.fan_out(owner).await?;
                tx.commit().await?;
            }
            None if after == Id::default() => return Ok(()),
            None => {}
        }
        after = next.unwrap_or_default();
    }
}
