//! Searching and exporting the history, timelines, acknowledging in bulk, and test sends.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Caller, List, PageParameters, Paging, Parameters, PathId};
use super::{Answer, Routes};
use crate::model::{ChannelKind, Id, Time};
use crate::store::history::{ListedReport, Search, Selection, Table};
use crate::store::{Page, ReportState};
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(search_reports))
        .routes(routes!(export_reports))
        .routes(routes!(get_timeline))
        .routes(routes!(acknowledge_many))
        .routes(routes!(test_channel))
}

fn read_id(app: &App, text: &str, what: &'static str) -> Result<Id, Problem> {
    let id = app.store.id_prefix().read(text);
    id.ok_or_else(|| Problem::not_found(what))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Criteria {
    /// Part of a thing's type or key, a subscription's name, or a receiver's answer.
    q: Option<String>,
    #[param(inline)]
    state: Option<ReportState>,
    /// A channel's ID.
    channel: Option<String>,
}

impl Criteria {
    fn search(self, app: &App) -> Result<Search, Problem> {
        let channel = self.channel.map(|id| read_id(app, &id, "channel"));
        Ok(Search {
            text: self.q.unwrap_or_default(),
            state: self.state,
            channel: channel.transpose()?,
        })
    }
}

#[derive(Serialize, ToSchema)]
struct FoundReport {
    id: String,
    channel: String,
    channel_name: String,
    channel_kind: ChannelKind,
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
    /// How many notices it has.
    notices: i64,
    state: ReportState,
}

/// Search your reports, newest first
///
/// One request looks through a limited stretch of history. A page may be short or empty: go on until `next` is null.
#[utoipa::path(get, path = "/reports/search", tag = "reports", params(Criteria, PageParameters), responses((status = OK, body = List<FoundReport>)))]
async fn search_reports(
    State(app): Shared,
    Caller(user): Caller,
    Parameters(criteria): Parameters<Criteria>,
    paging: Paging,
) -> Answer<List<FoundReport>> {
    // The search itself looks one row ahead.
    let page = Page {
        limit: paging.page().limit - 1,
        ..paging.page()
    };
    let search = criteria.search(&app)?;
    let found = app
        .store
        .read()
        .await?
        .search_reports(user.id, &search, page)
        .await?;
    let show = |ListedReport {
                    channel_name,
                    channel_kind,
                    report,
                }| FoundReport {
        id: app.show_id(report.id),
        channel: app.show_id(report.channel),
        channel_name,
        channel_kind,
        created_at: report.created_at,
        notices: report.notices,
        state: report.state,
    };
    Ok(Json(List {
        items: found.reports.into_iter().map(show).collect(),
        next: found.next.map(|id| app.show_id(id)),
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Layout {
    /// What each row stands for; by default a notice.
    #[param(inline)]
    table: Option<Table>,
}

/// Export all that a search finds, as CSV
///
/// A cell that would begin like a formula gets an apostrophe before it.
#[utoipa::path(get, path = "/reports/export", tag = "reports", params(Criteria, Layout), responses((status = OK, body = String, content_type = "text/csv")))]
async fn export_reports(
    State(app): Shared,
    Caller(user): Caller,
    Parameters(criteria): Parameters<Criteria>,
    Parameters(layout): Parameters<Layout>,
) -> Result<Response, Problem> {
    let search = criteria.search(&app)?;
    Ok(app.export_history(user.id, search, layout.table.unwrap_or_default()))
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
#[utoipa::path(get, path = "/incidents/{id}/timeline", tag = "incidents", params(("id" = String, Path)), responses((status = OK, body = List<TimelineStep>)))]
async fn get_timeline(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Answer<List<TimelineStep>> {
    let steps = app.dossier(user.id, id).await?.timeline(Time::now());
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
    Ok(Json(List {
        items: steps.collect(),
        next: None,
    }))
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
async fn acknowledge_many(
    State(app): Shared,
    Caller(user): Caller,
    body: Body,
) -> Answer<AcknowledgedCount> {
    let asked: BulkAcknowledgement = body.json()?;
    let mut selection = Selection::default();
    for id in &asked.incidents {
        selection.incidents.push(read_id(&app, id, "incident")?);
    }
    for id in &asked.subscriptions {
        selection
            .groups
            .push((read_id(&app, id, "subscription")?, Id::LAST));
    }
    let comment = asked.comment.unwrap_or_default();
    let acknowledged = app
        .acknowledge_selection(&user, selection, &comment, asked.until)
        .await?;
    Ok(Json(AcknowledgedCount { acknowledged }))
}

#[derive(Serialize, ToSchema)]
struct TestResult {
    delivered: bool,
    /// The receiver's answer, or the error.
    detail: String,
}

/// Send a sample report to an active channel
///
/// It goes at once, is not retried, and is no part of history.
#[utoipa::path(post, path = "/channels/{id}/test", tag = "channels", params(("id" = String, Path)), responses((status = OK, body = TestResult)))]
async fn test_channel(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Answer<TestResult> {
    let trial = app.test_channel(&user, id).await?;
    Ok(Json(TestResult {
        delivered: trial.delivered,
        detail: trial.detail,
    }))
}
