//! The downstream end of a link: pulling changes from the other Pathbell, and storing them.

use std::time::Duration;

use super::client::Broker;
use super::protocol::{PullProgress, PullResponse};
use crate::engine::health::Status;
use crate::engine::{SourceUpdate, ThingUpdate, UpdateKind, ViewSummary};
use crate::qoi::Declaration;
use crate::sources::checkpointed::{Activity, NewContext, Sink, Submission};
use crate::store::Result;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What the upstream reported in the last pull.
#[derive(Default)]
struct Upstream {
    views: u64,
    capabilities: Declaration,
}

/// The upstream keeps a pull waiting until it has changes, so only a failure needs a pause.
pub(super) async fn run(broker: &Broker, new_context: NewContext<'_>, sink: &dyn Sink) {
    let mut upstream = Upstream::default();
    loop {
        let answered = pull(broker, new_context, sink, &mut upstream).await;
        if !answered
            .inspect_err(|error| error.log_for(&broker.name))
            .unwrap_or(false)
        {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

/// Pulls once and stores the changes. Returns whether the upstream answered.
async fn pull(
    broker: &Broker,
    new_context: NewContext<'_>,
    sink: &dyn Sink,
    upstream: &mut Upstream,
) -> Result<bool> {
    let (asked_at, context) = (sink.now(), &new_context());
    let stored = sink.store().read().await?.source(sink.source_id()).await?;
    let progress = PullProgress {
        after: stored.checkpoint,
        views: upstream.views,
    };
    let request = broker.pull(
        context,
        &sink.store().id_prefix().0,
        progress,
        sink.advice(),
    );
    let PullResponse {
        cursor,
        changes,
        stats,
        capabilities,
        is_blind,
    } = match context.run(Box::pin(request)).await {
        Ok(response) => response,
        Err(error) => return sink.fail(error.to_string(), asked_at).await.map(|()| false),
    };
    let began = sink.now();
    let has_view =
        std::mem::replace(&mut upstream.views, stats.views) != stats.views && stats.views > 0;
    if cursor.is_some() || has_view || is_blind != (stored.health.status == Status::Failing) {
        let things = changes.iter().map(|change| match &change.xml {
            Some(xml) => ThingUpdate::event(&change.key, xml),
            None => ThingUpdate {
                key: &change.key,
                kind: UpdateKind::Removed,
            },
        });
        let health = match is_blind {
            true => SourceUpdate::Failed("a source of this type is out upstream".to_owned()),
            false => SourceUpdate::View(stats.newest),
        };
        let summary = ViewSummary {
            events: changes.len(),
            ..ViewSummary::default()
        };
        let after = cursor.map(|cursor| {
            vec![
                SourceUpdate::Polled {
                    at: began,
                    took: None,
                },
                SourceUpdate::ViewStored(summary),
                SourceUpdate::Checkpoint(Some(cursor)),
            ]
        });
        let submission = Submission {
            before: vec![health],
            things: things.collect(),
            after: after.unwrap_or_default(),
            began: Some(began),
            ..Submission::default()
        };
        sink.submit(submission).await?;
        sink.record(Activity::Events(changes.len()));
    }
    if capabilities != upstream.capabilities && sink.declare(capabilities.clone()).await {
        upstream.capabilities = capabilities;
    }
    // The rate that is measured here is that of the upstream's publisher, not that of the pulls.
    if has_view {
        let (things, newest) = (stats.things, stats.newest);
        sink.record(Activity::UpstreamView {
            things,
            newest,
            began,
        });
    }
    Ok(true)
}
