//! The history of reports, and each report's page.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::request::{Parameters, cut, page_of};
use super::wording::Labelled;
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
use crate::web::export::{Reader, history_csv};
use crate::web::pages::{PageId, Rendered, Shell, Visitor, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, Shared};

const REPORTS_PER_PAGE: usize = 25;
const NOTICES_PER_ROW: i64 = 3;
const NOTICES_PER_PAGE: usize = 100;

/// A form sends the fields that were left blank too.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Asked {
    q: String,
    state: String,
    channel: String,
    after: Option<String>,
    /// How many rows the page has, where it asks for a search to go on.
    found: usize,
    table: Table,
}

impl Asked {
    fn search(&self, app: &App) -> Result<Search, Problem> {
        let state = (!self.state.is_empty()).then(|| self.state.parse());
        let channel = (!self.channel.is_empty()).then(|| app.read_id(&self.channel, "channel"));
        Ok(Search {
            text: self.q.clone(),
            state: state.transpose().map_err(Problem::invalid)?,
            channel: channel.transpose()?,
        })
    }

    /// The search, as the query of a link.
    fn query(&self) -> String {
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
struct History {
    shell: Shell,
    asked: Asked,
    search: Search,
    channels: Vec<Channel>,
    rows: Vec<ReportSummary>,
    next: Option<Id>,
}

pub(super) async fn list(
    State(app): Shared,
    visitor: Visitor,
    asked: Parameters<Asked>,
) -> Rendered {
    let (mut asked, user) = (asked?.0, &visitor.user);
    let search = asked.search(&app)?;
    asked.found = asked.found.min(REPORTS_PER_PAGE - 1);
    let page = Page {
        after: app.read_cursor(asked.after.as_deref())?,
        limit: (REPORTS_PER_PAGE - asked.found) as i64,
    };
    let (rows, next) = reports::search(&app.services, user, &search, page, NOTICES_PER_ROW).await?;
    render(&History {
        shell: visitor.shell,
        channels: channels::list(&app.services, user, Page::ALL).await?,
        next,
        asked,
        search,
        rows,
    })
}

pub(super) async fn export(
    State(app): Shared,
    visitor: Visitor,
    asked: Parameters<Asked>,
) -> Rendered {
    let asked = asked?.0;
    let search = asked.search(&app)?;
    Ok(history_csv(
        app,
        visitor.user,
        search,
        asked.table,
        Reader::Spreadsheet,
    ))
}

struct Told {
    notice: ListedNotice,
    values: Vec<(String, String)>,
}

#[derive(Template)]
#[template(path = "activity/report.html")]
struct ReportPage {
    shell: Shell,
    asked: Asked,
    report: ReportRecord,

    channel: Channel,
    counts: Vec<(NoticeKind, usize)>,
    attempts: Vec<Attempt>,
    notices: Vec<Told>,
    next: Option<Id>,
}

pub(super) async fn page(
    State(app): Shared,
    visitor: Visitor,
    PageId(id): PageId,
    asked: Parameters<Asked>,
) -> Rendered {
    let asked = asked?.0;
    let after = app.read_cursor(asked.after.as_deref())?;
    let page = page_of(after, NOTICES_PER_PAGE);
    let ReportDetails {
        report,
        channel,
        attempts,
        counts,
        mut notices,
        subscriptions,
        events,
    } = reports::details(&app.services, &visitor.user, id, &asked.q, page).await?;
    let next = cut(&mut notices, NOTICES_PER_PAGE, |notice| notice.id);
    let told = |notice: ListedNotice| {
        let known = subscriptions
            .get(&notice.subscription)
            .zip(events.get(&notice.event));
        let values = known.map(|(subscription, event)| {
            matched_values(
                &app.services.language,
                &subscription.settings,
                event,
                notice.at,
            )
        });
        Told {
            notice,
            values: values.unwrap_or_default(),
        }
    };
    let notices = tokio::task::block_in_place(|| notices.into_iter().map(told).collect());
    render(&ReportPage {
        shell: visitor.shell,

        channel,
        counts: counts.into_iter().collect(),
        attempts,
        asked,
        report,
        notices,
        next,
    })
}

pub(super) async fn replay(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    let report = reports::replay(&app.services, &visitor.user, id).await?;
    redirect(
        &format!("/reports/{}", app.show_id(report.id)),
        "The report is back in its channel's queue.",
    )
}
