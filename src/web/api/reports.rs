//! The history of reports.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, List, PageParameters, Paging, PathId};
use super::{Answer, Routes};
use crate::model::{Id, NoticeKind, Time};
use crate::notify::Detail;
use crate::store::{Attempt, ReportRecord, ReportState, ReportedNotice, User};
use crate::web::problem::Problem;
use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_reports))
        .routes(routes!(get_report))
        .routes(routes!(list_notices))
        .routes(routes!(replay_report))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Report)]
struct Shown {
    id: String,
    channel: String,
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
    /// How many notices it has.
    notices: i64,
    state: ReportState,
    #[schema(value_type = Option<String>, format = DateTime)]
    next_attempt_at: Option<Time>,
    attempts: Vec<ShownAttempt>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Attempt)]
struct ShownAttempt {
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    delivered: bool,
    /// The receiver's answer, or the error.
    detail: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Notice)]
struct ShownNotice {
    id: String,
    kind: NoticeKind,
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    subscription: String,
    /// Null for a notice that is about no thing. Its `xml` is then empty.
    incident: Option<String>,
    degraded: bool,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    detail: Option<Detail>,
    #[serde(rename = "type")]
    event_type: String,
    key: String,
    xml: String,
}

fn show(app: &App, report: ReportRecord, attempts: &[Attempt]) -> Shown {
    let own = attempts
        .iter()
        .filter(|attempt| attempt.report == report.id);
    Shown {
        id: app.show_id(report.id),
        channel: app.show_id(report.channel),
        created_at: report.created_at,
        notices: report.notices,
        state: report.state,
        next_attempt_at: (report.state == ReportState::Pending).then_some(report.schedule.due_at),
        attempts: own
            .map(|attempt| ShownAttempt {
                at: attempt.at,
                delivered: attempt.delivered,
                detail: attempt.detail.clone(),
            })
            .collect(),
    }
}

async fn find(app: &App, user: &User, id: Id) -> Result<Shown, Problem> {
    let mut db = app.store.read().await?;
    let report = db
        .report(user.id, id)
        .await?
        .ok_or_else(|| Problem::not_found("report"))?;
    Ok(show(app, report, &db.attempts(&[id]).await?))
}

/// List your reports, newest first
#[utoipa::path(get, path = "/reports", tag = "reports", params(PageParameters), responses((status = OK, body = List<Shown>)))]
async fn list_reports(
    State(app): Shared,
    Caller(user): Caller,
    paging: Paging,
) -> Answer<List<Shown>> {
    let mut db = app.store.read().await?;
    let reports = db.reports_of(user.id, paging.page()).await?;
    let attempts = db
        .attempts(&Vec::from_iter(reports.iter().map(|report| report.id)))
        .await?;
    Ok(Json(paging.list(
        &app,
        reports,
        |report| report.id,
        |report| show(&app, report, &attempts),
    )))
}

/// Read a report, with every attempt to deliver it
#[utoipa::path(get, path = "/reports/{id}", tag = "reports", params(("id" = String, Path)), responses((status = OK, body = Shown)))]
async fn get_report(State(app): Shared, Caller(user): Caller, PathId(id): PathId) -> Answer<Shown> {
    find(&app, &user, id).await.map(Json)
}

/// List a report's notices
#[utoipa::path(get, path = "/reports/{id}/notices", tag = "reports", params(("id" = String, Path), PageParameters), responses((status = OK, body = List<ShownNotice>)))]
async fn list_notices(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
    paging: Paging,
) -> Answer<List<ShownNotice>> {
    find(&app, &user, id).await?;
    let notices = app
        .store
        .read()
        .await?
        .notices_of_report(id, paging.page())
        .await?;
    let show = |notice: ReportedNotice| ShownNotice {
        id: app.show_id(notice.id),
        kind: notice.kind,
        at: notice.at,
        subscription: app.show_id(notice.subscription),
        incident: notice.incident.map(|id| app.show_id(id)),
        degraded: notice.degraded,
        detail: notice.detail,
        event_type: notice.event.event_type,
        key: notice.event.key,
        xml: notice.event.xml,
    };
    Ok(Json(paging.list(&app, notices, |notice| notice.id, show)))
}

/// Send a report again, with the same IDs
#[utoipa::path(post, path = "/reports/{id}/replay", tag = "reports", params(("id" = String, Path)), responses((status = OK, body = Shown)))]
async fn replay_report(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Answer<Shown> {
    app.accounts.replay(&user, id).await?;
    find(&app, &user, id).await.map(Json)
}
