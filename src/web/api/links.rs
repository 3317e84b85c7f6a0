//! What a source of kind `broker` asks of the Pathbell upstream.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use utoipa_axum::routes;

use super::extract::{Caller, Segments};
use super::{Answer, Routes};
use crate::model::Span;
use crate::sources::{Haul, Pull};
use crate::web::Shared;
use crate::web::body::Body;

/// How long an answer waits for news. Advice that changes meanwhile waits as long.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(pull))
}

/// Take the changes of the things that match a filter
///
/// The first call makes a subscription and a channel of yours, in which changes wait until they are taken.
#[utoipa::path(post, path = "/links/{name}", tag = "federation", params(("name" = String, Path)), request_body = Pull, responses((status = OK, body = Haul)))]
async fn pull(
    State(app): Shared,
    Caller(user): Caller,
    Segments(name): Segments<String>,
    body: Body,
) -> Answer<Haul> {
    app.require_ready()?;
    let pull: Pull = body.json()?;
    let channel = app.services.open_link(&user, &name, &pull).await?;
    let stored = pull
        .progress
        .after
        .as_deref()
        .and_then(|cursor| app.store.id_prefix().read(cursor));
    let asked_at = Instant::now();
    loop {
        let (pulse, capabilities) = app.runtime.offer(&pull.event_type).await?;
        let report = app
            .services
            .outbox
            .hand_over(&channel, stored, &pull.node)
            .await?;
        if report.is_none() && pulse.views == pull.progress.views && asked_at.elapsed() < PATIENCE {
            app.runtime.next_pulse(Span(250)).await?;
            continue;
        }
        let mut sources = app.store.read().await?.sources().await?;
        sources.retain(|source| source.event_type == pull.event_type);
        let is_blind = !sources.is_empty() && !sources.iter().any(|source| source.is_healthy());
        let (cursor, changes) = report
            .map(|(id, changes)| (app.show_id(id), changes))
            .unzip();
        return Ok(Json(Haul {
            cursor,
            changes: changes.unwrap_or_default(),
            pulse,
            capabilities,
            is_blind,
        }));
    }
}
