//! Incidents.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{ApiQuery, Caller, List, PageQuery, Paging, PathId};
use super::{ApiResult, ApiRoutes};
use crate::engine::{Ending, Latest};
use crate::model::{Id, Severity, Time};
use crate::services::incident_history;
use crate::services::incidents::{self, IncidentFilter, ListedIncident, Selection};
use crate::web::body::Body;
use crate::web::pages::timeline;
use crate::web::{App, AppState};

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(list_incidents))
        .routes(routes!(get_incident))
        .routes(routes!(acknowledge_incident))
        .routes(routes!(acknowledge_incidents))
        .routes(routes!(get_timeline))
        .routes(routes!(close_incident))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Incident)]
struct IncidentResponse {
    id: String,
    subscription: String,
    subscription_name: String,
    #[serde(rename = "type")]
    event_type: String,
    key: String,
    state: IncidentState,
    severity: Severity,
    /// Whether `key` is the name of a group of things.
    group: bool,
    /// The ID of the incident that holds this one back.
    inhibited_by: Option<String>,
    /// What is last known of its thing.
    latest: Latest,
    flapping: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    muted_until: Option<Time>,
    acknowledged: bool,
    acknowledgement: Option<AcknowledgementResponse>,
    /// When the thing began to match.
    #[schema(value_type = String, format = DateTime)]
    began_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    closed_at: Option<Time>,
    ending: Option<Ending>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum IncidentState {
    Open,
    Closed,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Acknowledgement)]
struct AcknowledgementResponse {
    by: String,
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    comment: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    until: Option<Time>,
}

