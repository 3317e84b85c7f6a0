//! The list of a user's subscriptions, newest first, and its actions.

use std::time::Instant;

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;

use crate::explain::builder::Analyzer;
use crate::explain::builder::form::from_xpath;
use crate::model::Id;
use crate::model::wording::grouped;
use crate::services::Page;
use crate::services::channels::{self, ChannelState};
use crate::services::rules_file;
use crate::services::subscriptions::{self, FoundSubscriptions, Subscription, SubscriptionRecord};
use crate::services::things::{Explorer, TIME_BUDGET};
use crate::services::users::User;
use crate::web::pages::activity::Labelled;
use crate::web::pages::{PageContext, PageId, PageResult, Viewer, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

const ROWS_PER_PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SubscriptionsQuery {
    q: String,
    /// The pagination cursor: a subscription's ID.
    after: Option<String>,
    /// The number of rows already shown. `covered` is the number of subscriptions searched so far.
    shown: usize,
    covered: i64,
}

struct SubscriptionRow {
    id: String,
    record: SubscriptionRecord,
    /// The conditions in plain words; `None` if the builder can't represent them.
    words: Option<String>,
    channels: Vec<String>,
    warnings: Vec<String>,
    managing_file: Option<String>,
}

#[derive(Template)]
#[template(path = "subscriptions/rows.html")]
struct SubscriptionRows {
    rows: Vec<SubscriptionRow>,
    /// The query for the rows that follow.
    next: SubscriptionsQuery,
}

impl SubscriptionRows {
    async fn find(app: &App, user: &User, mut query: SubscriptionsQuery) -> Result<Self, Problem> {
        let deadline = Instant::now() + TIME_BUDGET;
        let limit = ROWS_PER_PAGE - query.shown % ROWS_PER_PAGE;
        let before = app.read_cursor(query.after.as_deref())?.unwrap_or(Id::LAST);
        let FoundSubscriptions {
            records,
            next,
            searched,
        } = subscriptions::search(&app.services, user, query.q.trim(), before, limit, deadline)
            .await?;
        query.covered = query.covered.saturating_add(searched);
        query.after = next.map(|id| app.show_id(id));
        query.shown = query.shown.saturating_add(records.len());
        Ok(Self {
            rows: describe(app, user, records, deadline).await?,
            next: query,
        })
    }

    /// Whether a whole page of rows was found. Until then, htmx continues the search.
    fn is_full(&self) -> bool {
        !self.rows.is_empty() && self.next.shown.is_multiple_of(ROWS_PER_PAGE)
    }
}

/// Builds the rows. After `deadline`, it uses only the fields that are cached.
async fn describe(
    app: &App,
    user: &User,
    records: Vec<SubscriptionRecord>,
    deadline: Instant,
) -> Result<Vec<SubscriptionRow>, Problem> {
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let mut channels = channels::list(&app.services, user, Page::ALL).await?;
    channels.retain(|channel| channel.state == ChannelState::Active);
    let explorer = Explorer::new(&app.services, user).await?;
    let ids = Vec::from_iter(records.iter().map(|record| record.id));
    let mut managing_files = rules_file::managing_files(&app.services, &ids).await?;
    let mut rows = Vec::new();
    for record in records {
        let settings = &record.settings;
        let event_type = settings.event_type.as_deref();
        let fields = match rows.is_empty() || Instant::now() < deadline {
            true => explorer.fields(event_type).await?,
            false => explorer.cached_fields(event_type).unwrap_or_default(),
        };
        let xpath = settings.compile(&app.services.language).ok();
        let tree = xpath
            .as_ref()
            .and_then(|xpath| from_xpath(xpath.expr(), &fields));
        let warnings = match event_type.filter(|name| explorer.named(name).is_err()) {
            Some(name) => vec![format!("No source has the type {name}.")],
            None => xpath
                .map(|xpath| Analyzer::new(xpath).doubts(&fields))
                .unwrap_or_default(),
        };
        let own = channels
            .iter()
            .filter(|channel| settings.channels.contains(&channel.id));
        rows.push(SubscriptionRow {
            managing_file: managing_files.remove(&record.id),
            id: app.show_id(record.id),
            words: tree.map(|tree| tree.words()),
            channels: own.map(|channel| channel.name.clone()).collect(),
            warnings,
            record,
        });
    }
    Ok(rows)
}

#[derive(Template)]
#[template(path = "subscriptions/list.html")]
struct SubscriptionsPage {
    context: PageContext,
    rows: SubscriptionRows,
}

pub(super) async fn page(
    State(app): AppState,
    Viewer { user, context }: Viewer,
    Query(query): Query<SubscriptionsQuery>,
) -> PageResult {
    let rows = SubscriptionRows::find(&app, &user, query).await?;
    render(&SubscriptionsPage { context, rows })
}

pub(super) async fn more_rows(
    State(app): AppState,
    viewer: Viewer,
    Query(query): Query<SubscriptionsQuery>,
) -> PageResult {
    render(&SubscriptionRows::find(&app, &viewer.user, query).await?)
}

pub(super) async fn pause(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    set_paused(&app, &viewer.user, id, true).await
}

pub(super) async fn resume(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    set_paused(&app, &viewer.user, id, false).await
}

/// Responds with only the row, so that the list keeps its scroll position.
async fn set_paused(app: &App, user: &User, id: Id, paused: bool) -> PageResult {
    let edit = |subscription: &mut Subscription| {
        subscription.paused = paused;
        Ok(())
    };
    let record = subscriptions::edit(&app.services, user, id, edit).await?;
    let rows = describe(app, user, vec![record], Instant::now()).await?;
    render(&SubscriptionRows {
        rows,
        next: SubscriptionsQuery::default(),
    })
}

pub(super) async fn delete(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    let record = subscriptions::get(&app.services, &viewer.user, id).await?;
    subscriptions::delete(&app.services, &viewer.user, record.id).await?;
    redirect(
        "/subscriptions",
        &format!("Deleted: {}", record.settings.name),
    )
}
