//! Calling a URL while the service works, so that another system notices when it does not.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use url::Url;

use super::writer::Writer;
use crate::net::http_client;

pub(super) async fn run(writer: Arc<Writer>, url: Url, stop: CancellationToken) {
    let mut ticks = tokio::time::interval(Duration::from_secs(60));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let beats = async {
        loop {
            ticks.tick().await;
            if let Err(error) = beat(&writer, &url).await {
                tracing::warn!("no heartbeat: {error:#}");
            }
        }
    };
    stop.run_until_cancelled(beats).await;
}

async fn beat(writer: &Writer, url: &Url) -> anyhow::Result<()> {
    // Healthy means that the writer can commit. Taking an ID gives it something to write.
    let mut batch = writer.begin().await?;
    batch.tx.next_id();
    batch.commit().await?;
    let request = http_client()
        .timeout(Duration::from_secs(20))
        .build()?
        .get(url.clone());
    let answer = request
        .send()
        .await
        .and_then(reqwest::Response::error_for_status);
    Ok(answer.map(drop).map_err(reqwest::Error::without_url)?)
}