fn show(app: &App, listed: ListedIncident) -> IncidentResponse {
    let (incident, subscription_name) = (listed.incident, listed.subscription_name);
    let state = incident.state;
    IncidentResponse {
        id: app.show_id(incident.id),
        subscription: app.show_id(incident.subscription),
        subscription_name,
        event_type: incident.event_type,
        key: incident.key,
        state: if state.closed_at.is_some() {
            IncidentState::Closed
        } else {
            IncidentState::Open
        },
        severity: state.severity,
        group: state.is_group,
        inhibited_by: state.inhibition.map(|one| app.show_id(one.cause)),
        latest: state.latest,
        flapping: state.flapping_until.is_some(),
        muted_until: state.muted_until,
        acknowledged: state.acknowledgement.is_some(),
        acknowledgement: state.acknowledgement.map(|ack| AcknowledgementResponse {
            by: ack.by,
            at: ack.at,
            comment: ack.comment,
            until: ack.until,
        }),
        began_at: state.began_at,
        closed_at: state.closed_at,
        ending: state.ending,
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct IncidentQuery {
    #[param(inline)]
    state: Option<IncidentFilter>,
    /// A subscription's ID.
    subscription: Option<String>,
    #[param(inline)]
    severity: Option<Severity>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewAcknowledgement {
    comment: Option<String>,
    /// When reminders go on; never if null.
    #[schema(value_type = Option<String>, format = DateTime)]
    until: Option<Time>,
}

/// List your incidents, newest first
#[utoipa::path(get, path = "/incidents", tag = "incidents", params(IncidentQuery, PageQuery), responses((status = OK, body = List<IncidentResponse>)))]
async fn list_incidents(
    State(app): AppState,
    Caller(user): Caller,
    ApiQuery(query): ApiQuery<IncidentQuery>,
    paging: Paging,
) -> ApiResult<List<IncidentResponse>> {
    let subscription = query
        .subscription
        .map(|id| app.read_id(&id, "subscription"));
    let (state, page) = (query.state, paging.page());
    let incidents = incidents::list(
        &app.services,
        &user,
        state,
        subscription.transpose()?,
        query.severity,
        page,
    )
    .await?;
    Ok(paging.list(
        incidents,
        |listed| listed.incident.id,
        |listed| show(&app, listed),
    ))
}

/// Read an incident
#[utoipa::path(get, path = "/incidents/{id}", tag = "incidents", params(("id" = String, Path)), responses((status = OK, body = IncidentResponse)))]
async fn get_incident(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> ApiResult<IncidentResponse> {
    let incident = incidents::get(&app.services, &user, id).await?;
    Ok(Json(show(&app, incident)))
}

/// Stop an incident's reminders
///
/// Its recovery is still told.
#[utoipa::path(post, path = "/incidents/{id}/ack", tag = "incidents", params(("id" = String, Path)), request_body = NewAcknowledgement, responses((status = OK, body = IncidentResponse)))]
async fn acknowledge_incident(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
    body: Body,
) -> ApiResult<IncidentResponse> {
    let NewAcknowledgement { comment, until } = body.json()?;
    let comment = comment.unwrap_or_default();
    let incident = incidents::acknowledge(&app.services, &user, id, &comment, until).await?;
    Ok(Json(show(&app, incident)))
}

/// Close an incident that is kept open although its thing no longer matches
#[utoipa::path(post, path = "/incidents/{id}/close", tag = "incidents", params(("id" = String, Path)), responses((status = OK, body = IncidentResponse)))]
async fn close_incident(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> ApiResult<IncidentResponse> {
    let incident = incidents::close(&app.services, &user, id).await?;
    Ok(Json(show(&app, incident)))
}

#[derive(Serialize, ToSchema)]
struct TimelineStep {
    #[schema(value_type = Option<String>, format = DateTime)]
    at: Option<Time>,
    /// Whether it is yet to come.
    ahead: bool,
    title: &'static str,
    detail: String,
    deliveries: Vec<TimelineDelivery>,
}

/// What became of a step's notice on one channel.
#[derive(Serialize, ToSchema)]
struct TimelineDelivery {
    channel: String,
    outcome: &'static str,
    reason: String,
    report: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    next_attempt_at: Option<Time>,
}

/// Read an incident's timeline
///
/// What happened, and why each notice was or was not sent, in words for people. Of reminders it has the last 50.
#[utoipa::path(get, path = "/incidents/{id}/timeline", tag = "incidents", params(("id" = String, Path), PageQuery), responses((status = OK, body = List<TimelineStep>)))]
async fn get_timeline(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
    ApiQuery(page): ApiQuery<PageQuery>,
) -> ApiResult<List<TimelineStep>> {
    let history = incident_history::get(&app.services, &user, id).await?;
    let steps = timeline(&history, Time::now());
    let steps = steps.into_iter().map(|step| {
        let deliveries = step
            .deliveries
            .into_iter()
            .map(|delivery| TimelineDelivery {
                channel: app.show_id(delivery.channel),
                outcome: delivery.outcome.text,
                reason: delivery.reason,
                report: delivery.report.map(|id| app.show_id(id)),
                next_attempt_at: delivery.due_at,
            });
        TimelineStep {
            at: step.at,
            ahead: step.is_upcoming,
            title: step.label.text,
            detail: step.detail,
            deliveries: deliveries.collect(),
        }
    });
    page.slice(steps)
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct BulkAcknowledgement {
    /// Up to 1,000 IDs. If one is unknown, nothing is acknowledged.
    incidents: Vec<String>,
    /// Up to 1,000 IDs. All of their open incidents that are not acknowledged yet.
    subscriptions: Vec<String>,
    comment: Option<String>,
    /// When reminders go on; never if null.
    #[schema(value_type = Option<String>, format = DateTime)]
    until: Option<Time>,
}

#[derive(Serialize, ToSchema)]
struct AcknowledgedCount {
    /// Incidents that had closed meanwhile do not count.
    acknowledged: usize,
}

/// Stop the reminders of many incidents
#[utoipa::path(post, path = "/incidents/ack", tag = "incidents", request_body = BulkAcknowledgement, responses((status = OK, body = AcknowledgedCount)))]
async fn acknowledge_incidents(
    State(app): AppState,
    Caller(user): Caller,
    body: Body,
) -> ApiResult<AcknowledgedCount> {
    let request: BulkAcknowledgement = body.json()?;
    let mut selection = Selection::default();
    for id in &request.incidents {
        selection.incidents.push(app.read_id(id, "incident")?);
    }
    for id in &request.subscriptions {
        selection
            .groups
            .push((app.read_id(id, "subscription")?, Id::LAST));
    }
    let comment = request.comment.unwrap_or_default();
    let acknowledged =
        incidents::acknowledge_selection(&app.services, &user, selection, &comment, request.until)
            .await?;
    Ok(Json(AcknowledgedCount { acknowledged }))
}
