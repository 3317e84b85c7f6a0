//! Calling a URL while the service works, so that another system notices when it does not.

use std::time::Duration;

use url::Url;

use crate::net::http_client;
use crate::runtime::writer::Writer;

pub(super) async fn run(writer: Writer, url: Url) {
    // A service that has lost its database starts with an empty one, and would notify nobody.
    let has_users = async || writer.store.read().await?.has_users().await;
    if matches!(has_users().await, Ok(false)) {
        tracing::warn!("no heartbeat until there is a user");
    }
    while !has_users().await.unwrap_or_default() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let mut ticks = tokio::time::interval(Duration::from_secs(60));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        if let Err(error) = send(&writer, &url).await {
            tracing::warn!("no heartbeat: {error:#}");
        }
    }
}

async fn send(writer: &Writer, url: &Url) -> anyhow::Result<()> {
    // Healthy means that the writer can commit. Taking an ID gives it something to write.
    let mut transaction = writer.begin().await?;
    transaction.tx.next_id();
    transaction.commit().await?;
    let client = http_client().timeout(Duration::from_secs(20)).build()?;
    let response = client.get(url.clone()).send().await;
    let response = response.and_then(reqwest::Response::error_for_status);
    Ok(response.map(drop).map_err(reqwest::Error::without_url)?)
}
