//! The history of reports, and each report's page.

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::export::Reader;
use super::wording::Labelled;
use super::{Parameters, cut, page_of, subscriptions_among};
use crate::delivery::channel::ChannelKindExt;
use crate::delivery::telling_values;
use crate::model::wording::{counted, grouped};
use crate::model::{Id, NoticeKind};
use crate::store::history::{ListedNotice, ListedReport, Search, Table};
use crate::store::{Attempt, Channel, ChannelState, Page, ReportRecord, ReportState};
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

struct Row {
    listed: ListedReport,
    notices: Vec<ListedNotice>,
    attempts: Vec<Attempt>,
}

#[derive(Template)]
#[template(path = "activity/reports.html")]
struct History {
    shell: Shell,
    asked: Asked,
    search: Search,
    channels: Vec<Channel>,
    rows: Vec<Row>,
    next: Option<Id>,
}

pub(super) async fn list(
    State(app): Shared,
    visitor: Visitor,
    asked: Parameters<Asked>,
) -> Rendered {
    let (mut asked, owner) = (asked?.0, visitor.user.id);
    let search = asked.search(&app)?;
    asked.found = asked.found.min(REPORTS_PER_PAGE - 1);
    let page = Page {
        after: app.read_cursor(asked.after.as_deref())?,
        limit: (REPORTS_PER_PAGE - asked.found) as i64,
    };
    let mut db = app.store.read().await?;
    let found = db.search_reports(owner, &search, page).await?;
    let mut rows = Vec::new();
    for listed in found.reports {
        let first = Page {
            after: None,
            limit: NOTICES_PER_ROW,
        };
        rows.push(Row {
            notices: db
                .search_notices(listed.report.id, &search.text, first)
                .await?,
            attempts: db.attempts(&[listed.report.id]).await?,
            listed,
        });
    }
    render(&History {
        shell: visitor.shell,
        channels: db.channels_of(owner, Page::ALL).await?,
        next: found.next,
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
    Ok(app.export_history(
        visitor.user.id,
        asked.search(&app)?,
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
    let missing = || Problem::not_found("report");
    let mut db = app.store.read().await?;
    let owners = db.owners_for(visitor.user.id).await?;
    let report = db.owned_report(&owners, id).await?.ok_or_else(missing)?;
    let mut notices = db
        .search_notices(id, &asked.q, page_of(after, NOTICES_PER_PAGE))
        .await?;
    let next = cut(&mut notices, NOTICES_PER_PAGE, |notice| notice.id);
    let named = notices.iter().map(|notice| notice.subscription).collect();
    let subscriptions = subscriptions_among(&mut db, named).await?;
    let events: BTreeSet<Id> = notices.iter().map(|notice| notice.event).collect();
    let events = db.small_event_copies(&Vec::from_iter(events)).await?;
    let told = |notice: ListedNotice| {
        let known = subscriptions
            .get(&notice.subscription)
            .zip(events.get(&notice.event));
        let values = known.map(|(subscription, event)| {
            telling_values(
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

        channel: db.channel(report.channel).await?.ok_or_else(missing)?,
        counts: db.count_notices_by_kind(id).await?.into_iter().collect(),
        attempts: db.attempts(&[id]).await?,
        asked,
        report,
        notices,
        next,
    })
}

pub(super) async fn replay(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    let report = app.services.replay(&visitor.user, id).await?;
    redirect(
        &format!("/reports/{}", app.show_id(report.id)),
        "The report is back in its channel's queue.",
    )
}
