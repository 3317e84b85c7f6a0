//! Things' history, and backtests over it.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{ApiQuery, Caller, List, PageQuery};
use super::{ApiResult, ApiRoutes};
use crate::engine::Ending;
use crate::engine::history::{HistoryCursor, PastEvent};
use crate::model::{Id, Severity, Span, Time};
use crate::services::backtest::{self, TestedIncident};
use crate::services::subscription_json::SubscriptionJson;
use crate::services::{channels, things};
use crate::web::AppState;
use crate::web::body::Body;
use crate::web::problem::Problem;

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(get_history))
        .routes(routes!(run_backtest))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct HistoryQuery {
    #[serde(rename = "type")]
    event_type: String,
    key: String,
}

#[derive(Serialize, ToSchema)]
struct HistoryItem {
    /// When the event became the thing's current one.
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    xml: String,
}

fn read_cursor(text: &str) -> Option<HistoryCursor> {
    let (at, id) = text.split_once('.')?;
    Some((Time(at.parse().ok()?), Id(id.parse().ok()?)))
}

/// List a thing's events, newest first
///
/// The list reaches back as far as its source's `history`. Without one, it has only the present event.
#[utoipa::path(get, path = "/history", tag = "things", params(HistoryQuery, PageQuery), responses((status = OK, body = List<HistoryItem>)))]
async fn get_history(
    State(app): AppState,
    Caller(user): Caller,
    ApiQuery(query): ApiQuery<HistoryQuery>,
    ApiQuery(page): ApiQuery<PageQuery>,
) -> ApiResult<List<HistoryItem>> {
    let before = page
        .after
        .as_deref()
        .map_or(Some(PastEvent::NEWEST), read_cursor);
    let (thing, before) = (
        (&*query.event_type, &*query.key),
        before.ok_or_else(Problem::bad_cursor)?,
    );
    let history = things::history(&app.services, &user, thing, before, page.limit()?).await?;
    let events = history
        .entries
        .into_iter()
        .filter(|entry| !entry.xml.is_empty());
    Ok(Json(List {
        items: events
            .map(|PastEvent { at, xml, .. }| HistoryItem { at, xml })
            .collect(),
        next: history.next.map(|(at, id)| format!("{}.{id}", at.0)),
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BacktestRequest {
    #[schema(value_type = Object)]
    subscription: SubscriptionJson,
    /// How far back to begin.
    #[schema(value_type = Option<String>, default = "24h")]
    since: Option<Span>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Backtest)]
struct BacktestResponse {
    /// The incidents that it would have opened, oldest first.
    items: Vec<BacktestIncident>,
    /// How many notices and reports its channels would have had together.
    notices: usize,
    reports: usize,
    /// Later than was asked for, if history does not reach back so far or has too many events.
    #[schema(value_type = String, format = DateTime)]
    since: Time,
}

#[derive(Serialize, ToSchema)]
struct BacktestIncident {
    #[serde(rename = "type")]
    event_type: String,
    key: String,
    /// Its last.
    severity: Severity,
    #[schema(value_type = String, format = DateTime)]
    opened_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    closed_at: Option<Time>,
    ending: Option<Ending>,
}

/// Find out what a subscription would have done
///
/// It runs the subscription over the history of its sources, and saves and sends nothing.
/// `subscription` is as for `POST /subscriptions`. Mutes are left out.
#[utoipa::path(post, path = "/backtest", tag = "subscriptions", request_body = BacktestRequest, responses((status = OK, body = BacktestResponse)))]
async fn run_backtest(
    State(app): AppState,
    Caller(user): Caller,
    body: Body,
) -> ApiResult<BacktestResponse> {
    let request: BacktestRequest = body.json()?;
    let defaults = channels::defaults(&app.services, &user).await?;
    let settings = (request.subscription).into_subscription(app.services.id_prefix(), &defaults);
    let span = request.since.unwrap_or(Span::days(1));
    let found = backtest::run(&app.services, &user, settings, span).await?;
    let show = |TestedIncident {
                    record, opened_at, ..
                }| BacktestIncident {
        event_type: record.event_type,
        key: record.key,
        severity: record.state.severity,
        opened_at,
        closed_at: record.state.closed_at,
        ending: record.state.ending,
    };
    Ok(Json(BacktestResponse {
        items: found.incidents.into_iter().map(show).collect(),
        notices: found.notices,
        reports: found.reports,
        since: found.start,
    }))
}
