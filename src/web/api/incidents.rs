//! Incidents.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Caller, List, PageParameters, Paging, Parameters, PathId};
use super::{Answer, Routes};
use crate::model::Time;
use crate::notify::{Ending, Latest};
use crate::store::{IncidentFilter, ListedIncident};
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_incidents))
        .routes(routes!(get_incident))
        .routes(routes!(acknowledge))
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
    /// `open` or `closed`.
    state: &'static str,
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
            "closed"
        } else {
            "open"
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
struct Selection {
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
#[utoipa::path(get, path = "/incidents", tag = "incidents", params(Selection, PageParameters), responses((status = OK, body = List<Shown>)))]
async fn list_incidents(
    State(app): Shared,
    Caller(user): Caller,
    Parameters(selection): Parameters<Selection>,
    paging: Paging,
) -> Answer<List<Shown>> {
    let incidents = app
        .store
        .read()
        .await?
        .incidents_of(user.id, selection.state, paging.page())
        .await?;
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
    let incident = app.store.read().await?.incident(user.id, id).await?;
    Ok(Json(show(
        &app,
        incident.ok_or_else(|| Problem::not_found("incident"))?,
    )))
}

/// Stop an incident's reminders
///
/// Its recovery is still told.
#[utoipa::path(post, path = "/incidents/{id}/ack", tag = "incidents", params(("id" = String, Path)), request_body = Option<NewAcknowledgement>, responses((status = OK, body = Shown)))]
async fn acknowledge(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
    body: Body,
) -> Answer<Shown> {
    let NewAcknowledgement { comment, until } = body.json()?;
    let comment = comment.unwrap_or_default();
    let incident = app
        .accounts
        .acknowledge(user.id, &[id], &user.email, &comment, until)
        .await?
        .pop();
    Ok(Json(show(
        &app,
        incident.ok_or_else(|| Problem::not_found("incident"))?,
    )))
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
        app.accounts.close_incident(&user, id).await?,
    )))
}
