//! Measures Pathbell's response time, and pushes it at the rate that Pathbell advises.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

/// Pushes a minute: the rate with no demand, and the maximum on offer.
const IDLE_RATE: f64 = 12.0;
const TOP_RATE: f64 = 300.0;

/// Runs forever, unless declaring the capabilities fails.
pub async fn publish(client: &reqwest::Client, url: &str, token: &str) -> anyhow::Result<()> {
    let source = format!("{url}/api/v1/sources/probes");
    let capabilities =
        json!({"sampling_rate": {"min": IDLE_RATE, "max": TOP_RATE}, "confidence": {"value": 0.9}});
    let declaration = client
        .put(format!("{source}/capabilities"))
        .body(capabilities.to_string());
    declaration
        .bearer_auth(token)
        .send()
        .await?
        .error_for_status()?;

    let (mut due, mut took) = (Instant::now(), Duration::ZERO);
    loop {
        let view = format!(
            "<Probe Name=\"pathbell\"><Milliseconds>{}</Milliseconds></Probe>",
            took.as_millis()
        );
        let started = Instant::now();
        let advised = push(
            client
                .post(format!("{source}/events"))
                .bearer_auth(token)
                .body(view),
        )
        .await;
        took = started.elapsed();
        // A failed push needs no retry, because the next one replaces it.
        let rate = advised
            .ok()
            .flatten()
            .unwrap_or(IDLE_RATE)
            .clamp(IDLE_RATE, TOP_RATE);
        due = (due + Duration::from_secs_f64(60.0 / rate)).max(Instant::now());
        tokio::time::sleep_until(due).await;
    }
}

/// Returns the rate that the response advises, if any.
async fn push(request: reqwest::RequestBuilder) -> anyhow::Result<Option<f64>> {
    let receipt: Value =
        serde_json::from_slice(&request.send().await?.error_for_status()?.bytes().await?)?;
    let mut advice = receipt["advice"].as_array().into_iter().flatten();
    Ok(advice
        .find(|advice| advice["capability"] == "sampling_rate")
        .and_then(|advice| advice["target"].as_f64()))
}
