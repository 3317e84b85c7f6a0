//! The history of reports.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{ApiQuery, Caller, List, PageQuery, Paging, PathId};
use super::{ApiResult, ApiRoutes};
use crate::engine::Detail;
use crate::model::{Id, NoticeKind, Time};
use crate::services::Page;
use crate::services::export::Table;
use crate::services::reports::{
    self, Attempt, NoticePage, ReportRecord, ReportState, ReportSummary, ReportedNotice, Search,
};
use crate::services::users::User;
use crate::web::export::{CsvConsumer, history_csv};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(list_reports))
        .routes(routes!(export_reports))
        .routes(routes!(get_report))
        .routes(routes!(list_notices))
        .routes(routes!(replay_report))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Report)]
struct ReportResponse {
    id: String,
    channel: String,
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
    /// How many notices it has.
    notices: i64,
    state: ReportState,
    #[schema(value_type = Option<String>, format = DateTime)]
    next_attempt_at: Option<Time>,
    attempts: Vec<AttemptResponse>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Attempt)]
struct AttemptResponse {
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    delivered: bool,
    /// The receiver's answer, or the error.
    detail: String,
}

/// As a webhook gets it.
#[derive(Serialize, ToSchema)]
#[schema(as = Notice)]
struct NoticeResponse {
    id: String,
    kind: NoticeKind,
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    /// Left out, like `event`, of a notice that is about no thing.
    #[serde(skip_serializing_if = "Option::is_none")]
    incident: Option<String>,
    degraded: bool,
    subscription: NamedSubscription,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<EventResponse>,
    /// Like `text` and `link`, from the template that the subscription has now.
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
    /// How many open incidents its incident holds back now, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    inhibits: Option<i64>,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    detail: Detail,
}

#[derive(Serialize, ToSchema)]
struct NamedSubscription {
    id: String,
    name: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Event)]
struct EventResponse {
    #[serde(rename = "type")]
    event_type: String,
    key: String,
    xml: String,
    /// The event before, if the notice is about a change.
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_xml: Option<String>,
}

fn show(app: &App, report: ReportRecord, attempts: &[Attempt]) -> ReportResponse {
    ReportResponse {
        id: app.show_id(report.id),
        channel: app.show_id(report.channel),
        created_at: report.created_at,
        notices: report.notices,
        state: report.state,
        next_attempt_at: (report.state == ReportState::Pending).then_some(report.schedule.due_at),
        attempts: attempts
            .iter()
            .map(|attempt| AttemptResponse {
                at: attempt.at,
                delivered: attempt.delivered,
                detail: attempt.detail.clone(),
            })
            .collect(),
    }
}

async fn find(app: &App, user: &User, id: Id) -> Result<ReportResponse, Problem> {
    let (report, attempts) = reports::get(&app.services, user, id).await?;
    Ok(show(app, report, &attempts))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ReportQuery {
    /// Part of a thing's type or key, a subscription's name, or a receiver's answer.
    q: Option<String>,
    #[param(inline)]
    state: Option<ReportState>,
    /// A channel's ID.
    channel: Option<String>,
}

impl ReportQuery {
    fn search(self, app: &App) -> Result<Search, Problem> {
        let channel = self.channel.map(|id| app.read_id(&id, "channel"));
        Ok(Search {
            text: self.q.unwrap_or_default(),
            state: self.state,
            channel: channel.transpose()?,
        })
    }
}

/// List or search your reports, newest first
///
/// A search looks through a limited stretch of history at a time, so its page may be short or
/// empty: go on until `next` is null.
#[utoipa::path(get, path = "/reports", tag = "reports", params(ReportQuery, PageQuery), responses((status = OK, body = List<ReportResponse>)))]
async fn list_reports(
    State(app): AppState,
    Caller(user): Caller,
    ApiQuery(query): ApiQuery<ReportQuery>,
    ApiQuery(paging): ApiQuery<PageQuery>,
) -> ApiResult<List<ReportResponse>> {
    let page = Page {
        after: app.read_cursor(paging.after.as_deref())?,
        limit: paging.limit()? as i64,
    };
    let (found, next) =
        reports::search(&app.services, &user, &query.search(&app)?, page, 0).await?;
    let show = |found: ReportSummary| show(&app, found.listed.report, &found.attempts);
    Ok(Json(List {
        items: found.into_iter().map(show).collect(),
        next: next.map(|id| app.show_id(id)),
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ExportQuery {
    /// What each row stands for; by default a notice.
    #[param(inline)]
    table: Option<Table>,
}

/// Export all that a search finds, as CSV
///
/// A cell that would begin like a formula gets an apostrophe before it.
#[utoipa::path(get, path = "/reports/export", tag = "reports", params(ReportQuery, ExportQuery), responses((status = OK, body = String, content_type = "text/csv")))]
async fn export_reports(
    State(app): AppState,
    Caller(user): Caller,
    ApiQuery(query): ApiQuery<ReportQuery>,
    ApiQuery(export): ApiQuery<ExportQuery>,
) -> Result<Response, Problem> {
    let search = query.search(&app)?;
    let (table, consumer) = (export.table.unwrap_or_default(), CsvConsumer::Program);
    Ok(history_csv(app, user, search, table, consumer))
}

/// Read a report, with every attempt to deliver it
#[utoipa::path(get, path = "/reports/{id}", tag = "reports", params(("id" = String, Path)), responses((status = OK, body = ReportResponse)))]
async fn get_report(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> ApiResult<ReportResponse> {
    find(&app, &user, id).await.map(Json)
}

/// List a report's notices
#[utoipa::path(get, path = "/reports/{id}/notices", tag = "reports", params(("id" = String, Path), PageQuery), responses((status = OK, body = List<NoticeResponse>)))]
async fn list_notices(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
    paging: Paging,
) -> ApiResult<List<NoticeResponse>> {
    let NoticePage {
        notices,
        subscriptions,
        rendered,
    } = reports::notices(&app.services, &user, id, paging.page()).await?;
    let show = |notice: ReportedNotice| NoticeResponse {
        id: app.show_id(notice.id),
        kind: notice.kind,
        at: notice.at,
        subscription: NamedSubscription {
            id: app.show_id(notice.subscription),
            name: subscriptions
                .get(&notice.subscription)
                .map(|record| record.settings.name.clone())
                .unwrap_or_default(),
        },
        incident: notice.incident.map(|id| app.show_id(id)),
        degraded: notice.degraded,
        subject: rendered.get(&notice.id).and_then(|one| one.subject.clone()),
        text: rendered.get(&notice.id).and_then(|one| one.text.clone()),
        link: rendered.get(&notice.id).and_then(|one| one.link.clone()),
        inhibits: Some(notice.inhibits).filter(|count| *count > 0),
        detail: notice.detail.unwrap_or_default(),
        event: (!notice.event.xml.is_empty()).then_some(EventResponse {
            event_type: notice.event.event_type,
            key: notice.event.key,
            xml: notice.event.xml,
            previous_xml: notice.previous_xml,
        }),
    };
    Ok(paging.list(notices, |notice| notice.id, show))
}

/// Send a report again, with the same IDs
#[utoipa::path(post, path = "/reports/{id}/replay", tag = "reports", params(("id" = String, Path)), responses((status = OK, body = ReportResponse)))]
async fn replay_report(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> ApiResult<ReportResponse> {
    reports::replay(&app.services, &user, id).await?;
    find(&app, &user, id).await.map(Json)
}
