//! The demo's push publisher, and a subscription whose expectation makes it sample faster.

#[path = "../../../examples/publisher/probe.rs"]
mod probe;

use std::sync::Arc;
use std::time::Duration;

use crate::model::Id;
use crate::net::http_client;
use crate::qoi::{Excess, Expectation, ValueRange};
use crate::services::tokens;
use crate::store::{Purpose, Store, Subscription};
use crate::web::App;

pub(super) const SECTIONS: &str = r#"
[qoi]
window = "20s"

[[source]]
name = "probes"
kind = "push"
type = "Probe"
key = "@Name"
"#;

pub(super) fn subscription(channels: Vec<Id>) -> Subscription {
    let require = [(
        "sampling_rate".to_owned(),
        ValueRange {
            min: Some(30.0),
            max: None,
        },
    )]
    .into();
    Subscription {
        event_type: Some("Probe".to_owned()),
        expectations: vec![Expectation {
            utility: 1.0,
            require,
            excess: Excess::Drop,
            suspended: false,
        }],
        ..Subscription::new(
            "Pathbell answers slowly, sampled every 2 s",
            "/Event/Probe[Milliseconds > 5000]",
            channels,
        )
    }
}

/// Publishes over HTTP, as an external publisher would.
pub(super) async fn publish(app: Arc<App>, store: Store) {
    let publishing = async {
        let (_, token) = tokens::issue_and_commit(&store, Purpose::Push, None, "probes").await?;
        while !app.runtime.is_ready() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        probe::publish(
            &http_client().no_proxy().build()?,
            &app.settings.public_url,
            &token,
        )
        .await
    };
    if let Err(error) = publishing.await {
        tracing::warn!("the demo's publisher has stopped: {error:#}");
    }
}
