//! Incidents.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Caller, List, PageParameters, Paging, Parameters, PathId};
use super::{Answer, Routes};
use crate::engine::{Ending, Latest};
use crate::model::{Id, Time};
use crate::services::incident_history;
use crate::services::incidents::{self, IncidentFilter, ListedIncident, Selection};
use crate::web::body::Body;
use crate::web::pages::timeline;

use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_incidents))
        .routes(routes!(get_incident))
        .routes(routes!(acknowledge_incident))
        .routes(routes!(acknowledge_incidents))
        .routes(routes!(get_timeline))
        .routes(routes!(close_incident))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Incident)]
struct Shown {
    id: String,
    subscription: String,
    subscription_name: String,
    #[serde(rename = "type")]
    event_type: String,
    key: String,
    state: IncidentState,
    /// What is last known of its thing.
    latest: Latest,
    flapping: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    muted_until: Option<Time>,
    acknowledged: bool,
    acknowledgement: Option<Acknowledgement>,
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
struct Acknowledgement {
    by: String,
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    comment: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    until: Option<Time>,
}

fn show(
    app: &App,
    ListedIncident {
        subscription_name,
        incident,
    }: ListedIncident,
) -> Shown {
    let state = incident.state;
    Shown {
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
        latest: state.latest,
        flapping: state.flapping_until.is_some(),
        muted_until: state.muted_until,
        acknowledged: state.acknowledgement.is_some(),
        acknowledgement: state.acknowledgement.map(|given| Acknowledgement {
            by: given.by,
            at: given.at,
            comment: given.comment,
            until: given.until,
        }),
        began_at: state.began_at,
        closed_at: state.closed_at,
        ending: state.ending,
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Criteria {
    #[param(inline)]
    state: Option<IncidentFilter>,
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
#[utoipa::path(get, path = "/incidents", tag = "incidents", params(Criteria, PageParameters), responses((status = OK, body = List<Shown>)))]
async fn list_incidents(
    State(app): Shared,
    Caller(user): Caller,
    Parameters(criteria): Parameters<Criteria>,
    paging: Paging,
) -> Answer<List<Shown>> {
    let incidents = incidents::list(&app.services, &user, criteria.state, paging.page()).await?;
    Ok(Json(paging.list(
        &app,
        incidents,
        |listed| listed.incident.id,
        |listed| show(&app, listed),
    )))
}

/// Read an incident
#[utoipa::path(get, path = "/incidents/{id}", tag = "incidents", params(("id" = String, Path)), responses((status = OK, body = Shown)))]
async fn get_incident(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Answer<Shown> {
    Ok(Json(show(
        &app,
        incidents::get(&app.services, &user, id).await?,
    )))
}

/// Stop an incident's reminders
///
/// Its recovery is still told.
#[utoipa::path(post, path = "/incidents/{id}/ack", tag = "incidents", params(("id" = String, Path)), request_body = Option<NewAcknowledgement>, responses((status = OK, body = Shown)))]
async fn acknowledge_incident(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
    body: Body,
) -> Answer<Shown> {
    let NewAcknowledgement { comment, until } = body.json()?;
    let comment = comment.unwrap_or_default();
    let incident = incidents::acknowledge(&app.services, &user, id, &comment, until).await?;
    Ok(Json(show(&app, incident)))
}

/// Close an incident that is kept open although its thing no longer matches
#[utoipa::path(post, path = "/incidents/{id}/close", tag = "incidents", params(("id" = String, Path)), responses((status = OK, body = Shown)))]
async fn close_incident(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Answer<Shown> {
    Ok(Json(show(
        &app,
        incidents::close(&app.services, &user, id).await?,
    )))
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
#[utoipa::path(get, path = "/incidents/{id}/timeline", tag = "incidents", params(("id" = String, Path), PageParameters), responses((status = OK, body = List<TimelineStep>)))]
async fn get_timeline(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
    Parameters(page): Parameters<PageParameters>,
) -> Answer<List<TimelineStep>> {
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
            ahead: step.is_ahead,
            title: step.label.text,
            detail: step.detail,
            deliveries: deliveries.collect(),
        }
    });
    page.portion(steps).map(Json)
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
    State(app): Shared,
    Caller(user): Caller,
    body: Body,
) -> Answer<AcknowledgedCount> {
    let asked: BulkAcknowledgement = body.json()?;
    let mut selection = Selection::default();
    for id in &asked.incidents {
        selection.incidents.push(app.read_id(id, "incident")?);
    }
    for id in &asked.subscriptions {
        selection
            .groups
            .push((app.read_id(id, "subscription")?, Id::LAST));
    }
    let comment = asked.comment.unwrap_or_default();
    let acknowledged =
        incidents::acknowledge_selection(&app.services, &user, selection, &comment, asked.until)
            .await?;
    Ok(Json(AcknowledgedCount { acknowledged }))
}
