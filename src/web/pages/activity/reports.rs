//! The history of reports, and each report's page.

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;

use super::labels::Labelled;
use crate::delivery::channel::ChannelKindExt;
use crate::delivery::matched_values;
use crate::model::wording::{counted, grouped};
use crate::model::{Id, NoticeKind};
use crate::services::Page;
use crate::services::channels::{self, Channel, ChannelState};
use crate::services::export::Table;
use crate::services::reports::{
    self, Attempt, ListedNotice, ReportDetails, ReportRecord, ReportState, ReportSummary, Search,
};
use crate::web::export::{CsvConsumer, history_csv};
use crate::web::pages::{PageContext, PageId, PageResult, Viewer, redirect, render};
use crate::web::paging::{page_to_load, truncate_page};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

const REPORTS_PER_PAGE: usize = 25;
const NOTICES_PER_ROW: i64 = 3;
const NOTICES_PER_PAGE: usize = 100;

/// The search form's query. Blank fields arrive as empty strings.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HistoryQuery {
    q: String,
    state: String,
    channel: String,
    after: Option<String>,
    /// The number of rows already shown, when htmx continues a search.
    found: usize,
    table: Table,
}

impl HistoryQuery {
    fn search(&self, app: &App) -> Result<Search, Problem> {
        let state = (!self.state.is_empty()).then(|| self.state.parse());
        let channel = (!self.channel.is_empty()).then(|| app.read_id(&self.channel, "channel"));
        Ok(Search {
            text: self.q.clone(),
            state: state.transpose().map_err(Problem::invalid)?,
            channel: channel.transpose()?,
        })
    }

    /// The search as a URL query string.
    fn query_string(&self) -> String {
        url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("q", &self.q),
                ("state", &self.state),
                ("channel", &self.channel),
            ])
            .finish()
    }
}

#[derive(Template)]
#[template(path = "activity/reports.html")]
struct HistoryPage {
    context: PageContext,
    query: HistoryQuery,
    search: Search,
    channels: Vec<Channel>,
    rows: Vec<ReportSummary>,
    next: Option<Id>,
}

pub(super) async fn list(
    State(app): AppState,
    viewer: Viewer,
    Query(mut query): Query<HistoryQuery>,
) -> PageResult {
    let user = &viewer.user;
    let search = query.search(&app)?;
    query.found = query.found.min(REPORTS_PER_PAGE - 1);
    let page = Page {
        after: app.read_cursor(query.after.as_deref())?,
        limit: (REPORTS_PER_PAGE - query.found) as i64,
    };
    let (rows, next) = reports::search(&app.services, user, &search, page, NOTICES_PER_ROW).await?;
    render(&HistoryPage {
        context: viewer.context,
        channels: channels::list(&app.services, user, Page::ALL).await?,
        next,
        query,
        search,
        rows,
    })
}

pub(super) async fn export(
    State(app): AppState,
    viewer: Viewer,
    Query(query): Query<HistoryQuery>,
) -> PageResult {
    let search = query.search(&app)?;
    let (table, consumer) = (query.table, CsvConsumer::Spreadsheet);
    Ok(history_csv(app, viewer.user, search, table, consumer))
}

struct NoticeRow {
    notice: ListedNotice,
    values: Vec<(String, String)>,
}

#[derive(Template)]
#[template(path = "activity/report.html")]
struct ReportPage {
    context: PageContext,
    query: HistoryQuery,
    report: ReportRecord,
    channel: Channel,
    counts: Vec<(NoticeKind, usize)>,
    attempts: Vec<Attempt>,
    notices: Vec<NoticeRow>,
    next: Option<Id>,
}

pub(super) async fn page(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
    Query(query): Query<HistoryQuery>,
) -> PageResult {
    let after = app.read_cursor(query.after.as_deref())?;
    let page = page_to_load(after, NOTICES_PER_PAGE);
    let ReportDetails {
        report,
        channel,
        attempts,
        counts,
        mut notices,
        subscriptions,
        events,
    } = reports::details(&app.services, &viewer.user, id, &query.q, page).await?;
    let next = truncate_page(&mut notices, NOTICES_PER_PAGE, |notice| notice.id);
    let row = |notice: ListedNotice| {
        let known = subscriptions
            .get(&notice.subscription)
            .zip(events.get(&notice.event));
        let values = known.map(|(subscription, event)| {
            matched_values(
                &app.services.language,
                &subscription.settings,
                event,
                &[],
                notice.at,
            )
        });
        NoticeRow {
            notice,
            values: values.unwrap_or_default(),
        }
    };
    let notices = tokio::task::block_in_place(|| notices.into_iter().map(row).collect());
    render(&ReportPage {
        context: viewer.context,
        channel,
        counts: counts.into_iter().collect(),
        attempts,
        query,
        report,
        notices,
        next,
    })
}

pub(super) async fn replay(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    let report = reports::replay(&app.services, &viewer.user, id).await?;
    let flash = "The report is back in its channel's queue.";
    redirect(&format!("/reports/{}", app.show_id(report.id)), flash)
}
